//! Finds the policies that a log has lost, and that survive only in dead ledgers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter::repeat;
use std::slice;

use rayon::prelude::*;

use super::report::{Confidence, Recovered};
use super::selection::Selection;
use crate::avro::wire;
use crate::changelog::{Assessment, Fate, KnownPast};
use crate::metadata::CLOCK_SKEW;
use crate::policy::event::{Action, Event};
use crate::policy::release::Release;
use crate::policy::schema::SchemaId;
use crate::pulsar::Position;
use crate::source::{Backend, Dataset, LoadedNamespace, Seen};
use crate::state::State;

/// How a policy set came to be in dead ledgers alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LostBy {
    /// A release whose compaction drops live policies wrote it.
    Compaction,
    SkippedLedger,
    StrayLog,
    DeletedLog,
}

/// The last event of a topic and scope that the live log no longer has.
pub struct LostPolicies<'a> {
    pub event: Event<'a>,
    pub cause: LostBy,
    pub confidence: Confidence,
}

impl LostPolicies<'_> {
    pub fn report(&self) -> Recovered {
        Recovered {
            topic: self.event.topic_name().into_owned(),
            global: self.event.global,
            source: self.event.origin,
            confidence: self.confidence,
        }
    }
}

/// Looks in the dead ledgers for updates that `state` lacks. `writers` are the schemas of the live log. Also gives
/// notes on the policies that were found and do not count as lost.
pub fn find<'a>(
    dataset: &'a Dataset,
    selection: &Selection<'_>,
    namespace: &'a LoadedNamespace,
    state: &State<'a>,
    writers: &BTreeSet<SchemaId>,
) -> (Vec<LostPolicies<'a>>, Vec<String>) {
    let Some(log) = namespace.log() else {
        let note = "lost policies can be looked for only in the bookies' files";
        let has_log = namespace.backend().is_none_or(|backend| backend == Backend::Log);
        return (Vec::new(), Vec::from_iter(has_log.then(|| note.to_owned())));
    };
    let known: HashMap<_, _> =
        state.live.iter().chain(&state.deletions).map(|event| (event.subject(), event.origin)).collect();
    let is_news = |event: &Event<'_>, fate: Fate| match known.get(&event.subject()) {
        // Positions have no order between logs, and what brokers serve wins over a log that they do not read.
        Some(known) => fate != Fate::Stray && event.origin > *known && event.origin.publish_time >= known.publish_time,
        None => true,
    };
    let pages = log
        .dead
        .iter()
        .flat_map(|dead| dataset.pages_of(slice::from_ref(&dead.segment)).into_iter().zip(repeat(dead.fate)));
    let news = pages.collect::<Vec<_>>().into_par_iter().flat_map_iter(|(page, fate)| {
        let mut events = Vec::new();
        // Dead ledgers are full of holes, and damage in them fails nothing.
        dataset.read(namespace, page, &mut Assessment::default(), |seen @ Seen { event, .. }| {
            if event.action != Action::Ignored && selection.includes(&event) && is_news(&event, fate) {
                events.push((seen.keep(dataset), fate));
            }
        });
        events
    });
    let mut news: Vec<_> = news.collect();
    news.sort_by_key(|(event, fate)| (event.origin, *fate));
    let last: BTreeMap<_, _> = news.iter().map(|(event, fate)| (event.subject(), (*event, *fate))).collect();

    let never_deletes =
        |id| dataset.schemas[id].row().is_some_and(|row| row.releases().all(|release| !release.deletes_policies()));
    let nobody_deletes =
        writers.iter().copied().chain(news.iter().filter_map(|(event, _)| event.schema)).all(never_deletes);
    let (mut lost, mut deleted, mut of_earlier_namespace) = (Vec::new(), 0, 0);
    for (event, fate) in last.into_values().filter(|(event, _)| event.action != Action::Delete) {
        let schema = event.schema.map(|id| &dataset.schemas[id]);
        let Some(schema) = schema.filter(|schema| wire::validate(&schema.root, event.payload).is_ok()) else {
            continue;
        };
        let is_older_than_log =
            log.created.is_some_and(|created| event.origin.publish_time.saturating_add(CLOCK_SKEW) < created);
        let is_of_this_namespace = log.namespace_created.map(|created| created <= event.origin.publish_time);
        let position = Position { ledger: event.origin.ledger, entry: event.origin.entry };
        let cause = match fate {
            Fate::Stray => LostBy::StrayLog,
            Fate::Skipped => LostBy::SkippedLedger,
            _ if is_of_this_namespace == Some(false) || (is_older_than_log && is_of_this_namespace.is_none()) => {
                of_earlier_namespace += 1;
                continue;
            }
            _ if is_older_than_log || log.partitions.is_empty() => LostBy::DeletedLog,
            _ if schema.may_be(Release::loses_policies) => LostBy::Compaction,
            // An update that is later than all that compaction kept, of its topic or of the log, was never compacted.
            _ if known.contains_key(&event.subject()) || log.last_compacted.is_some_and(|last| position > last) => {
                LostBy::SkippedLedger
            }
            // Nothing but the deletion of its log takes an event from a log that was never compacted.
            _ if log.history == KnownPast::Whole && is_of_this_namespace == Some(true) => LostBy::DeletedLog,
            _ => {
                deleted += 1;
                continue;
            }
        };
        let is_certain = fate == Fate::Skipped || (cause == LostBy::Compaction && nobody_deletes);
        let confidence = if is_certain { Confidence::Certain } else { Confidence::Possible };
        lost.push(LostPolicies { event, cause, confidence });
    }
    let notes = [
        (deleted > 0).then(|| format!("{deleted} policy sets in dead ledgers count as deleted: the release that wrote them loses none")),
        (of_earlier_namespace > 0).then(|| format!("{of_earlier_namespace} policy sets in dead ledgers are older than the topic, so of an earlier namespace of this name")),
    ];
    (lost, notes.into_iter().flatten().collect())
}
