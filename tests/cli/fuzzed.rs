//! The fuzz targets' seeds, cut from real files, and each input that once made one of them fail.

use std::fs;
use std::path::Path;

use ledgerlift::internals::fuzz;

use crate::support::model::{RELEASES, Release};
use crate::support::synthetic::{Log, event};
use crate::support::{Run, Scratch, capture, command};

type Target = fn(&[u8]);

fn seeds_by_target() -> [(&'static str, Target, Vec<Vec<u8>>); 6] {
    let (simple, scratch, mut random) = (capture("simple-2.7.4"), Scratch::new(), fastrand::Rng::with_seed(4));
    let part = |file: &Path, from: usize, size: usize| {
        fs::read(file).unwrap().into_iter().skip(from).take(size).collect::<Vec<_>>()
    };
    let real = |name: &str, from, size| part(&simple.join(name), from, size);
    let written = |words: &str, input: &Path| {
        Run::of(command(words, &[input]).arg("--force").arg("-o").arg(scratch.path("out")), b"").exits(0);
        fs::read(scratch.path("out")).unwrap()
    };

    let datums = RELEASES.iter().zip(0u8..).map(|(name, index)| {
        let release = Release::new(name);
        [
            vec![16 * index + 4],
            release.encode(&event("UPDATE", "persistent://t/n/x", release.random_policies(&mut random, 2))),
        ]
        .concat()
    });
    let mut avro: Vec<_> = datums.collect();
    avro.push(Release::new("2.6.4").text.into());

    let entries = fs::read(capture("busy-2.8.2").join("bookie0/ledgers/current/1.log")).unwrap();
    let (mut rest, mut payloads, mut sealed) = (&entries[1024..], Vec::new(), b"SEAL".to_vec());
    while let Some((size, after)) = rest.split_first_chunk().filter(|_| payloads.len() < 40) {
        let body;
        (body, rest) = after.split_at(u32::from_be_bytes(*size) as usize);
        let payload = &body[if body[32..36] == [0; 4] { 40 } else { 36 }..];
        sealed.extend([&body[..32], &(payload.len() as u32).to_be_bytes(), payload].concat());
        payloads.push(payload.to_vec());
    }
    payloads.extend([
        real("admin/acme/orders/stats.json", 0, 9999),
        b"\0\0\0\x0b\0\0\0\x07\x08\x0d\x6a\x03\x08\x81\x01".into(),
    ]);

    let journal = &crate::support::files(&simple.join("bookie0/journal"))[0];
    let mut bookkeeper = vec![
        entries[..9000].to_vec(),
        entries[1024..4000].to_vec(),
        part(journal, 512, 9000),
        real("bookie0/ledgers/current/VERSION", 0, 999),
    ];
    for name in ["readlog-hex", "readledger-bookie", "listledgers-meta"] {
        let text = real(&format!("other-dumps/{name}.txt"), 0, 1 << 20);
        let first = ["--------- Lid", "ledgerID"]
            .iter()
            .find_map(|marker| memchr::memmem::find(&text, marker.as_bytes()))
            .unwrap();
        bookkeeper.push(text[first..first + 4000].to_vec());
    }

    let transactions = real("zookeeper/version-2/log.1", 0, 1 << 18);
    let mut zookeeper = vec![transactions[..6000].to_vec(), real("zookeeper/version-2/snapshot.0", 0, 999)];
    let creations =
        memchr::memmem::find_iter(&transactions, b"/managed-ledgers/acme/orders/persistent/__change").take(8);
    zookeeper.extend(creations.map(|at| transactions[at - 8..at + 400].to_vec()));

    let release = Release::new("2.6.4");
    let log = scratch.write("0.log", Log::of(&release, [("x", release.random_policies(&mut random, 1))]).bytes);
    let stats = br#"{"lastConfirmedEntry":"1:0","ledgers":[{"ledgerId":1,"entries":0}],"cursors":{}}"#;
    scratch.write("stats.json", stats);
    let (replay, mut bundle) = (written("convert --allow-loss --to 2.6", &log), written("export", scratch.root()));
    bundle.truncate(bundle.len() - 4);
    let row = br#"{"topic":"persistent://t/n/x","global":true,"policies":{"replicationClusters":["a"]}}"#;
    let files = vec![
        replay,
        bundle,
        sealed,
        row.into(),
        zstd::encode_all(&row[..], 1).unwrap(),
        stats.into(),
        bookkeeper[4].clone(),
    ];
    let response = b"\0\0\0\x18\x0a\x06\x08\x03\x10\x01\x18\x05\x10\x00\xa2\x06\x0b\x08\x00\x10\x07\x18\x02\x22\x03abc";
    let bookie = vec![
        response.repeat(2),
        response[4..].into(),
        b"\x32\x15\x0a\x01b\x10\xed\x18\x1a\x01h\x22\x0abookie-rpc".into(),
        b"metadata-store:zk+null://a:1;[::1]:2/x".into(),
    ];
    [
        ("bookie", fuzz::bookie, bookie),
        ("avro", fuzz::avro, avro),
        ("pulsar", fuzz::pulsar, payloads),
        ("bookkeeper", fuzz::bookkeeper, bookkeeper),
        ("zookeeper", fuzz::zookeeper, zookeeper),
        ("files", fuzz::files, files),
    ]
}

/// With `LEDGERLIFT_FUZZ_CORPUS` set, this also writes the seeds there.
#[test]
fn seeds_and_mutations_of_them_panic_nowhere() {
    let mut random = fastrand::Rng::with_seed(6);
    for (name, target, seeds) in seeds_by_target() {
        for (index, seed) in seeds.iter().enumerate() {
            if let Some(folder) = std::env::var_os("LEDGERLIFT_FUZZ_CORPUS").map(|corpus| Path::new(&corpus).join(name))
            {
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(folder.join(format!("seed-{index}")), seed))
                    .unwrap();
            }
            for changes in 0..12 {
                let mut bytes = seed.clone();
                (0..changes).for_each(|_| {
                    bytes[random.usize(..seed.len())] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)]
                });
                assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name}, seed {index}, {changes} changes");
            }
        }
    }
}
