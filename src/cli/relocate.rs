use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ledgerlift::ops::Backend;
use ledgerlift::ops::relocate::{self, Action, Options, Outcome};
use ledgerlift::{Error, Inputs};

use super::access::{self, AdminUrl, Reaching};
use super::text::{Text, cell, number};
use super::{Console, Exit};

const AFTER_HELP: &str = "\
Without --execute it shows the plan. Into the metadata store takes two runs, with a restart of the brokers between them,
and each run says what comes next. If it stops for any reason, run the same command again, in the same folder.

Examples:
  ledgerlift relocate --into metadata-store --url http://broker:8080 --rebuild --execute
  ledgerlift relocate zk:zk1:2181 --into log --url http://broker:8080 --namespace acme/orders --execute";

/// Take namespaces' policies from their logs to the metadata store (PIP-469), or back
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// This cluster's zk: address or ZooKeeper's files, for what the admin API does not show
    #[arg(value_name = "INPUT")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    url: AdminUrl,
    /// Where the policies are to be kept
    #[arg(long, value_name = "PLACE", value_parser = PossibleValuesParser::new(["metadata-store", "log"]).map(backend))]
    into: Backend,
    /// Change the cluster
    #[arg(long)]
    execute: bool,
    /// Allow deleting each log, once the metadata store has its policies
    #[arg(long)]
    rebuild: bool,
    /// Only this namespace, or those that match a glob; repeatable
    #[arg(long = "namespace", value_name = "T/N")]
    namespaces: Vec<String>,
    /// Not this namespace, or those that match a glob; repeatable
    #[arg(long = "exclude-namespace", value_name = "T/N")]
    excluded_namespaces: Vec<String>,
    /// Where to save the state first [default: ledgerlift-repair.avro]
    #[arg(long, value_name = "FILE")]
    state_file: Option<PathBuf>,
    /// Write no more than this many policy sets a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Accept policies, or brokers' settings, that are not proven
    #[arg(long)]
    allow_unproven: bool,
    /// Go on without what the new place cannot hold
    #[arg(long)]
    allow_loss: bool,
    #[command(flatten)]
    reaching: Reaching,
}

fn backend(name: String) -> Backend {
    if name == "log" { Backend::Log } else { Backend::MetadataStore }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let access = self.reaching.access();
        let mut options = Options::new(self.url.or_configured(&access)?, self.into);
        options.inputs = Inputs::new(self.paths);
        options.inputs.namespaces = self.namespaces;
        options.inputs.excluded_namespaces = self.excluded_namespaces;
        options.inputs.access = access;
        options.execute = self.execute;
        options.rebuild = self.rebuild;
        options.state_file = self.state_file;
        options.rate = self.rate;
        options.allow_unproven = self.allow_unproven;
        options.allow_loss = self.allow_loss;
        let outcome = relocate::run(&options, &console.progress)?;
        console.result(&outcome, |text| render(text, &outcome))?;
        if outcome.executed {
            console.to_stderr(|text| access::list_objections(text, &outcome.warnings, &outcome.problems));
            return Ok(Exit::findings_if(!outcome.problems.is_empty()));
        }
        access::report_preflight(console, &outcome.warnings, &outcome.problems);
        Ok(if outcome.problems.is_empty() { Exit::Clean } else { Exit::Failed })
    }
}

fn render(text: &mut Text, outcome: &Outcome) {
    if outcome.namespaces.is_empty() {
        if outcome.problems.is_empty() {
            text.line("No selected namespace has to move.");
        }
        return;
    }
    let rows = outcome.namespaces.iter().map(|found| {
        let step = match (found.action, found.done) {
            (Action::Protect, false) => "save, and keep every message",
            (Action::Protect, true) => "saved, and keeps every message",
            (_, false) => "save, write, and read back",
            (_, true) => "moved",
        };
        [cell(&found.namespace), number(found.topics), number(found.carried), cell(step)]
    });
    text.table(["NAMESPACE", "POLICY SETS", "TO MOVE", "THIS RUN"], rows);
    outcome.state_file.iter().for_each(|file| text.line(format_args!("Their policies are saved in {file}.")));
    if outcome.problems.is_empty() {
        text.line(if outcome.executed { "Next:" } else { "Nothing was changed. Add --execute to do that, and then:" });
        (1..).zip(&outcome.next_steps).for_each(|(number, step)| text.line(format_args!("  {number}. {step}")));
    }
}
