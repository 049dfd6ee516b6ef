//! What a broker of the target release makes of the log as it is, after an upgrade in place.

use std::sync::PoisonError;

use rayon::prelude::*;

use super::{Cause, Causes, Checker, REWRITE};
use crate::pipeline::folded::FoldedNamespace;
use crate::policy::broker_reading::{self, BrokerDecoder, SchemaRefusal, SchemaSettings, Unreadable};
use crate::policy::schema::SchemaId;
use crate::source::{Backend, Body, Seen};

/// A log's latest schema, and all that it stores.
pub(super) type StoredSchemas = (SchemaId, Vec<Option<SchemaId>>);

impl<'a> Checker<'a> {
    pub(super) fn in_place(&self, namespace: &FoldedNamespace<'a>) -> Causes {
        if matches!(namespace.source.body, Body::Stored(_)) {
            return self.without_log(namespace);
        }
        let dataset = self.folded.dataset;
        let pages = dataset.pages(namespace.source).concat();
        let idle_decoders = || self.decoders.lock().unwrap_or_else(PoisonError::into_inner);
        let each_page = pages.into_par_iter().map(|page| {
            let idle = idle_decoders().pop();
            let mut decoder = idle.unwrap_or_else(|| BrokerDecoder::new(&self.conversion.target, &dataset.schemas));
            let mut causes = Causes::default();
            self.folded.revisit(namespace, page, |Seen { event, .. }| {
                for fault in decoder.faults(&event) {
                    causes.add(unreadable(fault), format!("{} at {}", event.topic_name(), event.origin));
                }
            });
            idle_decoders().push(decoder);
            causes
        });
        let mut causes = each_page.reduce(Causes::default, Causes::merge);
        if let Some(cause) = self.rejected_schema(namespace) {
            causes.add(cause, &namespace.source.name);
        }
        causes
    }

    fn without_log(&self, namespace: &FoldedNamespace<'_>) -> Causes {
        let (mut causes, release) = (Causes::default(), self.conversion.target.release);
        let is_in_store =
            namespace.source.backend() == Some(Backend::MetadataStore) && !namespace.state.live.is_empty();
        if is_in_store && !release.has_metadata_store_service() {
            let summary = "after a change of release in place, brokers do not see these policies in the metadata store";
            let remedy = "move them first, with `ledgerlift relocate --into log`";
            causes.add(Cause::blocker("metadata-store", summary, remedy), &namespace.source.name);
        }
        causes
    }

    /// The inputs do not say what schema settings the namespace has, so Pulsar's defaults are assumed.
    fn rejected_schema(&self, namespace: &FoldedNamespace<'_>) -> Option<Cause> {
        let schemas = &self.folded.dataset.schemas;
        let stored: Vec<_> = match &namespace.source.body {
            Body::Log(log) => log.schemas.by_version.values().map(|text| &**text).collect(),
            Body::LiveRead(live_read) => live_read.schemas.values().map(String::as_str).collect(),
            Body::Records(_) | Body::Stored(_) => Vec::new(),
        };
        let newest_writer = || namespace.state.live.iter().max_by_key(|event| event.origin)?.schema;
        let stored: Vec<_> = stored.into_iter().map(|text| schemas.add_text(text).ok()).collect();
        let latest = stored.last().copied().flatten().or_else(newest_writer)?;
        let judge = |(latest, stored): &StoredSchemas| {
            let texts = stored.iter().flatten().map(|id| &schemas[*id].text);
            broker_reading::schema_refusal(&self.conversion.target, &schemas[*latest], texts, SchemaSettings::default())
        };
        let mut refusals = self.schema_refusals.lock().unwrap_or_else(PoisonError::into_inner);
        let refusal = refusals.entry((latest, stored)).or_insert_with_key(judge).clone();
        let SchemaRefusal::Incompatible(field) = refusal? else { return None };
        let summary = format!(
            "after an upgrade in place, the schema check refuses the broker's own reader or writer, because of {field}"
        );
        Some(Cause::blocker("schema-rejected", summary, REWRITE))
    }
}

fn unreadable(fault: Unreadable) -> Cause {
    match fault {
        Unreadable::Deletion => {
            let summary =
                "after a change of release in place, brokers throw on these deletions and stop following the log";
            Cause::blocker("unreadable-tombstones", summary, REWRITE)
        }
        Unreadable::Undecodable(reason) => {
            let summary = format!(
                "after an upgrade in place, brokers cannot decode these events ({reason}), and the namespace's \
                 policies never load"
            );
            Cause::blocker("undecodable-events", summary, REWRITE)
        }
    }
}
