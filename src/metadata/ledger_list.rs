//! The output of `bookkeeper shell listledgers -meta`, as a source.

use std::collections::BTreeSet;

use super::source::{Break, Ledgers, Source, SourceKind};
use super::tags;
use crate::bookkeeper::ledger::{self, Ledger};

/// One file of the shell's output.
pub struct LedgerList {
    ledgers: Vec<(i64, Ledger)>,
    /// The ZooKeeper client's log lines stand both before the first ledger and after the last, so neither end was cut.
    has_both_ends: bool,
}

impl LedgerList {
    /// The error is the number of a line that could not be read.
    pub fn parse(text: &str) -> Result<Self, usize> {
        let is_ledger = |line: &&str| line.contains("ledgerID: ") || line.contains("LedgerMetadata{");
        let connects =
            text.lines().take_while(|line| !is_ledger(line)).any(|line| line.contains("Session establishment"));
        let mut last_lines = text.lines().rev().take_while(|line| !is_ledger(line));
        let disconnects = last_lines.any(|line| line.contains("Session: ") && line.contains(" closed"));
        // Several runs of the shell in one file may each have been about other ledgers.
        let is_one_run = text.matches("Session establishment").count() == 1;
        let ledgers = ledger::parse_listing(text).collect::<Result<_, _>>()?;
        Ok(LedgerList { ledgers, has_both_ends: connects && disconnects && is_one_run })
    }

    /// With `-bookieid`, the shell prints only the ledgers of one bookie. A list that skips no id is not of that kind.
    fn may_be_of_one_bookie(&self) -> bool {
        if self.ledgers.iter().all(|(id, _)| *id < self.ledgers.len() as i64) {
            return false;
        }
        let all: BTreeSet<_> = self.ledgers.iter().flat_map(|(_, ledger)| bookies(ledger)).collect();
        let has_every_ledger =
            |bookie: &&String| self.ledgers.iter().all(|(_, ledger)| bookies(ledger).any(|own| own == *bookie));
        all.iter().any(has_every_ledger)
    }
}

fn bookies(ledger: &Ledger) -> impl Iterator<Item = &String> {
    ledger.ensembles.values().flatten()
}

/// Each list that shows its own ends is a source. The others are taken for pieces of one more.
pub fn sources(lists: Vec<LedgerList>) -> Vec<Source> {
    let (whole, pieces): (Vec<_>, Vec<_>) =
        lists.into_iter().partition(|list| list.has_both_ends && !list.may_be_of_one_bookie());
    let mut sources: Vec<_> = whole.into_iter().map(|list| source(list.ledgers, None)).collect();
    let ledgers: Vec<_> = pieces.into_iter().flat_map(|list| list.ledgers).collect();
    if !ledgers.is_empty() {
        let bookies = ledgers.iter().flat_map(|(_, ledger)| bookies(ledger)).cloned().collect();
        sources.push(source(ledgers, Some(Break::MayBePartial { bookies })));
    }
    sources
}

fn source(all: Vec<(i64, Ledger)>, broken: Option<Break>) -> Source {
    let by_id = all.into_iter().filter(|(_, ledger)| tags::owner(ledger).is_some()).collect();
    let ledgers = Ledgers { by_id, ..Ledgers::default() };
    Source { broken, ledgers: Some(ledgers), ..Source::new(SourceKind::LedgerList) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONNECTS: &str = "Session establishment complete";
    const DISCONNECTS: &str = "Session: 0x1 closed";

    fn ledger(id: i64) -> String {
        format!(
            "ledgerID: {id}\nLedgerMetadata{{formatVersion=3, ensembleSize=1, writeQuorumSize=1, ackQuorumSize=1, \
             state=OPEN, digestType=CRC32C, password=base64:, ensembles={{0=[b:1]}}, customMetadata={{}}}}"
        )
    }

    fn is_whole(lines: &[&str]) -> bool {
        sources(vec![LedgerList::parse(&lines.join("\n")).unwrap()])[0].broken.is_none()
    }

    #[test]
    fn a_list_is_whole_only_between_its_own_ends() {
        let [first, second] = [0, 1].map(ledger);
        assert!(is_whole(&[CONNECTS, &first, &second, DISCONNECTS]));
        assert!(!is_whole(&[&first, CONNECTS, &second, DISCONNECTS]));
        assert!(!is_whole(&[CONNECTS, &first, DISCONNECTS, &second]));
        assert!(!is_whole(&[CONNECTS, &first, &second, "Session: 0x1 has expired"]));
        assert!(!is_whole(&[CONNECTS, &first, &second, "the socket was closed"]));
    }

    #[test]
    fn a_list_that_skips_an_id_may_be_one_bookies() {
        assert!(!is_whole(&[CONNECTS, &ledger(0), &ledger(2), DISCONNECTS]));
    }
}
