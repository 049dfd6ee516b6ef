//! The admin API's calls that make a layout. Creating what exists already succeeds, so each is safe to repeat.

use std::cell::Cell;

use serde_json::{Value, json};
use ureq::http::Method;

use super::address::{namespace_path, segment, subscription_segment};
use super::admin::{log_path, unless_status};
use super::http::Request;
use super::layout_reads::topic_path;
use super::{Cluster, Error};
use crate::layout::fields::{Field, OFFLOAD, RESOURCE_GROUP, Route};
use crate::layout::policies::Grant;
use crate::layout::schema::Definition;
use crate::layout::{LocalTopic, NamespacePolicies, Tenant};
use crate::policy::release::Release;
use crate::pulsar::names::{LogName, Topic};

/// Brokers answer 500 for what will never work, such as a topic without its offload driver, and for what passes.
const TRIES_AFTER_500: u32 = 6;

impl Cluster {
    pub(super) fn change(&self, request: &Request) -> Result<(), Error> {
        let failures = Cell::new(0);
        let may_pass = |error: &Error| {
            failures.set(failures.get() + u32::from(error.has_status(500)));
            error.may_pass() && failures.get() < TRIES_AFTER_500
        };
        self.retry_policy.retry_while(may_pass, || self.call_once(request)).map(drop)
    }

    fn create(&self, what: String, path: String, body: Option<Value>) -> Result<(), Error> {
        unless_status(409, self.change(&Request::change(format!("create {what}"), Method::PUT, path, body))).map(drop)
    }

    pub fn create_tenant(&self, name: &str, tenant: &Tenant) -> Result<(), Error> {
        self.create(format!("the tenant {name}"), format!("tenants/{}", segment(name)), Some(tenant.to_json()))
    }

    pub fn update_tenant(&self, name: &str, tenant: &Tenant) -> Result<(), Error> {
        let path = format!("tenants/{}", segment(name));
        self.change(&Request::change(format!("change the tenant {name}"), Method::POST, path, Some(tenant.to_json())))
    }

    pub fn create_namespace(&self, name: &str, policies: NamespacePolicies) -> Result<(), Error> {
        self.create(name.to_owned(), format!("namespaces/{}", namespace_path(name)), Some(policies.into()))
    }

    /// Sets one policy to `value`, or unsets it. For a policy by cluster, `value` is this cluster's. Grants and quotas
    /// have calls of their own, and a field without a route is left as it is.
    pub fn set_policy(&self, namespace: &str, field: &Field, value: Option<Value>) -> Result<(), Error> {
        let unset = field.unset.map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
        let request = |method, route: &str, body| {
            let path = format!("namespaces/{}/{route}", namespace_path(namespace));
            Request::change(format!("set {} on {namespace}", field.name), method, path, body)
        };
        let names_group_in_path = Release::from_version(&self.version) >= Some(Release::new(2, 9, 0));
        self.change(&match (field.route, value.or(unset)) {
            (Route::Post(_), None) if field.name == OFFLOAD => request(Method::DELETE, "removeOffloadPolicies", None),
            (Route::Post(route), Some(Value::String(group))) if field.name == RESOURCE_GROUP => {
                match names_group_in_path {
                    true => request(Method::POST, &format!("{route}/{}", segment(&group)), None),
                    false => request(Method::POST, route, None).with_text(group),
                }
            }
            (Route::Text(route), Some(Value::String(text))) => request(Method::POST, route, None).with_text(text),
            (Route::Switch(route), Some(_)) => request(Method::POST, route, None),
            (Route::Post(route) | Route::PerCluster(route) | Route::Text(route), Some(value)) => {
                request(Method::POST, route, Some(value))
            }
            (Route::Put(route), Some(value)) => request(Method::PUT, route, Some(value)),
            (Route::Post(route) | Route::Put(route) | Route::Text(route), None) => request(Method::DELETE, route, None),
            (Route::Switch(route) | Route::PerCluster(route), None) => request(Method::DELETE, route, None),
            (Route::Properties, value) => request(Method::PUT, "properties", Some(value.unwrap_or(json!({})))),
            (Route::Quotas | Route::Grants | Route::CreationOnly, _) => return Ok(()),
        })
    }

