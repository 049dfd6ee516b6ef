//! Which entries make up each `__change_events`, in what order, and whether all of them are there.
//!
//! The [`Store`] has the entries that the inputs hold, and [`Metadata`](crate::metadata::Metadata) says what should
//! exist. [`resolve`] lays the one over the other. A log is `complete` only if its listings can be followed to a proven
//! end, and every ledger of events has a [`Fate`]; `docs/verdicts.md` states the rules.

mod accounting;
pub mod bookies;
pub mod doubt;
mod ends;
pub mod evidence;
mod from_content;
mod from_listing;
pub mod ledger_kinds;
mod log;
mod log_builder;
mod owners;
mod partitions;
mod past;
pub mod policy_nodes;
mod resolve;
mod schemas;
mod skipped;
pub mod store;
mod verdict;

pub use self::accounting::{Fate, LedgerAccount};
pub use self::doubt::{Doubt, DoubtKind};
pub use self::evidence::Evidence;
pub use self::log::{ApiRead, DeadLedger, LiveRead, Log, LogRequest, Segment};
pub use self::owners::Owners;
pub use self::past::KnownPast;
pub use self::resolve::resolve;
pub use self::schemas::WriterSchemas;
pub use self::store::Store;
pub use self::verdict::{Assessment, Gap, GapKind, Verdict};
