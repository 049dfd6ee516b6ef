//! The Pulsar entry, as stored in a ledger and as sent on the wire.
//!
//! ```text
//! [0E 02, u32 n, broker metadata] [0E 01, u32 CRC32C of the rest] u32 n, metadata, payload
//! ```
//!
//! Pulsar's `Commands` writes that framing. In a compacted ledger, `RawMessageImpl.serialize` wraps each entry with its
//! original position: `u32 n, id, u32 m, entry`.

use prost::Message as _;

use super::metadata::{BatchMember, MessageMetadata};
use super::proto::message;
use super::{Error, Position, compression, within};
use crate::bytes::{Reader, put_sized};
use crate::limits;

const BROKER_METADATA: [u8; 2] = [0x0e, 0x02];
const CHECKSUM: [u8; 2] = [0x0e, 0x01];

#[derive(Debug)]
pub struct Entry<'a> {
    pub metadata: MessageMetadata<'a>,
    encoded_metadata: &'a [u8],
    payload: &'a [u8],
}

/// One message of an entry. An empty payload makes it a tombstone.
#[derive(Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub key: Option<&'a [u8]>,
    pub payload: &'a [u8],
    /// -1 outside a batch.
    pub batch_index: i32,
}

/// The stored checksum, if there is one, and the bytes that it covers.
#[inline(always)]
fn split_checksum(bytes: &[u8]) -> Option<(Option<u32>, &[u8])> {
    let mut reader = Reader(bytes);
    if reader.skip_prefix(BROKER_METADATA) {
        reader.sized()?;
    }
    let checksum = if reader.skip_prefix(CHECKSUM) { Some(reader.u32()?) } else { None };
    Some((checksum, reader.0))
}

/// Checks the entry's own checksum, which [`Entry::parse`] does not.
#[inline]
pub fn verify(bytes: &[u8]) -> Result<(), Error> {
    match split_checksum(bytes).ok_or(Error::Malformed("framing"))? {
        (Some(stored), covered) if stored != crc32c::crc32c(covered) => Err(Error::Checksum),
        _ => Ok(()),
    }
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader(split_checksum(bytes).ok_or(Error::Malformed("framing"))?.1);
        let encoded_metadata = reader.sized().ok_or(Error::Malformed("framing"))?;
        let metadata = MessageMetadata::parse(encoded_metadata).ok_or(Error::Malformed("metadata"))?;
        Ok(Entry { metadata, encoded_metadata, payload: reader.0 })
    }

    /// What counts against `maxMessageSize`: the payload as it is stored, with all of a batch's members.
    pub fn payload_size(&self) -> usize {
        self.payload.len()
    }

    /// Visits the messages that a consumer would get: none of a marker, and none that compaction removed.
    /// `keep` takes a decompressed payload, and lends it back for as long as the messages need it.
    #[inline(always)]
    pub fn for_each_message(
        &self,
        keep: impl FnOnce(Vec<u8>) -> &'a [u8],
        mut visit: impl FnMut(Message<'a>),
    ) -> Result<(), Error> {
        let metadata = &self.metadata;
        let payload = match metadata {
            MessageMetadata { marker: true, .. } => return Ok(()),
            MessageMetadata { encrypted: true, .. } => return Err(Error::Encrypted),
            MessageMetadata { chunks: 2.., .. } => return Err(Error::Chunked),
            MessageMetadata { compression: compression::NONE, .. } => self.payload,
            MessageMetadata { uncompressed_size: 0, .. } if metadata.batch_size.is_none() => &[],
            _ => keep(compression::decompress(metadata.compression, self.payload, metadata.uncompressed_size)?),
        };
        let Some(count) = metadata.batch_size else {
            visit(Message { key: metadata.key, payload, batch_index: -1 });
            return Ok(());
        };

        let count = within(limits::BATCH_MESSAGES, "batch count", count)?;
        let survivors = if metadata.lists_survivors { self.survivors()? } else { Vec::new() };
        let (mut reader, mut read) = (Reader(payload), 0);
        while read < count && !reader.is_empty() {
            let (member, payload) = next_member(&mut reader).ok_or(Error::Malformed("batch"))?;
            if !member.compacted_out {
                let batch_index = survivors.get(read).copied().unwrap_or(read as i32);
                visit(Message { key: member.key, payload, batch_index });
            }
            read += 1;
        }
        let whole = reader.is_empty() && (read == count || (metadata.lists_survivors && read == survivors.len()));
        whole.then_some(()).ok_or(Error::Malformed("batch"))
    }

    /// The original batch index of each member, or nothing where members still stand at their original index.
    ///
    /// From 4.1, `RawBatchConverter` lists the members that survive compaction in `compacted_batch_indexes`. While the
    /// removed members remain as empty placeholders, that list renumbers nothing.
    #[cold]
    fn survivors(&self) -> Result<Vec<i32>, Error> {
        let metadata = message::Metadata::decode(self.encoded_metadata).map_err(|_| Error::Malformed("metadata"))?;
        let plain = compression::decompress(self.metadata.compression, self.payload, self.metadata.uncompressed_size)?;
        let mut reader = Reader(&plain);
        let placeholders = std::iter::from_fn(|| next_member(&mut reader)).any(|(member, _)| member.compacted_out);
        Ok(if placeholders { Vec::new() } else { metadata.surviving_indexes })
    }
}

