//! Does a cluster hold, and serve, what a replay file says?

use std::path::PathBuf;

use crate::Error;
use crate::broker::Access;
use crate::cluster::served::Questioning;
pub use crate::cluster::verification::{Finding, Namespace, Outcome, Status};
use crate::cluster::{TargetCluster, desired, verification};
use crate::progress::Progress;

/// What to verify, and where.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A replay file.
    pub file: PathBuf,
    /// The cluster's admin URL.
    pub url: String,
    /// How to log in.
    pub access: Access,
    /// Only these namespaces of the file. All if empty.
    pub namespaces: Vec<String>,
    /// Only the topics that match one of these globs. All if empty.
    pub topics: Vec<String>,
    /// Ask the admin API about every topic, in place of a sample. The log is always compared in full.
    pub all: bool,
    /// Leave credentials in the reported values.
    pub show_secrets: bool,
}

impl Options {
    /// Verifies all of `file` against the cluster at `url`.
    pub fn new(file: impl Into<PathBuf>, url: impl Into<String>) -> Self {
        Options { file: file.into(), url: url.into(), ..Options::default() }
    }
}

/// Reads each namespace's log back and compares every field, then asks the admin API.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let file = desired::DesiredFile::open(&options.file, &options.namespaces, &options.topics, progress)?;
    let brokers = TargetCluster::connect(&options.url, &options.access, Some(&file.header.target))?;
    let questioning = Questioning { all: options.all, wait: brokers.cluster.retry_policy().timeout, may_nudge: false };
    verification::compare(&brokers, &file.fold()?, questioning, options.show_secrets, progress)
}
