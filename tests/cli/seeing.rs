//! `explain`, `diff`, and editing through `cat`.

use std::fs;

use serde_json::{Value, json};

use crate::support::model::Release;
use crate::support::synthetic::Log;
use crate::support::{Run, Scratch, assert_converts, bookies_and, capture, command, convert, run};

fn quota(limit: i64) -> Value {
    json!({"backLogQuotaMap": {"destination_storage": {"limit": limit, "policy": "producer_exception"}}})
}

#[test]
fn explain_shows_each_change_the_winner_and_where_values_came_from() {
    let scratch = Scratch::new();
    let updates = [("x", json!({"messageTTLInSeconds": 1})), ("other", json!({})), ("x", quota(7)), ("x", quota(9))];
    let log = [scratch.write("0.log", Log::of(&Release::new("2.7.4"), updates).bytes)];
    let outcome = run("explain --json --to 2.8.0 t/n/x", &log).exits(0).json();
    let events = outcome["events"].as_array().unwrap();
    assert_eq!(
        json!(events.iter().map(|step| [&step["source"]["entry"], &step["wins"]]).collect::<Vec<_>>()),
        json!([[0, false], [2, false], [3, true]])
    );
    assert_eq!(
        events[2]["changes"],
        json!([{"path": "backLogQuotaMap.destination_storage.limitSize", "a": 7, "b": 9}])
    );
    let reason = |path: &str| {
        outcome["fields"]
            .as_array()
            .unwrap()
            .iter()
            .find(|field| field["path"].as_str().unwrap().ends_with(path))
            .unwrap()["reason"]
            .clone()
    };
    assert_eq!(
        ["limitSize", "limitTime", ".policy", "messageTTLInSeconds"].map(reason),
        ["renamed", "filled", "copied", "unset"]
    );

    run("explain --to 2.8 persistent://t/n/x", &log)
        .exits(0)
        .says("1:3       2023-11-14T22:13:23.000Z")
        .says("messageTTLInSeconds removed");
    run("explain t/n/othr", &log).exits(1).says("Did you mean other?");
}

