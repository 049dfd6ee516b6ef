//! Gives a cluster the layout and the topic policies of another: preflight, plan, saved values, changes, reading back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::replay::{self, Replay};
use crate::cluster::desired::{self, DesiredFrom};
use crate::cluster::moving::building::LayoutWriter;
pub use crate::cluster::moving::comparison::{Conflict, Part, PartCounts};
pub use crate::cluster::moving::leftovers::Leftover;
use crate::cluster::moving::plan::{LayoutPlan, NamespaceAction, Planner};
use crate::cluster::moving::preflight::Allowances;
use crate::cluster::moving::preparation::{self, Prepared};
use crate::cluster::moving::{leftovers, saving, source_checks};
use crate::cluster::replay::writing;
use crate::cluster::{Objections, Problem};
use crate::pipeline::{self, Change, LayoutReport};
use crate::progress::Progress;
use crate::source::{self, Backend, Needs, PolicyService};
use crate::{Error, Inputs};

const DEFAULT_UNDO_FILE: &str = "ledgerlift-move.undo.avro";

/// What to move, and where.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The inputs, the cluster, the selection, the mappings and the accepted risks, which all hold for the layout too.
    /// So do `execute`, and `rate`, which also limits the calls of the admin API. `prune` must be off.
    pub replay: replay::Options,
    /// Also change what the cluster has with other values, after saving those.
    pub overwrite: bool,
    /// Go on although the brokers would soon delete some of the new topics as inactive.
    pub allow_inactive_deletion: bool,
}

impl Options {
    /// A dry run of moving all of `input` to the cluster at `url`.
    pub fn new(input: impl Into<PathBuf>, url: impl Into<String>) -> Self {
        Options { replay: replay::Options::new(input, url), ..Options::default() }
    }
}

/// What was planned, and what was done.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The release that the cluster runs.
    pub release: String,
    /// Whether the plan was carried out.
    pub executed: bool,
    /// Whether the cluster, as it was last read, has all that is carried and serves the topic policies.
    pub agrees: bool,
    /// What preflight found. With any, nothing was changed.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// What was read of the source's layout.
    pub layout: LayoutReport,
    /// Each rename and loss of converting the namespaces' policies. A loss has namespaces in place of topics.
    pub conversion: Vec<Change>,
    /// How the cluster compared before any change.
    pub plan: BTreeMap<Part, PartCounts>,
    /// How it compared when it was read back, if the plan was carried out.
    pub result: Option<BTreeMap<Part, PartCounts>>,
    /// What it has with other values, as it was last read.
    pub differences: Vec<Conflict>,
    /// The changes that the brokers would not make.
    pub refused: Vec<Problem>,
    /// What is not carried.
    pub left: Vec<Leftover>,
    /// The bundle with the earlier values of the tenants, namespaces and topics that are overwritten, if any are.
    pub saved_layout: Option<String>,
    /// The command that puts those values back, for a shell.
    pub restore_command: Option<String>,
    /// The replay of the topic policies. Its problems and warnings are among those above.
    pub policies: replay::Outcome,
}

impl Outcome {
    fn object(&mut self, objections: Objections) {
        let mut all = Objections { problems: std::mem::take(&mut self.problems), ..Objections::default() };
        all.extend(objections);
        self.problems = all.problems;
        self.warnings.extend(all.warnings);
    }
}

