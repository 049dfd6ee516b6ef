//! One made-up cluster for each way in which inputs can mislead, with the verdict, the doubt and the policies.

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

#[test]
fn every_ledger_of_events_has_a_fate() {
    let mut cluster = cluster(1, 0);
    cluster.create_namespace("acme/gone", 0);
    cluster.publish("acme/gone", "t", Some(1));
    let (deleted, other, trimmed) = (
        cluster.partition(("acme/gone", 0)).ledgers[0],
        cluster.partition((IOT, 0)).ledgers[0],
        last_ledger(&mut cluster),
    );
    cluster.delete_log("acme/gone", false);
    cluster.delete_namespace("acme/gone");
    cluster.compact(LOG, None);
    let superseded = cluster.partition(LOG).compacted.unwrap();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t2", Some(3));
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    cluster.publish(ORDERS, "t3", Some(4));
    let (unused, _) = cluster.write_compacted(LOG, None).unwrap();
    let (compacted, open) = (cluster.partition(LOG).compacted.unwrap(), last_ledger(&mut cluster));

    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    let reading = read(&paths, |inputs| inputs.all_ledgers = true);
    assert_all_true(&reading, &cluster, "cluster");
    let fates = [deleted, trimmed, superseded, compacted, open, unused].map(|ledger| fate(&reading, ledger));
    assert_eq!(fates, ["deleted", "compacted", "compacted", "counted", "counted", "unused"]);
    assert_eq!(reading.report["ledger_accounts"].as_array().unwrap().len(), 7);
    assert_eq!(fate(&plain(&paths), deleted), Value::Null, "it is passed over by its id");
    run("inspect --ledgers", &paths).exits(0).says("taken in by compaction").says("covers the whole cluster");

    let alone = read(&paths[..1], |inputs| inputs.excluded_namespaces = vec!["globex/*".into()]);
    assert_doubt(&alone, ORDERS, "no-metadata", "Add ZooKeeper's data directory");
    assert_eq!(
        [fate(&alone, other), fate(&alone, open), alone.report["covers"].clone()],
        ["left-out", "unaccounted", "namespaces"]
    );
}

#[test]
fn globs_select_and_exclude_namespaces() {
    let cluster = cluster(1, 0);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    for (flags, selected) in [("--namespace acme/*", ORDERS), ("--namespace * --exclude-namespace ?cme/orders", IOT)] {
        let report = run(&format!("inspect --json {flags}"), &paths).exits(0).json();
        let names: Vec<_> = report["namespaces"].as_array().unwrap().iter().map(|own| &own["namespace"]).collect();
        assert_eq!((names, &report["covers"]), (vec![&json!(selected)], &json!("namespaces")));
    }
    run("inspect --namespace initech/*", &paths).exits(1).says("no namespace initech/*");
    run("inspect --exclude-namespace acme", &paths).exits(2).says("TENANT/NAMESPACE");
}

#[test]
fn stale_trees_in_other_ensembles_drop_nothing_and_revive_nothing() {
    let mut cluster = cluster(1, 0);
    cluster.split_ensemble();
    cluster.delete_log(ORDERS, true);
    cluster.delete_namespace(ORDERS);
    pause(&mut cluster);
    cluster.create_namespace(ORDERS, 2);
    cluster.create_namespace("acme/new", 0);
    cluster.publish(ORDERS, "t5", Some(5));
    cluster.publish("acme/new", "t6", Some(6));
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    let reading = plain(&paths);
    assert_all_true(&reading, &cluster, "cluster");
    assert_complete(&reading, "acme/new", &ttls("acme/new", &[("t6", 6)]));

    let [bookie, local, configuration, ledgers] = &paths[..] else { panic!() };
    let without_configuration = plain(&[bookie, local, ledgers].map(Clone::clone));
    assert_doubt(&without_configuration, "acme/new", "may-be-deleted", "Add the configuration store's");
    assert_eq!(without_configuration.policies("acme/new"), ttls("acme/new", &[("t6", 6)]));
    let without_local = plain(&[bookie, configuration, ledgers].map(Clone::clone));
    assert_doubt(&without_local, "acme/new", "may-be-deleted", "a list of topics");
    assert_eq!(without_local.policies("acme/new"), ttls("acme/new", &[("t6", 6)]));
}

