//! Hops over the records of one chunk, and finds the way back to them after damage.

use std::ops::Range;

use super::{CHUNK_SEARCH_BYTES, Filter, Framing, PAGE_ENTRIES, Run, Scan, UnverifiedRecord};
use crate::bookkeeper::{EntryHeader, digest};
use crate::bytes::{Reader, all_zero};
use crate::{cpu, limits};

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
const JOURNAL_MARKS: [i64; 4] = [MASTER_KEY, -0x2000, -0x4000, -0x8000];
const MASTER_KEY: i64 = -0x1000;

/// The body of the record whose size field is at `at`.
#[inline]
fn body_at(file: &[u8], at: usize) -> Option<&[u8]> {
    Reader(file.get(at..)?).sized().filter(|body| body.len() <= limits::ENTRY_BYTES)
}

/// The first offset in `within` where a record passes a CRC.
pub(super) fn find_record(file: &[u8], mut within: Range<usize>) -> Option<usize> {
    // Bytes that look like many large records must not make the search quadratic.
    let mut budget = 16 * within.len() + (16 << 20);
    let plausible = |body: &[u8]| {
        EntryHeader::decode(body).is_some_and(|header| {
            let ids_fit =
                header.ledger >= 0 && (0..1 << 40).contains(&header.entry) && (-1..1 << 40).contains(&header.confirmed);
            let least_length = (body.len() - EntryHeader::SIZE) as i64 - digest::CRC32_SIZE as i64;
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
pub(super) struct ChunkScan<'a, F> {
    file: &'a [u8],
    framing: Framing,
    filter: &'a F,
    scan: Scan,
}

impl<'a, F: Filter> ChunkScan<'a, F> {
    pub fn new(file: &'a [u8], framing: Framing, filter: &'a F) -> Self {
        ChunkScan { file, framing, filter, scan: Scan::default() }
    }

    /// Takes every record that starts in `at..until`, and says where the next one starts.
    pub fn run(mut self, mut at: usize, until: usize) -> (Scan, usize) {
        while at < until {
            at = match self.entry_at(at) {
                Some((header, body)) => self.take_run(at, header, body, until),
                None => self.skip_other(at),
            };
        }
        (self.scan, at)
    }

    #[inline]
    fn entry_at(&self, at: usize) -> Option<(EntryHeader, &'a [u8])> {
        let body = body_at(self.file, at)?;
        EntryHeader::decode(body).filter(|header| header.ledger >= 0 && header.entry >= 0).zip(Some(body))
    }

    /// Follows the run whose first record is at `start`, and says where the next record starts.
    fn take_run(&mut self, start: usize, mut last: EntryHeader, mut body: &'a [u8], until: usize) -> usize {
        let (first, page) = (body, last.entry / PAGE_ENTRIES);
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

        if self.framing == Framing::Journal {
            self.scan.written_ledgers.insert(last.ledger);
        }
        let payload = digest::crc_payload(body);
        if self.filter.wants_run(&last, payload, first) {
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
            let mut ids = Reader(self.file.get(at + 4..end).unwrap_or_default());
            if let (Framing::Journal, Some(ledger), Some(MASTER_KEY)) = (self.framing, ids.i64(), ids.i64()) {
                self.scan.keyed_ledgers.push(ledger);
            }
            let is_empty = end - at <= TOO_SMALL_FOR_AN_ENTRY || all_zero(&self.file[at + 8..end]);
            return if is_empty { end } else { find_record(self.file, at + 4..end).unwrap_or(end) };
        }
        if all_zero(&self.file[at..]) {
            self.scan.ends_in_zeros = self.file.len() - at >= 4;
            return self.file.len();
        }
        match body_at(self.file, at) {
            Some(body) if body.len() >= EntryHeader::SIZE => self.pass_unverified(at..at + 4 + body.len()),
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
        if let Some(header) = EntryHeader::decode(body).filter(|header| self.filter.wants_unverified(header, body)) {
            self.scan.unverified.push(UnverifiedRecord { header, bytes });
        }
    }
}
