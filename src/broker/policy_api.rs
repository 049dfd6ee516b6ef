//! Reading and writing a whole policy set through the admin API, one policy at a time. That is the only way to the
//! policies of a namespace without a log. The routes are those of `PersistentTopics` from 4.0 on.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, Value, json};
use ureq::http::Method;

use super::address::{namespace_path, segment};
use super::http::Request;
use super::layout_reads::topic_path;
use super::policy_routes::{DELAY, ROUTES, Shape};
use super::{Cluster, Error, Served, if_told};
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::rules::{QUOTAS, SUBSCRIPTIONS};
use crate::policy::schema::Schema;
use crate::pulsar::names::{Topic, partition_name};
use crate::pulsar::policy_json;

const SHADOW_TOPICS: &str = "shadowTopics";
const STRATEGY: &str = "schemaCompatibilityStrategy";
const VALIDATION: &str = "schemaValidationEnforced";
const PAUSE: &str = "dispatcherPauseOnAckStatePersistentEnabled";
const SUBSCRIPTION_TYPES: &str = "subscriptionTypesEnabled";
/// Their routes take no `isGlobal`.
const LOCAL_ONLY: [&str; 3] = [SHADOW_TOPICS, STRATEGY, VALIDATION];
/// Their routes answer false if they are unset, and can make them false but not unset.
pub const SWITCHES: [&str; 2] = [VALIDATION, PAUSE];

fn routes() -> impl Iterator<Item = (&'static str, &'static str, Shape)> {
    ROUTES.into_iter().chain([(SHADOW_TOPICS, SHADOW_TOPICS, Shape::LocalOnly)])
}

/// Whether any route sets that field in that scope.
pub fn has_route(field: &str, global: bool) -> bool {
    let is_known = routes().any(|(_, own, _)| own == field) || DELAY.iter().any(|(_, own)| *own == field);
    (is_known || field == SUBSCRIPTIONS) && !(global && LOCAL_ONLY.contains(&field))
}

/// One request that changes a policy set.
#[derive(Debug, PartialEq)]
struct Call {
    field: &'static str,
    method: Method,
    /// Already escaped, and with its query.
    route: String,
    body: Option<Value>,
}

impl Call {
    fn set_or_remove(field: &'static str, route: impl Into<String>, body: Option<Value>) -> Self {
        let set = if [SHADOW_TOPICS, STRATEGY].contains(&field) { Method::PUT } else { Method::POST };
        Call { field, method: if body.is_some() { set } else { Method::DELETE }, route: route.into(), body }
    }

    fn bare(field: &'static str, method: Method, route: impl Into<String>) -> Self {
        Call { field, method, route: route.into(), body: None }
    }
}

/// The keys at which two maps of a policy set differ, each with its new value.
fn changed_members<'a>([old, new]: [Option<&'a Value>; 2]) -> impl Iterator<Item = (&'a String, Option<&'a Value>)> {
    let keys: BTreeSet<_> = [old, new].into_iter().flatten().filter_map(Value::as_object).flat_map(Map::keys).collect();
    let member = |map: Option<&'a Value>, key: &String| map?.get(key);
    keys.into_iter().filter(move |key| member(old, key) != member(new, key)).map(move |key| (key, member(new, key)))
}

