//! The main job on real clusters' files, and the replay file that it writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::support::model::{self, Release, Replay};
use crate::support::{Scratch, assert_converts, bookies_and, capture, convert, run};

fn whole(name: &str) -> Vec<PathBuf> {
    bookies_and(&capture(name), &["zookeeper"])
}

#[test]
fn every_capture_converts_from_its_bookies_and_zookeeper() {
    for name in ["simple-2.7.4", "busy-2.7.4", "busy-2.8.2", "upgraded-2.7.4-2.8.2", "forgetful-2.7.4"] {
        for release in ["2.8.0", "2.8.4", "4.2.4"] {
            assert_converts(&capture(name), &whole(name), release, &[], "complete");
        }
    }
    assert_converts(&capture("busy-4.2.4"), &whole("busy-4.2.4"), "4.2.4", &[], "complete");
}

#[test]
fn a_history_folds_to_the_same_state() {
    let scratch = Scratch::new();
    for (name, release) in [("busy-2.7.4", "2.8.0"), ("busy-2.8.2", "2.8.4"), ("busy-4.2.4", "4.2.4")] {
        let summary = convert(&format!("--history --json --to {release}"), &whole(name), &scratch.path("history"))
            .exits(0)
            .json();
        model::assert_holds(&scratch.path("history"), &capture(name).join("expected.jsonl"), release, &[]);
        assert_eq!(summary["totals"]["events"], Replay::read(&scratch.path("history")).records.len());

        convert(&format!("--to {release}"), &[scratch.path("history")], &scratch.path("folded")).exits(0);
        convert(&format!("--to {release}"), &whole(name), &scratch.path("direct")).exits(0);
        assert!(fs::read(scratch.path("folded")).unwrap() == fs::read(scratch.path("direct")).unwrap(), "{name}");
    }
}

#[test]
fn the_bytes_do_not_depend_on_threads_input_order_or_replicas() {
    let (scratch, inputs) = (Scratch::new(), whole("busy-2.8.2"));
    let reversed: Vec<_> = inputs.iter().rev().cloned().collect();
    for mode in ["", "--history"] {
        let bytes = |threads: u32, inputs: &[PathBuf]| {
            convert(&format!("{mode} --threads {threads}"), inputs, &scratch.path("out")).exits(0);
            fs::read(scratch.path("out")).unwrap()
        };
        let first = bytes(1, &inputs);
        assert!(
            first == bytes(2, &reversed)
                && first == bytes(7, &inputs[1..])
                && first == bytes(3, &[&inputs[..], &inputs].concat())
        );
    }
}

