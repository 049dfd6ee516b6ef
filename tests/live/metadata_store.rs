//! Policies in the metadata store (PIP-469), and their way there from a log and back.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::{Lab, eventually};
use crate::runbook::Runbook;
use crate::tool::{numbered, total, with_policies};

pub const SERVICE: &str =
    "--set=topicPoliciesServiceClassName=org.apache.pulsar.broker.service.MetadataStoreTopicPoliciesService";
const RELOCATED: &str = "moving/n";
const BYSTANDER: &str = "moving/stays";
const ODD: &str = "a b+c%";

fn zookeeper(lab: &Lab) -> String {
    format!("zk:127.0.0.1:{}", lab.port + 2)
}

fn has_log(lab: &Lab, namespace: &str) -> bool {
    lab.get(&format!("persistent/{namespace}?includeSystemTopic=true")).to_string().contains("__change_events")
}

/// Sets, through the admin API, every policy that one broker can be given. That makes five policy sets.
fn populate(lab: &Lab, namespace: &str) {
    lab.create_namespace(namespace, 0);
    ["all", "bare", "offloaded", ODD]
        .iter()
        .for_each(|name| lab.create_topic(&format!("persistent://{namespace}/{name}")));
    lab.must("PUT", &format!("non-persistent/{namespace}/wide/partitions"), json!(2));
    lab.must("PUT", &format!("persistent/{namespace}/all/subscription/slow"), json!({"ledgerId": -1, "entryId": -1}));
    let rate = json!({"dispatchThrottlingRateInMsg": 5, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1});
    let quota = json!({"limitSize": 4096, "limitTime": -1, "policy": "producer_exception"});
    let quorums = json!({"bookkeeperEnsemble": 1, "bookkeeperWriteQuorum": 1, "bookkeeperAckQuorum": 1});
    let inactive =
        json!({"inactiveTopicDeleteMode": "delete_when_no_subscriptions", "maxInactiveDurationSeconds": 9000});
    let mut calls = vec![
        ("messageTTL?messageTTL=0", Value::Null),
        ("messageTTL?messageTTL=77&isGlobal=true", Value::Null),
        ("subscriptionExpirationTime?subscriptionExpirationTime=9000", Value::Null),
        ("retention", json!({"retentionTimeInMinutes": 90, "retentionSizeInMB": 10})),
        ("backlogQuota", quota),
        ("persistence", quorums),
        ("deduplicationEnabled", json!(false)),
        ("inactiveTopicPolicies", inactive),
        ("publishRate", json!({"publishThrottlingRateInMsg": 8, "publishThrottlingRateInByte": 800})),
        ("subscribeRate", json!({"subscribeThrottlingRatePerConsumer": 3, "ratePeriodInSecond": 30})),
        ("subscriptionTypesEnabled", json!(["Exclusive", "Key_Shared"])),
        ("delayedDelivery", json!({"active": true, "tickTime": 500})),
        ("replication", json!(["lab"])),
        ("schemaValidationEnforced", json!(true)),
        ("autoSubscriptionCreation", json!({"allowAutoSubscriptionCreation": true})),
        ("dispatcherPauseOnAckStatePersistent", Value::Null),
    ];
    let rates = ["dispatchRate", "subscriptionDispatchRate", "replicatorDispatchRate", "slow/dispatchRate"];
    calls.extend(rates.map(|route| (route, rate.clone())));
    let counts = [
        "deduplicationSnapshotInterval",
        "maxProducers",
        "maxConsumers",
        "maxConsumersPerSubscription",
        "maxSubscriptionsPerTopic",
        "maxUnackedMessagesOnConsumer",
        "maxUnackedMessagesOnSubscription",
        "maxMessageSize",
        "compactionThreshold",
    ];
    calls.extend(counts.into_iter().zip(1000..).map(|(route, count)| (route, json!(count))));
    for (route, body) in calls {
        lab.must("POST", &format!("persistent/{namespace}/all/{route}"), body);
    }
    lab.must("PUT", &format!("persistent/{namespace}/all/schemaCompatibilityStrategy"), json!("BACKWARD"));
    lab.must("POST", &format!("persistent/{namespace}/a%20b%2Bc%25/maxProducers"), json!(3));
    lab.must("POST", &format!("non-persistent/{namespace}/wide/maxConsumers"), json!(4));
    let offload = json!({
        "managedLedgerOffloadDriver": "aws-s3", "s3ManagedLedgerOffloadBucket": "cold",
        "s3ManagedLedgerOffloadCredentialSecret": "hunter2", "managedLedgerExtraConfigurations": {"a": "b"},
    });
    lab.must("POST", &format!("persistent/{namespace}/bare/maxProducers?isGlobal=true"), json!(1));
    lab.must("DELETE", &format!("persistent/{namespace}/bare/maxProducers?isGlobal=true"), Value::Null);
    lab.must("POST", &format!("persistent/{namespace}/offloaded/offloadPolicies"), offload);
}

