//! One source of metadata about a cluster: its kind, its scope, and the trees that it has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Listing, NamespaceScope, tags};
use crate::bookkeeper::ledger::Ledger;
use crate::pulsar::names::LogName;
use crate::pulsar::storage::SchemaLocation;
use crate::zookeeper;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceKind {
    /// One ZooKeeper server's files or a running ensemble, as of this transaction.
    ZooKeeper { zxid: i64 },
    /// The output of `bookkeeper shell listledgers -meta`.
    LedgerList,
}

impl SourceKind {
    /// Whether it is a copy of a metadata store, which has every node of its trees. A list of ledgers has neither a
    /// count nor a checksum, so a part of it looks like the whole.
    pub fn is_a_store(self) -> bool {
        match self {
            SourceKind::ZooKeeper { .. } => true,
            SourceKind::LedgerList => false,
        }
    }
}

/// Why a source may lack something that was there.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Break {
    ZooKeeper(zookeeper::Discontinuity),
    /// Nothing shows that a list of ledgers is all that the shell printed. It names these bookies.
    MayBePartial {
        bookies: BTreeSet<String>,
    },
    /// In the words of a bundle of format 1.
    Described(String),
}

/// Everything that one source says. Outside its `scope`, and about a tree that it lacks, it proves nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub kind: SourceKind,
    pub scope: NamespaceScope,
    pub broken: Option<Break>,
    pub configuration: Option<Configuration>,
    pub managed_ledgers: Option<ManagedLedgers>,
    pub ledgers: Option<Ledgers>,
    /// The hash of each persistent topic's name, by namespace, if a job asked for them.
    pub topics: Option<BTreeMap<String, BTreeSet<u64>>>,
}

/// The configuration store's tree. Times here and below are in milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Configuration {
    /// Each with the time of its creation.
    pub namespaces: BTreeMap<String, i64>,
    /// By namespace, the number of partitions declared for `__change_events`.
    pub partitions: BTreeMap<String, u32>,
    /// By namespace.
    pub global_policies: BTreeMap<String, PolicyNodes>,
    /// The tree was still being changed at this time. That tells one in use from one that a move has left behind.
    pub in_use_at: i64,
}

/// The tree in which one cluster's brokers list each topic's ledgers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManagedLedgers {
    pub listings: BTreeMap<LogName, Listing>,
    /// By namespace, where each version of its log's schema is stored.
    pub schemas: BTreeMap<String, Vec<SchemaLocation>>,
    /// The namespaces that this cluster has local policies for, as it has for each that it serves.
    pub served_namespaces: BTreeSet<String>,
    /// By namespace.
    pub local_policies: BTreeMap<String, PolicyNodes>,
    /// As in [`Configuration`].
    pub in_use_at: i64,
    /// By namespace, when its log or a partition of it was last deleted.
    pub deleted_logs: BTreeMap<String, i64>,
    /// `deleted_logs` has every deletion since this time.
    pub deletions_known_since: i64,
}

/// The policy sets of one scope that the metadata store has for one namespace (PIP-469).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PolicyNodes {
    /// By the topic's full name, its policies as a JSON object. Empty for a node that holds anything else.
    pub sets: BTreeMap<String, String>,
    /// When a set was last written or deleted.
    pub changed: i64,
}

impl ManagedLedgers {
    /// The log whose existence makes brokers keep the namespace's policies in it, and not in the metadata store
    /// (`NamespaceEventsSystemTopicFactory.checkSystemTopicExists`).
    pub fn deciding_log(&self, namespace: &str) -> Option<&Listing> {
        let listing = |partition| self.listings.get(&LogName { namespace: namespace.to_owned(), partition });
        listing(None).or_else(|| listing(Some(0)))
    }

    /// Whether it has a log of the namespace, and its tenant's folder of local policies without the namespace in it.
    /// Brokers create those before they load any of its topics (`NamespaceBundleFactory`), so they were deleted since.
    pub fn has_dropped(&self, namespace: &str) -> bool {
        let tenant = namespace.split_once('/').map_or(namespace, |(tenant, _)| tenant);
        self.has_a_log_of(namespace)
            && self.served_namespaces.contains(tenant)
            && !self.served_namespaces.contains(namespace)
    }

