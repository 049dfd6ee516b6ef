//! The metadata in a manifest of bundle format 2, field for field. A field may be added, with a default, but none may
//! change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stored::{Compaction, ListedLedger, LogName, Position, SchemaLocation, each};
use crate::bookkeeper::ledger;
use crate::metadata::{self, scope};
use crate::pulsar::storage;
use crate::zookeeper;

#[derive(Serialize, Deserialize)]
pub struct Metadata {
    sources: Vec<Source>,
    stats: Vec<LogStats>,
    schemas: Vec<SchemaDocument>,
}

impl From<Metadata> for metadata::Metadata {
    fn from(stored: Metadata) -> Self {
        Self { sources: each(stored.sources), stats: each(stored.stats), schemas: each(stored.schemas) }
    }
}

impl From<metadata::Metadata> for Metadata {
    fn from(own: metadata::Metadata) -> Self {
        Self { sources: each(own.sources), stats: each(own.stats), schemas: each(own.schemas) }
    }
}

#[derive(Serialize, Deserialize)]
struct Source {
    kind: Kind,
    scope: NamespaceScope,
    broken: Option<Break>,
    configuration: Option<Configuration>,
    managed_ledgers: Option<ManagedLedgers>,
    ledgers: Option<Ledgers>,
    topics: Option<BTreeMap<String, BTreeSet<u64>>>,
}

impl From<Source> for metadata::Source {
    fn from(stored: Source) -> Self {
        Self {
            kind: stored.kind.into(),
            scope: stored.scope.into(),
            broken: stored.broken.map(Into::into),
            configuration: stored.configuration.map(Into::into),
            managed_ledgers: stored.managed_ledgers.map(Into::into),
            ledgers: stored.ledgers.map(Into::into),
            topics: stored.topics,
        }
    }
}

