//! What the admin API can set. A log takes any policy set, but a namespace without one is written only that way.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::updates::Update;
use super::{Problem, TargetCluster, examples, guards, health, peers};
use crate::Error;
use crate::broker::policy_api;
use crate::broker::policy_routes::DELAY;
use crate::pipeline::Change;
use crate::policy::admission::{self, Limits, RETENTION};
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::replication;
use crate::policy::rules::{QUOTAS, SUBSCRIPTIONS};
use crate::pulsar::names::Topic;
use crate::pulsar::policy_json::{self, OFFLOAD};
use crate::source::policy_service;

/// Stands for every field, in the loss of a whole set.
const WHOLE_SET: &str = "*";
const CLUSTERS: &str = "replicationClusters";
/// How many topics a loss names.
const NAMED: usize = 10;

/// What fitting some policy sets to the admin API took.
#[derive(Debug, Default)]
pub struct Fitting {
    /// By field and reason, the topics that lose it.
    lost: BTreeMap<(String, String), Vec<String>>,
    /// By field, the value that the admin API gives it, and how often.
    filled: BTreeMap<String, (Value, u64)>,
}

/// What a namespace has that the admin API checks a topic's policies against.
#[derive(Default)]
struct Surroundings {
    limits: Limits,
    quotas: Map<String, Value>,
    clusters: Vec<String>,
}

impl Fitting {
    /// Leaves in `updates`, which are for one namespace, what can be set, as it will then read back.
    pub fn fit(&mut self, brokers: &TargetCluster, namespace: &str, updates: &mut Vec<Update>) -> Result<(), Error> {
        let settings = health::settings(brokers, namespace)?;
        if updates.is_empty() || brokers.namespace_problem(namespace, settings.as_ref()).is_some() {
            return Ok(());
        }
        let (settings, is_planned) = (settings.unwrap_or_default(), brokers.planned_namespaces.contains_key(namespace));
        let surroundings = Surroundings {
            limits: guards::limits(brokers, &settings)?,
            // A move gives a namespace its quotas last.
            quotas: settings["backlog_quota_map"].as_object().filter(|_| !is_planned).cloned().unwrap_or_default(),
            clusters: peers::listed(&settings, "replication_clusters").into_iter().map(str::to_owned).collect(),
        };
        let existing = (!is_planned).then(|| policy_service::topics_that_take_policies(&brokers.cluster, namespace));
        let mut existing: Vec<_> =
            existing.transpose()?.iter().flatten().map(|topic| topic.full_name(namespace)).collect();
        existing.sort();

        for mut update in std::mem::take(updates) {
            let Value::Object(mut policies) = update.policies(&brokers.target)? else { continue };
            if existing.binary_search(&update.topic).is_err() && !brokers.planned_topics.contains(&update.topic) {
                if !CanonicalPolicies::of(policies.into()).is_empty() {
                    self.lose(
                        WHOLE_SET,
                        "it takes no policy for a topic that does not exist, or for a partition",
                        &update.topic,
                    );
                }
                continue;
            }
            self.fit_set(&update, &mut policies, &surroundings);
            let parts = Topic::parse(&update.topic).map(|topic| topic.parts()).unwrap_or_default();
            let mut payload = Vec::new();
            let encoded = brokers.target.schema.encode_update(parts, policies.into(), &mut payload);
            encoded.map_err(|error| Error::event(&update.as_event(None), error))?;
            update.payload = payload;
            updates.push(update);
        }
        Ok(())
    }

    fn lose(&mut self, field: &str, reason: impl Into<String>, topic: &str) {
        self.lost.entry((field.to_owned(), reason.into())).or_default().push(topic.to_owned());
    }

    fn fit_set(&mut self, update: &Update, policies: &mut Map<String, Value>, surroundings: &Surroundings) {
        for (field, reason) in unsettable(&policies.clone().into(), update.global, surroundings) {
            self.lose(&field, reason, &update.topic);
            match field.split_once('.') {
                Some((map, key)) => {
                    policies.get_mut(map).and_then(Value::as_object_mut).and_then(|map| map.remove(key))
                }
                None => policies.remove(&field),
            };
        }
        let mut filled = policy_json::fill_offload_defaults(policies);
        let [(_, enabled), _, (_, longest)] = DELAY;
        if policies.get(enabled).is_some_and(Value::is_boolean) && policies.get(longest).is_some_and(Value::is_null) {
            policies.insert(longest.into(), 0.into());
            filled.push((longest.into(), 0.into()));
        }
        filled.into_iter().for_each(|(field, value)| self.filled.entry(field).or_insert((value, 0)).1 += 1);
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let fill = |(field, (value, count)): (&String, &(Value, u64))| Change::Fill {
            field: field.clone(),
            value: value.clone(),
            count: *count,
        };
        self.filled.iter().map(fill).chain(self.lost.iter().map(|((field, _), topics)| Change::Loss {
            field: field.clone(),
            topics: topics.iter().take(NAMED).cloned().collect(),
            count: topics.len() as u64,
        }))
    }

