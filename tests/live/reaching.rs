//! A cluster that is reached through a proxy, or through whichever of its two brokers is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use memchr::memmem;
use rustix::process::Signal;
use serde_json::json;

use crate::fault_proxy::{Fault, FaultProxy};
use crate::faults::start_slow_replay;
use crate::lab::{Lab, eventually};
use crate::replaying::problems;
use crate::tool::{numbered, total};

/// Between the ports of a lab's two brokers.
const STRIDE: u16 = 5;

fn second_url(lab: &Lab) -> String {
    format!("http://127.0.0.1:{}", lab.port + STRIDE)
}

pub fn a_replay_and_its_undo_go_through_a_proxy(lab: &Lab) {
    let (url, broker_url) = lab.start_proxy();
    lab.create_namespace("proxied/n", 2);
    lab.set_ttl("proxied/n/t00000", 1, false);
    lab.replay_file("proxied", "4.2.4", numbered("proxied/n", 50, 60));
    let report =
        lab.report(&format!("replay proxied.avro --url {url} --broker-url {broker_url} --allow-unproven --execute"), 0);
    lab.await_ttl("proxied/n/t00000", Some(60), false);
    assert_eq!(lab.cat(&format!("{url} --broker-url {broker_url} --namespace proxied/n")), lab.cat("proxied.avro"));
    let proxy_log = std::fs::read_to_string(lab.root().join("proxy.out")).unwrap();
    assert!(proxy_log.contains("hasProxyToBrokerUrl: true"), "no connection was put through to the broker");

    assert_eq!(
        report["undo_command"],
        format!("ledgerlift replay proxied.undo.avro --url {url} --broker-url {broker_url} --execute")
    );
    lab.undo(&report);
    lab.await_ttl("proxied/n/t00000", Some(1), false);
    lab.down(&["--only", "proxy", "--kill"]);
}

/// The listener `outside` is the port of a [`FaultProxy`].
pub const LISTENERS: [&str; 4] = [
    "--set",
    "advertisedListeners=inside:pulsar://127.0.0.1:{port},outside:pulsar://127.0.0.1:{proxy}",
    "--set",
    "internalListenerName=inside",
];

pub fn a_named_listener_is_used(lab: &Lab) {
    lab.create_namespace("listened/n", 0);
    lab.set_ttl("listened/n/t", 5, false);
    let (proxy, is_named) = (FaultProxy::start(lab), Arc::new(AtomicBool::new(false)));
    let seen = is_named.clone();
    proxy.set_rule(move |chunk| {
        seen.fetch_or(memmem::find(chunk, b"outside").is_some(), SeqCst);
        None
    });
    assert_eq!(lab.saved_ttls("URL --namespace listened/n --listener-name outside"), [Some(5)]);
    assert!(is_named.load(SeqCst), "no lookup that names the listener went through it");
    lab.run("cat URL --namespace listened/n --listener-name nowhere --timeout 1").exits(1).says("nowhere");
}

/// With that time-out, waiting for even one would count as a hang.
pub fn brokers_that_cannot_be_reached_are_found_out_at_once(lab: &Lab) {
    let proxy = FaultProxy::start(lab);
    for fault in [Fault::Stall, Fault::Reset] {
        // A frame of the binary protocol starts with its length, and a request with a word.
        proxy.set_rule(move |chunk| chunk.starts_with(&[0, 0]).then_some((fault, 0)));
        let run = lab.run(&format!("cat {} --namespace listened/n --timeout 500", proxy.url()));
        run.exits(1).says("--broker-url pulsar://127.0.0.1:6650");
    }
}

pub fn a_killed_replay_is_finished_through_another_broker(lab: &Lab) {
    let running = start_slow_replay(lab, "handed", "4.2.4", "--url URL --rate 2");
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, None);
    let saved = std::fs::read(lab.dir().join("handed.undo.avro")).unwrap();

    let report = lab.report(&format!("replay handed.avro --url {} --allow-unproven --execute", second_url(lab)), 0);
    assert!(total(&report, "unchanged") > 0 && report["undo_file_kept"] == true, "{report}");
    assert_eq!(std::fs::read(lab.dir().join("handed.undo.avro")).unwrap(), saved);
    assert!(!lab.dir().join("handed.undo.avro.unfinished").exists());
}

pub fn a_replay_outlives_its_broker(lab: &Lab) {
    lab.create_namespace("orphan/n", 0);
    lab.create_topic("persistent://orphan/n/t00000");
    lab.replay_file("orphan", "4.2.4", numbered("orphan/n", 600, 60));
    // The broker that dies is both the owner of the log and the first host of each URL.
    let owner = lab.get("persistent/orphan/n/t00000/stats")["ownerBroker"].to_string();
    let mut brokers = [("broker", lab.port), ("broker1", lab.port + STRIDE)];
    brokers.sort_by_key(|(_, port)| !owner.contains(&format!(":{port}")));
    let [(doomed, first), (_, second)] = brokers;
    let url = format!("http://127.0.0.1:{first},127.0.0.1:{second}");
    let broker_url = format!("pulsar://127.0.0.1:{},127.0.0.1:{}", first + 1, second + 1);

    let flags = format!("--url {url} --broker-url {broker_url} --rate 20 --timeout 60");
    let running = lab.spawn(&format!("replay orphan.avro {flags} --allow-unproven --execute --json"));
    eventually("the replay has begun", || {
        (lab.entries_added("orphan/n") > 0).then_some(()).ok_or("nothing is stored".into())
    });
    lab.down(&["--only", doomed, "--kill"]);
    assert!(lab.dir().join("orphan.undo.avro.unfinished").exists(), "the replay ended before its broker");

    assert_eq!(total(&running.wait().exits(0).json(), "published"), 600);
    assert_eq!(lab.cat(&format!("{url} --namespace orphan/n")), lab.cat("orphan.avro"));
}

pub fn mixed_releases_stop_a_repair_and_not_a_replay(lab: &Lab) {
    lab.create_namespace("mixed/n", 0);
    lab.one_set("mixed", "mixed/n/t", false, json!({"messageTTLInSeconds": 5}));
    let both = format!("3.0.7 on 127.0.0.1:{}; 4.2.4 on 127.0.0.1:{}", lab.port, lab.port + STRIDE);
    for (command, code, label) in [
        ("replay mixed.jsonl --url URL --allow-unproven", 0, "warning"),
        ("repair --url URL --namespace mixed/n", 1, "problem"),
    ] {
        let expected = format!("{label}: the brokers run different releases: {both}");
        let run = eventually("the first broker lists the second, which answers in time", || {
            let run = lab.run(&format!("{command} --json"));
            if run.mentions(&expected) { Ok(run) } else { Err(run.to_string()) }
        });
        assert_eq!(problems(&run.exits(code).json()), Vec::from_iter((code == 1).then_some("mixed-releases")));
    }
}
