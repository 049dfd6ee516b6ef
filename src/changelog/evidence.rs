//! What scanning the files and asking the bookies showed, beyond the entries themselves. A bundle carries it along.

use std::collections::{BTreeMap, BTreeSet};

use super::bookies::Directory;
use crate::bookkeeper::EntryHeader;
use crate::metadata::NamespaceScope;

/// A record that failed its digest. It shows that something was written, even if not what.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damaged {
    pub header: EntryHeader,
    /// Its digest and payload together.
    pub size: i64,
    /// The file and the offset.
    pub place: String,
}

/// How running bookies answered when they were asked for one ledger.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BookieAnswers {
    /// Those that were asked where the open ledger ends.
    pub asked_for_end: BTreeSet<String>,
    /// Those that left a question open, each with words that follow its name.
    pub failures: BTreeMap<String, String>,
}

impl BookieAnswers {
    /// Whether the bookie has no entry of the open ledger that the store lacks, as a whole copy of it would show.
    pub fn has_told_all(&self, bookie: &str) -> bool {
        self.asked_for_end.contains(bookie) && !self.failures.contains_key(bookie)
    }

    /// `bookie A cannot be reached; bookie B asks for a login`, if any failed.
    pub fn describe_failures(&self) -> Option<String> {
        let failures = self.failures.iter().map(|(bookie, failure)| format!("bookie {bookie} {failure}"));
        failures.reduce(|all, next| format!("{all}; {next}"))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub directories: Vec<Directory>,
    pub damaged: Vec<Damaged>,
    /// Stretches of files that could not be read as records.
    pub unreadable: Vec<String>,
    /// The highest ledger of any topic in the files, which dates them, with the namespaces that they were kept for.
    pub highest_ledgers: Vec<(NamespaceScope, i64)>,
    pub has_entry_logs: bool,
    pub has_journals: bool,
    /// By ledger, for those that were read from running bookies.
    pub answers: BTreeMap<i64, BookieAnswers>,
}

impl Evidence {
    pub fn merge(&mut self, other: Evidence) {
        self.directories.extend(other.directories);
        self.damaged.extend(other.damaged);
        self.unreadable.extend(other.unreadable);
        for (scope, ledger) in other.highest_ledgers {
            match self.highest_ledgers.iter_mut().find(|(own, _)| *own == scope) {
                Some((_, highest)) => *highest = ledger.max(*highest),
                None => self.highest_ledgers.push((scope, ledger)),
            }
        }
        self.has_entry_logs |= other.has_entry_logs;
        self.has_journals |= other.has_journals;
        self.answers.extend(other.answers);
    }

    /// Makes it speak for the namespaces of `scope` alone.
    pub fn narrow(&mut self, scope: &NamespaceScope) {
        self.directories.iter_mut().for_each(|directory| directory.scope.narrow(scope));
        self.highest_ledgers.iter_mut().for_each(|(own, _)| own.narrow(scope));
    }

    /// The highest ledger in the files that would hold the entries of `namespace`.
    pub fn highest_ledger(&self, namespace: &str) -> Option<i64> {
        self.highest_ledgers.iter().filter(|(scope, _)| scope.contains(namespace)).map(|(_, ledger)| *ledger).max()
    }

    pub fn lacks_journals(&self) -> bool {
        self.has_entry_logs && !self.has_journals
    }
}
