//! Moves Apache Pulsar's topic-level policies between releases and clusters, straight from BookKeeper's files.
//!
//! Each job in [`ops`] takes its `Options`, and gives an `Outcome` that serialises to what `--json` prints. Jobs run on
//! rayon's current thread pool, print nothing, and report to a [`Progress`].
//!
//! ```no_run
#![doc = include_str!("../examples/convert.rs")]
//! ```

mod avro;
mod bookie;
mod bookkeeper;
mod broker;
mod bundle;
mod bytes;
mod changelog;
mod cluster;
mod cpu;
mod encoding;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod layout;
mod limits;
mod metadata;
pub mod ops;
mod output;
mod parallel;
mod pipeline;
mod policy;
mod progress;
mod pulsar;
mod replay_file;
// Shared with the binary, and no part of the API.
#[doc(hidden)]
pub mod shell;
mod source;
mod state;
mod zk;
mod zookeeper;

pub use broker::{Access, Error as ClusterError};
pub use changelog::{DoubtKind, Fate, Gap, GapKind, LedgerAccount, Verdict};
pub use pipeline::Error;
pub use policy::event::Origin;
pub use policy::meaning::FieldDifference;
pub use policy::release::{Release, UnknownRelease};
pub use progress::{Progress, Unit};
pub use replay_file::Mode;
pub use source::{Error as InputError, FileCounts, Inputs, exit_if_input_shrinks};
pub use state::Counts;
