//! Running the real binary, and the files that it is run on.

use std::collections::BTreeMap;
use std::io::{Read as _, Seek as _};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::deadlock::Lookout;
use crate::lab::Lab;

pub const BINARY: &str = env!("CARGO_BIN_EXE_ledgerlift");
/// A run that takes longer than this has hung.
const DEADLINE: Duration = Duration::from_secs(400);

pub struct Running {
    child: Child,
    command: String,
    outputs: [std::fs::File; 2],
}

pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Lab {
    /// Starts `ledgerlift` in the test's folder. The line is split as a shell would, and `URL` stands for this cluster's.
    pub fn spawn(&self, line: &str) -> Running {
        let words = shlex::split(line).unwrap().into_iter().map(|word| if word == "URL" { self.url() } else { word });
        Running::start(Command::new(BINARY).args(words).env_remove("LEDGERLIFT_TOKEN").current_dir(self.dir()))
    }

    pub fn run(&self, line: &str) -> Run {
        self.spawn(line).wait()
    }

    /// Runs with `--json`, expects that exit code, and gives the report.
    #[track_caller]
    pub fn report(&self, line: &str, code: i32) -> Value {
        self.run(&format!("{line} --json")).exits(code).json()
    }

    /// Makes the replay file `NAME.avro` out of these policies.
    pub fn replay_file(&self, name: &str, release: &str, sets: impl IntoIterator<Item = (String, Value)>) {
        let line = |(topic, policies)| format!("{}\n", json!({"topic": topic, "global": false, "policies": policies}));
        let lines: Vec<_> = sets.into_iter().map(line).collect();
        std::fs::write(self.dir().join(format!("{name}.jsonl")), lines.concat()).unwrap();
        let summary = self.report(&format!("convert {name}.jsonl --to {release} -o {name}.avro"), 0);
        assert_eq!(summary["records"], lines.len());
    }

    /// What `cat` prints of these inputs.
    pub fn cat(&self, arguments: &str) -> BTreeMap<(String, bool), Value> {
        by_subject(json_lines(&self.run(&format!("cat --show-secrets {arguments}")).exits(0).stdout))
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::null()).stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        Running { child: command.spawn().unwrap(), command: format!("{command:?}"), outputs }
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Run {
        let (start, mut lookout) = (Instant::now(), Lookout::new());
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status;
            }
            assert!(start.elapsed() < DEADLINE, "{} hangs", self.command);
            lookout.look();
            std::thread::sleep(Duration::from_millis(20));
        };
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        Run { code: status.code(), stdout, stderr, command: self.command.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        self.exits_with_one_of(&[code])
    }

    #[track_caller]
    pub fn exits_with_one_of(self, codes: &[i32]) -> Self {
        assert!(self.code.is_some_and(|code| codes.contains(&code)), "expected {codes:?} of {self}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.mentions(words), "expected {words:?} of {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.mentions(words), "did not expect {words:?} of {self}");
        self
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.stdout.contains(words) || self.stderr.contains(words)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("expected JSON of {self}"))
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\nwhich ended with {:?}:\n{}\n{}", self.command, self.code, self.stdout, self.stderr)
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Policies by topic and scope.
pub fn by_subject(lines: Vec<Value>) -> BTreeMap<(String, bool), Value> {
    let entry = |mut line: Value| {
        let topic = line["topic"].as_str().unwrap_or_else(|| panic!("not a policy set: {line}")).to_owned();
        ((topic, line["global"] == true), line["policies"].take())
    };
    lines.into_iter().map(entry).collect()
}

/// Without the sets that set nothing, which mean the same as none and so are not published.
pub fn with_policies(mut sets: BTreeMap<(String, bool), Value>) -> BTreeMap<(String, bool), Value> {
    let is_set = |value: &Value| ![Value::Null, json!({}), json!([])].contains(value);
    sets.retain(|_, policies| {
        policies.as_object().unwrap().iter().any(|(name, value)| name != "isGlobal" && is_set(value))
    });
    sets
}

/// The sum of one count over a report's namespaces.
pub fn total(report: &Value, count: &str) -> u64 {
    report["namespaces"].as_array().unwrap().iter().map(|namespace| namespace[count].as_u64().unwrap()).sum()
}

/// Unpacks a capture as `into/NAME`, and gives the policies that its own release read from it.
pub fn unpack(name: &str, into: &Path) -> BTreeMap<(String, bool), Value> {
    let archive = std::fs::File::open(format!("{}/fixtures/captures/{name}.tar.gz", env!("CARGO_MANIFEST_DIR")));
    tar::Archive::new(flate2::read::GzDecoder::new(archive.unwrap())).unpack(into).unwrap();
    by_subject(json_lines(&std::fs::read_to_string(into.join(name).join("expected.jsonl")).unwrap()))
}

/// `count` topics in that namespace, each with a TTL of its own from `first_ttl` up.
pub fn numbered(namespace: &str, count: u64, first_ttl: u64) -> Vec<(String, Value)> {
    let set =
        |index| (format!("persistent://{namespace}/t{index:05}"), json!({"messageTTLInSeconds": first_ttl + index}));
    (0..count).map(set).collect()
}
