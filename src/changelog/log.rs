//! A namespace's log, once it is known which entries make it up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Assessment, Fate, KnownPast, WriterSchemas};
use crate::pulsar::Position;

/// Which logs are wanted, and for what.
pub struct LogRequest<'a> {
    pub selects: &'a (dyn Fn(&str) -> bool + Sync),
    /// The time whose state is asked for, in milliseconds since 1970.
    pub as_of: Option<i64>,
    /// Whether the caller goes on to recover the policies in dead ledgers.
    pub recovers: bool,
}

/// One namespace's `__change_events`, as ranges of entries in the store.
#[derive(Debug, Default)]
pub struct Log {
    pub namespace: String,
    /// Each partition's segments, in log order. No order holds between partitions.
    pub partitions: Vec<Vec<Segment>>,
    pub schemas: WriterSchemas,
    pub assessment: Assessment,
    /// By id.
    pub dead: Vec<DeadLedger>,
    /// When the log was created, in milliseconds since 1970. An older event is of an earlier log of the same name.
    pub created: Option<i64>,
    /// When the namespace was. An older event is of an earlier namespace of the same name.
    pub namespace_created: Option<i64>,
    pub history: KnownPast,
    /// The latest original position in any of its compacted ledgers.
    pub last_compacted: Option<Position>,
    /// The data ledgers that any of its listings has, before the horizon too.
    pub listed_ledgers: BTreeSet<i64>,
    /// The ledgers that a broker skipped, and that count because the caller recovers. By id.
    pub reinstated_ledgers: Vec<i64>,
    /// The ledgers that it needs, and that BookKeeper no longer has.
    pub lost_ledgers: Vec<i64>,
    /// Whether the metadata's list of the namespace's topics is older than the log or the bookies' files.
    pub topic_list_is_stale: bool,
}

/// A ledger of the namespace's events that does not count, or not wholly.
#[derive(Debug)]
pub struct DeadLedger {
    /// All of its entries.
    pub segment: Segment,
    pub fate: Fate,
}

/// The entries of one ledger that count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    pub ledger: i64,
    pub entries: Range<i64>,
    /// For a compacted ledger: only original positions after the first and up to the second count.
    pub compacted: Option<(Position, Position)>,
    /// Whether it was copied to object storage, after which the bookies may drop it.
    pub offloaded: bool,
}

impl Segment {
    pub(super) fn data(ledger: i64, entries: Range<i64>) -> Self {
        Segment { ledger, entries, compacted: None, offloaded: false }
    }

    pub(super) fn compacted(ledger: i64, entries: i64) -> Self {
        Segment { compacted: Some((Position::START, Position::END)), ..Segment::data(ledger, 0..entries) }
    }
}

/// One namespace's `__change_events`, as a live broker delivered it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LiveRead {
    pub namespace: String,
    /// The text of each schema version.
    pub schemas: BTreeMap<i64, String>,
    /// Per partition, its entries in order, each framed by `wrap_compacted`.
    pub partitions: Vec<Vec<u8>>,
    /// Per partition, its compaction horizon: [`Position::START`] if it was never compacted. Empty if they are unknown.
    pub horizons: Vec<Position>,
    /// Why it is `incomplete`.
    pub gaps: Vec<String>,
}

/// The policies of a namespace that keeps them in no log, as the admin API showed them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ApiRead {
    pub namespace: String,
    /// Each set's topic, whether it is global, and its policies as a JSON object.
    pub sets: Vec<(String, bool, String)>,
    /// The brokers' `topicPoliciesServiceClassName`, if it is none of Pulsar's own.
    pub unknown_service: Option<String>,
    /// Why it is `incomplete`.
    pub gaps: Vec<String>,
}
