//! Publishes a replay file to a cluster: preflight, plan, undo file, events, verification.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Serialize;

use super::verify;
use crate::Error;
use crate::broker::Access;
pub use crate::cluster::replay::plan::Namespace;
use crate::cluster::replay::preflight::{self, Ready};
use crate::cluster::replay::{plan, undo};
use crate::cluster::served::Questioning;
use crate::cluster::{Problem, TargetCluster, desired, verification};
use crate::progress::Progress;

/// Events that a small broker stores and applies in a second. `docs/clusters.md` has the measurements.
const TYPICAL_RATE: u64 = 500;

/// What to replay, and where.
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
    /// Without this, no policy is changed.
    pub execute: bool,
    /// Where the cluster's present state is saved. By default `NAME.undo.avro` beside the file.
    pub undo_file: Option<PathBuf>,
    /// The most events to publish in a second.
    pub rate: Option<NonZeroU32>,
    /// The cluster's name, for a role that may not ask for it.
    pub cluster_name: Option<String>,
    /// Accept a file whose inputs were not proven whole.
    pub allow_unproven: bool,
    /// Accept a file that was salvaged from incomplete inputs, or is unproven.
    pub allow_incomplete: bool,
}

impl Options {
    /// A dry run of all of `file` against the cluster at `url`.
    pub fn new(file: impl Into<PathBuf>, url: impl Into<String>) -> Self {
        Options { file: file.into(), url: url.into(), ..Options::default() }
    }
}

/// What was planned, and what was done.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The release that the cluster runs.
    pub release: String,
    /// Whether the plan was carried out.
    pub executed: bool,
    /// What preflight found. With any, nothing was changed.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// The plan, for each namespace that passed preflight.
    pub namespaces: Vec<Namespace>,
    /// Roughly how long it takes until the brokers serve the events.
    pub estimated_seconds: u64,
    /// Replaying this file gives the cluster its earlier policies back.
    #[serde(serialize_with = "lossy_path")]
    pub undo_file: PathBuf,
    /// Whether an earlier run had already saved it.
    pub undo_file_kept: bool,
    /// How the cluster compared with the file afterwards.
    pub verification: Option<verify::Outcome>,
}

/// Checks and plans, and with `execute` saves an undo file, publishes what differs, and verifies. After any
/// interruption, the same options finish the job.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let file = desired::DesiredFile::open(&options.file, &options.namespaces, &options.topics, progress)?;
    let desired = file.fold()?;
    let mut brokers = TargetCluster::connect(&options.url, &options.access, Some(&file.header.target))?;
    let mut outcome = Outcome {
        release: brokers.cluster.version().to_owned(),
        undo_file: options.undo_file.clone().unwrap_or_else(|| options.file.with_extension("undo.avro")),
        warnings: Vec::from_iter(brokers.loss_warning()),
        ..Outcome::default()
    };
    let request = preflight::Request {
        file: &options.file,
        cluster_name: options.cluster_name.as_deref(),
        allow_unproven: options.allow_unproven,
        allow_incomplete: options.allow_incomplete,
    };
    let (ready, objections) = preflight::run(&request, &file.header, &desired, &mut brokers, progress)?;
    outcome.problems.extend(objections.problems);
    outcome.warnings.extend(objections.warnings);

    let mut plans = Vec::new();
    for Ready { desired, cluster_log, logs } in &ready {
        let (plan, counts) = plan::for_namespace(&brokers, desired, cluster_log.fold(), logs, &mut outcome.problems)?;
        plans.push(plan);
        outcome.namespaces.push(counts);
    }
    let events: usize = plans.iter().map(|plan| plan.updates.len()).sum();
    let rate = options.rate.map_or(TYPICAL_RATE, |rate| TYPICAL_RATE.min(rate.get().into()));
    outcome.estimated_seconds = (events as u64).div_ceil(rate);
    match undo::is_saved(&brokers, &outcome.undo_file, &options.file, &plans) {
        Ok(saved) => outcome.undo_file_kept = saved,
        Err(problem) => outcome.problems.push(problem),
    }
    if !options.execute || !outcome.problems.is_empty() {
        return Ok(outcome);
    }

    if !outcome.undo_file_kept {
        undo::save(&brokers, &outcome.undo_file, &plans)?;
    }
    let unfinished = |source: Error| Error::Unfinished { source: source.into(), saved: outcome.undo_file.clone() };
    plan::publish(&brokers, &plans, options.rate, progress).map_err(unfinished)?;
    let questioning =
        Questioning { all: false, wait: brokers.cluster.retry_policy().timeout, may_nudge: true }.after(events);
    let verification = verification::compare(&brokers, &desired, questioning, false, progress).map_err(unfinished)?;
    outcome.namespaces.iter_mut().for_each(|counts| counts.published = counts.create + counts.overwrite);
    Ok(Outcome { executed: true, verification: Some(verification), ..outcome })
}

/// JSON has no way to hold a path that is not UTF-8.
fn lossy_path<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
