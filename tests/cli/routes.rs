//! Every mix of inputs that an operator may arrive with, and the verdict that it earns.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::support::{
    Run, Scratch, assert_converts, bookies, bookies_and, capture, command, convert, files, model, namespace, run,
};

const BUSY: [(&str, &str); 3] = [("busy-2.7.4", "2.8.0"), ("busy-2.8.2", "2.8.4"), ("busy-4.2.4", "4.2.4")];

/// The namespaces that the capture has stats of. Without ZooKeeper's files, a deleted one looks just as alive.
fn live_namespaces(capture: &Path) -> Vec<String> {
    let stats = files(&capture.join("admin")).into_iter().filter(|file| file.ends_with("stats.json"));
    stats
        .map(|file| file.parent().unwrap().strip_prefix(capture.join("admin")).unwrap().display().to_string())
        .collect()
}

#[track_caller]
fn assert_live_convert(capture: &Path, inputs: &[PathBuf], release: &str, verdict: &str) {
    assert_converts(
        capture,
        inputs,
        release,
        &live_namespaces(capture).iter().map(String::as_str).collect::<Vec<_>>(),
        verdict,
    );
}

fn export(scratch: &Scratch, name: &str, flags: &str, inputs: &[PathBuf]) -> PathBuf {
    Run::of(command(&format!("export {flags}"), inputs).arg("-o").arg(scratch.path(name)), b"").exits(0);
    scratch.path(name)
}

#[test]
fn a_folder_of_dumps_is_complete_on_its_own_wherever_it_lies() {
    for (name, release) in [("simple-2.7.4", "2.8.0"), ("simple-2.7.4", "2.8.4")].into_iter().chain(BUSY).take(4) {
        let dumps = capture(name).join("dumps");
        let all_stats: Vec<_> = files(&dumps).into_iter().filter(|file| file.ends_with("stats.json")).collect();
        assert!(!all_stats.is_empty(), "{name} has no dumps");
        for stats in all_stats {
            let (folder, scratch) = (stats.parent().unwrap(), Scratch::new());
            assert_eq!(
                convert(&format!("--json --to {release}"), &[scratch.copy(folder)], &scratch.path("out"))
                    .exits(0)
                    .json()["verdict"],
                "complete"
            );
            let namespace = folder.strip_prefix(&dumps).unwrap().to_str().unwrap();
            model::assert_holds(&scratch.path("out"), &capture(name).join("expected.jsonl"), release, &[namespace]);
        }
    }
}

#[test]
fn dumps_from_a_shell_that_leaves_out_an_open_ledgers_last_entry_are_incomplete() {
    run("cat", &[capture("busy-4.2.4").join("dumps/acme/orders")]).exits(1).says("ledger 163, entry 33");
}

#[test]
fn bookies_with_the_admin_json_are_complete() {
    for (name, release) in [("simple-2.7.4", "2.8.4"), ("upgraded-2.7.4-2.8.2", "2.8.4"), ("forgetful-2.7.4", "2.8.4")]
        .into_iter()
        .chain(BUSY)
    {
        assert_live_convert(&capture(name), &bookies_and(&capture(name), &["admin"]), release, "complete");
        assert_converts(
            &capture(name),
            &bookies_and(&capture(name), &["admin", "zookeeper"]),
            release,
            &[],
            "complete",
        );
    }
}

#[test]
fn bookies_alone_give_the_same_policies_unproven() {
    for (name, release) in [("simple-2.7.4", "2.8.4"), ("upgraded-2.7.4-2.8.2", "2.8.4")].into_iter().chain(BUSY) {
        assert_live_convert(&capture(name), &bookies(&capture(name)), release, "unproven");
    }
    let (scratch, inputs) = (Scratch::new(), bookies(&capture("simple-2.7.4")));
    convert("", &inputs, &scratch.path("out")).exits(0).says("Add ZooKeeper's data directory").says("--allow-unproven");
    assert_eq!(
        run("inspect --json", &[scratch.path("out")]).exits(0).json()["verdict"],
        "unproven",
        "the file carries its verdict"
    );
    convert("--require-complete", &inputs, &scratch.path("strict")).exits(1);
    assert!(!scratch.path("strict").exists());
}

