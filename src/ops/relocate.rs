//! Takes namespaces' topic policies from their logs to the metadata store (PIP-469), or back.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cluster::relocation::carrying::Carrier;
use crate::cluster::relocation::planning::{self, Cargo, Leg, RelocationPlanner};
use crate::cluster::repair::diagnosis;
use crate::cluster::repair::journal::Journal;
use crate::cluster::repair::saved::{DEFAULT_STATE_FILE, Saved};
use crate::cluster::{Problem, TargetCluster, desired, examples};
use crate::pipeline::{self, Error};
use crate::progress::{Progress, Unit};
use crate::source::{Backend, Dataset, Inputs, Needs, PolicyService, live};

/// Which namespaces to relocate, and where to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The cluster's admin URL.
    pub url: String,
    /// The log, or the metadata store.
    pub into: Backend,
    /// How to log in, and which namespaces move. Its paths can have the cluster's ZooKeeper, which
    /// shows the policies that the admin API does not.
    pub inputs: Inputs,
    /// Without this, nothing is changed.
    pub execute: bool,
    /// Delete each log, once the metadata store is shown to have its policies.
    pub rebuild: bool,
    /// Where the state is saved first, as for a repair, which shares its record of unfinished namespaces.
    pub state_file: Option<PathBuf>,
    /// The most policy sets to write in a second.
    pub rate: Option<NonZeroU32>,
    /// Go on where the policies, or a broker's settings, are not proven.
    pub allow_unproven: bool,
    /// Go on without what the new place cannot hold. The state file keeps it.
    pub allow_loss: bool,
}

impl Options {
    /// A dry run for every namespace of the cluster at `url`.
    pub fn new(url: impl Into<String>, into: Backend) -> Self {
        Options { url: url.into(), into, ..Options::default() }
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
    /// Why it was not, or why a namespace's policies did not arrive.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// The replay file of the namespaces' policies, if any were saved.
    pub state_file: Option<String>,
    /// What is left for the operator to do once the plan is carried out, in order.
    pub next_steps: Vec<String>,
    /// Those that the plan concerns, by name.
    pub namespaces: Vec<Namespace>,
}

/// One namespace's part in a relocation.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
    /// Its policy sets.
    pub topics: u64,
    /// How many of those the new place can hold.
    pub carried: u64,
    /// What this run does with it.
    pub action: Action,
    /// Whether that has been done.
    pub done: bool,
}

/// What a run of `relocate` does with a namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Its policies are saved and it keeps every message, as brokers are about to ignore its log.
    Protect,
    /// Its policies are saved, written to their new place, and read back.
    Carry,
}

/// Takes the step that the brokers' settings allow. After any interruption, the same options finish it.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let mut brokers = TargetCluster::connect(&options.url, &options.inputs.access, None)?;
    let mut outcome = Outcome { release: brokers.cluster.version().to_owned(), ..Outcome::default() };
    let leg = match diagnosis::check_cluster(&brokers)?.or(brokers.mixed_releases()?.0) {
        Some(problem) => Err(problem),
        None => planning::leg(&brokers, options.into, options.allow_unproven)?,
    };
    let leg = match leg {
        Ok(leg) => leg,
        Err(problem) => return Ok(Outcome { problems: vec![problem], ..outcome }),
    };
    let selected = live::namespaces(&brokers.cluster, &options.inputs)?;
    outcome.warnings.extend(live::unmatched(&options.inputs, &selected));
    brokers.adopt_stored_schema(&selected)?;
    brokers.identify(None)?;

    let state_file = options.state_file.as_deref().unwrap_or(Path::new(DEFAULT_STATE_FILE));
    let mut journal = Journal::beside(state_file, &brokers)?;
    let cargoes = plan(options, (leg, &selected), &brokers, &journal, progress)?;
    outcome.problems.extend(cargoes.iter().flat_map(|cargo| cargo.problems.clone()));
    outcome.namespaces = cargoes.iter().map(|cargo| Namespace::of(cargo, leg)).collect();
    if cargoes.is_empty() {
        return Ok(outcome);
    }
    if leg != Leg::IntoLog && !options.rebuild {
        let problem = "the way to the metadata store ends in deleting each log, which needs --rebuild";
        outcome.problems.push(Problem::new("needs-rebuild", problem, "add --rebuild; the policies are saved first"));
    }
    if leg != Leg::IntoLog && options.inputs.paths.is_empty() && brokers.service != PolicyService::Log {
        let warning = "if these namespaces were in the metadata store before, the old policies of deleted topics and \
                       subscriptions count again. To have that checked, give the cluster's zk: address as an input";
        outcome.warnings.push(warning.into());
    }
    outcome.next_steps = next_steps(leg, &brokers, &journal, &cargoes);
    if !options.execute || !outcome.problems.is_empty() {
        return Ok(outcome);
    }

    let states: Vec<_> = cargoes.iter().map(|cargo| (cargo.name.as_str(), cargo.verdict, &cargo.whole[..])).collect();
    let saved = Saved::write_policies(&brokers, state_file, &states)?.path;
    (outcome.executed, outcome.state_file) = (true, Some(saved.display().to_string()));
    progress.begin("relocating", cargoes.iter().map(|cargo| cargo.carried.len() as u64).sum(), Unit::Items);
    let pace = brokers.throttle(options.rate, progress);
    let mut carrier =
        Carrier { brokers: &brokers, journal: &mut journal, state_file, pace: &pace, warnings: &mut outcome.warnings };
    for (cargo, found) in cargoes.iter().zip(&mut outcome.namespaces) {
        let mut carry = || {
            if !cargo.whole.is_empty() {
                carrier.journal.begin(&brokers, &cargo.name, &saved, 0, false)?;
            }
            match leg {
                Leg::Protect => Ok(None),
                Leg::IntoStore => carrier.carry_into_store(cargo),
                Leg::IntoLog => carrier.carry_into_log(cargo),
            }
        };
        let problem = carry().map_err(|source| Error::Unfinished { source: source.into(), saved: saved.clone() })?;
        found.done = problem.is_none();
        outcome.problems.extend(problem);
    }
    Ok(outcome)
}

