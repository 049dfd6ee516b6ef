use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ledgerlift::ops::repair::{self, AilmentKind, Namespace, Options, Outcome};
use ledgerlift::ops::{Backend, Confidence};
use ledgerlift::{Error, Inputs, Verdict};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::access::{self, AdminUrl, Reaching, Risks};
use super::arguments::ReadingBookies;
use super::text::{BAD, DOUBTFUL, GOOD, Text, count};
use super::{Console, Exit};

const AFTER_HELP: &str = "\
Without --execute it diagnoses each namespace, and says what would cure it. With it, it saves the state, then cures the
broken namespaces one at a time; their clients reconnect. If it is killed, run the same command again, in the same folder.

Examples:
  ledgerlift repair --url http://broker:8080
  ledgerlift repair zk:zk1:2181 --url http://broker:8080 --rebuild --execute";

/// Find out why a cluster does not serve its policies, and mend it
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// This cluster's own zk: address, files or bundles, for what its brokers no longer deliver
    #[arg(value_name = "INPUT")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    url: AdminUrl,
    /// Change the cluster
    #[arg(long)]
    execute: bool,
    /// Allow a cure that deletes a log or a partition, and writes it anew
    #[arg(long)]
    rebuild: bool,
    /// Only this namespace; repeatable
    #[arg(long = "namespace", value_name = "T/N")]
    namespaces: Vec<String>,
    /// Where to save the state first [default: ledgerlift-repair.avro]
    #[arg(long, value_name = "FILE")]
    state_file: Option<PathBuf>,
    /// Publish no more than this many events a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Also bring back policies that survive only in the inputs' dead ledgers
    #[arg(long, requires = "paths")]
    recover_lost: bool,
    /// Accept inputs that are not proven whole and current
    #[arg(long)]
    allow_unproven: bool,
    /// Go on without the policies that neither the brokers nor the inputs have
    #[arg(long)]
    salvage: bool,
    /// Drop values that the brokers' release cannot hold
    #[arg(long)]
    allow_loss: bool,
    #[command(flatten)]
    bookies: ReadingBookies,
    #[command(flatten)]
    risks: Risks,
    #[command(flatten)]
    reaching: Reaching,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let access = self.reaching.access();
        let mut options = Options::new(self.url.or_configured(&access)?);
        options.inputs = Inputs::new(self.paths);
        self.bookies.apply_to(&mut options.inputs);
        if options.inputs.from_bookies && options.inputs.paths.is_empty() {
            options.inputs.paths.push(options.url.clone().into());
        }
        options.inputs.namespaces = self.namespaces;
        options.inputs.recover_lost = self.recover_lost;
        options.inputs.access = access;
        options.inputs.access.interrupt = self.execute.then(catch_signals);
        options.inputs.salvage = self.salvage;
        options.execute = self.execute;
        options.rebuild = self.rebuild;
        options.state_file = self.state_file;
        options.rate = self.rate;
        options.allow_unproven = self.allow_unproven;
        options.allow_loss = self.allow_loss;
        options.allow_invalid = self.risks.allow_invalid;
        options.allow_unchecked_peers = self.risks.allow_unchecked_peers;
        let outcome = repair::run(&options, &console.progress)?;
        console.result(&outcome, |text| render(text, &outcome))?;
        if !outcome.executed {
            access::report_preflight(console, &outcome.warnings, &outcome.problems);
            return Ok(if outcome.problems.is_empty() { Exit::Clean } else { Exit::Failed });
        }
        console.to_stderr(|text| access::list_objections(text, &outcome.warnings, &outcome.problems));
        let is_whole = |found: &Namespace| found.repaired && found.verdict != Verdict::Incomplete;
        Ok(Exit::findings_if(outcome.namespaces.iter().any(|found| found.broken && !is_whole(found))))
    }
}

/// The first signal lets the repair put settings back. A second ends it at once, and the next run puts them back.
fn catch_signals() -> Arc<AtomicBool> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // Where a handler cannot be set, the signal acts as a second one.
        let _ = signal_hook::flag::register_conditional_default(signal, interrupted.clone())
            .and_then(|_| signal_hook::flag::register(signal, interrupted.clone()));
    }
    interrupted
}

fn render(text: &mut Text, outcome: &Outcome) {
    outcome.namespaces.iter().for_each(|found| render_namespace(text, found));
    let number = |is: fn(&&Namespace) -> bool| outcome.namespaces.iter().filter(is).count();
    let (broken, repaired) = (number(|found| found.broken), number(|found| found.repaired));
    let curable = number(|found| found.broken && !found.refused);
    match &outcome.state_file {
        Some(file) => {
            text.line(format_args!(
                "Repaired {repaired} of {}. Their policies are saved in {file}.",
                count(broken, "broken namespace")
            ));
            if let Some(file) = &outcome.foreign_file {
                text.line(format_args!("The foreign messages are saved in {file}."));
            }
            if let Some(command) = outcome.verify_command.as_ref().filter(|_| repaired > 0) {
                text.line(format_args!("To confirm that the brokers serve them, run: {command}"));
            }
            let mut remaining = outcome.namespaces.iter().flat_map(|found| &found.remaining);
            if remaining.any(|ailment| ailment.id == AilmentKind::NotServed) {
                text.line(
                    "Restart the brokers that do not serve their log, and run this again. Their logs may say more.",
                );
            }
        }
        None if curable > 0 => text.line(format_args!(
            "Nothing was changed. Add --execute to save the state and repair {}; the clients there will reconnect.",
            count(curable, "namespace")
        )),
        None if outcome.problems.is_empty() => text.line("Nothing needs repair."),
        None => {}
    }
    outcome.caveat.iter().for_each(|caveat| text.line(caveat));
}

fn render_namespace(text: &mut Text, found: &Namespace) {
    const INDENT: &str = "          ";
    let (style, label) = match (found.broken, found.repaired) {
        (false, _) if found.doubts.is_empty() => (GOOD, "healthy   "),
        (false, _) => (DOUBTFUL, "unproven  "),
        (true, true) => (GOOD, "repaired  "),
        (true, false) => (BAD, "broken    "),
    };
    let place = if found.backend == Backend::MetadataStore { ", in the metadata store" } else { "" };
    text.labelled(style, label, format_args!("{}, {}{place}", found.namespace, count(found.topics, "topic")));
    for same_stakes in found.ailments.chunk_by(|a, b| a.at_stake == b.at_stake) {
        same_stakes.iter().for_each(|ailment| text.line(format_args!("{INDENT}{}", ailment.detail)));
        if let Some(ailment) = same_stakes.first().filter(|_| !found.repaired) {
            text.line(format_args!("{INDENT}at stake: {}", ailment.at_stake));
        }
    }
    found.doubts.iter().for_each(|doubt| text.line(format_args!("{INDENT}{doubt}")));
    if !found.recovered.is_empty() {
        let certain = found.recovered.iter().filter(|set| set.confidence == Confidence::Certain).count();
        text.line(format_args!(
            "{INDENT}from dead ledgers: {}, of which {certain} certainly and {} possibly still applied",
            count(found.recovered.len(), "policy set"),
            found.recovered.len() - certain
        ));
    }
    if !found.cure.is_empty() {
        text.line(format_args!("{INDENT}cure: {}", found.cure.join(", ")));
    }
    found.remaining.iter().for_each(|ailment| text.labelled(DOUBTFUL, "  still:  ", &ailment.detail));
}
