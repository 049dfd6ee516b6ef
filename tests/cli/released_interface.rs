//! The released commands, flags, variables, exit codes and JSON fields keep working. Additions pass.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use crate::support::interface::assert_runs_as_recorded;
use crate::support::{Run, Scratch, capture, command, repository, run};

const NO_PATHS: &[&str] = &[];

#[test]
fn every_command_takes_every_flag_that_it_took() {
    let recorded = fs::read(repository().join("fixtures/released/flags.json")).unwrap();
    let flags: BTreeMap<String, Vec<String>> = serde_json::from_slice(&recorded).unwrap();
    assert_eq!(flags.len(), 13);
    for (name, uses) in flags {
        for flag in uses {
            // Arguments are read from the left, so `--help` is reached only if the flag and its value are accepted.
            let answer = run(&format!("{name} {flag} --help"), NO_PATHS).exits(0);
            match flag.as_str() {
                "-V" | "--version" => answer.says(&format!("ledgerlift {}", env!("CARGO_PKG_VERSION"))),
                _ => answer.says(&format!("Usage: ledgerlift {name}")),
            };
        }
    }
    run("convert --no-such-flag --help", NO_PATHS).exits(2).says("--no-such-flag");
    run("convert --threads=many --help", NO_PATHS).exits(2).says("--threads");
}

#[test]
fn exit_codes_and_json_fields_are_kept() {
    let scratch = Scratch::new();
    for name in ["simple-2.7.4", "busy-2.7.4", "busy-2.8.2", "forgetful-2.7.4"] {
        symlink(capture(name), scratch.path(name)).unwrap();
    }
    // The release's salvage of bookie0 missed compacted ledger 170. It made a note of that, and lacked this topic.
    let amendments = [
        ("explain persistent://acme/orders/every-policy busy-2.7.4/bookie0 busy-2.7.4/zookeeper --salvage", 3),
        ("explain persistent://acme/orders/no-such-topic busy-2.7.4/bookie0 busy-2.7.4/zookeeper --salvage", 1),
        ("check busy-2.7.4/bookie2 busy-2.7.4/zookeeper --salvage --to 2.8.4", 3),
    ];
    assert_runs_as_recorded("runs-on-files.json", &amendments, |line, exit| {
        println!("ledgerlift {line}");
        Run::of(command(line, NO_PATHS).current_dir(scratch.root()), b"").exits(exit).stdout
    });
}

/// `NO_COLOR` and `CLICOLOR_FORCE` are tested in `seeing.rs`.
#[test]
fn the_token_is_taken_from_its_variable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            sender.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()).unwrap();
            (&stream)
                .write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .unwrap();
        }
    });
    Run::of(command("cat", &[url]).env("LEDGERLIFT_TOKEN", "made-up"), b"").exits(1).never_says("made-up");
    let headers = requests.try_recv().unwrap();
    assert!(headers.iter().any(|line| line.eq_ignore_ascii_case("Authorization: Bearer made-up")), "{headers:?}");
}
