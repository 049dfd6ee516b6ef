//! Chooses what goes into a bundle: everything about the selected namespaces, and nothing about any other.

use std::collections::BTreeSet;

use crate::bundle::Manifest;
use crate::changelog::Owners;
use crate::metadata::{Metadata, NamespaceScope, SchemaDocument};
use crate::source::{Body, Dataset, Inputs};

/// Whether any namespace was read through a broker.
pub fn has_live_reads(dataset: &Dataset) -> bool {
    dataset.namespaces.iter().any(|namespace| match &namespace.body {
        Body::LiveRead(_) => true,
        Body::Stored(stored) => stored.api_read.is_some(),
        Body::Log(_) | Body::Records(_) => false,
    })
}

/// The manifest, and the ledgers whose entries go with it. The metadata's sources move from the dataset into the manifest,
/// as a copy of them takes 300 MiB for 100,000 namespaces.
pub fn select(dataset: &mut Dataset, inputs: &Inputs) -> (Manifest, Vec<i64>) {
    let (mut live_reads, mut api_reads) = (Vec::new(), Vec::new());
    for namespace in &dataset.namespaces {
        match &namespace.body {
            Body::LiveRead(read) => live_reads.push(read.clone()),
            Body::Stored(stored) => api_reads.extend(stored.api_read.clone()),
            Body::Log(_) | Body::Records(_) => {}
        }
    }
    let (scope, owners) = (inputs.scope(), Owners::new(&dataset.metadata, &dataset.kinds));
    let selects = |namespace: &str| dataset.selects(inputs, namespace);

    let stats = dataset.metadata.stats.iter().zip(&owners.stats).filter(|(_, namespace)| selects(namespace));
    let schemas = dataset.metadata.schemas.iter().filter_map(|document| match owners.of_document(document) {
        Some(beside) if !beside.iter().any(|namespace| selects(namespace)) => None,
        Some(beside) if beside.len() == 1 => Some(document.clone()),
        // A document that may be any namespace's keeps only its text. Its path could name a namespace that is left out,
        // and its version number could pass for the selected one's.
        _ => Some(SchemaDocument { folder: String::new(), version: None, text: document.text.clone() }),
    });
    let mut metadata = Metadata {
        sources: Vec::new(),
        stats: stats.map(|(stats, _)| stats.clone()).collect(),
        schemas: schemas.collect(),
    };

    // On one bookie of many, a cursor's ledger may point at no ledger that says whose it is. It holds only positions.
    let may_be_selected = |ledger: i64| owners.namespace_of_any(ledger).is_none_or(selects);
    let of_stats = metadata.stats.iter().flat_map(|stats| stats.listing.all_ledgers());
    let ledgers: BTreeSet<_> = owners.ledgers().chain(of_stats).filter(|ledger| may_be_selected(*ledger)).collect();

    let is_empty = dataset.metadata.sources.is_empty() && dataset.namespaces.is_empty();
    metadata.sources = std::mem::take(&mut dataset.metadata.sources);
    metadata.sources.iter_mut().for_each(|source| source.narrow(&scope));
    let mut evidence = dataset.store.evidence.clone();
    evidence.narrow(&scope);
    evidence.answers.retain(|ledger, _| ledgers.contains(ledger));
    let manifest = Manifest {
        metadata,
        evidence,
        offered: NamespaceScope::default(),
        lacks_dead_ledgers: dataset.lacks_dead_ledgers,
        is_whole_live_cluster: dataset.covers_cluster && (has_live_reads(dataset) || is_empty),
        live_reads,
        api_reads,
        provenance: dataset.provenance.clone(),
        layout: None,
    };
    (manifest, ledgers.into_iter().collect())
}
