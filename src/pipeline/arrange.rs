//! Puts the events to be written in their output order, under their new names, and cuts them into tasks.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::destination::Conversion;
use super::error::Error;
use super::folded::{Folded, FoldedNamespace};
use super::report::Report;
use crate::changelog::Verdict;
use crate::policy::convert::{Converter, Tally, Worker};
use crate::policy::event::Event;
use crate::progress::{Progress, Unit};
use crate::replay_file::{Block, Mode};
use crate::source::{Page, Seen};
use crate::{cpu, parallel};

const EVENTS_PER_TASK: usize = 1024;
const PREFETCH_EVENTS: usize = 8;

/// One namespace of the output.
struct Group<'a> {
    sources: Vec<&'a FoldedNamespace<'a>>,
    /// The output namespace's name, if `--map-namespace` moves any of the events into it.
    moved_to: Option<&'a str>,
    /// The final state. For a history, just the recovered events, which are written before those of the log.
    events: Cow<'a, [Event<'a>]>,
    /// For a history whose target cannot keep the scopes apart: the topics that stay global.
    global_topics: Option<HashSet<&'a [u8]>>,
}

/// A share of the output that one thread converts: some events of a state, or one page of a history.
pub struct Task<'t, 'a> {
    group: &'t Group<'a>,
    events: &'t [Event<'a>],
    page: Option<Page<'a>>,
}

/// The events to be written, by output namespace.
pub struct Arrangement<'a> {
    folded: &'a Folded<'a>,
    conversion: Option<&'a Conversion>,
    mode: Mode,
    groups: BTreeMap<&'a str, Group<'a>>,
    /// Whole policy sets that the target cannot hold.
    lost_scopes: Tally,
}

impl<'a> Arrangement<'a> {
    /// Without a conversion, the events stay as they are stored.
    pub fn new(folded: &'a Folded<'a>, conversion: Option<&'a Conversion>, mode: Mode) -> Result<Self, Error> {
        let mut arrangement =
            Arrangement { folded, conversion, mode, groups: BTreeMap::new(), lost_scopes: Tally::default() };
        let mapped = conversion.iter().flat_map(|conversion| conversion.mapping.namespaces.keys());
        let is_absent = |old: &String| {
            !folded.dataset.layout_namespaces.contains(old)
                && folded.namespaces.binary_search_by_key(&old, |own| &own.source.name).is_err()
        };
        if let Some(absent) = mapped.into_iter().find(|old| folded.inputs.selects(old) && is_absent(old)) {
            let hint = crate::avro::json::suggestion(
                absent,
                folded.namespaces.iter().map(|namespace| namespace.source.name.as_str()),
            );
            return Err(crate::source::Error::NoSuchNamespace { namespace: absent.clone(), hint }.into());
        }
        for namespace in &folded.namespaces {
            let old = namespace.source.name.as_str();
            let name = conversion.map_or(old, |conversion| conversion.mapping.namespace(old));
            let new_group = || Group {
                sources: Vec::new(),
                moved_to: None,
                events: Cow::Borrowed(&namespace.state.live),
                global_topics: None,
            };
            let group = arrangement.groups.entry(name).or_insert_with(new_group);
            if !group.sources.is_empty() {
                group.events.to_mut().extend(&namespace.state.live);
            }
            group.sources.push(namespace);
            group.moved_to = group.moved_to.or((name != old).then_some(name));
        }
        let mut groups = std::mem::take(&mut arrangement.groups);
        groups.values_mut().try_for_each(|group| arrangement.settle(group))?;
        Ok(Arrangement { groups, ..arrangement })
    }

    /// Gives a group its final events, in their output order.
    fn settle(&mut self, group: &mut Group<'a>) -> Result<(), Error> {
        if let Some(conversion) = self.conversion {
            if group.sources.len() > 1 {
                self.merge(group, conversion)?;
            }
            let keeps_scopes_apart = conversion.target.keeps_scopes_apart();
            let has_global = group.events.par_iter().with_min_len(16 * EVENTS_PER_TASK).any(|event| event.global);
            match (keeps_scopes_apart, has_global) {
                (true, true) => group.events.to_mut().sort_by_key(|event| !event.global),
                (false, true) => group.events = self.one_scope_per_topic(&group.events, conversion)?.into(),
                (_, false) => {}
            }
            if !keeps_scopes_apart {
                group.global_topics =
                    Some(group.events.iter().filter(|event| event.global).map(|event| event.topic).collect());
            }
        }
        if self.mode == Mode::History {
            group.events = group.sources.iter().flat_map(|source| &source.recovered).map(|lost| lost.event).collect();
        }
        Ok(())
    }