/// The namespace's policy sets, once they are shown to be those of [`populate`].
#[track_caller]
fn populated(lab: &Lab, input: &str, namespace: &str) -> BTreeMap<(String, bool), Value> {
    let sets = with_policies(lab.cat(&format!("{input} --namespace {namespace}")));
    let set = |name: &str, global| &sets[&(format!("persistent://{namespace}/{name}"), global)];
    assert_eq!(sets.len(), 5, "{input}: {sets:?}");
    let unset = set("all", false).as_object().unwrap().iter().filter(|(_, value)| value.is_null());
    assert_eq!(Vec::from_iter(unset.map(|(name, _)| name)), ["entryFilters", "offloadPolicies", "shadowTopics"]);
    assert_eq!([&set("all", false)["messageTTLInSeconds"], &set("all", true)["messageTTLInSeconds"]], [0, 77]);
    assert_eq!(set("all", false)["subscriptionPolicies"]["slow"]["dispatchRate"]["dispatchThrottlingRateInMsg"], 5);
    assert_eq!(set(ODD, false)["maxProducerPerTopic"], 3);
    assert_eq!(set("offloaded", false)["offloadPolicies"]["s3ManagedLedgerOffloadCredentialSecret"], "hunter2");
    sets
}

/// Call it while the brokers still have their default service.
pub fn set_up_logs(lab: &Lab) {
    populate(lab, RELOCATED);
    lab.create_namespace(BYSTANDER, 3);
    lab.create_topic(&format!("persistent://{BYSTANDER}/t"));
    lab.must("POST", &format!("persistent/{BYSTANDER}/t/messageTTL?messageTTL=8"), Value::Null);
}

pub fn the_runbook_goes_there_and_back(lab: &mut Lab, options: &[&str]) {
    let (url, zookeeper) = (lab.url(), zookeeper(lab));
    let follow = |lab: &Lab, heading| {
        Runbook::open("metadata-store", lab, &[("URL", &url), ("ZK", &zookeeper), ("NAMESPACE", RELOCATED)])
            .follow(heading)
    };
    let restart = |lab: &mut Lab, system_topics: bool| {
        lab.set_options(&[options, &[SERVICE, &format!("--set=systemTopicEnabled={system_topics}")]].concat());
        lab.restart_broker();
    };
    let retention = |lab: &Lab, namespace: &str| lab.get(&format!("namespaces/{namespace}/retention"));
    let keeps_all = json!({"retentionTimeInMinutes": -1, "retentionSizeInMB": -1});
    populated(lab, "URL", RELOCATED);

    let refused = lab.report(&format!("relocate --into metadata-store --url URL --namespace {RELOCATED} --execute"), 1);
    assert_eq!(refused["problems"][0]["id"], "needs-rebuild");
    assert_eq!(retention(lab, RELOCATED), Value::Null);
    follow(lab, "1.").says("systemTopicEnabled=false");
    assert_eq!([retention(lab, RELOCATED), retention(lab, BYSTANDER)], [keeps_all.clone(), keeps_all.clone()]);

    restart(lab, false);
    lab.run(&format!("repair --url URL --namespace {BYSTANDER} --execute")).exits(1).says("use no log");
    lab.run(&format!("inspect URL --namespace {BYSTANDER}")).exits(0).says("system topics are off");
    let slow = format!("relocate --into metadata-store --url URL --namespace {RELOCATED} --rebuild --execute --rate 1");
    let killed = lab.spawn(&slow);
    eventually("a first set is in the store", || {
        let paths = ["all/messageTTL", "a%20b%2Bc%25/maxProducers", "offloaded/offloadPolicies"];
        let is_set = paths.iter().any(|path| !lab.get(&format!("persistent/{RELOCATED}/{path}")).is_null());
        is_set.then_some(()).ok_or("none yet".into())
    });
    drop(killed);
    assert!(has_log(lab, RELOCATED));
    follow(lab, "2.").says("moved");
    assert_eq!([retention(lab, RELOCATED), retention(lab, BYSTANDER)], [Value::Null, keeps_all]);

    restart(lab, true);
    follow(lab, "3.");
    assert_eq!([has_log(lab, RELOCATED), has_log(lab, BYSTANDER)], [false, true]);
    assert_eq!(retention(lab, BYSTANDER), Value::Null);
    lab.await_policy(&format!("persistent://{BYSTANDER}/t"), "messageTTL", "", &json!(8));
    populated(lab, &zookeeper, RELOCATED);

    let unproven = lab.report(&format!("relocate --into log --url URL --namespace {RELOCATED} --execute"), 1);
    assert_eq!(unproven["problems"][0]["id"], "unproven");
    follow(lab, "Back");
    restart(lab, true);
    lab.must("POST", &format!("persistent/{RELOCATED}/all/maxProducers"), json!(1));
    let report = lab.report(&format!("inspect {zookeeper} --namespace {RELOCATED} --require-complete"), 0);
    assert_eq!(report["namespaces"][0]["backend"], "log");
    assert_eq!(
        populated(lab, "URL", RELOCATED)[&(format!("persistent://{RELOCATED}/all"), false)]["maxProducerPerTopic"],
        1
    );
    assert_eq!(retention(lab, RELOCATED), Value::Null);

    let again = format!("relocate {zookeeper} --into metadata-store --url URL --namespace {RELOCATED} --rebuild");
    assert_eq!(lab.report(&again, 0)["problems"], json!([]));
    lab.must("DELETE", &format!("persistent/{RELOCATED}/all/slow/dispatchRate"), Value::Null);
    lab.must("DELETE", &format!("persistent/{RELOCATED}/a%20b%2Bc%25"), Value::Null);
    lab.run(&again).exits(1).says("old policies").says("/all").says(ODD);
}

