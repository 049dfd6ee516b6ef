//! Builds what is printed. Every piece passes through [`escape`], so that a topic's name cannot drive the terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::io;
use std::iter::repeat_n;

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use ledgerlift::shell::is_unsafe;
pub use ledgerlift::shell::path as shell_path;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub fn escape(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, is_unsafe, |letter| letter.escape_default().to_string())
}

/// Escapes the unsafe characters that JSON allows in a string. The JSON's meaning and its line breaks stay as they are.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    replace_unsafe(json, |letter| letter > '~' && is_unsafe(letter), |letter| format!("\\u{:04x}", u32::from(letter)))
}

/// Writes JSON as it is made, with the escapes of [`escape_json`].
pub fn write_json(out: impl io::Write, value: &impl Serialize, is_pretty: bool) -> io::Result<()> {
    let out = EscapingWriter(out);
    Ok(if is_pretty { serde_json::to_writer_pretty(out, value) } else { serde_json::to_writer(out, value) }?)
}

/// `serde_json` hands over whole characters at a time.
struct EscapingWriter<W>(W);

impl<W: io::Write> io::Write for EscapingWriter<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        match json.iter().all(|byte| *byte <= b'~') {
            true => self.0.write_all(json)?,
            false => self.0.write_all(escape_json(&String::from_utf8_lossy(json)).as_bytes())?,
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn replace_unsafe(text: &str, is_unsafe: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    text.chars().map(|letter| if is_unsafe(letter) { escape(letter) } else { letter.into() }).collect()
}

/// `1 topic`, `2 topics`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn time(milliseconds: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(milliseconds).ok().filter(|_| milliseconds > 0);
    time.map_or("-".to_owned(), |time| format!("{time:.3}"))
}

pub struct Cell {
    text: String,
    /// In a terminal's columns.
    width: usize,
    style: Style,
    is_number: bool,
}

pub fn cell(text: impl Display) -> Cell {
    styled(PLAIN, text)
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    let text = text.to_string();
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Cell { width: text.len(), text, style, is_number: false };
    }
    let text = escape(&text).into_owned();
    Cell { width: text.width(), text, style, is_number: false }
}

/// A cell that is aligned to the right, as its column's heading then is too.
pub fn number(number: impl Display) -> Cell {
    Cell { is_number: true, ..cell(number) }
}

/// Output being built. Styles are always written, and stripped on the way out unless a terminal wants them.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Writes it to standard output at once. Stripped on the way, each piece between two styles would be a write of its own.
    pub fn print(&self) -> io::Result<()> {
        let mut shown = AutoStream::new(Vec::with_capacity(self.0.len()), AutoStream::choice(&io::stdout()));
        io::Write::write_all(&mut shown, self.0.as_bytes())?;
        io::Write::write_all(&mut io::stdout(), &shown.into_inner())
    }

    pub fn line(&mut self, line: impl Display) {
        self.labelled(PLAIN, "", line);
    }

    pub fn labelled(&mut self, style: Style, label: &str, rest: impl Display) {
        let _ = writeln!(self.0, "{style}{}{style:#}{}", escape(label), escape(&rest.to_string()));
    }

    /// Prints nothing without rows.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        Table::new(headings).add(self, &Vec::from_iter(rows));
    }
}

/// A table that is printed some rows at a time. A column widens where a later row needs it to.
pub struct Table<'a, const N: usize> {
    /// Until they are printed.
    headings: Option<[&'a str; N]>,
    widths: [usize; N],
}

impl<'a, const N: usize> Table<'a, N> {
    pub fn new(headings: [&'a str; N]) -> Self {
        Table { headings: Some(headings), widths: [0; N] }
    }

    pub fn add(&mut self, Text(out): &mut Text, rows: &[[Cell; N]]) {
        let Some(first) = rows.first() else { return };
        let headings = self.headings.take().map(|headings| {
            std::array::from_fn(|column| Cell { is_number: first[column].is_number, ..styled(BOLD, headings[column]) })
        });
        let rows = || headings.iter().chain(rows);
        for (column, width) in self.widths.iter_mut().enumerate() {
            *width = rows().map(|row| row[column].width).fold(*width, usize::max);
        }
        for row in rows() {
            for (Cell { text, width, style, is_number }, widest) in row.iter().zip(self.widths) {
                let (before, after) = if *is_number { (widest - width, 0) } else { (0, widest - width) };
                out.extend(repeat_n(' ', before));
                let _ = if *style == PLAIN { out.write_str(text) } else { write!(out, "{style}{text}{style:#}") };
                out.extend(repeat_n(' ', after + 2));
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_what_a_terminal_shows() {
        let mut text = Text::default();
        text.table(["NAME", "N"], [[cell("注文"), number(5)], [styled(BAD, "a\x1bb"), number(100)]]);
        let shown = anstream::adapter::strip_str(text.as_str()).to_string();
        assert_eq!(shown, "NAME        N\n注文        5\na\\u{1b}b  100\n");
    }
}
