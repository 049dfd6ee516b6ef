//! Publishes the policies of any inputs to a cluster: preflight, plan, undo file, events, verification.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::verify;
use crate::broker::Access;
use crate::cluster::desired::{self, Desired};
use crate::cluster::guards::Accepted;
use crate::cluster::replay::plan::Choices;
pub use crate::cluster::replay::plan::{Namespace, PlannedAction, PlannedChange};
use crate::cluster::replay::preflight::{self, Checked};
use crate::cluster::replay::undo::{self, UndoFile};
use crate::cluster::replay::writing;
use crate::cluster::served::Questioning;
use crate::cluster::{Problem, TargetCluster, applying, verification};
use crate::pipeline::{Change, Destination, Report, Selection};
use crate::policy::event::Event;
use crate::policy::scopes::Scope;
use crate::progress::Progress;
use crate::replay_file::SavedFrom;
use crate::source::Dataset;
use crate::{Error, Inputs};

/// Events that a small broker stores and applies in a second. `docs/clusters.md` has the measurements.
const TYPICAL_RATE: u64 = 500;
/// For inputs that no file can lie beside: a cluster, standard input, or a bookie's directory.
const DEFAULT_UNDO_FILE: &str = "ledgerlift-replay.undo.avro";

/// What to replay, and where.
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
    /// Also clear the selected policy sets that only the cluster has, in the namespaces of the inputs.
    pub prune: bool,
    /// List each topic and field that changes.
    pub show_changes: bool,
    /// Leave credentials in the reported values.
    pub show_secrets: bool,
    /// Without this, nothing is stored.
    pub execute: bool,
    /// Where the policies that change are saved first. By default `NAME.undo.avro` beside `file`, or
    /// `ledgerlift-replay.undo.avro` if that is not a regular file.
    pub undo_file: Option<PathBuf>,
    /// The most events to publish in a second.
    pub rate: Option<NonZeroU32>,
    /// The cluster's name, for a role that may not ask for it.
    pub cluster_name: Option<String>,
    /// Accept inputs that are not proven whole.
    pub allow_unproven: bool,
    /// Accept inputs that are incomplete or unproven.
    pub allow_incomplete: bool,
    /// Accept values that the admin API would refuse.
    pub allow_invalid: bool,
    /// Change global policies although a cluster that they reach cannot be asked what they would do there.
    pub allow_unchecked_peers: bool,
}

impl Options {
    /// A dry run of all of `file` against the cluster at `url`.
    pub fn new(file: impl Into<PathBuf>, url: impl Into<String>) -> Self {
        Options { file: file.into(), url: url.into(), ..Options::default() }
    }

    pub(super) fn undo_path(&self) -> PathBuf {
        let beside = self.file.is_file().then(|| self.file.with_extension("undo.avro"));
        self.undo_file.clone().or(beside).unwrap_or_else(|| DEFAULT_UNDO_FILE.into())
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
    /// What preflight found. With any, no policy was changed.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// What was read.
    pub inputs: Option<Report>,
    /// Each rename, fill and loss of converting that for the cluster.
    pub conversion: Vec<Change>,
    /// The plan, for each namespace whose log could be read.
    pub namespaces: Vec<Namespace>,
    /// Roughly how long it takes until the brokers serve the events.
    pub estimated_seconds: u64,
    /// Replaying this file gives the cluster its earlier policies back.
    #[serde(serialize_with = "lossy_path")]
    pub undo_file: PathBuf,
    /// Whether an earlier run of the same replay had already saved it.
    pub undo_file_kept: bool,
    /// The name under which another run's undo file is kept, if one had to make way.
    pub older_undo_file: Option<String>,
    /// The command that replays the undo file, for a shell.
    pub undo_command: String,
    /// How the cluster compared with the inputs afterwards.
    pub verification: Option<verify::Outcome>,
}

/// Checks and plans, and with `execute` saves an undo file, publishes what differs, and verifies. After any
/// interruption, the same options finish the job.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let Options { url, access, destination, scope, .. } = options;
    let inputs = desired::inputs(&options.file, &options.reading, &options.namespaces, &options.topics, access, url);
    if options.prune && !inputs.topics.is_empty() && !destination.namespace_map.is_empty() {
        let why = "--topic would select by the old names, and prune by the new ones";
        return Err(Error::Usage(format!("--prune, --topic and --map-namespace do not go together: {why}")));
    }
    let request = desired::DesiredFrom {
        inputs: &inputs,
        destination,
        scope: *scope,
        url,
        access,
        may_create_log: options.execute,
    };
    let loaded = desired::load(&request, progress)?;
    let mut replay = Replay::check(options, &inputs, loaded, false, progress)?;
    if options.execute && replay.checked.objections.problems.is_empty() {
        replay.checked.objections.problems = writing::open_logs(&replay.brokers, &mut replay.checked)?;
    }
    let (mut outcome, undo) = replay.plan()?;
    let Some(undo) = undo.filter(|_| options.execute && outcome.problems.is_empty()) else { return Ok(outcome) };
    replay.publish(undo, &mut outcome, progress)?;
    outcome.verification = Some(replay.verify(progress).map_err(|error| replay.unfinished(error))?);
    Ok(outcome)
}

