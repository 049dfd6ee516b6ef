use std::io::{self, Write};

use ledgerlift::Error;
use ledgerlift::ops::Change;
use ledgerlift::ops::cat::{self, Options};

use super::arguments::{self, Paths, SelectionFlags, TargetFlags};
use super::json_list::JsonList;
use super::{Console, Exit, console, summary, text};

const AFTER_HELP: &str = "\
The output is itself an input, so policies can be edited in bulk.

Example:
  ledgerlift cat replay.avro --show-secrets | jq -c '.policies.messageTTLInSeconds = 600' | ledgerlift convert - -o new.avro";

/// Print the policies as JSON Lines, as stored or as converted with --to
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Every event in log order, in place of the final state
    #[arg(long)]
    history: bool,
    /// Print credentials and whatever else can be a secret
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.selection.inputs(self.paths.paths));
        options.destination = self.target.if_given()?;
        options.mode = arguments::mode(self.history);
        options.show_secrets = self.show_secrets;

        let mut list = console.json.then(|| JsonList::new("topics"));
        let outcome = cat::run(&options, &console.progress, |lines| {
            console.progress.clear();
            let lines = text::escape_json(lines);
            match &mut list {
                Some(list) => list.add(&lines),
                None => io::stdout().write_all(lines.as_bytes()),
            }
        })?;
        list.map_or(Ok(()), |list| list.finish(&outcome)).map_err(console::unwritable)?;

        console.warn_and_note(&outcome.report);
        let losses: Vec<_> =
            outcome.changes.iter().filter(|change| matches!(change, Change::Loss { .. })).cloned().collect();
        console.to_stderr(|text| summary::changes(text, &losses));
        Ok(Exit::for_verdict(outcome.report.verdict))
    }
}
