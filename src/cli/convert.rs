use std::path::PathBuf;

use ledgerlift::ops::convert::{self, Options, Outcome};
use ledgerlift::{Error, Mode, Verdict};

use super::arguments::{self, Paths, SelectionFlags, TargetFlags};
use super::text::{BOLD, Text, count, shell_path};
use super::{Console, Exit, summary};

const AFTER_HELP: &str = "\
The target is 2.8 unless --to names another.

Example:
  ledgerlift convert bookie0 bookie1 bookie2 zookeeper -o replay.avro --to 2.8";

/// Write the policies as a replay file for another release
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The replay file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Every event in log order, in place of the final state
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.selection.inputs(self.paths.paths), self.output);
        options.destination = self.target.destination();
        options.mode = arguments::mode(self.history);
        options.force = self.force;
        let outcome = convert::run(&options, &console.progress)?;
        console.warn(&outcome.report);
        console.summary(&outcome, |text| render(text, &outcome, &options))?;
        Ok(Exit::for_verdict(outcome.report.verdict))
    }
}

fn render(text: &mut Text, outcome: &Outcome, options: &Options) {
    let Outcome { report, output, target, records, .. } = outcome;
    summary::namespaces(text, report);
    if options.inputs.as_of.is_some() {
        summary::history(text, report);
    }
    summary::notes(text, report);
    text.line("");
    if !outcome.changes.is_empty() {
        summary::changes(text, &outcome.changes);
        text.line("");
    }
    let records = count(records, if outcome.mode == Mode::History { "event" } else { "policy set" });
    text.line(format_args!("Wrote {records} for Pulsar {target} to {output}. Verdict: {}", report.verdict));
    let allowance = match report.verdict {
        Verdict::Complete => "",
        Verdict::Unproven => " --allow-unproven",
        Verdict::Incomplete => " --allow-incomplete",
    };
    text.labelled(
        BOLD,
        "Next: ",
        format_args!("ledgerlift replay {} --url http://BROKER:8080{allowance}", shell_path(output)),
    );
}
