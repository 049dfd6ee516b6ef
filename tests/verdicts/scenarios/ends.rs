//! What proves where an open ledger ends.

use super::*;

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

#[test]
fn an_open_cursor_ledger_needs_whole_bookies() {
    let mut cluster = cluster(1, 0);
    cluster.compact(LOG, None);
    cluster.roll_over(LOG);
    cluster.checkpoint(0, false);
    let cursor = cluster.partition(LOG).cursor_ledger.unwrap();
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    fs::remove_dir_all(paths[0].join("journal")).unwrap();
    let summary = plain(&paths).summary();
    assert!(summary.contains(&format!("ledger {cursor} is open, and nothing proves where it ends")), "{summary}");
}
