//! Finds the records of an entry log or a journal by hopping from size field to size field.
//!
//! A size field has no checksum, and a wrong one can hop over records and land on a later one. So a record's size is
//! trusted only if the running length of its ledger confirms it. Otherwise, and at the end of each run of one ledger's
//! entries, its digest is checked, whichever ledger it belongs to.

use std::ops::Range;

use rayon::prelude::*;

use super::{Header, digest};
use crate::bytes::{Reader, all_zero};
use crate::{cpu, limits};

/// A run never crosses a multiple of this many entry ids, so each such page of a ledger can be read alone.
pub const PAGE_ENTRIES: i64 = 1024;
const CHUNK_BYTES: usize = 16 << 20;
/// How far into a chunk its worker looks for a record before leaving it to the previous chunk's worker.
const CHUNK_SEARCH_BYTES: usize = 256 << 10;
/// No entry that Pulsar writes fits in this many bytes, so a gap of this size cannot hide one.
const TOO_SMALL_FOR_AN_ENTRY: usize = 64;
/// Up to this size, records are prefetched as one range of bytes. Larger ones are prefetched by their headers.
const SMALL_RECORD_BYTES: usize = 448;
/// BookKeeper's `directentrylogger.Buffer` pads each flush with this byte, up to a multiple of [`DIRECT_IO_BLOCK`].
const DIRECT_IO_PAD: u8 = 0xf0;
const DIRECT_IO_BLOCK: usize = 4096;
/// `Journal.PADDING_MASK`: it stands in place of a size, and the padding's own size follows.
const JOURNAL_PAD: i32 = -256;
/// The entry ids of journal records that are no entries: the `METAENTRY_ID_` constants of `BookieImpl`.
const JOURNAL_MARKS: [i64; 4] = [-0x1000, -0x2000, -0x4000, -0x8000];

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
    pub header: Header,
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
}

/// Lets the caller choose which records a scan lists, and follow its progress.
pub trait Filter: Sync {
    /// Whether to list the run that ends in this record. `payload` is there if it passed a CRC.
    fn wants_run(&self, last: &Header, payload: Option<&[u8]>) -> bool;
    /// Whether to list a record that failed both CRCs.
    fn wants_unverified(&self, header: &Header, body: &[u8]) -> bool;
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
    let walk = |from: usize, until: usize| ChunkScan { file, framing, filter, scan: Scan::default() }.run(from, until);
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
        whole.unverified.extend(part.unverified);
        whole.unreadable.extend(part.unreadable);
        whole.highest_ledger = whole.highest_ledger.max(part.highest_ledger);
        whole.ends_in_zeros |= part.ends_in_zeros;
    }
    whole
}

/// The body of the record whose size field is at `at`.
#[inline]
fn body_at(file: &[u8], at: usize) -> Option<&[u8]> {
    Reader(file.get(at..)?).sized().filter(|body| body.len() <= limits::ENTRY_BYTES)
}

/// The first offset in `within` where a record passes a CRC.
fn find_record(file: &[u8], mut within: Range<usize>) -> Option<usize> {
    // Bytes that look like many large records must not make the search quadratic.
    let mut budget = 16 * within.len() + (16 << 20);
    let plausible = |body: &[u8]| {
        Header::decode(body).is_some_and(|header| {
            let ids_fit =
                header.ledger >= 0 && (0..1 << 40).contains(&header.entry) && (-1..1 << 40).contains(&header.confirmed);
            let least_length = (body.len() - Header::SIZE) as i64 - digest::CRC32_SIZE as i64;
            ids_fit && (least_length..1 << 50).contains(&header.length)
        })
    };
    within.find(|at| {
        body_at(file, *at).filter(|body| body.len() <= budget && plausible(body)).is_some_and(|body| {
            budget -= body.len();
            digest::crc_payload(body).is_some()
        })
    })
}

/// One thread's pass over one chunk of a file.
struct ChunkScan<'a, F> {
    file: &'a [u8],
    framing: Framing,
    filter: &'a F,
    scan: Scan,
}

impl<'a, F: Filter> ChunkScan<'a, F> {
    /// Takes every record that starts in `at..until`, and says where the next one starts.
    fn run(mut self, mut at: usize, until: usize) -> (Scan, usize) {
        while at < until {
            at = match self.entry_at(at) {
                Some((header, body)) => self.take_run(at, header, body, until),
                None => self.skip_other(at),
            };
        }
        (self.scan, at)
    }

    #[inline]
    fn entry_at(&self, at: usize) -> Option<(Header, &'a [u8])> {
        let body = body_at(self.file, at)?;
        Header::decode(body).filter(|header| header.ledger >= 0 && header.entry >= 0).zip(Some(body))
    }

