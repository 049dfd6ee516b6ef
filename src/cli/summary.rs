//! The parts of a summary that several commands print.

use std::collections::BTreeMap;

use ledgerlift::ops::{Change, Confidence, Coverage, LayoutReport, NamespaceReport, Provenance, Report};
use ledgerlift::{Counts, Fate, LedgerAccount, Verdict};

use super::text::{BAD, BOLD, Cell, DOUBTFUL, GOOD, Text, cell, count, number, styled, time};

/// How many lines of one kind are printed. `--json` has them all.
const MOST_LINES: usize = 50;
const NAMED: usize = 3;

pub fn verdict(verdict: Verdict) -> Cell {
    let style = match verdict {
        Verdict::Complete => GOOD,
        Verdict::Unproven => DOUBTFUL,
        Verdict::Incomplete => BAD,
    };
    styled(style, verdict)
}

/// Which cluster the inputs came from, and when.
pub fn provenance(text: &mut Text, report: &Report) {
    for Provenance { cluster, url, release, read_at, last_change, .. } in &report.provenance {
        let parts = [
            Some(
                cluster
                    .as_ref()
                    .map_or("a cluster whose name is not recorded".into(), |name| format!("the cluster {name}")),
            ),
            url.as_ref().map(|url| format!("at {url}")),
            release.as_ref().map(|release| format!("on Pulsar {release}")),
            read_at.map(|read_at| format!("read {}", time(read_at))),
            last_change.map(|last_change| format!("last changed {}", time(last_change))),
        ];
        text.labelled(BOLD, "From: ", parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }
}

pub fn namespaces(text: &mut Text, report: &Report) {
    let row = |namespace: &NamespaceReport| {
        let (ledgers, writers) = (number(namespace.ledgers.len()), cell(namespace.writers.join("; ")));
        [
            cell(&namespace.namespace),
            verdict(namespace.verdict),
            ledgers,
            number(namespace.counts.events),
            number(namespace.topics),
            writers,
        ]
    };
    text.table(
        ["NAMESPACE", "VERDICT", "LEDGERS", "EVENTS", "TOPICS", "WRITTEN BY"],
        report.namespaces.iter().map(row),
    );
    let Counts { events, live, superseded, deleted, ignored, .. } = report.totals;
    text.line("");
    text.line(format_args!(
        "{events} events read = {live} live + {superseded} superseded + {deleted} deleted + {ignored} ignored"
    ));
    text.line(match report.covers {
        Coverage::Cluster => "This covers the whole cluster: no other namespace has topic policies",
        _ => "This covers only these namespaces: the cluster may have others with topic policies",
    });
    if report.files.read > 0 {
        text.line(format_args!(
            "{} read, {} skipped as none of the inputs",
            count(report.files.read, "file"),
            report.files.skipped
        ));
    }
}

pub fn ledgers(text: &mut Text, report: &Report) {
    let row = |LedgerAccount { ledger, namespace, compacted, fate, .. }: &LedgerAccount| {
        let fate = match fate {
            Fate::Counted => cell("counts"),
            Fate::Compacted => cell("taken in by compaction"),
            Fate::Unused => cell("not named by the cursor"),
            Fate::Deleted => cell("deleted"),
            Fate::LeftOut => cell("not selected"),
            Fate::OldStyle => cell("in an old-style namespace"),
            Fate::Stray => styled(DOUBTFUL, "in a log that brokers do not read"),
            Fate::Skipped => styled(DOUBTFUL, "skipped by the broker"),
            _ => styled(DOUBTFUL, "not accounted for by metadata"),
        };
        [number(ledger), cell(namespace), cell(if *compacted { "compacted" } else { "data" }), fate]
    };
    text.table(["LEDGER", "NAMESPACE", "KIND", "FATE"], report.ledger_accounts.iter().map(row));
}

/// `a, b, c and 4 more`.
pub fn some(names: &[impl AsRef<str>], total: usize) -> String {
    let shown: Vec<_> = names.iter().take(NAMED).map(AsRef::as_ref).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn limited(text: &mut Text, style: anstyle::Style, label: &str, lines: Vec<String>) {
    lines.iter().take(MOST_LINES).for_each(|line| text.labelled(style, label, line));
    if lines.len() > MOST_LINES {
        text.labelled(style, label, format_args!("and {} more, which --json lists", lines.len() - MOST_LINES));
    }
}

/// Prints a line that several namespaces share only once, after their names.
fn grouped<'a>(
    namespaces: impl Iterator<Item = &'a NamespaceReport>,
    lines: fn(&NamespaceReport) -> &[String],
) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for namespace in namespaces {
        lines(namespace).iter().for_each(|line| groups.entry(line).or_default().push(&namespace.namespace));
    }
    groups.into_iter().map(|(line, names)| format!("{}: {line}", some(&names, names.len()))).collect()
}

