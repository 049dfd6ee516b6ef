//! What would go wrong if some updates were published. Every job that writes policies asks here first.
//!
//! Publishing bypasses the admin API's checks, and a global event changes every peer too. Only what the updates change
//! is judged: what the cluster holds already is no new harm.

mod lists;
mod peers;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use self::values::limits;
use super::sets::PolicySets;
use super::updates::Update;
use super::{Objections, Problem, TargetCluster, examples, health};
use crate::Error;
use crate::policy::convert::Target;
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::replication;
use crate::pulsar::names::Topic;
use crate::source::Backend;

/// The risks that the user takes. Nothing accepts a deletion that was seen coming.
#[derive(Debug, Clone, Copy, Default)]
pub struct Accepted {
    /// Values that the admin API would refuse.
    pub invalid: bool,
    /// Global policies, although a peer cannot be asked what they would do there.
    pub unchecked_peers: bool,
}

/// What the updates do to one topic, as far as the rules on scopes and cluster lists depend on it.
#[derive(Debug, Default)]
struct TopicChange<'a> {
    name: &'a str,
    local: SetChange,
    global: SetChange,
}

#[derive(Debug, Default)]
struct SetChange {
    is_written: bool,
    before: SetOutline,
    after: SetOutline,
}

#[derive(Debug, Clone, Default)]
struct SetOutline {
    has_policies: bool,
    clusters: Option<Vec<String>>,
}

impl SetOutline {
    fn of(policies: Value) -> Self {
        let clusters = replication::listed_clusters(&policies);
        SetOutline { clusters, has_policies: !CanonicalPolicies::of(policies).is_empty() }
    }
}

impl SetChange {
    fn changes_list(&self) -> bool {
        self.before.clusters != self.after.clusters
    }
}

/// The topics that each objection is about.
#[derive(Default)]
struct TopicsByObjection {
    accepted: Accepted,
    /// By id, description and remedy.
    problems: BTreeMap<(&'static str, String, String), Vec<String>>,
    warnings: BTreeMap<String, Vec<String>>,
    replaces_invalid: bool,
}

impl TopicsByObjection {
    fn refuse(&mut self, id: &'static str, description: String, remedy: impl Into<String>, topic: &str) {
        self.problems.entry((id, description, remedy.into())).or_default().push(topic.to_owned());
    }

    fn warn(&mut self, description: impl Into<String>, topic: &str) {
        self.warnings.entry(description.into()).or_default().push(topic.to_owned());
    }

    /// For a value that the admin API would refuse.
    fn invalid(&mut self, description: String, remedy: &str, topic: &str) {
        if self.accepted.invalid {
            self.warn(description, topic);
        } else {
            self.refuse("invalid-value", description, format!("{remedy}, or accept that with --allow-invalid"), topic);
        }
    }

