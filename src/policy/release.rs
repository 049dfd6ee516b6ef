//! The release table. Adding a release means a file in `schemas/` and a row here.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A Pulsar release, such as 2.8.1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    major: u16,
    minor: u16,
    patch: u16,
}

/// One of the schemas that brokers register for `__change_events`.
#[derive(Debug)]
pub struct KnownSchema {
    pub id: &'static str,
    /// Byte for byte as a broker registers it.
    pub text: &'static str,
    /// The releases that register it, each line as a major, a minor and a range of patches.
    pub lines: &'static [(u16, u16, RangeInclusive<u16>)],
    /// How it differs from earlier schemas, for people to read.
    pub change: &'static str,
}

macro_rules! row {
    ($id:literal, $lines:expr, $change:literal) => {
        KnownSchema {
            id: $id,
            text: include_str!(concat!("../../schemas/", $id, ".avsc")),
            lines: &$lines,
            change: $change,
        }
    };
}

/// A later row is not always a superset of an earlier one.
pub static TABLE: [KnownSchema; 16] = [
    row!("S1", [(2, 6, 0..=4)], "the first 8 policies"),
    row!("S2", [(2, 7, 0..=0)], "12 more policies"),
    row!("S3", [(2, 7, 1..=5)], "message size, subscription count, offload read priority"),
    row!("S4", [(2, 8, 0..=1), (2, 9, 0..=0)], "quota limit becomes limitSize; limitTime; subscription types"),
    row!("S5", [(2, 8, 2..=4), (2, 9, 1..=1)], "quota has limit and limitSize, both nullable"),
    row!("S6", [(2, 9, 2..=5)], "quota limit is never null"),
    row!("S7", [(2, 10, 0..=6)], "global policies, replication clusters, schema strategy"),
    row!("S8", [(2, 11, 0..=2)], "subscription policies, schema validation"),
    row!("S9", [(2, 11, 3..=4)], "S8 with offload extra configurations"),
    row!("S10", [(3, 0, 0..=1)], "S8 with shadow topics, entry filters, auto subscription"),
    row!("S11", [(3, 0, 2..=17), (3, 1, 0..=3), (3, 2, 0..=4)], "S10 with offload extra configurations"),
    row!("S12", [(3, 3, 0..=5)], "longest delivery delay, dispatcher pause"),
    row!("S13", [(3, 3, 6..=9)], "S12 with offload read threads"),
    row!("S14", [(4, 0, 0..=7)], "S12 with storage class"),
    row!("S15", [(4, 0, 8..=13), (4, 1, 0..=3)], "S14 with offload read threads"),
    row!("S16", [(4, 2, 0..=4), (5, 0, 0..=1)], "subscription expiry"),
];

/// The first release on each line that keeps its compacted policies. See [`Release::loses_policies`].
const KEEPS_POLICIES: [Release; 3] = [Release::new(2, 7, 5), Release::new(2, 8, 2), Release::new(2, 9, 1)];
/// The first release on each line with `__G__` keys. See [`Release::prefixes_global_keys`].
const PREFIXES_GLOBAL_KEYS: [Release; 3] = [Release::new(3, 0, 13), Release::new(3, 3, 8), Release::new(4, 0, 6)];
const HAS_METADATA_STORE_SERVICE: [Release; 2] = [Release::new(4, 0, 12), Release::new(4, 2, 3)];

impl KnownSchema {
    pub fn releases(&self) -> impl Iterator<Item = Release> {
        self.lines
            .iter()
            .flat_map(|(major, minor, patches)| patches.clone().map(|patch| Release::new(*major, *minor, patch)))
    }

    /// As in `2.8.0-2.8.1, 2.9.0`.
    pub fn span(&self) -> String {
        let line = |(major, minor, patches): &(u16, u16, RangeInclusive<u16>)| {
            let [first, last] = [patches.start(), patches.end()].map(|patch| Release::new(*major, *minor, *patch));
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        self.lines.iter().map(line).collect::<Vec<_>>().join(", ")
    }
}

impl Release {
    /// The target when none is named.
    pub const DEFAULT: Release = Release::new(2, 8, 4);

