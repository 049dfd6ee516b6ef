//! The machine fails, or an input is past a limit: a clear error, and nothing half written.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use prost::encoding as protobuf;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::model::Release;
use crate::support::synthetic::{Log, event};
use crate::support::{BINARY, Scratch, assert_converts, bookies_and, capture, command, convert, files, run, run_after};

fn simple() -> Vec<PathBuf> {
    bookies_and(&capture("simple-2.7.4"), &["zookeeper"])
}

#[track_caller]
fn assert_only_the_old_file(scratch: &Scratch) {
    assert_eq!(files(scratch.root()), [scratch.path("out")]);
    assert_eq!(fs::read(scratch.path("out")).unwrap(), b"old");
}

#[test]
fn a_full_disk_leaves_the_existing_file_untouched() {
    for job in ["convert", "convert --history", "export"] {
        let scratch = Scratch::new();
        let paths = [vec![scratch.write("out", "old")], simple()].concat();
        run_after("trap '' XFSZ; ulimit -f 17", &format!("{job} --force -o"), &paths).exits(1).says("cannot write");
        assert_only_the_old_file(&scratch);
    }
    run_after("exec >/dev/full", "cat", &simple()).exits(1).says("cannot write standard output");
}

#[test]
fn a_bad_output_path_fails_before_any_work() {
    let scratch = Scratch::new();
    run("convert no-such-input -o", &[scratch.write("out", "old")]).exits(1).says("already exists").says("--force");
    assert_only_the_old_file(&scratch);
    for path in [
        scratch.path("no/such/folder"),
        scratch.path("out/below-a-file"),
        scratch.root().into(),
        "/proc/unwritable".into(),
        "/dev/null".into(),
    ] {
        convert("", &["no-such-input"], &path).exits(1).says("cannot write");
    }
}

#[test]
fn the_output_may_not_be_an_input_under_any_name() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("simple-2.7.4").join("bookie0"));
    let (log, replay) = (copy.join("ledgers/current/0.log"), scratch.path("replay"));
    convert("", &[&copy], &replay).exits(0);
    symlink(&log, scratch.path("link")).and_then(|()| fs::hard_link(&replay, scratch.path("twin"))).unwrap();
    for (input, output) in [
        (&copy, log.clone()),
        (&copy, scratch.path("link")),
        (&replay, replay.clone()),
        (&replay, scratch.path("twin")),
    ] {
        convert("", &[input], &output).exits(1).says("is one of the inputs");
    }
    assert!(fs::read(log).unwrap().starts_with(b"BKLO"));
}

#[test]
fn links_that_loop_or_dangle_and_unreadable_inputs_are_handled() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("simple-2.7.4"));
    symlink("..", copy.join("bookie0/up")).and_then(|()| symlink("nowhere", copy.join("zookeeper/dangling"))).unwrap();
    fs::remove_dir_all(copy.join("other-dumps")).unwrap();
    let summary = assert_converts(&copy, &bookies_and(&copy, &["zookeeper"]), "2.8.4", &[], "complete");
    assert!(summary["warnings"].to_string().contains("dangling is a link that leads nowhere"));

    symlink("self", scratch.path("self")).unwrap();
    // Even root cannot read the start of a process's memory.
    for unreadable in [scratch.path("self"), scratch.path("absent"), "/proc/self/mem".into()] {
        convert("", &[&unreadable], &scratch.path("out"))
            .exits(1)
            .says(&format!("cannot read {}", unreadable.display()));
        assert!(!scratch.path("out").exists());
    }
}

/// Starts a conversion of `log` that is held up between mapping the log and reading it.
fn start_slow_conversion(log: &Path, output: &Path, seconds: u64) -> Child {
    let rate = fs::metadata(log).unwrap().len() / seconds;
    // A shell that runs the tests in the background has them, and what they start, ignore INT.
    let child = Command::new("env")
        .args(["--default-signal=INT", BINARY, "convert", "--force", "--max-read-rate", &rate.to_string(), "-o"])
        .args([output, log])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let is_mapped =
        || fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap().contains(log.to_str().unwrap());
    assert!(std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(10))).take(6000).any(|()| is_mapped()));
    child
}

#[test]
fn ctrl_c_and_kill_leave_nothing_behind() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let scratch = Scratch::new();
        let mut child = start_slow_conversion(
            &capture("simple-2.7.4").join("bookie0/ledgers/current/0.log"),
            &scratch.write("out", "old"),
            60,
        );
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_only_the_old_file(&scratch);
    }
}

