//! Whole subtrees of one ZooKeeper server's files, for a job that needs more than a [`super::Source`] keeps.

use std::collections::BTreeMap;

use super::paths::{self, NodeMeaning, TreeKind};
use super::zookeeper::{Error, Roots};
use crate::zookeeper::{DataTree, File, NodeChange, Observer};

/// One server's nodes, without BookKeeper's ledgers.
pub struct PulsarNodes<'a> {
    tree: DataTree<'a, LastChanges<'a>>,
    configuration_root: Option<&'a str>,
    cluster_root: Option<&'a str>,
}

/// Where a server has one of the two stores that a cluster uses.
pub struct StoreCopy<'a, 'n> {
    nodes: &'n PulsarNodes<'a>,
    root: &'a str,
    /// The store was still being changed at this time, in milliseconds since 1970.
    pub in_use_at: i64,
    pub last_zxid: i64,
    pub is_broken: bool,
}

/// The time of each tree's last change, by its kind and root.
#[derive(Default)]
struct LastChanges<'a>(BTreeMap<(TreeKind, &'a str), i64>);

impl<'a> Observer<'a> for LastChanges<'a> {
    fn observe(&mut self, change: &NodeChange<'a>) -> bool {
        let Some(known) = paths::interpret(change.path) else { return true };
        let last = self.0.entry((known.tree, known.root)).or_default();
        *last = change.at.time.max(*last);
        !matches!(known.meaning, NodeMeaning::Ledger(_))
    }
}

impl<'a> PulsarNodes<'a> {
    /// `cluster` is the bookies' instance id, which picks one of several clusters that share the ensemble.
    pub fn load(snapshots: &[File<'a>], logs: &[File<'a>], cluster: Option<&str>) -> Result<Self, Error> {
        let tree = DataTree::<LastChanges<'a>>::load(snapshots, logs)?;
        let known = tree.nodes.iter().filter_map(|(path, node)| Some((*path, paths::interpret(path)?, node)));
        let telling = known.filter(|(path, known, _)| match known.meaning {
            NodeMeaning::TopicFolder => !path.ends_with("/managed-ledgers"),
            NodeMeaning::Namespace(_) | NodeMeaning::InstanceId => true,
            _ => false,
        });
        let roots = Roots::choose(&telling.collect::<Vec<_>>(), cluster)?;
        let configuration_root = roots.of(TreeKind::Configuration);
        let without_topics = |root: &&str| tree.nodes.contains_key(format!("{root}/managed-ledgers").as_str());
        let cluster_root = roots.of(TreeKind::ManagedLedgers).or(configuration_root.filter(without_topics));
        Ok(PulsarNodes { tree, configuration_root, cluster_root })
    }

    pub fn configuration_store(&self) -> Option<StoreCopy<'a, '_>> {
        Some(self.copy(TreeKind::Configuration, self.configuration_root?))
    }

    pub fn cluster_store(&self) -> Option<StoreCopy<'a, '_>> {
        Some(self.copy(TreeKind::ManagedLedgers, self.cluster_root?))
    }

    fn copy(&self, kind: TreeKind, root: &'a str) -> StoreCopy<'a, '_> {
        let in_use_at = self.tree.observer.0.get(&(kind, root)).copied().unwrap_or_default();
        StoreCopy {
            nodes: self,
            root,
            in_use_at,
            last_zxid: self.tree.last_zxid,
            is_broken: self.tree.broken.is_some(),
        }
    }
}

impl<'a> StoreCopy<'a, '_> {
    /// The data of the nodes in these subtrees, each with its path below the chroot.
    pub fn subtrees(&self, tops: &[&str]) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let is_below =
            |path: &str, top: &str| path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let all =
            self.nodes.tree.nodes.iter().filter_map(|(path, node)| Some((path.strip_prefix(self.root)?, node.data)));
        all.filter(move |(path, _)| tops.iter().any(|top| is_below(path, top)))
    }
}
