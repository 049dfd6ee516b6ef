//! Which ledgers make up one log.

use crate::pulsar::Position;
use crate::pulsar::storage::{Cursor, ListedLedger};

/// One source's list of the ledgers of one `__change_events`, or of one partition of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// The data ledgers, oldest first.
    pub ledgers: Vec<ListedLedger>,
    /// The log's last entry, which only a running broker knows.
    pub last_confirmed: Option<Position>,
    pub cursor: Cursor,
    /// The length of the compacted ledger that `cursor` names, if a broker told it.
    pub compacted_entries: Option<i64>,
    pub schema_ledgers: Vec<i64>,
    /// When the log was created, in milliseconds since 1970.
    pub created: Option<i64>,
}

impl Listing {
    pub fn first_ledger(&self) -> Option<i64> {
        self.ledgers.first().map(|ledger| ledger.id)
    }

    pub fn last_ledger(&self) -> Option<i64> {
        self.ledgers.last().map(|ledger| ledger.id)
    }

    /// The data ledgers and the compacted one.
    pub fn event_ledgers(&self) -> impl Iterator<Item = i64> {
        self.ledgers.iter().map(|ledger| ledger.id).chain(self.cursor.compaction.map(|compaction| compaction.ledger))
    }

    pub fn all_ledgers(&self) -> impl Iterator<Item = i64> {
        self.event_ledgers().chain(self.cursor.ledger).chain(self.schema_ledgers.iter().copied())
    }
}
