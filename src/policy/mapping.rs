//! `--map-namespace` and `--map-cluster`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::event_path;
use crate::avro::{Rule, RuleAction};
use crate::pulsar::names::{self, Topic};

/// Old names to new ones. Each name is mapped once, so two can be swapped.
#[derive(Debug, Clone, Default)]
pub struct Mapping {
    pub namespaces: BTreeMap<String, String>,
    pub clusters: BTreeMap<String, String>,
}

impl Mapping {
    pub fn namespace<'a>(&'a self, namespace: &'a str) -> &'a str {
        self.namespaces.get(namespace).map_or(namespace, String::as_str)
    }

    pub fn cluster<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.clusters.get(cluster).map_or(cluster, String::as_str)
    }

    /// The topic's new name, if its namespace is mapped.
    pub fn topic(&self, topic: &str) -> Option<String> {
        let path = Topic::without_domain(topic);
        let (namespace, local) = names::split_path(path)?;
        Some(format!("{}{}/{local}", topic.strip_suffix(path)?, self.namespaces.get(namespace)?))
    }

    /// The rules for events that move to `new_namespace`, or that stay where they are.
    pub fn rules(&self, new_namespace: Option<&str>) -> Vec<Rule> {
        let mut rules = Vec::new();
        if let Some((tenant, local)) = new_namespace.and_then(names::split_namespace) {
            let set = |field, name: &str| Rule {
                path: format!("topicPoliciesEvent.{field}"),
                action: RuleAction::Set(name.into()),
            };
            rules.extend([set("tenant", tenant), set("namespace", local)]);
        }
        if !self.namespaces.is_empty() {
            let mapping = self.clone();
            let action = RuleAction::Rewrite(Arc::new(move |topic| mapping.topic(topic)));
            rules.push(Rule { path: event_path("shadowTopics"), action });
        }
        if !self.clusters.is_empty() {
            let clusters = self.clusters.clone();
            let action = RuleAction::Rewrite(Arc::new(move |cluster| clusters.get(cluster).cloned()));
            let lists = [event_path("replicationClusters"), "replicateTo".to_owned()];
            rules.extend(lists.map(|path| Rule { path, action: action.clone() }));
        }
        rules
    }
}
