//! Tokens, TLS and rights, on a cluster whose two brokers redirect to each other.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::faults::start_slow_replay;
use crate::lab::{Lab, eventually};
use crate::tool::{BINARY, Running, by_subject, json_lines, numbered, total};

const CA: &str = "--tls-ca cluster/tls/ca.pem";
const ADMIN: &str = "--token-file cluster/admin.token";

fn https(lab: &Lab) -> String {
    format!("https://127.0.0.1:{}", lab.port + 3)
}

fn token(lab: &Lab, role: &str) -> String {
    std::fs::read_to_string(lab.root().join(format!("{role}.token"))).unwrap()
}

pub fn every_way_to_log_in_works(lab: &Lab) {
    lab.create_namespace("safe/n", 2);
    lab.create_topic("persistent://safe/n/t00000");
    let url = https(lab);
    let conf = format!(
        "webServiceUrl={url}/\nbrokerServiceUrl=pulsar+ssl://127.0.0.1:{}/\ntlsTrustCertsFilePath=cluster/tls/ca.pem\n\
         authPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken\nauthParams=token:{}\n",
        lab.port + 4,
        token(lab, "admin")
    );
    std::fs::write(lab.dir().join("client.conf"), conf).unwrap();
    let ways = [
        format!("--url URL {ADMIN}"),
        format!("--url {url} {ADMIN} {CA}"),
        format!("--url {url} {CA} --tls-cert cluster/tls/admin.pem --tls-key cluster/tls/admin.key"),
        format!("--url {url} --client-conf client.conf"),
    ];
    for (index, way) in (1..).zip(ways) {
        lab.replay_file(&format!("way{index}"), "4.2.4", numbered("safe/n", 5, 100 * index));
        let run = lab.run(&format!("replay way{index}.avro --allow-unproven --execute {way}")).exits(0);
        run.never_says(&token(lab, "admin"));
        lab.await_policy("persistent://safe/n/t00000", "messageTTL", "", &json!(100 * index));
    }

    let mut from_environment = Command::new(BINARY);
    from_environment.args(["cat", &lab.url()]).env("LEDGERLIFT_TOKEN", token(lab, "admin"));
    let read = Running::start(&mut from_environment).wait().exits(0);
    assert_eq!(by_subject(json_lines(&read.stdout)), lab.cat("way4.avro"));
}

pub fn refusals_are_clear(lab: &Lab) {
    let (url, replay) = (https(lab), "replay way1.avro --allow-unproven --execute --undo-file refused.avro");
    let before = lab.entries_added("safe/n");
    lab.run(&format!("{replay} --url URL")).exits(1).says("--token-file");
    lab.run(&format!("{replay} --url {url} {ADMIN} --tls-ca cluster/tls/client.pem")).exits(1).says("--tls-ca");
    let plain = format!("--broker-url pulsar://127.0.0.1:{}", lab.port + 1);
    lab.run(&format!("{replay} --url {url} {ADMIN} {CA} {plain}")).exits(1).says("not encrypted");

    let as_client = format!("--url {url} {CA} --token-file cluster/client.token");
    let refused = |command: &str| lab.run(&format!("{command} {as_client}")).exits(1).never_says(&token(lab, "client"));
    refused(replay).says("safe/n").says("grant-permission");
    // Reading is not enough, nor is publishing without the right to verify.
    for actions in [json!(["consume"]), json!(["consume", "produce"])] {
        lab.must("POST", "namespaces/safe/n/permissions/client", actions);
        let read = eventually("the role may read", || {
            let run = lab.run(&format!("cat {url} --namespace safe/n {CA} --token-file cluster/client.token"));
            if run.code == Some(0) { Ok(run) } else { Err(run.to_string()) }
        });
        assert_eq!(by_subject(json_lines(&read.stdout)), lab.cat("way4.avro"));
        refused(replay).says("tenant");
    }
    refused("repair --namespace safe/n --execute").says("super-user");
    assert_eq!(lab.entries_added("safe/n"), before);

    lab.must("POST", "tenants/safe", json!({"allowedClusters": ["lab"], "adminRoles": ["client"]}));
    eventually("a tenant admin may replay", || {
        let run = lab.run(&format!("{replay} {as_client}"));
        if run.code == Some(0) { Ok(()) } else { Err(run.to_string()) }
    });
    lab.await_policy("persistent://safe/n/t00000", "messageTTL", "", &json!(100));
}

pub fn a_replay_follows_topics_between_brokers(lab: &Lab) {
    // With an owner on each broker, whichever one is asked must redirect.
    let (mut owners, mut namespaces) = (BTreeSet::new(), Vec::new());
    eventually("both brokers own a namespace", || {
        let namespace = format!("spread/n{}", namespaces.len());
        lab.create_namespace(&namespace, 0);
        lab.create_topic(&format!("persistent://{namespace}/t00000"));
        owners.insert(lab.get(&format!("persistent/{namespace}/t00000/stats"))["ownerBroker"].to_string());
        namespaces.push(namespace);
        if owners.len() == 2 { Ok(()) } else { Err(format!("{owners:?}")) }
    });
    let secure = format!("--url {} {ADMIN} {CA} --broker-url pulsar+ssl://127.0.0.1:{}", https(lab), lab.port + 4);
    lab.replay_file("spread", "4.2.4", namespaces.iter().flat_map(|namespace| numbered(namespace, 3, 60)));
    let report = lab.report(&format!("replay spread.avro --allow-unproven --execute {secure}"), 0);
    assert_eq!(total(&report["verification"], "asked"), namespaces.len() as u64);

    let running = start_slow_replay(lab, "unloaded", "4.2.4", &format!("{secure} --rate 100"));
    lab.unload("slow/unloaded");
    running.wait().exits(0);
    assert_eq!(lab.cat(&format!("URL --namespace slow/unloaded {ADMIN}")), lab.cat("unloaded.avro"));
}