fn plan(
    options: &Options,
    (leg, selected): (Leg, &[String]),
    brokers: &TargetCluster,
    journal: &Journal,
    progress: &dyn Progress,
) -> Result<Vec<Cargo>, Error> {
    let dataset = match !options.inputs.paths.is_empty() {
        true => pipeline::load(&options.inputs, Needs { nothing_is_fine: true, ..Needs::default() }, progress)?,
        false => Dataset::default(),
    };
    let inputs = &desired::fold(&dataset, &options.inputs, None, progress)?;
    let Options { allow_unproven, allow_loss, .. } = *options;
    let planner = RelocationPlanner { brokers, journal, inputs, allow_unproven, allow_loss };
    let concerned = match leg {
        Leg::Protect => live::namespaces(&brokers.cluster, &Inputs::default())?,
        Leg::IntoStore | Leg::IntoLog => selected.to_vec(),
    };
    progress.begin("examining namespaces", concerned.len() as u64, Unit::Items);
    let plan =
        |name: &String| planner.plan(leg, name, selected.binary_search(name).is_ok()).inspect(|_| progress.advance(1));
    let cargoes: Vec<_> = brokers.cluster.for_each(&concerned, plan)?.into_iter().flatten().collect();
    Ok(if cargoes.iter().any(|cargo| cargo.moves) { cargoes } else { Vec::new() })
}

fn next_steps(leg: Leg, brokers: &TargetCluster, journal: &Journal, cargoes: &[Cargo]) -> Vec<String> {
    match leg {
        Leg::Protect => vec![
            format!("restart every broker with {}", planning::store_settings(false)),
            "run this command again, in the same folder".into(),
        ],
        Leg::IntoStore => {
            let unfinished = journal.state_files().map(|(name, _)| name);
            let staying = examples(unfinished.filter(|name| cargoes.iter().all(|cargo| cargo.name != **name)));
            let repair = format!("{} {}", brokers.command("repair", &[], &["--execute"]), journal.state_file_flag());
            let restore = staying.map(|names| format!("end the protection of {names}: {repair}"));
            ["restart every broker with systemTopicEnabled=true".into()].into_iter().chain(restore).collect()
        }
        Leg::IntoLog => vec![
            "restart every broker before a policy is changed: for an hour, they may still write to the metadata store"
                .into(),
        ],
    }
}

impl Namespace {
    fn of(cargo: &Cargo, leg: Leg) -> Self {
        Namespace {
            namespace: cargo.name.clone(),
            topics: cargo.whole.len() as u64,
            carried: if cargo.moves { cargo.carried.len() as u64 } else { 0 },
            action: if leg == Leg::Protect { Action::Protect } else { Action::Carry },
            done: false,
        }
    }
}
