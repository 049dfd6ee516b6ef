//! What is known to be missing from a log, what merely cannot be proven, and the verdict that follows.

use std::collections::HashSet;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Doubt;
use crate::pulsar::names;

/// How far a namespace's policies can be trusted to be all there. Ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Metadata lists the ledgers, and every entry that it implies is present and passes its checksums.
    Complete,
    /// No gap was seen, but nothing says what should be there.
    Unproven,
    /// An entry that counts is missing, damaged in every copy, or undecodable.
    Incomplete,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Complete => "complete",
            Verdict::Unproven => "unproven",
            Verdict::Incomplete => "incomplete",
        })
    }
}

/// Why entries cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GapKind {
    /// They are in none of the inputs.
    Missing,
    /// They are in object storage, and in none of the inputs.
    Offloaded,
    /// Every copy fails a checksum.
    Damaged,
    /// Two sound copies differ.
    Conflict,
    /// They are sound, but cannot be read as policy events.
    Undecodable,
}

/// Entries that count and cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The kind of fault.
    pub kind: GapKind,
    /// The ledger, unless something larger is missing.
    pub ledger: Option<i64>,
    /// The entries. Empty where it is not known how many there are.
    pub entries: Vec<RangeInclusive<i64>>,
    /// The fault in words, with the file and offset where there is one.
    pub reason: String,
    /// How many known topics may have changed in it. Topics that appear nowhere else cannot be named.
    pub topics_in_doubt_count: usize,
    /// The first hundred of those topics.
    pub topics_in_doubt: Vec<String>,
    /// In a compacted ledger no topic occurs twice, so a gap there puts no known topic in doubt.
    #[serde(skip)]
    pub(crate) in_compacted_ledger: bool,
}

impl Gap {
    pub(crate) fn new(kind: GapKind, reason: impl Into<String>) -> Self {
        let (entries, topics_in_doubt) = Default::default();
        Gap {
            kind,
            ledger: None,
            entries,
            reason: reason.into(),
            topics_in_doubt_count: 0,
            topics_in_doubt,
            in_compacted_ledger: false,
        }
    }

    pub(crate) fn in_ledger(self, ledger: i64) -> Self {
        Gap { ledger: Some(ledger), ..self }
    }

    pub(crate) fn at(self, ledger: i64, entries: RangeInclusive<i64>) -> Self {
        Gap { entries: vec![entries], ..self.in_ledger(ledger) }
    }

    /// A sound entry that cannot be read as an event. Only the topic that its key names is in doubt.
    pub(crate) fn undecodable(ledger: i64, entry: i64, key: Option<&[u8]>, reason: &str) -> Self {
        let topic = key.map(|key| String::from_utf8_lossy(names::split_key(key).0).into_owned());
        Gap {
            topics_in_doubt: Vec::from_iter(topic),
            ..Gap::new(GapKind::Undecodable, reason).at(ledger, entry..=entry)
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        let range = |range: &RangeInclusive<i64>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        let mut ranges = self.entries.iter().take(SHOWN).map(range).collect::<Vec<_>>().join(", ");
        if self.entries.len() > SHOWN {
            ranges += &format!(" and {} more ranges", self.entries.len() - SHOWN);
        }
        match (self.ledger, &self.entries[..]) {
            (None, _) => {}
            (Some(ledger), []) => write!(f, "ledger {ledger}: ")?,
            (Some(ledger), [only]) if only.start() == only.end() => write!(f, "ledger {ledger}, entry {ranges}: ")?,
            (Some(ledger), _) => write!(f, "ledger {ledger}, entries {ranges}: ")?,
        }
        f.write_str(&self.reason)
    }
}

/// All that is known to be wrong with one namespace's events.
#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// Each makes the verdict `incomplete`.
    pub gaps: Vec<Gap>,
    /// Each makes it `unproven`.
    pub doubts: Vec<Doubt>,
    /// Worth telling, with no bearing on the verdict.
    pub notes: Vec<String>,
    /// The places of the damaged records that the gaps and notes name.
    pub reported_damage: Vec<String>,
}

