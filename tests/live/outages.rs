//! Damaged logs: many namespaces of one cluster are struck, named, backed up around and cured together.

use serde_json::{Value, json};

use crate::damage::{FILES, TTLS, column, entry, log_topic};
use crate::lab::{Lab, eventually};
use crate::runbook::Runbook;

const SOUND: &str = "outage/sound";
const TEXT: &[u8] = b"hello from a smoke test";

#[derive(Clone, Copy)]
pub struct Incident {
    /// The namespace is `outage/NAME`. If that starts with `upgraded`, an earlier release wrote part of its log.
    name: &'static str,
    /// Does the damage, and gives the ledger that `repair` must name.
    strike: fn(&Lab, &str) -> Option<i64>,
    /// The ailment's `id`, and the ledger's `role` or nothing.
    ailment: (&'static str, &'static str),
    needs_rebuild: bool,
    /// What a live read then gives.
    verdict: &'static str,
}

const fn incident(name: &'static str, strike: fn(&Lab, &str) -> Option<i64>, id: &'static str) -> Incident {
    Incident { name, strike, ailment: (id, ""), needs_rebuild: false, verdict: "complete" }
}

impl Incident {
    const fn lost(name: &'static str, strike: fn(&Lab, &str) -> Option<i64>, role: &'static str) -> Self {
        Incident { name, strike, ailment: ("lost-ledger", role), needs_rebuild: true, verdict: "incomplete" }
    }

    fn namespace(&self) -> String {
        format!("outage/{}", self.name)
    }

    fn is_upgraded(&self) -> bool {
        self.name.starts_with("upgraded")
    }
}

pub const ON_EVERY_RELEASE: [Incident; 7] = [
    Incident::lost("data", lose_data, "data"),
    Incident::lost("partitioned", lose_data, "data"),
    Incident::lost("compacted", lose_compacted, "compacted"),
    incident("keyed", |lab, namespace| send_text(lab, namespace, Some("smoke")), "foreign-message"),
    Incident { verdict: "incomplete", ..incident("covered", cover_a_topic, "foreign-message") },
    incident("deleted", delete_log, "lost"),
    Incident { verdict: "incomplete", ..incident("stray", declare_partitions, "stray-log") },
];

pub const ON_3_0_7: [Incident; 4] = [
    Incident {
        needs_rebuild: true,
        ..incident("keyless", |lab, namespace| send_text(lab, namespace, None), "foreign-message")
    },
    Incident::lost("upgraded-data", lose_data, "data"),
    Incident { verdict: "unproven", ..incident("upgraded-schemas", delete_schemas, "schemas-deleted") },
    incident("upgraded-deleted", delete_log, "lost"),
];

pub const ON_4_2_4: [Incident; 2] = [
    incident("keyless", |lab, namespace| send_text(lab, namespace, None), "foreign-message"),
    Incident { ailment: ("skipped-ledger", "data"), ..incident("skipped", skip_data, "") },
];

fn lose(lab: &Lab, ledger: i64) -> Option<i64> {
    lab.lose_ledger(ledger);
    Some(ledger)
}

fn lose_data(lab: &Lab, namespace: &str) -> Option<i64> {
    lose(lab, lab.prepare_data_ledger(namespace))
}

fn lose_compacted(lab: &Lab, namespace: &str) -> Option<i64> {
    lose(lab, lab.prepare_compacted_ledger(namespace))
}

fn send_text(lab: &Lab, namespace: &str, key: Option<&str>) -> Option<i64> {
    lab.send(&log_topic(namespace), key, TEXT);
    None
}

/// Compaction would take this for the topic's last event.
fn cover_a_topic(lab: &Lab, namespace: &str) -> Option<i64> {
    send_text(lab, namespace, Some(&format!("persistent://{namespace}/t2")))
}

fn delete_log(lab: &Lab, namespace: &str) -> Option<i64> {
    lab.delete_log(namespace);
    None
}

fn delete_schemas(lab: &Lab, namespace: &str) -> Option<i64> {
    lab.must("DELETE", &format!("schemas/{namespace}/__change_events/schema?force=true"), Value::Null);
    None
}

fn declare_partitions(lab: &Lab, namespace: &str) -> Option<i64> {
    lab.declare_partitions(namespace);
    None
}

