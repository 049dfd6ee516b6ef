//! Turns the hex dumps of `bookkeeper shell` back into records.
//!
//! | Command | Header line | Rows hold |
//! |---|---|---|
//! | `readledger` | `Lid, Eid, EntrySize` (the running length) | the payload |
//! | `readledger -bookie` | `Lid, Eid` | the whole entry, as Netty prints it |
//! | `readlog`, `readjournal` | `Lid, Eid, ByteOffset, EntrySize` | digest and payload |
//!
//! BookKeeper's `ReadLedgerCommand` and `FormatUtil` print the header lines, and `HexDumpEntryFormatter` the rows.
//!
//! An entry that is printed without a checkable digest gets a fresh one, so only Pulsar's own checksum vouches for it.
//! An entry of the wrong size gets a digest that fails, and so counts as a damaged copy.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

use super::digest::{CRC32_SIZE, CRC32C_SIZE, MAC_SIZE, Verifier};
use super::{EntryHeader, put_record, put_record_with_crc};
use crate::limits;

pub const MARKER: &[u8] = b"--------- Lid=";
const ROW_BYTES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DumpFault {
    #[error(
        "this dump was made with the default formatter, which destroys bytes. Make it again with \
         `bin/bookkeeper shell -entryformat hex readledger -ledgerid {0} -msg`. `readjournal` may ignore \
         -entryformat: set entryFormatterClass=org.apache.bookkeeper.util.HexDumpEntryFormatter in its configuration, \
         or pass the .txn files themselves"
    )]
    NotHex(i64),
    #[error(
        "this dump has no payloads, as it was made without -msg. Make it again with \
         `bin/bookkeeper shell -entryformat hex readledger -ledgerid {0} -msg`"
    )]
    NoPayloads(i64),
    #[error("this entry's header cannot be read. Make the dump again, with decimal ledger ids (-ledgeridformat long)")]
    Header,
    #[error(
        "these hex rows have no `Lid=` header above them. Make the dump again, with log lines going to the console"
    )]
    Headless,
    #[error("this line is longer than the limit of {} bytes", limits::LINE_BYTES)]
    LongLine,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Error {
    pub offset: usize,
    pub problem: DumpFault,
}

/// What an entry's hex rows hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    /// From `readledger`. `length` is the ledger's running length after this entry.
    Payload { length: i64 },
    /// From `readledger -bookie`: header, digest and payload.
    Whole,
    /// From `readlog` or `readjournal`: digest and payload. `size` counts the entry's header too.
    Digested { size: usize },
}

#[derive(Debug)]
struct PrintedEntry {
    offset: usize,
    ledger: i64,
    entry: i64,
    confirmed: i64,
    form: Form,
    bytes: Range<usize>,
    /// Something other than hex rows and log lines followed the header.
    has_raw_text: bool,
}

/// The entries in one of the ranges that [`split`] gives.
#[derive(Debug, Default)]
pub struct ParsedChunk {
    entries: Vec<PrintedEntry>,
    bytes: Vec<u8>,
}

/// Cuts `text` at header lines into ranges of about `size` bytes, which can be parsed apart.
pub fn split(text: &[u8], size: usize) -> Vec<Range<usize>> {
    let mut stretches = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let line_end =
            text.get(start + size..).and_then(|rest| memchr::memchr(b'\n', rest)).map(|at| start + size + at);
        let marker = line_end.and_then(|from| Some(from + memmem::find(&text[from..], MARKER)?));
        let end = marker.and_then(|at| memchr::memrchr(b'\n', &text[..at])).map_or(text.len(), |newline| newline + 1);
        stretches.push(start..end);
        start = end;
    }
    stretches
}

impl ParsedChunk {
    pub fn parse(text: &[u8], stretch: Range<usize>) -> Result<Self, Error> {
        let mut chunk = ParsedChunk { entries: Vec::new(), bytes: Vec::with_capacity(stretch.len() / 4) };
        let marker = memmem::Finder::new(MARKER);
        let mut offset = stretch.start;
        for end in memchr::memchr_iter(b'\n', &text[stretch.clone()]).map(|at| stretch.start + at).chain([stretch.end])
        {
            let line = &text[offset..end];
            chunk.take_line(line, offset, &marker).map_err(|problem| Error { offset, problem })?;
            offset = stretch.end.min(end + 1);
        }
        Ok(chunk)
    }

