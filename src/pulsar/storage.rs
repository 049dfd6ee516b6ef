//! The records that say which ledgers make up a topic: managed ledgers, cursors and schemas.
//!
//! `MetaStoreImpl` and `ManagedCursorImpl` write the first two, and `BookkeeperSchemaStorage` the third.

use prost::Message;

use super::proto::storage as proto;
use super::{Error, Position, compression};
use crate::bytes::Reader;

pub const COMPACTION_CURSOR: &str = "__compaction";
pub const COMPACTED_LEDGER_PROPERTY: &str = "CompactedTopicLedger";
const COMPRESSED_NODE: [u8; 2] = [0x47, 0x78];

/// One ledger in a topic's list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedLedger {
    pub id: i64,
    /// Not recorded while the ledger is open.
    pub entries: Option<i64>,
    pub offloaded: bool,
}

/// The compacted ledger, and the last position that it stands for. The two only make sense from one record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Compaction {
    pub ledger: i64,
    pub horizon: Position,
}

/// The `__compaction` cursor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub compaction: Option<Compaction>,
    /// The last position that the cursor has passed, whether or not it names a compacted ledger.
    pub mark: Option<Position>,
    /// While the cursor has a ledger, that ledger's last entry overrules the other two fields.
    pub ledger: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaLocation {
    pub version: i64,
    pub ledger: i64,
    pub sha256: Vec<u8>,
}

/// The one entry of a schema ledger.
#[derive(Debug)]
pub struct StoredSchema {
    /// `tenant/namespace/topic`.
    pub id: String,
    pub version: i64,
    pub text: super::SchemaText,
}

fn decode_node<T: Message + Default>(node: &[u8], what: &'static str) -> Result<T, Error> {
    let mut reader = Reader(node);
    if !reader.skip_prefix(COMPRESSED_NODE) {
        return T::decode(node).map_err(|_| Error::Malformed(what));
    }
    let wrapper =
        reader.sized().and_then(|bytes| proto::CompressedNode::decode(bytes).ok()).ok_or(Error::Malformed(what))?;
    let plain = compression::decompress(wrapper.compression as u64, reader.0, wrapper.uncompressed_size as u64)?;
    T::decode(&plain[..]).map_err(|_| Error::Malformed(what))
}

pub fn managed_ledger_node(node: &[u8]) -> Result<proto::ManagedLedger, Error> {
    decode_node(node, "list of ledgers")
}

pub fn managed_ledger(node: &[u8]) -> Result<Vec<ListedLedger>, Error> {
    let stored = managed_ledger_node(node)?;
    let listed = |ledger: &proto::managed_ledger::Ledger| ListedLedger {
        id: ledger.id,
        entries: ledger.entries.filter(|entries| *entries > 0),
        offloaded: ledger.offload.is_some_and(|offload| offload.complete()),
    };
    Ok(stored.ledgers.iter().map(listed).collect())
}

fn compaction(horizon: Position, properties: &[proto::LongProperty]) -> Option<Compaction> {
    let property = properties.iter().find(|property| property.name == COMPACTED_LEDGER_PROPERTY)?;
    Some(Compaction { ledger: property.value, horizon })
}

pub fn cursor_node(node: &[u8]) -> Result<Cursor, Error> {
    let stored: proto::CursorNode = decode_node(node, "cursor")?;
    let horizon = Position { ledger: stored.mark_ledger(), entry: stored.mark_entry() };
    Ok(Cursor {
        compaction: compaction(horizon, &stored.properties),
        mark: Some(horizon),
        ledger: (stored.cursor_ledger >= 0).then_some(stored.cursor_ledger),
    })
}

pub fn cursor_property_names(node: &[u8]) -> Result<Vec<String>, Error> {
    let stored: proto::CursorNode = decode_node(node, "cursor")?;
    let of_numbers = stored.properties.into_iter().map(|property| property.name);
    Ok(of_numbers.chain(stored.text_properties.into_iter().map(|property| property.name)).collect())
}

/// The cursor as an entry of its ledger records it.
pub fn cursor_entry(payload: &[u8]) -> Result<Cursor, Error> {
    let stored = proto::CursorEntry::decode(payload).map_err(|_| Error::Malformed("cursor position"))?;
    let mark = Position { ledger: stored.mark_ledger, entry: stored.mark_entry };
    Ok(Cursor { compaction: compaction(mark, &stored.properties), mark: Some(mark), ledger: None })
}

/// Leaves out the placeholder that stands before version 0.
fn locations(index: Vec<proto::SchemaIndex>) -> Vec<SchemaLocation> {
    let real = index.into_iter().filter(|item| item.position.ledger >= 0);
    real.map(|item| SchemaLocation { version: item.version, ledger: item.position.ledger, sha256: item.sha256 })
        .collect()
}

pub fn schema_locator(node: &[u8]) -> Result<Vec<SchemaLocation>, Error> {
    Ok(locations(decode_node::<proto::SchemaLocator>(node, "schema locator")?.versions))
}

/// Each version in a schema's locator with the entry that holds it, oldest first.
pub fn schema_entries(node: &[u8]) -> Result<Vec<(i64, Position)>, Error> {
    let index = decode_node::<proto::SchemaLocator>(node, "schema locator")?.versions;
    let place = |item: &proto::SchemaIndex| Position { ledger: item.position.ledger, entry: item.position.entry };
    let mut entries: Vec<_> = index.iter().map(|item| (item.version, place(item))).collect();
    entries.retain(|(_, entry)| entry.ledger >= 0);
    entries.sort();
    Ok(entries)
}

/// `None` for any other payload, and for the version that marks a deletion.
pub fn schema_entry(payload: &[u8]) -> Option<StoredSchema> {
    let stored = proto::SchemaEntry::decode(payload).ok().filter(|stored| !stored.info.deleted)?;
    let earlier = locations(stored.earlier);
    let version = earlier.iter().map(|location| location.version.saturating_add(1)).max().unwrap_or(0);
    Some(StoredSchema { id: stored.info.id, version, text: str::from_utf8(&stored.info.text).ok()?.into() })
}
