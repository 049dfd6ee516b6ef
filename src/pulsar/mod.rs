//! What Pulsar puts inside BookKeeper entries and ZooKeeper nodes, and how its admin API describes them.

pub mod admin;
pub mod compression;
pub mod entry;
mod metadata;
pub mod names;
pub mod policy_json;
mod schema_text;
pub mod storage;

use std::fmt;

pub use self::schema_text::SchemaText;

/// The types generated from `proto/`.
pub mod proto {
    pub mod message {
        include!(concat!(env!("OUT_DIR"), "/pulsar.message.rs"));
    }
    pub mod storage {
        include!(concat!(env!("OUT_DIR"), "/pulsar.storage.rs"));
    }
}

/// An entry's place in a partition's log. The entry is -1 for "before the first of that ledger".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub ledger: i64,
    pub entry: i64,
}

impl Position {
    /// Before every entry.
    pub const START: Position = Position { ledger: -1, entry: -1 };
    /// After every entry.
    pub const END: Position = Position { ledger: i64::MAX, entry: i64::MAX };

    /// The first entry of `ledger` that lies after this position, for a ledger that is not before it.
    pub fn first_entry_after(self, ledger: i64) -> i64 {
        if ledger == self.ledger { self.entry.saturating_add(1).max(0) } else { 0 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ledger, self.entry)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its {0} is cut short or malformed")]
    Malformed(&'static str),
    #[error("it fails Pulsar's checksum")]
    Checksum,
    #[error("it is encrypted")]
    Encrypted,
    #[error("it is one chunk of a chunked message")]
    Chunked,
    #[error("it is compressed with the unknown codec {0}")]
    UnknownCodec(u64),
    #[error("its {what} is {found}, past the limit of {limit}")]
    Limit { what: &'static str, found: u64, limit: usize },
}

pub fn within(limit: usize, what: &'static str, found: u64) -> Result<usize, Error> {
    usize::try_from(found).ok().filter(|found| *found <= limit).ok_or(Error::Limit { what, found, limit })
}
