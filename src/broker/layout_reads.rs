//! The admin API's questions about a cluster's layout. Only those about schemas make a broker load anything.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::address::{namespace_path, segment};
use super::admin::unless_status;
use super::http::Request;
use super::{Cluster, Error, if_told};
use crate::layout::schema::Definition;
use crate::layout::topics::StoredTopic;
use crate::layout::{LocalTopic, left};
use crate::pulsar::names::{Topic, url_decoded};

#[derive(Deserialize)]
struct SchemaAnswer {
    version: i64,
    #[serde(rename = "type")]
    kind: String,
    data: Option<String>,
    properties: Option<BTreeMap<String, String>>,
}

impl SchemaAnswer {
    fn numbered(self) -> (i64, Definition) {
        let SchemaAnswer { version, kind, data, properties } = self;
        (version, Definition { kind, text: data.unwrap_or_default(), properties: properties.unwrap_or_default() })
    }
}

pub(super) fn topic_path(domain: &str, namespace: &str, local: &str) -> String {
    format!("{domain}/{}/{}", namespace_path(namespace), segment(local))
}

/// The keys of an object, or the strings in a list.
fn names_in(json: &Value) -> Vec<String> {
    match json {
        Value::Object(members) => members.keys().cloned().collect(),
        list => Vec::from_iter(crate::layout::names(list)),
    }
}

impl Cluster {
    /// `None` if there is no such thing.
    fn look_up(&self, action: String, path: String) -> Result<Option<Value>, Error> {
        let Some(response) = unless_status(404, self.call(&Request::get(action, path)))? else { return Ok(None) };
        if response.body.trim_ascii().is_empty() { Ok(None) } else { response.json().map(Some) }
    }

    /// Needs a super-user.
    pub fn tenants(&self) -> Result<Vec<String>, Error> {
        self.call(&Request::get("list its tenants", "tenants"))?.json()
    }

    pub fn tenant(&self, name: &str) -> Result<Option<Value>, Error> {
        self.look_up(format!("show the tenant {name}"), format!("tenants/{}", segment(name)))
    }

    /// The names of what the cluster has beside its tenants, by the kinds in [`left`]. `own` is its name.
    pub fn surroundings(&self, own: &str) -> Result<Vec<(&'static str, Vec<String>)>, Error> {
        let routes = [
            (left::ISOLATION_POLICIES, format!("clusters/{}/namespaceIsolationPolicies", segment(own))),
            (left::FAILURE_DOMAINS, format!("clusters/{}/failureDomains", segment(own))),
            (left::RESOURCE_GROUPS, "resourcegroups".to_owned()),
            (left::DYNAMIC_SETTINGS, "brokers/configuration/values".to_owned()),
            (left::BOOKIE_RACKS, "bookies/racks-info".to_owned()),
        ];
        let mut others = self.registered_clusters()?;
        others.retain(|name| name != own && name != "global");
        let mut found = vec![(left::OTHER_CLUSTERS, others)];
        for (kind, path) in routes {
            let answer = if_told(self.look_up(format!("list its {kind}"), path))?.flatten();
            found.push((kind, names_in(&answer.unwrap_or_default())));
        }
        Ok(found)
    }

