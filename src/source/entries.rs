//! Scans the files that hold entries for the ledgers that matter, and notes how whole each bookie's copy is.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::content::Content;
use super::walk::{Input, Kind};
use super::{Error, text};
use crate::bookkeeper::cookie::Cookie;
use crate::bookkeeper::digest::{self, Verifier};
use crate::bookkeeper::entry_log::{self, LedgersMap};
use crate::bookkeeper::scan::{self, Framing, Run};
use crate::bookkeeper::{Header, journal};
use crate::changelog::bookies::Directory;
use crate::changelog::ledger_kinds;
use crate::changelog::store::{Damaged, Evidence, Source};
use crate::metadata::Metadata;
use crate::progress::{Progress, Unit};

pub struct Scanner<'a> {
    pub metadata: &'a Metadata,
    /// The ledgers that the metadata names.
    pub named: BTreeSet<i64>,
    pub with_dead: bool,
    pub verifier: &'a Verifier,
    /// Bytes per second.
    pub max_rate: Option<u64>,
    pub progress: &'a dyn Progress,
    pub started: Instant,
    pub bytes_scanned: AtomicU64,
}

/// What one file held.
#[derive(Default)]
pub struct Scanned {
    pub source: Option<(Source, Vec<Run>)>,
    pub evidence: Evidence,
    /// Why its bookie's copy is not whole.
    flaw: Option<String>,
    /// Its ledgers map showed that it need not be read.
    pub passed_over: bool,
    is_empty: bool,
}

struct FileFilter<'a> {
    scanner: &'a Scanner<'a>,
    content: &'a Content,
    counts_as_progress: bool,
}

impl scan::Filter for FileFilter<'_> {
    fn wants_run(&self, last: &Header, payload: Option<&[u8]>) -> bool {
        self.scanner.named.contains(&last.ledger)
            || (self.scanner.examines(last.ledger) && payload.is_none_or(ledger_kinds::may_matter))
    }

    fn wants_unverified(&self, header: &Header, body: &[u8]) -> bool {
        let after = |digest_size: usize| body.get(Header::SIZE + digest_size..).is_some_and(ledger_kinds::may_matter);
        let is_ours = self.scanner.named.contains(&header.ledger)
            || [digest::CRC32C_SIZE, digest::CRC32_SIZE].into_iter().any(after);
        let has_other_digest = || digest::crc_payload(body).is_none() && self.scanner.verifier.payload(body).is_some();
        is_ours
            && !self.scanner.metadata.ledger(header.ledger).is_some_and(|ledger| ledger.undigested)
            && !has_other_digest()
    }

    fn reading(&self, bytes: Range<usize>) {
        let Scanner { max_rate, started, bytes_scanned, progress, .. } = self.scanner;
        let total = bytes_scanned.fetch_add(bytes.len() as u64, Ordering::Relaxed) + bytes.len() as u64;
        if let Some(rate) = max_rate {
            std::thread::sleep(
                Duration::from_secs_f64(total as f64 / *rate.max(&1) as f64).saturating_sub(started.elapsed()),
            );
        }
        if self.counts_as_progress {
            progress.advance(bytes.len() as u64);
        }
        self.content.mapped().into_iter().for_each(|mapped| mapped.load(bytes.clone()));
    }

    fn done_with(&self, bytes: Range<usize>, kept: usize) {
        if kept < bytes.len() / 8 {
            self.content.mapped().into_iter().for_each(|mapped| mapped.release(bytes.clone()));
        }
    }
}

