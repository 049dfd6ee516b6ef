//! The calls of the admin API that ledgerlift makes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::address::{namespace_path, segment, subscription_segment};
use super::error::TIMED_OUT;
use super::http::Request;
use super::{Cluster, Error};
use crate::limits;
use crate::pulsar::names::{CHANGE_EVENTS, LogName, Topic, split_partition};

/// A broker's answer about one policy of one topic.
#[derive(Debug, Clone, PartialEq)]
pub enum Served {
    /// Null if the policy is not set.
    Value(Value),
    NoSuchTopic,
    /// Topic policies are off, or do not apply to this kind of topic.
    Disabled,
    /// This cannot be asked of this topic, as of a partition, or of a name that is too long for a URL.
    NotOffered,
    /// The broker's policy cache is not loaded, with its words for that.
    NotReady(String),
}

/// The topics that a namespace has under the name `__change_events`.
pub(super) struct ExistingLogs {
    /// Those that brokers read.
    pub partitions: Vec<LogName>,
    /// How many partitions are declared.
    pub width: usize,
    /// Those that the partition metadata leaves out, and that brokers therefore ignore.
    pub strays: Vec<LogName>,
}

pub(super) fn log_path(log: &LogName) -> String {
    format!("persistent/{}/{}", namespace_path(&log.namespace), log.local())
}

/// Treats that status as an answer.
pub(super) fn unless_status<T>(status: u16, result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if error.has_status(status) { Ok(None) } else { Err(error) })
}

/// For a log that a broker is about to create, or to load again.
pub(super) fn not_there(log: &LogName) -> Error {
    Error::Unsettled(format!("no broker has {log} loaded; see the brokers' logs"))
}

impl Cluster {
    /// Whether `error` would strike every namespace alike, so that going on with the others is of no use.
    pub fn is_cluster_wide(&self, error: &Error) -> bool {
        match error {
            Error::Unreachable { .. } => self.retrying_for(Duration::ZERO).fetch_version().is_err(),
            Error::Denied { .. } | Error::Status { .. } | Error::Broker { .. } => false,
            Error::Protocol { .. } | Error::TooLarge { .. } | Error::Unsettled(_) => false,
            _ => true,
        }
    }

    /// The answering broker's settings. Needs a super-user.
    pub fn configuration(&self) -> Result<BTreeMap<String, Value>, Error> {
        self.call(&Request::get("show its configuration", "brokers/configuration/runtime"))?.json()
    }

    /// This cluster's name. Where several are known, only a super-user is told which this is.
    pub fn name(&self) -> Result<String, Error> {
        let configured = self.configuration().and_then(|settings| match settings.get("clusterName") {
            Some(Value::String(name)) => Ok(name.clone()),
            _ => Err(Error::Protocol { url: self.url(), what: "a configuration without clusterName".into() }),
        });
        configured.or_else(|error| {
            if !error.is_denial() {
                return Err(error);
            }
            let mut known: Vec<String> = self.call(&Request::get("list its clusters", "clusters"))?.json()?;
            known.retain(|name| name != "global");
            known.pop().filter(|_| known.is_empty()).ok_or(error)
        })
    }

    /// Every `tenant/namespace`. Needs a super-user.
    pub fn namespaces(&self) -> Result<Vec<String>, Error> {
        let listing = Request::get("list its tenants (--namespace avoids that)", "tenants");
        let mut namespaces = Vec::new();
        for tenant in self.call(&listing)?.json::<Vec<String>>()? {
            let request =
                Request::get(format!("list the namespaces of {tenant}"), format!("namespaces/{}", segment(&tenant)));
            // The tenant may have been deleted since it was listed.
            if let Some(response) = unless_status(404, self.call(&request))? {
                namespaces.extend(response.json::<Vec<String>>()?);
            }
        }
        namespaces.sort();
        Ok(namespaces)
    }

    /// The namespace's own policies, or `None` if it does not exist. Needs a tenant admin.
    pub fn namespace_policies(&self, namespace: &str) -> Result<Option<Value>, Error> {
        let request = Request::get(format!("show {namespace}"), format!("namespaces/{}", namespace_path(namespace)));
        unless_status(404, self.call(&request))?.map(|response| response.json()).transpose()
    }

    /// The local names of the namespace's persistent topics: plain, partitioned, and partitions. Loads nothing.
    pub fn topics(&self, namespace: &str) -> Result<BTreeSet<String>, Error> {
        let mut topics = self.topics_of_kind(namespace, "")?;
        topics.append(&mut self.topics_of_kind(namespace, "/partitioned")?);
        Ok(topics)
    }

    pub(super) fn topics_of_kind(&self, namespace: &str, kind: &str) -> Result<BTreeSet<String>, Error> {
        let path = format!("persistent/{}{kind}?includeSystemTopic=true", namespace_path(namespace));
        let names: Vec<String> = self.call(&Request::get(format!("list the topics of {namespace}"), path))?.json()?;
        Ok(names.iter().filter_map(|name| Some(Topic::parse(name)?.local.to_owned())).collect())
    }

