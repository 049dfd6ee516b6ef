//! Where a live cluster's brokers keep each namespace's topic policies, and reading those that are in no log.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::broker::{Cluster, Error, if_told, policy_api};
use crate::changelog::ApiRead;
use crate::layout::LocalTopic;
use crate::policy::release::Release;
use crate::policy::rules::SUBSCRIPTIONS;
use crate::policy::schema::Schema;
use crate::pulsar::names::{CHANGE_EVENTS, Topic, partition_name, split_partition};

pub const SERVICE_SETTING: &str = "topicPoliciesServiceClassName";
const LOG_SERVICE: &str = "org.apache.pulsar.broker.service.SystemTopicBasedTopicPoliciesService";
pub const METADATA_STORE_SERVICE: &str = "org.apache.pulsar.broker.service.MetadataStoreTopicPoliciesService";

/// Where a namespace's topic policies are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Backend {
    /// Its `__change_events`.
    #[default]
    Log,
    /// The metadata store (PIP-469). Only the admin API changes them there.
    MetadataStore,
    /// A service that is not Pulsar's own. Only the admin API reaches them.
    Other,
}

/// What `PulsarService.initTopicPoliciesService` makes of the brokers' settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PolicyService {
    Log,
    /// While system topics are on, a namespace that has a log goes on using it (`LegacyAwareTopicPoliciesService`).
    MetadataStore {
        honours_logs: bool,
    },
    /// With the name of its class.
    Unknown(String),
    /// The role may not see the settings, and the release has a choice.
    NotTold,
}

/// By topic and scope, the policies that a caller expects or is about to set.
pub type Expected = BTreeMap<(String, bool), Value>;

impl PolicyService {
    pub fn ask(cluster: &Cluster) -> Result<Self, Error> {
        Ok(PolicyService::of(&if_told(cluster.configuration())?.unwrap_or_default(), cluster.version()))
    }

    /// `settings` are empty if the role may not see them.
    pub fn of(settings: &BTreeMap<String, Value>, version: &str) -> Self {
        let has_choice = Release::from_version(version).is_none_or(Release::may_have_another_service);
        let is_off = |value: &Value| *value == false || value == "false";
        match settings.get(SERVICE_SETTING).and_then(Value::as_str).map(str::trim) {
            _ if !has_choice => PolicyService::Log,
            None if settings.is_empty() => PolicyService::NotTold,
            None | Some("" | LOG_SERVICE) => PolicyService::Log,
            Some(METADATA_STORE_SERVICE) => {
                PolicyService::MetadataStore { honours_logs: !settings.get("systemTopicEnabled").is_some_and(is_off) }
            }
            Some(class) => PolicyService::Unknown(class.to_owned()),
        }
    }

    /// For a namespace that has, or is going to have, neither a log nor a topic.
    pub fn backend_of_new_namespace(&self) -> Backend {
        match self {
            PolicyService::Log | PolicyService::NotTold => Backend::Log,
            PolicyService::MetadataStore { .. } => Backend::MetadataStore,
            PolicyService::Unknown(_) => Backend::Other,
        }
    }

    /// Asking creates no log.
    pub fn backend(&self, cluster: &Cluster, namespace: &str) -> Result<Backend, Error> {
        if !matches!(self, PolicyService::MetadataStore { honours_logs: true } | PolicyService::NotTold) {
            return Ok(self.backend_of_new_namespace());
        }
        let topics = if_told(cluster.stored_topics(namespace))?.unwrap_or_default();
        let has_log = [None, Some(0)].iter().any(|index| topics.contains(&partition_name(CHANGE_EVENTS, *index)));
        Ok(match self {
            _ if has_log => Backend::Log,
            // Brokers that use logs create one before they load any other topic.
            PolicyService::NotTold if !topics.is_empty() => Backend::MetadataStore,
            _ => self.backend_of_new_namespace(),
        })
    }

    /// A warning, if the namespace has a log that brokers ignore only for as long as system topics are off.
    pub fn ignored_log(&self, cluster: &Cluster, namespace: &str) -> Option<String> {
        let is_off = *self == PolicyService::MetadataStore { honours_logs: false };
        let later = PolicyService::MetadataStore { honours_logs: true };
        (is_off && matches!(later.backend(cluster, namespace), Ok(Backend::Log))).then(|| {
            format!(
                "{namespace} has a log, which was left out because system topics are off. Once they are on, brokers \
                 go by that log and not by the metadata store"
            )
        })
    }

