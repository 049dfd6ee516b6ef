//! Whose each ledger, each file of stats and each schema document is. Several of them do not say.

use std::collections::{BTreeSet, HashMap};

use super::ledger_kinds::LedgerKinds;
use crate::metadata::{LogStats, Metadata, SchemaDocument};
use crate::pulsar::names::LogName;

pub struct Owners<'a> {
    kinds: &'a LedgerKinds,
    /// The ledgers that the metadata ties to a log.
    logs: HashMap<i64, LogName>,
    /// The namespace of each of the metadata's stats, in their order.
    pub stats: Vec<String>,
    /// The folders of the stats, each with the namespaces that it has stats of.
    folders: HashMap<&'a str, BTreeSet<String>>,
}

impl<'a> Owners<'a> {
    pub fn new(metadata: &'a Metadata, kinds: &'a LedgerKinds) -> Self {
        let mut owners = Owners { kinds, logs: metadata.owners(), stats: Vec::new(), folders: HashMap::new() };
        for stats in &metadata.stats {
            let by_ledgers = || stats.listing.all_ledgers().find_map(|ledger| owners.namespace(ledger));
            let namespace = stats.name.as_ref().map(|log| log.namespace.as_str()).or_else(by_ledgers);
            let namespace = namespace.map_or_else(|| stats.namespace_by_folder(), str::to_owned);
            owners.folders.entry(&stats.folder).or_default().insert(namespace.clone());
            owners.stats.push(namespace);
        }
        owners
    }

    /// The log that the metadata ties a ledger to.
    pub fn log(&self, ledger: i64) -> Option<&LogName> {
        self.logs.get(&ledger)
    }

    /// By the metadata, or else by the ledger's content.
    pub fn namespace(&self, ledger: i64) -> Option<&str> {
        let by_events = || Some(&self.kinds.events.get(&ledger)?.namespace);
        let by_schema = || Some(&self.kinds.schemas.get(&ledger)?.0);
        self.log(ledger).map(|log| &log.namespace).or_else(by_events).or_else(by_schema).map(String::as_str)
    }

    /// The stats' own name, or that of a log with which they share a ledger. Partitions share their schema ledgers.
    pub fn log_of_stats<'s>(&'s self, stats: &'s LogStats) -> Option<&'s LogName> {
        stats.name.as_ref().or_else(|| stats.listing.event_ledgers().find_map(|ledger| self.log(ledger)))
    }

    /// The namespaces whose stats lie beside the document. `None` if there are none, so that it may be anyone's.
    pub fn of_document(&self, document: &SchemaDocument) -> Option<&BTreeSet<String>> {
        self.folders.get(document.folder.as_str())
    }

    /// Every ledger that the metadata ties to a log, or that holds events, a schema or a compaction cursor.
    pub fn ledgers(&self) -> impl Iterator<Item = i64> {
        let LedgerKinds { events, schemas, cursors, .. } = self.kinds;
        self.logs.keys().chain(events.keys()).chain(schemas.keys()).chain(cursors.keys()).copied()
    }

    /// As [`Owners::namespace`], and for a cursor's ledger by the ledgers that it points at.
    pub fn namespace_of_any(&self, ledger: i64) -> Option<&str> {
        let pointed_at = self.kinds.cursors.get(&ledger).into_iter().flatten();
        let mut pointed_at = pointed_at.flat_map(|record| [record.ledger, record.horizon.ledger]);
        self.namespace(ledger).or_else(|| pointed_at.find_map(|ledger| self.namespace(ledger)))
    }
}