#[test]
fn the_file_is_private_sorted_and_describes_itself() {
    let scratch = Scratch::new();
    convert("--to 4.2", &whole("busy-4.2.4"), &scratch.path("out")).exits(0);
    assert_eq!(fs::metadata(scratch.path("out")).unwrap().permissions().mode() & 0o777, 0o600);
    let Replay { header, records } = Replay::read(&scratch.path("out"));
    let field = |name: &str| header[&format!("ledgerlift.{name}")].as_str();
    assert_eq!(
        [field("format"), field("target"), field("mode"), field("schema")],
        ["1", "4.2.4", "state", &Release::new("4.2.4").text]
    );
    assert_eq!(field("records").parse(), Ok(127));
    assert!(field("verdicts").contains(r#""acme/wide":"complete""#));
    let order = |record: &serde_json::Value| {
        let body = &record["event"]["topicPoliciesEvent"];
        [&body["tenant"], &body["namespace"], &record["key"]].map(|part| part.as_str().unwrap().to_owned())
    };
    assert!(records.is_sorted_by_key(order));
    assert!(records.iter().all(|record| record["source"]["publishTime"].as_i64() > Some(1_700_000_000_000)));
}

#[test]
fn the_summary_adds_up_and_names_the_next_step() {
    let scratch = Scratch::new();
    let summary = convert("--json --to 2.8.0", &whole("busy-2.7.4"), &scratch.path("out")).exits(0).json();
    let expected = model::expected(&capture("busy-2.7.4").join("expected.jsonl"), &[]);
    let quotas: usize = expected.values().map(|policies| policies["backLogQuotaMap"].as_object().unwrap().len()).sum();
    let changes = json!([
        {"kind": "rename", "field": "backLogQuotaMap.limitSize", "from": "limit", "count": quotas},
        {"kind": "fill", "field": "backLogQuotaMap.limitTime", "value": -1, "count": quotas},
        {"kind": "fill", "field": "subscriptionTypesEnabled", "value": [], "count": 103},
    ]);
    assert_eq!(summary["changes"], changes);

    let text = convert("", &whole("busy-2.7.4"), &scratch.path("my file")).exits(0);
    assert_eq!(text.stderr, "", "no progress bar in a pipe");
    assert!(!text.stdout.contains('\x1b'), "no colour in a pipe");
    text.says("309 events read = 103 live + 206 superseded + 0 deleted + 0 ignored").says("my file' --url");
    let quiet = convert("--quiet", &whole("busy-2.7.4"), &scratch.path("out")).exits(0);
    assert_eq!(quiet.stdout + &quiet.stderr, "");
}

#[test]
fn a_default_replaces_a_fill_and_is_checked_before_any_input_is_read() {
    let scratch = Scratch::new();
    convert(
        "--default subscriptionTypesEnabled=Shared,Failover --default limitTime=60",
        &whole("simple-2.7.4"),
        &scratch.path("out"),
    )
    .exits(0);
    let state = Replay::read(&scratch.path("out")).state(&Release::new("2.8.4"));
    assert_eq!(state.len(), 28);
    assert!(state.values().all(|policies| policies["subscriptionTypesEnabled"] == json!(["Shared", "Failover"])));
    let quotas: Vec<_> =
        state.values().flat_map(|policies| policies["backLogQuotaMap"].as_object().unwrap().values()).collect();
    assert!(!quotas.is_empty() && quotas.iter().all(|quota| quota["limitTime"] == 60));

    for (default, complaint) in [
        ("subscriptionTypeEnabled=Shared", "Did you mean subscriptionTypesEnabled?"),
        ("subscriptionTypesEnabled=Sharing", "one of Exclusive, Shared"),
        ("subscriptionTypesEnabled=null", "cannot take a null"),
        ("limitTime=soon", "whole number"),
        ("ratePeriodInSecond=1", "say which one"),
    ] {
        convert(&format!("--default {default}"), &["no-such-input"], &scratch.path("bad")).exits(2).says(complaint);
    }
}

#[test]
fn namespaces_and_topics_can_be_selected() {
    let (name, scratch) = ("busy-2.7.4", Scratch::new());
    assert_converts(&capture(name), &whole(name), "2.8.4", &["acme/wide", "globex/iot"], "complete");
    convert("--namespace acme/order", &whole(name), &scratch.path("out")).exits(1).says("Did you mean acme/orders?");
    convert("--namespace acme", &whole(name), &scratch.path("out")).exits(2).says("TENANT/NAMESPACE");

    let mut expected = model::expected(&capture(name).join("expected.jsonl"), &["acme/orders"]);
    expected.retain(|(topic, _), _| topic.ends_with('1'));
    assert!(!expected.is_empty());
    for flags in ["--topic *://acme/orders/*1", "--topic acme/orders/*1", "--topic *1 --namespace acme/orders"] {
        assert_eq!(model::rows(run(&format!("cat {flags}"), &whole(name)).exits(0).json_lines()), expected, "{flags}");
    }
}

#[test]
fn cat_prints_what_is_stored_and_masks_secrets_unless_asked() {
    for name in ["simple-2.7.4", "busy-2.8.2", "busy-4.2.4"] {
        let rows = run("cat --show-secrets", &whole(name)).exits(0).json_lines();
        assert_eq!(model::rows(rows), model::expected(&capture(name).join("expected.jsonl"), &[]), "{name}");
    }
    let masked = run("cat", &whole("busy-2.8.2")).exits(0).says("********");
    assert!(!masked.mentions("example-secret-value"));
    assert_eq!(run("cat --json", &whole("busy-2.8.2")).exits(0).json()["topics"], json!(masked.json_lines()));

    let release = Release::new("2.8.0");
    let mut expected = model::expected(&capture("simple-2.7.4").join("expected.jsonl"), &[]);
    expected.values_mut().for_each(|policies| *policies = release.carry(policies).0);
    assert_eq!(model::rows(run("cat --to 2.8.0", &whole("simple-2.7.4")).exits(0).json_lines()), expected);
}

#[test]
fn inspect_names_each_namespace_and_its_writers() {
    let report = run("inspect --json", &whole("upgraded-2.7.4-2.8.2")).exits(0).json();
    let mixed = report["namespaces"]
        .as_array()
        .unwrap()
        .iter()
        .find(|namespace| namespace["namespace"] == "acme/mixed")
        .unwrap();
    let topics = model::expected(&capture("upgraded-2.7.4-2.8.2").join("expected.jsonl"), &["acme/mixed"]).len();
    assert_eq!(
        [&mixed["verdict"], &mixed["topics"], &mixed["writers"]],
        [&json!("complete"), &json!(topics), &json!(["2.7.1-2.7.5", "2.8.2-2.8.4, 2.9.1"])]
    );
    run("inspect", &[capture("busy-2.7.4").join("bookie0"), capture("busy-2.7.4").join("zookeeper")])
        .exits(3)
        .says("incomplete");
}

#[test]
fn every_help_is_short_and_ends_in_an_example() {
    let overview = run("--help", &[""; 0]).exits(0).stdout;
    let listed = overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(names.contains(&"convert") && names.contains(&"releases"), "{overview}");
    for name in names {
        let help = run(&format!("{name} --help"), &[""; 0]).exits(0).stdout;
        let (_, example) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        assert!(help.lines().count() <= 60 && example.contains(&format!("ledgerlift {name}")), "{help}");
    }
}