/// Checks and plans, and with `execute` makes what the cluster lacks and reads everything back. It deletes nothing.
/// After any interruption, the same options finish the job.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let replaying = &replay_options(options)?;
    let replay::Options { url, access, destination, scope, .. } = replaying;
    let inputs =
        desired::inputs(&replaying.file, &replaying.reading, &replaying.namespaces, &replaying.topics, access, url);
    destination.mapping()?;
    let mut dataset =
        pipeline::load(&inputs, Needs { layout: true, nothing_is_fine: true, ..Needs::default() }, progress)?;
    let layout = pipeline::take_layout(&mut dataset, &inputs)?;
    let request = DesiredFrom { inputs: &inputs, destination, scope: *scope, url, access, may_create_log: false };
    let (mut brokers, mut desired) = desired::of_dataset(&dataset, &request, progress)?;
    let with_logs = dataset.namespaces.iter().filter(|namespace| namespace.backend() == Some(Backend::Log));
    let with_logs: Vec<_> = with_logs.map(|namespace| namespace.name.clone()).collect();
    drop(dataset);

    let mut objections =
        Objections { warnings: source_checks::differing_defaults(&layout, &brokers), ..Objections::default() };
    for source in inputs.paths.iter().filter_map(|path| source::as_url(path)) {
        objections.warnings.extend(source_checks::unserved_policies(source, &inputs.access, &with_logs, progress)?);
    }
    let prepared = preparation::run(layout, &inputs, destination, &brokers, &mut desired, progress)?;
    let planner = Planner { view: &prepared.view, overwrite: options.overwrite, show_secrets: replaying.show_secrets };
    let mut plan = planner.plan(&prepared.converted.layout, &prepared.present);
    objections.extend(prepared.check(&brokers, &plan, allowances(options, &inputs))?);

    let created = plan.namespaces.iter().filter(|work| work.action == NamespaceAction::Create);
    brokers.planned_namespaces =
        created.map(|work| (work.name.to_owned(), work.desired.policies.clone().into())).collect();
    let topics =
        plan.namespaces.iter().flat_map(|work| work.topics.iter().map(|topic| topic.name.full_name(work.name)));
    brokers.planned_topics = topics.filter(|_| brokers.service != PolicyService::Log).collect();
    let mut replay = Replay::check(replaying, &inputs, (brokers, desired), !options.overwrite, progress)?;
    replay.brokers.planned_namespaces.clear();
    replay.desired.namespaces.retain(|_, namespace| !namespace.updates.is_empty());
    plan.agreement.add_planned_policies(&replay.checked.plans, replaying.show_secrets);

    let mut outcome = planned(&prepared, &plan, replay.plan()?.0);
    if replay.desired.namespaces.is_empty() {
        outcome.problems.retain(|problem| *problem != Problem::policies_disabled());
    }
    outcome.object(objections);
    let saved = saving::overwritten(&prepared.present, &plan.agreement.conflicts, &prepared.view.cluster)
        .filter(|_| options.overwrite);
    let saved = saved.map(|layout| (layout, saving::free_path(&replaying.undo_path())));
    if let Some((_, path)) = &saved {
        let path = path.to_string_lossy();
        outcome.restore_command = Some(replay.brokers.command("move", &[&path], &["--overwrite", "--execute"]));
        outcome.saved_layout = Some(path.into_owned());
    }
    if !outcome.problems.is_empty() {
        return Ok(outcome);
    }

    if replaying.execute {
        saved.into_iter().try_for_each(|(layout, path)| saving::write(layout, &path))?;
        let done = carry_out(&prepared, plan, &mut replay, &mut outcome, progress)
            .and_then(|()| read_back(&prepared, planner, &replay, &mut outcome, progress));
        done.map_err(|error| match error {
            Error::Unfinished { .. } => error,
            _ => Error::MoveUnfinished(error.into()),
        })?;
    } else if is_all_same(&outcome.plan) {
        outcome.policies.verification = Some(replay.verify(progress)?);
    }
    let is_served = outcome.policies.verification.as_ref().is_some_and(|verification| verification.matches);
    outcome.agrees = is_served && is_all_same(outcome.result.as_ref().unwrap_or(&outcome.plan));
    Ok(outcome)
}

fn replay_options(options: &Options) -> Result<replay::Options, Error> {
    let mut replaying = options.replay.clone();
    if replaying.prune {
        return Err(Error::Usage("a move deletes nothing. To prune topic policies, use `ledgerlift replay`".into()));
    }
    if replaying.reading.as_of.is_some() {
        return Err(Error::Usage("a layout has no past, so --as-of is for `ledgerlift replay` alone".into()));
    }
    replaying.access.admin_rate = replaying.rate;
    if !replaying.file.is_file() {
        replaying.undo_file.get_or_insert(DEFAULT_UNDO_FILE.into());
    }
    Ok(replaying)
}

