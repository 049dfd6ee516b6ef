//! Results go to standard output; progress, warnings and errors to standard error.

use std::io::{self, ErrorKind, Write};

use ledgerlift::Error;
use ledgerlift::ops::Report;
use serde::Serialize;

use super::progress::Bar;
use super::text::{self, BAD, Text};
use super::{Exit, summary};

pub struct Console {
    pub json: bool,
    pub quiet: bool,
    pub progress: Bar,
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        Console { json, quiet, progress: Bar::new(!quiet) }
    }

    /// Prints the outcome as JSON, or as `render` puts it.
    pub fn result(&self, outcome: &impl Serialize, render: impl FnOnce(&mut Text)) -> Result<(), Error> {
        self.progress.clear();
        let written = if self.json {
            let json = serde_json::to_string_pretty(outcome).map_err(io::Error::from);
            json.and_then(|json| writeln!(io::stdout(), "{}", text::escape_json(&json)))
        } else {
            let mut text = Text::default();
            render(&mut text);
            anstream::stdout().write_all(text.as_str().as_bytes())
        };
        match written {
            // The job is done, and its exit code still counts for whoever closed the pipe.
            Err(source) if source.kind() != ErrorKind::BrokenPipe => {
                Err(Error::Write { path: "standard output".into(), source })
            }
            _ => Ok(()),
        }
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
        let _ = anstream::stderr().write_all(text.as_str().as_bytes());
    }

    /// Prints the gaps and doubts behind a verdict other than `complete`.
    pub fn warn(&self, report: &Report) {
        self.to_stderr(|text| summary::warnings(text, report));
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
        json["error"] = error.to_string().into();
        self.to_stderr(|text| text.labelled(BAD.bold(), "error: ", error));
        // The error is on standard error already.
        let _ = self.result(&json, |_| {});
        if matches!(error, Error::Usage(_)) { Exit::Usage } else { Exit::Failed }
    }
}
