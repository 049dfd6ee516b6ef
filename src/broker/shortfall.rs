//! Entries that a broker's books list, and that it did not deliver.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::pulsar::Position;
use crate::pulsar::names::LogName;

/// What a ledger is to a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LedgerRole {
    /// It holds events as they were published.
    Data,
    /// It holds each topic's last event up to the compaction horizon.
    Compacted,
    /// It holds one version of the log's schema.
    Schema,
}

impl fmt::Display for LedgerRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            LedgerRole::Data => "data",
            LedgerRole::Compacted => "compacted",
            LedgerRole::Schema => "schema",
        })
    }
}

/// The entries of one ledger that did not all come.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shortfall {
    pub log: LogName,
    pub role: LedgerRole,
    pub ledger: i64,
    /// None of the entries is later than this.
    pub through: Position,
    pub delivered: i64,
    /// How many there are, if that is known.
    pub held: Option<i64>,
    pub cause: ShortfallCause,
}

/// What was seen in place of the entries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ShortfallCause {
    /// The broker cannot open the ledger.
    Lost,
    /// The broker fell silent for that long, and the admin API did not show the entry either: with its answer, if it gave one.
    Unreadable { waited: Duration, reason: Option<String> },
    /// The broker fell silent for that long, although it can read the entry.
    TimedOut(Duration),
    /// The broker went on past them.
    Skipped,
    /// The broker went on past them, and its release is known for that.
    Hidden,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortfall { log, role, ledger, delivered, .. } = self;
        let held = self.held.map_or(String::new(), |held| format!(" {held}"));
        let count = format!("the broker delivered {delivered} of the{held} {role} entries in ledger {ledger} of {log}");
        let silence = |waited: &Duration| format!("{count}, and timed out: nothing came for {waited:?} (--timeout)");
        match &self.cause {
            ShortfallCause::Lost => {
                write!(f, "{role} ledger {ledger} of {log} is lost: it is listed, and the broker cannot open it")
            }
            ShortfallCause::Unreadable { waited, reason: None } => f.write_str(&silence(waited)),
            ShortfallCause::Unreadable { waited, reason: Some(reason) } => {
                write!(f, "{}. Asked for the next one, it answered: {reason}", silence(waited))
            }
            ShortfallCause::TimedOut(waited) => {
                write!(f, "{}. It can read the next one, so look for a dispatch rate or an overload", silence(waited))
            }
            ShortfallCause::Skipped => write!(f, "{count}, and passed over the others"),
            ShortfallCause::Hidden => {
                write!(
                    f,
                    "{count}. Brokers of this release hide compacted policies, and drop them at the next compaction"
                )
            }
        }
    }
}
