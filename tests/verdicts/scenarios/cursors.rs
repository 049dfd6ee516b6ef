//! The compaction cursor says which compacted ledger counts, and how far a log reaches.

use super::*;

/// Its cursor's node names no compacted ledger, so only the cursor's ledger does.
fn compacted_cluster() -> (Cluster, i64) {
    let mut cluster = cluster(1, 0);
    let mark = cluster.partition(LOG).mark;
    cluster.move_cursor(LOG, mark, None);
    cluster.compact(LOG, None);
    let cursor = cluster.partition(LOG).cursor_ledger.unwrap();
    (cluster, cursor)
}

#[test]
fn a_cursor_without_entries_is_a_gap_unless_whole_bookies_show_it_unwritten() {
    let (mut cluster, cursor) = compacted_cluster();
    cluster.bookies[0].lose(cursor, ..);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
    assert_gap(&by_files_without_a_cookie(&cluster), ORDERS, "missing", cursor);
}

#[test]
fn an_entry_past_the_end_of_a_closed_cursor_ledger_does_not_count() {
    let (mut cluster, cursor) = compacted_cluster();
    cluster.close_ledger(cursor);
    cluster.write(cursor, &wire::Message::position((99, 0)).0);
    cluster.tick();
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
}

#[test]
fn a_later_compacted_ledger_that_reaches_no_further_than_the_cursor_is_not_needed() {
    let (mut cluster, _) = compacted_cluster();
    cluster.roll_over(LOG);
    cluster.trim(LOG);
    cluster.publish(ORDERS, "t9", None);
    let (unused, _) = cluster.write_compacted(LOG, None).unwrap();
    cluster.bookies[0].lose(unused, ..);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
}

#[test]
fn a_cursor_past_the_end_of_the_stats_shows_them_stale() {
    let (mut cluster, _) = compacted_cluster();
    let taken = cluster.moment();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", None);
    let trimmed = last_ledger(&mut cluster);
    cluster.compact(LOG, None);
    cluster.bookies[0].lose(trimmed, ..);
    assert_doubt(&by_stats(&cluster, taken), ORDERS, "unaccounted-ledger", &format!("ledger {trimmed}"));
}

#[test]
fn a_ledger_that_the_cursor_has_passed_to_its_last_entry_may_be_trimmed() {
    let mut cluster = cluster(3, 0);
    let trimmed = last_ledger(&mut cluster);
    cluster.roll_over(LOG);
    cluster.move_cursor(LOG, (trimmed, 1), None);
    let before = cluster.moment();
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let mut paths = copier.files(cluster.moment());
    paths[3] = copier.ensemble(2, before);
    let reading = plain(&paths);
    assert_complete(&reading, ORDERS, &Policies::new());
    assert_eq!(fate(&reading, trimmed), "deleted");
}

#[test]
fn a_ledger_that_a_node_leaves_out_between_two_others_is_no_part_of_the_log() {
    let mut cluster = cluster(1, 0);
    let middle = with_middle_ledger(&mut cluster);
    cluster.partition(LOG).ledgers.retain(|ledger| *ledger != middle);
    cluster.roll_over(LOG);
    let reading = by_files(&cluster);
    assert_complete(&reading, ORDERS, &ttls(ORDERS, &[("t0", 1), ("t1", 9)]));
    assert_eq!(fate(&reading, middle), "deleted");
}

#[test]
fn a_compaction_under_way_that_has_wiped_the_cursor_loses_nothing() {
    for only_the_node_names_it in [false, true] {
        let (mut cluster, cursor) = compacted_cluster();
        cluster.roll_over(LOG);
        cluster.publish(ORDERS, "t2", Some(3));
        cluster.trim(LOG);
        let Partition { mark, compacted, .. } = *cluster.partition(LOG);
        if only_the_node_names_it {
            cluster.partition(LOG).cursor_ledger = None;
            cluster.move_cursor(LOG, mark, compacted);
            let next = cluster.partition(LOG).cursor_ledger.unwrap();
            cluster.bookies[0].lose(next, ..1);
            cluster.delete_ledger(cursor);
        }
        let first = last_ledger(&mut cluster);
        cluster.move_cursor(LOG, (first, -1), None);
        cluster.checkpoint(0, true);
        let copier = Copier::new(&cluster);
        let paths = copier.files(cluster.moment());
        for reading in [plain(&paths), plain(&[export(&paths, &[], &copier.fresh("bundle")).unwrap()])] {
            assert_complete(&reading, ORDERS, &ttls(ORDERS, &[("t0", 1), ("t1", 2), ("t2", 3)]));
            assert!(reading.namespace(ORDERS)["notes"].to_string().contains("stopped naming"));
        }
    }
}