impl Assessment {
    pub fn verdict(&self) -> Verdict {
        match (self.gaps.is_empty(), self.doubts.is_empty()) {
            (false, _) => Verdict::Incomplete,
            (true, false) => Verdict::Unproven,
            (true, true) => Verdict::Complete,
        }
    }

    pub fn extend(&mut self, other: Assessment) {
        self.gaps.extend(other.gaps);
        self.doubts.extend(other.doubts);
        self.notes.extend(other.notes);
        self.reported_damage.extend(other.reported_damage);
    }

    /// Joins the gaps of one ledger that have one cause, and drops repeats.
    pub fn tidy(&mut self) {
        let start = |gap: &Gap| gap.entries.first().map(|range| *range.start());
        self.gaps.sort_by(|a, b| (a.ledger, a.kind, &a.reason, start(a)).cmp(&(b.ledger, b.kind, &b.reason, start(b))));
        self.gaps.dedup_by(|next, kept| {
            let same_cause = (next.ledger, next.kind, &next.reason) == (kept.ledger, kept.kind, &kept.reason);
            if same_cause {
                for range in next.entries.drain(..) {
                    match kept.entries.last_mut().filter(|last| *range.start() <= last.end().saturating_add(1)) {
                        Some(last) => *last = *last.start()..=*range.end().max(last.end()),
                        None => kept.entries.push(range),
                    }
                }
                kept.topics_in_doubt.append(&mut next.topics_in_doubt);
            }
            same_cause
        });
        let (mut doubts, mut notes) = (HashSet::new(), HashSet::new());
        self.doubts.retain(|doubt| doubts.insert(doubt.clone()));
        self.notes.retain(|note| notes.insert(note.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_outweighs_a_doubt_and_a_note_weighs_nothing() {
        let mut assessment = Assessment { notes: vec!["n".into()], ..Assessment::default() };
        assert_eq!(assessment.verdict(), Verdict::Complete);
        assessment.extend(Assessment { doubts: vec![Doubt::NoMetadata], ..Assessment::default() });
        assert_eq!(assessment.verdict(), Verdict::Unproven);
        assessment.extend(Assessment { gaps: vec![Gap::new(GapKind::Missing, "g")], ..Assessment::default() });
        assert_eq!(assessment.verdict(), Verdict::Incomplete);
    }

    #[test]
    fn gaps_with_one_cause_read_as_ranges() {
        let missing = |ledger, entry| Gap::new(GapKind::Missing, "gone").at(ledger, entry..=entry);
        let mut gaps: Vec<_> = [9, 3, 2, 4, 3, 11, 13, 15, 17, 19, 21].map(|entry| missing(7, entry)).into();
        gaps.extend([missing(8, 5), Gap::new(GapKind::Damaged, "bad").in_ledger(8), Gap::new(GapKind::Missing, "all")]);
        let mut assessment = Assessment { gaps, doubts: vec![Doubt::NoMetadata; 2], ..Assessment::default() };
        assessment.tidy();
        let lines: Vec<_> = assessment.gaps.iter().map(Gap::to_string).collect();
        let long = "ledger 7, entries 2-4, 9, 11, 13, 15, 17 and 2 more ranges: gone";
        assert_eq!(lines, ["all", long, "ledger 8, entry 5: gone", "ledger 8: bad"]);
        assert_eq!(assessment.doubts, [Doubt::NoMetadata]);
    }

    #[test]
    fn a_gap_names_its_range_and_an_undecodable_one_its_topic() {
        let gap = Gap::new(GapKind::Missing, "gone");
        assert_eq!(gap.clone().at(1, 2..=3).to_string(), "ledger 1, entries 2-3: gone");
        let six = Gap { entries: (0..6).map(|entry| 2 * entry..=2 * entry).collect(), ..gap.in_ledger(1) };
        assert_eq!(six.to_string(), "ledger 1, entries 0, 2, 4, 6, 8, 10: gone");
        assert_eq!(Gap::undecodable(1, 2, Some(b"__G__topic"), "odd").topics_in_doubt, ["topic"]);
        assert_eq!(Verdict::Unproven.to_string(), "unproven");
    }
}
