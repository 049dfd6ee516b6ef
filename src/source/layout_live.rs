//! A live cluster's layout, as its admin API tells it.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::{Error, Inputs};
use crate::broker::{self, Cluster, if_told};
use crate::layout::schema::{Definitions, SchemaContent, SchemaVersion};
use crate::layout::{Layout, LocalTopic, NamespaceLayout, Tenant, left, own, tenant_of};
use crate::progress::{Progress, Unit};
use crate::pulsar::names::{partition_name, split_namespace, split_partition};

/// What a topic or a namespace without a retention, a TTL or a quota of its own gets.
pub const BROKER_DEFAULTS: [&str; 7] = [
    "defaultRetentionTimeInMinutes",
    "defaultRetentionSizeInMB",
    "ttlDurationDefaultInSeconds",
    "backlogQuotaDefaultLimitGB",
    "backlogQuotaDefaultLimitBytes",
    "backlogQuotaDefaultLimitSecond",
    "backlogQuotaDefaultRetentionPolicy",
];

/// The layout of the selected namespaces. One that cannot be read has a gap.
pub fn read_all(cluster: &Cluster, inputs: &Inputs, progress: &dyn Progress) -> Result<Layout, Error> {
    let mut layout = Layout { as_of: jiff::Timestamp::now().as_millisecond(), ..Layout::default() };
    let settings = cluster.configuration()?;
    let setting = |name: &str| settings.get(name).map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
    layout.cluster = setting("clusterName");
    layout.broker_defaults =
        BROKER_DEFAULTS.iter().filter_map(|name| Some((name.to_string(), setting(name)?))).collect();
    for (kind, names) in cluster.surroundings(layout.cluster.as_deref().unwrap_or_default())? {
        names.into_iter().for_each(|name| layout.left.add(kind, name));
    }

    let mut tenants = cluster.tenants()?;
    tenants.retain(|name| !own::is_tenant(name));
    layout.tenants = read_tenants(cluster, &tenants)?.into_iter().collect();
    for name in cluster.namespaces()? {
        match split_namespace(&name) {
            _ if own::is_namespace(&name) => layout.left.add(left::OWN_NAMESPACES, name),
            None => layout.left.add(left::OLD_STYLE_NAMESPACES, name),
            Some(_) => drop(layout.namespaces.insert(name, NamespaceLayout::default())),
        }
    }
    layout.narrow(&inputs.scope());

    let names: Vec<_> = std::mem::take(&mut layout.namespaces).into_keys().collect();
    progress.begin("reading the layout", names.len() as u64, Unit::Items);
    let reader = LayoutReader { cluster, creates_logs: true, definitions: Mutex::default() };
    let namespaces = cluster.for_each(&names, |name| {
        let namespace = reader.namespace(name, None);
        progress.advance(1);
        namespace
    })?;
    for (name, namespace) in names.into_iter().zip(namespaces) {
        match namespace {
            Some(found) if found.policies.get("deleted") == Some(&Value::Bool(true)) => {
                layout.left.add(left::DELETED_NAMESPACES, name)
            }
            found => layout.namespaces.extend(found.map(|found| (name, found))),
        }
    }
    Ok(layout)
}

/// As much of the layout as it takes to compare the cluster with `desired`. `creates_logs` is false for brokers that
/// have topic policies turned off.
pub fn read_like(
    cluster: &Cluster,
    desired: &Layout,
    creates_logs: bool,
    progress: &dyn Progress,
) -> Result<Layout, broker::Error> {
    let mut tenants = cluster.tenants()?;
    tenants.retain(|name| desired.tenants.contains_key(name));
    let mut layout = Layout { tenants: read_tenants(cluster, &tenants)?.into_iter().collect(), ..Layout::default() };

    let candidates: Vec<_> =
        desired.namespaces.iter().filter(|(name, _)| layout.tenants.contains_key(tenant_of(name))).collect();
    progress.begin("reading the cluster's layout", candidates.len() as u64, Unit::Items);
    let reader = LayoutReader { cluster, creates_logs, definitions: Mutex::default() };
    let namespaces = cluster.for_each(&candidates, |(name, desired)| {
        let found = reader.namespace(name, Some(desired));
        progress.advance(1);
        Ok::<_, broker::Error>(found?.map(|found| (name.to_string(), found)))
    })?;
    layout.namespaces.extend(namespaces.into_iter().flatten());
    Ok(layout)
}

