//! Flips, cuts and removals across real files. Each run gives the right answer or refuses; none gives a wrong file.
//!
//! `LEDGERLIFT_SWEEP=N` tries N places per kind of damage and set of inputs, and `LEDGERLIFT_SWEEP=all` every byte.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ledgerlift::ops::convert::{self as job, Options};
use ledgerlift::{Error, Inputs, Verdict};

use crate::support::model::Replay;
use crate::support::{Run, Scratch, bookies_and, capture, command, convert, files, run};

const QUICK_SWEEP: usize = 120;

/// A private copy of some inputs, and what they convert to while they are whole.
struct Subject {
    scratch: Scratch,
    inputs: Vec<PathBuf>,
    records: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Harm {
    /// Nothing is gone without trace.
    Flip,
    /// Something may be.
    Loss,
}

impl Subject {
    fn new(name: &str, parts: &[&str]) -> Self {
        let scratch = Scratch::new();
        let inputs = parts.iter().map(|part| scratch.copy(&capture(name).join(part))).collect();
        Subject::of(scratch, inputs)
    }

    /// The file that `words` write from a capture.
    fn written_by(words: &str) -> Self {
        let scratch = Scratch::new();
        let inputs = vec![scratch.path("written")];
        Run::of(command(words, &bookies_and(&capture("busy-2.8.2"), &["zookeeper"])).arg("-o").args(&inputs), b"")
            .exits(0);
        Subject::of(scratch, inputs)
    }

    fn of(scratch: Scratch, inputs: Vec<PathBuf>) -> Self {
        let mut subject = Subject { scratch, inputs, records: Vec::new() };
        let (verdict, records) = subject.convert().unwrap();
        assert_eq!(verdict, Verdict::Complete);
        subject.records = records;
        subject
    }

    /// The verdict, and the replay file past its header.
    fn convert(&self) -> Result<(Verdict, Vec<u8>), Error> {
        let output = self.scratch.path("out");
        let _ = fs::remove_file(&output);
        let outcome = job::run(&Options::new(Inputs::new(&self.inputs), &output), &())
            .inspect_err(|_| assert!(!output.exists()))?;
        // No checksum covers the original positions in a `readledger` dump of a compacted ledger, and they end up in
        // `source`. `docs/limits.md` says so.
        if self.inputs[0].join("stats.json").exists() {
            let records =
                Replay::read(&output).records.into_iter().map(|record| format!("{}{}", record["key"], record["event"]));
            return Ok((outcome.report.verdict, records.collect::<String>().into()));
        }
        let file = fs::read(&output).unwrap();
        let sync_marker = &file[file.len() - 16..];
        Ok((outcome.report.verdict, file[memchr::memmem::find(&file, sync_marker).unwrap()..].to_vec()))
    }

    #[track_caller]
    fn judge(&self, harm: Harm, what: &str) {
        match self.convert() {
            Ok((_, records)) if records == self.records => {}
            Ok((Verdict::Unproven, _)) if harm == Harm::Loss => {}
            Ok((verdict, _)) => panic!("{what}: a wrong file, called {verdict}"),
            Err(Error::Incomplete(report)) => {
                let gaps: Vec<_> = report.namespaces.iter().flat_map(|namespace| &namespace.gaps).collect();
                assert!(gaps.iter().any(|gap| gap.ledger.is_some() || harm == Harm::Loss), "{what}: {gaps:?}");
            }
            Err(error) => {
                let names_the_place = error.to_string().contains(self.scratch.root().to_str().unwrap());
                assert!(matches!(error, Error::Input(_)) && (names_the_place || harm == Harm::Loss), "{what}: {error}");
            }
        }
    }

    /// Leaves out the indexes, which are never read.
    fn files(&self) -> Vec<PathBuf> {
        let is_index = |file: &PathBuf| file.parent().unwrap().parent().unwrap().ends_with("current");
        self.inputs.iter().flat_map(|input| files(input)).filter(|file| !is_index(file)).collect()
    }

