//! What a broker of the target release makes of the log as it is, after an upgrade in place.

use rayon::prelude::*;

use super::{Cause, Causes, Checker, REWRITE};
use crate::pipeline::folded::FoldedNamespace;
use crate::policy::broker_reading::{self, BrokerDecoder, SchemaRefusal, SchemaSettings, Unreadable};
use crate::source::Body;

impl<'a> Checker<'a> {
    pub(super) fn in_place(&self, namespace: &FoldedNamespace<'a>) -> Causes {
        let dataset = self.folded.dataset;
        let pages = dataset.pages(namespace.source).concat();
        let new_decoder = || BrokerDecoder::new(&self.conversion.target, &dataset.schemas);
        let each_page = pages.into_par_iter().map_init(new_decoder, |decoder, page| {
            let mut causes = Causes::default();
            self.folded.revisit(namespace, page, |event| {
                for fault in decoder.faults(&event) {
                    causes.add(unreadable(fault), format!("{} at {}", event.topic_name(), event.origin));
                }
            });
            causes
        });
        let mut causes = each_page.reduce(Causes::default, Causes::merge);
        if let Some(cause) = self.rejected_schema(namespace) {
            causes.add(cause, &namespace.source.name);
        }
        causes
    }

    /// The inputs do not say what schema settings the namespace has, so Pulsar's defaults are assumed.
    fn rejected_schema(&self, namespace: &FoldedNamespace<'_>) -> Option<Cause> {
        let schemas = &self.folded.dataset.schemas;
        let stored: Vec<_> = match &namespace.source.body {
            Body::Log(log) => log.schemas.by_version.values().collect(),
            Body::LiveRead(live_read) => live_read.schemas.values().collect(),
            Body::Records(_) => Vec::new(),
        };
        let newest_writer = || namespace.state.live.iter().max_by_key(|event| event.origin)?.schema;
        let latest = stored.last().and_then(|text| schemas.add_text(text).ok()).or_else(newest_writer)?;
        let refusal = broker_reading::schema_refusal(
            &self.conversion.target,
            &schemas[latest],
            stored,
            SchemaSettings::default(),
        );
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
