//! The renames and fills that carry an event to another release, as data. `docs/releases.md` gives their reasons.

use serde_json::Value;

use super::release::Release;
use super::schema::Schema;
use super::{POLICIES, event_path, field_path};
use crate::avro::{Rule, RuleAction, Type, json};

/// Field, value, and the first release to get it. A null in one of these fields either makes a broker throw
/// (`hazards::FATAL_NULLS` says where), or is not allowed by the schema.
pub const FILLS: [(&str, &str, Release); 6] = [
    ("backLogQuotaMap", "{}", Release::new(2, 6, 0)),
    ("backLogQuotaMap.limitTime", "-1", Release::new(2, 8, 0)),
    ("subscriptionTypesEnabled", "[]", Release::new(2, 8, 0)),
    ("isGlobal", "false", Release::new(2, 10, 0)),
    ("subscriptionPolicies", "{}", Release::new(2, 11, 0)),
    ("offloadPolicies.managedLedgerExtraConfigurations", "{}", Release::new(4, 0, 7)),
];

/// Values that mean the same as no value, beside those in [`FILLS`].
const UNSET: [(&str, &str); 3] =
    [("backLogQuotaMap.limitTime", "0"), ("schemaCompatibilityStrategy", "\"UNDEFINED\""), ("shadowTopics", "[]")];

/// Values that brokers write without being asked, and that a release without the field behaves like.
const DEFAULTS: [(&str, &str); 2] = [
    ("offloadPolicies.managedLedgerOffloadReadThreads", "2"),
    ("offloadPolicies.managedLedgerOffloadedReadPriority", "\"TIERED_STORAGE_FIRST\""),
];

/// A quota's size fields, in the order that `BacklogQuotaImpl.getLimitSize` reads them. Each one that the target has
/// gets the size.
pub const QUOTA_SIZES: [&str; 2] = ["limitSize", "limit"];
pub const QUOTAS: &str = "backLogQuotaMap";
pub const SUBSCRIPTIONS: &str = "subscriptionPolicies";
/// The key of a time quota, which apache/pulsar#10093 added in 2.8.0. An earlier broker throws on it.
pub const TIME_QUOTA: &str = "message_age";

/// What one event of a log nearly always shares with the next.
const REPEATED: [&str; 6] = [
    "actionType",
    "eventType",
    "replicateTo",
    "topicPoliciesEvent.domain",
    "topicPoliciesEvent.tenant",
    "topicPoliciesEvent.namespace",
];

