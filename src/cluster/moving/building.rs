//! Carries a plan out. A refusal is noted and holds nothing else up; only the loss of the cluster ends the work.
//!
//! The order is tenants, open namespaces, schemas, topic policies, topics with their subscriptions, and last the
//! policies that close each namespace. So a topic has its own policies from its first ledger on.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::plan::{LayoutPlan, NamespaceAction, NamespaceWork, TopicAction, TopicWork};
use super::policy_changes::PolicyWriter;
use super::preparation::Prepared;
use super::stages::{self, Contents};
use crate::broker::{Error, Served, policy_routes};
use crate::cluster::replay::preflight::Checked;
use crate::cluster::{Problem, TargetCluster};
use crate::layout::tenant_of;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::{CHANGE_EVENTS, LogName, Topic, partition_name};

const POLL: Duration = Duration::from_millis(200);
/// A broker that takes up no event of a log for this long is taken not to follow it.
const STANDSTILL: Duration = Duration::from_secs(5);

pub struct LayoutWriter<'a> {
    brokers: &'a TargetCluster,
    prepared: &'a Prepared,
    /// The namespaces whose topic policies go through the admin API, which takes them only for a topic that exists.
    without_logs: &'a BTreeSet<String>,
    progress: &'a dyn Progress,
    refusals: Mutex<Vec<Problem>>,
}

/// A topic's work, with its namespace.
type PlacedTopic<'a> = (&'a str, &'a TopicWork<'a>);

impl<'a> LayoutWriter<'a> {
    pub fn new(
        brokers: &'a TargetCluster,
        prepared: &'a Prepared,
        without_logs: &'a BTreeSet<String>,
        progress: &'a dyn Progress,
    ) -> Self {
        LayoutWriter { brokers, prepared, without_logs, progress, refusals: Mutex::default() }
    }

    pub fn into_refusals(self) -> Vec<Problem> {
        let mut refusals = self.refusals.into_inner().unwrap_or_else(PoisonError::into_inner);
        refusals.sort_by(|a, b| a.problem.cmp(&b.problem));
        refusals
    }

    /// Says whether the call succeeded.
    fn note(&self, name: impl FnOnce() -> String, result: Result<(), Error>) -> Result<bool, Error> {
        match result {
            Ok(()) => Ok(true),
            Err(error) if self.brokers.cluster.is_cluster_wide(&error) => Err(error),
            Err(error) => {
                // Only a broker's answer says what it was about.
                let words = match error {
                    Error::Status { .. } | Error::Denied { .. } => error.to_string(),
                    _ => format!("{}: {error}", name()),
                };
                let problem = Problem::new("refused", words, "mend the cause, and run the same command again");
                self.refusals.lock().unwrap_or_else(PoisonError::into_inner).push(problem);
                Ok(false)
            }
        }
    }

    /// Does `work` for several items at a time, and says for each whether it succeeded.
    fn each<T: Sync>(
        &self,
        stage: &str,
        items: &[T],
        name: impl Fn(&T) -> String + Sync + Send,
        work: impl Fn(&T) -> Result<(), Error> + Sync + Send,
    ) -> Result<Vec<bool>, Error> {
        self.progress.begin(stage, items.len() as u64, Unit::Items);
        self.brokers.cluster.for_each(items, |item| {
            let has_succeeded = self.note(|| name(item), work(item));
            self.progress.advance(1);
            has_succeeded
        })
    }

