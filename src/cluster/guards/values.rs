//! Values that the admin API would have refused, and those that only it could have judged.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{TopicsByObjection, may_exist};
use crate::Error;
use crate::broker::{self, if_told};
use crate::cluster::TargetCluster;
use crate::policy::admission::{self, Limits, QUORUMS};
use crate::pulsar::names::Topic;

const CORRECT: &str = "correct the value in the output of `ledgerlift cat`";

pub struct ValueGuard<'a> {
    brokers: &'a TargetCluster,
    limits: Limits,
    /// The topics of each namespace that a shadow topic lies in. `None` if the role may not list them.
    topics: BTreeMap<String, Option<BTreeSet<String>>>,
}

/// What the cluster allows in a namespace with these `settings` of its own.
pub fn limits(brokers: &TargetCluster, settings: &Value) -> Result<Limits, broker::Error> {
    Ok(Limits {
        bookies: brokers.bookie_count()?.map(|count| count as i64),
        largest_quorums: QUORUMS.map(|(_, setting)| brokers.setting(setting)),
        largest_message: brokers.largest_message().and_then(|bytes| bytes.try_into().ok()),
        lacks_entry_filters: brokers.setting::<String>("entryFiltersDirectory").is_some_and(|path| path.is_empty()),
        namespace_retention: settings["retention_policies"].clone(),
    })
}

impl<'a> ValueGuard<'a> {
    /// `settings` are the namespace's own policies.
    pub fn new(brokers: &'a TargetCluster, settings: &Value) -> Result<Self, broker::Error> {
        Ok(ValueGuard { brokers, limits: limits(brokers, settings)?, topics: BTreeMap::new() })
    }

    pub fn check(
        &mut self,
        topic: &str,
        before: &Value,
        after: &Value,
        objections: &mut TopicsByObjection,
    ) -> Result<(), Error> {
        let [earlier, refusals] = [before, after].map(|policies| admission::refusals(policies, &self.limits));
        objections.replaces_invalid |= earlier.iter().any(|refusal| !refusals.contains(refusal));
        for refusal in refusals.iter().filter(|refusal| !earlier.contains(refusal)) {
            let effect = match refusal.keeps_topic_from_loading {
                true => "which would keep a topic from loading",
                false => "which the admin API refuses",
            };
            objections.invalid(format!("{}, {effect}", refusal.reason), CORRECT, topic);
        }

        let changed = |pointer: &str| after.pointer(pointer).filter(|value| Some(*value) != before.pointer(pointer));
        let name_at = |pointer| changed(pointer).and_then(Value::as_str).filter(|name| !name.trim().is_empty());
        if let Some(driver) = name_at("/offloadPolicies/managedLedgerOffloadDriver")
            && self.brokers.setting::<String>("managedLedgerOffloadDriver").as_deref() != Some(driver)
        {
            let risk = "A topic does not load without it";
            objections
                .warn(format!("whether the brokers have the offload driver {driver} cannot be checked. {risk}"), topic);
        }
        if let Some(names) = name_at("/entryFilters/entryFilterNames").filter(|_| !self.limits.lacks_entry_filters) {
            objections.warn(format!("whether the brokers have the entry filters {names} cannot be checked"), topic);
        }
        if self.limits.bookies.is_none()
            && let Some(ensemble @ 2..) = changed("/persistence/bookkeeperEnsemble").and_then(Value::as_i64)
        {
            let risk = "A topic does not load with fewer";
            objections.warn(format!("whether the cluster has {ensemble} bookies cannot be checked. {risk}"), topic);
        }
        for shadow in changed("/shadowTopics").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
        {
            if !self.is_persistent_topic(shadow)? {
                let description = format!("the shadow topic {shadow} is no persistent topic of this cluster");
                objections.invalid(description, "create it first", topic);
            }
        }
        Ok(())
    }

    fn is_persistent_topic(&mut self, name: &str) -> Result<bool, broker::Error> {
        let name = Topic::with_domain(name);
        let Some(topic) = Topic::parse(&name).filter(|topic| topic.domain == "persistent") else { return Ok(false) };
        if !self.topics.contains_key(topic.namespace) {
            let listed = match self.brokers.cluster.topics(topic.namespace) {
                Err(error) if error.has_status(404) => Some(BTreeSet::new()),
                listed => if_told(listed)?,
            };
            self.topics.insert(topic.namespace.to_owned(), listed);
        }
        Ok(may_exist(&name, self.topics[topic.namespace].as_ref()))
    }
}