/// A replay that has been checked. A move takes the same steps, with its own between them.
pub(super) struct Replay<'a> {
    options: &'a Options,
    inputs: &'a Inputs,
    pub brokers: TargetCluster,
    pub desired: Desired,
    pub checked: Checked,
}

impl<'a> Replay<'a> {
    /// With `keeps_differing`, the sets that the cluster has with other values are only listed.
    pub fn check(
        options: &'a Options,
        inputs: &'a Inputs,
        (mut brokers, mut desired): (TargetCluster, Desired),
        keeps_differing: bool,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let (nothing, by_name) = (Dataset::default(), Inputs { topics: inputs.topics.clone(), ..Inputs::default() });
        let selection = Selection::new(&nothing, &by_name);
        let is_selected =
            |event: &Event<'_>| options.scope.is_none_or(|scope| scope.includes(event)) && selection.includes(event);
        let request = preflight::PreflightOptions {
            cluster_name: options.cluster_name.as_deref(),
            choices: Choices {
                prune: options.prune.then_some(&is_selected),
                keeps_differing,
                list_changes: options.show_changes,
                show_secrets: options.show_secrets,
            },
            accepted: Accepted { invalid: options.allow_invalid, unchecked_peers: options.allow_unchecked_peers },
            allow_unproven: options.allow_unproven,
            allow_incomplete: options.allow_incomplete || inputs.salvage,
            allow_loss: options.destination.allow_loss,
        };
        let fitting = desired.fit_to_admin_api(&brokers)?;
        let mut checked = preflight::run(&request, &desired, &mut brokers, progress)?;
        checked.objections.problems.extend(fitting.problems().filter(|_| !request.allow_loss));
        desired.changes.extend(fitting.changes());
        Ok(Replay { options, inputs, brokers, desired, checked })
    }

    /// The plan, and what is to become of the undo file, unless that is one of the plan's problems. Changes nothing.
    pub fn plan(&self) -> Result<(Outcome, Option<(UndoFile, SavedFrom)>), Error> {
        let Replay { options, inputs, brokers, desired, checked } = self;
        let (path, mut outcome) = (options.undo_path(), planned(options, brokers, desired, checked));
        let pruned = options.prune.then_some((options.scope, &inputs.topics));
        let now = SavedFrom {
            replay: Some(undo::fingerprint(desired, &format!("{pruned:?}"))),
            log_created: brokers.log_creation_time(checked.logs.values().flatten().next())?,
            ..brokers.saved_from()
        };
        let undo = match UndoFile::examine(&path, &inputs.paths, brokers.encoder(), &now, &checked.plans) {
            Ok(undo) => undo,
            Err(problem) => {
                outcome.problems.push(problem);
                return Ok((outcome, None));
            }
        };
        outcome.undo_file_kept = undo.is_kept();
        outcome.older_undo_file = undo.older.as_ref().map(|older| older.display().to_string());
        if let Some(older) =
            outcome.older_undo_file.as_ref().filter(|_| undo.displaces_unfinished && outcome.problems.is_empty())
        {
            let path = path.display();
            outcome.warnings.push(format!(
                "{path} belongs to another replay, which was not finished. Executing this one moves it to {older}"
            ));
        }
        Ok((outcome, Some((undo, now))))
    }