    /// Which topics of `__change_events` there are. Where the role may list topics, asking creates none.
    pub(super) fn existing_logs(&self, namespace: &str) -> Result<ExistingLogs, Error> {
        let topics = match self.topics_of_kind(namespace, "") {
            Err(error) if error.is_denial() => {
                let partitions = self.load(namespace)?;
                return Ok(ExistingLogs { width: partitions.len(), partitions, strays: Vec::new() });
            }
            listed => listed?,
        };
        let as_log = |topic: &String| {
            let (parent, partition) = split_partition(topic);
            (parent == CHANGE_EVENTS).then(|| LogName { namespace: namespace.into(), partition })
        };
        let stored: BTreeSet<_> = topics.iter().filter_map(as_log).collect();
        if stored.is_empty() && !self.topics_of_kind(namespace, "/partitioned")?.contains(CHANGE_EVENTS) {
            return Ok(ExistingLogs { partitions: Vec::new(), width: 1, strays: Vec::new() });
        }
        let declared = self.partitions(namespace)?;
        let (partitions, strays) = stored.into_iter().partition(|log| declared.binary_search(log).is_ok());
        Ok(ExistingLogs { partitions, width: declared.len(), strays })
    }

    pub(super) fn partitions(&self, namespace: &str) -> Result<Vec<LogName>, Error> {
        #[derive(Deserialize)]
        struct Partitioned {
            partitions: u32,
        }
        let log = |partition| LogName { namespace: namespace.into(), partition };
        let request = Request::get(format!("describe {}", log(None)), format!("{}/partitions", log_path(&log(None))));
        let response = self.call(&request)?;
        match response.json::<Partitioned>()?.partitions {
            0 => Ok(vec![log(None)]),
            count @ ..=limits::PARTITIONS => Ok((0..count).map(|index| log(Some(index))).collect()),
            _ => Err(response.unexpected("a partition count past the limit")),
        }
    }

    /// Has a broker take the namespace on, waits until it has made `__change_events`, and gives the partitions.
    pub fn load(&self, namespace: &str) -> Result<Vec<LogName>, Error> {
        let parent = LogName { namespace: namespace.into(), partition: None };
        self.retry_policy.retry(|| {
            self.connect_to_owner(&parent)?;
            // Until the broker has made the topic, it cannot be told from one without partitions.
            let logs = unless_status(404, self.partitions(namespace))?.ok_or_else(|| not_there(&parent))?;
            logs.iter().try_for_each(|log| self.extent_once(log).map(drop))?;
            Ok(logs)
        })
    }

    /// Creates a durable subscription at the start of the log, unless it is there.
    pub fn subscribe_at_start(&self, log: &LogName, subscription: &str) -> Result<(), Error> {
        let name = subscription_segment(&self.credentials.subscription_name(subscription));
        let path = format!("{}/subscription/{name}", log_path(log));
        let start = json!({"ledgerId": -1, "entryId": -1, "partitionIndex": -1});
        let request = Request::change(format!("subscribe to {log}"), Method::PUT, path, Some(start));
        unless_status(409, self.call(&request)).map(drop)
    }

    /// Makes the brokers drop the namespace and its policy cache. Its clients reconnect. Needs a super-user.
    pub fn unload(&self, namespace: &str) -> Result<(), Error> {
        let path = format!("namespaces/{}/unload", namespace_path(namespace));
        self.call(&Request::change(format!("unload {namespace}"), Method::PUT, path, None)).map(drop)
    }

    /// One policy as the topic's broker serves it. `route` is the rest of the path, segment by segment.
    pub fn served(&self, topic: Topic<'_>, route: &[&str], global: bool) -> Result<Served, Error> {
        let route = route.iter().map(|part| segment(part)).collect::<Vec<_>>().join("/");
        let (namespace, local) = (namespace_path(topic.namespace), segment(topic.local));
        let query = if global { "?isGlobal=true" } else { "" };
        let path = format!("{}/{namespace}/{local}/{route}{query}", topic.domain);
        let request = Request::get(format!("show the topic policies of {}", topic.namespace), path);
        self.retry_policy.retry(|| match self.call_once(&request) {
            Ok(response) if response.body.trim_ascii().is_empty() => Ok(Served::Value(Value::Null)),
            Ok(response) => response.json().map(Served::Value),
            Err(Error::Status { status: 404, .. }) => Ok(Served::NoSuchTopic),
            Err(Error::Status { status: 405, .. }) => Ok(Served::Disabled),
            Err(error @ Error::Status { status: 400 | 412 | 414, .. }) if !error.may_pass() => Ok(Served::NotOffered),
            // A broken cache can stall the question, while the broker answers others.
            Err(Error::Unreachable { cause, .. })
                if cause == TIMED_OUT && self.retrying_for(Duration::ZERO).fetch_version().is_ok() =>
            {
                Ok(Served::NotReady("the request timed out".into()))
            }
            Err(Error::Status { status: 500, reason, .. }) => Ok(Served::NotReady(reason)),
            Err(error) => Err(error),
        })
    }
}
