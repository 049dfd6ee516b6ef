//! A partition's log as its listing describes it: the compacted ledger, then the listed ledgers past the horizon.

use std::cell::LazyCell;

use super::ends::LedgerEnds;
use super::ledger_kinds::LedgerKinds;
use super::{Assessment, Doubt, Gap, GapKind, Segment, Verdict};
use crate::metadata::tags::{self, Role, Tagged};
use crate::metadata::{Break, Claims, Listed, ListedBy};
use crate::pulsar::Position;
use crate::pulsar::storage::{self, Compaction, Cursor, ListedLedger};

/// All that the inputs have about one namespace.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub ends: LedgerEnds<'a>,
    pub claims: &'a Claims<'a>,
    pub kinds: &'a LedgerKinds,
}

/// One partition, with the listing that is followed for it.
pub(super) struct Partition<'a> {
    pub context: Context<'a>,
    pub listed: &'a Listed<'a>,
    /// From any stats of this partition that end in the same ledger as `listed`.
    pub last_confirmed: Option<Position>,
    pub compaction: Option<Compaction>,
    /// The compaction cursor's position, if it is known.
    pub mark: Option<Position>,
    /// False for a horizon from a compacted ledger's tags, which can be before the true one.
    pub has_exact_horizon: bool,
}

impl<'a> Partition<'a> {
    /// Follows the latest of one partition's listings. `None` if there is none.
    pub fn follow(context: Context<'a>, listings: &[&'a Listed<'a>], assessment: &mut Assessment) -> Option<Self> {
        let last_ledger = listings.iter().map(|listed| listed.listing.last_ledger()).max()?;
        let latest = || listings.iter().copied().filter(|listed| listed.listing.last_ledger() == last_ledger);
        let last_confirmed = latest().filter_map(|listed| listed.listing.last_confirmed).max();
        let candidates = latest().map(|listed| {
            let Cursor { compaction, mark, .. } = listed.listing.cursor;
            let has_exact_horizon = mark.is_some();
            let mut partition = Partition { context, listed, last_confirmed, compaction, mark, has_exact_horizon };
            let mut own = Assessment::default();
            partition.find_compaction(&mut own);
            own.doubts.extend(partition.doubt_of_source());
            (partition, own)
        });
        // Of two listings with the same compaction, prefer one that proves it: stats hold the horizon, while a log's
        // node needs the cursor's ledger. If both prove it, prefer the node, which says when the log was created.
        // Of two nodes, the one that is trimmed further is the later.
        let (partition, own) = candidates.max_by_key(|(partition, own)| {
            let Listed { by, listing, .. } = partition.listed;
            (
                partition.compaction.map(|compaction| compaction.ledger),
                own.verdict() == Verdict::Complete,
                partition.has_exact_horizon,
                partition.compaction,
                matches!(by, ListedBy::Node(_)),
                listing.first_ledger(),
                listing.last_confirmed,
            )
        })?;
        assessment.extend(own);
        Some(partition)
    }

    /// The last position that the compacted ledger stands for.
    pub fn horizon(&self) -> Position {
        self.compaction.map_or(Position::START, |compaction| compaction.horizon)
    }

