//! The manifest of bundle format 1, field for field. These structs are frozen: stored backups depend on them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::bookkeeper::{self, cookie, ledger};
use crate::changelog::{self, bookies, store};
use crate::metadata;
use crate::pulsar::{self, names, storage};

fn each<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    catalog: Catalog,
    evidence: Evidence,
    namespaces: Vec<String>,
    lacks_dead_ledgers: bool,
    views: Vec<View>,
    /// The size in bytes of each view's partitions.
    pub partition_sizes: Vec<Vec<usize>>,
}

impl From<Manifest> for super::Manifest {
    fn from(stored: Manifest) -> Self {
        Self {
            metadata: stored.catalog.into(),
            evidence: stored.evidence.into(),
            namespaces: stored.namespaces,
            lacks_dead_ledgers: stored.lacks_dead_ledgers,
            live_reads: each(stored.views),
        }
    }
}

impl From<&super::Manifest> for Manifest {
    fn from(own: &super::Manifest) -> Self {
        Self {
            catalog: own.metadata.clone().into(),
            evidence: own.evidence.clone().into(),
            namespaces: own.namespaces.clone(),
            lacks_dead_ledgers: own.lacks_dead_ledgers,
            views: each(own.live_reads.clone()),
            partition_sizes: own.live_reads.iter().map(|read| read.partitions.iter().map(Vec::len).collect()).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Catalog {
    census: Option<Census>,
    stats: Vec<Listing>,
    schemas: Vec<SchemaDocument>,
}

impl From<Catalog> for metadata::Metadata {
    fn from(stored: Catalog) -> Self {
        Self { cluster_wide: stored.census.map(Into::into), stats: each(stored.stats), schemas: each(stored.schemas) }
    }
}

impl From<metadata::Metadata> for Catalog {
    fn from(own: metadata::Metadata) -> Self {
        Self { census: own.cluster_wide.map(Into::into), stats: each(own.stats), schemas: each(own.schemas) }
    }
}

#[derive(Serialize, Deserialize)]
struct Census {
    zxid: Option<i64>,
    cluster: Option<String>,
    highest_ledger: Option<i64>,
    listings: Vec<Listing>,
    ledgers: BTreeMap<i64, Ledger>,
    schemas: BTreeMap<String, Vec<SchemaLocation>>,
    topics: Option<BTreeSet<u64>>,
    doubt: Option<String>,
    notes: Vec<String>,
}

impl From<Census> for metadata::ClusterMetadata {
    fn from(stored: Census) -> Self {
        Self {
            zxid: stored.zxid,
            cluster: stored.cluster,
            highest_ledger: stored.highest_ledger,
            listings: each(stored.listings),
            ledgers: stored.ledgers.into_iter().map(|(key, value)| (key, value.into())).collect(),
            schemas: stored.schemas.into_iter().map(|(key, values)| (key, each(values))).collect(),
            topics: stored.topics,
            doubt: stored.doubt,
            notes: stored.notes,
        }
    }
}

impl From<metadata::ClusterMetadata> for Census {
    fn from(own: metadata::ClusterMetadata) -> Self {
        Self {
            zxid: own.zxid,
            cluster: own.cluster,
            highest_ledger: own.highest_ledger,
            listings: each(own.listings),
            ledgers: own.ledgers.into_iter().map(|(key, value)| (key, value.into())).collect(),
            schemas: own.schemas.into_iter().map(|(key, values)| (key, each(values))).collect(),
            topics: own.topics,
            doubt: own.doubt,
            notes: own.notes,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Listing {
    name: Option<LogName>,
    partitions: Option<u32>,
    ledgers: Vec<ListedLedger>,
    last_confirmed: Option<Position>,
    cursor: Cursor,
    compacted_entries: Option<i64>,
    schema_ledgers: Vec<i64>,
    created: Option<i64>,
    file: Option<String>,
    doubt: Option<String>,
}

impl From<Listing> for metadata::Listing {
    fn from(stored: Listing) -> Self {
        Self {
            name: stored.name.map(Into::into),
            partitions: stored.partitions,
            ledgers: each(stored.ledgers),
            last_confirmed: stored.last_confirmed.map(Into::into),
            cursor: stored.cursor.into(),
            compacted_entries: stored.compacted_entries,
            schema_ledgers: stored.schema_ledgers,
            created: stored.created,
            file: stored.file,
            doubt: stored.doubt,
        }
    }
}

impl From<metadata::Listing> for Listing {
    fn from(own: metadata::Listing) -> Self {
        Self {
            name: own.name.map(Into::into),
            partitions: own.partitions,
            ledgers: each(own.ledgers),
            last_confirmed: own.last_confirmed.map(Into::into),
            cursor: own.cursor.into(),
            compacted_entries: own.compacted_entries,
            schema_ledgers: own.schema_ledgers,
            created: own.created,
            file: own.file,
            doubt: own.doubt,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct LogName {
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
struct ListedLedger {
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
struct Position {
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
struct Cursor {
    compaction: Option<Compaction>,
    ledger: Option<i64>,
}

impl From<Cursor> for storage::Cursor {
    fn from(stored: Cursor) -> Self {
        Self { compaction: stored.compaction.map(Into::into), ledger: stored.ledger }
    }
}

impl From<storage::Cursor> for Cursor {
    fn from(own: storage::Cursor) -> Self {
        Self { compaction: own.compaction.map(Into::into), ledger: own.ledger }
    }
}

#[derive(Serialize, Deserialize)]
struct Compaction {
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
struct Ledger {
    last_entry: Option<i64>,
    write_quorum: usize,
    ack_quorum: usize,
    ensembles: BTreeMap<i64, Vec<String>>,
    undigested: bool,
    tags: BTreeMap<String, Vec<u8>>,
}

impl From<Ledger> for ledger::Ledger {
    fn from(stored: Ledger) -> Self {
        Self {
            last_entry: stored.last_entry,
            write_quorum: stored.write_quorum,
            ack_quorum: stored.ack_quorum,
            ensembles: stored.ensembles,
            undigested: stored.undigested,
            tags: stored.tags,
            password: Vec::new(),
        }
    }
}

impl From<ledger::Ledger> for Ledger {
    fn from(own: ledger::Ledger) -> Self {
        Self {
            last_entry: own.last_entry,
            write_quorum: own.write_quorum,
            ack_quorum: own.ack_quorum,
            ensembles: own.ensembles,
            undigested: own.undigested,
            tags: own.tags,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct SchemaLocation {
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
struct SchemaDocument {
    file: String,
    version: Option<i64>,
    text: String,
}

impl From<SchemaDocument> for metadata::SchemaDocument {
    fn from(stored: SchemaDocument) -> Self {
        Self { file: stored.file, version: stored.version, text: stored.text }
    }
}

impl From<metadata::SchemaDocument> for SchemaDocument {
    fn from(own: metadata::SchemaDocument) -> Self {
        Self { file: own.file, version: own.version, text: own.text }
    }
}

#[derive(Serialize, Deserialize)]
struct Evidence {
    directories: Vec<Directory>,
    damaged: Vec<Damaged>,
    unreadable: Vec<String>,
    highest_ledger: Option<i64>,
    has_entry_logs: bool,
    has_journals: bool,
}

impl From<Evidence> for store::Evidence {
    fn from(stored: Evidence) -> Self {
        Self {
            directories: each(stored.directories),
            damaged: each(stored.damaged),
            unreadable: stored.unreadable,
            highest_ledger: stored.highest_ledger,
            has_entry_logs: stored.has_entry_logs,
            has_journals: stored.has_journals,
        }
    }
}

impl From<store::Evidence> for Evidence {
    fn from(own: store::Evidence) -> Self {
        Self {
            directories: each(own.directories),
            damaged: each(own.damaged),
            unreadable: own.unreadable,
            highest_ledger: own.highest_ledger,
            has_entry_logs: own.has_entry_logs,
            has_journals: own.has_journals,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Directory {
    path: String,
    cookie: Cookie,
    has_entry_logs: bool,
    journals: BTreeSet<u64>,
    marked_journal: Option<u64>,
    flaw: Option<String>,
}

impl From<Directory> for bookies::Directory {
    fn from(stored: Directory) -> Self {
        Self {
            path: stored.path,
            cookie: stored.cookie.into(),
            has_entry_logs: stored.has_entry_logs,
            journals: stored.journals,
            marked_journal: stored.marked_journal,
            flaw: stored.flaw,
        }
    }
}

impl From<bookies::Directory> for Directory {
    fn from(own: bookies::Directory) -> Self {
        Self {
            path: own.path,
            cookie: own.cookie.into(),
            has_entry_logs: own.has_entry_logs,
            journals: own.journals,
            marked_journal: own.marked_journal,
            flaw: own.flaw,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Cookie {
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
struct Damaged {
    header: Header,
    size: i64,
    place: String,
}

impl From<Damaged> for store::Damaged {
    fn from(stored: Damaged) -> Self {
        Self { header: stored.header.into(), size: stored.size, place: stored.place }
    }
}

impl From<store::Damaged> for Damaged {
    fn from(own: store::Damaged) -> Self {
        Self { header: own.header.into(), size: own.size, place: own.place }
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    ledger: i64,
    entry: i64,
    confirmed: i64,
    length: i64,
}

impl From<Header> for bookkeeper::Header {
    fn from(stored: Header) -> Self {
        Self { ledger: stored.ledger, entry: stored.entry, confirmed: stored.confirmed, length: stored.length }
    }
}

impl From<bookkeeper::Header> for Header {
    fn from(own: bookkeeper::Header) -> Self {
        Self { ledger: own.ledger, entry: own.entry, confirmed: own.confirmed, length: own.length }
    }
}

#[derive(Serialize, Deserialize)]
struct View {
    namespace: String,
    schemas: BTreeMap<i64, String>,
    doubts: Vec<String>,
    gaps: Vec<String>,
}

impl From<View> for changelog::LiveRead {
    fn from(stored: View) -> Self {
        Self {
            namespace: stored.namespace,
            schemas: stored.schemas,
            doubts: stored.doubts,
            gaps: stored.gaps,
            partitions: Vec::new(),
        }
    }
}

impl From<changelog::LiveRead> for View {
    fn from(own: changelog::LiveRead) -> Self {
        Self { namespace: own.namespace, schemas: own.schemas, doubts: own.doubts, gaps: own.gaps }
    }
}
