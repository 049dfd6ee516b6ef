//! How `diff`, `verify` and `explain` show the fields in which two sets of policies differ.

use ledgerlift::FieldDifference;
use serde_json::Value;

use super::text::{Cell, DOUBTFUL, Text, cell, styled};

/// A topic and scope on which two sides disagree.
pub struct DifferingTopic<'a> {
    pub topic: &'a str,
    pub global: bool,
    pub status: &'static str,
    /// Empty where the status says it all, as for a topic that one side lacks.
    pub fields: &'a [FieldDifference],
}

/// `sides` head the values' columns.
pub fn headings(sides: [&str; 2]) -> [&str; 5] {
    ["TOPIC", "STATUS", "FIELD", sides[0], sides[1]]
}

pub fn table<'a>(text: &mut Text, sides: [&str; 2], topics: impl IntoIterator<Item = DifferingTopic<'a>>) {
    text.table(headings(sides), rows(topics));
}

/// One row for each differing field, or a single row for a topic that lists none.
pub fn rows<'a>(topics: impl IntoIterator<Item = DifferingTopic<'a>>) -> Vec<[Cell; 5]> {
    let mut rows = Vec::new();
    for DifferingTopic { topic, global, status, fields } in topics {
        let name = if global { format!("{topic} (global)") } else { topic.to_owned() };
        let row = |path: &str, a: Cell, b: Cell| [cell(&name), styled(DOUBTFUL, status), cell(path), a, b];
        if fields.is_empty() {
            rows.push(row("", cell(""), cell("")));
        }
        for field in fields {
            rows.push(row(&field.path, value(&field.a), value(&field.b)));
        }
    }
    rows
}

pub fn value(value: &Value) -> Cell {
    if value.is_null() { cell("unset") } else { cell(value) }
}

/// A difference between an earlier and a later event, in the few words that fit one cell of a timeline.
pub fn as_change(FieldDifference { path, a: before, b: after, .. }: &FieldDifference) -> String {
    if before.is_null() {
        format!("{path} = {after}")
    } else if after.is_null() {
        format!("{path} removed")
    } else {
        format!("{path}: {before} -> {after}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_without_differing_fields_still_gets_a_row() {
        let mut text = Text::default();
        table(&mut text, ["A", "B"], [DifferingTopic { topic: "t", global: true, status: "missing", fields: &[] }]);
        let shown = anstream::adapter::strip_str(text.as_str()).to_string();
        assert_eq!(shown, "TOPIC       STATUS   FIELD  A  B\nt (global)  missing\n");
    }
}
