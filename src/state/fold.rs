//! Keeps the last event of each topic and scope. Memory follows the topics, not the events.

use std::collections::HashMap;

use rayon::prelude::*;

use super::shard::{Counts, Keyed, Shard};
use super::table::Key;
use crate::cpu;
use crate::policy::event::{Action, Event, Origin};

/// How many events ahead sorting prefetches. Without the prefetches, a final state takes 6% more CPU time.
const PREFETCH_EVENTS: usize = 16;

#[derive(Debug, Default)]
pub struct State<'a> {
    /// By topic, local before global.
    pub live: Vec<Event<'a>>,
    /// The deletions that are the last word on their topic and scope.
    pub deletions: Vec<Event<'a>>,
    pub counts: Counts,
    /// Topics with events in more than one partition. Partitions share no order, so the later publish time wins.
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

    /// Takes out the last events of topics that are about to be given later ones.
    pub fn supersede(&mut self, is_superseded: impl Fn(&Event<'a>) -> bool) {
        let count = self.live.extract_if(.., |event| is_superseded(event)).count() as u64;
        self.deletions.retain(|event| !is_superseded(event));
        self.counts.live -= count;
        self.counts.superseded += count;
    }

    /// Takes out live events, which then count as ignored.
    pub fn remove(&mut self, mut is_unwanted: impl FnMut(&Event<'a>) -> bool) -> Vec<Event<'a>> {
        let removed: Vec<_> = self.live.extract_if(.., |event| is_unwanted(event)).collect();
        self.counts.live -= removed.len() as u64;
        self.counts.ignored += removed.len() as u64;
        removed
    }
}

/// A stub's shard, and its index there.
type StubPlace = (usize, usize);

pub struct Stubs(HashMap<(Key, Origin), StubPlace>);

impl Stubs {
    /// `None` unless one of them stands for this event.
    pub fn place_of(&self, event: &Event<'_>) -> Option<StubPlace> {
        self.0.get(&(Key::of(event.subject()), event.origin)).copied()
    }
}

/// The fold of one namespace.
pub struct Fold<'a> {
    shards: Vec<Shard<Event<'a>>>,
    /// The last events of the partitions before this one.
    earlier: Vec<(Key, Event<'a>)>,
    counts: Counts,
}

impl<'a> Fold<'a> {
    /// `shards` threads can share the work of [`Fold::apply`].
    pub fn new(shards: usize) -> Self {
        let shards = empty_shards(shards.max(1));
        Fold { shards, earlier: Vec::new(), counts: Counts::default() }
    }

    /// Takes the next pages of the current partition, in log order.
    pub fn apply(&mut self, pages: &[&[Keyed<Event<'a>>]]) {
        self.shards.par_iter_mut().for_each(|shard| pages.iter().for_each(|page| shard.apply(page)));
    }

    /// The last events of the current partition that were applied without their topic and payload.
    pub fn stubs(&self) -> Stubs {
        let of_shard = |(shard, own): (usize, &Shard<Event<'a>>)| {
            let items = own.table.items().iter().enumerate().filter(|(_, (_, event))| event.topic.is_empty());
            Vec::from_iter(items.map(|(index, (key, event))| ((*key, event.origin), (shard, index))))
        };
        Stubs(self.shards.iter().enumerate().flat_map(of_shard).collect())
    }

    /// Gives the stubs their bytes, and says whether none is left. One that is left is taken for a deletion.
    pub fn fill_stubs(&mut self, found: Vec<(StubPlace, Event<'a>)>) -> bool {
        for ((shard, index), Event { topic, payload, .. }) in found {
            let (_, stub) = &mut self.shards[shard].table.items_mut()[index];
            *stub = stub.with_bytes(topic, payload);
        }
        let items = self.shards.iter_mut().flat_map(|shard| shard.table.items_mut());
        items.filter(|(_, event)| event.topic.is_empty()).map(|(_, stub)| stub.action = Action::Delete).count() == 0
    }

    pub fn end_partition(&mut self) {
        let empty = empty_shards(self.shards.len());
        for Shard { table, counts, .. } in std::mem::replace(&mut self.shards, empty) {
            let mut last = table.into_items();
            self.counts += counts;
            if last.len() > self.earlier.len() {
                std::mem::swap(&mut last, &mut self.earlier);
            }
            self.earlier.append(&mut last);
        }
    }

    /// Every topic must be in `namespace`.
    pub fn finish(mut self, namespace: &str) -> State<'a> {
        self.end_partition();
        let (events, mut state) = (self.earlier, State { counts: self.counts, ..State::default() });
        let event = |sort_key: &SortKey| &events[sort_key.index()].1;
        let mut order = Vec::with_capacity(events.len());
        for (index, (_, own)) in events.iter().enumerate() {
            if let Some((_, later)) = events.get(index + PREFETCH_EVENTS) {
                cpu::prefetch(later.topic, 0, 128);
            }
            order.push(SortKey::new(own.topic, namespace, index as u32));
        }
        order.par_sort_unstable();
        // Names that agree as far as their sort keys reach are ordered by the full name and the scope.
        order
            .par_chunk_by_mut(SortKey::ties_with)
            .filter(|ties| ties.len() > 1)
            .for_each(|ties| ties.par_sort_unstable_by_key(|sort_key| event(sort_key).subject()));

        state.live.reserve_exact(events.len());
        let mut upcoming = order.iter().skip(PREFETCH_EVENTS);
        for same in order.chunk_by(|a, b| a.ties_with(b) && event(a).subject() == event(b).subject()) {
            if let Some(later) = upcoming.next() {
                cpu::prefetch(&events, later.index(), 128);
            }
            state.unordered += u64::from(same.len() > 1);
            let last = same.iter().map(event).max_by_key(|event| (event.origin.publish_time, event.origin));
            match last {
                Some(last) if last.action == Action::Delete => state.deletions.push(*last),
                Some(last) => state.live.push(*last),
                None => {}
            }
        }
        State { counts: state.counts.with_live(state.live.len()), ..state }
    }
}

fn empty_shards<'a>(count: usize) -> Vec<Shard<Event<'a>>> {
    (0..count).map(|index| Shard::new(index, count)).collect()
}

/// The first letter of a topic's domain and the start of its local name, which order nearly all topics of one
/// namespace. The names themselves lie all over the mapped files: comparing those, a final state takes 42% more
/// CPU time. The last four bytes are the event's index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey(u128, u128);

impl SortKey {
    fn new(topic: &[u8], namespace: &str, index: u32) -> Self {
        let domain = topic.first().copied().unwrap_or(0);
        let scheme = if domain == b'p' { "persistent://" } else { "non-persistent://" };
        let local = topic.get(scheme.len() + namespace.len() + 1..).unwrap_or_default();
        let mut key = [[0; 16]; 2];
        let size = local.len().min(27);
        key[0][0] = domain;
        key.as_flattened_mut()[1..=size].copy_from_slice(&local[..size]);
        SortKey(u128::from_be_bytes(key[0]), u128::from_be_bytes(key[1]) | u128::from(index))
    }

    fn index(&self) -> usize {
        self.1 as u32 as usize
    }

    fn ties_with(&self, other: &SortKey) -> bool {
        (self.0, self.1 >> 32) == (other.0, other.1 >> 32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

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

            let (mut fold, mut counting) = (Fold::new(round % 4), Shard::new(0, 1));
            for batch in events.chunks(40) {
                let keyed: Vec<_> = batch.iter().map(|event| Keyed::new(event.subject(), *event)).collect();
                fold.apply(&keyed.chunks(7).collect::<Vec<_>>());
                counting
                    .apply(&batch.iter().map(|event| Keyed::new(event.subject(), event.action)).collect::<Vec<_>>());
            }
            assert_eq!(counting.into_counts(), counts);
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
                let event = event(TOPICS[0], false, Action::Update, entry);
                fold.apply(&[&[Keyed::new(event.subject(), event)]]);
                fold.end_partition();
            }
            let state = fold.finish("t/n");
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
