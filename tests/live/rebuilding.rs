//! What a rebuild must not cost: messages, a namespace's settings, or a peer's data.

use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::damage::{FILES, column, entry};
use crate::fault_proxy::{Fault, FaultProxy};
use crate::lab::{Lab, eventually};

const MESSAGES: u64 = 5;

/// The settings that a rebuild relaxes.
fn settings(lab: &Lab, namespace: &str) -> Value {
    let policies = lab.get(&format!("namespaces/{namespace}"));
    let fields =
        ["retention_policies", "message_ttl_in_seconds", "subscription_expiration_time_minutes", "backlog_quota_map"];
    fields.iter().map(|field| policies[field].clone()).collect()
}

fn keeps_everything(lab: &Lab, namespace: &str) -> bool {
    settings(lab, namespace)[0] == json!({"retentionTimeInMinutes": -1, "retentionSizeInMB": -1})
}

/// Gives `t3` messages in a closed ledger, which only its own retention keeps.
fn fill(lab: &Lab, namespace: &str) {
    let (topic, retention) =
        (format!("persistent://{namespace}/t3"), json!({"retentionTimeInMinutes": 600, "retentionSizeInMB": 100}));
    lab.must("POST", &format!("persistent/{namespace}/t3/retention"), retention.clone());
    lab.await_policy(&topic, "retention", "", &retention);
    (0..MESSAGES).for_each(|_| lab.send(&topic, None, b"keep me"));
    lab.roll_over(namespace);
}

fn messages(lab: &Lab, namespace: &str) -> u64 {
    lab.get(&format!("persistent/{namespace}/t3/internalStats"))["numberOfEntries"].as_u64().unwrap()
}

/// Has the broker trim `t3` now.
fn trim(lab: &Lab, namespace: &str) {
    lab.must("POST", &format!("persistent/{namespace}/t3/trim"), Value::Null);
}

pub fn messages_outlast_a_rebuild_that_is_killed(lab: &Lab) {
    const NAMESPACE: &str = "cured/kept";
    const BY_HAND: &str = "control/by-hand";
    for namespace in [NAMESPACE, BY_HAND] {
        lab.populate(namespace, 0);
        fill(lab, namespace);
    }
    // The danger is real: where the log is simply deleted, the messages go.
    lab.delete_log(BY_HAND);
    lab.unload(BY_HAND);
    eventually("the unprotected topic is trimmed", || match messages(lab, BY_HAND) {
        0 => Ok(()),
        count => Err(format!("it has {count} messages")),
    });

    let quota = json!({"limitSize": 1_000_000, "limitTime": -1, "policy": "consumer_backlog_eviction"});
    lab.must("POST", &format!("namespaces/{NAMESPACE}/backlogQuota"), quota);
    lab.must("POST", &format!("namespaces/{NAMESPACE}/messageTTL"), json!(77));
    lab.must("POST", &format!("namespaces/{NAMESPACE}/subscriptionExpirationTime"), json!(88));
    lab.lose_ledger(lab.prepare_data_ledger(NAMESPACE));
    lab.unload(NAMESPACE);
    let (mut original, proxy) = (settings(lab, NAMESPACE), FaultProxy::start(lab));
    let command = format!(
        "repair {FILES} --url {} --namespace {NAMESPACE} --allow-unproven --state-file kept.avro --rebuild --execute",
        proxy.url()
    );

    // Each run is killed as it sends the request that has these words, which the broker then never gets.
    let steps = [
        format!("POST /admin/v2/namespaces/{NAMESPACE}/messageTTL"),
        format!("DELETE /admin/v2/persistent/{NAMESPACE}/__change_events"),
        format!("PUT /admin/v2/namespaces/{NAMESPACE}/unload"),
        "__alwaysAllowNull".to_owned(),
        format!("DELETE /admin/v2/namespaces/{NAMESPACE}/retention"),
    ];
    for (index, words) in steps.into_iter().enumerate() {
        let (sender, reached) = mpsc::channel();
        proxy.set_rule(move |chunk| {
            // A schema that the broker sends has those words too, and starts with another command.
            let is_request = chunk[0].is_ascii_uppercase() || chunk.get(9) == Some(&5);
            memchr::memmem::find(chunk, words.as_bytes()).filter(|_| is_request)?;
            sender.send(()).ok();
            Some((Fault::Stall, 0))
        });
        let running = lab.spawn(&command);
        let has_reached = reached.recv_timeout(Duration::from_secs(180)).is_ok();
        running.signal(Signal::KILL);
        let run = running.wait();
        assert!(has_reached && keeps_everything(lab, NAMESPACE), "step {index} of {run}");
        if index == 3 {
            lab.await_nth_ttl(NAMESPACE, 3, None);
            trim(lab, NAMESPACE);
            assert_eq!(messages(lab, NAMESPACE), MESSAGES, "while the policies are away");
        }
    }
    proxy.heal();
    let elsewhere = lab.report(&format!("repair --url {} --namespace {NAMESPACE}", proxy.url()), 1);
    assert_eq!(column(&entry(&elsewhere, NAMESPACE)["ailments"], "id"), ["unfinished"]);
    assert_eq!(column(&elsewhere["problems"], "remedy"), ["run this again with --state-file ./kept.avro"]);
    lab.must("POST", &format!("namespaces/{NAMESPACE}/messageTTL"), json!(99));
    original[1] = json!(99);
    let report = lab.report(&command, 0);
    assert_eq!(column(&entry(&report, NAMESPACE)["ailments"], "id"), ["unfinished"]);
    assert_eq!(settings(lab, NAMESPACE), original);
    let state_file = report["state_file"].as_str().unwrap();
    assert_ne!(state_file, "kept.avro");
    assert_eq!(report["verify_command"], format!("ledgerlift verify {state_file} --url {}", proxy.url()));
    assert!(!lab.dir().join("kept.unfinished.json").exists());
    lab.assert_serves_ttls(NAMESPACE);
    trim(lab, NAMESPACE);
    assert_eq!(messages(lab, NAMESPACE), MESSAGES);
}

