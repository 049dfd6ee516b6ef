//! Reads one ledger from running bookies: one sound copy of each entry, and where an open ledger ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bookie::{Answer, BookieFailure, Bookies, LAST_ENTRY};
use crate::bookkeeper::EntryHeader;
use crate::bookkeeper::digest::Verifier;
use crate::bookkeeper::ledger::Ledger;
use crate::bookkeeper::scan::PAGE_ENTRIES;
use crate::changelog::evidence::BookieAnswers;

/// One cluster's bookies, and what it takes to read any ledger from them.
pub struct LedgerReader {
    pub bookies: Bookies,
    /// Every bookie's id. These are asked for a ledger whose metadata is lost or out of reach.
    pub all_bookies: Vec<String>,
    /// For MAC digests, where the ledger's metadata does not have it.
    pub passwords: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct WantedLedger<'a> {
    pub id: i64,
    pub metadata: Option<&'a Ledger>,
    /// How many entries it has, if a listing says.
    pub entries: Option<i64>,
}

/// An entry's header, digest and payload, as a bookie sent them.
pub enum Received<'a> {
    Sound { entry: i64, record: &'a [u8], payload: &'a [u8] },
    Damaged { bookie: &'a str, entry: i64, record: &'a [u8] },
}

pub struct LedgerOutcome {
    /// Every entry before this one has been received.
    pub whole_until: i64,
    /// Whether that is the ledger's end, as far as the bookies that answered show.
    pub is_whole: bool,
    pub answers: BookieAnswers,
}

impl LedgerReader {
    /// Visits the entries from `first` on, page after page, and in any order within a page.
    pub fn read(&self, wanted: WantedLedger<'_>, first: i64, visit: &mut dyn FnMut(Received<'_>)) -> LedgerOutcome {
        let stored = wanted.metadata.map(|metadata| &metadata.password[..]);
        let mut reading = LedgerReading {
            bookies: &self.bookies,
            id: wanted.id,
            metadata: wanted.metadata.filter(|metadata| !metadata.ensembles.is_empty()),
            verifier: Verifier::with_passwords(self.passwords.iter().map(Vec::as_slice).chain(stored)),
            last_entries: BTreeMap::new(),
            out_of_play: BTreeSet::new(),
            answers: BookieAnswers::default(),
            visit,
        };
        let closed = wanted.metadata.and_then(|metadata| Some(metadata.last_entry?.saturating_add(1)));
        let end = match (wanted.entries.or(closed), reading.metadata) {
            (Some(end), _) if end <= first => end,
            (Some(end), Some(_)) => end,
            (None, Some(metadata)) => reading.end_of_open_ledger(metadata),
            (known, None) => {
                let seen = reading.ask_for_last_entries(self.all_bookies.iter().map(String::as_str));
                known.unwrap_or(seen)
            }
        };
        let whole_until = reading.read_range(first..end);
        LedgerOutcome { whole_until, is_whole: whole_until >= end, answers: reading.answers }
    }
}

struct LedgerReading<'a, 'v> {
    bookies: &'a Bookies,
    id: i64,
    /// `None` unless it says which bookies have which entries.
    metadata: Option<&'a Ledger>,
    verifier: Verifier,
    /// The last entry of each bookie that was asked for it and has one. `None` where that entry is damaged.
    last_entries: BTreeMap<&'a str, Option<i64>>,
    /// The bookies that have failed, or do not have the ledger at all.
    out_of_play: BTreeSet<&'a str>,
    answers: BookieAnswers,
    visit: &'v mut dyn FnMut(Received<'_>),
}

