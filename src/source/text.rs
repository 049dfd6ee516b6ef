//! Reads the text inputs: shell dumps, `listledgers -meta`, and the admin API's JSON.

use rayon::prelude::*;
use serde_json::Value;

use super::Error;
use super::content::{Content, Spool};
use super::walk::Input;
use crate::bookkeeper::digest::Verifier;
use crate::bookkeeper::dump::{self, Assembler, ParsedChunk};
use crate::encoding::{self, NotText};
use crate::limits;
use crate::metadata::ledger_list::LedgerList;
use crate::metadata::{LogStats, Metadata, SchemaDocument, stats};
use crate::progress::Progress;
use crate::pulsar::admin::{self, Document};

const DUMP_CHUNK_BYTES: usize = 1 << 20;

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset]).count()
}

/// A dump's entries as records.
pub fn dump(input: &Input, verifier: &Verifier, progress: &dyn Progress) -> Result<Content, Error> {
    let text = input.text()?;
    let invalid = |error: dump::Error| input.invalid_at_line(line_at(&text, error.offset), error.problem);
    let (mut assembler, mut spool, mut records) = (Assembler::default(), Spool::default(), Vec::new());
    for batch in dump::split(&text, DUMP_CHUNK_BYTES).chunks(4 * rayon::current_num_threads()) {
        let chunks: Vec<_> = batch.par_iter().map(|stretch| ParsedChunk::parse(&text, stretch.clone())).collect();
        records.clear();
        chunks.into_iter().try_for_each(|chunk| assembler.append(&chunk?, verifier, &mut records)).map_err(invalid)?;
        spool.write_all(&records).map_err(|error| input.unreadable(error))?;
        progress.advance(
            batch.iter().map(|stretch| stretch.len() as u64).sum::<u64>() * input.size.min(1 << 40) / text.len() as u64,
        );
    }
    assembler.finish().map_err(invalid)?;
    spool.finish(&input.name).map_err(|error| input.unreadable(error))
}

pub fn ledger_list(input: &Input) -> Result<LedgerList, Error> {
    let text = input.text()?;
    if memchr::memmem::find(&text, b"LedgerMetaDataCommand").is_some() {
        return Err(input.invalid("`ledgermetadata` shows single ledgers, and so cannot say that the others are dead. Run `bin/bookkeeper shell listledgers -meta`"));
    }
    let problem =
        "this is not a ledger's id followed by its metadata. Run `bin/bookkeeper shell listledgers -meta` again";
    LedgerList::parse(&String::from_utf8_lossy(&text)).map_err(|line| input.invalid_at_line(line, problem))
}

/// The JSON values in a text, each with its offset. Prompts and log lines around them are passed over.
pub fn json_values(text: &[u8]) -> impl Iterator<Item = (usize, Result<Value, String>)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        while offset < text.len() {
            let rest = &text[offset..];
            let line = &rest[..memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1)];
            let Some(start) = json_start(line, rest) else {
                offset += line.len();
                // A record that lost its opening brace must not pass for a log line.
                let is_row =
                    [&b"\"topic\":"[..], b"\"policies\":"].iter().all(|key| memchr::memmem::find(line, key).is_some());
                if is_row || line.trim_ascii_start().starts_with(b"\"") {
                    return Some((offset - line.len(), Err("this line is outside any JSON object".to_owned())));
                }
                continue;
            };
            let (at, window) = (offset + start, &rest[start..rest.len().min(start + limits::JSON_BYTES)]);
            let mut values = serde_json::Deserializer::from_slice(window).into_iter::<Value>();
            let value = values.next()?;
            offset = if value.is_ok() { at + values.byte_offset() } else { text.len() };
            return Some(match value {
                Ok(value) => (at, Ok(value)),
                Err(error) if error.is_eof() && window.len() == limits::JSON_BYTES => {
                    (at, Err(format!("this JSON value is longer than the limit of {} bytes", limits::JSON_BYTES)))
                }
                Err(error) if error.is_eof() => (at, Err("this JSON is cut short. Save it again".to_owned())),
                Err(error) => {
                    let bad_line = memchr::memchr_iter(b'\n', window)
                        .take(error.line().saturating_sub(1))
                        .last()
                        .map_or(0, |end| end + 1);
                    (at + bad_line, Err(why_invalid(&window[bad_line..], &error)))
                }
            });
        }
        None
    })
}

/// Why the JSON parser stopped in the line that `text` starts with.
fn why_invalid(text: &[u8], error: &serde_json::Error) -> String {
    let line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
    if let Err(NotText::NotUtf8 { .. }) = encoding::require_text(line) {
        return "this is not UTF-8, and no byte order mark names another encoding. Save the file as UTF-8".to_owned();
    }
    let message = error.to_string();
    format!("this is not valid JSON: {}", message.split(" at line ").next().unwrap_or_default())
}

/// Where an object or a list of objects starts in `line`. `rest` goes on past the line's end.
fn json_start(line: &[u8], rest: &[u8]) -> Option<usize> {
    let indent = line.len() - line.trim_ascii_start().len();
    let next = |at: usize| rest[at + 1..].trim_ascii_start().first().copied();
    match line.get(indent)? {
        b'{' => Some(indent),
        b'[' if next(indent) == Some(b'{') => Some(indent),
        // curl's progress meter ends without a line break. A shell command, which may quote JSON, has a prompt.
        _ if line.windows(5).any(|word| word == b"--:--") => memchr::memmem::find(line, b"{\""),
        _ => None,
    }
}

/// Says whether the file held anything about `__change_events`.
pub fn admin_json(input: &Input, metadata: &mut Metadata) -> Result<bool, Error> {
    let (text, file, mut is_ours) = (input.text()?, input.path.display().to_string(), false);
    for (offset, value) in json_values(&text) {
        let value = value.map_err(|problem| input.invalid_at_line(line_at(&text, offset), problem))?;
        match admin::parse(&value).map_err(|problem| input.invalid(problem))? {
            Some(Document::Stats(all)) => {
                metadata.stats.extend(all.into_iter().map(|stats| LogStats::new(stats, &file)))
            }
            Some(Document::Schemas(all)) => {
                let document = |admin::SchemaVersion { version, text }| SchemaDocument {
                    folder: stats::folder(&file),
                    version,
                    text,
                };
                metadata.schemas.extend(all.into_iter().map(document));
            }
            None => continue,
        }
        is_ours = true;
    }
    Ok(is_ours)
}

/// The text of a schema file: the schema itself, or the admin API's answer with one schema in it.
pub fn schema_text(input: &Input) -> Result<String, Error> {
    let text = input.strict_text()?;
    let (offset, value) = json_values(&text).next().ok_or_else(|| input.invalid("it holds no JSON"))?;
    let value = value.map_err(|problem| input.invalid_at_line(line_at(&text, offset), problem))?;
    match admin::parse(&value) {
        Ok(Some(Document::Schemas(all))) if all.iter().all(|schema| schema.text == all[0].text) => {
            Ok(all[0].text.clone())
        }
        Ok(Some(Document::Schemas(_))) => {
            Err(input.invalid("it holds several schemas. Pass it as an INPUT, or save the one that you mean"))
        }
        // The order of keys is kept, since the text may be registered with a broker.
        _ => {
            let mut values = serde_json::Deserializer::from_slice(&text[offset..]).into_iter::<serde::de::IgnoredAny>();
            values.next();
            Ok(String::from_utf8_lossy(&text[offset..offset + values.byte_offset()]).replace("\r\n", "\n"))
        }
    }
}
