//! What the inputs' metadata says should exist.

pub mod cluster;
mod listing;

use std::collections::BTreeSet;

pub use self::cluster::ClusterMetadata;
pub use self::listing::Listing;
use crate::bookkeeper::ledger::Ledger;

/// A schema from the admin API's JSON, which does not name its topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaDocument {
    pub file: String,
    pub version: Option<i64>,
    pub text: String,
}

#[derive(Debug, Clone, Default)]
pub struct Metadata {
    pub cluster_wide: Option<ClusterMetadata>,
    pub stats: Vec<Listing>,
    pub schemas: Vec<SchemaDocument>,
}

impl Metadata {
    pub fn merge(&mut self, other: Metadata) {
        self.cluster_wide =
            [self.cluster_wide.take(), other.cluster_wide].into_iter().flatten().max_by_key(ClusterMetadata::rank);
        self.stats.extend(other.stats);
        self.schemas.extend(other.schemas);
    }

    /// Without the listings of other namespaces.
    pub fn narrowed(&self, selects: impl Fn(&str) -> bool) -> Metadata {
        let mut metadata = self.clone();
        for listings in std::iter::once(&mut metadata.stats)
            .chain(metadata.cluster_wide.as_mut().map(|cluster_wide| &mut cluster_wide.listings))
        {
            listings.retain(|listing| listing.name.as_ref().is_none_or(|name| selects(&name.namespace)));
        }
        metadata
    }

    pub fn ledger(&self, id: i64) -> Option<&Ledger> {
        self.cluster_wide.as_ref()?.ledgers.get(&id)
    }

    /// What a census leaves out is dead, unless it is newer than the census.
    pub fn may_be_unlisted_and_live(&self, ledger: i64) -> bool {
        self.cluster_wide.as_ref().is_none_or(|cluster_wide| cluster_wide.is_older_than(ledger))
    }

    /// Every ledger that the metadata ties to a selected namespace, or may.
    pub fn named_ledgers(&self, selects: impl Fn(&str) -> bool) -> BTreeSet<i64> {
        let is_selected = |listing: &&Listing| listing.name.as_ref().is_none_or(|name| selects(&name.namespace));
        let listings =
            self.stats.iter().chain(self.cluster_wide.iter().flat_map(|cluster_wide| &cluster_wide.listings));
        let mut ledgers: BTreeSet<_> = listings.filter(is_selected).flat_map(Listing::all_ledgers).collect();
        if let Some(cluster_wide) = &self.cluster_wide {
            ledgers.extend(cluster_wide.tagged().filter(|(_, name, _)| selects(&name.namespace)).map(|(id, ..)| id));
            let locators = cluster_wide.schemas.iter().filter(|(namespace, _)| selects(namespace));
            ledgers.extend(locators.flat_map(|(_, versions)| versions).map(|location| location.ledger));
        }
        ledgers
    }
}

/// The folder that a stats or schema file shares with the others of its namespace.
pub fn folder(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}