/// A batch's payload is, for each member, a `u32` size, its `SingleMessageMetadata` and its own payload.
#[inline(always)]
fn next_member<'a>(reader: &mut Reader<'a>) -> Option<(BatchMember<'a>, &'a [u8])> {
    let member = BatchMember::parse(reader.sized()?)?;
    let payload = reader.take(usize::try_from(member.payload_size).ok()?)?;
    Some((member, payload))
}

/// The inverse of [`next_member`].
pub fn put_member(key: &str, payload: &[u8], out: &mut Vec<u8>) {
    let member =
        message::BatchMember { key: Some(key.into()), payload_size: payload.len() as i32, ..Default::default() };
    put_sized(out, &member.encode_to_vec());
    out.extend_from_slice(payload);
}

/// Appends an entry with a checksum.
pub fn encode(metadata: &message::Metadata, payload: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&CHECKSUM);
    out.extend_from_slice(&[0; 4]);
    let covered = out.len();
    put_sized(out, &metadata.encode_to_vec());
    out.extend_from_slice(payload);
    let checksum = crc32c::crc32c(&out[covered..]);
    out[covered - 4..covered].copy_from_slice(&checksum.to_be_bytes());
}

/// Takes one entry of a compacted ledger off the front: its original position, and the Pulsar entry.
#[inline]
pub fn unwrap_compacted<'a>(reader: &mut Reader<'a>) -> Result<(Position, &'a [u8]), Error> {
    let mut unwrap = || {
        let id = message::Id::decode(reader.sized()?).ok()?;
        Some((Position { ledger: id.ledger, entry: id.entry }, reader.sized()?))
    };
    unwrap().ok_or(Error::Malformed("compacted framing"))
}

/// The inverse of [`unwrap_compacted`].
pub fn wrap_compacted(position: Position, entry: &[u8], out: &mut Vec<u8>) {
    put_sized(out, &message::Id { ledger: position.ledger, entry: position.entry }.encode_to_vec());
    put_sized(out, entry);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(metadata: message::Metadata, members: &[(&str, bool)]) -> Vec<u8> {
        let (mut payload, mut out) = (Vec::new(), Vec::new());
        for &(key, removed) in members {
            let member = message::BatchMember {
                key: Some(key.into()),
                payload_size: key.len() as i32,
                compacted_out: Some(removed),
                null_value: None,
            };
            put_sized(&mut payload, &member.encode_to_vec());
            payload.extend_from_slice(key.as_bytes());
        }
        encode(&metadata, &payload, &mut out);
        out
    }

    fn batch(size: i32, surviving_indexes: &[i32]) -> message::Metadata {
        message::Metadata { batch_size: Some(size), surviving_indexes: surviving_indexes.into(), ..Default::default() }
    }

    fn indexes(bytes: &[u8]) -> Result<Vec<i32>, Error> {
        let mut seen = Vec::new();
        Entry::parse(bytes)?.for_each_message(|plain| plain.leak(), |message| seen.push(message.batch_index))?;
        Ok(seen)
    }

    #[test]
    fn survivors_keep_their_index_with_or_without_placeholders() {
        let with_placeholders = [("", true), ("b", false), ("", true), ("d", false)];
        assert_eq!(indexes(&entry(batch(4, &[]), &with_placeholders)), Ok(vec![1, 3]));
        assert_eq!(indexes(&entry(batch(4, &[1, 3]), &with_placeholders)), Ok(vec![1, 3]));
        assert_eq!(indexes(&entry(batch(4, &[1, 3]), &[("b", false), ("d", false)])), Ok(vec![1, 3]));
    }

    #[test]
    fn a_batch_must_hold_what_it_counts() {
        assert_eq!(indexes(&entry(batch(2, &[]), &[("a", false)])), Err(Error::Malformed("batch")));
        assert_eq!(indexes(&entry(batch(1, &[]), &[("a", false), ("b", false)])), Err(Error::Malformed("batch")));
        assert!(matches!(indexes(&entry(batch(i32::MAX, &[]), &[])), Err(Error::Limit { .. })));
    }

    #[test]
    fn the_checksum_covers_everything_but_the_broker_metadata() {
        let mut bytes = vec![0x0e, 0x02, 0, 0, 0, 2, 0x08, 0x07];
        bytes.extend(entry(batch(1, &[]), &[("a", false)]));
        assert_eq!((verify(&bytes), indexes(&bytes)), (Ok(()), Ok(vec![0])));
        for at in 10..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert_eq!(verify(&flipped), Err(Error::Checksum), "byte {at}");
        }
    }
}
