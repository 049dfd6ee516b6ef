//! Which schema text each of a namespace's version numbers stands for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::from_listing::Context;
use super::ledger_kinds::LedgerKinds;
use super::owners::Owners;
use crate::metadata::{Listed, Metadata};
use crate::pulsar::SchemaText;
use crate::pulsar::storage::{self, StoredSchema};

#[derive(Debug, Clone, Default)]
pub struct WriterSchemas {
    pub by_version: BTreeMap<i64, SchemaText>,
    /// The SHA-256 of versions whose text is missing. A built-in schema may match.
    pub hashes: BTreeMap<i64, Vec<u8>>,
    /// Texts from the inputs that may be this namespace's, under a version that cannot be told.
    pub unnumbered: BTreeSet<SchemaText>,
}

/// A schema's text, and the version that it claims to be.
type Offer<'a> = (Option<i64>, &'a SchemaText);

/// The schemas among the inputs, by the namespaces that they may be of.
#[derive(Default)]
pub(super) struct SchemaIndex<'a> {
    in_ledgers: HashMap<&'a str, Vec<(i64, &'a StoredSchema)>>,
    in_documents: HashMap<&'a str, Vec<Offer<'a>>>,
    /// The texts of documents that lie beside no stats.
    of_anyone: BTreeSet<&'a SchemaText>,
}

impl<'a> SchemaIndex<'a> {
    pub fn new(metadata: &'a Metadata, kinds: &'a LedgerKinds, owners: &'a Owners<'a>) -> Self {
        let mut index = SchemaIndex::default();
        for (ledger, (namespace, schema)) in &kinds.schemas {
            index.in_ledgers.entry(namespace).or_default().push((*ledger, schema));
        }
        for document in &metadata.schemas {
            // Beside the stats of several namespaces, a version number may be any one's.
            match owners.of_document(document).filter(|beside| beside.len() == 1).and_then(BTreeSet::first) {
                Some(namespace) => {
                    index.in_documents.entry(namespace).or_default().push((document.version, &document.text))
                }
                None => drop(index.of_anyone.insert(&document.text)),
            }
        }
        index
    }
}

impl WriterSchemas {
    /// Asks the most reliable source first: the locator, the ledgers that the stats list, the admin API's JSON, and
    /// then any schema ledger that bears the topic's name.
    pub(super) fn find(
        Context { ends, claims, .. }: Context<'_>,
        listings: &[Listed<'_>],
        index: &SchemaIndex<'_>,
    ) -> Self {
        let mut schemas = WriterSchemas::default();
        for location in claims.schema_locations() {
            let mut stored =
                ends.store.entries(location.ledger).filter_map(|entry| storage::schema_entry(entry.payload));
            match stored.find(|schema| schema.text.sha256() == location.sha256) {
                Some(schema) => drop(schemas.by_version.insert(location.version, schema.text)),
                None => drop(schemas.hashes.insert(location.version, location.sha256.clone())),
            }
        }

        let in_ledgers = || index.in_ledgers.get(claims.namespace).into_iter().flatten();
        let is_listed = |ledger: &i64| listings.iter().any(|listed| listed.listing.schema_ledgers.contains(ledger));
        let listed = in_ledgers().filter(|(ledger, _)| is_listed(ledger));
        schemas.offer(listed.map(|(_, schema)| (Some(schema.version), &schema.text)));
        schemas.offer(index.in_documents.get(claims.namespace).into_iter().flatten().copied());
        schemas.offer(index.of_anyone.iter().map(|text| (None, *text)));
        schemas.offer(in_ledgers().map(|(_, schema)| (Some(schema.version), &schema.text)));
        schemas
    }

    /// Fills versions that are still unknown. Two texts that claim one version settle nothing.
    fn offer<'a>(&mut self, offers: impl Iterator<Item = Offer<'a>>) {
        let mut claims = BTreeMap::<Option<i64>, BTreeSet<&SchemaText>>::new();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_goes_to_the_first_text_that_alone_claims_it() {
        let texts = ["a", "b", "c", "d", "e"].map(SchemaText::from);
        let mut schemas = WriterSchemas { hashes: [(2, Vec::new())].into(), ..WriterSchemas::default() };
        schemas.offer([0, 1, 1, 2].map(Some).into_iter().zip(&texts));
        schemas.offer([(Some(0), &texts[4])].into_iter());
        assert_eq!(schemas.by_version, [(0, "a".into())].into());
        assert_eq!(Vec::from_iter(schemas.unnumbered), texts[1..4]);
    }
}
