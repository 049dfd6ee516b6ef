//! What a bookie writes to disk, and what `bookkeeper shell` prints of it.
//!
//! Entry logs and journals are both a header and then records, each an `i32` size and a body. Shell dumps are
//! rewritten into the same records, so everything above this module reads one format.

pub mod cookie;
pub mod digest;
pub mod dump;
pub mod entry_log;
pub mod journal;
pub mod ledger;
pub mod scan;

use crate::bytes::Reader;

/// The four `i64` that start an entry, as BookKeeper's `DigestManager` writes them. The digest and the payload follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryHeader {
    pub ledger: i64,
    pub entry: i64,
    /// The last entry that the writer knew to be acknowledged.
    pub confirmed: i64,
    /// Payload bytes in the ledger so far, this entry's included.
    pub length: i64,
}

impl EntryHeader {
    pub const SIZE: usize = 32;

    #[inline]
    pub fn decode(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body.first_chunk::<{ Self::SIZE }>()?);
        Some(EntryHeader {
            ledger: reader.i64()?,
            entry: reader.i64()?,
            confirmed: reader.i64()?,
            length: reader.i64()?,
        })
    }

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        for (slot, value) in bytes.chunks_mut(8).zip([self.ledger, self.entry, self.confirmed, self.length]) {
            slot.copy_from_slice(&value.to_be_bytes());
        }
        bytes
    }
}

/// Appends a record whose body is `header`, `digest` and `payload`.
pub fn put_record(out: &mut Vec<u8>, header: &EntryHeader, digest: &[u8], payload: &[u8]) {
    out.extend_from_slice(&((EntryHeader::SIZE + digest.len() + payload.len()) as u32).to_be_bytes());
    out.extend_from_slice(&header.encode());
    out.extend_from_slice(digest);
    out.extend_from_slice(payload);
}

/// Appends a record under a fresh CRC32C digest.
pub fn put_record_with_crc(out: &mut Vec<u8>, header: &EntryHeader, payload: &[u8]) {
    put_record(out, header, &digest::crc32c(&header.encode(), payload), payload);
}

/// The bodies of back-to-back records, each with the offset of its size field.
#[inline]
pub fn records(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || Some((bytes.len() - reader.0.len(), reader.sized()?)))
}