/// The calls that turn one policy set into another. Both have every field, nulls too.
fn calls(before: &Value, after: &Value) -> Vec<Call> {
    let [old, new] = [before, after].map(|policies| CanonicalPolicies::of(policies.clone()));
    let mut calls = Vec::new();
    for (route, field, shape) in routes() {
        let value = new.get(field).map(|_| after[field].clone());
        let differs = |field: &str| old.get(field) != new.get(field);
        match (field, shape) {
            (QUOTAS, _) => {
                for (kind, quota) in changed_members([old.get(QUOTAS), new.get(QUOTAS)]) {
                    let body = quota.map(|quota| {
                        json!({"limitSize": quota["limitSize"], "limitTime": after[QUOTAS][kind]["limitTime"], "policy": quota["policy"]})
                    });
                    calls.push(Call::set_or_remove(
                        QUOTAS,
                        format!("backlogQuota?backlogQuotaType={}", segment(kind)),
                        body,
                    ));
                }
            }
            (_, Shape::Delay) if DELAY.iter().any(|(_, field)| differs(field)) => {
                let members = || DELAY.iter().map(|(name, field)| (name.to_string(), after[field].clone())).collect();
                calls.push(Call::set_or_remove(field, route, value.map(|_| Value::Object(members()))));
            }
            _ if !differs(field) => {}
            (VALIDATION, _) => calls.push(Call::set_or_remove(field, route, Some(value.unwrap_or(false.into())))),
            (PAUSE, _) => {
                // Removing it makes it false, but only in a set that exists.
                let is_on = after[field] == true;
                calls.extend((is_on || old.is_empty()).then(|| Call::bare(field, Method::POST, route)));
                calls.extend((!is_on).then(|| Call::bare(field, Method::DELETE, route)));
            }
            ("messageTTLInSeconds" | "subscriptionExpirationTimeInMinutes", _) if value.is_some() => {
                calls.push(Call::bare(field, Method::POST, format!("{route}?{route}={}", after[field])));
            }
            _ => calls.push(Call::set_or_remove(field, route, value)),
        }
    }
    for (name, own) in changed_members([old.get(SUBSCRIPTIONS), new.get(SUBSCRIPTIONS)]) {
        let rate = own.map(|own| own["dispatchRate"].clone());
        calls.push(Call::set_or_remove(SUBSCRIPTIONS, format!("{}/dispatchRate", segment(name)), rate));
    }
    calls
}

impl Cluster {
    /// The local names of the non-persistent topics that brokers have loaded. Nothing else records those.
    pub fn loaded_non_persistent_topics(&self, namespace: &str) -> Result<Vec<String>, Error> {
        let path = format!("namespaces/{}/topics?mode=NON_PERSISTENT", namespace_path(namespace));
        let names: Vec<String> = self.call(&Request::get(format!("list the topics of {namespace}"), path))?.json()?;
        Ok(names.iter().filter_map(|name| Some(Topic::parse(name)?.local.to_owned())).collect())
    }

    /// Those of the topic or of its first partition, as far as the brokers tell. Asking does not load it.
    pub fn durable_subscriptions(&self, topic: Topic<'_>) -> Result<Vec<String>, Error> {
        for index in [None, Some(0)].into_iter().filter(|_| topic.domain == "persistent") {
            let (once, local) = (self.retrying_for(Duration::ZERO), partition_name(topic.local, index));
            // A topic whose offload driver the brokers lack fails with 500 for good, and its policies must be read.
            let may_pass = |error: &Error| error.may_pass() && !error.has_status(500);
            match if_told(self.retry_policy.retry_while(may_pass, || once.stored_topic(topic.namespace, &local))) {
                Ok(Some(Some(stored))) => return Ok(stored.cursors.into_iter().map(|(name, _)| name).collect()),
                Err(error) if !error.has_status(500) => return Err(error),
                _ => {}
            }
        }
        Ok(Vec::new())
    }

    /// Null if it is unset, or the topic is gone.
    fn one_policy(&self, topic: Topic<'_>, route: &[&str], global: bool) -> Result<Value, Error> {
        let unserved =
            |reason: &str| Error::Unsettled(format!("the brokers do not show the policies of {topic}: {reason}"));
        match self.served(topic, route, global)? {
            Served::Value(value) => Ok(value),
            Served::NoSuchTopic => Ok(Value::Null),
            Served::Disabled => Err(unserved("topic policies are turned off")),
            Served::NotOffered => Err(unserved("they refuse the question")),
            Served::NotReady(reason) => Err(unserved(&reason)),
        }
    }

    /// One question in place of thirty: this route answers with a list, also an empty one, only where there is a set.
    pub fn has_policy_set(&self, topic: Topic<'_>, global: bool) -> Result<bool, Error> {
        Ok(!self.one_policy(topic, &[SUBSCRIPTION_TYPES], global)?.is_null())
    }

