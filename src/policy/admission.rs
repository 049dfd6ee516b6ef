//! The values that the admin API refuses. An event that is published to the log passes none of its checks, which are in
//! `PersistentTopicsBase` and `AdminResource`.

use serde_json::Value;

use super::rules::{QUOTA_SIZES, QUOTAS, TIME_QUOTA};

const NEVER_NEGATIVE: [&str; 11] = [
    "compactionThreshold",
    "deduplicationSnapshotIntervalSeconds",
    "maxConsumerPerTopic",
    "maxConsumersPerSubscription",
    "maxMessageSize",
    "maxProducerPerTopic",
    "maxSubscriptionsPerTopic",
    "maxUnackedMessagesOnConsumer",
    "maxUnackedMessagesOnSubscription",
    "messageTTLInSeconds",
    "subscriptionExpirationTimeInMinutes",
];
/// The members of `persistence` from the largest down, each with the brokers' setting that caps it.
pub const QUORUMS: [(&str, &str); 3] = [
    ("bookkeeperEnsemble", "managedLedgerMaxEnsembleSize"),
    ("bookkeeperWriteQuorum", "managedLedgerMaxWriteQuorum"),
    ("bookkeeperAckQuorum", "managedLedgerMaxAckQuorum"),
];
const SIZE_QUOTA: &str = "destination_storage";
pub const RETENTION: &str = "retentionPolicies";

/// What a cluster allows. A limit that is not known is not checked.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub bookies: Option<i64>,
    /// In the order of [`QUORUMS`].
    pub largest_quorums: [Option<i64>; 3],
    pub largest_message: Option<i64>,
    pub lacks_entry_filters: bool,
    /// Applies to a topic that has no retention of its own.
    pub namespace_retention: Value,
}

/// Why the admin API would not have stored a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The policy that has the value.
    pub field: &'static str,
    pub reason: String,
    pub keeps_topic_from_loading: bool,
}

pub fn refusals(policies: &Value, limits: &Limits) -> Vec<Refusal> {
    let refusal = |field, reason| Refusal { field, reason, keeps_topic_from_loading: false };
    let negative = NEVER_NEGATIVE.into_iter().filter(|field| policies[field].as_i64().is_some_and(i64::is_negative));
    let mut found: Vec<_> = negative.map(|field| refusal(field, format!("{field} is negative"))).collect();
    if let Some(largest) = limits.largest_message.filter(|largest| policies["maxMessageSize"].as_i64() > Some(*largest))
    {
        found.push(refusal("maxMessageSize", format!("maxMessageSize is above the brokers' own, {largest}")));
    }
    found.extend(persistence(&policies["persistence"], limits));
    if retention_limits(&policies[RETENTION])
        .is_some_and(|(size, time)| size.min(time) < -1 || (size == 0) != (time == 0))
    {
        found.push(refusal(RETENTION, format!("{RETENTION} has a limit below -1, or only one that is 0")));
    }
    let retention = if policies[RETENTION].is_null() { &limits.namespace_retention } else { &policies[RETENTION] };
    let mut quotas = policies[QUOTAS].as_object().into_iter().flat_map(|quotas| quotas.values());
    if quotas.any(|quota| outgrows(quota, retention)) {
        found.push(refusal(QUOTAS, "a backlog quota is not below the retention".into()));
    }
    let is_unknown = |kind: &String| ![SIZE_QUOTA, TIME_QUOTA].contains(&kind.as_str());
    if policies[QUOTAS].as_object().is_some_and(|quotas| quotas.keys().any(is_unknown)) {
        found.push(refusal(QUOTAS, format!("a backlog quota is neither {SIZE_QUOTA} nor {TIME_QUOTA}")));
    }
    if let Some(filters) = policies["entryFilters"].as_object() {
        let names = filters.get("entryFilterNames").and_then(Value::as_str).unwrap_or_default();
        if names.split(',').all(|name| name.trim().is_empty()) {
            found.push(refusal("entryFilters", "entryFilters names no filter".into()));
        } else if limits.lacks_entry_filters {
            found.push(refusal(
                "entryFilters",
                "entryFilters is set, and the brokers have no entryFiltersDirectory".into(),
            ));
        }
    }
    found
}

