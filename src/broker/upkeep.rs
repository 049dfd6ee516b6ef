//! Compacting a log, and deleting a log or its schemas.

use serde_json::Value;
use ureq::http::Method;

use super::address::namespace_path;
use super::admin::{log_path, unless_status};
use super::http::Request;
use super::{Cluster, Error};
use crate::pulsar::Position;
use crate::pulsar::names::{CHANGE_EVENTS, LogName};

/// How the last compaction since the partition was loaded went.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CompactionStatus {
    /// None has run, or the last one succeeded.
    Idle,
    Running,
    /// With the broker's own words.
    Failed(String),
}

impl Cluster {
    pub fn compaction_status(&self, log: &LogName) -> Result<CompactionStatus, Error> {
        self.retry_policy.retry(|| self.compaction_status_once(log))
    }

    fn compaction_status_once(&self, log: &LogName) -> Result<CompactionStatus, Error> {
        let request = Request::get(format!("follow the compaction of {log}"), format!("{}/compaction", log_path(log)));
        let status: Value = self.call_once(&request)?.json()?;
        Ok(match status["status"].as_str() {
            Some("RUNNING") => CompactionStatus::Running,
            Some("ERROR") => {
                CompactionStatus::Failed(self.credentials.scrub(status["lastError"].as_str().unwrap_or_default()))
            }
            _ => CompactionStatus::Idle,
        })
    }

    /// Compacts until the compacted ledger stands for everything up to `position`. One run can report success short of that.
    pub fn compact_through(&self, log: &LogName, position: Position) -> Result<(), Error> {
        let start =
            Request::change(format!("compact {log}"), Method::PUT, format!("{}/compaction", log_path(log)), None);
        // A compaction shows no progress while it runs, and a large log takes minutes.
        self.retrying_for(self.retry_policy.budget * 5).retry_policy.retry(|| {
            let status = self.compaction_status_once(log)?;
            if status != CompactionStatus::Running {
                if self.extent_once(log)?.horizon >= position {
                    return Ok(());
                }
                unless_status(409, self.call_once(&start))?;
            }
            let reason = match status {
                CompactionStatus::Failed(reason) => reason,
                CompactionStatus::Running => "it is still running".to_owned(),
                CompactionStatus::Idle => "it ended short of that".to_owned(),
            };
            Err(Error::Unsettled(format!("the compaction of {log} did not reach {position}: {reason}")))
        })
    }

    /// Deletes a plain log or one partition, with all its entries, although brokers are reading it.
    pub fn delete_log(&self, log: &LogName) -> Result<(), Error> {
        self.delete(format!("delete {log}"), format!("{}?force=true", log_path(log)))
    }

    /// Deletes the namespace's log with all its partitions, and their metadata.
    pub fn delete_whole_log(&self, namespace: &str) -> Result<(), Error> {
        let log = LogName { namespace: namespace.into(), partition: None };
        if self.topics_of_kind(namespace, "/partitioned")?.contains(CHANGE_EVENTS) {
            self.delete(format!("delete {log}"), format!("{}/partitions?force=true", log_path(&log)))?;
        }
        let existing = self.existing_logs(namespace)?;
        existing.partitions.iter().chain(&existing.strays).try_for_each(|log| self.delete_log(log))
    }

    /// Deletes every version of the log's schema, so that versions are counted from 0 again.
    pub fn delete_schemas(&self, namespace: &str) -> Result<(), Error> {
        let path = format!("schemas/{}/{CHANGE_EVENTS}/schema?force=true", namespace_path(namespace));
        self.delete(format!("delete the schemas of the log of {namespace}"), path)
    }

    fn delete(&self, action: String, path: String) -> Result<(), Error> {
        unless_status(404, self.call(&Request::change(action, Method::DELETE, path, None))).map(drop)
    }

    /// Creates the partitions of the log that are declared and do not exist.
    pub fn create_missing_partitions(&self, namespace: &str) -> Result<(), Error> {
        let log = LogName { namespace: namespace.into(), partition: None };
        let path = format!("{}/createMissedPartitions", log_path(&log));
        self.call(&Request::change(format!("create the partitions of {log}"), Method::POST, path, None)).map(drop)
    }
}
