//! Mends a cluster that was upgraded in place, or whose logs are damaged or not served.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use crate::broker::LedgerRole;
use crate::changelog::Verdict;
use crate::cluster::guards::Accepted;
pub use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::repair::cure::Cure;
use crate::cluster::repair::diagnosis::{self, Diagnosis, Examiner, History};
use crate::cluster::repair::journal::Journal;
use crate::cluster::repair::refusals::Allowances;
use crate::cluster::repair::saved::{DEFAULT_STATE_FILE, Saved};
use crate::cluster::repair::settings::SettingsBackup;
use crate::cluster::{Problem, TargetCluster, examples};
use crate::pipeline::{self, Error, Folded, Recovered, Validation};
use crate::progress::{Progress, Unit};
use crate::source::{Backend, Dataset, Inputs, Needs, live};

const OPEN_LEDGERS: &str = "A broker does not notice that a ledger was deleted while it has it open, so a healthy \
    namespace may still fail when it is next loaded. To rule that out, pass fresh copies of the bookies' and ZooKeeper's \
    files as inputs.";

/// What to repair, and from what.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The cluster's admin URL.
    pub url: String,
    /// How to log in, which namespaces to look at, and the cluster's own files. Those supply the policies that the
    /// brokers no longer deliver, and may be left out. With `salvage`, a cure goes on without policies that no source has.
    pub inputs: Inputs,
    /// Without this, nothing is changed.
    pub execute: bool,
    /// Where the state is saved first, by default `ledgerlift-repair.avro`. A name that is taken gets a number.
    pub state_file: Option<PathBuf>,
    /// The most events to publish in a second.
    pub rate: Option<NonZeroU32>,
    /// Go on where the inputs are not proven to be whole and current.
    pub allow_unproven: bool,
    /// Drop values that the brokers' release cannot hold.
    pub allow_loss: bool,
    /// Bring back values that the admin API would refuse.
    pub allow_invalid: bool,
    /// Publish global policies although a cluster that they reach cannot be asked what they would do there.
    pub allow_unchecked_peers: bool,
    /// Delete a log or a partition that is beyond mending, and write it anew.
    pub rebuild: bool,
}

impl Options {
    /// A diagnosis of every namespace of the cluster at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Options { url: url.into(), ..Options::default() }
    }
}

/// What was found, and what was done.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The release that the cluster runs.
    pub release: String,
    /// Whether the cure was applied, to the namespaces that have no problem.
    pub executed: bool,
    /// Why it would not be safe to. A problem of one namespace keeps only that one from being cured.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// The replay file of the broken namespaces' policies, if any were saved.
    pub state_file: Option<String>,
    /// The file of the foreign messages that were found in their logs, if there were any.
    pub foreign_file: Option<String>,
    /// The command that confirms that the brokers serve what `state_file` has.
    pub verify_command: Option<String>,
    /// What no answer of a broker can show about the namespaces that are called healthy.
    pub caveat: Option<&'static str>,
    /// By name.
    pub namespaces: Vec<Namespace>,
}

/// The diagnosis of one namespace.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
    /// Where the brokers keep its policies.
    pub backend: Backend,
    /// Its policy sets.
    pub topics: u64,
    /// Whether it had any ailment.
    pub broken: bool,
    /// What was wrong with it.
    pub ailments: Vec<Ailment>,
    /// Whether this run cured them all.
    pub repaired: bool,
    /// What is still wrong after the cure.
    pub remaining: Vec<Ailment>,
    /// The steps of its cure, in words. If those were not enough, the further ones that were taken follow.
    pub cure: Vec<String>,
    /// Whether that cure deletes its log or a partition.
    pub needs_rebuild: bool,
    /// Whether one of the outcome's problems kept it from being cured.
    pub refused: bool,
    /// How far the policies of a broken namespace are known. For any other, whether it was shown to be healthy.
    pub verdict: Verdict,
    /// What could not be shown.
    pub doubts: Vec<String>,
    /// The policy sets that come back from dead ledgers.
    pub recovered: Vec<Recovered>,
}

