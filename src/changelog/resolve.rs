//! Builds each namespace's log: from its metadata where that is current, and else from its ledgers' content.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::ends::LedgerEnds;
use super::from_listing::Partition;
use super::ledger_kinds::LedgerKinds;
use super::listings::{ByPartition, Sources};
use super::schemas::Folders;
use super::{Assessment, Log, Segment, Store, Verdict, WriterSchemas, from_content};
use crate::bookkeeper::scan::PAGE_ENTRIES;
use crate::bytes::Reader;
use crate::metadata::Metadata;
use crate::metadata::{self, Listing};
use crate::pulsar::entry::{self, Entry};
use crate::pulsar::storage::Compaction;

const TAKE_AGAIN: &str = "Take the metadata again, after the bookies' files";

pub struct Request<'a> {
    pub selects: &'a (dyn Fn(&str) -> bool + Sync),
    /// Milliseconds since 1970. Events that compaction has passed since then count again, where they still exist.
    pub as_of: Option<i64>,
}

struct Resolver<'a> {
    ends: LedgerEnds<'a>,
    kinds: &'a LedgerKinds,
    folders: Folders<'a>,
    as_of: Option<i64>,
}

/// The log of each selected namespace, in the order of their names.
pub fn resolve(store: &Store, metadata: &Metadata, kinds: &LedgerKinds, request: &Request<'_>) -> Vec<Log> {
    let mut namespaces = BTreeMap::<&str, Sources<'_>>::new();
    for listing in metadata.cluster_wide.iter().flat_map(|cluster_wide| &cluster_wide.listings) {
        namespaces.entry(listing.name.as_ref().map_or("", |name| &name.namespace)).or_default().listings.push(listing);
    }
    for (_, namespace) in kinds.namespaces().filter(|(ledger, _)| metadata.may_be_unlisted_and_live(*ledger)) {
        namespaces.entry(namespace).or_default();
    }
    let stats: Vec<_> =
        metadata.stats.iter().map(|listing| (namespace_of(listing, metadata, kinds), listing)).collect();
    let mut folders = Folders::new();
    for (namespace, listing) in &stats {
        folders.entry(metadata::folder(listing.file.as_deref().unwrap_or_default())).or_default().insert(namespace);
        if namespaces.contains_key(namespace.as_str())
            || listing.event_ledgers().any(|id| metadata.may_be_unlisted_and_live(id))
        {
            namespaces.entry(namespace).or_default().listings.push(listing);
        }
    }

    namespaces.retain(|namespace, _| (request.selects)(namespace));
    for (ledger, found) in &kinds.events {
        if let Some(sources) = namespaces.get_mut(found.namespace.as_str()) {
            sources.found.push((*ledger, found));
        }
    }
    for tagged in metadata.cluster_wide.iter().flat_map(|cluster_wide| cluster_wide.tagged()) {
        if let Some(sources) = namespaces.get_mut(tagged.1.namespace.as_str()) {
            sources.tagged.push(tagged);
        }
    }
    let resolver = Resolver { ends: LedgerEnds { store, metadata }, kinds, folders, as_of: request.as_of };
    namespaces.par_iter().map(|(namespace, sources)| resolver.log(namespace, sources)).collect()
}

/// Plain stats do not name their topic, so their ledgers must; failing that, the folder is taken for the name.
fn namespace_of(listing: &Listing, metadata: &Metadata, kinds: &LedgerKinds) -> String {
    let by_name = listing.name.as_ref().map(|name| &name.namespace);
    let by_events = || listing.event_ledgers().find_map(|ledger| Some(&kinds.events.get(&ledger)?.namespace));
    let by_schema = || listing.schema_ledgers.iter().find_map(|ledger| Some(&kinds.schemas.get(ledger)?.0));
    let by_census = || {
        let shares_a_ledger =
            |other: &&Listing| other.all_ledgers().any(|id| listing.all_ledgers().any(|own| own == id));
        Some(&metadata.cluster_wide.as_ref()?.listings.iter().find(shares_a_ledger)?.name.as_ref()?.namespace)
    };
    by_name.or_else(by_events).or_else(by_schema).or_else(by_census).cloned().unwrap_or_else(|| {
        let mut parts =
            metadata::folder(listing.file.as_deref().unwrap_or_default()).rsplit('/').filter(|part| !part.is_empty());
        let local = parts.next().unwrap_or("unknown");
        format!("{}/{local}", parts.next().unwrap_or("unknown"))
    })
}

