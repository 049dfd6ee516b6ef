//! ZooKeeper and running bookies as an input, on clusters that stripe each ledger over three bookies.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use futures_lite::future::block_on;
use serde_json::{Value, json};
use zookeeper_client::{Acls, Client, CreateMode};

use crate::damage::{TTLS, entry};
use crate::lab::{Lab, eventually};
use crate::runbook::Runbook;
use crate::tool::{BINARY, Running, by_subject, json_lines, numbered};
use crate::zookeeper_tap::{READS, UPKEEP, ZooKeeperTap};

const FILES: &str = "cluster/bookie0 cluster/bookie1 cluster/bookie2 cluster/zookeeper";
const FROM_BOOKIES: &str = "URL --from-bookies";
/// Each with the number of partitions of its log.
const NAMESPACES: [(&str, u32); 3] = [("wire/plain", 0), ("wire/wide", 3), (NARROW, 4)];
/// Its ledgers are on two bookies, so that the third can take the place of one that fails.
const NARROW: &str = "wire/narrow";
const TOPICS: u64 = 60;
/// A broker that stops while a compaction hangs forgets that log's compacted ledger.
const SETTLED: &str = "--exclude-namespace busy/n";

impl Lab {
    pub fn zookeeper(&self) -> String {
        format!("zk:127.0.0.1:{}", self.port + 2)
    }

    /// The TTL of each topic in the inputs.
    pub fn ttls(&self, inputs: &str) -> BTreeMap<String, u64> {
        ttls(self.cat(inputs))
    }

    pub fn zookeeper_client(&self) -> Client {
        block_on(Client::connect(&format!("127.0.0.1:{}", self.port + 2))).unwrap()
    }

    fn node_version(&self, path: &str) -> i32 {
        block_on(self.zookeeper_client().get_data(path)).unwrap().1.version
    }

    fn replay_sets(&self, name: &str, sets: Vec<(String, Value)>) {
        self.replay_file(name, "2.7.4", sets);
        self.run(&format!("replay {name}.avro --url URL --allow-unproven --execute")).exits(0);
    }
}

fn ttls(sets: BTreeMap<(String, bool), Value>) -> BTreeMap<String, u64> {
    sets.into_iter().map(|((topic, _), policies)| (topic, policies["messageTTLInSeconds"].as_u64().unwrap())).collect()
}

/// The TTLs that [`populate`] sets.
pub fn populated() -> BTreeMap<String, u64> {
    let sets = NAMESPACES.iter().flat_map(|(namespace, _)| numbered(namespace, TOPICS, 100));
    ttls(sets.map(|(topic, policies)| ((topic, false), policies)).collect())
}

pub fn populate(lab: &Lab) {
    NAMESPACES.iter().for_each(|(namespace, partitions)| lab.create_namespace(namespace, *partitions));
    let on_two = json!({"bookkeeperEnsemble": 2, "bookkeeperWriteQuorum": 2, "bookkeeperAckQuorum": 2});
    lab.must("POST", &format!("namespaces/{NARROW}/persistence"), on_two);
    // On 2.7.4, the broker's own reader must store the log's schema before another subscribes.
    NAMESPACES.iter().for_each(|(namespace, _)| lab.set_ttl(&format!("{namespace}/t00000"), 1, false));
    lab.replay_sets(
        "populated",
        NAMESPACES.iter().flat_map(|(namespace, _)| numbered(namespace, TOPICS, 100)).collect(),
    );
    lab.compact("wire/wide");
}

