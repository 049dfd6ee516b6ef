//! `--map-namespace` and `--map-cluster`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::event_path;
use crate::avro::{Rule, RuleAction};
use crate::parallel::Flag;
use crate::pulsar::names::{self, Topic};

/// Old names to new ones. Each name is mapped once, so two can be swapped. Clones share the record of what was used.
#[derive(Debug, Clone, Default)]
pub struct Renaming(Arc<BTreeMap<String, (String, Flag)>>);

impl From<BTreeMap<String, String>> for Renaming {
    fn from(names: BTreeMap<String, String>) -> Self {
        Renaming(Arc::new(names.into_iter().map(|(old, new)| (old, (new, Flag::default()))).collect()))
    }
}

impl Renaming {
    pub fn get(&self, old: &str) -> Option<&str> {
        self.0.get(old).inspect(|(_, is_used)| is_used.set()).map(|(new, _)| new.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.0.values().map(|(new, _)| new)
    }

    fn unused(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(_, (_, is_used))| !is_used.get()).map(|(old, (new, _))| (old, new))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Mapping {
    pub namespaces: Renaming,
    pub clusters: Renaming,
}

impl Mapping {
    pub fn namespace<'a>(&'a self, namespace: &'a str) -> &'a str {
        self.namespaces.get(namespace).unwrap_or(namespace)
    }

    pub fn cluster<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.clusters.get(cluster).unwrap_or(cluster)
    }

    /// A warning for each old name that has not been met so far.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let namespaces = self.namespaces.unused().map(|(old, new)| {
            format!("--map-namespace {old}={new} renames nothing: {old} is not among the namespaces that are read")
        });
        namespaces.chain(self.clusters.unused().map(|(old, new)| {
            format!("--map-cluster {old}={new} renames nothing: no list of clusters that is written has {old}")
        }))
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
            let action = RuleAction::Rewrite(Arc::new(move |cluster| clusters.get(cluster).map(str::to_owned)));
            let lists = [event_path("replicationClusters"), "replicateTo".to_owned()];
            rules.extend(lists.map(|path| Rule { path, action: action.clone() }));
        }
        rules
    }
}
