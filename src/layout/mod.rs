//! A cluster's layout: everything but messages and topic policies.
//!
//! `nodes` reads it from a metadata store, and `source` from any input. `conversion` rewrites it for another
//! cluster, by the table in `fields`. No job that works on topic policies alone comes here.

pub mod conversion;
pub mod fields;
pub mod left;
pub mod nodes;
pub mod own;
pub mod policies;
pub mod schema;
pub mod topics;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use self::left::Left;
use self::schema::SchemaVersion;
use crate::changelog::Verdict;
use crate::metadata::NamespaceScope;
use crate::pulsar::names::split_namespace;

/// One namespace's policies by name, as Pulsar's `Policies` and `LocalPolicies` serialise them.
pub type NamespacePolicies = Map<String, Value>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Layout {
    /// When it was read, or its store last changed, in milliseconds since 1970.
    pub as_of: i64,
    /// It says nothing about the namespaces outside this.
    pub scope: NamespaceScope,
    /// The cluster's own name, where the input shows it.
    pub cluster: Option<String>,
    /// The brokers' settings that an unset policy falls back on. Only a live cluster tells them.
    pub broker_defaults: BTreeMap<String, String>,
    pub tenants: BTreeMap<String, Tenant>,
    pub namespaces: BTreeMap<String, NamespaceLayout>,
    /// What is known to be missing, beside what the namespaces lack.
    pub gaps: Vec<String>,
    /// Why something may be missing.
    pub doubts: Vec<String>,
    /// What was seen outside the namespaces, and is no part of a layout.
    pub left: Left,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tenant {
    pub admin_roles: BTreeSet<String>,
    pub allowed_clusters: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NamespaceLayout {
    pub policies: NamespacePolicies,
    pub topics: BTreeMap<LocalTopic, TopicLayout>,
    /// By the topic's local name, oldest first. A schema can exist without its topic.
    pub schemas: BTreeMap<String, Vec<SchemaVersion>>,
    pub gaps: Vec<String>,
    pub left: Left,
}

/// A topic's name within its namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalTopic {
    pub name: String,
    pub is_persistent: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopicLayout {
    /// 0 for a topic without partitions.
    pub partitions: u32,
    /// How many of its partitions exist. Brokers can create them later than the topic.
    pub stored_partitions: u32,
    /// Each durable subscription with a partition that has it, sorted.
    pub subscriptions: Vec<(String, Option<u32>)>,
    /// In its closed ledgers. Metadata has no count for the open one.
    pub entries: u64,
}

impl Tenant {
    /// From Pulsar's `TenantInfo`.
    pub fn from_json(json: &Value) -> Self {
        Tenant { admin_roles: names(&json["adminRoles"]), allowed_clusters: names(&json["allowedClusters"]) }
    }

    pub fn to_json(&self) -> Value {
        serde_json::json!({"adminRoles": self.admin_roles, "allowedClusters": self.allowed_clusters})
    }
}

/// The strings in a JSON list.
pub fn names(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn tenant_of(namespace: &str) -> &str {
    split_namespace(namespace).map_or(namespace, |(tenant, _)| tenant)
}

impl LocalTopic {
    pub fn persistent(name: &str) -> Self {
        LocalTopic { name: name.to_owned(), is_persistent: true }
    }

    pub fn domain(&self) -> &'static str {
        if self.is_persistent { "persistent" } else { "non-persistent" }
    }

    pub fn full_name(&self, namespace: &str) -> String {
        format!("{}://{namespace}/{}", self.domain(), self.name)
    }
}

impl TopicLayout {
    /// Whether the topic has a subscription, and on every partition if it has any.
    pub fn is_subscribed_throughout(&self) -> bool {
        let partitions: BTreeSet<_> = self.subscriptions.iter().map(|(_, partition)| partition).collect();
        partitions.len() >= self.partitions.max(1) as usize
    }
}

impl Layout {
    /// Each with its namespace, if it has one.
    pub fn all_gaps(&self) -> Vec<String> {
        let mut gaps = self.gaps.clone();
        for (name, namespace) in &self.namespaces {
            gaps.extend(namespace.gaps.iter().map(|gap| format!("{name}: {gap}")));
            for (topic, versions) in &namespace.schemas {
                gaps.extend(
                    schema::missing(versions).map(|what| format!("{name}: the schema of {topic} lacks {what}")),
                );
            }
        }
        gaps
    }

    pub fn verdict(&self) -> Verdict {
        match (self.all_gaps().is_empty(), self.doubts.is_empty()) {
            (false, _) => Verdict::Incomplete,
            (true, false) => Verdict::Unproven,
            (true, true) => Verdict::Complete,
        }
    }

    /// Takes out everything about the namespaces outside `scope`, and the tenants that have no part in it.
    pub fn narrow(&mut self, scope: &NamespaceScope) {
        if scope.is_everything() {
            return;
        }
        self.scope.narrow(scope);
        let had_namespaces = self.tenants_in_use();
        self.namespaces.retain(|name, _| scope.contains(name));
        let has_namespaces = self.tenants_in_use();
        self.tenants.retain(|name, _| {
            has_namespaces.contains(name) || (!had_namespaces.contains(name) && scope.contains(&format!("{name}/")))
        });
        self.left.retain_names(|name| !name.contains('/') || scope.contains(name));
    }

    fn tenants_in_use(&self) -> BTreeSet<String> {
        self.namespaces.keys().map(|name| tenant_of(name).to_owned()).collect()
    }

    /// Adds what an `earlier` layout of the same cluster has outside this one's scope, and the schemas that only it has.
    pub fn complete_with(&mut self, mut earlier: Layout) {
        let known = schema::by_entry(earlier.namespaces.values());
        self.fill_schemas(|entry| known.get(&entry).cloned());
        earlier.namespaces.retain(|name, _| !self.scope.contains(name));
        if earlier.namespaces.is_empty() {
            return;
        }
        let in_use = earlier.tenants_in_use();
        for (name, tenant) in earlier.tenants.into_iter().filter(|(name, _)| in_use.contains(name)) {
            self.tenants.entry(name).or_insert(tenant);
        }
        for (name, namespace) in earlier.namespaces {
            self.namespaces.entry(name).or_insert(namespace);
        }
        self.gaps.extend(earlier.gaps);
        self.doubts.extend(earlier.doubts);
    }
}
