//! Each namespace's events, folded to its state: the last event of each topic and scope.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use super::error::Error;
use super::recover::{self, LostPolicies};
use super::selection::Selection;
use crate::avro::wire;
use crate::changelog::{Assessment, Doubt, Gap, GapKind, KnownPast};
use crate::policy::event::{Action, Event};
use crate::policy::release::Release;
use crate::policy::schema::SchemaId;
use crate::progress::{Progress, Unit};
use crate::source::{Body, Dataset, Inputs, LoadedNamespace, Page, Seen};
use crate::state::{Counts, Fold, Keyed, State};

/// Pages that each thread reads between two rounds of folding.
const PAGES_PER_THREAD: usize = 8;

/// Which events the fold decodes in full, so that a malformed one shows as a gap. It reads the others only as far as
/// their topic, scope and action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Validation {
    /// For a caller that is about to decode the events that it needs anyway.
    None,
    /// The last event of each topic and scope.
    Live,
    /// Superseded events too.
    All,
}

pub struct FoldedNamespace<'a> {
    pub source: &'a LoadedNamespace,
    pub state: State<'a>,
    pub assessment: Assessment,
    /// The schemas that its events were written with.
    pub writers: BTreeSet<SchemaId>,
    /// What `--recover-lost` found in dead ledgers. These events have been added to `state` too.
    pub recovered: Vec<LostPolicies<'a>>,
    /// The topics and scopes of `recovered`. Whatever the log has for them is older.
    overruled: HashSet<(&'a [u8], bool)>,
    /// The events that `--drop-missing-topics` took out of `state`.
    pub dropped: Vec<Event<'a>>,
    /// Events published before this time, in milliseconds since 1970, may have been compacted away.
    pub whole_since: Option<i64>,
    /// `None` for a file of records, which does not say what compaction had erased.
    pub history: Option<KnownPast>,
}

pub struct Folded<'a> {
    pub dataset: &'a Dataset,
    pub inputs: &'a Inputs,
    pub namespaces: Vec<FoldedNamespace<'a>>,
    pub selection: Selection<'a>,
    validation: Validation,
}

/// What reading some pages of a namespace showed, apart from the events themselves.
#[derive(Default, Clone)]
pub struct ReadSummary {
    assessment: Assessment,
    writers: BTreeSet<SchemaId>,
    latest_publish_time: Option<i64>,
}

impl ReadSummary {
    /// What is known of a namespace before any of its pages is read.
    pub fn of(namespace: &LoadedNamespace) -> Self {
        ReadSummary { assessment: namespace.assessment.clone(), ..ReadSummary::default() }
    }

    pub fn add(&mut self, page: &ReadSummary) {
        self.assessment.extend(page.assessment.clone());
        self.writers.extend(&page.writers);
        self.latest_publish_time = self.latest_publish_time.max(page.latest_publish_time);
    }
}

