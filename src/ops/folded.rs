//! The step that every job starts with: each namespace's events, folded to its state.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rayon::prelude::*;
use wildmatch::WildMatch;

use super::error::Error;
use super::recover::{self, Lost};
use super::report::Report;
use crate::avro::wire;
use crate::changelog::{Findings, Gap, Verdict};
use crate::policy::event::{Action, Event};
use crate::policy::release::Release;
use crate::policy::schema::SchemaId;
use crate::progress::{Progress, Unit};
use crate::pulsar::names;
use crate::source::{Dataset, Inputs, Namespace, Needs, Page};
use crate::state::{Counts, Fold, Keyed, State};

/// Pages that each thread reads between two rounds of folding.
const PAGES_PER_THREAD: usize = 8;

/// Which events are decoded in full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// None: the caller is about to decode the ones that it needs.
    Heads,
    Live,
    All,
}

pub struct FoldedNamespace<'a> {
    pub source: &'a Namespace,
    pub state: State<'a>,
    pub findings: Findings,
    pub writers: BTreeSet<SchemaId>,
    /// Also in the state.
    pub recovered: Vec<Lost<'a>>,
    /// Left out because their topics no longer exist.
    pub dropped: Vec<Event<'a>>,
    /// Before this time, events may have been compacted away.
    pub whole_since: Option<i64>,
}

pub struct Folded<'a> {
    pub dataset: &'a Dataset,
    pub inputs: &'a Inputs,
    pub namespaces: Vec<FoldedNamespace<'a>>,
    globs: Vec<WildMatch>,
    depth: Depth,
}

/// What reading showed beside the events themselves.
#[derive(Default, Clone)]
pub struct Seen {
    findings: Findings,
    writers: BTreeSet<SchemaId>,
    latest: Option<i64>,
}

impl Seen {
    /// Before any of its events is read.
    pub fn of(namespace: &Namespace) -> Self {
        Seen { findings: namespace.findings.clone(), ..Seen::default() }
    }

    pub fn add(&mut self, page: &Seen) {
        self.findings.extend(page.findings.clone());
        self.writers.extend(&page.writers);
        self.latest = self.latest.max(page.latest);
    }
}

/// Checks the options, and loads the inputs.
pub fn load(inputs: &Inputs, needs: Needs, progress: &dyn Progress) -> Result<Dataset, Error> {
    inputs.namespaces.iter().try_for_each(|namespace| require_namespace("--namespace", namespace))?;
    let dataset = Dataset::load(inputs, needs, progress)?;
    if inputs.drop_missing_topics && !dataset.catalog.census.as_ref().is_some_and(|census| census.lists_topics()) {
        return Err(Error::Unsuitable(
            "--drop-missing-topics goes by ZooKeeper's list of topics. Add ZooKeeper's data directory to the inputs",
        ));
    }
    Ok(dataset)
}

pub fn require_namespace(flag: &str, name: &str) -> Result<(), Error> {
    names::split_namespace(name)
        .map(drop)
        .ok_or_else(|| Error::Usage(format!("{flag} {name}: expected TENANT/NAMESPACE")))
}

