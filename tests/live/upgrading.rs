//! A 2.7.4 cluster upgraded in place: what `check` predicts, what the new broker does, and the cure.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::QUIET;
use crate::lab::{Lab, eventually};
use crate::runbook::Runbook;
use crate::tool::by_subject;

/// Keeps the default schema check, and has schema updates turned off.
pub const LOCKED: &str = "up/locked";
/// The schema check is off in these two.
const NULLS: &str = "up/nulls";
const QUOTA: &str = "up/quota";
const NAMESPACES: [&str; 3] = [LOCKED, NULLS, QUOTA];
const TOPICS: [&str; 4] = ["a", "b", "c", "d"];
const QUOTA_BYTES: u64 = 5_000_000;

fn topic(namespace: &str, name: &str) -> String {
    format!("persistent://{namespace}/{name}")
}

/// The compatibility strategy, and whether schemas may be updated.
pub fn settings(lab: &Lab, namespace: &str) -> Value {
    let policies = lab.get(&format!("namespaces/{namespace}"));
    json!([policies["schema_compatibility_strategy"], policies["is_allow_auto_update_schema"]])
}

pub fn runbook(lab: &Lab) -> Runbook<'_> {
    let variables = [("URL", &*lab.url()), ("INPUTS", "cluster/bookie0 cluster/zookeeper"), ("RELEASE", "2.8.2")];
    Runbook::open("repair", lab, &variables)
}

pub fn break_by_upgrading(release: &str) -> Option<Lab> {
    let mut lab = Lab::start("2.7.4", &QUIET)?;
    lab.scenario("set policies", || set_policies(&lab, release != "2.8.0"));
    let report = lab.report(&format!("check URL --to {release}"), 3);
    if release == "2.8.2" {
        lab.scenario("the runbook for a repair", || runbook(&lab).follow("Days before"));
    }
    lab.switch_broker_to(release);
    lab.scenario("the broker fails as check predicts", || assert_fails_as_predicted(&lab, release, &report));
    Some(lab)
}

/// 2.8.0 gets no partitioned log, as loading one often deadlocks it.
fn set_policies(lab: &Lab, partitioned: bool) {
    for namespace in NAMESPACES {
        lab.create_namespace(namespace, if namespace == QUOTA && partitioned { 2 } else { 0 });
        for (ttl, name) in (100..).zip(TOPICS) {
            lab.create_topic(&topic(namespace, name));
            lab.must("POST", &format!("persistent/{namespace}/{name}/messageTTL?messageTTL={ttl}"), Value::Null);
            lab.await_policy(&topic(namespace, name), "messageTTL", "", &json!(ttl));
        }
    }
    let quota = json!({"limit": QUOTA_BYTES, "policy": "producer_exception"});
    lab.must("POST", &format!("persistent/{QUOTA}/a/backlogQuota"), quota);
    lab.await_policy(&topic(QUOTA, "a"), "backlogQuotaMap", "/destination_storage/limit", &json!(QUOTA_BYTES));
    lab.must("POST", &format!("namespaces/{LOCKED}/isAllowAutoUpdateSchema"), json!(false));
    for namespace in [NULLS, QUOTA] {
        lab.must("PUT", &format!("namespaces/{namespace}/schemaCompatibilityStrategy"), json!("ALWAYS_COMPATIBLE"));
    }
}