    /// The namespace's policies on this cluster alone, which its other policies leave out.
    pub fn local_policies(&self, namespace: &str) -> Result<Vec<(String, Value)>, Error> {
        let (action, path) = (format!("show {namespace}"), format!("namespaces/{}", namespace_path(namespace)));
        let bookies = self.look_up(action.clone(), format!("{path}/persistence/bookieAffinity"))?;
        // The group's name comes as bare text.
        let group = unless_status(404, self.call(&Request::get(action, format!("{path}/antiAffinity"))))?;
        let group = group.map(|answer| String::from_utf8_lossy(&answer.body).into_owned().into());
        let named = [("bookieAffinityGroup", bookies), ("namespaceAntiAffinityGroup", group)];
        Ok(named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
    }

    pub fn partitioned_topics(&self, namespace: &str) -> Result<Vec<LocalTopic>, Error> {
        let mut topics = Vec::new();
        for (domain, is_persistent) in [("persistent", true), ("non-persistent", false)] {
            let path = format!("{domain}/{}/partitioned", namespace_path(namespace));
            let names: Vec<String> =
                self.call(&Request::get(format!("list the topics of {namespace}"), path))?.json()?;
            let locals = names.iter().filter_map(|name| Topic::parse(name)).map(|topic| topic.local.to_owned());
            topics.extend(locals.map(|name| LocalTopic { name, is_persistent }));
        }
        Ok(topics)
    }

    /// The local names of the persistent topics without partitions, and of the partitions.
    pub fn stored_topics(&self, namespace: &str) -> Result<BTreeSet<String>, Error> {
        self.topics_of_kind(namespace, "")
    }

    /// The number of partitions, which is 0 if the topic is gone, and the names of its properties.
    pub fn partition_metadata(&self, namespace: &str, topic: &LocalTopic) -> Result<(u32, Vec<String>), Error> {
        let path = format!("{}/partitions", topic_path(topic.domain(), namespace, &topic.name));
        let json = self.look_up(format!("describe {}", topic.full_name(namespace)), path)?.unwrap_or_default();
        let partitions = json["partitions"].as_u64().and_then(|count| count.try_into().ok());
        Ok((partitions.unwrap_or(0), names_in(&json["properties"])))
    }

    /// The broker answers from the metadata store, which has only the durable cursors.
    pub fn stored_topic(&self, namespace: &str, local: &str) -> Result<Option<StoredTopic>, Error> {
        let path = format!("{}/internal-info", topic_path("persistent", namespace, local));
        let Some(info) = self.look_up(format!("describe {namespace}/{local}"), path)? else { return Ok(None) };
        let cursor = |(name, cursor): (&String, &Value)| {
            (url_decoded(name), [names_in(&cursor["properties"]), names_in(&cursor["cursorProperties"])].concat())
        };
        let ledgers = info["ledgers"].as_array().into_iter().flatten();
        Ok(Some(StoredTopic {
            entries: ledgers.filter_map(|ledger| ledger["entries"].as_u64()).fold(0, u64::saturating_add),
            is_terminated: !info["terminatedPosition"].is_null(),
            property_names: names_in(&info["properties"]),
            cursors: info["cursors"].as_object().into_iter().flatten().map(cursor).collect(),
        }))
    }

    pub fn latest_schema(&self, namespace: &str, local: &str) -> Result<Option<(i64, Definition)>, Error> {
        let path = format!("{}/schema", topic_path("schemas", namespace, local));
        let answer =
            unless_status(404, self.call(&Request::get(format!("show the schema of {namespace}/{local}"), path)))?;
        answer.map(|answer| answer.json().map(SchemaAnswer::numbered)).transpose()
    }

    /// Those since the last deletion, oldest first.
    pub fn schema_versions(&self, namespace: &str, local: &str) -> Result<Vec<(i64, Definition)>, Error> {
        #[derive(Deserialize)]
        struct AllSchemas {
            #[serde(rename = "getSchemaResponses")]
            versions: Vec<SchemaAnswer>,
        }
        let path = format!("{}/schemas", topic_path("schemas", namespace, local));
        let all: AllSchemas =
            self.call(&Request::get(format!("show the schemas of {namespace}/{local}"), path))?.json()?;
        let mut versions: Vec<_> = all.versions.into_iter().map(SchemaAnswer::numbered).collect();
        versions.sort_by_key(|(number, _)| *number);
        Ok(versions)
    }

    /// Whether the topic's stats show that a ledger of the versions up to `latest` is lost. That fails them on 3.0.7,
    /// and on 4.2.4 they leave the ledger out.
    pub fn lacks_schema_ledgers(&self, namespace: &str, local: &str, latest: i64) -> Result<bool, Error> {
        let path = format!("{}/internalStats", topic_path("persistent", namespace, local));
        let request = Request::get(format!("describe {namespace}/{local}"), path);
        self.retry_policy.retry(|| match self.call_once(&request) {
            Err(error) if error.storage_fault().is_some() => Ok(true),
            answer => {
                let opened = answer?.json::<Value>()?["schemaLedgers"].as_array().map_or(0, Vec::len);
                Ok((1..=latest).contains(&(opened as i64)))
            }
        })
    }
}
