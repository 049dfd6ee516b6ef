//! What a `PulsarEvent` means, and how it is carried from one release to another.

pub mod admission;
pub mod broker_reading;
pub mod convert;
pub mod event;
pub mod hazards;
pub mod mapping;
pub mod meaning;
pub mod release;
pub mod replication;
pub mod rules;
pub mod schema;
pub mod scopes;
pub mod secrets;
pub mod vendor;

/// Where an event keeps its topic's policies. Users see paths from here down.
pub const POLICIES: &str = "topicPoliciesEvent.policies";

/// The path in an event of one of its policies' fields.
pub fn event_path(field: &str) -> String {
    format!("{POLICIES}.{field}")
}

/// The inverse of [`event_path`]. Paths outside the policies stay as they are.
pub fn field_path(path: &str) -> &str {
    path.strip_prefix(POLICIES).and_then(|rest| rest.strip_prefix('.')).unwrap_or(path)
}