#[test]
fn any_two_striped_bookies_are_complete_and_one_is_not() {
    let scratch = Scratch::new();
    for ((name, release), left_out) in BUSY.into_iter().flat_map(|busy| (0..3).map(move |index| (busy, index))) {
        let mut inputs = bookies_and(&capture(name), &["zookeeper"]);
        let alone = [inputs.remove(left_out), capture(name).join("zookeeper")];
        assert_converts(&capture(name), &inputs, release, &[], "complete");
        let refusal = convert(&format!("--json --to {release}"), &alone, &scratch.path("out"))
            .exits(1)
            .says("in none of the inputs");
        assert_eq!(refusal.json()["verdict"], "incomplete");
        assert!(refusal.stderr.contains(", entries ") && !scratch.path("out").exists());
    }
}

#[test]
fn bundles_give_the_bytes_that_their_files_give() {
    for (name, release) in BUSY {
        let (scratch, zookeeper) = (Scratch::new(), capture(name).join("zookeeper"));
        let bytes = |inputs: &[PathBuf]| {
            convert(&format!("--history --to {release}"), inputs, &scratch.path("out")).exits(0);
            fs::read(scratch.path("out")).unwrap()
        };
        let bundles = |label: &str, extra: &[PathBuf]| {
            let each = bookies(&capture(name)).into_iter().enumerate();
            each.map(|(index, bookie)| export(&scratch, &format!("{label}{index}"), "", &[&[bookie], extra].concat()))
                .collect::<Vec<_>>()
        };
        let (informed, blind) = (bundles("informed", std::slice::from_ref(&zookeeper)), bundles("blind", &[]));
        assert_converts(&capture(name), &informed, release, &[], "complete");
        let direct = bytes(&bookies_and(&capture(name), &["zookeeper"]));
        assert!(
            direct == bytes(&informed) && direct == bytes(&[&blind[..], std::slice::from_ref(&zookeeper)].concat()),
            "{name}"
        );
        assert!(direct == bytes(&[informed[0].clone(), capture(name).join("bookie1")]), "{name}");
        assert!(bytes(&blind) == bytes(&bookies(&capture(name))), "{name}");
        assert!(fs::metadata(&informed[0]).unwrap().len() < 200_000);
    }
}

#[test]
fn a_bundle_made_for_one_namespace_vouches_for_no_other() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let bundle = export(&scratch, "bundle", "--namespace acme/orders", &bookies_and(&simple, &["zookeeper"]));
    convert("--require-complete --to 2.8.4", &[&bundle], &scratch.path("out")).exits(0);
    model::assert_holds(&scratch.path("out"), &simple.join("expected.jsonl"), "2.8.4", &["acme/orders"]);
    run("inspect --namespace globex/iot", &[bundle]).exits(1).says("no namespace globex/iot");
}

#[test]
fn beside_zookeepers_files_a_bundle_of_one_namespace_leaves_the_others_incomplete() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let bundle = export(&scratch, "bundle", "--namespace acme/orders", &bookies_and(&simple, &["zookeeper"]));
    for flags in ["", "--namespace globex/iot"] {
        let report = run(&format!("inspect --json {flags}"), &[&bundle, &simple.join("zookeeper")]).exits(3).json();
        assert_eq!(namespace(&report, "globex/iot")["verdict"], "incomplete");
    }
}

#[test]
fn bundles_of_different_namespaces_add_up() {
    let (scratch, simple, namespaces) = (Scratch::new(), capture("simple-2.7.4"), ["acme/orders", "globex/iot"]);
    let inputs = bookies_and(&simple, &["zookeeper"]);
    let bundles =
        namespaces.map(|name| export(&scratch, &name.replace('/', "-"), &format!("--namespace {name}"), &inputs));
    convert("--require-complete --to 2.8.4", &bundles, &scratch.path("out")).exits(0);
    model::assert_holds(&scratch.path("out"), &simple.join("expected.jsonl"), "2.8.4", &namespaces);
}

