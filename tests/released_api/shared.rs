//! What several jobs take or give.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{AddAssign, RangeInclusive};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use ledgerlift::ops::{Change, Confidence, Destination, NamespaceReport, Problem, Recovered, Report};
use ledgerlift::{
    Access, Counts, FieldDifference, FileCounts, Gap, GapKind, Inputs, Mode, Origin, Progress, Release, Unit,
    UnknownRelease, Verdict, exit_if_input_shrinks,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Plain;

implements!(Problem: Debug, Clone, PartialEq, Eq, Serialize, Plain);
fields!(Problem { id: &'static str, problem: String, remedy: String });

implements!(Change: Debug, Clone, PartialEq, Serialize, Plain);
variants!(Change {
    Rename { field: String, from: String, count: u64 }, Fill { field: String, value: Value, count: u64 },
    Loss { field: String, topics: Vec<String>, count: u64 },
});

implements!(Destination: Debug, Clone, Default, Plain);
fields!(Destination {
    release: Option<Release>, schema: Option<PathBuf>, defaults: Vec<(String, String)>,
    namespace_map: Vec<(String, String)>, cluster_map: Vec<(String, String)>, allow_loss: bool,
});

implements!(Confidence: Debug, Clone, Copy, PartialEq, Eq, Serialize, Plain);
variants!(Confidence { Certain, Possible });

implements!(Recovered: Debug, Clone, Serialize, Plain);
fields!(Recovered { topic: String, global: bool, source: Origin, confidence: Confidence });

implements!(NamespaceReport: Debug, Clone, Serialize, Plain);
fields!(NamespaceReport {
    namespace: String, verdict: Verdict, counts: Counts, topics: u64, partitions: usize, ledgers: Vec<i64>,
    writers: Vec<String>, history_whole_since: Option<i64>, gaps: Vec<Gap>, doubts: Vec<String>, notes: Vec<String>,
    recovered: Vec<Recovered>, dropped_topics: Vec<String>,
});

implements!(Report: Debug, Clone, Serialize, Plain);
fields!(Report {
    verdict: Verdict, namespaces: Vec<NamespaceReport>, totals: Counts, files: FileCounts, notes: Vec<String>,
});

implements!(Access: Clone, Default, Debug, Plain);
fields!(Access {
    token_file: Option<PathBuf>, token: Option<String>, tls_ca: Option<PathBuf>, tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>, client_conf: Option<PathBuf>, broker_url: Option<String>, timeout: Option<Duration>,
    interrupt: Option<Arc<AtomicBool>>,
});

implements!(Gap: Debug, Clone, PartialEq, Eq, Serialize, Display, Plain);
fields!(Gap {
    kind: GapKind, ledger: Option<i64>, entries: Vec<RangeInclusive<i64>>, reason: String, topics_in_doubt_count: usize,
    topics_in_doubt: Vec<String>,
});

implements!(GapKind: Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Plain);
variants!(GapKind { Missing, Offloaded, Damaged, Conflict, Undecodable });

implements!(Verdict: Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, DeserializeOwned, Display, Plain);
variants!(Verdict { Complete, Unproven, Incomplete });
exhaustive!(Verdict { Complete, Unproven, Incomplete });

implements!(Origin: Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, Plain);
fields!(Origin { ledger: i64, entry: i64, batch_index: i32, publish_time: i64 });

implements!(FieldDifference: Debug, Clone, PartialEq, Serialize, Plain);
fields!(FieldDifference { path: String, a: Value, b: Value });

implements! { Release:
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, FromStr<Err = UnknownRelease>, Plain,
}
const _: Release = Release::DEFAULT;

implements!(Unit: Debug, Clone, Copy, PartialEq, Eq, Plain);
variants!(Unit { Bytes, Items, Pages });

implements!(Mode: Debug, Clone, Copy, PartialEq, Eq, Serialize, Plain);
variants!(Mode { State, History });
exhaustive!(Mode { State, History });

implements!(FileCounts: Debug, Clone, Copy, Default, Serialize, Plain);
fields!(FileCounts { read: u64, skipped: u64, passed_over: u64, bytes_scanned: u64 });

implements!(Inputs: Debug, Clone, Default, Plain);
fields!(Inputs {
    paths: Vec<PathBuf>, namespaces: Vec<String>, topics: Vec<String>, schema: Option<PathBuf>,
    ledger_password_file: Option<PathBuf>, as_of: Option<i64>, recover_lost: bool, drop_missing_topics: bool,
    salvage: bool, require_complete: bool, max_read_rate: Option<u64>, access: Access,
});
constructor!(Inputs, new(paths: impl IntoIterator<Item = impl Into<PathBuf>>));

const _: fn() = exit_if_input_shrinks;

implements!(Counts: Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, AddAssign, Plain);
fields!(Counts { events: u64, live: u64, superseded: u64, deleted: u64, ignored: u64 });

/// It is `Sync`, but neither `Send` nor `'static`.
struct Silent<'a>(MutexGuard<'a, ()>);
impl Progress for Silent<'_> {}

struct Listening;
impl Progress for Listening {
    fn begin(&self, _stage: &str, _total: u64, _unit: Unit) {}
    fn advance(&self, _amount: u64) {}
}

implements!((): Progress);
implements!(&dyn Progress: Send, Sync);
