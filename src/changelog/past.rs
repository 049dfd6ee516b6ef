//! How far back a log can tell its state. Compaction, trimming and deletion each erase a part of its past.

use super::from_content::EventLedgers;
use super::from_listing::Context;
use super::{Doubt, LiveRead, Segment, Store};
use crate::bytes::Reader;
use crate::pulsar::Position;
use crate::pulsar::entry::{self, Entry};

/// What compaction has erased of a log. Times are in milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownPast {
    /// It was never compacted.
    #[default]
    Whole,
    /// No event that was published after this time has been erased.
    WholeSince(i64),
    /// Compaction has erased events up to an unknown time. This is the time of the last event that it kept, if any.
    ErasedPast(Option<i64>),
}

impl KnownPast {
    /// The time before which events are known to be erased.
    pub fn whole_since(self) -> Option<i64> {
        match self {
            KnownPast::Whole => None,
            KnownPast::WholeSince(time) => Some(time),
            KnownPast::ErasedPast(time) => time,
        }
    }

    /// Why the state at `as_of` cannot be told.
    pub fn doubt(self, as_of: i64) -> Option<Doubt> {
        match self {
            KnownPast::Whole => None,
            KnownPast::WholeSince(time) => (as_of < time).then_some(Doubt::CompactedSince(Some(time))),
            KnownPast::ErasedPast(_) => Some(Doubt::CompactedSince(None)),
        }
    }

    /// Compaction keeps no tombstones, so it can have passed events that are later than the last one that it kept.
    /// `passed` is a time that none of the passed events is after, if one is known.
    fn of(last_kept: Option<i64>, passed: Option<i64>) -> Self {
        passed.map_or(KnownPast::ErasedPast(last_kept), |passed| {
            KnownPast::WholeSince(last_kept.map_or(passed, |kept| kept.max(passed)))
        })
    }

    /// Of one partition, whose compacted ledger stands for everything up to `horizon`. `is_exact` is false for a
    /// horizon that may be before the true one.
    pub(super) fn of_segments(context: Context<'_>, segments: &[Segment], horizon: Position, is_exact: bool) -> Self {
        let Some(compacted) = segments.iter().rfind(|segment| segment.compacted.is_some()) else {
            return KnownPast::Whole;
        };
        let ends = context.ends;
        let last_kept = ends.last(compacted.ledger).and_then(|last| publish_time(last.payload, true));
        let has_all_after = is_exact || segments.iter().any(|segment| segment.ledger == horizon.ledger);

        let kept_at_horizon = last_kept.filter(|_| ends.last_compacted_position(compacted.ledger) == Some(horizon));
        let at_horizon = kept_at_horizon.or_else(|| publish_time(ends.store.entry(horizon)?.payload, false));
        let bound = || {
            let first_after = first_event(ends.store, segments.iter().filter(|segment| segment.compacted.is_none()));
            let compacted_at = ends.metadata.ledger(compacted.ledger).and_then(|ledger| ledger.created);
            first_after.into_iter().chain(compacted_at).min()
        };
        KnownPast::of(last_kept, at_horizon.filter(|_| has_all_after).or_else(bound))
    }

    pub fn of_live_read(read: &LiveRead) -> Self {
        let of_partition = |(index, entries): (usize, &Vec<u8>)| {
            let horizon = read.horizons.get(index).copied();
            if horizon == Some(Position::START) {
                return KnownPast::Whole;
            }
            let (mut reader, mut last_kept) = (Reader(entries), None);
            while let Ok((position, bytes)) = entry::unwrap_compacted(&mut reader) {
                let time = publish_time(bytes, false);
                if horizon.is_some_and(|horizon| position >= horizon) {
                    return KnownPast::of(last_kept, time);
                }
                last_kept = last_kept.max(time);
            }
            KnownPast::of(last_kept, None)
        };
        read.partitions.iter().enumerate().map(of_partition).max().unwrap_or_default()
    }
}

fn publish_time(payload: &[u8], is_compacted: bool) -> Option<i64> {
    let bytes = if is_compacted { entry::unwrap_compacted(&mut Reader(payload)).ok()?.1 } else { payload };
    Some(Entry::parse(bytes).ok()?.metadata.publish_time as i64)
}

/// The publish time of the first entry that counts.
fn first_event<'a>(store: &Store, mut segments: impl Iterator<Item = &'a Segment>) -> Option<i64> {
    let segment = segments.find(|segment| !segment.entries.is_empty())?;
    let first = store.entry(Position { ledger: segment.ledger, entry: segment.entries.start })?;
    publish_time(first.payload, segment.compacted.is_some())
}

/// Why a log's state at `as_of` may have been erased by a deletion. `created` is when the first and the last of its
/// partitions were, and `trimmed` are its deleted data ledgers that no compaction has taken in.
pub(super) fn doubt_of_deletions(
    context: Context<'_>,
    as_of: i64,
    (created, last_created): (Option<i64>, Option<i64>),
    partitions: &[Vec<Segment>],
    trimmed: &EventLedgers<'_>,
) -> Option<Doubt> {
    let is_of_this_log = |first_event: Option<i64>| first_event >= created;
    let counted_then = |first_event: Option<i64>| first_event <= Some(as_of) && is_of_this_log(first_event);
    if let Some((&ledger, _)) = trimmed.iter().find(|(_, ledger)| counted_then(ledger.first_event)) {
        return Some(Doubt::TrimmedSince { ledger });
    }
    // One partition can be deleted and created again on its own, and a stray one can outlive the log.
    let first_events = partitions.iter().filter_map(|segments| first_event(context.ends.store, segments.iter()));
    let declared = context.claims.declared_partitions(&context.claims.listings).unwrap_or(0);
    let has_every_partition = partitions.len() >= declared.max(1) as usize;
    let existed_then = has_every_partition && last_created.or(first_events.min()).is_some_and(|time| time <= as_of);
    let may_be_deleted =
        context.claims.saw_deletion_after(as_of) || !(existed_then || context.claims.shows_no_deletion_after(as_of));
    may_be_deleted.then_some(Doubt::LogMayBeDeletedSince)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pulsar::proto::message::Metadata;

    /// Of a log that was read as entries 0, 2 and 4 of ledger 1, published at 100, 102 and 104.
    fn past(horizon: Option<Position>) -> KnownPast {
        let mut entries = Vec::new();
        for entry in [0, 2, 4] {
            let mut bytes = Vec::new();
            entry::encode(&Metadata { publish_time: 100 + entry as u64, ..Metadata::default() }, b"", &mut bytes);
            entry::wrap_compacted(Position { ledger: 1, entry }, &bytes, &mut entries);
        }
        let horizons = Vec::from_iter(horizon);
        KnownPast::of_live_read(&LiveRead { partitions: vec![entries], horizons, ..LiveRead::default() })
    }

    #[test]
    fn a_live_read_is_whole_from_its_first_event_at_or_past_the_horizon() {
        let at = |entry| past(Some(Position { ledger: 1, entry }));
        assert_eq!(past(Some(Position::START)), KnownPast::Whole);
        assert_eq!([at(2), at(3)], [KnownPast::WholeSince(102), KnownPast::WholeSince(104)]);
        assert_eq!([at(5), past(None)], [KnownPast::ErasedPast(Some(104)); 2]);
    }
}
