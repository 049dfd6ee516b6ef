//! Offload policies hold cloud credentials in the clear. Nothing prints them unless asked to.

use serde_json::Value;

pub const MASK: &str = "********";

const OFFLOAD: &str = "offloadPolicies";
/// How the names of the offload fields end that say where and how to offload. Any other text there may be a secret: a
/// key, an extra configuration, or a vendor's field.
const PLACES: [&str; 11] = [
    "Bucket",
    "Directory",
    "Driver",
    "Endpoint",
    "KeyFile",
    "Path",
    "Priority",
    "Region",
    "Role",
    "SessionName",
    "URI",
];

/// Whether the text has more to it than a name or an address does, such as a URL's password or signed query.
fn may_carry_a_secret(text: &str) -> bool {
    let host = text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit(']').next());
    let port = host.and_then(|host| host.split_once(':')).map_or("", |(_, port)| port);
    text.contains(['@', '?', '#', ';', '=', '{', '\n']) || !port.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_a_urls_password(text: &str) -> bool {
    let user = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    user.is_some_and(|(user, _)| user.contains(':'))
}

/// Whether the text at that path in a topic's policies can be a secret.
fn may_be_secret(path: &[&str], text: &str) -> bool {
    match path {
        [OFFLOAD, field] if PLACES.iter().any(|ending| field.ends_with(ending)) => may_carry_a_secret(text),
        [OFFLOAD, ..] => !text.is_empty(),
        _ => has_a_urls_password(text),
    }
}

/// Visits each text in `value` that can be a secret. `path` is where `value` stands in a topic's policies.
fn for_each_secret<'v>(path: &mut Vec<&'v str>, value: &'v mut Value, visit: &mut impl FnMut(&[&str], &mut String)) {
    match value {
        Value::String(text) if may_be_secret(path, text) => visit(path, text),
        Value::Array(items) if path.first() == Some(&OFFLOAD) => {
            items.iter_mut().for_each(|item| for_each_secret(path, item, visit));
        }
        Value::Object(members) => {
            for (name, member) in members.iter_mut().filter(|(_, member)| !member.is_null()) {
                path.push(name);
                for_each_secret(path, member, visit);
                path.pop();
            }
        }
        _ => {}
    }
}

/// The path of a value that [`mask`] has replaced, with a dot before each name.
pub fn find_masked(policies: &Value) -> Option<String> {
    match policies {
        Value::String(text) => (text == MASK).then(String::new),
        Value::Array(items) => items.iter().find_map(find_masked),
        Value::Object(members) => {
            members.iter().find_map(|(name, member)| find_masked(member).map(|rest| format!(".{name}{rest}")))
        }
        _ => None,
    }
}

/// Whether a value is a credential by its name or its form, and not merely one that could be.
pub fn has_credentials(policies: &mut Value) -> bool {
    const WORDS: [&str; 8] = ["credential", "secret", "password", "token", "key", "identity", ".sas", "connection"];
    let mut is_found = false;
    for_each_secret(&mut Vec::new(), policies, &mut |path, text| {
        let name = path.last().map(|name| name.to_ascii_lowercase()).unwrap_or_default();
        is_found |= has_a_urls_password(text) || WORDS.iter().any(|word| name.contains(word));
    });
    is_found
}

pub fn mask(policies: &mut Value) {
    for_each_secret(&mut Vec::new(), policies, &mut |_, text| MASK.clone_into(text));
}

/// `value` as it may be shown, given that it stands at `path` in a topic's policies.
pub fn masked(path: &str, mut value: Value) -> Value {
    if value.is_string() || value.is_array() || value.is_object() {
        for_each_secret(&mut path.split('.').collect(), &mut value, &mut |_, text| MASK.clone_into(text));
    }
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_are_masked_wherever_an_offload_policy_can_hold_them() {
        let offload = |secret: Option<&str>| {
            let [plain, with_password, with_signature] =
                ["hunter2", "s3a://id:hunter2@bucket/p", "https://store.example/?sig=hunter2"]
                    .map(|own| secret.unwrap_or(own));
            json!({"offloadPolicies": {
                "s3ManagedLedgerOffloadCredentialId": plain,
                "s3ManagedLedgerOffloadCredentialSecret": plain,
                "aVendorsField": [plain],
                "managedLedgerExtraConfigurations": {"fs.azure.sas.box": plain, "someRegion": plain},
                "fileSystemURI": with_password,
                "managedLedgerOffloadServiceEndpoint": with_signature,
                "s3ManagedLedgerOffloadServiceEndpoint": "https://store.example:9000/path",
                "s3ManagedLedgerOffloadRole": "arn:aws:iam::1:role/x",
                "managedLedgerOffloadedReadPriority": "BOOKKEEPER_FIRST",
                "gcsManagedLedgerOffloadServiceAccountKeyFile": "/etc/key.json",
            }, "aVendorsAddress": with_password, "shadowTopics": ["persistent://t/n/a:b@c"]})
        };
        let mut policies = offload(None);
        mask(&mut policies);
        assert_eq!(policies, offload(Some(MASK)));
        assert_eq!(masked("offloadPolicies", offload(None)["offloadPolicies"].take()), policies["offloadPolicies"]);
        assert_eq!(masked("offloadPolicies.managedLedgerExtraConfigurations.a.secret", json!("x")), MASK);
        for (address, shown) in
            [("https://id:hunter2", MASK), ("s3a://id:hunter2%40b/p", MASK), ("http://[::1]:9/", "http://[::1]:9/")]
        {
            assert_eq!(masked("offloadPolicies.fileSystemURI", json!(address)), shown);
        }
        assert_eq!(masked("subscriptionTypesEnabled", json!(["Key_Shared"])), json!(["Key_Shared"]));
    }
}
