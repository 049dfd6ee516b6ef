//! OAuth 2, tokens that expire, old certificates, and what brokers ask of a client beside its login.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::issuer::{AUDIENCE, Issuer, LIFE, SECRET, sign};
use crate::lab::{Lab, eventually, note};
use crate::tool::{Run, by_subject, json_lines, numbered, total};

/// Every request of every scenario must name its method, and an expired token is noticed at once.
pub const SETTINGS: [&str; 4] = ["--set", "strictAuthMethod=true", "--set", "authenticationRefreshCheckSeconds=1"];
const OAUTH2: &str = "org.apache.pulsar.client.impl.auth.oauth2.AuthenticationOAuth2";
/// Events that outlast a token, at `--rate 10`.
const LONG_RUN: u64 = 10 * (LIFE + 3);

fn key(secret: &str) -> String {
    json!({"type": "client_credentials", "client_id": "admin", "client_secret": secret}).to_string()
}

fn params(issuer: &Issuer, private_key: &str) -> String {
    json!({"issuerUrl": issuer.url, "audience": AUDIENCE, "privateKey": private_key}).to_string()
}

fn inline(key: &str) -> String {
    format!("data:application/json;base64,{}", BASE64_STANDARD.encode(key))
}

/// Every token and every inline key starts with `eyJ`.
#[track_caller]
fn without_secrets(run: Run) -> Run {
    run.never_says("hunter2").never_says("eyJ")
}

fn count_in_broker_logs(lab: &Lab, words: &str) -> usize {
    let count = |name| std::fs::read_to_string(lab.root().join(name)).unwrap().matches(words).count();
    count("broker.out") + count("broker1.out")
}

/// Replays for longer than a token lasts, and checks that a broker asked for another and got it.
fn outlast_a_token(lab: &Lab, name: &str, flags: &str) -> Value {
    lab.create_namespace(&format!("tokens/{name}"), 0);
    lab.replay_file(name, "4.2.4", numbered(&format!("tokens/{name}"), LONG_RUN, 60));
    let renewals = || count_in_broker_logs(lab, "Refreshed authentication credentials");
    let before = renewals();
    let run = lab.run(&format!("replay {name}.avro {flags} --rate 10 --allow-unproven --execute --json"));
    let report = without_secrets(run.exits(0)).json();
    assert_eq!((total(&report, "published"), total(&report["verification"], "same")), (LONG_RUN, LONG_RUN));
    assert!(renewals() > before, "no broker has taken a new token on an open connection");
    report
}

pub fn oauth2_from_flags_outlasts_its_tokens(lab: &Lab) {
    let issuer = Issuer::start(lab, LIFE.to_string().into());
    std::fs::write(lab.dir().join("key.json"), key(SECRET)).unwrap();
    let flags = format!("--url URL --auth-plugin {OAUTH2} --auth-params '{}'", params(&issuer, "key.json"));
    let report = outlast_a_token(lab, "flags", &flags);
    assert!(issuer.issued.lock().unwrap().len() > 1);
    lab.undo(&report);
    assert_eq!(total(&lab.report(&format!("verify flags.avro {flags}"), 3), "differs"), LONG_RUN);
}

/// This issuer does not say when its tokens expire, so only the brokers do.
pub fn oauth2_from_client_conf_needs_no_url(lab: &Lab) {
    let issuer = Issuer::start(lab, Value::Null);
    let params = params(&issuer, &inline(&key(SECRET)));
    let conf = format!("webServiceUrl={}/\r\nauthPlugin={OAUTH2}\r\nauthParams={params}\r\n", lab.url());
    std::fs::write(lab.dir().join("oauth2.conf"), conf).unwrap();
    outlast_a_token(lab, "conf", "--client-conf oauth2.conf");
    without_secrets(lab.run("repair --client-conf oauth2.conf --namespace tokens/conf").exits(0)).says("70 topics");

    std::fs::write(lab.dir().join("empty.conf"), "").unwrap();
    lab.run("repair --client-conf empty.conf").exits(2).says("no webServiceUrl");
    let plan = lab.run(&format!(
        "replay conf.avro --url URL --auth-plugin oauth2 --auth-params '{params}' --allow-unproven --json"
    ));
    without_secrets(plan.exits(0)).says("$AUTH_PARAMS");
}

pub fn an_issuers_refusal_is_clear(lab: &Lab) {
    let issuer = Issuer::start(lab, LIFE.into());
    std::fs::write(lab.dir().join("cut.json"), &key(SECRET)[..45]).unwrap();
    for (params, cause) in [
        (params(&issuer, &inline(&key("hunter2+wrong"))), "invalid_client"),
        (params(&issuer, "cut.json"), "cut.json: it should be JSON with a client_id"),
        (params(&issuer, &BASE64_STANDARD.encode(key(SECRET))), "in place of a file name"),
        (params(&issuer, "key.json").replace("realms/lab", "realms/other"), "answered 404"),
    ] {
        without_secrets(lab.run(&format!("inspect URL --auth-plugin oauth2 --auth-params '{params}'")).exits(1))
            .says(cause);
    }
    assert!(issuer.issued.lock().unwrap().is_empty());
}

