//! What a broker's internal stats say a compacted read of a log must deliver.

use crate::pulsar::Position;
use crate::pulsar::admin::Stats;
use crate::pulsar::storage::ListedLedger;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extent {
    /// The last confirmed entry.
    pub end: Position,
    /// The last position that the compacted ledger stands for.
    pub horizon: Position,
    pub compacted_ledger: Option<i64>,
    pub compacted_entries: i64,
    /// Each ledger's id and number of entries.
    ledgers: Vec<(i64, i64)>,
    pub cursors: Vec<String>,
    /// False while a compaction has switched its ledger but not yet its cursor.
    pub settled: bool,
}

impl Extent {
    /// `None` for stats without a last confirmed entry, which a broker always has.
    pub fn of(stats: Stats) -> Option<Self> {
        let (end, compaction) = (stats.last_confirmed?, stats.cursor.compaction);
        // The open ledger is listed as empty.
        let entries = |ledger: &ListedLedger| {
            if ledger.id == end.ledger { end.entry.saturating_add(1) } else { ledger.entries.unwrap_or(0) }
        };
        let compacted_ledger = compaction.map(|compaction| compaction.ledger);
        Some(Extent {
            end,
            horizon: compaction.map_or(Position::START, |compaction| compaction.horizon),
            compacted_ledger,
            compacted_entries: compacted_ledger.and(stats.compacted_entries).unwrap_or(0),
            ledgers: stats.ledgers.iter().map(|ledger| (ledger.id, entries(ledger))).collect(),
            cursors: stats.cursor_names,
            settled: compacted_ledger == stats.served_compacted_ledger,
        })
    }

    /// How many entries lie after the horizon, up to the end.
    pub fn tail_entries(&self) -> i64 {
        let in_tail = |&(id, entries): &(i64, i64)| match id {
            _ if id < self.horizon.ledger || id > self.end.ledger => 0,
            _ if id == self.horizon.ledger => entries.saturating_sub(self.horizon.entry).saturating_sub(1).max(0),
            _ => entries.max(0),
        };
        self.ledgers.iter().map(in_tail).fold(0, i64::saturating_add)
    }

    /// Whether the same entries count as before, but for new ones at the end.
    pub fn same_start_as(&self, earlier: &Extent) -> bool {
        let first = |stats: &Extent| stats.ledgers.first().map(|(id, _)| *id);
        (self.horizon, self.compacted_entries, first(self))
            == (earlier.horizon, earlier.compacted_entries, first(earlier))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_tail_is_what_follows_the_horizon() {
        let mut json = json!({
            "lastConfirmedEntry": "9:4",
            "ledgers": [{"ledgerId": 3, "entries": 50}, {"ledgerId": 7, "entries": 10}, {"ledgerId": 9, "entries": 0}],
            "cursors": {"__compaction": {"markDeletePosition": "7:6", "properties": {"CompactedTopicLedger": 8}}},
            "compactedLedger": {"ledgerId": 8, "entries": 20},
        });
        let stats = Extent::of(Stats::parse(&json).unwrap()).unwrap();
        assert_eq!((stats.compacted_entries, stats.tail_entries(), stats.settled), (20, 3 + 5, true));

        json["cursors"]["__compaction"]["properties"] = json!({});
        let stats = Extent::of(Stats::parse(&json).unwrap()).unwrap();
        assert_eq!((stats.compacted_entries, stats.tail_entries(), stats.settled), (0, 65, false));
    }
}
