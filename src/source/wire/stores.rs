//! Finds one cluster's three trees among the `zk:` inputs, and reads BookKeeper's.

use std::collections::BTreeSet;

use crate::Access;
use crate::bookie::{AddressLookup, frame};
use crate::source::Error;
use crate::zk::{self, LiveZooKeeper, ZooKeeperAddress};
use crate::zookeeper::LiveNode;

pub const MANAGED_LEDGERS: &str = "/managed-ledgers";
pub const NAMESPACES: &str = "/admin/policies";
/// Where `PulsarClusterMetadataSetup` puts BookKeeper's tree.
pub const LEDGERS: &str = "/ledgers";
/// How many nodes are looked into for a chroot to suggest.
const CHROOTS_TRIED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum MissingTree {
    #[error(
        "{addresses} has no {MANAGED_LEDGERS}. Give the brokers' metadataStoreUrl or zookeeperServers, with its path{hint}"
    )]
    ManagedLedgers { addresses: String, hint: String },
    #[error("no bookie has registered in {addresses}. Add the bookies' metadataServiceUri as another input")]
    Ledgers { addresses: String },
}

impl From<zk::Error> for Error {
    fn from(error: zk::Error) -> Self {
        match error {
            zk::Error::Access(error) => Error::Cluster(error),
            other => Error::ZooKeeper(other.into()),
        }
    }
}

/// The running metadata stores of one cluster.
pub struct LiveStores {
    /// Has the managed ledgers and the schemas.
    pub local: LiveZooKeeper,
    /// Each store that has tenants. One that the cluster has moved away from can be among them.
    pub configurations: Vec<LiveZooKeeper>,
    pub ledgers: LedgerTree,
}

impl LiveStores {
    pub fn find(addresses: &[ZooKeeperAddress], access: &Access) -> Result<Self, Error> {
        let connect = |address: &ZooKeeperAddress| LiveZooKeeper::connect(address.clone(), access);
        let given = addresses.iter().map(connect).collect::<Result<Vec<_>, _>>()?;
        let names = || addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");

        let mut stores = given.clone();
        if having(&given, MANAGED_LEDGERS)?.is_empty() {
            // BookKeeper's own address names its tree, which lies beside Pulsar's.
            stores.extend(having(&given, "/LAYOUT")?.iter().filter_map(|(tree, _)| tree.parent()));
        }
        let mut locals = having(&stores, MANAGED_LEDGERS)?;
        locals.sort_by_key(|(_, has_children)| !has_children);
        let local = match &locals[..] {
            [] => {
                let missing = MissingTree::ManagedLedgers { addresses: names(), hint: suggest_chroot(&given) };
                return Err(Error::ZooKeeper(missing.into()));
            }
            [(first, _), (second, true), ..] => return Err(two_clusters(first, second)),
            [(only, _), ..] => only.clone(),
        };
        let configurations = having(&stores, NAMESPACES)?.into_iter().filter(|(_, has_tenants)| *has_tenants);
        let configurations = configurations.map(|(store, _)| store).collect();
        let ledgers = LedgerTree::find(&given, &local)?;
        let ledgers = ledgers.ok_or_else(|| Error::ZooKeeper(MissingTree::Ledgers { addresses: names() }.into()))?;
        Ok(LiveStores { local, configurations, ledgers })
    }

    /// Only a broker's own settings say which of several registered clusters it is of.
    pub fn cluster_name(&self) -> Result<Option<String>, Error> {
        let [store] = &self.configurations[..] else { return Ok(None) };
        let mut names = store.children("/admin/clusters")?;
        names.retain(|name| name != "global");
        Ok(names.pop().filter(|_| names.is_empty()))
    }
}

fn two_clusters(first: &LiveZooKeeper, second: &LiveZooKeeper) -> Error {
    Error::TwoClusters { first: first.address.to_string(), second: second.address.to_string() }
}

/// The stores that have that node, each with whether it has children. One that was given under two names counts once.
fn having(stores: &[LiveZooKeeper], path: &str) -> Result<Vec<(LiveZooKeeper, bool)>, Error> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for store in stores {
        if store.node(path)?.is_some_and(|node| seen.insert((node.created.zxid, node.created.time))) {
            found.push((store.clone(), !store.children(path)?.is_empty()));
        }
    }
    Ok(found)
}

fn suggest_chroot(given: &[LiveZooKeeper]) -> String {
    let near = |store: &LiveZooKeeper| {
        let children = store.children("").unwrap_or_default().into_iter().take(CHROOTS_TRIED);
        Vec::from_iter(children.map(|child| store.below(&format!("/{child}"))).chain(store.parent()))
    };
    let has_topics = |store: &LiveZooKeeper| matches!(store.node(MANAGED_LEDGERS), Ok(Some(_)));
    let found: Vec<_> = given.iter().flat_map(near).filter(has_topics).map(|store| store.address.to_string()).collect();
    if found.is_empty() { String::new() } else { format!(". Did you mean {}?", found.join(" or ")) }
}