    /// Follows the run whose first record is at `start`, and says where the next record starts.
    fn take_run(&mut self, start: usize, mut last: Header, mut body: &'a [u8], until: usize) -> usize {
        let page = last.entry / PAGE_ENTRIES;
        let mut end = start + 4 + body.len();
        let mut size_is_confirmed = false;
        while end < until
            && let Some((next, next_body)) = self.entry_at(end)
            && next.ledger == last.ledger
            && next.entry > last.entry
            && next.entry / PAGE_ENTRIES == page
            && next.length > last.length
            && (size_is_confirmed || self.hides_nothing(body, end))
        {
            // Without a prefetch each hop waits for memory, and a final state takes 27% more CPU time.
            // Large records mostly come in one size, which predicts where the twelfth header from here is.
            match next_body.len() {
                ..=SMALL_RECORD_BYTES => cpu::prefetch(next_body, 8 * SMALL_RECORD_BYTES, SMALL_RECORD_BYTES),
                size => cpu::prefetch(next_body, 12 * (size + 4) - 32, 128),
            }
            // The running length grows by the payload's size. What is left of the body must be a header and a digest.
            let overhead = (next_body.len() as i64).wrapping_sub(next.length.wrapping_sub(last.length));
            size_is_confirmed = next.entry == last.entry + 1 && (0..TOO_SMALL_FOR_AN_ENTRY as i64).contains(&overhead);
            last = next;
            body = next_body;
            end += 4 + next_body.len();
        }

        let payload = digest::crc_payload(body);
        if self.filter.wants_run(&last, payload) {
            self.scan.runs.push(Run { ledger: last.ledger, page, bytes: start..end });
        }
        if payload.is_some() {
            self.scan.highest_ledger = self.scan.highest_ledger.max(Some(last.ledger));
            return end;
        }
        self.pass_unverified(end - body.len() - 4..end)
    }

    /// Whether the record that ends at `end` is sound, or at least has no sound record inside its body.
    fn hides_nothing(&self, body: &[u8], end: usize) -> bool {
        digest::crc_payload(body).is_some() || find_record(self.file, end - body.len()..end).is_none()
    }

    /// Moves past a record that fails both CRCs: it is damaged, or has a MAC or no digest.
    #[cold]
    fn pass_unverified(&mut self, record: Range<usize>) -> usize {
        let Range { start, end } = record;
        // `Journal.writePaddingBytes` pads after each flush, so a journal's record with only zeros behind it was never
        // acknowledged.
        let is_last = all_zero(&self.file[end..]);
        if find_record(self.file, start + 4..end).is_some() {
            return self.recover(start);
        }
        let sound_next = self.entry_at(end).is_some() || self.filler_end(end).is_some();
        if !sound_next && let Some(end) = self.true_end(start) {
            self.note_unverified(start..end);
            return end;
        }
        if !(is_last && end < self.file.len() && self.framing == Framing::Journal) {
            self.note_unverified(record);
        }
        end
    }

    /// Moves past whatever is at `at` and is no entry.
    #[cold]
    fn skip_other(&mut self, at: usize) -> usize {
        if let Some(end) = self.filler_end(at) {
            let is_empty = end - at <= TOO_SMALL_FOR_AN_ENTRY || all_zero(&self.file[at + 8..end]);
            return if is_empty { end } else { find_record(self.file, at + 4..end).unwrap_or(end) };
        }
        if all_zero(&self.file[at..]) {
            self.scan.ends_in_zeros = self.file.len() - at >= 4;
            return self.file.len();
        }
        match body_at(self.file, at) {
            Some(body) if body.len() >= Header::SIZE => self.pass_unverified(at..at + 4 + body.len()),
            _ => self.recover(at),
        }
    }

    /// The end of the padding, ledgers map or journal mark at `at`.
    fn filler_end(&self, at: usize) -> Option<usize> {
        let rest = self.file.get(at..)?;
        let mut reader = Reader(rest);
        match self.framing {
            Framing::EntryLog if rest.first() == Some(&DIRECT_IO_PAD) => {
                let pad = rest.get(..DIRECT_IO_BLOCK - at % DIRECT_IO_BLOCK)?;
                return pad.iter().all(|byte| *byte == DIRECT_IO_PAD).then_some(at + pad.len());
            }
            Framing::EntryLog => Reader(reader.sized()?).i64().filter(|ledger| *ledger == -1).map(drop)?,
            Framing::Journal if reader.skip_prefix(JOURNAL_PAD.to_be_bytes()) => reader.sized().map(drop)?,
            Framing::Journal => {
                Reader(reader.sized()?.get(8..)?).i64().filter(|entry| JOURNAL_MARKS.contains(entry)).map(drop)?;
            }
        }
        Some(self.file.len() - reader.0.len())
    }

