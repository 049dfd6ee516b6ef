//! Asks the admin API whether it serves what single events of a log say.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::TargetCluster;
use super::log::ClusterState;
use crate::Error;
use crate::broker::policy_routes::{self, Answer};
use crate::policy::event::Event;
use crate::policy::meaning::FieldDifference;
use crate::policy::rules::SUBSCRIPTIONS;
use crate::pulsar::names::Topic;
use crate::source::{Dataset, Seen};

pub const POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_millis(500);

pub struct Asker<'a> {
    brokers: &'a TargetCluster,
    dataset: &'a Dataset,
    /// By topic and scope, the subscriptions that any event in the log gives a policy. No route lists those, so only
    /// asking for each shows that a removed one is no longer served.
    subscriptions: HashMap<(&'a [u8], bool), BTreeSet<String>>,
}

impl<'a> Asker<'a> {
    /// `events` are those of `present` that will be asked about.
    pub fn new(brokers: &'a TargetCluster, present: &ClusterState<'a>, events: &[Event<'a>]) -> Self {
        let dataset = &present.cluster_log.dataset;
        let may_have_removed = present.state.counts.superseded > 0 && brokers.target.schema.has_policy(SUBSCRIPTIONS);
        let subscriptions = if may_have_removed { named_subscriptions(dataset, events) } else { HashMap::new() };
        Asker { brokers, dataset, subscriptions }
    }

    /// About every policy.
    pub fn ask(&self, event: &Event<'a>) -> Result<Answer, Error> {
        self.ask_about(event, None)
    }

    /// While the broker catches up, one policy of one topic is enough to watch. Asking more would slow it down.
    pub fn await_event(&self, event: &Event<'a>, deadline: Instant) -> Result<(), Error> {
        let (mut watched, mut pause) = (None, POLL);
        while Instant::now() < deadline {
            match self.ask_about(event, watched.as_ref())? {
                Answer::Differs(fields) => watched = fields.into_iter().next(),
                Answer::NotReady(_) => {}
                Answer::Same | Answer::NoSuchTopic | Answer::NotOffered => break,
            }
            self.brokers.cluster.retry_policy().sleep(pause.min(deadline.saturating_duration_since(Instant::now())))?;
            pause = (pause * 2).min(LONGEST_POLL);
        }
        Ok(())
    }

    fn ask_about(&self, event: &Event<'a>, watched: Option<&FieldDifference>) -> Result<Answer, Error> {
        let (cluster, name) = (&self.brokers.cluster, event.topic_name());
        let stored = event.schema.map(|schema| self.dataset.schemas[schema].policies(event.payload));
        let (Some(topic), Some(stored)) = (Topic::parse(&name), stored) else { return Ok(Answer::NotOffered) };
        let mut stored = stored.map_err(|problem| Error::event(event, problem))?;
        if let Some(names) = self.subscriptions.get(&event.subject()).filter(|names| !names.is_empty()) {
            stored = with_subscriptions(stored, names);
        }
        Ok(match watched {
            Some(difference) => policy_routes::ask_again(cluster, topic, event.global, &stored, difference)?,
            None => policy_routes::ask(cluster, &self.brokers.target.schema, topic, event.global, &stored)?,
        })
    }
}

fn named_subscriptions<'a>(dataset: &'a Dataset, events: &[Event<'a>]) -> HashMap<(&'a [u8], bool), BTreeSet<String>> {
    let places: HashMap<_, _> = events.iter().map(Event::subject).zip(0..events.len()).collect();
    let mut names = vec![BTreeSet::new(); events.len()];
    dataset.for_each_event(|Seen { event, .. }| {
        let (Some(&place), Some(schema)) = (places.get(&event.subject()), event.schema) else { return };
        let policies = dataset.schemas[schema].sparse_policies(event.payload).unwrap_or_default();
        names[place].extend(policies[SUBSCRIPTIONS].as_object().into_iter().flat_map(|all| all.keys().cloned()));
    });
    events.iter().map(Event::subject).zip(names).collect()
}

/// The same policies, with an entry that sets nothing for each of these subscriptions that they lack.
fn with_subscriptions(policies: Value, names: &BTreeSet<String>) -> Value {
    let mut fields = if let Value::Object(fields) = policies { fields } else { Default::default() };
    let mut subscriptions = fields.get(SUBSCRIPTIONS).and_then(Value::as_object).cloned().unwrap_or_default();
    for name in names {
        subscriptions.entry(name).or_insert(json!({}));
    }
    fields.insert(SUBSCRIPTIONS.into(), subscriptions.into());
    fields.into()
}
