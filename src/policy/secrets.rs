//! Offload policies hold cloud credentials in the clear. Nothing prints them unless asked to.

use serde_json::Value;

pub const MASK: &str = "********";

/// Whether a field holds a secret. Judging by its name also covers a vendor's fields, and the keys of the offload
/// extra configurations.
pub fn is_secret(name: &str) -> bool {
    let name = name.rsplit_once("offloadPolicies.").map_or(name, |(_, rest)| rest).to_ascii_lowercase();
    let names_a_file = name.ends_with("keyfile");
    !names_a_file
        && ["credential", "secret", "password", "token", "key", "identity"].iter().any(|word| name.contains(word))
}

/// The path and text of each secret in `policies`.
pub fn find(policies: &mut Value) -> Vec<(String, &mut String)> {
    fn walk<'a>(path: String, value: &'a mut Value, found: &mut Vec<(String, &'a mut String)>) {
        match value {
            Value::String(text) if !text.is_empty() && is_secret(&path) => found.push((path, text)),
            Value::Object(members) => {
                let nested = members.iter_mut().filter(|(_, value)| value.is_string() || value.is_object());
                nested.for_each(|(name, value)| walk(format!("{path}.{name}"), value, found));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    if let Some(offload) = policies.get_mut("offloadPolicies") {
        walk("offloadPolicies".to_owned(), offload, &mut found);
    }
    found
}

pub fn mask(policies: &mut Value) {
    find(policies).into_iter().for_each(|(_, text)| MASK.clone_into(text));
}

/// `value` as it may be shown, given that it stands at `path` in a topic's policies.
pub fn masked(path: &str, value: Value) -> Value {
    let names: Vec<_> = path.split('.').collect();
    let mut policies = names.iter().rev().fold(value, |inner, name| serde_json::json!({ *name: inner }));
    mask(&mut policies);
    names.iter().fold(policies, |mut outer, name| outer[name].take())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_are_masked_wherever_an_offload_policy_can_hold_them() {
        let offload = |secret: &str| {
            json!({"offloadPolicies": {
                "s3ManagedLedgerOffloadCredentialId": secret,
                "s3ManagedLedgerOffloadCredentialSecret": secret,
                "managedLedgerExtraConfigurations": {"fs.azure.account.Key": secret, "region": "east"},
                "gcsManagedLedgerOffloadServiceAccountKeyFile": "/etc/key.json",
            }})
        };
        let mut policies = offload("hunter2");
        mask(&mut policies);
        assert_eq!(policies, offload(MASK));
        assert_eq!(
            masked("offloadPolicies", offload("hunter2")["offloadPolicies"].take()),
            policies["offloadPolicies"]
        );
        assert_eq!(masked("offloadPolicies.managedLedgerExtraConfigurations.a.secret", json!("x")), MASK);
        assert_eq!(masked("subscriptionTypesEnabled", json!(["Key_Shared"])), json!(["Key_Shared"]));
    }
}
