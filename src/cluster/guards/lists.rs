//! What a changed `replicationClusters` would do on the cluster that it is published to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{TopicChange, TopicsByObjection, may_exist};
use crate::broker::{self, if_told};
use crate::cluster::{TargetCluster, peers};
use crate::policy::replication::{Lists, deletes_topic};
use crate::pulsar::names::split_namespace;
use crate::shell::command;

/// A cluster and one of its namespaces. Whatever the role may not ask for is `None`.
#[derive(Default)]
pub struct Surroundings {
    pub name: Option<String>,
    pub keeps_scopes_apart: bool,
    /// The namespace's `allowed_clusters` has this cluster, so no list makes it delete a topic
    /// (`PersistentTopic.checkAllowedCluster`).
    pub never_deletes: bool,
    pub has_peers: bool,
    pub registered: Option<Vec<String>>,
    pub allowed_for_tenant: Option<Vec<String>>,
    pub topics: Option<BTreeSet<String>>,
}

impl Surroundings {
    pub fn ask(
        brokers: &TargetCluster,
        namespace: &str,
        settings: &Value,
        peers: &[String],
    ) -> Result<Self, broker::Error> {
        let (cluster, (tenant, _)) = (&brokers.cluster, split_namespace(namespace).unwrap_or_default());
        Ok(Surroundings {
            name: brokers.name.clone(),
            keeps_scopes_apart: brokers.target.keeps_scopes_apart(),
            never_deletes: brokers.name.as_deref().is_some_and(|name| never_deletes(settings, name)),
            has_peers: !peers.is_empty(),
            registered: if_told(cluster.registered_clusters())?,
            allowed_for_tenant: if_told(cluster.tenant_clusters(tenant))?,
            topics: if_told(cluster.topics(namespace))?,
        })
    }

    fn is_unregistered(&self, cluster: &String) -> bool {
        self.registered.as_ref().is_some_and(|registered| !registered.contains(cluster))
    }
}

/// See [`Surroundings::never_deletes`].
pub fn never_deletes(settings: &Value, cluster: &str) -> bool {
    peers::listed(settings, "allowed_clusters").contains(&cluster)
}

pub fn check(here: &Surroundings, topics: &[TopicChange<'_>], objections: &mut TopicsByObjection) {
    // A mapping renames a cluster in global lists too, and a peer that such a list then lacks deletes the topic.
    let may_map = !here.has_peers || topics.iter().all(|topic| topic.global.after.clusters.is_none());
    for topic in topics.iter().filter(|topic| topic.local.changes_list() || topic.global.changes_list()) {
        let changed = [&topic.local, &topic.global].into_iter().filter(|set| set.changes_list());
        let mut old_names = changed.clone().flat_map(|set| set.before.clusters.iter().flatten());
        objections.replaces_invalid |= old_names.any(|name| here.is_unregistered(name));
        let new_lists: Vec<_> = changed.filter_map(|set| set.after.clusters.as_ref()).collect();
        let listed: BTreeSet<_> = new_lists.iter().copied().flatten().collect();
        let unregistered: Vec<_> = listed.iter().filter(|name| here.is_unregistered(name)).collect();
        if let Some(own) = here.name.as_deref().filter(|own| would_delete(here, topic, own)) {
            let remedy = match unregistered[..] {
                [old] if may_map => format!(
                    "if {old} is this cluster's earlier name, give `replay` or `convert` {}. Otherwise add {own} to the list",
                    command(["--map-cluster", &format!("{old}={own}")])
                ),
                _ => format!(
                    "add {own} to the list in the output of `ledgerlift cat`, or leave those topics out of the inputs"
                ),
            };
            let description =
                format!("replicationClusters would lack this cluster, {own}, whose brokers then delete a topic");
            objections.refuse("cluster-list", description, remedy, topic.name);
            continue;
        }
        for name in listed {
            if here.is_unregistered(name) {
                let description = format!(
                    "replicationClusters has {name}, which is not registered here, and would keep a topic from loading"
                );
                objections.invalid(description, "register that cluster, or take it off the list", topic.name);
            } else if here.allowed_for_tenant.as_ref().is_some_and(|allowed| !allowed.contains(name)) {
                let description = format!("replicationClusters has {name}, which the tenant may not use");
                objections.invalid(
                    description,
                    "add it to the tenant's allowed clusters, or take it off the list",
                    topic.name,
                );
            }
        }
        if new_lists.iter().any(|list| list.is_empty()) {
            objections.warn("replicationClusters is empty, which overrides the namespace's list", topic.name);
        }
    }
}

fn would_delete(here: &Surroundings, topic: &TopicChange<'_>, own: &str) -> bool {
    let TopicChange { local, global, .. } = topic;
    let [old_local, new_local, old_global, new_global] =
        [&local.before, &local.after, &global.before, &global.after].map(|set| set.clusters.as_deref());
    if here.never_deletes {
        return false;
    }
    // Since PIP-422 a global list rightly leaves out a cluster that is not to have the topic. A local list never does.
    if !may_exist(topic.name, here.topics.as_ref()) {
        let is_foreign = |list: &[String]| list.iter().any(|name| here.is_unregistered(name));
        let suspect = [new_local, new_global.filter(|list| is_foreign(list))];
        return suspect.into_iter().flatten().any(|list| deletes_topic(list, own));
    }
    // The two sets can lie in different partitions of the log, so brokers may apply either one first.
    let mut stages = vec![(new_local, new_global)];
    if local.changes_list() && global.changes_list() {
        stages.extend([(old_local, new_global), (new_local, old_global)]);
    }
    stages.into_iter().any(|(local, global)| Lists { local, global }.delete_topic(own, here.keeps_scopes_apart))
}
