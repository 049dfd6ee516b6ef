//! Inputs that lack something, or do not belong together, never pass for complete.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::model::{self, Release};
use crate::support::synthetic::{Log, event, pulsar_entry, record};
use crate::support::{Scratch, assert_converts, bookies, bookies_and, capture, convert, files, namespace, run};

fn edit_json(file: &Path, edit: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    edit(&mut json);
    fs::write(file, json.to_string()).unwrap();
}

/// The report of `inspect`, which must have that verdict and the exit code that goes with it.
#[track_caller]
fn assert_inspects(flags: &str, inputs: &[PathBuf], verdict: &str) -> Value {
    let code = if verdict == "incomplete" { 3 } else { 0 };
    let report = run(&format!("inspect --json {flags}"), inputs).exits(code).json();
    assert_eq!(report["verdict"], verdict, "{report:#}");
    report
}

#[test]
fn zookeeper_files_from_any_earlier_moment_are_noticed() {
    let scratch = Scratch::new();
    let zookeeper = scratch.copy(&capture("busy-2.7.4").join("zookeeper"));
    let inputs = [bookies(&capture("busy-2.7.4")), vec![zookeeper.clone()]].concat();
    for newest in ["log.4ad", "snapshot.4ab", "log.382", "snapshot.380", "log.24c", "snapshot.24a", "log.141"] {
        fs::remove_file(zookeeper.join("version-2").join(newest)).unwrap();
        let report = run("inspect --json", &inputs).exits(0).says("older than the data").json();
        for name in ["acme/orders", "acme/quiet", "acme/wide", "globex/iot"] {
            assert_eq!(namespace(&report, name)["verdict"], "unproven", "{name} without {newest}");
        }
        let all = report["namespaces"].as_array().unwrap();
        assert!(all.iter().all(|namespace| namespace["verdict"] == "unproven"), "without {newest}: {report:#}");
    }
    assert_converts(&capture("busy-2.7.4"), &inputs, "2.8.4", &["acme/orders", "acme/wide"], "unproven");
}

#[test]
fn stats_from_before_a_compaction_are_noticed_and_the_data_is_followed() {
    let busy = capture("busy-2.7.4");
    let inputs = bookies_and(&busy, &["dumps/acme/orders/stats.json", "dumps/acme/orders/schemas.json"]);
    let summary = assert_converts(&busy, &inputs, "2.8.4", &["acme/orders"], "complete");
    assert_eq!(summary["namespaces"][0]["ledgers"], json!([170, 165, 174]));

    let scratch = Scratch::new();
    let stats = scratch.copy(&busy.join("admin/acme/orders")).join("stats.json");
    let inputs = [bookies(&busy), vec![stats.clone()]].concat();
    edit_json(&stats, |json| json["lastConfirmedEntry"] = "174:3".into());
    assert_converts(&busy, &inputs, "2.8.4", &["acme/orders"], "unproven");
    edit_json(&stats, |json| {
        json["ledgers"] = json!([{"ledgerId": 165, "entries": 0}]);
        (json["lastConfirmedEntry"], json["cursors"], json["compactedLedger"]) =
            ("165:5".into(), json!({}), json!({"ledgerId": -1}));
    });
    assert_converts(&busy, &inputs, "2.8.4", &["acme/orders"], "unproven");
}

#[test]
fn metadata_that_skips_a_live_ledger_is_not_followed() {
    let (busy, scratch) = (capture("busy-2.7.4"), Scratch::new());
    let stats = scratch.copy(&busy.join("admin/globex/iot")).join("stats.json");
    edit_json(&stats, |json| drop(json["ledgers"].as_array_mut().unwrap().remove(1)));
    assert_converts(&busy, &[bookies(&busy), vec![stats]].concat(), "2.8.4", &["globex/iot"], "unproven");

    let listing = fs::read_to_string(capture("simple-2.7.4").join("other-dumps/listledgers-meta.txt")).unwrap();
    let single = scratch.write("single.txt", listing.replace("ListLedgersCommand", "LedgerMetaDataCommand"));
    run("inspect", &[single]).exits(1).says("listledgers -meta");
}

