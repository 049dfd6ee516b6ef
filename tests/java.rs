//! Each Pulsar release's own Java classes decode what we convert for it.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::model::{self, Release, Replay};
use support::synthetic::Log;
use support::{Run, Scratch, bookies_and, capture, convert, java, repository};

const RELEASES: [&str; 8] = ["2.7.2", "2.7.4", "2.8.0", "2.8.1", "2.8.2", "2.10.5", "3.0.7", "4.2.4"];

/// Inputs, and the policies that they hold.
struct Case {
    inputs: Vec<PathBuf>,
    policies: model::State,
}

fn captured(name: &str) -> Case {
    let root = capture(name);
    Case { inputs: bookies_and(&root, &["zookeeper"]), policies: model::expected(&root.join("expected.jsonl"), &[]) }
}

/// No capture sets every field of the newest schema; these do.
fn random(scratch: &Scratch) -> Case {
    let (newest, mut random) = (Release::new("4.2.4"), fastrand::Rng::with_seed(1));
    let updates: Vec<_> =
        (0..30).map(|index| (format!("topic-{index}"), newest.random_policies(&mut random, 1 + index % 3))).collect();
    let keyed =
        updates.iter().map(|(local, policies)| ((format!("persistent://t/n/{local}"), false), policies.clone()));
    Case { policies: keyed.collect(), inputs: vec![scratch.write("0.log", Log::of(&newest, updates).bytes)] }
}

fn succeed(command: &mut Command) {
    Run::of(command, b"").exits(0);
}

/// Leaves `FILE.jsonl` beside each replay file.
fn decode_in_java(release: &str, classes: &Path, files: &[PathBuf]) {
    let scripts = repository().join("scripts");
    let classpath = format!("{}:{}", classes.display(), java::classpath(release));
    let sources = ["DecodeReplay", "PolicyState"].map(|name| scripts.join(format!("java/{name}.java")));
    let jvm = || {
        let mut command = Command::new(java::program());
        command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &classpath]);
        command
    };
    // The compiler that belongs to this JVM, whichever `javac` is on the path.
    succeed(jvm().args(["com.sun.tools.javac.Main", "-proc:none", "-d"]).arg(classes).args(sources));
    succeed(jvm().arg("DecodeReplay").args(files));
}

#[test]
fn each_releases_own_classes_decode_its_replay_file_to_the_expected_values() {
    if !java::is_available() {
        return;
    }
    let scratch = Scratch::new();
    let cases = [captured("simple-2.7.4"), captured("busy-2.8.2"), random(&scratch)];
    for name in RELEASES {
        let files: Vec<_> = (0..cases.len()).map(|index| scratch.path(format!("{name}-{index}.avro"))).collect();
        for (case, file) in cases.iter().zip(&files) {
            convert(&format!("--to {name} --allow-loss"), &case.inputs, file).exits(0);
        }
        decode_in_java(name, &scratch.path(name), &files);

        let release = Release::new(name);
        for (case, file) in cases.iter().zip(&files) {
            let lines = fs::read_to_string(file.with_extension("avro.jsonl")).unwrap();
            let records = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            let decoded = Replay { records, ..Replay::read(file) }.state(&release);
            assert_eq!(Vec::from_iter(decoded.keys()), Vec::from_iter(case.policies.keys()), "{name}");
            for (subject, policies) in &case.policies {
                assert_eq!(decoded[subject], release.carry(policies).0, "{name}: {subject:?}");
            }
        }
    }
}
