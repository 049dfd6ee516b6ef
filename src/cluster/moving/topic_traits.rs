//! What a topic's own policies mean for the order and the safety of a move.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::Error;
use crate::cluster::desired::Desired;
use crate::layout::fields::OFFLOAD_DRIVER;
use crate::policy::convert::Target;
use crate::policy::replication;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TopicTraits {
    /// Its `inactiveTopicPolicies`, or null.
    pub inactivity: Value,
    /// Once its policies apply, it may fail to load for want of an offload driver, or refuse subscriptions.
    pub may_refuse: bool,
}

#[derive(Default)]
pub struct AllTopicTraits {
    /// By full name, for the topics that have any.
    pub by_topic: HashMap<String, TopicTraits>,
    /// Those with any topic policy.
    pub namespaces: BTreeSet<String>,
    /// By cluster, the topics that name it in their `replicationClusters`.
    pub replicating: BTreeMap<String, Vec<String>>,
}

impl AllTopicTraits {
    pub fn of(desired: &Desired, target: &Target) -> Result<Self, Error> {
        let with_policies = desired.namespaces.iter().filter(|(_, namespace)| !namespace.updates.is_empty());
        let mut all =
            AllTopicTraits { namespaces: with_policies.map(|(name, _)| name.clone()).collect(), ..Self::default() };
        // A topic's local set comes before its global one, and overrules it.
        for update in desired.namespaces.values().flat_map(|namespace| &namespace.updates) {
            let policies = update.policies(target)?;
            for cluster in replication::listed_clusters(&policies).into_iter().flatten() {
                all.replicating.entry(cluster).or_default().push(update.topic.clone());
            }
            let mut traits = all.by_topic.remove(&update.topic).unwrap_or_default();
            if traits.inactivity.is_null() {
                traits.inactivity = policies["inactiveTopicPolicies"].clone();
            }
            traits.may_refuse |= policies["offloadPolicies"][OFFLOAD_DRIVER].is_string()
                || policies["maxSubscriptionsPerTopic"].as_i64() > Some(0);
            all.by_topic.extend((traits != TopicTraits::default()).then(|| (update.topic.clone(), traits)));
        }
        Ok(all)
    }
}
