//! An entry log's header, and the map of its ledgers that a bookie appends when it closes the log.
//!
//! BookKeeper's `DefaultEntryLogger` (formerly `EntryLogger`) defines both. The header has the magic, an `i32` version,
//! the map's `i64` offset and an `i32` count of ledgers. The map is one or more records that list each ledger's id and
//! its bytes in this log.

use crate::bytes::Reader;

pub const MAGIC: [u8; 4] = *b"BKLO";
pub const HEADER_SIZE: usize = 1024;
/// What a record of the map has in place of a ledger id and an entry id.
const MAP_IDS: [i64; 2] = [-1, -2];
/// One record of the map lists up to `LEDGERS_MAP_MAX_BATCH_SIZE` ledgers.
const LARGEST_MAP: usize = 24 + 16 * 10_000;
/// The direct-IO logger fills its header up to 4,096 bytes with a record of this size (`directentrylogger.Header`).
/// It also pads between flushes, so its map accounts for fewer bytes than the log has.
const DIRECT_IO_FILLER: u32 = 3068;

/// What an entry log says about the ledgers in it.
#[derive(Debug, PartialEq, Eq)]
pub enum LedgersMap {
    /// The log was never closed. Every restart of a bookie leaves such a log.
    Absent,
    /// The records end at `end`, and belong to these ledgers alone.
    Sound { end: usize, ledgers: Vec<i64> },
    /// The map does not add up, so the log must be read to its end.
    Broken,
    /// The header points at a map past the end of the file.
    PastEnd,
}

pub fn ledgers_map(file: &[u8]) -> LedgersMap {
    let mut header = Reader(file.get(8..).unwrap_or_default());
    match (header.i64(), header.i32()) {
        (Some(0) | None, _) | (_, None) => LedgersMap::Absent,
        (Some(offset), Some(_)) if offset > file.len() as i64 && !ends_in_map(file) => LedgersMap::PastEnd,
        (Some(offset), Some(count)) => read_map(file, offset, count).unwrap_or(LedgersMap::Broken),
    }
}

/// Whether the file ends in a map. If it does, an offset past its end is damage to the header, not a file cut short.
fn ends_in_map(file: &[u8]) -> bool {
    let ids = MAP_IDS.map(i64::to_be_bytes).concat();
    let start = file.len().saturating_sub(LARGEST_MAP);
    let map = memchr::memmem::rfind(&file[start..], &ids).and_then(|at| file.get((start + at).checked_sub(4)?..));
    map.is_some_and(|map| Reader(map).sized().is_some())
}

/// `None` unless the map at `offset` lists `count` ledgers, whose sizes add up to the records before it.
fn read_map(file: &[u8], offset: i64, count: i32) -> Option<LedgersMap> {
    let end = usize::try_from(offset).ok()?;
    let data_size = end.checked_sub(HEADER_SIZE)? as i64;
    let mut reader = Reader(file.get(end..)?);
    let (mut ledgers, mut mapped_size) = (Vec::new(), 0i64);
    while ledgers.len() < usize::try_from(count).ok()? {
        let mut map = Reader(reader.sized()?);
        if [map.i64()?, map.i64()?] != MAP_IDS {
            return None;
        }
        for _ in 0..map.i32()? {
            ledgers.push(map.i64().filter(|ledger| *ledger >= 0)?);
            mapped_size = mapped_size.checked_add(map.i64()?)?;
        }
    }
    let padded = Reader(&file[HEADER_SIZE..]).u32() == Some(DIRECT_IO_FILLER);
    let adds_up = mapped_size == data_size || (padded && mapped_size < data_size);
    (adds_up && ledgers.len() == count as usize).then_some(LedgersMap::Sound { end, ledgers })
}
