//! The entries that the inputs hold, indexed by runs and merged across copies a page at a time.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Assessment, Evidence, Gap, GapKind, Segment};
use crate::bookkeeper::digest::{MAC_SIZE, Verifier};
use crate::bookkeeper::scan::{PAGE_ENTRIES, Run};
use crate::bookkeeper::{EntryHeader, records};
use crate::bytes::Reader;
use crate::cpu;
use crate::pulsar::{Position, entry};

/// How far ahead of a record the file is prefetched. Without that, converting to a final state takes 6% more CPU time.
const PREFETCH_DISTANCE: usize = 2048;
const USUAL_RECORD_BYTES: usize = 384;

pub type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// A file of records.
pub struct RecordFile {
    pub name: String,
    pub bytes: Bytes,
    /// False where the records were rebuilt from text, so that an offset in them would mean nothing to a user.
    pub is_original: bool,
}

impl RecordFile {
    pub fn place(&self, offset: usize) -> String {
        if self.is_original { format!("{} at offset {offset}", self.name) } else { self.name.clone() }
    }
}

/// A file, and the runs in it that were kept.
pub type FileRuns = (RecordFile, Vec<Run>);

#[derive(Default)]
pub struct Store {
    files: Vec<RecordFile>,
    /// Each with the index of its file, sorted by ledger and page.
    runs: Vec<(Run, usize)>,
    verifier: Verifier,
    undigested: BTreeSet<i64>,
    has_dumps: bool,
    pub evidence: Evidence,
}

/// One sound copy of an entry.
#[derive(Debug, Clone, Copy)]
pub struct Stored<'a> {
    pub header: EntryHeader,
    pub payload: &'a [u8],
}

/// What the copies of one entry have shown so far.
#[derive(Clone, Copy)]
enum Slot<'a> {
    Empty,
    Sound(&'a [u8]),
    Conflict,
}

/// The index of a record's file, and the offset of its size field.
type RecordLocation = (usize, usize);

/// The payload of a record with a CRC32C digest and a Pulsar checksum, as nearly all have, if both pass.
#[inline]
fn usual_payload(body: &[u8]) -> Option<&[u8]> {
    let (header, rest) = body.split_first_chunk()?;
    let (digest, payload) = rest.split_first_chunk()?;
    let (framing @ &[0x0e, 0x01, a, b, c, d], covered) = payload.split_first_chunk()? else { return None };
    (cpu::nested_crc32c(header, framing, covered) == (u32::from_be_bytes(*digest), u32::from_be_bytes([a, b, c, d])))
        .then_some(payload)
}

impl Store {
    /// `undigested` has the ledgers whose metadata says that they carry no digest.
    pub fn new(files: Vec<FileRuns>, evidence: Evidence, verifier: Verifier, undigested: BTreeSet<i64>) -> Self {
        let mut store = Store { evidence, verifier, undigested, ..Store::default() };
        for (file, runs) in files {
            store.runs.extend(runs.into_iter().map(|run| (run, store.files.len())));
            store.has_dumps |= !file.is_original;
            store.files.push(file);
        }
        store.runs.sort_by_key(|(run, _)| (run.ledger, run.page));
        store
    }