/// With `autoSkipNonRecoverableData`, a broker drops a lost ledger from the log, and serves what came before it.
fn skip_data(lab: &Lab, namespace: &str) -> Option<i64> {
    let skip = |is_on: bool| {
        lab.must("POST", &format!("brokers/configuration/autoSkipNonRecoverableData/{is_on}"), Value::Null);
        lab.await_setting("autoSkipNonRecoverableData", &is_on.to_string());
    };
    let ledger = lab.prepare_data_ledger(namespace);
    skip(true);
    lab.lose_ledger(ledger);
    lab.unload(namespace);
    lab.await_nth_ttl(namespace, 0, Some(7));
    lab.compact(namespace);
    skip(false);
    Some(ledger)
}

pub fn a_terminated_partition_is_rebuilt(lab: &Lab) {
    const NAMESPACE: &str = "cured/terminated";
    lab.populate(NAMESPACE, 2);
    let [terminated, other] = &lab.logs(NAMESPACE)[..] else { panic!("the log has no two partitions") };
    let first_ledger = |log: &str| lab.get(&format!("{log}/internalStats"))["ledgers"][0]["ledgerId"].take();
    let kept = first_ledger(other);
    lab.must("POST", &format!("{terminated}/terminate"), Value::Null);
    lab.unload(NAMESPACE);

    let command = format!("repair --url URL --namespace {NAMESPACE} --execute");
    let refused = lab.report(&command, 1);
    assert_eq!(column(&entry(&refused, NAMESPACE)["ailments"], "id"), ["terminated"]);
    assert_eq!(column(&refused["problems"], "id"), ["needs-rebuild"]);
    lab.report(&format!("{command} --rebuild"), 0);
    lab.assert_serves_ttls(NAMESPACE);
    assert_eq!(first_ledger(other), kept, "the sound partition was deleted too");
}

/// Loses the first schema ledger. This runs while the cluster is quiet, since a broker's own client that reconnects
/// makes it delete every schema of the log, which is another incident.
pub fn a_lost_schema_is_replaced(lab: &Lab, namespace: &str, versions: usize) {
    lab.set_nth_ttl(namespace, 3, TTLS[3]);
    let data_ledger = lab.ledger_at(namespace, "/ledgers/0");
    let lost = (0..versions).map(|index| lab.ledger_at(namespace, &format!("/schemaLedgers/{index}"))).min().unwrap();
    lab.run(&format!("export URL --namespace {namespace} --force -o schema.bundle")).exits(0);
    lab.lose_ledger(lost);

    lab.run("verify schema.bundle --url URL").exits(3).says("To see what would cure it, run: ledgerlift repair");
    lab.run(&format!("inspect URL --namespace {namespace}")).exits(3).says("schema ledger");
    // A reading that made the broker delete the schemas would show in the second diagnosis.
    let command = format!("repair --url URL --namespace {namespace} --allow-unproven");
    for flag in ["", "--execute"] {
        let ailment = entry(&lab.report(&format!("{command} {flag}"), 0), namespace)["ailments"]
            .as_array()
            .unwrap()
            .last()
            .cloned()
            .unwrap();
        // 3.0.7 names the ledger only if it is the latest version's.
        let ledger = (versions == 1).then_some(lost);
        assert_eq!(
            json!([ailment["id"], ailment["role"], ailment["ledger"]]),
            json!(["lost-ledger", "schema", ledger])
        );
    }
    lab.assert_serves_ttls(namespace);
    assert!(versions > 1 || lab.ledger_at(namespace, "/ledgers/0") == data_ledger, "the log was deleted");
}

/// The broker has the ledger open, so only ZooKeeper's files show that it is gone.
pub fn a_ledger_lost_under_a_loaded_log_is_found(lab: &Lab) {
    for (role, pointer) in [("compacted", "/compactedLedger"), ("data", "/ledgers/0")] {
        let namespace = format!("cured/open-{role}");
        lab.populate(&namespace, 0);
        match role {
            "data" => lab.roll_over(&namespace),
            _ => lab.compact(&namespace),
        }
        let ledger = lab.ledger_at(&namespace, pointer);
        lab.lose_ledger(ledger);
        lab.run(&format!("repair --url URL --namespace {namespace}")).exits(0).says("while it has it open");

        let report = lab.report(&format!("repair {FILES} --url URL --namespace {namespace} --rebuild --execute"), 0);
        let ailment = &entry(&report, &namespace)["ailments"][0];
        assert_eq!(json!([ailment["id"], ailment["role"], ailment["ledger"]]), json!(["lost-ledger", role, ledger]));
        // Only a broker that loads the log anew shows whether it still needs that ledger.
        lab.unload(&namespace);
        lab.assert_serves_ttls(&namespace);
    }
}

