//! The manifest of bundle format 1, field for field, and what it means today. These structs are frozen: stored backups
//! depend on them.
//!
//! Format 1 has at most one source of cluster-wide metadata, its `census`, and no configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::stored::{Compaction, Cookie, Damaged, ListedLedger, LogName, Position, SchemaLocation, each};
use crate::bookkeeper::ledger;
use crate::changelog::{self, bookies};
use crate::metadata::tags::{self, Role};
use crate::metadata::{self, Break, NamespaceScope, Source, SourceKind, stats};
use crate::pulsar::storage;

#[derive(Deserialize)]
pub struct Manifest {
    catalog: Catalog,
    evidence: Evidence,
    /// Those that the export was limited to, if it was.
    namespaces: Vec<String>,
    lacks_dead_ledgers: bool,
    views: Vec<View>,
    /// The size in bytes of each view's partitions.
    pub partition_sizes: Vec<Vec<usize>>,
}

#[derive(Deserialize)]
struct Catalog {
    census: Option<Census>,
    stats: Vec<Listing>,
    schemas: Vec<SchemaDocument>,
}

#[derive(Deserialize)]
struct Census {
    /// `None` for the output of `listledgers`.
    zxid: Option<i64>,
    cluster: Option<String>,
    highest_ledger: Option<i64>,
    listings: Vec<Listing>,
    ledgers: BTreeMap<i64, Ledger>,
    schemas: BTreeMap<String, Vec<SchemaLocation>>,
    topics: Option<BTreeSet<u64>>,
    doubt: Option<String>,
}

#[derive(Deserialize)]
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
}

#[derive(Deserialize)]
struct Cursor {
    compaction: Option<Compaction>,
    ledger: Option<i64>,
}

#[derive(Deserialize)]
struct Ledger {
    last_entry: Option<i64>,
    write_quorum: usize,
    ack_quorum: usize,
    ensembles: BTreeMap<i64, Vec<String>>,
    undigested: bool,
    tags: BTreeMap<String, Vec<u8>>,
}

#[derive(Deserialize)]
struct SchemaDocument {
    file: String,
    version: Option<i64>,
    text: String,
}

#[derive(Deserialize)]
struct Evidence {
    directories: Vec<Directory>,
    damaged: Vec<Damaged>,
    unreadable: Vec<String>,
    highest_ledger: Option<i64>,
    has_entry_logs: bool,
    has_journals: bool,
}

#[derive(Deserialize)]
struct Directory {
    path: String,
    cookie: Cookie,
    has_entry_logs: bool,
    journals: BTreeSet<u64>,
    marked_journal: Option<u64>,
    flaw: Option<String>,
}

/// A live read.
#[derive(Deserialize)]
struct View {
    namespace: String,
    schemas: BTreeMap<i64, String>,
    gaps: Vec<String>,
}

impl From<Manifest> for super::Manifest {
    fn from(stored: Manifest) -> Self {
        let offered = NamespaceScope::new(&stored.namespaces, &[]);
        let Catalog { census, stats, schemas } = stored.catalog;
        let mut source = census.map(Source::from);
        let scope = source.as_ref().and_then(scope_of_a_second_export).filter(|_| offered.is_everything());
        let scope = scope.unwrap_or_else(|| offered.clone());
        source.iter_mut().for_each(|source| source.narrow(&scope));
        let mut evidence = changelog::Evidence::from(stored.evidence);
        evidence.narrow(&scope);
        Self {
            metadata: metadata::Metadata {
                sources: Vec::from_iter(source),
                stats: each(stats),
                schemas: each(schemas),
            },
            evidence,
            provenance: Vec::new(),
            layout: None,
            is_whole_live_cluster: offered.is_everything() && !stored.views.is_empty(),
            offered,
            lacks_dead_ledgers: stored.lacks_dead_ledgers,
            live_reads: each(stored.views),
            api_reads: Vec::new(),
        }
    }
}

/// Exporting a narrowed bundle again dropped its list of namespaces. It shows in data ledgers without a listing.
fn scope_of_a_second_export(source: &Source) -> Option<NamespaceScope> {
    let listings = &source.managed_ledgers.as_ref()?.listings;
    let listed: BTreeSet<_> = listings.keys().map(|log| log.namespace.clone()).collect();
    let mut tagged = source.ledgers.as_ref()?.by_id.values().filter_map(tags::owner);
    let has_others = tagged.any(|(log, role)| role == Role::Data && !listed.contains(&log.namespace));
    has_others.then(|| NamespaceScope::new(&Vec::from_iter(listed), &[]))
}

