//! The policies as JSON, one row per topic and scope.

use std::io;

use serde::Serialize;
use serde_json::Value;

use crate::pipeline::{self, Arrangement, Change, Destination, Error, Folded, Report, Validation};
use crate::policy::event::{Action, Origin};
use crate::policy::secrets;
use crate::replay_file::Mode;
use crate::source::Needs;
use crate::{Inputs, Progress, parallel};

/// What to print.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// What to read.
    pub inputs: Inputs,
    /// Without one, the policies are as they are stored.
    pub destination: Option<Destination>,
    /// The final state, or every event.
    pub mode: Mode,
    /// Leave credentials unmasked.
    pub show_secrets: bool,
}

impl Options {
    /// The final state, as stored, with secrets masked.
    pub fn new(inputs: Inputs) -> Self {
        Options { inputs, destination: None, mode: Mode::State, show_secrets: false }
    }
}

/// What was read and changed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What was read.
    #[serde(flatten)]
    pub report: Report,
    /// Each rename, fill and accepted loss.
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    topic: &'a str,
    global: bool,
    /// Null for a deletion, which only a history has.
    policies: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Origin>,
}

/// Passes the rows to `print` in order, many lines at a time. Any refusal comes before the first of them.
pub fn run(
    options: &Options,
    progress: &dyn Progress,
    mut print: impl FnMut(&str) -> io::Result<()> + Send,
) -> Result<Outcome, Error> {
    let Options { inputs, mode, .. } = options;
    let conversion = options.destination.as_ref().map(Destination::conversion).transpose()?;
    let mut dataset = pipeline::load(inputs, Needs::default(), progress)?;
    dataset.notes.extend(options.destination.as_ref().and_then(Destination::note));
    let folded = Folded::new(
        &dataset,
        inputs,
        if *mode == Mode::History { Validation::All } else { Validation::Live },
        progress,
    );
    folded.require_usable()?;
    let arrangement = Arrangement::new(&folded, conversion.as_ref(), *mode)?;
    let converter = conversion.as_ref().map(|conversion| conversion.converter(&dataset.schemas, *mode));
    let dry_run = conversion
        .as_ref()
        .zip(converter.as_ref())
        .map(|(conversion, converter)| conversion.accept(arrangement.convert(converter, progress, |_| Ok(()))?));
    let changes = dry_run.transpose()?.unwrap_or_default();

    let tasks = arrangement.tasks();
    let produce = |(): &mut (), index: &usize, lines: &mut String| {
        let (task, mut worker) = (&tasks[*index], converter.as_ref().map(|converter| converter.worker()));
        lines.clear();
        arrangement.for_each_event(task, |event| {
            let mut policies = match &mut worker {
                Some(worker) if event.action != Action::Delete => {
                    worker.policies(event, task.moved_to()).map_err(|error| Error::event(event, error))?
                }
                _ => folded.policies(event)?,
            };
            if !options.show_secrets {
                secrets::mask(&mut policies);
            }
            let row = JsonLine {
                topic: &event.topic_name(),
                global: event.global,
                policies,
                source: (*mode == Mode::History).then_some(event.origin),
            };
            lines.extend([&serde_json::to_string(&row).map_err(|error| Error::event(event, error))?, "\n"]);
            Ok(())
        })
    };
    let consume = |lines: &String| print(lines).map_err(|source| Error::write("standard output".as_ref(), source));
    parallel::in_order(&Vec::from_iter(0..tasks.len()), || (), produce, consume)?;
    let report = conversion.as_ref().map_or_else(|| Report::of(&folded), |conversion| conversion.report(&folded));
    Ok(Outcome { report, changes })
}
