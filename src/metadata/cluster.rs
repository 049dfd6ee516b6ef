//! A whole cluster's policy ledgers at one moment, from ZooKeeper's files or from `listledgers -meta`.
//! Unlike a topic's stats, it also tells that any other ledger is dead.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;
use prost::Message;

use super::Listing;
use crate::bookkeeper::ledger::{self, Ledger};
use crate::pulsar::names::{self, CHANGE_EVENTS, LogName, Topic};
use crate::pulsar::storage::{self, COMPACTION_CURSOR, Compaction, Cursor, ListedLedger, SchemaLocation};
use crate::pulsar::{Position, proto};
use crate::zookeeper::{self, File, Node, Tree};

const MANAGED_LEDGERS: &str = "/managed-ledgers/";
const PARTITIONED_TOPICS: &str = "/admin/partitioned-topics/";
const NAMESPACES: &str = "/admin/policies/";

#[derive(Debug, Clone, Default)]
pub struct ClusterMetadata {
    /// ZooKeeper's last transaction. `listledgers` has none.
    pub zxid: Option<i64>,
    /// BookKeeper's instance id.
    pub cluster: Option<String>,
    /// The highest id given out to any ledger so far.
    pub highest_ledger: Option<i64>,
    pub listings: Vec<Listing>,
    pub ledgers: BTreeMap<i64, Ledger>,
    pub schemas: BTreeMap<String, Vec<SchemaLocation>>,
    /// The hash of each persistent topic's name, if they were asked for.
    pub topics: Option<BTreeSet<u64>>,
    pub doubt: Option<String>,
    pub notes: Vec<String>,
}

/// What a ledger's own metadata says that it is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Data,
    Compacted,
    Cursor,
    Schema,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Files(#[from] zookeeper::Error),
    #[error("ZooKeeper's node {path} cannot be read: {problem}")]
    Node { path: String, problem: crate::pulsar::Error },
    #[error(
        "ZooKeeper holds several Pulsar clusters (under {0}). Pass a bookie's directory, whose VERSION file says which is meant"
    )]
    SeveralClusters(String),
}

fn role(ledger: &Ledger) -> Option<(LogName, Role)> {
    if let Some(topic) = ledger.tag("pulsar/compactedTopic") {
        return LogName::from_topic(topic).zip(Some(Role::Compacted));
    }
    if let Some(id) = ledger.tag("pulsar/schemaId") {
        return LogName::from_path(id).zip(Some(Role::Schema));
    }
    let role = match ledger.tag("pulsar/cursor") {
        None => Role::Data,
        Some(COMPACTION_CURSOR) => Role::Cursor,
        Some(_) => return None,
    };
    LogName::from_managed_ledger(ledger.tag("pulsar/managed-ledger")?).zip(Some(role))
}

fn topic_hash(namespace: &str, local: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(format!("{namespace}/{local}").as_bytes())
}