    fn take_line(&mut self, line: &[u8], offset: usize, marker: &memmem::Finder<'_>) -> Result<(), DumpFault> {
        let mut row = [0; ROW_BYTES];
        if let Some((row_offset, count)) = parse_row(line, &mut row) {
            let current = self.entries.last_mut().ok_or(DumpFault::Headless)?;
            if row_offset == 0 && !current.bytes.is_empty() {
                return Err(DumpFault::Headless);
            }
            // A row whose offset does not follow the previous row's is left out, so the entry fails its size check.
            if row_offset == current.bytes.len() {
                self.bytes.extend_from_slice(&row[..count]);
                current.bytes.end += count;
            }
        } else if line.len() > limits::LINE_BYTES {
            return Err(DumpFault::LongLine);
        } else if let Some(at) = marker.find(line) {
            let fields = &line[at + MARKER.len()..];
            self.entries.push(parse_header(fields, offset, self.bytes.len()).ok_or(DumpFault::Header)?);
        } else if let Some(current) = self.entries.last_mut().filter(|current| current.bytes.is_empty()) {
            let line = String::from_utf8_lossy(line);
            if let Some((_, rest)) = line.split_once("LastConfirmed:") {
                current.confirmed = rest.split_whitespace().next().and_then(|word| word.parse().ok()).unwrap_or(-1);
            }
            let is_raw = |letter: char| letter == char::REPLACEMENT_CHARACTER || (letter < '\t' || letter == '\x0e');
            current.has_raw_text |= line.contains(is_raw);
        }
        Ok(())
    }
}

/// Reads a row by column, since the text beside it can look like hex. Gives its offset and its byte count.
#[inline]
fn parse_row(line: &[u8], row: &mut [u8; ROW_BYTES]) -> Option<(usize, usize)> {
    let (digits, cells) = match line {
        [b'|', rest @ ..] if rest.get(8) == Some(&b'|') => (&rest[..8], rest.get(10..)?),
        _ if line.get(8) == Some(&b' ') => (&line[..8], &line[9..]),
        _ => return None,
    };
    let offset = digits.chunks(2).try_fold(0, |offset, pair| Some(offset << 8 | usize::from(hex_byte(pair)?)))?;
    let mut count = 0;
    for (byte, cell) in row.iter_mut().zip(cells.chunks(3)) {
        let Some(value) = hex_byte(cell) else { break };
        *byte = value;
        count += 1;
    }
    (count > 0).then_some((offset, count))
}

#[inline]
fn hex_byte(cell: &[u8]) -> Option<u8> {
    const DIGITS: [u8; 256] = {
        let (mut table, mut byte) = ([u8::MAX; 256], 0);
        while byte < 256 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                table[byte] = value as u8;
            }
            byte += 1;
        }
        table
    };
    let [high, low] = cell.first_chunk()?.map(|digit| DIGITS[usize::from(digit)]);
    (high | low < 16).then_some(high << 4 | low)
}

fn parse_header(fields: &[u8], offset: usize, start: usize) -> Option<PrintedEntry> {
    let fields = str::from_utf8(&fields[..memmem::find(fields, b" ---")?]).ok()?;
    let mut fields = fields.split(", ");
    let ledger = parse_ledger_id(fields.next()?)?;
    let entry = fields.next()?.strip_prefix("Eid=")?.parse().ok()?;
    let form = match (fields.next(), fields.next()) {
        (None, _) => Form::Whole,
        (Some(size), None) => Form::Payload { length: size.strip_prefix("EntrySize=")?.parse().ok()? },
        (Some(_), Some(size)) => Form::Digested { size: size.strip_prefix("EntrySize=")?.parse().ok()? },
    };
    Some(PrintedEntry { offset, ledger, entry, confirmed: -1, form, bytes: start..start, has_raw_text: false })
}

/// Decimal, or the low half of a UUID. Bare hex cannot be told from decimal, so it is not read.
fn parse_ledger_id(text: &str) -> Option<i64> {
    match text.strip_prefix("00000000-0000-0000-") {
        Some(low_half) => i64::from_str_radix(&low_half.replace('-', ""), 16).ok(),
        None => text.parse().ok(),
    }
}

/// Writes the chunks of one dump, in order, as records.
#[derive(Default)]
pub struct Assembler {
    /// Per ledger, the last entry seen and the running length there.
    lengths: HashMap<i64, (i64, i64)>,
    first_empty: Option<Error>,
    has_bytes: bool,
}

impl Assembler {
    pub fn append(&mut self, chunk: &ParsedChunk, verifier: &Verifier, out: &mut Vec<u8>) -> Result<(), Error> {
        for printed in chunk.entries.iter().filter(|printed| printed.entry >= 0) {
            let (ledger, offset, bytes) = (printed.ledger, printed.offset, &chunk.bytes[printed.bytes.clone()]);
            if bytes.is_empty() && printed.has_raw_text {
                return Err(Error { offset, problem: DumpFault::NotHex(ledger) });
            }
            if bytes.is_empty() {
                self.first_empty.get_or_insert(Error { offset, problem: DumpFault::NoPayloads(ledger) });
            }
            self.has_bytes |= !bytes.is_empty();
            self.append_entry(printed, bytes, verifier, out);
        }
        Ok(())
    }

