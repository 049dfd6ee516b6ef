//! What a broker's books say that a compacted read of a log must deliver.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::admin::{log_path, not_there, unless_status};
use super::http::{Request, Response};
use super::{Cluster, Error, LedgerRole, StorageFault};
use crate::policy::release::Release;
use crate::pulsar::Position;
use crate::pulsar::admin::Stats;
use crate::pulsar::names::LogName;
use crate::pulsar::storage::ListedLedger;

/// The ways in which the cursor of a broker's own reader starts, from old releases to new ones.
const READER_PREFIXES: [&str; 3] = ["reader-", "multiTopicsReader-", "__system_reader"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extent {
    /// The last confirmed entry.
    pub end: Position,
    /// The last position that the compacted ledger stands for.
    pub horizon: Position,
    pub compacted_ledger: Option<i64>,
    /// `None` where the broker does not say.
    compacted_entries: Option<i64>,
    /// Each data ledger's id and number of entries.
    ledgers: Vec<(i64, i64)>,
    /// The ledgers that the broker cannot open.
    lost: BTreeSet<i64>,
    /// Each cursor, with the next position that it will read where the broker says.
    pub cursors: BTreeMap<String, Option<Position>>,
    /// False while a compaction has switched its ledger but not yet its cursor.
    pub settled: bool,
    /// False where this comes from the metadata store, whose horizon may lag behind the broker's.
    is_current: bool,
    pub is_terminated: bool,
    /// The schema ledgers that the broker can open. `None` if the stats failed.
    pub(super) schema_ledgers: Option<Vec<i64>>,
    /// The lost ledger that the stats failed on, until it is known to be the compacted one.
    pub(super) unplaced_fault: Option<StorageFault>,
}

/// The entries of one ledger that a read must deliver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub role: LedgerRole,
    pub ledger: i64,
    /// They lie after this position.
    pub after: Position,
    /// None of them is later than this.
    pub through: Position,
    /// How many there are, if that is known.
    pub entries: Option<i64>,
    pub is_lost: bool,
}

fn read_position(cursor: &Value) -> Option<Position> {
    let (ledger, entry) = cursor["readPosition"].as_str()?.split_once(':')?;
    Some(Position { ledger: ledger.parse().ok()?, entry: entry.parse().ok()? })
}

impl Extent {
    /// From internal stats. `None` for stats without a last confirmed entry, which a broker always has.
    fn of(json: &Value) -> Option<Self> {
        let stats = Stats::parse(json).ok()?;
        let mut extent = Extent::ending_at(stats.last_confirmed?, &stats);
        let cursors = json["cursors"].as_object().into_iter().flatten();
        extent.cursors = cursors.map(|(name, cursor)| (name.clone(), read_position(cursor))).collect();
        extent.is_terminated = json["state"] == "Terminated";
        extent.is_current = true;
        extent.schema_ledgers = Some(stats.schema_ledgers.clone());
        match stats.served_compacted_ledger {
            // `PersistentTopic.getInternalStats` leaves out a compacted ledger that failed to open.
            None => extent.lost.extend(extent.compacted_ledger),
            served => {
                extent.settled = served == extent.compacted_ledger;
                extent.compacted_entries = stats.compacted_entries;
            }
        }
        Some(extent)
    }

    fn ending_at(end: Position, stats: &Stats) -> Self {
        let compaction = stats.cursor.compaction;
        // The open ledger is listed as empty.
        let entries = |ledger: &ListedLedger| {
            if ledger.id == end.ledger { end.entry.saturating_add(1) } else { ledger.entries.unwrap_or(0) }
        };
        Extent {
            end,
            horizon: compaction.map_or(Position::START, |compaction| compaction.horizon),
            compacted_ledger: compaction.map(|compaction| compaction.ledger),
            compacted_entries: None,
            ledgers: stats.ledgers.iter().map(|ledger| (ledger.id, entries(ledger))).collect(),
            lost: BTreeSet::new(),
            cursors: BTreeMap::new(),
            settled: true,
            is_current: false,
            is_terminated: false,
            schema_ledgers: None,
            unplaced_fault: None,
        }
    }

