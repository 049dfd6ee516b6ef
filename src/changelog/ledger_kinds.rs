//! Tells by their content which ledgers hold policy events, their schemas, or a compaction horizon.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use memchr::memmem;
use rayon::prelude::*;

use super::Store;
use crate::bytes::Reader;
use crate::pulsar::entry::{self, Entry};
use crate::pulsar::names::{self, LogName, Topic};
use crate::pulsar::storage::{self, COMPACTED_LEDGER_PROPERTY, Compaction, StoredSchema};

/// A ledger is another topic's once this many of its messages are no policy events, and none is.
const FOREIGN_MESSAGES: usize = 64;
/// Enough keys to be sure of a ledger's partition.
const ROUTED_KEYS: usize = 256;

/// A ledger of policy events.
#[derive(Debug, Clone)]
pub struct EventLedger {
    pub namespace: String,
    pub compacted: bool,
    /// The routing hashes of some of its keys. All are equal modulo the partition count.
    pub hashes: BTreeSet<u32>,
    /// The publish time of its first event in the inputs, in milliseconds since 1970.
    pub first_event: Option<i64>,
    /// Tombstones alone could as well be another topic's.
    pub only_tombstones: bool,
}

/// The ledgers in the store that matter, by what they hold.
#[derive(Debug, Default)]
pub struct LedgerKinds {
    pub events: BTreeMap<i64, EventLedger>,
    /// Each schema ledger's namespace and schema.
    pub schemas: BTreeMap<i64, (String, StoredSchema)>,
    /// Each cursor ledger's records, oldest first, whichever topic they belong to.
    pub cursors: BTreeMap<i64, Vec<Compaction>>,
    /// Ledgers of policy events under MAC digests that no known password verifies, with their namespace.
    pub locked: BTreeMap<i64, String>,
    latest_compactions: HashMap<i64, Compaction>,
}

enum LedgerKind {
    Events(EventLedger),
    Schema(String, StoredSchema),
    Cursor(Vec<Compaction>),
    Locked(String),
}

/// An entry of a compacted ledger starts with the size of a message id, and then its first field (`RawMessageImpl`).
fn is_compacted(payload: &[u8]) -> bool {
    matches!(payload, [0, 0, 0, _, 0x08, ..])
}

fn pulsar_entry(payload: &[u8]) -> Option<Entry<'_>> {
    let bytes = if is_compacted(payload) { entry::unwrap_compacted(&mut Reader(payload)).ok()?.1 } else { payload };
    Entry::parse(bytes).ok()
}

/// A quick test that passes every event, schema and compaction record of a `__change_events`, and few other payloads.
pub fn may_matter(payload: &[u8]) -> bool {
    let mentions = |text: &str| memmem::find(payload, text.as_bytes()).is_some();
    match payload.first() {
        Some(0x08) => mentions(COMPACTED_LEDGER_PROPERTY),
        Some(0x12) => mentions(names::CHANGE_EVENTS),
        _ => pulsar_entry(payload)
            .is_some_and(|entry| entry.metadata.marker || entry.metadata.key.and_then(Topic::from_key).is_some()),
    }
}

/// Under every schema, an event holds the four parts of its topic's name as nullable strings.
fn is_event_of(topic: Topic<'_>, payload: &[u8]) -> bool {
    let holds = |part: &str| {
        let mut encoded = vec![2];
        prost::encoding::encode_varint(2 * part.len() as u64, &mut encoded);
        encoded.extend_from_slice(part.as_bytes());
        memmem::find(payload, &encoded).is_some()
    };
    payload.first() == Some(&2) && topic.namespace.split('/').chain([topic.domain, topic.local]).all(holds)
}

impl LedgerKinds {
    pub fn of(store: &Store) -> Self {
        let contents: Vec<_> = store
            .ledgers()
            .par_iter()
            .with_max_len(1)
            .filter_map(|ledger| Some((*ledger, classify(store, *ledger)?)))
            .collect();
        let mut kinds = LedgerKinds::default();
        for (ledger, content) in contents {
            match content {
                LedgerKind::Events(found) => drop(kinds.events.insert(ledger, found)),
                LedgerKind::Schema(namespace, schema) => drop(kinds.schemas.insert(ledger, (namespace, schema))),
                LedgerKind::Cursor(records) => kinds.add_cursor(ledger, records),
                LedgerKind::Locked(namespace) => drop(kinds.locked.insert(ledger, namespace)),
            }
        }
        kinds
    }