pub fn a_replicated_log_is_not_rebuilt(lab: &Lab) {
    // Nothing listens on these two ports of the lab's own.
    let address = |scheme, offset| format!("{scheme}://127.0.0.1:{}", lab.port + offset);
    lab.must(
        "PUT",
        "clusters/peer",
        json!({"serviceUrl": address("http", 15), "brokerServiceUrl": address("pulsar", 16)}),
    );
    let both = json!(["lab", "peer"]);
    for (namespace, route) in [("geo/whole", "namespaces/geo/whole"), ("geo/topic", "persistent/geo/topic/t0")] {
        lab.populate(namespace, 0);
        lab.must("POST", "tenants/geo", json!({"allowedClusters": both, "adminRoles": []}));
        lab.must("POST", &format!("{route}/replication"), both.clone());
        lab.send(&crate::damage::log_topic(namespace), None, b"text");
        let (ledger, before) = (lab.ledger_at(namespace, "/ledgers/0"), settings(lab, namespace));
        let report = lab.report(&format!("repair --url URL --namespace {namespace} --rebuild --execute"), 1);
        assert_eq!(column(&report["problems"], "id"), ["replicated"]);
        assert_eq!((lab.ledger_at(namespace, "/ledgers/0"), settings(lab, namespace)), (ledger, before));
    }
}

pub fn a_salvaged_namespace_goes_on_keeping_messages(lab: &Lab) {
    const NAMESPACE: &str = "salvaged/n";
    lab.populate(NAMESPACE, 0);
    fill(lab, NAMESPACE);
    lab.lose_ledger(lab.prepare_compacted_ledger(NAMESPACE));
    lab.unload(NAMESPACE);
    let unproven = lab.run(&format!("repair {FILES} --url URL --namespace {NAMESPACE} --rebuild")).exits(1);
    unproven.says("fail on the lost ledger").says("--allow-unproven").never_says("stats-internal");
    let command = format!("repair --url URL --namespace {NAMESPACE} --rebuild --execute");
    lab.run(&command).exits(1).says("--salvage").says(&format!("namespaces unload {NAMESPACE}"));

    let run = lab.run(&format!("{command} --salvage --json")).exits(3).says(&format!("remove-retention {NAMESPACE}"));
    let found = entry(&run.json(), NAMESPACE).clone();
    assert_eq!(
        (&found["repaired"], &found["verdict"], &found["topics"]),
        (&json!(true), &json!("incomplete"), &json!(1))
    );
    lab.await_nth_ttl(NAMESPACE, 0, Some(1000));
    lab.await_nth_ttl(NAMESPACE, 3, None);
    trim(lab, NAMESPACE);
    assert_eq!(messages(lab, NAMESPACE), MESSAGES);
}