fn allowances(options: &Options, inputs: &Inputs) -> Allowances {
    Allowances {
        unproven: options.replay.allow_unproven,
        incomplete: options.replay.allow_incomplete || inputs.salvage,
        loss: options.replay.destination.allow_loss,
        invalid: options.replay.allow_invalid,
        inactive_deletion: options.allow_inactive_deletion,
    }
}

fn is_all_same(counts: &BTreeMap<Part, PartCounts>) -> bool {
    counts.values().all(|counts| counts.create + counts.differs == 0)
}

fn planned(prepared: &Prepared, plan: &LayoutPlan<'_>, policies: replay::Outcome) -> Outcome {
    Outcome {
        release: policies.release.clone(),
        executed: false,
        agrees: false,
        problems: policies.problems.clone(),
        warnings: policies.warnings.clone(),
        layout: prepared.report.clone(),
        conversion: prepared.changes(),
        plan: plan.agreement.counts.clone(),
        result: None,
        differences: plan.agreement.conflicts.clone(),
        refused: Vec::new(),
        left: leftovers::list(&prepared.converted.layout),
        saved_layout: None,
        restore_command: None,
        policies,
    }
}

fn carry_out(
    prepared: &Prepared,
    mut plan: LayoutPlan<'_>,
    replay: &mut Replay<'_>,
    outcome: &mut Outcome,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let summaries = replay.checked.plans.iter().map(|plan| &plan.summary);
    let without_logs =
        summaries.filter(|plan| plan.backend != Backend::Log).map(|plan| plan.namespace.clone()).collect();
    let writer = LayoutWriter::new(&replay.brokers, prepared, &without_logs, progress);
    let failed = writer.open_namespaces(&mut plan)?;
    writer.add_schemas(&plan)?;
    writer.create_topics_ahead_of_policies(&plan)?;
    outcome.refused = writer.into_refusals();

    replay.checked.plans.retain(|plan| !failed.contains(&plan.summary.namespace));
    outcome.refused.extend(writing::open_logs(&replay.brokers, &mut replay.checked)?);
    let logs = &replay.checked.logs;
    replay.checked.plans.retain(|plan| !plan.needs_a_log() || logs.contains_key(&plan.summary.namespace));
    let undo;
    (outcome.policies, undo) = replay.plan()?;
    match undo {
        Some(undo) => {
            let known = outcome.policies.warnings.len();
            replay.publish(undo, &mut outcome.policies, progress)?;
            outcome.warnings.extend_from_slice(&outcome.policies.warnings[known..]);
        }
        None => outcome.refused.extend(outcome.policies.problems.clone()),
    }

    let writer = LayoutWriter::new(&replay.brokers, prepared, &without_logs, progress);
    writer.await_policies(&plan, &replay.checked, replay.questioning().wait)?;
    writer.create_other_topics(&plan)?;
    writer.close_namespaces(&plan)?;
    outcome.refused.extend(writer.into_refusals());
    outcome.executed = true;
    Ok(())
}

fn read_back(
    prepared: &Prepared,
    planner: Planner<'_>,
    replay: &Replay<'_>,
    outcome: &mut Outcome,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let desired = &prepared.converted.layout;
    let present = preparation::read_present(&replay.brokers, desired, progress)?;
    let unread = present.all_gaps().into_iter().map(|gap| format!("the cluster could not be read back in full: {gap}"));
    outcome.warnings.extend(unread);
    let mut remaining = planner.plan(desired, &present).agreement;
    let verification = replay.verify(progress)?;
    remaining.add_verified_policies(&verification);
    (outcome.result, outcome.differences) = (Some(remaining.counts), remaining.conflicts);
    outcome.policies.verification = Some(verification);
    Ok(())
}
