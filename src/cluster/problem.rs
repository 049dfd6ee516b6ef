//! Why a job will not change a cluster.

use serde::Serialize;

use crate::broker;
use crate::pipeline::Change;

/// A reason not to go ahead. A job lists all that it finds before it changes anything.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// A name for the kind of problem that scripts can rely on, such as `no-namespace`.
    pub id: &'static str,
    /// What is wrong, and where.
    pub problem: String,
    /// What to do about it.
    pub remedy: String,
}

impl Problem {
    pub(crate) fn new(id: &'static str, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Problem { id, problem: problem.into(), remedy: remedy.into() }
    }

    pub(crate) fn policies_disabled() -> Self {
        let remedy = "set systemTopicEnabled=true and topicLevelPoliciesEnabled=true on every broker, and restart them";
        Problem::new("policies-disabled", "topic policies are turned off on this cluster", remedy)
    }

    /// Turns a refusal into a problem with that remedy, and leaves any other error as it is.
    pub(crate) fn from_denial(error: broker::Error, remedy: impl Into<String>) -> Result<Self, broker::Error> {
        match error {
            broker::Error::Denied { action, reason } => {
                Ok(Problem::new("rights", format!("this role may not {action} ({reason})"), remedy))
            }
            other => Err(other),
        }
    }
}

/// What speaks against a change. A problem stops it, and a warning does not.
#[derive(Debug, Default)]
pub struct Objections {
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// The change does away with a value that the admin API refuses, so going back would be objected to.
    pub replaces_invalid: bool,
}

impl Objections {
    /// A problem of the whole cluster can be found in each namespace, and is listed once.
    pub fn extend(&mut self, other: Objections) {
        self.warnings.extend(other.warnings);
        self.replaces_invalid |= other.replaces_invalid;
        for problem in other.problems {
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }
}

/// The losses among a conversion's changes, in words. `None` if there is none.
pub fn lost_fields(changes: &[Change]) -> Option<String> {
    let describe = |change: &Change| match change {
        Change::Loss { field, topics, .. } => {
            Some(format!("{field} (set on {})", examples(topics).unwrap_or_default()))
        }
        _ => None,
    };
    let lost: Vec<_> = changes.iter().filter_map(describe).collect();
    (!lost.is_empty()).then(|| lost.join("; "))
}

/// The first few names and how many more there are, or `None` if there is none.
pub fn examples(names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    const SHOWN: usize = 3;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.to_string()).collect();
    match names.count() {
        0 => (!shown.is_empty()).then(|| shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}
