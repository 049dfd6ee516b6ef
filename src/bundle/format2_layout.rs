//! The layout in a bundle of format 2, field for field. A field may be added, with a default, but none may change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::format2_metadata::NamespaceScope;
use super::stored::Position;
use crate::layout::left::Left;
use crate::layout::schema::{self, SchemaContent};
use crate::layout::{self, LocalTopic, NamespaceLayout, TopicLayout};

#[derive(Serialize, Deserialize)]
pub struct Layout {
    as_of: i64,
    scope: NamespaceScope,
    cluster: Option<String>,
    broker_defaults: BTreeMap<String, String>,
    tenants: BTreeMap<String, Tenant>,
    namespaces: BTreeMap<String, Namespace>,
    /// Each distinct schema once.
    definitions: Vec<Definition>,
    gaps: Vec<String>,
    doubts: Vec<String>,
    left: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct Tenant {
    admin_roles: BTreeSet<String>,
    allowed_clusters: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Namespace {
    /// As the cluster had them, whatever its release.
    policies: Map<String, Value>,
    topics: Vec<Topic>,
    schemas: BTreeMap<String, Vec<SchemaVersion>>,
    gaps: Vec<String>,
    left: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct Topic {
    name: String,
    is_persistent: bool,
    partitions: u32,
    stored_partitions: u32,
    subscriptions: Vec<(String, Option<u32>)>,
    entries: u64,
}

#[derive(Serialize, Deserialize)]
struct SchemaVersion {
    number: i64,
    entry: Option<Position>,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    /// An index into the definitions.
    Defined(usize),
    Deletion,
    Missing,
}

#[derive(Serialize, Deserialize)]
struct Definition {
    kind: String,
    text: String,
    properties: BTreeMap<String, String>,
}

impl From<Layout> for layout::Layout {
    fn from(stored: Layout) -> Self {
        let definition =
            |Definition { kind, text, properties }| Arc::new(schema::Definition { kind, text, properties });
        let definitions: Vec<_> = stored.definitions.into_iter().map(definition).collect();
        let tenant = |Tenant { admin_roles, allowed_clusters }| layout::Tenant { admin_roles, allowed_clusters };
        Self {
            as_of: stored.as_of,
            scope: stored.scope.into(),
            cluster: stored.cluster,
            broker_defaults: stored.broker_defaults,
            tenants: stored.tenants.into_iter().map(|(name, stored)| (name, tenant(stored))).collect(),
            namespaces: stored.namespaces.into_iter().map(|(name, stored)| (name, stored.open(&definitions))).collect(),
            gaps: stored.gaps,
            doubts: stored.doubts,
            left: Left(stored.left),
        }
    }
}

impl From<&layout::Layout> for Layout {
    fn from(own: &layout::Layout) -> Self {
        let mut indexes = HashMap::new();
        let namespaces =
            own.namespaces.iter().map(|(name, own)| (name.clone(), Namespace::of(own, &mut indexes))).collect();
        let mut definitions = Vec::from_iter(indexes);
        definitions.sort_by_key(|(_, index)| *index);
        let definition = |(own, _): (&schema::Definition, usize)| {
            let schema::Definition { kind, text, properties } = own.clone();
            Definition { kind, text, properties }
        };
        let tenant = |layout::Tenant { admin_roles, allowed_clusters }| Tenant { admin_roles, allowed_clusters };
        Self {
            as_of: own.as_of,
            scope: own.scope.clone().into(),
            cluster: own.cluster.clone(),
            broker_defaults: own.broker_defaults.clone(),
            tenants: own.tenants.iter().map(|(name, own)| (name.clone(), tenant(own.clone()))).collect(),
            namespaces,
            definitions: definitions.into_iter().map(definition).collect(),
            gaps: own.gaps.clone(),
            doubts: own.doubts.clone(),
            left: own.left.0.clone(),
        }
    }
}

impl Namespace {
    fn open(self, definitions: &[Arc<schema::Definition>]) -> NamespaceLayout {
        let topic = |Topic { name, is_persistent, partitions, stored_partitions, subscriptions, entries }| {
            (LocalTopic { name, is_persistent }, TopicLayout { partitions, stored_partitions, subscriptions, entries })
        };
        let version = |SchemaVersion { number, entry, content }| {
            let content = match content {
                Content::Defined(index) => {
                    definitions.get(index).cloned().map_or(SchemaContent::Missing, SchemaContent::Defined)
                }
                Content::Deletion => SchemaContent::Deletion,
                Content::Missing => SchemaContent::Missing,
            };
            schema::SchemaVersion { number, entry: entry.map(Into::into), content }
        };
        let schema = |(topic, versions): (String, Vec<_>)| (topic, versions.into_iter().map(version).collect());
        NamespaceLayout {
            policies: self.policies,
            topics: self.topics.into_iter().map(topic).collect(),
            schemas: self.schemas.into_iter().map(schema).collect(),
            gaps: self.gaps,
            left: Left(self.left),
        }
    }

    /// `indexes` numbers the definitions in the order in which they are first met.
    fn of<'a>(own: &'a NamespaceLayout, indexes: &mut HashMap<&'a schema::Definition, usize>) -> Self {
        let topic = |(name, topic): (&LocalTopic, &TopicLayout)| {
            let LocalTopic { name, is_persistent } = name.clone();
            let TopicLayout { partitions, stored_partitions, subscriptions, entries } = topic.clone();
            Topic { name, is_persistent, partitions, stored_partitions, subscriptions, entries }
        };
        let mut version = |own: &'a schema::SchemaVersion| {
            let next = indexes.len();
            let content = match &own.content {
                SchemaContent::Defined(definition) => Content::Defined(*indexes.entry(definition).or_insert(next)),
                SchemaContent::Deletion => Content::Deletion,
                SchemaContent::Missing => Content::Missing,
            };
            SchemaVersion { number: own.number, entry: own.entry.map(Into::into), content }
        };
        let schemas = own.schemas.iter().map(|(topic, own)| (topic.clone(), own.iter().map(&mut version).collect()));
        Namespace {
            policies: own.policies.clone(),
            topics: own.topics.iter().map(topic).collect(),
            schemas: schemas.collect(),
            gaps: own.gaps.clone(),
            left: own.left.0.clone(),
        }
    }
}
