//! Events and entries around the brokers' `maxMessageSize`, and names that no URL can hold.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::replaying::problems;
use crate::tool::{by_subject, numbered, total};

pub const LOW_LIMIT: &str = "maxMessageSize=2000";
const REPLAY: &str = "--url URL --allow-unproven --execute";

/// Sets whose events have a little more than that many bytes.
fn padded(namespace: &str, count: u64, bytes: usize) -> Vec<(String, Value)> {
    let mut sets = numbered(namespace, count, 60);
    sets.iter_mut().for_each(|(_, set)| set["offloadPolicies"] = json!({"offloadersDirectory": "x".repeat(bytes)}));
    sets
}

fn replay(lab: &Lab, name: &str, sets: Vec<(String, Value)>, code: i32) -> Value {
    lab.replay_file(name, "4.2.4", sets);
    lab.report(&format!("replay {name}.avro {REPLAY}"), code)
}

pub fn a_name_too_long_to_ask_about_is_passed_over(lab: &Lab) {
    let topic = "persistent://size/name/t";
    lab.create_namespace("size/name", 0);
    lab.create_topic(topic);
    let rate = json!({"dispatchRate": {"dispatchThrottlingRateInMsg": 5, "dispatchThrottlingRateInByte": 5,
        "relativeToPublishRate": false, "ratePeriodInSecond": 1}});
    let policies = json!({"subscriptionPolicies": {"s".repeat(20_000): rate}});
    assert_eq!(total(&replay(lab, "long-name", vec![(topic.into(), policies)], 0)["verification"], "asked"), 1);
}

pub fn write_before_the_limit_is_lowered(lab: &Lab) {
    for (name, count, bytes) in
        [("single", 1, 3_000), ("batched", 1_100, 200), ("superseded", 1, 3_000), ("far", 1, 30_000)]
    {
        lab.create_namespace(&format!("size/{name}"), 0);
        replay(lab, name, padded(&format!("size/{name}"), count, bytes), 0);
    }
    replay(lab, "smaller", numbered("size/superseded", 1, 7), 0);
}

pub fn entries_that_brokers_discard_are_named(lab: &Lab) {
    for name in ["single", "batched"] {
        let named = format!("the policies of persistent://size/{name}/t00000");
        lab.run(&format!("verify {name}.avro --url URL")).exits(3).says(&named).says("raise maxMessageSize");
        let report = lab.report(&format!("repair --url URL --namespace size/{name} --execute"), 1);
        assert_eq!(problems(&report), ["too-large"]);
        assert_eq!(report["namespaces"][0]["ailments"][0]["id"], "too-large");
    }
    lab.create_topic("persistent://size/superseded/t00000");
    assert_eq!(total(&lab.report("verify smaller.avro --url URL", 0), "asked"), 1);
}

pub fn what_is_published_stays_within_the_limit(lab: &Lab) {
    lab.create_namespace("size/new", 0);
    // A broker stores the first of these, and closes the connection on the second.
    for (name, bytes) in [("past", 2_000), ("far-past", 30_000)] {
        assert_eq!(problems(&replay(lab, name, padded("size/new", 2, bytes), 1)), ["too-large"]);
        assert_eq!(lab.entries_added("size/new"), 0);
    }
    lab.create_topic("persistent://size/new/t01099");
    let report = replay(lab, "within", padded("size/new", 1_100, 600), 0);
    assert_eq!((total(&report["verification"], "asked"), lab.entries_added("size/new")), (1, 550));
    assert_eq!(by_subject(lab.java_state(&["size/new"])), lab.cat("within.avro"));
}

/// The broker cannot take such an entry from its bookie, so nothing shows its size.
pub fn an_entry_far_past_the_limit_points_to_it(lab: &Lab) {
    let report = lab.report("repair --url URL --namespace size/far --timeout 5 --execute", 1);
    let ailment = &report["namespaces"][0]["ailments"][0];
    assert_eq!(ailment["id"], "unreadable-ledger");
    assert!(ailment["detail"].as_str().unwrap().contains("maxMessageSize is only 2000"), "{ailment}");
}
