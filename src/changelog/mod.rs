//! Which entries make up each `__change_events`, in what order, and whether all of them are there.
//!
//! The [`Store`] has the entries that the inputs hold, and the [`Metadata`](crate::metadata::Metadata) what their metadata says should exist.
//! [`resolve`] lays the one over the other, and falls back on the entries' own content where metadata is lacking.

pub mod bookies;
mod ends;
mod from_content;
mod from_listing;
pub mod ledger_kinds;
mod listings;
mod resolve;
mod schemas;
pub mod store;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;

pub use self::resolve::{Request, resolve};
pub use self::schemas::WriterSchemas;
pub use self::store::Store;
pub use self::verdict::{Assessment, Gap, GapKind, Verdict};
use crate::pulsar::Position;

/// One namespace's `__change_events`, as ranges of entries in the store.
#[derive(Debug, Default)]
pub struct Log {
    pub namespace: String,
    /// Each partition's segments, in log order. No order holds between partitions.
    pub partitions: Vec<Vec<Segment>>,
    pub schemas: WriterSchemas,
    pub assessment: Assessment,
    /// Ledgers of this namespace that do not count, or not wholly.
    pub dead: Vec<Segment>,
    /// When the topic was created. An older event belongs to an earlier namespace of the same name.
    pub created: Option<i64>,
    /// The latest publish time that compaction has passed. Events before it may be gone.
    pub compacted_until: Option<i64>,
}

/// The entries of one ledger that count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    pub ledger: i64,
    pub entries: Range<i64>,
    /// For a compacted ledger: only original positions after the first and up to the second count.
    pub compacted: Option<(Position, Position)>,
    pub offloaded: bool,
}

impl Segment {
    fn data(ledger: i64, entries: Range<i64>) -> Self {
        Segment { ledger, entries, compacted: None, offloaded: false }
    }

    fn compacted(ledger: i64, entries: i64) -> Self {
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
    /// Why it is `unproven`.
    pub doubts: Vec<String>,
    /// Why it is `incomplete`.
    pub gaps: Vec<String>,
}
