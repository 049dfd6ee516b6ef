//! What `replay` refuses, what it publishes, and how it is undone.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::admin::topic_path;
use crate::lab::Lab;
use crate::tool::{by_subject, numbered, total, unpack, with_policies};

pub fn problems(report: &Value) -> Vec<&str> {
    report["problems"].as_array().unwrap().iter().map(|problem| problem["id"].as_str().unwrap()).collect()
}

pub fn preflight_lists_every_problem(lab: &Lab) {
    lab.replay_file("wrong", "2.10", [numbered("no/such", 1, 60), numbered("nor/this", 1, 60)].concat());
    let report = lab.report("replay wrong.avro --url URL --execute", 1);
    assert_eq!(problems(&report), ["unproven", "no-namespace", "no-namespace"]);
    assert!(!lab.dir().join("wrong.undo.avro").exists());

    // A file for another release is converted. No run below may leave anything in the namespace.
    ["no/such", "nor/this"].iter().for_each(|namespace| lab.create_namespace(namespace, 0));
    assert_eq!(total(&lab.report("replay wrong.avro --url URL --allow-unproven", 0), "create"), 2);

    lab.replay_file(
        "newer",
        "2.10",
        [("persistent://no/such/t".into(), json!({"schemaCompatibilityStrategy": "FULL"}))],
    );
    assert_eq!(problems(&lab.report("replay newer.avro --url URL --allow-unproven --execute", 1)), ["loss"]);
    assert_eq!(lab.report("verify newer.avro --url URL", 3)["losses"][0]["field"], "schemaCompatibilityStrategy");
    lab.run("replay newer.avro --url URL --allow-unproven --allow-loss").exits(0).says("schemaCompatibilityStrategy");

    let whole = std::fs::read(lab.dir().join("wrong.avro")).unwrap();
    std::fs::write(lab.dir().join("cut.avro"), &whole[..whole.len() - 20]).unwrap();
    lab.run("replay cut.avro --url URL --allow-unproven --execute").exits(1).says("cut.avro");
    assert_eq!(lab.get("persistent/no/such"), json!([]));
}

pub fn disabled_policies_are_refused(lab: &Lab) {
    let run = lab.run("replay busy.avro --url URL --execute --json").exits(1).says("topicLevelPoliciesEnabled");
    assert_eq!(problems(&run.json()), ["policies-disabled"]);
    lab.run("verify busy.avro --url URL").exits(3).says("topicLevelPoliciesEnabled");
}

pub fn undo_restores_the_earlier_state(lab: &Lab) {
    lab.create_namespace("undo/n", 0);
    let [same, changed, new, other] = [0, 1, 2, 3].map(|index| format!("persistent://undo/n/t{index:05}"));
    lab.create_topic(&new);
    for (topic, ttl) in [(&same, 100), (&changed, 7), (&other, 8)] {
        lab.create_topic(topic);
        lab.must("POST", &format!("{}/messageTTL?messageTTL={ttl}", topic_path(topic)), Value::Null);
        lab.await_policy(topic, "messageTTL", "", &json!(ttl));
    }
    lab.replay_file("three", "2.8.2", numbered("undo/n", 3, 100));

    let verified = lab.report("verify three.avro --url URL", 3);
    assert_eq!(["same", "differs", "missing", "extra"].map(|count| total(&verified, count)), [1; 4]);
    lab.run("verify three.avro --url URL").exits(3).says("messageTTLInSeconds");

    let before = lab.entries_added("undo/n");
    let report = lab.report("replay three.avro --url URL --allow-unproven --execute", 0);
    assert_eq!(["create", "overwrite", "unchanged", "only_on_target"].map(|count| total(&report, count)), [1; 4]);
    assert_eq!(lab.entries_added("undo/n"), before + 2);
    lab.await_policy(&changed, "messageTTL", "", &json!(101));

    let first_undo = std::fs::read(lab.dir().join("three.undo.avro")).unwrap();
    lab.run("replay three.avro --url URL --allow-unproven --execute").exits(0).says("three.undo.avro");
    assert_eq!(std::fs::read(lab.dir().join("three.undo.avro")).unwrap(), first_undo);

    // A file that is no undo file is neither trusted nor moved.
    lab.replay_file("five", "2.8.2", numbered("undo/n", 5, 100));
    let refused = lab.report("replay five.avro --url URL --allow-unproven --execute --undo-file three.avro", 1);
    assert_eq!(problems(&refused), ["undo-file"]);

    lab.run("replay three.undo.avro --url URL --execute").exits(0);
    for (topic, ttl) in [(&same, json!(100)), (&changed, json!(7)), (&new, json!(null)), (&other, json!(8))] {
        lab.await_policy(topic, "messageTTL", "", &ttl);
    }
}

pub fn a_history_is_folded_first(lab: &Lab) {
    let expected = with_policies(unpack("busy-2.8.2", lab.dir()));
    lab.create_namespace("past/orders", 0);
    // This one has the secret.
    lab.create_namespace("past/iot", 0);
    let select = "--namespace acme/orders --map-namespace acme/orders=past/orders \
                  --namespace globex/iot --map-namespace globex/iot=past/iot";
    lab.run(&format!("convert busy-2.8.2/bookie0 busy-2.8.2/bookie1 busy-2.8.2/bookie2 busy-2.8.2/zookeeper {select} --history --to 2.8.2 -o history.avro")).exits(0);
    lab.run("replay history.avro --url URL --execute").exits(0).never_says("example-secret-value");

    let moved = |(topic, _): &(String, bool)| {
        Some(format!("persistent://past/orders/{}", topic.strip_prefix("persistent://acme/orders/")?))
    };
    let topics: Vec<_> = expected.keys().filter_map(moved).collect();
    assert_eq!(lab.entries_added("past/orders"), topics.len() as u64);
    let stored = by_subject(lab.java_state(&["past/orders", "past/iot"]));
    assert_eq!(stored, with_policies(lab.cat("history.avro")));
    assert!(stored.values().any(|policies| policies.to_string().contains("example-secret-value")));
    let stored_topics = stored.into_keys().map(|(topic, _)| topic);
    assert_eq!(stored_topics.filter(|topic| topic.contains("/orders/")).collect::<Vec<_>>(), topics);
}

