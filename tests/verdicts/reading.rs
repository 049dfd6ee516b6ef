//! Runs ledgerlift on some inputs: this build's library, or the binary that `LEDGERLIFT_BINARY` names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use ledgerlift::ops::{cat, export};
use ledgerlift::{Error, Inputs};
use serde_json::Value;

use crate::cluster::Policies;

/// What `cat --json` gives.
#[derive(Debug)]
pub struct Reading {
    /// Null if the inputs were refused.
    pub report: Value,
    /// `None` if nothing was printed.
    pub rows: Option<Vec<Value>>,
    pub error: String,
}

fn other_binary(job: &str, inputs: &Inputs) -> Option<Command> {
    let mut command = Command::new(std::env::var_os("LEDGERLIFT_BINARY")?);
    command.args([job, "--json"]).args(&inputs.paths);
    command.args(inputs.namespaces.iter().flat_map(|name| ["--namespace", name]));
    command.args(inputs.as_of.map(|time| format!("--as-of={time}")));
    command.args(inputs.salvage.then_some("--salvage")).args(inputs.recover_lost.then_some("--recover-lost"));
    Some(command)
}

pub fn read(paths: &[PathBuf], adjust: impl FnOnce(&mut Inputs)) -> Reading {
    let mut inputs = Inputs::new(paths);
    adjust(&mut inputs);
    if let Some(mut command) = other_binary("cat", &inputs) {
        let output = command.arg("--show-secrets").output().unwrap();
        // Wrong usage, such as no input at all, is refused before `--json` is read.
        let mut report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let rows = report["topics"].take().as_array().cloned();
        return Reading { report, rows, error: String::from_utf8_lossy(&output.stderr).into_owned() };
    }
    let (mut options, mut rows) = (cat::Options::new(inputs), Vec::new());
    options.show_secrets = true;
    let outcome = cat::run(&options, &(), |lines| {
        rows.extend(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        Ok(())
    });
    let (report, rows, error) = match outcome {
        Ok(outcome) => (serde_json::to_value(outcome.report).unwrap(), Some(rows), String::new()),
        Err(Error::Incomplete(report)) => (serde_json::to_value(report).unwrap(), None, String::new()),
        Err(error) => (Value::Null, None, error.to_string()),
    };
    Reading { report, rows, error }
}

/// `None` if the inputs were refused.
pub fn export(paths: &[PathBuf], namespaces: &[String], bundle: &Path) -> Option<PathBuf> {
    let mut inputs = Inputs::new(paths);
    inputs.namespaces = namespaces.into();
    let is_written = match other_binary("export", &inputs) {
        Some(mut command) => command.arg("-o").arg(bundle).output().unwrap().status.success(),
        None => export::run(&export::Options::new(inputs, bundle), &()).is_ok(),
    };
    is_written.then(|| bundle.to_owned())
}

impl Reading {
    pub fn namespaces(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.report["namespaces"].as_array().into_iter().flatten().map(|own| (own["namespace"].as_str().unwrap(), own))
    }

    #[track_caller]
    pub fn namespace(&self, name: &str) -> &Value {
        self.namespaces().find(|(own, _)| *own == name).unwrap_or_else(|| panic!("no {name} in {self:#?}")).1
    }

    pub fn rows_of(&self, namespace: &str) -> impl Iterator<Item = &Value> {
        let prefix = format!("://{namespace}/");
        self.rows.iter().flatten().filter(move |row| row["topic"].as_str().unwrap().contains(&prefix))
    }

    pub fn policies(&self, namespace: &str) -> Policies {
        let ttl = |row: &Value| row["policies"]["messageTTLInSeconds"].as_i64().unwrap() as i32;
        self.rows_of(namespace).map(|row| (row["topic"].as_str().unwrap().to_owned(), ttl(row))).collect()
    }

    /// What the verdict covers, and for each of `namespaces` its number of policy sets and its kinds of gaps and doubts.
    pub fn outline(&self, namespaces: &[&str]) -> String {
        let Some(covers) = self.report["covers"].as_str() else { return "refused".into() };
        let of_namespace = |name: &&str| {
            let Some((_, own)) = self.namespaces().find(|(own, _)| own == name) else { return "-".to_owned() };
            let list = |field: &str| own[field].as_array().into_iter().flatten();
            let kinds = list("gaps").map(|gap| &gap["kind"]).chain(list("doubt_kinds"));
            let kinds: BTreeSet<_> = kinds.map(|kind| format!(",{}", kind.as_str().unwrap())).collect();
            format!("{}{}", self.rows_of(name).count(), String::from_iter(kinds))
        };
        format!("{covers} {}", Vec::from_iter(namespaces.iter().map(of_namespace)).join(" "))
    }

    /// The verdict and its reasons, or the error.
    pub fn summary(&self) -> String {
        let reasons =
            self.namespaces().map(|(name, own)| format!("{name} {} {} {}", own["verdict"], own["doubts"], own["gaps"]));
        format!("{}{}", self.error, reasons.collect::<Vec<_>>().join("; "))
    }
}
