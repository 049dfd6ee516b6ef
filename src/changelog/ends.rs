//! Where a ledger ends. A closed one says so; for an open one it has to be shown.

use super::store::Stored;
use super::{Assessment, Gap, GapKind, Store, bookies};
use crate::bookkeeper::digest::{CRC32_SIZE, CRC32C_SIZE, MAC_SIZE};
use crate::metadata::Metadata;

#[derive(Clone, Copy)]
pub(super) struct LedgerEnds<'a> {
    pub store: &'a Store,
    pub metadata: &'a Metadata,
}

impl<'a> LedgerEnds<'a> {
    /// The number of entries, if the ledger's own metadata records it.
    pub fn closed(&self, ledger: i64) -> Option<i64> {
        self.metadata.ledger(ledger)?.last_entry.map(|last| last.saturating_add(1))
    }

    pub fn last(&self, ledger: i64) -> Option<Stored<'a>> {
        self.store.entries(ledger).next_back()
    }

    /// One past the highest entry that was found sound.
    pub fn seen(&self, ledger: i64) -> i64 {
        self.last(ledger).map_or(0, |last| last.header.entry.saturating_add(1))
    }

    /// The number of entries of a ledger with no recorded end, as far as the files show. Damage past it is a gap.
    pub fn open(&self, ledger: i64, assessment: &mut Assessment) -> i64 {
        let mut backwards = self.store.entries(ledger).rev().peekable();
        let Some(&last) = backwards.peek() else { return self.check_beyond(ledger, 0, 0, assessment) };
        // Recovery reads on from the last confirmed entry, and drops what follows the first that never got through.
        let mut expected = last.header.entry;
        let mut end = expected.saturating_add(1);
        for stored in backwards.take_while(|stored| stored.header.entry > last.header.confirmed) {
            let hole = stored.header.entry + 1..=expected;
            end = hole.clone().take(64).find(|entry| self.is_unacknowledged(ledger, *entry)).unwrap_or(end);
            expected = stored.header.entry - 1;
        }
        let hole = last.header.confirmed.saturating_add(1).max(0)..=expected;
        end = hole.take(64).find(|entry| self.is_unacknowledged(ledger, *entry)).unwrap_or(end);
        if end <= last.header.entry && !self.store.evidence.damaged.is_empty() {
            // The hole may be the damage, so it is left in, to be reported as a gap.
            end = last.header.entry.saturating_add(1);
        }
        self.check_beyond(ledger, end, last.header.length, assessment)
    }

    /// Looks for a damaged record that would be entry `end` or later. Any one of its header fields may be wrong.
    fn check_beyond(&self, ledger: i64, end: i64, length: i64, assessment: &mut Assessment) -> i64 {
        let lost = self.store.evidence.damaged.iter().find(|record| {
            let header = record.header;
            let digest_size = record.size.wrapping_sub(header.length.wrapping_sub(length));
            let length_follows = [CRC32C_SIZE, CRC32_SIZE, MAC_SIZE].map(|size| size as i64).contains(&digest_size);
            match header.ledger == ledger {
                true => {
                    length_follows
                        || (header.entry >= end && header.length > length)
                        || (header.entry == end && header.confirmed >= end - 1)
                }
                // Every ledger's first entry follows from nothing, so there the id must also be near.
                false => {
                    header.entry == end && length_follows && (end > 0 || differ_in_one_byte(header.ledger, ledger))
                }
            }
        });
        if let Some(record) = lost.filter(|record| !self.has_sound_twin(record)) {
            let reason = format!("damaged or cut short in {}, and there is no sound copy", record.place);
            assessment.gaps.push(Gap::new(GapKind::Damaged, reason).at(ledger, end..=end));
        }
        end
    }

    /// Whether the record is merely a bad copy of the entry that its header names.
    fn has_sound_twin(&self, record: &super::store::Damaged) -> bool {
        let page = record.header.entry / crate::bookkeeper::scan::PAGE_ENTRIES;
        let copies = self.store.sound_copies(record.header.ledger, page);
        copies.iter().any(|copy| (copy.header.entry, copy.header.length) == (record.header.entry, record.header.length))
    }

    fn is_unacknowledged(&self, ledger: i64, entry: i64) -> bool {
        let is_whole = |bookie: &str| bookies::flaw(&self.store.evidence.directories, bookie).is_none();
        self.metadata.ledger(ledger).is_some_and(|metadata| metadata.never_acknowledged(entry, is_whole))
    }

    /// Why an open ledger may go on past `end`, unless enough of its bookies show that it does not.
    pub fn doubt(&self, ledger: i64, end: i64) -> Option<String> {
        if self.is_unacknowledged(ledger, end) {
            return None;
        }
        let write_set = self.metadata.ledger(ledger).map(|metadata| metadata.write_set(end)).unwrap_or_default();
        let flaw = |bookie: &&str| {
            Some(format!("bookie {bookie} {}", bookies::flaw(&self.store.evidence.directories, bookie)?))
        };
        let mut flaws: Vec<_> = write_set.iter().filter_map(flaw).collect();
        if self.store.evidence.lacks_journals() && !flaws.iter().any(|flaw| flaw.contains("journals")) {
            flaws.push("the bookies were copied without their journals, where the newest entries may be".into());
        }
        let because = if flaws.is_empty() { String::new() } else { format!(": {}", flaws.join("; ")) };
        Some(format!(
            "ledger {ledger} is open, and nothing proves where it ends{because}. Add the topic's `stats-internal` JSON, \
             or ZooKeeper's files and those bookies' whole journal and ledger directories"
        ))
    }
}

fn differ_in_one_byte(a: i64, b: i64) -> bool {
    (a ^ b).to_be_bytes().iter().filter(|byte| **byte != 0).count() == 1
}
