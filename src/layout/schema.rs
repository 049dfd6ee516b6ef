//! The versions of a topic's schema.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use prost::Message;
use serde_json::Value;

use super::{Layout, NamespaceLayout};
use crate::bytes::Reader;
use crate::pulsar::{Position, proto};

/// The admin API's name for each type, in the order of the numbers in `SchemaRegistryFormat.proto`, which start at 1.
const TYPES: [&str; 22] = [
    "NONE",
    "STRING",
    "JSON",
    "PROTOBUF",
    "AVRO",
    "BOOLEAN",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FLOAT",
    "DOUBLE",
    "DATE",
    "TIME",
    "TIMESTAMP",
    KEY_VALUE,
    "INSTANT",
    "LOCAL_DATE",
    "LOCAL_TIME",
    "LOCAL_DATE_TIME",
    "PROTOBUF_NATIVE",
    "EXTERNAL",
];
const KEY_VALUE: &str = "KEY_VALUE";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaVersion {
    pub number: i64,
    /// Where the bookies keep it. The admin API does not say.
    pub entry: Option<Position>,
    pub content: SchemaContent,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SchemaContent {
    Defined(Arc<Definition>),
    /// Marks the versions before it as deleted.
    Deletion,
    Missing,
}

/// A schema as the admin API takes and gives it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Definition {
    pub kind: String,
    pub text: String,
    pub properties: BTreeMap<String, String>,
}

impl Definition {
    /// Brokers print the halves of a key-value schema anew, so the texts are compared as JSON.
    pub fn means_the_same(&self, other: &Definition) -> bool {
        let json = |text: &str| serde_json::from_str::<Value>(text).ok();
        let has_same_text =
            self.text == other.text || json(&self.text).is_some_and(|own| Some(own) == json(&other.text));
        has_same_text && (&self.kind, &self.properties) == (&other.kind, &other.properties)
    }
}

/// Keeps one copy of each definition, as thousands of topics often share a few.
#[derive(Default)]
pub struct Definitions(HashSet<Arc<Definition>>);

impl Definitions {
    pub fn share(&mut self, definition: Definition) -> SchemaContent {
        let shared = self.0.get(&definition).cloned().unwrap_or_else(|| Arc::new(definition));
        self.0.insert(shared.clone());
        SchemaContent::Defined(shared)
    }

    /// Reads the entry of a schema ledger. `None` if it is none, or the admin API could not take it.
    pub fn decode(&mut self, payload: &[u8]) -> Option<SchemaContent> {
        let info = proto::storage::SchemaEntry::decode(payload).ok()?.info;
        if info.deleted {
            return Some(SchemaContent::Deletion);
        }
        let kind = *TYPES.get(usize::try_from(info.kind?).ok()?.checked_sub(1)?)?;
        let text = if kind == KEY_VALUE { key_value_text(&info.text)? } else { String::from_utf8(info.text).ok()? };
        let properties = info.properties.into_iter().map(|property| (property.name, property.value)).collect();
        Some(self.share(Definition { kind: kind.to_owned(), text, properties }))
    }
}

