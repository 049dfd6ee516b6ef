use ledgerlift::ops::check::{self, Options, Outcome, Severity};
use ledgerlift::{Error, Release, Verdict};

use super::arguments::{Paths, SelectionFlags, TargetFlags};
use super::text::{BAD, DOUBTFUL, Text, count};
use super::{Console, Exit};

const AFTER_HELP: &str = "\
The target is 2.8 unless --to names another. Exits 3 if any finding would break something.

Example:
  ledgerlift check bookie0 bookie1 bookie2 zookeeper --to 2.8.1";

/// Say beforehand what would break or change its meaning on another release
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The target cluster's name, to hold replicationClusters lists against
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Exit, Error> {
        let mut options = Options::new(self.selection.inputs(self.paths.paths), Release::DEFAULT);
        options.destination = self.target.destination();
        options.cluster = self.cluster;
        let outcome = check::run(&options, &console.progress)?;
        console.warn_and_note(&outcome.report);
        console.result(&outcome, |text| render(text, &outcome))?;
        Ok(Exit::findings_if(outcome.blockers > 0 || outcome.report.verdict == Verdict::Incomplete))
    }
}

fn render(text: &mut Text, outcome: &Outcome) {
    for finding in &outcome.findings {
        let (style, severity) =
            if finding.severity == Severity::Blocker { (BAD, "blocker") } else { (DOUBTFUL, "warning") };
        text.labelled(style.bold(), &format!("{severity} {} ({}): ", finding.id, finding.count), &finding.summary);
        finding.examples.iter().for_each(|example| text.line(format_args!("    {example}")));
        text.line(format_args!("  remedy: {}", finding.remedy));
        text.line("");
    }
    let Outcome { report, blockers, target, .. } = outcome;
    let (found, warnings) = (count(blockers, "blocker"), count(outcome.findings.len() - blockers, "warning"));
    let (events, namespaces) = (count(report.totals.events, "event"), count(report.namespaces.len(), "namespace"));
    text.line(format_args!(
        "{found} and {warnings} for Pulsar {target}, in {events} of {namespaces}. Verdict: {}",
        report.verdict
    ));
}
