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
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.reading.inputs(self.paths.paths), self.output);
        options.force = self.force;
        let outcome = export::run(&options, &console.progress)?;
        let needs_others = outcome.is_share && outcome.report.verdict != Verdict::Complete;
        if !needs_others {
            console.warn(&outcome.report);
        }
        console.summary(&outcome, |text| {
            summary::namespaces(text, &outcome.report);
            summary::notes(text, &outcome.report);
            text.line("");
            text.line(format_args!(
                "Wrote {} bytes to {}. Verdict on its own: {}",
                outcome.bytes, outcome.output, outcome.report.verdict
            ));
            let others = if needs_others { " OTHER_BUNDLES ZOOKEEPER_DIRECTORY" } else { "" };
            text.labelled(
                BOLD,
                "Next: ",
                format_args!(
                    "ledgerlift convert {}{others} -o replay.avro --to {}",
                    shell_path(&outcome.output),
                    outcome.fitting_release
                ),
            );
        })?;
        Ok(if outcome.is_share { Exit::Clean } else { Exit::for_verdict(outcome.report.verdict) })
    }
}