pub fn warnings(text: &mut Text, report: &Report) {
    let gaps = report
        .namespaces
        .iter()
        .flat_map(|namespace| namespace.gaps.iter().map(move |gap| (&namespace.namespace, gap)));
    let gaps = gaps.map(|(namespace, gap)| match gap.topics_in_doubt_count {
        0 => format!("{namespace}: {gap}"),
        total => format!("{namespace}: {gap}. In doubt: {}", some(&gap.topics_in_doubt, total)),
    });
    limited(text, BAD, "incomplete: ", gaps.collect());
    let unproven = report.namespaces.iter().filter(|namespace| namespace.verdict == Verdict::Unproven);
    limited(text, DOUBTFUL, "warning: unproven: ", grouped(unproven, |namespace| &namespace.doubts));
    limited(text, DOUBTFUL, "warning: ", report.warnings.clone());
}

pub fn notes(text: &mut Text, report: &Report) {
    let all = || report.namespaces.iter();
    for recovered in all().flat_map(|namespace| &namespace.recovered) {
        let sure = if recovered.confidence == Confidence::Certain {
            "certain: nobody deleted it"
        } else {
            "possible: it may have been deleted"
        };
        text.labelled(BOLD, "recovered: ", format_args!("{} from {} ({sure})", recovered.topic, recovered.source));
    }
    let dropped =
        all().flat_map(|namespace| &namespace.dropped_topics).map(|topic| format!("{topic}, which no longer exists"));
    limited(text, BOLD, "dropped: ", dropped.collect());
    limited(text, BOLD, "note: ", [grouped(all(), |namespace| &namespace.notes), report.notes.clone()].concat());
}

/// Prints how far back `--as-of` can go.
pub fn history(text: &mut Text, report: &Report) {
    let pastless = report.namespaces.iter().filter(|namespace| !namespace.has_past);
    let names: Vec<_> = pastless.map(|namespace| namespace.namespace.clone()).collect();
    if !names.is_empty() {
        let names = some(&names, names.len());
        return text.line(format_args!("The inputs do not show how far back the history is whole in {names}"));
    }
    match report.namespaces.iter().filter_map(|namespace| namespace.history_whole_since).max() {
        Some(since) => text.line(format_args!(
            "The history is whole from {}; compaction has passed earlier events",
            super::text::time(since)
        )),
        None => text.line("The history is whole from its first stored event: nothing was compacted"),
    }
}

pub fn layout(text: &mut Text, layout: &LayoutReport) {
    let counts = [(layout.tenants, "tenant"), (layout.namespaces, "namespace"), (layout.topics, "topic")];
    let counts = counts.map(|(number, noun)| count(number, noun)).join(", ");
    text.line(format_args!("The layout has {counts}. Verdict: {}", layout.verdict));
}

pub fn layout_warnings(text: &mut Text, layout: &LayoutReport) {
    limited(text, BAD, "incomplete: the layout: ", layout.gaps.clone());
    limited(text, DOUBTFUL, "warning: unproven: the layout: ", layout.doubts.clone());
}

pub fn changes(text: &mut Text, changes: &[Change]) {
    let row = |change: &Change| match change {
        Change::Rename { field, from, count } => {
            Some([cell("renamed"), number(count), cell(format_args!("{field} from {from}"))])
        }
        Change::Fill { field, value, count } => {
            Some([cell("filled"), number(count), cell(format_args!("{field} with {value}"))])
        }
        Change::Loss { field, topics, count } => Some([
            styled(BAD, "lost"),
            number(count),
            cell(format_args!("{field} on {}", some(topics, *count as usize))),
        ]),
        _ => None,
    };
    text.table(["CHANGE", "COUNT", "FIELD"], changes.iter().filter_map(row));
}