const ODD_NAMES: [&str; 8] = [
    "two words",
    "100%",
    "what?a=b#c",
    "it's \"quoted\" $(true)",
    "a+b&c;d",
    "\u{1b}[31mred",
    "\u{1F600}\u{10348}",
    "%2F%zz",
];

pub fn odd_names_are_routed_and_served(lab: &Lab) {
    lab.create_namespace("odd/names", 5);
    let topics = ODD_NAMES.map(|name| format!("persistent://odd/names/{name}"));
    topics.iter().for_each(|topic| lab.create_topic(topic));
    let release = lab.get("brokers/version");
    lab.replay_file(
        "odd",
        release.as_str().unwrap(),
        topics.clone().map(|topic| (topic, json!({"messageTTLInSeconds": 60}))),
    );
    lab.run("verify odd.avro --url URL").exits(3).says("31mred").never_says("\u{1b}");

    let report = lab.report("replay odd.avro --url URL --allow-unproven --execute", 0);
    assert_eq!(total(&report["verification"], "asked"), topics.len() as u64);

    // The broker must put its own next event for each topic in the partition that ours went to.
    let counts = || -> Vec<_> {
        let added = |log| lab.get(&format!("{log}/internalStats"))["entriesAddedCounter"].as_u64().unwrap();
        lab.logs("odd/names").into_iter().map(added).collect()
    };
    let ours = counts();
    for topic in &topics {
        lab.await_policy(topic, "messageTTL", "", &json!(60));
        lab.must("POST", &format!("{}/messageTTL?messageTTL=61", topic_path(topic)), Value::Null);
        lab.await_policy(topic, "messageTTL", "", &json!(61));
    }
    assert_eq!(counts(), ours.iter().map(|count| count * 2).collect::<Vec<_>>());
    assert_eq!(total(&lab.report("verify odd.avro --url URL", 3), "differs"), topics.len() as u64);
}

pub fn global_and_recent_policies_are_served(lab: &Lab) {
    let (source, copy) = ("persistent://recent/source/t", "persistent://recent/copy/t");
    for (namespace, topic) in [("recent/source", source), ("recent/copy", copy)] {
        lab.create_namespace(namespace, 0);
        lab.create_topic(topic);
    }
    let offload = |secret| json!({"managedLedgerOffloadDriver": "aws-s3", "s3ManagedLedgerOffloadBucket": "b", "s3ManagedLedgerOffloadCredentialSecret": secret});
    for (method, route, body) in [
        ("POST", "messageTTL?messageTTL=5", Value::Null),
        ("POST", "messageTTL?messageTTL=6&isGlobal=true", Value::Null),
        ("POST", "replication", json!(["lab"])),
        ("PUT", "schemaCompatibilityStrategy", json!("FULL")),
        ("POST", "schemaValidationEnforced", json!(true)),
        ("POST", "a%20b/dispatchRate", json!({"dispatchThrottlingRateInMsg": 5})),
        ("POST", "autoSubscriptionCreation", json!({"allowAutoSubscriptionCreation": true})),
        ("POST", "dispatcherPauseOnAckStatePersistent", Value::Null),
        ("POST", "subscriptionExpirationTime?subscriptionExpirationTime=5", Value::Null),
        ("POST", "delayedDelivery", json!({"active": true, "tickTime": 5, "maxDeliveryDelayInMillis": 77})),
        ("POST", "offloadPolicies", offload("hunter2")),
    ] {
        lab.must(method, &format!("{}/{route}", topic_path(source)), body);
    }
    lab.run(
        "convert URL --namespace recent/source --map-namespace recent/source=recent/copy --to 4.2.4 -o recent.avro",
    )
    .exits(0);
    let run = lab.run("replay recent.avro --url URL --execute --json").exits(0).never_says("hunter2");
    assert_eq!(total(&run.json()["verification"], "asked"), 2);
    lab.await_policy(copy, "messageTTL", "", &json!(5));
    lab.await_policy(copy, "messageTTL?isGlobal=true", "", &json!(6));

    // Like the broker's own, the local event is confined to this cluster, and the global one is not.
    let confined = |number| lab.message_header("recent/copy", number, "X-Pulsar-replicated-to");
    assert_eq!(BTreeSet::from([confined(1), confined(2)]), BTreeSet::from([None, Some("lab".into())]));

    let changed = offload("swordfish");
    lab.must("POST", &format!("{}/offloadPolicies", topic_path(copy)), changed);
    lab.run("verify recent.avro --url URL")
        .exits(3)
        .says("CredentialSecret")
        .never_says("hunter2")
        .never_says("swordfish");
}

pub fn a_fatal_cluster_list_is_refused(lab: &Lab) {
    lab.create_namespace("lists/n", 0);
    lab.replay_file("lists", "4.2.4", [("persistent://lists/n/t".into(), json!({"replicationClusters": ["old"]}))]);
    let run = lab.run("replay lists.avro --url URL --allow-unproven --execute --json").exits(1).says("--map-cluster");
    assert_eq!((problems(&run.json()), lab.entries_added("lists/n")), (vec!["cluster-list"], 0));
}
