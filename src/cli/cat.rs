use std::io::{self, Write};

use ledgerlift::Error;
use ledgerlift::ops::Change;
use ledgerlift::ops::cat::{self, Options};

use super::arguments::{self, Paths, SelectionFlags, TargetFlags};
use super::{Console, Exit, summary, text};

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
    /// Print offload credentials, which are otherwise masked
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

        // With --json the rows are streamed into the one object, ahead of the fields that are known only at the end.
        const OPENING: &str = "{\"topics\":[\n";
        let mut has_rows = false;
        let outcome = cat::run(&options, &console.progress, |lines| {
            console.progress.clear();
            let lines = text::escape_json(lines);
            if !console.json || lines.is_empty() {
                return io::stdout().write_all(lines.as_bytes());
            }
            let before = if std::mem::replace(&mut has_rows, true) { ",\n" } else { OPENING };
            write!(io::stdout(), "{before}{}", lines.trim_end().replace('\n', ",\n"))
        })?;
        if console.json {
            let rest = serde_json::to_string(&outcome).map_err(io::Error::from);
            let opening = if has_rows { "" } else { OPENING };
            let written =
                rest.and_then(|rest| writeln!(io::stdout(), "{opening}],\n{}", text::escape_json(&rest[1..])));
            written.map_err(|source| Error::Write { path: "standard output".into(), source })?;
        }

        console.warn_and_note(&outcome.report);
        let losses: Vec<_> =
            outcome.changes.iter().filter(|change| matches!(change, Change::Loss { .. })).cloned().collect();
        console.to_stderr(|text| summary::changes(text, &losses));
        Ok(Exit::for_verdict(outcome.report.verdict))
    }
}
