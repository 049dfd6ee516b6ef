//! A namespace's log where no metadata describes it, from what its ledgers themselves hold.

use std::collections::BTreeMap;

use super::from_listing::Context;
use super::ledger_kinds::{self, EventLedger};
use super::{Assessment, Gap, GapKind, Segment};
use crate::pulsar::Position;
use crate::pulsar::storage::Compaction;

/// Ledgers of events, by id.
pub(super) type EventLedgers<'a> = BTreeMap<i64, &'a EventLedger>;

/// The ledgers, grouped so that no key is in two groups. `count` is the number of partitions, if it is known.
pub(super) fn by_partition<'a>(ledgers: &EventLedgers<'a>, count: Option<u32>) -> BTreeMap<u32, EventLedgers<'a>> {
    let spacing = count.unwrap_or_else(|| ledger_kinds::spacing(ledgers.values().copied()));
    let mut partitions = BTreeMap::<u32, EventLedgers<'a>>::new();
    for (id, ledger) in ledgers {
        partitions.entry(ledger.partition(spacing)).or_default().insert(*id, *ledger);
    }
    partitions
}

/// The segments of one partition. `listed` is the latest compaction that any listing of it names.
pub(super) fn segments(
    Context { ends, kinds, .. }: Context<'_>,
    ledgers: &EventLedgers<'_>,
    listed: Option<Compaction>,
    assessment: &mut Assessment,
) -> Vec<Segment> {
    let end =
        |ledger, assessment: &mut Assessment| ends.closed(ledger).unwrap_or_else(|| ends.open(ledger, assessment));
    let named = ledgers.keys().filter_map(|ledger| kinds.latest_compaction(*ledger)).max().max(listed);
    let (mut segments, mut horizon) = (Vec::new(), Position::START);

    // A compacted ledger that no cursor names may be unfinished, so it stands only for the positions that it reaches.
    let is_unnamed = |id: i64| named.is_none_or(|named| id > named.ledger);
    for (id, _) in ledgers.iter().rev().filter(|(id, ledger)| ledger.compacted && is_unnamed(**id)) {
        if let Some(last) = ends.last_compacted_position(*id).filter(|last| *last > horizon) {
            let whole = Segment::compacted(*id, end(*id, assessment));
            segments.push(Segment { compacted: Some((horizon, last)), ..whole });
            horizon = last;
        }
    }
    if let Some(named) = named.filter(|named| named.horizon > horizon) {
        if !ledgers.contains_key(&named.ledger) && ends.closed(named.ledger) != Some(0) {
            let reason = "the compaction cursor names this compacted ledger, which is in none of the inputs";
            assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(named.ledger));
        }
        let whole = Segment::compacted(named.ledger, end(named.ledger, assessment));
        segments.push(Segment { compacted: Some((horizon, Position::END)), ..whole });
        horizon = named.horizon;
    }

    for (id, _) in ledgers.range(horizon.ledger..).filter(|(_, ledger)| !ledger.compacted) {
        segments.push(Segment::data(*id, horizon.first_entry_after(*id)..end(*id, assessment)));
    }
    segments
}