    /// One for each kind of loss.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.lost.iter().map(|((field, reason), topics)| {
            let (what, remedy) = match field.as_str() {
                WHOLE_SET => ("the policies", "create those topics, or go on without their policies with --allow-loss"),
                field => (field, "go on without that with --allow-loss"),
            };
            let topics = examples(topics).unwrap_or_default();
            let problem = format!("{what} of {topics} can be set only through the admin API, and {reason}");
            Problem::new("not-settable", problem, remedy)
        })
    }
}

/// Each field that no call can give its value, with the reason. A member of a map is `field.key`.
fn unsettable(policies: &Value, global: bool, surroundings: &Surroundings) -> Vec<(String, String)> {
    let set = CanonicalPolicies::of(policies.clone());
    let members = |field| set.get(field).and_then(Value::as_object).into_iter().flatten();
    let mut found = BTreeMap::new();
    let mut add = |field: &str, reason: &str| {
        found.entry(field.to_owned()).or_insert(reason.to_owned());
    };

    let fields = policies.as_object().into_iter().flat_map(Map::keys).filter(|field| set.get(field).is_some());
    for field in fields.filter(|field| !policy_api::has_route(field, global)) {
        add(
            field,
            if policy_api::has_route(field, false) { "it has no global one" } else { "it has no route for that" },
        );
    }
    for refusal in admission::refusals(policies, &surroundings.limits) {
        add(refusal.field, &format!("it refuses that: {}", refusal.reason));
    }
    let mut inherited = surroundings.quotas.iter().filter(|(kind, _)| policies[QUOTAS][kind].is_null());
    if inherited.any(|(_, quota)| admission::outgrows(quota, &policies[RETENTION])) {
        add(RETENTION, "it refuses a retention that is not above the namespace's backlog quota");
    }
    if DELAY[..2].iter().any(|(_, field)| set.get(field).is_none()) {
        let given = DELAY.iter().filter(|(_, field)| set.get(field).is_some());
        given.for_each(|(_, field)| add(field, "it sets a delay's switch and its tick time only together"));
    }
    if set.get(OFFLOAD).is_some_and(|offload| !names_a_place(offload)) {
        add(OFFLOAD, "it refuses those without a driver and a bucket");
    }
    match replication::listed_clusters(policies) {
        Some(listed) if listed.is_empty() => add(CLUSTERS, "it refuses an empty list"),
        Some(listed)
            if global
                && (surroundings.clusters.len() < 2
                    || listed.iter().any(|name| !surroundings.clusters.contains(name))) =>
        {
            add(CLUSTERS, "it takes a global list only of clusters that the namespace replicates between")
        }
        _ => {}
    }
    for (name, own) in members(SUBSCRIPTIONS) {
        // As `DispatchRateImpl.normalize` has it.
        let limits = ["dispatchThrottlingRateInMsg", "dispatchThrottlingRateInByte"];
        if limits.iter().all(|limit| own["dispatchRate"][limit].as_i64() <= Some(0)) {
            add(&format!("{SUBSCRIPTIONS}.{name}"), "it ignores a rate without a limit");
        }
    }
    found.into_iter().collect()
}

/// As `OffloadPoliciesImpl.bucketValid` has it.
fn names_a_place(offload: &Value) -> bool {
    let text = |name: &str| offload[name].as_str().unwrap_or_default().to_ascii_lowercase();
    match text("managedLedgerOffloadDriver").as_str() {
        "" => false,
        _ if !text("managedLedgerOffloadBucket").is_empty() => true,
        "s3" | "aws-s3" => !text("s3ManagedLedgerOffloadBucket").is_empty(),
        "google-cloud-storage" => !text("gcsManagedLedgerOffloadBucket").is_empty(),
        driver => driver == "filesystem",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost(policies: Value, global: bool) -> Vec<String> {
        let quotas = json!({"message_age": {"limitSize": -1, "limitTime": 600}}).as_object().unwrap().clone();
        let surroundings = Surroundings { quotas, clusters: vec!["a".into()], ..Surroundings::default() };
        unsettable(&policies, global, &surroundings).into_iter().map(|(field, _)| field).collect()
    }

    #[test]
    fn each_value_that_no_call_can_set_is_named() {
        let rate = |messages: i64| json!({"dispatchRate": {"dispatchThrottlingRateInMsg": messages}});
        let retention = |minutes: i64| json!({"retentionSizeInMB": -1, "retentionTimeInMinutes": minutes});
        for (field, bad, good) in [
            ("resourceGroupName", json!("vendor's"), Value::Null),
            ("messageTTLInSeconds", json!(-1), json!(0)),
            (RETENTION, retention(10), retention(11)),
            ("delayedDeliveryEnabled", json!(true), Value::Null),
            (OFFLOAD, json!({"managedLedgerOffloadDriver": "S3"}), json!({"managedLedgerOffloadDriver": "filesystem"})),
            (CLUSTERS, json!([]), json!(["a"])),
        ] {
            assert_eq!(lost(json!({field: bad}), false), [field]);
            assert_eq!(lost(json!({field: good}), false), [""; 0]);
        }
        assert_eq!(lost(json!({SUBSCRIPTIONS: {"a": rate(-1), "b": rate(1)}}), false), ["subscriptionPolicies.a"]);
        let local_only = json!({"schemaValidationEnforced": true, CLUSTERS: ["a"], "maxMessageSize": 1});
        assert_eq!(lost(local_only, true), [CLUSTERS, "schemaValidationEnforced"]);
    }
}
