//! The admin API's routes for topic policies, and how each one's answer maps to the fields of an event.

use serde_json::{Map, Value, json};

use super::{Cluster, Error, Served};
use crate::policy::meaning::{CanonicalPolicies, FieldDifference};
use crate::policy::rules::SUBSCRIPTIONS;
use crate::policy::schema::Schema;
use crate::pulsar::names::Topic;
use crate::pulsar::policy_json::OFFLOAD;

/// How a route's answer relates to the event's field (`PersistentTopicsBase` has the routes).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// The field's value.
    Plain,
    /// The field's value in the local set, even when the global set is asked for.
    LocalOnly,
    /// As `LocalOnly`, and false when it is unset.
    Switch,
    /// The field's value, which 2.7 gives as 0 when it is unset.
    Ttl,
    /// The field's record, with further members that the broker works out from it.
    Offload,
    /// Three fields in one object, and nothing unless the first two are both set.
    Delay,
}

/// The route, and the field that a release must have to offer it.
pub(super) const ROUTES: [(&str, &str, Shape); 30] = [
    ("messageTTL", "messageTTLInSeconds", Shape::Ttl),
    ("backlogQuotaMap", "backLogQuotaMap", Shape::Plain),
    ("retention", "retentionPolicies", Shape::Plain),
    ("persistence", "persistence", Shape::Plain),
    ("deduplicationEnabled", "deduplicationEnabled", Shape::Plain),
    ("deduplicationSnapshotInterval", "deduplicationSnapshotIntervalSeconds", Shape::Plain),
    ("maxProducers", "maxProducerPerTopic", Shape::Plain),
    ("maxConsumers", "maxConsumerPerTopic", Shape::Plain),
    ("maxConsumersPerSubscription", "maxConsumersPerSubscription", Shape::Plain),
    ("maxSubscriptionsPerTopic", "maxSubscriptionsPerTopic", Shape::Plain),
    ("maxUnackedMessagesOnConsumer", "maxUnackedMessagesOnConsumer", Shape::Plain),
    ("maxUnackedMessagesOnSubscription", "maxUnackedMessagesOnSubscription", Shape::Plain),
    ("maxMessageSize", "maxMessageSize", Shape::Plain),
    ("compactionThreshold", "compactionThreshold", Shape::Plain),
    ("inactiveTopicPolicies", "inactiveTopicPolicies", Shape::Plain),
    ("publishRate", "publishRate", Shape::Plain),
    ("subscribeRate", "subscribeRate", Shape::Plain),
    ("dispatchRate", "dispatchRate", Shape::Plain),
    ("subscriptionDispatchRate", "subscriptionDispatchRate", Shape::Plain),
    ("replicatorDispatchRate", "replicatorDispatchRate", Shape::Plain),
    ("subscriptionTypesEnabled", "subscriptionTypesEnabled", Shape::Plain),
    ("offloadPolicies", OFFLOAD, Shape::Offload),
    ("delayedDelivery", DELAY[0].1, Shape::Delay),
    ("replication", "replicationClusters", Shape::LocalOnly),
    ("schemaCompatibilityStrategy", "schemaCompatibilityStrategy", Shape::LocalOnly),
    ("schemaValidationEnforced", "schemaValidationEnforced", Shape::Switch),
    ("entryFilters", "entryFilters", Shape::Plain),
    ("autoSubscriptionCreation", "autoSubscriptionCreationOverride", Shape::Plain),
    ("dispatcherPauseOnAckStatePersistent", "dispatcherPauseOnAckStatePersistentEnabled", Shape::Switch),
    ("subscriptionExpirationTime", "subscriptionExpirationTimeInMinutes", Shape::Plain),
];
/// The members of the `delayedDelivery` answer, each with its field in the event.
pub const DELAY: [(&str, &str); 3] = [
    ("active", "delayedDeliveryEnabled"),
    ("tickTime", "delayedDeliveryTickTimeMillis"),
    ("maxDeliveryDelayInMillis", "delayedDeliveryMaxDelayInMillis"),
];

/// What a broker makes of one topic.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Same,
    /// Each with the stored value first, and the served one second.
    Differs(Vec<FieldDifference>),
    NoSuchTopic,
    /// It will not be asked about this topic.
    NotOffered,
    NotReady(String),
}

/// The cheapest question that needs the namespace's policy cache.
pub fn probe(cluster: &Cluster, topic: Topic<'_>) -> Result<Served, Error> {
    cluster.served(topic, &[ROUTES[0].0], false)
}

/// Asks for every policy that the release has, and compares the answers with `stored`.
pub fn ask(
    cluster: &Cluster,
    schema: &Schema,
    topic: Topic<'_>,
    global: bool,
    stored: &Value,
) -> Result<Answer, Error> {
    ask_about(cluster, topic, global, stored, |field| schema.has_policy(field))
}