    /// Asks about every topic that exists. A failure that is this namespace's alone becomes its gap.
    pub fn read(
        &self,
        cluster: &Cluster,
        namespace: &str,
        schema: &Schema,
        expected: &Expected,
    ) -> Result<ApiRead, Error> {
        let unknown_service = if let PolicyService::Unknown(class) = self { Some(class.clone()) } else { None };
        let read = ApiRead { namespace: namespace.to_owned(), unknown_service, ..ApiRead::default() };
        let sets = topics_that_take_policies(cluster, namespace).and_then(|topics| {
            cluster.for_each(&Vec::from_iter(topics), |topic| read_topic(cluster, (namespace, topic), schema, expected))
        });
        match sets {
            Ok(sets) => Ok(ApiRead { sets: sets.concat(), ..read }),
            Err(error) if cluster.is_cluster_wide(&error) => Err(error),
            Err(error) => Ok(ApiRead { gaps: vec![format!("its policies cannot be read: {error}")], ..read }),
        }
    }
}

/// The admin API has policies for no other: it refuses a topic that does not exist, and a partition.
pub fn topics_that_take_policies(cluster: &Cluster, namespace: &str) -> Result<BTreeSet<LocalTopic>, Error> {
    let mut topics = BTreeSet::from_iter(cluster.partitioned_topics(namespace)?);
    topics.extend(cluster.stored_topics(namespace)?.into_iter().map(|name| LocalTopic { name, is_persistent: true }));
    let loaded = cluster.loaded_non_persistent_topics(namespace)?;
    topics.extend(loaded.into_iter().map(|name| LocalTopic { name, is_persistent: false }));
    topics.retain(|topic| split_partition(&topic.name).1.is_none() && topic.name != CHANGE_EVENTS);
    Ok(topics)
}

fn read_topic(
    cluster: &Cluster,
    (namespace, local): (&str, &LocalTopic),
    schema: &Schema,
    expected: &Expected,
) -> Result<Vec<(String, bool, String)>, Error> {
    let topic = Topic { domain: local.domain(), namespace, local: &local.name };
    let mut sets = Vec::new();
    for global in [false, true] {
        let expected = expected.get(&(topic.to_string(), global)).unwrap_or(&Value::Null);
        let named: Vec<_> = expected[SUBSCRIPTIONS].as_object().into_iter().flat_map(Map::keys).collect();
        let mut policies = Map::new();
        if cluster.has_policy_set(topic, global)? {
            let existing = cluster.durable_subscriptions(topic)?;
            let subscriptions: BTreeSet<_> = existing.iter().chain(named.iter().copied()).map(String::as_str).collect();
            policies = cluster.policy_set(schema, (topic, global), subscriptions)?;
            // No answer tells a switch that is off from one that is unset.
            for switch in policy_api::SWITCHES.into_iter().filter(|switch| expected[switch] == false) {
                policies.entry(switch).or_insert(false.into());
            }
        } else if named.is_empty() {
            continue;
        }
        // No route lists the subscriptions that have a rate. So an undo file must name those that it is to clear.
        if let Some(rates) = policies.entry(SUBSCRIPTIONS).or_insert(json!({})).as_object_mut() {
            for name in named {
                rates.entry(name).or_insert(json!({}));
            }
        }
        sets.push((topic.to_string(), global, Value::from(policies).to_string()));
    }
    Ok(sets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_service_follows_from_the_settings_and_the_release() {
        let service = |settings: Value, version| PolicyService::of(&serde_json::from_value(settings).unwrap(), version);
        let store =
            |system_topics: &str| json!({SERVICE_SETTING: METADATA_STORE_SERVICE, "systemTopicEnabled": system_topics});
        assert_eq!(service(store("true"), "4.2.4"), PolicyService::MetadataStore { honours_logs: true });
        assert_eq!(service(store("false"), "5.0.1"), PolicyService::MetadataStore { honours_logs: false });
        assert_eq!(service(json!({SERVICE_SETTING: LOG_SERVICE}), "4.0.0"), PolicyService::Log);
        assert_eq!(service(json!({SERVICE_SETTING: "a.B"}), "4.0.0"), PolicyService::Unknown("a.B".into()));
        assert_eq!(
            [service(json!({}), "4.0.0"), service(json!({}), "3.3.9")],
            [PolicyService::NotTold, PolicyService::Log]
        );
    }
}
