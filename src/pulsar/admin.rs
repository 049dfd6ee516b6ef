//! The JSON that the admin API and `pulsar-admin` give for a topic's ledgers and schemas.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::names::LogName;
use super::storage::{COMPACTED_LEDGER_PROPERTY, COMPACTION_CURSOR, Compaction, Cursor, ListedLedger};
use super::{Position, SchemaText};
use crate::limits;

/// `stats-internal` or `info-internal` of one topic or partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stats {
    /// Only the partitioned forms name their topics.
    pub name: Option<LogName>,
    pub partitions: Option<u32>,
    pub ledgers: Vec<ListedLedger>,
    pub last_confirmed: Option<Position>,
    pub cursor: Cursor,
    /// The next position that compaction will read.
    compactor_read_position: Option<Position>,
    pub cursor_names: Vec<String>,
    /// The compacted ledger that readers are given. A compaction switches it just before it moves the cursor.
    pub served_compacted_ledger: Option<i64>,
    pub compacted_entries: Option<i64>,
    pub schema_ledgers: Vec<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaVersion {
    /// `schemas get --version` does not print it.
    pub version: Option<i64>,
    pub text: SchemaText,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Document {
    Stats(Vec<Stats>),
    Schemas(Vec<SchemaVersion>),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("`{0}` is missing or malformed in these topic stats. Save them again")]
    Field(&'static str),
    #[error("these stats list no ledgers, which a 2.7 broker can answer by mistake. Ask for them again")]
    NoLedgers,
    #[error(
        "these stats disagree with themselves about {0}, as when the topic changes during the call. Ask for them again"
    )]
    Inconsistent(&'static str),
}

/// `None` for JSON of any other kind, another topic's included.
pub fn parse(json: &Value) -> Result<Option<Document>, Error> {
    if let Some(partitions) = json.get("partitions").and_then(Value::as_object) {
        let count = json.pointer("/metadata/partitions").or(json.get("partitionCount")).and_then(Value::as_u64);
        let count = count.map(|count| u32::try_from(count).ok().filter(|count| *count <= limits::PARTITIONS));
        let count = count.map(|count| count.ok_or(Error::Field("partitions"))).transpose()?;
        let named = partitions.iter().filter_map(|(topic, json)| Some((LogName::from_topic(topic)?, json)));
        let all = named
            .map(|(name, json)| Ok(Stats { name: Some(name), partitions: count, ..Stats::parse(json)?.consistent()? }));
        return Ok(Some(all.collect::<Result<Vec<_>, _>>()?).filter(|all| !all.is_empty()).map(Document::Stats));
    }
    if json.get("lastConfirmedEntry").or(json.get("cursors").and(json.get("ledgers"))).is_some() {
        return Ok(Some(Document::Stats(vec![Stats::parse(json)?.consistent()?])));
    }
    let items =
        json.get("getSchemaResponses").unwrap_or(json).as_array().map_or(std::slice::from_ref(json), |items| items);
    let schemas: Vec<_> = items.iter().filter_map(schema).collect();
    Ok((!schemas.is_empty()).then_some(Document::Schemas(schemas)))
}

/// The REST answers hold the schema as a string, and `pulsar-admin schemas get` prints it as an object. With
/// `--all-version` it may print the bytes in Base64, beside the same text as `schemaDefinition`.
fn schema(json: &Value) -> Option<SchemaVersion> {
    let info = json.get("schemaInfo").unwrap_or(json);
    let text = match json.get("data").or(info.get("schemaDefinition")).or(info.get("schema"))? {
        Value::String(text) if text.trim_start().starts_with('{') => text,
        Value::String(encoded) => &String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?,
        object => &object.to_string(),
    };
    let version = json["version"].as_i64();
    text.contains("topicPoliciesEvent").then(|| SchemaVersion { version, text: text.as_str().into() })
}

fn position(json: &Value) -> Option<Position> {
    let (ledger, entry) = match json.as_str() {
        Some(text) => text.split_once(':').and_then(|(ledger, entry)| ledger.parse().ok().zip(entry.parse().ok()))?,
        None => json["ledgerId"].as_i64().zip(json["entryId"].as_i64())?,
    };
    Some(Position { ledger, entry })
}

