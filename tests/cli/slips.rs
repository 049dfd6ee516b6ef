//! A slip on the command line is said, and a secret typed in the wrong place is not said back.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::model::Release;
use crate::support::synthetic::Log;
use crate::support::{Run, Scratch, bookies_and, capture, command, convert, run};

fn log(scratch: &Scratch, name: &str, updates: &[(&str, Value)]) -> PathBuf {
    scratch.write(name, Log::of(&Release::new("4.2.4"), updates.iter().cloned()).bytes)
}

#[test]
fn what_matches_nothing_is_a_warning_in_every_command_and_under_quiet() {
    let scratch = Scratch::new();
    let input = log(&scratch, "0.log", &[("x", json!({"replicationClusters": ["east"]}))]);
    let (path, out) = (input.display(), scratch.path("out").display().to_string());
    let converting = [
        format!("convert --force -o {out}"),
        format!("convert --history --force -o {out}"),
        "cat".into(),
        "check".into(),
    ];
    let converting = converting.map(|words| format!("{words} --to 4.2"));
    let reading = || converting.iter().cloned().chain(["inspect".into(), format!("diff {path}")]);
    let warnings = |words: &str, flags: &str| {
        let done = run(&format!("{words} -q {flags}"), &[&input]).exits(0);
        Vec::from_iter(done.stderr.lines().filter(|line| line.starts_with("warning: --")).map(str::to_owned))
    };
    let assert_warns = |words: &str, flags: &str, warning: &str| {
        let found = warnings(words, flags);
        assert!(found.len() == 1 && found[0].contains(warning), "{words} {flags}: {found:?}");
    };
    for words in reading() {
        assert_warns(&words, "--topic x --topic ordrs-*", "--topic ordrs-* matches no topic");
        assert_warns(&words, "--exclude-namespace t/m", "--exclude-namespace t/m matches no namespace");
        assert_warns(&words, "--as-of 2020-01-01T00:00Z", "--as-of is before every event");
        assert_eq!(warnings(&words, "--topic x --topic t/n/* --as-of 2030-01-01T00:00Z"), [""; 0]);
    }
    for words in converting.iter().map(String::as_str).chain(["explain t/n/x --to 4.2"]) {
        assert_warns(words, "--map-cluster east=west --map-cluster est=west", "--map-cluster est=west renames nothing");
        assert_warns(words, "--namespace t/n --map-namespace t/m=a/b", "--map-namespace t/m=a/b renames nothing");
        assert_eq!(warnings(words, "--map-cluster east=west --map-namespace t/n=a/b"), [""; 0]);
    }
    assert_warns("explain t/n/x", "--topic y", "leaves out persistent://t/n/x");
    for slip in ["--topic y", "--namespace t/m", "--exclude-namespace t/m"] {
        assert_warns("explain t/n/x --topic x --namespace t/*", slip, &format!("{slip} does not match"));
    }
    assert_warns(&format!("export --force -o {out}"), "--namespace t/n --namespace t/m", "--namespace t/m matches no");

    let other = log(&scratch, "other/0.log", &[("y", json!({"maxMessageSize": 1}))]);
    run("diff --topic y", &[&input, &other]).exits(3).says("1 only in B").never_says("matches no topic");
}

#[test]
fn names_in_mappings_are_those_that_pulsar_allows() {
    let scratch = Scratch::new();
    let input = log(&scratch, "0.log", &[("x", json!({}))]);
    let cat = |flag: &str, mapping: &str| Run::of(command("cat --to 4.2", &[&input]).args([flag, mapping]), b"");
    for mapping in ["t/n=>a/b", "t/n = a/b", "t/n=a/b,u/n=a/c", "t/n=a/*", "t/n=a/caf\u{e9}", "t/n=a/b\r"] {
        cat("--map-namespace", mapping).exits(2).says("--map-namespace");
    }
    for mapping in ["east=>west", "east=a,b", "east=a/b", "east =west"] {
        cat("--map-cluster", mapping).exits(2).says("Pulsar allows only");
    }
    let rows = cat("--map-namespace", "t/n=A_1.b/c-d:e=f").exits(0).json_lines();
    assert_eq!(rows[0]["topic"], "persistent://A_1.b/c-d:e=f/x");
}

