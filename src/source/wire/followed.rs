//! Follows one namespace's logs from their nodes in a running ZooKeeper to their entries.
//!
//! Nothing is read at one moment, so the order matters: a log's list of ledgers, then its compaction cursor, then the
//! entries, and then the schemas. Whatever was trimmed from the list is then in the compacted ledger that the cursor
//! names, and each event's schema is among those found.

use std::collections::BTreeMap;

use super::download::{Download, NamespaceLedgers};
use super::ledger::WantedLedger;
use super::stores::{LiveStores, MANAGED_LEDGERS};
use crate::bookkeeper::ledger::Ledger;
use crate::changelog::{Assessment, Doubt};
use crate::metadata::tags::{self, Role, Tagged};
use crate::pulsar::names::{CHANGE_EVENTS, LogName};
use crate::pulsar::storage::{self, COMPACTION_CURSOR, Compaction, Cursor, ListedLedger};
use crate::source::Error;
use crate::zookeeper::LiveNode;

/// How many ledger ids are searched for a compaction that the cursor does not name.
const SEARCHED_IDS: i64 = 100_000;
const SEARCHED_AT_ONCE: usize = 1000;

/// What one reading of a namespace found in ZooKeeper.
#[derive(Default)]
pub struct FollowedNamespace {
    /// Those of its logs, their compaction cursors and their schemas.
    pub nodes: Vec<LiveNode>,
    /// Each ledger that those name, with its node in BookKeeper's tree if it has one.
    pub ledger_nodes: BTreeMap<i64, Option<LiveNode>>,
    pub remarks: Assessment,
}

struct LogFollower<'a> {
    stores: &'a LiveStores,
    download: &'a Download,
    ledgers: &'a mut NamespaceLedgers,
    found: FollowedNamespace,
}

/// A node in one of the text formats before BookKeeper 4.10 still shows that its ledger exists.
fn metadata_in(node: &LiveNode) -> Ledger {
    Ledger::from_node(&node.data).unwrap_or_default()
}

impl FollowedNamespace {
    /// A node that cannot be decoded is passed over here. Making a source of the nodes reports it.
    pub fn read(
        stores: &LiveStores,
        download: &Download,
        namespace: &str,
        ledgers: &mut NamespaceLedgers,
    ) -> Result<Self, Error> {
        let mut follower = LogFollower { stores, download, ledgers, found: FollowedNamespace::default() };
        let folder = format!("{MANAGED_LEDGERS}/{namespace}/persistent");
        let logs = stores.local.children(&folder)?.into_iter().filter_map(|topic| LogName::new(namespace, &topic));
        for log in logs.collect::<Vec<_>>() {
            follower.follow_log(&log, format!("{folder}/{}", log.local()))?;
        }
        if let Some(locator) = stores.local.node(&format!("/schemas/{namespace}/{CHANGE_EVENTS}"))? {
            for location in storage::schema_locator(&locator.data).unwrap_or_default() {
                follower.look_up_and_fetch(location.ledger)?;
            }
            follower.found.nodes.push(locator);
        }
        Ok(follower.found)
    }
}

