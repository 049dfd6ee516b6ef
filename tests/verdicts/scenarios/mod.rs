//! One made-up cluster for each way in which inputs can mislead, with the verdict, the doubt and the policies.

mod bundles;
mod cursors;
mod deletions;
mod ends;
mod foreign_ledgers;
mod ledger_lists;
mod long_ledgers;
mod lost_ledgers;
mod partitions;
mod past;
mod policy_nodes;
mod schemas;
mod selecting;
mod stats;
mod timing;
mod trees;
mod without_metadata;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::{Cluster, Partition, Policies, ledger_path};
use crate::copies::Copier;
use crate::reading::{Reading, export, read};
use crate::support::synthetic::{pulsar_entry, record};
use crate::support::{files, run};
use crate::wire;

const ORDERS: &str = "acme/orders";
const IOT: &str = "globex/iot";
const LOG: (&str, usize) = (ORDERS, 0);

/// One bookie, and two namespaces with two topics each. `ORDERS` has that many partitions.
fn cluster(ensembles: usize, partitions: usize) -> Cluster {
    let mut cluster = Cluster::new(1, 1, [1, 1, 1], ensembles, "");
    for (name, partitions) in [(IOT, 0), (ORDERS, partitions)] {
        cluster.create_namespace(name, partitions);
        cluster.publish(name, "t0", Some(1));
        cluster.publish(name, "t1", Some(2));
        pause(&mut cluster);
    }
    cluster
}

/// Longer than clocks may be apart.
fn pause(cluster: &mut Cluster) {
    cluster.now.time += 5000;
}

fn ttls(namespace: &str, pairs: &[(&str, i32)]) -> Policies {
    pairs.iter().map(|(local, ttl)| (format!("persistent://{namespace}/{local}"), *ttl)).collect()
}

fn plain(paths: &[PathBuf]) -> Reading {
    read(paths, |_| {})
}

fn recovering(paths: &[PathBuf]) -> Reading {
    read(paths, |inputs| inputs.recover_lost = true)
}

#[track_caller]
fn assert_complete(reading: &Reading, namespace: &str, policies: &Policies) {
    assert_eq!(reading.namespace(namespace)["verdict"], "complete", "{}", reading.summary());
    assert_eq!(&reading.policies(namespace), policies);
}

/// Both namespaces are `complete`, with the cluster's present policies.
#[track_caller]
fn assert_all_true(reading: &Reading, cluster: &Cluster, covers: &str) {
    [ORDERS, IOT].into_iter().for_each(|name| assert_complete(reading, name, &cluster.now.policies(name)));
    assert_eq!([&reading.report["covers"], &reading.report["doubt_kinds"]], [&json!(covers), &json!([])]);
}

#[track_caller]
fn assert_doubt(reading: &Reading, namespace: &str, kind: &str, words: &str) {
    let own = reading.namespace(namespace);
    assert_eq!([&own["verdict"], &own["doubt_kinds"]], [&json!("unproven"), &json!([kind])], "{}", reading.summary());
    assert!(own["doubts"][0].as_str().unwrap().contains(words), "{}", reading.summary());
    assert!(reading.report["doubt_kinds"].as_array().unwrap().contains(&json!(kind)));
}

#[track_caller]
fn assert_gap(reading: &Reading, namespace: &str, kind: &str, ledger: i64) {
    let own = reading.namespace(namespace);
    let found = json!([own["verdict"], own["gaps"][0]["kind"], own["gaps"][0]["ledger"]]);
    assert_eq!(found, json!(["incomplete", kind, ledger]), "{}", reading.summary());
}

fn names(reading: &Reading) -> Vec<&str> {
    reading.namespaces().map(|(name, _)| name).collect()
}

/// The bookies and every ensemble, as they are now.
fn by_files(cluster: &Cluster) -> Reading {
    plain(&Copier::new(cluster).files(cluster.moment()))
}

/// The bookies as they are now, and the stats of that moment.
fn by_stats(cluster: &Cluster, taken: usize) -> Reading {
    let copier = Copier::new(cluster);
    plain(&[copier.bookies(cluster.moment()), copier.all_stats(taken)].concat())
}

/// As [`by_files`], from a bookie that proves nothing by what it lacks.
fn by_files_without_a_cookie(cluster: &Cluster) -> Reading {
    let copier = Copier::new(cluster);
    let paths = copier.files(cluster.moment());
    fs::remove_file(paths[0].join("ledgers0/current/VERSION")).unwrap();
    plain(&paths)
}

/// An event that sets a TTL in `namespace`.
fn event(cluster: &Cluster, namespace: &str, local: &str, ttl: i32) -> Vec<u8> {
    let topic = format!("persistent://{namespace}/{local}");
    pulsar_entry(&topic, &wire::update(&topic, ttl), cluster.now.time)
}

/// Another record follows it, since the last of a journal would pass for one that was never acknowledged.
fn damage_last_record(cluster: &mut Cluster) {
    cluster.bookies[0].damage_last_record();
    cluster.other_topic("acme/orders/traffic", &[b"other traffic".to_vec()]);
}

/// Deletes one partition of `ORDERS`, or its plain log, and leaves the rest of the namespace.
fn delete_partition(cluster: &mut Cluster, index: usize) {
    let Partition { name, ledgers, cursor_ledger, .. } = cluster.partition((ORDERS, index)).clone();
    let node = format!("/managed-ledgers/acme/orders/persistent/{}", name.rsplit('/').next().unwrap());
    ledgers.into_iter().chain(cursor_ledger).for_each(|ledger| cluster.delete_ledger(ledger));
    cluster.partition((ORDERS, index)).policies.clear();
    cluster.delete(&format!("{node}/__compaction"));
    cluster.delete(&node);
}

fn fate(reading: &Reading, ledger: i64) -> Value {
    let mut accounts = reading.report["ledger_accounts"].as_array().unwrap().iter();
    accounts.find(|account| account["ledger"] == ledger).map_or(Value::Null, |account| account["fate"].clone())
}

fn last_ledger(cluster: &mut Cluster) -> i64 {
    *cluster.partition(LOG).ledgers.last().unwrap()
}

/// The second of three data ledgers, which sets `t0` anew and `t2` first.
fn with_middle_ledger(cluster: &mut Cluster) -> i64 {
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", Some(7));
    cluster.publish(ORDERS, "t2", Some(8));
    let middle = last_ledger(cluster);
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t1", Some(9));
    middle
}
