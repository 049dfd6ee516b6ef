//! A tar archive gives what its folder gives, however it was packed and however it arrives.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::Release;
use crate::support::synthetic::Log;
use crate::support::{Run, Scratch, assert_converts, bookies_and, capture, command, convert, files, fixture, run};

/// What GNU tar makes of these parts of `root`.
fn tar(flags: &str, root: &Path, parts: &[&str]) -> Vec<u8> {
    let done =
        Command::new("tar").args(flags.split_whitespace()).args(["-cf", "-", "-C"]).arg(root).args(parts).output();
    let done = done.unwrap();
    assert!(done.status.success(), "{done:?}");
    done.stdout
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// An archive of members whose names are taken as they are.
fn tar_of(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        builder.append(&header, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn one_policy(ttl: i32) -> Vec<u8> {
    Log::of(&Release::new("2.8.4"), [("x", json!({"messageTTLInSeconds": ttl}))]).bytes
}

/// The verdict, the rows and the counts of files.
fn result(read: Run) -> [Value; 4] {
    let report = read.exits(0).json();
    [&report["verdict"], &report["topics"], &report["files"]["read"], &report["files"]["skipped"]].map(Value::clone)
}

#[test]
fn every_kind_of_tar_gives_what_the_folder_gives_by_every_way_in() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("simple-2.7.4"));
    for file in files(&copy.join("bookie0/journal")).into_iter().chain(files(&copy.join("zookeeper"))) {
        // The zeros that these are preallocated with become holes.
        assert!(Command::new("fallocate").arg("--dig-holes").arg(file).status().unwrap().success());
    }
    let expected = result(run("cat --json", &bookies_and(&copy, &["zookeeper"])));
    assert_eq!((&expected[0], expected[1].as_array().unwrap().len()), (&json!("complete"), 28));

    let sparse = ["0.0", "0.1", "1.0"].map(|version| format!("--format=posix -S --sparse-version={version}"));
    for flags in
        ["", "-z", "-S", "-Sz", "--format=posix", "--format=v7"].into_iter().chain(sparse.iter().map(String::as_str))
    {
        let plain = tar(flags, &copy, &["bookie0", "./zookeeper"]);
        for bytes in [Some(plain.clone()), (!flags.contains('z')).then(|| zstd(&plain))].into_iter().flatten() {
            let archive = scratch.write("walked/any name", &bytes);
            assert!(result(run("cat --json", &[archive])) == expected, "{flags}, named");
            assert!(result(run("cat --json", &[scratch.path("walked")])) == expected, "{flags}, in a folder");
            assert!(result(Run::of(&mut command("cat --json", &["-"]), &bytes)) == expected, "{flags}, piped");
        }
    }
}

#[test]
fn a_labelled_archive_is_read_and_one_of_another_kind_is_named() {
    let (scratch, folder) = (Scratch::new(), Scratch::new());
    scratch.write("0.log", one_policy(7));
    for flags in ["--label=nightly", "--label=nightly --gzip"] {
        let archive = folder.write("a.tar", tar(flags, scratch.root(), &["0.log"]));
        folder.write("b.tar.xz", b"\xfd7zXZ\0...");
        assert_eq!(run("cat", &[archive]).exits(0).json_lines()[0]["policies"]["messageTTLInSeconds"], 7);
        let walked = run("cat --quiet", &[folder.root()]).exits(0).says("b.tar.xz was skipped");
        assert_eq!(walked.json_lines().len(), 1);
    }
}

#[test]
fn each_hosts_archive_stays_a_folder_of_its_own() {
    let (scratch, busy) = (Scratch::new(), capture("busy-2.7.4"));
    let of_host = |folder: PathBuf| {
        scratch.write(Path::new("hosts").join(folder.file_name().unwrap()), tar("-z", &folder, &["."]))
    };
    let archives: Vec<_> = bookies_and(&busy, &["zookeeper"]).into_iter().map(of_host).collect();
    assert_converts(&busy, &archives, "2.8.4", &[], "complete");
    for flags in ["", "-z"] {
        let nested = scratch.write("nested", tar(flags, scratch.root(), &["hosts"]));
        assert_converts(&busy, &[nested], "2.8.4", &[], "complete");
    }
    let in_a_row = ["bookie0", "bookie1", "bookie2", "zookeeper"].map(|part| tar("", &busy, &[part])).concat();
    assert_converts(&busy, &[scratch.write("in a row", in_a_row)], "2.8.4", &[], "complete");
    convert("", &[scratch.path("hosts")], &archives[0]).exits(1).says("is one of the inputs");
}

#[test]
fn dumps_in_an_archive_are_tied_to_the_stats_beside_them() {
    let (scratch, simple) = (Scratch::new(), capture("simple-2.7.4"));
    let archive = scratch.write("dumps.tar", tar("", &simple, &["dumps/acme/orders"]));
    assert_converts(&simple, &[archive], "2.8.4", &["acme/orders"], "complete");
}

#[test]
fn an_archive_that_is_cut_or_damaged_is_refused() {
    let scratch = Scratch::new();
    let whole = tar_of(&[("0.log", &one_policy(1)), ("noise", &[7; 3000]), ("1.log", &one_policy(1))]);
    let end_mark = whole.len() - 1024;
    for end in (512..=end_mark).step_by(256) {
        for bytes in [whole[..end].to_vec(), zstd(&whole[..end])] {
            run("cat", &[scratch.write("cut", bytes)]).exits(1).says("the archive is cut short");
        }
    }
    let compressed = zstd(&whole);
    Run::of(&mut command("cat", &["-"]), &whole[..end_mark]).exits(1).says("standard input: the archive is cut short");
    run("cat", &[scratch.write("cut", &compressed[..compressed.len() - 1])]).exits(1).says("cannot read");

    let mut damaged = whole.clone();
    damaged[memchr::memmem::find(&whole, b"noise").unwrap()] ^= 1;
    run("cat", &[scratch.write("damaged", damaged)]).exits(1).says("a damaged header");
    run("cat", &[scratch.write("zip", b"PK\x03\x04")]).exits(1).says("only tar, gzip and zstd are read");
}

#[test]
fn an_archive_or_bundle_that_is_cut_within_its_header_is_never_skipped_in_silence() {
    let (scratch, policy) = (Scratch::new(), one_policy(1));
    let whole = tar_of(&[("1.log", &policy)]);
    for (name, bytes) in
        [("a.tar", &whole[..200]), ("a.TGZ", b""), ("a.tar.zst", &zstd(&whole[..99])), ("a.bundle", b"")]
    {
        let folder = Scratch::new();
        let packed = tar_of(&[("0.log", &policy), (name, bytes)]);
        let (_, cut) = (folder.write("0.log", &policy), folder.write(name, bytes));
        for input in [folder.root(), &scratch.write("plain", &packed), &scratch.write("packed", zstd(&packed))] {
            let read = run("cat --quiet", &[input]).exits(0).says(&format!("{name} was skipped: it is named like"));
            assert_eq!(read.json_lines().len(), 1);
        }
        run("cat", &[cut]).exits(1).says(if bytes.is_empty() { "it is empty" } else { "Copy it again" });
    }
}

#[test]
fn text_above_an_archive_is_named_with_the_way_to_cut_it_off() {
    let (scratch, folder) = (Scratch::new(), Scratch::new());
    scratch.write("0.log", one_policy(7));
    let banner = b"Authorised use only\r\ntar: Removing leading `/' from member names\n";
    let plain = tar("", scratch.root(), &["0.log"]);
    for archive in [zstd(&plain), tar("-z", scratch.root(), &["0.log"]), plain] {
        let (bytes, remedy) = ([banner, &archive[..]].concat(), format!("`tail -c +{}`", banner.len() + 1));
        for input in [&folder.write("any name", &bytes), folder.root()] {
            run("cat", &[input]).exits(1).says(&remedy);
        }
        Run::of(&mut command("cat", &["-"]), &bytes).exits(1).says(&remedy);
    }
}

#[test]
fn no_member_is_written_under_its_name_and_a_later_one_replaces_an_earlier() {
    let scratch = Scratch::new();
    let outside = scratch.path("0.log").display().to_string();
    let members = [("../0.log", &one_policy(1)[..]), (&outside, b"noise"), ("0.log", &one_policy(2))];
    let archive = scratch.write("in/archive", zstd(&tar_of(&members)));
    let mut cat = command("cat", &[&archive]);
    let rows =
        Run::of(cat.current_dir(scratch.path("in")).env("TMPDIR", scratch.path("in")), b"").exits(0).json_lines();
    assert_eq!((rows.len(), &rows[0]["policies"]["messageTTLInSeconds"]), (1, &json!(2)));
    assert_eq!(files(scratch.root()), [archive]);
}

#[test]
fn links_within_an_archive_are_followed_and_one_that_leaves_it_is_named() {
    let scratch = Scratch::new();
    let copy = scratch.copy(&capture("simple-2.7.4"));
    let [of_journals, of_ledgers] =
        ["journal", "ledgers"].map(|part| copy.join(format!("bookie0/{part}/current/VERSION")));
    std::os::unix::fs::symlink("/outside", copy.join("bookie0/elsewhere")).unwrap();
    for is_hard in [true, false] {
        fs::remove_file(&of_ledgers).unwrap();
        match is_hard {
            true => fs::hard_link(&of_journals, &of_ledgers).unwrap(),
            false => std::os::unix::fs::symlink("../../journal/current/VERSION", &of_ledgers).unwrap(),
        }
        let archive = scratch.write("archive", tar("-z", &copy, &["bookie0", "zookeeper"]));
        let summary = assert_converts(&copy, &[archive], "2.8.4", &[], "complete");
        assert!(summary["warnings"].to_string().contains("bookie0/elsewhere is a link to something outside"));
    }
}

#[test]
fn only_members_that_can_matter_take_room() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(3 << 20).collect();
    let archive = tar_of(&[("0.log", &one_policy(1)), ("locations/000009.sst", &noise)]);
    let mut cat = command("cat", &["-"]);
    assert_eq!(Run::of(cat.env("TMPDIR", scratch.path("absent")), &archive).exits(0).json_lines().len(), 1);
}

