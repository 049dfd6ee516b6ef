//! Where a ledger ends. A closed ledger's metadata says so; for an open one the bookies' copies have to show it.

use super::bookies::{self, Flaw};
use super::evidence::{BookieAnswers, Damaged};
use super::store::Stored;
use super::{Assessment, Doubt, Gap, GapKind, Store};
use crate::bookkeeper::digest::{CRC32_SIZE, CRC32C_SIZE, MAC_SIZE};
use crate::bookkeeper::scan::PAGE_ENTRIES;
use crate::bytes::Reader;
use crate::metadata::{Claims, Metadata};
use crate::pulsar::{Position, entry};

/// Write sets repeat with the size of the ensemble, so this many entries of a hole stand for all of it.
const LARGEST_ENSEMBLE: usize = 64;

/// Finds the ends of one namespace's ledgers.
#[derive(Clone, Copy)]
pub(super) struct LedgerEnds<'a> {
    pub store: &'a Store,
    pub metadata: &'a Metadata,
    namespace: &'a str,
    /// A schema ledger of the namespace that is missing although its bookies seem to be copied whole. The copies may
    /// then be older than the log, so they prove no ledger's end.
    lacking_schema: Option<i64>,
}

impl<'a> LedgerEnds<'a> {
    pub fn new(store: &'a Store, metadata: &'a Metadata, claims: &Claims<'a>) -> Self {
        let ends = LedgerEnds { store, metadata, namespace: claims.namespace, lacking_schema: None };
        let mut schemas = claims.schema_locations().iter().map(|location| location.ledger);
        let is_lacking = |ledger: &i64| store.pages(*ledger, &(0..1)).is_empty() && ends.whole_bookies_lack(*ledger, 0);
        LedgerEnds { lacking_schema: schemas.find(is_lacking), ..ends }
    }

    /// The number of entries, if the ledger's own metadata records it.
    pub fn closed(&self, ledger: i64) -> Option<i64> {
        self.metadata.ledger(ledger)?.last_entry.map(|last| last.saturating_add(1))
    }

    /// The highest entry that is sound.
    pub fn last(&self, ledger: i64) -> Option<Stored<'a>> {
        self.store.entries(ledger).next_back()
    }

    /// The original position of a compacted ledger's last sound entry.
    pub fn last_compacted_position(&self, ledger: i64) -> Option<Position> {
        Some(entry::unwrap_compacted(&mut Reader(self.last(ledger)?.payload)).ok()?.0)
    }

    /// One past the highest entry that is sound.
    pub fn seen(&self, ledger: i64) -> i64 {
        self.last(ledger).map_or(0, |last| last.header.entry.saturating_add(1))
    }

    /// The number of entries of an open ledger, as far as the files show. A damaged record past them is a gap.
    ///
    /// BookKeeper's `LedgerRecoveryOp` reads on from the last confirmed entry, and ends the ledger before the first
    /// entry that never reached its quorum. So a hole there, which whole bookies show to be such an entry, is the end.
    pub fn open(&self, ledger: i64, assessment: &mut Assessment) -> i64 {
        let Some(last) = self.last(ledger) else { return self.check_for_damage_at(ledger, 0, 0, assessment) };
        let (confirmed, seen) = (last.header.confirmed.max(-1), last.header.entry.saturating_add(1));
        let unconfirmed = self.store.entries(ledger).rev().map(|stored| stored.header.entry);
        let mut present: Vec<_> = unconfirmed.take_while(|entry| *entry > confirmed).chain([confirmed]).collect();
        present.reverse();
        let mut holes = present.array_windows().flat_map(|[before, after]| (before + 1..*after).take(LARGEST_ENSEMBLE));
        // If any record is damaged the hole may be that record, so it is left in, to be reported as a gap.
        let is_undamaged = self.store.evidence.damaged.is_empty();
        let end = holes.find(|entry| is_undamaged && self.whole_bookies_lack(ledger, *entry)).unwrap_or(seen);
        self.check_for_damage_at(ledger, end, last.header.length, assessment)
    }

    /// Adds a gap if a damaged record may be entry `end` of the ledger or a later one, and gives `end`. `length` is the
    /// ledger's running length before that entry.
    fn check_for_damage_at(&self, ledger: i64, end: i64, length: i64, assessment: &mut Assessment) -> i64 {
        let is_lost = |record: &&Damaged| may_continue(record, ledger, end, length) && !self.has_sound_twin(record);
        if let Some(record) = self.store.evidence.damaged.iter().find(is_lost) {
            let reason = format!("damaged or cut short in {}, and there is no sound copy", record.place);
            assessment.gaps.push(Gap::new(GapKind::Damaged, reason).at(ledger, end..=end));
            assessment.reported_damage.push(record.place.clone());
        }
        end
    }

    /// Whether the record is merely a bad copy of the entry that its header names.
    fn has_sound_twin(&self, record: &Damaged) -> bool {
        let copies = self.store.sound_copies(record.header.ledger, record.header.entry / PAGE_ENTRIES);
        copies.iter().any(|copy| (copy.header.entry, copy.header.length) == (record.header.entry, record.header.length))
    }

    /// Why the bookie may hold entries of this namespace that the inputs do not.
    pub fn flaw(&self, bookie: &str) -> Option<Flaw> {
        let flaw = bookies::flaw(&self.store.evidence.directories, bookie, self.namespace);
        flaw.or(self.lacking_schema.map(Flaw::LacksSchemaLedger))
    }

    /// For an entry that is in none of the inputs: whether so many of its bookies were copied whole that it cannot have
    /// been acknowledged when they were.
    pub fn whole_bookies_lack(&self, ledger: i64, entry: i64) -> bool {
        let answers = self.store.evidence.answers.get(&ledger);
        let is_whole = |bookie: &str| self.flaw(bookie).is_none() || answers.is_some_and(|it| it.has_told_all(bookie));
        self.metadata.ledger(ledger).is_some_and(|metadata| metadata.never_acknowledged(entry, is_whole))
    }

    /// Why an open ledger may have more than `end` entries, unless enough of its bookies show that it has not.
    pub fn doubt(&self, ledger: i64, end: i64) -> Option<Doubt> {
        if self.whole_bookies_lack(ledger, end) {
            return None;
        }
        if let Some(failures) = self.store.evidence.answers.get(&ledger).and_then(BookieAnswers::describe_failures) {
            return Some(Doubt::EndNotTold { ledger, failures });
        }
        let write_set = self.metadata.ledger(ledger).map(|metadata| metadata.write_set(end)).unwrap_or_default();
        let flaws = write_set.into_iter().filter_map(|bookie| Some((bookie.to_owned(), self.flaw(bookie)?))).collect();
        Some(Doubt::OpenLedger { ledger, flaws, lacks_journals: self.store.evidence.lacks_journals() })
    }
}

