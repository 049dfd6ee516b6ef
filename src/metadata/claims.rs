//! What all the sources together say about one namespace. Only those whose scope contains it are heard.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::source::{Ledgers, ManagedLedgers, Source};
use super::tags::{self, Role, Tagged};
use super::{Listing, LogStats, Metadata};
use crate::pulsar::names::LogName;
use crate::pulsar::storage::SchemaLocation;

/// How far a broker's clock may be behind ZooKeeper's, in milliseconds.
pub const CLOCK_SKEW: i64 = 1000;

/// Where a listing comes from.
#[derive(Debug, Clone, Copy)]
pub enum ListedBy<'a> {
    /// The log's node in this source's tree of managed ledgers.
    Node(&'a Source),
    /// The tags on the ledgers in this source.
    Tags(&'a Source),
    Stats(&'a LogStats),
}

/// One source's listing of one partition.
#[derive(Debug, Clone)]
pub struct Listed<'a> {
    /// `None` for a log without partitions, and for stats that cannot be tied to a name.
    pub partition: Option<u32>,
    pub listing: Cow<'a, Listing>,
    pub by: ListedBy<'a>,
    /// False for stats that cannot be tied to a name.
    pub is_named: bool,
}

impl Listed<'_> {
    /// When the first of the logs was created. A stale tree can list an earlier log under the same name.
    pub fn log_created(listings: &[Self]) -> Option<i64> {
        let mut latest = BTreeMap::<_, Option<i64>>::new();
        for listed in listings {
            let created = latest.entry(listed.partition).or_default();
            *created = listed.listing.created.max(*created);
        }
        latest.into_values().flatten().min()
    }
}

/// Whether a namespace or a log that one source has is still there, by the other sources.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Existence {
    Exists,
    /// A source that should have it lacks it, but is not proven to be the later one.
    Disputed,
    Deleted,
}

pub struct Claims<'a> {
    pub namespace: &'a str,
    sources: Vec<&'a Source>,
    /// The latest of the sources that prove which ledgers exist.
    pub ledger_source: Option<(&'a Source, &'a Ledgers)>,
    /// The namespace's ledgers that no source shows deleted, in the order of their ids.
    pub tagged: Vec<Tagged<'a>>,
    pub listings: Vec<Listed<'a>>,
}

/// The listings and tagged ledgers of one namespace, as they are gathered from the sources.
#[derive(Default)]
pub struct Mentions<'a> {
    listings: Vec<Listed<'a>>,
    /// By the index of their source.
    tagged: BTreeMap<usize, Vec<Tagged<'a>>>,
}

impl<'a> Mentions<'a> {
    /// By namespace. Stats are not among them, as it can take the ledgers' content to tell whose they are.
    pub fn of_sources(metadata: &'a Metadata) -> BTreeMap<String, Self> {
        let mut all = BTreeMap::<String, Mentions<'a>>::new();
        for (index, source) in metadata.sources.iter().enumerate() {
            for (log, listing) in source.managed_ledgers.iter().flat_map(|tree| &tree.listings) {
                let (listing, by) = (Cow::Borrowed(listing), ListedBy::Node(source));
                let listed = Listed { partition: log.partition, listing, by, is_named: true };
                all.entry(log.namespace.clone()).or_default().listings.push(listed);
            }
            for (&id, ledger) in source.ledgers.iter().flat_map(|tree| &tree.by_id) {
                let Some((LogName { namespace, partition }, role)) = tags::owner(ledger) else { continue };
                all.entry(namespace).or_default().tagged.entry(index).or_default().push(Tagged {
                    id,
                    partition,
                    role,
                    ledger,
                });
            }
            for namespace in source.managed_ledgers.iter().flat_map(|tree| tree.deleted_logs.keys()) {
                all.entry(namespace.clone()).or_default();
            }
        }
        all
    }

