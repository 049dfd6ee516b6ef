//! What it takes to show that a log, a partition or a namespace is deleted.

use super::*;

#[test]
fn earlier_stats_do_not_revive_a_log_or_a_partition_that_zookeeper_shows_deleted() {
    for partitions in [0, 2] {
        let mut cluster = cluster(1, partitions);
        let taken = cluster.moment();
        delete_partition(&mut cluster, 0);
        let copier = Copier::new(&cluster);
        let reading = plain(&[copier.files(cluster.moment()), copier.all_stats(taken)].concat());
        assert_eq!(reading.report["verdict"], "complete", "{}", reading.summary());
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_list_of_topics_from_before_a_log_does_not_show_it_deleted() {
    let mut cluster = cluster(3, 0);
    let early = cluster.moment();
    cluster.create_namespace("acme/new", 0);
    cluster.publish("acme/new", "t", Some(1));
    let taken = cluster.moment();
    cluster.delete_log("acme/new", false);
    let copier = Copier::new(&cluster);
    let mut paths = [copier.files(cluster.moment()), copier.all_stats(taken)].concat();
    paths[1] = copier.ensemble(0, early);
    let reading = read(&paths, |inputs| inputs.salvage = true);
    assert_doubt(&reading, "acme/new", "may-be-deleted", "which BookKeeper no longer has");
}

#[test]
fn a_compacted_ledger_that_outlived_its_partition_is_deleted_although_another_has_data() {
    let mut cluster = cluster(3, 2);
    cluster.compact((ORDERS, 1), None);
    let left_behind = cluster.partition((ORDERS, 1)).compacted.unwrap();
    delete_partition(&mut cluster, 1);
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let reading = plain(&[copier.bookie(0, now), copier.ensemble(1, now), copier.ensemble(2, now)]);
    assert_complete(&reading, ORDERS, &cluster.now.policies(ORDERS));
    assert_eq!(fate(&reading, left_behind), "deleted");
}

#[test]
fn a_ledger_that_is_older_than_the_log_is_an_earlier_logs_whichever_partition_it_routes_to() {
    for never_loaded in [0, 1] {
        let mut cluster = cluster(3, 0);
        let earlier = last_ledger(&mut cluster);
        cluster.delete_log(ORDERS, false);
        cluster.create_log(ORDERS, 2);
        delete_partition(&mut cluster, never_loaded);
        let reading = plain(&Copier::new(&cluster).files(cluster.moment())[..3]);
        assert_eq!(reading.report["doubt_kinds"], json!(["unknown-end"]));
        assert_eq!((reading.policies(ORDERS), fate(&reading, earlier)), (Policies::new(), json!("deleted")));
    }
}

#[test]
fn one_ensemble_shows_a_namespace_deleted_before_its_local_policies_are() {
    let mut cluster = cluster(1, 0);
    cluster.delete("/admin/policies/acme/orders");
    let reading = by_files(&cluster);
    assert_eq!((names(&reading), &reading.report["verdict"]), (vec![IOT], &json!("complete")));
}

#[test]
fn a_cluster_without_local_policies_does_not_show_a_namespace_deleted_by_their_absence() {
    let mut cluster = cluster(3, 0);
    let early = cluster.moment();
    cluster.create_namespace("initech/new", 0);
    cluster.publish("initech/new", "t", Some(1));
    cluster.delete("/admin/local-policies/initech/new");
    cluster.delete("/admin/local-policies/initech");
    let copier = Copier::new(&cluster);
    let mut paths = copier.files(cluster.moment());
    paths[2] = copier.ensemble(1, early);
    let reading = plain(&paths);
    assert_doubt(&reading, "initech/new", "may-be-deleted", "Add the configuration store's");
    assert_eq!(reading.policies("initech/new"), cluster.now.policies("initech/new"));
}

#[test]
fn a_configuration_that_lacks_a_namespace_must_be_later_than_one_that_has_it() {
    for (delay, expected) in [(0, vec![ORDERS, IOT]), (1, vec![IOT])] {
        let mut cluster = cluster(3, 0);
        let time = cluster.now.time;
        cluster.put("/admin/policies/acme/other", b"{}");
        let declared = cluster.moment();
        cluster.now.time = time + delay;
        cluster.delete_namespace(ORDERS);
        cluster.delete("/admin/local-policies/acme");
        let copier = Copier::new(&cluster);
        let reading = plain(&[copier.files(cluster.moment()), vec![copier.ensemble(1, declared)]].concat());
        assert_eq!((names(&reading), &reading.report["verdict"]), (expected, &json!("complete")));
    }
}

#[test]
fn of_two_trees_of_one_time_that_without_the_local_policies_is_the_later() {
    let mut cluster = cluster(1, 0);
    cluster.split_ensemble();
    cluster.delete_namespace(ORDERS);
    cluster.snapshot(0);
    let reading = by_files(&cluster);
    assert_eq!((names(&reading), &reading.report["verdict"]), (vec![IOT], &json!("complete")));
}

#[test]
fn a_stale_copy_of_bookkeepers_tree_is_not_later_for_its_transaction_ids() {
    let mut cluster = cluster(1, 0);
    cluster.split_ensemble();
    cluster.elect(1);
    let last = last_ledger(&mut cluster);
    cluster.delete_ledger(last);
    let reading = by_files(&cluster);
    assert_doubt(&reading, ORDERS, "may-be-deleted", &format!("ends in ledger {last}, which BookKeeper no longer has"));
}
