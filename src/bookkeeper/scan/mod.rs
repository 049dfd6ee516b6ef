//! Finds the records of an entry log or a journal by hopping from size field to size field.
//!
//! A size field has no checksum, and a wrong one can hop over records and land on a later one. So a record's size is
//! trusted only if the running length of its ledger confirms it. Otherwise, and at the end of each run of one ledger's
//! entries, its digest is checked, whichever ledger it belongs to.

mod chunk;

use std::collections::HashSet;
use std::ops::Range;

use rayon::prelude::*;

use self::chunk::{ChunkScan, find_record};
use super::EntryHeader;

/// A run never crosses a multiple of this many entry ids, so each such page of a ledger can be read alone.
pub const PAGE_ENTRIES: i64 = 1024;
const CHUNK_BYTES: usize = 16 << 20;
/// How far into a chunk its worker looks for a record before leaving it to the previous chunk's worker.
const CHUNK_SEARCH_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    EntryLog,
    Journal,
}

/// Back-to-back records of one page of one ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub ledger: i64,
    pub page: i64,
    pub bytes: Range<usize>,
}

/// A record that passes neither CRC: it is damaged, or has a MAC or no digest. If it is damaged, the damage may be in
/// `header`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnverifiedRecord {
    pub header: EntryHeader,
    pub bytes: Range<usize>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scan {
    pub runs: Vec<Run>,
    pub unverified: Vec<UnverifiedRecord>,
    /// Damage that entries may lie under.
    pub unreadable: Vec<Range<usize>>,
    /// The highest ledger with a record that passed its digest.
    pub highest_ledger: Option<i64>,
    /// The records ended in preallocated zeros, so the file was not cut short.
    pub ends_in_zeros: bool,
    /// In a journal, the ledgers that have a master key record, in the file's order.
    keyed_ledgers: Vec<i64>,
    /// In a journal, the ledgers that have an entry.
    written_ledgers: HashSet<i64>,
}

impl Scan {
    /// Whether this is the journal of a bookie with `journalWriteData=false`.
    ///
    /// `BookieImpl.addEntryInternal` journals a ledger's master key just before its first entry, and with that setting
    /// leaves the entry out. Otherwise only the last key can lack one, if the file ends between the two.
    pub fn journals_no_data(&self) -> bool {
        let excused = usize::from(!self.written_ledgers.is_empty());
        self.keyed_ledgers.iter().rev().skip(excused).any(|ledger| !self.written_ledgers.contains(ledger))
    }
}

/// Lets the caller choose which records a scan lists, and follow its progress.
pub trait Filter: Sync {
    /// Whether to list the run that ends in this record. `payload` is there if it passed a CRC.
    /// `first` is the unchecked body of the run's first record.
    fn wants_run(&self, last: &EntryHeader, payload: Option<&[u8]>, first: &[u8]) -> bool;
    /// Whether to list a record that failed both CRCs.
    fn wants_unverified(&self, header: &EntryHeader, body: &[u8]) -> bool;
    /// Called before each chunk is read.
    fn reading(&self, _bytes: Range<usize>) {}
    /// Called after each chunk is read, with how many of its bytes are in listed runs.
    fn done_with(&self, _bytes: Range<usize>, _kept: usize) {}
}

/// Scans `file` from `start`, its chunks in parallel.
pub fn scan(file: &[u8], start: usize, framing: Framing, filter: &impl Filter) -> Scan {
    scan_in_chunks(file, start, framing, filter, CHUNK_BYTES)
}

fn scan_in_chunks(file: &[u8], start: usize, framing: Framing, filter: &impl Filter, chunk: usize) -> Scan {
    let walk = |from: usize, until: usize| ChunkScan::new(file, framing, filter).run(from, until);
    let guesses: Vec<_> = (start..file.len())
        .into_par_iter()
        .step_by(chunk)
        .with_max_len(1)
        .map(|from| {
            let until = file.len().min(from + chunk);
            filter.reading(from..until);
            let first =
                if from == start { Some(from) } else { find_record(file, from..until.min(from + CHUNK_SEARCH_BYTES)) };
            let guess = first.map(|first| (first, walk(first, until)));
            let runs = guess.iter().flat_map(|(_, (part, _))| &part.runs);
            filter.done_with(from..until, runs.map(|run| run.bytes.len()).sum());
            (until, guess)
        })
        .collect();

    // A worker can mistake bytes inside a payload for its chunk's first record. So its result counts only if the scan
    // of the previous chunk stopped exactly there. Otherwise the chunk is scanned again.
    let (mut whole, mut at) = (Scan::default(), start);
    for (until, guess) in guesses {
        let (part, stop) = match guess {
            Some((first, walked)) if first == at => walked,
            _ => walk(at, until),
        };
        at = stop;
        whole.runs.extend(part.runs);
        whole.keyed_ledgers.extend(part.keyed_ledgers);
        whole.written_ledgers.extend(part.written_ledgers);
        whole.unverified.extend(part.unverified);
        whole.unreadable.extend(part.unreadable);
        whole.highest_ledger = whole.highest_ledger.max(part.highest_ledger);
        whole.ends_in_zeros |= part.ends_in_zeros;
    }
    whole
}

