//! What a cluster's metadata records about a `__change_events`, beside its entries.

use serde::Deserialize;
use serde_json::Value;

use super::address::namespace_path;
use super::admin::log_path;
use super::http::Request;
use super::{Cluster, Error};
use crate::pulsar::names::{CHANGE_EVENTS, LogName, split_partition};

impl Cluster {
    /// The text of each schema that is stored for the namespace's log, oldest first. One try.
    pub fn stored_schemas(&self, namespace: &str) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Versions {
            #[serde(rename = "getSchemaResponses")]
            schemas: Vec<Version>,
        }
        #[derive(Deserialize)]
        struct Version {
            data: String,
        }
        // Asking for a schema loads the namespace, and a broker then creates the log.
        if !self.topics(namespace)?.iter().any(|topic| split_partition(topic).0 == CHANGE_EVENTS) {
            return Ok(Vec::new());
        }
        let path = format!("schemas/{}/{CHANGE_EVENTS}/schemas", namespace_path(namespace));
        let versions: Versions =
            self.call_once(&Request::get(format!("show the schemas of {namespace}"), path))?.json()?;
        Ok(versions.schemas.into_iter().map(|version| version.data).collect())
    }

    /// When the metadata store created the log's managed ledger, in milliseconds since 1970.
    pub fn creation_time(&self, log: &LogName) -> Result<Option<i64>, Error> {
        let request = Request::get(format!("describe {log}"), format!("{}/internal-info", log_path(log)));
        let info: Value = self.call(&request)?.json()?;
        let time = info["creationDate"].as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
        Ok(time.map(jiff::Timestamp::as_millisecond))
    }
}
