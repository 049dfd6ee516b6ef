//! What Pulsar makes for itself, and so makes again on a new cluster. `SystemTopicNames` has most of these names.

use super::tenant_of;
use crate::pulsar::names::{CHANGE_EVENTS, split_partition};
use crate::pulsar::storage::COMPACTION_CURSOR;

const TOPICS: [&str; 4] = [
    CHANGE_EVENTS,
    "__transaction_buffer_snapshot",
    "__transaction_buffer_snapshot_segments",
    "__transaction_buffer_snapshot_indexes",
];
const PENDING_ACK_SUFFIX: &str = "__transaction_pending_ack";
/// Where the functions worker keeps its own topics, by default.
const FUNCTIONS: &str = "public/functions";

pub fn is_tenant(tenant: &str) -> bool {
    tenant == "pulsar"
}

pub fn is_namespace(namespace: &str) -> bool {
    is_tenant(tenant_of(namespace)) || namespace == FUNCTIONS
}

/// `local` may be a partition's name.
pub fn is_topic(local: &str) -> bool {
    let parent = split_partition(local).0;
    TOPICS.contains(&parent) || parent.ends_with(PENDING_ACK_SUFFIX)
}

/// The cursors of compaction, of deduplication (`PersistentTopic`) and of replicators, under their default prefix.
/// A shadow topic's replicator has a hyphen after that prefix, and a cluster's has a dot.
pub fn is_cursor(name: &str) -> bool {
    name == COMPACTION_CURSOR || name == "pulsar.dedup" || name.starts_with("pulsar.repl")
}