/// Diagnoses each namespace, and with `execute` saves the state and then cures the broken ones, one at a time. After
/// any interruption, the same options finish the job.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let mut brokers = TargetCluster::connect(&options.url, &options.inputs.access, None)?;
    let mut outcome = Outcome { release: brokers.cluster.version().to_owned(), ..Outcome::default() };
    outcome.problems.extend(diagnosis::check_cluster(&brokers)?);
    let (mixed, unasked) = brokers.mixed_releases()?;
    outcome.problems.extend(mixed);
    outcome.warnings.extend(unasked);
    if !outcome.problems.is_empty() {
        return Ok(outcome);
    }
    let names = live::namespaces(&brokers.cluster, &options.inputs)?;
    outcome.warnings.extend(live::unmatched(&options.inputs, &names));
    brokers.adopt_stored_schema(&names)?;
    brokers.identify(None)?;
    outcome.warnings.extend(brokers.release_warning());

    let state_file = options.state_file.as_deref().unwrap_or(Path::new(DEFAULT_STATE_FILE));
    let settings_backup = SettingsBackup::beside(state_file);
    outcome.warnings.extend(settings_backup.recover(&brokers, options.execute)?);

    let mut journal = Journal::beside(state_file, &brokers)?;

    let dataset = load_inputs(options, &names, &mut outcome, progress)?;
    let inputs = Folded::new(&dataset, &options.inputs, Validation::Live, progress);
    let allowed = Allowances {
        unproven: options.allow_unproven,
        loss: options.allow_loss,
        salvage: options.inputs.salvage,
        rebuild: options.rebuild,
        risks: Accepted { invalid: options.allow_invalid, unchecked_peers: options.allow_unchecked_peers },
    };
    let examiner = Examiner { brokers: &brokers, inputs: &inputs, allowed };
    let diagnoses = diagnose(&examiner, &names, &journal, progress)?;
    outcome.problems.extend(diagnoses.iter().flat_map(|diagnosis| diagnosis.problems.clone()));
    outcome.warnings.extend(diagnoses.iter().flat_map(|diagnosis| diagnosis.warnings.clone()));
    outcome.namespaces = diagnoses.iter().map(Namespace::of).collect();
    let rests_on_brokers = |diagnosis: &Diagnosis| {
        let is_healthy = diagnosis.ailments.is_empty() && !diagnosis.partitions.is_empty();
        is_healthy
            && !dataset.metadata.sources.iter().any(|source| {
                source.ledgers.is_some() && source.proves_absence() && source.scope.contains(&diagnosis.name)
            })
    };
    outcome.caveat = diagnoses.iter().any(rests_on_brokers).then_some(OPEN_LEDGERS);

    let is_curable = |diagnosis: &&Diagnosis| !diagnosis.ailments.is_empty() && diagnosis.problems.is_empty();
    let curable: Vec<_> = diagnoses.iter().filter(is_curable).collect();
    outcome.executed = options.execute && (outcome.problems.is_empty() || !curable.is_empty());
    if outcome.executed && !curable.is_empty() {
        let saved = Saved::write(&brokers, state_file, &curable)?;
        outcome.state_file = Some(saved.path.display().to_string());
        outcome.verify_command = Some(brokers.command("verify", &[&saved.path.to_string_lossy()], &[]));
        outcome.foreign_file = saved.foreign_file.as_ref().map(|path| path.display().to_string());
        let (settings_backup, warnings) = (&settings_backup, &mut outcome.warnings);
        let mut cure = Cure { examiner: &examiner, settings_backup, journal: &mut journal, state_file, warnings };
        for found in outcome.namespaces.iter_mut().filter(|found| found.broken && !found.refused) {
            progress.begin(&format!("repairing {}", found.namespace), found.topics, Unit::Items);
            match cure.run(&found.namespace, &saved, &mut found.cure, &brokers.throttle(options.rate, progress)) {
                Ok(last) => {
                    found.remaining = last.ailments;
                    outcome.problems.extend(last.problems);
                }
                Err(source) if examiner.is_fatal(&source) => {
                    return Err(Error::Unfinished { source: source.into(), saved: saved.path });
                }
                Err(error) => {
                    found.remaining = vec![Ailment::new(AilmentKind::Unknown, format!("the cure failed: {error}"))]
                }
            }
            found.repaired = found.remaining.is_empty();
        }
    }
    outcome.warnings.extend(journal.warnings());
    Ok(outcome)
}

fn load_inputs(
    options: &Options,
    names: &[String],
    outcome: &mut Outcome,
    progress: &dyn Progress,
) -> Result<Dataset, Error> {
    if options.inputs.paths.is_empty() {
        return Ok(Dataset::default());
    }
    let needs =
        Needs { nothing_is_fine: !options.inputs.namespaces.is_empty(), dead_ledgers: true, ..Needs::default() };
    // A lost ledger counts as dead, and dead ledgers show that a log was deleted. The user's own flag decides, in the
    // fold, whether their policies are used.
    let dataset = pipeline::load(&Inputs { recover_lost: true, ..options.inputs.clone() }, needs, progress)?;
    let strangers = dataset.namespaces.iter().map(|namespace| &namespace.name).filter(|name| !names.contains(name));
    outcome
        .warnings
        .extend(examples(strangers).map(|names| format!("the cluster does not have {names}, which the inputs do")));
    Ok(dataset)
}

fn diagnose(
    examiner: &Examiner<'_>,
    names: &[String],
    journal: &Journal,
    progress: &dyn Progress,
) -> Result<Vec<Diagnosis>, Error> {
    let (url, others) = (examiner.brokers.cluster.url(), journal.others());
    let mut unfinished = BTreeMap::new();
    for (name, path) in journal.state_files().filter(|(name, _)| names.contains(name)) {
        unfinished.insert(name, Saved::read(examiner.brokers, &path)?);
    }
    progress.begin("examining namespaces", names.len() as u64, Unit::Items);
    examiner.brokers.cluster.for_each(names, |name| {
        let history = History { saved: unfinished.get(name), unfinished: journal.get(name), ..History::default() };
        let mut diagnosis = examiner.diagnose(name, history)?;
        for other in others.iter().filter(|other| history.unfinished.is_none() && other.get(name).is_some()) {
            diagnosis.defer_to(other, &url);
        }
        progress.advance(1);
        Ok(diagnosis)
    })
}

impl Namespace {
    fn of(diagnosis: &Diagnosis) -> Self {
        let shown = if diagnosis.doubts.is_empty() { Verdict::Complete } else { Verdict::Unproven };
        Namespace {
            namespace: diagnosis.name.clone(),
            backend: diagnosis.backend,
            topics: diagnosis.updates.len() as u64,
            broken: !diagnosis.ailments.is_empty(),
            ailments: diagnosis.ailments.clone(),
            repaired: false,
            remaining: Vec::new(),
            cure: diagnosis.plan.steps(),
            needs_rebuild: !diagnosis.plan.delete.is_empty(),
            refused: !diagnosis.problems.is_empty(),
            verdict: diagnosis.verdict.max(shown),
            doubts: diagnosis.doubts.clone(),
            recovered: diagnosis.recovered.clone(),
        }
    }
}