    fn into_objections(self) -> Objections {
        let about = |description: String, mut topics: Vec<String>| {
            topics.dedup();
            format!("{}: {description}", examples(topics).unwrap_or_default())
        };
        let problem = |((id, description, remedy), topics)| Problem::new(id, about(description, topics), remedy);
        Objections {
            replaces_invalid: self.replaces_invalid,
            problems: self.problems.into_iter().map(problem).collect(),
            warnings: self.warnings.into_iter().map(|(description, topics)| about(description, topics)).collect(),
        }
    }
}

/// Judges `updates` to a namespace that holds `present`. Changes nothing, here or on a peer.
pub fn check(
    brokers: &TargetCluster,
    namespace: &str,
    present: PolicySets<'_>,
    updates: &[Update],
    accepted: Accepted,
) -> Result<Objections, Error> {
    let mut objections = TopicsByObjection { accepted, ..TopicsByObjection::default() };
    if updates.is_empty() {
        return Ok(Objections::default());
    }
    let settings = health::settings(brokers, namespace)?.unwrap_or_default();
    let mut values = values::ValueGuard::new(brokers, &settings)?;
    let topics = outline(&brokers.target, present, updates, |update, before, after| {
        values.check(&update.topic, before, after, &mut objections)
    })?;
    shared_keys(&brokers.target, &topics, &mut objections);
    oversized_events(brokers, namespace, updates, &mut objections)?;

    let peer_names = super::peers::names(brokers, &settings)?;
    if topics.iter().any(|topic| topic.local.changes_list() || topic.global.changes_list()) {
        lists::check(&lists::Surroundings::ask(brokers, namespace, &settings, &peer_names)?, &topics, &mut objections);
    }
    if updates.iter().any(|update| update.global) {
        for name in &peer_names {
            peers::check(brokers, name, namespace, present, updates, &topics, &mut objections)?;
        }
    }
    Ok(objections.into_objections())
}

/// Decodes each update and the set that it replaces, shows both to `visit`, and keeps their outlines.
fn outline<'a>(
    target: &Target,
    present: PolicySets<'_>,
    updates: &'a [Update],
    mut visit: impl FnMut(&Update, &Value, &Value) -> Result<(), Error>,
) -> Result<Vec<TopicChange<'a>>, Error> {
    let mut sorted: Vec<_> = updates.iter().collect();
    sorted.sort_by_key(|update| update.subject());
    let mut topics = Vec::new();
    for written in sorted.chunk_by(|a, b| a.topic == b.topic) {
        let name = written[0].topic.as_str();
        let mut change = |global| -> Result<SetChange, Error> {
            let before = present.policies((name.as_bytes(), global))?;
            let Some(update) = written.iter().find(|update| update.global == global) else {
                let kept = SetOutline::of(before);
                return Ok(SetChange { is_written: false, before: kept.clone(), after: kept });
            };
            let after = update.sparse_policies(target)?;
            visit(update, &before, &after)?;
            Ok(SetChange { is_written: true, before: SetOutline::of(before), after: SetOutline::of(after) })
        };
        topics.push(TopicChange { name, local: change(false)?, global: change(true)? });
    }
    Ok(topics)
}

/// Where a topic's local and global policies have one key, compaction keeps only the later of them.
fn shared_keys(target: &Target, topics: &[TopicChange<'_>], objections: &mut TopicsByObjection) {
    const EFFECT: &str = "on this release, the next compaction erases the earlier of a local and a global policy set";
    for TopicChange { name, local, global } in topics.iter().filter(|_| !target.keeps_scopes_apart()) {
        if !(local.after.has_policies && global.after.has_policies) {
            continue;
        }
        let is_as_elsewhere = local.is_written && global.is_written;
        if is_as_elsewhere || (local.before.has_policies && global.before.has_policies) {
            objections.warn(EFFECT, name);
        } else {
            let upgrades = target.release.upgrades_that_keep_scopes_apart();
            let remedy = format!("move to {upgrades}, or leave those topics out of the inputs");
            objections.refuse("shared-key", format!("there would be both, and {EFFECT}"), remedy, name);
        }
    }
}

/// A broker stores an event that is a little past its `maxMessageSize`, and its own reader then discards it.
fn oversized_events(
    brokers: &TargetCluster,
    namespace: &str,
    updates: &[Update],
    objections: &mut TopicsByObjection,
) -> Result<(), Error> {
    let limit = brokers.largest_message().unwrap_or(usize::MAX);
    let largest = updates.iter().map(|update| update.payload.len()).max().unwrap_or(0);
    if largest <= limit || brokers.backend(namespace)? != Backend::Log {
        return Ok(());
    }
    for update in updates.iter().filter(|update| update.payload.len() > limit) {
        let description = format!("the event would be larger than the brokers' maxMessageSize of {limit} bytes");
        let remedy =
            format!("raise that to {largest} or more and restart the brokers, or leave those topics out of the inputs");
        objections.refuse("too-large", description, remedy, &update.topic);
    }
    Ok(())
}

/// Whether `topic` is among the `existing` local names. One that they cannot tell of is taken to exist.
fn may_exist(topic: &str, existing: Option<&BTreeSet<String>>) -> bool {
    let persistent = Topic::parse(topic).filter(|topic| topic.domain == "persistent");
    persistent.zip(existing).is_none_or(|(topic, existing)| {
        // A replicator can create a partition without the partitioned topic, whose policies apply to it all the same.
        let partitions = format!("{}-partition-", topic.local);
        let next = existing.range(partitions.clone()..).next();
        existing.contains(topic.local) || next.is_some_and(|name| name.starts_with(&partitions))
    })
}
