//! What became of each ledger of events in the inputs. One that nothing accounts for is a doubt.

use serde::Serialize;

use super::from_listing::Partition;
use super::ledger_kinds::EventLedger;
use super::{Assessment, Doubt, Segment};
use crate::metadata::ListedBy;
use crate::metadata::tags::Role;
use crate::pulsar::Position;

/// Why a ledger's events count, or why they do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fate {
    /// Its events count, at least those past the compaction horizon.
    Counted,
    /// A compacted ledger that counts has taken it in.
    Compacted,
    /// It is a compacted ledger that the cursor does not name, and reaches no further than the log.
    Unused,
    /// Metadata that covers it, and is later, shows that it is no part of a log.
    Deleted,
    /// Its namespace was not selected.
    LeftOut,
    /// It is in the log of an old-style namespace, whose topics brokers never find policies for.
    OldStyle,
    /// It is in a log that brokers do not read, by the declared partitions.
    Stray,
    /// Compaction has passed it without taking it in.
    Skipped,
    /// No metadata accounts for it. Where the ledgers' own content says that it counts, it was read.
    Unaccounted,
}

/// One ledger of events in the inputs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct LedgerAccount {
    /// Its id.
    pub ledger: i64,
    /// The namespace whose log it is, or was, in.
    pub namespace: String,
    /// Whether it is a compacted ledger.
    pub compacted: bool,
    /// What became of it.
    pub fate: Fate,
}

impl Partition<'_> {
    /// The fate of a ledger whose keys route to this partition, and that is in none of its `segments`.
    pub fn fate(&self, id: i64, ledger: &EventLedger, segments: &[Segment]) -> Fate {
        let (listing, horizon) = (&self.listed.listing, self.horizon());
        let was_compacted = match ledger.compacted {
            true => self.compaction.is_some_and(|compaction| id < compaction.ledger),
            false => Position { ledger: id, entry: self.context.ends.seen(id) - 1 } <= horizon,
        };
        if was_compacted {
            return Fate::Compacted;
        }
        if self.context.claims.shows_deleted(id) {
            return Fate::Deleted;
        }
        let has_every_ledger = !matches!(self.listed.by, ListedBy::Tags(source) if !source.kind.is_a_store());
        if ledger.compacted {
            // A compacted ledger that the cursor does not name is unfinished or orphaned. But if `listledgers` does not
            // show it, that output may have left out the one in force, and its cursor too.
            let is_known = has_every_ledger || self.tagged(Role::Compacted).any(|tagged| tagged.id == id);
            let reaches = self.context.ends.last_compacted_position(id);
            return if is_known && reaches <= Some(log_end(segments, horizon)) {
                Fate::Unused
            } else {
                Fate::Unaccounted
            };
        }
        // A listing that starts after this ledger shows it trimmed. A ledger in the midst of those listed is no part of
        // the log by a log's node, while stats that skip it may have been edited.
        let later =
            if matches!(self.listed.by, ListedBy::Node(_)) { listing.last_ledger() } else { listing.first_ledger() };
        let is_in_the_midst = Some(id) > listing.first_ledger();
        let may_be_trimmed = is_in_the_midst || self.cursor_has_passed(id, self.context.ends.seen(id));
        if has_every_ledger && Some(id) < later && may_be_trimmed { Fate::Deleted } else { Fate::Unaccounted }
    }

    /// Brokers trim only what the compaction cursor has passed. So a listing that has lost another ledger is later than
    /// the cursor's position, and a compaction that the inputs do not show lies between them.
    fn cursor_has_passed(&self, ledger: i64, entries: i64) -> bool {
        let last = Position { ledger, entry: entries - 1 };
        entries == 0 || self.mark.is_none_or(|mark| last <= mark.max(self.horizon()))
    }

    /// Ledgers that BookKeeper's tree or a cursor shows to count, and that the listing lacks. Their events may be in no
    /// input.
    pub fn unlisted_ledgers(&self, segments: &[Segment]) -> Vec<i64> {
        let (ends, listing) = (self.context.ends, &self.listed.listing);
        // A ledger is created before it is listed, and gets no entry until then.
        let is_empty = |id: i64| ends.closed(id).map_or_else(|| ends.whole_bookies_lack(id, 0), |entries| entries == 0);
        let unlisted = self.tagged(Role::Data).map(|tagged| tagged.id).filter(|id| Some(*id) > listing.last_ledger());
        let mut later: Vec<_> = unlisted.filter(|id| !is_empty(*id)).collect();
        let trimmed = self.tagged(Role::Data).map(|tagged| tagged.id).filter(|id| Some(*id) < listing.first_ledger());
        later.extend(trimmed.filter(|id| !self.cursor_has_passed(*id, ends.closed(*id).unwrap_or(ends.seen(*id)))));

        let own_ledgers = listing.event_ledgers().chain(self.compaction.map(|compaction| compaction.ledger));
        let by_cursors = own_ledgers.filter_map(|ledger| self.context.kinds.latest_compaction(ledger)).max();
        let end = log_end(segments, self.horizon());
        later.extend(
            by_cursors
                .map(|latest| latest.horizon)
                .filter(|horizon| *horizon > end && horizon.entry >= 0)
                .map(|horizon| horizon.ledger),
        );
        later
    }

    /// The ledgers that count and that BookKeeper no longer has. Their entries can still be in the bookies' files.
    pub fn lost_ledgers(&self, segments: &[Segment], assessment: &mut Assessment) -> Vec<i64> {
        let on_bookies = segments.iter().filter(|segment| !segment.offloaded).map(|segment| segment.ledger);
        let lost: Vec<_> = on_bookies.filter(|ledger| self.context.claims.shows_deleted(*ledger)).collect();
        for &ledger in &lost {
            if Some(ledger) == self.listed.listing.last_ledger() {
                assessment.doubts.push(Doubt::LastLedgerIsDeleted { ledger });
            } else {
                assessment.notes.push(format!(
                    "the log needs ledger {ledger}, which BookKeeper no longer has, so brokers fail on it or skip it"
                ));
            }
        }
        lost
    }

    /// Looks for a compacted ledger that the cursor has forgotten, and for one that may be an earlier log's.
    pub fn check_compacted_ledger(&self, assessment: &mut Assessment) {
        let (claims, compacted) = (self.context.claims, self.compaction.map(|compaction| compaction.ledger));
        if let (None, Some(orphan)) = (compacted, self.tagged(Role::Compacted).next()) {
            assessment.notes.push(format!(
                "compacted ledger {} exists, but the cursor does not name it. --recover-lost reads it",
                orphan.id
            ));
        }
        // Deleting a log can leave its compacted ledger behind, tags and all. The schema is stored before any event.
        let first_schema = claims.tagged.iter().find(|tagged| tagged.role == Role::Schema).map(|tagged| tagged.id);
        let first_own = first_schema.or(self.listed.listing.first_ledger());
        if let (ListedBy::Tags(_), Some(ledger)) = (self.listed.by, compacted.filter(|id| Some(*id) < first_own)) {
            assessment.doubts.push(Doubt::CompactedBeforeSchema { ledger });
        }
    }
}

/// The position of the last entry that counts.
fn log_end(segments: &[Segment], horizon: Position) -> Position {
    let data = segments.iter().filter(|segment| segment.compacted.is_none());
    data.map(|segment| Position { ledger: segment.ledger, entry: segment.entries.end - 1 }).fold(horizon, Position::max)
}
