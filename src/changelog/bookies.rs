//! Which bookies were copied whole. Only such a bookie can testify that it lacks an entry.

use std::collections::BTreeSet;
use std::fmt;

use crate::bookkeeper::cookie::Cookie;
use crate::metadata::NamespaceScope;

/// One directory with a cookie in it, and what else it held.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directory {
    pub path: String,
    pub cookie: Cookie,
    /// The namespaces whose entries were kept, if it comes from a bundle.
    pub scope: NamespaceScope,
    pub has_entry_logs: bool,
    pub journals: BTreeSet<u64>,
    /// The journal that its `lastMark` names.
    pub marked_journal: Option<u64>,
    pub flaw: Option<Flaw>,
}

/// Why a bookie may hold entries that the inputs do not. Each text is a file's name, or says where in a file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Flaw {
    NotAmongInputs,
    ExportedForOthers,
    NoJournals,
    LacksLedgerDirectory,
    LacksJournal(u64),
    LacksNewestEntryLog(u64),
    CutJournal(String),
    CutEntryLog(String),
    Unreadable(String),
    Vanished(String),
    /// With `journalWriteData=false`, a bookie acknowledges entries that are only in its memory.
    JournalsNoData {
        journal: String,
    },
    /// The copy is older than this ledger of the namespace, or has lost it.
    LacksSchemaLedger(i64),
    /// In the words of a bundle.
    Described(String),
}

/// Follows the bookie's name.
impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flaw::NotAmongInputs => f.write_str("is not among the inputs, or its VERSION files are not"),
            Flaw::ExportedForOthers => f.write_str("was exported for other namespaces"),
            Flaw::NoJournals => f.write_str("was copied without its journals"),
            Flaw::LacksLedgerDirectory => f.write_str("was copied without all of its ledger directories"),
            Flaw::LacksJournal(id) => write!(f, "lacks its journal {id:x}.txn"),
            Flaw::LacksNewestEntryLog(id) => write!(f, "lacks its newest entry log, {id:x}.log, or has it empty"),
            Flaw::CutJournal(file) => write!(f, "has a journal that was cut short, {file}"),
            Flaw::CutEntryLog(file) => write!(f, "has an entry log that was cut short, {file}"),
            Flaw::Unreadable(stretch) => write!(f, "has {stretch}"),
            Flaw::Vanished(file) => write!(f, "was changing: {file} vanished while it was read"),
            Flaw::JournalsNoData { journal } => {
                write!(
                    f,
                    "journals no data, as with journalWriteData=false: {journal} has ledgers without their entries"
                )
            }
            Flaw::LacksSchemaLedger(id) => write!(f, "lacks schema ledger {id}, so its copy may be older than the log"),
            Flaw::Described(words) => f.write_str(words),
        }
    }
}

/// Why `bookie` may hold entries of `namespace` that the inputs do not. `None` if it cannot.
pub fn flaw(directories: &[Directory], bookie: &str, namespace: &str) -> Option<Flaw> {
    let (own, for_others): (Vec<_>, Vec<_>) = directories
        .iter()
        .filter(|directory| directory.cookie.bookie == bookie)
        .partition(|directory| directory.scope.contains(namespace));
    let Some(cookie) = own.first().map(|directory| &directory.cookie) else {
        return Some(if for_others.is_empty() { Flaw::NotAmongInputs } else { Flaw::ExportedForOthers });
    };
    let count = |has: fn(&Directory) -> bool| {
        own.iter().filter(|directory| has(directory)).map(|directory| &directory.path).collect::<BTreeSet<_>>().len()
    };
    if count(|directory| !directory.journals.is_empty()) < cookie.journal_directories {
        return Some(Flaw::NoJournals);
    }
    if count(|directory| directory.has_entry_logs) < cookie.ledger_directories {
        return Some(Flaw::LacksLedgerDirectory);
    }
    // With several journal directories there is a mark for each, and nothing says which is whose.
    let mark =
        own.iter().filter_map(|directory| directory.marked_journal).max().filter(|_| cookie.journal_directories == 1);
    let lost_journal = |directory: &&Directory| {
        let (first, last) = directory.journals.first().zip(directory.journals.last())?;
        let from = mark.filter(|mark| *mark > 0).unwrap_or(*first);
        (from..=from.max(*last)).find(|id| !directory.journals.contains(id))
    };
    let lost_journal = own.iter().find_map(lost_journal).map(Flaw::LacksJournal);
    lost_journal.or_else(|| own.iter().find_map(|directory| directory.flaw.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bookie(journals: &[u64], mark: u64) -> Vec<Directory> {
        let cookie = Cookie { bookie: "b:1".into(), cluster: None, journal_directories: 1, ledger_directories: 1 };
        let empty = Directory {
            path: "j".into(),
            cookie,
            scope: NamespaceScope::default(),
            has_entry_logs: false,
            journals: BTreeSet::new(),
            marked_journal: None,
            flaw: None,
        };
        let ledgers = Directory { path: "l".into(), has_entry_logs: true, marked_journal: Some(mark), ..empty.clone() };
        vec![Directory { journals: journals.iter().copied().collect(), ..empty }, ledgers]
    }

    #[test]
    fn every_journal_from_the_mark_on_must_be_there() {
        let flaw = |journals: &[u64], mark| flaw(&bookie(journals, mark), "b:1", "t/n");
        assert_eq!(flaw(&[2, 5, 6], 5), None);
        assert_eq!(flaw(&[5, 6], 0), None);
        assert_eq!(flaw(&[5, 7], 5), Some(Flaw::LacksJournal(6)));
        assert_eq!(flaw(&[6], 5), Some(Flaw::LacksJournal(5)));
        assert_eq!(flaw(&[4], 5), Some(Flaw::LacksJournal(5)));
    }

    #[test]
    fn both_kinds_of_directory_must_be_there() {
        assert_eq!(flaw(&bookie(&[], 5), "b:1", "t/n"), Some(Flaw::NoJournals));
        assert_eq!(flaw(&bookie(&[5], 5)[..1], "b:1", "t/n"), Some(Flaw::LacksLedgerDirectory));
        assert_eq!(flaw(&bookie(&[5], 5), "c:1", "t/n"), Some(Flaw::NotAmongInputs));
    }

    #[test]
    fn a_narrowed_export_testifies_only_for_its_own_namespaces() {
        let mut directories = bookie(&[5], 5);
        directories.iter_mut().for_each(|directory| directory.scope = NamespaceScope::new(&["t/n".into()], &[]));
        assert_eq!(flaw(&directories, "b:1", "t/n"), None);
        assert_eq!(flaw(&directories, "b:1", "t/other"), Some(Flaw::ExportedForOthers));
    }
}
