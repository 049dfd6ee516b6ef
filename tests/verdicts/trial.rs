//! Takes the inputs of one history at random moments and in random shapes, and judges what ledgerlift says of them.

use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use ledgerlift::Inputs;

use crate::cluster::{Cluster, Partition, Policies, State};
use crate::copies::Copier;
use crate::reading::{self, Reading};
use crate::support::files;

pub const NAMESPACES: [&str; 3] = ["acme/orders", "schemas/admin", "globex/iot"];

/// What went wrong in a few words, and the details.
pub type Fault = (String, String);

/// One way to take the inputs of one history.
pub struct Trial<'a> {
    copier: Copier<'a>,
    random: Rng,
    paths: Vec<PathBuf>,
    /// What was done, without the moments.
    shapes: BTreeSet<&'static str>,
    moments: Vec<usize>,
    /// The verdicts that the inputs got, if they were read.
    pub outline: String,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster, random: &mut Rng) -> Self {
        Trial {
            copier: Copier::new(cluster),
            random: random.fork(),
            paths: Vec::new(),
            shapes: BTreeSet::new(),
            moments: Vec::new(),
            outline: "-".into(),
        }
    }

    fn read(&mut self, adjust: impl FnOnce(&mut Inputs)) -> Reading {
        let reading = reading::read(&self.paths, adjust);
        self.outline = reading.outline(&NAMESPACES);
        reading
    }

    fn bundle(&self, paths: &[PathBuf], namespaces: &[String]) -> Option<PathBuf> {
        reading::export(paths, namespaces, &self.copier.fresh("bundle"))
    }

    fn fault(&self, what: &str, details: String) -> Fault {
        (
            format!("{what}: {}", Vec::from_iter(self.shapes.clone()).join(", ")),
            format!("moments {:?}: {details}", self.moments),
        )
    }

    /// Whole inputs of one moment must be `complete`, with just the policies of that moment.
    pub fn whole(&mut self, moment: usize) -> Result<(), Fault> {
        let (copier, cluster) = (&self.copier, self.copier.cluster);
        let state = &cluster.moments[moment];
        let mut declared = state.declared();
        declared.retain(|name| !state.namespaces[name].partitions.is_empty());
        let (bookies, ensembles) = (copier.bookies(moment), copier.ensembles(moment));
        let files = [&bookies[..], &ensembles].concat();
        let share = |bookie: &PathBuf, metadata: &[PathBuf]| {
            self.bundle(&[std::slice::from_ref(bookie), metadata].concat(), &[])
        };
        let (shape, paths): (_, Vec<_>) = match self.random.clone().u8(..7) {
            0 => ("stats", [bookies, copier.all_stats(moment)].concat()),
            1 => ("ZooKeeper and stats", [files, copier.all_stats(moment)].concat()),
            2 => ("shares", bookies.iter().filter_map(|bookie| share(bookie, &ensembles)).collect()),
            3 => (
                "shares beside ZooKeeper",
                bookies.iter().filter_map(|bookie| share(bookie, &[])).chain(ensembles).collect(),
            ),
            4 => ("a bundle a namespace", declared.chunks(1).filter_map(|name| self.bundle(&files, name)).collect()),
            _ => ("ZooKeeper", files),
        };
        (self.shapes, self.moments, self.paths) = ([shape].into(), vec![moment], paths);
        if declared.is_empty() {
            return Ok(());
        }
        // Stats cannot show that a namespace was deleted.
        let reading =
            self.read(|inputs| inputs.namespaces.extend(declared.iter().filter(|_| shape == "stats").cloned()));
        let covers = if matches!(shape, "stats" | "a bundle a namespace") { "namespaces" } else { "cluster" };
        if reading.report["verdict"] != "complete" {
            return Err(self.fault("not complete", reading.summary()));
        }
        let truth =
            |name: &str| if declared.iter().any(|own| own == name) { state.policies(name) } else { Policies::new() };
        match NAMESPACES.into_iter().find(|name| reading.policies(name) != truth(name)) {
            Some(name) => Err(self.fault("wrong", format!("{:?} for {:?}", reading.policies(name), truth(name)))),
            None if reading.report.get("covers").is_some_and(|own| own != covers) => {
                Err(self.fault("extent", reading.summary()))
            }
            None => Ok(()),
        }
    }

    /// Under `complete`, the policies must be those of the time asked for.
    pub fn past(&mut self, moment: usize) -> Result<(), Fault> {
        let then = &self.copier.cluster.moments[self.random.usize(1..=moment)];
        let (shape, metadata) = match self.random.bool() {
            true => ("as of, by ZooKeeper", self.copier.ensembles(moment)),
            false => ("as of, by stats", self.copier.all_stats(moment)),
        };
        (self.shapes, self.moments) = ([shape].into(), vec![moment]);
        self.paths = [self.copier.bookies(moment), metadata].concat();
        let reading = self.read(|inputs| inputs.as_of = Some(then.time));
        for name in proven(&reading) {
            let is_deleted = then.namespaces.get(name).is_some_and(|own| !own.is_declared);
            if reading.policies(name) != then.policies(name) && !(is_deleted && reading.policies(name).is_empty()) {
                return Err(self.fault(
                    "wrong",
                    format!("at {}: {:?} for {:?}", then.time, reading.policies(name), then.policies(name)),
                ));
            }
        }
        Ok(())
    }

    fn near(&mut self, moment: usize) -> usize {
        let reach = [0, 3, 15, 80][self.random.usize(..4)];
        let near =
            self.random.usize(moment.saturating_sub(reach).max(1)..=self.copier.cluster.moment().min(moment + reach));
        self.moments.push(near);
        near
    }

    /// Cuts or removes one of the files below `folder` whose name has `part`.
    fn harm(&mut self, folder: &Path, part: &str, newest_only: bool) {
        let mut candidates = files(folder);
        candidates.retain(|file| file.file_name().unwrap().to_str().unwrap().contains(part));
        candidates.retain(|file| file.metadata().unwrap().len() > 0);
        candidates.sort_by_key(|file| file.file_name().map(|name| (name.len(), name.to_owned())));
        let Some(file) = (if newest_only { candidates.last() } else { self.random.choice(&candidates) }) else {
            return;
        };
        let bytes = fs::read(file).unwrap();
        match self.random.bool() {
            true => fs::write(file, &bytes[..self.random.usize(..bytes.len())]),
            false => fs::remove_file(file),
        }
        .unwrap();
    }

    /// Gives the earliest moment of the bookies' copies, if each is there and whole.
    fn take_bookies(&mut self, moment: usize) -> Option<usize> {
        let (together, mut earliest) = (self.random.u8(..4) > 0, Some(usize::MAX));
        let first = self.near(moment);
        for index in 0..self.copier.cluster.bookies.len() {
            let moment = if together { first } else { self.near(moment) };
            let folder = self.copier.bookie(index, moment);
            let shape =
                ["a bookie missing", "a journal harmed", "an entry log harmed"].get(self.random.usize(..20)).copied();
            match shape {
                Some("a journal harmed") => self.harm(&folder, ".txn", true),
                Some("an entry log harmed") => self.harm(&folder, ".log", true),
                _ => {}
            }
            self.paths.extend((shape != Some("a bookie missing")).then_some(folder));
            self.shapes.extend(shape);
            earliest = earliest.filter(|_| shape.is_none()).map(|earliest| earliest.min(moment));
        }
        let journal_data = self.copier.cluster.bookies[0].journals_data;
        self.shapes.extend((!journal_data).then_some("no data in journals"));
        earliest.filter(|_| journal_data)
    }

    fn take_zookeeper(&mut self, moment: usize) {
        let (count, first) = (self.copier.cluster.ensembles.len(), self.near(moment));
        self.shapes.insert(if count > 1 { "three ensembles" } else { "ZooKeeper" });
        for index in 0..count {
            let moment = if self.random.bool() { first } else { self.near(moment) };
            let folder = self.copier.ensemble(index, moment);
            let shape = ["an ensemble missing", "a ZooKeeper log harmed"].get(self.random.usize(..12)).copied();
            if shape == Some("a ZooKeeper log harmed") {
                self.harm(&folder, "log.", false);
            }
            // Without its later part, or without the ensemble that a tree has moved to, a source is an earlier one.
            self.moments.extend(shape.map(|_| 0));
            self.paths.extend((shape != Some("an ensemble missing")).then_some(folder));
            self.shapes.extend(shape);
        }
    }

    fn take_stats(&mut self, moment: usize) {
        for name in NAMESPACES {
            let (moment, only) = (self.near(moment), Some(self.random.usize(..12)).filter(|index| *index < 3));
            let Some(stats) = self.copier.stats(name, only, moment).filter(|_| self.random.u8(..6) > 0) else {
                continue;
            };
            self.shapes.insert(if only.is_some() { "one partition's stats" } else { "stats" });
            self.paths.push(self.copier.save_stats(name, &stats));
        }
    }

    /// `has_every_bookie` allows the lists that only the bookies' files can show to be partial.
    fn take_ledger_list(&mut self, moment: usize, has_every_bookie: bool) {
        let (moment, shape) = (self.near(moment), self.random.usize(..if has_every_bookie { 5 } else { 1 }));
        let left_out = self.random.i64(0..=*self.copier.cluster.moments[moment].ledgers.keys().last().unwrap_or(&0));
        let filter = |id, ledger: &crate::cluster::Ledger| match shape {
            3 => id != left_out,
            4 => ledger.bookies.contains(&0),
            _ => true,
        };
        let lines = self.copier.ledger_list(moment, filter);
        let cut = self.random.usize(..lines.len());
        let lines = match shape {
            1 => &lines[cut..],
            2 => &lines[..cut],
            _ => &lines[..],
        };
        self.shapes
            .insert(["a list", "a list's end", "a list's start", "a list with a hole", "one bookie's list"][shape]);
        self.paths.push(self.copier.save_lines(lines));
    }

    /// Replaces some of the inputs by a bundle of them, often of one namespace, and at times exported again.
    fn bundle_some(&mut self) {
        self.random.shuffle(&mut self.paths);
        let mut bundled = self.paths.split_off(self.random.usize(..=self.paths.len()));
        for _ in 0..self.random.usize(1..=2) {
            let namespaces = Vec::from_iter(NAMESPACES.get(self.random.usize(..6)).map(|name| name.to_string()));
            self.shapes.insert(if namespaces.is_empty() { "a bundle" } else { "a narrowed bundle" });
            bundled = Vec::from_iter(self.bundle(&bundled, &namespaces));
        }
        self.paths.extend(bundled);
    }

    /// Under `complete`, each topic's policies must have been true while the sources were taken, and not before whole
    /// bookies were.
    pub fn mixed(&mut self, moment: usize) -> Result<(), Fault> {
        let mut bookies_taken = self.take_bookies(moment);
        let sources = self.random.u8(1..10);
        if matches!(sources, 1..=6) {
            self.take_zookeeper(moment);
        }
        if matches!(sources, 5..=7) {
            self.take_stats(moment);
        }
        if sources >= 8 {
            self.take_ledger_list(moment, bookies_taken.is_some());
        }
        if self.random.u8(..4) == 0 {
            self.bundle_some();
            let has_partial_list = sources >= 8 && !self.shapes.contains("a list");
            if has_partial_list && self.shapes.contains("a narrowed bundle") {
                // As in `take_ledger_list`: only whole bookies can show such a list to be partial.
                return Ok(());
            }
            // What a bundle leaves out by its own metadata, or by its selection, is as good as a missing bookie.
            bookies_taken = bookies_taken.filter(|_| !self.shapes.contains("a narrowed bundle"));
        }
        let salvage = self.random.bool();
        let reading = self.read(|inputs| inputs.salvage = salvage);
        let (first, last) = (*self.moments.iter().min().unwrap(), *self.moments.iter().max().unwrap());
        for name in proven(&reading) {
            self.judge(name, &reading, first..=last, bookies_taken)?;
        }
        Ok(())
    }

    fn judge(
        &self,
        name: &str,
        reading: &Reading,
        taken: RangeInclusive<usize>,
        bookies_taken: Option<usize>,
    ) -> Result<(), Fault> {
        let moments = &self.copier.cluster.moments;
        // The bookies' files do not show that a log was deleted after the metadata was taken.
        let life = |moment: usize| {
            let State { namespaces, ledgers, .. } = &moments[moment];
            let has_a_ledger = |partition: &&Partition| partition.ledgers.iter().any(|id| ledgers.contains_key(id));
            namespaces
                .get(name)
                .map(|own| (own.born, own.is_declared, own.partitions.iter().filter(has_a_ledger).count()))
        };
        let same_life = |later: &usize| {
            (*taken.start()..=*later).all(|moment| life(moment) == life(*later) || life(moment).is_none())
        };
        let states = &moments[bookies_taken.filter(same_life).unwrap_or(*taken.start())..=*taken.end()];
        let mut truths: Vec<_> = states.iter().map(|state| state.policies(name)).collect();
        truths.extend(
            states
                .iter()
                .any(|state| state.namespaces.get(name).is_some_and(|own| !own.is_declared))
                .then(Policies::new),
        );
        let got = reading.policies(name);
        let mut topics = truths.iter().chain([&got]).flat_map(Policies::keys);
        match topics.find(|topic| truths.iter().all(|truth| truth.get(*topic) != got.get(*topic))) {
            Some(topic) => Err(self.fault("wrong", format!("{topic} is {:?}; {}", got.get(topic), reading.summary()))),
            None => Ok(()),
        }
    }
}

/// The namespaces whose policies a reading claims to have, which for a whole cluster includes those that it lacks.
fn proven(reading: &Reading) -> Vec<&'static str> {
    let covers_cluster = reading.report["covers"] == "cluster" && reading.report["verdict"] == "complete";
    let is_proven = |name: &&str| match reading.namespaces().find(|(own, _)| own == name) {
        Some((_, own)) => own["verdict"] == "complete",
        None => covers_cluster,
    };
    NAMESPACES.into_iter().filter(is_proven).filter(|_| reading.rows.is_some()).collect()
}