    /// Each file with offsets in it, up to just past its last byte that is not zero. JSON has no redundancy, so a
    /// flip in it can only be found by chance.
    fn places(&self, harm: Harm) -> Vec<(PathBuf, Vec<usize>)> {
        let setting = std::env::var("LEDGERLIFT_SWEEP").unwrap_or_default();
        let mut files = self.files();
        files.retain(|file| harm == Harm::Loss || file.extension().is_none_or(|extension| extension != "json"));
        let (count, mut random) = (files.len(), fastrand::Rng::with_seed(8));
        let places = |file: PathBuf| {
            let bytes = fs::read(&file).unwrap();
            let near_data = |at: &usize| bytes[at.saturating_sub(16)..=*at].iter().any(|byte| *byte != 0);
            let mut offsets: Vec<_> = (0..bytes.len()).filter(near_data).collect();
            if setting != "all" {
                random.shuffle(&mut offsets);
                offsets.truncate(setting.parse().unwrap_or(QUICK_SWEEP).div_ceil(count));
            }
            (file, offsets)
        };
        files.into_iter().map(places).collect()
    }

    fn sweep(&self) {
        let mut random = fastrand::Rng::with_seed(9);
        for harm in [Harm::Flip, Harm::Loss] {
            for (file, offsets) in self.places(harm) {
                let whole = fs::read(&file).unwrap();
                for offset in offsets {
                    let (mut bytes, bit) = (whole.clone(), random.u8(..8));
                    match harm {
                        Harm::Flip => bytes[offset] ^= 1 << bit,
                        Harm::Loss => bytes.truncate(offset),
                    }
                    fs::write(&file, bytes).unwrap();
                    self.judge(harm, &format!("{harm:?} in {file:?} at {offset}, bit {bit}"));
                }
                fs::write(&file, whole).unwrap();
            }
        }
        for file in self.files() {
            fs::rename(&file, self.scratch.path("aside")).unwrap();
            self.judge(Harm::Loss, &format!("without {file:?}"));
            fs::rename(self.scratch.path("aside"), &file).unwrap();
        }
    }
}

#[test]
fn one_bookie_with_zookeeper() {
    Subject::new("upgraded-2.7.4-2.8.2", &["bookie0", "zookeeper"]).sweep();
}

#[test]
fn two_striped_bookies_of_three_after_a_power_cut() {
    Subject::new("busy-2.7.4", &["bookie0", "bookie2", "zookeeper"]).sweep();
}

#[test]
fn dumps_with_stats() {
    Subject::new("busy-2.8.2", &["dumps/acme/wide"]).sweep();
}

#[test]
fn a_bundle_and_a_replay_file() {
    ["export", "convert"].into_iter().for_each(|words| Subject::written_by(words).sweep());
}

/// The offset and ledger of each entry in an entry log or a journal.
fn entries(file: &Path, bytes: &[u8]) -> Vec<(usize, i64)> {
    let number = |at: usize, size: usize| {
        bytes.get(at..at + size).map(|bytes| {
            bytes[1..].iter().fold(i64::from(bytes[0] as i8), |number, byte| number << 8 | i64::from(*byte))
        })
    };
    let (mut at, mut found) = (if file.extension().unwrap() == "txn" { 512 } else { 1024 }, Vec::new());
    while let Some((size, ledger)) = number(at, 4).zip(number(at + 4, 8)).filter(|(size, _)| *size != 0) {
        if size > 0 && ledger >= 0 && number(at + 12, 8) >= Some(0) && at + 4 + size as usize <= bytes.len() {
            found.push((at, ledger));
        }
        at += if size < 0 { 8 + number(at + 4, 4).unwrap() } else { 4 + size } as usize;
    }
    found
}

fn logs_and_journals(subject: &Subject) -> Vec<(PathBuf, Vec<u8>)> {
    let wanted = subject
        .files()
        .into_iter()
        .filter(|file| file.extension().is_some_and(|extension| extension == "log" || extension == "txn"));
    wanted.map(|file| fs::read(&file).map(|bytes| (file, bytes)).unwrap()).collect()
}

#[test]
fn each_header_byte_of_the_entries_that_only_a_journal_has() {
    let subject = Subject::new("busy-2.7.4", &["bookie0", "bookie2", "zookeeper"]);
    let mut damaged_entries = 0;
    for (file, whole) in logs_and_journals(&subject).into_iter().filter(|(file, _)| file.extension().unwrap() == "txn")
    {
        for (at, _) in entries(&file, &whole).into_iter().rev().take(2) {
            damaged_entries += 1;
            for offset in at..at + 40 {
                let mut bytes = whole.clone();
                bytes[offset] ^= 1 << (offset % 8);
                fs::write(&file, bytes).unwrap();
                subject.judge(Harm::Flip, &format!("{file:?} at {offset}"));
            }
        }
        fs::write(&file, whole).unwrap();
    }
    assert!(damaged_entries >= 4, "only {damaged_entries} entries were found in the journals");
}

#[test]
fn each_closed_ledger_cursor_and_schema_removed_in_turn() {
    let subject = Subject::new("busy-2.8.2", &["bookie0", "bookie1", "bookie2", "zookeeper"]);
    let originals = logs_and_journals(&subject);
    let report = run("inspect --json", &subject.inputs).exits(0).json();
    let counted =
        report["namespaces"].as_array().unwrap().iter().flat_map(|namespace| namespace["ledgers"].as_array().unwrap());
    let mut ledgers: BTreeSet<_> = counted.map(|ledger| ledger.as_i64().unwrap()).collect();
    let event_ledgers = ledgers.len();
    for (file, bytes) in &originals {
        // Cursors and schemas are told by their first byte, and are ours if they say so.
        let is_ours = |at: usize| {
            matches!(bytes[at + 40], 0x08 | 0x12)
                && [&b"Compacted"[..], b"__change"]
                    .iter()
                    .any(|word| memchr::memmem::find(&bytes[at..bytes.len().min(at + 90)], word).is_some())
        };
        ledgers.extend(entries(file, bytes).into_iter().filter(|(at, _)| is_ours(*at)).map(|(_, ledger)| ledger));
    }
    assert!(0 < event_ledgers && event_ledgers < ledgers.len(), "{event_ledgers} of {ledgers:?} hold events");
    for removed in ledgers {
        for (file, whole) in &originals {
            let mut bytes = whole.clone();
            entries(file, whole).into_iter().filter(|(_, ledger)| *ledger == removed).for_each(|(at, _)| {
                let size = u32::from_be_bytes(whole[at..at + 4].try_into().unwrap());
                bytes[at..at + 4 + size as usize].fill(0);
            });
            fs::write(file, bytes).unwrap();
        }
        subject.judge(Harm::Loss, &format!("without ledger {removed}"));
    }
}

#[test]
fn a_bad_copy_with_a_good_twin_succeeds_and_is_reported() {
    let subject = Subject::new("simple-2.7.4", &["bookie0", "zookeeper"]);
    let log = subject.inputs[0].join("ledgers/current/0.log");
    let whole = fs::read(&log).unwrap();
    for (offset, report) in [(1200, "ledger 2, entry 0: the copy in"), (1026, "damaged"), (1035, "damaged")] {
        let mut bytes = whole.clone();
        bytes[offset] ^= 0x10;
        fs::write(&log, bytes).unwrap();
        convert("--require-complete", &subject.inputs, &subject.scratch.path("out"))
            .exits(0)
            .says(report)
            .says("0.log at offset 1024");
        assert!(subject.convert().unwrap().1 == subject.records);
    }
}

#[test]
fn damage_inside_a_zookeeper_log_is_no_torn_tail() {
    let subject = Subject::new("simple-2.7.4", &["bookie0", "zookeeper"]);
    let log = subject.inputs[1].join("version-2/log.1");
    let mut bytes = fs::read(&log).unwrap();
    bytes[20_000..20_512].fill(0);
    fs::write(&log, bytes).unwrap();
    run("inspect", &subject.inputs).exits(1).says("log.1: the ZooKeeper log is damaged at offset");
}

#[test]
fn a_replay_file_cut_at_a_block_boundary_is_refused() {
    let subject = Subject::written_by("convert");
    let whole = fs::read(&subject.inputs[0]).unwrap();
    let boundaries: Vec<_> = memchr::memmem::find_iter(&whole[..whole.len() - 1], &whole[whole.len() - 16..]).collect();
    assert!(boundaries.len() >= 4);
    for at in boundaries {
        fs::write(&subject.inputs[0], &whole[..at + 16]).unwrap();
        run("cat", &subject.inputs).exits(1).says("of its 75 records");
    }
}
