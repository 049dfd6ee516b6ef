use std::path::PathBuf;

use ledgerlift::ops::export::{self, Options};
use ledgerlift::{Error, Verdict};

use super::arguments::{Paths, Reading};
use super::text::{BOLD, shell_path};
use super::{Console, Exit, summary};

const AFTER_HELP: &str = "\
One bookie's share is a success, although it is incomplete on its own.

Example:
  ledgerlift export /data/journal /data/ledgers -o bookie0.bundle --max-read-rate 100M";

/// Copy just the entries and metadata that matter, from one bookie or a live cluster, to a small bundle
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The bundle to write
    #[arg(short, long, value_name = "BUNDLE")]
    output: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Also keep tenants, namespaces, topics, schemas and subscriptions, for `move`
    #[arg(long)]
    with_layout: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.reading.inputs(self.paths.paths), self.output);
        options.force = self.force;
        options.with_layout = self.with_layout;
        let outcome = export::run(&options, &console.progress)?;
        let verdict = outcome.layout.iter().map(|layout| layout.verdict).fold(outcome.report.verdict, Verdict::max);
        let needs_others = outcome.is_share && verdict != Verdict::Complete;
        if needs_others {
            console.warn_of(&outcome.report.warnings);
        } else {
            console.warn(&outcome.report);
            console.to_stderr(|text| outcome.layout.iter().for_each(|layout| summary::layout_warnings(text, layout)));
        }
        console.summary(&outcome, |text| {
            summary::namespaces(text, &outcome.report);
            summary::notes(text, &outcome.report);
            outcome.layout.iter().for_each(|layout| summary::layout(text, layout));
            text.line("");
            text.line(format_args!(
                "Wrote {} bytes to {}. Verdict on its own: {}",
                outcome.bytes, outcome.output, verdict
            ));
            let others = if needs_others { " OTHER_BUNDLES ZOOKEEPER_DIRECTORY" } else { "" };
            let inputs = format!("{}{others}", shell_path(&outcome.output));
            let next = match outcome.layout {
                Some(_) => format!("ledgerlift move {inputs} --url http://BROKER:8080"),
                None => format!("ledgerlift convert {inputs} -o replay.avro --to {}", outcome.fitting_release),
            };
            text.labelled(BOLD, "Next: ", next);
        })?;
        Ok(if outcome.is_share { Exit::Clean } else { Exit::for_verdict(verdict) })
    }
}
