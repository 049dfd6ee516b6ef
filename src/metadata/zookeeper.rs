//! One ZooKeeper server's files, or the nodes that were read from a running one, as a source.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use memchr::memmem;

use super::paths::{self, KnownPath, NodeMeaning, TopicNode, TreeKind};
use super::source::{Break, Configuration, Ledgers, ManagedLedgers, PolicyNodes, Source, SourceKind, topic_hash};
use super::{Listing, tags};
use crate::bookkeeper::ledger::Ledger;
use crate::limits;
use crate::pulsar::names::{self, CHANGE_EVENTS};
use crate::pulsar::{self, policy_json, storage};
use crate::zookeeper::{self, DataTree, File, LiveNode, Moment, Node, NodeChange, Observer, Operation};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Files(#[from] zookeeper::Error),
    #[error("ZooKeeper's node {path} cannot be read: {problem}")]
    Node { path: String, problem: pulsar::Error },
    #[error(
        "ZooKeeper holds several Pulsar clusters (under {0}). Pass a bookie's directory, whose VERSION file says which is meant"
    )]
    SeveralClusters(String),
}

/// What has happened in one tree, which its final nodes do not show.
#[derive(Default)]
struct Activity<'a> {
    last_change: Moment,
    deleted_logs: BTreeMap<&'a str, i64>,
    /// By namespace, when a topic's policies were last written or deleted.
    policy_changes: BTreeMap<&'a str, i64>,
    issued_ids: BTreeSet<i64>,
    /// Each ledger that was seen, and whether it still exists.
    ledgers: HashMap<i64, bool>,
    topics: HashSet<TopicNode<'a>>,
}

/// Each tree's activity, by its kind and root. `TOPICS` says whether all topics are listed.
#[derive(Default)]
struct Trees<'a, const TOPICS: bool>(BTreeMap<(TreeKind, &'a str), Activity<'a>>);

impl<'a, const TOPICS: bool> Observer<'a> for Trees<'a, TOPICS> {
    fn observe(&mut self, &NodeChange { path, change, at }: &NodeChange<'a>) -> bool {
        let Some(KnownPath { root, tree, meaning }) = paths::interpret(path) else { return false };
        let created = if let Operation::Create { node, .. } = change { Some(node.data) } else { None };
        if matches!(meaning, NodeMeaning::Ledger(_)) && created.is_some_and(|data| !data.starts_with(b"BookieMetadata"))
        {
            return false;
        }
        let activity = self.0.entry((tree, root)).or_default();
        if tree != TreeKind::Ledgers {
            let last = &mut activity.last_change;
            *last = Moment { zxid: last.zxid.max(at.zxid), time: last.time.max(at.time) };
        }
        match meaning {
            NodeMeaning::Ledger(id) => {
                activity.ledgers.insert(id, !matches!(change, Operation::Delete));
                let mentions = |text: &str| memmem::find(created.unwrap_or_default(), text.as_bytes()).is_some();
                mentions(CHANGE_EVENTS) || !mentions(tags::PREFIX)
            }
            NodeMeaning::IssuedId(id) => {
                activity.issued_ids.insert(id);
                false
            }
            NodeMeaning::ManagedLedger(topic) | NodeMeaning::PartitionedTopic(topic) => {
                let is_log = topic.log().is_some();
                match change {
                    Operation::Create { .. } if TOPICS => drop(activity.topics.insert(topic)),
                    Operation::Delete => {
                        activity.topics.remove(&topic);
                        activity.deleted_logs.extend(is_log.then_some((topic.namespace, at.time)));
                    }
                    _ => {}
                }
                is_log
            }
            NodeMeaning::TopicPolicies { topic, .. } => {
                let changed = activity.policy_changes.entry(topic.namespace).or_default();
                *changed = at.time.max(*changed);
                true
            }
            NodeMeaning::CompactionCursor(topic) => topic.log().is_some(),
            // A tenant's folder is enough to show that the tree has had topics.
            NodeMeaning::TopicFolder => path.strip_prefix(root).is_some_and(|rest| rest.matches('/').count() == 2),
            NodeMeaning::NamespaceFolder => false,
            _ => true,
        }
    }
}

