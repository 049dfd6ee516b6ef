//! Finds the JSON in what a command printed.
//!
//! JSON starts at an object, or a list of objects, that begins a line or follows other JSON or curl's progress meter.
//! Any other line is noise, such as a prompt or a log line, unless it holds a key of the JSON that is being read.

use std::ops::Range;

use memchr::memmem;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::encoding::{self, NotText};
use crate::limits;

/// Why a text cannot be read. No message quotes the text, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("this line is outside any JSON object")]
    OutsideObject,
    #[error(
        "this line has another encoding than the file starts with, as after `>>` in PowerShell. Save each part as UTF-8"
    )]
    OtherEncoding,
    #[error("this JSON value is longer than the limit of {} bytes", limits::JSON_BYTES)]
    TooLong,
    #[error("this JSON has more than the limit of {} objects or {} values", limits::JSON_OBJECTS, limits::JSON_VALUES)]
    TooManyValues,
    #[error("this JSON is cut short. Save it again")]
    CutShort,
    #[error("this is not UTF-8, and no byte order mark names another encoding. Save the file as UTF-8")]
    NotUtf8,
    #[error("this is not valid JSON: {0}")]
    Syntax(String),
}

/// A problem, and the offset of its line.
pub type Fault = (usize, Problem);

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n')
}

/// Each quoted word that a colon follows.
pub fn keys_in(text: &[u8]) -> impl Iterator<Item = &str> {
    let quotes = || memchr::memchr_iter(b'"', text);
    let keys = quotes().zip(quotes().skip(1)).filter(|(_, end)| text[end + 1..].trim_ascii_start().starts_with(b":"));
    keys.filter_map(|(start, end)| str::from_utf8(&text[start + 1..end]).ok())
}

/// For each JSON value in the text, the keys of the outermost object, as far as it can be read. A list stands for its
/// first object. An object whose first key is `conclusive` is not read on, and is the last.
pub fn outermost_keys<'t>(text: &'t [u8], conclusive: &'t str) -> impl Iterator<Item = Vec<String>> + 't {
    let mut cursor = Cursor::new(text);
    std::iter::from_fn(move || {
        cursor.find_json(&|_| false).ok().filter(|is_found| *is_found)?;
        if let Some(key) = cursor.first_key().filter(|key| key == conclusive) {
            cursor.at = text.len();
            return Some(vec![key]);
        }
        let mut keys = Vec::new();
        cursor.eat(b'[');
        let read = cursor.members(|cursor, key| {
            keys.push(key);
            cursor.skip_value()
        });
        if read.is_err() {
            cursor.skip_line();
        }
        Some(keys)
    })
}

