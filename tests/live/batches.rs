//! Replays that are large enough to go in batches, and what batches do to the releases that get none.

use std::process::Command;

use serde_json::{Value, json};

use crate::admin::topic_path;
use crate::lab::{Lab, eventually};
use crate::tool::{Running, by_subject, numbered, total};

const PUBLISH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/java/Publish.java");
const TOPICS: u64 = 1_205;
const ENTRIES: u64 = TOPICS.div_ceil(10);

/// Compaction rewrites a batch member by member, and a broker's load ends at the last member that is left.
pub fn a_large_replay_outlasts_deletion_compaction_and_a_load(lab: &Lab, batch: u64) {
    let entries = TOPICS.div_ceil(batch);
    let release = lab.get("brokers/version");
    let sets = numbered("batch/n", TOPICS, 60);
    let [first, changed, kept, deleted] = [0, 605, TOPICS - 2, TOPICS - 1].map(|index| &sets[index as usize].0);
    lab.create_namespace("batch/n", 0);
    [first, changed, kept, deleted].iter().for_each(|topic| lab.create_topic(topic));
    lab.replay_file("batch", release.as_str().unwrap(), sets.clone());

    let report = lab.report("replay batch.avro --url URL --allow-unproven --execute", 0);
    assert_eq!((total(&report, "published"), lab.entries_added("batch/n")), (TOPICS, entries));
    let mut expected = lab.cat("batch.avro");
    assert_eq!(by_subject(lab.java_state(&["batch/n"])), expected);

    delete_compact_and_unload(lab, "batch/n", deleted, entries);
    expected.remove(&(deleted.clone(), false));
    lab.await_policy(kept, "messageTTL", "", &json!(60 + TOPICS - 2));
    lab.await_policy(first, "messageTTL", "", &json!(60));

    lab.must("POST", &format!("{}/messageTTL?messageTTL=7", topic_path(changed)), Value::Null);
    lab.await_policy(changed, "messageTTL", "", &json!(7));
    expected.get_mut(&(changed.clone(), false)).unwrap()["messageTTLInSeconds"] = json!(7);
    assert_eq!(by_subject(lab.java_state(&["batch/n"])), expected);
    for input in ["URL".to_owned(), lab.zookeeper()] {
        assert_eq!(lab.cat(&format!("{input} --namespace batch/n --require-complete")), expected, "{input}");
    }
    let verified = lab.report("verify batch.avro --url URL", 3);
    assert_eq!(["same", "differs", "missing"].map(|count| total(&verified, count)), [TOPICS - 2, 1, 1]);
}

pub fn a_batch_stays_on_its_cluster(lab: &Lab, west: &Lab) {
    crate::peers::replicate(lab, west, "geo/batch");
    let row = |(topic, policies), global| json!({"topic": topic, "global": global, "policies": policies}).to_string();
    let mut rows: Vec<_> = numbered("geo/batch", TOPICS, 60).into_iter().map(|set| row(set, false)).collect();
    // By their names these come last, so the peer has them only after the replicator has passed the batches.
    let global = ["u", "v"].map(|topic| (format!("persistent://geo/batch/{topic}"), json!({"maxMessageSize": 5})));
    rows.extend(global.clone().map(|set| row(set, true)));
    std::fs::write(lab.dir().join("geo-batch.jsonl"), rows.join("\n")).unwrap();

    lab.run("replay geo-batch.jsonl --url URL --allow-unproven --execute --timeout 90").exits(0);
    assert_eq!([lab, west].map(|cluster| cluster.entries_added("geo/batch")), [ENTRIES + 2, 2]);
    assert!(west.cat("URL --namespace geo/batch").into_keys().eq(global.map(|(topic, _)| (topic, true))));
}

/// The reason that 2.8 gets no batches. Its brokers batch their own writes, so a log can end like this all the same.
pub fn a_load_that_waits_for_a_deleted_member_is_cured(lab: &Lab, release: &str) {
    let [kept, deleted] = [18, 19].map(|index| format!("persistent://member/n0/t{index:07}"));
    lab.create_namespace("member/n0", 0);
    [&kept, &deleted].iter().for_each(|topic| lab.create_topic(topic));
    let mut publish = Command::new(crate::java::program());
    publish.args(["-cp", &crate::java::classpath(release), PUBLISH, &format!("pulsar://127.0.0.1:{}", lab.port + 1)]);
    Running::start(publish.args(["member", "1", "20", "10"]).arg(lab.dir().join("member.started"))).wait().exits(0);
    lab.await_policy(&deleted, "messageTTL", "", &json!(20));
    delete_compact_and_unload(lab, "member/n0", &deleted, 2);

    let report = lab.report("repair --url URL --namespace member/n0 --execute --timeout 10", 0);
    let found = &report["namespaces"][0];
    assert_eq!((&found["ailments"][0]["id"], &found["repaired"]), (&json!("not-served"), &json!(true)));
    assert_eq!(found["cure"], json!(["unload the namespace", "publish every policy set"]));
    lab.unload("member/n0");
    lab.await_policy(&kept, "messageTTL", "", &json!(19));
}

fn delete_compact_and_unload(lab: &Lab, namespace: &str, topic: &str, entries: u64) {
    lab.get(&format!("{}/stats", topic_path(topic)));
    lab.must("DELETE", &topic_path(topic), Value::Null);
    eventually("the tombstone is stored", || match lab.entries_added(namespace) > entries {
        true => Ok(()),
        false => Err("there is none".into()),
    });
    lab.compact(namespace);
    lab.unload(namespace);
}
