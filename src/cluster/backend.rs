//! Reads and writes a namespace's policies wherever its brokers keep them: in its log, or behind the admin API.

use super::TargetCluster;
use super::log::ClusterLog;
use super::replay::plan::NamespacePlan;
use super::sets::PolicySets;
use crate::Error;
use crate::broker::{self, DeliveredLog, Pace};
use crate::policy::event::Event;
use crate::pulsar::names::{LogName, Topic};
use crate::source::Backend;
use crate::source::policy_service::Expected;

impl TargetCluster {
    pub fn backend(&self, namespace: &str) -> Result<Backend, broker::Error> {
        match self.planned_namespaces.contains_key(namespace) {
            true => Ok(self.service.backend_of_new_namespace()),
            false => self.service.backend(&self.cluster, namespace),
        }
    }

    /// What the namespace has now. The admin API lists no subscription's rate, so it is also asked for those in
    /// `expected`. The inner error is the cluster's.
    pub fn read(&self, namespace: &str, expected: PolicySets<'_>) -> Result<Result<ClusterLog, broker::Error>, Error> {
        let backend = match self.backend(namespace) {
            Ok(backend) => backend,
            Err(error) => return Ok(Err(error)),
        };
        if self.planned_namespaces.contains_key(namespace) {
            return Ok(Ok(ClusterLog { backend, ..ClusterLog::of(namespace, DeliveredLog::default(), None) }));
        }
        if backend == Backend::Log {
            return Ok(ClusterLog::read(&self.cluster, namespace));
        }
        let decode = |event: &Event<'_>| {
            Ok(((event.topic_name().into_owned(), event.global), expected.policies(event.subject())?))
        };
        let expected = expected.events.iter().map(decode).collect::<Result<Expected, Error>>()?;
        Ok(ClusterLog::ask(&self.cluster, &self.service, namespace, &self.target.schema, &expected))
    }

    /// Carries out one namespace's plan. `logs` are its log's partitions, if it has one. Gives what the admin API
    /// refused, which holds up nothing else.
    pub fn write(
        &self,
        plan: &NamespacePlan,
        logs: &[LogName],
        pace: &(dyn Pace + Sync),
    ) -> Result<Vec<broker::Error>, Error> {
        if plan.summary.backend == Backend::Log {
            self.protect(logs)?;
            self.publish(logs, &plan.updates, pace)?;
            return Ok(Vec::new());
        }
        let mut earlier = Vec::from_iter(&plan.earlier);
        earlier.sort_by_key(|update| update.subject());
        let refusals = self.cluster.for_each(&plan.updates, |update| {
            let Some(topic) = Topic::parse(&update.topic) else { return Ok(Vec::new()) };
            let index = earlier.binary_search_by_key(&update.subject(), |update| update.subject()).ok();
            let before = index.map(|index| earlier[index].policies(&self.target)).transpose()?.unwrap_or_default();
            pace.admit(1)?;
            let refusals =
                self.cluster.change_policy_set((topic, update.global), &before, &update.policies(&self.target)?)?;
            pace.stored(1);
            Ok::<_, Error>(refusals)
        })?;
        Ok(refusals.concat())
    }
}