    /// This partition's ledgers in BookKeeper's tree.
    pub fn tagged(&self, role: Role) -> impl Iterator<Item = Tagged<'a>> {
        let own = move |tagged: &Tagged<'_>| tagged.role == role && tagged.partition == self.listed.partition;
        self.context.claims.tagged.iter().copied().filter(own)
    }

    /// Why the listing's source may be out of date, or lack a ledger.
    fn doubt_of_source(&self) -> Option<Doubt> {
        let (ListedBy::Node(source) | ListedBy::Tags(source)) = self.listed.by else { return None };
        let Context { ends, claims, .. } = self.context;
        let on_disk = ends.store.evidence.highest_ledger(claims.namespace);
        if let Some(ledger) = on_disk.filter(|ledger| claims.is_older_than(*ledger)) {
            return Some(Doubt::ZooKeeperIsOlder { ledger });
        }
        let is_whole = |bookie: &String| ends.flaw(bookie).is_none();
        // If all of a partial list's bookies are copied whole, any ledger of events that it leaves out is among the
        // inputs, and becomes a doubt of its own.
        let is_made_good =
            |broken: &&_| matches!(broken, Break::MayBePartial { bookies } if bookies.iter().all(is_whole));
        source.broken.as_ref().filter(|broken| !is_made_good(broken)).cloned().map(Doubt::BrokenMetadata)
    }

    /// Sets `compaction`, by the cursor and by the compacted ledgers in BookKeeper's tree.
    fn find_compaction(&mut self, assessment: &mut Assessment) {
        let listing = &self.listed.listing;
        let Some(ledger) = listing.cursor.ledger else { return };
        let mut of_cursor = Assessment::default();
        let recorded = self.last_cursor_entry(ledger, &mut of_cursor);
        let cursor = recorded.unwrap_or(listing.cursor);
        // Until a log is compacted, its cursor's entries look like any subscription's, so a bundle that was made without
        // metadata lacks them. They are not needed then: BookKeeper's tree shows whether a compacted ledger exists.
        let is_partial = self.context.claims.ledger_source.is_some_and(|(_, tree)| tree.has_only_named);
        let tree_has_the_log = !is_partial && self.tagged(Role::Data).next().is_some();
        let is_unwritten = recorded.is_none() && self.context.ends.whole_bookies_lack(ledger, 0);
        let tree_decides = self.tagged(Role::Compacted).next().is_none() || (is_unwritten && cursor.mark.is_some());
        if !(cursor.compaction.is_none() && tree_has_the_log && tree_decides) {
            assessment.extend(of_cursor);
        }

        // The cursor's entries are from the bookies' copies, and the listing can be later. A later compaction shows in
        // the deletion of the cursor's compacted ledger, or in the trimming of ledgers that the cursor has not passed.
        let named = cursor.compaction.map(|compaction| compaction.ledger);
        let has_moved_on = |later: &Compaction| {
            let is_trimmed = |mark: Position| later.horizon > mark && listing.first_ledger() > Some(mark.ledger);
            let is_gone = |named| self.tagged(Role::Compacted).all(|tagged| tagged.id != named);
            Some(later.ledger) > named && (named.is_some_and(is_gone) || cursor.mark.is_some_and(is_trimmed))
        };
        let later = tags::latest_compaction(self.tagged(Role::Compacted)).filter(has_moved_on);
        self.has_exact_horizon = later.is_none() && cursor.mark.is_some();
        (self.compaction, self.mark) = (later.or(cursor.compaction), cursor.mark);
    }

    /// While a cursor has a ledger, its node is stale and that ledger's last entry counts (`ManagedCursorImpl`).
    fn last_cursor_entry(&self, ledger: i64, assessment: &mut Assessment) -> Option<Cursor> {
        let ends = self.context.ends;
        let end = ends.closed(ledger).unwrap_or_else(|| {
            let end = ends.open(ledger, assessment);
            assessment.doubts.extend(ends.doubt(ledger, end).filter(|_| end > 0));
            end
        });
        let last = ends.store.entries(ledger).rfind(|stored| stored.header.entry < end);
        let cursor = last.and_then(|stored| storage::cursor_entry(stored.payload).ok());
        if cursor.is_none() || last.is_some_and(|stored| stored.header.entry != end - 1) {
            let reason =
                "the compaction cursor's last entry, which names the compacted ledger, is in none of the inputs";
            let failures = ends.store.evidence.answers.get(&ledger).and_then(|answers| answers.describe_failures());
            let reason = failures.map_or(reason.to_owned(), |failures| format!("{reason}: {failures}"));
            assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(ledger));
        }
        cursor.map(|last| match last.compaction {
            Some(_) => last,
            None => self.cursor_before_wipe(ledger, end, assessment).unwrap_or(last),
        })
    }

    /// Before pull request 16404, a compaction that is under way or has failed wipes the compacted ledger's name from
    /// the cursor. The broker goes on serving that ledger, which the cursor's earlier entries or its node still name.
    fn cursor_before_wipe(&self, ledger: i64, end: i64, assessment: &mut Assessment) -> Option<Cursor> {
        let entries = self.context.ends.store.entries(ledger).rev().skip_while(|stored| stored.header.entry >= end);
        let earlier = entries.filter_map(|stored| storage::cursor_entry(stored.payload).ok());
        let named = earlier.chain([self.listed.listing.cursor]).find_map(|cursor| cursor.compaction)?;
        assessment.notes.push(format!(
            "the compaction cursor has stopped naming compacted ledger {}, as it does during a compaction on older \
             brokers. That ledger was read all the same",
            named.ledger
        ));
        Some(Cursor { compaction: Some(named), mark: Some(named.horizon), ledger: None })
    }

    /// The number of entries in the compacted ledger, if any metadata says.
    pub fn compacted_entries(&self) -> Option<i64> {
        let listing = &self.listed.listing;
        let by_stats = listing.compacted_entries.filter(|_| listing.cursor.compaction == self.compaction);
        self.context.ends.closed(self.compaction?.ledger).or(by_stats)
    }

    /// The gap for a compaction that ran after the bookies were copied, and before the metadata was.
    pub fn compaction_after_the_copies(&self) -> Option<Gap> {
        let Context { ends, claims, kinds } = self.context;
        let (ledger, entries) = (self.compaction?.ledger, self.compacted_entries()?);
        if ends.seen(ledger) >= entries || kinds.latest_compaction(ledger).is_some() {
            return None;
        }
        let evidence = &ends.store.evidence;
        let is_newest = !evidence.directories.is_empty()
            && evidence.highest_ledger(claims.namespace).is_some_and(|highest| ledger >= highest);
        let cause = if ends.whole_bookies_lack(ledger, entries - 1) {
            "a compaction wrote this ledger between the copy of the bookies and that of the metadata"
        } else if is_newest {
            "this ledger is newer than the bookies' files, so a compaction ran between their copy and that of the \
             metadata, or its own bookies are not among the inputs"
        } else {
            return None;
        };
        let reason =
            format!("{cause}. Copy the bookies again, and then the metadata; --salvage uses the older ledgers");
        Some(Gap::new(GapKind::Missing, reason).in_ledger(ledger))
    }

    /// With `from`, the listed ledgers from that one on count although compaction has passed them, and the compacted
    /// ledger counts only before them.
    pub fn segments(&self, from: Option<i64>, assessment: &mut Assessment) -> Vec<Segment> {
        let listing = &self.listed.listing;
        let mut horizon = self.horizon();
        let mut segments = Vec::from_iter(self.compaction.map(|compaction| self.compacted(compaction, assessment)));
        if let Some((first, compacted)) = from.zip(segments.first_mut()) {
            horizon = horizon.min(Position { ledger: first, entry: -1 });
            compacted.compacted = Some((Position::START, horizon));
        }
        for listed in listing.ledgers.iter().filter(|listed| listed.id >= horizon.ledger) {
            let start = horizon.first_entry_after(listed.id);
            let end = self.end(listed, start, assessment);
            segments.push(Segment { offloaded: listed.offloaded, ..Segment::data(listed.id, start..end) });
        }
        segments
    }

    fn compacted(&self, Compaction { ledger, horizon }: Compaction, assessment: &mut Assessment) -> Segment {
        if let Some(entries) = self.compacted_entries() {
            return Segment::compacted(ledger, entries);
        }
        let Context { ends, claims, .. } = self.context;
        let end = ends.open(ledger, assessment);
        match ends.last_compacted_position(ledger) {
            None => {
                let reason = match claims.shows_deleted(ledger) {
                    true => {
                        "the compaction cursor names this compacted ledger, which BookKeeper no longer has. \
                             --salvage looks for it in the files all the same"
                    }
                    false => "this compacted ledger is in none of the inputs",
                };
                assessment.gaps.push(Gap::new(GapKind::Missing, reason).in_ledger(ledger));
            }
            Some(last) if last < horizon => assessment.doubts.push(Doubt::UnknownCompactedLength { ledger }),
            Some(_) => {}
        }
        Segment::compacted(ledger, end)
    }

    /// The number of entries in a listed ledger, of which those from `start` on count.
    fn end(&self, listed: &ListedLedger, start: i64, assessment: &mut Assessment) -> i64 {
        let (ends, ledger) = (self.context.ends, listed.id);
        if let Some(entries) = listed.entries.or(ends.closed(ledger)) {
            return entries;
        }
        // The last confirmed entry is in an earlier ledger for as long as this one is empty.
        let confirmed =
            self.last_confirmed.map(|last| if last.ledger == ledger { last.entry.saturating_add(1) } else { 0 });
        let seen = LazyCell::new(|| ends.seen(ledger));
        if let Some(confirmed) = confirmed.filter(|confirmed| *confirmed >= *seen) {
            // Damage just past the confirmed entries would show that the stats are behind.
            if confirmed == *seen {
                ends.open(ledger, assessment);
            }
            return confirmed;
        }
        let end = ends.open(ledger, assessment).max(start).max(confirmed.unwrap_or(0));
        // A ledger that was empty when it was closed can stay in a node's list, without a number of entries.
        let is_last = self.listed.listing.last_ledger() == Some(ledger);
        let was_empty = !is_last && *seen == 0 && !matches!(self.listed.by, ListedBy::Tags(_));
        if let Some(doubt) = ends.doubt(ledger, end).filter(|_| !was_empty) {
            assessment.doubts.push(if confirmed.is_some() { Doubt::StatsAreOlder { ledger } } else { doubt });
        }
        end
    }
}
