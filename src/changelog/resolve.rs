//! Sorts the metadata and the ledgers of events by namespace, and builds each selected namespace's log.

use std::collections::HashMap;

use rayon::prelude::*;

use super::accounting::{Fate, LedgerAccount};
use super::doubt::ledger_list;
use super::ends::LedgerEnds;
use super::from_content::EventLedgers;
use super::from_listing::Context;
use super::ledger_kinds::LedgerKinds;
use super::log_builder::LogBuilder;
use super::owners::Owners;
use super::schemas::SchemaIndex;
use super::{Log, LogRequest, Store};
use crate::metadata::{Claims, Mentions, Metadata};
use crate::pulsar::names;

#[derive(Default)]
pub struct Resolved {
    /// In the order of their names.
    pub logs: Vec<Log>,
    /// Every ledger of events that was looked into, by id.
    pub accounts: Vec<LedgerAccount>,
    /// About events that belong to none of the logs.
    pub notes: Vec<String>,
    /// Every namespace that the inputs mention, selected or not.
    pub namespaces: Vec<String>,
    /// Whether the metadata proves that no other namespace has a log, or had one at the time asked for.
    pub covers_cluster: bool,
}

fn covers_cluster(store: &Store, metadata: &Metadata, as_of: Option<i64>) -> bool {
    let highest_on_disk = store.evidence.highest_ledgers.iter().map(|(_, ledger)| *ledger).max();
    let is_current = metadata.cluster_wide_ledgers().is_some_and(|tree| tree.highest_issued >= highest_on_disk);
    is_current
        && metadata.cluster_wide_logs().is_some_and(|tree| as_of.is_none_or(|time| tree.deletions_known_since <= time))
}

pub fn resolve(store: &Store, metadata: &Metadata, kinds: &LedgerKinds, request: &LogRequest<'_>) -> Resolved {
    let owners = Owners::new(metadata, kinds);
    let mut mentions = Mentions::of_sources(metadata);
    for (stats, namespace) in metadata.stats.iter().zip(&owners.stats) {
        mentions.entry(namespace.clone()).or_default().add_stats(stats, owners.log_of_stats(stats));
    }
    let mut found = HashMap::<&str, EventLedgers<'_>>::new();
    for (id, ledger) in &kinds.events {
        let namespace = owners.namespace(*id).unwrap_or(&ledger.namespace);
        mentions.entry(namespace.to_owned()).or_default();
        found.entry(namespace).or_default().insert(*id, ledger);
    }

    let (schemas, none) = (SchemaIndex::new(metadata, kinds, &owners), EventLedgers::new());
    let resolve_one = |(namespace, mentions): (&String, _)| {
        let found = found.get(namespace.as_str()).unwrap_or(&none);
        let all = |fate| found.keys().map(|id| (*id, fate)).collect();
        let (log, fates, note) = if !(request.selects)(namespace) {
            (None, all(Fate::LeftOut), None)
        } else if names::split_namespace(namespace).is_none() {
            // `SystemTopicBasedTopicPoliciesService` files their events under a name without the cluster.
            let ledgers = ledger_list(&Vec::from_iter(found.keys().copied()));
            let note = format!(
                "the events in {ledgers} are left out: topic policies do not apply in the old-style namespace {namespace}"
            );
            (None, all(Fate::OldStyle), Some(note).filter(|_| !found.is_empty()))
        } else {
            let claims = Claims::new(metadata, namespace, mentions);
            let context = Context { ends: LedgerEnds::new(store, metadata, &claims), claims: &claims, kinds };
            LogBuilder::new(context, found, &owners, request).build(&schemas)
        };
        let account = |(ledger, fate)| {
            let compacted = found.get(&ledger).is_some_and(|ledger| ledger.compacted);
            LedgerAccount { ledger, namespace: namespace.clone(), compacted, fate }
        };
        (log, fates.into_iter().map(account).collect::<Vec<_>>(), note)
    };

    let mut resolved = Resolved::default();
    for (log, accounts, note) in mentions.par_iter().map(resolve_one).collect::<Vec<_>>() {
        resolved.logs.extend(log);
        resolved.accounts.extend(accounts);
        resolved.notes.extend(note);
    }
    resolved.accounts.sort();
    let covers_cluster = covers_cluster(store, metadata, request.as_of);
    Resolved { namespaces: mentions.into_keys().collect(), covers_cluster, ..resolved }
}
