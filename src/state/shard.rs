//! Applies events in log order as `SystemTopicBasedTopicPoliciesService` does, and counts what became of them.

use super::table::{Key, Table};
use crate::policy::event::{Action, Event};

/// How many events ahead the table is prefetched.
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
    pub(super) fn with_live(self, live: usize) -> Self {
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

/// What is kept of an event: all of it, or for the counts alone its action.
pub trait Kept: Copy {
    fn action(&self) -> Action;
}

impl Kept for Event<'_> {
    fn action(&self) -> Action {
        self.action
    }
}

impl Kept for Action {
    fn action(&self) -> Action {
        *self
    }
}

/// An event, with a 128-bit hash of its topic and scope. The hash stands in for them, as comparing the names themselves
/// would go back to the mapped file for every event.
#[derive(Clone, Copy)]
pub struct Keyed<T> {
    key: Key,
    kept: T,
}

impl<T> Keyed<T> {
    #[inline(always)]
    pub fn new(subject: (&[u8], bool), kept: T) -> Self {
        Keyed { key: Key::of(subject), kept }
    }
}

/// The last event of each topic and scope in one partition, of those whose keys fall to one thread.
pub struct Shard<T> {
    pub(super) table: Table<T>,
    pub(super) counts: Counts,
    /// This shard's index, and the number of shards.
    share: (u64, u64),
}

impl<T: Kept> Shard<T> {
    pub fn new(index: usize, shards: usize) -> Self {
        Shard { table: Table::default(), counts: Counts::default(), share: (index as u64, shards as u64) }
    }

    /// Applies those events of `page` whose keys fall to this shard.
    pub fn apply(&mut self, page: &[Keyed<T>]) {
        let (index, shards) = self.share;
        for (at, Keyed { key, kept }) in page.iter().enumerate() {
            if let Some((soon, later)) = page.get(at + PREFETCH_EVENTS / 2).zip(page.get(at + PREFETCH_EVENTS)) {
                self.table.prefetch(soon.key, later.key);
            }
            // Scales 32 bits of the hash to the number of shards, without a division.
            let owner = ((key.1 >> 32) * shards) >> 32;
            if owner == index {
                self.apply_one(*key, kept);
            }
        }
    }

    #[inline(always)]
    fn apply_one(&mut self, key: Key, event: &T) {
        self.counts.events += 1;
        match event.action() {
            Action::Ignored => return self.counts.ignored += 1,
            Action::Delete => self.counts.deleted += 1,
            Action::Update | Action::Insert => {}
        }
        match self.table.find_or_insert(key, event) {
            Some(last) if event.action() == Action::Insert && last.action() != Action::Delete => {
                self.counts.ignored += 1
            }
            Some(last) => *last = *event,
            None => {}
        }
    }

    pub fn into_counts(self) -> Counts {
        let live = self.table.into_items().iter().filter(|(_, last)| last.action() != Action::Delete).count();
        self.counts.with_live(live)
    }
}
