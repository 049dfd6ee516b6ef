//! Which bookies were copied whole. Only such a bookie can testify that it lacks an entry.

use std::collections::BTreeSet;

use crate::bookkeeper::cookie::Cookie;

/// One directory with a cookie in it, and what else it held.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directory {
    pub path: String,
    pub cookie: Cookie,
    pub has_entry_logs: bool,
    pub journals: BTreeSet<u64>,
    /// The journal that its `lastMark` names.
    pub marked_journal: Option<u64>,
    /// Why entries may be missing from what was read.
    pub flaw: Option<String>,
}

/// Why `bookie` may hold entries that the inputs do not. `None` if it cannot.
pub fn flaw(directories: &[Directory], bookie: &str) -> Option<String> {
    let own: Vec<_> = directories.iter().filter(|directory| directory.cookie.bookie == bookie).collect();
    let Some(cookie) = own.first().map(|directory| &directory.cookie) else {
        return Some("is not among the inputs, or its VERSION files are not".to_owned());
    };
    let count = |has: fn(&Directory) -> bool| {
        own.iter().filter(|directory| has(directory)).map(|directory| &directory.path).collect::<BTreeSet<_>>().len()
    };
    if count(|directory| !directory.journals.is_empty()) < cookie.journal_directories {
        return Some("was copied without its journals".to_owned());
    }
    if count(|directory| directory.has_entry_logs) < cookie.ledger_directories {
        return Some("was copied without all of its ledger directories".to_owned());
    }
    let mark =
        own.iter().filter_map(|directory| directory.marked_journal).max().filter(|_| cookie.journal_directories == 1);
    let lost_journal = |directory: &&Directory| {
        let (first, last) = directory.journals.first().zip(directory.journals.last())?;
        let from = mark.filter(|mark| *mark > 0).unwrap_or(*first);
        (from..=from.max(*last)).find(|id| !directory.journals.contains(id))
    };
    let lost_journal = own.iter().find_map(lost_journal).map(|id| format!("lacks its journal {id:x}.txn"));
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
        assert_eq!(flaw(&bookie(&[2, 5, 6], 5), "b:1"), None);
        assert_eq!(flaw(&bookie(&[5, 6], 0), "b:1"), None);
        assert_eq!(flaw(&bookie(&[5, 7], 5), "b:1").unwrap(), "lacks its journal 6.txn");
        assert_eq!(flaw(&bookie(&[6], 5), "b:1").unwrap(), "lacks its journal 5.txn");
        assert_eq!(flaw(&bookie(&[4], 5), "b:1").unwrap(), "lacks its journal 5.txn");
    }

    #[test]
    fn both_kinds_of_directory_must_be_there() {
        assert!(flaw(&bookie(&[], 5), "b:1").unwrap().contains("without its journals"));
        assert!(flaw(&bookie(&[5], 5)[..1], "b:1").unwrap().contains("ledger directories"));
        assert!(flaw(&bookie(&[5], 5), "c:1").unwrap().contains("not among the inputs"));
    }
}
