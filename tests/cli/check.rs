//! Each finding of `check`, with a case that raises it and one that does not.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::model::Release;
use crate::support::synthetic::Log;
use crate::support::{Run, Scratch, bookies_and, capture, command, run};

/// The finding, if it is raised. The exit code must follow the blockers.
fn finding(id: &str, flags: &str, inputs: &[PathBuf]) -> Option<Value> {
    let result = run(&format!("check --json {flags}"), inputs);
    let findings = result.json()["findings"].as_array().unwrap_or_else(|| panic!("{result:?}")).clone();
    assert_eq!(result.code, Some(if findings.iter().any(|finding| finding["severity"] == "blocker") { 3 } else { 0 }));
    for finding in &findings {
        assert!((1..=3).contains(&finding["examples"].as_array().unwrap().len()), "{finding:#}");
        assert!(!finding["remedy"].as_str().unwrap().is_empty(), "{finding:#}");
    }
    findings.into_iter().find(|finding| finding["id"] == id)
}

fn in_capture(id: &str, name: &str, release: &str) -> Option<Value> {
    finding(id, &format!("--to {release}"), &bookies_and(&capture(name), &["zookeeper"]))
}

fn raises(id: &str, from: &str, flags: &str, updates: &[(&str, Value)]) -> bool {
    let scratch = Scratch::new();
    finding(id, flags, &[scratch.write("0.log", Log::of(&Release::new(from), updates.to_vec()).bytes)]).is_some()
}

#[test]
fn the_three_failures_of_2_7_to_2_8_are_predicted_per_release() {
    let raised = |release| {
        ["schema-rejected", "undecodable-events", "null-throws"]
            .map(|id| in_capture(id, "simple-2.7.4", release).is_some())
    };
    assert_eq!([raised("2.8.1"), raised("2.8.2"), raised("2.7.5")], [[true; 3], [false, true, false], [false; 3]]);
    run("check --to 2.8.1", &bookies_and(&capture("simple-2.7.4"), &["zookeeper"]))
        .exits(3)
        .says("blocker schema-rejected (4)")
        .says("remedy: ");
}

#[test]
fn a_superseded_event_counts_since_brokers_read_it_too() {
    let quota = json!({"backLogQuotaMap": {"destination_storage": {"limit": 5}}});
    assert!(raises(
        "undecodable-events",
        "2.7.4",
        "--to 2.8.2",
        &[("x", quota), ("x", json!({"backLogQuotaMap": {}}))]
    ));
    assert!(!raises("undecodable-events", "2.7.4", "--to 2.8.2", &[("x", json!({"backLogQuotaMap": {}}))]));
}

#[test]
fn each_fatal_null_is_tied_to_its_releases() {
    let set = json!({"backLogQuotaMap": {}, "subscriptionTypesEnabled": []});
    let offload = json!({"backLogQuotaMap": {}, "offloadPolicies": {}});
    for (policies, throws, safe) in
        [(json!({}), "4.0.5", "4.0.6"), (set, "2.11.0", "2.11.1"), (offload, "4.0.7", "4.0.6")]
    {
        let updates = [("x", policies)];
        assert_eq!(
            [throws, safe].map(|to| raises("null-throws", "2.10.5", &format!("--to {to}"), &updates)),
            [true, false],
            "{throws}"
        );
    }
}

#[test]
fn findings_about_the_log_itself() {
    for (id, raised, quiet) in [
        ("unreadable-tombstones", ("busy-2.8.2", "2.8.1"), ("busy-2.8.2", "2.8.4")),
        ("loss", ("busy-2.8.2", "2.7.4"), ("busy-2.7.4", "2.8.4")),
        ("missing-topic", ("busy-2.7.4", "2.8.4"), ("simple-2.7.4", "2.8.4")),
        ("lost-policies", ("forgetful-2.7.4", "2.8.4"), ("busy-2.8.2", "2.8.4")),
        ("policies-at-risk", ("forgetful-2.7.4", "2.8.4"), ("busy-2.8.2", "2.8.4")),
        ("target-loses-policies", ("simple-2.7.4", "2.8.1"), ("simple-2.7.4", "2.8.2")),
        ("clear-credentials", ("busy-2.8.2", "2.8.4"), ("busy-2.7.4", "2.8.4")),
    ] {
        assert_eq!(
            [raised, quiet].map(|(name, release)| in_capture(id, name, release).is_some()),
            [true, false],
            "{id}"
        );
    }
    assert_eq!(in_capture("lost-policies", "forgetful-2.7.4", "2.8.4").unwrap()["count"], 99);
    assert!(
        !run("check --to 2.8.4", &bookies_and(&capture("busy-2.8.2"), &["zookeeper"]))
            .exits(0)
            .mentions("example-secret-value")
    );
}