/// Expects each of `routes` to give what the files give, and that to be `complete`.
#[track_caller]
fn assert_as_from_files(lab: &Lab, routes: &[&str], selection: &str) {
    let summary = |inputs: &str| {
        let report = lab.run(&format!("inspect {inputs} {selection} --json")).exits_with_one_of(&[0, 3]).json();
        let namespaces = report["namespaces"].as_array().unwrap().iter();
        let rows = namespaces.map(|found| json!([found["namespace"], found["verdict"], found["topics"]]));
        json!([report["verdict"], report["covers"], rows.collect::<Value>()])
    };
    // The files of a running cluster are not of one moment, if a ledger is created while they are read.
    let of_files = eventually("the files are complete", || match summary(FILES) {
        summary if summary[0] == "complete" => Ok(summary),
        summary => Err(summary.to_string()),
    });
    for route in routes {
        assert_eq!(summary(route), of_files, "{}", lab.run(&format!("inspect {route} {selection}")));
        assert_eq!(lab.cat(&format!("{route} {selection}")), lab.cat(&format!("{FILES} {selection}")), "{route}");
    }
}

pub fn both_routes_agree_with_the_files(lab: &Lab) {
    assert_eq!(lab.ttls(&lab.zookeeper()), populated());
    assert_as_from_files(lab, &[&lab.zookeeper(), FROM_BOOKIES], "");
    assert_eq!(lab.report(&format!("inspect {}", lab.zookeeper()), 0)["covers"], "cluster");
    assert_as_from_files(lab, &[&lab.zookeeper(), FROM_BOOKIES], "--namespace 'wire/w*'");
}

/// A broker whose ledger is fenced writes its next entry to a new one.
pub fn the_open_ledger_stays_open(lab: &Lab) {
    lab.populate("open/n", 0);
    let stats = || lab.get("persistent/open/n/__change_events/internalStats");
    let before = stats()["lastConfirmedEntry"].as_str().unwrap().to_owned();
    for route in [&lab.zookeeper(), FROM_BOOKIES] {
        assert!(lab.ttls(&format!("{route} --namespace open/n --require-complete")).into_values().eq(TTLS));
    }
    lab.set_nth_ttl("open/n", 0, 5);
    let (ledger, entry) = before.split_once(':').unwrap();
    assert_eq!(stats()["lastConfirmedEntry"], format!("{ledger}:{}", entry.parse::<u64>().unwrap() + 1));
}

/// Asking for the stats of such a log would make a broker load it, and recover its last ledger.
pub fn a_log_that_no_broker_serves_is_not_loaded(lab: &Lab) {
    const NODE: &str = "/managed-ledgers/idle/n/persistent/__change_events";
    const LISTS_ONE_LEDGER: &[u8] = b"\x0a\x04\x08\xff\xff\x7f";
    lab.create_node(NODE, LISTS_ONE_LEDGER);
    lab.create_namespace("idle/n", 0);
    let report = lab.report(&format!("inspect {FROM_BOOKIES} --namespace idle/n"), 0);
    let version = lab.node_version(NODE);
    lab.delete_node(NODE);
    assert_eq!((&report["doubt_kinds"], version), (&json!(["unknown-end"]), 0));
    assert!(report["namespaces"][0]["notes"][0].as_str().unwrap().starts_with("no broker has loaded"), "{report}");
}

/// The broker was started with topic policies off, and the namespace has a plain log.
pub fn a_broker_without_policies_is_not_made_to_load_a_log(lab: &Lab, namespace: &str) {
    lab.unload(namespace);
    lab.create_topic(&format!("persistent://{namespace}/served"));
    let node = format!("/managed-ledgers/{namespace}/persistent/__change_events");
    let before = lab.node_version(&node);
    let inputs = format!("{FROM_BOOKIES} --namespace {namespace}");
    let report = lab.report(&format!("inspect {inputs}"), 0);
    assert_eq!(report["doubt_kinds"], json!(["unknown-end", "guessed-schema"]));
    assert!(report["namespaces"][0]["notes"][0].as_str().unwrap().contains("policies are off"), "{report}");
    assert_eq!(lab.cat(&inputs), lab.cat(&format!("{} --namespace {namespace}", lab.zookeeper())));
    assert_eq!(lab.node_version(&node), before);
}

