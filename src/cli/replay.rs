use std::num::NonZeroU32;
use std::path::PathBuf;

use ledgerlift::ops::replay::{self, Options, Outcome, PlannedAction, PlannedChange};
use ledgerlift::{Error, Verdict};

use super::access::{self, Risks};
use super::text::{BAD, DOUBTFUL, GOOD, Text, cell, count, number};
use super::verify::{self, InputsAndCluster, SubjectOptions};
use super::{Console, Exit, differences, summary};

const AFTER_HELP: &str = "\
Without --execute it checks the cluster and shows the plan. With it, it saves an undo file,
publishes what differs, and verifies. If it stops for any reason, run the same command again.
It converts for the cluster's own release, and takes every flag that `convert` has for reading.

Example:
  ledgerlift replay backup.bundle --url http://broker:8080 --execute";

/// Publish the policies of any input to a cluster
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_args = verify::hide_rare_reading_flags)]
pub struct Args {
    /// Change the cluster's policies
    #[arg(long)]
    execute: bool,
    /// Also clear what only the cluster has in the inputs' namespaces
    #[arg(long)]
    prune: bool,
    /// List each topic and field that changes
    #[arg(long)]
    show_changes: bool,
    /// Publish no more than this many events a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// The cluster's name, if this role may not ask for it
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    #[command(flatten)]
    publishing: Publishing,
}

/// The flags that `replay` and `move` have in common.
#[derive(clap::Args)]
pub struct Publishing {
    /// Print credentials and whatever else can be a secret
    #[arg(long)]
    show_secrets: bool,
    /// Where to save what changes [default: NAME.undo.avro, beside INPUT]
    #[arg(long, value_name = "FILE")]
    undo_file: Option<PathBuf>,
    /// Accept inputs that are not proven whole
    #[arg(long)]
    allow_unproven: bool,
    /// Accept inputs that are known to lack policies
    #[arg(long)]
    allow_incomplete: bool,
    #[command(flatten)]
    risks: Risks,
    #[command(flatten)]
    subject: InputsAndCluster,
}

impl Publishing {
    pub fn options(self) -> Result<Options, Error> {
        let SubjectOptions { file, url, reading, destination, scope } = self.subject.options()?;
        let mut options = Options::new(file, url);
        options.access = reading.access.clone();
        (options.reading, options.destination, options.scope) = (reading, destination, scope);
        options.show_secrets = self.show_secrets;
        options.undo_file = self.undo_file;
        options.allow_unproven = self.allow_unproven;
        options.allow_incomplete = self.allow_incomplete;
        options.allow_invalid = self.risks.allow_invalid;
        options.allow_unchecked_peers = self.risks.allow_unchecked_peers;
        Ok(options)
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = self.publishing.options()?;
        options.execute = self.execute;
        options.prune = self.prune;
        options.show_changes = self.show_changes;
        options.rate = self.rate;
        options.cluster_name = self.cluster_name;
        let outcome = replay::run(&options, &console.progress)?;
        outcome.inputs.iter().for_each(|report| console.warn_and_note(report));
        access::report_preflight(console, &outcome.warnings, &outcome.problems);
        outcome.verification.iter().for_each(|verification| verify::warn(console, verification));

        let failed = outcome.verification.as_ref().is_some_and(|verification| !verification.matches);
        if outcome.executed && !failed {
            console.summary(&outcome, |text| render(text, &outcome))?;
        } else {
            console.result(&outcome, |text| render(text, &outcome))?;
        }
        let has_gaps = outcome.inputs.as_ref().is_some_and(|report| report.verdict == Verdict::Incomplete);
        let salvaged = options.reading.salvage && has_gaps;
        Ok(if outcome.problems.is_empty() { Exit::findings_if(failed || salvaged) } else { Exit::Failed })
    }
}

fn render(text: &mut Text, outcome: &Outcome) {
    outcome.inputs.iter().for_each(|report| summary::provenance(text, report));
    outcome.namespaces.iter().flat_map(|plan| &plan.changes).for_each(|change| render_change(text, change));
    if !outcome.problems.is_empty() {
        return;
    }
    summary::changes(text, &outcome.conversion);
    let rows = outcome.namespaces.iter().map(|plan| {
        let [create, overwrite, prune, unchanged, stay] =
            [plan.create, plan.overwrite, plan.prune, plan.unchanged, plan.only_on_target].map(number);
        [cell(&plan.namespace), create, overwrite, prune, unchanged, stay]
    });
    text.table(["NAMESPACE", "CREATE", "OVERWRITE", "PRUNE", "UNCHANGED", "ONLY ON TARGET"], rows);
    let changed = outcome.namespaces.iter().map(|plan| plan.create + plan.overwrite + plan.prune).sum::<u64>();
    let (release, undo) = (&outcome.release, outcome.undo_file.display());
    let Some(verification) = &outcome.verification else {
        let (events, time) = (count(changed, "event"), duration(outcome.estimated_seconds));
        text.line(format_args!("Preflight passed. This would publish {events} to Pulsar {release}, in about {time}."));
        let undo = match &outcome.older_undo_file {
            _ if outcome.undo_file_kept => format!("keep {undo} from an earlier run"),
            Some(older) => format!("first save {undo}, and keep the present one as {older}"),
            None => format!("first save {undo}"),
        };
        return text.line(format_args!("No policy was changed. Add --execute to do it; that will {undo}."));
    };
    let events = count(outcome.namespaces.iter().map(|plan| plan.published).sum::<u64>(), "event");
    text.line(format_args!("Published {events} to Pulsar {release}."));
    verify::render(text, verification);
    if let Some(older) = &outcome.older_undo_file {
        text.line(format_args!("The earlier {undo} is kept as {older}."));
    }
    let saved = if outcome.undo_file_kept { "an earlier run of this replay saved" } else { "is saved" };
    text.line(format_args!("To go back to the state that {saved}: {}", outcome.undo_command));
}

fn render_change(text: &mut Text, PlannedChange { topic, global, action, fields, .. }: &PlannedChange) {
    let (style, sign) = match action {
        PlannedAction::Create => (GOOD, "+ "),
        PlannedAction::Prune => (BAD, "- "),
        _ => (DOUBTFUL, "~ "),
    };
    text.labelled(style.bold(), sign, format_args!("{topic}{}", if *global { " (global)" } else { "" }));
    for field in fields {
        let former = if field.b.is_null() { format!(" (was {})", field.a) } else { String::new() };
        text.line(format_args!("    {}{former}", differences::as_change(field)));
    }
}

fn duration(seconds: u64) -> String {
    if seconds < 120 { count(seconds.max(1), "second") } else { count(seconds.div_ceil(60), "minute") }
}