#[test]
fn a_file_that_shrinks_under_us_is_named() {
    let scratch = Scratch::new();
    let log = scratch.write("0.log", fs::read(capture("simple-2.7.4").join("bookie0/ledgers/current/0.log")).unwrap());
    let child = start_slow_conversion(&log, &scratch.path("out"), 10);
    fs::File::options().write(true).open(&log).unwrap().set_len(4096).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        String::from_utf8(output.stderr).unwrap().contains("0.log: the file shrank") && !scratch.path("out").exists()
    );
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    for words in ["cat", "inspect", "cat --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(words, &simple()).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{words}");
    }
}

#[test]
fn ten_thousand_files_need_few_descriptors() {
    let (scratch, release) = (Scratch::new(), Release::new("2.7.4"));
    let log = Log::of(&release, (0..10_000).map(|index| (format!("topic-{index}"), json!({})))).bytes;
    let mut rest = &log[1024..];
    for number in 0..=10_000 {
        let size = 4 + u32::from_be_bytes(rest[..4].try_into().unwrap()) as usize;
        let file =
            scratch.write(format!("logs/{number:x}.log"), [&log[..1024], rest.split_off(..size).unwrap()].concat());
        // Large enough to be mapped.
        if number % 10 == 0 {
            fs::File::options().write(true).open(file).unwrap().set_len(1 << 16).unwrap();
        }
    }
    assert_eq!(
        run_after("ulimit -n 256", "inspect --json", &[scratch.path("logs")]).exits(0).json()["totals"]["live"],
        10_000
    );
}

/// A log whose second entry has these extra metadata numbers and this payload.
fn log_with(numbers: &[(u32, u64)], payload: &[u8]) -> Vec<u8> {
    let mut metadata = Vec::new();
    protobuf::string::encode(6, &"persistent://t/n/x".to_owned(), &mut metadata);
    protobuf::bytes::encode(16, &vec![0; 8], &mut metadata);
    numbers.iter().for_each(|(field, value)| protobuf::uint64::encode(*field, value, &mut metadata));
    let mut log = Log::of(&Release::new("2.8.4"), [("x", json!({}))]);
    log.add(1, &[&(metadata.len() as u32).to_be_bytes()[..], &metadata, payload].concat());
    log.bytes
}

fn compressed(head: &[u8], filler: u8, mebibytes: usize) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(head).unwrap();
    (0..mebibytes).for_each(|_| encoder.write_all(&vec![filler; 1 << 20]).unwrap());
    encoder.finish().unwrap()
}

#[test]
fn input_past_a_limit_is_refused_within_a_gibibyte() {
    let release = Release::new("2.8.4");
    let mut endless_list =
        release.encode(&event("UPDATE", "persistent://t/n/x", json!({"subscriptionTypesEnabled": ["Key_Shared"]})));
    let count = memchr::memmem::rfind(&endless_list, &[2, 2, 6, 0]).unwrap() + 1;
    endless_list.splice(count..=count, [0xfe, 0xff, 0xff, 0xff, 0xff, 0x0f]);
    let mut huge_entry = Log::of(&release, [("x", json!({})), ("y", json!({})), ("z", json!({}))]).bytes;
    let second = memchr::memmem::find(&huge_entry, &[1i64, 1].map(i64::to_be_bytes).concat()).unwrap() - 4;
    huge_entry[second..second + 4].copy_from_slice(&i32::MAX.to_be_bytes());
    let nested = format!("{}\"int\"{}", r#"{"type":"array","items":"#.repeat(40), "}".repeat(40));
    let with_schema = |text: &str| {
        let mut log = Log::new();
        log.store_schema(0, "t/n", text);
        log.publish(1, "persistent://t/n/x", &release.encode(&event("UPDATE", "persistent://t/n/x", json!({}))));
        log.bytes
    };
    let long_line = format!("--------- Lid=1, Eid=0, EntrySize=1 ---------\n{}", "x".repeat(17 << 20));
    let long_json = format!(r#"{{"topic":"persistent://t/n/x","policies":{{"x":"{}"}}}}"#, "x".repeat(33 << 20));

    let scratch = Scratch::new();
    for (bytes, complaint) in [
        (huge_entry, "ledger 1, entry 1"),
        (log_with(&[(8, 3), (9, u32::MAX.into())], b"x"), "decompressed size is 4294967295, past the limit"),
        (log_with(&[(11, i32::MAX as u64)], b"x"), "batch count is 2147483647, past the limit"),
        (log_with(&[], &endless_list), "past the limit of 100000 items"),
        (with_schema(&" ".repeat(2 << 20)), "past the limit of 1048576 bytes"),
        (with_schema(&nested), "past the limit of 32 levels"),
        (long_line.into(), "line 2: this line is longer than the limit"),
        (long_json.into(), "longer than the limit"),
        (compressed(b"BKLO", 0, 300), "expands past the limit"),
        (compressed(b"BKLO", 7, 100), "expands past the limit"),
    ] {
        run_after("ulimit -d 1048576", "cat", &[scratch.write("input", bytes)]).exits(1).says(complaint);
    }
}