#[test]
fn a_value_drifts_only_across_the_release_that_changed_its_meaning() {
    let quota = |key: &str, time: i32| json!({"backLogQuotaMap": {key: {"limitSize": 5, "limitTime": time}}});
    let rate =
        |limit: i32| json!({"publishRate": {"publishThrottlingRateInMsg": limit, "publishThrottlingRateInByte": -1}});
    for (id, from, across, within, drifting, steady) in [
        (
            "zero-max-consumers",
            "2.7.4",
            "2.8.0",
            "2.7.5",
            json!({"maxConsumerPerTopic": 0}),
            json!({"maxConsumerPerTopic": 1}),
        ),
        ("time-quota-key", "2.8.4", "2.8.0", "2.8.1", quota("message_age", 60), quota("destination_storage", -1)),
        ("message-age-quota", "2.8.4", "2.7.4", "2.8.1", quota("message_age", 60), quota("destination_storage", 60)),
        ("unlimited-rate", "2.8.4", "2.10.0", "2.9.5", rate(0), rate(10)),
        ("negative-limit", "2.8.4", "3.0.5", "3.1.0", json!({"maxMessageSize": -1}), json!({"maxMessageSize": 0})),
    ] {
        let cases = [(across, &drifting), (within, &drifting), (across, &steady)];
        assert_eq!(
            cases.map(|(to, policies)| raises(id, from, &format!("--to {to}"), &[("x", policies.clone())])),
            [true, false, false],
            "{id}"
        );
    }
}

#[test]
fn policies_under_a_partitions_name_go_dead_or_conflict() {
    let ttl = |ttl: i32| json!({"messageTTLInSeconds": ttl});
    let raised = |to: &str, updates: &[(&str, Value)]| {
        ["partition-policy-dead", "partition-policy-conflict"]
            .map(|id| raises(id, "2.7.4", &format!("--to {to}"), updates))
    };
    assert_eq!(raised("2.8.1", &[("x-partition-0", ttl(1))]), [true, false]);
    assert_eq!(raised("2.8.1", &[("x-partition-0", ttl(1)), ("x", ttl(2))]), [false, true]);
    assert_eq!(raised("2.8.1", &[("x-partition-0", ttl(1)), ("x", ttl(1))]), [false, false]);
    assert_eq!(raised("2.8.0", &[("x-partition-0", ttl(1))]), [false, false]);
}

#[test]
fn a_cluster_list_must_hold_the_target_cluster() {
    let updates = [("x", json!({"replicationClusters": ["east"]}))];
    let raised = |flags: &str| {
        ["self-deleting-topic", "cluster-list"].map(|id| raises(id, "2.10.5", &format!("--to 3.0 {flags}"), &updates))
    };
    assert_eq!(
        [raised("--cluster west"), raised("--cluster west --map-cluster east=west"), raised("")],
        [[true, false], [false; 2], [false, true]]
    );
}

#[test]
fn a_mapping_is_never_advised_beside_a_global_cluster_list() {
    let line = |topic: &str, global: bool| {
        let policies = json!({"replicationClusters": ["east"]});
        format!("{}\n", json!({"topic": format!("persistent://t/n/{topic}"), "global": global, "policies": policies}))
    };
    let check = |flags: &str, lines: &str| {
        Run::of(&mut command(&format!("check - --to 4.2.4 {flags}"), &[""; 0]), lines.as_bytes())
    };
    check("--cluster west", &line("x", false)).exits(3).says("--map-cluster");
    let beside = check("--cluster west", &(line("x", false) + &line("y", true))).exits(3).says("self-deleting-topic");
    assert!(!beside.stdout.contains("--map-cluster"), "{}", beside.stdout);
    check("--cluster east", &line("y", true)).exits(0).says("global-cluster-list");
}

#[test]
fn quorums_out_of_order_are_an_invalid_value() {
    let raised = |ensemble: u32| {
        let quorums = json!({"bookkeeperEnsemble": ensemble, "bookkeeperWriteQuorum": 2, "bookkeeperAckQuorum": 2, "managedLedgerMaxMarkDeleteRate": 0.0});
        raises("invalid-value", "2.8.4", "--to 2.8.4", &[("x", json!({"persistence": quorums}))])
    };
    assert_eq!([1, 2].map(raised), [true, false]);
}

#[test]
fn an_event_that_convert_would_refuse_is_a_blocker() {
    let quota = |size: Option<i64>| {
        [("x", json!({"backLogQuotaMap": {"destination_storage": {"limitSize": size, "limitTime": 0}}}))]
    };
    assert_eq!([None, Some(5)].map(|size| raises("unconvertible", "2.8.4", "--to 2.8.4", &quota(size))), [true, false]);
}