impl ClusterMetadata {
    /// Of two, the higher counts. A configuration store has no listings, and so never wins.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (!self.listings.is_empty(), self.zxid, self.highest_ledger, self.topics.is_some())
    }

    pub fn tagged(&self) -> impl Iterator<Item = (i64, LogName, Role)> {
        self.ledgers.iter().filter_map(|(id, ledger)| role(ledger).map(|(name, role)| (*id, name, role)))
    }

    pub fn is_older_than(&self, ledger: i64) -> bool {
        self.highest_ledger.is_some_and(|highest| ledger > highest)
    }

    pub fn lists_topics(&self) -> bool {
        self.topics.is_some()
    }

    /// Whether the topic is known not to exist. ZooKeeper has no record of non-persistent ones.
    pub fn lacks_topic(&self, name: &str) -> bool {
        let topic = Topic::parse(name).filter(|topic| topic.domain == "persistent");
        topic
            .zip(self.topics.as_ref())
            .is_some_and(|(topic, all)| !all.contains(&topic_hash(topic.namespace, topic.local)))
    }

    pub fn from_ledger_list(all: impl IntoIterator<Item = (i64, Ledger)>) -> Self {
        let mut cluster_wide = ClusterMetadata::default();
        for (id, ledger) in all {
            cluster_wide.highest_ledger = cluster_wide.highest_ledger.max(Some(id));
            if role(&ledger).is_some() {
                cluster_wide.ledgers.insert(id, ledger);
            }
        }
        let mut listings = BTreeMap::<LogName, Listing>::new();
        for (id, name, role) in cluster_wide.tagged().filter(|(.., role)| *role != Role::Schema) {
            let listing =
                listings.entry(name.clone()).or_insert_with(|| Listing { name: Some(name), ..Listing::default() });
            match role {
                Role::Data => listing.ledgers.push(ListedLedger { id, entries: None, offloaded: false }),
                Role::Cursor => listing.cursor.ledger = Some(id),
                // A closed cursor lives in ZooKeeper alone. The tag is a lower bound of its horizon, which is enough.
                _ => {
                    let until = cluster_wide.ledgers[&id].tags.get("pulsar/compactedTo");
                    let until = until.and_then(|bytes| proto::message::Id::decode(&bytes[..]).ok());
                    let horizon = until.map_or(Position::START, |id| Position { ledger: id.ledger, entry: id.entry });
                    if listing.cursor.compaction.is_some() {
                        listing.doubt = Some(
                            "`listledgers` shows two compacted ledgers. Pass ZooKeeper's files or the topic's stats"
                                .into(),
                        );
                    }
                    listing.cursor.compaction.get_or_insert(Compaction { ledger: id, horizon });
                }
            }
        }
        cluster_wide.listings = listings.into_values().collect();
        cluster_wide
    }

    /// `cluster` is the bookies' instance id, which picks one of several clusters that share an ensemble.
    pub fn from_zookeeper(
        snapshots: &[File<'_>],
        logs: &[File<'_>],
        cluster: Option<&str>,
        with_topics: bool,
    ) -> Result<Self, Error> {
        let ours = memmem::Finder::new(CHANGE_EVENTS);
        let mut highest_by_root = BTreeMap::<String, i64>::new();
        let tree = Tree::load(snapshots, logs, |path, data| match ledger::id_from_path(path) {
            Some(id) if data.starts_with(b"BookieMetadata") => {
                let root =
                    path.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '/' || letter == 'L');
                let highest = highest_by_root.entry(root.to_owned()).or_default();
                *highest = id.max(*highest);
                ours.find(data).is_some()
            }
            _ => {
                let is_topic =
                    || [MANAGED_LEDGERS, PARTITIONED_TOPICS].iter().any(|tree| topic_at(path, tree).is_some());
                let is_landmark =
                    path.ends_with("/idgen") || path.ends_with("/INSTANCEID") || path.contains(NAMESPACES);
                is_landmark || ours.find(path.as_bytes()).is_some() || (with_topics && is_topic())
            }
        })?;

        let chroots = Chroots::of(&tree, cluster)?;
        let nodes: Vec<_> =
            tree.nodes.iter().filter(|(path, _)| chroots.is_ours(path)).map(|(path, node)| (*path, node)).collect();
        let mut cluster_wide = ClusterMetadata {
            zxid: Some(tree.last_zxid),
            doubt: tree.doubt.clone(),
            topics: with_topics.then(BTreeSet::new),
            ..ClusterMetadata::default()
        };
        cluster_wide.notes = tree
            .damaged_snapshots
            .iter()
            .map(|file| format!("{file} is damaged, and an older snapshot was used"))
            .collect();
        cluster_wide.highest_ledger =
            highest_by_root.iter().filter(|(root, _)| chroots.is_ours(root)).map(|(_, id)| *id).max();
        for (path, node) in &nodes {
            cluster_wide
                .take_node(&tree, path, node)
                .map_err(|problem| Error::Node { path: (*path).to_owned(), problem })?;
        }

        // A namespace's deletion can leave its topic behind. The list of namespaces may be in another ensemble.
        let namespaces: BTreeSet<_> = nodes
            .iter()
            .filter_map(|(path, _)| path.split_once(NAMESPACES))
            .filter_map(|(_, name)| short_namespace(name))
            .collect();
        let exists = |listing: &Listing| listing.name.as_ref().is_some_and(|name| namespaces.contains(&name.namespace));
        if cluster_wide.listings.iter().any(exists) {
            cluster_wide.listings.retain(exists);
        }
        Ok(cluster_wide)
    }

    fn take_node(&mut self, tree: &Tree<'_>, path: &str, node: &Node<'_>) -> Result<(), crate::pulsar::Error> {
        if let Some((topics, (namespace, local))) =
            self.topics.as_mut().zip(topic_at(path, MANAGED_LEDGERS).or(topic_at(path, PARTITIONED_TOPICS)))
        {
            // Java's URL encoder writes a space as a plus.
            let local = local.replace('+', " ");
            let local = percent_encoding::percent_decode_str(&local).decode_utf8_lossy();
            topics.extend([&local, names::split_partition(&local).0].map(|local| topic_hash(&namespace, local)));
        }
        if let Some(name) = path.split_once(MANAGED_LEDGERS).and_then(|(_, name)| LogName::from_managed_ledger(name)) {
            let cursor = tree.nodes.get(format!("{path}/{COMPACTION_CURSOR}").as_str());
            self.listings.push(Listing {
                name: Some(name),
                ledgers: storage::managed_ledger(node.data)?,
                cursor: cursor.map_or(Ok(Cursor::default()), |cursor| storage::cursor_node(cursor.data))?,
                created: Some(node.created),
                ..Listing::default()
            });
        } else if let Some(name) = path.split_once("/schemas/").and_then(|(_, id)| LogName::from_path(id)) {
            self.schemas.entry(name.namespace).or_default().extend(storage::schema_locator(node.data)?);
        } else if let Some((id, ledger)) = ledger::id_from_path(path).zip(Ledger::from_node(node.data)) {
            self.ledgers.extend(role(&ledger).map(|_| (id, ledger)));
        } else if path.ends_with("/ledgers/idgen") {
            self.highest_ledger = self.highest_ledger.max(Some(i64::from(node.children_created) - 1));
        } else if path.ends_with("/INSTANCEID") {
            self.cluster = Some(String::from_utf8_lossy(node.data).into_owned());
        }
        Ok(())
    }
}