    /// `log` is the stats' name, if anything tells it.
    pub fn add_stats(&mut self, stats: &'a LogStats, log: Option<&LogName>) {
        self.listings.push(Listed {
            partition: log.and_then(|log| log.partition),
            listing: Cow::Borrowed(&stats.listing),
            by: ListedBy::Stats(stats),
            is_named: log.is_some(),
        });
    }
}

impl<'a> Claims<'a> {
    pub fn new(metadata: &'a Metadata, namespace: &'a str, mentions: &Mentions<'a>) -> Self {
        let sources: Vec<_> = metadata.sources.iter().filter(|source| source.scope.contains(namespace)).collect();
        let ledger_source = super::latest_ledger_source(sources.iter().copied());
        let mut claims =
            Claims { namespace, sources, ledger_source, tagged: Vec::new(), listings: mentions.listings.clone() };
        for (index, tagged) in &mentions.tagged {
            let source = &metadata.sources[*index];
            // An earlier copy of BookKeeper's tree has nothing to add to the latest.
            let is_outdated = source.kind.is_a_store()
                && ledger_source.is_some_and(|(latest, tree)| {
                    !std::ptr::eq(latest, source)
                        && source.ledgers.as_ref().is_some_and(|own| own.progress() <= tree.progress())
                });
            if !is_outdated {
                claims.add_tagged(source, tagged);
            }
        }
        claims.tagged.sort_by_key(|tagged| tagged.id);
        claims
    }

