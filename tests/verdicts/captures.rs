//! The real captures, with ZooKeeper rewound to each transaction and each text listing cut at each line.
//!
//! By default a sample is tried. `LEDGERLIFT_SWEEP=all` tries every one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::reading::{self, Reading};
use crate::support::{Scratch, bookies, capture, files, fixture, model};

const CAPTURES: [&str; 6] =
    ["simple-2.7.4", "busy-2.7.4", "busy-2.8.2", "busy-4.2.4", "upgraded-2.7.4-2.8.2", "forgetful-2.7.4"];

/// The last `recent` of the items, where little else can give a stale source away, and a few of the others.
fn sample<T>(mut items: Vec<T>, recent: usize) -> Vec<T> {
    if std::env::var("LEDGERLIFT_SWEEP").is_ok_and(|setting| setting == "all") {
        return items;
    }
    let last = items.split_off(items.len().saturating_sub(recent));
    let step = items.len().div_ceil(6).max(1);
    items.into_iter().step_by(step).chain(last).collect()
}

/// Each namespace that is `complete` has the capture's policies, and a `complete` cluster lacks none. Says whether the
/// whole verdict was `complete`.
#[track_caller]
fn assert_right_where_complete(root: &Path, reading: &Reading, what: &str) -> bool {
    let expected = |namespaces: &[&str]| model::expected(&root.join("expected.jsonl"), namespaces);
    for (name, _) in reading.namespaces().filter(|(_, own)| own["verdict"] == "complete") {
        assert_eq!(model::rows(reading.rows_of(name).cloned()), expected(&[name]), "{what}: {name}");
    }
    let is_complete = reading.report["verdict"] == "complete";
    if is_complete && reading.report["covers"] == "cluster" {
        assert_eq!(model::rows(reading.rows.clone().unwrap()), expected(&[]), "{what}");
    }
    is_complete
}

/// Also without `--salvage`, which looks into more ledgers.
fn assert_no_wrong_complete(root: &Path, inputs: &[PathBuf], what: &str) -> bool {
    let plain = reading::read(inputs, |_| {});
    if plain.rows.is_some() {
        return assert_right_where_complete(root, &plain, what);
    }
    assert_right_where_complete(root, &reading::read(inputs, |inputs| inputs.salvage = true), what)
}

fn first_zxid(file: &Path) -> i64 {
    i64::from_str_radix(file.extension().unwrap().to_str().unwrap(), 16).unwrap()
}

/// Each transaction's id, and where it ends.
fn transactions(log: &[u8]) -> Vec<(i64, usize)> {
    let (mut at, mut found) = (16, Vec::new());
    while let Some(size @ 1..) = log.get(at + 8..at + 12).map(|size| u32::from_be_bytes(size.try_into().unwrap())) {
        let zxid = i64::from_be_bytes(log[at + 24..at + 32].try_into().unwrap());
        at += 13 + size as usize;
        found.push((zxid, at));
    }
    found
}

#[test]
fn zookeeper_as_it_was_after_any_transaction() {
    for root in CAPTURES.map(capture) {
        let (mut snapshots, mut logs): (Vec<_>, Vec<_>) =
            files(&root.join("zookeeper")).into_iter().partition(|file| file.file_stem().unwrap() == "snapshot");
        snapshots.sort_by_key(|file| first_zxid(file));
        logs.sort_by_key(|file| first_zxid(file));
        let contents: Vec<_> = logs.iter().map(|log| fs::read(log).unwrap()).collect();
        let ends: Vec<_> = contents.iter().map(|log| transactions(log)).collect();

        let mut was_complete = false;
        for zxid in sample(ends.concat().into_iter().map(|(zxid, _)| zxid).collect(), 6) {
            let scratch = Scratch::new();
            let name = |file: &Path| Path::new("version-2").join(file.file_name().unwrap());
            let snapshot = snapshots.iter().rfind(|file| first_zxid(file) <= zxid).unwrap();
            scratch.write(name(snapshot), fs::read(snapshot).unwrap());
            for ((log, bytes), ends) in logs.iter().zip(&contents).zip(&ends) {
                let Some((last, end)) = ends.iter().rfind(|(own, _)| *own <= zxid) else { continue };
                if *last >= first_zxid(snapshot) {
                    scratch.write(name(log), [&bytes[..*end], &[0; 4096]].concat());
                }
            }
            let inputs = [bookies(&root), vec![scratch.root().to_owned()]].concat();
            was_complete = assert_no_wrong_complete(&root, &inputs, &format!("{root:?} at {zxid:#x}"));
        }
        assert!(was_complete, "{root:?} is whole after its last transaction");
    }
}

/// Tries the file from each line on, and up to each line. `others` are the rest of the inputs.
fn cut_from_either_end(root: &Path, file: &Path, others: &[PathBuf]) {
    let (scratch, text) = (Scratch::new(), fs::read_to_string(file).unwrap());
    // The admin API's answers come on one line, and `pulsar-admin` prints them on many.
    let text = serde_json::from_str::<serde_json::Value>(&text).map_or(text, |json| format!("{json:#}"));
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let with = |kept: &[&str]| [others, &[scratch.write("cut", kept.concat())]].concat();
    for cut in sample((1..lines.len()).collect(), 2) {
        for kept in [&lines[cut..], &lines[..cut]] {
            assert_no_wrong_complete(root, &with(kept), &format!("{file:?} cut at line {cut}"));
        }
    }
    let whole = reading::read(&with(&lines), |_| {});
    assert_right_where_complete(root, &whole, "whole");
    assert!(whole.namespaces().any(|(_, own)| own["verdict"] == "complete"), "{file:?}: {}", whole.summary());
}

#[test]
fn a_list_of_ledgers_cut_at_any_line() {
    let simple = (capture("simple-2.7.4"), "other-dumps");
    for (root, folder) in
        [simple, (fixture("formats", "text-2.8.1"), "dumps"), (fixture("formats", "text-4.2.4"), "dumps")]
    {
        cut_from_either_end(&root, &root.join(folder).join("listledgers-meta.txt"), &bookies(&root));
    }
}

#[test]
fn stats_and_dumps_cut_at_any_line() {
    let is_whole_sweep = std::env::var("LEDGERLIFT_SWEEP").is_ok();
    for root in CAPTURES[..3].iter().map(|name| capture(name)).skip(if is_whole_sweep { 0 } else { 2 }) {
        for stats in files(&root.join("dumps")).into_iter().filter(|file| file.ends_with("stats.json")) {
            let folder = files(stats.parent().unwrap());
            for file in folder.iter().filter(|file| !file.ends_with("schemas.json")) {
                let others: Vec<_> = folder.iter().filter(|other| *other != file).cloned().collect();
                cut_from_either_end(&root, file, &others);
            }
        }
    }
}
