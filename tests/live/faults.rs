//! Runs that are killed, or whose broker or network fails.

use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fault_proxy::{Fault, FaultProxy};
use crate::lab::{Lab, eventually};
use crate::tool::{Running, numbered, total};
use crate::upgrading::{LOCKED, settings};

const TOPICS: u64 = 600;

/// Starts a replay into a new namespace, and returns once part of it is stored. `rate` leaves time to act.
pub fn start_slow_replay(lab: &Lab, name: &str, release: &str, flags: &str) -> Running {
    let namespace = format!("slow/{name}");
    lab.create_namespace(&namespace, 2);
    lab.create_topic(&format!("persistent://{namespace}/t00000"));
    lab.replay_file(name, release, numbered(&namespace, TOPICS, 60));
    let running = lab.spawn(&format!("replay {name}.avro --allow-unproven --execute --json {flags}"));
    eventually("the replay has begun", || match lab.entries_added(&namespace) {
        0 => Err("nothing is stored".into()),
        _ => Ok(()),
    });
    running
}

pub fn a_killed_replay_is_finished_by_a_rerun(lab: &Lab) {
    let running = start_slow_replay(lab, "killed", "2.8.2", "--url URL --rate 2");
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, None);

    let report = lab.report("replay killed.avro --url URL --allow-unproven --execute", 0);
    assert!(total(&report, "unchanged") > 0 && total(&report, "create") > 0, "{report}");
    assert_eq!(total(&report, "unchanged") + total(&report, "create"), TOPICS);
    assert_eq!(total(&report, "published"), total(&report, "create"));
    assert_eq!(lab.cat("URL --namespace slow/killed"), lab.cat("killed.avro"));
    // The undo file is still the one from before the first event.
    let undo = lab.cat("killed.undo.avro");
    assert_eq!(undo.values().filter(|policies| policies["messageTTLInSeconds"].is_null()).count() as u64, TOPICS);
}

pub fn a_replay_outlasts_a_restart(lab: &Lab) {
    let running = start_slow_replay(lab, "restarted", "2.8.2", "--url URL --rate 100 --timeout 60");
    lab.restart_broker();
    // A namespace that is looked up while its broker still starts may not be served, which the run then reports.
    let run = running.wait().exits_with_one_of(&[0, 3]);
    let report = run.json();
    assert_eq!(report["verification"]["matches"], run.code == Some(0), "{run}");
    assert_eq!(total(&report, "published"), TOPICS);
    assert_eq!(lab.cat("URL --namespace slow/restarted"), lab.cat("restarted.avro"));
}

/// Runs the command with a few faults each time, until it has been through enough of them and succeeds.
fn run_through_faults(lab: &Lab, proxy: &FaultProxy, spacing: usize, command: &str) {
    for seed in 0..3 {
        proxy.inject_at_random(seed, 4, spacing);
        lab.run(&format!("{command} --url {} --timeout 3", proxy.url())).exits_with_one_of(&[0, 1, 3]);
    }
    assert!(proxy.faults() >= 4, "only {} faults were injected", proxy.faults());
    proxy.heal();
    lab.run(&format!("{command} --url {}", proxy.url())).exits(0);
}

pub fn replay_converges_through_faults(lab: &Lab) {
    let proxy = FaultProxy::start(lab);
    lab.create_namespace("faults/n", 2);
    lab.create_topic("persistent://faults/n/t00000");
    lab.replay_file("faults", "2.8.2", numbered("faults/n", 2_000, 60));
    run_through_faults(lab, &proxy, 40, "replay faults.avro --allow-unproven --execute");
    assert_eq!(lab.cat("URL --namespace faults/n"), lab.cat("faults.avro"));
}

/// Each kind of fault strikes in the middle of the events themselves.
pub fn one_replay_gets_over_faults(lab: &Lab, release: &str) {
    let proxy = FaultProxy::start(lab);
    lab.create_namespace("faults/m", 0);
    lab.replay_file("again", release, numbered("faults/m", 2_000, 60));
    let mut faults = [("t0020", Fault::Cut), ("t0090", Fault::Reset), ("t0160", Fault::Stall)].into_iter().peekable();
    proxy.set_rule(move |chunk| {
        // Each stands for ten names, since one may be split between two chunks.
        let at = memchr::memmem::find(chunk, faults.peek()?.0.as_bytes())?;
        Some((faults.next()?.1, at))
    });
    lab.run(&format!("replay again.avro --allow-unproven --execute --url {} --timeout 10", proxy.url())).exits(0);
    assert_eq!(proxy.faults(), 3);
    assert_eq!(lab.cat("URL --namespace faults/m"), lab.cat("again.avro"));

    proxy.set_rule(|_| Some((Fault::Stall, 0)));
    lab.run(&format!("verify again.avro --url {} --timeout 1", proxy.url())).exits(1).says("timed out");
}

fn contains(chunk: &[u8], text: &str) -> bool {
    memchr::memmem::find(chunk, text.as_bytes()).is_some()
}

/// Lets `repair` relax the namespace's strategy, then stalls it. Says when that has happened.
fn stall_while_relaxed(proxy: &FaultProxy, admin_too: bool) -> mpsc::Receiver<()> {
    let (sender, stalled) = mpsc::channel();
    let (mut relaxed, mut reached) = (false, false);
    proxy.set_rule(move |chunk| {
        relaxed |= chunk.ends_with(br#""ALWAYS_COMPATIBLE""#);
        let registers = relaxed && contains(chunk, "__alwaysAllowNull");
        reached |= registers;
        (registers || (reached && admin_too)).then(|| {
            sender.send(()).ok();
            (Fault::Stall, 0)
        })
    });
    stalled
}

pub fn repair_always_restores_settings(lab: &Lab) {
    let proxy = FaultProxy::start(lab);
    let (original, relaxed) = (settings(lab, LOCKED), json!(["ALWAYS_COMPATIBLE", true]));
    let command = format!("repair --url {} --namespace {LOCKED} --execute", proxy.url());
    let await_settings = |expected: &Value| {
        eventually("the settings are as expected", || match settings(lab, LOCKED) {
            found if found == *expected => Ok(()),
            found => Err(format!("{found}, and not {expected}")),
        })
    };
    let start = |admin_too, flags: &str| {
        let stalled = stall_while_relaxed(&proxy, admin_too);
        let running = lab.spawn(&format!("{command} {flags}"));
        stalled.recv_timeout(Duration::from_secs(180)).unwrap();
        await_settings(&relaxed);
        running
    };

    let running = start(false, "");
    running.signal(Signal::INT);
    running.wait().exits(1).says("interrupted");
    await_settings(&original);

    // With the whole network gone, it can only say how. The next run does it.
    let run = start(true, "--timeout 3").wait().exits(1);
    run.says(&format!("set-schema-compatibility-strategy --compatibility UNDEFINED {LOCKED}"));
    await_settings(&relaxed);

    let running = start(false, "");
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, None);
    proxy.heal();
    lab.run(&command).exits(0);
    await_settings(&original);
}

pub fn repair_converges_through_faults(lab: &Lab) {
    run_through_faults(lab, &FaultProxy::start(lab), 150, "repair --execute");
}
