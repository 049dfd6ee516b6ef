//! The layout in files and bundles. `tests/live/whole_move.rs` gives it to clusters.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Run, Scratch, assert_converts, bookies_and, capture, command, fixture, repository, run};

/// A move that is refused for its inputs never gets as far as this address.
const NOWHERE: &str = "--url http://127.0.0.1:1";

fn export(flags: &str, inputs: &[PathBuf], output: &Path) -> Run {
    Run::of(command(&format!("export --with-layout --force --json {flags}"), inputs).arg("-o").arg(output), b"")
}

/// The `layout` of a bundle's manifest, as `docs/formats.md` places it.
fn stored_layout(bundle: &Path) -> Value {
    let bytes = std::fs::read(bundle).unwrap();
    let (rest, trailer) = bytes.split_at(bytes.len() - 12);
    let size = u64::from_be_bytes(trailer[..8].try_into().unwrap()) as usize;
    serde_json::from_slice::<Value>(&rest[rest.len() - size..]).unwrap()["layout"].take()
}

#[test]
fn real_clusters_files_give_a_complete_layout_and_the_same_policies() {
    let scratch = Scratch::new();
    let (busy, output) = (capture("busy-2.7.4"), scratch.path("out"));
    let report = export("", &bookies_and(&busy, &["zookeeper"]), &output).exits(0).json();
    let expected =
        json!({"verdict": "complete", "gaps": [], "doubts": [], "tenants": 3, "namespaces": 6, "topics": 74});
    assert_eq!(report["layout"], expected);
    assert_converts(&busy, std::slice::from_ref(&output), "2.8.4", &[], "complete");

    // These have a chroot, snapshots and compressed nodes.
    for files in [capture("busy-4.2.4"), fixture("formats", "mac-chroot-3.0.7"), fixture("formats", "direct-io-4.2.4")]
    {
        let report = export("", &bookies_and(&files, &["zookeeper"]), &output).exits(0).json();
        assert_eq!(report["layout"]["verdict"], "complete", "{files:?}");
        assert!(!stored_layout(&output)["namespaces"]["acme/orders"]["topics"].as_array().unwrap().is_empty());
    }
}

#[test]
fn a_schema_that_one_bundle_lacks_comes_from_any_other_input() {
    let (scratch, busy) = (Scratch::new(), capture("busy-2.7.4"));
    let [whole, bare, merged] = ["whole", "bare", "merged"].map(|name| scratch.path(name));
    export("", &bookies_and(&busy, &["zookeeper"]), &whole).exits(0);
    let report = export("", &[busy.join("zookeeper")], &bare).exits(0).json();
    assert_eq!(report["layout"]["verdict"], "incomplete");
    let gap = report["layout"]["gaps"][0].as_str().unwrap();
    assert!(gap.starts_with("public/traffic: the schema of ") && gap.contains("lacks version 0 (ledger "), "{gap}");

    let shares = [0, 1, 2].map(|index| scratch.path(format!("share{index}")));
    for (index, share) in shares.iter().enumerate() {
        export("", &[busy.join(format!("bookie{index}")), busy.join("zookeeper")], share).exits(0);
    }
    for others in [shares.to_vec(), bookies_and(&busy, &[])] {
        export("", &[std::slice::from_ref(&bare), &others].concat(), &merged).exits(0);
        assert_eq!(stored_layout(&merged), stored_layout(&whole));
    }
}

#[test]
fn a_selection_holds_nothing_else_and_selections_add_up() {
    let (scratch, files) = (Scratch::new(), bookies_and(&capture("busy-2.7.4"), &["zookeeper"]));
    let [whole, part, rest, merged] = ["whole", "part", "rest", "merged"].map(|name| scratch.path(name));
    export("", &files, &whole).exits(0);
    export("--namespace globex/*", &files, &part).exits(0);
    let text = stored_layout(&part).to_string();
    assert!(text.contains("globex/iot") && !text.contains("acme") && !text.contains("public"), "{text}");

    export("--exclude-namespace globex/*", &files, &rest).exits(0);
    let again = scratch.path("again");
    export("", &[part, rest], &merged).exits(0);
    export("", &[merged], &again).exits(0);
    for member in ["tenants", "namespaces"] {
        assert_eq!(stored_layout(&again)[member], stored_layout(&whole)[member]);
    }
    export("--namespace acme/nothing", &files, &again).exits(1).says("no namespace acme/nothing");
}

#[test]
fn zookeepers_files_that_are_cut_leave_the_layout_unproven() {
    let (scratch, busy) = (Scratch::new(), capture("busy-4.2.4"));
    let zookeeper = scratch.copy(&busy.join("zookeeper"));
    let logs = crate::support::files(&zookeeper).into_iter().filter(|file| file.to_string_lossy().contains("/log."));
    logs.for_each(|log| std::fs::remove_file(log).unwrap());
    let inputs = [bookies_and(&busy, &[]), vec![zookeeper]].concat();
    let report = export("", &inputs, &scratch.path("out")).exits(0).json();
    assert_eq!(report["layout"]["verdict"], "unproven");
}

#[test]
fn inputs_without_a_layout_are_refused_with_the_command_that_makes_one() {
    let released = repository().join("fixtures/released");
    let bundles =
        ["export-format-1.bundle", "export-format-2.bundle", "state-format-1.avro"].map(|name| released.join(name));
    for input in bundles.into_iter().chain([capture("simple-2.7.4").join("bookie0")]) {
        run(&format!("move {NOWHERE}"), &[input]).exits(1).says("ledgerlift export INPUT... --with-layout -o");
    }
    run(&format!("move {NOWHERE} --as-of 1700000000000"), &[capture("simple-2.7.4")]).exits(2).says("no past");
}

#[test]
fn a_released_layout_opens_whole() {
    let (scratch, released) = (Scratch::new(), repository().join("fixtures/released/layout-format-2.bundle"));
    let report = export("", std::slice::from_ref(&released), &scratch.path("out")).exits(0).json();
    let expected =
        json!({"verdict": "complete", "gaps": [], "doubts": [], "tenants": 3, "namespaces": 5, "topics": 10});
    assert_eq!(report["layout"], expected);
    assert_eq!(stored_layout(&scratch.path("out")), stored_layout(&released));
}
