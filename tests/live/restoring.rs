//! Restores straight from a backup, what they refuse, and how exactly they are taken back.

use serde_json::{Value, json};

use crate::lab::{Lab, eventually};
use crate::replaying::problems;
use crate::tool::total;

impl Lab {
    /// `topic` is `tenant/namespace/local`, and is created if need be. Returns once the broker serves the TTL.
    pub fn set_ttl(&self, topic: &str, ttl: u64, global: bool) {
        self.create_topic(&format!("persistent://{topic}"));
        self.must("POST", &format!("persistent/{topic}/messageTTL?messageTTL={ttl}&isGlobal={global}"), Value::Null);
        self.await_ttl(topic, Some(ttl), global);
    }

    #[track_caller]
    pub fn await_ttl(&self, topic: &str, ttl: Option<u64>, global: bool) {
        self.await_policy(&format!("persistent://{topic}"), &format!("messageTTL?isGlobal={global}"), "", &json!(ttl));
    }

    /// Writes `NAME.jsonl` with one policy set.
    pub fn one_set(&self, name: &str, topic: &str, global: bool, policies: Value) {
        let line = json!({"topic": format!("persistent://{topic}"), "global": global, "policies": policies});
        std::fs::write(self.dir().join(format!("{name}.jsonl")), line.to_string()).unwrap();
    }

    /// The TTL of each set in a file, in the order of their topics.
    pub fn saved_ttls(&self, file: &str) -> Vec<Option<u64>> {
        self.cat(file).values().map(|policies| policies["messageTTLInSeconds"].as_u64()).collect()
    }

    /// Runs a replay's `undo_command` as it was printed.
    #[track_caller]
    pub fn undo(&self, report: &Value) {
        self.run(report["undo_command"].as_str().unwrap().strip_prefix("ledgerlift ").unwrap()).exits(0);
    }
}

pub fn slips_are_said_by_every_command_on_a_cluster(lab: &Lab) {
    lab.create_namespace("slips/n", 0);
    lab.replay_file("slips", "4.2.4", [("persistent://slips/n/t".to_owned(), json!({"maxMessageSize": 9}))]);
    lab.run("replay slips.avro --url URL --allow-unproven --execute").exits(0);
    for job in ["replay --allow-unproven", "verify"] {
        for slip in ["--topic nothing", "--exclude-namespace no/such", "--map-cluster a=b", "--scope global"] {
            let flag = slip.split(' ').next().unwrap();
            lab.run(&format!("{job} slips.avro --url URL --quiet {slip}")).exits(0).says(&format!("warning: {flag}"));
        }
    }
    lab.run("repair --url URL --quiet --namespace no/*").exits(0).says("warning: --namespace no/*");
    std::os::unix::fs::symlink("slips.undo.avro", lab.dir().join("link.avro")).unwrap();
    let linked = lab.report("replay slips.avro --url URL --allow-unproven --undo-file link.avro --execute", 1);
    assert_eq!(linked["problems"][0]["id"], "undo-file");
}

pub fn a_dry_run_stores_nothing(lab: &Lab) {
    lab.create_namespace("dry/n", 0);
    lab.one_set("dry", "dry/n/t", false, json!({"messageTTLInSeconds": 5}));
    assert_eq!(total(&lab.report("replay dry.jsonl --url URL --allow-unproven", 0), "create"), 1);
    assert_eq!(total(&lab.report("verify dry.jsonl --url URL", 3), "missing"), 1);
    assert_eq!(lab.get("persistent/dry/n?includeSystemTopic=true"), json!([]));
    assert!(!lab.dir().join("dry.undo.avro").exists());

    // The topic does not exist, so no broker can be asked about it.
    let run = lab.run("replay dry.jsonl --url URL --allow-unproven --execute").exits(0);
    run.says("verified in the log only").says("none of the topics").never_says("served");
    assert_eq!(lab.report("verify dry.jsonl --url URL", 0)["log_only"], true);
    lab.create_topic("persistent://dry/n/t");
    assert_eq!(lab.report("verify dry.jsonl --url URL", 0)["log_only"], false);
}

