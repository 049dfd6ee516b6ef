//! A real cluster on loopback, run by `scripts/pulsar-lab`.

use std::cell::RefCell;
use std::io::Write as _;
use std::net::TcpListener;
use std::os::unix::process::CommandExt as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::deadlock::{self, Lookout};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/pulsar-lab");
/// Below the range from which Linux hands out ports of its own accord.
const PORTS: std::ops::Range<u16> = 20_000..20_900;
const PORTS_PER_LAB: u16 = 20;
const DEADLINE: Duration = Duration::from_secs(180);

/// Two clusters at once would starve each other on a small machine.
static TURN: Mutex<()> = Mutex::new(());

pub struct Lab {
    pub port: u16,
    release: String,
    options: Vec<String>,
    /// Stops the cluster once its input closes, so also when the tests are killed.
    watchdog: Child,
    dir: tempfile::TempDir,
    started: Instant,
    failed: RefCell<Vec<String>>,
    /// A peer runs in the turn of the cluster that it was started for.
    turn: Option<MutexGuard<'static, ()>>,
}

impl Lab {
    /// `options` are those of `pulsar-lab up`. `None` if this machine cannot run Pulsar.
    pub fn start(release: &str, options: &[&str]) -> Option<Lab> {
        if !crate::java::is_available() {
            return None;
        }
        Some(Lab::launch(release, options, Some(TURN.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    /// Starts a cluster of that name and the same release, and registers each with the other.
    pub fn start_peer(&self, name: &str) -> Lab {
        let peer = Lab::launch(&self.release, &["--cluster", name], None);
        let run = self.script(&["peers"], &[peer.root().to_str().unwrap()]);
        assert!(run.status.success(), "pulsar-lab peers: {}", String::from_utf8_lossy(&run.stderr));
        peer
    }

    /// Starts an unrelated cluster in this one's turn.
    pub fn start_beside(&self, release: &str, options: &[&str]) -> Lab {
        Lab::launch(release, options, None)
    }

    /// Lets the next test start, while this cluster stays up and all but idle.
    pub fn end_turn(&mut self) {
        self.turn = None;
    }

    /// Starts a Pulsar proxy, and gives its admin URL and its broker URL.
    pub fn start_proxy(&self) -> (String, String) {
        let run = self.script(&["proxy"], &[]);
        assert!(run.status.success(), "pulsar-lab proxy: {}", String::from_utf8_lossy(&run.stderr));
        let printed = String::from_utf8_lossy(&run.stdout);
        let urls: Vec<_> = printed.split_whitespace().collect();
        (urls[1].into(), urls[2].into())
    }

    /// Starts a second broker on that release, beside the one that runs.
    pub fn add_broker(&mut self, release: &str) {
        self.release = release.into();
        self.options.extend(["--brokers".into(), "2".into()]);
        self.up();
    }

    fn launch(release: &str, options: &[&str], turn: Option<MutexGuard<'static, ()>>) -> Lab {
        let dir = tempfile::Builder::new().prefix("ledgerlift-live-").tempdir().unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" down "$1" --kill"#, SCRIPT])
            .arg(dir.path().join("cluster"))
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let free =
            |first: &u16| (*first..first + PORTS_PER_LAB).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        let port = PORTS.step_by(PORTS_PER_LAB.into()).find(free).expect("no free ports");
        let options = options.iter().map(|option| option.to_string()).collect();
        let lab = Lab {
            port,
            release: release.into(),
            options,
            watchdog,
            dir,
            started: Instant::now(),
            failed: RefCell::default(),
            turn,
        };
        deadlock::watch(&lab.root());
        lab.up();
        lab
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A folder for the test's own files. The cluster's are in `cluster/`, below it.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn root(&self) -> PathBuf {
        self.dir().join("cluster")
    }

    /// Runs one scenario, and says which. A failure fails the test at its end, so that the others still run.
    pub fn scenario<T>(&self, name: &str, run: impl FnOnce() -> T) {
        note(&format!("{:>4}s {}: {name}", self.started.elapsed().as_secs(), self.release));
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            note("FAILED");
            assert!(!deadlock::has_struck(), "the broker has deadlocked");
            deadlock::rule_out_for(name);
            self.failed.borrow_mut().push(name.into());
        }
    }

    fn script(&self, words: &[&str], rest: &[&str]) -> std::process::Output {
        Command::new(SCRIPT).args(words).arg(self.root()).args(rest).output().unwrap()
    }

    /// Starts whatever is not running.
    pub fn up(&self) {
        let port = self.port.to_string();
        let options: Vec<_> = ["--port", &port].into_iter().chain(self.options.iter().map(String::as_str)).collect();
        let run = self.script(&["up", &self.release], &options);
        assert!(run.status.success(), "pulsar-lab up: {}", String::from_utf8_lossy(&run.stderr));
    }

    /// `options` are those of `pulsar-lab down`.
    pub fn down(&self, options: &[&str]) {
        assert!(self.script(&["down"], options).status.success());
    }

    pub fn restart_broker(&self) {
        self.down(&["--only", "broker"]);
        self.up();
    }

    /// For the next start.
    pub fn set_options(&mut self, options: &[&str]) {
        self.options = options.iter().map(|option| option.to_string()).collect();
    }

    /// Restarts the broker on another release. ZooKeeper and the bookie carry on.
    pub fn switch_broker_to(&mut self, release: &str) {
        self.release = release.into();
        self.restart_broker();
    }

    /// The policies as this release's own Java reader decodes them, and a line with `error` for each that it cannot.
    pub fn java_state(&self, namespaces: &[&str]) -> Vec<Value> {
        let run = self.script(&["state"], namespaces);
        let lines = crate::tool::json_lines(&String::from_utf8_lossy(&run.stdout));
        let has_errors = lines.iter().any(|line| line["error"].is_string());
        assert_eq!(run.status.code(), Some(has_errors.into()), "{}", String::from_utf8_lossy(&run.stderr));
        lines
    }

    /// Publishes a record of that Avro schema and then consumes it, as the role `client`. Gives what arrived.
    pub fn exchange(&self, topic: &str, subscription: &str, schema: &str) -> Result<String, String> {
        let run = self.script(&["exchange"], &[topic, subscription, schema]);
        let printed = String::from_utf8_lossy(&run.stdout);
        let received = printed.lines().find(|line| run.status.success() && line.starts_with("version "));
        received.map(str::to_owned).ok_or_else(|| String::from_utf8_lossy(&run.stderr).into_owned())
    }

    /// Subscribes to each topic with this release's own Java client.
    pub fn subscribe(&self, topics: &[&str]) -> Result<(), String> {
        assert!(!topics.is_empty(), "no topic to subscribe to");
        let run = self.script(&["subscribe"], topics);
        let printed = [run.stdout, run.stderr].concat();
        if run.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&printed).into_owned()) }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let deadlocked = std::thread::panicking() && deadlock::has_struck();
        drop(self.watchdog.stdin.take());
        self.watchdog.wait().ok();
        note(&format!("{:>4}s stopped", self.started.elapsed().as_secs()));
        let failed = self.failed.take();
        if !failed.is_empty() || (std::thread::panicking() && !deadlocked) {
            self.dir.disable_cleanup(true);
            note(&format!("the cluster's logs are kept in {}", self.root().display()));
        }
        assert!(failed.is_empty() || std::thread::panicking(), "these scenarios failed: {failed:?}");
    }
}

/// Writes past the test runner's capture.
pub fn note(text: &str) {
    writeln!(std::io::stderr(), "[{}] {text}", std::thread::current().name().unwrap_or("live")).ok();
}

/// Polls until `attempt` succeeds. Brokers apply changes in their own time.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let (start, mut lookout) = (Instant::now(), Lookout::new());
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}: {last}"),
        }
        lookout.look();
        std::thread::sleep(Duration::from_millis(200));
    }
}
