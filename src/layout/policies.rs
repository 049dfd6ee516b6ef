//! Namespace policies by what they mean, whichever release wrote them, and as one release takes them.

use serde_json::{Map, Value, json};

use super::NamespacePolicies;
use super::fields::{self, BUNDLES, FIELDS, Field, GRANTS, OFFLOAD, OFFLOAD_DRIVER, QUOTAS};
use crate::policy::convert::Target;
use crate::policy::event_path;
use crate::policy::meaning::{self, FieldDifference};
use crate::policy::rules::QUOTA_SIZES;
use crate::policy::secrets;

const QUOTA_TIME: &str = "limitTime";

fn is_json(value: &Value, text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

fn quotas(policies: &mut NamespacePolicies) -> impl Iterator<Item = &mut Map<String, Value>> {
    let by_kind = policies.get_mut(QUOTAS).and_then(Value::as_object_mut);
    by_kind.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut)
}

/// Whether a quota has its size under the old name alone.
pub fn has_old_quota(stored: &NamespacePolicies) -> bool {
    let mut quotas = stored.get(QUOTAS).and_then(Value::as_object).into_iter().flat_map(Map::values);
    quotas.any(|quota| quota[QUOTA_SIZES[0]].is_null())
}

/// The policies without any of the ways to say "unset", and with each value in one place.
pub fn canonical(stored: &NamespacePolicies) -> NamespacePolicies {
    let mut policies = stored.clone();
    if !policies.contains_key(fields::WRITTEN_SINCE_2_8) {
        policies.retain(|name, value| {
            !fields::UNSET_BEFORE_2_8.iter().any(|(field, unset)| field == name && *value == *unset)
        });
    }
    prune(&mut policies, "");
    for (old, new) in fields::RENAMES {
        match (policies.remove(old), policies.get_mut(new)) {
            (Some(Value::Object(by_cluster)), Some(Value::Object(preferred))) => {
                for (cluster, value) in by_cluster {
                    preferred.entry(cluster).or_insert(value);
                }
            }
            (Some(value), None) => drop(policies.insert(new.into(), value)),
            _ => {}
        }
    }
    for quota in quotas(&mut policies) {
        let size = QUOTA_SIZES.map(|name| quota.remove(name)).into_iter().flatten().next();
        quota.insert(QUOTA_SIZES[0].into(), size.unwrap_or(0.into()));
    }
    for (member, field) in fields::OFFLOAD_THRESHOLDS {
        let value = policies.get_mut(OFFLOAD).and_then(Value::as_object_mut).and_then(|offload| offload.remove(member));
        policies.extend(value.filter(|value| *value != -1).map(|value| (field.to_owned(), value)));
    }
    policies
        .retain(|name, value| !Field::named(name).and_then(|it| it.unset).is_some_and(|unset| is_json(value, unset)));
    policies
}

fn prune(members: &mut Map<String, Value>, parent: &str) {
    members.retain(|name, value| {
        let path = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
        if fields::SAYS_NOTHING.iter().any(|(known, idle)| *known == path && (*idle == "*" || is_json(value, idle))) {
            return false;
        }
        match value {
            Value::Null => false,
            Value::String(text) => !text.is_empty() || !(parent.is_empty() || parent == "bookieAffinityGroup"),
            Value::Object(inner) => {
                prune(inner, &path);
                !inner.is_empty()
            }
            // Every list in a policy is used as a set.
            Value::Array(items) => {
                items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
                !items.is_empty()
            }
            Value::Bool(_) | Value::Number(_) => true,
        }
    });
}

/// Takes out of canonical policies what the target cannot hold, and gives the paths of that.
pub fn fit(policies: &mut NamespacePolicies, target: &Target) -> Vec<String> {
    let mut lost = Vec::new();
    policies.retain(|name, value| {
        let is_held = Field::named(name).is_some_and(|field| field.is_in(target.release));
        lost.extend((!is_held && *value != false).then(|| name.clone()));
        is_held
    });
    let mut drop_members = |field: &str, is_lost: &dyn Fn(&str) -> bool| {
        if let Some(members) = policies.get_mut(field).and_then(Value::as_object_mut) {
            lost.extend(members.keys().filter(|name| is_lost(name)).map(|name| format!("{field}.{name}")));
            members.retain(|name, _| !is_lost(name));
        }
    };
    for (field, topic_field) in fields::LIKE_TOPIC_POLICIES {
        drop_members(field, &|name| target.schema.root.at(&event_path(&format!("{topic_field}.{name}"))).is_none());
    }
    for (field, member, since) in fields::LATER_MEMBERS {
        drop_members(field, &|name| name == member && !target.release.has(since));
    }
    prune(policies, "");
    lost
}

