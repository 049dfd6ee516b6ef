//! Holds the binary to the exit codes and JSON fields that were recorded from the released one. See `fixtures/README.md`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Recording {
    runs: Vec<RecordedRun>,
    /// By command, what [`describe`] says of all its runs.
    fields: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Deserialize)]
struct RecordedRun {
    line: String,
    exit: i32,
}

/// Repeats the runs of `fixtures/released/NAME`, in order. Further fields and values may appear; none may be gone.
///
/// `run` is given a command line and the exit code to assert, and gives what the binary printed on standard output.
/// `amendments` are for results that the release had wrong. Each replaces the run with its line, or else is added.
pub fn assert_runs_as_recorded(name: &str, amendments: &[(&str, i32)], run: impl Fn(&str, i32) -> String) {
    let path = format!("{}/fixtures/released/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut recording: Recording = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for &(line, exit) in amendments {
        match recording.runs.iter_mut().find(|recorded| recorded.line == line) {
            Some(recorded) => recorded.exit = exit,
            None => recording.runs.push(RecordedRun { line: line.to_owned(), exit }),
        }
    }
    let mut found: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for RecordedRun { line, exit } in &recording.runs {
        let printed = run(&format!("{line} --json"), *exit);
        // Wrong usage is refused before `--json` is read.
        if *exit != 2 {
            let report = serde_json::from_str(&printed).unwrap_or_else(|error| panic!("{line}: {error}\n{printed}"));
            describe("", &report, found.entry(line.split(' ').next().unwrap()).or_default());
        }
    }
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(recording.fields.keys()));
    for (command, fields) in &recording.fields {
        let gone: Vec<_> = fields.difference(&found[command.as_str()]).collect();
        assert!(gone.is_empty(), "`{command} --json` no longer has {gone:#?}");
    }
}

/// Says of every field that it is there (`.a[].b`), what its type is (`.a[].b: string`), and what it holds (`.a[].b = c`).
fn describe(path: &str, value: &Value, facts: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(text) => {
            facts.insert(format!("{path} = {text}"));
            "string"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| describe(&format!("{path}[]"), item, facts));
            "array"
        }
        Value::Object(members) => {
            members.iter().for_each(|(name, member)| describe(&format!("{path}.{name}"), member, facts));
            "object"
        }
    };
    facts.extend([path.to_owned(), format!("{path}: {kind}")]);
}