    /// The latest record of the cursors that have ever pointed at this ledger, as their compacted ledger or horizon.
    pub fn latest_compaction(&self, ledger: i64) -> Option<Compaction> {
        self.latest_compactions.get(&ledger).copied()
    }

    fn add_cursor(&mut self, ledger: i64, records: Vec<Compaction>) {
        if let Some(&latest) = records.iter().max() {
            for pointed_at in records.iter().flat_map(|record| [record.ledger, record.horizon.ledger]) {
                let known = self.latest_compactions.entry(pointed_at).or_insert(latest);
                *known = latest.max(*known);
            }
        }
        self.cursors.insert(ledger, records);
    }
}

fn classify(store: &Store, ledger: i64) -> Option<LedgerKind> {
    let mut entries = store.entries(ledger).peekable();
    let Some(first) = entries.peek().map(|entry| entry.payload) else {
        let found = classify_events(store.unverified_mac_payloads(ledger), false)?;
        return (!found.only_tombstones).then_some(LedgerKind::Locked(found.namespace));
    };
    match first.first()? {
        0x08 => Some(LedgerKind::Cursor(
            entries.filter_map(|entry| storage::cursor_entry(entry.payload).ok()?.compaction).collect(),
        )),
        0x12 => {
            let schema = storage::schema_entry(first)?;
            Some(LedgerKind::Schema(LogName::from_path(&schema.id)?.namespace, schema))
        }
        _ => classify_events(entries.map(|entry| entry.payload), is_compacted(first)).map(LedgerKind::Events),
    }
}

fn classify_events<'a>(payloads: impl Iterator<Item = &'a [u8]>, compacted: bool) -> Option<EventLedger> {
    let mut found = EventLedger {
        namespace: String::new(),
        compacted,
        hashes: BTreeSet::new(),
        first_event: None,
        only_tombstones: true,
    };
    let mut foreign = 0;
    for entry in payloads.filter_map(pulsar_entry) {
        let plain = std::cell::OnceCell::<Vec<u8>>::new();
        let keep = |bytes| &plain.get_or_init(|| bytes)[..];
        // An entry that cannot be opened says nothing here. Reading the log reports it.
        let _ = entry.for_each_message(keep, |message| match message.key.and_then(Topic::from_key) {
            Some(topic)
                if message.payload.is_empty() || !found.only_tombstones || is_event_of(topic, message.payload) =>
            {
                if found.only_tombstones {
                    topic.namespace.clone_into(&mut found.namespace);
                    found.only_tombstones = message.payload.is_empty();
                }
                found.first_event.get_or_insert(entry.metadata.publish_time as i64);
                found.hashes.insert(names::routing_hash(&String::from_utf8_lossy(message.key.unwrap_or_default())));
            }
            _ => foreign += 1,
        });
        let knows_partition = found.hashes.len() >= ROUTED_KEYS || spacing([&found]) == 1;
        let has_seen_enough = if found.only_tombstones { foreign >= FOREIGN_MESSAGES } else { knows_partition };
        if has_seen_enough {
            break;
        }
    }
    (!found.hashes.is_empty() && (foreign == 0 || !found.only_tombstones)).then_some(found)
}

/// The largest partition count under which each of these ledgers keeps to one partition; 0 if any count would do.
/// The true count divides it, so ledgers that it tells apart never share a key.
pub fn spacing<'a>(ledgers: impl IntoIterator<Item = &'a EventLedger>) -> u32 {
    fn gcd(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let steps =
        |found: &'a EventLedger| found.hashes.iter().zip(found.hashes.iter().skip(1)).map(|(low, high)| high - low);
    ledgers.into_iter().flat_map(steps).fold(0, gcd)
}

impl EventLedger {
    /// The partition that its keys route to, if there are `count`. With 0, each key is taken for a partition of its own.
    pub fn partition(&self, count: u32) -> u32 {
        self.hashes.first().map_or(0, |hash| hash.checked_rem(count).unwrap_or(*hash))
    }
}