/// Two schemas, each after its length, become one JSON object (`SchemaUtils.convertKeyValueSchemaInfoDataToString`).
/// A primitive half is empty, or has the length -1.
fn key_value_text(stored: &[u8]) -> Option<String> {
    let mut reader = Reader(stored);
    let mut half = || {
        let bytes = if reader.skip_prefix([0xff; 4]) { &[] } else { reader.sized()? };
        if bytes.is_empty() { Some("\"\"") } else { str::from_utf8(bytes).ok() }
    };
    Some(format!(r#"{{"key":{},"value":{}}}"#, half()?, half()?))
}

/// The versions after the last deletion, which are those that brokers go by.
fn current(versions: &[SchemaVersion]) -> &[SchemaVersion] {
    versions.rsplit(|version| version.content == SchemaContent::Deletion).next().unwrap_or_default()
}

/// What there is of the current versions, oldest first. A broker stores a repeated definition only once.
pub fn history(versions: &[SchemaVersion]) -> Vec<&Definition> {
    let mut seen = HashSet::new();
    let defined = current(versions).iter().filter_map(|version| match &version.content {
        SchemaContent::Defined(definition) => Some(&**definition),
        _ => None,
    });
    defined.filter(|definition| seen.insert((&definition.kind, &definition.text))).collect()
}

/// The current versions that are in none of the inputs, in words.
pub fn missing(versions: &[SchemaVersion]) -> Option<String> {
    let describe = |version: &SchemaVersion| match version.entry {
        Some(entry) => format!("version {} (ledger {})", version.number, entry.ledger),
        None => format!("version {}", version.number),
    };
    let lacking = current(versions).iter().filter(|version| version.content == SchemaContent::Missing);
    Some(lacking.map(describe).collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty())
}

/// The versions that these namespaces have, by their place on the bookies.
pub fn by_entry<'a>(namespaces: impl Iterator<Item = &'a NamespaceLayout>) -> HashMap<Position, SchemaContent> {
    let versions = namespaces.flat_map(|namespace| namespace.schemas.values().flatten());
    let found = versions.filter(|version| version.content != SchemaContent::Missing);
    found.filter_map(|version| Some((version.entry?, version.content.clone()))).collect()
}

impl Layout {
    /// Where the bookies keep the schema versions that are still missing.
    pub fn wanted_entries(&self) -> impl Iterator<Item = Position> {
        let versions = self.namespaces.values().flat_map(|namespace| namespace.schemas.values().flatten());
        versions.filter(|version| version.content == SchemaContent::Missing).filter_map(|version| version.entry)
    }

    /// Takes what `payload_at` has of [`Layout::wanted_entries`].
    pub fn read_schemas<'a>(&mut self, payload_at: impl Fn(Position) -> Option<&'a [u8]>) {
        let mut definitions = Definitions::default();
        self.fill_schemas(|entry| definitions.decode(payload_at(entry)?));
    }

    pub(super) fn fill_schemas(&mut self, mut content_at: impl FnMut(Position) -> Option<SchemaContent>) {
        let versions = self.namespaces.values_mut().flat_map(|namespace| namespace.schemas.values_mut().flatten());
        for version in versions.filter(|version| version.content == SchemaContent::Missing) {
            version.content = version.entry.and_then(&mut content_at).unwrap_or(SchemaContent::Missing);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_versions_after_the_last_deletion_count() {
        let mut definitions = Definitions::default();
        let mut defined = |text: &str| {
            definitions.share(Definition { kind: "AVRO".into(), text: text.into(), properties: BTreeMap::new() })
        };
        let (gone, deletion) = (SchemaContent::Missing, SchemaContent::Deletion);
        let contents = [gone.clone(), defined("a"), deletion, defined("b"), gone, defined("c"), defined("b")];
        let versions: Vec<_> = contents
            .into_iter()
            .zip(0..)
            .map(|(content, number)| SchemaVersion { number, entry: None, content })
            .collect();
        assert_eq!(history(&versions).iter().map(|definition| &definition.text).collect::<Vec<_>>(), ["b", "c"]);
        assert_eq!(missing(&versions).as_deref(), Some("version 4"));
        assert_eq!((history(&versions[..3]).len(), missing(&versions[..3])), (0, None));
    }

    #[test]
    fn a_key_value_schema_becomes_the_admin_apis_text() {
        for primitive in [[0; 4], [0xff; 4]] {
            let stored = [&primitive[..], b"\0\0\0\x02{}"].concat();
            assert_eq!(key_value_text(&stored).as_deref(), Some(r#"{"key":"","value":{}}"#));
            assert_eq!(key_value_text(&stored[..9]), None);
        }
    }
}
