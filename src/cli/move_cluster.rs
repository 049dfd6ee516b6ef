use std::collections::BTreeMap;
use std::num::NonZeroU32;

use ledgerlift::ops::move_cluster::{self, Conflict, Leftover, Options, Outcome, Part, PartCounts};
use ledgerlift::{Error, Verdict};

use super::replay::Publishing;
use super::text::{BAD, BOLD, DOUBTFUL, GOOD, Text, cell, count, number};
use super::{Console, Exit, access, differences, summary, verify};

/// The most differing fields and refusals that are printed. `--json` lists them all.
const ROWS_SHOWN: usize = 50;
/// A schema's text would fill the screen.
const LONGEST_VALUE: usize = 60;

const AFTER_HELP: &str = "\
Without --execute it checks the cluster and shows the plan. It deletes nothing, and exits 3 if the
cluster has something with other values. If it stops for any reason, run the same command again.

Example:
  ledgerlift move bookie0 bookie1 zookeeper --url http://new:8080 --map-cluster old=new --execute";

/// Give a new cluster the tenants, namespaces, topics, schemas and policies of an old one
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_args = verify::hide_rare_reading_flags)]
pub struct Args {
    /// Change the cluster
    #[arg(long)]
    execute: bool,
    /// Also change what the cluster has with other values, after saving those
    #[arg(long)]
    overwrite: bool,
    /// Make no more than this many admin calls, and events, a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Accept that the brokers soon delete the new topics that stay idle
    #[arg(long)]
    allow_inactive_deletion: bool,
    #[command(flatten)]
    publishing: Publishing,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::default();
        options.replay = self.publishing.options()?;
        options.replay.execute = self.execute;
        options.replay.rate = self.rate;
        options.overwrite = self.overwrite;
        options.allow_inactive_deletion = self.allow_inactive_deletion;
        let outcome = move_cluster::run(&options, &console.progress)?;

        outcome.policies.inputs.iter().for_each(|report| console.warn_and_note(report));
        console.to_stderr(|text| report_trouble(text, &outcome));
        outcome.policies.verification.iter().for_each(|verification| verify::warn(console, verification));
        let render = |text: &mut Text| render(text, &outcome, self.overwrite);
        if outcome.executed && outcome.agrees {
            console.summary(&outcome, render)?
        } else {
            console.result(&outcome, render)?
        }
        if !outcome.problems.is_empty() {
            return Ok(Exit::Failed);
        }
        let is_salvaged = options.replay.reading.salvage && source_verdict(&outcome) == Verdict::Incomplete;
        let would_stay = outcome.differences.iter().any(|conflict| !(self.overwrite && conflict.can_overwrite));
        let was_compared = outcome.policies.verification.is_some();
        Ok(Exit::findings_if(is_salvaged || would_stay || (was_compared && !outcome.agrees)))
    }
}

fn source_verdict(outcome: &Outcome) -> Verdict {
    outcome.policies.inputs.iter().map(|report| report.verdict).fold(outcome.layout.verdict, Verdict::max)
}

/// How much of the old cluster a new one has that agrees with the inputs.
fn extent(outcome: &Outcome) -> &'static str {
    match source_verdict(outcome) {
        Verdict::Complete => "all of it",
        Verdict::Incomplete => "what could be read. The inputs are incomplete, so the old cluster had more",
        _ => "what the inputs hold. They are unproven, so the old cluster may have had more",
    }
}

fn report_trouble(text: &mut Text, outcome: &Outcome) {
    summary::layout_warnings(text, &outcome.layout);
    access::list_objections(text, &outcome.warnings, &outcome.problems);
    summary::limited(text, BAD.bold(), "refused: ", outcome.refused.iter().map(|it| it.problem.clone()).collect());
    if !outcome.problems.is_empty() {
        let problems = count(outcome.problems.len(), "problem");
        text.labelled(BAD.bold(), "error: ", format_args!("{problems} found, so nothing was changed"));
    }
}

fn render(text: &mut Text, outcome: &Outcome, overwrite: bool) {
    if !outcome.problems.is_empty() {
        return;
    }
    outcome.policies.inputs.iter().for_each(|report| summary::provenance(text, report));
    summary::layout(text, &outcome.layout);
    text.line("");
    let changes = [&outcome.conversion[..], &outcome.policies.conversion].concat();
    if !changes.is_empty() {
        summary::changes(text, &changes);
        text.line("");
    }
    render_left(text, &outcome.left);
    text.line("");
    match &outcome.result {
        Some(result) => render_result(text, &outcome.plan, result),
        None => render_plan(text, &outcome.plan),
    }
    render_differences(text, &outcome.differences);
    text.line("");
    if outcome.executed {
        conclude_move(text, outcome)
    } else {
        conclude_dry_run(text, outcome, overwrite)
    }
    if !overwrite && outcome.differences.iter().any(|conflict| conflict.can_overwrite) {
        text.line("What differs is left as it is. --overwrite saves the cluster's values, and then changes them.");
    }
    let fixed: Vec<_> = outcome.differences.iter().filter(|it| !it.can_overwrite).map(|it| &it.name).collect();
    if !fixed.is_empty() {
        text.line(format_args!("No flag changes {}: that would take a deletion.", summary::some(&fixed, fixed.len())));
    }
}

