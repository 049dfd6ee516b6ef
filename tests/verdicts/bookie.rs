//! A made-up bookie, whose directories can be written as they were at any earlier moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeBounds;
use std::path::Path;

use crate::support::synthetic::Log;
use crate::wire::sized;

struct Record {
    ledger: i64,
    bytes: Vec<u8>,
    written: usize,
    collected: usize,
}

pub struct Bookie {
    pub name: String,
    pub journals_data: bool,
    /// With two, the logs alternate between them, as under sorted storage.
    pub ledger_directories: usize,
    records: Vec<Record>,
    /// The moment of each checkpoint, and how many records it flushed in all. Each seals a log and starts a journal.
    checkpoints: Vec<(usize, usize)>,
}

impl Bookie {
    pub fn new(index: usize) -> Self {
        let name = format!("bookie{index}:3181");
        Bookie { name, journals_data: true, ledger_directories: 1, records: Vec::new(), checkpoints: Vec::new() }
    }

    pub fn add(&mut self, moment: usize, ledger: i64, bytes: Vec<u8>) {
        self.records.push(Record { ledger, bytes, written: moment, collected: usize::MAX });
    }

    /// Takes these entries out of every copy, of whatever moment.
    pub fn lose(&mut self, ledger: i64, entries: impl RangeBounds<i64>) {
        assert!(self.checkpoints.is_empty(), "a checkpoint counts records");
        let entry = |record: &Record| i64::from_be_bytes(record.bytes[12..20].try_into().unwrap());
        self.records.retain(|record| record.ledger != ledger || !entries.contains(&entry(record)));
    }

    pub fn damage_last_record(&mut self) {
        *self.records.last_mut().unwrap().bytes.last_mut().unwrap() ^= 1;
    }

    pub fn checkpoint(&mut self, moment: usize) {
        self.checkpoints.push((moment, self.records.len()));
    }

    /// Removes the flushed entries of the ledgers that `is_garbage` picks.
    pub fn collect(&mut self, moment: usize, is_garbage: impl Fn(i64) -> bool) {
        let flushed = self.checkpoints.last().map_or(0, |(_, count)| *count);
        for record in self.records[..flushed].iter_mut().filter(|record| is_garbage(record.ledger)) {
            record.collected = record.collected.min(moment);
        }
    }

    pub fn copy(&self, moment: usize, folder: &Path) {
        let directories = self.ledger_directories;
        let cookie = format!(
            "4\nbookieHost: \"{}\"\njournalDir: \"/j\"\nledgerDirs: \"{directories}\\t/l\"\ninstanceId: \"made-up\"\n",
            self.name
        );
        let directory = |name: String| {
            let path = folder.join(name).join("current");
            fs::create_dir_all(&path).and_then(|()| fs::write(path.join("VERSION"), &cookie)).unwrap();
            path
        };
        let ledgers: Vec<_> = (0..directories).map(|index| directory(format!("ledgers{index}"))).collect();
        let (mut flushed, mut logs) = (0, 0);
        for (_, count) in self.checkpoints.iter().take_while(|(taken, _)| *taken <= moment) {
            let kept = self.records[flushed..*count].iter().filter(|record| record.collected > moment);
            fs::write(ledgers[logs % directories].join(format!("{logs:x}.log")), sealed_log(kept)).unwrap();
            (flushed, logs) = (*count, logs + 1);
        }
        if logs > 0 {
            // The preallocated log.
            fs::write(ledgers[logs % directories].join(format!("{logs:x}.log")), []).unwrap();
        }
        let journal = logs as i64 + 1;
        for path in &ledgers {
            fs::write(path.join("lastMark"), [journal, 512].map(i64::to_be_bytes).concat()).unwrap();
            if logs > 0 {
                fs::write(path.join("lastId"), format!("{logs:x}\n")).unwrap();
            }
        }
        let unflushed = self.records[flushed..].iter().take_while(|record| record.written <= moment);
        fs::write(directory("journal".into()).join(format!("{journal:x}.txn")), self.journal(unflushed)).unwrap();
    }

    fn journal<'a>(&self, records: impl Iterator<Item = &'a Record>) -> Vec<u8> {
        let (mut bytes, mut keyed) = (b"BKLG\0\0\0\x06".to_vec(), BTreeSet::new());
        bytes.resize(512, 0);
        for record in records {
            if keyed.insert(record.ledger) {
                bytes.extend(sized([[record.ledger, -0x1000].map(i64::to_be_bytes).concat(), sized([7; 20])].concat()));
            }
            bytes.extend(record.bytes.iter().filter(|_| self.journals_data));
        }
        bytes.extend([0; 128]);
        bytes
    }
}

fn sealed_log<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<u8> {
    let (mut bytes, mut sizes) = (Log::new().bytes, BTreeMap::<i64, i64>::new());
    for record in records {
        bytes.extend(&record.bytes);
        *sizes.entry(record.ledger).or_default() += record.bytes.len() as i64;
    }
    let (offset, count) = (bytes.len() as i64, sizes.len() as i32);
    bytes[8..20].copy_from_slice(&[&offset.to_be_bytes()[..], &count.to_be_bytes()].concat());
    let mut map = [&[-1i64, -2].map(i64::to_be_bytes).concat()[..], &count.to_be_bytes()].concat();
    sizes.into_iter().for_each(|pair| map.extend(<[i64; 2]>::from(pair).map(i64::to_be_bytes).concat()));
    bytes.extend(sized(map));
    bytes
}
