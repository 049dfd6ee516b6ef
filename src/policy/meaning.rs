//! A topic's policies by what they mean, so that two releases' encodings of them can be compared.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Map, Value};

use super::rules::{self, QUOTA_SIZES, QUOTAS, SUBSCRIPTIONS};
use super::secrets;

/// Policies without their nulls and other ways of saying "unset", and with each quota's size under `limitSize`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CanonicalPolicies(Map<String, Value>);

/// One field that differs. Null stands for unset.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FieldDifference {
    /// The dotted path within the policies.
    pub path: String,
    /// The value on the first side, or before.
    pub a: Value,
    /// The value on the second side, or after.
    pub b: Value,
}

impl FieldDifference {
    pub(crate) fn masked(self) -> Self {
        FieldDifference {
            a: secrets::masked(&self.path, self.a),
            b: secrets::masked(&self.path, self.b),
            path: self.path,
        }
    }
}

impl CanonicalPolicies {
    pub fn of(policies: Value) -> Self {
        let Value::Object(mut fields) = policies else { return CanonicalPolicies::default() };
        // The scope is part of what the policies belong to, not of what they say.
        fields.remove("isGlobal");
        for quota in fields.get_mut(QUOTAS).and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
            let Some(quota) = quota.as_object_mut() else { continue };
            let size = QUOTA_SIZES.map(|name| quota.remove(name)).into_iter().flatten().find(|size| !size.is_null());
            quota.insert(QUOTA_SIZES[0].to_owned(), size.unwrap_or_default());
            prune(quota, QUOTAS);
        }
        if let Some(Value::Object(subscriptions)) = fields.get_mut(SUBSCRIPTIONS) {
            subscriptions
                .retain(|_, own| own.as_object().is_some_and(|own| own.values().any(|value| !value.is_null())));
        }
        prune(&mut fields, "");
        CanonicalPolicies(fields)
    }

    pub fn get(&self, field: &str) -> Option<&Value> {
        self.0.get(field)
    }

    /// Empty policies mean the same as none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn differences(&self, other: &CanonicalPolicies) -> Vec<FieldDifference> {
        differences(&self.0, &other.0)
    }
}

/// The fields in which two objects differ, at any depth.
pub fn differences(a: &Map<String, Value>, b: &Map<String, Value>) -> Vec<FieldDifference> {
    let mut found = Vec::new();
    compare(a, b, "", &mut found);
    found
}

fn prune(fields: &mut Map<String, Value>, path: &str) {
    static UNSET: LazyLock<Vec<(&str, Value)>> = LazyLock::new(|| rules::unset_values().collect());
    fields.retain(|name, value| {
        if value.is_null() {
            return false;
        }
        let path: Cow<'_, str> = if path.is_empty() { name.into() } else { [path, name].join(".").into() };
        match value {
            Value::Object(inner) => prune(inner, &path),
            // Every list in a policy is used as a set.
            Value::Array(items) => items.sort_by(|a, b| a.as_str().cmp(&b.as_str())),
            _ => {}
        }
        !UNSET.iter().any(|(field, unset)| *field == path && unset == value)
    });
}

fn compare(a: &Map<String, Value>, b: &Map<String, Value>, prefix: &str, found: &mut Vec<FieldDifference>) {
    let empty = Map::new();
    let differing = a.iter().filter(|(name, value)| b.get(*name) != Some(value)).map(|(name, _)| name);
    let mut names: Vec<_> = differing.chain(b.keys().filter(|name| !a.contains_key(*name))).collect();
    names.sort_unstable();
    for name in names {
        let path = [prefix, name].concat();
        match (a.get(name), b.get(name)) {
            (Some(Value::Object(a)), Some(Value::Object(b))) => compare(a, b, &format!("{path}."), found),
            (Some(Value::Object(a)), None) if !a.is_empty() => compare(a, &empty, &format!("{path}."), found),
            (None, Some(Value::Object(b))) if !b.is_empty() => compare(&empty, b, &format!("{path}."), found),
            (a, b) => found.push(FieldDifference {
                path,
                a: a.cloned().unwrap_or_default(),
                b: b.cloned().unwrap_or_default(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn two_releases_ways_of_writing_one_quota_mean_the_same() {
        let old = json!({"backLogQuotaMap": {"destination_storage": {"limit": 5, "policy": "producer_exception"}}});
        let new = json!({
            "backLogQuotaMap": {"destination_storage": {"limit": 0, "limitSize": 5, "limitTime": -1, "policy": "producer_exception"}},
            "subscriptionTypesEnabled": [], "isGlobal": false, "messageTTLInSeconds": null,
        });
        assert_eq!(CanonicalPolicies::of(old), CanonicalPolicies::of(new));
        assert!(CanonicalPolicies::of(json!({"backLogQuotaMap": {}, "subscriptionPolicies": {}})).is_empty());
    }

    #[test]
    fn an_empty_cluster_list_and_a_zero_are_values() {
        let set =
            CanonicalPolicies::of(json!({"replicationClusters": [], "publishRate": {"publishThrottlingRateInMsg": 0}}));
        let paths: Vec<_> =
            set.differences(&CanonicalPolicies::default()).into_iter().map(|difference| difference.path).collect();
        assert_eq!(paths, ["publishRate.publishThrottlingRateInMsg", "replicationClusters"]);
    }
}
