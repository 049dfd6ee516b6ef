//! ZooKeeper's trees: several ensembles, stale ones, and what they show deleted.

use super::*;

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
    for (ensembles, snapshot) in [(1, false), (1, true), (3, false), (3, true)] {
        let mut cluster = cluster(ensembles, 0);
        cluster.delete_namespace(ORDERS);
        if snapshot {
            (0..ensembles).for_each(|ensemble| cluster.snapshot(ensemble));
        }
        let copier = Copier::new(&cluster);
        let reading = plain(&copier.files(cluster.moment()));
        assert_eq!((reading.namespaces().count(), &reading.report["verdict"]), (1, &json!("complete")));
        assert!(reading.report["notes"][0].as_str().unwrap().contains("acme/orders was deleted"));
    }
}

#[test]
fn a_stale_declaration_does_not_revive_a_namespace_whose_deletion_a_snapshot_hides() {
    let mut cluster = cluster(1, 0);
    cluster.split_ensemble();
    cluster.delete_log(ORDERS, false);
    cluster.create_log(ORDERS, 0);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.delete_namespace(ORDERS);
    cluster.snapshot(1);
    let reading = by_files(&cluster);
    assert_eq!(names(&reading), [IOT]);
    assert_eq!(reading.report["verdict"], "complete");
}

#[test]
fn a_namespace_that_is_made_anew_has_the_log_that_was_left_behind() {
    let mut cluster = cluster(3, 0);
    cluster.delete_namespace(ORDERS);
    let deleted = cluster.moment();
    cluster.put("/admin/policies/acme/orders", b"{}");
    let copier = Copier::new(&cluster);
    let paths = [copier.files(cluster.moment()), vec![copier.ensemble(1, deleted)]].concat();
    assert_all_true(&plain(&paths), &cluster, "cluster");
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
fn a_ledger_whose_node_has_no_tags_still_exists() {
    let mut cluster = cluster(1, 0);
    let ledger = with_middle_ledger(&mut cluster);
    cluster.delete(&ledger_path(ledger));
    cluster.put(&ledger_path(ledger), b"BookieMetadataFormatVersion\t2\n");
    let reading = by_files(&cluster);
    assert_all_true(&reading, &cluster, "cluster");
    assert_eq!(reading.namespace(ORDERS)["notes"], json!([]));
}

#[test]
fn a_namespace_that_is_still_served_is_not_deleted_by_one_tree() {
    let mut cluster = cluster(1, 0);
    cluster.split_ensemble();
    pause(&mut cluster);
    cluster.delete("/admin/policies/acme/orders");
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
    cluster.delete("/admin/local-policies/acme/orders");
    let reading = by_files(&cluster);
    assert_eq!(names(&reading), [IOT]);
}

#[test]
fn a_later_tree_without_the_log_disputes_a_node_and_overrules_tags() {
    let mut cluster = cluster(3, 0);
    let early = cluster.moment();
    let node = "/managed-ledgers/acme/orders/persistent/__change_events";
    cluster.delete(&format!("{node}/__compaction"));
    cluster.delete(node);
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let by_tags = plain(&copier.files(now));
    assert_eq!(names(&by_tags), [IOT]);
    assert_eq!(by_tags.report["verdict"], "complete");
    let with_node = plain(&[copier.files(now), vec![copier.ensemble(0, early)]].concat());
    assert_doubt(&with_node, ORDERS, "may-be-deleted", "a list of topics");
    assert_eq!(with_node.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn a_compacted_ledger_that_outlived_its_log_is_deleted_by_bookkeepers_tree_alone() {
    let mut cluster = cluster(3, 0);
    cluster.compact(LOG, None);
    let left_behind = cluster.partition(LOG).compacted.unwrap();
    cluster.delete_log(ORDERS, true);
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let reading = plain(&[copier.bookie(0, now), copier.ensemble(2, now)]);
    assert_eq!(names(&reading), [IOT]);
    assert_eq!(fate(&reading, left_behind), "deleted");
}

#[test]
fn a_tree_without_the_node_that_gives_out_ids_is_dated_by_its_ledgers() {
    let mut cluster = cluster(1, 0);
    cluster.delete("/ledgers/idgen");
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
}

#[test]
fn a_layout_is_the_same_from_one_ensemble_and_from_three() {
    for ensembles in [1, 3] {
        let mut cluster = cluster(ensembles, 0);
        for tenant in ["acme", "globex", "public"] {
            cluster.put(&format!("/admin/policies/{tenant}"), r#"{"adminRoles":[],"allowedClusters":["a"]}"#);
        }
        for namespace in [ORDERS, IOT] {
            cluster.put(&format!("/admin/policies/{namespace}"), r#"{"replication_clusters":["a"]}"#);
        }
        cluster.put("/managed-ledgers/acme/orders/persistent/t0", b"");
        // `initialize-cluster-metadata` leaves this for a cluster that was never used.
        let clock = cluster.clock();
        cluster.ensembles[0].put(clock, "/unused/managed-ledgers", b"");
        cluster.tick();
        let copier = Copier::new(&cluster);
        let paths = [vec![copier.fresh("bundle")], copier.ensembles(cluster.moment())].concat();
        let layout = &run("export --with-layout --json -o", &paths).exits(0).json()["layout"];
        assert_eq!(json!([layout["verdict"], layout["namespaces"], layout["topics"]]), json!(["complete", 3, 1]));
    }
}
