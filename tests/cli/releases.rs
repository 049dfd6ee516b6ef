//! From any release to any other.

use std::collections::BTreeSet;
use std::path::Path;

use ledgerlift::ops::{Change, convert as job, diff};
use ledgerlift::{Error, Inputs, Mode};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support::model::{self, RELEASES, Release, Replay};
use crate::support::synthetic::{Log, event};
use crate::support::{Scratch, bookies_and, capture, convert, run};

fn convert_in_process(input: &Path, output: &Path, release: &str, allow_loss: bool) -> Result<job::Outcome, Error> {
    let mut options = job::Options::new(Inputs::new([input]), output);
    (options.destination.release, options.destination.allow_loss) = (release.parse().ok(), allow_loss);
    (options.mode, options.force) = (Mode::State, true);
    job::run(&options, &())
}

#[test]
fn random_events_agree_with_a_value_tree_model_between_all_pairs_of_schemas() {
    let releases = RELEASES.map(Release::new);
    RELEASES.par_iter().zip(&releases).enumerate().for_each(|(seed, (from_name, from))| {
        let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed as u64));
        let updates: Vec<_> = (0..40)
            .map(|index| (format!("topic-{index:02}"), from.random_policies(&mut random, [1, 2, 5, 20][index % 4])))
            .collect();
        let (log, out, back) =
            (scratch.write("0.log", Log::of(from, updates.clone()).bytes), scratch.path("out"), scratch.path("back"));
        for (to_name, to) in RELEASES.iter().zip(&releases) {
            let outcome = convert_in_process(&log, &out, to_name, true).unwrap();
            let carried: Vec<_> = updates.iter().map(|(_, policies)| to.carry(policies)).collect();
            let found = Replay::read(&out).state(to);
            assert_eq!(
                Vec::from_iter(found.values()),
                Vec::from_iter(carried.iter().map(|(policies, _)| policies)),
                "{from_name} to {to_name}"
            );

            let lost = outcome.changes.iter().filter_map(|change| {
                if let Change::Loss { field, .. } = change { field.rsplit('.').next() } else { None }
            });
            let expected: BTreeSet<_> = carried.iter().flat_map(|(_, lost)| lost).map(String::as_str).collect();
            assert_eq!(lost.collect::<BTreeSet<_>>(), expected, "{from_name} to {to_name}");
            match convert_in_process(&log, &back, to_name, false) {
                Ok(_) => assert!(expected.is_empty(), "{from_name} to {to_name} lost {expected:?} unasked"),
                Err(Error::Loss(_)) => assert!(!expected.is_empty(), "{from_name} to {to_name} loses nothing"),
                Err(error) => panic!("{from_name} to {to_name}: {error}"),
            }

            // Whatever lost nothing on the way there means the same once it is back.
            // Only a time quota made up for a release before 2.8 cannot return.
            convert_in_process(&out, &back, from_name, seed < 3).unwrap();
            for difference in
                diff::run(&diff::Options::new(Inputs::new([&log]), Inputs::new([&back])), &()).unwrap().differences
            {
                let index: usize = difference.topic.rsplit('-').next().unwrap().parse().unwrap();
                let is_default = |path: &str| path.ends_with("ReadPriority") || path.ends_with("ReadThreads");
                let only_defaults_differ =
                    !difference.fields.is_empty() && difference.fields.iter().all(|field| is_default(&field.path));
                assert!(
                    !carried[index].1.is_empty() || !from.carry(&updates[index].1).1.is_empty() || only_defaults_differ,
                    "{from_name} by {to_name}: {difference:?}"
                );
            }
        }
    });
}

#[test]
fn a_loss_stops_the_run_and_names_fields_and_topics() {
    let (scratch, inputs) = (Scratch::new(), bookies_and(&capture("busy-2.8.2"), &["zookeeper"]));
    let refusal = convert("--to 2.7", &inputs, &scratch.path("out"))
        .exits(1)
        .says("s3ManagedLedgerOffloadCredentialSecret on persistent://")
        .says("--allow-loss");
    assert!(!scratch.path("out").exists() && !refusal.mentions("example-secret-value"));
    assert_eq!(run("cat --to 2.7", &inputs).exits(1).stdout, "");
    convert("--to 2.7 --allow-loss", &inputs, &scratch.path("out")).exits(0).says("lost");
    model::assert_holds(&scratch.path("out"), &capture("busy-2.8.2").join("expected.jsonl"), "2.7.4", &[]);
}