impl<'a> LedgerReading<'a, '_> {
    /// Asks one bookie, and gives the entries that came sound. They are visited only with `keep`.
    fn ask(&mut self, bookie: &'a str, entries: Vec<i64>, keep: bool) -> Vec<i64> {
        let (mut sound, mut failure, mut lacks_ledger) = (Vec::new(), None, false);
        let result = self.bookies.read(bookie, self.id, entries, &mut |asked, answer| match answer {
            Answer::Found(record) => match check(self.id, self.metadata, &self.verifier, asked, &record) {
                Some((entry, payload)) => {
                    sound.push(entry);
                    if keep {
                        (self.visit)(Received::Sound { entry, record: &record, payload });
                    }
                }
                None => {
                    let entry =
                        EntryHeader::decode(&record).filter(|_| asked == LAST_ENTRY).map_or(asked, |it| it.entry);
                    (self.visit)(Received::Damaged { bookie, entry, record: &record });
                    failure = Some("sends entries that fail their digest".to_owned());
                    self.last_entries.insert(bookie, None);
                }
            },
            Answer::NoEntry => {}
            Answer::NoLedger => lacks_ledger = true,
            Answer::Failed { status } => failure = Some(format!("fails with BookKeeper's status {status}")),
        });
        if result.is_err() || lacks_ledger {
            self.out_of_play.insert(bookie);
        }
        let failure = result.as_ref().err().map(BookieFailure::to_string).or(failure);
        self.answers.failures.extend(failure.map(|failure| (bookie.to_owned(), failure)));
        sound
    }

    /// One past the highest entry that any of them has.
    fn ask_for_last_entries(&mut self, bookies: impl Iterator<Item = &'a str>) -> i64 {
        let mut end = 0;
        for bookie in bookies {
            // A bookie that had nothing a moment ago may have its first entry now.
            self.out_of_play.remove(bookie);
            if let Some(&last) = self.ask(bookie, vec![LAST_ENTRY], false).first() {
                self.last_entries.insert(bookie, Some(last));
                end = end.max(last.saturating_add(1));
            }
        }
        end
    }

    /// The first entry that no bookie of the last ensemble has, or had a moment ago if the ledger is growing.
    ///
    /// A bookie takes the last entry from its write cache (`SingleDirectoryDbLedgerStorage.getLastEntry`), where
    /// re-replication can put an older one. So the next entry is asked for by its id too.
    fn end_of_open_ledger(&mut self, metadata: &'a Ledger) -> i64 {
        let Some((&first, ensemble)) = metadata.ensembles.last_key_value() else { return 0 };
        let members = || ensemble.iter().map(String::as_str);
        let mut end = self.ask_for_last_entries(members()).max(first);
        while self.candidates(end).into_iter().any(|bookie| !self.ask(bookie, vec![end], false).is_empty()) {
            let told = self.ask_for_last_entries(members());
            if told > end {
                end = told;
                break;
            }
            end = end.saturating_add(1);
        }
        self.answers.asked_for_end = ensemble.iter().cloned().collect();
        end
    }

    /// The bookies to ask for an entry. They have one order for the whole ledger, so that a bookie's read-ahead is
    /// used, and another for each ledger, so that all bookies share the load.
    fn candidates(&self, entry: i64) -> Vec<&'a str> {
        let mut bookies = match self.metadata {
            Some(metadata) => metadata.write_set(entry),
            None => {
                let may_have_it = self.last_entries.iter().filter(|(_, last)| last.is_none_or(|last| entry <= last));
                may_have_it.map(|(bookie, _)| *bookie).collect()
            }
        };
        bookies.retain(|bookie| !self.out_of_play.contains(bookie));
        bookies.sort_by_key(|bookie| xxh3_64_with_seed(bookie.as_bytes(), self.id as u64));
        bookies
    }

    /// Gives the first entry that could not be read, or else the end.
    fn read_range(&mut self, Range { mut start, mut end }: Range<i64>) -> i64 {
        let mut whole_until = end;
        while start < end {
            let page = start..end.min((start / PAGE_ENTRIES * PAGE_ENTRIES).saturating_add(PAGE_ENTRIES));
            let missing = self.read_page(page.clone());
            whole_until = missing.first().map_or(whole_until, |first| whole_until.min(*first));
            if missing.len() == page.clone().count() {
                // The metadata may claim any number of entries, and asking for each of them could take for ever.
                let named = self.metadata.into_iter().flat_map(|metadata| metadata.ensembles.values().flatten());
                let bookies: BTreeSet<_> = named.map(String::as_str).chain(self.last_entries.keys().copied()).collect();
                end = end.min(self.ask_for_last_entries(bookies.into_iter()));
            }
            start = page.end;
        }
        whole_until
    }

    /// Goes on to the next copy of each entry until it has a sound one. Gives the entries that have none.
    fn read_page(&mut self, page: Range<i64>) -> Vec<i64> {
        // Each entry with the bookies that were not yet asked for it.
        let mut wanted: BTreeMap<_, _> = page.map(|entry| (entry, self.candidates(entry).into_iter())).collect();
        loop {
            let mut by_bookie = BTreeMap::<_, Vec<_>>::new();
            for (entry, bookies) in &mut wanted {
                if let Some(bookie) = bookies.find(|bookie| !self.out_of_play.contains(bookie)) {
                    by_bookie.entry(bookie).or_default().push(*entry);
                }
            }
            if by_bookie.is_empty() {
                return wanted.into_keys().collect();
            }
            for (bookie, entries) in by_bookie {
                self.ask(bookie, entries, true).iter().for_each(|entry| drop(wanted.remove(entry)));
            }
        }
    }
}

/// The record's entry id and payload, if it passes its digest and is the entry that was asked for.
fn check<'r>(
    ledger: i64,
    metadata: Option<&Ledger>,
    verifier: &Verifier,
    asked: i64,
    record: &'r [u8],
) -> Option<(i64, &'r [u8])> {
    let is_asked = |header: &EntryHeader| header.entry >= 0 && (asked == header.entry || asked == LAST_ENTRY);
    let header = EntryHeader::decode(record).filter(|header| header.ledger == ledger && is_asked(header))?;
    let is_undigested = metadata.is_some_and(|metadata| metadata.undigested);
    Some((header.entry, if is_undigested { record.get(EntryHeader::SIZE..)? } else { verifier.payload(record)? }))
}
