//! What was seen on a cluster, and is not carried. `docs/move.md` explains each kind.

use std::collections::{BTreeMap, BTreeSet};

pub const OTHER_CLUSTERS: &str = "registered-clusters";
pub const ISOLATION_POLICIES: &str = "isolation-policies";
pub const FAILURE_DOMAINS: &str = "failure-domains";
pub const RESOURCE_GROUPS: &str = "resource-groups";
pub const DYNAMIC_SETTINGS: &str = "dynamic-broker-settings";
pub const BOOKIE_RACKS: &str = "bookie-racks";
pub const OWN_NAMESPACES: &str = "system-namespaces";
pub const OLD_STYLE_NAMESPACES: &str = "old-style-namespaces";
pub const DELETED_NAMESPACES: &str = "half-deleted-namespaces";
pub const STRAY_TOPICS: &str = "stray-topics";
pub const SHADOW_TOPICS: &str = "shadow-topics";
pub const TERMINATIONS: &str = "topic-terminations";
pub const TOPIC_PROPERTIES: &str = "topic-properties";
pub const SUBSCRIPTION_PROPERTIES: &str = "subscription-properties";
pub const SUBSCRIPTION_REPLICATION: &str = "subscription-replication";
pub const UNKNOWN_CLUSTERS: &str = "rights-to-other-clusters";
pub const OTHER_RATES: &str = "rates-on-other-clusters";
pub const EARLIER_PARTITIONS: &str = "earlier-partition-counts";
pub const MIGRATION_MARKS: &str = "migration-marks";

/// By kind, the names of the things that are left, or that have something which is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Left(pub BTreeMap<String, BTreeSet<String>>);

impl Left {
    pub fn add(&mut self, kind: &str, name: impl Into<String>) {
        self.0.entry(kind.to_owned()).or_default().insert(name.into());
    }

    pub fn merge(&mut self, other: Left) {
        for (kind, mut names) in other.0 {
            self.0.entry(kind).or_default().append(&mut names);
        }
    }

    pub fn retain_names(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.values_mut().for_each(|names| names.retain(|name| keeps(name)));
        self.0.retain(|_, names| !names.is_empty());
    }
}