#[test]
fn a_quota_without_a_size_is_a_named_error() {
    let scratch = Scratch::new();
    let log =
        Log::of(&Release::new("2.8.4"), [("x", json!({"backLogQuotaMap": {"destination_storage": {"limitTime": 5}}}))]);
    for release in ["2.8.0", "2.8.4", "4.2"] {
        convert(&format!("--to {release}"), &[scratch.write("0.log", &log.bytes)], &scratch.path("out"))
            .exits(1)
            .says("persistent://t/n/x")
            .says("backLogQuotaMap.limit");
    }
}

#[test]
fn scopes_stay_apart_or_count_as_a_loss() {
    let scratch = Scratch::new();
    let ttl = |ttl: Option<i32>, global: bool| json!({"messageTTLInSeconds": ttl, "isGlobal": global});
    let updates = [
        ("both", ttl(Some(1), false)),
        ("both", ttl(Some(2), true)),
        ("bare", ttl(None, false)),
        ("bare", ttl(Some(3), true)),
    ];
    let log = [scratch.write("0.log", Log::of(&Release::new("4.2.4"), updates).bytes)];
    for mode in ["", "--history"] {
        let kept = |release: &str| {
            convert(&format!("--allow-loss --to {release} {mode}"), &log, &scratch.path("out")).exits(0);
            let state = Replay::read(&scratch.path("out")).state(&Release::new(release));
            state.values().filter_map(|policies| policies["messageTTLInSeconds"].as_i64()).collect::<Vec<_>>()
        };
        assert_eq!([kept("4.2.4"), kept("3.0.7"), kept("2.8.4")], [vec![3, 1, 2], vec![3, 1], vec![1]]);
    }
    let refusal =
        convert("--to 3.0.7", &log, &scratch.path("out")).exits(1).says("beside a local one on persistent://t/n/both");
    assert!(!refusal.mentions("bare"));
    convert("--to 2.8", &log, &scratch.path("out"))
        .exits(1)
        .says("a global policy set on persistent://t/n/bare, persistent://t/n/both");
}

