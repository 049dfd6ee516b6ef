use std::path::PathBuf;

use ledgerlift::Error;
use ledgerlift::ops::verify::{self, Finding, Namespace, Options, Outcome, Status};

use super::access::Reaching;
use super::differences::{self, DifferingTopic};
use super::text::{BAD, GOOD, Text, cell, number};
use super::{Console, Exit};

/// The most findings that the table shows. `--json` lists them all.
const FINDINGS_SHOWN: usize = 50;

const AFTER_HELP: &str = "\
Compares every field with the cluster's log, then asks the admin API what the brokers serve.
Exits 3 if anything differs, is missing or is unreadable. Extra topics on the cluster are fine.

Example:
  ledgerlift verify replay.avro --url http://broker:8080";

/// Check that a cluster holds, and serves, what a replay file says
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Ask the admin API about every topic, not only a sample
    #[arg(long)]
    all: bool,
    /// Print offload credentials, which are otherwise masked
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    reaching: Reaching,
}

/// A replay file, and the cluster that it is for.
#[derive(clap::Args)]
pub struct Subject {
    /// A replay file, as `convert` writes it
    pub file: PathBuf,
    /// The cluster's admin URL, as in http://broker:8080
    #[arg(long)]
    pub url: String,
    /// Only this namespace of the file; repeatable
    #[arg(long = "namespace", value_name = "T/N")]
    pub namespaces: Vec<String>,
    /// Only topics that match, by full or local name; repeatable
    #[arg(long = "topic", value_name = "GLOB")]
    pub topics: Vec<String>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.subject.file, self.subject.url);
        options.namespaces = self.subject.namespaces;
        options.topics = self.subject.topics;
        options.access = self.reaching.access();
        options.all = self.all;
        options.show_secrets = self.show_secrets;
        let outcome = verify::run(&options, &console.progress)?;
        warn(console, &outcome);
        console.result(&outcome, |text| {
            render_counts(text, &outcome);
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

    let sum = |count: fn(&Namespace) -> u64| outcome.namespaces.iter().map(count).sum::<u64>();
    let (style, label) = if outcome.matches { (GOOD, "verified: ") } else { (BAD, "not verified: ") };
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
}
