//! Reads a layout from the nodes of a metadata store, wherever those came from.
//!
//! The paths are those of `BaseResources` and its subclasses, `MetaStoreImpl` and `BookkeeperSchemaStorage`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::Value;

use super::schema::{SchemaContent, SchemaVersion};
use super::topics::StoredTopic;
use super::{Layout, LocalTopic, NamespaceLayout, Tenant, left, own};
use crate::pulsar::names::url_decoded;
use crate::pulsar::{self, storage};

/// The subtrees that a layout needs of the configuration store.
pub const CONFIGURATION_TREES: [&str; 4] =
    ["/admin/policies", "/admin/partitioned-topics", "/admin/clusters", "/admin/resourcegroups"];
/// The subtrees that a layout needs of the cluster's own store, which is often the same one.
pub const CLUSTER_TREES: [&str; 5] =
    ["/managed-ledgers", "/schemas", "/admin/local-policies", "/admin/configuration", "/bookies"];

/// The subtrees that have a folder for each namespace.
const BY_NAMESPACE: [&str; 4] =
    ["/managed-ledgers/", "/schemas/", "/admin/partitioned-topics/", "/admin/local-policies/"];

/// The namespace whose folder is at `path`, or above it.
pub fn namespace_of(path: &str) -> Option<&str> {
    let rest = BY_NAMESPACE.iter().find_map(|tree| path.strip_prefix(tree))?;
    let mut ends = rest.match_indices('/').map(|(index, _)| index).chain([rest.len()]);
    ends.nth(1).map(|end| &rest[..end])
}

/// Each node's data by its path, which starts below any chroot.
pub type Nodes<'a> = BTreeMap<&'a str, &'a [u8]>;

/// The schemas are still missing afterwards: see [`Layout::wanted_entries`] and [`Layout::read_schemas`].
pub fn read(nodes: &Nodes<'_>) -> Layout {
    let mut layout = Layout::default();
    layout.read_surroundings(nodes);
    layout.read_namespaces(nodes);
    for (name, namespace) in &mut layout.namespaces {
        let mut reader = NamespaceReader { nodes, name, namespace };
        reader.read_local_policies();
        reader.read_topics();
        reader.read_schemas();
    }
    layout
}

/// The nodes below `folder` in the order of their paths, each with its path from there on.
fn below<'a>(nodes: &'a Nodes<'a>, folder: &str) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
    let start = format!("{folder}/");
    let following = nodes.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
    following.map_while(move |(path, data)| Some((path.strip_prefix(&start)?, *data)))
}

fn json_object(data: &[u8]) -> Option<serde_json::Map<String, Value>> {
    serde_json::from_slice(data).ok()
}

fn unreadable(path: &str) -> String {
    format!("the node {path} cannot be read")
}

impl Layout {
    fn read_surroundings(&mut self, nodes: &Nodes<'_>) {
        let keys = |data| json_object(data).into_iter().flatten().map(|(key, _)| key);
        let mut clusters = BTreeSet::new();
        for (path, data) in below(nodes, "/admin/clusters") {
            match path.split('/').collect::<Vec<_>>()[..] {
                ["global"] => {}
                [cluster] => drop(clusters.insert(cluster)),
                [_, "namespaceIsolationPolicies"] => {
                    keys(data).for_each(|name| self.left.add(left::ISOLATION_POLICIES, name))
                }
                [_, "failureDomain", name] => self.left.add(left::FAILURE_DOMAINS, name),
                _ => {}
            }
        }
        match clusters.len() {
            1 => self.cluster = clusters.first().map(|name| name.to_string()),
            _ => clusters.into_iter().for_each(|name| self.left.add(left::OTHER_CLUSTERS, name)),
        }
        below(nodes, "/admin/resourcegroups").for_each(|(name, _)| self.left.add(left::RESOURCE_GROUPS, name));
        for (path, kind) in [("/admin/configuration", left::DYNAMIC_SETTINGS), ("/bookies", left::BOOKIE_RACKS)] {
            nodes.get(path).into_iter().flat_map(|data| keys(data)).for_each(|name| self.left.add(kind, name));
        }
    }

