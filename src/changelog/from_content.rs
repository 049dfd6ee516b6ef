//! A namespace's log where no metadata describes it, from what its ledgers themselves hold.

use std::collections::BTreeMap;

use super::ends::LedgerEnds;
use super::ledger_kinds::{self, EventLedger, LedgerKinds};
use super::{Assessment, Gap, GapKind, Segment};
use crate::bytes::Reader;
use crate::pulsar::storage::Compaction;
use crate::pulsar::{Position, entry};

/// The namespace's ledgers, grouped so that no key is in two groups.
pub(super) fn by_partition<'a>(
    ledgers: &[(i64, &'a EventLedger)],
    count: Option<u32>,
) -> BTreeMap<u32, BTreeMap<i64, &'a EventLedger>> {
    let spacing = count.unwrap_or_else(|| ledger_kinds::spacing(ledgers.iter().map(|(_, found)| *found)));
    let mut partitions = BTreeMap::<u32, BTreeMap<_, _>>::new();
    for (id, found) in ledgers {
        partitions.entry(found.partition(spacing)).or_default().insert(*id, *found);
    }
    partitions
}

/// The latest record of the cursors that have ever pointed at one of these ledgers.
pub(super) fn latest_compaction(kinds: &LedgerKinds, ledgers: &BTreeMap<i64, &EventLedger>) -> Option<Compaction> {
    let points_here =
        |record: &Compaction| ledgers.contains_key(&record.ledger) || ledgers.contains_key(&record.horizon.ledger);
    kinds.cursors.values().filter(|records| records.iter().any(points_here)).flatten().copied().max()
}

/// `known` is the latest pair that any cursor record names.
pub(super) fn segments(
    ends: LedgerEnds<'_>,
    ledgers: &BTreeMap<i64, &EventLedger>,
    known: Option<Compaction>,
    assessment: &mut Assessment,
) -> Vec<Segment> {
    let end =
        |ledger, assessment: &mut Assessment| ends.closed(ledger).unwrap_or_else(|| ends.open(ledger, assessment));
    let last_position = |ledger| Some(entry::unwrap_compacted(&mut Reader(ends.last(ledger)?.payload)).ok()?.0);
    let (mut segments, mut horizon) = (Vec::new(), Position::START);

    // A compacted ledger that no cursor names may be unfinished, so it stands only for the positions that it reaches.
    let is_unnamed = |id: i64| known.is_none_or(|known| id > known.ledger);
    for (id, _) in ledgers.iter().rev().filter(|(id, found)| found.compacted && is_unnamed(**id)) {
        if let Some(last) = last_position(*id).filter(|last| *last > horizon) {
            segments
                .push(Segment { compacted: Some((horizon, last)), ..Segment::compacted(*id, end(*id, assessment)) });
            horizon = last;
        }
    }
    if let Some(known) = known.filter(|known| known.horizon > horizon) {
        if !ledgers.contains_key(&known.ledger) && ends.closed(known.ledger) != Some(0) {
            let reason = "the compaction cursor names this compacted ledger, which is in none of the inputs";
            assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(known.ledger));
        }
        segments.push(Segment {
            compacted: Some((horizon, Position::END)),
            ..Segment::compacted(known.ledger, end(known.ledger, assessment))
        });
        horizon = known.horizon;
    }

    for (id, _) in ledgers.range(horizon.ledger..).filter(|(_, found)| !found.compacted) {
        let start = if *id == horizon.ledger { horizon.entry.saturating_add(1).max(0) } else { 0 };
        segments.push(Segment::data(*id, start..end(*id, assessment)));
    }
    segments
}
