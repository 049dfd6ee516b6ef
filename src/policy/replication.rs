//! What a topic's `replicationClusters` makes brokers do.

use serde_json::Value;

/// The clusters that the policies list for the topic, if they set that field.
pub fn listed_clusters(policies: &Value) -> Option<Vec<String>> {
    Some(policies["replicationClusters"].as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}

/// Whether the brokers of `cluster` force-delete a topic that has this list. They pass over an empty one
/// (`PersistentTopic.checkReplication`).
pub fn deletes_topic(listed: &[String], cluster: &str) -> bool {
    !listed.is_empty() && !listed.iter().any(|name| name == cluster)
}

/// The lists in a topic's two policy sets on one cluster.
#[derive(Debug, Clone, Copy)]
pub struct Lists<'a> {
    pub local: Option<&'a [String]>,
    pub global: Option<&'a [String]>,
}

impl Lists<'_> {
    /// Whether the brokers of `cluster` would delete the topic. A local list overrides a global one since
    /// apache/pulsar#24254, but shields the topic for good only where compaction keeps both sets.
    pub fn delete_topic(self, cluster: &str, keeps_scopes_apart: bool) -> bool {
        let global = self.global.filter(|_| self.local.is_none() || !keeps_scopes_apart);
        self.local.into_iter().chain(global).any(|listed| deletes_topic(listed, cluster))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_list_shields_a_topic_only_where_the_scopes_stay_apart() {
        let (east, west) = (["east".to_owned()], ["west".to_owned()]);
        let deleted_in_west =
            |local, global| [true, false].map(|apart| Lists { local, global }.delete_topic("west", apart));
        assert_eq!(deleted_in_west(None, Some(&east)), [true, true]);
        assert_eq!(deleted_in_west(Some(&west), Some(&east)), [false, true]);
        assert_eq!(deleted_in_west(Some(&east), Some(&west)), [true, true]);
        assert_eq!(deleted_in_west(None, Some(&[])), [false, false]);
    }
}