#[test]
fn bookies_and_zookeeper_of_different_clusters_are_refused() {
    let [ours, theirs] = ["busy-2.7.4", "busy-2.8.2"].map(capture);
    for stranger in ["bookie2", "zookeeper"] {
        run("inspect", &[ours.join("bookie0"), ours.join("bookie1"), theirs.join(stranger)])
            .exits(1)
            .says("different clusters");
    }
}

#[test]
fn one_partition_missing_is_incomplete() {
    let scratch = Scratch::new();
    let folder = scratch.copy(&capture("busy-2.7.4").join("dumps/acme/wide"));
    let mut removed = Value::Null;
    edit_json(&folder.join("stats.json"), |json| {
        removed = json["partitions"]
            .as_object_mut()
            .unwrap()
            .remove("persistent://acme/wide/__change_events-partition-2")
            .unwrap();
    });
    run("cat", &[&folder]).exits(1).says("leave out partition 2");

    // One partition's own stats look like a whole topic's.
    let inputs = [bookies(&capture("busy-2.7.4")), vec![scratch.write("one/stats.json", removed.to_string())]].concat();
    assert_inspects("--namespace acme/wide", &inputs, "incomplete");
}

#[test]
fn missing_journals_are_named_as_the_cause_of_a_missing_tail() {
    let busy = capture("busy-2.7.4");
    let logs: Vec<_> = bookies(&busy).iter().map(|bookie| bookie.join("ledgers")).collect();
    run("cat", &[&logs[..], &[busy.join("admin")]].concat()).exits(1).says("without their journals");
    let with_zookeeper = [&logs[..], &[busy.join("zookeeper")]].concat();
    let report = run("inspect --json", &with_zookeeper).exits(3).says("without their journals").json();
    // ZooKeeper knows where a closed ledger ends, and only globex/iot has lost the tail of one.
    assert_eq!(
        ["acme/orders", "acme/quiet", "acme/wide", "globex/iot"].map(|name| &namespace(&report, name)["verdict"]),
        ["unproven", "unproven", "unproven", "incomplete"]
    );
}

#[test]
fn salvage_writes_what_is_known_and_lists_the_rest() {
    let scratch = Scratch::new();
    let dumps = scratch.copy(&capture("busy-2.7.4").join("dumps"));
    let dump = dumps.join("acme/orders/ledger-174.txt");
    let text = fs::read_to_string(&dump).unwrap();
    fs::write(&dump, &text[..text.find("Lid=174, Eid=15").unwrap() + 300]).unwrap();
    convert("", &[&dumps], &scratch.path("out"))
        .exits(1)
        .says("ledger 174, entry 15: damaged or cut short")
        .says("entries 16-18");
    assert!(!scratch.path("out").exists());

    let summary = convert("--salvage --json", &[&dumps], &scratch.path("out")).exits(3).json();
    let [orders, wide] = &summary["namespaces"].as_array().unwrap()[..] else { panic!("{summary}") };
    assert_eq!([&orders["verdict"], &wide["verdict"]], ["incomplete", "complete"]);
    let in_doubt: Vec<_> =
        orders["gaps"].as_array().unwrap().iter().flat_map(|gap| gap["topics_in_doubt"].as_array().unwrap()).collect();
    let (release, salvaged) =
        (Release::new("2.8.4"), model::Replay::read(&scratch.path("out")).state(&Release::new("2.8.4")));
    let expected = model::expected(&capture("busy-2.7.4").join("expected.jsonl"), &["acme/orders", "acme/wide"]);
    let stale: Vec<_> =
        salvaged.iter().filter(|(subject, policies)| release.carry(&expected[subject]).0 != **policies).collect();
    assert!(!stale.is_empty() && stale.iter().all(|((topic, _), _)| in_doubt.contains(&&json!(topic))));
    run("cat", &[scratch.path("out")]).exits(1).says("salvaged");
}

