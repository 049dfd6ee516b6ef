//! Tells by their content which ledgers hold policy events, their schemas, or a compaction horizon.

use std::collections::{BTreeMap, BTreeSet};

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
    /// Tombstones alone could as well be another topic's.
    only_tombstones: bool,
}

#[derive(Debug, Default)]
pub struct LedgerKinds {
    pub events: BTreeMap<i64, EventLedger>,
    /// With their namespace.
    pub schemas: BTreeMap<i64, (String, StoredSchema)>,
    /// Each cursor ledger's records, oldest first, whichever topic they belong to.
    pub cursors: BTreeMap<i64, Vec<Compaction>>,
    /// Ledgers of policy events under MAC digests that no known password verifies, with their namespace.
    pub locked: BTreeMap<i64, String>,
}

enum Content {
    Events(EventLedger),
    Schema(String, StoredSchema),
    Cursor(Vec<Compaction>),
    Locked(String),
}

fn is_compacted(payload: &[u8]) -> bool {
    matches!(payload, [0, 0, 0, _, 0x08, ..])
}

fn pulsar_entry(payload: &[u8]) -> Option<Entry<'_>> {
    let bytes = if is_compacted(payload) { entry::unwrap_compacted(&mut Reader(payload)).ok()?.1 } else { payload };
    Entry::parse(bytes).ok()
}

/// A quick look that never misses a payload of ours, and rejects nearly all others.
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
                Content::Events(found) => drop(kinds.events.insert(ledger, found)),
                Content::Schema(namespace, schema) => drop(kinds.schemas.insert(ledger, (namespace, schema))),
                Content::Cursor(records) => drop(kinds.cursors.insert(ledger, records)),
                Content::Locked(namespace) => drop(kinds.locked.insert(ledger, namespace)),
            }
        }
        kinds
    }

    /// Every ledger that may belong to a selected namespace. A cursor's ledger does not say whose it is.
    pub fn ledgers(&self, selects: impl Fn(&str) -> bool) -> Vec<i64> {
        let events = self.events.iter().map(|(id, found)| (id, &found.namespace));
        let named = events.chain(self.schemas.iter().map(|(id, (namespace, _))| (id, namespace)));
        named
            .filter(|(_, namespace)| selects(namespace))
            .map(|(id, _)| id)
            .chain(self.cursors.keys())
            .copied()
            .collect()
    }

    /// Leaves out the ledgers of tombstones whose namespace shows no other sign of policies.
    pub fn namespaces(&self) -> impl Iterator<Item = (i64, &str)> {
        self.events
            .iter()
            .filter(|(_, found)| !found.only_tombstones)
            .map(|(id, found)| (*id, found.namespace.as_str()))
    }
}

fn classify(store: &Store, ledger: i64) -> Option<Content> {
    let mut entries = store.entries(ledger).peekable();
    let Some(first) = entries.peek().map(|entry| entry.payload) else {
        let found = classify_events(store.unverified_mac_payloads(ledger), false)?;
        return (!found.only_tombstones).then_some(Content::Locked(found.namespace));
    };
    match first.first()? {
        0x08 => Some(Content::Cursor(entries.filter_map(|entry| storage::cursor_entry(entry.payload).ok()?).collect())),
        0x12 => {
            let schema = storage::schema_entry(first)?;
            Some(Content::Schema(LogName::from_path(&schema.id)?.namespace, schema))
        }
        _ => classify_events(entries.map(|entry| entry.payload), is_compacted(first)).map(Content::Events),
    }
}

fn classify_events<'a>(payloads: impl Iterator<Item = &'a [u8]>, compacted: bool) -> Option<EventLedger> {
    let mut found = EventLedger { namespace: String::new(), compacted, hashes: BTreeSet::new(), only_tombstones: true };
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
                found.hashes.insert(names::routing_hash(&String::from_utf8_lossy(message.key.unwrap_or_default())));
            }
            _ => foreign += 1,
        });
        let settled = found.hashes.len() >= ROUTED_KEYS || spacing([&found]) == 1;
        if if found.only_tombstones { foreign >= FOREIGN_MESSAGES } else { settled } {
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
    pub fn partition(&self, spacing: u32) -> u32 {
        self.hashes.first().map_or(0, |hash| hash.checked_rem(spacing).unwrap_or(*hash))
    }
}
