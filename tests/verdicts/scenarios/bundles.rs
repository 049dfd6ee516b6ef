//! A bundle speaks for its own scope, and holds nothing else.

use super::*;

#[test]
fn a_share_keeps_the_events_before_a_foreign_message() {
    let mut cluster = cluster(1, 0);
    cluster.publish(IOT, "t0", Some(3));
    cluster.publish(ORDERS, "t0", Some(9));
    let ledger = last_ledger(&mut cluster);
    cluster.write(ledger, &pulsar_entry("no topic", b"", 0));
    cluster.tick();
    let copier = Copier::new(&cluster);
    let share = export(&copier.bookies(cluster.moment()), &[], &copier.fresh("bundle")).unwrap();
    assert_all_true(&plain(&[share, copier.ensemble(0, cluster.moment())]), &cluster, "cluster");
}

#[test]
fn a_narrowed_bundle_holds_nothing_of_other_namespaces_and_stays_narrow() {
    let mut cluster = cluster(3, 2);
    cluster.compact((IOT, 0), None);
    let copier = Copier::new(&cluster);
    let (bookies, moment) = (copier.bookies(cluster.moment()), cluster.moment());
    let list = copier.save_lines(&copier.ledger_list(moment, |_, _| true));
    for metadata in [copier.ensembles(moment), copier.all_stats(moment), vec![list]] {
        let paths = [&bookies[..], &metadata].concat();
        let [orders, iot] = [ORDERS, IOT].map(|name| export(&paths, &[name.into()], &copier.fresh("bundle")).unwrap());
        let again = export(std::slice::from_ref(&orders), &[], &copier.fresh("bundle")).unwrap();
        for bundle in [&orders, &again] {
            let bytes = fs::read(bundle).unwrap();
            // The manifest has the ledgers' tags as lists of numbers.
            for trace in ["globex", "CompactedTopicLedger", "103,108,111,98,101,120"] {
                assert_eq!(memchr::memmem::find(&bytes, trace.as_bytes()), None, "{trace} in {bundle:?}");
            }
        }
        assert_all_true(&plain(&[again.clone(), iot]), &cluster, "namespaces");
        let beside_zookeeper = plain(&[vec![again], copier.ensembles(moment)].concat());
        assert_eq!(beside_zookeeper.namespace(IOT)["verdict"], "incomplete");
        assert!(beside_zookeeper.summary().contains("was exported for other namespaces"));
    }
}

#[test]
fn narrowed_bundles_of_different_times_each_keep_their_verdict() {
    let mut cluster = cluster(1, 0);
    let earlier = cluster.moment();
    cluster.roll_over(LOG);
    cluster.publish(ORDERS, "t0", Some(9));
    let copier = Copier::new(&cluster);
    let bundle = |name: &str, moment| export(&copier.files(moment), &[name.into()], &copier.fresh("bundle")).unwrap();
    assert_all_true(&plain(&[bundle(IOT, earlier), bundle(ORDERS, cluster.moment())]), &cluster, "namespaces");
}
