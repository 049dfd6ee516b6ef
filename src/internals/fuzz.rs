//! One function per fuzz target. Each gives its bytes to a layer's parsers as they are, and again under valid
//! checksums, which a fuzzer would never get past by itself.

use std::sync::LazyLock;

use crate::avro::{Plan, json, wire};
use crate::bookkeeper::digest::Verifier;
use crate::bookkeeper::scan::{self, Everything, Framing};
use crate::bookkeeper::{EntryHeader, cookie, dump, entry_log, journal, ledger, put_record_with_crc};
use crate::bytes::{Reader, put_sized};
use crate::changelog::ledger_kinds;
use crate::metadata::{self, ledger_list};
use crate::ops::{cat, check};
use crate::policy::release::{Release, TABLE};
use crate::policy::rules;
use crate::policy::schema::Schema;
use crate::pulsar::{admin, entry, storage};
use crate::zk::ZooKeeperAddress;
use crate::{Inputs, Mode, bookie, broker, bundle, replay_file, zookeeper};

/// Entry logs, journals, shell dumps, cookies and ledger metadata.
pub fn bookkeeper(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = (entry_log::ledgers_map(bytes), journal::first_record(bytes), journal::marked_journal(bytes));
    let _ = (cookie::Cookie::parse(&text), ledger::id_from_path(&text), ledger::parse_listing(&text).count());
    let _ = ledger_list::LedgerList::parse(&text).map(|list| ledger_list::sources(vec![list]));
    let node = [b"BookieMetadataFormatVersion\t3\n", bytes].concat();
    for metadata in ledger::Ledger::from_node(&node).into_iter().chain(ledger::Ledger::from_text(&text)) {
        metadata.never_acknowledged(bytes.len() as i64, |bookie| bookie.is_empty());
    }
    for framing in [Framing::EntryLog, Framing::Journal] {
        let found = scan::scan(bytes, 0, framing, &Everything);
        assert!(found.runs.iter().all(|run| run.bytes.end <= bytes.len()));
    }
    let mut assembler = dump::Assembler::default();
    for chunk in dump::split(bytes, 100).into_iter().filter_map(|stretch| dump::ParsedChunk::parse(bytes, stretch).ok())
    {
        let _ = assembler.append(&chunk, &Verifier::default(), &mut Vec::new());
    }
}

/// A bookie's frames and its registration, and the address of a ZooKeeper.
pub fn bookie(bytes: &[u8]) {
    let mut framed = Vec::new();
    put_sized(&mut framed, bytes);
    for mut stream in [bytes, &framed] {
        let mut buffer = Vec::new();
        while let Ok(response) = bookie::frame::read(&mut stream, &mut buffer) {
            assert!(response.record.len() < bytes.len());
        }
        assert!(buffer.capacity() <= 4 * framed.len() + (64 << 10));
    }
    let _ = bookie::frame::registered_address(bytes).map(|address| bookie::split_address(&address).is_some());
    let text = String::from_utf8_lossy(bytes);
    let _ = (ZooKeeperAddress::is_meant_by(&text), ZooKeeperAddress::parse(&text));
}

/// Snapshots and transaction logs.
pub fn zookeeper(bytes: &[u8]) {
    let sum = |bytes: &[u8]| i64::from(adler2::adler32_slice(bytes)).to_be_bytes();
    let body = [&[0; 19][..], &[1], &[0; 8], bytes].concat();
    let mut log = [&[0; 16][..], &sum(&body)].concat();
    put_sized(&mut log, &body);
    log.push(0x42);
    let mut snapshot = [bytes, b"\0\0\0\x01/"].concat();
    snapshot.extend(sum(&snapshot));
    let file = |bytes| [zookeeper::File { name: "", first_zxid: 0, bytes }];
    for (snapshot, log) in [(bytes, bytes), (&snapshot, &log)] {
        let _ = metadata::zookeeper::source(&file(snapshot), &file(log), Some(""), true);
    }
}

