use ledgerlift::Error;
use ledgerlift::ops::explain::{self, Field, Options, Outcome, Reason};

use super::arguments::{Paths, SelectionFlags, TargetFlags};
use super::text::{BAD, BOLD, GOOD, PLAIN, Text, cell, count, styled, time};
use super::{Console, Exit, differences, summary};

const AFTER_HELP: &str = "\
Example:
  ledgerlift explain persistent://acme/orders/payments bookie0 zookeeper --to 2.8";

/// Show one topic's history, and with --to where each converted value came from
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The topic's full name, or tenant/namespace/name
    #[arg(value_name = "TOPIC")]
    name: String,
    #[command(flatten)]
    paths: Paths,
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
        let mut options = Options::new(self.name, self.selection.inputs(self.paths.paths));
        options.destination = self.target.if_given()?;
        options.show_secrets = self.show_secrets;
        let outcome = explain::run(&options, &console.progress)?;
        console.warn_and_note(&outcome.report);
        console.result(&outcome, |text| {
            timeline(text, &outcome);
            fields(text, &outcome);
        })?;
        Ok(Exit::for_verdict(outcome.report.verdict))
    }
}

fn scope(global: bool) -> &'static str {
    if global { "global" } else { "local" }
}

fn timeline(text: &mut Text, outcome: &Outcome) {
    text.labelled(BOLD, &outcome.topic, "");
    let rows = outcome.events.iter().flat_map(|step| {
        let mut changes = step.changes.iter().map(differences::as_change);
        let action = if step.wins { styled(GOOD, format_args!("{} (wins)", step.action)) } else { cell(step.action) };
        let first_change = cell(changes.next().unwrap_or_else(|| "nothing".to_owned()));
        let first =
            [cell(step.source), cell(time(step.source.publish_time)), cell(scope(step.global)), action, first_change];
        std::iter::once(first).chain(changes.map(|change| ["", "", "", "", &change].map(cell)))
    });
    text.table(["POSITION", "PUBLISHED", "SCOPE", "EVENT", "CHANGED"], rows);
    summary::history(text, &outcome.report);
}

fn fields(text: &mut Text, outcome: &Outcome) {
    let Some(target) = outcome.target else { return };
    text.line("");
    text.labelled(BOLD, &format!("Converted for {target}"), "");
    let row = |field: &Field| {
        let (style, reason) = match &field.reason {
            Reason::Copied => (PLAIN, "the winning event".to_owned()),
            Reason::Renamed { from } => (PLAIN, format!("renamed from the winning event's {from}")),
            Reason::Filled => (PLAIN, "filled in, as the winning event has none".to_owned()),
            Reason::Mapped => (PLAIN, "the winning event, with names mapped".to_owned()),
            Reason::Lost => (BAD, "lost: the target cannot hold it".to_owned()),
            _ => return None,
        };
        Some([cell(scope(field.global)), cell(&field.path), cell(&field.value), styled(style, reason)])
    };
    text.table(["SCOPE", "FIELD", "VALUE", "FROM"], outcome.fields.iter().filter_map(row));
    match outcome.fields.iter().filter(|field| field.reason == Reason::Unset).count() {
        _ if outcome.fields.is_empty() => text.line("Nothing is written: it has no policies"),
        _ if outcome.fields.iter().all(|field| field.reason == Reason::Lost) => text.line("Nothing is written"),
        unset => text.line(format_args!(
            "{} left null, to inherit from the namespace or the broker",
            count(unset, "other field")
        )),
    }
}