/// 3.0.7 goes on serving the policies of a log that was deleted, until the namespace is unloaded.
pub fn a_backup_is_weighed_against_a_deleted_log(lab: &Lab) {
    const NAMESPACE: &str = "cured/stale";
    lab.populate(NAMESPACE, 0);
    lab.run(&format!("export URL --namespace {NAMESPACE} -o stale.bundle")).exits(0);
    lab.set_nth_ttl(NAMESPACE, 1, 222);
    lab.delete_log(NAMESPACE);
    eventually("the broker has made the log anew", || {
        let topics = lab.get(&format!("persistent/{NAMESPACE}?includeSystemTopic=true"));
        topics.as_array().unwrap().contains(&json!(log_topic(NAMESPACE))).then_some(()).ok_or(topics.to_string())
    });
    let command = format!("repair stale.bundle --url URL --namespace {NAMESPACE} --execute");
    lab.run(&command).exits(1).says("t1 (messageTTLInSeconds is 222, and 1001 in the inputs)").says("--allow-unproven");
    lab.await_nth_ttl(NAMESPACE, 1, Some(222));

    lab.unload(NAMESPACE);
    lab.await_nth_ttl(NAMESPACE, 0, None);
    lab.must("POST", &format!("persistent/{NAMESPACE}/t0/maxProducers"), json!(5));
    let report = lab.report(&command, 0);
    let mut warnings = report["warnings"].as_array().unwrap().iter().filter_map(Value::as_str);
    let warning = warnings.find(|text| text.contains("t0 was edited")).unwrap_or_else(|| panic!("{report}"));
    assert!(warning.contains("lacks messageTTLInSeconds,") && warning.ends_with("set maxProducerPerTopic again"));
    lab.run(warning.split('`').nth(1).unwrap().strip_prefix("ledgerlift ").unwrap()).exits(0);
    lab.assert_serves_ttls(NAMESPACE);
}

pub fn set_up_before_an_upgrade(lab: &Lab, incidents: &[Incident]) {
    incidents
        .iter()
        .filter(|incident| incident.is_upgraded())
        .for_each(|incident| lab.populate(&incident.namespace(), 0));
}

fn selection(incidents: &[Incident]) -> String {
    let names = incidents.iter().map(Incident::namespace).chain([SOUND.to_owned()]);
    names.map(|name| format!(" --namespace {name}")).collect()
}

pub fn strike_and_cure(lab: &Lab, incidents: &[Incident]) {
    lab.populate(SOUND, 0);
    let strike = |incident: &Incident| {
        let namespace = incident.namespace();
        match incident.is_upgraded() {
            true => lab.set_nth_ttl(&namespace, 3, TTLS[3]),
            false => lab.populate(&namespace, if incident.name == "partitioned" { 2 } else { 0 }),
        }
        let ledger = (incident.strike)(lab, &namespace);
        lab.unload(&namespace);
        ledger
    };
    let ledgers: Vec<_> = incidents.iter().map(strike).collect();
    lab.scenario("the others are backed up", || others_are_backed_up(lab, incidents));
    lab.scenario("each is named", || each_is_named(lab, incidents, &ledgers));
    lab.scenario("nothing is deleted unasked", || only_gentle_cures_need_no_flag(lab, incidents));
    lab.scenario("the runbook for an outage", || the_runbook_cures_the_rest(lab, incidents));
}

fn others_are_backed_up(lab: &Lab, incidents: &[Incident]) {
    let selection = selection(incidents);
    lab.run(&format!("export URL {selection} -o all.bundle")).exits(1).says("--salvage");
    let report = lab.report(&format!("export URL {selection} --salvage -o all.bundle"), 3);
    for incident in incidents {
        let found = entry(&report, &incident.namespace());
        assert_eq!(found["verdict"], incident.verdict, "{found}");
    }
    let saved = lab.cat(&format!("all.bundle --namespace {SOUND}"));
    assert_eq!(Vec::from_iter(saved.values().map(|policies| policies["messageTTLInSeconds"].clone())), TTLS);
}

