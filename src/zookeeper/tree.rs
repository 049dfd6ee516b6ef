//! Rebuilds the nodes from one server's files, and says whether the files tell an unbroken story.

use std::collections::BTreeMap;

use super::log::{Transaction, Transactions};
use super::{Error, File, LiveNode, Moment, Node, NodeChange, Operation, continuity, snapshot};

/// Why changes to the nodes may be missing.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Discontinuity {
    NoLogAfterSnapshot,
    /// The named log does not end in preallocated zeros.
    Cut(String),
    /// The named log starts a new epoch, and builds on changes that no earlier file has.
    LostBeforeElection(String),
}

/// Sees every change in order. A large cluster has millions of nodes, so it also chooses those to keep.
pub trait Observer<'a>: Default {
    /// For a node that is being created, the answer says whether to keep it.
    fn observe(&mut self, change: &NodeChange<'a>) -> bool;
}

#[derive(Debug, Default)]
pub struct DataTree<'a, O> {
    pub nodes: BTreeMap<&'a str, Node<'a>>,
    pub observer: O,
    pub last_zxid: i64,
    /// The observer has seen every change since this time, in milliseconds since 1970.
    pub replayed_since: i64,
    pub broken: Option<Discontinuity>,
    pub damaged_snapshots: Vec<&'a str>,
}

impl<'a, O: Observer<'a>> DataTree<'a, O> {
    pub fn load(snapshots: &[File<'a>], logs: &[File<'a>]) -> Result<Self, Error> {
        let (mut snapshots, mut logs) = (snapshots.to_vec(), logs.to_vec());
        snapshots.sort_by_key(|file| std::cmp::Reverse(file.first_zxid));
        logs.sort_by_key(|file| file.first_zxid);

        let mut tree = Self::default();
        let snapshot = snapshots.iter().find(|file| tree.take_snapshot(file));
        if let (None, Some(damaged), true) = (snapshot, snapshots.first(), logs.is_empty()) {
            return Err(Error::NoSoundSnapshot(damaged.name.to_owned()));
        }
        let logs = &logs[logs.iter().rposition(|file| file.first_zxid <= tree.last_zxid).unwrap_or(0)..];
        let has_election = tree.replay(logs)?;
        if let Some(newest) = snapshots.first().filter(|newest| newest.first_zxid > tree.last_zxid) {
            return Err(Error::Gap { file: newest.name.to_owned(), from: tree.last_zxid + 1, to: newest.first_zxid });
        }
        if has_election && tree.broken.is_none() {
            tree.broken =
                continuity::first_misfit(snapshot, logs).map(|file| Discontinuity::LostBeforeElection(file.into()));
        }
        Ok(tree)
    }

    /// The nodes of a running server are like those of a snapshot that lacks no change.
    pub fn of_live_nodes(nodes: &'a [LiveNode]) -> Self {
        let mut tree = Self { replayed_since: i64::MAX, ..Self::default() };
        for &LiveNode { ref path, ref data, created, changed, children_created } in nodes {
            let node = Node { data, created, children_created, version: 0 };
            tree.apply(NodeChange {
                path,
                change: Operation::Create { node, parent_children_created: 0 },
                at: changed,
            });
            tree.last_zxid = tree.last_zxid.max(changed.zxid);
        }
        tree
    }

    /// Leaves the tree empty, and says so, if the snapshot is damaged.
    fn take_snapshot(&mut self, file: &File<'a>) -> bool {
        let is_sound = snapshot::read(file.bytes, |change| self.apply(change)).is_some();
        if is_sound {
            self.last_zxid = file.first_zxid;
        } else {
            self.nodes.clear();
            self.observer = O::default();
            self.damaged_snapshots.push(file.name);
        }
        is_sound
    }

    /// Says whether a new epoch began on the way.
    fn replay(&mut self, logs: &[File<'a>]) -> Result<bool, Error> {
        let snapshot_zxid = self.last_zxid;
        let newest_in_snapshot = self.nodes.values().map(|node| node.created.time).max().unwrap_or(0);
        self.replayed_since = if snapshot_zxid == 0 { i64::MIN } else { i64::MAX };
        self.broken = Some(Discontinuity::NoLogAfterSnapshot);
        let (mut has_election, mut cut_before_election) = (false, None);
        for file in logs {
            let mut transactions = Transactions::new(file.bytes);
            for transaction in &mut transactions {
                let Transaction { at, changes } =
                    transaction.map_err(|offset| Error::Damaged { file: file.name.to_owned(), offset })?;
                if at.zxid <= self.last_zxid {
                    continue;
                }
                if at.starts_an_epoch_after(self.last_zxid) {
                    // Ids start again, so they cannot show that the previous log has lost its end.
                    has_election = true;
                    cut_before_election =
                        cut_before_election.or(self.broken.take_if(|it| matches!(it, Discontinuity::Cut(_))));
                } else if at.zxid - 1 != self.last_zxid {
                    return Err(Error::Gap { file: file.name.to_owned(), from: self.last_zxid + 1, to: at.zxid - 1 });
                }
                changes.into_iter().for_each(|change| self.apply(change));
                self.replayed_since = self.replayed_since.min(at.time.max(newest_in_snapshot));
                self.last_zxid = at.zxid;
                self.broken = None;
            }
            if self.last_zxid > snapshot_zxid || file.first_zxid >= snapshot_zxid {
                self.broken = transactions.was_cut().then(|| Discontinuity::Cut(file.name.to_owned()));
            }
        }
        self.broken = cut_before_election.or(self.broken.take());
        Ok(has_election)
    }

    /// A snapshot is written while changes go on, and may already hold later ones. So no change checks what it finds.
    fn apply(&mut self, node_change: NodeChange<'a>) {
        let (keeps, path) = (self.observer.observe(&node_change), node_change.path);
        match node_change.change {
            Operation::Create { node, parent_children_created } => {
                if let Some(parent) = path.rsplit_once('/').and_then(|(parent, _)| self.nodes.get_mut(parent)) {
                    parent.children_created = parent.children_created.max(parent_children_created);
                }
                if keeps {
                    self.nodes.insert(path, node);
                }
            }
            Operation::Set { data, .. } => self.nodes.get_mut(path).into_iter().for_each(|node| node.data = data),
            Operation::Delete => drop(self.nodes.remove(path)),
        }
    }

    /// A time that `moment` was not before. A snapshot has no time for a change to a list of children, but the change
    /// came after the creation of every node with a lower transaction id.
    pub fn earliest_time(&self, moment: Moment) -> i64 {
        let earlier = self.nodes.values().filter(|node| (1..=moment.zxid).contains(&node.created.zxid));
        earlier.map(|node| node.created.time).fold(moment.time, i64::max)
    }
}
