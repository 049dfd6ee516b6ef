//! Reads the nodes of the selected namespaces from a running ZooKeeper, and makes sources of them.

use std::collections::{BTreeMap, BTreeSet};

use super::download::Download;
use super::followed::FollowedNamespace;
use super::stores::{LEDGERS, LiveStores, MANAGED_LEDGERS, NAMESPACES};
use super::{READING_NAMESPACES, WireRead, in_parallel};
use crate::metadata::{self, ManagedLedgers, Source};
use crate::progress::Progress;
use crate::pulsar::names::CHANGE_EVENTS;
use crate::source::{Error, Inputs};
use crate::zk::LiveZooKeeper;
use crate::zookeeper::{LiveNode, Moment};

const PARTITIONED_TOPICS: &str = "/admin/partitioned-topics";
const LOCAL_POLICIES: &str = "/admin/topic-policies/local";
const GLOBAL_POLICIES: &str = "/admin/topic-policies/global";

pub fn read(
    stores: &LiveStores,
    download: Download,
    inputs: &Inputs,
    with_topics: bool,
    progress: &dyn Progress,
) -> Result<WireRead, Error> {
    let mut all = namespaces_in(&stores.local, MANAGED_LEDGERS)?;
    all.extend(namespaces_in(&stores.local, LOCAL_POLICIES)?);
    for store in &stores.configurations {
        all.extend(namespaces_in(store, NAMESPACES)?);
    }
    let selected: Vec<_> = all.iter().filter(|namespace| inputs.selects(namespace)).cloned().collect();
    let follow = |namespace: &String| {
        download.until_settled(|ledgers| FollowedNamespace::read(stores, &download, namespace, ledgers))
    };
    let (followed, ledgers): (Vec<_>, Vec<_>) =
        in_parallel(READING_NAMESPACES, &selected, follow, progress)?.into_iter().unzip();

    // The rest is read after the logs. So a namespace or a topic that it lacks was deleted, and is not merely new.
    let mut read = WireRead::of_download(download, ledgers)?;
    let is_local = |store: &&LiveZooKeeper| store.address == stores.local.address;
    for store in stores.configurations.iter().filter(|store| !is_local(store)) {
        let source = source(store, &configuration_nodes(store, &selected)?, &selected, with_topics)?;
        read.sources.push((store.address.to_string(), source));
    }
    let local = local_source(stores, &followed, &selected, with_topics)?;
    read.sources.push((stores.local.address.to_string(), local));
    read.sources.iter_mut().for_each(|(_, source)| source.scope = inputs.scope());

    if stores.configurations.is_empty() {
        read.notes.push(format!(
            "{} has no tenants, so a deleted namespace that left its log behind looks like any other. Add the brokers' \
             configurationMetadataStoreUrl as another input",
            stores.local.address
        ));
    }
    read.remarks = selected.into_iter().zip(followed).map(|(namespace, found)| (namespace, found.remarks)).collect();
    read.namespaces = all.into_iter().collect();
    Ok(read)
}

/// The folders of the tenants under `tree`.
fn tenant_folders(store: &LiveZooKeeper, tree: &str) -> Result<Vec<String>, Error> {
    Ok(store.children(tree)?.iter().map(|tenant| format!("{tree}/{tenant}")).collect())
}

fn namespaces_in(store: &LiveZooKeeper, tree: &str) -> Result<BTreeSet<String>, Error> {
    let folders = tenant_folders(store, tree)?;
    let mut namespaces = BTreeSet::new();
    for (folder, names) in folders.iter().zip(store.children_of_each(&folders)?) {
        namespaces.extend(names.iter().map(|name| format!("{}/{name}", &folder[tree.len() + 1..])));
    }
    Ok(namespaces)
}