    pub(crate) const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Release { major, minor, patch }
    }

    /// Reads `2.8.1`, `v2.8.1`, `5.0.0-M1` or a vendor's `3.0.7.2`, whether or not the table has that release. `2.8`
    /// and `2.8.x` are the last patch of a line that it has.
    pub(crate) fn from_version(text: &str) -> Option<Self> {
        let core = text.trim().trim_start_matches(['v', 'V']).split(['-', '+', '_']).next()?;
        let mut parts = core.split('.');
        let (major, minor) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        match parts.next() {
            // In `4.0_5` and `2.8-1`, the last number is a mistyped patch and no build's suffix.
            None if text.split(['-', '+', '_']).nth(1).is_some_and(|suffix| suffix.trim().parse::<u16>().is_ok()) => {
                None
            }
            None | Some("x" | "X" | "*") => Release::all().filter(|known| known.line() == (major, minor)).max(),
            Some(patch) => Some(Release::new(major, minor, patch.parse().ok()?)),
        }
    }

    /// The major and the minor number, which the patches of one line share.
    pub(crate) fn line(self) -> (u16, u16) {
        (self.major, self.minor)
    }

    pub(crate) fn all() -> impl Iterator<Item = Release> {
        TABLE.iter().flat_map(KnownSchema::releases)
    }

