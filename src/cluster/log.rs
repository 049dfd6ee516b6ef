//! One namespace's log, as a broker delivered it just now. For a namespace without one, the admin API's answers stand in.

use std::sync::Arc;

use super::sift::{Sieve, Sifted};
use crate::broker::{self, Cluster};
use crate::changelog::Assessment;
use crate::pipeline::{Folded, Validation};
use crate::policy::convert::Target;
use crate::policy::release::Release;
use crate::policy::schema::Schema;
use crate::pulsar::names::routing_hash;
use crate::source::policy_service::Expected;
use crate::source::{Backend, Dataset, Inputs, LoadedNamespace, PolicyService, live};
use crate::state::State;

pub struct ClusterLog {
    pub name: String,
    pub backend: Backend,
    /// Without its entries, which are in `dataset`.
    pub delivered: broker::DeliveredLog,
    /// Without the foreign messages, which are in `sifted`.
    pub dataset: Dataset,
    pub sifted: Sifted,
    /// A selection of all topics, for the fold to borrow.
    pub(super) everything: Inputs,
}

/// The policies that a [`ClusterLog`] holds.
pub struct ClusterState<'a> {
    pub cluster_log: &'a ClusterLog,
    pub state: State<'a>,
    pub assessment: Assessment,
}

impl ClusterLog {
    pub fn read(cluster: &Cluster, namespace: &str) -> Result<Self, broker::Error> {
        let own = Release::from_version(cluster.version()).and_then(Target::built_in).map(|target| target.schema);
        Ok(ClusterLog::of(namespace, cluster.read_log(namespace)?, own))
    }

    /// For a namespace that keeps its policies in no log. `schema` is the brokers' own.
    pub fn ask(
        cluster: &Cluster,
        service: &PolicyService,
        namespace: &str,
        schema: &Arc<Schema>,
        expected: &Expected,
    ) -> Result<Self, broker::Error> {
        let mut log = ClusterLog::of(namespace, broker::DeliveredLog::default(), None);
        let loaded =
            log.dataset.of_api_read(service.read(cluster, namespace, schema, expected)?, schema, "the live cluster");
        log.backend = loaded.backend().unwrap_or(Backend::Other);
        log.dataset.namespaces = vec![loaded];
        Ok(log)
    }

    /// `own` is the schema that the cluster's brokers write.
    pub fn of(namespace: &str, mut delivered: broker::DeliveredLog, own: Option<Arc<Schema>>) -> Self {
        let mut sieve = Sieve::new(namespace, &delivered.schemas, own);
        delivered.partitions.iter_mut().for_each(|partition| sieve.sift(partition));
        let mut live_read = live::take_live_read(namespace, &mut delivered);
        live_read.schemas.append(&mut sieve.added);
        let mut dataset = Dataset::default();
        dataset.namespaces.push(LoadedNamespace::from_live_read(live_read, "the live cluster".to_owned()));
        let (name, everything) = (namespace.to_owned(), Inputs::default());
        ClusterLog { name, backend: Backend::Log, delivered, dataset, sifted: sieve.findings, everything }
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
