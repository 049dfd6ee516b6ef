//! Puts a namespace's topics together from their managed ledgers, as brokers do: by partition metadata, not by names.

use super::{LocalTopic, NamespaceLayout, TopicLayout, left, own};
use crate::pulsar::names::split_partition;

/// The property that makes a topic a view of another (PIP-180).
const SHADOW_SOURCE: &str = "PULSAR.SHADOW_SOURCE";
/// The cursor property of a subscription whose position is replicated (`PersistentSubscription`).
const REPLICATED: &str = "pulsar.replicated.subscription";

/// What a topic without partitions, or one partition, has in the metadata store.
#[derive(Debug, Default)]
pub struct StoredTopic {
    pub entries: u64,
    pub is_terminated: bool,
    pub property_names: Vec<String>,
    /// Each durable cursor's name, with the names of its properties.
    pub cursors: Vec<(String, Vec<String>)>,
}

impl NamespaceLayout {
    /// Call it for all partitioned topics before the first [`NamespaceLayout::add_stored`].
    pub fn add_partitioned(&mut self, namespace: &str, topic: LocalTopic, partitions: u32, property_names: &[String]) {
        if partitions > 0 && !own::is_topic(&topic.name) && self.takes(&topic.full_name(namespace), property_names) {
            self.topics.insert(topic, TopicLayout { partitions, ..TopicLayout::default() });
        }
    }

    pub fn add_stored(&mut self, namespace: &str, local: &str, stored: StoredTopic) {
        if own::is_topic(local) {
            return;
        }
        let (parent, partition) = split_partition(local);
        let topic = LocalTopic::persistent(parent);
        let (full_name, declared) = (topic.full_name(namespace), self.topics.get(&topic).map_or(0, |it| it.partitions));
        if !self.takes(&full_name, &stored.property_names) {
            return;
        }
        if partition.map_or(declared > 0, |index| index >= declared) {
            return self.left.add(left::STRAY_TOPICS, LocalTopic::persistent(local).full_name(namespace));
        }
        if stored.is_terminated {
            self.left.add(left::TERMINATIONS, &full_name);
        }
        let layout = self.topics.entry(topic).or_default();
        layout.stored_partitions += u32::from(partition.is_some());
        layout.entries = layout.entries.saturating_add(stored.entries);
        for (name, properties) in stored.cursors.into_iter().filter(|(name, _)| !own::is_cursor(name)) {
            for property in properties {
                let kind =
                    if property == REPLICATED { left::SUBSCRIPTION_REPLICATION } else { left::SUBSCRIPTION_PROPERTIES };
                self.left.add(kind, &full_name);
            }
            layout.subscriptions.push((name, partition));
        }
    }

    /// Call it after the last topic was added.
    pub fn sort_subscriptions(&mut self) {
        for topic in self.topics.values_mut() {
            topic.subscriptions.sort();
            topic.subscriptions.shrink_to_fit();
        }
    }

    /// Notes what the topic's properties leave behind, and says whether the topic itself is carried.
    fn takes(&mut self, full_name: &str, property_names: &[String]) -> bool {
        let is_shadow = property_names.iter().any(|name| name == SHADOW_SOURCE);
        if !property_names.is_empty() {
            self.left.add(if is_shadow { left::SHADOW_TOPICS } else { left::TOPIC_PROPERTIES }, full_name);
        }
        !is_shadow
    }
}
