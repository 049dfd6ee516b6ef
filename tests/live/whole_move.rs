//! `move`, from the clusters of `old_cluster` to empty ones with logins.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::busy_front::BusyFront;
use crate::lab::{Lab, eventually};
use crate::old_cluster::{self, IDLE, OldCluster};
use crate::runbook::Runbook;

const TO_LAB: &str = "--url URL --token-file cluster/admin.token --map-cluster blue=lab";
const RELEASED_BUNDLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/layout-format-2.bundle");
/// The third of the versions that `acme/orders/placed` has.
const ORDER: &str =
    r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"string"},{"name":"note","type":"string"}]}"#;

/// A source that has been stopped.
pub struct Stopped {
    shown: OldCluster,
    files: String,
    /// Made of its ZooKeeper and its bookie while they ran.
    bundle: String,
    /// Keeps the files.
    _lab: Lab,
}

impl Stopped {
    pub fn new(lab: Lab, release: &str) -> Self {
        let shown = OldCluster::populate(&lab, release);
        lab.down(&["--only", "broker"]);
        let exported = lab.report(&format!("export {} --with-layout -o running.bundle", store_of(&lab)), 0);
        assert_eq!((&exported["layout"]["verdict"], &exported["layout"]["topics"]), (&json!("complete"), &json!(10)));
        lab.down(&[]);
        let bundle = lab.dir().join("running.bundle").display().to_string();
        Stopped { shown, files: format!("{0}/bookie0 {0}/zookeeper", lab.root().display()), bundle, _lab: lab }
    }

    fn command(&self, flags: &str) -> String {
        format!("move {} {TO_LAB} {flags}", self.files)
    }
}

fn store_of(lab: &Lab) -> String {
    format!("zk:127.0.0.1:{}", lab.port + 2)
}

/// One member of each object in a list.
fn column(list: &Value, member: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}

/// One count of a plan or a result, for tenants, namespaces, grants, topics, schemas, subscriptions and topic policies.
fn counts(by_kind: &Value, count: &str) -> [u64; 7] {
    let kinds = ["tenants", "namespaces", "grants", "topics", "schemas", "subscriptions", "topic-policies"];
    kinds.map(|kind| by_kind[kind][count].as_u64().unwrap())
}

fn but_idle(name: &str) -> Option<String> {
    (name != IDLE).then(|| name.to_owned())
}

pub fn nothing_changes_unasked(old: &Stopped, lab: &Lab) {
    let stopped = lab.report(&format!("move {} --url URL --token-file cluster/admin.token --execute", old.files), 1);
    assert_eq!(column(&stopped["problems"], "id"), ["other-cluster", "inactive-topics"]);
    assert_eq!(stopped["problems"][0]["remedy"], "add --map-cluster 'blue=lab'");
    let problem = stopped["problems"][1]["problem"].as_str().unwrap();
    assert!(problem.starts_with("the brokers would delete persistent://acme/idle/unread as inactive"), "{problem}");

    let plan = lab.report(&old.command("--exclude-namespace acme/idle"), 0);
    assert_eq!((counts(&plan["plan"], "create"), &plan["agrees"]), ([2, 4, 6, 9, 6, 9, 5], &json!(false)));
    assert_eq!(
        column(&plan["left"], "kind"),
        ["messages", "cursor-positions", "functions-and-connectors", "system-namespaces"]
    );
    assert_eq!(plan["left"][1]["count"], 13);
    assert_eq!(lab.get("tenants"), json!(["public", "pulsar"]));
    assert_eq!(lab.get("persistent/public/default?includeSystemTopic=true"), json!([]));
}

/// Kills a slow move once that path has an answer with these words.
fn kill_a_move(old: &Stopped, lab: &Lab, flags: &str, (path, words): (&str, &str)) {
    let running = lab.spawn(&old.command(&format!("{flags} --execute --rate 12")));
    eventually("the move has got that far", || match lab.rest("GET", path, &Value::Null) {
        (200, answer) if answer.to_string().contains(words) => Ok(()),
        other => Err(format!("{other:?}")),
    });
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, None);
}

/// Gives the time at which the move ended.
pub fn a_killed_move_is_finished(old: &Stopped, lab: &Lab) -> Instant {
    let selection = "--exclude-namespace acme/idle";
    kill_a_move(old, lab, selection, ("namespaces/acme/orders", "ALWAYS_COMPATIBLE"));
    let done = lab.report(&old.command(&format!("{selection} --execute")), 0);
    let ended = Instant::now();
    assert_eq!((counts(&done["result"], "same"), &done["agrees"]), ([3, 4, 6, 9, 6, 9, 5], &json!(true)));
    old.shown.assert_shown_by(lab, but_idle);
    for bundle in [RELEASED_BUNDLE, &old.bundle] {
        let again = lab.report(&format!("move {bundle} {TO_LAB} {selection}"), 0);
        assert_eq!((&again["agrees"], &again["plan"]), (&json!(true), &done["result"]), "{bundle}");
    }
    ended
}

