//! The namespaces that have topic policies in the metadata store (PIP-469), and how far the metadata proves those.

use std::collections::BTreeSet;

use super::{Doubt, Evidence};
use crate::metadata::{CLOCK_SKEW, Configuration, ManagedLedgers, Metadata, PolicyNodes, Source, SourceKind};

/// Whether brokers go by a namespace's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    InForce,
    /// The namespace has a log. Brokers remember its absence for an hour, and ignore it if system topics are off, so
    /// they may have gone on writing nodes after it was created.
    BehindLog {
        were_written_since: bool,
    },
    NamespaceDeleted,
}

pub struct NamespaceNodes<'a> {
    pub namespace: &'a str,
    pub local: Option<&'a PolicyNodes>,
    pub global: Option<&'a PolicyNodes>,
    pub standing: Standing,
    pub doubts: Vec<Doubt>,
}

impl NamespaceNodes<'_> {
    /// Each set's topic, whether it is global, and its JSON.
    pub fn sets(&self) -> impl Iterator<Item = (&str, bool, &str)> {
        let scopes = [(self.local, false), (self.global, true)].into_iter();
        scopes.flat_map(|(nodes, global)| {
            nodes.into_iter().flat_map(|nodes| &nodes.sets).map(move |(topic, json)| (&topic[..], global, &json[..]))
        })
    }
}

/// By name, each namespace for which any source has seen a node, also one that is deleted by now.
pub fn find<'a>(metadata: &'a Metadata, evidence: &Evidence) -> Vec<NamespaceNodes<'a>> {
    let mut names = BTreeSet::new();
    for source in &metadata.sources {
        names.extend(source.managed_ledgers.iter().flat_map(|tree| tree.local_policies.keys()));
        names.extend(source.configuration.iter().flat_map(|tree| tree.global_policies.keys()));
    }
    names.into_iter().map(|namespace| of_namespace(metadata, evidence, namespace)).collect()
}

/// Of the sources that cover the namespace and have such a tree, the one that was last in use.
fn latest<'a, T>(
    metadata: &'a Metadata,
    namespace: &str,
    tree_of: impl Fn(&'a Source) -> Option<(&'a T, i64)>,
) -> Option<(&'a Source, &'a T)> {
    let covering = metadata.sources.iter().filter(|source| source.scope.contains(namespace));
    let latest =
        covering.filter_map(|source| Some((source, tree_of(source)?))).max_by_key(|(source, (_, in_use_at))| {
            let zxid = if let SourceKind::ZooKeeper { zxid } = source.kind { zxid } else { 0 };
            (*in_use_at, zxid, source.proves_absence())
        });
    latest.map(|(source, (tree, _))| (source, tree))
}

pub fn of_namespace<'a>(metadata: &'a Metadata, evidence: &Evidence, namespace: &'a str) -> NamespaceNodes<'a> {
    let own = latest::<ManagedLedgers>(metadata, namespace, |source| {
        source.managed_ledgers.as_ref().map(|tree| (tree, tree.in_use_at))
    });
    let shared = latest::<Configuration>(metadata, namespace, |source| {
        source.configuration.as_ref().map(|tree| (tree, tree.in_use_at))
    });
    let local = own.and_then(|(_, tree)| tree.local_policies.get(namespace));
    let global = shared.and_then(|(_, tree)| tree.global_policies.get(namespace));

    let sources = own.map(|(source, _)| source).into_iter().chain(shared.map(|(source, _)| source));
    let mut doubts: Vec<_> = sources.filter_map(|source| source.broken.clone()).map(Doubt::BrokenMetadata).collect();
    doubts.extend(own.is_none().then_some(Doubt::PolicyNodesMissing { are_global: false }));
    doubts.extend(shared.is_none().then_some(Doubt::PolicyNodesMissing { are_global: true }));
    let issued = own.and_then(|(source, _)| source.ledgers.as_ref()?.highest_issued);
    let unknown = evidence.highest_ledger(namespace).filter(|ledger| issued.is_some_and(|issued| *ledger > issued));
    doubts.extend(unknown.map(|ledger| Doubt::ZooKeeperIsOlder { ledger }));

    let is_undeclared = shared.is_some_and(|(_, tree)| !tree.namespaces.contains_key(namespace));
    let standing = if let Some(log) = own.and_then(|(_, tree)| tree.deciding_log(namespace)) {
        let written = local.map(|nodes| nodes.changed.saturating_sub(CLOCK_SKEW));
        Standing::BehindLog { were_written_since: written > log.created }
    } else if is_undeclared
        && doubts.is_empty()
        && own.is_some_and(|(_, tree)| !tree.served_namespaces.contains(namespace))
    {
        Standing::NamespaceDeleted
    } else {
        doubts.extend(is_undeclared.then_some(Doubt::NamespaceNotDeclared));
        Standing::InForce
    };
    NamespaceNodes { namespace, local, global, standing, doubts }
}
