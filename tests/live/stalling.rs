//! Brokers that fall silent, lag or refuse: time-outs, stalls, and namespaces that cannot be read at all.

use serde_json::{Value, json};

use crate::admin::topic_path;
use crate::damage::{TTLS, column, entry, log_topic};
use crate::fault_proxy::FaultProxy;
use crate::lab::{Lab, eventually};

/// A low limit lets a short log be too long.
pub const TIME_LIMIT: &str = "topicPoliciesCacheInitTimeoutSeconds=15";
const BATCHES: usize = 20;
const BATCH: usize = 1_000;

fn ailments(report: &Value, namespace: &str) -> Vec<Value> {
    column(&entry(report, namespace)["ailments"], "id")
}

/// The cure comes from a backup, since the files' metadata names the wrong bookie too.
pub fn unreadable_ledgers_time_out_and_are_cured(lab: &Lab) {
    const ROLES: [&str; 3] = ["data", "compacted", "schema"];
    let namespaces = ROLES.map(|role| format!("cured/unreadable-{role}"));
    namespaces.iter().for_each(|namespace| lab.populate(namespace, 0));
    let ledgers = [
        lab.prepare_data_ledger(&namespaces[0]),
        lab.prepare_compacted_ledger(&namespaces[1]),
        lab.ledger_at(&namespaces[2], "/schemaLedgers/0"),
    ];
    let selection: String = namespaces.iter().map(|namespace| format!(" --namespace {namespace}")).collect();
    lab.run(&format!("export URL {selection} -o nightly.bundle")).exits(0);
    for (namespace, ledger) in namespaces.iter().zip(ledgers) {
        lab.strand_ledger(ledger);
        lab.unload(namespace);
    }

    let run = lab.run(&format!("repair nightly.bundle --url URL {selection} --timeout 8 --rebuild --execute --json"));
    let run = run.exits(0).says("nothing came for 8s (--timeout)").says("still examining namespaces");
    for ((namespace, role), ledger) in namespaces.iter().zip(ROLES).zip(ledgers) {
        let ailment = entry(&run.json(), namespace)["ailments"][0].clone();
        assert_eq!(
            json!([ailment["id"], ailment["role"], ailment["ledger"]]),
            json!(["unreadable-ledger", role, ledger])
        );
        lab.assert_serves_ttls(namespace);
    }
}

fn stall_compaction(lab: &Lab, namespace: &str) {
    let _consumer = lab.occupy(&log_topic(namespace), "__compaction");
    let route = format!("persistent/{namespace}/__change_events/compaction");
    lab.must("PUT", &route, Value::Null);
    eventually("the compaction has failed", || match lab.get(&route) {
        status if status["status"] == "ERROR" => Ok(()),
        status => Err(status.to_string()),
    });
}

/// Gives the broker's reader one event an hour, and then publishes the true TTL of `t0` behind others.
fn stall_reader(lab: &Lab, namespace: &str, event: &[u8]) {
    lab.set_nth_ttl(namespace, 0, 7);
    let log = format!("persistent/{namespace}/__change_events");
    let cursors = lab.get(&format!("{log}/internalStats"))["cursors"].take();
    let reader = cursors.as_object().unwrap().keys().find(|name| name.starts_with("__system_reader")).unwrap();
    let rate =
        json!({"dispatchThrottlingRateInMsg": 1, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 3600});
    lab.must("POST", &format!("{log}/{reader}/dispatchRate"), rate);
    let other = first_event(lab, namespace, 1);
    (0..5).for_each(|_| lab.send_batch(&log_topic(namespace), &format!("persistent://{namespace}/t1"), &other, 1));
    lab.send_batch(&log_topic(namespace), &format!("persistent://{namespace}/t0"), event, 1);
}

/// The event with which [`Lab::populate`] gave that topic its TTL.
fn first_event(lab: &Lab, namespace: &str, index: usize) -> Vec<u8> {
    let ledger = lab.ledger_at(namespace, "/ledgers/0");
    let url = format!("{}/admin/v2/persistent/{namespace}/__change_events/ledger/{ledger}/entry/{index}", lab.url());
    ureq::get(url).config().proxy(None).build().call().unwrap().body_mut().read_to_vec().unwrap()
}

/// Each request takes time from the events that the broker is applying.
fn assert_a_wait_watches_one_policy(lab: &Lab, namespace: &str) {
    lab.run(&format!("convert URL --namespace {namespace} --to 4.2.4 -o lagging.avro")).exits(0);
    let (proxy, (sender, chunks)) = (FaultProxy::start(lab), std::sync::mpsc::channel());
    proxy.set_rule(move |chunk| sender.send(String::from_utf8_lossy(chunk).into_owned()).ok().and(None));
    let report = lab.report(&format!("verify lagging.avro --url {} --timeout 6", proxy.url()), 3);
    let findings = &entry(&report, namespace)["findings"];
    assert_eq!(column(findings, "status"), ["not-served"]);
    let stale = column(&findings[0]["fields"], "path");
    assert!(
        stale.contains(&json!("subscriptionPolicies.removed.dispatchRate.dispatchThrottlingRateInMsg")),
        "{stale:?}"
    );
    let traffic: String = chunks.try_iter().collect();
    let [watched, other] = ["/t0/messageTTL", "/t0/retention"].map(|route| traffic.matches(route).count());
    assert!(watched > 2 && other == 2, "the TTL was asked for {watched} times, and the retention {other}");
}

