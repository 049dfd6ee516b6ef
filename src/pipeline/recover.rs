//! Finds the policies that a broker's compaction dropped, and that survive only in dead ledgers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;

use super::report::{Confidence, Recovered};
use super::selection::Selection;
use crate::avro::wire;
use crate::changelog::Assessment;
use crate::policy::event::{Action, Event};
use crate::policy::release::Release;
use crate::policy::schema::SchemaId;
use crate::source::{Dataset, Namespace};
use crate::state::State;

/// How far a broker's clock may be behind ZooKeeper's, in milliseconds.
const CLOCK_SKEW: i64 = 1000;

/// The last event of a topic and scope that the live log no longer has.
pub struct LostPolicies<'a> {
    pub event: Event<'a>,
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

/// Looks in the dead ledgers for topics that `state` knows nothing of. `writers` are the schemas of the live log.
/// Also gives notes on the policies that were found and do not count as lost.
pub fn find<'a>(
    dataset: &'a Dataset,
    selection: &Selection<'_>,
    namespace: &'a Namespace,
    state: &State<'a>,
    writers: &BTreeSet<SchemaId>,
) -> (Vec<LostPolicies<'a>>, Vec<String>) {
    let Some(log) = namespace.log() else {
        return (Vec::new(), vec!["lost policies can be looked for only in the bookies' files".to_owned()]);
    };
    let known: HashSet<_> = state.live.iter().chain(&state.deletions).map(Event::subject).collect();
    let unknown = dataset.pages_of(&log.dead).into_par_iter().flat_map_iter(|page| {
        let mut events = Vec::new();
        // Dead ledgers are full of holes, and damage in them fails nothing.
        dataset.read(namespace, page, &mut Assessment::default(), |event| {
            if event.action != Action::Ignored && selection.includes(&event) && !known.contains(&event.subject()) {
                events.push(event);
            }
        });
        events
    });
    let mut unknown: Vec<_> = unknown.collect();
    unknown.sort_by_key(|event| event.origin);
    let last: BTreeMap<_, _> = unknown.iter().map(|event| (event.subject(), *event)).collect();

    let never_deletes =
        |id| dataset.schemas[id].row().is_some_and(|row| row.releases().all(|release| !release.deletes_policies()));
    let is_certain = writers.iter().copied().chain(unknown.iter().filter_map(|event| event.schema)).all(never_deletes);
    let confidence = if is_certain { Confidence::Certain } else { Confidence::Possible };
    let (mut lost, mut deleted, mut earlier_life) = (Vec::new(), 0, 0);
    for event in last.into_values().filter(|event| event.action != Action::Delete) {
        let Some(schema) = event
            .schema
            .map(|id| &dataset.schemas[id])
            .filter(|schema| wire::validate(&schema.root, event.payload).is_ok())
        else {
            continue;
        };
        if log.created.is_some_and(|created| event.origin.publish_time.saturating_add(CLOCK_SKEW) < created) {
            earlier_life += 1;
        } else if schema.may_be(Release::loses_policies) {
            lost.push(LostPolicies { event, confidence });
        } else {
            deleted += 1;
        }
    }
    let notes = [
        (deleted > 0).then(|| format!("{deleted} policy sets in dead ledgers count as deleted: the release that wrote them loses none")),
        (earlier_life > 0).then(|| format!("{earlier_life} policy sets in dead ledgers are older than the topic, so of an earlier namespace of this name")),
    ];
    (lost, notes.into_iter().flatten().collect())
}