#[test]
fn mappings_rewrite_keys_events_and_lists() {
    let (scratch, release) = (Scratch::new(), Release::new("4.2.4"));
    let policies = json!({"replicationClusters": ["old", "other"], "shadowTopics": ["persistent://t/n/shadow", "persistent://t/else/shadow"]});
    let mut log = Log::of(&release, [("x", policies)]);
    let flags = "--to 4.2.4 --map-namespace t/n=u/m --map-cluster old=new";
    convert(flags, &[scratch.write("0.log", &log.bytes)], &scratch.path("out")).exits(0);
    let replay = Replay::read(&scratch.path("out"));
    let moved = &replay.state(&release)[&("persistent://u/m/x".to_owned(), false)];
    assert_eq!(moved["replicationClusters"], json!(["new", "other"]));
    assert_eq!(moved["shadowTopics"], json!(["persistent://u/m/shadow", "persistent://t/else/shadow"]));
    assert_eq!(replay.header["ledgerlift.verdicts"], r#"{"u/m":"unproven"}"#);

    log.store_schema(2, "u/m", &release.text);
    let mut publish = |topic: &str| {
        log.publish(3, topic, &release.encode(&event("UPDATE", topic, json!({}))));
        convert(flags, &[scratch.write("0.log", &log.bytes)], &scratch.path("out"))
    };
    publish("persistent://u/m/a").exits(0);
    let keys: Vec<_> = Replay::read(&scratch.path("out")).records.iter().map(|record| record["key"].clone()).collect();
    assert_eq!(keys, ["persistent://u/m/a", "persistent://u/m/x"]);
    publish("persistent://u/m/x").exits(1).says("would both become persistent://u/m/x");
    convert("--map-namespace t/typo=u/m", &[scratch.path("0.log")], &scratch.path("out"))
        .exits(1)
        .says("no namespace t/typo");
}

#[test]
fn events_apply_as_a_broker_applies_them() {
    let (scratch, release) = (Scratch::new(), Release::new("2.8.4"));
    let mut log = Log::of(&release, ["kept", "deleted", "erased"].map(|local| (local, json!({"maxMessageSize": 1}))));
    let mut send = |key: &str, action: &str, local: &str, policies: Value| {
        log.publish(
            1,
            &format!("persistent://t/n/{key}"),
            &release.encode(&event(action, &format!("persistent://t/n/{local}"), policies)),
        );
    };
    send("kept", "INSERT", "kept", json!({"maxMessageSize": 2}));
    send("kept", "NONE", "kept", json!({"maxMessageSize": 3}));
    send("deleted", "DELETE", "deleted", Value::Null);
    send("another-key", "INSERT", "inserted", json!({"maxMessageSize": 4}));
    log.publish(1, "persistent://t/n/erased", b"");
    let summary = convert("--json", &[scratch.write("0.log", log.bytes)], &scratch.path("out")).exits(0).json();
    assert_eq!(summary["totals"], json!({"events": 8, "live": 2, "superseded": 2, "deleted": 2, "ignored": 2}));
    let state = Replay::read(&scratch.path("out")).state(&release);
    let sizes: Vec<_> = state
        .iter()
        .map(|((topic, _), policies)| (topic.as_str(), policies["maxMessageSize"].as_i64().unwrap()))
        .collect();
    assert_eq!(sizes, [("persistent://t/n/inserted", 4), ("persistent://t/n/kept", 1)]);
}

/// Events that open with the same bytes are read a shorter way.
#[test]
fn an_event_means_the_same_whichever_one_comes_before_it() {
    let (scratch, release) = (Scratch::new(), Release::new("2.7.4"));
    let (named, long) = (|local: &str| format!("persistent://t/n/{local}"), "long".repeat(20));
    let message =
        |key: String, action: &str, topic: String, policies| (key, release.encode(&event(action, &topic, policies)));
    let update = |key: &str, local: &str| message(named(key), "UPDATE", named(local), json!({}));
    let messages = [
        update("a", "a"),
        update(&long, &long),
        update("key", "payload"),
        update("key-is-longer", "key"),
        update("", ""),
        message(named("b"), "UPDATE", named("b"), Value::Null),
        message(named("c"), "DELETE", named("c"), json!({})),
        message(named("d"), "NONE", named("d"), json!({})),
        message(named("e"), "UPDATE", "non-persistent://t/n/e".into(), json!({})),
        message(named("f"), "UPDATE", "persistent://t/m/f".into(), json!({})),
        message(format!("__G__{}", named("g")), "DELETE", named("g"), json!({})),
    ];
    let history = |sent: &[&(String, Vec<u8>)]| {
        let mut log = Log::of(&release, [("first", json!({}))]);
        for (key, payload) in sent {
            log.publish(1, key, payload);
        }
        let flags = "--history --salvage --to 4.2.4";
        convert(flags, &[scratch.write("0.log", log.bytes)], &scratch.path("out")).exits(3);
        let records = Replay::read(&scratch.path("out")).records.into_iter().skip(1);
        records.map(|record| (record["key"].clone(), record["event"].clone())).collect::<Vec<_>>()
    };
    let written = [0, 1, 2, 3, 6, 8, 10];
    let alone = history(&messages.each_ref());
    let keys = [
        named("a"),
        named(&long),
        named("payload"),
        named("key"),
        named("c"),
        "non-persistent://t/n/e".into(),
        format!("__G__{}", named("g")),
    ];
    assert_eq!(alone.iter().map(|(key, _)| key.as_str().unwrap()).collect::<Vec<_>>(), keys);

    let pairs: Vec<_> = (0..messages.len()).flat_map(|a| (0..messages.len()).flat_map(move |b| [a, b])).collect();
    let expected = pairs.iter().filter_map(|index| written.iter().position(|known| known == index));
    let expected: Vec<_> = expected.map(|index| alone[index].clone()).collect();
    assert_eq!(history(&pairs.iter().map(|index| &messages[*index]).collect::<Vec<_>>()), expected);
}

#[test]
fn an_unknown_release_gets_its_neighbours_and_the_way_out() {
    let (scratch, inputs) = (Scratch::new(), bookies_and(&capture("simple-2.7.4"), &["zookeeper"]));
    convert("--to 3.4.1", &inputs, &scratch.path("out")).exits(2).says("3.3.9, 4.0.0").says("--to-schema");
    assert_eq!(run("releases --json", &[""; 0]).exits(0).json()["schemas"].as_array().unwrap().len(), 16);

    let extra = r#"{"name":"vendorTier","type":["null","string"],"default":null},{"name":"compactionThreshold""#;
    let schema =
        scratch.write("vendor.avsc", Release::new("2.8.4").text.replace(r#"{"name":"compactionThreshold""#, extra));
    let flags = format!("--to-schema {} --default vendorTier=gold", schema.display());
    convert(&flags, &inputs, &scratch.path("out")).exits(0);
    let records = Replay::read(&scratch.path("out")).records;
    assert!(
        records.len() == 28
            && records.iter().all(|record| record["event"]["topicPoliciesEvent"]["policies"]["vendorTier"] == "gold")
    );
    convert("", &[scratch.path("out")], &scratch.path("back")).exits(1).says("vendorTier");
}

#[test]
fn policies_of_deleted_topics_are_dropped_only_on_request() {
    let (scratch, busy) = (Scratch::new(), capture("busy-2.7.4"));
    let summary = convert("--json --drop-missing-topics", &bookies_and(&busy, &["zookeeper"]), &scratch.path("out"))
        .exits(0)
        .json();
    let dropped: Vec<_> = summary["namespaces"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|namespace| namespace["dropped_topics"].as_array().unwrap())
        .collect();
    assert!(!dropped.is_empty() && summary["records"] == 103 - dropped.len(), "{dropped:?}");
    // 2.8.2 ran the same workload, and deletes a topic's policies with the topic.
    let survivors = model::expected(&capture("busy-2.8.2").join("expected.jsonl"), &[]);
    assert!(dropped.iter().all(|topic| !survivors.contains_key(&(topic.as_str().unwrap().to_owned(), false))));
    // Names that ZooKeeper keeps URL-encoded are found too.
    assert_eq!(
        convert(
            "--json --drop-missing-topics",
            &bookies_and(&capture("simple-2.7.4"), &["zookeeper"]),
            &scratch.path("out")
        )
        .exits(0)
        .json()["records"],
        28
    );
    convert("--drop-missing-topics", &bookies_and(&busy, &["admin"]), &scratch.path("out")).exits(1).says("ZooKeeper");
}

#[test]
fn a_patch_newer_than_the_table_is_its_lines_last_with_a_note() {
    let scratch = Scratch::new();
    let input = [scratch.write("in.jsonl", r#"{"topic":"persistent://a/b/c","policies":{"maxMessageSize":1}}"#)];
    let converted = |release: &str| {
        let summary = convert(&format!("--json --to {release}"), &input, &scratch.path("out")).exits(0).json();
        (std::fs::read(scratch.path("out")).unwrap(), summary["notes"].as_array().unwrap().len())
    };
    for (given, meant, notes) in
        [("4.2.9", "4.2.4", 1), ("5.0.2.1", "5.0.1", 1), ("2.8.x", "2.8.4", 0), ("3.0.7.2", "3.0.7", 0)]
    {
        assert_eq!(converted(given), (converted(meant).0, notes), "{given}");
    }
    for command in ["cat", "check", "explain a/b/c"] {
        run(&format!("{command} --to 4.2.9"), &input).exits(0).says("takes it for 4.2.4");
    }
    run("cat --to 4.3.x", &input).exits(2).says("4.2.4, 5.0.0");
}

#[test]
fn advice_leads_upwards_from_the_target() {
    let scratch = Scratch::new();
    let input = [scratch.write(
        "in.jsonl",
        r#"{"topic":"persistent://a/b/c","policies":{"backLogQuotaMap":{},"subscriptionTypesEnabled":[]}}"#,
    )];
    for (target, advice) in [("2.7.4", "2.7.5, 2.8.2, 2.9.1"), ("2.8.1", "2.8.2, 2.9.1"), ("2.9.0", "2.9.1")] {
        run(&format!("check --to {target}"), &input).exits(0).says(&format!("go to {advice} or later"));
    }
}