pub fn stalls_and_a_backlog_are_cured(lab: &Lab) {
    let [compaction, reader, backlog] = ["cured/compaction", "cured/reader", "cured/backlog"];
    [compaction, reader, backlog].into_iter().for_each(|namespace| lab.populate(namespace, 0));
    stall_compaction(lab, compaction);
    let (topic, route) = (format!("persistent://{reader}/t0"), "removed/dispatchRate");
    lab.must("POST", &format!("{}/{route}", topic_path(&topic)), json!({"dispatchThrottlingRateInMsg": 5}));
    lab.await_policy(&topic, route, "/dispatchThrottlingRateInMsg", &json!(5));
    stall_reader(lab, reader, &first_event(lab, reader, 0));
    assert_a_wait_watches_one_policy(lab, reader);
    let report = lab
        .report(&format!("repair --url URL --namespace {compaction} --namespace {reader} --timeout 10 --execute"), 0);
    assert_eq!(ailments(&report, compaction), ["compaction-stalled"]);
    assert_eq!(ailments(&report, reader), ["reader-stalled", "not-served"]);

    let event = first_event(lab, backlog, 0);
    (0..BATCHES)
        .for_each(|_| lab.send_batch(&log_topic(backlog), &format!("persistent://{backlog}/t0"), &event, BATCH));
    let report = lab.report(&format!("repair --url URL --namespace {backlog} --execute"), 0);
    assert_eq!(ailments(&report, backlog), ["backlog"]);
    for namespace in [compaction, backlog] {
        assert_eq!(
            entry(&lab.report(&format!("inspect URL --namespace {namespace}"), 0), namespace)["events"],
            TTLS.len()
        );
        assert!(lab.ledger_at(namespace, "/compactedLedger") >= 0, "{namespace} was not compacted");
    }
    [compaction, reader, backlog].into_iter().for_each(|namespace| lab.assert_serves_ttls(namespace));
}

pub fn namespaces_that_cannot_be_read_stop_no_other(lab: &Lab) {
    let [sound, deleted, foreign] = ["others/sound", "others/half-deleted", "others/foreign"];
    [sound, deleted, foreign].into_iter().for_each(|namespace| lab.populate(namespace, 0));
    [deleted, foreign].into_iter().for_each(|namespace| lab.unload(namespace));
    lab.edit_node(&format!("/admin/policies/{deleted}"), r#""deleted":false"#, r#""deleted":true"#);
    lab.edit_node(&format!("/admin/policies/{foreign}"), r#"["lab"]"#, r#"["elsewhere"]"#);
    let selection = format!("--namespace {sound} --namespace {deleted} --namespace {foreign} --timeout 10");
    let verdicts = || column(&lab.run(&format!("inspect URL {selection} --json")).json()["namespaces"], "verdict");
    eventually("the broker has seen the edits", || match verdicts() {
        found if found == ["incomplete", "incomplete", "complete"] => Ok(()),
        found => Err(format!("{found:?}")),
    });

    let export = lab.run(&format!("export URL {selection} --salvage -o others.bundle"));
    export.exits(3).says("is half deleted").says("belongs to elsewhere");
    assert_eq!(lab.cat(&format!("others.bundle --namespace {sound}")).len(), TTLS.len());

    lab.send(&log_topic(sound), Some("smoke"), b"text");
    let report = lab.report(&format!("repair --url URL {selection} --execute"), 3);
    assert_eq!(column(&report["namespaces"], "repaired"), [false, false, true]);
    assert_eq!([ailments(&report, deleted), ailments(&report, foreign)], [["unknown"]; 2]);
}

/// A dispatch rate slows the reader down as a struggling broker would.
pub fn silence_lasts_until_the_timeout(lab: &Lab) {
    let [slow, silent] = [("slow/n", 7), ("silent/n", 3600)].map(|(namespace, seconds)| {
        lab.create_namespace(namespace, 0);
        (0..3).for_each(|index| lab.set_nth_ttl(namespace, index, TTLS[index]));
        let rate = json!({"dispatchThrottlingRateInMsg": 1, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": seconds});
        lab.must("POST", &format!("namespaces/{namespace}/subscriptionDispatchRate"), rate);
        lab.spawn(&format!("inspect URL --namespace {namespace} --json --timeout {}", if seconds == 7 { 60 } else { 8 }))
    });
    let found = entry(&slow.wait().exits(0).json(), "slow/n").clone();
    assert_eq!((&found["verdict"], &found["topics"]), (&json!("complete"), &json!(3)));
    silent
        .wait()
        .exits(3)
        .says("timed out: nothing came for 8s (--timeout)")
        .says("dispatch rate")
        .never_says("bookie");
}

/// On 2.8 the broker's own reader takes the one place that the namespace's limit allows.
pub fn a_namespace_at_its_limit_stops_no_other(lab: &Lab) {
    let [bound, free] = ["limit/bound", "limit/free"];
    [bound, free].into_iter().for_each(|namespace| lab.populate(namespace, 0));
    lab.must("POST", &format!("namespaces/{bound}/maxConsumersPerTopic"), json!(1));
    eventually("the limit keeps the reader out", || {
        let run = lab.run("export URL --namespace 'limit/*' --salvage --force -o limit.bundle");
        if run.code == Some(3) { Ok(run) } else { Err(run.to_string()) }
    })
    .says("max consumers limit");
    assert_eq!(lab.cat(&format!("limit.bundle --namespace {free}")).len(), TTLS.len());
    lab.must("POST", &format!("namespaces/{bound}/maxConsumersPerTopic"), json!(0));
}