    fn policy_writer<'w>(&'w self, work: &'w NamespaceWork<'_>) -> PolicyWriter<'w> {
        PolicyWriter {
            cluster: &self.brokers.cluster,
            view: &self.prepared.view,
            namespace: work.name,
            desired: &work.desired.policies,
        }
    }

    fn contents(&self, work: &NamespaceWork<'_>) -> Contents {
        if work.takes_histories {
            Contents::SchemaHistories
        } else if work.topics.is_empty()
            && work.schemas.is_empty()
            && !self.prepared.traits.namespaces.contains(work.name)
        {
            Contents::Nothing
        } else {
            Contents::Topics
        }
    }

    /// Makes the tenants and opens the namespaces. Those that fail are taken out of the plan, and their names given.
    pub fn open_namespaces(&self, plan: &mut LayoutPlan<'_>) -> Result<BTreeSet<String>, Error> {
        let cluster = &self.brokers.cluster;
        let made = self.each(
            "creating tenants",
            &plan.tenants,
            |work| work.name.into(),
            |work| match work.exists {
                true => cluster.update_tenant(work.name, &work.tenant),
                false => cluster.create_tenant(work.name, &work.tenant),
            },
        )?;
        let missing = plan.tenants.iter().zip(made).filter(|(work, is_made)| !is_made && !work.exists);
        let missing: BTreeSet<_> = missing.map(|(work, _)| work.name).collect();
        let without_tenant = plan.namespaces.extract_if(.., |work| missing.contains(tenant_of(work.name)));
        let mut failed: BTreeSet<_> = without_tenant.map(|work| work.name.to_owned()).collect();

        let opened = self.each(
            "creating namespaces",
            &plan.namespaces,
            |work| work.name.into(),
            |work| match work.action {
                NamespaceAction::Create => self.policy_writer(work).create(self.contents(work)),
                NamespaceAction::Finish => self.policy_writer(work).open(self.contents(work)),
                NamespaceAction::Overwrite | NamespaceAction::Leave | NamespaceAction::Same => Ok(()),
            },
        )?;
        let closed = plan.namespaces.iter().zip(opened).filter(|(_, is_open)| !is_open);
        failed.extend(closed.map(|(work, _)| work.name.to_owned()));
        plan.namespaces.retain(|work| !failed.contains(work.name));
        Ok(failed)
    }

    /// Comes before the topic policies, since those can have a strategy of their own.
    pub fn add_schemas(&self, plan: &LayoutPlan<'_>) -> Result<(), Error> {
        let histories: Vec<_> =
            plan.namespaces.iter().flat_map(|work| work.schemas.iter().map(|history| (work.name, history))).collect();
        self.each(
            "adding schemas",
            &histories,
            |(namespace, (topic, _))| format!("{namespace}/{topic}"),
            |(namespace, (topic, versions))| {
                versions.iter().try_for_each(|definition| self.brokers.cluster.add_schema(namespace, topic, definition))
            },
        )?;
        Ok(())
    }

    fn can_stall(&self) -> bool {
        self.brokers.target.release.stalls_on_idle_subscriptions()
    }

    /// Whether the topic is made ahead of its policies, because they need it or could keep it from being made.
    fn goes_ahead(&self, (namespace, work): PlacedTopic<'_>) -> bool {
        let traits = self.prepared.traits.by_topic.get(&work.name.full_name(namespace));
        self.without_logs.contains(namespace) || traits.is_some_and(|traits| traits.may_refuse)
    }

    pub fn create_topics_ahead_of_policies(&self, plan: &LayoutPlan<'_>) -> Result<(), Error> {
        let topics: Vec<_> = all_topics(plan).filter(|topic| self.goes_ahead(*topic)).collect();
        self.each("creating topics", &topics, full_name, |topic| {
            self.create_topic(*topic)?;
            if self.can_stall() { Ok(()) } else { self.subscribe(*topic) }
        })?;
        Ok(())
    }

    /// A broker that can stall must have applied the `published` events before any topic gets a subscription.
    pub fn await_policies(&self, plan: &LayoutPlan<'_>, published: &Checked, patience: Duration) -> Result<(), Error> {
        let written: Vec<_> =
            published.plans.iter().filter(|plan| self.can_stall() && !plan.updates.is_empty()).collect();
        let present = &self.prepared.present.namespaces;
        let is_unused = |work: &&NamespaceWork<'_>| {
            present.get(work.name).is_none_or(|found| found.topics.is_empty() || stages::is_unfinished(&found.policies))
        };
        let unused: BTreeSet<_> = plan.namespaces.iter().filter(is_unused).map(|work| work.name).collect();
        let deadline = Instant::now() + patience;
        self.each(
            "waiting for the brokers to apply the policies",
            &written,
            |plan| plan.summary.namespace.clone(),
            |plan| {
                let namespace = plan.summary.namespace.as_str();
                let logs = published.logs.get(namespace).map_or(&[][..], Vec::as_slice);
                // A broker that has an idle subscription from an earlier run reads a log as it loads it, and no further.
                if !self.is_followed(logs, deadline)? && unused.contains(namespace) {
                    self.brokers.cluster.unload(namespace)?;
                    self.await_cache(namespace, deadline)?;
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    fn await_cache(&self, namespace: &str, deadline: Instant) -> Result<(), Error> {
        let (cluster, log) = (&self.brokers.cluster, Topic { domain: "persistent", namespace, local: CHANGE_EVENTS });
        cluster.load(namespace)?;
        while matches!(policy_routes::probe(cluster, log)?, Served::NotReady(_)) && Instant::now() < deadline {
            cluster.retry_policy().sleep(POLL)?;
        }
        Ok(())
    }

    /// Waits while the brokers get on with these logs, and says whether they have reached the end.
    fn is_followed(&self, logs: &[LogName], deadline: Instant) -> Result<bool, Error> {
        let cluster = &self.brokers.cluster;
        let (mut last, mut moved_at) = (Vec::new(), Instant::now());
        loop {
            let lagging = logs.iter().map(|log| cluster.lagging_readers(log)).collect::<Result<Vec<_>, _>>()?.concat();
            if lagging.is_empty() {
                return Ok(true);
            } else if lagging != last {
                (last, moved_at) = (lagging, Instant::now());
            } else if moved_at.elapsed() > STANDSTILL || Instant::now() > deadline {
                return Ok(false);
            }
            cluster.retry_policy().sleep(POLL)?;
        }
    }

    pub fn create_other_topics(&self, plan: &LayoutPlan<'_>) -> Result<(), Error> {
        let topics: Vec<_> = all_topics(plan).filter(|topic| self.can_stall() || !self.goes_ahead(*topic)).collect();
        self.each("creating topics", &topics, full_name, |topic| {
            if !self.goes_ahead(*topic) {
                self.create_topic(*topic)?;
            }
            self.subscribe(*topic)
        })?;
        Ok(())
    }

    fn create_topic(&self, (namespace, work): PlacedTopic<'_>) -> Result<(), Error> {
        let (cluster, partitions) = (&self.brokers.cluster, work.desired.partitions);
        match work.action {
            TopicAction::Create => cluster.create_topic(namespace, work.name, partitions),
            TopicAction::AddPartitions => cluster.add_partitions(namespace, work.name, partitions),
            TopicAction::CompletePartitions => cluster.complete_partitions(namespace, &work.name.name),
            TopicAction::Keep => Ok(()),
        }
    }

    fn subscribe(&self, (namespace, work): PlacedTopic<'_>) -> Result<(), Error> {
        let cluster = &self.brokers.cluster;
        for (subscription, partition) in &work.subscriptions {
            let local = partition_name(&work.name.name, *partition);
            let created = cluster.create_subscription(namespace, &local, subscription);
            self.note(|| work.name.full_name(namespace), created)?;
        }
        Ok(())
    }

    pub fn close_namespaces(&self, plan: &LayoutPlan<'_>) -> Result<(), Error> {
        let written: Vec<_> = plan.namespaces.iter().filter(|work| work.action.sets_policies()).collect();
        self.each(
            "setting namespace policies",
            &written,
            |work| work.name.into(),
            |work| {
                self.policy_writer(work)
                    .close()?
                    .into_iter()
                    .try_for_each(|refusal| self.note(|| work.name.into(), Err(refusal)).map(drop))
            },
        )?;
        Ok(())
    }
}

fn all_topics<'a>(plan: &'a LayoutPlan<'a>) -> impl Iterator<Item = PlacedTopic<'a>> {
    plan.namespaces.iter().flat_map(|work| work.topics.iter().map(|topic| (work.name, topic)))
}

fn full_name((namespace, work): &PlacedTopic<'_>) -> String {
    work.name.full_name(namespace)
}
