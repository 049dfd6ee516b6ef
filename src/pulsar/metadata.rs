//! Parsers for the two protobuf messages that come with every event: `MessageMetadata` and `SingleMessageMetadata` of
//! `PulsarApi.proto`. They borrow from the entry, where prost allocates for every string: with prost parsing too, a
//! final state takes 88% more CPU time. The tests check them against prost.

use crate::bytes::Reader;

/// The fields of `proto::message::Metadata` that reading needs.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct MessageMetadata<'a> {
    pub publish_time: u64,
    pub key: Option<&'a [u8]>,
    pub replicate_to_count: u32,
    pub compression: u64,
    pub uncompressed_size: u64,
    pub batch_size: Option<u64>,
    pub encrypted: bool,
    pub schema_version: Option<i64>,
    pub marker: bool,
    pub chunks: u64,
    pub lists_survivors: bool,
}

/// The fields of `proto::message::BatchMember` that reading needs.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct BatchMember<'a> {
    pub key: Option<&'a [u8]>,
    pub payload_size: u64,
    pub compacted_out: bool,
}

/// The tag of a varint field.
const fn number(field: u64) -> u64 {
    field << 3
}

/// The tag of a length-delimited field.
const fn bytes(field: u64) -> u64 {
    field << 3 | 2
}

#[inline(always)]
fn delimited<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let size = usize::try_from(reader.varint()?).ok()?;
    reader.take(size)
}

#[inline(always)]
fn skip(reader: &mut Reader<'_>, tag: u64) -> Option<()> {
    match tag & 7 {
        0 => reader.varint().map(drop),
        2 => delimited(reader).map(drop),
        1 => reader.take(8).map(drop),
        5 => reader.take(4).map(drop),
        _ => None,
    }
}

/// Consumes `tag` if it comes next.
#[inline(always)]
fn is_next(reader: &mut Reader<'_>, tag: u64) -> bool {
    match tag {
        ..0x80 => reader.skip_prefix([tag as u8]),
        _ => reader.skip_prefix([tag as u8 | 0x80, (tag >> 7) as u8]),
    }
}

/// Reads every field of `$encoded` into a new `Self`. Those that brokers write are first tried in their usual order,
/// each with its own code. Without that, a final state takes 6% more CPU time.
macro_rules! parse {
    ($encoded:expr, usually $($tag:expr),+) => {{
        let (mut parsed, mut reader) = (Self::default(), Reader($encoded));
        $(if is_next(&mut reader, $tag) {
            parsed.read($tag, &mut reader)?;
        })+
        while !reader.is_empty() {
            parsed.read(reader.varint()?, &mut reader)?;
        }
        Some(parsed)
    }};
}

const PRODUCER_NAME: u64 = bytes(1);
const SEQUENCE_ID: u64 = number(2);
const PUBLISH_TIME: u64 = number(3);
const KEY: u64 = bytes(6);
const REPLICATE_TO: u64 = bytes(7);
const COMPRESSION: u64 = number(8);
const UNCOMPRESSED_SIZE: u64 = number(9);
const BATCH_SIZE: u64 = number(11);
const SCHEMA_VERSION: u64 = bytes(16);
const KEY_IS_BASE64: u64 = number(17);
const HIGHEST_SEQUENCE_ID: u64 = number(24);
const CHUNKS: u64 = number(27);

// Field numbers, not tags: these fields count in any wire type.
const ENCRYPTION_KEYS_FIELD: u64 = 13;
const MARKER_TYPE_FIELD: u64 = 20;
const COMPACTED_BATCH_INDEXES_FIELD: u64 = 31;

impl<'a> MessageMetadata<'a> {
    #[inline(always)]
    pub fn parse(encoded: &'a [u8]) -> Option<Self> {
        parse!(encoded, usually PRODUCER_NAME, SEQUENCE_ID, PUBLISH_TIME, KEY, UNCOMPRESSED_SIZE, BATCH_SIZE,
            SCHEMA_VERSION, KEY_IS_BASE64, HIGHEST_SEQUENCE_ID)
    }

