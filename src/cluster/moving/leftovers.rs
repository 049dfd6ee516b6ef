//! What a move leaves on the old cluster.

use serde::Serialize;

use crate::layout::{Layout, TopicLayout};

const EXAMPLES: usize = 10;

/// One kind of thing that a move does not carry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Leftover {
    /// A name that scripts can rely on, such as `messages`.
    pub kind: String,
    /// `None` where metadata does not tell. For messages, it is the entries in closed ledgers, and so a lower bound.
    pub count: Option<u64>,
    /// The first ten, by name.
    pub examples: Vec<String>,
}

pub fn list(layout: &Layout) -> Vec<Leftover> {
    let topics = || layout.namespaces.values().flat_map(|namespace| namespace.topics.values());
    let sum = |count: fn(&TopicLayout) -> u64| Some(topics().map(count).fold(0, u64::saturating_add));
    let always = [
        ("messages", sum(|topic| topic.entries)),
        ("cursor-positions", sum(|topic| topic.subscriptions.len() as u64)),
        ("functions-and-connectors", None),
    ];
    let mut found = Vec::from(always.map(|(kind, count)| Leftover { kind: kind.into(), count, examples: Vec::new() }));

    let mut seen = layout.left.clone();
    layout.namespaces.values().for_each(|namespace| seen.merge(namespace.left.clone()));
    for (kind, names) in seen.0 {
        found.push(Leftover {
            kind,
            count: Some(names.len() as u64),
            examples: names.into_iter().take(EXAMPLES).collect(),
        });
    }
    found
}