impl<'a> Folded<'a> {
    pub fn new(dataset: &'a Dataset, inputs: &'a Inputs, validation: Validation, progress: &dyn Progress) -> Self {
        let mut folded = Folded::empty(dataset, inputs, validation);
        let pages: Vec<_> = dataset.namespaces.par_iter().map(|namespace| dataset.pages(namespace)).collect();
        let count = |partitions: &[Vec<Page<'_>>]| partitions.iter().map(Vec::len).sum::<usize>();
        let total: usize = pages.iter().map(|partitions| count(partitions)).sum();
        progress.begin("reading events", total as u64, Unit::Pages);
        // A namespace's fold gets as many threads as its share of the work would keep busy.
        let shards =
            |partitions: &[Vec<Page<'_>>]| (count(partitions) * rayon::current_num_threads()).div_ceil(total.max(1));
        // Part of each fold runs on one thread. Starting with the largest namespace lets the smaller ones keep the
        // other threads busy meanwhile: in the order of their names, converting to a final state takes 3% longer.
        let mut jobs: Vec<_> = dataset.namespaces.iter().zip(&pages).collect();
        jobs.sort_by_key(|(_, partitions)| Reverse(count(partitions)));
        folded.namespaces = (jobs.into_iter().par_bridge())
            .map(|(namespace, partitions)| folded.fold(namespace, partitions, shards(partitions), progress))
            .collect();
        folded.namespaces.sort_by_cached_key(|namespace| &namespace.source.name);
        folded
    }

    /// A fold of no namespace yet, for a caller that reads the pages itself with [`Folded::read_page`].
    pub fn empty(dataset: &'a Dataset, inputs: &'a Inputs, validation: Validation) -> Self {
        Folded { dataset, inputs, namespaces: Vec::new(), selection: Selection::new(dataset, inputs), validation }
    }

    /// Completes an [empty](Folded::empty) fold from the caller's own summary and counts of each namespace. The
    /// resulting states hold the counts, and no events.
    pub fn with_counts(self, counted: impl IntoIterator<Item = (ReadSummary, Counts)>) -> Self {
        let finish = |(source, (summary, counts))| self.finish(source, summary, State { counts, ..State::default() });
        Folded { namespaces: self.dataset.namespaces.iter().zip(counted).map(finish).collect(), ..self }
    }

    /// The gap for an event that cannot be decoded in full.
    fn fault(&self, event: &Event<'_>) -> Option<Gap> {
        let error = wire::validate(&self.dataset.schemas[event.schema?].root, event.payload).err()?;
        Some(Gap::undecodable(event.origin.ledger, event.origin.entry, Some(event.topic), &error.to_string()))
    }

    /// An event's policies as JSON; null for a deletion.
    pub fn policies(&self, event: &Event<'_>) -> Result<serde_json::Value, Error> {
        let schema = event.schema.filter(|_| event.action != Action::Delete).map(|id| &self.dataset.schemas[id]);
        schema
            .map_or(Ok(serde_json::Value::Null), |schema| schema.policies(event.payload))
            .map_err(|error| Error::event(event, error))
    }

    /// Reads a page a second time, and visits the events that the fold applied. Gives the gaps that this reading met,
    /// which are new if a file has changed since the fold.
    #[inline]
    pub fn revisit(
        &self,
        namespace: &FoldedNamespace<'a>,
        page: Page<'a>,
        mut visit: impl FnMut(Seen<'a, '_>),
    ) -> Assessment {
        let mut assessment = Assessment::default();
        self.dataset.read(namespace.source, page, &mut assessment, |seen @ Seen { event, .. }| {
            let counts =
                event.action != Action::Ignored && self.selection.includes(&event) && !self.selection.drops(&event);
            let is_overruled = !namespace.overruled.is_empty() && namespace.overruled.contains(&event.subject());
            if counts && !is_overruled && (self.validation < Validation::All || self.fault(&event).is_none()) {
                visit(seen);
            }
        });
        assessment
    }

    /// Visits a page's events. Those that the selection leaves out are marked as ignored.
    pub fn read_page(
        &self,
        namespace: &'a LoadedNamespace,
        page: Page<'a>,
        mut visit: impl FnMut(Seen<'a, '_>),
    ) -> ReadSummary {
        let (mut summary, mut faults, mut last_writer) = (ReadSummary::default(), Vec::new(), None);
        self.dataset.read(
            namespace,
            page,
            &mut summary.assessment,
            #[inline(always)]
            |mut seen| {
                let event = &mut seen.event;
                if std::mem::replace(&mut last_writer, event.schema) != event.schema {
                    summary.writers.extend(event.schema);
                }
                summary.latest_publish_time = summary.latest_publish_time.max(Some(event.origin.publish_time));
                if !self.selection.includes(event) {
                    event.action = Action::Ignored;
                } else if self.validation == Validation::All
                    && let Some(fault) = self.fault(event)
                {
                    return faults.push(fault);
                }
                visit(seen);
            },
        );
        summary.assessment.gaps.append(&mut faults);
        summary
    }

    fn fold(
        &self,
        source: &'a LoadedNamespace,
        partitions: &[Vec<Page<'a>>],
        shards: usize,
        progress: &dyn Progress,
    ) -> FoldedNamespace<'a> {
        let batch_size = PAGES_PER_THREAD * rayon::current_num_threads();
        let (mut fold, mut summary) = (Fold::new(shards), ReadSummary::of(source));
        let mut buffers = vec![Vec::new(); batch_size];
        let read = |(page, events): (&Page<'a>, &mut Vec<_>)| {
            events.clear();
            let mut has_stubs = false;
            let summary = self.read_page(
                source,
                *page,
                #[inline(always)]
                |seen| {
                    // Most decompressed events are superseded, so the fold gets a stub without bytes for each.
                    let kept = seen.lasting().unwrap_or_else(|| {
                        has_stubs = true;
                        seen.event.with_bytes(&[], &[])
                    });
                    events.push(Keyed::new(seen.event.subject(), kept));
                },
            );
            (summary, has_stubs.then_some(*page))
        };
        for pages in partitions {
            let mut with_stubs = Vec::new();
            for batch in pages.chunks(batch_size) {
                for (of_page, page) in batch.par_iter().zip(&mut buffers).map(read).collect::<Vec<_>>() {
                    summary.add(&of_page);
                    with_stubs.extend(page);
                }
                fold.apply(&buffers[..batch.len()].iter().map(Vec::as_slice).collect::<Vec<_>>());
                progress.advance(batch.len() as u64);
            }
            if !self.fill_stubs(source, &with_stubs, &mut fold) {
                summary.assessment.gaps.push(Gap::new(GapKind::Damaged, "an input changed while it was being read"));
            }
            fold.end_partition();
        }
        self.finish(source, summary, fold.finish(&source.name))
    }

    /// Reads those pages again, and keeps the decompressed events that are the last of their topics. Says whether it
    /// found them all.
    fn fill_stubs(&self, source: &'a LoadedNamespace, pages: &[Page<'a>], fold: &mut Fold<'a>) -> bool {
        if pages.is_empty() {
            return true;
        }
        let stubs = fold.stubs();
        let last_in = |page: &Page<'a>| {
            let mut found = Vec::new();
            self.dataset.read(source, *page, &mut Assessment::default(), |seen| {
                found.extend(stubs.place_of(&seen.event).map(|place| (place, seen.keep(self.dataset))));
            });
            found
        };
        fold.fill_stubs(pages.par_iter().flat_map_iter(last_in).collect())
    }