/// The topic policies under `tree`, in those of the `namespaces` that have any. Those are in order.
fn policy_nodes(store: &LiveZooKeeper, tree: &str, namespaces: &[String]) -> Result<Vec<LiveNode>, Error> {
    let found = namespaces_in(store, tree)?.into_iter().filter(|namespace| namespaces.binary_search(namespace).is_ok());
    let domains = |namespace| ["persistent", "non-persistent"].map(|domain| format!("{tree}/{namespace}/{domain}"));
    let folders: Vec<_> = found.flat_map(domains).collect();
    let mut paths = Vec::new();
    for (folder, names) in folders.iter().zip(store.children_of_each(&folders)?) {
        paths.extend(names.iter().map(|name| format!("{folder}/{name}")));
    }
    Ok(store.nodes(&paths)?.into_iter().flatten().collect())
}

/// The folders come last, so that their times show when a namespace that is absent was deleted.
fn configuration_nodes(store: &LiveZooKeeper, namespaces: &[String]) -> Result<Vec<LiveNode>, Error> {
    let own = namespaces.iter().flat_map(|namespace| {
        [format!("{PARTITIONED_TOPICS}/{namespace}/persistent/{CHANGE_EVENTS}"), format!("{NAMESPACES}/{namespace}")]
    });
    let paths: Vec<_> = own.chain(tenant_folders(store, NAMESPACES)?).chain([NAMESPACES.to_owned()]).collect();
    let mut nodes = policy_nodes(store, GLOBAL_POLICIES, namespaces)?;
    nodes.extend(store.nodes(&paths)?.into_iter().flatten());
    Ok(nodes)
}

/// The managed ledgers with BookKeeper's tree, and with the configuration if that is in the same store.
fn local_source(
    stores: &LiveStores,
    followed: &[FollowedNamespace],
    namespaces: &[String],
    with_topics: bool,
) -> Result<Source, Error> {
    let store = &stores.local;
    let mut paths = tenant_folders(store, MANAGED_LEDGERS)?;
    paths.extend(namespaces.iter().map(|namespace| format!("/admin/local-policies/{namespace}")));
    let mut nodes = policy_nodes(store, LOCAL_POLICIES, namespaces)?;
    nodes.extend(store.nodes(&paths)?.into_iter().flatten());
    nodes.extend(followed.iter().flat_map(|found| found.nodes.iter().cloned()));
    if stores.configurations.iter().any(|other| other.address == store.address) {
        nodes.extend(configuration_nodes(store, namespaces)?);
    }

    let named: BTreeMap<_, _> = followed.iter().flat_map(|found| &found.ledger_nodes).collect();
    let of_tree = stores.ledgers.store.nodes(&["/INSTANCEID".to_owned(), "/idgen".to_owned()])?;
    // BookKeeper's tree can be in another ensemble, whose transaction ids say nothing about this one's.
    nodes.extend(of_tree.iter().chain(named.values().copied()).flatten().map(|node| LiveNode {
        path: format!("{LEDGERS}{}", node.path),
        created: Moment { zxid: 0, ..node.created },
        ..node.clone()
    }));

    let mut source = source(store, &nodes, namespaces, with_topics)?;
    let ledgers = source.ledgers.get_or_insert_default();
    ledgers.has_only_named = true;
    // A ledger is created before any log names it.
    ledgers.highest_created = named.keys().next_back().map(|id| **id);
    ledgers.highest_issued = ledgers.highest_issued.max(ledgers.highest_created);
    let without_topics = ManagedLedgers { deletions_known_since: i64::MAX, ..ManagedLedgers::default() };
    source.managed_ledgers.get_or_insert(without_topics);
    Ok(source)
}

fn source(
    store: &LiveZooKeeper,
    nodes: &[LiveNode],
    namespaces: &[String],
    with_topics: bool,
) -> Result<Source, Error> {
    let mut source = metadata::zookeeper::live_source(nodes).map_err(|problem| Error::ZooKeeper(problem.into()))?;
    if with_topics {
        let topics = source.topics.get_or_insert_default();
        for namespace in namespaces {
            let folders = [MANAGED_LEDGERS, PARTITIONED_TOPICS].map(|tree| format!("{tree}/{namespace}/persistent"));
            metadata::zookeeper::add_topics(topics, namespace, &store.children_of_each(&folders)?.concat());
        }
    }
    Ok(source)
}
