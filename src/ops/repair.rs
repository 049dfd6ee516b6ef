//! Mends a cluster that was upgraded in place, or whose brokers do not serve their own log.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cluster::guards::Accepted;
pub use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::repair::diagnosis::{self, Allowances, Diagnosis};
use crate::cluster::repair::{cure, settings::SettingsBackup};
use crate::cluster::{Problem, TargetCluster, examples};
use crate::pipeline::{self, Error, Folded, Validation};
use crate::progress::{Progress, Unit};
use crate::source::{Dataset, Inputs, Needs, live};

/// What to repair, and from what.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The cluster's admin URL.
    pub url: String,
    /// How to log in, which namespaces to look at, and the cluster's own files. Those supply the policies that the
    /// brokers no longer deliver, and may be left out.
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
    /// Whether the cure was applied.
    pub executed: bool,
    /// Why it would not be safe to. With any, no policy was changed.
    pub problems: Vec<Problem>,
    /// Worth knowing, but no reason to stop.
    pub warnings: Vec<String>,
    /// The replay file of the broken namespaces' policies, if any were saved.
    pub state_file: Option<String>,
    /// By name.
    pub namespaces: Vec<Namespace>,
}

/// The diagnosis of one namespace.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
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
    brokers.adopt_stored_schema(&names)?;
    brokers.identify(None)?;
    outcome.warnings.extend(brokers.loss_warning());

    let state_file = options.state_file.as_deref().unwrap_or(Path::new("ledgerlift-repair.avro"));
    let settings_backup = SettingsBackup::beside(state_file);
    outcome.warnings.extend(settings_backup.recover(&brokers, options.execute)?);

    let diagnoses = diagnose(&brokers, &names, options, &mut outcome, progress)?;
    if !options.execute || !outcome.problems.is_empty() {
        return Ok(outcome);
    }
    outcome.executed = true;
    let broken: Vec<_> = diagnoses.iter().filter(|diagnosis| !diagnosis.ailments.is_empty()).collect();
    if broken.is_empty() {
        return Ok(outcome);
    }

    let saved = unused_name(state_file);
    let states: Vec<_> = broken
        .iter()
        .map(|diagnosis| (diagnosis.name.as_str(), diagnosis.verdict, diagnosis.updates.iter().collect()))
        .collect();
    brokers.save(&saved, &states)?;
    outcome.state_file = Some(saved.display().to_string());
    for (diagnosis, found) in diagnoses.iter().zip(&mut outcome.namespaces).filter(|(_, found)| found.broken) {
        progress.begin(&format!("repairing {}", diagnosis.name), diagnosis.updates.len() as u64, Unit::Items);
        let cured = cure::run(&brokers, diagnosis, &settings_backup, &brokers.throttle(options.rate, progress));
        found.remaining = cured.map_err(|source| Error::Unfinished { source: source.into(), saved: saved.clone() })?;
        found.repaired = found.remaining.is_empty();
    }
    Ok(outcome)
}

fn diagnose(
    brokers: &TargetCluster,
    names: &[String],
    options: &Options,
    outcome: &mut Outcome,
    progress: &dyn Progress,
) -> Result<Vec<Diagnosis>, Error> {
    let needs = Needs { nothing_is_fine: !options.inputs.namespaces.is_empty(), ..Needs::default() };
    let files = if options.inputs.paths.is_empty() {
        Dataset::default()
    } else {
        pipeline::load(&options.inputs, needs, progress)?
    };
    let strangers = files.namespaces.iter().map(|namespace| &namespace.name).filter(|name| !names.contains(name));
    outcome
        .warnings
        .extend(examples(strangers).map(|names| format!("the cluster does not have {names}, which the inputs do")));

    let files = Folded::new(&files, &options.inputs, Validation::Live, progress);
    progress.begin("examining namespaces", names.len() as u64, Unit::Items);
    let risks = Accepted { invalid: options.allow_invalid, unchecked_peers: options.allow_unchecked_peers };
    let allowances = Allowances { unproven: options.allow_unproven, loss: options.allow_loss, risks };
    let diagnoses = brokers.cluster.for_each(names, |name| {
        let diagnosis = diagnosis::diagnose(brokers, name, &files, allowances);
        progress.advance(1);
        diagnosis
    })?;
    for diagnosis in &diagnoses {
        outcome.problems.extend(diagnosis.problems.iter().cloned());
        outcome.warnings.extend(diagnosis.warnings.iter().cloned());
        outcome.namespaces.push(Namespace {
            namespace: diagnosis.name.clone(),
            topics: diagnosis.updates.len() as u64,
            broken: !diagnosis.ailments.is_empty(),
            ailments: diagnosis.ailments.clone(),
            repaired: false,
            remaining: Vec::new(),
        });
    }
    Ok(diagnoses)
}

/// `x.avro`, or else `x.2.avro` and so on. An earlier run's state may be the only whole one.
fn unused_name(path: &Path) -> PathBuf {
    let mut numbered = (2..u32::MAX).map(|number| path.with_extension(format!("{number}.avro")));
    let is_free = |path: &PathBuf| path.symlink_metadata().is_err();
    Some(path.to_owned()).filter(is_free).or_else(|| numbered.find(is_free)).unwrap_or_default()
}
