//! The layout in ZooKeeper's files and in bundles, and which of several counts.

use super::input::{Input, InputKind};
use super::metadata_files::{MemberFiles, zookeeper_members};
use super::{Dataset, Error};
use crate::layout::{Layout, nodes};
use crate::metadata::NamespaceScope;
use crate::metadata::subtrees::{PulsarNodes, StoreCopy};
use crate::{bundle, metadata};

impl Dataset {
    /// Takes the latest layout among the files. Its schemas are read later, with the other entries.
    pub(super) fn load_layout(&mut self, inputs: &[Input], scope: &NamespaceScope) -> Result<(), Error> {
        let mut trees = self.metadata.sources.iter().filter_map(|source| source.ledgers.as_ref());
        let cluster = trees.find_map(|tree| tree.cluster.as_deref());
        let mut layouts = Vec::from_iter(in_zookeeper(inputs, cluster)?);
        for input in inputs.iter().filter(|input| input.kind == InputKind::Bundle) {
            layouts.extend(bundle::layout(&input.content()?).map_err(|problem| input.invalid(problem))?);
        }
        for mut layout in layouts {
            self.mentioned_namespaces.extend(layout.namespaces.keys().cloned());
            layout.narrow(scope);
            self.add_layout(layout);
        }
        Ok(())
    }

    /// Of two layouts, the later one counts for the namespaces that both speak for.
    pub(super) fn add_layout(&mut self, mut layout: Layout) {
        if let Some(mut other) = self.layout.take() {
            if other.as_of >= layout.as_of {
                std::mem::swap(&mut layout, &mut other);
            }
            layout.complete_with(other);
        }
        self.layout_namespaces = layout.namespaces.keys().cloned().collect();
        self.layout = Some(layout);
    }

    /// Call it once the store is filled.
    pub(super) fn finish_layout(&mut self) {
        let Some(layout) = &mut self.layout else { return };
        layout.read_schemas(|entry| Some(self.store.entry(entry)?.payload));
        let trees = self.metadata.sources.iter().filter_map(|source| source.ledgers.as_ref());
        let issued = trees.filter_map(|tree| tree.highest_issued).max();
        let on_bookies = self.store.evidence.highest_ledgers.iter().map(|(_, ledger)| *ledger).max();
        if let Some((_, ledger)) = issued.zip(on_bookies).filter(|(issued, ledger)| ledger > issued) {
            let doubt =
                format!("the bookies have ledger {ledger}, which is newer than ZooKeeper's files. Copy those again");
            layout.doubts.extend((!layout.doubts.contains(&doubt)).then_some(doubt));
        }
    }
}

/// `None` unless the files have a configuration store. `cluster` is the bookies' instance id.
fn in_zookeeper(inputs: &[Input], cluster: Option<&str>) -> Result<Option<Layout>, Error> {
    let members = zookeeper_members(inputs);
    let files = members.iter().map(|member| MemberFiles::open(member)).collect::<Result<Vec<_>, _>>()?;
    let servers = files.iter().map(|files| {
        PulsarNodes::load(&files.of_kind(InputKind::Snapshot), &files.of_kind(InputKind::TransactionLog), cluster)
    });
    let servers = servers.collect::<Result<Vec<_>, metadata::zookeeper::Error>>();
    let servers = servers.map_err(|problem| Error::ZooKeeper(problem.into()))?;

    let age = |copy: &StoreCopy<'_, '_>| (copy.in_use_at, copy.last_zxid, !copy.is_broken);
    let Some(configuration) = servers.iter().filter_map(PulsarNodes::configuration_store).max_by_key(age) else {
        return Ok(None);
    };
    let own = servers.iter().filter_map(PulsarNodes::cluster_store).max_by_key(age);
    let of_cluster = own.iter().flat_map(|own| own.subtrees(&nodes::CLUSTER_TREES));
    let mut layout = nodes::read(&configuration.subtrees(&nodes::CONFIGURATION_TREES).chain(of_cluster).collect());

    let stores = || own.iter().chain([&configuration]);
    layout.as_of = stores().map(|copy| copy.in_use_at).max().unwrap_or_default();
    if stores().any(|copy| copy.is_broken) {
        let doubt = "ZooKeeper's files may lack the latest changes. Copy every snapshot.* and log.* file, whole";
        layout.doubts.push(doubt.into());
    }
    if own.is_none() {
        let gap =
            "the inputs have the configuration store, and not the cluster's own ZooKeeper, which lists its topics";
        layout.gaps.push(gap.into());
    }
    Ok(Some(layout))
}
