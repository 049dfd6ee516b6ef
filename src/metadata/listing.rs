//! The ledgers of one topic or partition.

use crate::pulsar::Position;
use crate::pulsar::admin::Stats;
use crate::pulsar::names::LogName;
use crate::pulsar::storage::{Cursor, ListedLedger};

/// One account of the ledgers of one topic or partition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// Plain stats do not name their topic.
    pub name: Option<LogName>,
    pub partitions: Option<u32>,
    pub ledgers: Vec<ListedLedger>,
    pub last_confirmed: Option<Position>,
    pub cursor: Cursor,
    pub compacted_entries: Option<i64>,
    pub schema_ledgers: Vec<i64>,
    pub created: Option<i64>,
    /// The stats file that it came from, if not from a census.
    pub file: Option<String>,
    pub doubt: Option<String>,
}

impl Listing {
    pub fn from_stats(stats: Stats, file: &str) -> Self {
        let Stats { name, partitions, ledgers, last_confirmed, cursor, compacted_entries, schema_ledgers, .. } = stats;
        let file = Some(file.to_owned());
        Listing {
            name,
            partitions,
            ledgers,
            last_confirmed,
            cursor,
            compacted_entries,
            schema_ledgers,
            file,
            ..Listing::default()
        }
    }

    /// The data ledgers and the compacted one.
    pub fn event_ledgers(&self) -> impl Iterator<Item = i64> {
        self.ledgers.iter().map(|ledger| ledger.id).chain(self.cursor.compaction.map(|compaction| compaction.ledger))
    }

    pub fn all_ledgers(&self) -> impl Iterator<Item = i64> {
        self.event_ledgers().chain(self.cursor.ledger).chain(self.schema_ledgers.iter().copied())
    }
}
