//! Opens a replay file only if all of it is there.

use std::ops::Range;

use super::{
    CHECKSUM_KEY, FORMAT, FORMAT_KEY, HeaderEntries, MAGIC, MODE_KEY, Mode, RECORDS_KEY, ReplayHeader, SAVED_FROM_KEY,
    SAVED_KEY, SCHEMA_KEY, SYNC, SavedFrom, TARGET_KEY, VERDICTS_KEY, checksum,
};
use crate::avro::{self, wire};
use crate::bytes::Reader;
use crate::policy::convert::Target;
use crate::policy::event::{Action, Event, Origin};
use crate::policy::release::Release;
use crate::policy::schema::{Schema, SchemaId};
use crate::pulsar::names::{self, Topic};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this Avro file is not a ledgerlift replay file, or its header is damaged")]
    Foreign,
    #[error("this replay file has format {0}, and this ledgerlift reads format {FORMAT}. Use a newer ledgerlift")]
    Format(String),
    #[error("this replay file is damaged or cut short at offset {0}. Copy it again, or run `convert` again")]
    Framing(usize),
    #[error(
        "this replay file is cut short: it holds {found} of its {expected} records. Copy it again, or run `convert` again"
    )]
    Count { found: u64, expected: u64 },
    #[error(
        "this replay file fails its checksum: it is damaged, or was edited. To edit policies, use `ledgerlift cat`"
    )]
    Checksum,
}

#[derive(Debug)]
pub struct ReplayFile {
    pub header: ReplayHeader,
    /// Each block's namespace, and where its records are.
    pub blocks: Vec<(String, Range<usize>)>,
}

impl ReplayFile {
    pub fn open(file: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader(file);
        let offset = |reader: &Reader<'_>| file.len() - reader.0.len();
        let mut metadata = HeaderEntries::new();
        let has_magic = reader.skip_prefix(MAGIC);
        let entries = wire::items(&mut reader, |reader| {
            metadata.insert(wire::string(reader)?.to_owned(), wire::bytes(reader)?.to_vec());
            Ok::<_, wire::Fault>(())
        });
        entries.ok().filter(|()| has_magic).ok_or(Error::Framing(offset(&reader)))?;
        let text = |key: &str| metadata.get(key).and_then(|value| str::from_utf8(value).ok()).ok_or(Error::Foreign);
        if text(FORMAT_KEY)? != FORMAT {
            return Err(Error::Format(text(FORMAT_KEY)?.chars().take(20).collect()));
        }
        reader.skip_prefix(SYNC).then_some(()).ok_or(Error::Framing(offset(&reader)))?;

        let (body, mut blocks, mut found) = (reader.0, Vec::new(), 0u64);
        while !reader.is_empty() {
            let damaged = Error::Framing(offset(&reader));
            let (count, records) = wire::long(&mut reader)
                .and_then(|count| Ok((count, wire::bytes(&mut reader)?)))
                .or(Err(damaged.clone()))?;
            let key = wire::bytes(&mut Reader(records)).ok();
            let topic = key.and_then(Topic::from_key).ok_or(damaged.clone())?;
            blocks.push((topic.namespace.to_owned(), offset(&reader) - records.len()..offset(&reader)));
            reader.skip_prefix(SYNC).then_some(()).ok_or(damaged)?;
            found = found.saturating_add(count as u64);
        }
        let expected = text(RECORDS_KEY)?.parse().or(Err(Error::Checksum))?;
        if found < expected {
            return Err(Error::Count { found, expected });
        }
        if text(CHECKSUM_KEY)? != checksum(crc32c::crc32c(body), &metadata) {
            return Err(Error::Checksum);
        }

        let release = Release::from_version(text(TARGET_KEY)?).ok_or(Error::Foreign)?;
        let schema = Schema::parse(text(SCHEMA_KEY)?).or(Err(Error::Foreign))?.into();
        let mode = [Mode::State, Mode::History]
            .into_iter()
            .find(|mode| text(MODE_KEY) == Ok(mode.name()))
            .ok_or(Error::Foreign)?;
        let verdicts = serde_json::from_str(text(VERDICTS_KEY)?).or(Err(Error::Foreign))?;
        let saved = text(SAVED_KEY).map_or(Ok(SavedFrom::default()), serde_json::from_str).or(Err(Error::Foreign))?;
        let saved_from = text(SAVED_FROM_KEY).ok().map(|url| SavedFrom { url: url.to_owned(), ..saved });
        Ok(ReplayFile {
            header: ReplayHeader { target: Target { release, schema }, mode, verdicts, saved_from },
            blocks,
        })
    }
}

/// Visits the records of one block. `id` names `schema` in the run's own list.
pub fn records<'a>(
    block: &'a [u8],
    schema: &Schema,
    id: SchemaId,
    mut visit: impl FnMut(Event<'a>),
) -> Result<(), avro::Error> {
    let mut reader = Reader(block);
    while !reader.is_empty() {
        let (topic, global) = names::split_key(wire::string(&mut reader)?.as_bytes());
        let mut event =
            Event { topic, payload: &[], origin: Origin::NOWHERE, schema: None, action: Action::Delete, global };
        if wire::is_present(&mut reader)? {
            let rest = reader.0;
            wire::skip(&mut reader, &schema.root)?;
            let payload = &rest[..rest.len() - reader.0.len()];
            let head = schema.head(payload)?;
            event =
                Event { payload, schema: Some(id), action: head.action, global: head.global || event.global, ..event };
        }
        event.origin = Origin {
            ledger: wire::long(&mut reader)?,
            entry: wire::long(&mut reader)?,
            batch_index: wire::int(&mut reader)?,
            publish_time: wire::long(&mut reader)?,
        };
        visit(event);
    }
    Ok(())
}
