//! Bookies' files alone are never `complete`, and still give the right policies or a gap.

use super::*;

fn by_bookies(cluster: &Cluster) -> Reading {
    plain(&Copier::new(cluster).bookies(cluster.moment()))
}

#[test]
fn an_unfinished_compacted_ledger_stands_only_for_what_it_reaches() {
    let mut cluster = cluster(1, 0);
    cluster.publish(ORDERS, "t2", Some(3));
    cluster.roll_over(LOG);
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    cluster.checkpoint(0, true);
    cluster.publish(ORDERS, "t0", None);
    cluster.publish(ORDERS, "t1", Some(4));
    let start = cluster.moment();
    cluster.write_compacted(LOG, None);
    let copier = Copier::new(&cluster);
    for moment in start..=cluster.moment() {
        let reading = plain(&copier.bookies(moment));
        assert_doubt(&reading, ORDERS, "no-metadata", "no metadata");
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS), "at {moment}");
    }
}

#[test]
fn a_superseded_compacted_ledger_revives_nothing() {
    let mut cluster = cluster(1, 0);
    cluster.compact(LOG, None);
    cluster.publish(ORDERS, "t0", None);
    cluster.publish(ORDERS, "t2", Some(3));
    cluster.compact(LOG, None);
    assert_eq!(by_bookies(&cluster).policies(ORDERS), ttls(ORDERS, &[("t1", 2), ("t2", 3)]));
}

#[test]
fn the_compacted_ledger_that_a_cursor_names_is_needed_unless_a_later_one_reaches_as_far() {
    let mut cluster = cluster(1, 0);
    cluster.compact(LOG, None);
    let named = cluster.partition(LOG).compacted.unwrap();
    cluster.bookies[0].lose(named, ..);
    assert_gap(&by_bookies(&cluster), ORDERS, "missing", named);

    cluster.publish(ORDERS, "t9", None);
    cluster.write_compacted(LOG, None);
    let reading = by_bookies(&cluster);
    assert_doubt(&reading, ORDERS, "no-metadata", "no metadata");
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}