fn assert_fails_as_predicted(lab: &Lab, release: &str, report: &Value) {
    let findings = report["findings"].as_array().unwrap();
    let predicted: BTreeSet<_> = findings.iter().filter_map(|finding| finding["id"].as_str()).collect();
    let broker_log = || std::fs::read_to_string(lab.root().join("broker.out")).unwrap_or_default();

    // 1. The broker's reader fails the schema check, so the cache never loads.
    let fails_check = predicted.contains("schema-rejected");
    assert_eq!(fails_check, release != "2.8.2", "{predicted:?}");
    if fails_check {
        eventually("the schema check fails", || {
            assert_policy_is_withheld(lab, LOCKED, "messageTTL");
            if broker_log().contains("Unable to read schema") { Ok(()) } else { Err("it is not in the log".into()) }
        });
    } else {
        lab.await_policy(&topic(LOCKED, "a"), "messageTTL", "", &json!(100));
    }

    // 2. With the check off the events load, and their nulls make subscribing throw.
    let throws = predicted.contains("null-throws");
    assert_eq!(throws, release != "2.8.2", "{predicted:?}");
    eventually("the old events are loaded", || {
        for _ in 0..10 {
            if lab.rest("GET", &format!("persistent/{NULLS}/a/messageTTL"), &Value::Null).1 == 100 {
                return Ok(());
            }
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        // 2.8.0 can lose a race with itself at any load.
        lab.unload(NULLS);
        Err("the cache is not ready".into())
    });
    let subscribed = lab.subscribe(&[&topic(NULLS, "a")]);
    match subscribed {
        Ok(()) => assert!(!throws, "the consumer got in"),
        Err(printed) => assert!(throws && printed.contains(&format!("failed {}", topic(NULLS, "a"))), "{printed}"),
    }
    assert!(!throws || broker_log().contains("NullPointerException"), "the consumer failed for another reason");

    // 3. An event with a quota cannot be decoded: the quota is gone, or the whole namespace is.
    assert!(predicted.contains("undecodable-events"), "{predicted:?}");
    assert!(lab.java_state(&[QUOTA]).iter().any(|line| line["error"].is_string() && line["key"] == topic(QUOTA, "a")));
    assert_policy_is_withheld(lab, QUOTA, "backlogQuotaMap");
}

/// Asked for a policy of topic `a`, the broker says that it is unset, says that its cache is not ready, or waits for
/// the cache while it answers other requests.
fn assert_policy_is_withheld(lab: &Lab, namespace: &str, route: &str) {
    eventually(&format!("{route} is withheld in {namespace}"), || {
        let (status, body) = lab.rest("GET", &format!("persistent/{namespace}/a/{route}"), &Value::Null);
        let says = |words| body.to_string().contains(words);
        match status {
            200 | 204 => assert!(body.is_null() || body == json!({}), "{route} is served in {namespace}: {body}"),
            500 if says("cache have not init") => {}
            0 if says("timeout") => {}
            // A broker that has just started does not own the topic yet.
            _ => return Err(format!("{status} {body}")),
        }
        Ok(())
    });
    let topics = lab.get(&format!("persistent/{namespace}"));
    assert!(topics.as_array().unwrap().contains(&json!(topic(namespace, "a"))), "{topics}");
}

pub fn repair_from_a_live_read(lab: &Lab) {
    let diagnosis = lab.report("repair --url URL", 0);
    let named = |report: &Value, flag: &str| -> Vec<String> {
        let namespaces = report["namespaces"].as_array().unwrap().iter().filter(|namespace| namespace[flag] == true);
        namespaces.map(|namespace| namespace["namespace"].as_str().unwrap().into()).collect()
    };
    assert_eq!(named(&diagnosis, "broken"), NAMESPACES);
    assert_eq!(NAMESPACES.map(|namespace| lab.entries_added(namespace)), [0; 3]);

    let report = lab.report("repair --url URL --execute", 0);
    assert_eq!(named(&report, "repaired"), NAMESPACES);
    assert_eq!(lab.cat(report["state_file"].as_str().unwrap()).len(), NAMESPACES.len() * TOPICS.len());
}

fn assert_serves_every_policy(lab: &Lab, quota_size: &str) {
    for namespace in NAMESPACES {
        for (ttl, name) in (100..).zip(TOPICS) {
            lab.await_policy(&topic(namespace, name), "messageTTL", "", &json!(ttl));
        }
    }
    lab.await_policy(
        &topic(QUOTA, "a"),
        "backlogQuotaMap",
        &format!("/destination_storage/{quota_size}"),
        &json!(QUOTA_BYTES),
    );
}

pub fn assert_cured(lab: &Lab) {
    lab.scenario("all three failures are gone", || {
        assert_serves_every_policy(lab, "limitSize");
        assert_eq!(by_subject(lab.java_state(&NAMESPACES)).len(), NAMESPACES.len() * TOPICS.len());
        lab.subscribe(&NAMESPACES.map(|namespace| topic(namespace, "a")).each_ref().map(String::as_str)).unwrap();
        assert_eq!(settings(lab, LOCKED), json!(["UNDEFINED", false]));
        assert_eq!(settings(lab, QUOTA), json!(["ALWAYS_COMPATIBLE", true]));

        let added = || NAMESPACES.map(|namespace| lab.entries_added(namespace));
        let before = added();
        assert_eq!(lab.report("repair --url URL --execute", 0).get("state_file"), Some(&Value::Null));
        assert_eq!(added(), before, "a healthy namespace was touched");
    });
}

pub fn go_back(lab: &Lab) {
    runbook(lab).follow("How to go back");
    assert_serves_every_policy(lab, "limit");
}