/// Lists every run and every unverified record.
#[cfg(any(test, feature = "internals"))]
pub struct Everything;

#[cfg(any(test, feature = "internals"))]
impl Filter for Everything {
    fn wants_run(&self, _: &EntryHeader, _: Option<&[u8]>, _: &[u8]) -> bool {
        true
    }

    fn wants_unverified(&self, _: &EntryHeader, _: &[u8]) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bookkeeper::{digest, put_record_with_crc, records};

    /// Interleaved ledgers with records of one size, which lets a wrong size land on a later record.
    fn log(count: usize) -> Vec<u8> {
        let (mut random, mut file, mut next) = (fastrand::Rng::with_seed(3), Vec::new(), [0i64; 3]);
        for _ in 0..count {
            let ledger = random.usize(..3).min(random.usize(..3));
            let entry = next[ledger];
            next[ledger] += 1;
            let header = EntryHeader { ledger: ledger as i64, entry, confirmed: entry - 1, length: 88 * (entry + 1) };
            put_record_with_crc(&mut file, &header, &[random.u8(1..); 88]);
        }
        file
    }

    fn good_entries(file: &[u8], scan: &Scan) -> Vec<(i64, i64)> {
        let bodies = scan.runs.iter().flat_map(|run| records(&file[run.bytes.clone()])).map(|(_, body)| body);
        let good = bodies.filter(|body| digest::crc_payload(body).is_some()).filter_map(EntryHeader::decode);
        good.map(|header| (header.ledger, header.entry)).collect()
    }

    #[test]
    fn chunks_of_any_size_find_the_same_entries() {
        let file = log(3000);
        let whole = good_entries(&file, &scan(&file, 0, Framing::EntryLog, &Everything));
        assert_eq!(whole.len(), 3000);
        for chunk in [50, 128, 129, 5000] {
            assert_eq!(good_entries(&file, &scan_in_chunks(&file, 0, Framing::EntryLog, &Everything, chunk)), whole);
        }
    }

    #[test]
    fn a_record_inside_a_payload_does_not_mislead_a_worker() {
        let mut file = Vec::new();
        put_record_with_crc(&mut file, &EntryHeader { ledger: 9, entry: 0, confirmed: -1, length: 1280 }, &log(10));
        assert_eq!(good_entries(&file, &scan_in_chunks(&file, 0, Framing::EntryLog, &Everything, 200)), [(9, 0)]);
    }

    #[test]
    fn a_flipped_bit_costs_only_its_own_record() {
        let good = log(24);
        for bit in 0..good.len() * 8 {
            let mut file = good.clone();
            file[bit / 8] ^= 1 << (bit % 8);
            let found = scan(&file, 0, Framing::EntryLog, &Everything);
            assert_eq!(good_entries(&file, &found).len(), 23, "bit {bit}");
            assert!(found.unreadable.is_empty(), "bit {bit}");
        }
    }

    #[test]
    fn a_wiped_stretch_is_reported_and_the_rest_is_found() {
        let mut file = log(40);
        file[1024..2048].fill(0);
        let found = scan(&file, 0, Framing::EntryLog, &Everything);
        assert_eq!(good_entries(&file, &found).len(), 32);
        assert_eq!(found.unreadable, vec![1024..2048; 1]);
    }

    #[test]
    fn a_torn_last_record_of_a_journal_is_not_listed_as_unverified() {
        let mut file = log(4);
        file.truncate(file.len() - 30);
        assert!(!scan(&file, 0, Framing::Journal, &Everything).ends_in_zeros);
        file.resize(4096, 0);
        let found = scan(&file, 0, Framing::Journal, &Everything);
        assert_eq!((good_entries(&file, &found).len(), found.unverified.len(), found.ends_in_zeros), (3, 0, true));
    }
}
