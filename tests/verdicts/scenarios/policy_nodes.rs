//! Policies in the metadata store (PIP-469).

use super::*;

const STORED: &str = "acme/stored";

fn set(cluster: &mut Cluster, scope: &str, namespace: &str, local: &str, ttl: i32) {
    let node = json!({"messageTTLInSeconds": ttl, "messageTTLSet": true, "globalPolicies": scope == "global"});
    cluster.put(&format!("/admin/topic-policies/{scope}/{namespace}/persistent/{local}"), node.to_string());
}

/// Beside the two namespaces with logs, one without, that has two local sets and a global one.
fn with_nodes(ensembles: usize) -> Cluster {
    let mut cluster = cluster(ensembles, 0);
    cluster.put(&format!("/admin/policies/{STORED}"), "{}");
    cluster.put(&format!("/admin/local-policies/{STORED}"), "{}");
    for (scope, local, ttl) in
        [("local", "a+b%2F", 1), ("local", "t", 9), ("local", "t", 2), ("global", "g", 3), ("local", "x", 4)]
    {
        set(&mut cluster, scope, STORED, local, ttl);
    }
    cluster.delete(&format!("/admin/topic-policies/local/{STORED}/persistent/x"));
    cluster
}

fn all() -> Policies {
    ttls(STORED, &[("a b/", 1), ("t", 2), ("g", 3)])
}

#[test]
fn nodes_are_read_beside_logs_from_any_ensembles_and_from_bundles() {
    for (ensembles, with_snapshot) in [(1, false), (1, true), (3, false)] {
        let mut cluster = with_nodes(ensembles);
        if with_snapshot {
            cluster.snapshot(0);
            cluster.publish(ORDERS, "t0", Some(5));
            cluster.roll_over(LOG);
        }
        let copier = Copier::new(&cluster);
        let paths = copier.files(cluster.moment());
        let bundle = export(&paths, &[], &copier.fresh("all")).unwrap();
        for reading in [plain(&paths), plain(&[bundle])] {
            assert_all_true(&reading, &cluster, "cluster");
            assert_complete(&reading, STORED, &all());
            assert_eq!(Vec::from_iter(reading.rows_of(STORED).map(|row| &row["global"])), [false, true, false]);
        }
        let other = export(&paths, &[IOT.into()], &copier.fresh("other")).unwrap();
        assert!(!String::from_utf8_lossy(&fs::read(other).unwrap()).contains("stored"));
    }
}

#[test]
fn each_scope_needs_its_own_tree() {
    let cluster = with_nodes(3);
    let copier = Copier::new(&cluster);
    let without = |index: usize| {
        let mut ensembles = copier.ensembles(cluster.moment());
        ensembles.remove(index);
        plain(&[copier.bookies(cluster.moment()), ensembles].concat())
    };
    assert_doubt(&without(0), STORED, "partial-metadata", "only the global ones");
    assert_doubt(&without(1), STORED, "partial-metadata", "lack the global ones");
    assert_eq!(without(1).report["covers"], "namespaces");
}

#[test]
fn nodes_that_are_older_than_the_bookies_or_a_past_time_are_unproven() {
    let mut cluster = with_nodes(1);
    let copied = cluster.moment();
    cluster.other_topic("acme/stored/t", &[b"other traffic".to_vec()]);
    let copier = Copier::new(&cluster);
    let stale = plain(&[copier.bookies(cluster.moment()), copier.ensembles(copied)].concat());
    assert_doubt(&stale, STORED, "stale-metadata", "older than the data");
    let past = read(&copier.files(cluster.moment()), |inputs| inputs.as_of = Some(cluster.now.time));
    assert_doubt(&past, STORED, "erased-history", "keeps no past");
}

#[test]
fn a_node_that_cannot_be_read_is_a_gap() {
    for node in ["", "[]", r#"{"messageTTLInSeconds":"soon"}"#, r#"{"resourceGroupName":"a"}"#] {
        let mut cluster = with_nodes(1);
        cluster.put(&format!("/admin/topic-policies/local/{STORED}/persistent/bad"), node);
        let reading = by_files(&cluster);
        let own = reading.namespace(STORED);
        assert_eq!([&own["verdict"], &own["gaps"][0]["kind"]], ["incomplete", "undecodable"], "{node}");
    }
}