#[test]
fn an_archive_expands_no_further_than_a_file_may() {
    let scratch = Scratch::new();
    let log = |filler: u8, mebibytes: usize| [&b"BKLO"[..], &vec![filler; mebibytes << 20]].concat();
    let (small, packed) = (log(7, 30), zstd(&log(7, 30)));
    let many = |bytes| zstd(&tar_of(&[("0.log", bytes), ("1.log", bytes), ("2.log", bytes)]));
    let hole = scratch.write("sparse/0.log", b"BKLO");
    fs::File::options().write(true).open(hole).unwrap().set_len(1 << 36).unwrap();
    let sparse = ["-S", "-S --format=posix"].map(|flags| tar(flags, &scratch.path("sparse"), &["0.log"]));
    for bomb in [many(&small), many(&packed)].into_iter().chain(sparse) {
        run("cat", &[scratch.write("bomb", bomb)]).exits(1).says("expands past the limit");
    }
    let deep = (0..5).fold(one_policy(1), |inner, _| tar_of(&[("0.log", &inner)]));
    run("cat", &[scratch.write("deep", deep)]).exits(1).says("past the limit of 4");
}

#[test]
fn the_rarer_formats_are_judged_as_in_a_folder() {
    let scratch = Scratch::new();
    for archive in files(&crate::support::repository().join("fixtures/formats")) {
        let Some(name) = archive.file_name().unwrap().to_str().unwrap().strip_suffix(".tar.gz") else { continue };
        let root = fixture("formats", name);
        let [of_folder, of_archive] = [root.clone(), scratch.write("archive", tar("", &root, &["."]))].map(|input| {
            let read = run("inspect --json", &[input]);
            (read.code, read.json()["verdict"].clone(), read.json()["totals"].clone())
        });
        assert_eq!(of_folder, of_archive, "{name}");
    }
}