#[test]
fn an_output_that_is_a_link_is_written_through_or_refused() {
    for (job, magic) in [("convert", &b"Obj"[..]), ("export", b"LLBUNDLE")] {
        let scratch = Scratch::new();
        let (input, real) = (log(&scratch, "0.log", &[("x", json!({}))]), scratch.write("elsewhere/real", "old"));
        let [link, dangling] = ["link", "dangling"].map(|name| scratch.path(name));
        symlink("elsewhere/real", &link).and_then(|()| symlink("nowhere", &dangling)).unwrap();
        run(&format!("{job} -o"), &[&link, &input]).exits(1).says("already exists");
        run(&format!("{job} --force -o"), &[&link, &input]).exits(0);
        run(&format!("{job} --force -o"), &[&dangling, &input]).exits(1).says("a link that leads nowhere");
        assert!(link.is_symlink() && dangling.is_symlink() && fs::read(real).unwrap().starts_with(magic));
    }
}

#[test]
fn a_file_on_standard_input_is_no_output() {
    let scratch = Scratch::new();
    let input = log(&scratch, "0.log", &[("x", json!({"maxMessageSize": 1}))]);
    let before = std::fs::read(&input).unwrap();
    for job in ["convert", "export"] {
        let mut command = crate::support::command(&format!("{job} - --force -o"), &[&input]);
        let done = command.stdin(std::fs::File::open(&input).unwrap()).output().unwrap();
        assert_eq!(done.status.code(), Some(1), "{done:?}");
        assert_eq!(std::fs::read(&input).unwrap(), before);
    }
}

#[test]
fn explain_shows_the_losses_that_convert_refuses() {
    let scratch = Scratch::new();
    let (local, global) = (
        json!({"maxMessageSize": 1, "dispatcherPauseOnAckStatePersistentEnabled": true}),
        json!({"isGlobal": true, "maxMessageSize": 2}),
    );
    for updates in [&[("x", local.clone()), ("x", global.clone())][..], &[("x", global)], &[("x", local)]] {
        let input = [log(&scratch, "0.log", updates)];
        for release in ["2.8", "3.0.7", "4.2"] {
            let named = |list: &Value, kind: &str, name: &str| {
                let lost = list.as_array().unwrap().iter().filter(|item| item[kind] == "lost" || item[kind] == "loss");
                std::collections::BTreeSet::from_iter(lost.map(|item| item[name].to_string()))
            };
            let converted = convert(&format!("--json --allow-loss --to {release}"), &input, &scratch.path("out"));
            let losses = named(&converted.exits(0).json()["changes"], "kind", "field");
            let explained = run(&format!("explain t/n/x --json --to {release}"), &input).exits(0).json();
            assert_eq!(named(&explained["fields"], "reason", "path"), losses, "{updates:?} to {release}");
            assert!(release != "2.8" || !losses.is_empty());
        }
    }
}

#[test]
fn an_empty_bundle_can_be_read_back() {
    let scratch = Scratch::new();
    let bundle = scratch.path("bundle");
    let share = [bundle.clone(), scratch.write("0.log", Log::new().bytes)];
    let of_a_typo = [vec![bundle.clone()], bookies_and(&capture("simple-2.7.4"), &["zookeeper"])].concat();
    for (flags, paths) in [("", &share[..]), ("--namespace no/such", &of_a_typo)] {
        assert_eq!(run(&format!("export {flags} --json --force -o"), paths).exits(0).json()["verdict"], "unproven");
        let report = convert("--json", &[&bundle], &scratch.path("out")).exits(0).says("hold no topic policies").json();
        assert_eq!(
            json!([report["records"], report["covers"], report["verdict"]]),
            json!([0, "namespaces", "unproven"])
        );
        convert("--require-complete", &[&bundle], &scratch.path("out")).exits(1).says("hold no topic policies");
    }
}

