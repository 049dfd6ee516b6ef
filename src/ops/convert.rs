//! The main job: any inputs to a replay file for one release.

use std::fs::File;
use std::path::PathBuf;

use serde::Serialize;

use crate::pipeline::history::{self, WrittenFile};
use crate::pipeline::{
    self, Arrangement, Change, Conversion, Destination, Error, Folded, Report, Validation, create_output,
};
use crate::replay_file::{Mode, ReplayHeader, Writer};
use crate::source::{Dataset, Needs};
use crate::{Inputs, Progress, Release};

/// What to convert, and for where.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// What to read.
    pub inputs: Inputs,
    /// The release to write for.
    pub destination: Destination,
    /// The replay file to write.
    pub output: PathBuf,
    /// The final state, or every event.
    pub mode: Mode,
    /// Replace `output` if it exists.
    pub force: bool,
}

impl Options {
    /// The final state, for the default release.
    pub fn new(inputs: Inputs, output: impl Into<PathBuf>) -> Self {
        Options { inputs, destination: Destination::default(), output: output.into(), mode: Mode::State, force: false }
    }
}

/// What was written.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What was read.
    #[serde(flatten)]
    pub report: Report,
    /// The replay file's path.
    pub output: String,
    /// The release that it is for.
    pub target: Release,
    /// What it holds.
    pub mode: Mode,
    /// How many records.
    pub records: u64,
    /// Each rename, fill and accepted loss.
    pub changes: Vec<Change>,
}

/// Writes the replay file, whole or not at all.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let Options { inputs, output: path, mode, .. } = options;
    let conversion = options.destination.conversion()?;
    let named = [&inputs.paths[..], options.destination.schema.as_slice()].concat();
    let mut output = create_output(path, options.force, &named)?;
    let mut dataset = pipeline::load(inputs, Needs::default(), progress)?;
    dataset.notes.extend(options.destination.note());
    if dataset.was_read_from(path) {
        return Err(Error::OutputIsInput(path.clone()));
    }

    let file = &mut output.file;
    let in_one_pass = (*mode == Mode::History)
        .then(|| history::write_in_one_pass(&dataset, inputs, &conversion, (file, path), progress));
    let WrittenFile { folded, records, tally } = match in_one_pass.transpose()?.flatten() {
        Some(written) => written,
        None => fold_and_write(&dataset, &conversion, options, file, progress)?,
    };
    folded.require_usable()?;
    let changes = conversion.accept(tally)?;
    output.commit().map_err(|source| Error::write(path, source))?;
    let report = conversion.report(&folded);
    drop(folded);
    // A process that ends need not wait for this. With 100,000 namespaces it takes 0.5 s of a run of 9.
    rayon::spawn(move || drop(dataset));
    Ok(Outcome {
        report,
        output: path.display().to_string(),
        target: conversion.target.release,
        mode: *mode,
        records,
        changes,
    })
}

fn fold_and_write<'a>(
    dataset: &'a Dataset,
    conversion: &Conversion,
    options: &'a Options,
    file: &mut File,
    progress: &dyn Progress,
) -> Result<WrittenFile<'a>, Error> {
    let Options { inputs, mode, .. } = options;
    // Converting decodes each event anyway, so a fold that does the same is needed only to list the ones that fail.
    let thorough = if *mode == Mode::History { Validation::All } else { Validation::Live };
    let folded = Folded::new(dataset, inputs, if inputs.salvage { thorough } else { Validation::None }, progress);
    folded.require_usable()?;

    let failed = |source| Error::write(&options.output, source);
    let arrangement = Arrangement::new(&folded, Some(conversion), *mode)?;
    let header = ReplayHeader {
        target: conversion.target.clone(),
        mode: *mode,
        verdicts: arrangement.verdicts(),
        saved_from: None,
    };
    let mut writer = file.set_len(0).and_then(|()| Writer::new(file, &header)).map_err(failed)?;
    let tally = arrangement.convert(&conversion.converter(&dataset.schemas, *mode), progress, |block| {
        writer.append(block).map_err(failed)
    });
    if let Err(Error::Event { .. }) = tally {
        Folded::new(dataset, inputs, thorough, progress).require_usable()?;
    }
    Ok(WrittenFile { tally: tally?, records: writer.finish().map_err(failed)?, folded })
}
