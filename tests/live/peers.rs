//! Two clusters that replicate to each other: `lab`, which is changed, and its peer `west`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::faults::start_slow_replay;
use crate::lab::Lab;
use crate::replaying::problems;
use crate::tool::total;

const REPLAY: &str = "--url URL --allow-unproven --execute";

fn create_namespace(on: &[&Lab], namespace: &str, clusters: &[&str]) {
    let bundles = json!({"numBundles": 1, "boundaries": ["0x00000000", "0xffffffff"]});
    for lab in on {
        let tenant = namespace.split_once('/').unwrap().0;
        lab.must("PUT", &format!("tenants/{tenant}"), json!({"allowedClusters": ["lab", "west"]}));
        lab.must(
            "PUT",
            &format!("namespaces/{namespace}"),
            json!({"bundles": bundles, "replication_clusters": clusters}),
        );
    }
}

pub fn replicate(lab: &Lab, west: &Lab, namespace: &str) {
    create_namespace(&[lab, west], namespace, &["lab", "west"]);
    [west, lab].iter().for_each(|lab| lab.create_topic(&format!("persistent://{namespace}/t")));
}

pub fn global_sets_are_followed_to_the_peer(lab: &Lab, west: &Lab) {
    replicate(lab, west, "geo/reach");
    lab.one_set("reach", "geo/reach/t", true, json!({"messageTTLInSeconds": 5}));
    let report = lab.report(&format!("replay reach.jsonl {REPLAY} --timeout 90"), 0);
    let expected = json!([{"cluster": "west", "reached": 1, "not_reached": [], "not_asked": null}]);
    assert_eq!(report["verification"]["namespaces"][0]["peers"], expected);
    west.await_ttl("geo/reach/t", Some(5), true);

    // The peer's copy of this namespace does not replicate back, so a change there stays there.
    create_namespace(&[lab], "geo/apart", &["lab", "west"]);
    create_namespace(&[west], "geo/apart", &["west"]);
    lab.one_set("apart", "geo/apart/t", true, json!({"messageTTLInSeconds": 5}));
    lab.run(&format!("replay apart.jsonl {REPLAY} --timeout 90")).exits(0).says("west has 1 of 1 global");
    west.set_ttl("geo/apart/t", 6, true);
    lab.run("verify apart.jsonl --url URL --timeout 15").exits(3).says("geo/apart/t have not reached west");
}

pub fn a_list_that_lacks_the_peer_is_refused(lab: &Lab, west: &Lab) {
    replicate(lab, west, "geo/list");
    lab.one_set("list", "geo/list/t", true, json!({"replicationClusters": ["lab"]}));
    for command in ["replay list.jsonl", "repair list.jsonl --namespace geo/list"] {
        let run = lab.run(&format!("{command} {REPLAY} --allow-invalid --allow-unchecked-peers --json")).exits(1);
        assert_eq!(problems(&run.says("the peer west").never_says("--map-cluster").json()), ["peer-deletes-topic"]);
    }
    lab.one_set("own", "geo/list/t", true, json!({"replicationClusters": ["west"]}));
    let run = lab.run(&format!("replay own.jsonl {REPLAY} --json")).exits(1).never_says("--map-cluster");
    assert_eq!((problems(&run.json()), lab.entries_added("geo/list")), (vec!["cluster-list"], 0));

    // A local list stays on its own cluster.
    lab.one_set("local", "geo/list/t", false, json!({"replicationClusters": ["lab"]}));
    lab.run(&format!("replay local.jsonl {REPLAY}")).exits(0);
    assert!(west.cat("URL --namespace geo/list").is_empty());
    assert!(west.get("persistent/geo/list").as_array().unwrap().contains(&json!("persistent://geo/list/t")));
}

pub fn a_set_that_would_erase_the_peers_is_refused(lab: &Lab, west: &Lab) {
    replicate(lab, west, "geo/erase");
    west.set_ttl("geo/erase/t", 1000, false);
    lab.one_set("erase", "geo/erase/t", true, json!({"messageTTLInSeconds": 5}));
    let run = lab.run(&format!("replay erase.jsonl {REPLAY} --json")).exits(1).says("the peer west");
    assert_eq!((problems(&run.json()), lab.entries_added("geo/erase")), (vec!["peer-loses-policies"], 0));
    assert_eq!(total(&lab.report(&format!("replay erase.jsonl {REPLAY} --scope local"), 0), "published"), 0);

    // A global set that the cluster has already is no new harm.
    lab.set_ttl("geo/erase/t", 5, true);
    assert_eq!(total(&lab.report("replay erase.jsonl --url URL --allow-unproven", 0), "unchanged"), 1);
}

pub fn a_namespace_of_the_peer_is_refused(lab: &Lab) {
    create_namespace(&[lab], "geo/theirs", &["west"]);
    lab.one_set("theirs", "geo/theirs/t", false, json!({"messageTTLInSeconds": 5}));
    let run = lab.run(&format!("replay theirs.jsonl {REPLAY} --json")).exits(1).says("belongs to west");
    assert_eq!(problems(&run.json()), ["other-cluster"]);
    lab.run("verify theirs.jsonl --url URL").exits(3).says("belongs to west");
}

pub fn another_cluster_is_an_input_and_gets_its_own_undo_file(lab: &Lab, west: &Lab) {
    let running = start_slow_replay(lab, "shared", "4.2.4", "--url URL --rate 2");
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, None);

    create_namespace(&[west], "slow/shared", &["west"]);
    west.set_ttl("slow/shared/t00000", 4242, false);
    let report = lab.report(&format!("replay shared.avro --url {} --allow-unproven --execute", west.url()), 0);
    assert_eq!((&report["undo_file_kept"], &report["older_undo_file"]), (&json!(false), &json!("shared.undo.1.avro")));
    assert_eq!((lab.saved_ttls("shared.undo.avro")[0], lab.saved_ttls("shared.undo.1.avro")[0]), (Some(4242), None));

    // The broker URL is the target's, and must not be used to read the other cluster.
    let flags =
        format!("{} --namespace slow/shared --url URL --broker-url pulsar://127.0.0.1:{}", west.url(), lab.port + 1);
    assert_eq!(lab.report(&format!("replay {flags} --execute"), 0)["undo_file"], "ledgerlift-replay.undo.avro");
    lab.run(&format!("verify {flags}")).exits(0);
    assert_eq!(lab.cat("URL --namespace slow/shared"), lab.cat("shared.avro"));
}

pub fn a_peer_that_is_down_needs_a_flag(lab: &Lab, west: &Lab) {
    replicate(lab, west, "geo/down");
    west.down(&["--kill"]);
    lab.one_set("down", "geo/down/t", true, json!({"messageTTLInSeconds": 5}));
    let run = lab.run(&format!("replay down.jsonl {REPLAY} --json")).exits(1).says("the peer west could not be asked");
    assert_eq!(problems(&run.json()), ["peer-unchecked"]);

    let report = lab.report(&format!("replay down.jsonl {REPLAY} --allow-unchecked-peers"), 0);
    assert_ne!(report["verification"]["namespaces"][0]["peers"][0]["not_asked"], Value::Null);
    lab.await_ttl("geo/down/t", Some(5), true);
    lab.undo(&report);
    lab.await_ttl("geo/down/t", None, true);
}