pub fn the_runbook_finishes_a_killed_move(old: &Stopped, lab: &Lab) {
    let names = [("OLD_NAME", old_cluster::NAME), ("NEW_NAME", "lab"), ("RELEASE", "2.8.2")];
    let runbook = Runbook::open("move", lab, &[&[("INPUTS", &*old.files), ("NEW", &lab.url())], &names[..]].concat());
    runbook.follow("Days before");
    kill_a_move(old, lab, "", ("persistent/acme/strict/notes/internal-info", "\"a\""));
    runbook.follow("In the window");
    old.shown.assert_shown_by(lab, |name| Some(name.to_owned()));
}

/// The consumer comes after the message, so only a subscription that was there before can have kept it.
pub fn a_granted_client_uses_its_schema(lab: &Lab, namespace: &str) {
    let received = lab.exchange(&format!("persistent://{namespace}/placed"), "shipping", ORDER).unwrap();
    assert_eq!(received, r#"version 2: {"id": "id", "note": "note"}"#);
    let refusal = lab.exchange(&format!("persistent://{namespace}/audit"), "audit", ORDER).unwrap_err();
    assert!(refusal.contains("AuthorizationException"), "{refusal}");
}

pub fn what_differs_is_left_or_saved(old: &Stopped, lab: &Lab) {
    let other = json!({"retentionTimeInMinutes": 5, "retentionSizeInMB": 5});
    lab.must("PUT", "tenants/used", json!({"adminRoles": ["someone"], "allowedClusters": ["lab"]}));
    let policies = json!({"retention_policies": other, "latency_stats_sample_rate": {"publish": 10}, "bundles": {"numBundles": 1}});
    lab.must("PUT", "namespaces/used/strict", policies);
    lab.must("PUT", "persistent/used/strict/ledger/partitions", json!(1));
    lab.must("PUT", "persistent/used/strict/ledger/subscription/own", json!({"ledgerId": -1, "entryId": -1}));
    lab.must("PUT", "persistent/used/strict/notes", Value::Null);
    lab.must("POST", "persistent/used/strict/notes/messageTTL?messageTTL=5", Value::Null);
    lab.await_policy("persistent://used/strict/notes", "messageTTL", "", &json!(5));
    let before = old_cluster::policies(lab, "used/strict");

    let command = old.command("--namespace acme/strict --map-namespace acme/strict=used/strict --undo-file used.avro");
    for flags in ["", "--execute"] {
        let left = lab.report(&format!("{command} {flags}"), 3);
        let names = ["used", "used/strict", "persistent://used/strict/ledger", "persistent://used/strict/notes"];
        assert_eq!(column(&left["differences"], "name"), names);
        assert_eq!(left["differences"][3]["fields"], json!([{"path": "messageTTLInSeconds", "a": 5, "b": 77}]));
    }
    assert_eq!(old_cluster::policies(lab, "used/strict"), before);
    assert_eq!(lab.get("persistent/used/strict/notes/messageTTL"), 5);

    let done = lab.report(&format!("{command} --overwrite --execute"), 0);
    assert_eq!((&done["agrees"], &done["saved_layout"]), (&json!(true), &json!("used.layout.bundle")));
    assert_eq!(lab.get("persistent/used/strict/ledger/partitions")["partitions"], 2);
    assert_eq!(lab.get("namespaces/used/strict/encryptionRequired"), true);
    lab.await_policy("persistent://used/strict/notes", "messageTTL", "", &json!(77));

    let words = |command: &Value| command.as_str().unwrap().strip_prefix("ledgerlift ").unwrap().to_owned();
    let restored = lab.report(&words(&done["restore_command"]), 0);
    assert_eq!(restored["agrees"], true);
    assert_eq!(restored["left"][3]["examples"], json!(["persistent://used/strict/ledger had 1"]));
    lab.run(&words(&done["policies"]["undo_command"])).exits(0);
    lab.await_policy("persistent://used/strict/notes", "messageTTL", "", &json!(5));
    assert_eq!(lab.get("tenants/used")["adminRoles"], json!(["someone"]));
    let after = old_cluster::policies(lab, "used/strict");
    let changed: Vec<_> = after.as_object().unwrap().keys().filter(|field| after[field] != before[field]).collect();
    // A grant stays, and brokers keep their own traces of the thresholds and of the old strategy.
    assert_eq!(changed, ["auth_policies", "offload_policies", "schema_auto_update_compatibility_strategy"], "{after}");
}

pub fn a_busy_cluster_is_waited_for(old: &Stopped, lab: &Lab) {
    const RATE: u32 = 40;
    let front = BusyFront::start(lab);
    let selection = "--namespace acme/tiered --map-namespace acme/tiered=busy/tiered";
    let command = old.command(&format!("{selection} --rate {RATE} --execute")).replace("URL", &front.url());
    let start = Instant::now();
    assert_eq!(lab.report(&command, 0)["agrees"], true);
    let [refused, passed_on] = front.answers();
    assert!(refused >= 8 && passed_on >= 8, "{refused} and {passed_on}");
    assert!(start.elapsed() >= Duration::from_secs((refused + passed_on - 1).into()) / RATE);
}

/// The brokers of `old` have a default TTL of 600 seconds.
pub fn a_live_cluster_is_moved(old: &Lab, release: &str, lab: &Lab) {
    let shown = OldCluster::populate(old, release);
    let renamed = |name: &str| but_idle(name).map(|name| format!("live/{}", name.split_once('/').unwrap().1));
    let moved = ["acme/orders", "acme/strict", "acme/tiered", "public/default"];
    let maps: String = moved.map(|name| format!(" --map-namespace {name}={}", renamed(name).unwrap())).concat();
    let flags = format!("{TO_LAB} --exclude-namespace acme/idle {maps}");

    let done = lab.report(&format!("move {} {flags} --execute", old.url()), 0);
    assert_eq!(counts(&done["result"], "same"), [2, 4, 6, 9, 6, 9, 5]);
    let warning = "ttlDurationDefaultInSeconds is 600 on the old brokers and 0 here. It applies where no policy is set";
    assert!(done["warnings"].as_array().unwrap().contains(&json!(warning)), "{done}");
    assert_eq!(done["left"][3], json!({"kind": "resource-groups", "count": 1, "examples": ["gold"]}));
    assert_eq!(lab.get("tenants/live"), lab.get("tenants/acme"));
    shown.assert_shown_by(lab, renamed);

    lab.run(&format!("export {} --with-layout -o live.bundle", old.url())).exits(0).says("ledgerlift move live.bundle");
    for source in ["live.bundle".to_owned(), store_of(old), format!("{} --from-bookies", old.url())] {
        let again = lab.report(&format!("move {source} {flags}"), 0);
        assert_eq!((&again["agrees"], &again["plan"]), (&json!(true), &done["result"]), "{source}");
    }

    let selection = "--namespace acme/orders --map-namespace acme/orders=wire/orders";
    let done = lab.report(&format!("move {} {TO_LAB} {selection} --execute", store_of(old)), 0);
    assert_eq!((&done["agrees"], &done["layout"]["verdict"]), (&json!(true), &json!("complete")));
    shown.assert_shown_by(lab, |name| (name == "acme/orders").then(|| "wire/orders".to_owned()));
}

/// The brokers of `lab`, which is named `west`, have system topics turned off. So no log shows that a namespace is in use.
pub fn a_schema_without_a_topic_is_carried(lab: &Lab) {
    lab.must("PUT", "tenants/lone", json!({"allowedClusters": ["west"]}));
    lab.must("PUT", "namespaces/lone/old", json!({"replication_clusters": ["west"]}));
    lab.must("POST", "schemas/lone/old/gone/schema", json!({"type": "AVRO", "schema": ORDER, "properties": {}}));
    let command = format!("move {} --url URL --namespace lone/old --map-namespace lone/old=lone/new", store_of(lab));
    for flags in ["--execute", ""] {
        assert_eq!(lab.report(&format!("{command} {flags}"), 0)["agrees"], true);
    }
    assert_eq!(lab.get("schemas/lone/new/gone/schema")["data"], ORDER);
}

pub fn replication_must_be_asked_for(old: &Lab, lab: &Lab) {
    for cluster in [old, lab] {
        // No topic of the namespace is ever loaded, so nothing connects to this address.
        cluster.must("PUT", "clusters/west", json!({"serviceUrl": old.url()}));
    }
    old.must("PUT", "tenants/geo", json!({"allowedClusters": ["blue", "west"]}));
    old.must("PUT", "namespaces/geo/both", json!({"replication_clusters": ["blue", "west"]}));
    let command = format!("move {} {TO_LAB} --namespace geo/both --execute", old.url());
    assert_eq!(column(&lab.report(&command, 1)["problems"], "id"), ["replication"]);

    lab.run(&format!("{command} --map-cluster west=lab --map-namespace geo/both=alone/both")).exits(0);
    assert_eq!(lab.get("namespaces/alone/both/replication"), json!(["lab"]));
    lab.run(&format!("{command} --map-cluster west=west")).exits(0);
    assert_eq!(lab.get("namespaces/geo/both/replication").as_array().unwrap().len(), 2);
}

/// A bundle of 3.0.7 has policies that 2.8.2 lacks.
pub fn what_a_release_cannot_hold_is_a_loss(bundle: &std::path::Path, lab: &Lab) {
    let selection = "--namespace acme/strict --map-namespace acme/strict=lossy/strict";
    let command = format!("move {} {TO_LAB} {selection} --execute", bundle.display());
    assert_eq!(column(&lab.report(&command, 1)["problems"], "id"), ["loss"]);
    let done = lab.report(&format!("{command} --allow-loss"), 0);
    assert_eq!(column(&done["conversion"], "field"), ["allowed_clusters", "offload_threshold_in_seconds"]);
    assert_eq!(lab.get("namespaces/lossy/strict")["backlog_quota_map"]["message_age"]["limitTime"], 3600);
    lab.await_policy("persistent://lossy/strict/notes", "messageTTL", "", &json!(77));
}

pub fn subscriptions_keep_odd_names(lab: &Lab) {
    lab.create_namespace("odd/source", 0);
    lab.create_topic("persistent://odd/source/t");
    // The admin API decodes such a name twice.
    for encoded in ["a%252Bb", "c%252541", "d%2525e", "f%252Fg", "h%2520i"] {
        let start = json!({"ledgerId": -1, "entryId": -1});
        lab.must("PUT", &format!("persistent/odd/source/t/subscription/{encoded}"), start);
    }
    let selection = "--namespace odd/source --map-namespace odd/source=odd/copy";
    lab.run(&format!("move URL --url URL --token-file cluster/admin.token {selection} --execute")).exits(0);
    let mut names: Vec<String> = serde_json::from_value(lab.get("persistent/odd/copy/t/subscriptions")).unwrap();
    names.sort();
    assert_eq!(names, ["a+b", "c%41", "d%e", "f/g", "h i"]);
}

/// On 2.8.2, a change to a topic with an idle subscription is the last that its broker takes up.
pub fn a_source_that_has_stalled_gets_a_warning(lab: &Lab) {
    lab.create_namespace("stalled/source", 0);
    let topics = ["first", "second"].map(|name| format!("persistent://stalled/source/{name}"));
    topics.iter().for_each(|topic| lab.create_topic(topic));
    lab.must("PUT", "persistent/stalled/source/first/subscription/idle", json!({"ledgerId": -1, "entryId": -1}));
    for name in ["first", "second"] {
        lab.must("POST", &format!("persistent/stalled/source/{name}/messageTTL?messageTTL=9"), Value::Null);
    }
    let selection = "--namespace stalled/source --map-namespace stalled/source=stalled/copy";
    let run = lab.run(&format!("move URL --url URL --token-file cluster/admin.token {selection}")).exits(0);
    run.says("the old brokers serve other values than their log has for").says(&topics[1]);
}

/// The unprotected topic shows that the brokers do delete in that time.
pub fn move_an_unprotected_topic(old: &Stopped, lab: &Lab) {
    lab.run(&old.command("--namespace acme/idle --allow-inactive-deletion --execute")).exits(0).says("will be deleted");
}

pub fn the_move_stands_after_five_minutes(old: &Stopped, lab: &Lab, ended: Instant) {
    std::thread::sleep(Duration::from_secs(300).saturating_sub(ended.elapsed()));
    assert_eq!(lab.report(&old.command("--exclude-namespace acme/idle"), 0)["agrees"], true);
    old.shown.assert_shown_by(lab, but_idle);

    eventually("the idle topic is deleted", || match lab.get("persistent/acme/idle") {
        topics if topics.to_string().contains("unread") => Err(topics.to_string()),
        _ => Ok(()),
    });
    let remedy = "brokers update-dynamic-config --config brokerDeleteInactiveTopicsEnabled --value false";
    lab.run(&old.command("--execute")).exits(1).says(remedy);
    lab.must("POST", "brokers/configuration/brokerDeleteInactiveTopicsEnabled/false", Value::Null);
    eventually("the setting is in force", || match lab.get("brokers/configuration/runtime") {
        settings if settings["brokerDeleteInactiveTopicsEnabled"] == "false" => Ok(()),
        _ => Err("it is still on".into()),
    });
    assert_eq!(lab.report(&old.command("--execute"), 0)["agrees"], true);
    lab.await_policy("persistent://acme/idle/unread", "messageTTL", "", &json!(88));
}