pub fn every_command_takes_zookeeper(lab: &Lab) {
    let zk = format!("{} --namespace 'wire/*'", lab.zookeeper());
    lab.run(&format!("convert {zk} -o wire.avro --to 2.8 --require-complete --max-read-rate 1M")).exits(0);
    assert_eq!(lab.ttls("wire.avro"), populated());
    lab.run(&format!("export {zk} -o wire.bundle")).exits(0);
    assert_eq!(lab.ttls("wire.bundle --require-complete"), populated());
    lab.run(&format!("diff {zk} wire.bundle")).exits(0);
    lab.run(&format!("verify {zk} --url URL")).exits(0);
    lab.run(&format!("explain persistent://wire/wide/t00007 {zk}")).exits(0).says("107");
    // `replay` creates no topics, so only the first of each namespace exists.
    assert_eq!(Vec::from_iter(lab.ttls(&format!("{zk} --drop-missing-topics")).into_values()), [100; 3]);
    lab.run(&format!("cat {zk} --recover-lost")).exits(1).says("needs the bookies' files");
    assert_eq!(lab.ttls(&format!("{zk} --recover-lost cluster/bookie0")), populated());
    lab.run(&format!("inspect {} --namespace wire/plane", lab.zookeeper())).exits(1).says("wire/plain");

    let server = format!("127.0.0.1:{}", lab.port + 2);
    for spelling in [format!("zk+hierarchical://{server}/ledgers"), format!("metadata-store:zk:{server}"), server] {
        assert_eq!(lab.ttls(&format!("{spelling} --namespace 'wire/*'")), populated());
    }
    let hint = format!("Did you mean {}?", lab.zookeeper());
    lab.run(&format!("inspect {}/pulsar", lab.zookeeper())).exits(1).says(&hint);
    lab.run(&format!("inspect zk:127.0.0.1:{} --timeout 1", lab.port)).exits(1).says("gives no session");

    let variables = [("URL", &*lab.url()), ("INPUTS", &lab.zookeeper()), ("RELEASE", "2.8.2")];
    Runbook::open("repair", lab, &variables).follow("Days before");
}

/// Each read must have every change that was acknowledged before it began.
pub fn a_changing_log_is_read_whole(lab: &Lab) {
    const CHANGING: &str = "persistent/busy/n/t0";
    const RUNS: usize = 12;
    /// On 2.7.4 a compaction can hang for good, and the reads must be right then too. Nothing trims the log after
    /// that, so endless changes would outrun the slow reads, and each would take longer than the last.
    const MOST_CHANGES_IN_A_RUN: u64 = 100;
    lab.populate("busy/n", 0);
    let (zookeeper, url) = (lab.zookeeper(), lab.url());
    let (mut ttl, mut compacted_ledgers) = (TTLS[0], BTreeSet::new());
    for route in [&[&*zookeeper][..], &[&url, "--from-bookies"]].iter().cycle().take(RUNS) {
        let earliest = ttl;
        // The low rate lets compactions overtake the read.
        let flags = ["--namespace=busy/n", "--require-complete", "--max-read-rate=20K"];
        let mut reader = Running::start(Command::new(BINARY).arg("cat").args(*route).args(flags));
        while !reader.has_ended() && ttl < earliest + MOST_CHANGES_IN_A_RUN {
            ttl += 1;
            lab.must("POST", &format!("{CHANGING}/messageTTL?messageTTL={ttl}"), Value::Null);
            if ttl % 10 == 0 {
                lab.rest("PUT", "persistent/busy/n/__change_events/compaction", &Value::Null);
                compacted_ledgers.insert(lab.ledger_at("busy/n", "/compactedLedger"));
            }
        }
        let run = reader.wait().exits(0);
        let found = Vec::from_iter(ttls(by_subject(json_lines(&run.stdout))).into_values());
        assert!(found[0] >= earliest && found[1..] == TTLS[1..], "{found:?} after {earliest}: {run}");
    }
    assert!(compacted_ledgers.iter().any(|ledger| *ledger >= 0), "no compaction has ended");
    let last = [&[ttl], &TTLS[1..]].concat();
    for route in [&zookeeper, FROM_BOOKIES] {
        assert_eq!(
            Vec::from_iter(lab.ttls(&format!("{route} --namespace busy/n --require-complete")).into_values()),
            last
        );
    }
    assert_as_from_files(lab, &[&zookeeper, FROM_BOOKIES], "--namespace busy/n");
}