    fn read_namespaces(&mut self, nodes: &Nodes<'_>) {
        for (name, data) in below(nodes, "/admin/policies") {
            let json = json_object(data);
            match (name.matches('/').count(), json) {
                (0, _) if own::is_tenant(name) => {}
                (0, Some(json)) => drop(self.tenants.insert(name.to_owned(), Tenant::from_json(&json.into()))),
                // The folder of a cluster's old-style namespaces.
                (1, _) if data.is_empty() => {}
                _ if own::is_namespace(name) => self.left.add(left::OWN_NAMESPACES, name),
                (1, Some(policies)) if policies.get("deleted") == Some(&Value::Bool(true)) => {
                    self.left.add(left::DELETED_NAMESPACES, name)
                }
                (1, Some(policies)) => {
                    self.namespaces.insert(name.to_owned(), NamespaceLayout { policies, ..NamespaceLayout::default() });
                }
                (0 | 1, None) => self.gaps.push(unreadable(&format!("/admin/policies/{name}"))),
                _ => self.left.add(left::OLD_STYLE_NAMESPACES, name),
            }
        }
    }
}

struct NamespaceReader<'a> {
    nodes: &'a Nodes<'a>,
    name: &'a str,
    namespace: &'a mut NamespaceLayout,
}

impl NamespaceReader<'_> {
    fn read_local_policies(&mut self) {
        let path = format!("/admin/local-policies/{}", self.name);
        if let Some(data) = self.nodes.get(path.as_str()).filter(|data| !data.is_empty()) {
            match json_object(data) {
                Some(local) => self.namespace.policies.extend(local.into_iter().filter(|(_, value)| !value.is_null())),
                None => self.namespace.gaps.push(unreadable(&path)),
            }
        }
    }

    fn read_topics(&mut self) {
        for is_persistent in [true, false] {
            let domain = LocalTopic { name: String::new(), is_persistent }.domain();
            let folder = format!("/admin/partitioned-topics/{}/{domain}", self.name);
            for (encoded, data) in below(self.nodes, &folder).filter(|(_, data)| !data.is_empty()) {
                let json = Value::from(json_object(data).unwrap_or_default());
                let Some(partitions) = json["partitions"].as_u64().and_then(|count| count.try_into().ok()) else {
                    self.namespace.gaps.push(unreadable(&format!("{folder}/{encoded}")));
                    continue;
                };
                let properties: Vec<_> =
                    json["properties"].as_object().into_iter().flat_map(|it| it.keys()).cloned().collect();
                let topic = LocalTopic { name: url_decoded(encoded), is_persistent };
                self.namespace.add_partitioned(self.name, topic, partitions, &properties);
            }
        }

        let folder = format!("/managed-ledgers/{}/persistent", self.name);
        for (encoded, data) in below(self.nodes, &folder).filter(|(path, _)| !path.contains('/')) {
            let path = format!("{folder}/{encoded}");
            let stored = stored_topic(data, below(self.nodes, &path)).unwrap_or_else(|_| {
                self.namespace.gaps.push(format!("the node {path}, or one of its cursors, cannot be read"));
                StoredTopic::default()
            });
            self.namespace.add_stored(self.name, &url_decoded(encoded), stored);
        }
        self.namespace.sort_subscriptions();
    }

    fn read_schemas(&mut self) {
        let folder = format!("/schemas/{}", self.name);
        for (encoded, data) in below(self.nodes, &folder).filter(|(encoded, _)| !own::is_topic(encoded)) {
            let Ok(entries) = storage::schema_entries(data) else {
                self.namespace.gaps.push(unreadable(&format!("{folder}/{encoded}")));
                continue;
            };
            let version =
                |(number, entry)| SchemaVersion { number, entry: Some(entry), content: SchemaContent::Missing };
            self.namespace.schemas.insert(url_decoded(encoded), entries.into_iter().map(version).collect());
        }
    }
}

fn stored_topic<'a>(
    node: &[u8],
    cursors: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> Result<StoredTopic, pulsar::Error> {
    let stored = storage::managed_ledger_node(node)?;
    let cursor = |(encoded, data)| Ok((url_decoded(encoded), storage::cursor_property_names(data)?));
    Ok(StoredTopic {
        entries: stored.ledgers.iter().map(|ledger| ledger.entries().max(0) as u64).fold(0, u64::saturating_add),
        is_terminated: stored.terminated_at.is_some(),
        property_names: stored.properties.into_iter().map(|property| property.name).collect(),
        cursors: cursors.map(cursor).collect::<Result<_, _>>()?,
    })
}
