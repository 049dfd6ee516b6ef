//! The binary on the rarer formats, as real brokers, bookies and clients wrote them. See `fixtures/README.md`.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use support::{Run, Scratch, assert_converts, command, convert, files, fixture, model, namespace, run};

const TEXT: [(&str, &str); 2] = [("text-2.8.1", "2.8.1"), ("text-4.2.4", "4.2.4")];
const READABLE: [&str; 2] = ["acme/codecs", "acme/compacted"];

fn formats(name: &str) -> PathBuf {
    fixture("formats", name)
}

fn parts(root: &Path, names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(|name| root.join(name)).collect()
}

fn file_ending(root: &Path, ending: &str) -> PathBuf {
    files(root).into_iter().find(|file| file.to_str().unwrap().ends_with(ending)).unwrap()
}

#[test]
fn direct_io_logs_with_crc32_digests_need_no_journal() {
    let root = formats("direct-io-4.2.4");
    assert_converts(&root, &parts(&root, &["bookie0/ledgers", "admin"]), "4.2.4", &[], "complete");
    assert_converts(&root, &parts(&root, &["bookie0/ledgers"]), "4.2.4", &[], "unproven");
}

#[test]
fn compressed_snapshots_and_nodes_are_read_with_or_without_a_chroot() {
    for (name, release, codec) in [("direct-io-4.2.4", "4.2.4", ".snappy"), ("mac-chroot-3.0.7", "3.0.7", ".gz")] {
        let root = formats(name);
        assert!(file_ending(&root.join("zookeeper"), codec).is_file());
        assert!(!root.join("zookeeper/version-2/log.1").exists(), "the logs alone must not be enough");
        assert_converts(&root, &parts(&root, &["bookie0", "zookeeper"]), release, &[], "complete");
    }
}

#[test]
fn each_leftover_of_the_garbage_collector_stands_in_for_the_log_that_it_became() {
    let root = formats("mac-chroot-3.0.7");
    for kept in [Some(".compacting"), Some(".compacted"), None] {
        let scratch = Scratch::new();
        let logs = scratch.copy(&root.join("bookie0/ledgers"));
        let compacting = file_ending(&logs, ".compacting");
        for file in [compacting.with_extension(""), compacting, file_ending(&logs, ".compacted")] {
            if kept.is_none_or(|ending| !file.to_str().unwrap().ends_with(ending)) {
                fs::remove_file(file).unwrap();
            }
        }
        let inputs = [logs, root.join("zookeeper"), root.join("admin")];
        match kept {
            Some(_) => drop(assert_converts(&root, &inputs, "3.0.7", &[], "complete")),
            None => drop(run("cat", &inputs).exits(1).says("incomplete")),
        }
    }
}

#[test]
fn mac_digests_are_verified_with_the_password_file() {
    let (root, scratch) = (formats("mac-chroot-3.0.7"), Scratch::new());
    for (names, verdict) in [(&["bookie0", "admin"][..], "complete"), (&["bookie0"], "unproven")] {
        let mut arguments = vec!["--ledger-password-file".into(), root.join("password.txt")];
        arguments.extend(parts(&root, names));
        assert_converts(&root, &arguments, "3.0.7", &[], verdict);

        arguments[1] = scratch.write("wrong", "another-password\n");
        for arguments in [&arguments[..], &arguments[2..]] {
            convert("", arguments, &scratch.path("out")).exits(1).says("--ledger-password-file");
            assert!(!scratch.path("out").exists());
        }
    }
}

#[test]
fn a_bundle_of_mac_ledgers_needs_the_password_to_make_and_none_to_read() {
    let (root, scratch) = (formats("mac-chroot-3.0.7"), Scratch::new());
    let mut export = command("export", &[root.join("bookie0")]);
    Run::of(export.arg("-o").arg(scratch.path("bundle")), b"").exits(1).says("--ledger-password-file");
    Run::of(export.arg("--ledger-password-file").arg(root.join("password.txt")), b"").exits(0);
    assert_converts(&root, &[scratch.path("bundle"), root.join("admin")], "3.0.7", &[], "complete");
}

