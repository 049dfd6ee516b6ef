//! What was read of a cluster's layout, and how far it can be trusted.

use serde::Serialize;

use super::error::Error;
use crate::changelog::Verdict;
use crate::layout::Layout;
use crate::metadata::scope;
use crate::source::{self, Dataset, Inputs};

/// What was read of a cluster's layout: its tenants, namespaces, topics, schemas and subscriptions.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LayoutReport {
    /// Whether all of it is there.
    pub verdict: Verdict,
    /// Why it is `incomplete`.
    pub gaps: Vec<String>,
    /// Why it is `unproven`.
    pub doubts: Vec<String>,
    /// How many tenants it has.
    pub tenants: usize,
    /// How many namespaces.
    pub namespaces: usize,
    /// How many topics. One with partitions counts once.
    pub topics: usize,
}

impl LayoutReport {
    pub(crate) fn of(layout: &Layout) -> Self {
        LayoutReport {
            verdict: layout.verdict(),
            gaps: layout.all_gaps(),
            doubts: layout.doubts.clone(),
            tenants: layout.tenants.len(),
            namespaces: layout.namespaces.len(),
            topics: layout.namespaces.values().map(|namespace| namespace.topics.len()).sum(),
        }
    }

    /// Fails on a verdict that `inputs` do not accept.
    pub(crate) fn require_usable(&self, inputs: &Inputs) -> Result<(), Error> {
        match (self.gaps.first(), self.doubts.first()) {
            (Some(gap), _) if !inputs.salvage => Err(Error::Layout { verdict: self.verdict, reason: gap.clone() }),
            (_, Some(doubt)) if inputs.require_complete => {
                Err(Error::Layout { verdict: self.verdict, reason: doubt.clone() })
            }
            _ => Ok(()),
        }
    }
}

/// Takes the layout of the selected namespaces out of a dataset that was loaded with one.
pub fn take_layout(dataset: &mut Dataset, inputs: &Inputs) -> Result<Layout, Error> {
    let layout = dataset.layout.take().ok_or(Error::Unsuitable(
        "the inputs have no layout. It comes from an admin URL, from ZooKeeper with the configuration store, as zk: or \
         as files, or from a bundle that was made of those: ledgerlift export INPUT... --with-layout -o cluster.bundle",
    ))?;
    let names = || layout.namespaces.keys().map(String::as_str);
    let is_excluded = |pattern: &&String| !scope::is_glob(pattern) && !inputs.selects(pattern);
    let is_absent = |pattern: &&String| !names().any(|name| scope::matches(pattern, name));
    match inputs.namespaces.iter().filter(|pattern| !is_excluded(pattern)).find(is_absent) {
        Some(absent) => Err(source::Error::NoSuchNamespace { namespace: absent.clone(), hint: String::new() }.into()),
        None => Ok(layout),
    }
}