/// How a ledger's id becomes its path, by the class that the node `LAYOUT` names.
#[derive(Clone, Copy)]
enum LedgerPaths {
    Flat,
    Hierarchical,
    LongHierarchical,
}

impl LedgerPaths {
    fn named_in(layout: &[u8]) -> Self {
        match String::from_utf8_lossy(layout) {
            name if name.contains(".FlatLedgerManager") => LedgerPaths::Flat,
            name if name.contains(".LongHierarchicalLedgerManager") => LedgerPaths::LongHierarchical,
            _ => LedgerPaths::Hierarchical,
        }
    }

    /// As BookKeeper's `StringUtils.getHybridHierarchicalLedgerPath` and its neighbours write it.
    fn path(self, id: i64) -> String {
        let part = |digits: u32| id / 10i64.pow(digits) % 10_000;
        match self {
            LedgerPaths::Flat => format!("/L{id:010}"),
            LedgerPaths::Hierarchical if id < i32::MAX.into() => {
                format!("/{:02}/{:04}/L{:04}", part(8), part(4), part(0))
            }
            _ => format!("/{:03}/{:04}/{:04}/{:04}/L{:04}", part(16), part(12), part(8), part(4), part(0)),
        }
    }
}

/// BookKeeper's tree in a running ZooKeeper.
pub struct LedgerTree {
    pub store: LiveZooKeeper,
    paths: LedgerPaths,
    /// The id of every bookie that has ever joined, and has not been decommissioned.
    pub bookies: Vec<String>,
}

impl LedgerTree {
    /// Setting up a cluster formats a tree beside Pulsar's even if the bookies then use another, so only one that has
    /// bookies counts. One that was given by its own path goes before one that merely lies in an input.
    pub fn find(given: &[LiveZooKeeper], local: &LiveZooKeeper) -> Result<Option<Self>, Error> {
        let within: Vec<_> = given.iter().chain([local]).map(|store| store.below(LEDGERS)).collect();
        for candidates in [given, &within] {
            let opened = having(candidates, "/LAYOUT")?.into_iter().map(|(store, _)| LedgerTree::open(store));
            let mut trees = opened.collect::<Result<Vec<_>, _>>()?;
            trees.retain(|tree| !tree.bookies.is_empty());
            if let [first, second, ..] = &trees[..] {
                return Err(two_clusters(&first.store, &second.store));
            }
            if let Some(tree) = trees.pop() {
                return Ok(Some(tree));
            }
        }
        Ok(None)
    }

    fn open(store: LiveZooKeeper) -> Result<Self, Error> {
        let paths = LedgerPaths::named_in(&store.node("/LAYOUT")?.map(|node| node.data).unwrap_or_default());
        Ok(LedgerTree { paths, bookies: store.children("/cookies")?, store })
    }

    /// The node of each of these ledgers, if it exists.
    pub fn nodes(&self, ids: &[i64]) -> Result<Vec<Option<LiveNode>>, Error> {
        Ok(self.store.nodes(&Vec::from_iter(ids.iter().map(|id| self.paths.path(*id))))?)
    }

    /// A running bookie has a node in one of two places (`ZKRegistrationManager`).
    pub fn address_lookup(&self) -> AddressLookup {
        let store = self.store.clone();
        Box::new(move |bookie| {
            let nodes = store.nodes(&["/available", "/available/readonly"].map(|folder| format!("{folder}/{bookie}")));
            nodes.ok()?.into_iter().flatten().find_map(|node| frame::registered_address(&node.data))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bookkeeper::ledger::id_from_path;

    #[test]
    fn each_layout_has_its_own_paths() {
        for (factory, id, path) in [
            ("Hierarchical", 12345, "/00/0001/L2345"),
            ("Hierarchical", 2_147_483_646, "/21/4748/L3646"),
            ("Hierarchical", 1 << 31, "/000/0000/0021/4748/L3648"),
            ("LegacyHierarchical", 0, "/00/0000/L0000"),
            ("LongHierarchical", 7, "/000/0000/0000/0000/L0007"),
            ("LongHierarchical", i64::MAX, "/922/3372/0368/5477/L5807"),
            ("Flat", 12345, "/L0000012345"),
        ] {
            let layout = format!("2\norg.apache.bookkeeper.meta.{factory}LedgerManagerFactory:1");
            assert_eq!(LedgerPaths::named_in(layout.as_bytes()).path(id), path);
            assert_eq!(id_from_path(path), Some(id));
        }
    }
}