pub fn every_route_reads_the_same(lab: &Lab) {
    let (namespace, zookeeper) = ("store/read", zookeeper(lab));
    populate(lab, namespace);
    let expected = populated(lab, &zookeeper, namespace);
    lab.run(&format!("export {zookeeper} --namespace {namespace} -o nodes.bundle")).exits(0);
    lab.run(&format!("export URL --namespace {namespace} -o answers.bundle")).exits(0);
    let (proven, unseen) = (json!(["complete", []]), json!(["unproven", ["unseen-policies"]]));
    for (input, verdict) in [
        (&zookeeper[..], &proven),
        ("cluster/zookeeper", &proven),
        ("cluster/bookie0 cluster/zookeeper", &proven),
        ("nodes.bundle", &proven),
        ("URL", &unseen),
        ("URL --from-bookies", &unseen),
        ("answers.bundle", &unseen),
    ] {
        assert_eq!(populated(lab, input, namespace), expected, "{input}");
        let report = lab.report(&format!("inspect {input} --namespace {namespace}"), 0);
        assert_eq!(&json!([report["verdict"], report["doubt_kinds"]]), verdict, "{input}");
        assert_eq!(report["namespaces"][0]["backend"], "metadata-store");
    }
    assert_eq!(lab.report("inspect nodes.bundle", 0)["namespaces"].as_array().unwrap().len(), 1);
    lab.run("cat nodes.bundle").exits(0).never_says("hunter2");
    assert_eq!(
        lab.report("inspect nodes.bundle --as-of 2100-01-01T00:00:00Z", 0)["doubt_kinds"],
        json!(["erased-history"])
    );
    assert_eq!(lab.report("check nodes.bundle --to 4.2.2", 3)["findings"][0]["id"], "metadata-store");
    lab.run(&format!("repair --url URL --namespace {namespace}"))
        .exits(0)
        .says("healthy")
        .says("in the metadata store");
    assert!(!has_log(lab, namespace));
}