/// A kind's name in JSON, with spaces for its hyphens.
fn words(kind: impl serde::Serialize) -> String {
    serde_json::to_value(kind).ok().and_then(|name| Some(name.as_str()?.replace('-', " "))).unwrap_or_default()
}

fn render_plan(text: &mut Text, plan: &BTreeMap<Part, PartCounts>) {
    let row = |(kind, counts): (&Part, &PartCounts)| {
        [cell(words(kind)), number(counts.create), number(counts.same), number(counts.differs)]
    };
    text.table(["KIND", "CREATE", "SAME", "DIFFERS"], plan.iter().map(row));
}

fn render_result(text: &mut Text, plan: &BTreeMap<Part, PartCounts>, result: &BTreeMap<Part, PartCounts>) {
    let row = |(kind, after): (&Part, &PartCounts)| {
        let before = plan.get(kind).map_or(0, |counts| counts.same).min(after.same);
        [cell(words(kind)), number(after.same - before), number(before), number(after.differs), number(after.create)]
    };
    text.table(["KIND", "MOVED", "ALREADY THERE", "DIFFERS", "MISSING"], result.iter().map(row));
}

fn render_left(text: &mut Text, left: &[Leftover]) {
    let row = |Leftover { kind, count, examples, .. }: &Leftover| {
        let (amount, detail) = match count {
            None => ("all".to_owned(), String::new()),
            Some(entries) if kind == "messages" => {
                ("all".to_owned(), format!("{entries} entries in closed ledgers, and the open ones"))
            }
            Some(count) if examples.is_empty() => (count.to_string(), String::new()),
            Some(count) => (count.to_string(), summary::some(examples, *count as usize)),
        };
        [cell(words(kind)), number(amount), cell(detail)]
    };
    text.table(["NOT CARRIED", "COUNT", "WHICH"], left.iter().map(row));
}

fn render_differences(text: &mut Text, conflicts: &[Conflict]) {
    let value = |value: &serde_json::Value| match value.to_string().char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => cell(format_args!("{}...", &value.to_string()[..end])),
        None => differences::value(value),
    };
    let fields = || conflicts.iter().flat_map(|conflict| conflict.fields.iter().map(move |field| (conflict, field)));
    let rows = fields().take(ROWS_SHOWN).map(|(conflict, field)| {
        [cell(words(conflict.kind)), cell(&conflict.name), cell(&field.path), value(&field.a), value(&field.b)]
    });
    if !conflicts.is_empty() {
        text.line("");
    }
    text.table(["DIFFERS", "NAME", "FIELD", "ON THE CLUSTER", "IN THE SOURCE"], rows);
    if let more @ 1.. = fields().count().saturating_sub(ROWS_SHOWN) {
        text.line(format_args!("and {more} more, which --json lists"));
    }
}

fn conclude_dry_run(text: &mut Text, outcome: &Outcome, overwrite: bool) {
    let release = &outcome.release;
    let has_work = outcome.plan.values().any(|counts| counts.create > 0)
        || (overwrite && outcome.differences.iter().any(|conflict| conflict.can_overwrite));
    match &outcome.policies.verification {
        _ if outcome.agrees => text.labelled(
            GOOD.bold(),
            "verified: ",
            format_args!("Pulsar {release} has {}. There is nothing to move.", extent(outcome)),
        ),
        Some(verification) => verify::render(text, verification),
        None if has_work => text
            .line(format_args!("Preflight passed on Pulsar {release}. Nothing was changed. Add --execute to do it.")),
        None => text.line("Nothing was changed, and there is nothing to create."),
    }
    if let Some(saved) = &outcome.saved_layout {
        text.line(format_args!("That will first save the values that it overwrites in {saved}."));
    }
}

fn conclude_move(text: &mut Text, outcome: &Outcome) {
    let release = &outcome.release;
    outcome.policies.verification.iter().filter(|it| !it.matches).for_each(|it| verify::render_totals(text, it));
    if outcome.agrees {
        text.labelled(
            GOOD.bold(),
            "verified: ",
            format_args!("Pulsar {release} was read back, and has {}.", extent(outcome)),
        );
    } else {
        text.labelled(
            DOUBTFUL.bold(),
            "not finished: ",
            format_args!("Pulsar {release} was read back, and does not agree."),
        );
    }
    if !outcome.refused.is_empty() {
        text.line("Mend what the brokers refused, and run the same command again.");
    }
    if let Some(command) = &outcome.restore_command {
        text.labelled(BOLD, "To put the overwritten layout back: ", command);
    }
    if outcome.policies.namespaces.iter().any(|plan| plan.overwrite > 0 && plan.published > plan.create) {
        text.labelled(BOLD, "To put the earlier topic policies back: ", &outcome.policies.undo_command);
    }
}
