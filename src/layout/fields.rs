//! Namespace policies across releases, as data. A new policy is a row in [`FIELDS`]; one without a row is a loss.
//!
//! The names are those of Pulsar's `Policies` and `LocalPolicies`, and the routes those of `v2.Namespaces`.

use self::Route::{CreationOnly, Grants, PerCluster, Post, Properties, Put, Quotas, Switch, Text};
use self::Stage::{First, Last, Local};
use crate::policy::release::Release;

/// Earlier brokers answer with their own defaults in place of unset policies (`AdminResource.mergeNamespaceWithDefaults`),
/// so what they were given cannot be read back.
pub const OLDEST_TARGET: Release = Release::new(2, 8, 0);

pub struct Field {
    pub name: &'static str,
    pub route: Route,
    pub stage: Stage,
    /// As JSON: the value that means "unset", and that is written to unset it. Without one, the route has a DELETE.
    pub unset: Option<&'static str>,
    /// The first release with it on each line that got it. Empty if [`OLDEST_TARGET`] has it.
    pub since: &'static [Release],
}

/// How a policy is set on a namespace that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Post(&'static str),
    Put(&'static str),
    /// A POST of bare text.
    Text(&'static str),
    /// A POST without a body turns it on.
    Switch(&'static str),
    /// A map by cluster, of which a POST sets the answering cluster's value.
    PerCluster(&'static str),
    Quotas,
    Grants,
    Properties,
    CreationOnly,
}

/// When a move sets a policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// With the namespace.
    First,
    /// After all else, as it could refuse or slow down the move's own schemas, events, topics or subscriptions.
    Last,
    /// After all else, as it is kept in `LocalPolicies`, which a new namespace cannot be given.
    Local,
}

pub const GRANTS: &str = "auth_policies";
pub const CLUSTERS: &str = "replication_clusters";
pub const ALLOWED_CLUSTERS: &str = "allowed_clusters";
pub const BUNDLES: &str = "bundles";
pub const QUOTAS: &str = "backlog_quota_map";
pub const OFFLOAD: &str = "offload_policies";
pub const OFFLOAD_DRIVER: &str = "managedLedgerOffloadDriver";
pub const STRATEGY: &str = "schema_compatibility_strategy";
pub const OLD_STRATEGY: &str = "schema_auto_update_compatibility_strategy";
pub const AUTO_UPDATE: &str = "is_allow_auto_update_schema";
pub const MOST_SUBSCRIPTIONS: &str = "max_subscriptions_per_topic";
pub const RESOURCE_GROUP: &str = "resource_group_name";

const V2_11: &[Release] = &[Release::new(2, 11, 0)];
const V3_0: &[Release] = &[Release::new(3, 0, 0)];
const V3_3: &[Release] = &[Release::new(3, 3, 0)];
const V4_2: &[Release] = &[Release::new(4, 2, 0)];

const fn field(name: &'static str, route: Route, stage: Stage) -> Field {
    Field { name, route, stage, unset: None, since: &[] }
}

impl Field {
    const fn unset(self, value: &'static str) -> Self {
        Field { unset: Some(value), ..self }
    }

    const fn since(self, since: &'static [Release]) -> Self {
        Field { since, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Field> {
        FIELDS.iter().find(|field| field.name == name)
    }

    pub fn is_in(&self, release: Release) -> bool {
        self.since.is_empty() || release.has(self.since)
    }
}

/// In the order in which they are set.
pub static FIELDS: &[Field] = &[
    field(BUNDLES, CreationOnly, First),
    field("latency_stats_sample_rate", CreationOnly, First),
    field(CLUSTERS, Post("replication"), First),
    field(ALLOWED_CLUSTERS, Post("allowedClusters"), First)
        .unset("[]")
        .since(&[Release::new(3, 0, 6), Release::new(3, 3, 1)]),
    field(GRANTS, Grants, First),
    field("properties", Properties, First),
    field("retention_policies", Post("retention"), First),
    field(QUOTAS, Quotas, First),
    field("message_ttl_in_seconds", Post("messageTTL"), First),
    field("persistence", Post("persistence"), First),
    field("inactive_topic_policies", Post("inactiveTopicPolicies"), First),
    field("subscription_expiration_time_minutes", Post("subscriptionExpirationTime"), First),
    field("delayed_delivery_policies", Post("delayedDelivery"), First),
    field("deduplicationSnapshotIntervalSeconds", Post("deduplicationSnapshotInterval"), First).unset("null"),
    field("max_unacked_messages_per_consumer", Post("maxUnackedMessagesPerConsumer"), First),
    field("max_unacked_messages_per_subscription", Post("maxUnackedMessagesPerSubscription"), First),
    field("replicatorDispatchRate", PerCluster("replicatorDispatchRate"), First),
    field(RESOURCE_GROUP, Post("resourcegroup"), First),
    field("dispatcherPauseOnAckStatePersistentEnabled", Switch("dispatcherPauseOnAckStatePersistent"), First)
        .since(V3_3),
    field("allowed_topic_property_keys_for_metrics", Post("allowedTopicPropertyKeysForMetrics"), First).since(V4_2),
    field(OFFLOAD, Post("offloadPolicies"), Last),
    field("offload_threshold", Put("offloadThreshold"), First).unset("-1"),
    field("offload_threshold_in_seconds", Put("offloadThresholdInSeconds"), First).unset("-1").since(V3_0),
    field("offload_deletion_lag_ms", Put("offloadDeletionLagMs"), First),
    field("topicDispatchRate", PerCluster("dispatchRate"), Last),
    field("subscriptionDispatchRate", PerCluster("subscriptionDispatchRate"), Last),
    field("clusterSubscribeRate", PerCluster("subscribeRate"), Last),
    field("publishMaxMessageRate", PerCluster("publishRate"), Last),
    field("deduplicationEnabled", Post("deduplication"), Last),
    field("autoTopicCreationOverride", Post("autoTopicCreation"), Last),
    field("autoSubscriptionCreationOverride", Post("autoSubscriptionCreation"), Last),
    field("compaction_threshold", Put("compactionThreshold"), Last),
    field("max_producers_per_topic", Post("maxProducersPerTopic"), Last),
    field("max_consumers_per_topic", Post("maxConsumersPerTopic"), Last),
    field("max_consumers_per_subscription", Post("maxConsumersPerSubscription"), Last),
    field("max_topics_per_namespace", Post("maxTopicsPerNamespace"), Last),
    field("subscription_types_enabled", Post("subscriptionTypesEnabled"), Last).unset("[]"),
    field("subscription_auth_mode", Post("subscriptionAuthMode"), Last).unset("\"None\""),
    field("encryption_required", Post("encryptionRequired"), Last).unset("false"),
    field("entryFilters", Post("entryFilters"), Last).since(V2_11),
    field("bookieAffinityGroup", Post("persistence/bookieAffinity"), Local),
    field("namespaceAntiAffinityGroup", Text("antiAffinity"), Local),
    field("schema_validation_enforced", Post("schemaValidationEnforced"), Last).unset("false"),
    field(AUTO_UPDATE, Post("isAllowAutoUpdateSchema"), Last),
    field(OLD_STRATEGY, Put("schemaAutoUpdateCompatibilityStrategy"), Last),
    field(STRATEGY, Put("schemaCompatibilityStrategy"), Last).unset("\"UNDEFINED\""),
    field(MOST_SUBSCRIPTIONS, Post("maxSubscriptionsPerTopic"), Last),
];

/// Before 2.8 these fields could not be null, and these values meant "unset". Since then a 0 means "no limit".
pub const UNSET_BEFORE_2_8: [(&str, i64); 6] = [
    ("subscription_expiration_time_minutes", 0),
    ("max_consumers_per_topic", 0),
    ("max_consumers_per_subscription", 0),
    ("max_unacked_messages_per_consumer", -1),
    ("max_unacked_messages_per_subscription", -1),
    ("compaction_threshold", 0),
];
/// Every release from 2.8 writes this field, and none before it does.
pub const WRITTEN_SINCE_2_8: &str = "subscription_types_enabled";

/// Old names, each with the field that brokers read first. A map by cluster falls back entry by entry.
pub const RENAMES: [(&str, &str); 2] =
    [("clusterDispatchRate", "topicDispatchRate"), ("antiAffinityGroup", "namespaceAntiAffinityGroup")];

/// Members of the offload policies, each with the field that brokers keep it in as well, or in its place
/// (`NamespacesBase.mergeOffloadThresholdsForCompatibility`).
pub const OFFLOAD_THRESHOLDS: [(&str, &str); 3] = [
    ("managedLedgerOffloadThresholdInBytes", "offload_threshold"),
    ("managedLedgerOffloadThresholdInSeconds", "offload_threshold_in_seconds"),
    ("managedLedgerOffloadDeletionLagInMillis", "offload_deletion_lag_ms"),
];

/// Values that say nothing, by their paths. A `*` stands for any value, which brokers work out from the others.
pub const SAYS_NOTHING: [(&str, &str); 9] = [
    ("deleted", "false"),
    ("migrated", "false"),
    ("is_allow_auto_update_schema_with_replicator", "true"),
    ("dispatcherPauseOnAckStatePersistentEnabled", "false"),
    ("delayed_delivery_policies.maxDeliveryDelayInMillis", "0"),
    ("offload_policies.managedLedgerOffloadReadThreads", "2"),
    ("offload_policies.s3Driver", "*"),
    ("offload_policies.gcsDriver", "*"),
    ("offload_policies.fileSystemDriver", "*"),
];

/// A member of the offload policies, with the value that only some releases show when it is unset.
pub const READ_PRIORITY: (&str, &str) = ("managedLedgerOffloadedReadPriority", "TIERED_STORAGE_FIRST");

/// Policies of the same Java class as a topic policy. A release has the members that its event schema has.
pub const LIKE_TOPIC_POLICIES: [(&str, &str); 2] = [(OFFLOAD, "offloadPolicies"), ("persistence", "persistence")];

/// Other members that came later than their policy.
pub const LATER_MEMBERS: [(&str, &str, &[Release]); 1] =
    [("delayed_delivery_policies", "maxDeliveryDelayInMillis", V3_3)];