impl From<metadata::Source> for Source {
    fn from(own: metadata::Source) -> Self {
        Self {
            kind: own.kind.into(),
            scope: own.scope.into(),
            broken: own.broken.map(Into::into),
            configuration: own.configuration.map(Into::into),
            managed_ledgers: own.managed_ledgers.map(Into::into),
            ledgers: own.ledgers.map(Into::into),
            topics: own.topics,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Zookeeper { zxid: i64 },
    LedgerList,
}

impl From<Kind> for metadata::SourceKind {
    fn from(stored: Kind) -> Self {
        match stored {
            Kind::Zookeeper { zxid } => Self::ZooKeeper { zxid },
            Kind::LedgerList => Self::LedgerList,
        }
    }
}

impl From<metadata::SourceKind> for Kind {
    fn from(own: metadata::SourceKind) -> Self {
        match own {
            metadata::SourceKind::ZooKeeper { zxid } => Self::Zookeeper { zxid },
            metadata::SourceKind::LedgerList => Self::LedgerList,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Break {
    NoLogAfterSnapshot,
    Cut(String),
    LostBeforeElection(String),
    MayBePartial(BTreeSet<String>),
    Described(String),
}

impl From<Break> for metadata::Break {
    fn from(stored: Break) -> Self {
        match stored {
            Break::NoLogAfterSnapshot => Self::ZooKeeper(zookeeper::Discontinuity::NoLogAfterSnapshot),
            Break::Cut(file) => Self::ZooKeeper(zookeeper::Discontinuity::Cut(file)),
            Break::LostBeforeElection(file) => Self::ZooKeeper(zookeeper::Discontinuity::LostBeforeElection(file)),
            Break::MayBePartial(bookies) => Self::MayBePartial { bookies },
            Break::Described(words) => Self::Described(words),
        }
    }
}

impl From<metadata::Break> for Break {
    fn from(own: metadata::Break) -> Self {
        match own {
            metadata::Break::ZooKeeper(zookeeper::Discontinuity::NoLogAfterSnapshot) => Self::NoLogAfterSnapshot,
            metadata::Break::ZooKeeper(zookeeper::Discontinuity::Cut(file)) => Self::Cut(file),
            metadata::Break::ZooKeeper(zookeeper::Discontinuity::LostBeforeElection(file)) => {
                Self::LostBeforeElection(file)
            }
            metadata::Break::MayBePartial { bookies } => Self::MayBePartial(bookies),
            metadata::Break::Described(words) => Self::Described(words),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct NamespaceScope(Vec<NamespaceFilter>);

impl From<NamespaceScope> for metadata::NamespaceScope {
    fn from(stored: NamespaceScope) -> Self {
        Self(each(stored.0))
    }
}

impl From<metadata::NamespaceScope> for NamespaceScope {
    fn from(own: metadata::NamespaceScope) -> Self {
        Self(each(own.0))
    }
}

#[derive(Serialize, Deserialize)]
struct NamespaceFilter {
    included: Vec<String>,
    excluded: Vec<String>,
}

impl From<NamespaceFilter> for scope::NamespaceFilter {
    fn from(stored: NamespaceFilter) -> Self {
        Self { included: stored.included, excluded: stored.excluded }
    }
}

impl From<scope::NamespaceFilter> for NamespaceFilter {
    fn from(own: scope::NamespaceFilter) -> Self {
        Self { included: own.included, excluded: own.excluded }
    }
}

#[derive(Serialize, Deserialize)]
struct Configuration {
    namespaces: BTreeMap<String, i64>,
    partitions: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    global_policies: BTreeMap<String, PolicyNodes>,
    in_use_at: i64,
}

#[derive(Serialize, Deserialize)]
struct PolicyNodes {
    sets: BTreeMap<String, String>,
    changed: i64,
}

impl From<PolicyNodes> for metadata::PolicyNodes {
    fn from(PolicyNodes { sets, changed }: PolicyNodes) -> Self {
        Self { sets, changed }
    }
}

impl From<metadata::PolicyNodes> for PolicyNodes {
    fn from(metadata::PolicyNodes { sets, changed }: metadata::PolicyNodes) -> Self {
        Self { sets, changed }
    }
}

fn each_value<A: Into<B>, B>(map: BTreeMap<String, A>) -> BTreeMap<String, B> {
    map.into_iter().map(|(key, value)| (key, value.into())).collect()
}

impl From<Configuration> for metadata::Configuration {
    fn from(stored: Configuration) -> Self {
        Self {
            namespaces: stored.namespaces,
            partitions: stored.partitions,
            global_policies: each_value(stored.global_policies),
            in_use_at: stored.in_use_at,
        }
    }
}

impl From<metadata::Configuration> for Configuration {
    fn from(own: metadata::Configuration) -> Self {
        Self {
            namespaces: own.namespaces,
            partitions: own.partitions,
            global_policies: each_value(own.global_policies),
            in_use_at: own.in_use_at,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct ManagedLedgers {
    listings: Vec<(LogName, Listing)>,
    schemas: BTreeMap<String, Vec<SchemaLocation>>,
    served_namespaces: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    local_policies: BTreeMap<String, PolicyNodes>,
    in_use_at: i64,
    deleted_logs: BTreeMap<String, i64>,
    deletions_known_since: i64,
}

impl From<ManagedLedgers> for metadata::ManagedLedgers {
    fn from(stored: ManagedLedgers) -> Self {
        Self {
            listings: stored.listings.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            schemas: stored.schemas.into_iter().map(|(key, values)| (key, each(values))).collect(),
            served_namespaces: stored.served_namespaces,
            local_policies: each_value(stored.local_policies),
            in_use_at: stored.in_use_at,
            deleted_logs: stored.deleted_logs,
            deletions_known_since: stored.deletions_known_since,
        }
    }
}

impl From<metadata::ManagedLedgers> for ManagedLedgers {
    fn from(own: metadata::ManagedLedgers) -> Self {
        Self {
            listings: own.listings.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            schemas: own.schemas.into_iter().map(|(key, values)| (key, each(values))).collect(),
            served_namespaces: own.served_namespaces,
            local_policies: each_value(own.local_policies),
            in_use_at: own.in_use_at,
            deleted_logs: own.deleted_logs,
            deletions_known_since: own.deletions_known_since,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Ledgers {
    cluster: Option<String>,
    by_id: BTreeMap<i64, Ledger>,
    highest_issued: Option<i64>,
    highest_created: Option<i64>,
    pending: BTreeSet<i64>,
    count: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_only_named: bool,
}

impl From<Ledgers> for metadata::Ledgers {
    fn from(stored: Ledgers) -> Self {
        Self {
            cluster: stored.cluster,
            by_id: stored.by_id.into_iter().map(|(key, value)| (key, value.into())).collect(),
            highest_issued: stored.highest_issued,
            highest_created: stored.highest_created,
            pending: stored.pending,
            count: stored.count,
            has_only_named: stored.has_only_named,
        }
    }
}

impl From<metadata::Ledgers> for Ledgers {
    fn from(own: metadata::Ledgers) -> Self {
        Self {
            cluster: own.cluster,
            by_id: own.by_id.into_iter().map(|(key, value)| (key, value.into())).collect(),
            highest_issued: own.highest_issued,
            highest_created: own.highest_created,
            pending: own.pending,
            count: own.count,
            has_only_named: own.has_only_named,
        }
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
    created: Option<i64>,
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
            created: stored.created,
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
            created: own.created,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Listing {
    ledgers: Vec<ListedLedger>,
    last_confirmed: Option<Position>,
    cursor: Cursor,
    compacted_entries: Option<i64>,
    schema_ledgers: Vec<i64>,
    created: Option<i64>,
}

impl From<Listing> for metadata::Listing {
    fn from(stored: Listing) -> Self {
        Self {
            ledgers: each(stored.ledgers),
            last_confirmed: stored.last_confirmed.map(Into::into),
            cursor: stored.cursor.into(),
            compacted_entries: stored.compacted_entries,
            schema_ledgers: stored.schema_ledgers,
            created: stored.created,
        }
    }
}

impl From<metadata::Listing> for Listing {
    fn from(own: metadata::Listing) -> Self {
        Self {
            ledgers: each(own.ledgers),
            last_confirmed: own.last_confirmed.map(Into::into),
            cursor: own.cursor.into(),
            compacted_entries: own.compacted_entries,
            schema_ledgers: own.schema_ledgers,
            created: own.created,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    compaction: Option<Compaction>,
    mark: Option<Position>,
    ledger: Option<i64>,
}

impl From<Cursor> for storage::Cursor {
    fn from(stored: Cursor) -> Self {
        Self { compaction: stored.compaction.map(Into::into), mark: stored.mark.map(Into::into), ledger: stored.ledger }
    }
}

impl From<storage::Cursor> for Cursor {
    fn from(own: storage::Cursor) -> Self {
        Self { compaction: own.compaction.map(Into::into), mark: own.mark.map(Into::into), ledger: own.ledger }
    }
}

#[derive(Serialize, Deserialize)]
struct LogStats {
    folder: String,
    name: Option<LogName>,
    partitions: Option<u32>,
    is_of_a_partition: Option<bool>,
    listing: Listing,
}

impl From<LogStats> for metadata::LogStats {
    fn from(stored: LogStats) -> Self {
        Self {
            folder: stored.folder,
            name: stored.name.map(Into::into),
            partitions: stored.partitions,
            is_of_a_partition: stored.is_of_a_partition,
            listing: stored.listing.into(),
        }
    }
}

impl From<metadata::LogStats> for LogStats {
    fn from(own: metadata::LogStats) -> Self {
        Self {
            folder: own.folder,
            name: own.name.map(Into::into),
            partitions: own.partitions,
            is_of_a_partition: own.is_of_a_partition,
            listing: own.listing.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct SchemaDocument {
    folder: String,
    version: Option<i64>,
    text: crate::pulsar::SchemaText,
}

impl From<SchemaDocument> for metadata::SchemaDocument {
    fn from(stored: SchemaDocument) -> Self {
        Self { folder: stored.folder, version: stored.version, text: stored.text }
    }
}

impl From<metadata::SchemaDocument> for SchemaDocument {
    fn from(own: metadata::SchemaDocument) -> Self {
        Self { folder: own.folder, version: own.version, text: own.text }
    }
}