impl From<Census> for Source {
    fn from(stored: Census) -> Self {
        let ledgers = metadata::Ledgers {
            cluster: stored.cluster,
            by_id: stored.ledgers.into_iter().map(|(id, ledger)| (id, ledger.into())).collect(),
            highest_issued: stored.highest_ledger,
            // The last id may have been given out without its ledger having been created yet.
            highest_created: stored.highest_ledger.map(|id| id.saturating_sub(1)),
            pending: BTreeSet::new(),
            count: usize::MAX,
            has_only_named: false,
        };
        let Some(zxid) = stored.zxid else {
            let bookies = ledgers.by_id.values().flat_map(|ledger| ledger.ensembles.values().flatten()).cloned();
            let broken = Some(Break::MayBePartial { bookies: bookies.collect() });
            return Source { broken, ledgers: Some(ledgers), ..Source::new(SourceKind::LedgerList) };
        };

        // The stored name of an old-style namespace lacks its cluster, which the ledgers' tags have.
        let named = |mut stored: Listing| {
            let (stored_name, listing) = (stored.name.take(), metadata::Listing::from(stored));
            let by_tags = listing.last_ledger().and_then(|id| tags::owner(ledgers.by_id.get(&id)?));
            Some((by_tags.map(|(log, _)| log).or(stored_name.map(Into::into))?, listing))
        };
        let managed_ledgers = metadata::ManagedLedgers {
            listings: stored.listings.into_iter().filter_map(named).collect(),
            schemas: stored.schemas.into_iter().map(|(namespace, versions)| (namespace, each(versions))).collect(),
            in_use_at: i64::MIN,
            deletions_known_since: i64::MAX,
            ..metadata::ManagedLedgers::default()
        };
        Source {
            broken: stored.doubt.map(Break::Described),
            managed_ledgers: Some(managed_ledgers).filter(|tree| !tree.listings.is_empty()),
            ledgers: Some(ledgers).filter(|tree| tree.highest_issued.is_some()),
            topics: stored.topics.map(|hashes| [(metadata::UNKNOWN_NAMESPACE.to_owned(), hashes)].into()),
            ..Source::new(SourceKind::ZooKeeper { zxid })
        }
    }
}

impl From<Listing> for metadata::Listing {
    fn from(stored: Listing) -> Self {
        let compaction = stored.cursor.compaction.map(storage::Compaction::from);
        Self {
            ledgers: each(stored.ledgers),
            last_confirmed: stored.last_confirmed.map(Into::into),
            cursor: storage::Cursor {
                compaction,
                mark: compaction.map(|own| own.horizon),
                ledger: stored.cursor.ledger,
            },
            compacted_entries: stored.compacted_entries,
            schema_ledgers: stored.schema_ledgers,
            created: stored.created,
        }
    }
}

impl From<Listing> for metadata::LogStats {
    fn from(mut stored: Listing) -> Self {
        Self {
            folder: stats::folder(stored.file.as_deref().unwrap_or_default()),
            name: stored.name.take().map(Into::into),
            partitions: stored.partitions,
            is_of_a_partition: None,
            listing: stored.into(),
        }
    }
}

impl From<Ledger> for ledger::Ledger {
    fn from(Ledger { last_entry, write_quorum, ack_quorum, ensembles, undigested, tags }: Ledger) -> Self {
        Self { last_entry, write_quorum, ack_quorum, ensembles, undigested, tags, ..Self::default() }
    }
}

impl From<SchemaDocument> for metadata::SchemaDocument {
    fn from(SchemaDocument { file, version, text }: SchemaDocument) -> Self {
        Self { folder: stats::folder(&file), version, text: text.as_str().into() }
    }
}

impl From<Evidence> for changelog::Evidence {
    fn from(stored: Evidence) -> Self {
        Self {
            directories: each(stored.directories),
            damaged: each(stored.damaged),
            unreadable: stored.unreadable,
            highest_ledgers: Vec::from_iter(stored.highest_ledger.map(|id| (NamespaceScope::default(), id))),
            has_entry_logs: stored.has_entry_logs,
            has_journals: stored.has_journals,
            answers: BTreeMap::new(),
        }
    }
}

impl From<Directory> for bookies::Directory {
    fn from(stored: Directory) -> Self {
        Self {
            path: stored.path,
            cookie: stored.cookie.into(),
            scope: NamespaceScope::default(),
            has_entry_logs: stored.has_entry_logs,
            journals: stored.journals,
            marked_journal: stored.marked_journal,
            flaw: stored.flaw.map(bookies::Flaw::Described),
        }
    }
}

impl From<View> for changelog::LiveRead {
    fn from(View { namespace, schemas, gaps }: View) -> Self {
        Self { namespace, schemas, gaps, ..Self::default() }
    }
}
