//! What should exist, who says so, for which part of the cluster, and as of when.
//!
//! Each kind of source has a file that reads it: `zookeeper` and `ledger_list` give a [`Source`], and `stats` a
//! [`LogStats`]. Sources are never ranked as a whole. [`Claims`] asks, for one namespace, those that cover it.
//!
//! To add a kind of source:
//!
//! 1. Give it a [`SourceKind`], and a file here that fills a [`Source`]. For a metadata store, `paths` says what each
//!    node is, and `zookeeper::add_node` shows what to take from it.
//! 2. Give its files an `InputKind` in `source::input`, and read them in `source::metadata_files`.
//! 3. Store the kind in the bundle. Older releases cannot read a new variant, so that takes a new format.

mod claims;
pub mod ledger_list;
mod listing;
mod paths;
mod provenance;
pub mod scope;
mod source;
pub mod stats;
pub mod subtrees;
pub mod tags;
pub mod zookeeper;

use std::collections::HashMap;

pub use self::claims::{CLOCK_SKEW, Claims, Existence, Listed, ListedBy, Mentions};
pub use self::listing::Listing;
pub use self::provenance::Provenance;
pub use self::scope::NamespaceScope;
pub use self::source::{
    Break, Configuration, Ledgers, ManagedLedgers, PolicyNodes, Source, SourceKind, UNKNOWN_NAMESPACE,
};
pub use self::stats::{LogStats, SchemaDocument};
use crate::bookkeeper::ledger::Ledger;
use crate::pulsar::names::{LogName, Topic};

/// All the metadata among the inputs.
#[derive(Debug, Clone, Default)]
pub struct Metadata {
    pub sources: Vec<Source>,
    pub stats: Vec<LogStats>,
    pub schemas: Vec<SchemaDocument>,
}

/// The latest of the sources that prove which ledgers exist.
fn latest_ledger_source<'a>(sources: impl Iterator<Item = &'a Source>) -> Option<(&'a Source, &'a Ledgers)> {
    let proving = sources.filter(|source| source.proves_absence());
    proving.filter_map(|source| Some((source, source.ledgers.as_ref()?))).max_by_key(|(source, tree)| {
        let zxid = if let SourceKind::ZooKeeper { zxid } = source.kind { zxid } else { 0 };
        (tree.progress(), zxid)
    })
}

impl Metadata {
    /// Every bookie's bundle can carry a copy of the same source, of which one is kept.
    pub fn merge(&mut self, other: Metadata) {
        for source in other.sources {
            if !self.sources.contains(&source) {
                self.sources.push(source);
            }
        }
        self.stats.extend(other.stats);
        self.schemas.extend(other.schemas);
    }

    fn ledger_trees(&self) -> impl Iterator<Item = &Ledgers> {
        self.sources.iter().filter_map(|source| source.ledgers.as_ref())
    }

    /// Every source's ledgers.
    pub fn ledgers(&self) -> impl Iterator<Item = (i64, &Ledger)> {
        self.ledger_trees().flat_map(|tree| &tree.by_id).map(|(id, ledger)| (*id, ledger))
    }

    /// A ledger's latest metadata: it only ever gains ensembles, and is then closed.
    pub fn ledger(&self, id: i64) -> Option<&Ledger> {
        let copies = self.ledger_trees().filter_map(|tree| tree.by_id.get(&id));
        copies.max_by_key(|ledger| (ledger.last_entry.is_some(), ledger.ensembles.len(), ledger.created))
    }

    /// The tree that can show a ledger deleted by its id alone, before anything says which namespace it is of.
    pub fn cluster_wide_ledgers(&self) -> Option<&Ledgers> {
        latest_ledger_source(self.sources.iter().filter(|source| source.scope.is_everything())).map(|(_, tree)| tree)
    }

    /// The tree of managed ledgers that proves which logs the whole cluster has: of several, the one last in use.
    pub fn cluster_wide_logs(&self) -> Option<&ManagedLedgers> {
        let whole = self.sources.iter().filter(|source| source.scope.is_everything() && source.proves_absence());
        whole.filter_map(|source| source.managed_ledgers.as_ref()).max_by_key(|tree| tree.in_use_at)
    }

    /// The log of each ledger that the metadata ties to one.
    pub fn owners(&self) -> HashMap<i64, LogName> {
        let mut owners = HashMap::new();
        let trees = || self.sources.iter().filter_map(|source| source.managed_ledgers.as_ref());
        let named_stats = self.stats.iter().filter_map(|stats| Some((stats.name.as_ref()?, &stats.listing)));
        for (log, listing) in trees().flat_map(|tree| &tree.listings).chain(named_stats) {
            owners.extend(listing.all_ledgers().map(|ledger| (ledger, log.clone())));
        }
        for (namespace, versions) in trees().flat_map(|tree| &tree.schemas) {
            let log = LogName { namespace: namespace.clone(), partition: None };
            owners.extend(versions.iter().map(|location| (location.ledger, log.clone())));
        }
        owners.extend(self.ledgers().filter_map(|(id, ledger)| Some((id, tags::owner(ledger)?.0))));
        owners
    }

    /// Whether a source was read with its list of topics.
    pub fn lists_topics(&self) -> bool {
        self.sources.iter().any(|source| source.topics.is_some() && source.managed_ledgers.is_some())
    }

    /// Whether a source has the whole list of the namespace's topics.
    pub fn lists_topics_of(&self, namespace: &str) -> bool {
        self.sources.iter().any(|source| {
            let has_topics = source.topics.is_some() && source.managed_ledgers.is_some();
            has_topics && source.proves_absence() && source.scope.contains(namespace)
        })
    }

    pub fn lists_topic(&self, topic: &Topic<'_>) -> bool {
        self.sources.iter().any(|source| source.lists_topic(topic.namespace, topic.local))
    }
}
