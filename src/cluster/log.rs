//! One namespace's log, as a broker delivered it just now.

use crate::broker::{self, Cluster};
use crate::changelog::Assessment;
use crate::pipeline::{Folded, Validation};
use crate::policy::schema::Schema;
use crate::pulsar::names::routing_hash;
use crate::source::{Dataset, Inputs, Namespace, live};
use crate::state::State;

pub struct ClusterLog {
    pub name: String,
    /// Without its entries, which are in `dataset`.
    pub delivered: broker::DeliveredLog,
    pub dataset: Dataset,
    /// A selection of all topics, for the fold to borrow.
    everything: Inputs,
}

/// The policies that a [`ClusterLog`] holds.
pub struct ClusterState<'a> {
    pub cluster_log: &'a ClusterLog,
    pub state: State<'a>,
    pub assessment: Assessment,
}

impl ClusterLog {
    pub fn read(cluster: &Cluster, namespace: &str) -> Result<Self, broker::Error> {
        let mut log = cluster.read_log(namespace)?;
        let mut dataset = Dataset::default();
        dataset.namespaces.push(Namespace::from_live_read(live::take_live_read(namespace, &mut log), cluster.url()));
        Ok(ClusterLog { name: namespace.to_owned(), delivered: log, dataset, everything: Inputs::default() })
    }

    pub fn fold(&self) -> ClusterState<'_> {
        let folded = Folded::new(&self.dataset, &self.everything, Validation::Live, &()).namespaces.pop();
        let (state, assessment) = folded.map(|folded| (folded.state, folded.assessment)).unwrap_or_default();
        ClusterState { cluster_log: self, state, assessment }
    }

    /// The stored schema that a new producer's or reader's schema is checked against.
    pub fn latest_schema(&self) -> Option<Schema> {
        Schema::parse(self.delivered.schemas.values().next_back()?).ok()
    }
}

/// Where brokers put that key, among `width` partitions.
pub fn partition_of(key: &str, width: usize) -> usize {
    routing_hash(key) as usize % width.max(1)
}
