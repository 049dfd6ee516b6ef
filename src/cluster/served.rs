//! Whether the brokers serve what a log holds. A receipt does not mean applied, and a broker can stop following.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::TargetCluster;
use super::asking::{Asker, POLL};
use super::log::{ClusterState, partition_of};
use crate::Error;
use crate::broker::Served;
use crate::broker::policy_routes::{self, Answer};
use crate::policy::event::Event;
use crate::policy::meaning::FieldDifference;
use crate::pulsar::names::{CHANGE_EVENTS, Topic, split_partition};

/// Topics asked about in each namespace, beside each partition's last.
pub const SAMPLE: usize = 20;
/// Allowed for a busy broker to apply one event.
const TIME_TO_APPLY: Duration = Duration::from_millis(3);
const NUDGE_EVERY: Duration = Duration::from_secs(1);

/// How thoroughly, and for how long, the brokers are asked.
#[derive(Clone, Copy)]
pub struct Questioning {
    /// Every topic in place of a sample.
    pub all: bool,
    /// How long the brokers may lag, beside the time that this log takes to apply.
    pub wait: Duration,
    /// Whether an event may be published again, to wake a broker that is known to need it.
    pub may_nudge: bool,
}

impl Questioning {
    /// Also waits for that many events of other namespaces, which the same broker may be applying.
    pub fn after(self, events: usize) -> Self {
        Questioning { wait: self.wait + TIME_TO_APPLY * events.try_into().unwrap_or(u32::MAX), ..self }
    }
}

/// What the brokers answered about one namespace.
#[derive(Default)]
pub struct Answers<'a> {
    /// Topics for which a broker answered.
    pub asked: u64,
    /// Topics that have policies in the log, and do not exist.
    pub not_created: BTreeSet<&'a [u8]>,
    /// By topic and scope. The stored value is first, and the served one second.
    pub differing: BTreeMap<(&'a [u8], bool), Vec<FieldDifference>>,
    /// Why nothing is served.
    pub outage: Option<String>,
}

pub fn check<'a>(
    brokers: &TargetCluster,
    present: &ClusterState<'a>,
    questioning: Questioning,
) -> Result<Answers<'a>, Error> {
    let mut answers = Answers::default();
    if present.cluster_log.delivered.partitions.is_empty() {
        return Ok(answers);
    }
    let deadline = Instant::now() + questioning.after(present.state.counts.events as usize).wait;
    answers.outage = await_cache(brokers, present, questioning, deadline)?;
    if answers.outage.is_some() {
        return Ok(answers);
    }

    let askable = askable(brokers, present, &mut answers.not_created)?;
    let mut pending = choose(brokers, askable, present.cluster_log.delivered.width, questioning.all);
    let asker = Asker::new(brokers, present, &pending);
    while let Some(first) = pending.first() {
        asker.await_event(first, deadline)?;
        let is_final = Instant::now() >= deadline;
        let round = brokers.cluster.for_each(&pending, |event| asker.ask(event))?;
        for (event, answer) in std::mem::take(&mut pending).into_iter().zip(round) {
            match answer {
                Answer::Same => answers.asked += 1,
                Answer::NoSuchTopic => drop(answers.not_created.insert(event.topic)),
                Answer::NotOffered => {}
                _ if !is_final => pending.push(event),
                Answer::Differs(fields) => {
                    answers.asked += 1;
                    answers.differing.insert(event.subject(), fields);
                }
                Answer::NotReady(reason) => answers.outage = Some(not_loaded(&reason)),
            }
        }
    }
    Ok(answers)
}

fn not_loaded(reason: &str) -> String {
    format!("the broker has not loaded the namespace's policies: {reason}")
}

/// Waits until the broker answers questions about policies, or says why it does not.
fn await_cache(
    brokers: &TargetCluster,
    present: &ClusterState<'_>,
    questioning: Questioning,
    deadline: Instant,
) -> Result<Option<String>, Error> {
    let log = Topic { domain: "persistent", namespace: &present.cluster_log.name, local: CHANGE_EVENTS };
    let mut nudged = Instant::now();
    loop {
        match policy_routes::probe(&brokers.cluster, log)? {
            Served::Disabled => {
                let problem = super::Problem::policies_disabled();
                return Ok(Some(format!("{}: {}", problem.problem, problem.remedy)));
            }
            Served::NotReady(reason) if Instant::now() >= deadline => return Ok(Some(not_loaded(&reason))),
            Served::NotReady(_) => {}
            _ => return Ok(None),
        }
        if questioning.may_nudge && brokers.target.release.races_at_load() && nudged.elapsed() >= NUDGE_EVERY {
            nudge(brokers, present)?;
            nudged = Instant::now();
        }
        brokers.cluster.retry_policy().sleep(POLL)?;
    }
}

/// Makes a broker whose policy cache is stuck read one more event: publishes the last update again, or for an empty
/// log one that sets nothing.
fn nudge(brokers: &TargetCluster, present: &ClusterState<'_>) -> Result<(), Error> {
    let namespace = &present.cluster_log.name;
    let updates = match present.state.live.iter().max_by_key(|event| event.origin) {
        Some(last) => brokers.convert(&present.cluster_log.dataset.schemas, [last])?.0,
        None => brokers.empty_updates([(format!("persistent://{namespace}/ledgerlift-nudge").as_bytes(), false)])?,
    };
    brokers.publish(&brokers.cluster.load(namespace)?, &updates, &brokers.throttle(None, &()))?;
    Ok(())
}

/// The events whose topics the admin API can be expected to know.
fn askable<'a>(
    brokers: &TargetCluster,
    present: &ClusterState<'a>,
    not_created: &mut BTreeSet<&'a [u8]>,
) -> Result<Vec<Event<'a>>, Error> {
    let existing = match brokers.cluster.topics(&present.cluster_log.name) {
        Err(error) if error.is_denial() => None,
        listed => Some(listed?),
    };
    let mut events = present.state.live.clone();
    events.retain(|event| {
        let name = event.topic_name();
        let Some(topic) = Topic::parse(&name) else { return false };
        // 4.2.4 takes policies for the log itself, and never serves them.
        if topic.local == CHANGE_EVENTS {
            return false;
        }
        if topic.domain == "persistent" && existing.as_ref().is_some_and(|existing| !existing.contains(topic.local)) {
            not_created.insert(event.topic);
            return false;
        }
        !(brokers.target.release.ignores_partition_policies() && split_partition(topic.local).1.is_some())
    });
    Ok(events)
}

/// Each partition's last event, and then the rest or an even sample of them.
fn choose<'a>(brokers: &TargetCluster, mut events: Vec<Event<'a>>, width: usize, all: bool) -> Vec<Event<'a>> {
    events.sort_by_key(|event| std::cmp::Reverse(event.origin));
    let mut seen = BTreeSet::new();
    let is_last =
        |event: &mut Event<'_>| seen.insert(partition_of(&brokers.key(&event.topic_name(), event.global), width));
    let mut chosen: Vec<_> = events.extract_if(.., is_last).collect();
    let plan = if all { 1 } else { events.len().div_ceil(SAMPLE).max(1) };
    chosen.extend(events.into_iter().step_by(plan));
    chosen
}