#[test]
fn lost_policies_come_back_only_on_request_and_deleted_ones_never() {
    let (forgetful, scratch) = (capture("forgetful-2.7.4"), Scratch::new());
    for metadata in ["zookeeper", "admin"] {
        let inputs = bookies_and(&forgetful, &[metadata]);
        convert("", &inputs, &scratch.path("out")).exits(0).says("did not look");
        for mode in ["", "--history"] {
            let text = convert(&format!("--recover-lost {mode}"), &inputs, &scratch.path("out")).exits(0).stdout;
            assert_eq!(
                text.lines()
                    .filter(|line| line.starts_with("recovered: persistent://acme/lost/") && line.contains("certain"))
                    .count(),
                99
            );
            model::assert_holds(&scratch.path("out"), &forgetful.join("before-loss.jsonl"), "2.8.4", &[]);
        }
    }
    let export = |flags: &str| {
        let paths = [vec![scratch.path("bundle")], bookies_and(&forgetful, &["zookeeper"])].concat();
        run(&format!("export --force {flags} -o"), &paths).exits(0);
        |flags: &str| convert(flags, &[scratch.path("bundle")], &scratch.path("out")).exits(0)
    };
    export("")("-q --recover-lost").says("warning: a bundle was exported without --recover-lost");
    export("--recover-lost")("--recover-lost").says("481 policy sets");
    for name in ["busy-2.7.4", "busy-2.8.2"] {
        convert("--recover-lost", &bookies_and(&capture(name), &["zookeeper"]), &scratch.path("out")).exits(0);
        model::assert_holds(&scratch.path("out"), &capture(name).join("expected.jsonl"), "2.8.4", &[]);
    }
}

#[test]
fn as_of_gives_the_state_after_any_event_and_owns_up_to_compaction() {
    let inputs = bookies_and(&capture("simple-2.7.4"), &["zookeeper"]);
    let history = run("cat --history", &inputs).exits(0).json_lines();
    assert!(history.len() > 37, "only {} events", history.len());
    for time in history.iter().step_by(37).map(|row| row["source"]["publish_time"].as_i64().unwrap()) {
        let until_then = history.iter().filter(|row| row["source"]["publish_time"].as_i64() <= Some(time)).cloned();
        assert_eq!(
            model::rows(run(&format!("cat --require-complete --as-of {time}"), &inputs).exits(0).json_lines()),
            model::rows(until_then)
        );
    }

    let inputs = bookies_and(&capture("busy-2.7.4"), &["zookeeper"]);
    let report = assert_inspects("--namespace acme/orders", &inputs, "complete");
    let since = report["namespaces"][0]["history_whole_since"].as_i64().unwrap();
    assert_inspects(&format!("--namespace acme/orders --as-of {since}"), &inputs, "complete");
    run(&format!("inspect --namespace acme/orders --as-of {}", since - 1), &inputs)
        .exits(0)
        .says("unproven")
        .says("whole only from");
}

#[test]
fn without_a_schema_only_an_exact_and_unambiguous_decode_is_accepted() {
    for (name, release) in [("busy-2.7.4", "2.8.4"), ("busy-2.8.2", "2.8.4")] {
        let mut inputs = files(&capture(name).join("dumps/acme/orders"));
        inputs.retain(|file| !file.ends_with("schemas.json"));
        assert_converts(&capture(name), &inputs, release, &["acme/orders"], "unproven");
    }

    // To 2.9.2 the same bytes are a quota whose limitSize is 0.
    let (scratch, release) = (Scratch::new(), Release::new("2.8.4"));
    let quota = json!({"limit": 1, "limitSize": null, "limitTime": 1, "policy": "producer_request_hold"});
    let ambiguous = json!({"backLogQuotaMap": {"destination_storage": quota}});
    let mut log = Log::new();
    log.publish(1, "persistent://t/n/x", &release.encode(&event("UPDATE", "persistent://t/n/x", ambiguous)));
    let log = scratch.write("0.log", log.bytes);
    run("cat", &[&log]).exits(1).says("mean one thing").says("--schema FILE");
    let rows = run("cat --schema", &[scratch.write("schema.avsc", &release.text), log]).exits(0).json_lines();
    assert_eq!(rows[0]["policies"]["backLogQuotaMap"]["destination_storage"], quota);
}