#[test]
fn a_tree_that_no_bookie_uses_is_ignored_and_another_clusters_is_refused() {
    let mut cluster = cluster(3, 0);
    let clock = cluster.clock();
    cluster.ensembles[0].put(clock, "/ledgers/INSTANCEID", b"unused");
    cluster.tick();
    let copier = Copier::new(&cluster);
    let reading = plain(&copier.files(cluster.moment()));
    assert_all_true(&reading, &cluster, "cluster");
    assert!(reading.report["notes"][0].as_str().unwrap().contains("another BookKeeper cluster's"));

    let mut other = self::cluster(1, 0);
    other.put("/ledgers/INSTANCEID", b"another");
    let other_copier = Copier::new(&other);
    let mixed = [copier.files(cluster.moment()), other_copier.ensembles(other.moment())].concat();
    assert!(plain(&mixed).error.contains("different clusters"));
}

#[test]
fn trees_under_different_chroots_of_one_ensemble_are_one_cluster() {
    let mut cluster = Cluster::new(1, 1, [1, 1, 1], 1, "/east");
    let clock = cluster.clock();
    for path in
        ["/managed-ledgers/acme/orders/persistent/__change_events", "/admin/policies/acme/other", "/ledgers/INSTANCEID"]
    {
        cluster.ensembles[0].put(clock, &format!("/eastern{path}"), b"");
    }
    for name in [ORDERS, IOT] {
        cluster.create_namespace(name, 0);
        cluster.publish(name, "t", Some(1));
    }
    let copier = Copier::new(&cluster);
    assert_all_true(&plain(&copier.files(cluster.moment())), &cluster, "cluster");
    assert!(
        plain(&copier.ensembles(cluster.moment())).error.contains("several Pulsar clusters (under /east/, /eastern/)")
    );
}

#[test]
fn a_log_that_a_deleted_namespace_left_behind_is_named_and_left_out() {
    for (ensembles, snapshot) in [(1, false), (1, true), (3, false)] {
        let mut cluster = cluster(ensembles, 0);
        cluster.delete_namespace(ORDERS);
        if snapshot {
            cluster.snapshot(0);
        }
        let copier = Copier::new(&cluster);
        let reading = plain(&copier.files(cluster.moment()));
        assert_eq!((reading.namespaces().count(), &reading.report["verdict"]), (1, &json!("complete")));
        assert!(reading.report["notes"][0].as_str().unwrap().contains("acme/orders was deleted"));
    }
}

#[test]
fn a_zookeeper_log_cut_or_lost_before_an_election_is_noticed() {
    let mut cluster = cluster(1, 0);
    cluster.snapshot(0);
    cluster.roll_over(LOG);
    cluster.elect(0);
    cluster.roll_over((IOT, 0));
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_all_true(&plain(&paths), &cluster, "cluster");

    let is_before = |file: &PathBuf| file.file_stem().unwrap() == "log" && file.extension().unwrap().len() < 9;
    let before = files(&paths[1]).into_iter().find(is_before).unwrap();
    fs::write(&before, &fs::read(&before).unwrap()[..200]).unwrap();
    assert_doubt(&plain(&paths), ORDERS, "partial-metadata", "was cut short");
    fs::remove_file(before).unwrap();
    let reading = plain(&paths);
    assert_doubt(&reading, ORDERS, "partial-metadata", "builds on ZooKeeper transactions that are in no earlier file");
    assert_eq!(reading.report["covers"], "namespaces");
    assert_all_true(&plain(&[paths, copier.ensembles(cluster.moment())].concat()), &cluster, "cluster");
}

#[test]
fn zookeeper_copied_at_any_step_of_a_rollover_misses_no_event() {
    let mut cluster = cluster(1, 0);
    let start = cluster.moment();
    cluster.roll_over(LOG);
    let listed = cluster.moment();
    cluster.publish(ORDERS, "t0", Some(9));
    let copier = Copier::new(&cluster);
    for moment in start..listed {
        let reading = plain(&[copier.bookie(0, cluster.moment()), copier.ensemble(0, moment)]);
        assert_doubt(&reading, ORDERS, "unaccounted-ledger", "older than the data");
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
        if moment <= start + 1 {
            assert_doubt(&reading, IOT, "stale-metadata", "ZooKeeper's files are older than the data");
            assert_eq!(reading.report["covers"], "namespaces");
        }
    }
}

#[test]
fn a_compaction_between_the_copies_is_named_and_salvaged_from_the_older_ledgers() {
    for (compacted_before, closes_cursor) in [(false, false), (true, false), (true, true), (false, true)] {
        let mut cluster = cluster(1, 0);
        if compacted_before {
            cluster.compact(LOG, None);
        }
        cluster.publish(ORDERS, "t2", Some(3));
        cluster.roll_over(LOG);
        let copied = cluster.moment();
        cluster.compact(LOG, None);
        cluster.trim(LOG);
        if closes_cursor {
            cluster.reload(LOG);
        }
        let copier = Copier::new(&cluster);
        for metadata in [copier.ensembles(cluster.moment()), copier.all_stats(cluster.moment())] {
            let paths = [copier.bookies(copied), metadata].concat();
            run("cat", &paths).exits(1).says("a compaction").says("Copy the bookies again");
            let salvaged = read(&paths, |inputs| inputs.salvage = true);
            assert_eq!(salvaged.namespace(ORDERS)["verdict"], "incomplete");
            assert_eq!(salvaged.policies(ORDERS), cluster.now.policies(ORDERS));
            assert_complete(&salvaged, IOT, &cluster.now.policies(IOT));
        }
    }
}