pub fn a_token_file_is_read_again(lab: &Lab) {
    let (key, file, is_done) = (lab.token_key(), lab.dir().join("rotated.token"), AtomicBool::new(false));
    let rotate = || std::fs::write(&file, sign(&key, "admin", LIFE)).unwrap();
    rotate();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(500));
                rotate();
            }
        });
        lab.scenario("it is rotated", || outlast_a_token(lab, "file", "--url URL --token-file rotated.token"));
        is_done.store(true, SeqCst);
    });

    rotate();
    lab.replay_file("stale", "4.2.4", numbered("tokens/file", 10 * LONG_RUN, 600));
    let run = lab.run("replay stale.avro --url URL --token-file rotated.token --rate 10 --allow-unproven --execute");
    without_secrets(run.exits(1)).says("--token-file");
}

pub fn a_certificate_from_pulsars_guide_logs_in(lab: &Lab) {
    let guide = "openssl genrsa -out guide.key.pem 2048
        openssl pkcs8 -topk8 -inform PEM -outform PEM -in guide.key.pem -out guide.key -nocrypt
        openssl req -new -subj /CN=admin -key guide.key.pem -out guide.csr -sha256
        openssl x509 -req -in guide.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out guide.pem -days 365 -sha256
        openssl x509 -in guide.pem -text";
    let made = Command::new("sh").args(["-ec", guide]).current_dir(lab.root().join("tls")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    if !String::from_utf8_lossy(&made.stdout).contains("Version: 1") {
        note("this OpenSSL makes no certificate of version 1");
    }
    lab.create_namespace("guide/n", 0);
    lab.set_ttl("guide/n/t", 5, false);
    let start = format!("https://127.0.0.1:{} --namespace guide/n --tls-ca cluster/tls/ca.pem", lab.port + 3);
    let read = lab.cat(&format!("{start} --tls-cert cluster/tls/guide.pem --tls-key cluster/tls/guide.key"));
    assert_eq!(read[&("persistent://guide/n/t".into(), false)]["messageTTLInSeconds"], 5);
    let mismatched =
        "--auth-plugin tls --auth-params tlsCertFile:cluster/tls/guide.pem,tlsKeyFile:cluster/tls/admin.key";
    lab.run(&format!("cat {start} {mismatched}")).exits(1).says("that is for another key");
}

pub fn a_reader_is_named_after_its_role_where_that_is_asked(lab: &Lab) {
    const ROLE: &str = "backup@acme.example";
    lab.create_namespace("prefix/n", 2);
    lab.set_ttl("prefix/n/t", 5, false);
    lab.must("POST", "namespaces/prefix/n/subscriptionAuthMode", json!("Prefix"));
    lab.must("POST", &format!("namespaces/prefix/n/permissions/{ROLE}"), json!(["consume"]));
    std::fs::write(lab.dir().join("role.token"), sign(&lab.token_key(), ROLE, 3600)).unwrap();
    let read = eventually("the role may read", || {
        let run = lab.run("cat URL --namespace prefix/n --token-file role.token");
        if run.code == Some(0) { Ok(run) } else { Err(run.to_string()) }
    });
    assert_eq!(
        by_subject(json_lines(&read.stdout))[&("persistent://prefix/n/t".into(), false)]["messageTTLInSeconds"],
        5
    );
    assert!(count_in_broker_logs(lab, &format!("{ROLE}-ledgerlift-reader-")) > 0);
}

pub fn a_release_without_a_version_route_is_told(lab: &Lab) {
    lab.create_namespace("old/n", 0);
    lab.set_ttl("old/n/t", 5, false);
    lab.must("POST", "namespaces/old/n/permissions/client", json!(["consume"]));
    for role in ["admin", "client"] {
        let report = lab.report(&format!("inspect URL --namespace old/n --token-file cluster/{role}.token"), 0);
        assert_eq!((&report["provenance"][0]["release"], &report["totals"]["live"]), (&json!("2.7.1"), &json!(1)));
    }
    lab.run("inspect URL").exits(1).says("refused to tell its release").says("--token-file");
    lab.one_set("old", "old/n/t", false, json!({"messageTTLInSeconds": 6}));
    let replay = lab.run("replay old.jsonl --url URL --token-file cluster/admin.token --allow-unproven --execute");
    replay.exits(0).says("until the cluster runs 2.7.5, 2.8.2, 2.9.1 or later");
    lab.await_ttl("old/n/t", Some(6), false);
}
