//! Keeps the last event of each topic and scope. Memory follows the topics, not the events.

use rayon::prelude::*;

use super::table::{Key, Table};
use crate::cpu;
use crate::policy::event::{Action, Event};

const PREFETCH_EVENTS: usize = 32;

/// What became of the events that were read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// All of them: the sum of the other four.
    pub events: u64,
    /// The last update of a topic and scope.
    pub live: u64,
    /// Updates that a later event replaced or deleted.
    pub superseded: u64,
    /// Tombstones and DELETE events.
    pub deleted: u64,
    /// Events that brokers skip, and those that the selection leaves out.
    pub ignored: u64,
}

impl Counts {
    fn with_live(self, live: usize) -> Self {
        let live = live as u64;
        Counts { live, superseded: self.events - live - self.deleted - self.ignored, ..self }
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.events += other.events;
        self.live += other.live;
        self.superseded += other.superseded;
        self.deleted += other.deleted;
        self.ignored += other.ignored;
    }
}

#[derive(Debug, Default)]
pub struct State<'a> {
    /// By topic, local before global.
    pub live: Vec<Event<'a>>,
    /// The deletions that are the last word on their topic and scope.
    pub deletions: Vec<Event<'a>>,
    pub counts: Counts,
    /// Topics with events in more than one partition. Between those, only the publish time can decide.
    pub unordered: u64,
}

impl<'a> State<'a> {
    /// Adds live events of topics that it has none for.
    pub fn add(&mut self, events: impl ExactSizeIterator<Item = Event<'a>>) {
        self.counts.events += events.len() as u64;
        self.counts.live += events.len() as u64;
        self.live.extend(events);
        self.live.sort_by_key(Event::subject);
    }

    /// Takes out live events, which then count as ignored.
    pub fn remove(&mut self, mut is_unwanted: impl FnMut(&Event<'a>) -> bool) -> Vec<Event<'a>> {
        let removed: Vec<_> = self.live.extract_if(.., |event| is_unwanted(event)).collect();
        self.counts.live -= removed.len() as u64;
        self.counts.ignored += removed.len() as u64;
        removed
    }
}

/// An event with a 128-bit hash of its topic and scope, which stands in for them: comparing the names themselves
/// would go back to the mapped file for every event.
#[derive(Clone, Copy)]
pub struct Keyed<'a> {
    key: Key,
    pub event: Event<'a>,
}

impl<'a> From<Event<'a>> for Keyed<'a> {
    #[inline(always)]
    fn from(event: Event<'a>) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(event.topic);
        Keyed { key: Key(hash as u64, (hash >> 64) as u64 ^ u64::from(event.global)), event }
    }
}

/// The topics whose keys fall to one thread.
#[derive(Default)]
struct Shard<'a> {
    table: Table<Event<'a>>,
    counts: Counts,
}

impl<'a> Shard<'a> {
    #[inline(always)]
    fn apply(&mut self, &Keyed { key, ref event }: &Keyed<'a>) {
        self.counts.events += 1;
        match event.action {
            Action::Ignored => return self.counts.ignored += 1,
            Action::Delete => self.counts.deleted += 1,
            Action::Update | Action::Insert => {}
        }
        match self.table.find_or_insert(key, event) {
            Some(last) if event.action == Action::Insert && last.action != Action::Delete => self.counts.ignored += 1,
            Some(last) => *last = *event,
            None => {}
        }
    }
}

/// The fold of one namespace.
pub struct Fold<'a> {
    shards: Vec<Shard<'a>>,
    /// The last events of the partitions before this one.
    earlier: Vec<(Key, Event<'a>)>,
    counts: Counts,
    /// That had events.
    partitions: usize,
}

impl<'a> Fold<'a> {
    /// `shards` threads can share the work of [`Fold::apply`].
    pub fn new(shards: usize) -> Self {
        let shards = std::iter::repeat_with(Shard::default).take(shards.max(1)).collect();
        Fold { shards, earlier: Vec::new(), counts: Counts::default(), partitions: 0 }
    }

