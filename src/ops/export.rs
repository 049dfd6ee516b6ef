//! A small, lossless copy of just what counts, from one bookie or from a live cluster.

use std::path::PathBuf;

use serde::Serialize;

use crate::bundle;
use crate::pipeline::{self, Error, Folded, LayoutReport, Report, Validation, bundling, create_output};
use crate::policy::release::{KnownSchema, Release};
use crate::source::{Body, Needs};
use crate::{Inputs, Progress};

/// What to export, and to where.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// What to read. With `recover_lost`, dead ledgers are kept too.
    pub inputs: Inputs,
    /// The bundle to write.
    pub output: PathBuf,
    /// Replace `output` if it exists.
    pub force: bool,
    /// Also keep the tenants, namespaces, topics, schemas and subscriptions, which a move needs.
    pub with_layout: bool,
}

impl Options {
    /// Everything in `inputs`, to a file that must not exist yet.
    pub fn new(inputs: Inputs, output: impl Into<PathBuf>) -> Self {
        Options { inputs, output: output.into(), force: false, with_layout: false }
    }
}

/// What was written.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What the bundle gives on its own. One bookie's share is normally `incomplete`.
    #[serde(flatten)]
    pub report: Report,
    /// The bundle's path.
    pub output: String,
    /// How many BookKeeper entries it holds. A live read has none.
    pub entries: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it is a share of some bookies' files, which other bundles can complete.
    pub is_share: bool,
    /// A release to convert it for: the newest that may have written its events, and at least the default target.
    pub fitting_release: String,
    /// The layout that it holds, if the options asked for one.
    pub layout: Option<LayoutReport>,
}

/// Writes the bundle, whole or not at all.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let Options { inputs, output: path, .. } = options;
    if !inputs.topics.is_empty() || inputs.as_of.is_some() || inputs.drop_missing_topics {
        return Err(Error::Usage("a bundle holds whole logs. Select topics or a time when you read it".into()));
    }
    let mut output = create_output(path, options.force, &inputs.paths)?;
    let needs = Needs { topic_list: true, layout: options.with_layout, nothing_is_fine: true, ..Needs::default() };
    let mut dataset = pipeline::load(inputs, needs, progress)?;
    let layout = options.with_layout.then(|| pipeline::take_layout(&mut dataset, inputs)).transpose()?;
    if dataset.was_read_from(path) {
        return Err(Error::OutputIsInput(path.clone()));
    }
    if dataset.namespaces.iter().any(|namespace| matches!(namespace.body, Body::Records(_))) {
        return Err(Error::Unsuitable(
            "a replay file or JSON Lines has no ledger entries to export. Keep the file itself",
        ));
    }
    let is_share = !bundling::has_live_reads(&dataset) && dataset.files.read > 0;
    if is_share && layout.is_none() && dataset.namespaces.is_empty() && !dataset.covers_cluster {
        dataset.mark_unproven_empty();
    }
    let folded = Folded::new(&dataset, inputs, Validation::Live, progress);
    let layout_report = layout.as_ref().map(LayoutReport::of);
    if !is_share || inputs.require_complete {
        folded.require_usable()?;
        layout_report.iter().try_for_each(|report| report.require_usable(inputs))?;
    }

    let writers = folded.namespaces.iter().flat_map(|namespace| &namespace.writers);
    let releases = writers.filter_map(|id| dataset.schemas[*id].row()).flat_map(KnownSchema::releases);
    let fitting_release = releases.fold(Release::DEFAULT, Release::max).to_string();
    let report = Report::of(&folded);
    drop(folded);

    let (mut manifest, ledgers) = bundling::select(&mut dataset, inputs);
    manifest.layout = layout;
    let failed = |source| Error::write(path, source);
    let (entries, bytes) = bundle::write(&mut output.file, manifest, &dataset.store, &ledgers).map_err(failed)?;
    output.commit().map_err(failed)?;
    Ok(Outcome {
        report,
        output: path.display().to_string(),
        entries,
        bytes,
        is_share,
        fitting_release,
        layout: layout_report,
    })
}