    pub fn set_quota(&self, namespace: &str, kind: &str, quota: Option<Value>) -> Result<(), Error> {
        let path = format!("namespaces/{}/backlogQuota?backlogQuotaType={}", namespace_path(namespace), segment(kind));
        let method = if quota.is_some() { Method::POST } else { Method::DELETE };
        self.change(&Request::change(format!("set the quota {kind} on {namespace}"), method, path, quota))
    }

    pub fn grant(&self, namespace: &str, grant: Grant<'_>) -> Result<(), Error> {
        let of_namespace = format!("namespaces/{}/permissions", namespace_path(namespace));
        let (action, path, body) = match grant {
            Grant::Namespace { role, actions } => (
                format!("grant {role} its rights on {namespace}"),
                format!("{of_namespace}/{}", segment(role)),
                actions,
            ),
            Grant::Topic { topic, role, actions } => {
                let parts = Topic::parse(topic).unwrap_or(Topic { domain: "persistent", namespace, local: topic });
                let path =
                    format!("{}/permissions/{}", topic_path(parts.domain, parts.namespace, parts.local), segment(role));
                (format!("grant {role} its rights on {topic}"), path, actions)
            }
            Grant::Subscription { subscription, roles } => {
                let path = format!("{of_namespace}/subscription/{}", segment(subscription));
                (format!("grant the subscription {subscription} of {namespace}"), path, roles)
            }
        };
        self.change(&Request::change(action, Method::POST, path, Some(body.clone())))
    }

    /// `partitions` is 0 for a topic without any.
    pub fn create_topic(&self, namespace: &str, topic: &LocalTopic, partitions: u32) -> Result<(), Error> {
        let (name, path) = (topic.full_name(namespace), topic_path(topic.domain(), namespace, &topic.name));
        match partitions {
            0 => self.create(name, path, None),
            _ => self.create(name, format!("{path}/partitions"), Some(partitions.into())),
        }
    }

    pub fn add_partitions(&self, namespace: &str, topic: &LocalTopic, total: u32) -> Result<(), Error> {
        let path = format!("{}/partitions", topic_path(topic.domain(), namespace, &topic.name));
        let action = format!("add partitions to {}", topic.full_name(namespace));
        self.change(&Request::change(action, Method::POST, path, Some(total.into())))
    }

    /// Creates the partitions that are declared and do not exist.
    pub fn complete_partitions(&self, namespace: &str, local: &str) -> Result<(), Error> {
        let path = format!("{}/createMissedPartitions", topic_path("persistent", namespace, local));
        self.change(&Request::change(format!("create the partitions of {namespace}/{local}"), Method::POST, path, None))
    }

    /// Creates a durable subscription at the start of a topic without partitions, or of one partition.
    pub fn create_subscription(&self, namespace: &str, local: &str, subscription: &str) -> Result<(), Error> {
        let topic = topic_path("persistent", namespace, local);
        let path = format!("{topic}/subscription/{}", subscription_segment(subscription));
        let start = json!({"ledgerId": -1, "entryId": -1, "partitionIndex": -1});
        self.create(format!("the subscription {subscription} of {namespace}/{local}"), path, Some(start))
    }

    /// Adds a version, unless the topic has one with that definition.
    pub fn add_schema(&self, namespace: &str, local: &str, definition: &Definition) -> Result<(), Error> {
        let path = format!("{}/schema", topic_path("schemas", namespace, local));
        let body = json!({"type": definition.kind, "schema": definition.text, "properties": definition.properties});
        self.change(&Request::change(format!("add a schema to {namespace}/{local}"), Method::POST, path, Some(body)))
    }

    /// The position of each broker that follows the log and has not reached its end. A broker acknowledges an event as
    /// it takes it up.
    pub fn lagging_readers(&self, log: &LogName) -> Result<Vec<Value>, Error> {
        let request = Request::get(format!("describe {log}"), format!("{}/internalStats", log_path(log)));
        let stats: Value = self.call(&request)?.json()?;
        let cursors = stats["cursors"].as_object().into_iter().flatten();
        let readers = cursors.filter(|(name, _)| name.to_ascii_lowercase().contains("reader-"));
        let positions = readers.map(|(_, cursor)| &cursor["markDeletePosition"]);
        Ok(positions
            .filter(|position| **position != stats["lastConfirmedEntry"] && stats["numberOfEntries"] != 0)
            .cloned()
            .collect())
    }
}