    /// Tags stand in for a log's node only where no source has that.
    fn add_tagged(&mut self, source: &'a Source, tagged: &[Tagged<'a>]) {
        for (partition, listing) in tags::listings(tagged) {
            let is_its_node =
                |listed: &Listed<'_>| listed.partition == partition && matches!(listed.by, ListedBy::Node(_));
            if !self.listings.iter().any(is_its_node) {
                let (listing, by) = (Cow::Owned(listing), ListedBy::Tags(source));
                self.listings.push(Listed { partition, listing, by, is_named: true });
            }
        }
        let existing: Vec<_> = tagged.iter().filter(|tagged| !self.shows_deleted(tagged.id)).collect();
        self.tagged.extend(existing);
    }

    /// Whether BookKeeper's tree shows that the ledger has been deleted.
    pub fn shows_deleted(&self, ledger: i64) -> bool {
        self.ledger_source.is_some_and(|(_, tree)| tree.is_past_and_gone(ledger))
    }

    /// Whether the ledger is a compacted one that has outlived its log. A log always has a data ledger.
    pub fn shows_left_behind(&self, ledger: i64) -> bool {
        let Some(own) = self.tagged.iter().find(|tagged| tagged.id == ledger) else { return false };
        let is_data_of_its_log = |other: &Tagged<'_>| other.role == Role::Data && other.partition == own.partition;
        self.ledger_source.is_some() && !self.tagged.iter().any(is_data_of_its_log)
    }

    /// Whether any source covers the namespace.
    pub fn has_any_source(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether ZooKeeper's files were all copied before that ledger's id was given out.
    pub fn is_older_than(&self, ledger: i64) -> bool {
        let stores = self.sources.iter().filter(|source| source.kind.is_a_store());
        let highest = stores.filter_map(|source| Some(source.ledgers.as_ref()?.highest_issued)).max();
        highest.is_some_and(|highest| highest < Some(ledger))
    }

    /// Whether the trees of managed ledgers were copied before a ledger that another input has was created, so that
    /// they may lack a new topic. `on_disk` is the highest ledger in the bookies' files.
    pub fn topic_list_is_stale(&self, on_disk: Option<i64>) -> bool {
        let last_listed = |is_node: bool| {
            let own = self.listings.iter().filter(|listed| matches!(listed.by, ListedBy::Node(_)) == is_node);
            own.filter_map(|listed| listed.listing.last_ledger()).max()
        };
        on_disk.is_some_and(|ledger| self.is_older_than(ledger)) || last_listed(false) > last_listed(true)
    }

    /// The trees of managed ledgers in which a log would be if it existed.
    fn proving_topic_trees(&self) -> impl Iterator<Item = (&'a Source, &'a ManagedLedgers)> {
        let proving = self.sources.iter().filter(|source| source.proves_absence());
        proving.filter_map(|source| Some((*source, source.managed_ledgers.as_ref()?)))
    }

    /// Whether this is the source of BookKeeper's tree too, so that both trees are of one moment.
    fn has_the_ledger_tree(&self, source: &Source) -> bool {
        self.ledger_source.is_some_and(|(latest, _)| std::ptr::eq(latest, source))
    }

    /// Whether a partition without a listing is known never to have been created.
    pub fn lists_every_log(&self) -> bool {
        self.listings.iter().any(|listed| !matches!(listed.by, ListedBy::Stats(_)))
    }

    /// What the trees of managed ledgers say of a listing's log.
    pub fn existence_of_log(&self, listed: &Listed<'_>) -> Existence {
        let log = LogName { namespace: self.namespace.to_owned(), partition: listed.partition };
        let last = listed.listing.last_ledger();
        let last_created = || self.tagged.iter().find(|tagged| Some(tagged.id) == last)?.ledger.created;
        let existed_at = listed.listing.created.max(last_created());
        let is_gone = last.is_none_or(|last| self.shows_deleted(last));
        // An empty last ledger is deleted at a rollover too, and the log then has a newer one.
        let has_no_data = !self.tagged.iter().any(|own| own.role == Role::Data && own.partition == listed.partition);
        let lacking = self.proving_topic_trees().filter(|(_, tree)| match listed.is_named {
            true => !tree.listings.contains_key(&log),
            false => !tree.has_a_log_of(self.namespace),
        });
        let judge = |(source, tree): (&Source, &ManagedLedgers)| {
            let is_later = existed_at.is_some_and(|time| time <= tree.in_use_at);
            match listed.by {
                _ if is_gone && (is_later || (has_no_data && self.has_the_ledger_tree(source))) => Existence::Deleted,
                // Another tree has the log's node, and its ledgers exist: this tree may be another cluster's.
                ListedBy::Node(_) if is_later => Existence::Disputed,
                ListedBy::Node(_) => Existence::Exists,
                // Deleting a topic can leave ledgers behind, but a log's node is there before its first ledger.
                _ if is_later => Existence::Deleted,
                ListedBy::Tags(_) => Existence::Disputed,
                ListedBy::Stats(_) => Existence::Exists,
            }
        };
        lacking.map(judge).max().unwrap_or(Existence::Exists)
    }

    /// Whether a ledger that no listing has, and whose first event is of that time, is shown to be of a deleted log.
    pub fn shows_log_deleted(&self, ledger: i64, first_event: Option<i64>) -> bool {
        let was_issued = self.ledger_source.is_some_and(|(_, tree)| Some(ledger) <= tree.highest_issued);
        let is_later = |(source, tree): (&Source, &ManagedLedgers)| {
            (was_issued && self.has_the_ledger_tree(source))
                || first_event.is_some_and(|time| time.saturating_add(CLOCK_SKEW) <= tree.in_use_at)
        };
        self.shows_deleted(ledger) || self.shows_left_behind(ledger) || self.proving_topic_trees().any(is_later)
    }

    /// What the configuration says of the namespace itself, whose deletion can leave its log behind.
    pub fn existence_of_namespace(&self, listings: &[Listed<'_>]) -> Existence {
        let trees = || self.sources.iter().filter_map(|source| Some((*source, source.configuration.as_ref()?)));
        let declaring = trees().filter(|(_, tree)| tree.namespaces.contains_key(self.namespace));
        let declared_at = declaring.map(|(_, tree)| tree.in_use_at).max();
        let log_created = Listed::log_created(listings);
        let serves = |tree: &ManagedLedgers| tree.served_namespaces.contains(self.namespace);
        let topic_trees = self.sources.iter().filter_map(|source| source.managed_ledgers.as_ref());
        // A snapshot keeps no time for a deletion, so of two trees of one time the one that lacks a node is the later.
        let in_use = topic_trees.max_by_key(|tree| (tree.in_use_at, !serves(tree)));
        let is_served = in_use.is_some_and(serves);
        let is_made_anew = self.namespace_created() > log_created;
        let was_dropped_here = !is_made_anew && in_use.is_some_and(|tree| tree.has_dropped(self.namespace));

        let lacking = trees().filter(|(_, tree)| !tree.namespaces.contains_key(self.namespace));
        let judgements = lacking.map(|(source, tree)| {
            // A namespace is there before its log, so a tree that was in use after that once had the namespace.
            let is_later = source.proves_absence() && log_created.is_some_and(|time| time <= tree.in_use_at);
            let is_its_source =
                |listed: &Listed<'_>| matches!(listed.by, ListedBy::Node(own) if std::ptr::eq(own, source));
            match declared_at {
                // That tree may be other clusters', or a stale one that is being cleared out. So the deletion counts
                // only if this cluster has dropped the namespace's local policies too.
                _ if is_later && !is_served && declared_at < Some(tree.in_use_at) => Existence::Deleted,
                // A snapshot keeps no time for the deletion, but this cluster's own tree shows it too.
                _ if was_dropped_here => Existence::Deleted,
                Some(_) => Existence::Exists,
                None if is_later && listings.iter().any(is_its_source) => Existence::Deleted,
                None => Existence::Disputed,
            }
        });
        judgements.max().unwrap_or(Existence::Exists)
    }

    /// How many partitions brokers take the log to have, 0 for none, if a source says. The count can only grow, but a
    /// namespace that was created anew starts again.
    pub fn declared_partitions(&self, listings: &[Listed<'_>]) -> Option<u32> {
        let by_configuration = self.sources.iter().filter_map(|source| {
            let tree = source.configuration.as_ref()?;
            let count = tree.partitions.get(self.namespace).copied().or(source.proves_absence().then_some(0))?;
            Some((tree.namespaces.get(self.namespace)?, count))
        });
        let by_stats = listings.iter().filter_map(|listed| match listed.by {
            ListedBy::Stats(stats) => stats.partitions.or(stats.name.as_ref()?.partition?.checked_add(1)),
            _ => None,
        });
        by_configuration.max().map(|(_, count)| count).max(by_stats.max())
    }

    /// Whether no log of the namespace has been deleted after `time`.
    pub fn shows_no_deletion_after(&self, time: i64) -> bool {
        let in_use = self.proving_topic_trees().map(|(_, tree)| tree).max_by_key(|tree| tree.in_use_at);
        !self.saw_deletion_after(time) && in_use.is_some_and(|tree| tree.deletions_known_since <= time)
    }

    pub fn saw_deletion_after(&self, time: i64) -> bool {
        let mut trees = self.sources.iter().filter_map(|source| source.managed_ledgers.as_ref());
        trees.any(|tree| tree.deleted_logs.get(self.namespace).is_some_and(|deleted| *deleted > time))
    }

    /// When the namespace was created, in milliseconds since 1970.
    pub fn namespace_created(&self) -> Option<i64> {
        self.sources
            .iter()
            .filter_map(|source| source.configuration.as_ref()?.namespaces.get(self.namespace).copied())
            .max()
    }

    /// The stored schemas, from the tree with the newest of them. Version numbers start again when a log does.
    pub fn schema_locations(&self) -> &'a [SchemaLocation] {
        let all = self.sources.iter().filter_map(|source| source.managed_ledgers.as_ref()?.schemas.get(self.namespace));
        all.max_by_key(|versions| versions.iter().map(|location| location.ledger).max()).map_or(&[], Vec::as_slice)
    }
}