/// Whether a damaged record may be entry `end` of `ledger`, or a later one. The damage may be in any one field of its
/// header, so the other fields have to fit.
fn may_continue(record: &Damaged, ledger: i64, end: i64, length: i64) -> bool {
    let header = record.header;
    let digest_size = record.size.wrapping_sub(header.length.wrapping_sub(length));
    let length_follows = [CRC32C_SIZE, CRC32_SIZE, MAC_SIZE].map(|size| size as i64).contains(&digest_size);
    if header.ledger == ledger {
        let is_later = header.entry >= end && header.length > length;
        let is_next = header.entry == end && header.confirmed >= end - 1;
        return length_follows || is_later || is_next;
    }
    // Here the ledger id would be the damaged field. Any ledger's first entry has a running length that fits an empty
    // ledger, so for entry 0 the id must also differ in just one byte.
    header.entry == end && length_follows && (end > 0 || differ_in_one_byte(header.ledger, ledger))
}

fn differ_in_one_byte(a: i64, b: i64) -> bool {
    (a ^ b).to_be_bytes().iter().filter(|byte| **byte != 0).count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bookkeeper::EntryHeader;

    /// Of a damaged record with a payload of 50 bytes, for ledger 6, which has `end` entries of 100 bytes each.
    fn may_be_next(end: i64, [ledger, entry, confirmed, length]: [i64; 4]) -> bool {
        let header = EntryHeader { ledger, entry, confirmed, length };
        may_continue(&Damaged { header, size: 50 + CRC32C_SIZE as i64, place: String::new() }, 6, end, 100 * end)
    }

    #[test]
    fn damage_to_any_one_field_of_the_next_entry_is_noticed() {
        let next = [6, 3, 2, 350];
        for (field, value) in (0..4).flat_map(|field| [0, 1, 999].map(|value| (field, value))) {
            let mut header = next;
            header[field] = value;
            assert!(may_be_next(3, header), "{header:?}");
        }
        assert!(may_be_next(3, [6, 5, 0, 301]), "a later entry");
    }

    #[test]
    fn a_damaged_record_of_an_earlier_entry_or_another_ledger_is_no_gap() {
        for header in [[6, 2, 1, 300], [6, 2, 2, 999], [6, 4, 2, 300], [6, 3, 1, 200], [7, 2, 1, 350], [7, 3, 2, 351]] {
            assert!(!may_be_next(3, header), "{header:?}");
        }
    }

    #[test]
    fn a_first_entry_counts_only_under_an_id_that_differs_in_one_byte() {
        let fits = [7, 0x106, 0x107, 0x10106].map(|ledger| may_be_next(0, [ledger, 0, -1, 50]));
        assert_eq!(fits, [true, true, false, false]);
        assert!(may_be_next(3, [0x107, 3, 2, 350]));
    }
}
