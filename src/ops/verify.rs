//! Does a cluster hold, and serve, the policies of some inputs?

use std::path::PathBuf;

use crate::broker::{Access, if_told};
pub use crate::cluster::peers::Peer;
use crate::cluster::served::Questioning;
pub use crate::cluster::verification::{Finding, Namespace, Outcome, Status};
use crate::cluster::{desired, verification};
use crate::pipeline::{Change, Destination};
use crate::policy::scopes::Scope;
use crate::progress::Progress;
use crate::{Error, Inputs, Verdict};

/// What to verify, and where.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A replay file, or any other input.
    pub file: PathBuf,
    /// Further inputs, and how to read them all. Its `access` is not used.
    pub reading: Inputs,
    /// Fills, mappings, and whether a loss is accepted. The release and the schema are always the cluster's own.
    pub destination: Destination,
    /// The cluster's admin URL.
    pub url: String,
    /// How to log in, there and to a cluster among the inputs.
    pub access: Access,
    /// Only these namespaces of the inputs. All if empty.
    pub namespaces: Vec<String>,
    /// Only the topics that match one of these globs. All if empty.
    pub topics: Vec<String>,
    /// Only the local or only the global policy sets.
    pub scope: Option<Scope>,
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
    let Options { url, access, destination, scope, .. } = options;
    let inputs = desired::inputs(&options.file, &options.reading, &options.namespaces, &options.topics, access, url);
    let request =
        desired::DesiredFrom { inputs: &inputs, destination, scope: *scope, url, access, may_create_log: false };
    let (mut brokers, mut desired) = desired::load(&request, progress)?;
    // A replay file is incomplete only because the user salvaged it.
    if desired.report.verdict == Verdict::Incomplete && desired.replay_headers.is_empty() && !inputs.salvage {
        return Err(Error::Incomplete(desired.report.into()));
    }
    // Without its own name, the cluster is asked as one of its peers, which does no harm.
    if_told(brokers.identify(None))?;
    let fitting = desired.fit_to_admin_api(&brokers)?;

    let questioning = Questioning { all: options.all, wait: brokers.cluster.retry_policy().timeout, may_nudge: false };
    let mut outcome =
        verification::compare(&brokers, &desired.states(), &|_| false, questioning, options.show_secrets, progress)?;
    outcome.warnings = desired.report.warnings;
    outcome.warnings.extend(fitting.problems().map(|unseen| format!("{}. That was not compared", unseen.problem)));
    outcome.losses = desired
        .changes
        .into_iter()
        .chain(fitting.changes())
        .filter(|change| matches!(change, Change::Loss { .. }))
        .collect();
    outcome.matches &= destination.allow_loss || outcome.losses.is_empty();
    Ok(outcome)
}
