//! Scans the files that hold entries for the ledgers that matter.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::content::Content;
use super::input::{Input, InputKind};
use super::{Error, Inputs, text};
use crate::bookkeeper::digest::{self, Verifier};
use crate::bookkeeper::entry_log::{self, LedgersMap};
use crate::bookkeeper::scan::{self, Framing, Run};
use crate::bookkeeper::{EntryHeader, journal};
use crate::changelog::bookies::Flaw;
use crate::changelog::evidence::Damaged;
use crate::changelog::store::RecordFile;
use crate::changelog::{Evidence, ledger_kinds};
use crate::metadata::{Ledgers, Metadata, NamespaceScope};
use crate::progress::{Progress, Unit};

pub struct Scanner<'a> {
    metadata: &'a Metadata,
    /// Each ledger that the metadata ties to a log, and whether that log is wanted.
    is_wanted: BTreeMap<i64, bool>,
    /// The tree that shows which other ledgers are deleted, unless those are wanted too.
    deletions: Option<&'a Ledgers>,
    verifier: &'a Verifier,
    /// Bytes per second.
    max_rate: Option<u64>,
    progress: &'a dyn Progress,
    started: Instant,
    pub bytes_scanned: AtomicU64,
}

/// What one file held.
#[derive(Default)]
pub struct Scanned {
    pub source: Option<(RecordFile, Vec<Run>)>,
    pub evidence: Evidence,
    /// Why its bookie's copy is not whole.
    pub flaw: Option<Flaw>,
    /// Its ledgers map showed that it need not be read.
    pub passed_over: bool,
    /// It is an entry log without a record, as the one that a bookie preallocates.
    pub is_empty: bool,
}

struct FileFilter<'a> {
    scanner: &'a Scanner<'a>,
    content: &'a Content,
    counts_as_progress: bool,
}

/// For a record whose digest may be of either CRC.
fn body_may_matter(body: &[u8]) -> bool {
    let after = |digest_size: usize| body.get(EntryHeader::SIZE + digest_size..).is_some_and(ledger_kinds::may_matter);
    [digest::CRC32C_SIZE, digest::CRC32_SIZE].into_iter().any(after)
}

