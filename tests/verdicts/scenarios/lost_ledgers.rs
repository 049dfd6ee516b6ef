//! Ledgers and logs that were skipped, lost or deleted.

use super::*;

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
    assert_doubt(&by_files(&cluster), ORDERS, "skipped-ledger", "on 2 of");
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
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
    cluster.checkpoint(0, true);
    let reading = by_files(&cluster);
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
fn what_compaction_dropped_from_the_midst_of_the_only_ledger_is_no_skip() {
    let mut cluster = cluster(1, 0);
    let only = last_ledger(&mut cluster);
    cluster.compact(LOG, Some(only));
    cluster.publish(ORDERS, "t2", Some(3));
    cluster.roll_over(LOG);
    assert_complete(&by_files(&cluster), ORDERS, &ttls(ORDERS, &[("t2", 3)]));
}