    /// Whether it lists the namespace's log, or any partition of it.
    pub fn has_a_log_of(&self, namespace: &str) -> bool {
        let first = LogName { namespace: namespace.to_owned(), partition: None };
        self.listings.range(first..).next().is_some_and(|(log, _)| log.namespace == namespace)
    }
}

/// BookKeeper's tree.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledgers {
    /// BookKeeper's instance id.
    pub cluster: Option<String>,
    /// Those that are, or may be, ledgers of a `__change_events`.
    pub by_id: BTreeMap<i64, Ledger>,
    /// The highest id given out for any ledger.
    pub highest_issued: Option<i64>,
    /// The highest id that a ledger of any topic is known to have been created under.
    pub highest_created: Option<i64>,
    /// Ids that were given out, and under which no ledger has been seen yet.
    pub pending: BTreeSet<i64>,
    /// How many ledgers of any topic exist.
    pub count: usize,
    /// Only the ledgers that some log names were looked up, as in a running ZooKeeper. Any other is no part of a log,
    /// but may exist, and `count` leaves it out.
    pub has_only_named: bool,
}

impl Ledgers {
    /// Orders copies of the tree by time, whichever ensembles they are in. Ids are given out, then their ledgers are
    /// created, and while neither happens the number of ledgers can only fall.
    pub fn progress(&self) -> impl Ord + use<> {
        (self.highest_issued, self.highest_created, Reverse(self.pending.len()), Reverse(self.count))
    }

    /// Whether the ledger was created before this tree was copied, and is no ledger of a `__change_events` now. An id
    /// is given out a moment before its ledger is created (`ZkLedgerIdGenerator`), so that alone does not show it.
    pub fn is_past_and_gone(&self, ledger: i64) -> bool {
        Some(ledger) <= self.highest_created && !self.pending.contains(&ledger) && !self.by_id.contains_key(&ledger)
    }
}

impl Source {
    pub fn new(kind: SourceKind) -> Self {
        Source {
            kind,
            scope: NamespaceScope::default(),
            broken: None,
            configuration: None,
            managed_ledgers: None,
            ledgers: None,
            topics: None,
        }
    }

    /// Whether what it lacks, within its scope and its trees, did not exist.
    pub fn proves_absence(&self) -> bool {
        self.kind.is_a_store() && self.broken.is_none()
    }

    /// Takes out everything about the namespaces outside `scope`.
    pub fn narrow(&mut self, scope: &NamespaceScope) {
        if scope.is_everything() {
            return;
        }
        self.scope.narrow(scope);
        if let Some(tree) = &mut self.configuration {
            tree.namespaces.retain(|namespace, _| scope.contains(namespace));
            tree.partitions.retain(|namespace, _| scope.contains(namespace));
            tree.global_policies.retain(|namespace, _| scope.contains(namespace));
        }
        if let Some(tree) = &mut self.managed_ledgers {
            tree.listings.retain(|log, _| scope.contains(&log.namespace));
            tree.schemas.retain(|namespace, _| scope.contains(namespace));
            tree.local_policies.retain(|namespace, _| scope.contains(namespace));
            tree.served_namespaces.retain(|namespace| scope.contains(namespace));
            tree.deleted_logs.retain(|namespace, _| scope.contains(namespace));
        }
        if let Some(tree) = &mut self.ledgers {
            // A ledger without tags names no namespace. It stays, as its absence would pass for its deletion.
            let is_in_scope =
                |ledger: &Ledger| tags::owner(ledger).is_none_or(|(log, _)| scope.contains(&log.namespace));
            tree.by_id.retain(|_, ledger| is_in_scope(ledger));
        }
        if let Some(topics) = &mut self.topics {
            topics.retain(|namespace, _| namespace == UNKNOWN_NAMESPACE || scope.contains(namespace));
        }
    }

    /// Whether its list of topics has this one.
    pub fn lists_topic(&self, namespace: &str, local: &str) -> bool {
        let Some(topics) = &self.topics else { return false };
        let hash = topic_hash(namespace, local);
        [namespace, UNKNOWN_NAMESPACE].iter().any(|key| topics.get(*key).is_some_and(|hashes| hashes.contains(&hash)))
    }
}

/// The key in [`Source::topics`] of the hashes from a bundle of format 1, which does not keep them by namespace.
pub const UNKNOWN_NAMESPACE: &str = "";

/// Bundles store these, so the function must not change.
pub(super) fn topic_hash(namespace: &str, local: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(format!("{namespace}/{local}").as_bytes())
}
