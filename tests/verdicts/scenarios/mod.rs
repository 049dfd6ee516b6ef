//! One made-up cluster for each way in which inputs can mislead, with the verdict, the doubt and the policies.

mod bundles;
mod ends;
mod ledger_lists;
mod lost_ledgers;
mod partitions;
mod past;
mod selecting;
mod timing;
mod trees;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::{Cluster, Policies, ledger_path};
use crate::copies::Copier;
use crate::reading::{Reading, export, read};
use crate::support::synthetic::pulsar_entry;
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
