//! Which of a namespace's logs brokers read. They go by the declared number of partitions, and not by names.

use std::collections::BTreeMap;

use super::from_content::{self, EventLedgers};
use super::from_listing::Context;
use super::ledger_kinds;
use super::{Assessment, Doubt, Gap, GapKind};
use crate::limits;
use crate::metadata::{Listed, ListedBy};

/// With fewer keys, those of a log without partitions can all route to one partition by chance.
const KEYS_TO_TELL_PARTITIONS: usize = 16;

/// By partition number; `None` stands for a log without partitions.
pub(super) type ByPartition<T> = BTreeMap<Option<u32>, T>;

/// What stats that name no topic are of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StatsExtent {
    WholeLog,
    OnePartition,
    Unknown,
}

/// A namespace's listings, sorted by what brokers make of them.
#[derive(Default)]
pub(super) struct Partitioning<'a> {
    /// The number that keys are routed by. `None` if the log has no partitions, or nothing says how many.
    pub count: Option<u32>,
    pub read: ByPartition<Vec<&'a Listed<'a>>>,
    /// The logs that exist beside those, and that brokers do not read.
    pub stray: ByPartition<Vec<&'a Listed<'a>>>,
}

impl<'a> Partitioning<'a> {
    /// `found` has the namespace's ledgers of events that are not shown deleted.
    pub fn of(
        context: Context<'_>,
        listings: &'a [Listed<'a>],
        found: &EventLedgers<'_>,
        assessment: &mut Assessment,
    ) -> Self {
        let (named, unnamed): (Vec<_>, Vec<_>) = listings.iter().partition(|listed| listed.is_named);
        if named.is_empty() {
            return Partitioning::of_unnamed_stats(context, &unnamed, found, assessment);
        }
        let mut logs = ByPartition::<Vec<_>>::new();
        named.into_iter().for_each(|listed| logs.entry(listed.partition).or_default().push(listed));
        let by_names = logs.keys().flatten().max().map(|last| last.saturating_add(1));
        let declared = context.claims.declared_partitions(listings);
        let count = declared.or(by_names).filter(|count| *count > 0);

        // Stats that share no ledger with a named listing are of another time, and their keys tell their partition.
        for listed in unnamed {
            let own_keys = listed.listing.event_ledgers().find_map(|ledger| found.get(&ledger));
            let is_whole_log = matches!(listed.by, ListedBy::Stats(stats) if stats.is_of_a_partition == Some(false));
            match (count, own_keys) {
                (Some(count), Some(keys)) if !is_whole_log => {
                    logs.entry(Some(keys.partition(count))).or_default().push(listed)
                }
                (Some(_), None) if !is_whole_log => {}
                _ => logs.entry(None).or_default().push(listed),
            }
        }

        if declared.is_none() {
            let has_both_kinds = logs.contains_key(&None) && by_names.is_some();
            assessment
                .doubts
                .extend((has_both_kinds && !found.is_empty()).then_some(Doubt::LogsWithAndWithoutPartitions));
            // A list of ledgers may be a part that lacks the last partitions, unless the keys allow for no more.
            let is_partial =
                |listed: &Listed<'_>| matches!(listed.by, ListedBy::Tags(source) if !source.proves_absence());
            let may_be_wider =
                listings.iter().all(is_partial) && count != Some(ledger_kinds::spacing(found.values().copied()));
            return Partitioning { count: count.filter(|_| !may_be_wider), read: logs, ..Partitioning::default() };
        }
        if !context.claims.lists_every_log() {
            let absent =
                (0..count.unwrap_or(0).min(limits::PARTITIONS)).filter(|index| !logs.contains_key(&Some(*index)));
            assessment.gaps.extend(absent.map(left_out));
        }
        let is_read = |index: &Option<u32>| index.zip(count).map_or(*index == count, |(index, count)| index < count);
        let (read, stray): (ByPartition<Vec<_>>, _) = logs.into_iter().partition(|(index, _)| is_read(index));
        let has_events = |listed: &&Listed<'_>| listed.listing.event_ledgers().any(|id| found.contains_key(&id));
        if read.is_empty() && stray.values().flatten().any(has_events) {
            // The declaration may be a stale one, and leaving out the only log there is would drop every policy.
            assessment.doubts.push(Doubt::OnlyUndeclaredLogs { declared: count.unwrap_or(0) });
            return Partitioning { count: by_names, read: stray, ..Partitioning::default() };
        }
        Partitioning { count, read, stray }
    }

    /// The stats of one partition look like those of a whole log. Only their cursors and the keys can tell.
    fn of_unnamed_stats(
        context: Context<'_>,
        stats: &[&'a Listed<'a>],
        found: &EventLedgers<'_>,
        assessment: &mut Assessment,
    ) -> Self {
        let by_cursors = stats.iter().filter_map(|listed| match listed.by {
            ListedBy::Stats(stats) => stats.is_of_a_partition,
            _ => None,
        });
        let by_keys = from_content::by_partition(found, None);
        let is_listed = |ledgers: &EventLedgers<'_>, listed: &Listed<'_>| {
            listed.listing.event_ledgers().any(|ledger| ledgers.contains_key(&ledger))
        };
        let mut unlisted = by_keys.iter().filter(|(_, ledgers)| !stats.iter().any(|listed| is_listed(ledgers, listed)));
        let keys: usize = found.values().map(|ledger| ledger.hashes.len()).sum();
        let spacing = ledger_kinds::spacing(found.values().copied());
        let extent = match by_cursors.max() {
            Some(true) => StatsExtent::OnePartition,
            Some(false) => StatsExtent::WholeLog,
            None if spacing == 1 => StatsExtent::WholeLog,
            None if by_keys.len() > 1 && keys >= KEYS_TO_TELL_PARTITIONS => StatsExtent::OnePartition,
            // In bookies' files the other partitions' ledgers would show. Dumps hold only what the stats list.
            None if context.ends.store.evidence.has_entry_logs && unlisted.clone().next().is_none() => {
                StatsExtent::WholeLog
            }
            None => StatsExtent::Unknown,
        };
        let mut read = ByPartition::<Vec<_>>::new();
        if extent == StatsExtent::WholeLog {
            read.insert(None, stats.to_vec());
            return Partitioning { read, ..Partitioning::default() };
        }

        let is_certain = extent == StatsExtent::OnePartition;
        assessment.doubts.push(Doubt::StatsOfAPartition { is_certain });
        if is_certain && keys >= KEYS_TO_TELL_PARTITIONS {
            assessment.gaps.extend(unlisted.by_ref().map(|(index, _)| left_out(*index)));
        }
        for listed in stats {
            let index = by_keys.iter().find(|(_, ledgers)| is_listed(ledgers, listed)).map(|(index, _)| *index);
            read.entry(index).or_default().push(listed);
        }
        Partitioning { count: Some(spacing), read, ..Partitioning::default() }
    }
}

fn left_out(partition: u32) -> Gap {
    let reason =
        format!("the stats leave out partition {partition}. Save `partitioned-stats-internal` of the whole topic");
    Gap::new(GapKind::Missing, reason)
}
