//! What a cluster's metadata records about a `__change_events`, beside its entries.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::admin::log_path;
use super::http::Request;
use super::schemas::StoredSchemas;
use super::{Cluster, Error};
use crate::pulsar::names::LogName;

impl Cluster {
    /// The text of each recent schema of the namespace's log that can be read, oldest first. One try.
    pub fn stored_schemas(&self, namespace: &str) -> Result<Vec<String>, Error> {
        // Asking for a schema loads the namespace, and a broker then creates the log.
        let existing = self.retrying_for(Duration::ZERO).existing_logs(namespace)?;
        let Some(log) = existing.partitions.first() else { return Ok(Vec::new()) };
        let mut schemas = StoredSchemas::default();
        schemas.fetch_latest(&mut self.connect_to_owner(log)?, log)?;
        if schemas.latest > Some(0) {
            schemas.fetch_earlier(self, log, &self.examined_extent_once(log)?, BTreeSet::new())?;
        }
        Ok(schemas.texts.into_values().collect())
    }

    /// When the metadata store created the log's managed ledger, in milliseconds since 1970.
    pub fn creation_time(&self, log: &LogName) -> Result<Option<i64>, Error> {
        let request = Request::get(format!("describe {log}"), format!("{}/internal-info", log_path(log)));
        let info: Value = self.call(&request)?.json()?;
        let time = info["creationDate"].as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
        Ok(time.map(jiff::Timestamp::as_millisecond))
    }
}