    #[inline(always)]
    fn read(&mut self, tag: u64, reader: &mut Reader<'a>) -> Option<()> {
        match tag {
            PUBLISH_TIME => self.publish_time = reader.varint()?,
            KEY => self.key = Some(delimited(reader)?),
            COMPRESSION => self.compression = reader.varint()?,
            UNCOMPRESSED_SIZE => self.uncompressed_size = reader.varint()?,
            BATCH_SIZE => self.batch_size = Some(reader.varint()?),
            SCHEMA_VERSION => self.schema_version = Reader(delimited(reader)?).i64(),
            CHUNKS => self.chunks = reader.varint()?,
            // Of the other fields, only their presence matters.
            _ => {
                self.replicate_to_count += u32::from(tag == REPLICATE_TO);
                self.encrypted |= tag >> 3 == ENCRYPTION_KEYS_FIELD;
                self.marker |= tag >> 3 == MARKER_TYPE_FIELD;
                self.lists_survivors |= tag >> 3 == COMPACTED_BATCH_INDEXES_FIELD;
                skip(reader, tag)?;
            }
        }
        Some(())
    }
}

const MEMBER_KEY: u64 = bytes(2);
const PAYLOAD_SIZE: u64 = number(3);
const COMPACTED_OUT: u64 = number(4);
const MEMBER_KEY_IS_BASE64: u64 = number(6);
const MEMBER_SEQUENCE_ID: u64 = number(8);

impl<'a> BatchMember<'a> {
    #[inline(always)]
    pub fn parse(encoded: &'a [u8]) -> Option<Self> {
        parse!(encoded, usually MEMBER_KEY, PAYLOAD_SIZE, MEMBER_KEY_IS_BASE64, MEMBER_SEQUENCE_ID)
    }

    #[inline(always)]
    fn read(&mut self, tag: u64, reader: &mut Reader<'a>) -> Option<()> {
        match tag {
            MEMBER_KEY => self.key = Some(delimited(reader)?),
            PAYLOAD_SIZE => self.payload_size = reader.varint()?,
            COMPACTED_OUT => self.compacted_out = reader.varint()? != 0,
            _ => skip(reader, tag)?,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::pulsar::proto::message;

    #[test]
    fn both_parsers_read_what_prost_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut maybe = |limit: i32| random.bool().then(|| random.i32(0..limit));
            let sent = message::Metadata {
                producer_name: "lab-0-0".into(),
                sequence_id: u64::MAX,
                publish_time: (maybe(i32::MAX).unwrap_or(0) as u64) << 11,
                key: maybe(300).map(|size| "é".repeat(size as usize)),
                replicate_to: vec!["east".into(); maybe(4).unwrap_or(0) as usize],
                compression: maybe(5),
                uncompressed_size: maybe(i32::MAX).map(|size| size as u32),
                batch_size: maybe(1000),
                encryption_keys: maybe(9).map(|size| vec![1; size as usize]).into_iter().collect(),
                schema_version: maybe(99).map(|version| i64::from(version).to_be_bytes().to_vec()),
                marker_type: maybe(23),
                null_value: maybe(2).map(|flag| flag == 1),
                chunks: maybe(9),
                surviving_indexes: maybe(9).into_iter().collect(),
            };
            let expected = MessageMetadata {
                publish_time: sent.publish_time,
                key: sent.key.as_deref().map(str::as_bytes),
                replicate_to_count: sent.replicate_to.len() as u32,
                compression: sent.compression() as u64,
                uncompressed_size: sent.uncompressed_size().into(),
                batch_size: sent.batch_size.map(|count| count as u64),
                encrypted: !sent.encryption_keys.is_empty(),
                schema_version: sent.schema_version.as_ref().map(|bytes| bytes[7].into()),
                marker: sent.marker_type.is_some(),
                chunks: sent.chunks() as u64,
                lists_survivors: !sent.surviving_indexes.is_empty(),
            };
            assert_eq!(MessageMetadata::parse(&sent.encode_to_vec()).as_ref(), Some(&expected));

            let member = message::BatchMember {
                key: sent.key.clone(),
                payload_size: sent.chunks(),
                compacted_out: sent.null_value,
                null_value: sent.null_value,
            };
            let expected =
                BatchMember { key: expected.key, payload_size: expected.chunks, compacted_out: sent.null_value() };
            assert_eq!(BatchMember::parse(&member.encode_to_vec()), Some(expected));
        }
    }
}
