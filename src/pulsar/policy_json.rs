//! `TopicPolicies` as Jackson writes it, in the metadata store (PIP-469) and in the admin API's answers.

use serde_json::{Map, Value};

pub const OFFLOAD: &str = "offloadPolicies";
/// The getters of `OffloadPoliciesImpl` that stand for no field.
const OFFLOAD_GETTERS: [&str; 3] = ["s3Driver", "gcsDriver", "fileSystemDriver"];
/// What `OffloadPoliciesImpl` starts out with. Jackson leaves nulls out, so a broker reads these in their place.
const OFFLOAD_DEFAULTS: [(&str, &str); 9] = [
    ("offloadersDirectory", r#""./offloaders""#),
    ("managedLedgerOffloadMaxThreads", "2"),
    ("managedLedgerOffloadReadThreads", "2"),
    ("managedLedgerOffloadPrefetchRounds", "1"),
    ("s3ManagedLedgerOffloadMaxBlockSizeInBytes", "67108864"),
    ("s3ManagedLedgerOffloadReadBufferSizeInBytes", "1048576"),
    ("s3ManagedLedgerOffloadRoleSessionName", r#""pulsar-s3-offload""#),
    ("gcsManagedLedgerOffloadMaxBlockSizeInBytes", "134217728"),
    ("gcsManagedLedgerOffloadReadBufferSizeInBytes", "1048576"),
];

/// A node's policies, with the fields of an event and no others. `None` unless it is a JSON object.
pub fn of_node(node: &[u8]) -> Option<Map<String, Value>> {
    let mut policies = serde_json::from_slice(node).ok()?;
    drop_getters(&mut policies);
    fill_offload_defaults(&mut policies);
    Some(policies)
}

/// Jackson also writes what getters such as `isMessageTTLSet` work out from the fields.
pub fn drop_getters(policies: &mut Map<String, Value>) {
    policies.retain(|name, _| !name.ends_with("Set") && name != "globalPolicies");
    if let Some(Value::Object(offload)) = policies.get_mut(OFFLOAD) {
        offload.retain(|name, _| !OFFLOAD_GETTERS.contains(&name.as_str()));
    }
}

/// Gives each field that it filled, with its value.
pub fn fill_offload_defaults(policies: &mut Map<String, Value>) -> Vec<(String, Value)> {
    let Some(Value::Object(offload)) = policies.get_mut(OFFLOAD) else { return Vec::new() };
    let mut filled = Vec::new();
    for (name, text) in OFFLOAD_DEFAULTS {
        let value = offload.entry(name).or_insert(Value::Null);
        if value.is_null() {
            *value = serde_json::from_str(text).unwrap_or_default();
            filled.push((format!("{OFFLOAD}.{name}"), value.clone()));
        }
    }
    filled
}
