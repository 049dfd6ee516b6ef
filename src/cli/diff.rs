use std::path::PathBuf;

use ledgerlift::ops::Report;
use ledgerlift::ops::diff::{self, Difference, Options, Outcome, Status};
use ledgerlift::{Error, Verdict};
use serde::Serialize;

use super::arguments::SelectionFlags;
use super::console::{unless_closed, unwritable};
use super::differences::{self, DifferingTopic};
use super::json_list::JsonList;
use super::text::{self, Table, Text};
use super::{Console, Exit};

const AFTER_HELP: &str = "\
Each side is one file, directory, zk: address or admin URL. Exits 3 if they differ.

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
    /// Print credentials and whatever else can be a secret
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
        let outcome = if console.json { print_json(&options, console) } else { print_table(&options, console) }?;
        console.warn(&outcome.a);
        console.warn(&outcome.b);
        let is_incomplete = outcome.a.verdict.max(outcome.b.verdict) == Verdict::Incomplete;
        Ok(Exit::findings_if(outcome.differs + outcome.only_in_a + outcome.only_in_b > 0 || is_incomplete))
    }
}

fn print_json(options: &Options, console: &Console) -> Result<Outcome, Error> {
    #[derive(Serialize)]
    struct Totals<'a> {
        same: u64,
        differs: u64,
        only_in_a: u64,
        only_in_b: u64,
        a: &'a Report,
        b: &'a Report,
    }
    let as_lines = |differences: Vec<Difference>| {
        let lines = differences.iter().filter_map(|difference| serde_json::to_string(difference).ok());
        lines.fold(String::new(), |all, line| all + &text::escape_json(&line) + "\n")
    };
    let mut list = JsonList::new("differences");
    let outcome = diff::stream(options, &console.progress, as_lines, |lines| {
        console.progress.clear();
        unless_closed(list.add(lines))
    })?;
    let Outcome { same, differs, only_in_a, only_in_b, ref a, ref b, .. } = outcome;
    unless_closed(list.finish(&Totals { same, differs, only_in_a, only_in_b, a, b })).map_err(unwritable)?;
    Ok(outcome)
}

fn print_table(options: &Options, console: &Console) -> Result<Outcome, Error> {
    let as_rows = |differences: Vec<Difference>| {
        differences::rows(differences.iter().map(|Difference { topic, global, status, fields, .. }| {
            let status = match status {
                Status::Differs => "differs",
                Status::OnlyInA => "only in A",
                Status::OnlyInB => "only in B",
            };
            DifferingTopic { topic, global: *global, status, fields }
        }))
    };
    let mut table = Table::new(differences::headings(["A", "B"]));
    let outcome = diff::stream(options, &console.progress, as_rows, |rows| {
        console.progress.clear();
        let mut text = Text::default();
        table.add(&mut text, rows);
        unless_closed(text.print())
    })?;
    let Outcome { same, differs, only_in_a, only_in_b, .. } = outcome;
    console.result(&outcome, |text| {
        text.line(format_args!("{same} same, {differs} differ, {only_in_a} only in A, {only_in_b} only in B"));
    })?;
    Ok(outcome)
}