    /// Takes the next pages of the current partition, in log order.
    pub fn apply(&mut self, pages: &[&[Keyed<'a>]]) {
        let count = self.shards.len() as u64;
        self.shards.par_iter_mut().enumerate().for_each(|(index, shard)| {
            let is_mine = |keyed: &&Keyed<'_>| ((keyed.key.1 >> 32) * count) >> 32 == index as u64;
            for page in pages {
                for (at, keyed) in page.iter().enumerate() {
                    if let Some((soon, later)) = page.get(at + PREFETCH_EVENTS / 2).zip(page.get(at + PREFETCH_EVENTS))
                    {
                        shard.table.prefetch(soon.key, later.key);
                    }
                    Some(keyed).filter(is_mine).into_iter().for_each(|keyed| shard.apply(keyed));
                }
            }
        });
    }

    pub fn end_partition(&mut self) {
        self.partitions += usize::from(self.shards.iter().any(|shard| shard.counts.events > 0));
        for Shard { table, counts } in self.shards.iter_mut().map(std::mem::take) {
            let mut last = table.into_items();
            self.counts += counts;
            if last.len() > self.earlier.len() {
                std::mem::swap(&mut last, &mut self.earlier);
            }
            self.earlier.append(&mut last);
        }
    }

    /// What became of the events, for a caller that needs no state. Only partitions make that take a sort.
    pub fn into_counts(mut self, namespace: &str) -> State<'a> {
        self.end_partition();
        if self.partitions > 1 {
            return self.finish(namespace);
        }
        let live = self.earlier.iter().filter(|(_, event)| event.action != Action::Delete).count();
        State { counts: self.counts.with_live(live), ..State::default() }
    }

    /// Every topic must be in `namespace`.
    pub fn finish(mut self, namespace: &str) -> State<'a> {
        self.end_partition();
        let (events, mut state) = (self.earlier, State { counts: self.counts, ..State::default() });
        let event = |place: &Place| &events[place.1 as u32 as usize].1;
        let mut order = Vec::with_capacity(events.len());
        for (index, (_, own)) in events.iter().enumerate() {
            events.get(index + PREFETCH_EVENTS).into_iter().for_each(|(_, later)| cpu::prefetch(later.topic, 0, 128));
            order.push(Place::new(own.topic, namespace, index as u32));
        }
        order.par_sort_unstable();
        order
            .par_chunk_by_mut(Place::ties_with)
            .filter(|ties| ties.len() > 1)
            .for_each(|ties| ties.par_sort_unstable_by_key(|place| event(place).subject()));

        state.live.reserve_exact(events.len());
        let mut upcoming = order.iter().skip(PREFETCH_EVENTS);
        for same in order.chunk_by(|a, b| a.ties_with(b) && event(a).subject() == event(b).subject()) {
            upcoming.next().into_iter().for_each(|later| cpu::prefetch(&events, later.1 as u32 as usize, 128));
            state.unordered += u64::from(same.len() > 1);
            let last = same.iter().map(event).max_by_key(|event| (event.origin.publish_time, event.origin));
            if last.is_some_and(|last| last.action == Action::Delete) { &mut state.deletions } else { &mut state.live }
                .extend(last);
        }
        State { counts: state.counts.with_live(state.live.len()), ..state }
    }
}

/// The first letter of a topic's domain and the start of its local name, which order nearly all topics of one
/// namespace. The names themselves lie all over the mapped files: gathering and comparing them took 0.2 s per
/// 500,000 topics, and this takes half of that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place(u128, u128);

impl Place {
    fn new(topic: &[u8], namespace: &str, index: u32) -> Self {
        let domain = topic.first().copied().unwrap_or(0);
        let scheme = if domain == b'p' { "persistent://" } else { "non-persistent://" };
        let local = topic.get(scheme.len() + namespace.len() + 1..).unwrap_or_default();
        let mut key = [[0; 16]; 2];
        let size = local.len().min(27);
        key[0][0] = domain;
        key.as_flattened_mut()[1..=size].copy_from_slice(&local[..size]);
        Place(u128::from_be_bytes(key[0]), u128::from_be_bytes(key[1]) | u128::from(index))
    }