pub fn each_restore_has_an_exact_undo_file(lab: &Lab) {
    const RESTORE: &str = "replay twice.bundle --url URL --execute";
    lab.create_namespace("twice/n", 0);
    (0..3).for_each(|index| lab.set_ttl(&format!("twice/n/t{index}"), 1000, false));
    let started = jiff::Timestamp::now().as_millisecond();
    lab.run("export URL --namespace twice/n -o twice.bundle").exits(0);
    let exported = started..=jiff::Timestamp::now().as_millisecond();
    lab.run("export twice.bundle -o copy.bundle").exits(0);
    assert!(exported.contains(&lab.report("inspect copy.bundle", 0)["provenance"][0]["read_at"].as_i64().unwrap()));
    let from = format!("From: the cluster lab, at {}, on Pulsar 4.2.4, read 2", lab.url());
    lab.run("inspect twice.bundle").exits(0).says(&from);
    lab.run("replay twice.bundle --url URL").exits(0).says(&from);

    lab.set_ttl("twice/n/t0", 1, false);
    lab.set_ttl("twice/n/t1", 2, false);
    assert_eq!(lab.report(RESTORE, 0)["older_undo_file"], Value::Null);
    lab.set_ttl("twice/n/t0", 4242, false);
    let second = lab.report(RESTORE, 0);
    assert_eq!(
        (&second["undo_file"], &second["older_undo_file"]),
        (&json!("twice.undo.avro"), &json!("twice.undo.1.avro"))
    );
    assert_eq!(lab.saved_ttls("twice.undo.1.avro"), [Some(1), Some(2)]);
    assert_eq!(lab.saved_ttls("twice.undo.avro"), [Some(4242)]);

    lab.run("inspect twice.undo.avro").exits(0).says(&from);

    lab.set_ttl("twice/n/t2", 777, false);
    assert_eq!(problems(&lab.report("replay twice.undo.avro --url URL --prune --execute", 1)), ["prune"]);
    lab.undo(&second);
    for (topic, ttl) in [("twice/n/t0", 4242), ("twice/n/t1", 1000), ("twice/n/t2", 777)] {
        lab.await_ttl(topic, Some(ttl), false);
    }
}

pub fn a_prune_clears_what_is_selected_and_is_undone(lab: &Lab) {
    lab.create_namespace("prune/n", 0);
    lab.set_ttl("prune/n/old", 1000, false);
    lab.run("export URL --namespace prune/n -o prune.bundle").exits(0);
    let later = [("prune/n/old", 1, false), ("prune/n/new", 2, false), ("prune/n/new", 3, true)];
    later.iter().for_each(|&(topic, ttl, global)| lab.set_ttl(topic, ttl, global));

    let counts = |flags: &str| {
        let report = lab.report(&format!("replay prune.bundle --url URL {flags}"), 0);
        ["overwrite", "prune", "only_on_target"].map(|count| total(&report, count))
    };
    assert_eq!(counts(""), [1, 0, 2]);
    assert_eq!(counts("--prune --scope local"), [1, 1, 1]);
    assert_eq!(counts("--prune --scope global"), [0, 1, 2]);
    assert_eq!(counts("--prune --topic old"), [1, 0, 2]);
    lab.run("replay prune.bundle --url URL --prune --show-changes")
        .exits(0)
        .says("- persistent://prune/n/new (global)\n    messageTTLInSeconds removed (was 3)\n")
        .says("~ persistent://prune/n/old\n    messageTTLInSeconds: 1 -> 1000\n");

    let report = lab.report("replay prune.bundle --url URL --prune --execute", 0);
    assert_eq!(total(&report, "published"), 3);
    lab.run("diff prune.bundle URL --namespace prune/n").exits(0);
    [false, true].into_iter().for_each(|global| lab.await_ttl("prune/n/new", None, global));
    lab.undo(&report);
    later.iter().for_each(|&(topic, ttl, global)| lab.await_ttl(topic, Some(ttl), global));
}

