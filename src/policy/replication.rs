//! What a topic's `replicationClusters` makes brokers do.

use serde_json::Value;

/// The clusters that the policies list for the topic, if they set that field.
pub fn listed_clusters(policies: &Value) -> Option<Vec<&str>> {
    Some(policies["replicationClusters"].as_array()?.iter().filter_map(Value::as_str).collect())
}

/// Whether the brokers of `cluster` force-delete a topic that has this list (`PersistentTopic.checkReplication`).
pub fn deletes_topic(listed: &[&str], cluster: &str) -> bool {
    !listed.contains(&cluster)
}
