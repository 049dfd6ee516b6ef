//! Pulsar 2.8.0 can deadlock as it loads a log: it decodes an event on the network thread that must bring it the schema.
//! Only a restart frees it, and it says nothing about ledgerlift, so a test that meets it starts again.

use std::cell::{Cell, RefCell};
use std::panic::{catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const TRIES: usize = 4;
/// How long a wait lasts before the broker is looked at, and between looks.
const SUSPICIOUS: Duration = Duration::from_secs(15);

thread_local! {
    static PID_FILE: RefCell<PathBuf> = RefCell::default();
    static SEEN: Cell<bool> = const { Cell::new(false) };
    static FAILED_BEFORE: RefCell<Vec<String>> = RefCell::default();
}

/// Runs the test again if it failed and its broker's own stack shows the deadlock. Any other failure stands,
/// also that of a scenario which ran before the deadlock.
pub fn despite_deadlocks(test: fn()) {
    for _ in 1..TRIES {
        let result = catch_unwind(test);
        let failed = FAILED_BEFORE.take();
        assert!(failed.is_empty(), "these scenarios failed while the broker was sound: {failed:?}");
        match result {
            Ok(()) => return,
            Err(_) if SEEN.replace(false) => crate::lab::note("the broker deadlocked by itself; starting again"),
            Err(failure) => resume_unwind(failure),
        }
    }
    test();
}

/// Records a scenario's failure that no deadlock explains, so that no new start can hide it.
pub fn rule_out_for(scenario: &str) {
    FAILED_BEFORE.with_borrow_mut(|failed| failed.push(scenario.into()));
}

pub fn watch(cluster: &Path) {
    PID_FILE.set(cluster.join("broker.pid"));
}

/// Whether this test's broker is stuck now, or was before.
pub fn has_struck() -> bool {
    let is_stuck = || {
        let pid = PID_FILE.with_borrow(|path| std::fs::read_to_string(path).unwrap_or_default());
        let dump = Command::new("jstack").arg(pid).output().map(|run| run.stdout).unwrap_or_default();
        let is_network = |thread: &&str| thread.lines().next().is_some_and(|name| name.contains("-io-"));
        String::from_utf8_lossy(&dump).split("\n\n").filter(is_network).any(|thread| thread.contains("getSchemaReader"))
    };
    SEEN.set(SEEN.get() || (is_stuck() && is_stuck()));
    SEEN.get()
}

/// Ends a long wait early if the broker is stuck.
pub struct Lookout(Instant);

impl Lookout {
    pub fn new() -> Self {
        Lookout(Instant::now())
    }

    pub fn look(&mut self) {
        if self.0.elapsed() > SUSPICIOUS {
            assert!(!has_struck(), "the broker has deadlocked");
            self.0 = Instant::now();
        }
    }
}

#[test]
fn only_a_deadlock_with_no_failure_before_it_is_forgiven() {
    thread_local! {
        static STARTS: Cell<usize> = const { Cell::new(0) };
    }
    fn deadlock_at_first_start() {
        if STARTS.replace(STARTS.get() + 1) == 0 {
            SEEN.set(true);
            panic!("the broker has deadlocked");
        }
    }
    fn fail_and_then_deadlock() {
        if STARTS.get() == 0 {
            rule_out_for("an earlier scenario");
        }
        deadlock_at_first_start();
    }
    let passes_and_starts = |test: fn()| (catch_unwind(|| despite_deadlocks(test)).is_ok(), STARTS.take());
    assert_eq!(passes_and_starts(deadlock_at_first_start), (true, 2));
    assert_eq!(passes_and_starts(fail_and_then_deadlock), (false, 1));
}
