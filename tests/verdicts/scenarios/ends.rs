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
fn a_newest_entry_log_that_is_cut_within_its_header_does_not_pass_for_a_preallocated_one() {
    let mut cluster = cluster(1, 0);
    cluster.checkpoint(0, false);
    cluster.publish(ORDERS, "t0", Some(9));
    cluster.checkpoint(0, false);
    let copier = Copier::new(&cluster);
    let paths = copier.files(cluster.moment());
    let [newest, preallocated] = ["1.log", "2.log"].map(|name| paths[0].join("ledgers0/current").join(name));
    let bytes = fs::read(&newest).unwrap();
    for length in [0, 3, 12] {
        fs::write(&newest, &bytes[..length]).unwrap();
        assert_doubt(&plain(&paths), ORDERS, "unknown-end", "1.log, or has it empty");
    }
    fs::write(&newest, bytes).and_then(|()| fs::remove_file(preallocated)).unwrap();
    assert_all_true(&plain(&paths), &cluster, "cluster");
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

/// Stores an event under this entry id, as a broker sent it while `confirmed` was the last to be acknowledged.
fn add_unconfirmed(cluster: &mut Cluster, entry: i64, confirmed: i64) {
    let (ledger, payload) = (last_ledger(cluster), event(cluster, ORDERS, "t0", 9));
    let moment = cluster.moment();
    cluster.bookies[0].add(moment, ledger, record([ledger, entry, confirmed, 10_000], &payload));
}

#[test]
fn an_open_ledger_ends_before_an_entry_that_was_never_acknowledged() {
    for (rolls_over, entry, confirmed) in [(false, 3, 1), (true, 1, -1)] {
        let mut cluster = cluster(1, 0);
        if rolls_over {
            cluster.roll_over(LOG);
        }
        add_unconfirmed(&mut cluster, entry, confirmed);
        let ledger = last_ledger(&mut cluster);
        assert_all_true(&by_files(&cluster), &cluster, "cluster");
        assert_gap(&by_files_without_a_cookie(&cluster), ORDERS, "missing", ledger);
    }
}

#[test]
fn a_hole_before_the_last_confirmed_entry_is_a_gap() {
    let mut cluster = cluster(1, 0);
    add_unconfirmed(&mut cluster, 3, 2);
    let ledger = last_ledger(&mut cluster);
    assert_gap(&by_files(&cluster), ORDERS, "missing", ledger);
}

#[test]
fn a_damaged_record_that_may_be_the_next_entry_is_a_gap_unless_it_has_a_sound_twin() {
    let mut cluster = cluster(1, 0);
    let (ledger, other) = (last_ledger(&mut cluster), cluster.partition((IOT, 0)).ledgers[0]);
    let (payload, moment) = (event(&cluster, IOT, "t0", 1), cluster.moment());
    let fitting = record([other, 2, 1, cluster.now.ledgers[&ledger].length + payload.len() as i64], &payload);
    cluster.bookies[0].add(moment, other, fitting.clone());
    damage_last_record(&mut cluster);
    assert_gap(&by_files(&cluster), ORDERS, "damaged", ledger);
    cluster.bookies[0].add(moment, other, fitting);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");

    cluster.publish(ORDERS, "t0", Some(9));
    damage_last_record(&mut cluster);
    assert_gap(&by_files(&cluster), ORDERS, "damaged", ledger);
}

#[test]
fn an_empty_ledger_that_a_node_still_lists_needs_no_proof_of_its_end() {
    let mut cluster = cluster(3, 0);
    cluster.reload(LOG);
    cluster.roll_over(LOG);
    let lists_three = |moment: &usize| cluster.moments[*moment].namespaces[ORDERS].partitions[0].ledgers.len() == 3;
    let moment = (cluster.moment() - 9..cluster.moment()).rfind(lists_three).unwrap();
    let (last, copier) = (last_ledger(&mut cluster), Copier::new(&cluster));
    let reading = plain(&copier.files(moment)[..3]);
    assert_doubt(&reading, ORDERS, "unknown-end", &format!("ledger {last} is open"));
}