impl Scanner<'_> {
    /// Whether a ledger that no metadata names is looked into.
    fn examines(&self, ledger: i64) -> bool {
        self.with_dead || self.metadata.may_be_unlisted_and_live(ledger)
    }

    /// Parallel to `inputs`. A file that has vanished gives `None`.
    pub fn scan_all(&self, inputs: &[Input]) -> Result<Vec<Option<Scanned>>, Error> {
        let holds_entries = |input: &&Input| matches!(input.kind, Kind::EntryLog | Kind::Journal | Kind::Dump);
        self.progress.begin("scanning", inputs.iter().filter(holds_entries).map(|input| input.size).sum(), Unit::Bytes);
        let scanned = inputs.par_iter().with_max_len(1).map(|input| match self.scan_input(input) {
            Err(Error::Read { source, .. })
                if source.kind() == ErrorKind::NotFound && !input.is_named && !input.path.exists() =>
            {
                Ok(None)
            }
            scanned => scanned.map(Some),
        });
        scanned.collect::<Vec<_>>().into_iter().collect()
    }

    fn scan_input(&self, input: &Input) -> Result<Scanned, Error> {
        Ok(match input.kind {
            Kind::EntryLog => self.scan_entry_log(input, input.content()?),
            Kind::Journal => {
                let content = input.content()?;
                let (mut scanned, ends_in_zeros) =
                    self.scan(input, &content, journal::first_record(&content)..content.len());
                scanned.evidence.has_journals = true;
                scanned.flaw = scanned
                    .flaw
                    .or((!ends_in_zeros).then(|| format!("has a journal that was cut short, {}", input.name)));
                scanned
            }
            Kind::Dump => {
                let content = text::dump(input, self.verifier, self.progress)?;
                self.scan(input, &content, 0..content.len()).0
            }
            _ => Scanned::default(),
        })
    }

    fn scan_entry_log(&self, input: &Input, content: Content) -> Scanned {
        content.mapped().into_iter().for_each(|mapped| mapped.expect_jumps());
        let ledgers_map = entry_log::ledgers_map(&content);
        let mut scanned = match &ledgers_map {
            LedgersMap::Sound { ledgers, .. }
                if !ledgers.iter().any(|ledger| self.named.contains(ledger) || self.examines(*ledger)) =>
            {
                self.progress.advance(input.size);
                Scanned { passed_over: true, ..Scanned::default() }
            }
            LedgersMap::Sound { end, .. } => self.scan(input, &content, entry_log::HEADER_SIZE..*end).0,
            LedgersMap::Absent | LedgersMap::Broken | LedgersMap::PastEnd => {
                self.scan(input, &content, entry_log::HEADER_SIZE..content.len()).0
            }
        };
        if ledgers_map == LedgersMap::PastEnd {
            scanned.flaw = Some(format!("has an entry log that was cut short, {}", input.name));
        }
        scanned.evidence.has_entry_logs = true;
        scanned.is_empty = content.len() <= entry_log::HEADER_SIZE;
        scanned
    }

    /// Also says whether the records ended in preallocated zeros.
    pub fn scan(&self, input: &Input, content: &Content, records: Range<usize>) -> (Scanned, bool) {
        let framing = if input.kind == Kind::Journal { Framing::Journal } else { Framing::EntryLog };
        let is_original = input.kind != Kind::Dump;
        let filter = FileFilter {
            scanner: self,
            content,
            counts_as_progress: matches!(input.kind, Kind::EntryLog | Kind::Journal),
        };
        content.mapped().into_iter().for_each(|mapped| mapped.expect_scan());
        let found = scan::scan(&content[..records.end], records.start, framing, &filter);
        let source = Source { name: input.name.clone(), bytes: Box::new(content.clone()), is_original };
        let damaged = |record: &scan::UnverifiedRecord| Damaged {
            header: record.header,
            size: (record.bytes.len() - 4 - Header::SIZE) as i64,
            place: source.place(record.bytes.start),
        };
        let unreadable =
            |bytes: &Range<usize>| format!("{} unreadable bytes in {}", bytes.len(), source.place(bytes.start));
        let evidence = Evidence {
            damaged: found.unverified.iter().map(damaged).collect(),
            unreadable: found.unreadable.iter().map(unreadable).collect(),
            highest_ledger: found.highest_ledger,
            ..Evidence::default()
        };
        let flaw = evidence.unreadable.first().map(|unreadable| format!("has {unreadable}"));
        (
            Scanned {
                source: (!found.runs.is_empty()).then_some((source, found.runs)),
                evidence,
                flaw,
                ..Scanned::default()
            },
            found.ends_in_zeros,
        )
    }
}

/// What each folder with a cookie held. `scanned` is parallel to `inputs`.
pub fn directories(
    cookies: BTreeMap<&Path, Cookie>,
    inputs: &[Input],
    scanned: &[Option<Scanned>],
    vanished: &[PathBuf],
) -> Result<Vec<Directory>, Error> {
    let mut directories = Vec::new();
    for (folder, cookie) in cookies {
        let path = folder.display().to_string();
        let mut directory = Directory {
            path,
            cookie,
            has_entry_logs: false,
            journals: BTreeSet::new(),
            marked_journal: None,
            flaw: None,
        };
        let (mut logs, mut last_log) = (BTreeMap::new(), None);
        for (input, scanned) in inputs.iter().zip(scanned).filter(|(input, _)| input.folder() == folder) {
            match (input.kind, scanned) {
                (Kind::EntryLog, Some(scanned)) => logs.extend(input.number().map(|number| (number, scanned.is_empty))),
                (Kind::Journal, _) => directory.journals.extend(input.number()),
                (Kind::LastMark, _) => {
                    directory.marked_journal = directory.marked_journal.max(journal::marked_journal(&input.content()?))
                }
                (Kind::LastLogId, _) => {
                    last_log = u64::from_str_radix(String::from_utf8_lossy(&input.text()?).trim(), 16).ok()
                }
                _ => {}
            }
            directory.flaw = directory.flaw.or_else(|| scanned.as_ref()?.flaw.clone());
        }
        directory.has_entry_logs = !logs.is_empty() || (last_log.is_none() && directory.marked_journal.is_some());

        // Garbage collection removes logs anywhere but at the end, where only the preallocated one may be absent.
        let newest = logs.keys().next_back().copied().max(last_log.map(|last| last.saturating_sub(1))).unwrap_or(0);
        let lost = (0..=newest)
            .rev()
            .find(|number| logs.get(number) != Some(&true))
            .filter(|number| !logs.is_empty() && !logs.contains_key(number));
        let vanished =
            vanished.iter().find(|path| std::path::absolute(path).is_ok_and(|path| path.parent() == Some(folder)));
        directory.flaw = (directory.flaw.or(lost.map(|number| format!("lacks its newest entry log, {number:x}.log"))))
            .or(vanished.map(|path| format!("was changing: {} vanished while it was read", path.display())));
        directories.push(directory);
    }
    Ok(directories)
}