pub fn a_replay_and_its_undo_go_through_the_admin_api(lab: &Lab) {
    let (namespace, zookeeper) = ("store/write", zookeeper(lab));
    populate(lab, namespace);
    let before = populated(lab, &zookeeper, namespace);
    let topic = |name: &str| format!("persistent://{namespace}/{name}");
    let rate = json!({"dispatchThrottlingRateInMsg": 2, "dispatchThrottlingRateInByte": 0, "ratePeriodInSecond": 1, "relativeToPublishRate": false});
    // The present quota is above this retention, and the present retention below the undo's quota.
    let smaller = json!({
        "retentionPolicies": {"retentionTimeInMinutes": 1, "retentionSizeInMB": 1},
        "backLogQuotaMap": {"message_age": {"limitSize": -1, "limitTime": 30, "policy": "producer_exception"}},
        "subscriptionPolicies": {"absent": {"dispatchRate": rate}},
    });
    let sets = [(topic("all"), smaller), (topic("bare"), json!({"messageTTLInSeconds": 7}))];
    let unsettable =
        [(topic("gone"), json!({"messageTTLInSeconds": 1})), (topic(ODD), json!({"replicationClusters": []}))];
    lab.replay_file("store", "4.2.4", sets.into_iter().chain(unsettable));

    let refused = lab.report("replay store.avro --url URL --allow-unproven --execute", 1);
    let problems = refused["problems"].as_array().unwrap();
    assert_eq!(Vec::from_iter(problems.iter().map(|problem| &problem["id"])), ["not-settable"; 2]);
    assert!(problems[0]["problem"].as_str().unwrap().contains(&topic("gone")), "{refused}");
    assert_eq!(populated(lab, &zookeeper, namespace), before);

    let done = lab.report("replay store.avro --url URL --allow-unproven --allow-loss --prune --execute", 0);
    assert_eq!(json!([total(&done, "published"), done["namespaces"][0]["backend"]]), json!([6, "metadata-store"]));
    lab.await_policy(&topic("bare"), "messageTTL", "", &json!(7));
    lab.await_policy(&topic("all"), "retention", "/retentionTimeInMinutes", &json!(1));
    lab.await_policy(&topic("all"), "absent/dispatchRate", "/dispatchThrottlingRateInMsg", &json!(2));
    lab.await_policy(&topic("all"), "maxProducers", "", &Value::Null);
    lab.run("verify store.avro --url URL --allow-loss").exits(0);
    lab.run("verify store.avro --url URL").exits(3).says("gone");
    assert_eq!(total(&lab.report("replay store.avro --url URL --allow-unproven --allow-loss", 0), "unchanged"), 3);

    lab.undo(&done);
    assert_eq!(populated(lab, &zookeeper, namespace), before);
    assert!(!has_log(lab, namespace));
}

pub fn a_killed_replay_keeps_its_undo_file_whole(lab: &Lab) {
    let namespace = "store/killed";
    lab.create_namespace(namespace, 0);
    let sets = numbered(namespace, 12, 100);
    sets.iter().for_each(|(topic, _)| lab.create_topic(topic));
    let read = || with_policies(lab.cat(&format!("URL --namespace {namespace}")));
    lab.replay_file("killed", "4.2.4", sets);
    let killed = lab.spawn("replay killed.avro --url URL --allow-unproven --execute --rate 2");
    eventually("a first set is written", || (!read().is_empty()).then_some(()).ok_or("none yet".into()));
    drop(killed);
    assert_eq!(lab.report("replay killed.avro --url URL --allow-unproven --execute", 0)["undo_file_kept"], true);
    assert_eq!(read().len(), 12);
    lab.run("replay killed.undo.avro --url URL --execute").exits(0);
    assert_eq!(read().len(), 0);
}

pub fn a_move_creates_no_log(lab: &Lab) {
    let zookeeper = zookeeper(lab);
    let line = format!("move {zookeeper} --url URL --namespace store/read --map-namespace store/read=store/moved");
    assert_eq!(lab.report(&format!("{line} --execute"), 0)["agrees"], true);
    populated(lab, &zookeeper, "store/moved");
    assert_eq!(lab.report(&line, 0)["agrees"], true);
    assert!(!has_log(lab, "store/moved"));
}

pub fn a_log_that_hides_them_is_a_doubt(lab: &Lab) {
    let (namespace, zookeeper) = ("store/hidden", zookeeper(lab));
    populate(lab, namespace);
    lab.create_topic(&format!("persistent://{namespace}/__change_events"));
    let report = lab.report(&format!("inspect cluster/bookie0 cluster/zookeeper --namespace {namespace}"), 0);
    assert_eq!(json!([report["doubt_kinds"], report["totals"]["live"]]), json!([["hidden-policies"], 0]));
    populated(lab, &format!("cluster/bookie0 {zookeeper} --recover-lost"), namespace);
}

/// The class of the service that turns policies off stands in for a vendor's.
pub const UNKNOWN_SERVICE: &str = "--set=topicPoliciesServiceClassName=org.apache.pulsar.broker.service.TopicPoliciesService$TopicPoliciesServiceDisabled";

pub fn an_unknown_service_is_never_complete(lab: &Lab) {
    let report = lab.report("inspect URL --namespace store/killed --namespace moving/stays", 0);
    assert_eq!(json!([report["verdict"], report["doubt_kinds"]]), json!(["unproven", ["unknown-service"]]));
    assert_eq!(
        Vec::from_iter(report["namespaces"].as_array().unwrap().iter().map(|found| &found["backend"])),
        ["other"; 2]
    );
    lab.run("repair --url URL --namespace store/killed").exits(0).says("unproven").says("TopicPoliciesServiceDisabled");
}
