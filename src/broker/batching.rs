//! Which messages share an entry. Much of a broker's work to apply an event, and to load it again, is per entry.

use super::Outgoing;
use crate::policy::release::Release;

/// A broker sends its own reader 100 entries at a time. With more in each, it would send so many events ahead that
/// the reader's cursor no longer shows the wait.
const BATCH_MESSAGES: usize = 10;
/// Far below any usual `maxMessageSize`, as lowering that makes a broker's reader discard the larger entries.
const BATCH_BYTES: usize = 8 << 10;
/// Room for a member's own metadata, beside its key.
const MEMBER_FRAMING: usize = 32;
/// Up to this many events are applied within a second, so they are written just as a broker would write them.
const FEW_MESSAGES: usize = 1_000;

#[derive(Debug, Clone, Copy)]
pub struct Batching {
    /// Zero keeps every message apart.
    most_bytes: usize,
}

impl Batching {
    /// For that many messages to one partition. `largest_message` is the broker's limit, if it has told it.
    pub fn new(version: &str, messages: usize, largest_message: Option<usize>) -> Self {
        let is_safe = Release::from_version(version).is_some_and(Release::loads_compacted_batches);
        let helps = is_safe && messages > FEW_MESSAGES;
        Batching { most_bytes: largest_message.filter(|_| helps).map_or(0, |bytes| bytes.min(BATCH_BYTES)) }
    }

    /// Splits `messages` into entries, in order. A tombstone stays alone, and so does an event that replicates, as a
    /// peer may run a release that mishandles batches.
    pub fn entries<'m, 'a>(self, mut messages: &'m [Outgoing<'a>]) -> impl Iterator<Item = &'m [Outgoing<'a>]> {
        std::iter::from_fn(move || {
            let (destination, mut bytes) = (messages.first()?.confined_to, 0);
            let joins = |message: &&Outgoing<'_>| {
                bytes += MEMBER_FRAMING + message.key.len() + message.payload.len();
                let is_local_update = destination.is_some() && message.confined_to == destination;
                is_local_update && !message.payload.is_empty() && bytes <= self.most_bytes
            };
            let count = messages.iter().take(BATCH_MESSAGES).take_while(joins).count();
            messages.split_off(..count.max(1))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: Outgoing<'_> = Outgoing { key: "k", payload: &[1; 67], confined_to: Some("here") };

    fn sizes(batching: Batching, messages: &[Outgoing<'_>]) -> Vec<usize> {
        batching.entries(messages).map(<[_]>::len).collect()
    }

    #[test]
    fn only_many_events_for_a_recent_broker_that_tells_its_limit_are_batched() {
        for (version, messages, limit, first) in [
            ("4.2.4", 1_001, Some(5 << 20), 10),
            ("4.2.4", 1_001, Some(399), 3),
            ("4.2.4", 1_001, Some(50), 1),
            ("4.2.4", 1_001, None, 1),
            ("4.2.4", 1_000, Some(5 << 20), 1),
            ("3.0.0", 1_001, Some(5 << 20), 10),
            ("2.11.0", 1_001, Some(5 << 20), 1),
            ("2.8.2", 1_001, Some(5 << 20), 1),
        ] {
            let batching = Batching::new(version, messages, limit);
            assert_eq!(sizes(batching, &[LOCAL; 25])[0], first, "{version} {messages} {limit:?}");
        }
    }

    #[test]
    fn tombstones_global_events_and_large_ones_stay_alone_and_in_order() {
        let large = vec![1; BATCH_BYTES];
        for odd in [
            Outgoing { payload: &[], ..LOCAL },
            Outgoing { confined_to: None, ..LOCAL },
            Outgoing { payload: &large, ..LOCAL },
        ] {
            let messages = [&[LOCAL; 12][..], &[odd; 2], &[LOCAL; 3]].concat();
            assert_eq!(sizes(Batching::new("4.2.4", 5_000, Some(5 << 20)), &messages), [10, 2, 1, 1, 3]);
        }
    }
}