    pub(crate) fn row(self) -> Option<&'static KnownSchema> {
        TABLE.iter().find(|row| row.releases().any(|release| release == self))
    }

    /// This release if the table has it, and otherwise the last before it. `None` before the table's first.
    pub(crate) fn last_known(self) -> Option<Release> {
        Release::all().filter(|known| *known <= self).max()
    }

    /// The releases to upgrade to from this one for a change, as in `2.8.2, 2.9.1 or later`. `since` is as for
    /// [`Release::has`].
    fn upgrades(self, since: &[Release]) -> String {
        let ahead = since.iter().filter(|first| **first > self || Some(*first) == since.last());
        format!("{} or later", ahead.map(Release::to_string).collect::<Vec<_>>().join(", "))
    }

    /// For a release that [loses policies](Release::loses_policies).
    pub(crate) fn upgrades_that_keep_policies(self) -> String {
        self.upgrades(&KEEPS_POLICIES)
    }

    /// For a release that has one key for a topic's local and global policies.
    pub(crate) fn upgrades_that_keep_scopes_apart(self) -> String {
        self.upgrades(&PREFIXES_GLOBAL_KEYS)
    }

    /// Whether a change is in this release. `since` has the first release with it on each line that got it, in order;
    /// all lines after the last one have it too.
    pub(crate) fn has(self, since: &[Release]) -> bool {
        let on_line =
            since.iter().any(|first| (first.major, first.minor) == (self.major, self.minor) && self >= *first);
        on_line || since.last().is_some_and(|last| self >= *last)
    }

    /// Whether the key of a global policy starts with `__G__`. Without that, compaction keeps only one of the two
    /// scopes. apache/pulsar#24286 added the prefix.
    pub(crate) fn prefixes_global_keys(self) -> bool {
        self.has(&PREFIXES_GLOBAL_KEYS)
    }

    /// Whether `topicPoliciesServiceClassName` exists (PIP-376).
    pub(crate) fn may_have_another_service(self) -> bool {
        self >= Release::new(4, 0, 0)
    }

    /// Whether it has `MetadataStoreTopicPoliciesService` (PIP-469).
    pub(crate) fn has_metadata_store_service(self) -> bool {
        self.has(&HAS_METADATA_STORE_SERVICE)
    }

    pub(crate) fn upgrades_with_metadata_store_service(self) -> String {
        self.upgrades(&HAS_METADATA_STORE_SERVICE)
    }

    /// Whether its readers skip compacted entries, which the next compaction then drops. Fixed by
    /// apache/pulsar#12429, #12464 and #12522.
    pub(crate) fn loses_policies(self) -> bool {
        !self.has(&KEEPS_POLICIES)
    }

    /// Whether `__change_events` is under its namespace's schema compatibility check, which is FULL by default.
    /// apache/pulsar#12598 gave system topics a setting of their own.
    pub(crate) fn checks_system_schemas(self) -> bool {
        !self.has(&[Release::new(2, 7, 4), Release::new(2, 8, 2), Release::new(2, 9, 2)])
    }

    /// Whether deleting a topic deletes its policies, as it does since apache/pulsar#11316.
    pub(crate) fn deletes_policies(self) -> bool {
        self >= Release::new(2, 8, 1)
    }

    /// Whether a namespace that has schema updates turned off keeps a new schema out of `__change_events` too.
    /// Fixed by apache/pulsar#15754 and #15759.
    pub(crate) fn can_freeze_system_schemas(self) -> bool {
        !self.has(&[Release::new(2, 7, 5), Release::new(2, 8, 4), Release::new(2, 9, 3), Release::new(2, 10, 1)])
    }

    /// Whether two loops read the log at once, so that the policy cache can stay unready until one more event comes.
    /// Both loops are in `SystemTopicBasedTopicPoliciesService`.
    pub(crate) fn races_at_load(self) -> bool {
        !self.has(&[Release::new(2, 7, 3), Release::new(2, 8, 1)])
    }

    /// Whether a broker may stop following its logs once it applies a policy to a topic with a subscription that has had
    /// no consumer. On 2.8, `PersistentTopic.onUpdate` throws on the dispatcher that such a subscription lacks. 2.10 is
    /// the first line that is known not to.
    pub(crate) fn stalls_on_idle_subscriptions(self) -> bool {
        self < Release::new(2, 10, 0)
    }

    /// Whether a log that ends in a batch always loads. Before apache/pulsar#18877, a broker waits for ever for a last
    /// member that compaction has removed. 3.0 is the first line that has the fix from its start.
    pub(crate) fn loads_compacted_batches(self) -> bool {
        self >= Release::new(3, 0, 0)
    }

    /// Whether its brokers can read a tombstone. Before apache/pulsar#11928 they throw, and stop following the log.
    pub(crate) fn reads_tombstones(self) -> bool {
        self >= Release::new(2, 8, 2)
    }

    /// Whether `internalStats?metadata=true` leaves the open ledger open. apache/pulsar#16662 stopped it from fencing
    /// that ledger, and 2.10.5 is the first release on which this was tried.
    pub(crate) fn shows_ledger_metadata_safely(self) -> bool {
        self >= Release::new(2, 10, 5)
    }

    /// Whether a partition's policies are looked up under its parent's name, as since apache/pulsar#11294.
    pub(crate) fn ignores_partition_policies(self) -> bool {
        self.has(&[Release::new(2, 7, 4), Release::new(2, 8, 1)])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl serde::Serialize for Release {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A release whose line is not in the table.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "not a known release; the nearest known: {nearest}. `ledgerlift releases` lists them all. For a vendor's or a \
     future build, pass its schema with --to-schema FILE in place of --to"
)]
pub struct UnknownRelease {
    nearest: String,
}

/// Takes `2.8.1`, a vendor's `2.8.1.4`, and `2.8` or `2.8.x` for the last patch of that line. The patch may be later than
/// any in the table, and is then treated as the table's last.
impl FromStr for Release {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let is_on_a_known_line = |release: &Release| Release::all().any(|known| known.line() == release.line());
        Release::from_version(text).filter(is_on_a_known_line).ok_or_else(|| {
            let nearest: Vec<_> = nearest(text).iter().map(Release::to_string).collect();
            UnknownRelease { nearest: nearest.join(", ") }
        })
    }
}

