//! Builds one namespace's log: from its listings where they account for every ledger, and else from the ledgers' content.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::repeat;

use super::accounting::Fate;
use super::doubt::ledger_list;
use super::from_content::{self, EventLedgers};
use super::from_listing::{Context, Partition};
use super::owners::Owners;
use super::partitions::{ByPartition, Partitioning};
use super::past::{self, KnownPast};
use super::schemas::SchemaIndex;
use super::{Assessment, DeadLedger, Doubt, Log, LogRequest, Segment, Verdict, WriterSchemas};
use crate::metadata::{CLOCK_SKEW, Existence, Listed};
use crate::pulsar::Position;
use crate::pulsar::names::LogName;

/// The log if the namespace has one, the fate of each of its ledgers of events, and a note if those are all left out.
type Built = (Option<Log>, BTreeMap<i64, Fate>, Option<String>);

pub(super) struct LogBuilder<'a> {
    context: Context<'a>,
    /// The namespace's ledgers of events among the inputs.
    found: &'a EventLedgers<'a>,
    owners: &'a Owners<'a>,
    request: &'a LogRequest<'a>,
    /// By ledger. One that never gets a fate is unaccounted for.
    fates: BTreeMap<i64, Fate>,
    log: Log,
}

impl<'a> LogBuilder<'a> {
    pub fn new(
        context: Context<'a>,
        found: &'a EventLedgers<'a>,
        owners: &'a Owners<'a>,
        request: &'a LogRequest<'a>,
    ) -> Self {
        let claims = context.claims;
        let log = Log {
            namespace: claims.namespace.to_owned(),
            namespace_created: claims.namespace_created(),
            topic_list_is_stale: claims
                .topic_list_is_stale(context.ends.store.evidence.highest_ledger(claims.namespace)),
            ..Log::default()
        };
        LogBuilder { context, found, owners, request, fates: BTreeMap::new(), log }
    }

    pub fn build(mut self, schemas: &SchemaIndex<'_>) -> Built {
        let claims = self.context.claims;
        let (mut listings, mut dispute) = (Vec::new(), None);
        for listed in &claims.listings {
            match claims.existence_of_log(listed) {
                Existence::Deleted => continue,
                Existence::Disputed => dispute = Some(Doubt::LogNotInEveryTree),
                Existence::Exists => {}
            }
            listings.push(listed.clone());
        }
        self.log.created = Listed::log_created(&listings);
        self.log.listed_ledgers =
            listings.iter().flat_map(|listed| &listed.listing.ledgers).map(|ledger| ledger.id).collect();
        self.log.schemas = WriterSchemas::find(self.context, &listings, schemas);

        if listings.is_empty() {
            return self.build_without_listings();
        }
        match claims.existence_of_namespace(&listings) {
            Existence::Deleted => return self.build_for_deleted_namespace(),
            Existence::Disputed => dispute = Some(Doubt::NamespaceNotDeclared),
            Existence::Exists => {}
        }
        self.follow_listings(&listings);
        let is_empty = self.log.partitions.iter().flatten().all(|segment| segment.entries.is_empty());
        if dispute.is_some() && is_empty && self.log.assessment.verdict() == Verdict::Complete {
            // Deleting a namespace often leaves an empty log behind. Deleted or not, such a namespace has no policies.
            return self.build_without_log();
        }
        self.log.assessment.doubts.extend(dispute);
        self.finish()
    }