    /// The sound copy of one entry.
    pub fn entry(&self, Position { ledger, entry }: Position) -> Option<Stored<'_>> {
        self.sound_copies(ledger, entry / PAGE_ENTRIES).into_iter().find(|stored| stored.header.entry == entry)
    }

    pub fn ledgers(&self) -> Vec<i64> {
        self.runs.chunk_by(|a, b| a.0.ledger == b.0.ledger).map(|runs| runs[0].0.ledger).collect()
    }

    fn runs_in(&self, ledger: i64, pages: Range<i64>) -> &[(Run, usize)] {
        let from = &self.runs[self.runs.partition_point(|(run, _)| (run.ledger, run.page) < (ledger, pages.start))..];
        &from[..from.iter().take_while(|(run, _)| run.ledger == ledger && run.page < pages.end).count()]
    }

    /// The pages with any record among `entries`, in order.
    pub fn pages(&self, ledger: i64, entries: &Range<i64>) -> Vec<i64> {
        let pages =
            if entries.is_empty() { 0..0 } else { entries.start / PAGE_ENTRIES..(entries.end - 1) / PAGE_ENTRIES + 1 };
        self.runs_in(ledger, pages).chunk_by(|a, b| a.0.page == b.0.page).map(|runs| runs[0].0.page).collect()
    }

    /// Visits every record of a page among `entries`, unchecked.
    #[inline]
    fn for_each_record<'a>(
        &'a self,
        ledger: i64,
        page: i64,
        entries: &Range<i64>,
        mut visit: impl FnMut(EntryHeader, &'a [u8], RecordLocation),
    ) {
        for (run, file) in self.runs_in(ledger, page..page + 1) {
            let bytes = (*self.files[*file].bytes).as_ref().get(run.bytes.clone()).unwrap_or_default();
            for (offset, body) in records(bytes) {
                cpu::prefetch(body, PREFETCH_DISTANCE, USUAL_RECORD_BYTES);
                // The page is checked again, as a file can change under its map.
                let in_page =
                    |header: &EntryHeader| entries.contains(&header.entry) && header.entry / PAGE_ENTRIES == page;
                if let Some(header) = EntryHeader::decode(body).filter(in_page) {
                    visit(header, body, (*file, run.bytes.start + offset));
                }
            }
        }
    }

    /// The payload of a record of `ledger`, if its digest passes.
    fn payload<'a>(&self, ledger: i64, body: &'a [u8]) -> Option<&'a [u8]> {
        if self.undigested.contains(&ledger) { body.get(EntryHeader::SIZE..) } else { self.verifier.payload(body) }
    }

    /// The distinct sound copies in one page, by entry id.
    pub fn sound_copies(&self, ledger: i64, page: i64) -> Vec<Stored<'_>> {
        let mut copies = Vec::new();
        self.for_each_record(ledger, page, &(0..i64::MAX), |header, body, _| {
            copies.extend(self.payload(ledger, body).map(|payload| Stored { header, payload }));
        });
        copies.sort_by_key(|copy| (copy.header.entry, copy.payload, copy.header.confirmed));
        copies.dedup_by_key(|copy| (copy.header.entry, copy.payload));
        copies
    }

    /// Every sound copy in a ledger by entry id, from either end. Each is checked only when it is reached.
    pub fn entries(&self, ledger: i64) -> impl DoubleEndedIterator<Item = Stored<'_>> {
        let records = self.pages(ledger, &(0..i64::MAX)).into_iter().flat_map(move |page| {
            let mut records = Vec::new();
            self.for_each_record(ledger, page, &(0..i64::MAX), |header, body, _| records.push((header, body)));
            records.sort_by_key(|(header, body)| (header.entry, *body));
            records
        });
        records.filter_map(move |(header, body)| Some(Stored { header, payload: self.payload(ledger, body)? }))
    }

    /// A ledger's payloads on the assumption that it has MAC digests. They are not verified.
    pub fn unverified_mac_payloads(&self, ledger: i64) -> impl Iterator<Item = &[u8]> {
        let runs = self.runs_in(ledger, 0..i64::MAX).iter();
        runs.filter_map(|(run, file)| (*self.files[*file].bytes).as_ref().get(run.bytes.clone()))
            .flat_map(records)
            .filter_map(|(_, body)| body.get(EntryHeader::SIZE + MAC_SIZE..))
    }

    fn place(&self, (file, offset): RecordLocation) -> String {
        self.files[file].place(offset)
    }

    /// The gap for `entries` of a segment, of which no copy was found.
    fn missing(&self, segment: &Segment, entries: Range<i64>) -> Gap {
        let gap = match (segment.offloaded, self.evidence.lacks_journals()) {
            (true, _) => Gap::new(
                GapKind::Offloaded,
                "offloaded to object storage, and on none of these bookies. Read the live cluster instead",
            ),
            _ if let Some(answers) = self.evidence.answers.get(&segment.ledger) => Gap::new(
                GapKind::Missing,
                match answers.describe_failures() {
                    Some(failures) => format!("on none of the bookies that answered: {failures}"),
                    None => "on none of the bookies. Their files may still hold it: add those, and soon".to_owned(),
                },
            ),
            (_, true) => Gap::new(
                GapKind::Missing,
                "in none of the inputs. The bookies were copied without their journals, which is the likely cause",
            ),
            _ if entries.end == segment.entries.end && self.has_dumps => Gap::new(
                GapKind::Missing,
                "in none of the inputs. The dump may be cut short; from Pulsar 3.0, `readledger` also leaves out \
                     the last entry of an open ledger, so unload the topic first",
            ),
            _ => Gap::new(GapKind::Missing, "in none of the inputs"),
        };
        Gap {
            in_compacted_ledger: segment.compacted.is_some(),
            ..gap.at(segment.ledger, entries.start..=entries.end - 1)
        }
    }

    /// The gaps for those pages of a segment that have no record at all, which [`Store::read`] is never asked for.
    pub(super) fn missing_pages(&self, segment: &Segment) -> Vec<Gap> {
        let Range { start, end } = segment.entries;
        let (mut gaps, mut next) = (Vec::new(), start);
        for first in
            self.pages(segment.ledger, &segment.entries).into_iter().map(|page| page * PAGE_ENTRIES).chain([end])
        {
            if next < first {
                gaps.push(self.missing(segment, next..first));
            }
            next = first.saturating_add(PAGE_ENTRIES);
        }
        gaps
    }

    /// Visits the Pulsar entries of one page of a segment in order, each having passed both of its checksums.
    #[inline]
    pub fn read<'a>(
        &'a self,
        segment: &Segment,
        page: i64,
        assessment: &mut Assessment,
        mut visit: impl FnMut(Position, &'a [u8]),
    ) {
        let (ledger, first) = (segment.ledger, segment.entries.start.max(page * PAGE_ENTRIES));
        let entries = first..segment.entries.end.min((page * PAGE_ENTRIES).saturating_add(PAGE_ENTRIES));
        let unwrap = |entry: i64, payload: &'a [u8]| match segment.compacted {
            None => Ok((Position { ledger, entry }, payload)),
            Some(_) => entry::unwrap_compacted(&mut Reader(payload)),
        };
        let gap = |kind, entry, reason: String| Gap {
            in_compacted_ledger: segment.compacted.is_some(),
            ..Gap::new(kind, reason).at(ledger, entry..=entry)
        };

        let mut slots = vec![Slot::Empty; entries.clone().count()];
        let mut damaged = Vec::new();
        self.for_each_record(ledger, page, &entries, |header, body, place| {
            let is_sound =
                |payload: &&'a [u8]| unwrap(header.entry, payload).and_then(|(_, bytes)| entry::verify(bytes)).is_ok();
            let slot = &mut slots[(header.entry - first) as usize];
            let usual = if segment.compacted.is_none() { usual_payload(body) } else { None };
            match (usual.or_else(|| self.payload(ledger, body).filter(is_sound)), *slot) {
                (None, _) => damaged.push((header.entry, place)),
                (Some(payload), Slot::Empty) => *slot = Slot::Sound(payload),
                (Some(payload), Slot::Sound(twin)) if payload != twin => {
                    *slot = Slot::Conflict;
                    let reason = format!(
                        "two sound copies differ, one of them in {}. Are the inputs from different clusters?",
                        self.place(place)
                    );
                    assessment.gaps.push(gap(GapKind::Conflict, header.entry, reason));
                }
                _ => {}
            }
        });

        let none_passes = damaged.len() > 1 && self.sound_copies(ledger, page).is_empty();
        for (entry, slot) in entries.zip(slots) {
            let mut bad_copies = damaged.iter().filter(|(id, _)| *id == entry).map(|(_, place)| self.place(*place));
            match slot {
                Slot::Sound(payload) => {
                    for place in bad_copies {
                        assessment.reported_damage.push(place.clone());
                        assessment.notes.push(format!(
                            "ledger {ledger}, entry {entry}: the copy in {place} is damaged, and a sound one was used"
                        ));
                    }
                    let counts =
                        |position| segment.compacted.is_none_or(|(after, upto)| after < position && position <= upto);
                    if let Some((position, bytes)) =
                        unwrap(entry, payload).ok().filter(|(position, _)| counts(*position))
                    {
                        visit(position, bytes);
                    }
                }
                Slot::Conflict => {}
                Slot::Empty => assessment.gaps.push(match bad_copies.next() {
                    Some(_) if none_passes => gap(
                        GapKind::Damaged,
                        entry,
                        "none of them passes its digest. If the cluster uses MAC digests, pass --ledger-password-file"
                            .into(),
                    ),
                    Some(place) => {
                        let reason = format!("damaged or cut short in {place}, and there is no sound copy");
                        assessment.reported_damage.push(place);
                        gap(GapKind::Damaged, entry, reason)
                    }
                    None => self.missing(segment, entry..entry + 1),
                }),
            }
        }
    }
}
