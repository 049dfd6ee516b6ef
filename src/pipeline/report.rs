//! What was read, and how far it can be trusted.

use serde::Serialize;

use crate::changelog::{DoubtKind, Gap, LedgerAccount, Verdict};
use crate::metadata::Provenance;
use crate::policy::event::Origin;
use crate::source::{Backend, FileCounts};
use crate::state::Counts;

/// What was read, and how far it can be trusted.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The worst of the namespaces'.
    pub verdict: Verdict,
    /// What the verdict speaks for.
    pub covers: Coverage,
    /// The kinds of all the namespaces' doubts, each once.
    pub doubt_kinds: Vec<DoubtKind>,
    /// Sorted by name.
    pub namespaces: Vec<NamespaceReport>,
    /// The sums over all namespaces.
    pub totals: Counts,
    /// What became of each ledger of events that was looked into, by id. Those that the metadata shows deleted are
    /// passed over by their ids, unless [`Inputs::all_ledgers`](crate::Inputs::all_ledgers) is set.
    pub ledger_accounts: Vec<LedgerAccount>,
    /// Which cluster the inputs came from, and when.
    pub provenance: Vec<Provenance>,
    /// How many files there were.
    pub files: FileCounts,
    /// About options that could not be honoured. They have no bearing on the verdict.
    pub warnings: Vec<String>,
    /// Damage that did no harm, and the like.
    pub notes: Vec<String>,
}

/// The extent of a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Coverage {
    /// Something proves that no other namespace of the cluster has topic policies.
    Cluster,
    /// Only the namespaces in the report. The cluster may have others.
    Namespaces,
}

/// What was read of one namespace.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NamespaceReport {
    /// `tenant/namespace`.
    pub namespace: String,
    /// Whether all of its events are there.
    pub verdict: Verdict,
    /// Where its cluster keeps its policies. A replay file and JSON Lines do not say.
    pub backend: Option<Backend>,
    /// What became of its events.
    #[serde(flatten)]
    pub counts: Counts,
    /// Live policy sets. A topic with a local and a global one counts twice.
    pub topics: u64,
    /// How many partitions were read; 1 for a topic without partitions.
    pub partitions: usize,
    /// The ledgers that count, partition by partition in log order.
    pub ledgers: Vec<i64>,
    /// The releases whose schemas its events have.
    pub writers: Vec<String>,
    /// In milliseconds since 1970. Before it, events may have been compacted away.
    pub history_whole_since: Option<i64>,
    /// Whether the state at any time from then on can be told. A replay file has no past, and nor has a log that
    /// compaction has passed up to an unknown time.
    pub has_past: bool,
    /// Why it is `incomplete`.
    pub gaps: Vec<Gap>,
    /// Why it is `unproven`, and how to get proof.
    pub doubts: Vec<String>,
    /// The kind of each of `doubts`, in their order.
    pub doubt_kinds: Vec<DoubtKind>,
    /// Remarks that have no bearing on the verdict.
    pub notes: Vec<String>,
    /// What `recover_lost` brought back.
    pub recovered: Vec<Recovered>,
    /// What `drop_missing_topics` left out.
    pub dropped_topics: Vec<String>,
}

/// How sure it is that a policy was lost, and not deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Confidence {
    /// Only releases that never delete policies wrote to this namespace, or every later event is there to see.
    Certain,
    /// It may have been deleted, by an event that is itself gone.
    Possible,
}

/// A policy set that was brought back from a dead ledger.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Recovered {
    /// The topic's full name.
    pub topic: String,
    /// Whether it is the topic's global policy set.
    pub global: bool,
    /// Its last event that still exists.
    pub source: Origin,
    /// How sure it is that nobody deleted it.
    pub confidence: Confidence,
}