/// `tenant/namespace` from that, or from an old-style name with its cluster in the middle.
fn short_namespace(name: &str) -> Option<String> {
    Some(format!("{}/{}", name.split_once('/')?.0, name.rsplit_once('/')?.1))
}

/// The namespace and encoded local name of the persistent topic whose node under `tree` this is.
fn topic_at<'a>(path: &'a str, tree: &str) -> Option<(String, &'a str)> {
    let (namespace, local) = path.split_once(tree)?.1.rsplit_once("/persistent/")?;
    short_namespace(namespace).zip(Some(local).filter(|local| !local.contains('/')))
}

/// The prefixes that Pulsar clusters keep their nodes under, and the one that is meant.
struct Chroots<'a> {
    all: BTreeSet<&'a str>,
    ours: Option<&'a str>,
}

impl<'a> Chroots<'a> {
    fn of(tree: &Tree<'a>, cluster: Option<&str>) -> Result<Self, Error> {
        let all =
            tree.nodes.keys().filter_map(|path| path.split_once(MANAGED_LEDGERS)).map(|(chroot, _)| chroot).collect();
        let chroots = Chroots { all, ours: None };
        if chroots.all.len() < 2 {
            return Ok(chroots);
        }
        let is_instance = |path: &str, node: &Node<'_>| {
            path.ends_with("/INSTANCEID") && Some(node.data) == cluster.map(str::as_bytes)
        };
        let ours =
            tree.nodes.iter().find(|(path, node)| is_instance(path, node)).and_then(|(path, _)| chroots.holding(path));
        match ours {
            Some(_) => Ok(Chroots { ours, ..chroots }),
            None => Err(Error::SeveralClusters(
                chroots.all.iter().map(|chroot| format!("{chroot}/")).collect::<Vec<_>>().join(", "),
            )),
        }
    }

    fn holding(&self, path: &str) -> Option<&'a str> {
        self.all
            .iter()
            .rev()
            .copied()
            .find(|chroot| path.strip_prefix(chroot).is_some_and(|rest| rest.starts_with('/')))
    }

    fn is_ours(&self, path: &str) -> bool {
        self.ours.is_none() || self.holding(path) == self.ours
    }
}
