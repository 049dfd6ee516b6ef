//! Reads a layout from a running ZooKeeper, and its schemas from the running bookies.

use std::collections::{BTreeMap, HashMap};

use super::ledger::{LedgerReader, Received, WantedLedger};
use super::stores::{LiveStores, NAMESPACES};
use super::{in_parallel, live_stores};
use crate::bookkeeper::ledger::Ledger;
use crate::broker::RetryPolicy;
use crate::layout::{Layout, nodes};
use crate::metadata::NamespaceScope;
use crate::progress::{Progress, Unit};
use crate::pulsar::Position;
use crate::source::{Error, Inputs};
use crate::zk::LiveZooKeeper;
use crate::zookeeper::LiveNode;

/// How many nodes are asked for between two steps of the progress bar.
const BATCH: usize = 1000;

/// The layout of the selected namespaces. `None` unless the `zk:` inputs have a configuration store.
pub fn read(inputs: &Inputs, progress: &dyn Progress) -> Result<Option<Layout>, Error> {
    let Some(stores) = live_stores(inputs)?.filter(|stores| !stores.configurations.is_empty()) else { return Ok(None) };
    let (as_of, scope) = (jiff::Timestamp::now().as_millisecond(), inputs.scope());
    // Brokers declare a topic's partitions before they create them. In this order, none is seen without its topic.
    let own = subtrees(&stores.local, &nodes::CLUSTER_TREES, &scope, progress)?;
    let configurations =
        stores.configurations.iter().map(|store| subtrees(store, &nodes::CONFIGURATION_TREES, &scope, progress));
    // A store that the cluster has moved away from has stopped changing.
    let last_change = |nodes: &Vec<LiveNode>| nodes.iter().map(|node| node.changed.time).max();
    let configuration = configurations.collect::<Result<Vec<_>, _>>()?.into_iter().max_by_key(last_change);

    let all = configuration.iter().flatten().chain(&own);
    let mut layout = Layout { as_of, ..nodes::read(&all.map(|node| (node.path.as_str(), &node.data[..])).collect()) };
    layout.narrow(&scope);
    let payloads = schema_entries(&stores, &layout, inputs, progress)?;
    layout.read_schemas(|entry| payloads.get(&entry).map(Vec::as_slice));
    Ok(Some(layout))
}

/// Level by level, without what belongs to a namespace outside `scope`.
fn subtrees(
    store: &LiveZooKeeper,
    tops: &[&str],
    scope: &NamespaceScope,
    progress: &dyn Progress,
) -> Result<Vec<LiveNode>, Error> {
    // Every namespace's own node is read, to tell a tenant that has none from one whose namespaces are not selected.
    let is_wanted =
        |path: &String| path.starts_with(NAMESPACES) || nodes::namespace_of(path).is_none_or(|it| scope.contains(it));
    let (mut found, mut level) = (Vec::new(), Vec::from_iter(tops.iter().map(|top| top.to_string())));
    while !level.is_empty() {
        progress.begin("reading the layout", level.len() as u64, Unit::Items);
        let mut next = Vec::new();
        for paths in level.chunks(BATCH) {
            let nodes = Vec::from_iter(store.nodes(paths)?.into_iter().flatten());
            let folders = nodes.iter().filter(|node| node.children_created != 0);
            let folders = Vec::from_iter(folders.map(|node| node.path.clone()));
            for (folder, names) in folders.iter().zip(store.children_of_each(&folders)?) {
                next.extend(names.iter().map(|name| format!("{folder}/{name}")).filter(is_wanted));
            }
            found.extend(nodes);
            progress.advance(paths.len() as u64);
        }
        level = next;
    }
    Ok(found)
}

/// The payloads of the layout's schema versions. One that no bookie sends whole is left out, and so becomes a gap.
fn schema_entries(
    stores: &LiveStores,
    layout: &Layout,
    inputs: &Inputs,
    progress: &dyn Progress,
) -> Result<HashMap<Position, Vec<u8>>, Error> {
    let (reader, retry_policy) = (LedgerReader::of_stores(stores, inputs)?, RetryPolicy::new(&inputs.access));
    let wanted = Vec::from_iter(layout.wanted_entries());
    let ids = Vec::from_iter(wanted.iter().map(|entry| entry.ledger));
    let nodes = ids.iter().zip(stores.ledgers.nodes(&ids)?);
    let metadata: BTreeMap<_, _> =
        nodes.filter_map(|(id, node)| Some((*id, Ledger::from_node(&node?.data)?))).collect();

    let read_one = |position: &Position| {
        let (id, entries, mut found) = (position.ledger, Some(position.entry.saturating_add(1)), None);
        reader.read(
            WantedLedger { id, metadata: metadata.get(&id), entries },
            position.entry.max(0),
            &mut |received| {
                if let Received::Sound { payload, .. } = received {
                    found = Some((*position, payload.to_vec()));
                }
            },
        );
        retry_policy.check_interrupt()?;
        Ok(found)
    };
    Ok(in_parallel("reading schemas from bookies", &wanted, read_one, progress)?.into_iter().flatten().collect())
}