#[test]
fn a_log_hides_the_nodes_and_a_deleted_namespace_has_none() {
    let mut cluster = cluster(1, 0);
    cluster.delete_log(ORDERS, false);
    set(&mut cluster, "local", ORDERS, "t7", 7);
    let stored = ttls(ORDERS, &[("t7", 7)]);
    assert_complete(&by_files(&cluster), ORDERS, &stored);

    pause(&mut cluster);
    cluster.create_log(ORDERS, 0);
    assert_doubt(&by_files(&cluster), ORDERS, "hidden-policies", "--recover-lost");
    assert_eq!(recovering(&Copier::new(&cluster).files(cluster.moment())).policies(ORDERS), stored);
    cluster.publish(ORDERS, "t8", Some(8));
    assert_complete(&by_files(&cluster), ORDERS, &ttls(ORDERS, &[("t8", 8)]));

    pause(&mut cluster);
    set(&mut cluster, "local", ORDERS, "t7", 9);
    assert_doubt(&by_files(&cluster), ORDERS, "hidden-policies", "after its log was created");

    cluster.delete_log(ORDERS, false);
    cluster.delete_namespace(ORDERS);
    assert_eq!(names(&by_files(&cluster)), [IOT]);
}

#[test]
fn nodes_are_left_out_only_if_every_store_shows_their_namespace_deleted() {
    let mut cluster = with_nodes(3);
    cluster.delete(&format!("/admin/policies/{STORED}"));
    let still_served = by_files(&cluster);
    assert_eq!(still_served.namespace(STORED)["doubt_kinds"], json!(["may-be-deleted"]));
    assert_eq!(still_served.policies(STORED), all());

    cluster.delete(&format!("/admin/local-policies/{STORED}"));
    assert_eq!(names(&by_files(&cluster)), [ORDERS, IOT]);

    let mut cluster = with_nodes(1);
    ["policies", "local-policies"].iter().for_each(|tree| cluster.delete(&format!("/admin/{tree}/{STORED}")));
    let copied = cluster.moment();
    cluster.other_topic("acme/stored/t", &[b"other traffic".to_vec()]);
    let copier = Copier::new(&cluster);
    let stale = plain(&[copier.bookies(cluster.moment()), copier.ensembles(copied)].concat());
    assert_eq!((&stale.namespace(STORED)["verdict"], stale.policies(STORED)), (&json!("unproven"), all()));
}

#[test]
fn a_declared_namespace_that_no_broker_has_served_keeps_its_nodes() {
    let mut cluster = with_nodes(1);
    cluster.delete(&format!("/admin/local-policies/{STORED}"));
    assert_complete(&by_files(&cluster), STORED, &all());
}

#[test]
fn a_node_that_is_deleted_by_now_makes_a_past_time_unproven() {
    for scope in ["local", "global"] {
        let mut cluster = cluster(3, 0);
        cluster.put(&format!("/admin/policies/{STORED}"), "{}");
        set(&mut cluster, scope, STORED, "t", 1);
        let then = cluster.now.time;
        pause(&mut cluster);
        cluster.delete(&format!("/admin/topic-policies/{scope}/{STORED}/persistent/t"));
        let past = read(&Copier::new(&cluster).files(cluster.moment()), |inputs| inputs.as_of = Some(then));
        assert_doubt(&past, STORED, "erased-history", "keeps no past");
    }
}

#[test]
fn a_store_with_nodes_and_without_any_topic_is_read() {
    let mut cluster = Cluster::new(1, 1, [1, 1, 1], 3, "/east");
    cluster.put(&format!("/admin/policies/{STORED}"), "{}");
    set(&mut cluster, "local", STORED, "t", 1);
    assert_complete(&plain(&Copier::new(&cluster).ensembles(cluster.moment())), STORED, &ttls(STORED, &[("t", 1)]));
}