impl LogFollower<'_> {
    fn follow_log(&mut self, log: &LogName, path: String) -> Result<(), Error> {
        let nodes = self.stores.local.nodes(&[path.clone(), format!("{path}/{COMPACTION_CURSOR}")])?;
        let [Some(node), cursor_node] = &nodes[..] else { return Ok(()) };
        let listed = storage::managed_ledger(&node.data).unwrap_or_default();
        let cursor = cursor_node.as_ref().and_then(|node| storage::cursor_node(&node.data).ok()).unwrap_or_default();
        self.found.nodes.extend(nodes.into_iter().flatten());

        // Bookies keep a trimmed ledger for minutes, and ZooKeeper does not, so its metadata is taken at once.
        let metadata = self.look_up(&Vec::from_iter(listed.iter().map(|ledger| ledger.id)))?;
        let compaction = self.find_compaction(log, cursor, &listed)?;
        if let Some(Compaction { ledger, .. }) = compaction {
            let metadata = self.found.ledger_nodes.get(&ledger).and_then(Option::as_ref).map(metadata_in);
            self.download
                .ledger(WantedLedger { id: ledger, metadata: metadata.as_ref(), entries: None }, self.ledgers)?;
        }
        // The ledgers before the horizon show whether compaction has skipped one, and hold the past.
        for (listed, metadata) in listed.iter().zip(&metadata) {
            let is_foreign =
                |ledger: &Ledger| tags::has_owner(ledger) && tags::owner(ledger).is_none_or(|it| it.0 != *log);
            if metadata.as_ref().is_some_and(is_foreign) {
                let [first, second] = [&self.stores.local, &self.stores.ledgers.store].map(|it| it.address.to_string());
                return Err(Error::TwoClusters { first, second });
            }
            if metadata.is_some() || !listed.offloaded {
                let wanted = WantedLedger { id: listed.id, metadata: metadata.as_ref(), entries: listed.entries };
                self.download.ledger(wanted, self.ledgers)?;
            }
        }
        Ok(())
    }

    fn look_up(&mut self, ids: &[i64]) -> Result<Vec<Option<Ledger>>, Error> {
        let nodes = self.stores.ledgers.nodes(ids)?;
        let metadata = nodes.iter().map(|node| node.as_ref().map(metadata_in)).collect();
        for (id, node) in ids.iter().zip(nodes) {
            if node.is_none() {
                self.ledgers.mark_gone(*id);
            }
            self.found.ledger_nodes.insert(*id, node);
        }
        Ok(metadata)
    }

    fn look_up_one(&mut self, id: i64) -> Result<Option<Ledger>, Error> {
        Ok(self.look_up(&[id])?.pop().flatten())
    }

    fn look_up_and_fetch(&mut self, id: i64) -> Result<(), Error> {
        let metadata = self.look_up_one(id)?;
        self.download.ledger(WantedLedger { id, metadata: metadata.as_ref(), entries: None }, self.ledgers)
    }

    /// The compaction that the broker goes by. Its ledger has been looked up.
    ///
    /// What the cursor has stored can differ from that in two ways. A broker stores at most one position a second
    /// (`managedLedgerDefaultMarkDeleteRateLimit`), so the cursor can name a ledger that a later compaction has
    /// deleted. And before pull request 16404, a compaction that is under way wipes the name.
    fn find_compaction(
        &mut self,
        log: &LogName,
        in_node: Cursor,
        listed: &[ListedLedger],
    ) -> Result<Option<Compaction>, Error> {
        let mut states = vec![in_node];
        if let Some(id) = in_node.ledger {
            let metadata = self.look_up_one(id)?;
            let wanted = WantedLedger { id, metadata: metadata.as_ref(), entries: None };
            states.extend(self.download.cursor(wanted, self.ledgers)?);
        }
        let Some(named) = states.iter().rev().find_map(|state| state.compaction) else { return Ok(None) };
        let may_be_replaced = self.look_up_one(named.ledger)?.is_none() && in_node.ledger.is_some();
        let later = if may_be_replaced { self.search_compaction(log, named, listed)? } else { None };

        if later.is_some() {
            self.ledgers.mark_replaced(named.ledger);
        }
        Ok(Some(later.unwrap_or(named)))
    }

    /// The latest compaction after `named`, by the tags of the ledgers that have been created since.
    fn search_compaction(
        &mut self,
        log: &LogName,
        named: Compaction,
        listed: &[ListedLedger],
    ) -> Result<Option<Compaction>, Error> {
        let issued = self.stores.ledgers.store.node("/idgen")?.map(|node| i64::from(node.children_created));
        let end = issued.filter(|issued| *issued > named.ledger);
        let start = named.ledger.saturating_add(1);
        let ids = end.map_or(Vec::new(), |end| (start.max(end - SEARCHED_IDS)..end).collect());
        for ids in ids.rchunks(SEARCHED_AT_ONCE) {
            for (&id, node) in ids.iter().zip(self.stores.ledgers.nodes(ids)?).rev() {
                let Some(ledger) = node.as_ref().map(metadata_in) else { continue };
                let own = tags::owner(&ledger).filter(|(owner, role)| owner == log && *role == Role::Compacted);
                let tagged = own.map(|(_, role)| Tagged { id, partition: log.partition, role, ledger: &ledger });
                if let Some(later) = tags::latest_compaction(tagged.into_iter()) {
                    self.found.ledger_nodes.insert(id, node);
                    return Ok(Some(later));
                }
            }
        }
        // While the list reaches back to the horizon, a later compaction has taken nothing out of it.
        let reaches_back = listed.first().is_some_and(|first| first.id <= named.horizon.ledger);
        if !reaches_back && end.is_none_or(|end| end - start > SEARCHED_IDS) {
            self.found.remarks.doubts.push(Doubt::CompactionMayBeReplaced { ledger: named.ledger });
        }
        Ok(None)
    }
}