    /// `json` are stats that were asked for with metadata. The broker has none for a ledger that it cannot open.
    fn with_lost_ledgers(mut self, json: &Value) -> Self {
        let ledgers = json["ledgers"].as_array().into_iter().flatten();
        let lost = ledgers.filter(|ledger| ledger["metadata"].is_null() && ledger["offloaded"] != true);
        self.lost.extend(lost.filter_map(|ledger| ledger["ledgerId"].as_i64()));
        self
    }

    /// Takes the ledger that the stats failed on, if they did, for the compacted one. Says whether it did.
    pub(super) fn blame_compacted_ledger(&mut self) -> bool {
        let blamed = self.compacted_ledger.filter(|_| self.unplaced_fault.take().is_some());
        self.lost.extend(blamed);
        blamed.is_some()
    }

    /// False where a lost ledger makes the internal stats fail.
    pub fn is_from_stats(&self) -> bool {
        self.is_current
    }

    pub fn compacted_stretch(&self) -> Option<Stretch> {
        self.compacted_ledger.map(|ledger| Stretch {
            role: LedgerRole::Compacted,
            ledger,
            after: Position::START,
            through: self.horizon,
            entries: self.compacted_entries,
            is_lost: self.lost.contains(&ledger),
        })
    }

    /// The data ledgers' entries after `start` and up to the end, in order.
    pub fn stretches_after(&self, start: Position) -> Vec<Stretch> {
        let stretch = |&(ledger, entries): &(i64, i64)| {
            let after = start.max(Position { ledger, entry: -1 });
            let through = Position { ledger, entry: entries.saturating_sub(1) };
            (after < through && ledger <= self.end.ledger).then(|| Stretch {
                role: LedgerRole::Data,
                ledger,
                after,
                through,
                entries: self.is_current.then(|| through.entry.saturating_sub(after.entry)),
                is_lost: self.lost.contains(&ledger),
            })
        };
        self.ledgers.iter().filter_map(stretch).collect()
    }

    /// The cursors of the brokers' own readers, each with its next position.
    pub fn readers(&self) -> impl Iterator<Item = (&str, Position)> {
        let is_reader = |name: &str| READER_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        self.cursors
            .iter()
            .filter(move |(name, _)| is_reader(name))
            .filter_map(|(name, next)| Some((&name[..], (*next)?)))
    }

    /// How many entries of the data ledgers the slowest of those readers has yet to take.
    pub fn unread_by_brokers(&self) -> u64 {
        let Some(next) = self.readers().map(|(_, next)| next).min() else { return 0 };
        let unread = self.stretches_after(Position { entry: next.entry.saturating_sub(1), ..next });
        unread.iter().filter_map(|stretch| u64::try_from(stretch.entries?).ok()).fold(0, u64::saturating_add)
    }

    /// Whether the same entries count as before, but for new ones at the end.
    pub fn same_start_as(&self, earlier: &Extent) -> bool {
        let first = |stats: &Extent| stats.ledgers.first().map(|(id, _)| *id);
        (self.horizon, self.compacted_entries, first(self))
            == (earlier.horizon, earlier.compacted_entries, first(earlier))
    }
}

impl Cluster {
    fn describe_once(&self, log: &LogName, route: &str) -> Result<Response, Error> {
        let request = Request::get(format!("show the stats of {log}"), format!("{}/{route}", log_path(log)));
        unless_status(404, self.call_once(&request))?.ok_or_else(|| not_there(log))
    }

    pub fn extent_once(&self, log: &LogName) -> Result<Extent, Error> {
        let response = self.describe_once(log, "internalStats")?;
        Extent::of(&response.json()?).ok_or_else(|| response.unexpected("stats without ledgers"))
    }

    /// The partition's extent as it is now.
    pub fn extent(&self, log: &LogName) -> Result<Extent, Error> {
        self.retry_policy.retry(|| self.examined_extent_once(log))
    }

