//! Sources that were taken at different moments, or in the middle of a change.

use super::*;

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
fn stats_from_before_the_last_events_are_noticed() {
    let mut cluster = cluster(1, 0);
    let taken = cluster.moment();
    cluster.publish(ORDERS, "t0", None);
    assert_doubt(&by_stats(&cluster, taken), ORDERS, "stale-metadata", "Take the stats again");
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
fn a_ledger_whose_id_is_given_out_is_not_taken_for_deleted() {
    let mut cluster = cluster(1, 0);
    let next = cluster.now.ledgers.keys().last().unwrap() + 1;
    let clock = cluster.clock();
    let ensemble = cluster.ensembles[0].clone();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.other_topic("acme/orders/traffic", &[]);
    // In this copy the next ledger overtook the log's, which has its id and no node yet.
    cluster.ensembles[0] = ensemble;
    for id in [next, next + 1] {
        cluster.ensembles[0].put(clock, &format!("/ledgers/idgen/ID-{id:010}"), b"");
    }
    cluster.ensembles[0].put(clock, &ledger_path(next + 1), b"BookieMetadataFormatVersion\t2\n");
    let reading = by_files(&cluster);
    assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!("ledger {next}"));
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn a_ledger_that_only_bookkeepers_tree_has_may_hold_events() {
    let mut cluster = cluster(3, 0);
    let early = cluster.moment();
    cluster.roll_over(LOG);
    let (later, empty) = (last_ledger(&mut cluster), cluster.moment());
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.roll_over(LOG);
    let copier = Copier::new(&cluster);
    let with_ledger_tree = |moment| {
        let mut paths = copier.files(early);
        paths[3] = copier.ensemble(2, moment);
        plain(&paths)
    };
    assert_complete(&with_ledger_tree(empty), ORDERS, &cluster.moments[early].policies(ORDERS));
    assert_doubt(&with_ledger_tree(cluster.moment()), ORDERS, "unaccounted-ledger", &format!("ledger {later}"));
}

#[test]
fn a_compacted_ledger_that_reaches_past_the_stats_shows_them_stale() {
    let mut cluster = cluster(1, 0);
    let taken = cluster.moment();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.roll_over(LOG);
    cluster.compact(LOG, None);
    let compacted = cluster.partition(LOG).compacted.unwrap();
    cluster.trim(LOG);
    cluster.checkpoint(0, true);
    let copier = Copier::new(&cluster);
    let reading = plain(&[copier.bookies(cluster.moment()), copier.all_stats(taken)].concat());
    assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!(" {compacted}"));
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}