/// The known releases that agree furthest with the numbers in `text`, or else those on either side of them.
fn nearest(text: &str) -> Vec<Release> {
    let runs = text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    let numbers: Vec<u16> = runs.take(3).map(|run| run.parse().unwrap_or(u16::MAX)).collect();
    let last_of_line = |release: &Release| Release::new(release.major, release.minor, u16::MAX).last_known();
    let mut nearest: Vec<_> = match numbers[..] {
        [major] if Release::all().any(|known| known.major == major) => {
            Release::all().filter(|known| known.major == major).filter_map(|known| last_of_line(&known)).collect()
        }
        _ => {
            let part = |at: usize| numbers.get(at).copied().unwrap_or(u16::MAX);
            let asked = Release::new(part(0), part(1), part(2));
            let below = asked.last_known();
            let above = Release::all().filter(|known| *known > asked).min();
            below.into_iter().chain(above.filter(|_| below.map(Release::line) != Some(asked.line()))).collect()
        }
    };
    nearest.sort();
    nearest.dedup();
    nearest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(text: &str) -> Release {
        text.parse().unwrap()
    }

    #[test]
    fn a_line_means_its_last_patch() {
        let ids = ["2.8", "2.8.1", "2.9.0", "2.9.1", "v3.0", "5.0.0-M1"].map(|text| release(text).row().unwrap().id);
        assert_eq!(ids, ["S5", "S4", "S4", "S5", "S11", "S16"]);
        assert_eq!(release("2.8"), Release::DEFAULT);
    }

    #[test]
    fn a_release_is_taken_as_people_and_vendors_write_it() {
        for (given, meant) in [
            ("2.8.x", "2.8.4"),
            ("3.0.X", "3.0.17"),
            ("4.2.*", "4.2.4"),
            ("3.0.10.1", "3.0.10"),
            ("3.0.7.20250101-SNAPSHOT", "3.0.7"),
            ("2.8.0_1.1.20", "2.8.0"),
            (" V5.0.1 ", "5.0.1"),
            ("4.2.9", "4.2.4"),
            ("2.8.9.1", "2.8.4"),
        ] {
            assert_eq!(release(given).last_known().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn the_nearest_known_release_is_near() {
        for (given, nearest) in [
            ("2.12", "2.11.4, 3.0.0"),
            ("4.3.x", "4.2.4, 5.0.0"),
            ("4", "4.0.13, 4.1.3, 4.2.4"),
            ("4.x", "4.0.13, 4.1.3, 4.2.4"),
            ("apache-pulsar-3.0.7", "3.0.7"),
            ("3,3", "3.3.9"),
            ("4.0_5", "4.0.5"),
            ("2.8-1", "2.8.1"),
            ("4.2.999999", "4.2.4"),
            ("2.5.2", "2.6.0"),
            ("7", "5.0.1"),
            ("latest", "5.0.1"),
        ] {
            assert_eq!(given.parse::<Release>().unwrap_err().nearest, nearest, "{given}");
        }
    }

    #[test]
    fn advice_names_only_upgrades_that_cure() {
        type Advice = (fn(Release) -> bool, fn(Release) -> String);
        let all: [Advice; 2] = [
            (Release::loses_policies, Release::upgrades_that_keep_policies),
            (|release| !release.prefixes_global_keys(), Release::upgrades_that_keep_scopes_apart),
        ];
        for (suffers, advise) in all {
            for from in Release::all().filter(|from| suffers(*from)) {
                let advice = advise(from);
                let named: Vec<_> = advice.trim_end_matches(" or later").split(", ").map(release).collect();
                assert!(named.iter().all(|to| *to > from && !suffers(*to)), "{from}: {advice}");
                assert!(!Release::all().any(|later| Some(&later) > named.last() && suffers(later)), "{advice}");
            }
        }
    }

    #[test]
    fn a_backported_change_skips_the_lines_between() {
        let prefixed = |text| release(text).prefixes_global_keys();
        assert!(["3.0.13", "3.3.8", "4.0.6", "4.1.0", "5.0"].into_iter().all(prefixed));
        assert!(!["2.11", "3.0.12", "3.1", "3.2", "3.3.7", "4.0.5"].into_iter().any(prefixed));
    }

    #[test]
    fn no_release_is_in_two_rows() {
        let all: Vec<_> = Release::all().collect();
        assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), all.len());
    }
}