fn read_tenants(cluster: &Cluster, names: &[String]) -> Result<Vec<(String, Tenant)>, broker::Error> {
    let read = |name: &String| Ok(cluster.tenant(name)?.map(|json| (name.clone(), Tenant::from_json(&json))));
    Ok(cluster.for_each(names, read)?.into_iter().flatten().collect())
}

struct LayoutReader<'a> {
    cluster: &'a Cluster,
    creates_logs: bool,
    definitions: Mutex<Definitions>,
}

impl LayoutReader<'_> {
    /// With `like`, it asks only for the subscriptions and schemas that a comparison with that needs.
    fn namespace(&self, name: &str, like: Option<&NamespaceLayout>) -> Result<Option<NamespaceLayout>, broker::Error> {
        let Some(Value::Object(policies)) = self.cluster.namespace_policies(name)? else { return Ok(None) };
        let mut namespace = NamespaceLayout { policies, ..NamespaceLayout::default() };
        match self.fill(name, like, &mut namespace) {
            Err(error) if self.cluster.is_cluster_wide(&error) => return Err(error),
            Err(error) => namespace.gaps.push(error.to_string()),
            Ok(()) => {}
        }
        Ok(Some(namespace))
    }

    fn fill(
        &self,
        name: &str,
        like: Option<&NamespaceLayout>,
        namespace: &mut NamespaceLayout,
    ) -> Result<(), broker::Error> {
        let cluster = self.cluster;
        namespace.policies.extend(cluster.local_policies(name)?);
        let partitioned = cluster.partitioned_topics(name)?;
        let metadata = cluster.for_each(&partitioned, |topic| cluster.partition_metadata(name, topic))?;
        for (topic, (partitions, property_names)) in partitioned.into_iter().zip(metadata) {
            namespace.add_partitioned(name, topic, partitions, &property_names);
        }

        let listed = Vec::from_iter(cluster.stored_topics(name)?);
        let stored = cluster.for_each(&listed, |local| {
            let wanted = like.map(|like| like.topics.get(&LocalTopic::persistent(split_partition(local).0)));
            let matters = wanted.is_none_or(|topic| topic.is_some_and(|topic| !topic.subscriptions.is_empty()));
            if matters && !own::is_topic(local) {
                cluster.stored_topic(name, local)
            } else {
                Ok(Some(Default::default()))
            }
        })?;
        for (local, stored) in listed.iter().zip(stored) {
            stored.into_iter().for_each(|stored| namespace.add_stored(name, local, stored));
        }
        namespace.sort_subscriptions();

        // A question about a schema makes a broker take the namespace on, which creates its `__change_events`.
        if self.creates_logs && listed.is_empty() && namespace.topics.is_empty() {
            return Ok(());
        }
        let with_schemas: BTreeSet<_> = match like {
            Some(like) => like.schemas.keys().collect(),
            None => namespace.topics.keys().map(|topic| &topic.name).collect(),
        };
        let with_schemas = Vec::from_iter(with_schemas.into_iter().cloned());
        let versions = cluster.for_each(&with_schemas, |local| {
            let topic = namespace.topics.get(&LocalTopic::persistent(local)).filter(|_| like.is_none());
            let witness = topic.map(|topic| partition_name(local, (topic.partitions > 0).then_some(0)));
            self.schema(name, local, witness.as_deref())
        })?;
        namespace.schemas.extend(with_schemas.into_iter().zip(versions).filter(|(_, versions)| !versions.is_empty()));
        Ok(())
    }

    /// Asked for the earlier versions, a broker deletes them all if the ledger of one is lost (see `broker::schemas`).
    /// So they are left missing if the stats of `witness`, the topic or a partition of it, show a lost ledger.
    fn schema(&self, namespace: &str, local: &str, witness: Option<&str>) -> Result<Vec<SchemaVersion>, broker::Error> {
        let Some((latest, definition)) = self.cluster.latest_schema(namespace, local)? else { return Ok(Vec::new()) };
        let is_damaged = |witness| if_told(self.cluster.lacks_schema_ledgers(namespace, witness, latest));
        let mut versions = Vec::new();
        let found = if latest == 0 {
            vec![(latest, definition)]
        } else if witness.map(is_damaged).transpose()?.flatten() == Some(true) {
            versions.push(SchemaVersion { number: latest - 1, entry: None, content: SchemaContent::Missing });
            vec![(latest, definition)]
        } else {
            self.cluster.schema_versions(namespace, local)?
        };
        let mut definitions = self.definitions.lock().unwrap_or_else(PoisonError::into_inner);
        let version =
            |(number, definition)| SchemaVersion { number, entry: None, content: definitions.share(definition) };
        versions.extend(found.into_iter().map(version));
        Ok(versions)
    }
}