/// Entries, batches, the four codecs, stored metadata, the admin API's JSON and broker frames.
pub fn pulsar(bytes: &[u8]) {
    let _ = (entry::verify(bytes), entry::unwrap_compacted(&mut Reader(bytes)), ledger_kinds::may_matter(bytes));
    let plain = std::cell::OnceCell::<Vec<u8>>::new();
    let _ = entry::Entry::parse(bytes).map(|entry| entry.for_each_message(|bytes| plain.get_or_init(|| bytes), drop));
    let _ = (storage::managed_ledger(bytes), storage::cursor_node(bytes), storage::cursor_entry(bytes));
    let _ = (storage::schema_locator(bytes), storage::schema_entry(bytes), broker::frame::parse(bytes));
    let _ = serde_json::from_slice(bytes).map(|json| admin::parse(&json));
}

/// Schemas and datums. The first byte picks a pair of schemas. A plan must accept just what the plain decoder accepts,
/// and write what the target's schema accepts.
pub fn avro(bytes: &[u8]) {
    static PLANS: LazyLock<Vec<Option<Plan>>> = LazyLock::new(|| {
        let plan = |from, to: &'static crate::policy::release::KnownSchema| {
            Plan::compile(
                &Schema::built_in(from).root,
                &Schema::built_in(to).root,
                &rules::standard(to.releases().max()?),
            )
            .ok()
        };
        TABLE.iter().flat_map(|from| TABLE.iter().map(move |to| plan(from, to))).collect()
    });
    let Some((pair, datum)) = bytes.split_first() else { return };
    let pair = usize::from(*pair) % PLANS.len();
    let [from, to] = [pair / TABLE.len(), pair % TABLE.len()].map(|index| Schema::built_in(&TABLE[index]));
    let is_valid = json::decode(&from.root, datum).is_ok();
    assert_eq!(wire::validate(&from.root, datum).is_ok(), is_valid);
    assert!(from.head(datum).is_ok() || !is_valid);

    let (plan, mut out) = (PLANS[pair].as_ref().expect("every pair compiles"), Vec::new());
    match plan.run(datum, &mut plan.workspace(), &mut out) {
        Ok(_) => assert!(is_valid && wire::validate(&to.root, &out).is_ok()),
        Err(error) => assert!(!is_valid || !matches!(error, crate::avro::Error::Invalid(_))),
    }
    if let Ok(schema) = Schema::parse(&String::from_utf8_lossy(bytes)) {
        let _ = Plan::compile(&schema.root, &to.root, &rules::standard(Release::DEFAULT));
    }
}

/// Whole jobs on one file of any kind: replay files, bundles, JSON Lines, compressed and UTF-16 text.
pub fn files(bytes: &[u8]) {
    let mut file = bytes.to_vec();
    if let Some(mut reader) = bytes.strip_prefix(b"SEAL").map(Reader) {
        file = [&entry_log::MAGIC[..], &[0; entry_log::HEADER_SIZE - 4]].concat();
        while let Some((header, payload)) =
            reader.take(EntryHeader::SIZE).and_then(EntryHeader::decode).zip(reader.sized())
        {
            put_record_with_crc(&mut file, &header, payload);
        }
    } else if bytes.starts_with(&bundle::MAGIC) {
        file.extend(crc32c::crc32c(bytes).to_be_bytes());
    }
    let schemas = crate::policy::schema::Schemas::default();
    if let Ok(id) = schemas.add(Schema::built_in(&TABLE[4])) {
        let _ = replay_file::records(bytes, &schemas[id], id, drop);
    }

    let Ok(temporary) = tempfile::NamedTempFile::new() else { return };
    let _ = std::fs::write(temporary.path(), file);
    let inputs = Inputs { salvage: true, ..Inputs::new([temporary.path()]) };
    let _ = cat::run(&cat::Options { mode: Mode::History, ..cat::Options::new(inputs.clone()) }, &(), |_| Ok(()));
    let _ = check::run(&check::Options::new(inputs, Release::DEFAULT), &());
}