    /// Sorts the events of several namespaces that become one.
    fn merge(&self, group: &mut Group<'a>, conversion: &Conversion) -> Result<(), Error> {
        if self.mode == Mode::History {
            return Err(Error::Unsuitable(
                "two namespaces' histories have no common order, so --history cannot map them to one",
            ));
        }
        let new_name = |event: &Event<'_>| {
            conversion.mapping.topic(&event.topic_name()).unwrap_or_else(|| event.topic_name().into_owned())
        };
        group.events.to_mut().sort_by_cached_key(|event| (new_name(event), event.global));
        match group.events.array_windows().find(|[a, b]| a.topic != b.topic && new_name(a) == new_name(b)) {
            Some([a, b]) => Err(Error::Collision {
                first: a.topic_name().into(),
                second: b.topic_name().into(),
                target: new_name(a),
            }),
            None => Ok(()),
        }
    }

    /// For a target that can hold only one of a topic's two policy sets: keeps that one, and counts the other as lost.
    fn one_scope_per_topic(&mut self, events: &[Event<'a>], conversion: &Conversion) -> Result<Vec<Event<'a>>, Error> {
        let mut kept = Vec::new();
        for sets in events.chunk_by(|a, b| a.topic == b.topic) {
            let loss = conversion.keep_scopes(self.folded, sets, &mut kept)?;
            loss.into_iter().for_each(|loss| self.lost_scopes.lose(loss, sets[0].topic_name().into_owned()));
        }
        Ok(kept)
    }

    /// Each output namespace, with the worst verdict of its sources.
    pub fn verdicts(&self) -> BTreeMap<String, Verdict> {
        let worst = |group: &Group<'_>| {
            group.sources.iter().map(|source| source.assessment.verdict()).max().unwrap_or(Verdict::Complete)
        };
        self.groups.iter().map(|(name, group)| ((*name).to_owned(), worst(group))).collect()
    }

    pub fn lost_scopes(&self) -> &Tally {
        &self.lost_scopes
    }

    pub fn tasks(&self) -> Vec<Task<'_, 'a>> {
        let mut tasks = Vec::new();
        for group in self.groups.values() {
            tasks.extend(group.events.chunks(EVENTS_PER_TASK).map(|events| Task { group, events, page: None }));
            if self.mode == Mode::History {
                let pages = self.folded.dataset.pages(group.sources[0].source).into_iter().flatten();
                tasks.extend(pages.map(|page| Task { group, events: &[], page: Some(page) }));
            }
        }
        tasks
    }

    /// Visits a task's events under their new names. Their payloads still have the old ones.
    #[inline]
    pub fn for_each_event(
        &self,
        task: &Task<'_, 'a>,
        mut visit: impl FnMut(&Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mapping = self.conversion.filter(|_| task.group.moved_to.is_some()).map(|conversion| &conversion.mapping);
        let mut visit = |event: &Event<'_>| match mapping.and_then(|mapping| mapping.topic(&event.topic_name())) {
            Some(topic) => visit(&Event { topic: topic.as_bytes(), ..*event }),
            None => visit(event),
        };
        for (index, event) in task.events.iter().enumerate() {
            // Sorted by topic, the events lie all over the mapped files. Without the prefetch, converting to a final
            // state takes 10% more CPU time.
            if let Some(later) = task.events.get(index + PREFETCH_EVENTS) {
                cpu::prefetch(later.topic, 0, 128);
                cpu::prefetch(later.payload, 0, 256);
            }
            visit(event)?;
        }
        let Some(page) = task.page else { return Ok(()) };

        // On a target that gives both scopes one message key, a global tombstone would read back as a local one.
        let fits = |event: &Event<'_>| {
            !event.global
                || task
                    .group
                    .global_topics
                    .as_ref()
                    .is_none_or(|kept| event.schema.is_some() && kept.contains(event.topic))
        };
        let (source, mut result) = (task.group.sources[0], Ok(()));
        let assessment = self.folded.revisit(source, page, |Seen { event, .. }| {
            if result.is_ok() && fits(&event) {
                result = visit(&event);
            }
        });
        if !assessment.gaps.is_empty() && source.assessment.gaps.is_empty() {
            let mut report = Report::of(self.folded);
            report.verdict = Verdict::Incomplete;
            report
                .notes
                .extend(assessment.gaps.iter().map(|gap| format!("an input changed while it was being read: {gap}")));
            return Err(Error::Incomplete(report.into()));
        }
        result
    }

    /// Converts every event on all threads, a block of replay records at a time. `consume` gets the blocks in order.
    pub fn convert(
        &self,
        converter: &Converter<'a>,
        progress: &dyn Progress,
        consume: impl FnMut(&Block) -> Result<(), Error> + Send,
    ) -> Result<Tally, Error> {
        let tasks = self.tasks();
        progress.begin("converting", tasks.len() as u64, Unit::Pages);
        let prefixes = converter.target.key_prefixes();
        let produce = |worker: &mut Worker<'_, 'a>, task: &Task<'_, 'a>, block: &mut Block| {
            block.clear();
            progress.advance(1);
            self.for_each_event(task, |event| {
                let payload = |out: &mut Vec<u8>| worker.convert(event, task.moved_to(), out);
                block
                    .push(prefixes[usize::from(event.global)], event, payload)
                    .map_err(|error| Error::event(event, error))
            })
        };
        let workers = parallel::in_order(&tasks, || converter.worker(), produce, consume)?;
        Ok(workers.into_iter().fold(self.lost_scopes.clone(), |tally, worker| tally.merge(worker.finish())))
    }
}

impl<'a> Task<'_, 'a> {
    /// The namespace that its events end up in.
    pub fn namespace(&self) -> &'a str {
        self.group.moved_to.unwrap_or(&self.group.sources[0].source.name)
    }

    /// The new namespace of its events, if they have one.
    pub fn moved_to(&self) -> Option<&'a str> {
        self.group.moved_to
    }
}
