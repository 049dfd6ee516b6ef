//! The ways in which a namespace can be broken, and what each one costs.

use serde::Serialize;

use crate::broker::LedgerRole;
use crate::pulsar::names::LogName;

/// One thing that is wrong with a namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ailment {
    /// Its kind.
    pub id: AilmentKind,
    /// What was seen.
    pub detail: String,
    /// The ledger that it is in, if it is in one and that is known.
    pub ledger: Option<i64>,
    /// What that ledger is to the log.
    pub role: Option<LedgerRole>,
    /// What happens while it lasts.
    pub at_stake: &'static str,
    /// The partition that it is in, if it is in one.
    #[serde(skip)]
    pub(crate) log: Option<LogName>,
}

/// The ways in which a namespace can be broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AilmentKind {
    /// The brokers' own schema is refused by the one that is stored.
    SchemaRefused,
    /// The log has events that the brokers cannot decode.
    Undecodable,
    /// Policies have a null that makes the brokers throw.
    FatalNulls,
    /// The brokers deliver only part of the log.
    ShortRead,
    /// The inputs have policies that the log has lost.
    Lost,
    /// The log is sound, but the brokers serve something else, or nothing.
    NotServed,
    /// A ledger of the log is listed, and the brokers cannot open it.
    LostLedger,
    /// A ledger of the log exists, and the brokers cannot read it.
    UnreadableLedger,
    /// Events name a schema version that is gone, or that is now another schema's.
    SchemasDeleted,
    /// A partition takes no more events.
    Terminated,
    /// The log has a message that is no policy event.
    ForeignMessage,
    /// Policies are in a topic that the log's partition metadata leaves out.
    StrayLog,
    /// The inputs have later events than the log, which has dropped their ledger.
    SkippedLedger,
    /// Loading the log would pass the brokers' time limit, and compaction would shorten it.
    Backlog,
    /// Compaction fails, or does not move.
    CompactionStalled,
    /// A broker's reader has stopped before the end of the log.
    ReaderStalled,
    /// An earlier run stopped in the middle of a cure.
    Unfinished,
    /// Something failed, and the cause is not known.
    Unknown,
    /// Policies are in entries past the brokers' `maxMessageSize`, which their readers discard.
    TooLarge,
}

impl AilmentKind {
    fn at_stake(self) -> &'static str {
        use AilmentKind::*;
        match self {
            SchemaRefused => "policies are not served, or cannot be changed",
            Undecodable | ForeignMessage => {
                "a broker that reads the log from its start stops there, and serves no policy"
            }
            FatalNulls => "requests on those topics fail",
            ShortRead => "a policy that only those entries hold is not in force, and the next compaction drops it",
            Lost | StrayLog => "those topics run on the namespace's retention and TTL, and can lose messages",
            NotServed | ReaderStalled => "topics run on other policies than were set, or do not load",
            LostLedger | UnreadableLedger => {
                "once the namespace is loaded again, its topics lose their policies or do not load"
            }
            SchemasDeleted => {
                "brokers serve from memory; after a restart they can misread the log, and topics do not load"
            }
            Terminated => "policies cannot be changed, and once the namespace is loaded again none is served",
            TooLarge => "once the namespace is loaded again, those policies are not in force, or no topic loads",
            SkippedLedger => "those topics run on older policies than were set",
            Backlog => "topics time out as they load, whenever the namespace moves or a broker restarts",
            CompactionStalled => "the log grows until loading it passes the brokers' time limit",
            Unfinished => "policies may be missing, and the namespace keeps every message until the cure is finished",
            Unknown => "it is not known whether its policies are in force",
        }
    }
}

impl Ailment {
    pub(crate) const RAISE_MESSAGE_LIMIT: &str = "raise maxMessageSize on the brokers to that size, and restart them";

    pub(crate) fn new(id: AilmentKind, detail: impl Into<String>) -> Self {
        Ailment { id, detail: detail.into(), ledger: None, role: None, at_stake: id.at_stake(), log: None }
    }

    pub(crate) fn unknown(cause: impl std::fmt::Display) -> Self {
        Ailment::new(AilmentKind::Unknown, format!("the cause is unknown: {cause}"))
    }

    /// What the operator must do, for an ailment that `repair` knows and cannot cure.
    pub(crate) fn manual_remedy(&self) -> Option<&'static str> {
        (self.id == AilmentKind::TooLarge).then_some(Ailment::RAISE_MESSAGE_LIMIT)
    }

    pub(crate) fn in_ledger(self, role: LedgerRole, ledger: Option<i64>) -> Self {
        Ailment { role: Some(role), ledger, ..self }
    }

    pub(crate) fn in_log(self, log: &LogName) -> Self {
        Ailment { log: Some(log.clone()), ..self }
    }
}
