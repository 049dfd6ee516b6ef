//! Builds what is printed. Every piece passes through [`escape`], so that a topic's name cannot drive the terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use ledgerlift::shell::is_unsafe;
pub use ledgerlift::shell::path as shell_path;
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
    style: Style,
    is_number: bool,
}

pub fn cell(text: impl Display) -> Cell {
    styled(PLAIN, text)
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    Cell { text: escape(&text.to_string()).into_owned(), style, is_number: false }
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

    pub fn line(&mut self, line: impl Display) {
        self.labelled(PLAIN, "", line);
    }

    pub fn labelled(&mut self, style: Style, label: &str, rest: impl Display) {
        let _ = writeln!(self.0, "{style}{}{style:#}{}", escape(label), escape(&rest.to_string()));
    }

    /// Prints nothing without rows.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        let mut rows: Vec<_> = rows.into_iter().collect();
        let Some(first) = rows.first() else { return };
        rows.insert(
            0,
            std::array::from_fn(|column| Cell { is_number: first[column].is_number, ..styled(BOLD, headings[column]) }),
        );
        let widths: [_; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].text.width()).max().unwrap_or(0));
        for row in rows {
            for (Cell { text, style, is_number }, width) in row.iter().zip(widths) {
                let padding = " ".repeat(width - text.width());
                let (before, after) = if *is_number { (&padding[..], "") } else { ("", &padding[..]) };
                let _ = write!(self.0, "{before}{style}{text}{style:#}{after}  ");
            }
            self.0.truncate(self.0.trim_end_matches(' ').len());
            self.0.push('\n');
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
