//! What the released binary wrote still opens, with every policy. `fixtures/README.md` says how each file was made.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::model::{self, Release, Replay};
use crate::support::{Scratch, assert_converts, capture, convert, repository, run};

const SHARES: [&str; 3] = ["share-0-format-1.bundle", "share-1-format-1.bundle", "share-2-format-1.bundle"];

fn released(name: &str) -> PathBuf {
    repository().join("fixtures/released").join(name)
}

/// Converts every namespace that the inputs offer, and compares the result with those `namespaces` of the answer.
#[track_caller]
fn assert_holds_only(inputs: &[PathBuf], release: &str, answer: &Path, namespaces: &[&str]) {
    let scratch = Scratch::new();
    convert(&format!("--require-complete --to {release}"), inputs, &scratch.path("out")).exits(0);
    model::assert_holds(&scratch.path("out"), answer, release, namespaces);
}

#[test]
fn a_state_a_history_and_a_bundle_of_a_whole_cluster() {
    for name in ["state-format-1.avro", "history-format-1.avro", "export-format-1.bundle"] {
        assert_converts(&capture("busy-2.8.2"), &[released(name)], "2.8.4", &[], "complete");
    }
}

#[test]
fn one_bookies_share_is_incomplete_and_merges_with_any_other() {
    let busy = capture("busy-2.8.2");
    assert_converts(&busy, &SHARES.map(released), "2.8.4", &[], "complete");
    for (index, name) in SHARES.into_iter().enumerate() {
        let (share, next) = (released(name), (index + 1) % SHARES.len());
        assert_eq!(run("inspect --json", &[&share]).exits(3).json()["verdict"], "incomplete");
        for other in [released(SHARES[next]), busy.join(format!("bookie{next}"))] {
            assert_converts(&busy, &[share.clone(), other], "2.8.4", &[], "complete");
        }
    }
}

#[test]
fn a_bundle_of_one_namespace_made_with_zookeepers_files() {
    let answer = capture("busy-2.8.2").join("expected.jsonl");
    assert_holds_only(&[released("namespace-format-1.bundle")], "2.8.4", &answer, &["acme/orders"]);
}

#[test]
fn a_bundle_of_one_namespace_made_with_internal_stats() {
    let bundle = [released("namespace-stats-format-1.bundle")];
    assert_converts(&capture("simple-2.7.4"), &bundle, "2.8.4", &["acme/orders"], "complete");
}

#[test]
fn a_bundle_of_one_namespace_made_with_internal_stats_offers_no_other() {
    let answer = capture("simple-2.7.4").join("expected.jsonl");
    assert_holds_only(&[released("namespace-stats-format-1.bundle")], "2.8.4", &answer, &["acme/orders"]);
}

#[test]
fn bundles_of_format_2_open_alone_and_beside_format_1() {
    let busy = capture("busy-2.8.2");
    assert_converts(&busy, &[released("export-format-2.bundle")], "2.8.4", &[], "complete");
    assert_converts(&busy, &[released("share-0-format-2.bundle"), released(SHARES[1])], "2.8.4", &[], "complete");
    let answer = capture("simple-2.7.4").join("expected.jsonl");
    assert_holds_only(&[released("namespace-stats-format-2.bundle")], "2.8.4", &answer, &["acme/orders"]);
}

#[test]
fn a_bundle_of_a_live_read() {
    assert_holds_only(&[released("live-format-1.bundle")], "4.2.4", &released("live-expected.jsonl"), &[]);
}

#[test]
fn an_undo_file_has_the_earlier_policies_and_empty_ones_for_what_was_new() {
    let (scratch, release) = (Scratch::new(), Release::new("4.2.4"));
    let mut expected = model::expected(&released("live-expected.jsonl"), &[]);
    for (topic, global) in [("persistent://acme/orders/new", false), ("persistent://acme/billing/invoices", true)] {
        assert_eq!(expected.insert((topic.into(), global), json!({"isGlobal": global})), None);
    }
    expected.values_mut().for_each(|policies| *policies = release.carry(policies).0);

    convert("--require-complete --to 4.2.4", &[released("undo-format-1.avro")], &scratch.path("out")).exits(0);
    assert_eq!(Replay::read(&scratch.path("out")).state(&release), expected);
    let inspected = run("inspect", &[released("undo-format-1.avro")]).exits(0);
    inspected.says("do not show how far back the history is whole in acme/billing, acme/orders");
}