/// Once its first ledger has been trimmed, 2.7.4 delivers only about 100 entries of a compacted log.
pub fn a_hidden_log_is_read_and_repaired(lab: &Lab) {
    const SELECTION: &str = "--namespace hidden/n";
    lab.create_namespace("hidden/n", 0);
    lab.set_ttl("hidden/n/t00000", 1, false);
    lab.replay_sets("hidden", numbered("hidden/n", 150, 60));
    lab.compact("hidden/n");
    lab.must("DELETE", "persistent/hidden/n/__change_events/subscription/ledgerlift", Value::Null);
    eventually("the broker hides its log", || {
        lab.unload("hidden/n");
        let run = lab.run(&format!("inspect URL {SELECTION} --json"));
        if run.json()["verdict"] == "incomplete" { Ok(()) } else { Err(run.to_string()) }
    });
    assert_as_from_files(lab, &[&lab.zookeeper(), FROM_BOOKIES], SELECTION);
    assert_eq!(lab.ttls(&format!("{} {SELECTION}", lab.zookeeper())), lab.ttls("hidden.avro"));
    lab.run(&format!("repair --from-bookies --url URL {SELECTION} --execute")).exits(0);
    assert_eq!(lab.ttls(&format!("URL {SELECTION}")), lab.ttls("hidden.avro"));
}

/// The bookies keep a ledger that has lost its metadata until their next garbage collection.
pub fn a_lost_ledger_is_read_and_repaired(lab: &Lab) {
    const SELECTION: &str = "--namespace lost/n";
    lab.populate("lost/n", 0);
    lab.lose_ledger(lab.prepare_data_ledger("lost/n"));
    lab.unload("lost/n");
    let report = lab.report(&format!("inspect URL {SELECTION} --timeout 5"), 3);
    assert_eq!(entry(&report, "lost/n")["verdict"], "incomplete");
    assert_as_from_files(lab, &[&lab.zookeeper(), FROM_BOOKIES], SELECTION);

    let inputs = format!("{} {SELECTION}", lab.zookeeper());
    assert!(lab.ttls(&inputs).into_values().eq(TTLS));
    Runbook::open("outage", lab, &[("URL", &lab.url()), ("INPUTS", &inputs)]).follow("Cure it");
    lab.assert_serves_ttls("lost/n");
}

pub fn one_bookie_may_be_down(lab: &Lab) {
    lab.down(&["--kill", "--only", "bookie1"]);
    // These writes move the open ledgers that were on that bookie to another ensemble.
    let later = numbered(NARROW, TOPICS + 20, 100);
    lab.replay_sets("later", later.clone());
    let mut expected = populated();
    expected.extend(later.into_iter().map(|(topic, _)| topic).zip(100..));
    assert_eq!(lab.ttls(&format!("{} --namespace 'wire/*'", lab.zookeeper())), expected);
    assert_as_from_files(lab, &[&lab.zookeeper()], SETTLED);
    assert_as_from_files(lab, &[FROM_BOOKIES], "--namespace 'wire/*'");
}

pub fn the_broker_may_be_down(lab: &Lab) {
    lab.down(&["--kill", "--only", "broker"]);
    let tap = ZooKeeperTap::start(lab, &[]);
    assert_as_from_files(lab, &[&tap.input], SETTLED);
    let mut operations = BTreeSet::from_iter(tap.operations());
    operations.retain(|operation| !UPKEEP.contains(operation));
    assert_eq!(operations, READS.into());
}

pub fn a_broken_connection_to_zookeeper_is_replaced(lab: &Lab) {
    let tap = ZooKeeperTap::start(lab, &[5, 20, 40]);
    let selection = "--namespace 'wire/*' --require-complete";
    assert_eq!(lab.ttls(&format!("{} {selection}", tap.input)), lab.ttls(&format!("{FILES} {selection}")));
    assert!(tap.operations().len() > 40);
}

