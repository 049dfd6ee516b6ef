//! The small structs that every format of the manifest has in common. They are frozen: stored backups depend on them.

use serde::{Deserialize, Serialize};

use crate::bookkeeper::{self, cookie};
use crate::changelog::evidence;
use crate::pulsar::{self, names, storage};

pub fn each<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

#[derive(Serialize, Deserialize)]
pub struct LogName {
    namespace: String,
    partition: Option<u32>,
}

impl From<LogName> for names::LogName {
    fn from(stored: LogName) -> Self {
        Self { namespace: stored.namespace, partition: stored.partition }
    }
}

impl From<names::LogName> for LogName {
    fn from(own: names::LogName) -> Self {
        Self { namespace: own.namespace, partition: own.partition }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListedLedger {
    id: i64,
    entries: Option<i64>,
    offloaded: bool,
}

impl From<ListedLedger> for storage::ListedLedger {
    fn from(stored: ListedLedger) -> Self {
        Self { id: stored.id, entries: stored.entries, offloaded: stored.offloaded }
    }
}

impl From<storage::ListedLedger> for ListedLedger {
    fn from(own: storage::ListedLedger) -> Self {
        Self { id: own.id, entries: own.entries, offloaded: own.offloaded }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    ledger: i64,
    entry: i64,
}

impl From<Position> for pulsar::Position {
    fn from(stored: Position) -> Self {
        Self { ledger: stored.ledger, entry: stored.entry }
    }
}

impl From<pulsar::Position> for Position {
    fn from(own: pulsar::Position) -> Self {
        Self { ledger: own.ledger, entry: own.entry }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Compaction {
    ledger: i64,
    horizon: Position,
}

impl From<Compaction> for storage::Compaction {
    fn from(stored: Compaction) -> Self {
        Self { ledger: stored.ledger, horizon: stored.horizon.into() }
    }
}

impl From<storage::Compaction> for Compaction {
    fn from(own: storage::Compaction) -> Self {
        Self { ledger: own.ledger, horizon: own.horizon.into() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SchemaLocation {
    version: i64,
    ledger: i64,
    sha256: Vec<u8>,
}

impl From<SchemaLocation> for storage::SchemaLocation {
    fn from(stored: SchemaLocation) -> Self {
        Self { version: stored.version, ledger: stored.ledger, sha256: stored.sha256 }
    }
}

impl From<storage::SchemaLocation> for SchemaLocation {
    fn from(own: storage::SchemaLocation) -> Self {
        Self { version: own.version, ledger: own.ledger, sha256: own.sha256 }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Cookie {
    bookie: String,
    cluster: Option<String>,
    journal_directories: usize,
    ledger_directories: usize,
}

impl From<Cookie> for cookie::Cookie {
    fn from(stored: Cookie) -> Self {
        Self {
            bookie: stored.bookie,
            cluster: stored.cluster,
            journal_directories: stored.journal_directories,
            ledger_directories: stored.ledger_directories,
        }
    }
}

impl From<cookie::Cookie> for Cookie {
    fn from(own: cookie::Cookie) -> Self {
        Self {
            bookie: own.bookie,
            cluster: own.cluster,
            journal_directories: own.journal_directories,
            ledger_directories: own.ledger_directories,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Damaged {
    header: EntryHeader,
    size: i64,
    place: String,
}

impl From<Damaged> for evidence::Damaged {
    fn from(stored: Damaged) -> Self {
        Self { header: stored.header.into(), size: stored.size, place: stored.place }
    }
}

impl From<evidence::Damaged> for Damaged {
    fn from(own: evidence::Damaged) -> Self {
        Self { header: own.header.into(), size: own.size, place: own.place }
    }
}

#[derive(Serialize, Deserialize)]
struct EntryHeader {
    ledger: i64,
    entry: i64,
    confirmed: i64,
    length: i64,
}

impl From<EntryHeader> for bookkeeper::EntryHeader {
    fn from(stored: EntryHeader) -> Self {
        Self { ledger: stored.ledger, entry: stored.entry, confirmed: stored.confirmed, length: stored.length }
    }
}

impl From<bookkeeper::EntryHeader> for EntryHeader {
    fn from(own: bookkeeper::EntryHeader) -> Self {
        Self { ledger: own.ledger, entry: own.entry, confirmed: own.confirmed, length: own.length }
    }
}