/// Parses an object that [`Cursor::objects`] has visited.
pub fn parse(text: &[u8], object: Range<usize>) -> Result<Value, Fault> {
    if !limits::has_few_json_values(&text[object.clone()]) {
        return Err((object.start, Problem::TooManyValues));
    }
    Cursor { text, at: object.start }.value()
}

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    text: &'t [u8],
    at: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Cursor { text, at: 0 }
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.rest().trim_ascii_start().len();
        self.rest().first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        match self.eat(byte) {
            true => Ok(()),
            false if self.peek().is_none() => Err((self.at.saturating_sub(1), Problem::CutShort)),
            false => Err((self.at, Problem::Syntax(format!("expected `{}`", char::from(byte))))),
        }
    }

    fn skip_line(&mut self) {
        self.at += memchr::memchr(b'\n', self.rest()).map_or(self.rest().len(), |end| end + 1);
    }

    /// Moves past noise, and says whether JSON follows.
    pub fn find_json(&mut self, is_telling: &dyn Fn(&str) -> bool) -> Result<bool, Fault> {
        while let Some(first) = self.peek() {
            if first == b'{' || (first == b'[' && self.rest()[1..].trim_ascii_start().starts_with(b"{")) {
                return Ok(true);
            }
            let start = self.at;
            self.skip_line();
            let line = &self.text[start..self.at];
            // curl's progress meter ends without a line break.
            if let Some(meter) =
                memmem::find(line, b"{\"").filter(|end| memmem::find(&line[..*end], b"--:--").is_some())
            {
                self.at = start + meter;
                return Ok(true);
            }
            let unescaped: Vec<_> = line.iter().copied().filter(|byte| *byte != b'\\').collect();
            if keys_in(&unescaped).any(is_telling) {
                return Err((start, Problem::OutsideObject));
            }
            if encoding::as_if_appended(line).iter().any(|line| keys_in(line).any(is_telling)) {
                return Err((start, Problem::OtherEncoding));
            }
        }
        Ok(false)
    }

    /// Visits the next object, or each of the next list. A list may be of any length, and an object within the limit.
    pub fn objects<E: From<Fault>>(&mut self, mut visit: impl FnMut(Range<usize>) -> Result<(), E>) -> Result<(), E> {
        self.items(|cursor| visit(cursor.pass_over()?))
    }

    /// As [`Cursor::objects`], with each object parsed too.
    pub fn parsed_objects(&mut self, mut visit: impl FnMut(Range<usize>, Value)) -> Result<(), Fault> {
        self.items(|cursor| {
            let start = cursor.at;
            // A short text cannot pass the limit on values, so the object's end need not be found first.
            let is_short = cursor.rest().len() <= limits::JSON_OBJECTS;
            let value = if is_short { cursor.value()? } else { parse(cursor.text, cursor.pass_over()?)? };
            visit(start..cursor.at, value);
            Ok(())
        })
    }

    fn pass_over(&mut self) -> Result<Range<usize>, Fault> {
        let start = self.at;
        self.value::<IgnoredAny>().map(|_| start..self.at)
    }

    /// `visit` must move past the item.
    fn items<E: From<Fault>>(&mut self, mut visit: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let is_list = self.eat(b'[');
        if is_list && self.eat(b']') {
            return Ok(());
        }
        loop {
            self.peek();
            visit(self)?;
            if !is_list {
                return Ok(());
            }
            if !self.eat(b',') {
                return Ok(self.expect(b']')?);
            }
        }
    }

    /// Visits each key of the next object. `visit` must move past the key's value.
    pub fn members<E: From<Fault>>(
        &mut self,
        mut visit: impl FnMut(&mut Self, String) -> Result<(), E>,
    ) -> Result<(), E> {
        self.expect(b'{')?;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            let key = self.value()?;
            self.expect(b':')?;
            visit(self, key)?;
            if !self.eat(b',') {
                return Ok(self.expect(b'}')?);
            }
        }
    }

    /// The first key of the next object.
    pub fn first_key(mut self) -> Option<String> {
        self.eat(b'{').then(|| self.value().ok()).flatten()
    }

    /// As for [`Cursor::objects`], a list may be of any length.
    pub fn skip_value(&mut self) -> Result<(), Fault> {
        self.objects(|_| Ok(()))
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let window = &self.rest()[..self.rest().len().min(limits::JSON_BYTES)];
        let mut values = serde_json::Deserializer::from_slice(window).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.at += values.byte_offset();
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() => {
                let line_ends = memchr::memchr_iter(b'\n', window).take(error.line().saturating_sub(1));
                let bad_line = line_ends.last().map_or(0, |end| end + 1);
                Err((self.at + bad_line, why_invalid(&window[bad_line..], &error)))
            }
            _ if window.len() == limits::JSON_BYTES => Err((self.at, Problem::TooLong)),
            _ => Err((self.at, Problem::CutShort)),
        }
    }
}

/// Why the JSON parser stopped in the line that `text` starts with.
fn why_invalid(text: &[u8], error: &serde_json::Error) -> Problem {
    let line = lines(text).next().unwrap_or_default();
    if let Err(NotText::NotUtf8 { .. }) = encoding::require_text(line) {
        return Problem::NotUtf8;
    }
    // The message for a value of another type than expected would quote the value.
    let message = if error.is_syntax() { error.to_string() } else { "a value is out of place".to_owned() };
    Problem::Syntax(message.split(" at line ").next().unwrap_or_default().to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_are_parsed_alike_near_the_end_of_a_text_and_far_from_it() {
        let objects: Vec<_> = (0..8).map(|id| json!({"id": id, "pad": "x".repeat(limits::JSON_OBJECTS / 4)})).collect();
        let (text, mut found) = (format!("{:#}", json!(objects)), Vec::new());
        let visit = |bytes: Range<usize>, value| {
            assert_eq!(serde_json::from_str::<Value>(&text[bytes]).unwrap(), value);
            found.push(value);
        };
        Cursor::new(text.as_bytes()).parsed_objects(visit).unwrap();
        assert_eq!(found, objects);
    }
}
