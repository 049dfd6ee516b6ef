use std::path::PathBuf;

use ledgerlift::ops::diff::{self, Difference, Options, Outcome, Status};
use ledgerlift::{Error, Verdict};

use super::arguments::SelectionFlags;
use super::differences::{self, DifferingTopic};
use super::text::Text;
use super::{Console, Exit};

const AFTER_HELP: &str = "\
Each side is one file, directory or admin URL. Exits 3 if they differ.

Example:
  ledgerlift diff replay.avro http://broker:8080";

/// Compare two inputs by meaning, field by field, across releases
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The first input
    a: PathBuf,
    /// The second input
    b: PathBuf,
    /// Print offload credentials, which are otherwise masked
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options =
            Options::new(self.selection.clone().inputs(vec![self.a]), self.selection.inputs(vec![self.b]));
        options.show_secrets = self.show_secrets;
        let outcome = diff::run(&options, &console.progress)?;
        console.warn(&outcome.a);
        console.warn(&outcome.b);
        console.result(&outcome, |text| render(text, &outcome))?;
        Ok(Exit::findings_if(
            !outcome.differences.is_empty() || outcome.a.verdict.max(outcome.b.verdict) == Verdict::Incomplete,
        ))
    }
}

fn render(text: &mut Text, outcome: &Outcome) {
    let topics = outcome.differences.iter().map(|Difference { topic, global, status, fields, .. }| {
        let status = match status {
            Status::Differs => "differs",
            Status::OnlyInA => "only in A",
            Status::OnlyInB => "only in B",
        };
        DifferingTopic { topic, global: *global, status, fields }
    });
    differences::table(text, ["A", "B"], topics);
    let Outcome { same, differs, only_in_a, only_in_b, .. } = outcome;
    text.line(format_args!("{same} same, {differs} differ, {only_in_a} only in A, {only_in_b} only in B"));
}
