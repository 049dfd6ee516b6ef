//! Notices a lost log before an election, which transaction ids cannot show, as each epoch counts from 1.
//!
//! Each transaction states the counter that it leaves behind: a node's version, or its parent's number of creations.
//! A counter that jumps, or a change to a node that does not exist, shows that changes are missing.

use std::collections::HashMap;

use super::log::Transactions;
use super::{File, NodeChange, Operation, snapshot};

#[derive(Clone, Copy)]
struct Counters {
    version: i32,
    children_created: i32,
}

/// Of every node, by path.
#[derive(Default)]
struct Nodes<'a>(HashMap<&'a str, Counters>);

impl<'a> Nodes<'a> {
    /// Applies the change, and says whether it follows from those before it.
    fn apply(&mut self, NodeChange { path, change, .. }: NodeChange<'a>) -> bool {
        let step = |counter: &mut i32, new: i32| {
            let follows = new <= counter.saturating_add(1);
            *counter = new.max(*counter);
            follows
        };
        match change {
            Operation::Create { node, parent_children_created } => {
                self.0.insert(path, Counters { version: node.version, children_created: node.children_created });
                let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
                // Without a snapshot the root is not among the nodes, as no transaction creates it.
                let counters = self.0.get_mut(parent);
                counters.map_or(parent.is_empty(), |parent| step(&mut parent.children_created, parent_children_created))
            }
            // A reconfiguration sets a built-in node, with the version -1.
            Operation::Set { version, .. } => {
                self.0.get_mut(path).map_or(version < 0, |node| step(&mut node.version, version))
            }
            Operation::Delete => self.0.remove(path).is_some(),
        }
    }
}

/// The log of the first epoch after the snapshot's in which a change does not follow from those before it.
pub(super) fn first_misfit<'a>(snapshot: Option<&File<'a>>, logs: &[File<'a>]) -> Option<&'a str> {
    let mut nodes = Nodes::default();
    if let Some(file) = snapshot {
        snapshot::read(file.bytes, |change| _ = nodes.apply(change));
    }
    let (mut last_zxid, mut epoch_starts_in) = (snapshot.map_or(0, |file| file.first_zxid), None);
    for file in logs {
        for transaction in Transactions::new(file.bytes).map_while(Result::ok) {
            if transaction.at.zxid <= last_zxid {
                continue;
            }
            if transaction.at.starts_an_epoch_after(last_zxid) {
                epoch_starts_in = Some(file.name);
            }
            last_zxid = transaction.at.zxid;
            // In the snapshot's own epoch misfits are normal, as it may already hold later changes.
            let misfits = transaction.changes.into_iter().filter(|change| !nodes.apply(*change)).count();
            if misfits > 0 && epoch_starts_in.is_some() {
                return epoch_starts_in;
            }
        }
    }
    None
}