fn listed(json: &Value) -> Option<ListedLedger> {
    Some(ListedLedger {
        id: json["ledgerId"].as_i64()?,
        entries: json["entries"].as_i64().filter(|entries| *entries > 0),
        offloaded: json["offloaded"] == true || json["isOffloaded"] == true,
    })
}

impl Stats {
    /// Reads the fields. A broker does not gather them at one moment, so they may contradict each other.
    pub fn parse(json: &Value) -> Result<Self, Error> {
        let ledgers = json["ledgers"].as_array().and_then(|items| items.iter().map(listed).collect());
        let ledgers = ledgers.ok_or(Error::Field("ledgers"))?;
        // `info-internal` renders the stored nodes, which have no such field and no counters.
        let is_live = json.get("lastConfirmedEntry").or(json.get("numberOfEntries")).is_some();
        let last_confirmed =
            is_live.then(|| position(&json["lastConfirmedEntry"]).ok_or(Error::Field("lastConfirmedEntry")));
        let last_confirmed = last_confirmed.transpose()?;

        let cursors = json.get("cursors").ok_or(Error::Field("cursors"))?;
        let cursor = &cursors[COMPACTION_CURSOR];
        let mark = cursor.get("markDeletePosition").or(cursor.get("markDelete")).and_then(position);
        let compaction = cursor["properties"].get(COMPACTED_LEDGER_PROPERTY).map(|ledger| {
            let pair = ledger.as_i64().zip(mark).ok_or(Error::Field("markDeletePosition"));
            pair.map(|(ledger, horizon)| Compaction { ledger, horizon })
        });
        let not_negative = |number: &Value| number.as_i64().filter(|number| *number >= 0);
        let served_compacted_ledger = not_negative(&json["compactedLedger"]["ledgerId"]);
        let schema_ledgers = json["schemaLedgers"].as_array().into_iter().flatten();
        Ok(Stats {
            name: None,
            partitions: None,
            ledgers,
            last_confirmed,
            cursor: Cursor {
                compaction: compaction.transpose()?,
                mark,
                ledger: not_negative(&cursor["cursorsLedgerId"]),
            },
            compactor_read_position: position(&cursor["readPosition"]),
            cursor_names: cursors.as_object().into_iter().flat_map(|cursors| cursors.keys().cloned()).collect(),
            served_compacted_ledger,
            compacted_entries: served_compacted_ledger.and(not_negative(&json["compactedLedger"]["entries"])),
            schema_ledgers: schema_ledgers.filter_map(|item| item["ledgerId"].as_i64()).collect(),
        })
    }

    /// For the stats that a broker gives just now. Before pull request 16404, the cursor names no compacted ledger while
    /// a compaction runs, and on 2.7.4 one can run for ever. The ledger that readers get then counts, without a horizon:
    /// the listed ledgers go on from one that it has taken in, so reading them all after it gives the right state.
    pub fn of_running_broker(json: &Value) -> Result<Self, Error> {
        let mut stats = Stats::parse(json)?;
        if let (None, Some(ledger)) = (stats.cursor.compaction, stats.served_compacted_ledger) {
            stats.cursor =
                Cursor { compaction: Some(Compaction { ledger, horizon: Position::START }), ..Cursor::default() };
        }
        stats.consistent()
    }

    /// Fails if the fields cannot all have been true at one moment.
    fn consistent(self) -> Result<Self, Error> {
        let last = self.ledgers.last().ok_or(Error::NoLedgers)?;
        if !self.ledgers.is_sorted_by(|earlier, later| earlier.id < later.id) {
            return Err(Error::Inconsistent("the order of the ledgers"));
        }
        if self.last_confirmed.is_some_and(|confirmed| confirmed.ledger > last.id) {
            return Err(Error::Inconsistent("the last ledger"));
        }
        match (self.cursor.compaction, self.served_compacted_ledger) {
            (None, Some(_)) => Err(Error::Field("cursors.__compaction.properties.CompactedTopicLedger")),
            (Some(named), Some(served)) if named.ledger != served => Err(Error::Inconsistent("the compacted ledger")),
            (Some(named), _) if self.compactor_read_position.is_some_and(|read| named.horizon >= read) => {
                Err(Error::Inconsistent("the compaction horizon"))
            }
            _ => Ok(self),
        }
    }
}
