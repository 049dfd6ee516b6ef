//! Finds listed ledgers that compaction has passed without taking them in.
//!
//! With `autoSkipNonRecoverableData`, a broker moves its cursors past a ledger that it cannot read
//! (`ManagedCursorImpl.skipNonRecoverableLedger`). The ledger then looks compacted, and its events are in force nowhere.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use xxhash_rust::xxh3::xxh3_128;

use super::from_listing::Partition;
use super::{Assessment, Doubt, Segment, Store};
use crate::pulsar::Position;
use crate::pulsar::entry::Entry;

/// The last message of a key.
#[derive(Clone, Copy)]
struct Last {
    position: Position,
    is_tombstone: bool,
}

/// Visits each keyed message of a segment, with the hash of its key. Says whether all of its entries were there.
fn for_each_message(store: &Store, segment: &Segment, mut visit: impl FnMut(u128, Last)) -> bool {
    let mut assessment = Assessment::default();
    let mut is_whole = store.missing_pages(segment).is_empty();
    for page in store.pages(segment.ledger, &segment.entries) {
        store.read(segment, page, &mut assessment, |position, bytes| {
            let decompressed = OnceCell::<Vec<u8>>::new();
            let opened = Entry::parse(bytes).and_then(|entry| {
                entry.for_each_message(
                    |bytes| &decompressed.get_or_init(|| bytes)[..],
                    |message| {
                        if let Some(key) = message.key {
                            visit(xxh3_128(key), Last { position, is_tombstone: message.payload.is_empty() });
                        }
                    },
                )
            });
            is_whole &= opened.is_ok();
        });
    }
    is_whole && assessment.gaps.is_empty()
}

impl Partition<'_> {
    /// The listed ledgers up to the horizon, as far as their lengths are known.
    fn passed_segments(&self) -> Vec<(i64, Option<Segment>)> {
        let (ends, horizon) = (self.context.ends, self.horizon());
        let passed = self.listed.listing.ledgers.iter().filter(|listed| listed.id <= horizon.ledger);
        let segments = passed.map(|listed| {
            let at_horizon = (listed.id == horizon.ledger).then(|| horizon.first_entry_after(listed.id));
            let entries = at_horizon.or(listed.entries).or(ends.closed(listed.id));
            (listed.id, entries.map(|entries| Segment::data(listed.id, 0..entries)))
        });
        segments.collect()
    }

    /// Each skipped ledger, with the number of topics whose last event it has. One that may be skipped is a doubt.
    ///
    /// The listed ledgers go on to the horizon without a hole, so the last message of a key in them is the one that
    /// the compacted ledger must have.
    pub fn find_skipped(&self, assessment: &mut Assessment) -> BTreeMap<i64, usize> {
        let (store, claims) = (self.context.ends.store, self.context.claims);
        let listed = &self.listed.listing.ledgers;
        let is_lost = |id: i64| claims.shows_deleted(id) && !listed.iter().any(|own| own.id == id && own.offloaded);
        let passed = self.passed_segments();
        // A broker that skips a ledger moves on to its end, so a horizon in the middle of the only one shows no skip.
        let has_passed_one = |(id, segment): &(i64, Option<Segment>)| {
            let length = listed.iter().find(|own| own.id == *id).and_then(|own| own.entries);
            *id < self.horizon().ledger || length.is_some() && length == segment.as_ref().map(|own| own.entries.end)
        };
        let Some(compaction) = self.compaction.filter(|_| passed.iter().any(has_passed_one)) else {
            return BTreeMap::new();
        };

        let (mut expected, mut judged_from) = (HashMap::new(), 0);
        for (index, (_, segment)) in passed.iter().enumerate() {
            let is_whole = segment
                .as_ref()
                .is_some_and(|segment| for_each_message(store, segment, |key, last| _ = expected.insert(key, last)));
            if !is_whole {
                // What is missing may be a tombstone for any key before it.
                expected.clear();
                judged_from = index + 1;
            }
        }
        let compacted = Segment::compacted(compaction.ledger, self.compacted_entries().unwrap_or(0));
        let mut outdated = Vec::new();
        let is_whole = self.compacted_entries().is_some()
            && for_each_message(store, &compacted, |key, kept| {
                outdated.extend(expected.remove(&key).filter(|last: &Last| kept.position < last.position));
            });
        let unjudged = if is_whole { &passed[..judged_from] } else { &passed[..] };
        let lost = unjudged.iter().map(|(id, _)| *id).filter(|id| is_lost(*id));
        assessment.doubts.extend(lost.map(|ledger| Doubt::LostBeforeHorizon { ledger }));

        let mut topics = BTreeMap::<i64, usize>::new();
        let dropped = expected.into_values().filter(|last| is_whole && !last.is_tombstone);
        dropped.chain(outdated).for_each(|last| *topics.entry(last.position.ledger).or_default() += 1);
        topics
    }
}
