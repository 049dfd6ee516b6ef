//! Other topics' messages can have the names of topics as their keys.

use super::*;

#[test]
fn a_ledger_is_no_logs_for_its_keys_alone() {
    const KEY: &str = "persistent://acme/orders/t0";
    let without_first_byte = [&[0][..], &wire::update(KEY, 9)[1..]].concat();
    let of_another_topic = wire::update("persistent://acme/orders/t1", 9);
    for payload in [b"text".to_vec(), without_first_byte, of_another_topic] {
        for payloads in [vec![payload.clone()], vec![Vec::new(), payload]] {
            let mut cluster = cluster(1, 0);
            let entries: Vec<_> = payloads.iter().map(|payload| pulsar_entry(KEY, payload, cluster.now.time)).collect();
            let ledger = cluster.other_topic("acme/orders/audit", &entries);
            let reading = by_stats(&cluster, cluster.moment());
            assert_all_true(&reading, &cluster, "namespaces");
            assert_eq!(fate(&reading, ledger), Value::Null);
        }
    }
}
