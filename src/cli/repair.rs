use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ledgerlift::ops::repair::{self, Namespace, Options, Outcome};
use ledgerlift::{Error, Inputs};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::access::{self, Reaching, Risks};
use super::text::{BAD, DOUBTFUL, GOOD, Text, count};
use super::{Console, Exit};

const AFTER_HELP: &str = "\
Without --execute it diagnoses each namespace. With it, it saves the state, then rewrites and unloads the broken
namespaces one at a time; their clients reconnect. If it stops for any reason, run the same command again.

Example:
  ledgerlift repair bookie0 bookie1 bookie2 zookeeper --url http://broker:8080 --execute";

/// Mend a cluster that was upgraded in place, or does not serve its policies
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// This cluster's own files or bundles, for what its brokers no longer deliver
    #[arg(value_name = "INPUT")]
    paths: Vec<PathBuf>,
    /// The cluster's admin URL, as in http://broker:8080
    #[arg(long)]
    url: String,
    /// Change the cluster
    #[arg(long)]
    execute: bool,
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
    /// Drop values that the brokers' release cannot hold
    #[arg(long)]
    allow_loss: bool,
    #[command(flatten)]
    risks: Risks,
    #[command(flatten)]
    reaching: Reaching,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.url);
        options.inputs = Inputs::new(self.paths);
        options.inputs.namespaces = self.namespaces;
        options.inputs.recover_lost = self.recover_lost;
        options.inputs.access = self.reaching.access();
        options.inputs.access.interrupt = self.execute.then(catch_signals);
        options.execute = self.execute;
        options.state_file = self.state_file;
        options.rate = self.rate;
        options.allow_unproven = self.allow_unproven;
        options.allow_loss = self.allow_loss;
        options.allow_invalid = self.risks.allow_invalid;
        options.allow_unchecked_peers = self.risks.allow_unchecked_peers;
        let outcome = repair::run(&options, &console.progress)?;
        access::report_preflight(console, &outcome.warnings, &outcome.problems);
        console.result(&outcome, |text| render(text, &outcome))?;
        let uncured = outcome.namespaces.iter().any(|namespace| !namespace.remaining.is_empty());
        Ok(if outcome.problems.is_empty() { Exit::findings_if(uncured) } else { Exit::Failed })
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
    for Namespace { namespace, topics, broken, ailments, repaired, remaining, .. } in &outcome.namespaces {
        let (style, label) = match (broken, repaired) {
            (false, _) => (GOOD, "healthy   "),
            (true, true) => (GOOD, "repaired  "),
            (true, false) => (BAD, "broken    "),
        };
        text.labelled(style, label, format_args!("{namespace}, {}", count(topics, "topic")));
        ailments.iter().for_each(|ailment| text.line(format_args!("          {}", ailment.detail)));
        remaining.iter().for_each(|ailment| text.labelled(DOUBTFUL, "  still:  ", &ailment.detail));
    }
    let number = |is: fn(&&Namespace) -> bool| outcome.namespaces.iter().filter(is).count();
    let (broken, repaired) = (number(|namespace| namespace.broken), number(|namespace| namespace.repaired));
    match &outcome.state_file {
        _ if !outcome.problems.is_empty() => {}
        Some(file) => {
            text.line(format_args!(
                "Repaired {repaired} of {}. Their policies are saved in {file}.",
                count(broken, "broken namespace")
            ));
            if repaired < broken {
                text.line("Restart the brokers that own the others, and run this again. Their logs may say more.");
            }
        }
        None if broken == 0 => text.line("Nothing needs repair."),
        None => text.line(format_args!(
            "Nothing was changed. Add --execute to save the state and repair {}; the clients there will reconnect.",
            count(broken, "namespace")
        )),
    }
}
