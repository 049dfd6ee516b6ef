//! What would break, or change its meaning, on another release. `docs/check.md` describes each finding.

use serde::Serialize;

pub use crate::pipeline::checks::{Finding, Severity};
use crate::pipeline::{self, Destination, Error, Folded, Report, Validation, checks};
use crate::source::Needs;
use crate::{Inputs, Progress, Release};

/// What to check, against which release.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// What to read. Dead ledgers are read too.
    pub inputs: Inputs,
    /// The release that the policies would go to.
    pub destination: Destination,
    /// The name of the cluster that they would go to. By default the one that wrote them, where the events say.
    pub cluster: Option<String>,
}

impl Options {
    /// For the same cluster on `release`.
    pub fn new(inputs: Inputs, release: Release) -> Self {
        Options { inputs, destination: Destination { release: Some(release), ..Destination::default() }, cluster: None }
    }
}

/// The findings.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The release that was checked against.
    pub target: Release,
    /// How many of the findings would break something.
    pub blockers: usize,
    /// Blockers first.
    pub findings: Vec<Finding>,
    /// What was read.
    #[serde(flatten)]
    pub report: Report,
}

/// Decodes every event, superseded ones too.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let conversion = options.destination.conversion()?;
    let mut dataset =
        pipeline::load(&options.inputs, Needs { dead_ledgers: true, topic_list: true, ..Needs::default() }, progress)?;
    dataset.notes.extend(options.destination.note());
    let folded = Folded::new(&dataset, &options.inputs, Validation::All, progress);
    folded.require_usable()?;

    let findings = checks::run(&folded, &conversion, options.cluster.as_deref(), progress)?;
    let blockers = findings.iter().filter(|finding| finding.severity == Severity::Blocker).count();
    Ok(Outcome { target: conversion.target.release, blockers, findings, report: conversion.report(&folded) })
}