impl Resolver<'_> {
    fn log(&self, namespace: &str, sources: &Sources<'_>) -> Log {
        let (partitions, mut assessment) =
            self.follow_listings(sources).unwrap_or_else(|doubt| self.follow_content(sources, doubt));
        let segments = || partitions.iter().flatten();
        assessment.gaps.extend(segments().flat_map(|segment| self.ends.store.missing_pages(segment)));

        let counted: BTreeSet<_> =
            segments().filter(|segment| segment.entries.start == 0).map(|segment| segment.ledger).collect();
        let dead = sources.found.iter().filter(|(ledger, _)| !counted.contains(ledger)).map(|(ledger, found)| {
            let end = self.ends.closed(*ledger).unwrap_or(i64::MAX);
            if found.compacted { Segment::compacted(*ledger, end) } else { Segment::data(*ledger, 0..end) }
        });
        Log {
            namespace: namespace.to_owned(),
            schemas: WriterSchemas::find(namespace, self.ends, self.kinds, &sources.listings, &self.folders),
            dead: dead.collect(),
            created: sources.listings.iter().filter_map(|listing| listing.created).min(),
            compacted_until: segments().filter_map(|segment| self.compacted_until(segment)).max(),
            assessment,
            partitions,
        }
    }

    /// Compaction keeps no tombstones, so the entry at the horizon can be later than the compacted ledger's last.
    fn compacted_until(&self, segment: &Segment) -> Option<i64> {
        if segment.compacted.is_some() {
            return self.last_publish_time(segment.ledger);
        }
        let horizon = Some(segment.entries.start - 1).filter(|entry| *entry >= 0)?;
        let page = self.ends.store.sound_copies(segment.ledger, horizon / PAGE_ENTRIES);
        let stored = page.into_iter().find(|stored| stored.header.entry == horizon)?;
        Some(Entry::parse(stored.payload).ok()?.metadata.publish_time as i64)
    }

    fn last_publish_time(&self, compacted_ledger: i64) -> Option<i64> {
        let last = self.ends.last(compacted_ledger).filter(|last| last.payload.first() == Some(&0))?;
        let (_, bytes) = entry::unwrap_compacted(&mut Reader(last.payload)).ok()?;
        Some(Entry::parse(bytes).ok()?.metadata.publish_time as i64)
    }

    fn follow_content(&self, sources: &Sources<'_>, doubt: String) -> (Vec<Vec<Segment>>, Assessment) {
        let mut assessment = Assessment { doubts: vec![doubt], ..Assessment::default() };
        let partitions =
            from_content::by_partition(&sources.found, sources.partition_count()).into_values().map(|ledgers| {
                let own = sources
                    .listings
                    .iter()
                    .filter(|listing| listing.event_ledgers().any(|id| ledgers.contains_key(&id)));
                let listed = own.filter_map(|listing| listing.cursor.compaction).max();
                let known = listed.max(from_content::latest_compaction(self.kinds, &ledgers));
                from_content::segments(self.ends, &ledgers, known, &mut assessment)
            });
        (partitions.collect(), assessment)
    }

    /// The error says why the metadata cannot be followed.
    fn follow_listings(&self, sources: &Sources<'_>) -> Result<(Vec<Vec<Segment>>, Assessment), String> {
        let cluster_wide = self.ends.metadata.cluster_wide.as_ref();
        if sources.listings.is_empty() {
            return Err(match cluster_wide {
                Some(_) => {
                    format!("the metadata is older than the data: it does not know this namespace. {TAKE_AGAIN}")
                }
                None => {
                    "no metadata says which ledgers count, or that the namespace still exists. Add ZooKeeper's data \
                         directory, or the topic's `stats-internal` JSON"
                        .to_owned()
                }
            });
        }
        let (mut partitions, mut assessment, mut followed) = (Vec::new(), Assessment::default(), ByPartition::new());
        for (index, listings) in sources.by_partition(self.ends, &mut assessment) {
            let Some((partition, compaction)) = self.choose(sources, &listings, &mut assessment) else { continue };
            let compacted_until = compaction.and_then(|pair| self.last_publish_time(pair.ledger));
            let with_passed = self.as_of.zip(compacted_until).is_some_and(|(as_of, until)| as_of < until);
            partitions.push(partition.segments(compaction, with_passed, &mut assessment));

            let listing = partition.listing;
            assessment
                .doubts
                .extend(listing.doubt.clone().or_else(|| self.census_doubt().filter(|_| listing.file.is_none())));
            if let (None, Some(orphan)) = (compaction, sources.compacted_ledgers(listing).next()) {
                let note = format!(
                    "compacted ledger {orphan} exists, but the cursor does not name it. --recover-lost reads it"
                );
                assessment.notes.push(note);
            }
            followed.insert(index, (listing, listing.event_ledgers().chain(compaction.map(|pair| pair.ledger)).max()));
        }
        match sources.newer_ledger(cluster_wide, &followed) {
            Some(ledger) => {
                Err(format!("the metadata is older than the data: it does not know ledger {ledger}. {TAKE_AGAIN}"))
            }
            None => Ok((partitions, assessment)),
        }
    }

    /// The newest of one partition's listings, and the compaction in force.
    fn choose<'a>(
        &'a self,
        sources: &Sources<'_>,
        listings: &[&'a Listing],
        assessment: &mut Assessment,
    ) -> Option<(Partition<'a>, Option<Compaction>)> {
        let last_ledger = |listing: &Listing| listing.ledgers.last().map(|ledger| ledger.id);
        let newest_ledger = listings.iter().map(|listing| last_ledger(listing)).max()?;
        let current = || listings.iter().copied().filter(|listing| last_ledger(listing) == newest_ledger);
        let last_confirmed = current().filter_map(|listing| listing.last_confirmed).max();
        let candidates = current().map(|listing| {
            let knows_ledgers =
                listing.file.is_none() && listing.ledgers.iter().any(|own| self.ends.metadata.ledger(own.id).is_some());
            let has_compacted_ledger = knows_ledgers.then(|| sources.compacted_ledgers(listing).next().is_some());
            let (partition, mut own) =
                (Partition { ends: self.ends, listing, last_confirmed, has_compacted_ledger }, Assessment::default());
            (partition.compaction(&mut own), partition, own)
        });
        // On a tie, stats spare a cursor ledger that cannot be proven, and otherwise a census knows more.
        let (compaction, partition, own) = candidates.max_by_key(|(compaction, partition, own)| {
            (
                *compaction,
                own.verdict() == Verdict::Complete,
                partition.listing.file.is_none(),
                partition.listing.last_confirmed,
            )
        })?;
        assessment.extend(own);
        Some((partition, compaction))
    }

    fn census_doubt(&self) -> Option<String> {
        let cluster_wide = self.ends.metadata.cluster_wide.as_ref()?;
        // `listledgers` does not show deleted ledgers, so there a higher id alone means nothing.
        let newer = self
            .ends
            .store
            .evidence
            .highest_ledger
            .filter(|ledger| cluster_wide.zxid.is_some() && cluster_wide.is_older_than(*ledger));
        let newer =
            newer.map(|ledger| format!("ZooKeeper's files are older than the data: they do not know ledger {ledger}"));
        Some(format!(
            "{}. Copy ZooKeeper's whole data directory again, after the bookies",
            newer.or(cluster_wide.doubt.clone())?
        ))
    }
}