fn each_is_named(lab: &Lab, incidents: &[Incident], ledgers: &[Option<i64>]) {
    let command = format!("repair {FILES} --recover-lost --allow-unproven --url URL {} --json", selection(incidents));
    let report = lab.report(&format!("repair {FILES} --url URL --namespace outage/deleted"), 1);
    assert_eq!(column(&entry(&report, "outage/deleted")["ailments"], "id"), ["lost"]);
    assert_eq!(column(&report["problems"], "id"), ["needs-recovery"]);
    // The second diagnosis shows that the first has changed nothing.
    for _ in 0..2 {
        let report = lab.run(&command).exits(1).never_says("2.8.2").json();
        for (incident, ledger) in incidents.iter().zip(ledgers) {
            let found = entry(&report, &incident.namespace());
            let (id, role) = incident.ailment;
            let expected = json!([id, Some(role).filter(|role| !role.is_empty()), ledger]);
            let mut named = found["ailments"].as_array().unwrap().iter();
            assert!(
                named.any(|ailment| json!([ailment["id"], ailment["role"], ailment["ledger"]]) == expected),
                "{found}"
            );
            assert_eq!(
                (&found["needs_rebuild"], &found["topics"]),
                (&json!(incident.needs_rebuild), &json!(4)),
                "{found}"
            );
        }
        assert_eq!(
            (&entry(&report, SOUND)["broken"], &entry(&report, SOUND)["verdict"]),
            (&json!(false), &json!("complete"))
        );
    }
}

/// Without inputs and flags, the gentle cures go ahead, and the others are refused.
fn only_gentle_cures_need_no_flag(lab: &Lab, incidents: &[Incident]) {
    let ledgers = |namespace| lab.ledger_at(namespace, "/ledgers/0");
    let before = ledgers("outage/data");
    let report = lab.report(&format!("repair --url URL {} --execute", selection(incidents)), 3);
    for name in ["keyed", "covered"] {
        assert_eq!(entry(&report, &format!("outage/{name}"))["repaired"], true, "{report}");
        lab.assert_serves_ttls(&format!("outage/{name}"));
    }
    for incident in incidents.iter().filter(|incident| incident.needs_rebuild) {
        assert_eq!(entry(&report, &incident.namespace())["refused"], true, "{report}");
    }
    let of_data = |problem: &&Value| problem["problem"].as_str().unwrap().starts_with("outage/data:");
    let problems = report["problems"].as_array().unwrap().iter().filter(of_data).cloned().collect();
    assert_eq!(column(&problems, "id"), ["short-read", "needs-rebuild"]);
    assert_eq!(ledgers("outage/data"), before);

    let foreign = std::fs::read_to_string(lab.dir().join(report["foreign_file"].as_str().unwrap())).unwrap();
    let saved = crate::tool::json_lines(&foreign).into_iter().find(|message| message["key"] == "smoke").unwrap();
    assert_eq!(saved["topic"], log_topic("outage/keyed"));
    assert_eq!(saved["payload_base64"], "aGVsbG8gZnJvbSBhIHNtb2tlIHRlc3Q=");
}

fn the_runbook_cures_the_rest(lab: &Lab, incidents: &[Incident]) {
    let runbook = Runbook::open("outage", lab, &[("URL", &lab.url()), ("INPUTS", FILES)]);
    runbook.follow("Find the cause");
    runbook.follow("Cure it");
    for namespace in incidents.iter().map(Incident::namespace) {
        lab.assert_serves_ttls(&namespace);
        lab.set_nth_ttl(&namespace, 0, 5);
        lab.set_nth_ttl(&namespace, 0, TTLS[0]);
        let policies = lab.get(&format!("namespaces/{namespace}"));
        assert_eq!([&policies["retention_policies"], &policies["message_ttl_in_seconds"]], [&Value::Null; 2]);
    }
}

/// Every namespace of these tenants.
pub fn assert_served_after_a_restart(lab: &Lab, tenants: &[&str]) {
    lab.restart_broker();
    let mut selection = String::new();
    for tenant in tenants {
        for namespace in lab.get(&format!("namespaces/{tenant}")).as_array().unwrap().iter().filter_map(Value::as_str) {
            lab.assert_serves_ttls(namespace);
            selection += &format!(" --namespace {namespace}");
        }
    }
    let report = lab.report(&format!("repair --url URL {selection}"), 0);
    assert!(column(&report["namespaces"], "broken").iter().all(|broken| broken == false), "{report}");
}