/// `cluster` is the bookies' instance id, which picks one of several clusters that share the ensemble. Also gives the
/// names of the snapshots that were passed over as damaged.
pub fn source<'a>(
    snapshots: &[File<'a>],
    logs: &[File<'a>],
    cluster: Option<&str>,
    with_topics: bool,
) -> Result<(Source, Vec<&'a str>), Error> {
    match with_topics {
        true => read::<true>(DataTree::load(snapshots, logs)?, cluster),
        false => read::<false>(DataTree::load(snapshots, logs)?, cluster),
    }
}

/// The nodes are one cluster's, and their paths have no chroot.
pub fn live_source(nodes: &[LiveNode]) -> Result<Source, Error> {
    Ok(read::<false>(DataTree::of_live_nodes(nodes), None)?.0)
}

/// Adds topics to [`Source::topics`], by the names of their nodes.
pub fn add_topics(topics: &mut BTreeMap<String, BTreeSet<u64>>, namespace: &str, encoded_names: &[String]) {
    encoded_names.iter().for_each(|encoded_name| add_topic(topics, TopicNode { namespace, encoded_name }));
}

fn read<'a, const TOPICS: bool>(
    tree: DataTree<'a, Trees<'a, TOPICS>>,
    cluster: Option<&str>,
) -> Result<(Source, Vec<&'a str>), Error> {
    let nodes: Vec<_> =
        tree.nodes.iter().filter_map(|(path, node)| Some((*path, paths::interpret(path)?, node))).collect();
    let roots = Roots::choose(&nodes, cluster)?;

    let mut source = Source::new(SourceKind::ZooKeeper { zxid: tree.last_zxid });
    source.broken = tree.broken.clone().map(Break::ZooKeeper);
    source.topics = TOPICS.then(BTreeMap::new);
    for (&(kind, _), activity) in tree.observer.0.iter().filter(|((kind, root), _)| roots.contains(*kind, root)) {
        let in_use_at = tree.earliest_time(activity.last_change);
        match kind {
            TreeKind::Configuration => {
                let global_policies = activity.policy_nodes();
                source.configuration = Some(Configuration { in_use_at, global_policies, ..Configuration::default() })
            }
            TreeKind::ManagedLedgers => {
                source.managed_ledgers = Some(ManagedLedgers {
                    in_use_at,
                    deleted_logs: activity.deleted_logs.iter().map(|(name, time)| (name.to_string(), *time)).collect(),
                    deletions_known_since: tree.replayed_since,
                    local_policies: activity.policy_nodes(),
                    ..ManagedLedgers::default()
                });
            }
            TreeKind::Ledgers => source.ledgers = Some(activity.ledger_ids()),
        }
        if let Some(topics) = &mut source.topics {
            activity.topics.iter().for_each(|topic| add_topic(topics, *topic));
        }
    }
    // In the order of their paths, a topic's node comes before its cursor's.
    for (path, place, node) in nodes.into_iter().filter(|(_, place, _)| roots.contains(place.tree, place.root)) {
        add_node(&mut source, place, node).map_err(|problem| Error::Node { path: path.to_owned(), problem })?;
    }
    Ok((source, tree.damaged_snapshots))
}

impl Activity<'_> {
    /// Without their sets.
    fn policy_nodes(&self) -> BTreeMap<String, PolicyNodes> {
        let nodes = |changed| PolicyNodes { changed, ..PolicyNodes::default() };
        self.policy_changes.iter().map(|(namespace, changed)| (namespace.to_string(), nodes(*changed))).collect()
    }

    fn ledger_ids(&self) -> Ledgers {
        let highest_created = self.ledgers.keys().copied().max();
        Ledgers {
            highest_created,
            highest_issued: highest_created,
            pending: self.issued_ids.iter().copied().filter(|id| !self.ledgers.contains_key(id)).collect(),
            count: self.ledgers.values().filter(|exists| **exists).count(),
            ..Ledgers::default()
        }
    }
}

/// A partition stands for its parent too, whose own node may be in another ensemble.
fn add_topic(topics: &mut BTreeMap<String, BTreeSet<u64>>, TopicNode { namespace, encoded_name }: TopicNode<'_>) {
    let local = names::url_decoded(encoded_name);
    let hashes = [&local, names::split_partition(&local).0].map(|local| topic_hash(namespace, local));
    topics.entry(namespace.to_owned()).or_default().extend(hashes);
}

fn add_policies(all: &mut BTreeMap<String, PolicyNodes>, domain: &str, topic: TopicNode<'_>, node: &[u8]) {
    let name = format!("{domain}://{}/{}", topic.namespace, names::url_decoded(topic.encoded_name));
    let json = policy_json::of_node(node).map(|policies| serde_json::Value::from(policies).to_string());
    all.entry(topic.namespace.to_owned()).or_default().sets.insert(name, json.unwrap_or_default());
}

