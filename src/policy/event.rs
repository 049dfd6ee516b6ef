//! One message of a `__change_events`, still in its writer's encoding.

use std::borrow::Cow;

use super::schema::SchemaId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Update,
    /// Applies only if the topic has no policies yet.
    Insert,
    /// A DELETE event, or with an empty payload a tombstone.
    Delete,
    /// Brokers apply nothing: another event type, the action NONE, or an update without policies.
    Ignored,
}

/// Where an event was stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The ledger that it was first written to; -1 for an event that was never stored.
    pub ledger: i64,
    /// The entry in that ledger.
    pub entry: i64,
    /// -1 outside a batch.
    pub batch_index: i32,
    /// The producer's clock, in milliseconds since 1970. Clocks differ, so it does not order a log's events.
    pub publish_time: i64,
}

impl Origin {
    pub(crate) const NOWHERE: Origin = Origin { ledger: -1, entry: -1, batch_index: -1, publish_time: 0 };
}

#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    /// The full name. It is checked as UTF-8 only when the event is decoded in full.
    pub topic: &'a [u8],
    pub payload: &'a [u8],
    pub origin: Origin,
    /// A tombstone has none.
    pub schema: Option<SchemaId>,
    pub action: Action,
    pub global: bool,
}

/// As Pulsar writes a message id: `ledger:entry`, then the batch index if it is not the first.
impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Origin { ledger: ..0, .. } => f.write_str("-"),
            Origin { ledger, entry, batch_index: ..=0, .. } => write!(f, "{ledger}:{entry}"),
            Origin { ledger, entry, batch_index, .. } => write!(f, "{ledger}:{entry}:{batch_index}"),
        }
    }
}

impl<'a> Event<'a> {
    pub fn topic_name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.topic)
    }

    /// The same event, with its topic and payload elsewhere.
    #[inline(always)]
    pub fn with_bytes<'b>(&self, topic: &'b [u8], payload: &'b [u8]) -> Event<'b> {
        let Event { origin, schema, action, global, .. } = *self;
        Event { topic, payload, origin, schema, action, global }
    }

    /// The topic and the scope. Of the events with one subject, the last one counts.
    pub fn subject(&self) -> (&'a [u8], bool) {
        (self.topic, self.global)
    }
}
