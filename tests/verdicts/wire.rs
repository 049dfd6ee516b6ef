//! The encodings that a made-up cluster writes, without ledgerlift's code.

use std::sync::LazyLock;

use prost::encoding as protobuf;
use serde_json::json;

use crate::support::model::Release;
use crate::support::synthetic::event;

pub static RELEASE: LazyLock<Release> = LazyLock::new(|| Release::new("2.8.4"));

/// A ledger and an entry.
pub type Position = (i64, i64);

/// A protobuf message under construction.
#[derive(Default, Clone)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(mut self, field: u32, value: i64) -> Self {
        protobuf::int64::encode(field, &value, &mut self.0);
        self
    }

    pub fn bytes(mut self, field: u32, value: impl AsRef<[u8]>) -> Self {
        protobuf::bytes::encode(field, &value.as_ref().to_vec(), &mut self.0);
        self
    }

    pub fn position((ledger, entry): Position) -> Self {
        Message::default().number(1, ledger).number(2, entry)
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as i32).to_be_bytes(), bytes.as_ref()].concat()
}

pub fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    protobuf::encode_varint(value, &mut bytes);
    bytes
}

/// An UPDATE that sets only a TTL. It is spliced into one encoded event, since millions are needed.
pub fn update(topic: &str, ttl: i32) -> Vec<u8> {
    const PLACEHOLDER: u64 = 123_456_789;
    static TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        RELEASE.encode(&event(
            "UPDATE",
            "persistent://@0/@1/@2",
            json!({"messageTTLInSeconds": PLACEHOLDER, "backLogQuotaMap": {}}),
        ))
    });
    let mut bytes = TEMPLATE.clone();
    let mut replace = |old: &[u8], new: Vec<u8>| {
        let at = memchr::memmem::find(&bytes, old).unwrap();
        bytes.splice(at..at + old.len(), new);
    };
    replace(&varint(2 * PLACEHOLDER), varint(2 * ttl as u64));
    for (index, part) in topic["persistent://".len()..].split('/').enumerate() {
        replace(format!("\x04@{index}").as_bytes(), [varint(2 * part.len() as u64), part.into()].concat());
    }
    bytes
}

/// Where brokers put a key, by Java's `String.hashCode`.
pub fn partition_of(key: &str, partitions: usize) -> usize {
    (key.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) & 0x7fff_ffff) as usize
        % partitions
}