    fn ties_with(&self, other: &Place) -> bool {
        (self.0, self.1 >> 32) == (other.0, other.1 >> 32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::policy::event::Origin;

    const TOPICS: [&str; 7] = [
        "persistent://t/n/a",
        "persistent://t/n/a\0",
        "persistent://t/n/ab",
        "non-persistent://t/n/a",
        "persistent://t/n/a-name-longer-than-a-sort-key-that-ends-in-1",
        "persistent://t/n/a-name-longer-than-a-sort-key-that-ends-in-2",
        "persistent://t/n/\u{e9}",
    ];

    fn event(topic: &str, global: bool, action: Action, entry: i64) -> Event<'_> {
        let origin = Origin { ledger: 1, entry, batch_index: -1, publish_time: 1000 - entry };
        Event { topic: topic.as_bytes(), payload: &[], origin, schema: None, action, global }
    }

    #[test]
    fn any_number_of_shards_agrees_with_applying_events_one_by_one() {
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..300 {
            let actions = [Action::Update, Action::Update, Action::Insert, Action::Delete, Action::Ignored];
            let events: Vec<_> = (0..random.i64(0..60))
                .map(|entry| event(TOPICS[random.usize(..7)], random.bool(), actions[random.usize(..5)], entry))
                .collect();
            let (mut model, mut counts) =
                (BTreeMap::new(), Counts { events: events.len() as u64, ..Counts::default() });
            for event in &events {
                let replaced = match event.action {
                    Action::Delete => {
                        counts.deleted += 1;
                        model.remove(&event.subject())
                    }
                    Action::Update => model.insert(event.subject(), event.origin),
                    Action::Insert if !model.contains_key(&event.subject()) => {
                        model.insert(event.subject(), event.origin)
                    }
                    _ => {
                        counts.ignored += 1;
                        None
                    }
                };
                counts.superseded += u64::from(replaced.is_some());
            }
            counts.live = model.len() as u64;

            let mut folds = [Fold::new(round % 4), Fold::new(1)];
            for batch in events.chunks(20) {
                let keyed: Vec<_> = batch.iter().map(|event| Keyed::from(*event)).collect();
                folds.iter_mut().for_each(|fold| fold.apply(&keyed.chunks(7).collect::<Vec<_>>()));
            }
            let [fold, counting] = folds;
            assert_eq!(counting.into_counts("t/n").counts, counts);
            let state = fold.finish("t/n");
            assert_eq!(
                state.live.iter().map(|event| (event.subject(), event.origin)).collect::<Vec<_>>(),
                Vec::from_iter(model)
            );
            assert_eq!((state.counts, state.unordered), (counts, 0));
            assert!(state.deletions.iter().all(|event| event.action == Action::Delete));
        }
    }

    #[test]
    fn between_partitions_the_later_publish_time_wins() {
        for entries in [[3, 8], [8, 3]] {
            let mut fold = Fold::new(1);
            for entry in entries {
                fold.apply(&[&[event(TOPICS[0], false, Action::Update, entry).into()]]);
                fold.end_partition();
            }
            let state = fold.into_counts("t/n");
            assert_eq!(
                (state.live.len(), state.live[0].origin.entry, state.unordered, state.counts.superseded),
                (1, 3, 1, 1)
            );
        }
    }

    #[test]
    fn the_counts_still_add_up_after_events_are_added_and_removed() {
        let mut state =
            State { counts: Counts { events: 9, live: 0, superseded: 2, deleted: 3, ignored: 4 }, ..State::default() };
        state.add([2, 0, 1, 3, 5].map(|index| event(TOPICS[index], false, Action::Update, index as i64)).into_iter());
        assert_eq!(state.remove(|event| event.origin.entry % 2 == 1).len(), 3);
        assert_eq!(state.live.iter().map(|event| event.origin.entry).collect::<Vec<_>>(), [0, 2]);

        let mut total = Counts { events: 10, live: 1, superseded: 3, deleted: 5, ignored: 1 };
        total += state.counts;
        assert_eq!(total, Counts { events: 24, live: 3, superseded: 5, deleted: 8, ignored: 8 });
    }
}
