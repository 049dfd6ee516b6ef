//! Stored values that make a release throw, or that it reads differently from the release that wrote them.

use serde_json::Value;

use super::release::Release;
use super::rules::{QUOTAS, TIME_QUOTA};

const fn release(major: u16, minor: u16, patch: u16) -> Release {
    Release::new(major, minor, patch)
}

/// A field that must not be null on some releases, and what happens if it is.
pub struct FatalNull {
    pub field: &'static str,
    pub effect: &'static str,
    pub throws_on: fn(Release) -> bool,
}

pub const FATAL_NULLS: [FatalNull; 4] = [
    // `PersistentTopic.checkSubscriptionTypesEnable`, fixed by apache/pulsar#12961.
    FatalNull {
        field: "subscriptionTypesEnabled",
        effect: "every subscribe to the topic throws",
        throws_on: |target| target >= release(2, 8, 0) && !target.has(&[release(2, 8, 2), release(2, 9, 2)]),
    },
    // `PersistentTopicsBase.internalSetBacklogQuota` puts the quota into the stored map.
    FatalNull {
        field: QUOTAS,
        effect: "setting a quota on the topic throws",
        throws_on: |target| target < release(4, 0, 6),
    },
    // Fixed by apache/pulsar#19875.
    FatalNull {
        field: "subscriptionPolicies",
        effect: "looking up a subscription's rate throws",
        throws_on: |target| target == release(2, 11, 0),
    },
    // Thrown from `TopicPolicies.clone`.
    FatalNull {
        field: "offloadPolicies.managedLedgerExtraConfigurations",
        effect: "every later policy update on the topic throws",
        throws_on: |target| target >= release(4, 0, 7),
    },
];

impl FatalNull {
    /// Whether a broker that reads these policies finds the field null, in a record that is there.
    pub fn is_in(&self, policies: &Value) -> bool {
        match self.field.split_once('.') {
            Some((parent, field)) => policies[parent].is_object() && policies[parent][field].is_null(),
            None => policies[self.field].is_null(),
        }
    }
}

/// A value that some releases read one way, and the others another.
pub struct Drift {
    pub id: &'static str,
    pub summary: &'static str,
    pub remedy: &'static str,
    /// Whether a release reads the value in the later of the two ways.
    pub reads_new_way: fn(Release) -> bool,
    /// Gives the field of a topic's policies that holds such a value, if one does.
    pub find: fn(&Value) -> Option<&'static str>,
}

const RATES: [&str; 5] =
    ["dispatchRate", "subscriptionDispatchRate", "replicatorDispatchRate", "publishRate", "subscribeRate"];
const COUNTS: [&str; 8] = [
    "messageTTLInSeconds",
    "maxMessageSize",
    "maxProducerPerTopic",
    "maxConsumerPerTopic",
    "maxConsumersPerSubscription",
    "maxSubscriptionsPerTopic",
    "maxUnackedMessagesOnConsumer",
    "maxUnackedMessagesOnSubscription",
];

fn is_positive(value: &Value) -> bool {
    value.as_i64().is_some_and(|number| number > 0)
}

pub const DRIFTS: [Drift; 5] = [
    // See `AbstractTopic.isConsumersExceededOnTopic`.
    Drift {
        id: "zero-max-consumers",
        summary: "maxConsumerPerTopic 0 means the broker's limit up to 2.7, and no limit from 2.8.0",
        remedy: "set the limit that you mean, or remove the policy",
        reads_new_way: |target| target >= release(2, 8, 0),
        find: |policies| (policies["maxConsumerPerTopic"] == 0).then_some("maxConsumerPerTopic"),
    },
    // Changed by apache/pulsar#11509.
    Drift {
        id: "time-quota-key",
        summary: "2.8.0 reads a time quota from destination_storage, and later releases only from message_age",
        remedy: "set the time quota again on the target",
        reads_new_way: |target| target >= release(2, 8, 1),
        find: |policies| {
            let [size, age] = ["destination_storage", TIME_QUOTA].map(|key| &policies[QUOTAS][key]["limitTime"]);
            ((is_positive(size) || is_positive(age)) && size != age).then_some("backLogQuotaMap.limitTime")
        },
    },
    // Time quotas came with apache/pulsar#10093.
    Drift {
        id: "message-age-quota",
        summary: "a message_age quota is valid from 2.8.0, and makes the quota route throw before that",
        remedy: "remove the time quota, or convert with --allow-loss",
        reads_new_way: |target| target >= release(2, 8, 0),
        find: |policies| policies[QUOTAS][TIME_QUOTA].is_object().then_some("backLogQuotaMap.message_age"),
    },
    // See how `AbstractTopic.updateTopicPolicy` normalises rates.
    Drift {
        id: "unlimited-rate",
        summary: "a rate with no positive limit means no limit before 2.10, and the namespace's rate from 2.10",
        remedy: "give the topic a high explicit limit, or remove the namespace's rate",
        reads_new_way: |target| target >= release(2, 10, 0),
        find: |policies| {
            let limits_nothing = |rate: &serde_json::Map<String, Value>| {
                !rate.iter().any(|(name, limit)| name.contains("Throttling") && is_positive(limit))
            };
            RATES.into_iter().find(|rate| policies[rate].as_object().is_some_and(limits_nothing))
        },
    },
    // See `AbstractTopic.normalizeValue`.
    Drift {
        id: "negative-limit",
        summary: "a negative TTL or limit counts as unset in 3.0.5-3.0.17 and from 3.2.3, and is used as stored elsewhere",
        remedy: "set 0 for no limit, or remove the policy",
        reads_new_way: |target| target.has(&[release(3, 0, 5), release(3, 2, 3)]),
        find: |policies| COUNTS.into_iter().find(|count| policies[count].as_i64().is_some_and(|number| number < 0)),
    },
];
