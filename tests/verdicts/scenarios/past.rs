//! `--as-of` is `complete` only if nothing since can have been erased.

use super::*;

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
fn a_past_time_is_read_from_the_listed_ledgers_that_compaction_has_passed() {
    let mut cluster = cluster(1, 0);
    let (then, policies) = (cluster.now.time, cluster.now.policies(ORDERS));
    pause(&mut cluster);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.publish(ORDERS, "t1", None);
    cluster.compact(LOG, None);
    let reading = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
    assert_eq!(reading.policies(ORDERS), policies);
}

#[test]
fn a_past_time_is_not_complete_for_a_namespace_that_was_deleted_since() {
    let mut cluster = cluster(1, 0);
    let then = cluster.now.time;
    pause(&mut cluster);
    cluster.delete_namespace(ORDERS);
    let reading = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
    assert_doubt(&reading, ORDERS, "erased-history", "may have been deleted since");
}

#[test]
fn a_past_time_is_not_dated_by_a_stray_partition_that_outlived_the_log() {
    let mut cluster = cluster(1, 0);
    cluster.other_topic("acme/orders/__change_events-partition-7", &[]);
    let then = cluster.now.time;
    pause(&mut cluster);
    cluster.delete_log(ORDERS, false);
    cluster.create_log(ORDERS, 0);
    cluster.checkpoint(0, true);
    cluster.snapshot(0);
    let reading = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
    assert_doubt(&reading, ORDERS, "erased-history", "may have been deleted since");
}

#[test]
fn a_past_time_is_not_complete_if_a_log_that_brokers_read_may_have_gone_since() {
    for (partitions, has_snapshot) in [(0, false), (0, true), (2, false), (2, true)] {
        let mut cluster = cluster(1, partitions);
        cluster.other_topic("acme/orders/__change_events-partition-7", &[]);
        let then = cluster.now.time;
        pause(&mut cluster);
        delete_partition(&mut cluster, 0);
        cluster.checkpoint(0, true);
        if has_snapshot {
            cluster.snapshot(0);
        }
        let reading = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
        assert_doubt(&reading, ORDERS, "erased-history", "may have been deleted since");
    }
}

#[test]
fn the_time_of_the_last_compacted_event_needs_no_ledger_before_the_horizon() {
    let mut cluster = cluster(1, 0);
    let (passed, then) = (last_ledger(&mut cluster), cluster.now.time);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.compact(LOG, None);
    cluster.roll_over(LOG);
    cluster.bookies[0].lose(passed, ..);
    let reading = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
    assert_all_true(&reading, &cluster, "cluster");
}

#[test]
fn a_horizon_from_a_compacted_ledgers_tags_may_hide_a_later_tombstone() {
    let mut cluster = cluster(1, 0);
    let mark = cluster.partition(LOG).mark;
    cluster.move_cursor(LOG, mark, None);
    cluster.roll_over(LOG);
    let then = cluster.now.time;
    pause(&mut cluster);
    cluster.publish(ORDERS, "t0", None);
    cluster.roll_over(LOG);
    let (ledger, horizon) = cluster.write_compacted(LOG, None).unwrap();
    let copied = cluster.moment();
    cluster.move_cursor(LOG, horizon, Some(ledger));
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let paths = [copier.bookie(0, copied), copier.ensemble(0, cluster.moment())];
    assert_doubt(&read(&paths, |inputs| inputs.as_of = Some(then)), ORDERS, "erased-history", "whole only from");
}

#[test]
fn a_log_is_gone_from_the_very_time_of_its_deletion() {
    let mut cluster = cluster(1, 0);
    delete_partition(&mut cluster, 0);
    let deleted = cluster.moments[cluster.moment()].time;
    let at = |time| read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(time));
    assert_doubt(&at(deleted - 1), ORDERS, "erased-history", "may have been deleted since");
    assert_eq!((names(&at(deleted)), &at(deleted).report["verdict"]), (vec![IOT], &json!("complete")));
}
