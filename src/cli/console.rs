//! Results go to standard output; progress, warnings and errors to standard error.

use std::io::{self, BufWriter, ErrorKind, Write};

use ledgerlift::Error;
use ledgerlift::ops::Report;
use serde::Serialize;

use super::progress::Bar;
use super::text::{self, BAD, DOUBTFUL, Text};
use super::typed_secrets::TypedSecrets;
use super::{Exit, summary};

/// A job's exit code still counts for whoever has closed the pipe.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub fn unwritable(source: io::Error) -> Error {
    Error::Write { path: "standard output".into(), source }
}

pub struct Console {
    pub json: bool,
    pub quiet: bool,
    pub progress: Bar,
    secrets: TypedSecrets,
}

impl Console {
    pub fn new(json: bool, quiet: bool, secrets: TypedSecrets) -> Self {
        Console { json, quiet, progress: Bar::new(!quiet), secrets }
    }

    /// Prints the outcome as JSON, or as `render` puts it.
    pub fn result(&self, outcome: &impl Serialize, render: impl FnOnce(&mut Text)) -> Result<(), Error> {
        self.progress.clear();
        let written = if self.json {
            let mut out = BufWriter::new(io::stdout().lock());
            text::write_json(&mut out, outcome, true).and_then(|()| writeln!(out)).and_then(|()| out.flush())
        } else {
            let mut text = Text::default();
            render(&mut text);
            text.print()
        };
        unless_closed(written).map_err(unwritable)
    }

    /// As [`Console::result`], for a command whose text is only an account of what it did.
    pub fn summary(&self, outcome: &impl Serialize, render: impl FnOnce(&mut Text)) -> Result<(), Error> {
        self.result(outcome, |text| {
            if !self.quiet {
                render(text)
            }
        })
    }

    pub fn to_stderr(&self, render: impl FnOnce(&mut Text)) {
        self.progress.clear();
        let mut text = Text::default();
        render(&mut text);
        // A failure to write to standard error has nowhere to be reported.
        let _ = anstream::stderr().write_all(self.secrets.hide(text.as_str()).as_bytes());
    }

    /// Prints the gaps and doubts behind a verdict other than `complete`.
    pub fn warn(&self, report: &Report) {
        self.to_stderr(|text| summary::warnings(text, report));
    }

    pub fn warn_of(&self, warnings: &[String]) {
        self.to_stderr(|text| summary::limited(text, DOUBTFUL, "warning: ", warnings.to_vec()));
    }

    /// Prints a report's warnings and notes to standard error, for a command whose standard output holds only data.
    pub fn warn_and_note(&self, report: &Report) {
        self.warn(report);
        if !self.quiet {
            self.to_stderr(|text| summary::notes(text, report));
        }
    }

    pub fn fail(&self, error: &Error) -> Exit {
        let mut json = serde_json::json!({});
        match error {
            Error::Write { source, .. } if source.kind() == ErrorKind::BrokenPipe => return Exit::Clean,
            Error::Incomplete(report) | Error::Unproven(report) => {
                self.warn_and_note(report);
                json = serde_json::to_value(report).unwrap_or(json);
            }
            Error::Loss(changes) => {
                self.to_stderr(|text| summary::changes(text, changes));
                json["changes"] = serde_json::to_value(changes).unwrap_or_default();
            }
            _ => {}
        }
        json["error"] = self.secrets.hide(&error.to_string()).into();
        self.to_stderr(|text| text.labelled(BAD.bold(), "error: ", error));
        // The error is on standard error already.
        let _ = self.result(&json, |_| {});
        if matches!(error, Error::Usage(_)) { Exit::Usage } else { Exit::Failed }
    }
}
