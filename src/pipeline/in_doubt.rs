//! Names the topics that may have changed in each gap: those whose last known event comes before it.

use std::collections::{BTreeSet, HashSet};

use super::folded::FoldedNamespace;
use crate::changelog::{Gap, GapKind};
use crate::pulsar::Position;

/// How many topics are named per gap.
const NAMED: usize = 100;

pub fn gaps_with_topics(namespace: &FoldedNamespace<'_>) -> Vec<Gap> {
    let mut gaps = namespace.assessment.gaps.clone();
    let names_its_own = |gap: &&mut Gap| {
        gap.in_compacted_ledger || (gap.kind == GapKind::Undecodable && !gap.topics_in_doubt.is_empty())
    };
    let (named, unnamed): (Vec<_>, Vec<_>) = gaps.iter_mut().partition(names_its_own);
    for gap in named {
        gap.topics_in_doubt.sort();
        gap.topics_in_doubt.dedup();
        gap.topics_in_doubt_count = gap.topics_in_doubt.len();
        gap.topics_in_doubt.truncate(NAMED);
    }
    if !unnamed.is_empty() {
        name_earlier_topics(unnamed, namespace);
    }
    gaps
}

/// Goes through the gaps and the topics together, in the order of the log.
fn name_earlier_topics(gaps: Vec<&mut Gap>, namespace: &FoldedNamespace<'_>) {
    let segments = namespace.source.log().into_iter().flat_map(|log| log.partitions.iter().flatten());
    let data_ledgers: HashSet<_> = segments.filter(|own| own.compacted.is_none()).map(|own| own.ledger).collect();
    let end = |gap: &Gap| {
        let last = gap.ledger.filter(|ledger| data_ledgers.contains(ledger)).zip(gap.entries.last());
        last.map_or(Position::END, |(ledger, entries)| Position { ledger, entry: *entries.end() })
    };
    let mut gaps: Vec<_> = gaps.into_iter().map(|gap| (end(gap), gap)).collect();
    gaps.sort_by_key(|(end, _)| *end);

    let known = [&namespace.state.live, &namespace.state.deletions];
    let scopes_of_topics = known.into_iter().flat_map(|events| events.chunk_by(|a, b| a.topic == b.topic));
    let mut topics = Vec::new();
    for (rank, events) in scopes_of_topics.enumerate() {
        let positions = events.iter().map(|event| Position { ledger: event.origin.ledger, entry: event.origin.entry });
        topics.extend(positions.min().map(|position| (position, rank, events[0].topic)));
    }
    topics.sort_unstable();

    let (mut topics, mut count, mut first_named) = (topics.into_iter().peekable(), 0, BTreeSet::new());
    for (end, gap) in gaps {
        while let Some((_, rank, topic)) = topics.next_if(|(position, ..)| *position < end) {
            count += 1;
            first_named.insert((rank, topic));
            if first_named.len() > NAMED {
                first_named.pop_last();
            }
        }
        gap.topics_in_doubt_count = count;
        gap.topics_in_doubt = first_named.iter().map(|(_, topic)| String::from_utf8_lossy(topic).into()).collect();
    }
}