#[test]
fn the_shells_other_dumps_are_read_or_refused_with_the_command_that_works() {
    let (simple, scratch) = (capture("simple-2.7.4"), Scratch::new());
    let dump = |name: &str| simple.join("other-dumps").join(name);
    assert_live_convert(&simple, &[dump("readlog-hex.txt"), simple.join("admin")], "2.8.4", "complete");
    assert_converts(&simple, &bookies_and(&simple, &["other-dumps/listledgers-meta.txt"]), "2.8.4", &[], "complete");
    assert_converts(&simple, &[dump("readledger-bookie.txt")], "2.8.4", &["acme/orders"], "unproven");
    // BookKeeper 4.12's `readjournal` ignores -entryformat, so that file is not hex, whatever its name says.
    for (lossy, cause) in [
        ("readledger-default-formatter.txt", "default formatter"),
        ("readjournal-hex.txt", "default formatter"),
        ("readledger-without-msg.txt", "without -msg"),
    ] {
        convert("", &[dump(lossy)], &scratch.path("out"))
            .exits(1)
            .says(cause)
            .says("shell -entryformat hex readledger -ledgerid");
    }
}

#[test]
fn ledgers_in_one_compressed_stream_on_standard_input_are_read() {
    let (busy, scratch) = (capture("busy-2.8.2"), Scratch::new());
    let (dumps, json): (Vec<_>, Vec<_>) =
        files(&busy.join("dumps/acme/wide")).into_iter().partition(|file| file.extension().unwrap() == "txt");
    let joined: Vec<u8> = dumps.iter().flat_map(|file| fs::read(file).unwrap()).collect();
    let mut convert = command("convert --require-complete - -o", &[&[scratch.path("out")], &json[..]].concat());
    Run::of(&mut convert, &zstd::encode_all(&joined[..], 1).unwrap()).exits(0);
    model::assert_holds(&scratch.path("out"), &busy.join("expected.jsonl"), "2.8.4", &["acme/wide"]);
}

#[test]
fn a_tree_whose_every_file_is_compressed_is_still_complete() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("busy-2.7.4"));
    for (index, file) in files(&copy).iter().enumerate().filter(|(_, file)| !file.ends_with("expected.jsonl")) {
        let (plain, mut gzip) =
            (fs::read(file).unwrap(), flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        gzip.write_all(&plain).unwrap();
        let (suffix, bytes) = if index % 2 == 0 {
            ("gz", gzip.finish().unwrap())
        } else {
            ("zst", zstd::encode_all(&plain[..], 1).unwrap())
        };
        fs::write(format!("{}.{suffix}", file.display()), bytes).and_then(|()| fs::remove_file(file)).unwrap();
    }
    assert_converts(&copy, &bookies_and(&copy, &["zookeeper"]), "2.8.4", &[], "complete");
}

#[test]
fn state_files_are_read_only_when_named_and_never_merged() {
    let (simple, scratch) = (capture("simple-2.7.4"), Scratch::new());
    let replay = scratch.path("replay.avro");
    convert("", &bookies_and(&simple, &["zookeeper"]), &replay).exits(0);
    run("inspect", &[scratch.root()]).exits(1).says("only when named");
    run("inspect", &[&replay, &simple.join("bookie0")]).exits(1).says("no common order");
    run("inspect", &[scratch.write("notes.txt", "nothing to see")]).exits(1).says("none of the inputs");
    assert_converts(&capture("busy-2.7.4"), &[capture("busy-2.7.4")], "2.8.4", &[], "complete");
}

#[test]
fn the_command_that_export_suggests_works_for_every_release() {
    for name in ["simple-2.7.4", "busy-2.8.2", "busy-4.2.4"] {
        let scratch = Scratch::new();
        let here = |words: &str, paths: &[PathBuf]| Run::of(command(words, paths).current_dir(scratch.root()), b"");
        let printed = here("export -o backup.bundle", &bookies_and(&capture(name), &["zookeeper"])).exits(0).stdout;
        let (_, next) = printed.split_once("Next: ledgerlift ").unwrap();
        here(next, &[]).exits(0).says("replay.avro");
    }
}
