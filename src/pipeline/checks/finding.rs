//! A finding of `check`, and how its cases are counted.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

const EXAMPLES: usize = 3;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Something would break.
    Blocker,
    /// Something would behave differently, or is worth putting right.
    Warning,
}

/// Everything with one cause.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A name for the cause that stays the same between releases of ledgerlift.
    pub id: &'static str,
    /// Whether it would break something.
    pub severity: Severity,
    /// What would happen.
    pub summary: String,
    /// How many namespaces, events or topics it concerns.
    pub count: u64,
    /// Up to three of them.
    pub examples: Vec<String>,
    /// What to do about it.
    pub remedy: String,
}

/// A finding, without its count and examples.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cause {
    severity: Severity,
    id: &'static str,
    summary: String,
    remedy: String,
}

impl Cause {
    pub fn blocker(id: &'static str, summary: impl Into<String>, remedy: impl Into<String>) -> Self {
        Cause { severity: Severity::Blocker, id, summary: summary.into(), remedy: remedy.into() }
    }

    pub fn warning(id: &'static str, summary: impl Into<String>, remedy: impl Into<String>) -> Self {
        Cause { severity: Severity::Warning, ..Cause::blocker(id, summary, remedy) }
    }
}

/// Each cause's count and first examples.
#[derive(Default)]
pub(super) struct Causes(BTreeMap<Cause, (u64, BTreeSet<String>)>);

impl Causes {
    pub fn add(&mut self, cause: Cause, example: impl Into<String>) {
        self.add_many(cause, 1, [example.into()]);
    }

    pub fn add_many(&mut self, cause: Cause, count: u64, examples: impl IntoIterator<Item = String>) {
        let (total, kept) = self.0.entry(cause).or_default();
        *total += count;
        kept.extend(examples);
        while kept.len() > EXAMPLES {
            kept.pop_last();
        }
    }

    pub fn merge(mut self, other: Causes) -> Causes {
        other.0.into_iter().for_each(|(cause, (count, examples))| self.add_many(cause, count, examples));
        self
    }

    /// Blockers first.
    pub fn into_findings(self) -> Vec<Finding> {
        let finding = |(cause, (count, examples)): (Cause, (u64, BTreeSet<String>))| {
            let Cause { severity, id, summary, remedy } = cause;
            Finding { id, severity, summary, count, examples: examples.into_iter().collect(), remedy }
        };
        self.0.into_iter().map(finding).collect()
    }
}