    /// Saves the undo file and publishes. The logs must be open, and the other arguments come from [`Replay::plan`].
    pub fn publish(
        &mut self,
        (undo, now): (UndoFile, SavedFrom),
        outcome: &mut Outcome,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        undo.begin(self.brokers.encoder(), &now)?;
        let refusals = writing::publish(&self.brokers, &self.checked, self.options.rate, progress)
            .and_then(|refusals| undo.finish(&self.inputs.paths).map(|()| refusals))
            .map_err(|error| self.unfinished(error))?;
        outcome.warnings.extend(refusals.iter().map(ToString::to_string));
        for (plan, counts) in self.checked.plans.iter().zip(&mut outcome.namespaces) {
            counts.published = plan.updates.len() as u64;
            self.desired.add(&counts.namespace, &plan.pruning);
        }
        outcome.executed = true;
        Ok(())
    }

    /// How long, and how, the brokers are asked about what this replay publishes.
    pub fn questioning(&self) -> Questioning {
        let wait = self.brokers.cluster.retry_policy().timeout;
        Questioning { all: false, wait, may_nudge: self.options.execute }.after(self.checked.events())
    }

    pub fn verify(&self, progress: &dyn Progress) -> Result<verify::Outcome, Error> {
        let states = self.desired.states();
        let Checked { plans, logs, .. } = &self.checked;
        let written = plans.iter().filter(|plan| self.options.execute && plan.needs_a_log());
        let long = written.filter(|plan| applying::takes_long(plan.updates.len()));
        let long: BTreeSet<_> = long.map(|plan| plan.summary.namespace.as_str()).collect();
        let watched = long.iter().filter_map(|namespace| logs.get(*namespace)).flatten().collect();
        applying::while_watching(&self.brokers, watched, progress, |progress| {
            let read_first = |namespace: &str| long.contains(namespace);
            let (questioning, show_secrets) = (self.questioning(), self.options.show_secrets);
            verification::compare(&self.brokers, &states, &read_first, questioning, show_secrets, progress)
        })
    }

    fn unfinished(&self, error: Error) -> Error {
        Error::Unfinished { source: error.into(), saved: self.options.undo_path() }
    }
}

fn planned(options: &Options, brokers: &TargetCluster, desired: &Desired, checked: &Checked) -> Outcome {
    let rate = options.rate.map_or(TYPICAL_RATE, |rate| TYPICAL_RATE.min(rate.get().into()));
    Outcome {
        release: brokers.cluster.version().to_owned(),
        problems: checked.objections.problems.clone(),
        warnings: checked.objections.warnings.clone(),
        inputs: Some(desired.report.clone()),
        conversion: desired.changes.clone(),
        namespaces: checked.plans.iter().map(|plan| plan.summary.clone()).collect(),
        estimated_seconds: (checked.events() as u64).div_ceil(rate),
        undo_command: undo_command(options, brokers, checked),
        undo_file: options.undo_path(),
        ..Outcome::default()
    }
}

/// With the flags without which the way back would be refused.
fn undo_command(options: &Options, brokers: &TargetCluster, checked: &Checked) -> String {
    let mut flags: Vec<_> = options.cluster_name.iter().flat_map(|name| ["--cluster-name", name]).collect();
    flags.extend(checked.objections.replaces_invalid.then_some("--allow-invalid"));
    flags.extend(options.allow_unchecked_peers.then_some("--allow-unchecked-peers"));
    flags.push("--execute");
    brokers.command("replay", &[&options.undo_path().to_string_lossy()], &flags)
}

/// JSON has no way to hold a path that is not UTF-8.
fn lossy_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
