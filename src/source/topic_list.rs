//! Whether the inputs show that a topic no longer exists.

use super::Dataset;
use crate::pulsar::names::Topic;

/// What the metadata has of one namespace's topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicList {
    Current,
    /// Older than other inputs, so a topic that it lacks may have been created since.
    Stale,
    Absent,
}

impl Dataset {
    pub fn topic_list(&self, namespace: &str) -> TopicList {
        let index = self.namespaces.binary_search_by(|own| own.name.as_str().cmp(namespace)).ok();
        let log = index.and_then(|index| self.namespaces[index].log());
        if !self.metadata.lists_topics_of(namespace) {
            TopicList::Absent
        } else if log.is_some_and(|log| log.topic_list_is_stale) {
            TopicList::Stale
        } else {
            TopicList::Current
        }
    }

    /// Whether the topic is known not to exist. The metadata store has no record of non-persistent ones.
    pub fn lacks_topic(&self, name: &str) -> bool {
        Topic::parse(name).is_some_and(|topic| {
            topic.domain == "persistent"
                && self.topic_list(topic.namespace) == TopicList::Current
                && !self.metadata.lists_topic(&topic)
        })
    }
}
