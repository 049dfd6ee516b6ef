//! Takes each log's list of ledgers from the admin API, for `--from-bookies`.
//!
//! Not every release tells a ledger's metadata safely, so each bookie is asked which of the ledgers it has.

use std::collections::BTreeSet;

use super::download::{Download, NamespaceLedgers};
use super::ledger::WantedLedger;
use super::stores::LedgerTree;
use super::{READING_NAMESPACES, WireRead, in_parallel};
use crate::bookie::{AddressLookup, split_address};
use crate::broker::{self, Cluster};
use crate::changelog::{Assessment, Doubt, LiveRead};
use crate::metadata::{Listing, LogStats, SchemaDocument};
use crate::progress::Progress;
use crate::pulsar::names::LogName;
use crate::source::{Error, Inputs, live};
use crate::zk::{LiveZooKeeper, ZooKeeperAddress};

/// Every bookie's id, and the means to find its address. Where the admin API does not tell those, as on 2.7 or for ids
/// that are no addresses, they are taken from the ZooKeeper that it names.
pub fn find_bookies(cluster: &Cluster, inputs: &Inputs) -> Result<(Vec<String>, AddressLookup), Error> {
    let given = || inputs.access.bookie_addresses.iter().map(|(id, _)| id.clone());
    let listed = match cluster.bookie_ids() {
        Err(error) if error.has_status(404) => None,
        listed => Some(listed?),
    };
    let ids: BTreeSet<_> = listed.into_iter().flatten().chain(given()).collect();
    let has_address = |id: &String| split_address(id).is_some() || given().any(|own| own == *id);
    let registry = if ids.is_empty() || !ids.iter().all(has_address) { cluster.bookie_registry()? } else { None };
    if let Some(address) = registry.filter(|address| ZooKeeperAddress::is_meant_by(address)) {
        let store = LiveZooKeeper::connect(ZooKeeperAddress::parse(&address)?, &inputs.access)?;
        if let Some(tree) = LedgerTree::find(std::slice::from_ref(&store), &store)? {
            return Ok((tree.bookies.clone(), tree.address_lookup()));
        }
    }
    if ids.is_empty() {
        let problem = "the cluster does not list its bookies. Name each with --bookie-address HOST:PORT";
        return Err(Error::Invalid { place: cluster.url(), problem: problem.into() });
    }
    Ok((ids.into_iter().collect(), Box::new(|_| None)))
}

/// Whether a broker has a namespace's log open. Asking for the stats of any other would make one recover its ledger.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LogLoading {
    Loaded,
    NotServed,
    PoliciesAreOff,
}

impl LogLoading {
    fn note(self) -> Option<String> {
        let (cause, remedy) = match self {
            LogLoading::Loaded => return None,
            LogLoading::NotServed => ("none was seen to serve the namespace", "Use any of its topics"),
            LogLoading::PoliciesAreOff => ("topic policies are off", "Turn them on"),
        };
        Some(format!(
            "no broker has loaded its log and can say where it ends, as {cause}. {remedy}, and run this again; or read \
             from ZooKeeper, with zk:HOST:PORT"
        ))
    }
}

/// What the admin API told of one namespace.
#[derive(Default)]
struct DescribedNamespace {
    stats: Vec<LogStats>,
    schema: Option<SchemaDocument>,
    remarks: Assessment,
}

