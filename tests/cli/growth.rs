//! Memory follows the job. `scripts/bench-growth` has the times.

use prost::encoding as protobuf;
use serde_json::{Value, json};

use crate::support::model::Release;
use crate::support::synthetic::{Log, event};
use crate::support::{Scratch, run, run_after};

/// An entry that is compressed with zstd.
fn compressed(key: &str, payload: &[u8]) -> Vec<u8> {
    let mut metadata = Vec::new();
    protobuf::string::encode(6, &key.to_owned(), &mut metadata);
    [(8, 3), (9, payload.len() as u64)]
        .iter()
        .for_each(|(tag, value)| protobuf::uint64::encode(*tag, value, &mut metadata));
    protobuf::bytes::encode(16, &vec![0; 8], &mut metadata);
    [&(metadata.len() as u32).to_be_bytes()[..], &metadata, &zstd::encode_all(payload, 1).unwrap()].concat()
}

#[test]
fn superseded_compressed_events_are_not_kept() {
    let (scratch, release, topic) = (Scratch::new(), Release::new("2.8.4"), "persistent://t/n/x");
    let update = |policies| compressed(topic, &release.encode(&event("UPDATE", topic, policies)));
    let large = update(json!({"offloadPolicies": {"offloadersDirectory": "x".repeat(8 << 20)}}));
    let mut log = Log::of(&release, [("y", json!({"maxMessageSize": 1}))]);
    (0..40).for_each(|_| log.add(1, &large));
    log.add(1, &update(json!({"maxMessageSize": 2})));
    let input = [scratch.write("0.log", log.bytes)];
    let rows = run_after("ulimit -d 131072", "cat --threads 2", &input).exits(0).json_lines();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["policies"]["maxMessageSize"])), [2, 1]);
    assert_eq!(
        run_after("ulimit -d 131072", "check --threads 2 --json", &input).exits(3).json()["totals"]["events"],
        42
    );
}

#[test]
fn compression_changes_no_result() {
    let (scratch, release, mut random) = (Scratch::new(), Release::new("2.8.4"), fastrand::Rng::with_seed(3));
    let [mut plain, mut mixed] = [(); 2].map(|()| Log::of(&release, [("first", json!({}))]));
    for ttl in 0..2500 {
        let topic = format!("persistent://t/n/x{}", random.u8(..40));
        let action = ["UPDATE", "UPDATE", "INSERT", "DELETE"][random.usize(..4)];
        let payload = release.encode(&event(action, &topic, json!({"messageTTLInSeconds": ttl})));
        plain.publish(1, &topic, &payload);
        if random.bool() { mixed.add(1, &compressed(&topic, &payload)) } else { mixed.publish(1, &topic, &payload) }
    }
    let [plain, mixed] = [plain, mixed].map(|log| {
        let mut report = run("cat --json", &[scratch.write("0.log", log.bytes)]).exits(0).json();
        [report["topics"].take(), report["totals"].take()]
    });
    assert_eq!(plain[1]["events"], 2501);
    assert_eq!(plain, mixed);
}

#[test]
fn each_of_many_gaps_names_the_topics_before_it() {
    let (scratch, release) = (Scratch::new(), Release::new("2.8.4"));
    let mut log = Log::of(&release, [("x99999", json!({}))]);
    let template = release.encode(&event("UPDATE", "persistent://t/n/x99999", json!({})));
    let at = memchr::memmem::find(&template, b"99999").unwrap();
    for entry in 1..20_000 {
        let number = format!("{:05}", 20_000 - entry);
        log.publish(
            1,
            &format!("persistent://t/n/x{number}"),
            &[&template[..at], number.as_bytes(), &template[at + 5..]].concat(),
        );
        let last = log.bytes.len() - 1;
        log.bytes[last] ^= u8::from(entry % 25 == 7);
    }
    let input = [scratch.write("0.log", log.bytes)];
    let report = run_after("ulimit -d 131072", "inspect --threads 2 --json", &input).exits(3).json();
    let gaps = report["namespaces"][0]["gaps"].as_array().unwrap();
    assert_eq!(gaps.len(), 800);
    for gap in gaps {
        let entry = gap["entries"][0]["start"].as_i64().unwrap();
        let before = entry - entry / 25;
        assert_eq!(gap["topics_in_doubt_count"], before);
        assert_eq!(gap["topics_in_doubt"].as_array().unwrap().len() as i64, before.min(100));
        assert_eq!(gap["topics_in_doubt"][0], format!("persistent://t/n/x{:05}", 20_000 - entry + 1));
    }
}

#[test]
fn json_with_too_many_values_is_refused_before_it_is_parsed() {
    let scratch = Scratch::new();
    for item in ["{\"ledgerId\":1},", "0,"] {
        let stats =
            format!("{{\"lastConfirmedEntry\":\"1:1\",\"ledgers\":[{}0]}}", item.repeat((8 << 20) / item.len()));
        let refused = run_after("ulimit -d 131072", "inspect --threads 2", &[scratch.write("stats.json", stats)]);
        refused.exits(1).says("more than the limit of 500000 objects or 3000000 values");
    }
}

#[test]
fn a_long_diff_is_printed_whole_and_in_order() {
    let scratch = Scratch::new();
    let topics: Vec<_> = (0..5000).map(|index| format!("persistent://t/n/x{index:04}")).collect();
    let side = |ttl: i32| {
        let rows =
            topics.iter().map(|topic| json!({"topic": topic, "policies": {"messageTTLInSeconds": ttl}}).to_string());
        scratch.write(ttl.to_string(), rows.collect::<String>())
    };
    let sides = [side(1), side(2)];
    let outcome = run("diff --json", &sides).exits(3).json();
    let named = outcome["differences"].as_array().unwrap().iter().map(|difference| &difference["topic"]);
    assert!(named.eq(&Vec::from_iter(topics.iter().cloned().map(Value::from))) && outcome["differs"] == 5000);
    let table = run("diff", &sides).exits(3).says("0 same, 5000 differ").stdout;
    assert!(table.lines().skip(1).take(5000).map(|line| line.split(' ').next().unwrap()).eq(&topics));
}