    /// The fields of `schema` that are set, and the rates of those `subscriptions`. A switch that is off is left out.
    pub fn policy_set<'s>(
        &self,
        schema: &Schema,
        (topic, global): (Topic<'_>, bool),
        subscriptions: impl IntoIterator<Item = &'s str>,
    ) -> Result<Map<String, Value>, Error> {
        let mut policies = Map::new();
        for (route, field, shape) in
            routes().filter(|(_, field, _)| schema.has_policy(field) && has_route(field, global))
        {
            match (self.one_policy(topic, &[route], global)?, shape) {
                (Value::Null, _) | (Value::Bool(false), Shape::Switch) => {}
                (answer, Shape::Delay) => {
                    policies.extend(DELAY.map(|(name, field)| (field.into(), answer[name].clone())))
                }
                (answer, _) => drop(policies.insert(field.into(), answer)),
            }
        }
        let mut rates = Map::new();
        for name in subscriptions {
            let rate = self.one_policy(topic, &[name, "dispatchRate"], global)?;
            rates.extend((!rate.is_null()).then(|| (name.to_owned(), json!({"dispatchRate": rate}))));
        }
        policies.insert(SUBSCRIPTIONS.into(), rates.into());
        policy_json::drop_getters(&mut policies);
        Ok(policies)
    }

    /// Sets what differs between two policy sets. Gives the broker's refusals, which stop no other policy.
    pub fn change_policy_set(
        &self,
        (topic, global): (Topic<'_>, bool),
        before: &Value,
        after: &Value,
    ) -> Result<Vec<Error>, Error> {
        let send = |Call { field, method, route, body }: &Call| {
            let scope = if !global {
                ""
            } else if route.contains('?') {
                "&isGlobal=true"
            } else {
                "?isGlobal=true"
            };
            let path = format!("{}/{route}{scope}", topic_path(topic.domain, topic.namespace, topic.local));
            self.change(&Request::change(format!("set {field} on {topic}"), method.clone(), path, body.clone()))
        };
        // Brokers check a quota against the present retention, and the other way round. Removing one first could let
        // messages go, so what they refuse is tried again for as long as anything else gets through.
        let mut pending = calls(before, after);
        loop {
            let (mut refused, tried) = (Vec::new(), pending.len());
            for call in pending {
                match send(&call) {
                    Err(error @ (Error::Status { .. } | Error::Denied { .. })) => refused.push((call, error)),
                    sent => sent?,
                }
            }
            if refused.is_empty() || refused.len() == tried {
                return Ok(refused.into_iter().map(|(_, error)| error).collect());
            }
            pending = refused.into_iter().map(|(call, _)| call).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::POLICIES;

    #[test]
    fn every_policy_of_the_newest_release_has_a_route() {
        let schema = Schema::newest();
        let fields = schema.root.at(POLICIES).unwrap().fields().iter().map(|field| field.name.as_str());
        assert_eq!(Vec::from_iter(fields.filter(|field| !has_route(field, false))), ["isGlobal"]);
    }

    #[test]
    fn only_what_differs_is_set_or_removed() {
        let quota =
            |size: i64| json!({"limit": size, "limitSize": size, "limitTime": -1, "policy": "producer_exception"});
        let rate = json!({"dispatchRate": {"dispatchThrottlingRateInMsg": 5}});
        let before = json!({
            "messageTTLInSeconds": 5, "maxProducerPerTopic": 1, "maxMessageSize": 9, PAUSE: true,
            QUOTAS: {"destination_storage": quota(1), "message_age": quota(2)}, SUBSCRIPTIONS: {"a/b": rate},
        });
        let after = json!({
            "messageTTLInSeconds": 0, "maxProducerPerTopic": null, "maxMessageSize": 9, STRATEGY: "FULL",
            QUOTAS: {"message_age": quota(2)}, SUBSCRIPTIONS: {"a/b": {"dispatchRate": null}},
        });
        let sent = calls(&before, &after).into_iter().map(|call| format!("{} {}", call.method, call.route));
        let expected = [
            "POST messageTTL?messageTTL=0",
            "DELETE backlogQuota?backlogQuotaType=destination_storage",
            "DELETE maxProducers",
            "PUT schemaCompatibilityStrategy",
            "DELETE dispatcherPauseOnAckStatePersistent",
            "DELETE a%2Fb/dispatchRate",
        ];
        assert_eq!(Vec::from_iter(sent), expected);
        assert_eq!(calls(&after, &after), []);
    }
}
