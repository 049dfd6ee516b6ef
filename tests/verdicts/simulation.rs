//! Plays random histories. No verdict may be wrong, and none may differ from the record in `histories.txt`.
//!
//! The record has the first 600 seeds, and later ones with a turn that only one in thousands has, such as a stray
//! partition that outlives its namespace. `LEDGERLIFT_HISTORIES=N` plays that many in their place, from
//! `LEDGERLIFT_FIRST_HISTORY`. `LEDGERLIFT_RECORD=FILE` writes what was played as a new record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use fastrand::Rng;

use crate::cluster::Cluster;
use crate::trial::{Fault, NAMESPACES, Trial};

const RECORD: &str = include_str!("histories.txt");

fn play(seed: u64) -> Cluster {
    let mut random = Rng::with_seed(seed);
    let (bookies, quorums) =
        [(1, [1, 1, 1]), (2, [1, 1, 1]), (3, [2, 2, 2]), (3, [3, 2, 2]), (3, [3, 3, 2])][random.usize(..5)];
    let (ensembles, chroot) = ([1, 1, 3][random.usize(..3)], ["", "", "/pulsar/east"][random.usize(..3)]);
    let mut cluster = Cluster::new(seed, bookies, quorums, ensembles, chroot);
    let (journals_data, directories) = (random.u8(..12) > 0, random.usize(1..=2));
    for bookie in &mut cluster.bookies {
        (bookie.journals_data, bookie.ledger_directories) = (journals_data, directories);
    }
    for step in 1..random.i32(15..70) {
        cluster.now.time += [0, 20, 3000][random.usize(..3)];
        let name = NAMESPACES[random.usize(..3).min(random.usize(..3))];
        match cluster.now.namespaces.get(name).map(|own| (own.is_declared, own.partitions.len())) {
            None | Some((false, 0)) => cluster.create_namespace(name, [0, 0, 2, 3][random.usize(..4)]),
            Some((false, _)) => {}
            Some((true, partitions)) => act(&mut cluster, (name, random.usize(..partitions)), step, &mut random),
        }
    }
    cluster
}

fn act(cluster: &mut Cluster, log @ (name, _): (&str, usize), step: i32, random: &mut Rng) {
    let (topic, ensemble) = (format!("t{}", random.u8(..6)), random.usize(..cluster.ensembles.len()));
    match random.u8(..100) {
        0..32 => cluster.publish(name, &topic, Some(step)),
        32..42 => cluster.publish(name, &topic, None),
        42..50 => cluster.roll_over(log),
        50..54 => cluster.reload(log),
        54..66 => {
            cluster.compact(log, None);
            if random.bool() {
                cluster.trim(log);
            }
        }
        66..68 => drop(cluster.write_compacted(log, None)),
        68..73 => cluster.trim(log),
        73..83 => cluster.checkpoint(random.usize(..cluster.bookies.len()), random.bool()),
        83..87 => cluster.elect(ensemble),
        87..90 => cluster.snapshot(ensemble),
        90..92 => drop(cluster.other_topic(&format!("{name}/traffic{step}"), &[b"other traffic".to_vec()])),
        92 => drop(cluster.other_topic(&format!("{}/__change_events", name.replace('/', "/global/")), &[])),
        93 if !cluster.namespace(name).is_partitioned => {
            cluster.other_topic(&format!("{name}/__change_events-partition-7"), &[]);
        }
        94..96 => cluster.split_ensemble(),
        96..99 => {
            cluster.delete_log(name, random.bool());
            cluster.delete_namespace(name);
        }
        99 => cluster.delete_namespace(name),
        _ => {}
    }
}

/// Gives the history's line in a record, and its faults.
fn try_history(seed: u64) -> (String, Vec<Fault>) {
    let (cluster, mut random) = (play(seed), Rng::with_seed(!seed));
    let moment = |random: &mut Rng| random.usize(cluster.moment() / 3..=cluster.moment());
    let mut first = Trial::new(&cluster, &mut random);
    let of_first = first.mixed(moment(&mut random));
    let moment = moment(&mut random);
    let mut second = Trial::new(&cluster, &mut random);
    let is_whole = cluster.bookies[0].journals_data && !cluster.moments[moment].is_unsettled;
    let of_second = match random.u8(..4) {
        0 | 1 if is_whole => second.whole(moment),
        2 if is_whole => second.past(moment),
        _ => second.mixed(moment),
    };
    let faults = [of_first, of_second].into_iter().filter_map(Result::err).collect();
    (format!("{seed} {} | {}", first.outline, second.outline), faults)
}

#[test]
fn complete_is_never_wrong_and_whole_inputs_earn_it() {
    let setting = |name: &str| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = setting("LEDGERLIFT_FIRST_HISTORY").unwrap_or(0);
    let histories: Vec<(u64, Option<&str>)> = match setting("LEDGERLIFT_HISTORIES") {
        Some(count) => (first..first + count).map(|seed| (seed, None)).collect(),
        None => RECORD.lines().map(|line| (line.split(' ').next().unwrap().parse().unwrap(), Some(line))).collect(),
    };
    assert!(!histories.is_empty());
    let mut new_record = std::env::var_os("LEDGERLIFT_RECORD").map(|path| File::create(path).unwrap());
    let mut faults = BTreeMap::<String, Vec<String>>::new();
    for (seed, recorded) in &histories {
        let (line, mut found) = try_history(*seed);
        if let Some(file) = &mut new_record {
            writeln!(file, "{line}").unwrap();
        } else if let Some(recorded) = recorded.filter(|recorded| *recorded != line) {
            found.push(("not as recorded".into(), format!("{line}, for {recorded}")));
        }
        for (kind, details) in found {
            faults.entry(kind).or_default().push(format!("history {seed}, {details}"));
        }
    }
    let lines: Vec<_> = faults
        .iter()
        .map(|(kind, all)| format!("{} x {kind}\n    {}", all.len(), all[..all.len().min(5)].join("\n    ")))
        .collect();
    assert!(lines.is_empty(), "in {} histories:\n{}", histories.len(), lines.join("\n"));
}
