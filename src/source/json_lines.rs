//! Reads back what `cat` prints: JSON Lines, or with `--json` one object that lists the same rows.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::input::Input;
use super::json_text::{self, Cursor, Fault};
use super::namespace::{Body, LoadedNamespace, RecordsBuilder};
use super::rows::{EncodedRow, RowEncoder};
use super::{BoxedError, Error, text};
use crate::changelog::{Assessment, Doubt, Gap, GapKind, Verdict};
use crate::policy::schema::{SchemaId, Schemas};
use crate::pulsar::names::Topic;

pub const ROW_KEYS: [&str; 3] = ["topic", "global", "policies"];
/// The key of the rows in the output of `cat --json`. It comes first there, and after `jq -S` the key of the changes does.
const ROWS: &str = "topics";
const CHANGES: &str = "changes";
/// The text of the rows that all threads encode at once.
const BATCH_BYTES: usize = 1 << 20;

/// Whether an object with these keys is a row, or the output of `cat --json`.
pub fn is_row(keys: &[String]) -> bool {
    let has = |wanted: &str| keys.iter().any(|key| key == wanted);
    ROW_KEYS.into_iter().filter(|key| has(key)).count() > 1 || (has(ROWS) && is_report(keys.first()))
}

fn is_report(first_key: Option<&String>) -> bool {
    first_key.is_some_and(|key| key == ROWS || key == CHANGES)
}

/// A problem, and the offset of its line.
struct RowFault(usize, BoxedError);

impl From<Fault> for RowFault {
    fn from((offset, problem): Fault) -> Self {
        RowFault(offset, problem.into())
    }
}

#[derive(Default)]
struct Namespace {
    records: RecordsBuilder,
    was_salvaged: bool,
}

struct RowReader<'a> {
    text: &'a [u8],
    encoder: RowEncoder<'a>,
    /// Rows that are still to be encoded.
    batch: Vec<Range<usize>>,
    /// The hash of each topic and scope.
    seen: HashSet<u128>,
    namespaces: BTreeMap<String, Namespace>,
}

pub fn read(input: &Input, schemas: &Schemas, given: Option<SchemaId>) -> Result<Vec<LoadedNamespace>, Error> {
    let (text, encoder) =
        (input.printed_text()?, RowEncoder::new(schemas, given).map_err(|problem| input.invalid(problem))?);
    let mut reader =
        RowReader { text: &text, encoder, batch: Vec::new(), seen: HashSet::new(), namespaces: BTreeMap::new() };
    let found = reader.find_rows();
    // A fault among the rows that were found comes before one in finding the next.
    let read = reader.encode_batch().and(found);
    read.map_err(|RowFault(offset, problem)| input.invalid_at_line(text::line_at(&text, offset), problem))?;

    let loaded = |(name, Namespace { records, was_salvaged })| {
        let gap = || Gap::new(GapKind::Missing, format!("{} was salvaged from incomplete inputs", input.name));
        let gaps = Vec::from_iter(was_salvaged.then(gap));
        let assessment = Assessment { gaps, doubts: vec![Doubt::JsonLines], ..Assessment::default() };
        LoadedNamespace::new(name, input.name.clone(), assessment, Body::Records(records.finish()))
    };
    Ok(reader.namespaces.into_iter().map(loaded).collect())
}

impl RowReader<'_> {
    fn find_rows(&mut self) -> Result<(), RowFault> {
        let mut cursor = Cursor::new(self.text);
        while cursor.find_json(&|key| self.encoder.knows(key))? {
            match is_report(cursor.first_key().as_ref()) {
                true => cursor.members(|cursor, key| self.read_member_of_report(cursor, &key))?,
                false => cursor.objects(|row| self.add(row))?,
            }
        }
        Ok(())
    }

    fn read_member_of_report(&mut self, cursor: &mut Cursor<'_>, key: &str) -> Result<(), RowFault> {
        #[derive(serde::Deserialize)]
        struct Judged {
            namespace: String,
            verdict: Verdict,
        }
        match key {
            ROWS => cursor.objects(|row| self.add(row)),
            "namespaces" => cursor.objects(|report| {
                let Judged { namespace, verdict } = serde_json::from_slice(&self.text[report.clone()])
                    .map_err(|_| RowFault(report.start, "namespaces: expected a namespace and its verdict".into()))?;
                self.namespaces.entry(namespace).or_default().was_salvaged |= verdict == Verdict::Incomplete;
                Ok(())
            }),
            _ if ROW_KEYS.contains(&key) => {
                Err(RowFault(cursor.offset(), format!("{ROWS}, {CHANGES}: a row has no such field").into()))
            }
            _ => Ok(cursor.skip_value()?),
        }
    }

    fn add(&mut self, row: Range<usize>) -> Result<(), RowFault> {
        if self.batch.first().is_some_and(|first| row.end - first.start > BATCH_BYTES) {
            self.encode_batch()?;
        }
        self.batch.push(row);
        Ok(())
    }

    fn encode_batch(&mut self) -> Result<(), RowFault> {
        let encode = |row: Range<usize>| {
            let (start, value) = (row.start, json_text::parse(self.text, row)?);
            Ok((start, self.encoder.encode(value).map_err(|problem| RowFault(start, problem.into()))?))
        };
        let encoded: Vec<Result<_, RowFault>> = std::mem::take(&mut self.batch).into_par_iter().map(encode).collect();
        for row in encoded {
            let (offset, row) = row?;
            self.store(row).map_err(|problem| RowFault(offset, problem.into()))?;
        }
        Ok(())
    }

    fn store(&mut self, EncodedRow { topic, global, schema, payload }: EncodedRow) -> Result<(), String> {
        if !self.seen.insert(xxh3_128_with_seed(topic.as_bytes(), global.into())) {
            return Err(format!("topic: {topic} is given twice"));
        }
        let name = Topic::parse(&topic).map_or("", |topic| topic.namespace);
        self.namespaces.entry(name.to_owned()).or_default().records.push(schema, (&topic, global), &payload);
        Ok(())
    }
}