    fn append_entry(&mut self, printed: &PrintedEntry, bytes: &[u8], verifier: &Verifier, out: &mut Vec<u8>) {
        let &PrintedEntry { ledger, entry, confirmed, .. } = printed;
        let previous = self.lengths.get(&ledger).filter(|(last, _)| *last == entry - 1).map(|(_, length)| *length);
        let before = if entry == 0 { Some(0) } else { previous };
        let header = |length| EntryHeader { ledger, entry, confirmed, length };
        let damaged = |out: &mut Vec<u8>, length| put_record(out, &header(length), &[0xff; CRC32C_SIZE], bytes);

        let length = match printed.form {
            Form::Whole if bytes.len() < EntryHeader::SIZE => return damaged(out, 0),
            Form::Whole => return crate::bytes::put_sized(out, bytes),
            Form::Payload { length } => {
                let has_right_size = match before {
                    Some(before) => length.checked_sub(before) == Some(bytes.len() as i64),
                    None => !bytes.is_empty(),
                };
                if has_right_size {
                    put_record_with_crc(out, &header(length), bytes);
                } else {
                    damaged(out, length);
                }
                length
            }
            Form::Digested { size } if size != EntryHeader::SIZE + bytes.len() => return damaged(out, 0),
            Form::Digested { .. } => {
                let likely = likely_digest_size(bytes).min(bytes.len());
                let Some(before) = before else {
                    // The digest covers the running length, which is unknown without the earlier entries.
                    return put_record_with_crc(out, &header((bytes.len() - likely) as i64), &bytes[likely..]);
                };
                let start = out.len();
                let mut write = |digest_size: usize| {
                    let length = before.saturating_add(bytes.len() as i64 - digest_size as i64);
                    out.truncate(start);
                    put_record(out, &header(length), &[], bytes);
                    (length, verifier.payload(&out[start + 4..]).is_some())
                };
                if let (length, true) = write(likely) {
                    length
                } else if let (length, true) = write(MAC_SIZE) {
                    length
                } else {
                    // No digest passes, so the record is left as a damaged copy.
                    write(likely).0
                }
            }
        };
        self.lengths.insert(ledger, (entry, length));
    }

    /// Fails if entries were printed, and none of them with any bytes.
    pub fn finish(self) -> Result<(), Error> {
        self.first_empty.filter(|_| !self.has_bytes).map_or(Ok(()), Err)
    }
}

/// The size of the digest that `bytes` starts with, judged by where the magic of a Pulsar entry follows it.
fn likely_digest_size(bytes: &[u8]) -> usize {
    let entry_at = |at: usize| matches!(bytes.get(at..), Some([0x0e, 1 | 2, ..]));
    match bytes {
        [0, 0, 0, 0, ..] => CRC32_SIZE,
        _ if entry_at(MAC_SIZE) && !entry_at(CRC32C_SIZE) => MAC_SIZE,
        _ => CRC32C_SIZE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bookkeeper::{digest, records};

    fn payloads(text: &str, chunk_size: usize) -> Result<Vec<Option<Vec<u8>>>, DumpFault> {
        let (mut assembler, mut out) = (Assembler::default(), Vec::new());
        for stretch in split(text.as_bytes(), chunk_size) {
            let chunk = ParsedChunk::parse(text.as_bytes(), stretch).map_err(|error| error.problem)?;
            assembler.append(&chunk, &Verifier::default(), &mut out).map_err(|error| error.problem)?;
        }
        assembler.finish().map_err(|error| error.problem)?;
        Ok(records(&out).map(|(_, body)| digest::crc_payload(body).map(<[u8]>::to_vec)).collect())
    }

    const TWO_ENTRIES: &str = "$ bin/bookkeeper shell\n\
        x - --------- Lid=7, Eid=0, EntrySize=3 --------- {}\n\
        00000000 41 42 20                                        AB \n\
        a log line in between\n\
        x - --------- Lid=00000000-0000-0000-0000-000000000007, Eid=1, EntrySize=5 ---------\n\
        00000000 30 30                                           00";

    #[test]
    fn text_beside_the_rows_is_not_read_as_hex_wherever_the_dump_is_split() {
        for chunk_size in [1, 30, 1000] {
            assert_eq!(payloads(TWO_ENTRIES, chunk_size), Ok(vec![Some(b"AB ".to_vec()), Some(b"00".to_vec())]));
        }
    }

    #[test]
    fn the_running_length_catches_a_cut_entry() {
        let cut = &TWO_ENTRIES[..TWO_ENTRIES.rfind(" 30").unwrap()];
        assert_eq!(payloads(cut, 1000), Ok(vec![Some(b"AB ".to_vec()), None]));
    }

    #[test]
    fn rows_that_lost_their_header_are_refused() {
        assert_eq!(payloads(&TWO_ENTRIES.replace("Lid=0000", "Lad=0000"), 1000), Err(DumpFault::Headless));
    }
}
