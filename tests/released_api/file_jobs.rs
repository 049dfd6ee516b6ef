//! The jobs that read inputs.

use std::fmt::Debug;
use std::io;
use std::path::PathBuf;

use ledgerlift::ops::{Change, Destination, Report, cat, check, convert, diff, explain, export, inspect, releases};
use ledgerlift::{Error, FieldDifference, Inputs, Mode, Origin, Progress, Release};
use serde::Serialize;
use serde_json::Value;

use crate::Plain;

implements!(cat::Options: Debug, Clone, Plain);
fields!(cat::Options { inputs: Inputs, destination: Option<Destination>, mode: Mode, show_secrets: bool });
constructor!(cat::Options, new(inputs: Inputs));

implements!(cat::Outcome: Debug, Clone, Serialize, Plain);
fields!(cat::Outcome { report: Report, changes: Vec<Change> });

fn cat_run(
    options: &cat::Options,
    progress: &dyn Progress,
    print: impl FnMut(&str) -> io::Result<()> + Send,
) -> Result<cat::Outcome, Error> {
    cat::run(options, progress, print)
}

implements!(check::Options: Debug, Clone, Plain);
fields!(check::Options { inputs: Inputs, destination: Destination, cluster: Option<String> });
constructor!(check::Options, new(inputs: Inputs, release: Release));

implements!(check::Severity: Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Plain);
variants!(check::Severity { Blocker, Warning });

implements!(check::Finding: Debug, Clone, Serialize, Plain);
fields!(check::Finding {
    id: &'static str, severity: check::Severity, summary: String, count: u64, examples: Vec<String>, remedy: String,
});

implements!(check::Outcome: Debug, Clone, Serialize, Plain);
fields!(check::Outcome { target: Release, blockers: usize, findings: Vec<check::Finding>, report: Report });

const _: fn(&check::Options, &dyn Progress) -> Result<check::Outcome, Error> = check::run;

implements!(convert::Options: Debug, Clone, Plain);
fields!(convert::Options { inputs: Inputs, destination: Destination, output: PathBuf, mode: Mode, force: bool });
constructor!(convert::Options, new(inputs: Inputs, output: impl Into<PathBuf>));

implements!(convert::Outcome: Debug, Clone, Serialize, Plain);
fields!(convert::Outcome {
    report: Report, output: String, target: Release, mode: Mode, records: u64, changes: Vec<Change>,
});

const _: fn(&convert::Options, &dyn Progress) -> Result<convert::Outcome, Error> = convert::run;

implements!(diff::Options: Debug, Clone, Plain);
fields!(diff::Options { a: Inputs, b: Inputs, show_secrets: bool });
constructor!(diff::Options, new(a: Inputs, b: Inputs));

implements!(diff::Status: Debug, Clone, Copy, PartialEq, Eq, Serialize, Plain);
variants!(diff::Status { Differs, OnlyInA, OnlyInB });
exhaustive!(diff::Status { Differs, OnlyInA, OnlyInB });

implements!(diff::Difference: Debug, Clone, Serialize, Plain);
fields!(diff::Difference { topic: String, global: bool, status: diff::Status, fields: Vec<FieldDifference> });

implements!(diff::Outcome: Debug, Clone, Serialize, Plain);
fields!(diff::Outcome {
    same: u64, differs: u64, only_in_a: u64, only_in_b: u64, differences: Vec<diff::Difference>, a: Report, b: Report,
});

const _: fn(&diff::Options, &dyn Progress) -> Result<diff::Outcome, Error> = diff::run;

implements!(explain::Options: Debug, Clone, Plain);
fields!(explain::Options { topic: String, inputs: Inputs, destination: Option<Destination>, show_secrets: bool });
constructor!(explain::Options, new(topic: impl Into<String>, inputs: Inputs));

implements!(explain::Step: Debug, Clone, Serialize, Plain);
fields!(explain::Step {
    source: Origin, global: bool, action: &'static str, writer: Option<String>, changes: Vec<FieldDifference>,
    wins: bool,
});

implements!(explain::Reason: Debug, Clone, PartialEq, Eq, Serialize, Plain);
variants!(explain::Reason { Copied, Renamed { from: String }, Filled, Mapped, Unset, Lost });

implements!(explain::Field: Debug, Clone, Serialize, Plain);
fields!(explain::Field { global: bool, path: String, value: Value, reason: explain::Reason });

implements!(explain::Outcome: Debug, Clone, Serialize, Plain);
fields!(explain::Outcome {
    topic: String, events: Vec<explain::Step>, target: Option<Release>, fields: Vec<explain::Field>, report: Report,
});

const _: fn(&explain::Options, &dyn Progress) -> Result<explain::Outcome, Error> = explain::run;

implements!(export::Options: Debug, Clone, Plain);
fields!(export::Options { inputs: Inputs, output: PathBuf, force: bool });
constructor!(export::Options, new(inputs: Inputs, output: impl Into<PathBuf>));

implements!(export::Outcome: Debug, Clone, Serialize, Plain);
fields!(export::Outcome { report: Report, output: String, entries: u64, bytes: u64, is_share: bool });

const _: fn(&export::Options, &dyn Progress) -> Result<export::Outcome, Error> = export::run;

const _: fn(&Inputs, &dyn Progress) -> Result<Report, Error> = inspect::run;

implements!(releases::Row: Debug, Clone, Serialize, Plain);
fields!(releases::Row { schema: &'static str, span: String, releases: Vec<Release>, change: &'static str });

implements!(releases::Outcome: Debug, Clone, Serialize, Plain);
fields!(releases::Outcome { default: Release, schemas: Vec<releases::Row> });

const _: fn() -> releases::Outcome = releases::run;