#[test]
fn a_compaction_whose_cursor_entry_alone_is_too_late_is_followed() {
    for compacted_before in [false, true] {
        let mut cluster = cluster(1, 0);
        let mark = cluster.partition(LOG).mark;
        cluster.move_cursor(LOG, mark, None);
        if compacted_before {
            cluster.compact(LOG, None);
        }
        cluster.publish(ORDERS, "t0", None);
        cluster.roll_over(LOG);
        let (ledger, horizon) = cluster.write_compacted(LOG, None).unwrap();
        let (copied, old) = (cluster.moment(), cluster.partition(LOG).compacted);
        cluster.move_cursor(LOG, horizon, Some(ledger));
        old.into_iter().for_each(|old| cluster.delete_ledger(old));
        cluster.trim(LOG);
        let copier = Copier::new(&cluster);
        assert_all_true(&plain(&[copier.bookie(0, copied), copier.ensemble(0, cluster.moment())]), &cluster, "cluster");
    }
}

#[test]
fn bookies_that_journal_no_data_prove_no_end() {
    let mut cluster = cluster(1, 0);
    cluster.checkpoint(0, false);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.bookies[0].journals_data = false;
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_doubt(&plain(&paths), ORDERS, "unknown-end", "journalWriteData=false");
    let bundle = export(&paths, &[], &copier.fresh("bundle")).unwrap();
    assert_doubt(&plain(&[bundle]), ORDERS, "unknown-end", "unload the namespace");
}

#[test]
fn ledger_directories_that_share_log_numbers_are_whole_only_together() {
    let mut cluster = cluster(1, 0);
    cluster.bookies[0].ledger_directories = 2;
    for ttl in 3..6 {
        cluster.publish(ORDERS, "t0", Some(ttl));
        cluster.checkpoint(0, false);
    }
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_all_true(&plain(&paths), &cluster, "cluster");
    fs::remove_file(paths[0].join("ledgers0/current/2.log")).unwrap();
    assert_doubt(&plain(&paths), ORDERS, "unknown-end", "lacks its newest entry log, 2.log");
}

