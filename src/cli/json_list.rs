//! One JSON object whose first field is a list that is printed as it is made, ahead of the fields that are known only
//! at the end.

use std::io::{self, Write};

use serde::Serialize;

use super::text;

pub struct JsonList {
    name: &'static str,
    has_items: bool,
}

impl JsonList {
    pub fn new(name: &'static str) -> Self {
        JsonList { name, has_items: false }
    }

    /// `lines` has one item on each line, already escaped for a terminal.
    pub fn add(&mut self, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let before = if std::mem::replace(&mut self.has_items, true) { ",\n".into() } else { self.opening() };
        io::stdout().write_all((before + &lines.trim_end().replace('\n', ",\n")).as_bytes())
    }

    fn opening(&self) -> String {
        format!("{{\"{}\":[\n", self.name)
    }

    /// Ends the list, and adds the fields of `rest`, which must have some.
    pub fn finish(self, rest: &impl Serialize) -> io::Result<()> {
        let (opening, rest) =
            (if self.has_items { String::new() } else { self.opening() }, serde_json::to_string(rest)?);
        writeln!(io::stdout(), "{opening}],\n{}", text::escape_json(&rest[1..]))
    }
}
