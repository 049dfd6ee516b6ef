use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use super::download::Download;
use super::ledger::{LedgerOutcome, LedgerReader, Received, WantedLedger};
use crate::bookie::frame::status;
use crate::bookie::mock::{self, Reaction};
use crate::bookie::{Bookies, LAST_ENTRY};
use crate::bookkeeper::ledger::Ledger;
use crate::bookkeeper::{EntryHeader, put_record_with_crc};
use crate::broker::{Access, RetryPolicy};

const ID: i64 = 7;
/// A bookie that has no address fails like one that is down.
const DOWN: &str = "down";

fn record(entry: i64) -> Vec<u8> {
    let mut out = Vec::new();
    let header = EntryHeader { ledger: ID, entry, confirmed: entry - 1, length: 8 * (entry + 1) };
    put_record_with_crc(&mut out, &header, &entry.to_be_bytes());
    out.split_off(4)
}

fn answer(held: &BTreeSet<i64>, entry: i64) -> Reaction {
    match if entry == LAST_ENTRY { held.last() } else { held.get(&entry) } {
        Some(entry) => Reaction::Found(record(*entry)),
        None => Reaction::Status(if held.is_empty() { status::NO_LEDGER } else { status::NO_ENTRY }),
    }
}

fn holding(entries: impl IntoIterator<Item = i64>) -> String {
    let held = entries.into_iter().collect();
    mock::start(move |entry| answer(&held, entry))
}

/// With two copies of each entry.
fn metadata(last_entry: Option<i64>, ensembles: &[(i64, &[&str])]) -> Ledger {
    let owned = |(first, bookies): &(i64, &[&str])| (*first, bookies.iter().map(|name| name.to_string()).collect());
    let ensembles = ensembles.iter().map(owned).collect();
    Ledger { last_entry, write_quorum: 2, ack_quorum: 2, ensembles, ..Ledger::default() }
}

fn reader(all_bookies: &[&str]) -> LedgerReader {
    let bookies = Bookies::new(&Access::default(), None, Box::new(|_| None)).unwrap();
    LedgerReader { bookies, all_bookies: all_bookies.iter().map(|name| name.to_string()).collect(), passwords: vec![] }
}

/// The sound entries in order, and the outcome.
fn read(metadata: Option<&Ledger>, all_bookies: &[&str]) -> (Vec<i64>, LedgerOutcome) {
    let mut entries = Vec::new();
    let outcome = reader(all_bookies).read(WantedLedger { id: ID, metadata, entries: None }, 0, &mut |received| {
        if let Received::Sound { entry, payload, .. } = received {
            assert_eq!(payload, entry.to_be_bytes());
            entries.push(entry);
        }
    });
    entries.sort_unstable();
    (entries, outcome)
}

#[test]
fn each_entry_is_asked_of_its_own_bookies_through_an_ensemble_change() {
    let strict = |position: i64, entries: std::ops::Range<i64>| {
        mock::start(move |entry| {
            assert!(entries.contains(&entry) && (entry + 2) % 3 != position, "{entry} is not at {position}");
            Reaction::Found(record(entry))
        })
    };
    let (a, b, c) = (strict(0, 0..3000), strict(1, 1500..3000), strict(2, 0..3000));
    let ledger = metadata(Some(2999), &[(0, &[&a, DOWN, &c]), (1500, &[&a, &b, &c])]);
    let (entries, outcome) = read(Some(&ledger), &[]);
    assert_eq!((entries, outcome.is_whole), ((0..3000).collect(), true));
    assert!(outcome.answers.failures.keys().all(|bookie| bookie == DOWN));
}

#[test]
fn any_fault_of_one_copy_leads_to_the_other() {
    let faults: [fn(i64) -> Reaction; 5] = [
        |_| Reaction::Status(status::NO_ENTRY),
        |_| Reaction::Status(501),
        |entry| Reaction::Found([&record(entry)[..43], b"x"].concat()),
        |entry| Reaction::Found(record(entry + 1)),
        |_| Reaction::Found(Vec::new()),
    ];
    for fault in faults {
        let [a, b] = [0, 1]
            .map(|own| mock::start(move |it| if it % 2 == own { fault(it) } else { Reaction::Found(record(it)) }));
        let (entries, outcome) = read(Some(&metadata(Some(9), &[(0, &[&a, &b])])), &[]);
        assert_eq!((entries, outcome.is_whole), ((0..10).collect(), true));
    }
}

#[test]
fn an_entry_without_a_copy_names_the_bookie_and_a_false_length_ends_the_read() {
    let ledger = metadata(Some(i64::MAX), &[(0, &[&holding([0, 1, 3]), DOWN])]);
    let (entries, outcome) = read(Some(&ledger), &[]);
    assert_eq!((entries, outcome.whole_until, outcome.is_whole), (vec![0, 1, 3], 2, false));
    assert!(outcome.answers.describe_failures().unwrap().starts_with("bookie down has no known address"));
}

#[test]
fn only_a_bookie_that_answered_everything_shows_where_an_open_ledger_ends() {
    let sound = holding(0..5);
    for other in
        [DOWN.to_owned(), mock::start(|_| Reaction::Status(507)), mock::start(|_| Reaction::Found(vec![9; 50]))]
    {
        let (entries, outcome) = read(Some(&metadata(None, &[(0, &[&sound, &other])])), &[]);
        assert_eq!(entries, [0, 1, 2, 3, 4]);
        assert_eq!([&sound, &other].map(|bookie| outcome.answers.has_told_all(bookie)), [true, false]);
    }
    let (_, of_closed) = read(Some(&metadata(Some(4), &[(0, &[&sound])])), &[]);
    assert!(!of_closed.answers.has_told_all(&sound));
}

#[test]
fn a_last_entry_from_the_write_cache_does_not_cut_an_open_ledger_short() {
    let held = (0..20).collect();
    let bookie = mock::start(move |entry| answer(&held, if entry == LAST_ENTRY { 3 } else { entry }));
    assert_eq!(read(Some(&metadata(None, &[(0, &[&bookie])])), &[]).0, Vec::from_iter(0..20));
}

#[test]
fn a_ledger_that_never_stops_growing_is_read_to_where_it_was() {
    let length = AtomicI64::new(10);
    let bookie = mock::start(move |entry| answer(&(0..length.fetch_add(2, SeqCst)).collect(), entry));
    let (entries, outcome) = read(Some(&metadata(None, &[(0, &[&bookie])])), &[]);
    assert_eq!((entries, outcome.answers.has_told_all(&bookie)), ((0..14).collect(), true));
}

#[test]
fn without_metadata_every_bookie_is_asked_whether_it_has_the_ledger() {
    let striped = |position| holding((0..2000).filter(move |entry| entry % 3 != position));
    let (entries, outcome) = read(None, &[&striped(0), &holding([]), DOWN, &striped(1)]);
    assert_eq!((entries, outcome.is_whole), ((0..2000).collect(), true));
}

#[test]
fn a_namespace_is_read_again_until_nothing_new_goes_missing() {
    let download = Download::new(reader(&[]), RetryPolicy::new(&Access::default()));
    let readings = |gone: fn(i64) -> Option<i64>| {
        let mut count = 0;
        let read = download.until_settled(|ledgers| {
            count += 1;
            gone(count).into_iter().for_each(|ledger| ledgers.mark_gone(ledger));
            Ok(count)
        });
        read.unwrap().0
    };
    assert_eq!(
        [readings(|_| None), readings(|_| Some(5)), readings(|it| (it < 4).then_some(it)), readings(Some)],
        [1, 2, 4, 20]
    );
}