impl scan::Filter for FileFilter<'_> {
    fn wants_run(&self, last: &EntryHeader, payload: Option<&[u8]>, first: &[u8]) -> bool {
        // A run of events can end in a message that is none.
        self.scanner
            .wants(last.ledger)
            .unwrap_or_else(|| payload.is_none_or(ledger_kinds::may_matter) || body_may_matter(first))
    }

    fn wants_unverified(&self, header: &EntryHeader, body: &[u8]) -> bool {
        let is_ours = self.scanner.wants(header.ledger) == Some(true) || body_may_matter(body);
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

impl<'a> Scanner<'a> {
    pub fn new(
        metadata: &'a Metadata,
        inputs: &Inputs,
        with_dead: bool,
        verifier: &'a Verifier,
        progress: &'a dyn Progress,
    ) -> Self {
        // Stats without a name may be of a selected namespace.
        let of_unnamed_stats = metadata.stats.iter().flat_map(|stats| stats.listing.all_ledgers()).map(|id| (id, true));
        let mut is_wanted: BTreeMap<_, _> = of_unnamed_stats.collect();
        let wants = |namespace: &str| inputs.all_ledgers || inputs.selects(namespace);
        is_wanted.extend(metadata.owners().into_iter().map(|(id, log)| (id, wants(&log.namespace))));
        Scanner {
            metadata,
            is_wanted,
            deletions: metadata.cluster_wide_ledgers().filter(|_| !with_dead),
            verifier,
            max_rate: inputs.max_read_rate,
            progress,
            started: Instant::now(),
            bytes_scanned: 0.into(),
        }
    }

    pub fn also_keep(&mut self, ledgers: impl Iterator<Item = i64>) {
        self.is_wanted.extend(ledgers.map(|ledger| (ledger, true)));
    }

    /// Whether the ledger's entries are kept. `None` if only their content can tell.
    fn wants(&self, ledger: i64) -> Option<bool> {
        let is_deleted = || self.deletions.is_some_and(|tree| tree.is_past_and_gone(ledger));
        self.is_wanted.get(&ledger).copied().or_else(|| is_deleted().then_some(false))
    }

    /// Parallel to `inputs`. A file that has vanished gives `None`.
    pub fn scan_all(&self, inputs: &[Input]) -> Result<Vec<Option<Scanned>>, Error> {
        let holds_entries =
            |input: &&Input| matches!(input.kind, InputKind::EntryLog | InputKind::Journal | InputKind::Dump);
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
            InputKind::EntryLog => self.scan_entry_log(input, input.content()?),
            InputKind::Journal => {
                let content = input.content()?;
                let (mut scanned, ends_in_zeros) =
                    self.scan(input, &content, journal::first_record(&content)..content.len());
                scanned.evidence.has_journals = true;
                scanned.flaw = scanned.flaw.or((!ends_in_zeros).then(|| Flaw::CutJournal(input.name.clone())));
                scanned
            }
            InputKind::Dump => {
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
            LedgersMap::Sound { ledgers, .. } if ledgers.iter().all(|ledger| self.wants(*ledger) == Some(false)) => {
                self.progress.advance(input.size);
                Scanned { passed_over: true, ..Scanned::default() }
            }
            LedgersMap::Sound { end, .. } => self.scan(input, &content, entry_log::HEADER_SIZE..*end).0,
            LedgersMap::Absent | LedgersMap::Broken | LedgersMap::PastEnd => {
                self.scan(input, &content, entry_log::HEADER_SIZE..content.len()).0
            }
        };
        if ledgers_map == LedgersMap::PastEnd {
            scanned.flaw = Some(Flaw::CutEntryLog(input.name.clone()));
        }
        scanned.evidence.has_entry_logs = true;
        scanned.is_empty = content.len() <= entry_log::HEADER_SIZE;
        scanned
    }

    /// Also says whether the records ended in preallocated zeros.
    pub fn scan(&self, input: &Input, content: &Content, records: Range<usize>) -> (Scanned, bool) {
        let framing = if input.kind == InputKind::Journal { Framing::Journal } else { Framing::EntryLog };
        let is_original = input.kind != InputKind::Dump;
        let filter = FileFilter {
            scanner: self,
            content,
            counts_as_progress: matches!(input.kind, InputKind::EntryLog | InputKind::Journal),
        };
        content.mapped().into_iter().for_each(|mapped| mapped.expect_scan());
        let found = scan::scan(&content[..records.end], records.start, framing, &filter);
        let source = RecordFile { name: input.name.clone(), bytes: Box::new(content.clone()), is_original };
        let damaged = |record: &scan::UnverifiedRecord| Damaged {
            header: record.header,
            size: (record.bytes.len() - 4 - EntryHeader::SIZE) as i64,
            place: source.place(record.bytes.start),
        };
        let unreadable =
            |bytes: &Range<usize>| format!("{} unreadable bytes in {}", bytes.len(), source.place(bytes.start));
        let evidence = Evidence {
            damaged: found.unverified.iter().map(damaged).collect(),
            unreadable: found.unreadable.iter().map(unreadable).collect(),
            // A bundle's manifest has the highest ledger of the files that it was made from.
            highest_ledgers: Vec::from_iter(
                found
                    .highest_ledger
                    .filter(|_| input.kind != InputKind::Bundle)
                    .map(|id| (NamespaceScope::default(), id)),
            ),
            ..Evidence::default()
        };
        let no_data = found.journals_no_data().then(|| Flaw::JournalsNoData { journal: input.name.clone() });
        let flaw = evidence.unreadable.first().cloned().map(Flaw::Unreadable).or(no_data);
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
