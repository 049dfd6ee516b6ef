//! A partition's log as its metadata describes it: the compacted ledger, then the listed ledgers past the horizon.

use super::ends::LedgerEnds;
use super::{Assessment, Gap, GapKind, Segment};
use crate::bytes::Reader;
use crate::metadata::Listing;
use crate::pulsar::storage::{self, Compaction, ListedLedger};
use crate::pulsar::{Position, entry};

pub(super) struct Partition<'a> {
    pub ends: LedgerEnds<'a>,
    pub listing: &'a Listing,
    /// From any stats of this partition whose last ledger is the listing's.
    pub last_confirmed: Option<Position>,
    /// Whether the cluster has a compacted ledger for it, if that is known.
    pub has_compacted_ledger: Option<bool>,
}

impl Partition<'_> {
    /// The pair in force: the cursor ledger's last entry if there is such a ledger, else the listing's own.
    pub fn compaction(&self, assessment: &mut Assessment) -> Option<Compaction> {
        let cursor = self.listing.cursor;
        let Some(ledger) = cursor.ledger.filter(|_| self.has_compacted_ledger != Some(false)) else {
            return cursor.compaction;
        };
        let end = self.ends.closed(ledger).unwrap_or_else(|| {
            let end = self.ends.open(ledger, assessment);
            assessment.doubts.extend(self.ends.doubt(ledger, end).filter(|_| end > 0));
            end
        });
        let last = self.ends.store.entries(ledger).rfind(|stored| stored.header.entry < end);
        match last.filter(|stored| stored.header.entry == end - 1).map(|stored| storage::cursor_entry(stored.payload)) {
            Some(Ok(compaction)) => compaction,
            _ => {
                let reason =
                    "the compaction cursor's last entry, which names the compacted ledger, is in none of the inputs";
                assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(ledger));
                last.and_then(|stored| storage::cursor_entry(stored.payload).ok()?).or(cursor.compaction)
            }
        }
    }

    /// With `with_passed`, the listed ledgers count from their start, and the compacted one only before them.
    pub fn segments(
        &self,
        compaction: Option<Compaction>,
        with_passed: bool,
        assessment: &mut Assessment,
    ) -> Vec<Segment> {
        let mut horizon = compaction.map_or(Position::START, |compaction| compaction.horizon);
        let mut segments = Vec::from_iter(compaction.map(|compaction| self.compacted(compaction, assessment)));
        if let (true, Some(first), Some(compacted)) = (with_passed, self.listing.ledgers.first(), segments.first_mut())
        {
            horizon = horizon.min(Position { ledger: first.id, entry: -1 });
            compacted.compacted = Some((Position::START, horizon));
        }
        for listed in self.listing.ledgers.iter().filter(|listed| listed.id >= horizon.ledger) {
            let start = if listed.id == horizon.ledger { horizon.entry.saturating_add(1).max(0) } else { 0 };
            let end = self.end(listed, start, assessment);
            segments.push(Segment { offloaded: listed.offloaded, ..Segment::data(listed.id, start..end) });
        }
        segments
    }

    fn compacted(&self, Compaction { ledger, horizon }: Compaction, assessment: &mut Assessment) -> Segment {
        if let Some(entries) = self.ends.closed(ledger).or(self.listing.compacted_entries) {
            return Segment::compacted(ledger, entries);
        }
        let end = self.ends.open(ledger, assessment);
        let last = self.ends.last(ledger).and_then(|last| entry::unwrap_compacted(&mut Reader(last.payload)).ok());
        if self.has_compacted_ledger.is_some() && self.ends.metadata.ledger(ledger).is_none() {
            let reason = "the compaction cursor names this ledger, which the cluster's metadata no longer has. The cursor's newer entries are in none of the inputs, or the copies are from different times";
            assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(ledger));
        } else if last.is_none() {
            assessment
                .gaps
                .push(Gap::new(GapKind::Missing, "this compacted ledger is in none of the inputs").in_ledger(ledger));
        } else if last.is_some_and(|(position, _)| position < horizon) {
            assessment.doubts.push(format!(
                "nothing says how many entries compacted ledger {ledger} has. Add the topic's `stats-internal` JSON"
            ));
        }
        Segment::compacted(ledger, end)
    }

    fn end(&self, listed: &ListedLedger, start: i64, assessment: &mut Assessment) -> i64 {
        let ledger = listed.id;
        if let Some(entries) = listed.entries.or(self.ends.closed(ledger)) {
            return entries;
        }
        let is_last = self.listing.ledgers.last() == Some(listed);
        let confirmed =
            self.last_confirmed.map(|last| if last.ledger == ledger { last.entry.saturating_add(1) } else { 0 });
        let seen = std::cell::LazyCell::new(|| self.ends.seen(ledger));
        if let Some(confirmed) = confirmed.filter(|confirmed| *confirmed >= *seen) {
            // Damage just past the confirmed entries would show that the stats are behind.
            if confirmed == *seen {
                self.ends.open(ledger, assessment);
            }
            return confirmed;
        }
        let end = self.ends.open(ledger, assessment).max(start).max(confirmed.unwrap_or(0));
        let doubt = self.ends.doubt(ledger, end).filter(|_| is_last || *seen > 0);
        assessment.doubts.extend(match confirmed {
            Some(_) => doubt.map(|_| format!("the stats are older than the data: ledger {ledger} goes on past their last confirmed entry. Take the stats again")),
            None => doubt,
        });
        end
    }
}