pub fn read(
    cluster: &Cluster,
    download: Download,
    inputs: &Inputs,
    progress: &dyn Progress,
) -> Result<WireRead, Error> {
    let listed = live::namespaces(cluster, &inputs.without_exclusions())?;
    let namespaces: Vec<_> = listed.iter().filter(|name| inputs.selects(name)).cloned().collect();
    let served = cluster.follows_logs()?.then(|| cluster.served_namespaces()).transpose()?;
    let read_one = |namespace: &String| {
        let loading = match &served {
            Some(served) if served.contains(namespace) => LogLoading::Loaded,
            Some(_) => LogLoading::NotServed,
            None => LogLoading::PoliciesAreOff,
        };
        let result = download.until_settled(|ledgers| {
            let described = describe(cluster, namespace, loading)?;
            described.stats.iter().try_for_each(|stats| fetch(&download, &stats.listing, ledgers))?;
            Ok(described)
        });
        match result {
            // One namespace's trouble is that namespace's verdict.
            Err(Error::Cluster(error)) if !cluster.is_cluster_wide(&error) => Ok(Err(error)),
            result => result.map(Ok),
        }
    };
    let results = in_parallel(READING_NAMESPACES, &namespaces, read_one, progress)?;

    let (mut described, mut ledgers, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for (namespace, result) in namespaces.iter().zip(results) {
        match result {
            Ok((found, own)) => {
                described.push((namespace, found));
                ledgers.push(own);
            }
            Err(error) if error.has_status(404) && matches!(cluster.namespace_policies(namespace), Ok(None)) => {}
            Err(error) => {
                let gaps = vec![format!("its ledgers cannot be listed: {}", live::explain(cluster, namespace, &error))];
                unread.push(LiveRead { namespace: namespace.clone(), gaps, ..LiveRead::default() });
            }
        }
    }
    let mut read = WireRead::of_download(download, ledgers)?;
    for (namespace, mut found) in described {
        let lacks_horizon =
            |stats: &LogStats| stats.listing.cursor.compaction.is_some() && stats.listing.cursor.mark.is_none();
        if inputs.as_of.is_some() && found.stats.iter().any(lacks_horizon) {
            found.remarks.doubts.push(Doubt::CompactedSince(None));
        }
        read.documents.stats.extend(found.stats);
        read.documents.schemas.extend(found.schema);
        read.remarks.insert(namespace.clone(), found.remarks);
    }
    Ok(WireRead { unread, namespaces: listed, lists_every_namespace: true, ..read })
}

fn describe(cluster: &Cluster, namespace: &str, loading: LogLoading) -> Result<DescribedNamespace, broker::Error> {
    let is_loaded = loading == LogLoading::Loaded;
    let (stored, declared) = cluster.stored_and_declared_logs(namespace)?;
    let partitions = Some(declared.iter().filter(|log| log.partition.is_some()).count() as u32);
    let named = |log: &LogName, listing| LogStats {
        folder: namespace.to_owned(),
        name: Some(log.clone()),
        partitions,
        is_of_a_partition: Some(log.partition.is_some()),
        listing,
    };
    let mut described = DescribedNamespace::default();
    for log in &stored {
        // Brokers do not load a log that the partition metadata leaves out.
        let loaded = (is_loaded && declared.contains(log)).then(|| cluster.loaded_stats(log));
        let stats = match loaded {
            Some(Ok(stats)) => stats,
            Some(Err(error)) => {
                described
                    .remarks
                    .notes
                    .push(format!("only a broker's stats say where {log} ends, and those failed: {error}"));
                cluster.stored_stats(log)?
            }
            None => cluster.stored_stats(log)?,
        };
        described.stats.push(named(log, LogStats::new(stats, "").listing));
    }
    described.remarks.notes.extend(loading.note().filter(|_| !stored.is_empty()));
    let never_created = declared.iter().filter(|log| !stored.contains(log));
    described.stats.extend(never_created.map(|log| named(log, Listing::default())));

    if is_loaded && !stored.is_empty() && described.stats.iter().all(|stats| stats.listing.schema_ledgers.is_empty()) {
        // Without its schema, the verdict has a doubt of its own.
        let latest = cluster.latest_log_schema(namespace).ok().flatten();
        described.schema = latest.map(|schema| SchemaDocument {
            folder: namespace.to_owned(),
            version: schema.version,
            text: schema.text,
        });
    }
    Ok(described)
}

fn fetch(download: &Download, listing: &Listing, ledgers: &mut NamespaceLedgers) -> Result<(), Error> {
    let wanted = |id, entries| WantedLedger { id, metadata: None, entries };
    let mut compaction = listing.cursor.compaction;
    if let Some(id) = listing.cursor.ledger {
        compaction = download.cursor(wanted(id, None), ledgers)?.last().map_or(compaction, |last| last.compaction);
    }
    if let Some(compaction) = compaction {
        download.ledger(wanted(compaction.ledger, listing.compacted_entries), ledgers)?;
    }
    for listed in &listing.ledgers {
        // The last confirmed entry is in an earlier ledger for as long as this one is empty.
        let confirmed =
            listing.last_confirmed.map(|last| if last.ledger == listed.id { last.entry.saturating_add(1) } else { 0 });
        download.ledger(wanted(listed.id, listed.entries.or(confirmed)), ledgers)?;
    }
    listing.schema_ledgers.iter().try_for_each(|id| download.ledger(wanted(*id, Some(1)), ledgers))
}
