//! The output of `listledgers` proves only what it has.

use super::*;

#[test]
fn a_list_of_ledgers_proves_only_what_it_has() {
    let mut cluster = cluster(1, 0);
    let middle = with_middle_ledger(&mut cluster);
    let ledgers = cluster.partition(LOG).ledgers.clone();
    let copier = Copier::new(&cluster);
    let bookie = copier.bookie(0, cluster.moment());
    let without = |left_out: &[i64]| {
        plain(&[
            bookie.clone(),
            copier.save_lines(&copier.ledger_list(cluster.moment(), |id, _| !left_out.contains(&id))),
        ])
    };
    assert_all_true(&without(&[]), &cluster, "namespaces");
    for left_out in [&ledgers[..1], &[middle], &ledgers[2..], &ledgers] {
        let reading = without(left_out);
        assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!(" {}", left_out[0]));
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_part_of_a_list_does_not_say_how_many_partitions_there_are() {
    let mut cluster = cluster(1, 2);
    (2..6).for_each(|index| cluster.publish(ORDERS, &format!("t{index}"), Some(1)));
    let quiet = cluster.partition((ORDERS, 1)).ledgers[0];
    cluster.roll_over(LOG);
    (0..6).for_each(|index| cluster.publish(ORDERS, &format!("t{index}"), Some(2)));
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let copier = Copier::new(&cluster);
    let lines = copier.ledger_list(cluster.moment(), |id, _| id != quiet);
    for part in [&lines[..], &lines[1..]] {
        let reading = plain(&[copier.bookie(0, cluster.moment()), copier.save_lines(part)]);
        assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!(" {quiet}"));
        assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
    }
}

#[test]
fn a_list_without_its_ends_needs_every_bookie_that_it_names() {
    let mut cluster = Cluster::new(1, 3, [2, 2, 2], 1, "");
    for name in [ORDERS, IOT] {
        cluster.create_namespace(name, 0);
        cluster.publish(name, "t", Some(1));
    }
    let copier = Copier::new(&cluster);
    let (bookies, lines) = (copier.bookies(cluster.moment()), copier.ledger_list(cluster.moment(), |_, _| true));
    let with = |bookies: &[PathBuf], lines: &[String]| plain(&[bookies, &[copier.save_lines(lines)]].concat());
    assert_all_true(&with(&bookies[1..], &lines), &cluster, "namespaces");
    let of_one_bookie =
        copier.ledger_list(cluster.moment(), |_, ledger| ledger.bookies.contains(&cluster.now.ledgers[&0].bookies[0]));
    assert_doubt(&with(&bookies[1..], &of_one_bookie), ORDERS, "partial-metadata", "may be only a part");
    for part in [&lines[1..], &lines[..lines.len() - 1], &[&lines[..], &lines].concat()] {
        assert_all_true(&with(&bookies, part), &cluster, "namespaces");
        assert_doubt(&with(&bookies[1..], part), ORDERS, "partial-metadata", "may be only a part");
    }
}

#[test]
fn a_compacted_ledger_that_an_earlier_log_left_behind_is_not_taken_on_its_tags() {
    let mut cluster = cluster(1, 0);
    cluster.compact(LOG, None);
    cluster.delete_log(ORDERS, true);
    cluster.create_log(ORDERS, 0);
    cluster.reload(LOG);
    cluster.checkpoint(0, true);
    let copier = Copier::new(&cluster);
    assert_all_true(&plain(&copier.files(cluster.moment())), &cluster, "cluster");
    let list = copier.save_lines(&copier.ledger_list(cluster.moment(), |_, _| true));
    assert_doubt(
        &plain(&[copier.bookie(0, cluster.moment()), list]),
        ORDERS,
        "may-be-deleted",
        "older than the log's schema",
    );
}

#[test]
fn a_list_of_one_bookie_is_a_part_although_it_has_both_ends() {
    let mut cluster = Cluster::new(1, 2, [1, 1, 1], 1, "");
    cluster.create_namespace(ORDERS, 0);
    (0..6).for_each(|_| _ = cluster.other_topic("acme/orders/traffic", &[]));
    cluster.publish(ORDERS, "t0", Some(1));
    let (bookie, now) = (cluster.now.ledgers[&0].bookies[0], cluster.moment());
    let copier = Copier::new(&cluster);
    let without_journals = |lines: &[String]| {
        let copy = copier.bookie(bookie, now);
        fs::remove_file(copy.join("ledgers0/current/VERSION")).unwrap();
        plain(&[copy, copier.save_lines(lines)]).report["doubt_kinds"]
            .as_array()
            .unwrap()
            .contains(&json!("partial-metadata"))
    };
    assert!(without_journals(&copier.ledger_list(now, |_, ledger| ledger.bookies == [bookie])));
    assert!(!without_journals(&copier.ledger_list(now, |_, _| true)));
}

#[test]
fn an_unfinished_compacted_ledger_is_unused_only_if_the_list_has_it() {
    let mut cluster = cluster(1, 0);
    let (unfinished, _) = cluster.write_compacted(LOG, None).unwrap();
    let (copier, moment) = (Copier::new(&cluster), cluster.moment() - 1);
    let without = |left_out| {
        plain(&[copier.bookie(0, moment), copier.save_lines(&copier.ledger_list(moment, |id, _| id != left_out))])
    };
    assert_all_true(&without(-1), &cluster, "namespaces");
    assert_doubt(&without(unfinished), ORDERS, "unaccounted-ledger", &format!("ledger {unfinished}"));
}

#[test]
fn a_skipped_ledger_is_noticed_by_a_list() {
    let mut cluster = cluster(1, 0);
    let skipped = with_middle_ledger(&mut cluster);
    cluster.compact(LOG, Some(skipped));
    let (copier, now) = (Copier::new(&cluster), cluster.moment());
    let reading = plain(&[copier.bookie(0, now), copier.save_lines(&copier.ledger_list(now, |_, _| true))]);
    assert_doubt(&reading, ORDERS, "skipped-ledger", &format!("skipped ledger {skipped}"));
}