/// As [`ask`], about the one policy that has differed.
pub fn ask_again(
    cluster: &Cluster,
    topic: Topic<'_>,
    global: bool,
    stored: &Value,
    difference: &FieldDifference,
) -> Result<Answer, Error> {
    let policy = difference.path.split('.').next().unwrap_or_default();
    let is_delay = DELAY.iter().any(|(_, field)| *field == policy);
    ask_about(cluster, topic, global, stored, |field| field == if is_delay { DELAY[0].1 } else { policy })
}

fn ask_about(
    cluster: &Cluster,
    topic: Topic<'_>,
    global: bool,
    stored: &Value,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Answer, Error> {
    // What no route shows stays as stored, and so compares equal.
    let mut served = stored.as_object().cloned().unwrap_or_default();
    let usable = |shape| !(global && matches!(shape, Shape::LocalOnly | Shape::Switch));
    let mut answered = false;
    for (route, field, shape) in ROUTES.into_iter().filter(|(_, field, shape)| is_wanted(field) && usable(*shape)) {
        match cluster.served(topic, &[route], global)? {
            Served::Value(answer) => {
                answered = true;
                apply(shape, field, answer, &mut served);
            }
            Served::NoSuchTopic if !answered => return Ok(Answer::NoSuchTopic),
            Served::Disabled | Served::NotOffered if !answered => return Ok(Answer::NotOffered),
            Served::NoSuchTopic | Served::Disabled | Served::NotOffered => {}
            Served::NotReady(reason) => return Ok(Answer::NotReady(reason)),
        }
    }
    let subscriptions = served.get_mut(SUBSCRIPTIONS).filter(|_| is_wanted(SUBSCRIPTIONS));
    for (subscription, policies) in subscriptions.and_then(Value::as_object_mut).into_iter().flatten() {
        if let Served::Value(rate) = cluster.served(topic, &[subscription, "dispatchRate"], global)? {
            *policies = json!({"dispatchRate": rate});
        }
    }
    let differences = CanonicalPolicies::of(stored.clone()).differences(&CanonicalPolicies::of(served.into()));
    Ok(if differences.is_empty() { Answer::Same } else { Answer::Differs(differences) })
}

/// Replaces what `policies` has stored by what the answer says.
fn apply(shape: Shape, field: &str, mut answer: Value, policies: &mut Map<String, Value>) {
    let is_unset = |field: &str| policies.get(field).is_none_or(Value::is_null);
    match shape {
        Shape::Ttl if answer == 0 && is_unset(field) => return,
        Shape::Switch if answer == false && is_unset(field) => return,
        Shape::Delay if answer.is_null() && DELAY[..2].iter().any(|(_, field)| is_unset(field)) => return,
        Shape::Delay => {
            for (index, (name, field)) in DELAY.into_iter().enumerate() {
                let value = answer.get(name).cloned().unwrap_or_default();
                // The longest delay is given as 0 when it is unset.
                if !(index == 2 && (value.is_null() || value == 0) && policies.get(field).is_none_or(Value::is_null)) {
                    policies.insert(field.into(), value);
                }
            }
            return;
        }
        Shape::Offload => {
            if let (Some(answer), Some(Value::Object(stored))) = (answer.as_object_mut(), policies.get(field)) {
                answer.retain(|name, _| stored.contains_key(name));
            }
        }
        Shape::Plain | Shape::LocalOnly | Shape::Ttl | Shape::Switch => {}
    }
    policies.insert(field.into(), answer);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(shape: Shape, field: &str, stored: Value, answer: Value) -> usize {
        let mut served = stored.as_object().unwrap().clone();
        apply(shape, field, answer, &mut served);
        CanonicalPolicies::of(stored).differences(&CanonicalPolicies::of(served.into())).len()
    }

    #[test]
    fn a_brokers_way_of_saying_unset_hides_no_real_difference() {
        assert_eq!(differences(Shape::Ttl, "ttl", json!({"ttl": null}), json!(0)), 0);
        assert_eq!(differences(Shape::Ttl, "ttl", json!({"ttl": 5}), json!(0)), 1);
        assert_eq!(differences(Shape::Switch, "on", json!({"on": true}), json!(false)), 1);
        assert_eq!(differences(Shape::Delay, "", json!({DELAY[0].1: true}), Value::Null), 0);
        assert_eq!(differences(Shape::Delay, "", json!({DELAY[0].1: true, DELAY[1].1: 5}), Value::Null), 2);
        let offload = |answer| differences(Shape::Offload, OFFLOAD, json!({OFFLOAD: {"bucket": "b"}}), answer);
        assert_eq!((offload(json!({"bucket": "b", "s3Driver": true})), offload(json!({"s3Driver": true}))), (0, 1));
    }
}