#[test]
fn any_text_that_can_be_a_secret_is_masked() {
    let scratch = Scratch::new();
    let offload = |secret: &str| {
        json!({"offloadPolicies": {
            "fileSystemURI": format!("s3a://id:{secret}@bucket/p"),
            "managedLedgerOffloadServiceEndpoint": format!("https://store.example/?sig={secret}"),
            "managedLedgerExtraConfigurations": {"fs.azure.sas.box": secret, "anything": secret},
            "managedLedgerOffloadBucket": "shown",
        }})
    };
    let sides = [1, 2].map(|side| log(&scratch, &format!("{side}.log"), &[("x", offload(&format!("hunter{side}")))]));
    for (words, inputs, code) in
        [("cat", &sides[..1], 0), ("explain t/n/x --to 4.2", &sides[..1], 0), ("diff", &sides, 3)]
    {
        for json in ["", "--json"] {
            run(&format!("{words} {json}"), inputs).exits(code).says("********").never_says("hunter");
            let shown = run(&format!("{words} {json} --show-secrets"), inputs).exits(code);
            assert!(shown.stdout.matches("hunter1").count() >= 4, "{shown:?}");
        }
    }
    let masked = run("cat", &sides[..1]).exits(0).says("\"shown\"");
    Run::of(&mut command("cat", &["-"]), masked.stdout.as_bytes()).exits(1).says("this secret is masked");
    run("check --to 4.2", &sides[..1]).exits(0).says("clear-credentials").never_says("hunter");
}

#[test]
fn a_secret_in_the_wrong_place_is_not_said_back() {
    let scratch = Scratch::new();
    let input = log(&scratch, "0.log", &[("x", json!({}))]).display().to_string();
    // Nothing needs to answer here: each run ends before it connects.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let (url, bare, with_user) =
        (format!("http://{host}"), format!("ops:hunter2@{host}"), format!("http://ops:hunter2@{host}"));
    let key = "-----BEGIN PRIVATE KEY-----\nMIIhunter2/a\r\nhunter2B==\n-----END PRIVATE KEY-----";
    let cases: [(&[&str], i32); 23] = [
        (&["inspect", "ops:hunter2"], 1),
        (&["inspect", &input, "--quiet", "ops@example.org:a:hunter2="], 1),
        (&["diff", &input, &input, "ops:hunter2"], 2),
        (&["ops:hunter2"], 2),
        (&["inspect", &url, "--tls-key", key], 2),
        (&["inspect", &input, &format!("--threads={key}")], 2),
        (&["inspect", &input, "--", key], 1),
        (&["diff", &input, &input, "--zk-login-file", "ops", "hunter2"], 2),
        (&["inspect", &input, "--auth-params", r#"{"client_secret":"#, r#""hunter2"}"#], 1),
        (&["inspect", &bare], 1),
        (&["inspect", &with_user], 1),
        (&["replay", &input, &with_user], 2),
        (&["diff", &input, &input, &with_user], 2),
        (&["inspect", &input, "--timeout", &with_user], 2),
        (&["inspect", &input, "eyJhunter2.e30.c2ln"], 1),
        (&["eyJhunter2.e30.c2ln"], 2),
        (&["inspect", &url, "--token-file", "Bearer hunter2"], 1),
        (&["inspect", &url, "--token-file", "Bearer", "hunter2"], 1),
        (&["inspect", &url, "--token-file=hunter2"], 1),
        (&["inspect", &url, "--client-conf", "token:hunter2"], 1),
        (&["inspect", &input, "--ledger-password-file", "hunter2"], 1),
        (&["cat", &input, "--to", "4.2", "--default", "s3ManagedLedgerOffloadCredentialSecret:hunter2"], 2),
        (&["inspect", &format!("{url}/?sig=hunter2"), "--threads", &format!("{url}/?sig=hunter2")], 2),
    ];
    for (words, code) in cases {
        for json in ["", "--json"] {
            run(json, words).exits(code).says("error:").never_says("hunter2");
        }
    }
    let missing = scratch.path("token.txt").display().to_string();
    run("", &["inspect", &url, "--token-file", &missing]).exits(1).says(&missing);
}

#[test]
fn what_only_looks_like_a_login_is_said_back() {
    let scratch = Scratch::new();
    let input = log(&scratch, "0.log", &[("x", json!({}))]).display().to_string();
    for surplus in ["host:8080", "a:2181,b:2181", "zk:host:2181", "pod:/pulsar/data"] {
        run("diff", &[&input, &input, surplus]).exits(2).says(&format!("'{surplus}'"));
    }
    for selection in ["--topic orders:v1", "--topic=orders:v1"] {
        run(&format!("inspect {selection}"), &[&input]).exits(0).says("--topic orders:v1 ");
    }
    for flag in ["--output", "-o", "-qo"] {
        run("convert --to 4.2", &[&input, flag, "at-10:30.replay", "--threads", "at-10:30.replay"])
            .exits(2)
            .says("'at-10:30.replay'");
    }
}