#[test]
fn diff_compares_by_meaning_across_releases() {
    let (scratch, busy) = (Scratch::new(), capture("busy-2.7.4"));
    convert("--to 4.2", &[&busy], &scratch.path("new")).exits(0);
    run("diff", &[busy, scratch.path("new")]).exits(0).says("103 same, 0 differ");

    let a = Log::of(&Release::new("2.7.4"), [("changed", quota(1)), ("gone", quota(1)), ("empty", json!({}))]);
    let b = Log::of(&Release::new("2.7.4"), [("changed", quota(2)), ("new", quota(1))]);
    let sides = [scratch.write("a.log", a.bytes), scratch.write("b.log", b.bytes)];
    let outcome = run("diff --json", &sides).exits(3).json();
    assert_eq!(
        ["same", "differs", "only_in_a", "only_in_b"].map(|count| outcome[count].clone()),
        [1; 4].map(Value::from)
    );
    assert_eq!(
        outcome["differences"][0]["fields"],
        json!([{"path": "backLogQuotaMap.destination_storage.limitSize", "a": 1, "b": 2}])
    );

    let coloured = |variable: &str| {
        Run::of(command("diff", &sides).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").env(variable, "1"), b"")
            .exits(3)
            .stdout
            .contains('\x1b')
    };
    assert_eq!([coloured("OTHER"), coloured("NO_COLOR")], [true, false]);
}

#[test]
fn what_cat_prints_converts_to_the_same_policies() {
    for (name, release) in [("busy-2.7.4", "2.8.0"), ("upgraded-2.7.4-2.8.2", "2.8.4"), ("busy-4.2.4", "4.2.4")] {
        let scratch = Scratch::new();
        let printed = run("cat --show-secrets", &bookies_and(&capture(name), &["zookeeper"])).exits(0);
        let pretty: String = printed.json_lines().iter().map(|row| format!("{row:#}\n")).collect();
        for text in [&printed.stdout, &pretty] {
            assert_converts(&capture(name), &[scratch.write("rows", text)], release, &[], "unproven");
        }
    }
}

#[test]
fn a_bad_row_is_named_by_line_and_field() {
    let scratch = Scratch::new();
    let good = r#"{"topic":"persistent://t/n/a","policies":{"messageTTLInSeconds":5}}"#;
    let convert_rows = |second: &str| {
        Run::of(&mut command("convert - -o", &[scratch.path("out")]), format!("{good}\n\n{second}\n").as_bytes())
    };
    let with_policies =
        |policies: &str| format!(r#"{{"topic":"persistent://t/n/b","global":false,"policies":{policies}}}"#);
    for (row, complaint) in [
        (
            with_policies(r#"{"messageTtlInSecond":5}"#),
            "policies.messageTtlInSecond: no such field. Did you mean messageTTLInSeconds?",
        ),
        (
            with_policies(r#"{"retentionPolicies":{"retentionSizeInMB":"5","retentionTimeInMinutes":1}}"#),
            "policies.retentionPolicies.retentionSizeInMB: expected a whole number",
        ),
        (
            with_policies(r#"{"maxMessageSize":3000000000}"#),
            "policies.maxMessageSize: expected a whole number of 32 bits",
        ),
        (
            with_policies(r#"{"offloadPolicies":{"s3ManagedLedgerOffloadCredentialSecret":"********"}}"#),
            "policies.offloadPolicies.s3ManagedLedgerOffloadCredentialSecret: this secret is masked",
        ),
        (with_policies(r#"{"compactionThreshold":9.3e18}"#), "policies.compactionThreshold: expected a whole number"),
        (with_policies(r#"{"isGlobal":true}"#), "global: it disagrees"),
        (with_policies("null"), "policies: expected an object"),
        (with_policies("{"), "this JSON is cut short"),
        (with_policies("{}").replace("global", "globl"), "globl: no such field"),
        (with_policies("{}").replace("persistent://", ""), "topic: expected persistent://"),
        (with_policies("{}")[1..].to_owned(), "this line is outside any JSON object"),
        (format!("x{}", with_policies("{}")), "this line is outside any JSON object"),
        (good.to_owned(), "topic: persistent://t/n/a is given twice"),
    ] {
        convert_rows(&row).exits(1).says(&format!("standard input, line 3: {complaint}"));
        assert!(!scratch.path("out").exists());
    }
    convert_rows(&with_policies(r#"{"backLogQuotaMap":{"destination_storage":{"limitSize":5.0}}}"#))
        .exits(0)
        .says("2 policy sets");
}

/// The same text, saved in the ways that people save text.
fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let utf16 = |text: &str, to_bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    let trimmed: String = text.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    let session = format!(
        "ops@bookie-0:~$ bin/pulsar-admin topics stats-internal x\n[0.003s][warning][os] JVM says {{no}}\nWARNING: reflective access\n{text}\nops@bookie-0:~$ "
    );
    let marked = format!("\u{feff}{windows}");
    let (little, big) = (utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes));
    vec![
        windows.clone().into(),
        marked.into(),
        little,
        big,
        trimmed.into(),
        session.into(),
        text.replace('\n', "\r").into(),
    ]
}

#[test]
fn no_ordinary_way_of_saving_a_text_changes_the_result() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let orders = scratch.copy(&simple.join("dumps/acme/orders"));
    let other = |name: &str| scratch.write(name, fs::read(simple.join("other-dumps").join(name)).unwrap());
    let listing = other("listledgers-meta.txt");
    let rows = scratch.write("rows.jsonl", fs::read(simple.join("expected.jsonl")).unwrap());
    let mut cases: Vec<_> =
        crate::support::files(&orders).into_iter().map(|file| (file, vec![orders.clone()])).collect();
    cases.extend([other("readledger-bookie.txt"), rows].map(|file| (file.clone(), vec![file])));
    cases.push((listing.clone(), vec![listing, simple.join("bookie0")]));
    for (file, inputs) in cases {
        let result = || {
            let report = run("cat --json", &inputs).exits(0).json();
            (report["verdict"].as_str().unwrap().to_owned(), report["topics"].as_array().unwrap().clone())
        };
        let (clean, text) = (result(), fs::read_to_string(&file).unwrap());
        // Those of acme/orders, or all.
        assert!([14, 28].contains(&clean.1.len()), "{file:?} gives {} policy sets", clean.1.len());
        let text = serde_json::from_str::<Value>(&text).map_or(text, |json| format!("{json:#}"));
        for (index, variant) in as_people_save(&text).into_iter().enumerate() {
            fs::write(&file, variant).unwrap();
            assert!(result() == clean, "{file:?}, variant {index}");
        }
    }
}

#[test]
fn odd_topic_names_stay_text() {
    let scratch = Scratch::new();
    let names =
        ["a b", "100%25", "what?#", "it's \"quoted\"", "\x1b[2Jwiped\nline\u{9b}\u{202e}", "\u{1f600}", "$(echo x)"];
    let log = [scratch.write("0.log", Log::of(&Release::new("2.7.4"), names.map(|name| (name, quota(1)))).bytes)];
    convert("", &log, &scratch.path("out")).exits(0);
    let printed = run("cat", &[scratch.path("out")]).exits(0);
    let again = Run::of(&mut command("cat -", &[""; 0]), printed.stdout.as_bytes()).exits(0).json_lines();
    let mut sorted = names.map(|name| format!("persistent://t/n/{name}"));
    sorted.sort();
    assert_eq!(Vec::from_iter(again.iter().map(|row| row["topic"].as_str().unwrap())), sorted);

    let empty = scratch.write("empty.log", Log::of(&Release::new("2.7.4"), [("x", json!({}))]).bytes);
    let topic = format!("t/n/{}", names[4]);
    let explain = |topic: &str| Run::of(command("explain", &[topic]).args(&log), b"");
    for shown in [
        printed,
        run("check", &log).exits(3),
        run("diff", &[&log[0], &empty]).exits(3),
        run("diff --json", &[&log[0], &empty]).exits(3),
        explain(&topic).exits(0),
        explain(&format!("{topic}?")).exits(1),
    ] {
        assert!(
            shown.mentions("wiped") && !["\x1b", "\u{9b}", "\u{202e}", "\nline"].iter().any(|raw| shown.mentions(raw)),
            "{shown:?}"
        );
    }
}

#[test]
fn secrets_appear_nowhere_unless_asked_for() {
    let scratch = Scratch::new();
    let with_secret = |secret: &str| json!({"offloadPolicies": {"s3ManagedLedgerOffloadCredentialSecret": secret}});
    let log = |name: &str, secrets: &[&str]| {
        scratch
            .write(name, Log::of(&Release::new("2.8.4"), secrets.iter().map(|secret| ("x", with_secret(secret)))).bytes)
    };
    let sides = [log("a.log", &["hunter1", "hunter2"]), log("b.log", &["hunter3"])];
    let fill = "--to 2.8 --default s3ManagedLedgerOffloadCredentialId=hunter4";
    for json in ["", "--json"] {
        for (words, inputs, code) in [
            (format!("explain t/n/x {fill}"), &sides[..1], 0),
            (format!("cat --history {fill}"), &sides[..1], 0),
            ("diff".into(), &sides[..], 3),
        ] {
            run(&format!("{words} {json}"), inputs).exits(code).says("********").never_says("hunter");
            run(&format!("{words} {json} --show-secrets"), inputs).exits(code).says("hunter2");
        }
        for (flags, code) in [(fill, 0), ("--to 2.7", 1), ("--to 2.7 --allow-loss", 0)] {
            convert(&format!("{flags} {json}"), &sides[..1], &scratch.path("out"))
                .exits(code)
                .says("s3ManagedLedgerOffloadCredential")
                .never_says("hunter");
        }
    }
}

#[test]
fn inspect_says_where_files_came_from_by_their_newest_event() {
    for (name, cluster) in [("busy-4.2.4", Some("lab")), ("busy-2.7.4", None)] {
        let inputs = bookies_and(&capture(name), &["zookeeper"]);
        let events = run("cat --history", &inputs).exits(0).stdout;
        let rows = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let updates = rows.filter(|row| !row["policies"].is_null());
        let newest = updates.map(|row| row["source"]["publish_time"].as_i64().unwrap()).max();
        let report = run("inspect --json", &inputs).exits(0).json();
        let from = &report["provenance"][0];
        assert_eq!((from["cluster"].as_str(), from["last_change"].as_i64()), (cluster, newest));
    }
}
