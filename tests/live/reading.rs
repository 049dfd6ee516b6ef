//! A live cluster as an input.

use serde_json::{Value, json};

use crate::lab::{Lab, eventually};
use crate::runbook::Runbook;
use crate::tool::{numbered, total, with_policies};

pub fn reading_creates_nothing(lab: &Lab) {
    lab.create_namespace("idle/n", 0);
    assert!(lab.cat("URL").is_empty());
    assert_eq!(lab.get("persistent/idle/n"), json!([]));
    lab.run("inspect URL --namespace no/such").exits(1).says("no/such");
}

/// The cluster holds `busy.avro`, compacted.
pub fn every_command_reads_a_cluster(lab: &Lab) {
    let expected = with_policies(lab.cat("busy.avro"));
    let report = lab.report("inspect URL", 0);
    assert_eq!((&report["verdict"], total(&report, "topics")), (&json!("complete"), expected.len() as u64));
    assert_eq!(lab.cat("URL"), expected);
    lab.run("diff URL busy.avro").exits(0);
    lab.run("check URL --to 2.8.2").exits(0);
    lab.run("explain persistent://acme/orders/every-policy URL").exits(0).says("messageTTLInSeconds");
    lab.run("export URL -o live.bundle").exits(0);
    assert_eq!(lab.report("convert live.bundle --to 2.8.2 -o live.avro", 0)["verdict"], "complete");
    assert_eq!(lab.cat("live.avro"), expected);

    let cursors = lab.get("persistent/acme/orders/__change_events/internalStats")["cursors"].take();
    assert!(!cursors.as_object().unwrap().keys().any(|name| name.starts_with("ledgerlift")), "{cursors}");
}

pub fn follow_the_backup_runbook(lab: &Lab) {
    let topic = "persistent://acme/quiet/backed-up";
    let set_ttl = |ttl: u64| {
        lab.must("POST", &format!("persistent/acme/quiet/backed-up/messageTTL?messageTTL={ttl}"), Value::Null);
        lab.await_policy(topic, "messageTTL", "", &json!(ttl));
    };
    lab.create_topic(topic);
    set_ttl(1000);
    let runbook = Runbook::open("backup", lab, &[("URL", &lab.url())]);
    runbook.follow("Back up");
    set_ttl(1);
    runbook.follow("Restore");
    lab.await_policy(topic, "messageTTL", "", &json!(1000));
    runbook.follow("How to go back");
    lab.await_policy(topic, "messageTTL", "", &json!(1));
}

/// On 2.8.0, a log that is compacted without a hold is hidden once its first ledger has been trimmed.
pub fn a_short_read_is_incomplete_until_repaired(lab: &Lab) {
    const READ: &str = "URL --namespace short/n";
    lab.create_namespace("short/n", 0);
    lab.replay_file("short", "2.8.0", numbered("short/n", 30, 60));
    lab.run("replay short.avro --url URL --allow-unproven --execute").exits(0);
    lab.compact("short/n");
    lab.must("DELETE", "persistent/short/n/__change_events/subscription/ledgerlift", Value::Null);
    eventually("the broker hides its log", || {
        lab.unload("short/n");
        let run = lab.run(&format!("inspect {READ} --json"));
        if run.json()["verdict"] == "incomplete" { Ok(run) } else { Err(run.to_string()) }
    })
    .exits(3);
    lab.run(&format!("convert {READ} -o hidden.avro")).exits(1).says("compacted entries").says("bookie");
    assert!(!lab.dir().join("hidden.avro").exists());

    lab.run("repair --url URL --namespace short/n --execute").exits(1).says("bookie");
    assert_eq!(lab.entries_added("short/n"), 0);
    lab.run("repair cluster/bookie0 cluster/zookeeper --url URL --namespace short/n --execute").exits(0);
    assert_eq!(lab.cat(READ), lab.cat("short.avro"));
    lab.await_policy("persistent://short/n/t00029", "messageTTL", "", &json!(89));
}
