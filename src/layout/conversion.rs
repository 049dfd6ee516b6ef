//! Rewrites a layout for another cluster: its selection, its names and its release.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::fields::{ALLOWED_CLUSTERS, CLUSTERS, FIELDS, GRANTS, Route};
use super::left::{self, Left};
use super::{Layout, LocalTopic, NamespaceLayout, NamespacePolicies, names, policies, tenant_of};
use crate::policy::convert::Target;
use crate::policy::mapping::Mapping;
use crate::pulsar::names::split_partition;

/// The cluster that a layout is for, and the user's choices.
pub struct LayoutConversion<'a> {
    pub target: &'a Target,
    /// The target cluster's name.
    pub own: &'a str,
    /// The clusters that it knows.
    pub registered: &'a [String],
    pub mapping: &'a Mapping,
    /// The source cluster's name, where it is known.
    pub source: Option<&'a str>,
    /// Takes a topic's full name on the source.
    pub selects_topic: &'a dyn Fn(&str) -> bool,
}

/// A layout under its new names and with canonical policies. Each list has namespaces, by their old names.
#[derive(Default)]
pub struct ConvertedLayout {
    pub layout: Layout,
    /// By the path of a policy that the target cannot hold.
    pub lost: BTreeMap<String, Vec<String>>,
    /// How many have a quota whose `limit` became `limitSize`.
    pub with_old_quotas: u64,
    /// Those that would not belong to the target, by the clusters that they name.
    pub foreign: BTreeMap<BTreeSet<String>, Vec<String>>,
    /// By a cluster that they replicate to, and that the user has not named. It is taken off their lists.
    pub unasked: BTreeMap<String, Vec<String>>,
}

/// Two namespaces, and the one name that both would get.
pub struct NameClash(pub [String; 3]);

/// Whether `cluster` is the target itself, or the user has asked for replication to it by mapping a cluster to it.
pub fn may_replicate_to(cluster: &str, own: &str, mapping: &Mapping) -> bool {
    cluster == own || mapping.clusters.values().any(|asked| asked == cluster)
}

impl LayoutConversion<'_> {
    pub fn run(&self, mut source: Layout) -> Result<ConvertedLayout, NameClash> {
        let (mut converted, mut old_names) = (ConvertedLayout::default(), BTreeMap::new());
        let (namespaces, tenants) = (std::mem::take(&mut source.namespaces), std::mem::take(&mut source.tenants));
        // A tenant keeps its own roles. One that only a mapping names gets those of the namespace's old tenant.
        let mut origins: BTreeMap<_, _> = tenants.keys().map(|name| (name.clone(), name.clone())).collect();
        namespaces.keys().for_each(|name| drop(origins.remove(tenant_of(name))));
        for (old, mut namespace) in namespaces {
            let new = self.mapping.namespace(&old).to_owned();
            if let Some(first) = old_names.insert(new.clone(), old.clone()) {
                return Err(NameClash([first, old, new]));
            }
            let origin = if tenants.contains_key(tenant_of(&new)) { tenant_of(&new) } else { tenant_of(&old) };
            origins.entry(tenant_of(&new).to_owned()).or_insert(origin.to_owned());
            self.select_topics(&old, &mut namespace);
            self.convert_policies(&old, &mut namespace, &mut converted);
            source.namespaces.insert(new, namespace);
        }
        for (name, origin) in origins {
            let mut tenant = tenants.get(&origin).cloned().unwrap_or_default();
            tenant.allowed_clusters = self.usable_clusters(&tenant.allowed_clusters, &name, &mut source.left);
            source.tenants.insert(name, tenant);
        }
        Ok(ConvertedLayout { layout: source, ..converted })
    }

    /// A broker refuses a list with a cluster that it does not know.
    fn usable_clusters(&self, listed: &BTreeSet<String>, owner: &str, left: &mut Left) -> BTreeSet<String> {
        let mapped = listed.iter().map(|name| self.mapping.cluster(name).to_owned());
        let (mut known, unknown): (BTreeSet<_>, _) = mapped.partition(|name| self.registered.contains(name));
        if !unknown.is_empty() {
            left.add(left::UNKNOWN_CLUSTERS, owner);
        }
        known.insert(self.own.to_owned());
        known
    }

    fn select_topics(&self, old: &str, namespace: &mut NamespaceLayout) {
        let selects = |topic: &LocalTopic| (self.selects_topic)(&topic.full_name(old));
        namespace.topics.retain(|topic, _| selects(topic));
        namespace.schemas.retain(|name, _| {
            [true, false].into_iter().any(|is_persistent| selects(&LocalTopic { name: name.clone(), is_persistent }))
        });
        namespace.left.retain_names(self.selects_topic);
    }

    fn convert_policies(&self, old: &str, namespace: &mut NamespaceLayout, converted: &mut ConvertedLayout) {
        converted.with_old_quotas += u64::from(policies::has_old_quota(&namespace.policies));
        let mut policies = policies::canonical(&namespace.policies);
        if policies.remove("migrated").is_some() {
            namespace.left.add(left::MIGRATION_MARKS, old);
        }
        self.map_topic_grants(&mut policies);
        self.map_rates(&mut policies, old, &mut namespace.left);
        if let Some(list) = policies.get_mut(ALLOWED_CLUSTERS) {
            *list = json!(self.usable_clusters(&names(list), old, &mut namespace.left));
        }

        let listed = names(policies.get(CLUSTERS).unwrap_or(&Value::Null));
        let mut clusters: BTreeSet<_> = listed.iter().map(|name| self.mapping.cluster(name)).collect();
        if clusters.contains(self.own) || clusters.is_empty() {
            for cluster in clusters.iter().filter(|name| !may_replicate_to(name, self.own, self.mapping)) {
                converted.unasked.entry(cluster.to_string()).or_default().push(old.to_owned());
            }
        } else {
            converted.foreign.entry(listed.clone()).or_default().push(old.to_owned());
        }
        clusters.retain(|name| may_replicate_to(name, self.own, self.mapping));
        clusters.insert(self.own);
        policies.insert(CLUSTERS.into(), json!(clusters));

        for path in policies::fit(&mut policies, self.target) {
            converted.lost.entry(path).or_default().push(old.to_owned());
        }
        namespace.policies = policies;
    }

    fn map_topic_grants(&self, policies: &mut NamespacePolicies) {
        let by_topic = policies.get_mut(GRANTS).and_then(|grants| grants.get_mut("destination_auth"));
        let Some(by_topic) = by_topic.and_then(Value::as_object_mut) else { return };
        let selected =
            std::mem::take(by_topic).into_iter().filter(|(topic, _)| (self.selects_topic)(split_partition(topic).0));
        by_topic.extend(selected.map(|(topic, roles)| (self.mapping.topic(&topic).unwrap_or(topic), roles)));
    }

    /// Brokers read only their own cluster's rates, and the admin API sets no other's.
    fn map_rates(&self, policies: &mut NamespacePolicies, old: &str, left: &mut Left) {
        for field in FIELDS.iter().filter(|field| matches!(field.route, Route::PerCluster(_))) {
            let Some(Value::Object(mut rates)) = policies.remove(field.name) else { continue };
            let becomes_own = |name: &&str| self.mapping.cluster(name) == self.own;
            let source = self.source.filter(becomes_own).unwrap_or(self.own);
            if let Some(rate) = rates.remove(source) {
                policies.insert(field.name.into(), json!({self.own: rate}));
            }
            if !rates.is_empty() {
                left.add(left::OTHER_RATES, old);
            }
        }
    }
}