#[test]
fn every_codec_is_read_single_batched_and_compacted_past_broker_metadata_and_a_marker() {
    let root = formats("client-4.2.4");
    for (names, verdict) in
        [(&["bookie0", "zookeeper"][..], "complete"), (&["bookie0", "admin"], "complete"), (&["bookie0"], "unproven")]
    {
        let summary = assert_converts(&root, &parts(&root, names), "4.2.4", &READABLE, verdict);
        let counts = |name| ["events", "superseded", "deleted"].map(|count| namespace(&summary, name)[count].clone());
        assert_eq!(READABLE.map(counts), [[60, 20, 10], [30, 0, 0]]);
    }
}

#[test]
fn an_encrypted_and_a_chunked_event_are_named_gaps() {
    let (root, scratch) = (formats("client-4.2.4"), Scratch::new());
    let (inputs, output) = (parts(&root, &["bookie0", "zookeeper"]), scratch.path("out"));
    convert("--to 4.2.4", &inputs, &output).exits(1).says("encrypted").says("chunked");
    assert!(!output.exists());

    let summary = convert("--to 4.2.4 --salvage --json", &inputs, &output).exits(3).json();
    let salvaged = model::Replay::read(&output).state(&model::Release::new("4.2.4"));
    for (kind, last_entry) in [("encrypted", 1), ("chunked", 2)] {
        let report = namespace(&summary, &format!("acme/{kind}"));
        let [gap] = &report["gaps"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!([&report["verdict"], &gap["kind"]], ["incomplete", "undecodable"]);
        assert!(gap["reason"].as_str().unwrap().contains(kind), "{gap:#}");
        assert_eq!(gap["entries"], json!([{"start": 1, "end": last_entry}]));
        assert_eq!(gap["topics_in_doubt"], json!([format!("persistent://acme/{kind}/unreadable")]));
        assert!(salvaged.contains_key(&(format!("persistent://acme/{kind}/plain"), false)));
    }
    assert_eq!(salvaged.len(), 62);
}

#[test]
fn a_delete_event_removes_its_topic() {
    let root = formats("text-2.8.1");
    let summary = assert_converts(&root, &parts(&root, &["bookie0", "zookeeper"]), "2.8.1", &[], "complete");
    assert_eq!(namespace(&summary, "acme/orders")["deleted"], 1);
}

#[test]
fn hex_dumps_of_logs_and_journals_are_read_under_either_log_prefix() {
    for (name, release) in TEXT {
        let root = formats(name);
        for dump in ["dumps/readlog-hex.txt", "dumps/readjournal-hex.txt"] {
            assert_converts(&root, &parts(&root, &[dump, "admin"]), release, &[], "complete");
            assert_converts(&root, &parts(&root, &[dump, "dumps/listledgers-meta.txt"]), release, &[], "unproven");
        }
    }
}

#[test]
fn a_journal_dump_that_ignored_entryformat_is_refused_with_the_setting_that_works() {
    for (name, _) in TEXT {
        run("cat", &parts(&formats(name), &["dumps/readjournal-entryformat-ignored.txt", "admin"]))
            .exits(1)
            .says("entryFormatterClass=org.apache.bookkeeper.util.HexDumpEntryFormatter");
    }
}

#[test]
fn readledger_prints_all_of_an_open_ledger_only_in_older_releases() {
    let (old, names) = (formats("text-2.8.1"), ["dumps/readledger-hex.txt", "admin/acme/orders"]);
    assert_converts(&old, &parts(&old, &names), "2.8.1", &["acme/orders"], "complete");
    run("cat", &parts(&formats("text-4.2.4"), &names)).exits(1).says("unload the topic");
}

#[test]
fn internal_info_lists_ledgers_and_partitions_but_not_where_an_open_ledger_ends() {
    for (name, release) in TEXT {
        let root = formats(name);
        let summary = assert_converts(&root, &parts(&root, &["bookie0", "info"]), release, &[], "unproven");
        let billing = namespace(&summary, "acme/billing");
        assert_eq!(billing["partitions"], 2);
        let doubts = billing["doubts"].as_array().unwrap();
        assert!(
            !doubts.is_empty() && doubts.iter().all(|doubt| doubt.as_str().unwrap().contains("is open")),
            "{doubts:#?}"
        );
    }
}