/// The broker is down.
pub fn requests_do_not_follow_topics(lab: &Lab) {
    let requests = || {
        let tap = ZooKeeperTap::start(lab, &[]);
        lab.run(&format!("convert {} -o counted.avro --force --drop-missing-topics", tap.input)).exits(0);
        // A bookie's address is looked up for each connection, and timing decides how many of those there are.
        tap.operations().iter().filter(|operation| READS.contains(operation)).count() - tap.count("/available/")
    };
    let (with_few, client) = (requests(), lab.zookeeper_client());
    (0..200).for_each(|index| create(&client, &format!("/managed-ledgers/wire/plain/persistent/{index}"), &[]));
    assert_eq!(requests(), with_few);
}

fn create(client: &Client, path: &str, data: &[u8]) {
    block_on(client.create(path, data, &CreateMode::Persistent.with_acls(Acls::anyone_all()))).unwrap();
}

fn copy_tree(client: &Client, path: &str, chroot: &str) {
    create(client, &format!("{chroot}{path}"), &block_on(client.get_data(path)).unwrap().0);
    for child in block_on(client.list_children(path)).unwrap() {
        copy_tree(client, &format!("{path}/{child}"), chroot);
    }
}

/// The broker is down. Afterwards ZooKeeper's files hold several clusters.
pub fn stores_may_be_split_and_have_chroots(lab: &Lab) {
    let (client, zk) = (lab.zookeeper_client(), lab.zookeeper());
    for (chroot, trees) in
        [("/shared", &["/admin"][..]), ("/own", &["/managed-ledgers", "/schemas"]), ("/books", &["/ledgers"])]
    {
        create(&client, chroot, &[]);
        trees.iter().for_each(|tree| copy_tree(&client, tree, chroot));
    }
    let split = format!("{zk}/books/ledgers {zk}/own {zk}/shared --require-complete");
    assert_eq!(lab.ttls(&split), lab.ttls(&zk));
    assert_eq!(lab.report(&format!("inspect {split}"), 0)["covers"], "cluster");
    lab.run(&format!("inspect {zk}/own {zk}/books")).exits(0).says("configurationMetadataStoreUrl");
    lab.run(&format!("inspect {zk}/own {zk}/shared")).exits(1).says("metadataServiceUri");
    lab.run(&format!("inspect {zk}/own {zk}")).exits(1).says("clusters");
}

/// A later configuration store declares partitions for a log that has none.
pub fn the_configuration_may_be_in_another_store(lab: &Lab) {
    lab.create_node("/global/admin/policies/wire/plain", b"{}");
    lab.create_node("/global/admin/partitioned-topics/wire/plain/persistent/__change_events", br#"{"partitions":2}"#);
    let zk = lab.zookeeper();
    let report = lab.report(&format!("inspect {zk}/global {zk} {zk}/ledgers --namespace wire/plain"), 0);
    assert_eq!(entry(&report, "wire/plain")["doubt_kinds"], json!(["unknown-partitions"]));
    lab.run(&format!("inspect {zk}/global")).exits(1).says("has no /managed-ledgers");
}

/// One bookie is down already.
pub fn a_bookie_with_the_only_copy_is_named(lab: &Lab) {
    lab.down(&["--kill", "--only", "bookie2"]);
    let zk = format!("{} --namespace wire/plain", lab.zookeeper());
    let report = lab.report(&format!("inspect {zk}"), 3);
    let gap = report["namespaces"][0]["gaps"][0]["reason"].as_str().unwrap();
    let cookie = std::fs::read_to_string(lab.root().join("bookie2/ledgers/current/VERSION")).unwrap();
    let name = cookie.split('"').nth(1).unwrap();
    assert!(gap.contains(&format!("bookie {name} ")), "{gap}");
    lab.run(&format!("convert {zk} -o none.avro")).exits(1).says(name);
    assert_eq!(lab.ttls(&format!("{zk} cluster/bookie2 --require-complete")).len() as u64, TOPICS);
}
