//! A ledger is read in pages of 1,024 entries.

use super::*;

/// Its one data ledger has three pages. `t0` is set in the first and deleted in the second.
fn long_cluster(compacts_after: i32) -> (Cluster, i64) {
    let mut cluster = cluster(1, 0);
    for entry in 2..2100 {
        if entry == 1100 {
            cluster.publish(ORDERS, "t0", None);
        } else {
            cluster.publish(ORDERS, &format!("every{}", entry / 100), Some(entry));
        }
        if entry == compacts_after {
            cluster.compact(LOG, None);
        }
    }
    let ledger = last_ledger(&mut cluster);
    (cluster, ledger)
}

#[test]
fn a_lost_page_past_the_horizon_is_a_gap_of_just_its_entries() {
    for (compacts_after, first_missing) in [(0, 1024), (1500, 1501)] {
        let (mut cluster, ledger) = long_cluster(compacts_after);
        assert_all_true(&by_files(&cluster), &cluster, "cluster");
        cluster.bookies[0].lose(ledger, 1024..2048);
        let reading = by_files(&cluster);
        assert_gap(&reading, ORDERS, "missing", ledger);
        assert_eq!(reading.namespace(ORDERS)["gaps"][0]["entries"], json!([{"start": first_missing, "end": 2047}]));
    }
}

#[test]
fn a_lost_page_before_the_horizon_does_not_make_its_ledger_look_skipped() {
    let (mut cluster, ledger) = long_cluster(2099);
    cluster.roll_over(LOG);
    cluster.bookies[0].lose(ledger, 1024..2048);
    assert_all_true(&by_files(&cluster), &cluster, "cluster");
}

#[test]
fn a_ledger_may_end_on_either_side_of_a_page_boundary() {
    let mut cluster = cluster(1, 0);
    for entry in 2..=1025 {
        cluster.publish(ORDERS, "t2", Some(entry));
        if entry >= 1023 {
            assert_all_true(&by_files(&cluster), &cluster, "cluster");
        }
    }
}