fn persistence(persistence: &Value, limits: &Limits) -> Option<Refusal> {
    let sizes = QUORUMS.map(|(name, _)| persistence[name].as_i64());
    let [ensemble, write, ack] = [sizes[0]?, sizes[1]?, sizes[2]?];
    let refusal = |reason, keeps_topic_from_loading| Refusal { field: "persistence", reason, keeps_topic_from_loading };
    if !(ensemble >= write && write >= ack && ack > 0) {
        return Some(refusal("persistence does not have ensemble >= write quorum >= ack quorum >= 1".into(), true));
    }
    if let Some(bookies) = limits.bookies.filter(|bookies| ensemble > *bookies) {
        return Some(refusal(format!("persistence needs {ensemble} bookies, and the cluster has {bookies}"), true));
    }
    QUORUMS.into_iter().zip(sizes).zip(limits.largest_quorums).find_map(|(((name, setting), size), largest)| {
        let largest = largest.filter(|largest| size > Some(*largest))?;
        Some(refusal(format!("{name} is above the brokers' {setting}, {largest}"), false))
    })
}

/// In megabytes and minutes.
fn retention_limits(retention: &Value) -> Option<(i64, i64)> {
    retention["retentionSizeInMB"].as_i64().zip(retention["retentionTimeInMinutes"].as_i64())
}

/// As `AdminResource.checkBacklogQuota` has it.
pub fn outgrows(quota: &Value, retention: &Value) -> bool {
    let Some((megabytes, minutes)) = retention_limits(retention) else { return false };
    let bytes = QUOTA_SIZES.iter().find_map(|name| quota[name].as_i64());
    (megabytes > 0 && bytes >= Some(megabytes.saturating_mul(1 << 20)))
        || (minutes > 0 && quota["limitTime"].as_i64() >= Some(minutes.saturating_mul(60)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_limit_admits_its_edge_and_refuses_one_more() {
        let limits = Limits {
            bookies: Some(3),
            largest_quorums: [Some(5), Some(5), Some(2)],
            largest_message: Some(100),
            lacks_entry_filters: false,
            namespace_retention: json!({"retentionSizeInMB": 1, "retentionTimeInMinutes": 1}),
        };
        let quorums = |sizes: [i64; 3]| -> Value { QUORUMS.iter().map(|(name, _)| *name).zip(sizes).collect() };
        let retention = |size: i64, time: i64| json!({"retentionSizeInMB": size, "retentionTimeInMinutes": time});
        let quota = |name: &str, limit: i64| json!({"destination_storage": {name: limit}});
        for (field, admitted, refused, is_fatal) in [
            ("messageTTLInSeconds", json!(0), json!(-1), false),
            ("maxMessageSize", json!(100), json!(101), false),
            ("persistence", quorums([3, 3, 2]), quorums([4, 3, 2]), true),
            ("persistence", quorums([2, 2, 2]), quorums([1, 2, 2]), true),
            ("persistence", quorums([1, 1, 1]), quorums([1, 1, 0]), true),
            ("persistence", quorums([3, 3, 2]), quorums([3, 3, 3]), false),
            (RETENTION, retention(0, 0), retention(0, 5), false),
            (RETENTION, retention(-1, 5), retention(-2, 5), false),
            (QUOTAS, quota("limit", (1 << 20) - 1), quota("limitSize", 1 << 20), false),
            (QUOTAS, quota("limitTime", 59), quota("limitTime", 60), false),
            (QUOTAS, json!({"message_age": {}}), json!({"destination-storage": {}}), false),
            ("entryFilters", json!({"entryFilterNames": "jms"}), json!({"entryFilterNames": " ,"}), false),
        ] {
            let found = |value: &Value| -> Vec<_> {
                let refusals = refusals(&json!({field: value}), &limits);
                refusals.into_iter().map(|refusal| (refusal.field, refusal.keeps_topic_from_loading)).collect()
            };
            assert_eq!((found(&admitted), found(&refused)), (vec![], vec![(field, is_fatal)]), "{refused}");
        }
    }
}