    fn finish(&self, source: &'a LoadedNamespace, summary: ReadSummary, state: State<'a>) -> FoldedNamespace<'a> {
        let history = source.history();
        let mut namespace = FoldedNamespace {
            source,
            state,
            assessment: summary.assessment,
            writers: summary.writers,
            recovered: Vec::new(),
            overruled: HashSet::new(),
            dropped: Vec::new(),
            whole_since: history.map_or(summary.latest_publish_time, KnownPast::whole_since),
            history,
        };
        self.amend_state(&mut namespace);
        self.add_remarks(&mut namespace);
        namespace
    }

    /// Adds the policies that `--recover-lost` finds, and takes out those of missing topics and of malformed events.
    fn amend_state(&self, namespace: &mut FoldedNamespace<'a>) {
        if self.inputs.recover_lost {
            let (lost, notes) = self.lost_policies(namespace);
            namespace.assessment.notes.extend(notes);
            namespace.overruled = lost.iter().map(|lost| lost.event.subject()).collect();
            namespace.state.supersede(|event| namespace.overruled.contains(&event.subject()));
            namespace.state.add(lost.iter().map(|lost| lost.event));
            namespace.recovered = lost;
        }
        if self.inputs.drop_missing_topics {
            namespace.dropped = namespace.state.remove(|event| self.selection.drops(event));
            namespace.recovered.retain(|lost| !self.selection.drops(&lost.event));
        }
        // A file of records has no lengths, so finding an event's end there has checked all of it.
        if self.validation == Validation::Live && !matches!(namespace.source.body, Body::Records(_)) {
            let gaps = &mut namespace.assessment.gaps;
            namespace.state.remove(|event| self.fault(event).map(|fault| gaps.push(fault)).is_some());
        }
    }

    /// The policies that survive only in the namespace's dead ledgers, and notes on those that were left there.
    pub fn lost_policies(&self, namespace: &FoldedNamespace<'a>) -> (Vec<LostPolicies<'a>>, Vec<String>) {
        recover::find(self.dataset, &self.selection, namespace.source, &namespace.state, &namespace.writers)
    }

    /// Adds the doubts and notes that can be told only once all of the namespace's events have been read.
    fn add_remarks(&self, namespace: &mut FoldedNamespace<'a>) {
        let assessment = &mut namespace.assessment;
        if let Some(as_of) = self.inputs.as_of {
            let is_file = namespace.source.backend().is_none();
            let no_past = if is_file { Doubt::FileHasNoPast } else { Doubt::PolicyNodesHaveNoPast };
            assessment.doubts.extend(namespace.history.map_or(Some(no_past), |history| history.doubt(as_of)));
        }
        if namespace.state.unordered > 0 {
            let count = namespace.state.unordered;
            assessment.notes.push(format!("{count} topics have events in more than one partition, which have no common order. The latest publish time won"));
        }
        let was_compacted = namespace.source.log().is_some_and(|log| log.history.whole_since().is_some());
        if was_compacted
            && !self.dataset.looks_for_lost_policies
            && namespace.writers.iter().any(|id| self.dataset.schemas[*id].may_be(Release::loses_policies))
        {
            let with = if self.inputs.reads_only_running_bookies() { ", in the bookies' files" } else { "" };
            assessment.notes.push(format!("brokers before 2.7.5, 2.8.2 and 2.9.1 can lose policies in compaction. This run did not look for them; --recover-lost does{with}"));
        }
        assessment.tidy();
    }
}