/// Ledger 1 with two updates of one topic, and a second file with another copy of its last entry.
fn with_copy(scratch: &Scratch, confirmed: i64, ttl: i32) -> [PathBuf; 2] {
    let release = Release::new("2.7.4");
    let first = Log::of(&release, [1, 2].map(|ttl| ("x", json!({"messageTTLInSeconds": ttl}))));
    let payload = release.encode(&event("UPDATE", "persistent://t/n/x", json!({"messageTTLInSeconds": ttl})));
    let entry = pulsar_entry("persistent://t/n/x", &payload, crate::support::synthetic::FIRST_PUBLISH_TIME + 1000);
    let second = [Log::new().bytes, record([1, 1, confirmed, 2 * entry.len() as i64], &entry)].concat();
    [scratch.write("a/0.log", first.bytes), scratch.write("b/0.log", second)]
}

#[test]
fn copies_may_differ_in_their_last_confirmed_field_but_not_in_their_payload() {
    let scratch = Scratch::new();
    assert_eq!(run("cat", &with_copy(&scratch, 7, 2)).exits(0).json_lines()[0]["policies"]["messageTTLInSeconds"], 2);
    run("cat", &with_copy(&scratch, 0, 3)).exits(1).says("ledger 1, entry 1: two sound copies differ");
}

#[test]
fn entries_past_a_closed_ledgers_end_are_dropped() {
    let scratch = Scratch::new();
    let stats = json!({"lastConfirmedEntry": "1:0", "ledgers": [{"ledgerId": 1, "entries": 1}, {"ledgerId": 2, "entries": 0}], "cursors": {}});
    let inputs = [&with_copy(&scratch, 0, 3)[..], &[scratch.write("stats.json", stats.to_string())]].concat();
    assert_eq!(run("cat --require-complete", &inputs).exits(0).json_lines()[0]["policies"]["messageTTLInSeconds"], 1);
}

#[test]
fn an_offloaded_ledger_and_an_undecodable_event_are_named_gaps() {
    let (scratch, release) = (Scratch::new(), Release::new("2.7.4"));
    let mut log = Log::of(&release, [("x", json!({})), ("y", json!({}))]);
    let ledgers = json!([{"ledgerId": 1, "entries": 2}, {"ledgerId": 2, "entries": 9, "offloaded": true}]);
    let stats = json!({"lastConfirmedEntry": "2:8", "ledgers": ledgers, "cursors": {}});
    run("cat", &[scratch.write("0.log", &log.bytes), scratch.write("stats.json", stats.to_string())])
        .exits(1)
        .says("ledger 2, entries 0-8: offloaded");

    let payload = release.encode(&event("UPDATE", "persistent://t/n/y", json!({"maxMessageSize": 5})));
    log.publish(1, "persistent://t/n/y", &payload[..payload.len() - 1]);
    let log = [scratch.write("0.log", &log.bytes)];
    for mode in ["", "--history"] {
        convert(mode, &log, &scratch.path("out"))
            .exits(1)
            .says("ledger 1, entry 2: it does not fit its schema")
            .says("In doubt: persistent://t/n/y");
        convert(&format!("--salvage {mode}"), &log, &scratch.path("salvaged")).exits(3);
    }
}

#[test]
fn a_sealed_log_without_a_wanted_ledger_is_not_scanned() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let mut traffic = Log::new();
    // The capture's ledger 4 is an ordinary subscription's.
    (0..2000).for_each(|_| traffic.add(4, &[7; 1000]));
    let inputs = bookies_and(&simple, &["zookeeper"]);
    let files = |inputs: &[PathBuf]| run("inspect --json", inputs).exits(0).json()["files"].take();
    let (before, after) = (files(&inputs), files(&[&inputs[..], &[scratch.write("7.log", traffic.seal())]].concat()));
    assert_eq!((&after["passed_over"], &after["bytes_scanned"]), (&json!(1), &before["bytes_scanned"]));
}
