//! What the test binaries and the benchmarks share: fixtures, the real binary, and an independent reading of its output.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod interface;
pub mod java;
pub mod model;
pub mod synthetic;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_ledgerlift");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// `fixtures/captures/NAME.tar.gz`, unpacked. It is shared, so change only a [`Scratch::copy`] of it.
pub fn capture(name: &str) -> PathBuf {
    fixture("captures", name)
}

/// `fixtures/GROUP/NAME.tar.gz`, unpacked once per build directory.
pub fn fixture(group: &str, name: &str) -> PathBuf {
    let archive = fs::read(repository().join(format!("fixtures/{group}/{name}.tar.gz"))).unwrap();
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fixture-{:08x}", crc32c::crc32c(&archive)));
    if !home.exists() {
        let staging = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(staging.path()).unwrap();
        // Another test may have got there first.
        let _ = fs::rename(staging.path(), &home);
    }
    home.join(name)
}

/// A capture's `bookieN` directories.
pub fn bookies(capture: &Path) -> Vec<PathBuf> {
    (0..).map(|index| capture.join(format!("bookie{index}"))).take_while(|path| path.exists()).collect()
}

/// A capture's bookies, and these other parts of it.
pub fn bookies_and(capture: &Path, parts: &[&str]) -> Vec<PathBuf> {
    bookies(capture).into_iter().chain(parts.iter().map(|part| capture.join(part))).collect()
}

/// Every file below `root`, by name.
pub fn files(root: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// One namespace's part of a report.
#[track_caller]
pub fn namespace<'a>(summary: &'a Value, name: &str) -> &'a Value {
    summary["namespaces"].as_array().unwrap().iter().find(|report| report["namespace"] == name).unwrap()
}

/// A directory that is removed afterwards.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A copy of a directory, under its own name.
    pub fn copy(&self, directory: &Path) -> PathBuf {
        for file in files(directory) {
            self.write(file.strip_prefix(directory.parent().unwrap()).unwrap(), fs::read(&file).unwrap());
        }
        self.path(directory.file_name().unwrap())
    }
}

/// A finished run of the binary.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Run {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.mentions(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.mentions(text), "{text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The binary with `words`, which are split at spaces, and then `paths`.
pub fn command(words: &str, paths: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(words.split_whitespace()).args(paths).env_remove("CLICOLOR_FORCE");
    command
}

pub fn run(words: &str, paths: &[impl AsRef<OsStr>]) -> Run {
    Run::of(&mut command(words, paths), b"")
}

/// Runs the binary after a line of shell, which can set limits.
pub fn run_after(setup: &str, words: &str, paths: &[impl AsRef<OsStr>]) -> Run {
    Run::of(
        Command::new("bash")
            .args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), BINARY])
            .args(words.split_whitespace())
            .args(paths),
        b"",
    )
}

/// `convert FLAGS --force -o OUTPUT INPUTS`.
pub fn convert(flags: &str, inputs: &[impl AsRef<OsStr>], output: &Path) -> Run {
    Run::of(command(&format!("convert --force {flags}"), inputs).arg("-o").arg(output), b"")
}

/// Converts for `release`, and checks the verdict and every field against the capture's `expected.jsonl`.
/// With `namespaces`, only those are selected.
#[track_caller]
pub fn assert_converts(capture: &Path, inputs: &[PathBuf], release: &str, namespaces: &[&str], verdict: &str) -> Value {
    let scratch = Scratch::new();
    let selection: String = namespaces.iter().map(|namespace| format!(" --namespace {namespace}")).collect();
    let summary = convert(&format!("--json --to {release}{selection}"), inputs, &scratch.path("out")).exits(0).json();
    assert_eq!(summary["verdict"], verdict, "{inputs:?}: {summary:#}");
    model::assert_holds(&scratch.path("out"), &capture.join("expected.jsonl"), release, namespaces);
    summary
}