impl<'a> Folded<'a> {
    pub fn new(dataset: &'a Dataset, inputs: &'a Inputs, depth: Depth, progress: &dyn Progress) -> Self {
        let mut folded = Folded::empty(dataset, inputs, depth);
        let pages: Vec<_> = dataset.namespaces.iter().map(|namespace| dataset.pages(namespace)).collect();
        let count = |partitions: &[Vec<Page<'_>>]| partitions.iter().map(Vec::len).sum::<usize>();
        let total: usize = pages.iter().map(|partitions| count(partitions)).sum();
        progress.begin("reading events", total as u64, Unit::Pages);
        // A namespace's fold gets as many threads as its share of the work would keep busy.
        let shards =
            |partitions: &[Vec<Page<'_>>]| (count(partitions) * rayon::current_num_threads()).div_ceil(total.max(1));
        // The largest first, so that the others fill in for the parts of its work that one thread does alone.
        // In the order of their names, a final state takes 3% longer.
        let mut jobs: Vec<_> = dataset.namespaces.iter().zip(&pages).collect();
        jobs.sort_by_key(|(_, partitions)| Reverse(count(partitions)));
        folded.namespaces = (jobs.into_iter().par_bridge())
            .map(|(namespace, partitions)| folded.fold(namespace, partitions, shards(partitions), progress))
            .collect();
        folded.namespaces.sort_by_key(|namespace| &namespace.source.name);
        folded
    }

    /// With no namespace folded yet.
    pub fn empty(dataset: &'a Dataset, inputs: &'a Inputs, depth: Depth) -> Self {
        let globs = inputs.topics.iter().map(|glob| WildMatch::new(glob)).collect();
        Folded { dataset, inputs, namespaces: Vec::new(), globs, depth }
    }

    /// With what the caller has seen and counted of each namespace itself. Their states hold only the counts.
    pub fn with(self, counted: impl IntoIterator<Item = (Seen, Counts)>) -> Self {
        let finish = |(source, (seen, counts))| self.finish(source, seen, State { counts, ..State::default() });
        Folded { namespaces: self.dataset.namespaces.iter().zip(counted).map(finish).collect(), ..self }
    }

    /// Whether the selection by topic and time lets an event count.
    #[inline]
    pub fn selects(&self, event: &Event<'_>) -> bool {
        self.inputs.as_of.is_none_or(|as_of| event.origin.publish_time <= as_of)
            && (self.globs.is_empty() || self.matches_a_glob(event.topic))
    }

    fn matches_a_glob(&self, topic: &[u8]) -> bool {
        let name = String::from_utf8_lossy(topic);
        let short = name.split_once("://").map_or("", |(_, short)| short);
        let local = short.splitn(3, '/').nth(2).unwrap_or_default();
        self.globs.iter().any(|glob| [&name, short, local].iter().any(|name| glob.matches(name)))
    }

    fn is_dropped(&self, event: &Event<'_>) -> bool {
        self.inputs.drop_missing_topics
            && self.dataset.catalog.census.as_ref().is_some_and(|census| census.lacks_topic(&event.topic_name()))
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

    /// Reads a page again, and visits the events that went into the state. Gives what went wrong this time.
    #[inline]
    pub fn revisit(
        &self,
        namespace: &FoldedNamespace<'a>,
        page: Page<'a>,
        mut visit: impl FnMut(Event<'a>),
    ) -> Findings {
        let mut findings = Findings::default();
        self.dataset.read(namespace.source, page, &mut findings, |event| {
            let counts = event.action != Action::Ignored && self.selects(&event) && !self.is_dropped(&event);
            if counts && (self.depth < Depth::All || self.fault(&event).is_none()) {
                visit(event);
            }
        });
        findings
    }

    /// Visits a page's events. Those that the selection leaves out are marked as ignored.
    pub fn read_page(&self, namespace: &'a Namespace, page: Page<'a>, mut visit: impl FnMut(Event<'a>)) -> Seen {
        let (mut seen, mut faults, mut last_writer) = (Seen::default(), Vec::new(), None);
        self.dataset.read(
            namespace,
            page,
            &mut seen.findings,
            #[inline(always)]
            |mut event| {
                if std::mem::replace(&mut last_writer, event.schema) != event.schema {
                    seen.writers.extend(event.schema);
                }
                seen.latest = seen.latest.max(Some(event.origin.publish_time));
                if !self.selects(&event) {
                    event.action = Action::Ignored;
                } else if self.depth == Depth::All
                    && let Some(fault) = self.fault(&event)
                {
                    return faults.push(fault);
                }
                visit(event);
            },
        );
        seen.findings.gaps.append(&mut faults);
        seen
    }

    fn fold(
        &self,
        source: &'a Namespace,
        partitions: &[Vec<Page<'a>>],
        shards: usize,
        progress: &dyn Progress,
    ) -> FoldedNamespace<'a> {
        let batch_size = PAGES_PER_THREAD * rayon::current_num_threads();
        let (mut fold, mut seen) = (Fold::new(shards), Seen::of(source));
        let mut buffers = vec![Vec::new(); batch_size];
        let read = |(page, events): (&Page<'a>, &mut Vec<_>)| {
            events.clear();
            self.read_page(
                source,
                *page,
                #[inline(always)]
                |event| events.push(Keyed::new(event.subject(), event)),
            )
        };
        for pages in partitions {
            for batch in pages.chunks(batch_size) {
                batch.par_iter().zip(&mut buffers).map(read).collect::<Vec<_>>().iter().for_each(|page| seen.add(page));
                fold.apply(&buffers[..batch.len()].iter().map(Vec::as_slice).collect::<Vec<_>>());
                progress.advance(batch.len() as u64);
            }
            fold.end_partition();
        }
        self.finish(source, seen, fold.finish(&source.name))
    }

    fn finish(&self, source: &'a Namespace, seen: Seen, state: State<'a>) -> FoldedNamespace<'a> {
        let mut namespace = FoldedNamespace {
            source,
            state,
            findings: seen.findings,
            writers: seen.writers,
            recovered: Vec::new(),
            dropped: Vec::new(),
            whole_since: source.log().map_or(seen.latest, |log| log.compacted_until),
        };
        self.amend_state(&mut namespace);
        self.add_remarks(&mut namespace);
        namespace
    }

    /// Adds what was lost, and takes out what is unwanted or undecodable.
    fn amend_state(&self, namespace: &mut FoldedNamespace<'a>) {
        if self.inputs.recover_lost {
            let (lost, notes) = recover::find(self, namespace);
            namespace.findings.notes.extend(notes);
            namespace.state.add(lost.iter().map(|lost| lost.event));
            namespace.recovered = lost;
        }
        if self.inputs.drop_missing_topics {
            namespace.dropped = namespace.state.remove(|event| self.is_dropped(event));
            namespace.recovered.retain(|lost| !self.is_dropped(&lost.event));
        }
        if self.depth == Depth::Live {
            let gaps = &mut namespace.findings.gaps;
            namespace.state.remove(|event| self.fault(event).map(|fault| gaps.push(fault)).is_some());
        }
    }

    fn add_remarks(&self, namespace: &mut FoldedNamespace<'a>) {
        let findings = &mut namespace.findings;
        if let Some((_, since)) = self.inputs.as_of.zip(namespace.whole_since).filter(|(as_of, since)| as_of < since) {
            let since = jiff::Timestamp::from_millisecond(since).map_or(since.to_string(), |time| time.to_string());
            findings.doubts.push(format!("its history is whole only from {since}: policies that changed before then may be missing. Choose a later --as-of"));
        }
        if namespace.state.unordered > 0 {
            let count = namespace.state.unordered;
            findings.notes.push(format!("{count} topics have events in more than one partition, which have no common order. The latest publish time won"));
        }
        let was_compacted = namespace.source.log().is_some_and(|log| log.compacted_until.is_some());
        if was_compacted
            && !self.dataset.has_dead_ledgers
            && namespace.writers.iter().any(|id| self.dataset.schemas[*id].may_be(Release::loses_policies))
        {
            findings.notes.push("brokers before 2.8.2 can lose policies in compaction. This run did not look for them; --recover-lost does".into());
        }
        findings.tidy();
    }

    pub fn verdict(&self) -> Verdict {
        self.namespaces.iter().map(|namespace| namespace.findings.verdict()).max().unwrap_or(Verdict::Complete)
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
