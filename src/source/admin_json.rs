//! Reads the files of JSON that the admin API and `pulsar-admin` give: stats and schemas.

use std::ops::Range;

use memchr::memmem;

use super::Error;
use super::input::Input;
use super::json_text::{self, Cursor, Fault};
use super::text::line_at;
use crate::metadata::{LogStats, Metadata, SchemaDocument, stats};
use crate::pulsar::admin::{self, Document};

/// The only key of the admin API's answer with all versions of a schema.
pub const SCHEMA_LIST: &str = "getSchemaResponses";

/// The keys that tell stats and schemas from other JSON.
pub const KEYS: [&str; 6] =
    ["lastConfirmedEntry", "entriesAddedCounter", "ledgers", SCHEMA_LIST, "schemaInfo", "schemaDefinition"];

/// Whether an object with these keys, in that text, is stats or a schema.
pub fn is_document(keys: &[String], text: &[u8]) -> bool {
    let has = |marker: &str| memmem::find(text, marker.as_bytes()).is_some();
    keys.iter().any(|key| match key.as_str() {
        "partitions" => has("\"ledgers\""),
        "data" | "schema" => has("topicPoliciesEvent") || has(crate::pulsar::names::CHANGE_EVENTS),
        key => KEYS.contains(&key),
    })
}

/// Whether the line is from the midst of stats or a schema that were printed on many lines.
pub fn starts_with_its_key(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let is_first = |key: &str| line.strip_prefix(b"\"").is_some_and(|rest| rest.starts_with(key.as_bytes()));
    line.starts_with(b"\"") && json_text::keys_in(line).next().is_some_and(|key| KEYS.contains(&key) && is_first(key))
}

/// One JSON object of a file.
struct Object {
    bytes: Range<usize>,
    document: Result<Option<Document>, admin::Error>,
}

fn objects(input: &Input, text: &[u8]) -> Result<Vec<Object>, Error> {
    let (mut cursor, mut objects) = (Cursor::new(text), Vec::new());
    let mut find_all = || {
        while cursor.find_json(&|key| KEYS.contains(&key))? {
            cursor.parsed_objects(|bytes, value| objects.push(Object { bytes, document: admin::parse(&value) }))?;
        }
        Ok(())
    };
    find_all().map_err(|(offset, problem): Fault| input.invalid_at_line(line_at(text, offset), problem))?;
    Ok(objects)
}

/// `None` if the file holds nothing about `__change_events`.
pub fn read(input: &Input) -> Result<Option<Metadata>, Error> {
    let (text, file, mut found) = (input.printed_text()?, input.path.display().to_string(), None);
    for object in objects(input, &text)? {
        let Some(document) = object.document.map_err(|problem| input.invalid(problem))? else { continue };
        let metadata: &mut Metadata = found.get_or_insert_default();
        match document {
            Document::Stats(all) => metadata.stats.extend(all.into_iter().map(|stats| LogStats::new(stats, &file))),
            Document::Schemas(all) => {
                let with_folder = |admin::SchemaVersion { version, text }| SchemaDocument {
                    folder: stats::folder(&file),
                    version,
                    text,
                };
                metadata.schemas.extend(all.into_iter().map(with_folder));
            }
        }
    }
    // A vector has room for four at first, and the files can number 100,000.
    found.iter_mut().for_each(|metadata| metadata.stats.shrink_to_fit());
    Ok(found)
}

/// The text of a schema file: the schema itself, or the admin API's answer with one schema in it.
pub fn schema_text(input: &Input) -> Result<String, Error> {
    input.strict_text()?;
    let text = input.printed_text()?;
    let (objects, mut schemas) = (objects(input, &text)?, Vec::new());
    for object in &objects {
        if let Ok(Some(Document::Schemas(all))) = &object.document {
            schemas.extend(all);
        }
    }
    match (&schemas[..], objects.first()) {
        ([first, others @ ..], _) if others.iter().all(|other| other.text == first.text) => Ok(first.text.to_string()),
        ([_, ..], _) => {
            Err(input.invalid("it holds several schemas. Pass it as an INPUT, or save the one that you mean"))
        }
        // The order of keys is kept, since the text may be registered with a broker.
        ([], Some(object)) => Ok(String::from_utf8_lossy(&text[object.bytes.clone()]).replace("\r\n", "\n")),
        ([], None) => Err(input.invalid("it holds no JSON")),
    }
}
