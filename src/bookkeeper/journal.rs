//! A journal's header, and the checkpoint that says which journals still matter.

use crate::bytes::Reader;

pub const MAGIC: [u8; 4] = *b"BKLG";

/// Where the records start. `JournalChannel` writes the magic and an `i32` version, and from version 5 fills the
/// header with zeros up to a 512-byte sector.
pub fn first_record(file: &[u8]) -> usize {
    let unaligned = Reader(file.get(8..).unwrap_or_default()).u32().is_some_and(|size| size != 0);
    match Reader(file.get(4..).unwrap_or_default()).i32() {
        Some(2..=4) if unaligned => 8,
        _ => 512,
    }
}

/// The journal that a `lastMark` file names. Everything in earlier journals has reached the entry logs.
/// BookKeeper's `LogMark` writes the file: the journal's id and an offset in it, both `i64`.
pub fn marked_journal(last_mark: &[u8]) -> Option<u64> {
    if last_mark.len() != 16 {
        return None;
    }
    Reader(last_mark).array().map(u64::from_be_bytes)
}
