//! Sums up a fold: its verdict, its report, and whether a job may go on from it.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use super::error::Error;
use super::folded::{Folded, FoldedNamespace};
use super::in_doubt;
use super::recover::{LostBy, LostPolicies};
use super::report::{Confidence, Coverage, NamespaceReport, Recovered, Report};
use crate::avro::json;
use crate::changelog::{Doubt, Verdict};
use crate::metadata::Provenance;
use crate::policy::event::Event;
use crate::source::{TopicList, Unmatched};
use crate::state::Counts;

impl Folded<'_> {
    /// The worst of the namespaces' verdicts.
    pub fn verdict(&self) -> Verdict {
        let of_none = if self.dataset.is_unproven_empty { Verdict::Unproven } else { Verdict::Complete };
        self.namespaces.iter().map(|namespace| namespace.assessment.verdict()).max().unwrap_or(of_none)
    }

    /// The selections that matched nothing in the inputs.
    pub fn unmatched(&self) -> Vec<Unmatched> {
        self.dataset.unmatched.iter().cloned().chain(self.selection.unmatched()).collect()
    }

    /// What the inputs record, or else what their events show.
    fn provenance(&self) -> Vec<Provenance> {
        if !self.dataset.provenance.is_empty() {
            return self.dataset.provenance.clone();
        }
        let events = self.namespaces.iter().flat_map(|namespace| &namespace.state.live);
        let newest = events.max_by_key(|event| event.origin.publish_time).filter(|event| event.origin.publish_time > 0);
        let of_event = |event: &Event<'_>| Provenance {
            cluster: self.writing_cluster(event),
            last_change: Some(event.origin.publish_time),
            ..Provenance::default()
        };
        newest.map(of_event).into_iter().collect()
    }

    /// The name of the cluster that wrote an event. From 2.10, a local one has it in `replicateTo`
    /// (`SystemTopicBasedTopicPoliciesService.getPulsarEvent`).
    pub fn writing_cluster(&self, event: &Event<'_>) -> Option<String> {
        let root = &self.dataset.schemas[event.schema.filter(|_| !event.global)?].root;
        root.field("replicateTo")?;
        Some(json::decode(root, event.payload).ok()?["replicateTo"][0].as_str()?.to_owned())
    }

    /// Fails unless the verdict is one that the options accept.
    pub fn require_usable(&self) -> Result<(), Error> {
        match self.verdict() {
            Verdict::Incomplete if !self.inputs.salvage || self.inputs.require_complete => {
                Err(Error::Incomplete(Report::of(self).into()))
            }
            Verdict::Unproven if self.inputs.require_complete => Err(Error::Unproven(Report::of(self).into())),
            _ => Ok(()),
        }
    }
}

impl Report {
    pub(crate) fn of(folded: &Folded<'_>) -> Self {
        Report::with_unmatched(folded, &folded.unmatched())
    }

    pub(crate) fn with_unmatched(folded: &Folded<'_>, unmatched: &[Unmatched]) -> Self {
        let namespaces: Vec<_> =
            folded.namespaces.par_iter().map(|namespace| NamespaceReport::of(folded, namespace)).collect();
        let mut totals = Counts::default();
        namespaces.iter().for_each(|namespace| totals += namespace.counts);

        let evidence = &folded.dataset.store.evidence;
        let told: HashSet<_> =
            folded.namespaces.iter().flat_map(|namespace| &namespace.assessment.reported_damage).collect();
        let untold = evidence.damaged.iter().filter(|record| !told.contains(&record.place));
        let mut notes = folded.dataset.notes.clone();
        notes.extend(
            untold
                .map(|record| format!("a record is damaged or cut short in {}", record.place))
                .collect::<BTreeSet<_>>(),
        );
        notes.extend(evidence.unreadable.iter().cloned());
        let doubt_kinds: BTreeSet<_> =
            namespaces.iter().flat_map(|namespace| &namespace.doubt_kinds).copied().collect();
        Report {
            verdict: folded.verdict(),
            covers: if folded.dataset.covers_cluster { Coverage::Cluster } else { Coverage::Namespaces },
            doubt_kinds: doubt_kinds.into_iter().collect(),
            namespaces,
            totals,
            ledger_accounts: folded.dataset.ledger_accounts.clone(),
            provenance: folded.provenance(),
            files: folded.dataset.files,
            warnings: (unmatched.iter().map(Unmatched::to_string))
                .chain(folded.dataset.warnings.iter().cloned())
                .chain(undropped(folded))
                .collect(),
            notes,
        }
    }
}

/// A warning for each namespace in which `--drop-missing-topics` had no list of topics to go by.
fn undropped(folded: &Folded<'_>) -> impl Iterator<Item = String> {
    let namespaces = folded.dataset.namespaces.iter().filter(|_| folded.inputs.drop_missing_topics);
    namespaces.filter_map(|namespace| {
        let cause = match folded.dataset.topic_list(&namespace.name) {
            TopicList::Current => return None,
            TopicList::Stale => "ZooKeeper's list of its topics is older than the other inputs",
            TopicList::Absent => "no input has a whole list of its topics",
        };
        Some(format!(
            "--drop-missing-topics dropped nothing in {}: {cause}. Copy ZooKeeper's data directory again, last of all",
            namespace.name
        ))
    })
}

impl NamespaceReport {
    fn of(folded: &Folded<'_>, namespace: &FoldedNamespace<'_>) -> Self {
        let FoldedNamespace { source, state, assessment, .. } = namespace;
        let writers: BTreeSet<_> = namespace.writers.iter().map(|id| folded.dataset.schemas[*id].label()).collect();
        NamespaceReport {
            namespace: source.name.clone(),
            verdict: assessment.verdict(),
            backend: source.backend(),
            counts: state.counts,
            topics: state.counts.live,
            partitions: folded.dataset.pages(source).len(),
            ledgers: source
                .log()
                .iter()
                .flat_map(|log| log.partitions.iter().flatten())
                .map(|segment| segment.ledger)
                .collect(),
            writers: writers.into_iter().collect(),
            history_whole_since: namespace.whole_since,
            has_past: namespace.history.is_some_and(|past| past.doubt(i64::MAX).is_none()),
            gaps: in_doubt::gaps_with_topics(namespace),
            doubts: assessment.doubts.iter().map(Doubt::to_string).collect(),
            doubt_kinds: assessment.doubts.iter().map(Doubt::kind).collect(),
            notes: assessment.notes.clone(),
            recovered: namespace.recovered.iter().map(LostPolicies::report).chain(reinstated(namespace)).collect(),
            dropped_topics: namespace.dropped.iter().map(|event| event.topic_name().into_owned()).collect(),
        }
    }
}

/// The live policies from ledgers that a broker skipped. Every later event was read too, so none deletes them.
fn reinstated(namespace: &FoldedNamespace<'_>) -> Vec<Recovered> {
    let Some(log) = namespace.source.log().filter(|log| !log.reinstated_ledgers.is_empty()) else { return Vec::new() };
    let events =
        namespace.state.live.iter().filter(|event| log.reinstated_ledgers.binary_search(&event.origin.ledger).is_ok());
    let lost =
        events.map(|&event| LostPolicies { event, cause: LostBy::SkippedLedger, confidence: Confidence::Certain });
    lost.map(|lost| lost.report()).collect()
}
