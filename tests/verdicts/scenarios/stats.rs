//! Internal stats name no topic, and are of one moment.

use super::*;

/// The bookie, and the present stats of one log of `ORDERS` after `edit`.
fn by_edited_stats(cluster: &Cluster, edit: impl Fn(&mut Value)) -> Reading {
    let (copier, now) = (Copier::new(cluster), cluster.moment());
    let mut stats = copier.stats(ORDERS, Some(0), now).unwrap();
    edit(&mut stats);
    read(&[copier.bookie(0, now), copier.save_stats(ORDERS, &stats)], |inputs| inputs.namespaces = vec![ORDERS.into()])
}

fn without_readers(stats: &mut Value) {
    stats["cursors"].as_object_mut().unwrap().retain(|name, _| name == "__compaction");
}

/// Publishes to that many topics, all of which the first of two partitions would get.
fn cluster_of_even_keys(partitions: usize, count: usize) -> Cluster {
    let mut cluster = Cluster::new(1, 1, [1, 1, 1], 1, "");
    cluster.create_namespace(ORDERS, partitions);
    let is_even = |local: &String| wire::partition_of(&format!("persistent://{ORDERS}/{local}"), 2) == 0;
    let locals = (0..).map(|index| format!("t{index}")).filter(is_even);
    locals.take(count).for_each(|local| cluster.publish(ORDERS, &local, Some(1)));
    cluster
}

#[test]
fn stats_without_readers_are_the_whole_logs_by_their_keys_or_by_the_entry_logs() {
    let cluster = cluster(1, 0);
    assert_complete(&by_edited_stats(&cluster, without_readers), ORDERS, &cluster.now.policies(ORDERS));
    for keys in [2, 20] {
        let mut cluster = cluster_of_even_keys(0, keys);
        assert_doubt(&by_edited_stats(&cluster, without_readers), ORDERS, "unknown-partitions", "nothing shows");
        cluster.checkpoint(0, false);
        assert_complete(&by_edited_stats(&cluster, without_readers), ORDERS, &cluster.now.policies(ORDERS));
    }
}

#[test]
fn one_partitions_stats_still_account_for_its_ledgers() {
    let mut cluster = cluster_of_even_keys(2, 3);
    let trimmed = last_ledger(&mut cluster);
    cluster.roll_over(LOG);
    cluster.compact(LOG, None);
    cluster.trim(LOG);
    let reading = by_edited_stats(&cluster, |_| {});
    assert_doubt(&reading, ORDERS, "unknown-partitions", "partition");
    assert_eq!((reading.policies(ORDERS), fate(&reading, trimmed)), (cluster.now.policies(ORDERS), json!("compacted")));
}

#[test]
fn the_stats_of_an_earlier_log_are_of_a_second_log_only_if_their_readers_say_so() {
    for (earlier_partitions, verdict) in [(0, "unproven"), (2, "complete")] {
        let mut cluster = cluster(3, earlier_partitions);
        let taken = cluster.moment();
        cluster.delete_log(ORDERS, false);
        cluster.create_log(ORDERS, 2);
        cluster.publish(ORDERS, "t5", Some(5));
        let copier = Copier::new(&cluster);
        let mut paths = copier.files(cluster.moment());
        // In place of the configuration, which would declare the partitions.
        paths[2] = copier.save_stats(ORDERS, &copier.stats(ORDERS, Some(0), taken).unwrap());
        let reading = read(&paths, |inputs| inputs.salvage = true);
        let own = reading.namespace(ORDERS);
        let has_two_logs = own["doubt_kinds"].as_array().unwrap().contains(&json!("unknown-partitions"));
        assert_eq!((own["verdict"].as_str(), has_two_logs), (Some(verdict), earlier_partitions == 0), "{own}");
    }
}

#[test]
fn the_stats_of_a_later_plain_log_are_not_taken_for_a_partitions() {
    let mut cluster = cluster(1, 2);
    let early = cluster.moment();
    cluster.delete_log(ORDERS, false);
    cluster.create_log(ORDERS, 0);
    cluster.publish(ORDERS, "t5", Some(5));
    let (later, copier, now) = (last_ledger(&mut cluster), Copier::new(&cluster), cluster.moment());
    let reading = plain(&[copier.bookies(now), copier.ensembles(early), copier.all_stats(now)].concat());
    assert_eq!([&reading.namespace(ORDERS)["verdict"], &fate(&reading, later)], ["unproven", "stray"]);
}

#[test]
fn a_damaged_record_just_past_the_stats_is_a_gap() {
    let mut cluster = cluster(1, 0);
    let (taken, ledger) = (cluster.moment(), last_ledger(&mut cluster));
    cluster.publish(ORDERS, "t0", Some(9));
    damage_last_record(&mut cluster);
    assert_gap(&by_stats(&cluster, taken), ORDERS, "damaged", ledger);
}

#[test]
fn a_compacted_ledger_that_reaches_one_entry_past_the_stats_shows_them_stale() {
    let mut cluster = cluster(1, 0);
    let (taken, ledger) = (cluster.moment(), last_ledger(&mut cluster));
    cluster.publish(ORDERS, "t0", Some(9));
    let (compacted, _) = cluster.write_compacted(LOG, None).unwrap();
    cluster.bookies[0].lose(ledger, 2..);
    let reading = by_stats(&cluster, taken);
    assert_doubt(&reading, ORDERS, "unaccounted-ledger", &format!("ledger {compacted}"));
    assert_eq!(reading.policies(ORDERS), cluster.now.policies(ORDERS));
}

#[test]
fn an_offloaded_ledger_is_a_gap_only_past_the_horizon() {
    let mut cluster = cluster(3, 0);
    let offloaded = with_middle_ledger(&mut cluster);
    cluster.delete_ledger(offloaded);
    cluster.bookies[0].lose(offloaded, ..);
    let with_flags = |cluster: &Cluster, flagged: &[usize]| {
        let (copier, now) = (Copier::new(cluster), cluster.moment());
        let mut stats = copier.stats(ORDERS, None, now).unwrap();
        flagged.iter().for_each(|index| stats["ledgers"][*index]["offloaded"] = true.into());
        plain(&[copier.bookie(0, now), copier.ensemble(2, now), copier.save_stats(ORDERS, &stats)])
    };
    assert_gap(&with_flags(&cluster, &[1]), ORDERS, "offloaded", offloaded);
    cluster.compact(LOG, None);
    assert_complete(&with_flags(&cluster, &[1]), ORDERS, &cluster.now.policies(ORDERS));
    assert_doubt(&with_flags(&cluster, &[0]), ORDERS, "skipped-ledger", &format!("lists ledger {offloaded}"));
}