#[test]
fn bookies_that_are_older_than_a_log_do_not_prove_it_empty() {
    let mut cluster = cluster(1, 0);
    let copied = cluster.moment();
    cluster.create_namespace("acme/new", 0);
    cluster.publish("acme/new", "t", Some(1));
    let copier = Copier::new(&cluster);
    let reading = plain(&[copier.bookie(0, copied), copier.ensemble(0, cluster.moment())]);
    assert_doubt(&reading, "acme/new", "unknown-end", "lacks schema ledger");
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

#[test]
fn a_listed_ledger_that_compaction_skipped_is_a_doubt_and_can_be_recovered() {
    for is_lost in [true, false] {
        let mut cluster = cluster(1, 0);
        let skipped = with_middle_ledger(&mut cluster);
        if is_lost {
            cluster.delete_ledger(skipped);
        }
        cluster.compact(LOG, Some(skipped));
        let copier = Copier::new(&cluster);
        for metadata in [copier.ensembles(cluster.moment()), copier.all_stats(cluster.moment())] {
            let paths = [copier.bookies(cluster.moment()), metadata].concat();
            let reading = plain(&paths);
            assert_doubt(
                &reading,
                ORDERS,
                "skipped-ledger",
                &format!("skipped ledger {skipped}: compaction has passed it, and lacks its last word on 2 of"),
            );
            assert_eq!(
                (reading.policies(ORDERS), fate(&reading, skipped)),
                (ttls(ORDERS, &[("t0", 1), ("t1", 9)]), json!("skipped"))
            );
            let recovered = recovering(&paths);
            assert_complete(&recovered, ORDERS, &cluster.now.policies(ORDERS));
            assert_eq!(recovered.namespace(ORDERS)["recovered"][1]["confidence"], "certain");
            run("check --to 2.8", &paths).exits(0).says("skipped-ledger");
        }
    }
}

#[test]
fn a_skipped_ledger_is_noticed_by_a_tombstone_and_when_it_is_the_last_that_was_passed() {
    let mut cluster = cluster(1, 0);
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", None);
    let skipped = last_ledger(&mut cluster);
    cluster.roll_over(LOG);
    cluster.compact(LOG, Some(skipped));
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_doubt(&plain(&paths), ORDERS, "skipped-ledger", "on 1 of");
    assert_complete(&recovering(&paths), ORDERS, &ttls(ORDERS, &[("t1", 2)]));

    let mut cluster = self::cluster(1, 0);
    let only = last_ledger(&mut cluster);
    cluster.roll_over(LOG);
    cluster.compact(LOG, Some(only));
    assert_doubt(&plain(&Copier::new(&cluster).files(cluster.moment())), ORDERS, "skipped-ledger", "on 2 of");
}

#[test]
fn a_skipped_ledger_that_was_then_trimmed_is_recovered_into_a_state_and_a_history() {
    let mut cluster = cluster(1, 0);
    let skipped = with_middle_ledger(&mut cluster);
    cluster.publish(ORDERS, "t1", None);
    cluster.compact(LOG, Some(skipped));
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_complete(&recovering(&paths), ORDERS, &ttls(ORDERS, &[("t0", 7), ("t2", 8)]));
    let history = copier.fresh("history");
    run("convert --history --recover-lost -o", &[vec![history.clone()], paths].concat()).exits(0);
    assert_eq!(plain(&[history]).policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn a_lost_ledger_before_the_horizon_is_a_doubt_only_if_it_cannot_be_checked() {
    let mut cluster = cluster(1, 0);
    let lost = with_middle_ledger(&mut cluster);
    cluster.compact(LOG, None);
    cluster.delete_ledger(lost);
    assert_all_true(&plain(&Copier::new(&cluster).files(cluster.moment())), &cluster, "cluster");
    cluster.checkpoint(0, true);
    let reading = plain(&Copier::new(&cluster).files(cluster.moment()));
    assert_doubt(&reading, ORDERS, "skipped-ledger", &format!("lists ledger {lost}, which BookKeeper no longer has"));
}

#[test]
fn a_lost_ledger_that_counts_is_read_from_the_files_and_named() {
    let mut cluster = cluster(1, 0);
    let lost = with_middle_ledger(&mut cluster);
    cluster.delete_ledger(lost);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_all_true(&plain(&paths), &cluster, "cluster");
    run("inspect", &paths).exits(0).says(&format!("needs ledger {lost}, which BookKeeper no longer has"));
    run("check --to 2.8", &paths).exits(3).says("lost-ledger");
}

#[test]
fn a_log_whose_last_ledger_is_gone_may_have_been_deleted() {
    let mut cluster = cluster(1, 0);
    let (last, taken) = (last_ledger(&mut cluster), cluster.moment());
    cluster.roll_over((IOT, 0));
    cluster.delete_ledger(last);
    let copier = Copier::new(&cluster);
    let stats = copier.save_stats(ORDERS, &copier.stats(ORDERS, None, taken).unwrap());
    let reading = plain(&[copier.files(cluster.moment()), vec![stats]].concat());
    assert_doubt(&reading, ORDERS, "may-be-deleted", &format!("ends in ledger {last}, which BookKeeper no longer has"));
}

#[test]
fn a_lost_compacted_ledger_is_a_gap_unless_the_files_still_have_it() {
    let mut cluster = cluster(1, 0);
    let mark = cluster.partition(LOG).mark;
    cluster.move_cursor(LOG, mark, None);
    cluster.roll_over(LOG);
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let lost = cluster.partition(LOG).compacted.unwrap();
    cluster.delete_ledger(lost);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    run("cat", &paths).exits(1).says(&format!("ledger {lost}: the compaction cursor names this compacted ledger"));
    assert_complete(&read(&paths, |inputs| inputs.salvage = true), ORDERS, &cluster.now.policies(ORDERS));
}

#[test]
fn brokers_read_the_declared_partitions_and_events_beside_them_are_a_doubt() {
    let mut cluster = cluster(1, 0);
    let (plain_ledger, policies) = (last_ledger(&mut cluster), cluster.now.policies(ORDERS));
    cluster.other_topic("acme/orders/__change_events-partition-0", &[]);
    assert_all_true(&plain(&Copier::new(&cluster).files(cluster.moment())), &cluster, "cluster");

    cluster.declare_partitions(ORDERS, 2);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    let reading = plain(&paths);
    assert_doubt(
        &reading,
        ORDERS,
        "stray-ledger",
        &format!("persistent://acme/orders/__change_events has events, in ledger {plain_ledger}"),
    );
    assert_eq!((reading.policies(ORDERS), fate(&reading, plain_ledger)), (Policies::new(), json!("stray")));
    assert_complete(&recovering(&paths), ORDERS, &policies);
    run("check --to 2.8", &paths).exits(0).says("stray-ledger");
}

#[test]
fn the_only_log_is_read_although_the_declared_partitions_differ() {
    for (partitions, declared) in [(0, 2), (2, 0)] {
        let mut cluster = cluster(1, partitions);
        cluster.declare_partitions(ORDERS, declared);
        let reading = plain(&Copier::new(&cluster).files(cluster.moment()));
        assert_doubt(&reading, ORDERS, "unknown-partitions", &format!("declares {declared} partitions"));
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_share_keeps_the_events_before_a_foreign_message() {
    let mut cluster = cluster(1, 0);
    cluster.publish(IOT, "t0", Some(3));
    cluster.publish(ORDERS, "t0", Some(9));
    let ledger = last_ledger(&mut cluster);
    cluster.write(ledger, &pulsar_entry("no topic", b"", 0));
    cluster.tick();
    let copier = Copier::new(&cluster);
    let share = export(&copier.bookies(cluster.moment()), &[], &copier.fresh("bundle")).unwrap();
    assert_all_true(&plain(&[share, copier.ensemble(0, cluster.moment())]), &cluster, "cluster");
}

#[test]
fn a_partition_past_the_declared_count_is_stray() {
    let mut cluster = cluster(1, 2);
    let topic = "persistent://acme/orders/t9";
    cluster.other_topic("acme/orders/__change_events-partition-2", &[pulsar_entry(topic, &wire::update(topic, 9), 0)]);
    let reading = plain(&Copier::new(&cluster).files(cluster.moment()));
    assert_doubt(&reading, ORDERS, "stray-ledger", "__change_events-partition-2 has events");
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn without_the_configuration_logs_of_both_kinds_are_a_doubt() {
    let mut cluster = cluster(3, 0);
    let without_configuration = |cluster: &Cluster| {
        let copier = Copier::new(cluster);
        let mut paths = copier.files(cluster.moment());
        paths.remove(2);
        plain(&paths)
    };
    assert_all_true(&without_configuration(&cluster), &cluster, "cluster");
    cluster.other_topic("acme/orders/__change_events-partition-0", &[]);
    let reading = without_configuration(&cluster);
    assert_doubt(&reading, ORDERS, "unknown-partitions", "nothing says which brokers read");
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn an_old_style_namespace_is_not_the_one_that_its_events_name() {
    let mut cluster = cluster(1, 0);
    let topic = "persistent://acme/orders/t0";
    let ledger =
        cluster.other_topic("acme/global/orders/__change_events", &[pulsar_entry(topic, &wire::update(topic, 9), 0)]);
    let reading = plain(&Copier::new(&cluster).files(cluster.moment()));
    assert_all_true(&reading, &cluster, "cluster");
    assert_eq!(fate(&reading, ledger), "old-style");
    assert!(reading.report["notes"][0].as_str().unwrap().contains("old-style namespace acme/global/orders"));
}

#[test]
fn one_partitions_stats_do_not_pass_for_the_whole_log() {
    let mut cluster = cluster(1, 2);
    let copier = Copier::new(&cluster);
    let mut stats = copier.stats(ORDERS, Some(0), cluster.moment()).unwrap();
    let with = |copier: &Copier<'_>, stats: &Value| {
        let paths = [copier.bookie(0, copier.cluster.moment()), copier.save_stats(ORDERS, stats)];
        read(&paths, |inputs| inputs.namespaces = vec![ORDERS.into()])
    };
    let kinds = |reading: Reading| reading.namespace(ORDERS)["doubt_kinds"].clone();
    assert_eq!(kinds(with(&copier, &stats)), json!(["unknown-partitions", "unaccounted-ledger"]));
    stats["cursors"].as_object_mut().unwrap().retain(|name, _| name == "__compaction");
    assert_eq!(kinds(with(&copier, &stats))[0], "unknown-partitions");

    (0..20).for_each(|index| cluster.publish(ORDERS, &format!("more{index}"), Some(1)));
    let copier = Copier::new(&cluster);
    let mut stats = copier.stats(ORDERS, Some(0), cluster.moment()).unwrap();
    stats["cursors"].as_object_mut().unwrap().retain(|name, _| name == "__compaction");
    assert!(with(&copier, &stats).summary().contains("the stats leave out partition 1"));
    let beside_zookeeper = [copier.files(cluster.moment()), vec![copier.save_stats(ORDERS, &stats)]].concat();
    assert_all_true(&plain(&beside_zookeeper), &cluster, "cluster");
}

#[test]
fn stats_from_before_the_last_events_are_noticed() {
    let mut cluster = cluster(1, 0);
    let taken = cluster.moment();
    cluster.publish(ORDERS, "t0", None);
    let with_stats = |cluster: &Cluster| {
        let copier = Copier::new(cluster);
        plain(&[copier.bookies(cluster.moment()), copier.all_stats(taken)].concat())
    };
    assert_doubt(&with_stats(&cluster), ORDERS, "stale-metadata", "Take the stats again");
}

#[test]
fn a_topic_is_dropped_as_missing_only_by_a_current_list() {
    let dropping = |paths: &[PathBuf]| read(paths, |inputs| inputs.drop_missing_topics = true);
    for ensembles in [1, 3] {
        let mut cluster = cluster(ensembles, 0);
        let early = cluster.moment();
        cluster.put("/managed-ledgers/acme/orders/persistent/t0", b"");
        cluster.roll_over(LOG);
        let (copier, now) = (Copier::new(&cluster), cluster.moment());
        let current = dropping(&[copier.files(now), copier.all_stats(now)].concat());
        assert_complete(&current, ORDERS, &ttls(ORDERS, &[("t0", 1)]));
        assert_eq!(current.report["warnings"], json!([]));

        let stale = dropping(&[copier.bookies(now), copier.ensembles(early), copier.all_stats(now)].concat());
        assert_eq!(stale.policies(ORDERS), cluster.now.policies(ORDERS));
        let warning = stale.report["warnings"][0].as_str().unwrap();
        assert!(warning.contains("dropped nothing in acme/orders: ZooKeeper's list of its topics is older"));
    }

    let mut cluster = cluster(1, 0);
    let early = cluster.moment();
    cluster.put("/managed-ledgers/acme/orders/persistent/t0", b"");
    let ledger = cluster.create_ledger(Vec::new());
    cluster.write(ledger, b"a message of the new topic");
    cluster.tick();
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let stale = dropping(&[copier.bookies(now), copier.ensembles(early), copier.all_stats(now)].concat());
    assert_eq!(stale.policies(ORDERS), cluster.now.policies(ORDERS));

    let narrowed = export(&copier.files(now), &[IOT.into()], &copier.fresh("bundle")).unwrap();
    let unlisted = dropping(&[copier.bookies(now), vec![narrowed], copier.all_stats(now)].concat());
    assert_eq!([unlisted.policies(ORDERS), unlisted.policies(IOT)], [cluster.now.policies(ORDERS), Policies::new()]);
    assert!(unlisted.report["warnings"][0].as_str().unwrap().contains("acme/orders: no input has a whole list"));
}

#[test]
fn an_exclusion_of_nothing_or_of_everything_is_named() {
    let cluster = cluster(1, 0);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    run("inspect -q --exclude-namespace acme/ordres", &paths).exits(0).says("acme/ordres matches no namespace");
    run("inspect --exclude-namespace */*", &paths).exits(1).says("--exclude-namespace leaves out every namespace");
    let narrowed = read(&paths, |inputs| (inputs.excluded_namespaces, inputs.all_ledgers) = (vec![IOT.into()], true));
    let fates = narrowed.report["ledger_accounts"].as_array().unwrap().iter().map(|account| &account["fate"]);
    assert_eq!(Vec::from_iter(fates), ["left-out", "counted"]);
    assert_eq!(narrowed.report["warnings"], json!([]));
}

#[test]
fn a_list_of_ledgers_proves_only_what_it_has() {
    let mut cluster = cluster(1, 0);
    let middle = with_middle_ledger(&mut cluster);
    let ledgers = cluster.partition(LOG).ledgers.clone();
    let copier = Copier::new(&cluster);
    let bookie = copier.bookie(0, cluster.moment());
    let without = |left_out: &[i64]| {
        plain(&[
            bookie.clone(),
            copier.save_lines(&copier.ledger_list(cluster.moment(), |id, _| !left_out.contains(&id))),
        ])
    };
    assert_all_true(&without(&[]), &cluster, "namespaces");
    for left_out in [&ledgers[..1], &[middle], &ledgers[2..], &ledgers] {
        let reading = without(left_out);
        assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!(" {}", left_out[0]));
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_part_of_a_list_does_not_say_how_many_partitions_there_are() {
    let mut cluster = cluster(1, 2);
    (2..6).for_each(|index| cluster.publish(ORDERS, &format!("t{index}"), Some(1)));
    let quiet = cluster.partition((ORDERS, 1)).ledgers[0];
    cluster.roll_over(LOG);
    (0..6).for_each(|index| cluster.publish(ORDERS, &format!("t{index}"), Some(2)));
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let lines = copier.ledger_list(cluster.moment(), |id, _| id != quiet);
    let reading = plain(&[copier.bookie(0, cluster.moment()), copier.save_lines(&lines[1..])]);
    assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!(" {quiet}"));
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn a_listing_that_is_trimmed_past_the_known_compaction_is_later_than_the_rest() {
    let mut cluster = cluster(3, 0);
    let trimmed = last_ledger(&mut cluster);
    cluster.roll_over(LOG);
    let mark = cluster.partition(LOG).mark;
    cluster.move_cursor(LOG, mark, None);
    let copied = cluster.moment();
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let mut paths = copier.files(copied);
    paths[1] = copier.ensemble(0, cluster.moment());
    let reading = plain(&paths);
    assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!("ledger {trimmed}"));
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn a_list_without_its_ends_needs_every_bookie_that_it_names() {
    let mut cluster = Cluster::new(1, 3, [2, 2, 2], 1, "");
    for name in [ORDERS, IOT] {
        cluster.create_namespace(name, 0);
        cluster.publish(name, "t", Some(1));
    }
    let copier = Copier::new(&cluster);
    let (bookies, lines) = (copier.bookies(cluster.moment()), copier.ledger_list(cluster.moment(), |_, _| true));
    let with = |bookies: &[PathBuf], lines: &[String]| plain(&[bookies, &[copier.save_lines(lines)]].concat());
    assert_all_true(&with(&bookies[1..], &lines), &cluster, "namespaces");
    let of_one_bookie =
        copier.ledger_list(cluster.moment(), |_, ledger| ledger.bookies.contains(&cluster.now.ledgers[&0].bookies[0]));
    assert_doubt(&with(&bookies[1..], &of_one_bookie), ORDERS, "partial-metadata", "may be only a part");
    for part in [&lines[1..], &lines[..lines.len() - 1], &[&lines[..], &lines].concat()] {
        assert_all_true(&with(&bookies, part), &cluster, "namespaces");
        assert_doubt(&with(&bookies[1..], part), ORDERS, "partial-metadata", "may be only a part");
    }
}

#[test]
fn a_compacted_ledger_that_an_earlier_log_left_behind_is_not_taken_on_its_tags() {
    let mut cluster = cluster(1, 0);
    cluster.compact(LOG, None);
    cluster.delete_log(ORDERS, true);
    cluster.create_log(ORDERS, 0);
    cluster.reload(LOG);
    cluster.checkpoint(0, true);
    let copier = Copier::new(&cluster);
    assert_all_true(&plain(&copier.files(cluster.moment())), &cluster, "cluster");
    let list = copier.save_lines(&copier.ledger_list(cluster.moment(), |_, _| true));
    assert_doubt(
        &plain(&[copier.bookie(0, cluster.moment()), list]),
        ORDERS,
        "may-be-deleted",
        "older than the log's schema",
    );
}

#[test]
fn a_deleted_log_is_recovered_and_an_earlier_namespace_is_not() {
    for is_created_again in [false, true] {
        let mut cluster = cluster(1, 0);
        let policies = cluster.now.policies(ORDERS);
        cluster.delete_log(ORDERS, false);
        if is_created_again {
            cluster.create_log(ORDERS, 0);
        }
        let recovered = recovering(&Copier::new(&cluster).files(cluster.moment()));
        assert_complete(&recovered, ORDERS, &policies);
        assert_eq!(recovered.namespace(ORDERS)["recovered"][0]["confidence"], "possible");

        cluster.delete_log(ORDERS, false);
        cluster.delete_namespace(ORDERS);
        cluster.create_namespace(ORDERS, 0);
        assert_complete(&recovering(&Copier::new(&cluster).files(cluster.moment())), ORDERS, &Policies::new());
    }
}

#[test]
fn a_narrowed_bundle_holds_nothing_of_other_namespaces_and_stays_narrow() {
    let mut cluster = cluster(3, 2);
    cluster.compact((IOT, 0), None);
    let copier = Copier::new(&cluster);
    let (bookies, moment) = (copier.bookies(cluster.moment()), cluster.moment());
    let list = copier.save_lines(&copier.ledger_list(moment, |_, _| true));
    for metadata in [copier.ensembles(moment), copier.all_stats(moment), vec![list]] {
        let paths = [&bookies[..], &metadata].concat();
        let [orders, iot] = [ORDERS, IOT].map(|name| export(&paths, &[name.into()], &copier.fresh("bundle")).unwrap());
        let again = export(std::slice::from_ref(&orders), &[], &copier.fresh("bundle")).unwrap();
        for bundle in [&orders, &again] {
            let bytes = fs::read(bundle).unwrap();
            // The manifest has the ledgers' tags as lists of numbers.
            for trace in ["globex", "CompactedTopicLedger", "103,108,111,98,101,120"] {
                assert_eq!(memchr::memmem::find(&bytes, trace.as_bytes()), None, "{trace} in {bundle:?}");
            }
        }
        assert_all_true(&plain(&[again.clone(), iot]), &cluster, "namespaces");
        let beside_zookeeper = plain(&[vec![again], copier.ensembles(moment)].concat());
        assert_eq!(beside_zookeeper.namespace(IOT)["verdict"], "incomplete");
        assert!(beside_zookeeper.summary().contains("was exported for other namespaces"));
    }
}

#[test]
fn narrowed_bundles_of_different_times_each_keep_their_verdict() {
    let mut cluster = cluster(1, 0);
    let earlier = cluster.moment();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", Some(9));
    let copier = Copier::new(&cluster);
    let bundle = |name: &str, moment| export(&copier.files(moment), &[name.into()], &copier.fresh("bundle")).unwrap();
    assert_all_true(&plain(&[bundle(IOT, earlier), bundle(ORDERS, cluster.moment())]), &cluster, "namespaces");
}

#[test]
fn a_past_time_is_complete_only_from_the_last_event_that_compaction_passed() {
    let mut cluster = cluster(1, 0);
    let before_deletion = cluster.now.time;
    pause(&mut cluster);
    let deleted = cluster.now.time;
    cluster.publish(ORDERS, "t1", None);
    cluster.roll_over(LOG);
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let at = |paths: &[PathBuf], time| read(paths, |inputs| inputs.as_of = Some(time));
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    assert_doubt(&at(&paths, before_deletion), ORDERS, "erased-history", "whole only from");
    assert_doubt(&at(&paths, deleted - 1), ORDERS, "erased-history", "whole only from");
    assert_all_true(&at(&paths, deleted), &cluster, "cluster");

    let state = copier.fresh("state");
    run("convert -o", &[vec![state.clone()], paths].concat()).exits(0);
    assert_doubt(&at(&[state], cluster.now.time), ORDERS, "erased-history", "has no past");

    cluster.checkpoint(0, true);
    let copier = Copier::new(&cluster);
    let (paths, by_stats) = (
        copier.files(cluster.moment()),
        [copier.bookies(cluster.moment()), copier.all_stats(cluster.moment())].concat(),
    );
    assert_doubt(&at(&paths, deleted), ORDERS, "erased-history", "whole only from");
    assert_all_true(&at(&paths, cluster.now.time), &cluster, "cluster");
    assert_doubt(&at(&by_stats, cluster.now.time), ORDERS, "erased-history", "nothing says when");
}

#[test]
fn a_past_time_is_not_complete_if_a_log_was_deleted_since() {
    for (is_created_again, is_collected, has_snapshot) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0))
    {
        let mut cluster = cluster(1, 0);
        let before = cluster.now.time;
        pause(&mut cluster);
        cluster.delete_log(ORDERS, false);
        if is_created_again {
            cluster.create_log(ORDERS, 0);
        }
        cluster.checkpoint(0, is_collected);
        if has_snapshot {
            cluster.snapshot(0);
        }
        let copier = Copier::new(&cluster);
        let at = |time| read(&copier.files(cluster.moment()), |inputs| inputs.as_of = Some(time));
        let reading = at(before);
        if is_collected && has_snapshot && !is_created_again {
            assert_eq!((reading.namespaces().count(), &reading.report["covers"]), (1, &json!("namespaces")));
        } else {
            assert_doubt(&reading, ORDERS, "erased-history", "may have been deleted since");
        }
        let now = at(cluster.now.time);
        assert_eq!([&now.report["verdict"], &now.report["covers"]], ["complete", "cluster"]);
    }
}

#[test]
fn a_past_time_is_not_complete_if_retention_has_trimmed_a_ledger() {
    let mut cluster = cluster(1, 0);
    let (trimmed, then) = (last_ledger(&mut cluster), cluster.now.time);
    cluster.roll_over(LOG);
    cluster.partition(LOG).mark = (trimmed, 1);
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let reading = read(&copier.files(cluster.moment()), |inputs| inputs.as_of = Some(then));
    assert_doubt(&reading, ORDERS, "erased-history", &format!("ledger {trimmed} was deleted without being compacted"));
}

#[test]
fn a_ledger_whose_node_has_no_tags_still_exists() {
    let mut cluster = cluster(1, 0);
    let ledger = with_middle_ledger(&mut cluster);
    cluster.delete(&ledger_path(ledger));
    cluster.put(&ledger_path(ledger), b"BookieMetadataFormatVersion\t2\n");
    let reading = plain(&Copier::new(&cluster).files(cluster.moment()));
    assert_all_true(&reading, &cluster, "cluster");
    assert_eq!(reading.namespace(ORDERS)["notes"], json!([]));
}
