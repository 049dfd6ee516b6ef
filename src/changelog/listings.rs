//! Sorts a namespace's listings into partitions, and notices when the ledgers have moved on since they were made.

use std::collections::BTreeMap;

use super::ends::LedgerEnds;
use super::ledger_kinds::EventLedger;
use super::{Assessment, Gap, GapKind, from_content};
use crate::limits;
use crate::metadata::ClusterMetadata;
use crate::metadata::Listing;
use crate::metadata::cluster::Role;
use crate::pulsar::names::LogName;

/// With fewer keys, ledgers can look like different partitions by chance.
const KEYS_TO_TELL_PARTITIONS: usize = 16;

/// What the inputs say about one namespace.
#[derive(Default)]
pub(super) struct Sources<'a> {
    pub listings: Vec<&'a Listing>,
    pub found: Vec<(i64, &'a EventLedger)>,
    pub tagged: Vec<(i64, LogName, Role)>,
}

/// By partition number; `None` stands for a topic without partitions.
pub(super) type ByPartition<T> = BTreeMap<Option<u32>, T>;

impl<'a> Sources<'a> {
    /// As the metadata has it.
    pub fn partition_count(&self) -> Option<u32> {
        let count = |listing: &&Listing| {
            listing.partitions.or(listing.name.as_ref()?.partition.map(|last| last.saturating_add(1)))
        };
        self.listings.iter().filter_map(count).max().filter(|count| *count > 0)
    }

    /// The compacted ledgers that the census has for the listing's partition.
    pub fn compacted_ledgers(&self, listing: &Listing) -> impl Iterator<Item = i64> {
        let own = self
            .tagged
            .iter()
            .filter(|(_, name, role)| *role == Role::Compacted && Some(name) == listing.name.as_ref());
        own.map(|(ledger, ..)| *ledger)
    }

    pub fn by_partition(&self, ends: LedgerEnds<'_>, assessment: &mut Assessment) -> ByPartition<Vec<&'a Listing>> {
        let (named, plain): (Vec<&Listing>, Vec<_>) = self.listings.iter().partition(|listing| listing.name.is_some());
        let mut partitions = ByPartition::<Vec<_>>::new();
        for listing in &named {
            partitions.entry(listing.name.as_ref().and_then(|name| name.partition)).or_default().push(*listing);
        }

        // The stats of one partition look just like those of a whole topic. Only the keys can tell.
        let count = self.partition_count();
        let by_content = from_content::by_partition(&self.found, count);
        let keys: usize = self.found.iter().map(|(_, found)| found.hashes.len()).sum();
        let looks_partitioned = named.is_empty() && by_content.len() > 1 && keys >= KEYS_TO_TELL_PARTITIONS;
        if looks_partitioned {
            assessment.doubts.push(
                "the topic has partitions, and these stats do not say how many. Use `partitioned-stats-internal`"
                    .into(),
            );
        }
        for listing in plain {
            let holding =
                by_content.iter().find(|(_, ledgers)| listing.event_ledgers().any(|id| ledgers.contains_key(&id)));
            let index = holding.map(|(index, _)| *index).filter(|_| count.is_some() || looks_partitioned);
            if index.is_some() || count.is_none() {
                partitions.entry(index).or_default().push(listing);
            }
        }

        // A census shows that a partition was never created. Stats that leave one out show nothing.
        if named.iter().all(|listing| listing.file.is_some()) {
            let expected: Vec<_> = match count {
                None if looks_partitioned => by_content.into_keys().collect(),
                _ => (0..count.unwrap_or(0).min(limits::PARTITIONS)).collect(),
            };
            let missing = |index| {
                format!("the stats leave out partition {index}. Save `partitioned-stats-internal` of the whole topic")
            };
            let absent = expected.into_iter().filter(|index| !partitions.contains_key(&Some(*index)));
            assessment.gaps.extend(absent.map(|index| Gap::new(GapKind::Missing, missing(index))));
        }
        let stray = count.and_then(|_| partitions.remove(&None)).unwrap_or_default();
        if stray.iter().flat_map(|listing| listing.event_ledgers()).any(|ledger| ends.seen(ledger) > 0) {
            assessment.notes.push(
                "events in a stray unpartitioned __change_events are left out: brokers read only the partitions".into(),
            );
        }
        partitions
    }

    /// A ledger of events that is newer than the listing followed for its partition. `followed` also has the highest
    /// ledger that each listing knows of.
    pub fn newer_ledger(
        &self,
        cluster_wide: Option<&ClusterMetadata>,
        followed: &ByPartition<(&Listing, Option<i64>)>,
    ) -> Option<i64> {
        let is_listed =
            |id: i64| self.listings.iter().any(|listing| listing.event_ledgers().any(|listed| listed == id));
        let is_from_zookeeper = cluster_wide.is_some_and(|cluster_wide| cluster_wide.zxid.is_some());
        let is_past_census = |id: i64| cluster_wide.is_some_and(|cluster_wide| cluster_wide.is_older_than(id));
        from_content::by_partition(&self.found, self.partition_count()).into_iter().find_map(|(index, ledgers)| {
            let own = followed.get(&Some(index)).or(followed.get(&None));
            let is_newer = |id: i64, found: &EventLedger| match own {
                // Data ledgers are trimmed from the front, so a list that skips one is old, or was cut.
                Some((listing, _)) if !found.compacted && (listing.file.is_some() || !is_from_zookeeper) => {
                    listing.ledgers.first().is_none_or(|first| first.id < id)
                }
                Some((listing, newest)) if listing.file.is_some() => Some(id) > *newest,
                // The node that lists a ledger is written after the ledger's own, so a copy can fall between the two.
                Some((listing, _))
                    if !found.compacted
                        && cluster_wide.is_some_and(|cluster_wide| cluster_wide.ledgers.contains_key(&id)) =>
                {
                    listing.ledgers.iter().all(|listed| listed.id < id)
                }
                _ => is_past_census(id),
            };
            ledgers.into_iter().find(|(id, found)| !is_listed(*id) && is_newer(*id, found)).map(|(id, _)| id)
        })
    }
}
