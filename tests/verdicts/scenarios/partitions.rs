//! Which logs of a namespace brokers read.

use super::*;

#[test]
fn brokers_read_the_declared_partitions_and_events_beside_them_are_a_doubt() {
    let mut cluster = cluster(1, 0);
    let (plain_ledger, policies) = (last_ledger(&mut cluster), cluster.now.policies(ORDERS));
    cluster.other_topic("acme/orders/__change_events-partition-0", &[]);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");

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
        let reading = by_files(&cluster);
        assert_doubt(&reading, ORDERS, "unknown-partitions", &format!("declares {declared} partitions"));
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_partition_past_the_declared_count_is_stray() {
    let mut cluster = cluster(1, 2);
    let topic = "persistent://acme/orders/t9";
    cluster.other_topic("acme/orders/__change_events-partition-2", &[pulsar_entry(topic, &wire::update(topic, 9), 0)]);
    let reading = by_files(&cluster);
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
    let reading = by_files(&cluster);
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
fn another_topics_partitions_are_not_the_logs() {
    let mut cluster = cluster(1, 0);
    cluster.put("/admin/partitioned-topics/acme/orders/persistent/__change_events-partition-0", br#"{"partitions":4}"#);
    cluster.put("/admin/partitioned-topics/acme/orders/persistent/orders", br#"{"partitions":4}"#);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
}

#[test]
fn one_partitions_stats_can_be_later_than_zookeeper() {
    let mut cluster = cluster(1, 2);
    let early = cluster.moment();
    let second = (ORDERS, 1);
    cluster.roll_over(second);
    (0..6).for_each(|index| cluster.publish(ORDERS, &format!("t{index}"), Some(7)));
    cluster.compact(second, None);
    cluster.trim(second);
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let stats = copier.save_stats(ORDERS, &copier.stats(ORDERS, Some(1), now).unwrap());
    let reading = plain(&[copier.bookie(0, now), copier.ensemble(0, early), stats]);
    assert_doubt(&reading, ORDERS, "stale-metadata", "ZooKeeper's files are older than the data");
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}
