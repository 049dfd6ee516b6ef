//! Keeps what the bookies send in a temporary file of records, which the store then reads like an entry log.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use super::ledger::{LedgerReader, Received, WantedLedger};
use crate::bookkeeper::scan::{PAGE_ENTRIES, Run};
use crate::broker::RetryPolicy;
use crate::bytes::put_sized;
use crate::changelog::Evidence;
use crate::changelog::evidence::BookieAnswers;
use crate::changelog::store::{FileRuns, RecordFile};
use crate::pulsar::storage::{self, Cursor};
use crate::source::Error;
use crate::source::content::Spool;

const NAME: &str = "the bookies' answers";
/// Bounds the heap that one reader needs, however large the entries are.
const LONGEST_RUN_BYTES: usize = 1 << 20;
/// How often a namespace is read while each reading finds other ledgers gone.
const MOST_READINGS: usize = 20;

/// Records that were appended to one file, and where each run of them is.
#[derive(Default)]
struct SpooledRecords {
    spool: Spool,
    size: usize,
}

impl SpooledRecords {
    fn append(&mut self, ledger: i64, page: i64, records: &[u8]) -> io::Result<Run> {
        self.spool.write_all(records)?;
        self.size += records.len();
        Ok(Run { ledger, page, bytes: self.size - records.len()..self.size })
    }
}

/// The bookie that sent some damaged records. `None` stands for the sound records of all bookies.
type RecordGroup = Option<String>;

#[derive(Default)]
struct DownloadedLedger {
    runs: Vec<(RecordGroup, Run)>,
    whole_until: i64,
    answers: BookieAnswers,
}

/// One namespace's ledgers. They are kept from one reading to the next, so that a reading catches up with the log.
#[derive(Default)]
pub struct NamespaceLedgers {
    by_id: BTreeMap<i64, DownloadedLedger>,
    /// Those that the latest reading asked for.
    needed: BTreeSet<i64>,
    /// Those of them that were not all there.
    troubled: BTreeSet<i64>,
}

impl NamespaceLedgers {
    /// For a ledger that the log names and that BookKeeper does not have.
    pub fn mark_gone(&mut self, ledger: i64) {
        self.troubled.insert(ledger);
    }

    /// For a ledger that is gone because another has taken its place.
    pub fn mark_replaced(&mut self, ledger: i64) {
        self.troubled.remove(&ledger);
    }
}

pub struct Download {
    pub reader: LedgerReader,
    retry_policy: RetryPolicy,
    files: Mutex<BTreeMap<RecordGroup, SpooledRecords>>,
}

fn unwritable(source: io::Error) -> Error {
    Error::Read { path: NAME.to_owned(), source }
}

impl Download {
    pub fn new(reader: LedgerReader, retry_policy: RetryPolicy) -> Self {
        Download { reader, retry_policy, files: Mutex::default() }
    }

    /// Repeats `read` while ledgers go missing under it, as compaction and trimming make them. A ledger that is missing
    /// twice in a row is lost, and is left to the verdict.
    pub fn until_settled<T>(
        &self,
        mut read: impl FnMut(&mut NamespaceLedgers) -> Result<T, Error>,
    ) -> Result<(T, NamespaceLedgers), Error> {
        let (mut ledgers, mut readings) = (NamespaceLedgers::default(), 0);
        loop {
            let troubled_before = std::mem::take(&mut ledgers.troubled);
            let found = read(&mut ledgers)?;
            let needed = std::mem::take(&mut ledgers.needed);
            ledgers.by_id.retain(|id, _| needed.contains(id));
            readings += 1;
            if ledgers.troubled.is_subset(&troubled_before) || readings == MOST_READINGS {
                return Ok((found, ledgers));
            }
        }
    }

    /// Adds the entries that an earlier reading has not got.
    pub fn ledger(&self, wanted: WantedLedger<'_>, ledgers: &mut NamespaceLedgers) -> Result<(), Error> {
        self.fetch(wanted, ledgers, |_, _| {})
    }

    /// As [`Download::ledger`] for a cursor's ledger, and gives the cursor's states, oldest first.
    pub fn cursor(&self, wanted: WantedLedger<'_>, ledgers: &mut NamespaceLedgers) -> Result<Vec<Cursor>, Error> {
        let mut states = BTreeMap::new();
        ledgers.by_id.remove(&wanted.id);
        self.fetch(wanted, ledgers, |entry, payload| {
            states.extend(storage::cursor_entry(payload).ok().map(|cursor| (entry, cursor)));
        })?;
        Ok(states.into_values().collect())
    }

    fn fetch(
        &self,
        wanted: WantedLedger<'_>,
        ledgers: &mut NamespaceLedgers,
        mut visit: impl FnMut(i64, &[u8]),
    ) -> Result<(), Error> {
        let own = ledgers.by_id.entry(wanted.id).or_default();
        let mut runs = Vec::new();
        let mut append = |group: RecordGroup, page: i64, records: &mut Vec<u8>| {
            if !records.is_empty() {
                let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
                let run = files.entry(group.clone()).or_default().append(wanted.id, page, records);
                runs.push(run.map(|run| (group, run)));
                records.clear();
            }
        };
        let (mut page, mut records) = (0, Vec::new());
        let outcome = self.reader.read(wanted, own.whole_until, &mut |received| match received {
            Received::Sound { entry, record, payload } => {
                if entry / PAGE_ENTRIES != page || records.len() > LONGEST_RUN_BYTES {
                    append(None, page, &mut records);
                    page = entry / PAGE_ENTRIES;
                }
                put_sized(&mut records, record);
                visit(entry, payload);
            }
            Received::Damaged { bookie, entry, record } => {
                let mut damaged = Vec::new();
                put_sized(&mut damaged, record);
                append(Some(bookie.to_owned()), entry / PAGE_ENTRIES, &mut damaged);
            }
        });
        append(None, page, &mut records);
        self.retry_policy.check_interrupt()?;

        own.runs.extend(runs.into_iter().collect::<io::Result<Vec<_>>>().map_err(unwritable)?);
        (own.whole_until, own.answers) = (outcome.whole_until, outcome.answers);
        ledgers.needed.insert(wanted.id);
        ledgers.troubled.extend((!outcome.is_whole).then_some(wanted.id));
        Ok(())
    }

    /// The files for the store, and what the bookies said about each ledger.
    pub fn finish(self, namespaces: Vec<NamespaceLedgers>) -> Result<(Vec<FileRuns>, Evidence), Error> {
        let (mut runs, mut evidence) = (BTreeMap::<_, Vec<_>>::new(), Evidence::default());
        for (id, ledger) in namespaces.into_iter().flat_map(|ledgers| ledgers.by_id) {
            ledger.runs.into_iter().for_each(|(group, run)| runs.entry(group).or_default().push(run));
            evidence.answers.insert(id, ledger.answers);
        }
        let mut files = Vec::new();
        for (group, records) in self.files.into_inner().unwrap_or_else(PoisonError::into_inner) {
            let name = group.as_ref().map_or(NAME.to_owned(), |bookie| format!("bookie {bookie}"));
            let bytes = Box::new(records.spool.finish(&name).map_err(unwritable)?);
            files.push((RecordFile { name, bytes, is_original: false }, runs.remove(&group).unwrap_or_default()));
        }
        Ok((files, evidence))
    }
}