    /// As [`Cluster::extent_once`], with the ledgers that are lost, and also where a lost one makes the stats fail.
    /// That is the compacted ledger on 4.2.4, and a schema's on 3.0.7.
    pub(super) fn examined_extent_once(&self, log: &LogName) -> Result<Extent, Error> {
        let with_metadata = || {
            let response = self.describe_once(log, "internalStats?metadata=true")?;
            let json = response.json()?;
            let extent = Extent::of(&json).ok_or_else(|| response.unexpected("stats without ledgers"))?;
            Ok(extent.with_lost_ledgers(&json))
        };
        let answer = if self.shows_ledger_metadata() { with_metadata() } else { self.extent_once(log) };
        match answer.as_ref().err().and_then(Error::storage_fault).filter(|fault| fault.is_lost) {
            Some(fault) => Ok(Extent { unplaced_fault: Some(fault), ..self.stored_extent_once(log)? }),
            None => answer,
        }
    }

    pub(super) fn shows_ledger_metadata(&self) -> bool {
        Release::from_version(&self.version).is_some_and(Release::shows_ledger_metadata_safely)
    }

    /// From routes that open no ledger.
    fn stored_extent_once(&self, log: &LogName) -> Result<Extent, Error> {
        let last: Value = self.describe_once(log, "lastMessageId")?.json()?;
        let info = self.describe_once(log, "internal-info")?;
        let end = last["ledgerId"].as_i64().zip(last["entryId"].as_i64());
        let (Some((ledger, entry)), Ok(stats)) = (end, Stats::parse(&info.json()?)) else {
            return Err(info.unexpected("stats without ledgers"));
        };
        let mut extent = Extent::ending_at(Position { ledger, entry }, &stats);
        let stats: Value = self.describe_once(log, "stats")?.json()?;
        let subscriptions = stats["subscriptions"].as_object().into_iter().flatten();
        extent.cursors = subscriptions.map(|(name, _)| (name.clone(), None)).collect();
        Ok(extent)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stats() -> Value {
        json!({
            "lastConfirmedEntry": "9:4",
            "ledgers": [{"ledgerId": 3, "entries": 50}, {"ledgerId": 7, "entries": 10}, {"ledgerId": 9, "entries": 0}],
            "cursors": {"__compaction": {"markDeletePosition": "7:6", "properties": {"CompactedTopicLedger": 8}}},
            "compactedLedger": {"ledgerId": 8, "entries": 20},
        })
    }

    /// Each stretch's ledger, its number of entries, and whether it is lost.
    fn stretches(extent: &Extent) -> Vec<(i64, Option<i64>, bool)> {
        let all = extent.compacted_stretch().into_iter().chain(extent.stretches_after(extent.horizon));
        all.map(|stretch| (stretch.ledger, stretch.entries, stretch.is_lost)).collect()
    }

    #[test]
    fn the_tail_is_what_follows_the_horizon() {
        let mut json = stats();
        let extent = Extent::of(&json).unwrap();
        assert_eq!(stretches(&extent), [(8, Some(20), false), (7, Some(3), false), (9, Some(5), false)]);
        assert!(extent.settled);

        json["cursors"]["__compaction"]["properties"] = json!({});
        let extent = Extent::of(&json).unwrap();
        assert_eq!(stretches(&extent), [(3, Some(50), false), (7, Some(10), false), (9, Some(5), false)]);
        assert!(!extent.settled);
    }

    #[test]
    fn the_slowest_of_the_brokers_readers_says_what_is_unread() {
        let mut json = stats();
        for (cursor, next, unread) in
            [("a-consumer", "3:0", 0), ("reader-1", "9:5", 0), ("__system_reader-2", "7:8", 7)]
        {
            json["cursors"][cursor] = json!({"readPosition": next});
            assert_eq!(Extent::of(&json).unwrap().unread_by_brokers(), unread);
        }
    }

    #[test]
    fn a_ledger_that_the_broker_cannot_open_is_lost_unless_it_is_offloaded() {
        let mut json = stats();
        json["compactedLedger"] = json!({"ledgerId": -1, "entries": -1});
        json["ledgers"][2]["metadata"] = json!("LedgerMetadata{}");
        let lost = |json: &Value| stretches(&Extent::of(json).unwrap().with_lost_ledgers(json));
        assert_eq!(lost(&json), [(8, None, true), (7, Some(3), true), (9, Some(5), false)]);
        json["ledgers"][1]["offloaded"] = json!(true);
        assert_eq!(lost(&json)[1], (7, Some(3), false));
    }
}
