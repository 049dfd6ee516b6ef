//! What the admin API tells about where a log is stored, without making a broker fence or recover a ledger.
//!
//! A question about stats or schemas makes a broker take on a namespace that none serves, and so load its log. And
//! `internalStats?metadata=true` fences the open ledger on 2.7.4 and 2.8.2.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::address::{namespace_path, segment};
use super::admin::{log_path, unless_status};
use super::http::Request;
use super::{Cluster, Error, if_told};
use crate::pulsar::admin::{self, Document, SchemaVersion, Stats};
use crate::pulsar::names::{CHANGE_EVENTS, LogName};

/// For a question that fails for good where a log is damaged or a broker is behind a firewall.
const SHORT_BUDGET: Duration = Duration::from_secs(1);

impl Cluster {
    /// Whether a broker loads the log of each namespace that it serves. Needs a super-user.
    pub fn follows_logs(&self) -> Result<bool, Error> {
        let settings = self.configuration()?;
        let is_off = |name: &&str| settings.get(*name).is_some_and(|value| *value == "false" || *value == false);
        Ok(!["systemTopicEnabled", "topicLevelPoliciesEnabled"].iter().any(is_off))
    }

    /// The namespaces that a broker serves a part of, so that it has loaded their logs or keeps trying to. A broker that
    /// cannot be asked counts as serving none. Needs a super-user.
    pub fn served_namespaces(&self) -> Result<BTreeSet<String>, Error> {
        let cluster = self.name()?;
        let mut namespaces = BTreeSet::new();
        for broker in self.brokers(&cluster)? {
            let path = format!("brokers/{}/{}/ownedNamespaces", segment(&cluster), segment(&broker));
            let answer = self.retrying_for(SHORT_BUDGET).call(&Request::get("list a broker's bundles", path));
            let bundles: BTreeMap<String, Value> = answer.and_then(|response| response.json()).unwrap_or_default();
            namespaces.extend(bundles.keys().filter_map(|bundle| Some(bundle.rsplit_once('/')?.0.to_owned())));
        }
        Ok(namespaces)
    }

    /// The topics of `__change_events` that exist, and those that its partition metadata declares.
    pub fn stored_and_declared_logs(&self, namespace: &str) -> Result<(Vec<LogName>, Vec<LogName>), Error> {
        let topics = self.topics_of_kind(namespace, "")?;
        let stored: Vec<_> = topics.iter().filter_map(|topic| LogName::new(namespace, topic)).collect();
        let declared = if stored.is_empty() { Vec::new() } else { self.partitions(namespace)? };
        Ok((stored, declared))
    }

    /// The stats of a log that a broker has loaded. They contradict themselves while a compaction runs, so they are
    /// asked for again until the timeout.
    pub fn loaded_stats(&self, log: &LogName) -> Result<Stats, Error> {
        let is_unsettled = |error: &Error| matches!(error, Error::Unsettled(_));
        let patient = self.retrying_for(self.retry_policy.timeout).retry_policy;
        patient.retry_while(is_unsettled, || self.retrying_for(SHORT_BUDGET).stats_at(log, "internalStats"))
    }

    /// What the metadata store has of a log, which does not say where its open ledger ends.
    pub fn stored_stats(&self, log: &LogName) -> Result<Stats, Error> {
        self.stats_at(log, "internal-info")
    }

    fn stats_at(&self, log: &LogName, route: &str) -> Result<Stats, Error> {
        let request = Request::get(format!("show the stats of {log}"), format!("{}/{route}", log_path(log)));
        Stats::of_running_broker(&self.call(&request)?.json()?)
            .map_err(|problem| Error::Unsettled(format!("{log}: {problem}")))
    }

    /// For a namespace that is served. Asking for any earlier version can make a broker delete them all (see `schemas`).
    pub fn latest_log_schema(&self, namespace: &str) -> Result<Option<SchemaVersion>, Error> {
        let path = format!("schemas/{}/{CHANGE_EVENTS}/schema", namespace_path(namespace));
        let request = Request::get(format!("show the schema of {namespace}/{CHANGE_EVENTS}"), path);
        let Some(response) = unless_status(404, self.retrying_for(SHORT_BUDGET).call(&request))? else {
            return Ok(None);
        };
        Ok(match admin::parse(&response.json()?) {
            Ok(Some(Document::Schemas(mut versions))) => versions.pop(),
            _ => None,
        })
    }

    /// The id of each registered bookie, whether or not it runs. Needs a super-user, and 2.8.
    pub fn bookie_ids(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            bookies: Vec<Bookie>,
        }
        #[derive(Deserialize)]
        struct Bookie {
            #[serde(rename = "bookieId")]
            id: String,
        }
        let listed: Listed = self.call(&Request::get("list its bookies", "bookies/all"))?.json()?;
        Ok(listed.bookies.into_iter().map(|bookie| bookie.id).collect())
    }

    /// The address of the store that bookies register in, as the brokers' configuration spells it.
    pub fn bookie_registry(&self) -> Result<Option<String>, Error> {
        let request = Request::get("show its metadata stores", "brokers/internal-configuration");
        let Some(response) = if_told(self.call(&request))? else { return Ok(None) };
        let stores: Value = response.json()?;
        let fields = ["bookkeeperMetadataServiceUri", "metadataStoreUrl", "zookeeperServers"];
        Ok(fields.iter().filter_map(|field| stores[field].as_str()).find(|url| !url.is_empty()).map(str::to_owned))
    }
}