pub fn what_the_admin_api_refuses_is_refused(lab: &Lab) {
    const REPLAY: &str = "replay invalid.jsonl --url URL --allow-unproven";
    lab.create_namespace("invalid/n", 0);
    lab.create_topic("persistent://invalid/n/t");
    let quorums = |ensemble: u32, quorum: u32| json!({"bookkeeperEnsemble": ensemble, "bookkeeperWriteQuorum": quorum, "bookkeeperAckQuorum": quorum, "managedLedgerMaxMarkDeleteRate": 0.0});
    for (field, method, route, value) in [
        ("replicationClusters", "POST", "replication", json!(["lab", "gone"])),
        ("persistence", "POST", "persistence", quorums(1, 2)),
        ("maxProducerPerTopic", "POST", "maxProducers", json!(-1)),
        ("maxMessageSize", "POST", "maxMessageSize", json!(1 << 30)),
        ("retentionPolicies", "POST", "retention", json!({"retentionSizeInMB": 0, "retentionTimeInMinutes": 5})),
        ("entryFilters", "POST", "entryFilters", json!({"entryFilterNames": "absent"})),
        ("shadowTopics", "PUT", "shadowTopics", json!(["persistent://invalid/n/absent"])),
    ] {
        eventually(&format!("the admin API refuses {value}"), || {
            match lab.rest(method, &format!("persistent/invalid/n/t/{route}"), &value) {
                (400 | 403 | 412, _) => Ok(()),
                other => Err(format!("{other:?}")),
            }
        });
        lab.one_set("invalid", "invalid/n/t", false, json!({field: value}));
        assert_eq!(problems(&lab.report(&format!("{REPLAY} --execute"), 1)), ["invalid-value"], "{field}");
    }
    lab.one_set("invalid", "invalid/n/t", false, json!({"persistence": quorums(2, 2)}));
    lab.run(&format!("{REPLAY} --execute")).exits(1).says("needs 2 bookies, and the cluster has 1");
    lab.run(&format!("{REPLAY} --allow-invalid")).exits(0).says("warning: persistent://invalid/n/t");
    lab.one_set("invalid", "invalid/n/t", false, json!({"offloadPolicies": {"managedLedgerOffloadDriver": "aws-s3"}}));
    lab.run(REPLAY).exits(0).says("offload driver aws-s3 cannot be checked");
    assert_eq!(lab.entries_added("invalid/n"), 0);

    // The way back to an invalid value works as it is printed.
    lab.one_set("invalid", "invalid/n/unused", false, json!({"messageTTLInSeconds": -5}));
    lab.run(&format!("{REPLAY} --allow-invalid --execute")).exits(0);
    lab.one_set("invalid", "invalid/n/unused", false, json!({"messageTTLInSeconds": 5}));
    lab.undo(&lab.report(&format!("{REPLAY} --execute"), 0));
    lab.run("cat URL --namespace invalid/n").exits(0).says(r#""messageTTLInSeconds":-5"#);
}

pub fn a_vendors_field_survives_undo_and_repair(lab: &Lab) {
    const SCHEMA: &str = "schemas/vendor/n/__change_events/schema";
    lab.create_namespace("vendor/n", 0);
    lab.set_ttl("vendor/n/t", 1000, false);
    lab.run("export URL --namespace vendor/n -o vendor.bundle").exits(0);

    let field = r#"{"name":"retentionPolicies""#;
    let extra = format!(r#"{{"name":"resourceGroupName","type":["null","string"],"default":null}},{field}"#);
    let schema = lab.get(SCHEMA)["data"].as_str().unwrap().replacen(field, &extra, 1);
    std::fs::write(lab.dir().join("vendor.avsc"), &schema).unwrap();
    lab.one_set("gold", "vendor/n/t", false, json!({"messageTTLInSeconds": 5, "resourceGroupName": "gold"}));
    const GOLD: &str = "replay gold.jsonl --schema vendor.avsc --url URL --allow-unproven --execute";
    assert_eq!(problems(&lab.report(GOLD, 1)), ["loss"]);
    lab.must("POST", SCHEMA, json!({"type": "AVRO", "schema": schema, "properties": {}}));
    lab.run(GOLD).exits(0);

    let group =
        || lab.cat("URL --namespace vendor/n")[&("persistent://vendor/n/t".into(), false)]["resourceGroupName"].clone();
    let restored = lab.report("replay vendor.bundle --url URL --execute", 0);
    assert_eq!(group(), Value::Null);
    lab.undo(&restored);
    assert_eq!(group(), "gold");

    // A set that the log lacks makes `repair` publish all of them again.
    lab.one_set("lost", "vendor/n/lost", false, json!({"messageTTLInSeconds": 6}));
    lab.run("repair lost.jsonl --url URL --namespace vendor/n --allow-unproven --execute").exits(0).says("repaired");
    assert_eq!(group(), "gold");
}

pub fn both_scopes_are_restored_without_a_loss(lab: &Lab) {
    lab.create_namespace("scopes/n", 0);
    lab.set_ttl("scopes/n/t", 1000, true);
    lab.set_ttl("scopes/n/t", 2000, false);
    lab.run("export URL --namespace scopes/n -o scopes.bundle").exits(0);
    lab.set_ttl("scopes/n/t", 1, false);
    lab.run("replay scopes.bundle --url URL --execute").exits(0).says("compaction erases");
    lab.await_ttl("scopes/n/t", Some(1000), true);
    lab.await_ttl("scopes/n/t", Some(2000), false);

    lab.set_ttl("scopes/n/local", 5, false);
    lab.one_set("second", "scopes/n/local", true, json!({"messageTTLInSeconds": 6}));
    assert_eq!(problems(&lab.report("replay second.jsonl --url URL --allow-unproven --execute", 1)), ["shared-key"]);
}

pub fn disabled_system_topics_are_noticed(lab: &Lab) {
    lab.must("PUT", "tenants/off", json!({"allowedClusters": ["west"]}));
    lab.must("PUT", "namespaces/off/n", json!({"replication_clusters": ["west"]}));
    lab.one_set("off", "off/n/t", false, json!({"messageTTLInSeconds": 5}));
    assert_eq!(
        problems(&lab.report("replay off.jsonl --url URL --allow-unproven --execute", 1)),
        ["policies-disabled"]
    );
    lab.run("verify off.jsonl --url URL").exits(3).says("systemTopicEnabled");
}
