//! What a ledger's own metadata says that it is for. Pulsar's `LedgerMetadataUtils` writes these tags.

use std::collections::BTreeMap;

use prost::Message;

use super::Listing;
use crate::bookkeeper::ledger::Ledger;
use crate::pulsar::names::LogName;
use crate::pulsar::storage::{COMPACTION_CURSOR, Compaction, ListedLedger};
use crate::pulsar::{Position, proto};

/// Starts the key of each tag that ties a ledger to a topic.
pub(super) const PREFIX: &str = "pulsar/";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Data,
    Compacted,
    /// Holds the positions of the `__compaction` cursor.
    Cursor,
    Schema,
}

/// A ledger whose tags tie it to one namespace's log.
#[derive(Debug, Clone, Copy)]
pub struct Tagged<'a> {
    pub id: i64,
    pub partition: Option<u32>,
    pub role: Role,
    pub ledger: &'a Ledger,
}

/// Whether the tags tie the ledger to any topic.
pub fn has_owner(ledger: &Ledger) -> bool {
    ledger.tags.keys().any(|key| key.starts_with(PREFIX))
}

/// `None` for a ledger of any other topic, and for one without tags.
pub fn owner(ledger: &Ledger) -> Option<(LogName, Role)> {
    if let Some(topic) = ledger.tag("pulsar/compactedTopic") {
        return LogName::from_topic(topic).zip(Some(Role::Compacted));
    }
    if let Some(id) = ledger.tag("pulsar/schemaId") {
        return LogName::from_path(id).zip(Some(Role::Schema));
    }
    let role = match ledger.tag("pulsar/cursor") {
        None => Role::Data,
        Some(COMPACTION_CURSOR) => Role::Cursor,
        Some(_) => return None,
    };
    LogName::from_managed_ledger(ledger.tag("pulsar/managed-ledger")?).zip(Some(role))
}

/// The latest compaction among these ledgers of one partition that wrote its ledger to the end.
///
/// Its horizon is the last entry that it kept, which can be before the true one, as tombstones are not kept. Reading
/// on from there gives the same state, since the listed ledgers have no hole and go on to the log's end.
pub fn latest_compaction<'a>(tagged: impl Iterator<Item = Tagged<'a>>) -> Option<Compaction> {
    let closed = tagged.filter(|tagged| tagged.role == Role::Compacted && tagged.ledger.last_entry.is_some());
    let latest = closed.max_by_key(|tagged| tagged.id)?;
    let last_kept =
        latest.ledger.tags.get("pulsar/compactedTo").and_then(|id| proto::message::Id::decode(&id[..]).ok());
    let horizon = last_kept.map_or(Position::START, |id| Position { ledger: id.ledger, entry: id.entry });
    Some(Compaction { ledger: latest.id, horizon })
}

/// The listing of each partition that has a data ledger among `tagged`, which are in the order of their ids. A log
/// always has one, while its compacted and cursor ledgers can outlive it.
pub(super) fn listings(tagged: &[Tagged<'_>]) -> BTreeMap<Option<u32>, Listing> {
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    tagged.iter().for_each(|tagged| by_partition.entry(tagged.partition).or_default().push(*tagged));
    let listing = |(partition, own): (Option<u32>, Vec<Tagged<'_>>)| {
        let ids = |role| own.iter().filter(move |tagged| tagged.role == role).map(|tagged| tagged.id);
        let ledgers = ids(Role::Data).map(|id| ListedLedger { id, entries: None, offloaded: false }).collect();
        let mut listing = Listing { ledgers, ..Listing::default() };
        listing.cursor.ledger = ids(Role::Cursor).max();
        listing.cursor.compaction = latest_compaction(own.iter().copied());
        (partition, listing)
    };
    by_partition.into_iter().map(listing).filter(|(_, listing)| !listing.ledgers.is_empty()).collect()
}