fn value(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// Each field with a value of it that means "unset".
pub fn unset_values() -> impl Iterator<Item = (&'static str, Value)> {
    FILLS.iter().map(|(field, fill, _)| (*field, *fill)).chain(UNSET).map(|(field, text)| (field, value(text)))
}

/// What every conversion to `target` does.
pub fn standard(target: Release) -> Vec<Rule> {
    let rule = |field: &str, action| Rule { path: event_path(field), action };
    let fills = FILLS
        .iter()
        .filter(|(.., since)| target >= *since)
        .map(|(field, fill, _)| rule(field, RuleAction::Fill(value(fill))));
    let harmless = unset_values().chain(DEFAULTS.map(|(field, text)| (field, value(text))));
    let sizes = QUOTA_SIZES.map(|size| rule(&format!("{QUOTAS}.{size}"), RuleAction::TakeFrom(QUOTA_SIZES)));
    let time_quota = (target < Release::new(2, 8, 0)).then(|| rule(QUOTAS, RuleAction::DropKey(TIME_QUOTA)));
    // `replicateTo` only steers the message between clusters, and `replay` sets it anew.
    let routing = Rule { path: "replicateTo".into(), action: RuleAction::Disposable };
    fills
        .chain(harmless.map(|(field, value)| rule(field, RuleAction::Harmless(value))))
        .chain(sizes)
        .chain(time_quota)
        .chain([routing])
        .chain(REPEATED.map(|path| Rule { path: path.into(), action: RuleAction::Repeats }))
        .collect()
}

/// The rule for `--default FIELD=VALUE`. The error says what is wrong with it.
pub fn user_fill(target: &Schema, field: &str, text: &str) -> Result<Rule, String> {
    let paths: Vec<_> =
        target.root.paths().into_iter().filter(|path| path.starts_with(&format!("{POLICIES}."))).collect();
    let last_name = |path: &'_ str| path.rsplit('.').next().unwrap_or_default().to_owned();
    let exact = paths.iter().filter(|path| field_path(path) == field).collect::<Vec<_>>();
    let by_name = || paths.iter().filter(|path| last_name(path) == field).collect::<Vec<_>>();
    let path = match &(if exact.is_empty() { by_name() } else { exact })[..] {
        [path] => (*path).clone(),
        [] => {
            let names: Vec<_> = paths.iter().map(|path| last_name(path)).collect();
            return Err(format!(
                "the target has no such policy field{}",
                json::suggestion(field, names.iter().map(String::as_str))
            ));
        }
        several => {
            return Err(format!(
                "say which one: {}",
                several.iter().map(|path| field_path(path)).collect::<Vec<_>>().join(", ")
            ));
        }
    };
    if field_path(&path) == "isGlobal" {
        return Err("a policy's scope is not a fill. Edit the output of `ledgerlift cat` to change it".into());
    }
    let kind = target.root.at(&path).unwrap_or(&Type::String);
    let value = parse_value(kind.present(), text);
    if value.is_null() && FILLS.iter().any(|(filled, ..)| *filled == field_path(&path)) {
        return Err("brokers cannot take a null in this field".into());
    }
    json::encode(kind, &value, &mut Vec::new()).map_err(|mismatch| mismatch.to_string())?;
    Ok(Rule { path, action: RuleAction::Fill(value) })
}

/// JSON, or for convenience a bare word or a list of them with commas.
fn parse_value(kind: &Type, text: &str) -> Value {
    match (kind, serde_json::from_str::<Value>(text)) {
        (Type::Array(_), Ok(json @ (Value::Array(_) | Value::Null))) => json,
        (Type::Array(item), _) => {
            text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(|word| parse_value(item, word)).collect()
        }
        (Type::String, Ok(Value::Number(_) | Value::Bool(_))) | (_, Err(_)) => text.into(),
        (_, Ok(json)) => json,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::avro::Plan;

    fn schema(release: &str) -> std::sync::Arc<Schema> {
        Schema::built_in(release.parse::<Release>().unwrap().row().unwrap())
    }

    /// The converted policies, and whether anything was lost.
    fn carry(from: &str, to: &str, policies: Value) -> (Value, bool) {
        let (mut datum, mut out) = (Vec::new(), Vec::new());
        schema(from).encode_update(["persistent", "t", "n", "x"], policies, &mut datum).unwrap();
        let plan = Plan::compile(&schema(from).root, &schema(to).root, &standard(to.parse().unwrap())).unwrap();
        let lost = plan.run(&datum, &mut plan.workspace(), &mut out).unwrap();
        (schema(to).policies(&out).unwrap(), lost)
    }

    #[test]
    fn a_fill_starts_with_the_release_that_needs_it() {
        let extra = |to| {
            carry("2.7", to, json!({"offloadPolicies": {}})).0["offloadPolicies"]["managedLedgerExtraConfigurations"]
                .take()
        };
        assert_eq!([extra("4.0.6"), extra("4.0.7")], [Value::Null, json!({})]);
    }

    #[test]
    fn a_time_quota_is_lost_only_before_2_8() {
        let quota = |key: &str| json!({QUOTAS: {key: {"limit": 1, "limitSize": 2, "limitTime": 0}}});
        assert_eq!(carry("2.8", "2.8.0", quota(TIME_QUOTA)).0[QUOTAS][TIME_QUOTA]["limitSize"], 2);
        assert_eq!(
            [carry("2.8", "2.7", quota(TIME_QUOTA)).1, carry("2.8", "2.7", quota("destination_storage")).1],
            [true, false]
        );
    }

    #[test]
    fn a_default_is_found_by_path_or_by_a_unique_name_and_read_by_its_type() {
        let fill = |field: &str, text: &str| match user_fill(&schema("4.2"), field, text) {
            Ok(Rule { path, action: RuleAction::Fill(value) }) => Some((field_path(&path).to_owned(), value)),
            _ => None,
        };
        for (field, text, path, value) in [
            ("limitTime", "60", "backLogQuotaMap.limitTime", json!(60)),
            ("dispatchRate.ratePeriodInSecond", "1", "dispatchRate.ratePeriodInSecond", json!(1)),
            ("replicationClusters", "a, 7,", "replicationClusters", json!(["a", "7"])),
            ("replicationClusters", r#"["a,b"]"#, "replicationClusters", json!(["a,b"])),
            ("maxMessageSize", "null", "maxMessageSize", Value::Null),
        ] {
            assert_eq!(fill(field, text), Some((path.to_owned(), value)));
        }
        for (field, text) in
            [("ratePeriodInSecond", "1"), ("tenant", "t"), ("isGlobal", "true"), (QUOTAS, "null"), ("limitTime", "x")]
        {
            assert_eq!(fill(field, text), None, "{field}");
        }
    }
}