    /// Where the record at `start` really ends, if one byte of its size is all that is wrong with it.
    fn true_end(&self, start: usize) -> Option<usize> {
        let (stored, rest) = self.file.get(start..)?.split_first_chunk::<4>()?;
        let room = find_record(self.file, start + 4..self.file.len().min(start + CHUNK_SEARCH_BYTES))
            .map_or(rest.len().min(CHUNK_SEARCH_BYTES), |next| next - start - 4);
        let sizes = (0..4).flat_map(|byte| {
            (0..=u8::MAX).map(move |value| {
                let mut size = *stored;
                size[byte] = value;
                u32::from_be_bytes(size) as usize
            })
        });
        let size = sizes.filter(|size| *size <= room).find(|size| digest::crc_payload(&rest[..*size]).is_some())?;
        Some(start + 4 + size)
    }

    /// Finds the way back to the records after a size field at `start` that cannot be right.
    fn recover(&mut self, start: usize) -> usize {
        if let Some(end) = self.true_end(start) {
            self.note_unverified(start..end);
            return end;
        }
        let next = find_record(self.file, start + 1..self.file.len());
        let end = next.unwrap_or(self.file.len());
        let lost = &self.file[start..end];
        let is_nearly_all_zeros = lost.iter().filter(|byte| **byte != 0).nth(TOO_SMALL_FOR_AN_ENTRY).is_none();
        let was_padding = lost.len() <= 2 * DIRECT_IO_BLOCK && !all_zero(&lost[..lost.len().min(8)]);
        let cut_short = next.is_none() && Reader(lost).u32().is_none_or(|size| size as usize > lost.len() - 4);
        // A journal is padded only after a flush, so padding among the lost bytes means that records were lost too.
        let follows_a_flush = memchr::memmem::find(lost, &JOURNAL_PAD.to_be_bytes()).is_some();
        let is_preallocated_end =
            next.is_none() && lost.ends_with(&[0; TOO_SMALL_FOR_AN_ENTRY]) && is_nearly_all_zeros && !follows_a_flush;
        let is_torn_end_of_log = cut_short && self.framing == Framing::EntryLog;
        let is_damaged_padding = is_nearly_all_zeros && was_padding;
        if is_preallocated_end {
            self.scan.ends_in_zeros = true;
        } else if !is_torn_end_of_log && !is_damaged_padding {
            self.scan.unreadable.push(start..end);
        }
        self.note_unverified(start..end);
        end
    }

    fn note_unverified(&mut self, bytes: Range<usize>) {
        let body = self.file.get(bytes.start + 4..bytes.end).unwrap_or_default();
        if let Some(header) = Header::decode(body).filter(|header| self.filter.wants_unverified(header, body)) {
            self.scan.unverified.push(UnverifiedRecord { header, bytes });
        }
    }
}

/// Lists every run and every unverified record.
#[cfg(any(test, feature = "internals"))]
pub struct Everything;

#[cfg(any(test, feature = "internals"))]
impl Filter for Everything {
    fn wants_run(&self, _: &Header, _: Option<&[u8]>) -> bool {
        true
    }

    fn wants_unverified(&self, _: &Header, _: &[u8]) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bookkeeper::{put_record_with_crc, records};

    /// Interleaved ledgers with records of one size, which lets a wrong size land on a later record.
    fn log(count: usize) -> Vec<u8> {
        let (mut random, mut file, mut next) = (fastrand::Rng::with_seed(3), Vec::new(), [0i64; 3]);
        for _ in 0..count {
            let ledger = random.usize(..3).min(random.usize(..3));
            let entry = next[ledger];
            next[ledger] += 1;
            let header = Header { ledger: ledger as i64, entry, confirmed: entry - 1, length: 88 * (entry + 1) };
            put_record_with_crc(&mut file, &header, &[random.u8(1..); 88]);
        }
        file
    }

    fn good_entries(file: &[u8], scan: &Scan) -> Vec<(i64, i64)> {
        let bodies = scan.runs.iter().flat_map(|run| records(&file[run.bytes.clone()])).map(|(_, body)| body);
        let good = bodies.filter(|body| digest::crc_payload(body).is_some()).filter_map(Header::decode);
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
        put_record_with_crc(&mut file, &Header { ledger: 9, entry: 0, confirmed: -1, length: 1280 }, &log(10));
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