fn add_node(source: &mut Source, place: KnownPath<'_>, node: &Node<'_>) -> Result<(), pulsar::Error> {
    let created = node.created.time;
    let is_global = place.tree == TreeKind::Configuration;
    match (place.meaning, &mut source.configuration, &mut source.managed_ledgers, &mut source.ledgers) {
        (NodeMeaning::TopicPolicies { domain, topic }, Some(tree), ..) if is_global => {
            add_policies(&mut tree.global_policies, domain, topic, node.data)
        }
        (NodeMeaning::TopicPolicies { domain, topic }, _, Some(tree), _) if !is_global => {
            add_policies(&mut tree.local_policies, domain, topic, node.data)
        }
        (NodeMeaning::Namespace(name), Some(tree), ..) => drop(tree.namespaces.insert(name.to_owned(), created)),
        (NodeMeaning::PartitionedTopic(topic), Some(tree), ..) if topic.encoded_name == CHANGE_EVENTS => {
            tree.partitions.insert(topic.namespace.to_owned(), partition_count(node.data)?);
        }
        (NodeMeaning::LocalPolicies(name), _, Some(tree), _) => drop(tree.served_namespaces.insert(name.to_owned())),
        (NodeMeaning::ManagedLedger(topic), _, Some(tree), _) => {
            let listing =
                Listing { ledgers: storage::managed_ledger(node.data)?, created: Some(created), ..Listing::default() };
            tree.listings.extend(topic.log().zip(Some(listing)));
        }
        (NodeMeaning::CompactionCursor(topic), _, Some(tree), _) => {
            if let Some(listing) = topic.log().and_then(|log| tree.listings.get_mut(&log)) {
                listing.cursor = storage::cursor_node(node.data)?;
            }
        }
        (NodeMeaning::SchemaLocator(log), _, Some(tree), _) => {
            tree.schemas.entry(log.namespace).or_default().extend(storage::schema_locator(node.data)?);
        }
        (NodeMeaning::InstanceId, .., Some(tree)) => {
            tree.cluster = Some(String::from_utf8_lossy(node.data).into_owned())
        }
        (NodeMeaning::IdGenerator, .., Some(tree)) => {
            tree.highest_issued = tree.highest_issued.max(Some(i64::from(node.children_created) - 1));
        }
        (NodeMeaning::Ledger(id), .., Some(tree)) => {
            // A node in one of the text formats before BookKeeper 4.10 still shows that its ledger exists.
            let ledger = Ledger { created: Some(created), ..Ledger::from_node(node.data).unwrap_or_default() };
            if tags::owner(&ledger).is_some() || !tags::has_owner(&ledger) {
                tree.by_id.insert(id, ledger);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The node holds a `PartitionedTopicMetadata` as JSON. Brokers take an empty one for no partitions.
fn partition_count(node: &[u8]) -> Result<u32, pulsar::Error> {
    if node.is_empty() {
        return Ok(0);
    }
    let json: Option<serde_json::Value> = serde_json::from_slice(node).ok();
    let count = json.and_then(|json| json["partitions"].as_u64()).ok_or(pulsar::Error::Malformed("partition count"))?;
    pulsar::within(limits::PARTITIONS as usize, "partition count", count).map(|count| count as u32)
}

/// The root of each tree that belongs to the cluster that is meant.
pub(super) struct Roots<'a>(BTreeMap<TreeKind, &'a str>);

impl<'a> Roots<'a> {
    fn contains(&self, tree: TreeKind, root: &str) -> bool {
        self.of(tree) == Some(root)
    }

    pub(super) fn of(&self, tree: TreeKind) -> Option<&'a str> {
        self.0.get(&tree).copied()
    }

    pub(super) fn choose(nodes: &[(&str, KnownPath<'a>, &Node<'_>)], cluster: Option<&str>) -> Result<Self, Error> {
        let roots_where = |has: &dyn Fn(&KnownPath<'a>, &Node<'_>) -> bool| -> BTreeSet<&'a str> {
            nodes.iter().filter(|(_, place, node)| has(place, node)).map(|(_, place, _)| place.root).collect()
        };
        let only = |roots: &BTreeSet<&'a str>| roots.first().copied().filter(|_| roots.len() == 1);
        let chroots = roots_where(&|place, _| match place.meaning {
            NodeMeaning::ManagedLedger(_) | NodeMeaning::TopicFolder => true,
            NodeMeaning::TopicPolicies { .. } => place.tree == TreeKind::ManagedLedgers,
            _ => false,
        });
        // The deepest chroot with topics that a root lies in.
        let home = |root: &str| {
            let holds =
                |chroot: &&str| root.strip_prefix(*chroot).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            chroots.iter().copied().rfind(holds)
        };

        let of_bookies = roots_where(&|place, node| {
            place.meaning == NodeMeaning::InstanceId && Some(node.data) == cluster.map(str::as_bytes)
        });
        let chroot = only(&chroots).or_else(|| home(only(&of_bookies)?));
        if chroot.is_none() && of_bookies.is_empty() && !chroots.is_empty() {
            let names: Vec<_> = chroots.iter().map(|chroot| format!("{chroot}/")).collect();
            return Err(Error::SeveralClusters(names.join(", ")));
        }
        // Of several trees of one kind, that in the cluster's chroot counts, or else one that is in no other cluster's.
        let pick = |tree: TreeKind| {
            let all = roots_where(&|place, _| place.tree == tree);
            let at_home = |wanted: Option<&str>| all.iter().copied().filter(|root| home(root) == wanted).collect();
            only(&at_home(chroot)).or_else(|| only(&at_home(None)))
        };
        let chosen = [
            (TreeKind::Configuration, pick(TreeKind::Configuration)),
            (TreeKind::ManagedLedgers, chroot),
            (TreeKind::Ledgers, of_bookies.first().copied().or_else(|| pick(TreeKind::Ledgers))),
        ];
        Ok(Roots(chosen.into_iter().filter_map(|(tree, root)| Some((tree, root?))).collect()))
    }
}
