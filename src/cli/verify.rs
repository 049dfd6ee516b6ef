use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ledgerlift::ops::verify::{self, Finding, Namespace, Options, Outcome, Peer, Status};
use ledgerlift::ops::{Destination, Scope};
use ledgerlift::{Error, Inputs};

use super::access::AdminUrl;
use super::arguments::{Paths, Rewriting, SelectionFlags};
use super::differences::{self, DifferingTopic};
use super::text::{BAD, DOUBTFUL, GOOD, Text, cell, count, number};
use super::{Console, Exit, summary};

/// The most findings that the table shows. `--json` lists them all.
const FINDINGS_SHOWN: usize = 50;

const AFTER_HELP: &str = "\
Compares every field with the cluster's log, then asks the admin API what the brokers serve.
Exits 3 if anything differs, is missing or is unreadable. Extra topics on the cluster are fine.
It converts for the cluster's own release, and takes every flag that `convert` has for reading.

Example:
  ledgerlift verify backup.bundle --url http://broker:8080";

/// Check that a cluster holds, and serves, the policies of any input
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_args = hide_rare_reading_flags)]
pub struct Args {
    /// Ask the admin API about every topic, not only a sample
    #[arg(long)]
    all: bool,
    /// Print credentials and whatever else can be a secret
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    subject: InputsAndCluster,
}

/// Some inputs, and the cluster that their policies are for.
#[derive(clap::Args)]
pub struct InputsAndCluster {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    url: AdminUrl,
    /// Only one kind of policy set
    #[arg(long, value_parser = PossibleValuesParser::new(["local", "global"]).map(scope))]
    scope: Option<Scope>,
    #[command(flatten)]
    rewriting: Rewriting,
    #[command(flatten)]
    selection: SelectionFlags,
}

/// Keeps the help to one screen. `convert --help` lists the flags that this hides.
pub fn hide_rare_reading_flags(flag: clap::Arg) -> clap::Arg {
    let selects = flag.get_long().is_some_and(|name| name.ends_with("namespace") || name == "topic");
    if flag.get_help_heading() == Some("Reading") && !selects { flag.hide(true) } else { flag }
}

fn scope(name: String) -> Scope {
    if name == "global" { Scope::Global } else { Scope::Local }
}

/// A [`Subject`], in the shape of the jobs' options.
pub struct SubjectOptions {
    pub file: PathBuf,
    pub url: String,
    pub reading: Inputs,
    pub destination: Destination,
    pub scope: Option<Scope>,
}

impl InputsAndCluster {
    pub fn options(self) -> Result<SubjectOptions, Error> {
        let mut paths = self.paths.paths.into_iter();
        let (file, reading) = (paths.next().unwrap_or_default(), self.selection.inputs(paths.collect()));
        let url = self.url.or_configured(&reading.access)?;
        Ok(SubjectOptions { file, url, reading, destination: self.rewriting.destination(), scope: self.scope })
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let SubjectOptions { file, url, reading, destination, scope } = self.subject.options()?;
        let mut options = Options::new(file, url);
        options.access = reading.access.clone();
        (options.reading, options.destination, options.scope) = (reading, destination, scope);
        options.all = self.all;
        options.show_secrets = self.show_secrets;
        let outcome = verify::run(&options, &console.progress)?;
        console.warn_of(&outcome.warnings);
        warn(console, &outcome);
        console.result(&outcome, |text| {
            render_counts(text, &outcome);
            summary::changes(text, &outcome.losses);
            render(text, &outcome);
        })?;
        Ok(Exit::findings_if(!outcome.matches))
    }
}

pub fn warn(console: &Console, outcome: &Outcome) {
    console.to_stderr(|text| {
        for Namespace { namespace, problems, .. } in &outcome.namespaces {
            for problem in problems {
                text.labelled(BAD.bold(), "problem: ", format_args!("{namespace}: {problem}"));
            }
        }
    });
}

fn render_counts(text: &mut Text, outcome: &Outcome) {
    let rows = outcome.namespaces.iter().map(|found| {
        let [same, differs, missing, extra, unreadable] =
            [found.same, found.differs, found.missing, found.extra, found.unreadable].map(number);
        [cell(&found.namespace), same, differs, missing, extra, unreadable]
    });
    text.table(["NAMESPACE", "SAME", "DIFFERS", "MISSING", "EXTRA", "UNREADABLE"], rows);
}

/// Prints the topics that do not match, and then the totals.
pub fn render(text: &mut Text, outcome: &Outcome) {
    let findings = outcome.namespaces.iter().flat_map(|found| &found.findings);
    let wrong: Vec<_> = findings.filter(|finding| finding.status != Status::Extra).collect();
    let shown = wrong.iter().take(FINDINGS_SHOWN).map(|Finding { topic, global, status, fields, .. }| {
        let status = match status {
            Status::Missing => "missing",
            Status::NotServed => "not served",
            _ => "differs",
        };
        DifferingTopic { topic, global: *global, status, fields }
    });
    differences::table(text, ["EXPECTED", "FOUND"], shown);
    if wrong.len() > FINDINGS_SHOWN {
        text.line(format_args!("and {} more, which --json lists", wrong.len() - FINDINGS_SHOWN));
    }
    render_totals(text, outcome);
}

pub fn render_totals(text: &mut Text, outcome: &Outcome) {
    let sum = |count: fn(&Namespace) -> u64| outcome.namespaces.iter().map(count).sum::<u64>();
    let (style, label) = match (outcome.matches, outcome.log_only) {
        (true, false) => (GOOD, "verified: "),
        (true, true) => (DOUBTFUL, "verified in the log only: "),
        (false, _) => (BAD, "not verified: "),
    };
    let totals = format!(
        "{} same ({} on topics that do not exist yet), {} differ, {} missing, {} extra, {} unreadable; the admin API answered for {}",
        sum(|found| found.same),
        sum(|found| found.not_created),
        sum(|found| found.differs),
        sum(|found| found.missing),
        sum(|found| found.extra),
        sum(|found| found.unreadable),
        sum(|found| found.asked),
    );
    text.labelled(style.bold(), label, totals);
    if outcome.log_only && sum(|found| found.same) > 0 {
        text.line("The admin API could be asked about none of the topics, so what the brokers apply was not checked.");
    }
    if !outcome.losses.is_empty() {
        text.line("The cluster cannot hold the values that are listed as lost. That fails a run without --allow-loss.");
    }
    render_peers(text, outcome);
}

fn render_peers(text: &mut Text, outcome: &Outcome) {
    for Namespace { namespace, peers, .. } in &outcome.namespaces {
        for Peer { cluster, reached, not_reached, not_asked, .. } in peers {
            let sets = count(reached + not_reached.len() as u64, "global policy set");
            let (style, answer) = match not_asked {
                Some(reason) => {
                    (DOUBTFUL, format!("could not be asked about the global policies of {namespace}: {reason}"))
                }
                None => {
                    (if not_reached.is_empty() { GOOD } else { BAD }, format!("has {reached} of {sets} of {namespace}"))
                }
            };
            text.labelled(style.bold(), "peer: ", format_args!("{cluster} {answer}"));
        }
    }
}