/// Canonical policies as the admin API takes them.
pub fn for_writing(policies: &NamespacePolicies) -> NamespacePolicies {
    let mut written = policies.clone();
    for quota in quotas(&mut written) {
        quota.entry(QUOTA_TIME).or_insert(json!(-1));
    }
    if let Some(offload) = written.get_mut(OFFLOAD).and_then(Value::as_object_mut) {
        let thresholds = fields::OFFLOAD_THRESHOLDS.iter();
        offload
            .extend(thresholds.filter_map(|(member, field)| Some((member.to_string(), policies.get(*field)?.clone()))));
    }
    written
}

/// Setting a threshold makes brokers store offload policies without a driver, which no route sets by themselves.
pub fn is_bare_offload(name: &str, value: &Value) -> bool {
    name == OFFLOAD && value[OFFLOAD_DRIVER].is_null()
}

/// Canonical policies, as far as two clusters are expected to agree on them. `implied` has the values that the target
/// shows for some unset policies. Brokers split bundles as they see fit.
pub fn comparable(policies: &NamespacePolicies, implied: &NamespacePolicies) -> NamespacePolicies {
    let counts = |(name, value): &(&String, &Value)| {
        *name != BUNDLES && !is_bare_offload(name, value) && implied.get(*name) != Some(value)
    };
    let mut compared: NamespacePolicies =
        policies.iter().filter(counts).map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(offload) = compared.get_mut(OFFLOAD).and_then(Value::as_object_mut) {
        offload.retain(|name, value| (name.as_str(), value.as_str().unwrap_or_default()) != fields::READ_PRIORITY);
    }
    for quota in quotas(&mut compared) {
        quota.retain(|name, value| name != QUOTA_TIME || value.as_i64() > Some(0));
    }
    compared
}

/// Leaves out of `present` what a move never takes away: the grants, the properties and the other clusters' rates that
/// `desired` does not name, and the policies that are not in the table.
pub fn drop_additions(present: &mut NamespacePolicies, desired: &NamespacePolicies, own_cluster: &str) {
    fn keep_shared(present: &mut Value, desired: &Value) {
        if let Some(members) = present.as_object_mut() {
            members.retain(|name, _| desired.get(name).is_some());
            members.iter_mut().for_each(|(name, inner)| keep_shared(inner, &desired[name]));
        }
    }
    present.retain(|name, _| Field::named(name).is_some());
    for field in FIELDS {
        match (field.route, present.get_mut(field.name)) {
            (fields::Route::Grants | fields::Route::Properties, Some(value)) => {
                keep_shared(value, desired.get(field.name).unwrap_or(&Value::Null))
            }
            (fields::Route::PerCluster(_), Some(Value::Object(rates))) => rates.retain(|name, _| name == own_cluster),
            _ => {}
        }
    }
    prune(present, "");
}

/// With the present value as `a`, and the desired one as `b`.
pub fn differences(
    present: &NamespacePolicies,
    desired: &NamespacePolicies,
    show_secrets: bool,
) -> Vec<FieldDifference> {
    let mut found = meaning::differences(present, desired);
    for difference in found.iter_mut().filter(|_| !show_secrets) {
        if let Some(member) = difference.path.strip_prefix(OFFLOAD) {
            let path = format!("offloadPolicies{member}");
            for side in [&mut difference.a, &mut difference.b] {
                *side = secrets::masked(&path, side.take());
            }
        }
    }
    found
}

/// One role's right, as [`grants`] lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant<'a> {
    Namespace { role: &'a str, actions: &'a Value },
    Topic { topic: &'a str, role: &'a str, actions: &'a Value },
    Subscription { subscription: &'a str, roles: &'a Value },
}

pub fn grants(policies: &NamespacePolicies) -> Vec<Grant<'_>> {
    fn members(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
        value.and_then(Value::as_object).into_iter().flatten()
    }
    let part = |name| members(policies.get(GRANTS).and_then(|grants| grants.get(name)));
    let mut found: Vec<_> = part("namespace_auth").map(|(role, actions)| Grant::Namespace { role, actions }).collect();
    for (topic, roles) in part("destination_auth") {
        found.extend(members(Some(roles)).map(|(role, actions)| Grant::Topic { topic, role, actions }));
    }
    found.extend(
        part("subscription_auth_roles").map(|(subscription, roles)| Grant::Subscription { subscription, roles }),
    );
    found
}

impl Grant<'_> {
    pub fn is_in(&self, policies: &NamespacePolicies) -> bool {
        let all = policies.get(GRANTS).unwrap_or(&Value::Null);
        match *self {
            Grant::Namespace { role, actions } => all["namespace_auth"][role] == *actions,
            Grant::Topic { topic, role, actions } => all["destination_auth"][topic][role] == *actions,
            Grant::Subscription { subscription, roles } => all["subscription_auth_roles"][subscription] == *roles,
        }
    }
}
