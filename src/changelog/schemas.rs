//! Which schema text each of a namespace's version numbers stands for.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::ends::LedgerEnds;
use super::ledger_kinds::LedgerKinds;
use crate::metadata::{self, Listing};
use crate::pulsar::storage;

#[derive(Debug, Clone, Default)]
pub struct WriterSchemas {
    pub by_version: BTreeMap<i64, String>,
    /// The SHA-256 of versions whose text is missing. A built-in schema may match.
    pub hashes: BTreeMap<i64, Vec<u8>>,
    /// Texts from the inputs that may be this namespace's, under a version that cannot be told.
    pub unnumbered: BTreeSet<String>,
}

/// The folders of stats files, each with the namespaces that it has stats of.
pub(super) type Folders<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl WriterSchemas {
    pub fn hash(text: &str) -> Vec<u8> {
        Sha256::digest(text).to_vec()
    }

    /// Asks the most reliable source first: the locator, the ledgers that the stats list, the admin API's JSON, and
    /// then any schema ledger that bears the topic's name.
    pub(super) fn find(
        namespace: &str,
        LedgerEnds { store, metadata }: LedgerEnds<'_>,
        kinds: &LedgerKinds,
        listings: &[&Listing],
        folders: &Folders<'_>,
    ) -> Self {
        let mut schemas = WriterSchemas::default();
        for location in
            metadata.cluster_wide.iter().filter_map(|cluster_wide| cluster_wide.schemas.get(namespace)).flatten()
        {
            let mut stored = store.entries(location.ledger).filter_map(|entry| storage::schema_entry(entry.payload));
            match stored.find(|schema| WriterSchemas::hash(&schema.text) == location.sha256) {
                Some(schema) => drop(schemas.by_version.insert(location.version, schema.text)),
                None => drop(schemas.hashes.insert(location.version, location.sha256.clone())),
            }
        }

        let found: Vec<_> = kinds.schemas.iter().filter(|(_, (owner, _))| owner == namespace).collect();
        let is_listed = |ledger: &i64| listings.iter().any(|listing| listing.schema_ledgers.contains(ledger));
        schemas.offer(
            found
                .iter()
                .filter(|(ledger, _)| is_listed(ledger))
                .map(|(_, (_, schema))| (Some(schema.version), &schema.text)),
        );
        schemas.offer(metadata.schemas.iter().filter_map(
            |document| match folders.get(metadata::folder(&document.file)) {
                Some(owners) if !owners.contains(namespace) => None,
                Some(owners) if owners.len() == 1 => Some((document.version, &document.text)),
                _ => Some((None, &document.text)),
            },
        ));
        schemas.offer(found.iter().map(|(_, (_, schema))| (Some(schema.version), &schema.text)));
        schemas
    }

    /// Fills versions that are still unknown. Two texts that claim one version settle nothing.
    fn offer<'a>(&mut self, offers: impl Iterator<Item = (Option<i64>, &'a String)>) {
        let mut claims = BTreeMap::<Option<i64>, BTreeSet<&String>>::new();
        for (version, text) in offers {
            claims.entry(version).or_default().insert(text);
        }
        for (version, texts) in claims {
            match (version, texts.first()) {
                (Some(version), _) if self.by_version.contains_key(&version) => {}
                (Some(version), Some(text)) if texts.len() == 1 && !self.hashes.contains_key(&version) => {
                    self.by_version.insert(version, (*text).clone());
                }
                _ => self.unnumbered.extend(texts.into_iter().cloned()),
            }
        }
    }
}