    fn ledgers_where(&self, is_wanted: impl Fn(i64, Option<Fate>) -> bool) -> EventLedgers<'a> {
        let all = self.found.iter().map(|(id, ledger)| (*id, *ledger));
        all.filter(|(id, _)| is_wanted(*id, self.fates.get(id).copied())).collect()
    }

    fn build_for_deleted_namespace(mut self) -> Built {
        let claims = self.context.claims;
        let left_behind = Vec::from_iter(self.ledgers_where(|id, _| !claims.shows_deleted(id)).into_keys());
        self.fates = self.found.keys().map(|id| (*id, Fate::Deleted)).collect();
        let note = format!(
            "the events in {} are left out: {} was deleted, and its log was left behind",
            ledger_list(&left_behind),
            claims.namespace
        );
        if self.request.as_of.is_some() && !self.found.is_empty() {
            self.log.assessment.doubts.push(Doubt::LogMayBeDeletedSince);
            return self.finish();
        }
        (None, self.fates, Some(note).filter(|_| !left_behind.is_empty()))
    }

    fn build_without_listings(mut self) -> Built {
        let claims = self.context.claims;
        let deleted = self.found.iter().filter(|(id, ledger)| claims.shows_log_deleted(**id, ledger.first_event));
        self.fates = deleted.map(|(id, _)| (*id, Fate::Deleted)).collect();
        let unaccounted = self.ledgers_where(|_, fate| fate.is_none());
        if unaccounted.values().all(|ledger| ledger.only_tombstones) {
            return self.build_without_log();
        }
        self.log.assessment.doubts.push(match claims.has_any_source() {
            true => Doubt::UnaccountedLedgers(unaccounted.keys().copied().collect()),
            false => Doubt::NoMetadata,
        });
        self.follow_content(&unaccounted, None, &[]);
        self.finish()
    }

    /// A namespace that has no log now is still reported if it may have had one at the time asked for, or if the
    /// policies of its deleted log are to be recovered.
    fn build_without_log(mut self) -> Built {
        let claims = self.context.claims;
        let may_have_had_one = |as_of: i64| {
            let had_events = self.found.values().any(|ledger| ledger.first_event <= Some(as_of));
            claims.saw_deletion_after(as_of) || (had_events && !claims.shows_no_deletion_after(as_of))
        };
        let is_recoverable = self.request.recovers && self.log.namespace_created.is_some() && !self.found.is_empty();
        if self.request.as_of.is_some_and(may_have_had_one) {
            self.log.assessment.doubts.push(Doubt::LogMayBeDeletedSince);
        } else if !is_recoverable {
            self.settle_fates();
            return (None, self.fates, None);
        }
        self.finish()
    }

    /// Falls back on the ledgers' content if the listings leave a ledger unaccounted for.
    fn follow_listings(&mut self, listings: &[Listed<'_>]) {
        let (context, mut assessment) = (self.context, Assessment::default());
        let undeleted = self.ledgers_where(|id, _| !context.claims.shows_deleted(id));
        let partitioning = Partitioning::of(context, listings, &undeleted, &mut assessment);
        self.account_for_strays(&partitioning, &mut assessment);
        self.log.assessment.extend(std::mem::take(&mut assessment));

        let mut by_partition = self.sort_by_partition(&partitioning);
        let (mut partitions, mut unaccounted) = (Vec::new(), Vec::new());
        for (index, listings) in &partitioning.read {
            let Some(partition) = Partition::follow(context, listings, &mut assessment) else { continue };
            let own = by_partition.remove(index).unwrap_or_default();
            partitions.push(self.follow_partition(&partition, &own, &mut unaccounted, &mut assessment));
        }
        for (id, ledger) in by_partition.into_values().flatten() {
            // These ledgers' partitions have no listing. One that is older than the log is of an earlier log of its name.
            if !self.is_of_this_log(ledger.first_event)
                || context.claims.shows_deleted(id)
                || context.claims.shows_left_behind(id)
            {
                self.fates.insert(id, Fate::Deleted);
            } else {
                unaccounted.push(id);
            }
        }

        if unaccounted.is_empty() {
            self.log.assessment.extend(assessment);
            self.log.history = partitions.iter().map(|(_, history)| *history).max().unwrap_or_default();
            self.log.partitions = partitions.into_iter().map(|(segments, _)| segments).collect();
            return;
        }
        unaccounted.sort_unstable();
        unaccounted.dedup();
        let usable = self.ledgers_where(|id, fate| {
            !matches!(fate, Some(Fate::Deleted | Fate::Stray)) && !context.claims.shows_deleted(id)
        });
        self.log.assessment.doubts.push(Doubt::UnaccountedLedgers(unaccounted));
        self.follow_content(&usable, partitioning.count, listings);
    }

    /// The ledgers that have no fate yet. Each belongs where the metadata puts it, and else where its keys route to.
    fn sort_by_partition(&self, partitioning: &Partitioning<'_>) -> ByPartition<EventLedgers<'a>> {
        let mut listed_in = HashMap::new();
        for (index, listings) in &partitioning.read {
            listed_in.extend(listings.iter().flat_map(|listed| listed.listing.event_ledgers()).zip(repeat(*index)));
        }
        let mut by_partition = ByPartition::<EventLedgers<'a>>::new();
        for (id, ledger) in self.ledgers_where(|_, fate| fate.is_none()) {
            let by_metadata = self.owners.log(id).map(|log| log.partition).or(listed_in.get(&id).copied());
            let index = by_metadata.unwrap_or(partitioning.count.map(|count| ledger.partition(count)));
            by_partition.entry(index).or_default().insert(id, ledger);
        }
        by_partition
    }

    fn account_for_strays(&mut self, partitioning: &Partitioning<'_>, assessment: &mut Assessment) {
        for (partition, listings) in &partitioning.stray {
            let log = LogName { namespace: self.log.namespace.clone(), partition: *partition };
            let is_in_it = |id: i64| {
                self.owners.log(id) == Some(&log)
                    || listings.iter().any(|listed| listed.listing.event_ledgers().any(|own| own == id))
            };
            let ledgers = Vec::from_iter(self.ledgers_where(|id, _| is_in_it(id)).into_keys());
            self.fates.extend(ledgers.iter().map(|id| (*id, Fate::Stray)));
            if !ledgers.is_empty() && !self.request.recovers {
                assessment.doubts.push(Doubt::StrayLedgers { log, ledgers });
            }
        }
    }

    /// Gives a fate to each of the partition's `own` ledgers, or adds it to `unaccounted`.
    fn follow_partition(
        &mut self,
        partition: &Partition<'_>,
        own: &EventLedgers<'_>,
        unaccounted: &mut Vec<i64>,
        assessment: &mut Assessment,
    ) -> (Vec<Segment>, KnownPast) {
        let context = self.context;
        let mut of_segments = Assessment::default();
        let mut segments = partition.segments(None, &mut of_segments);
        let history = KnownPast::of_segments(context, &segments, partition.horizon(), partition.has_exact_horizon);

        if let Some(gap) = partition.compaction_after_the_copies() {
            // The bookies' files still have the log as it was before, in ledgers that the metadata shows deleted.
            let is_older = |id: i64| partition.compaction.is_some_and(|compaction| id != compaction.ledger);
            let older = own.iter().filter(|(id, ledger)| is_older(**id) && self.is_of_this_log(ledger.first_event));
            let older = older.map(|(id, ledger)| (*id, *ledger)).collect();
            let segments = from_content::segments(context, &older, None, assessment);
            self.fates.extend(own.keys().map(|id| (*id, Fate::Compacted)));
            assessment.gaps.push(gap);
            return (segments, history);
        }

        let counted: HashSet<_> = segments.iter().map(|segment| segment.ledger).collect();
        for (id, ledger) in own {
            match if counted.contains(id) { Fate::Counted } else { partition.fate(*id, ledger, &segments) } {
                Fate::Unaccounted => unaccounted.push(*id),
                fate => drop(self.fates.insert(*id, fate)),
            }
        }
        unaccounted.extend(partition.unlisted_ledgers(&segments));
        self.log.lost_ledgers.extend(partition.lost_ledgers(&segments, assessment));
        partition.check_compacted_ledger(assessment);
        let skipped = partition.find_skipped(assessment);
        self.fates.extend(skipped.keys().map(|id| (*id, Fate::Skipped)));
        if !self.request.recovers {
            assessment.doubts.extend(skipped.iter().map(|(&ledger, &topics)| Doubt::SkippedLedger { ledger, topics }));
        }

        // Listed ledgers count again if compaction has passed them since the time asked for, or has skipped them.
        let is_past = self.request.as_of.is_some_and(|as_of| Some(as_of) < history.whole_since());
        let first_listed = partition.listed.listing.first_ledger().filter(|_| is_past);
        if let Some(from) = first_listed.or(skipped.into_keys().next().filter(|_| self.request.recovers)) {
            of_segments = Assessment::default();
            segments = partition.segments(Some(from), &mut of_segments);
        }
        assessment.extend(of_segments);
        (segments, history)
    }

    /// Whether a ledger with its first event at that time can be in this log, and not in an earlier one of its name.
    fn is_of_this_log(&self, first_event: Option<i64>) -> bool {
        first_event.map(|time| time.saturating_add(CLOCK_SKEW)) >= self.log.created
    }

    fn follow_content(&mut self, ledgers: &EventLedgers<'_>, count: Option<u32>, listings: &[Listed<'_>]) {
        for ledgers in from_content::by_partition(ledgers, count).into_values() {
            let own =
                listings.iter().filter(|listed| listed.listing.event_ledgers().any(|id| ledgers.contains_key(&id)));
            let listed = own.filter_map(|listed| listed.listing.cursor.compaction).max();
            let segments = from_content::segments(self.context, &ledgers, listed, &mut self.log.assessment);
            let first_data = segments.iter().find(|segment| segment.compacted.is_none());
            let horizon = first_data
                .map_or(Position::START, |first| Position { ledger: first.ledger, entry: first.entries.start - 1 });
            self.log.history = self.log.history.max(KnownPast::of_segments(self.context, &segments, horizon, true));
            self.log.partitions.push(segments);
        }
    }

    fn settle_fates(&mut self) {
        for id in self.found.keys() {
            self.fates.entry(*id).or_insert(Fate::Unaccounted);
        }
    }

    /// Adds what follows from the segments: their gaps, the dead ledgers, and what deletions may have erased.
    fn finish(mut self) -> Built {
        self.settle_fates();
        let ends = self.context.ends;
        let mut whole_ledgers = Vec::new();
        for segment in self.log.partitions.iter().flatten() {
            self.log.assessment.gaps.extend(ends.store.missing_pages(segment));
            if segment.compacted.is_some() {
                self.log.last_compacted = self.log.last_compacted.max(ends.last_compacted_position(segment.ledger));
            }
            whole_ledgers.extend((segment.entries.start == 0).then_some(segment.ledger));
            let fate = self.fates.get_mut(&segment.ledger).filter(|fate| **fate == Fate::Compacted);
            fate.into_iter().for_each(|fate| *fate = Fate::Counted);
        }
        whole_ledgers.sort_unstable();
        let is_skipped = |id: &i64| self.fates.get(id) == Some(&Fate::Skipped);
        self.log.reinstated_ledgers = whole_ledgers.iter().copied().filter(is_skipped).collect();
        for (id, ledger) in self.found.iter().filter(|(id, _)| whole_ledgers.binary_search(id).is_err()) {
            let end = ends.closed(*id).unwrap_or(i64::MAX);
            let segment = if ledger.compacted { Segment::compacted(*id, end) } else { Segment::data(*id, 0..end) };
            self.log.dead.push(DeadLedger { segment, fate: self.fates.get(id).copied().unwrap_or(Fate::Unaccounted) });
        }
        let is_doubted_already = self.log.assessment.doubts.contains(&Doubt::LogMayBeDeletedSince);
        if let Some(as_of) = self.request.as_of.filter(|_| !is_doubted_already) {
            let trimmed = self.ledgers_where(|id, fate| {
                fate == Some(Fate::Deleted) && self.found.get(&id).is_some_and(|ledger| !ledger.compacted)
            });
            let last_created = self.context.claims.listings.iter().filter_map(|listed| listed.listing.created).max();
            let created = (self.log.created, last_created);
            let doubt = past::doubt_of_deletions(self.context, as_of, created, &self.log.partitions, &trimmed);
            self.log.assessment.doubts.extend(doubt);
        }
        (Some(self.log), self.fates, None)
    }
}
