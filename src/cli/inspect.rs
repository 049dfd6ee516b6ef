use ledgerlift::Error;
use ledgerlift::ops::inspect;

use super::arguments::{Paths, SelectionFlags};
use super::{Console, Exit, summary};

const AFTER_HELP: &str = "\
Exits 3 if a namespace is incomplete.

Example:
  ledgerlift inspect bookie0 bookie1 bookie2 zookeeper";

/// Show each namespace's ledgers, events, topics, writer releases and verdict
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_args = super::access::show_every_flag)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Also look into deleted ledgers, and say what became of every ledger of events
    #[arg(long)]
    ledgers: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut inputs = self.selection.inputs(self.paths.paths);
        inputs.all_ledgers = self.ledgers;
        let report = inspect::run(&inputs, &console.progress)?;
        console.warn(&report);
        console.result(&report, |text| {
            if self.ledgers {
                summary::ledgers(text, &report);
            }
            summary::namespaces(text, &report);
            summary::provenance(text, &report);
            summary::history(text, &report);
            if !console.quiet {
                summary::notes(text, &report);
            }
        })?;
        Ok(Exit::for_verdict(report.verdict))
    }
}
