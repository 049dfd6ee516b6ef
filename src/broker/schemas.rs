//! The stored versions of a log's schema, as a broker gives them to a reader.
//!
//! Asking for any version but the latest is no mere read: if one version's ledger is lost, the broker deletes them all
//! (`SchemaRegistryServiceImpl.trimDeletedSchemaAndGetList`). So the ledgers are looked at first.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::address::namespace_path;
use super::commands::GetSchema;
use super::commands::command::Body;
use super::connection::Connection;
use super::error::code;
use super::extent::Extent;
use super::http::Request;
use super::{Cluster, Error, StorageFault};
use crate::pulsar::names::{CHANGE_EVENTS, LogName};

/// How many versions before the latest are fetched although no entry may name them. A broker reads them all when a
/// producer connects.
const EARLIER_VERSIONS: i64 = 32;

#[derive(Default)]
pub(super) struct StoredSchemas {
    pub texts: BTreeMap<i64, String>,
    pub faults: Vec<StorageFault>,
    /// `None` if there is none, or it cannot be read.
    pub latest: Option<i64>,
}

impl StoredSchemas {
    pub fn fetch_latest(&mut self, connection: &mut Connection<'_>, name: &LogName) -> Result<(), Error> {
        self.faults.clear();
        self.latest = self.fetch(connection, name, None)?;
        Ok(())
    }

    /// Fetches the `named` versions and the recent ones, unless a ledger has failed. `extent` is that of `name`.
    pub fn fetch_earlier(
        &mut self,
        cluster: &Cluster,
        name: &LogName,
        extent: &Extent,
        named: BTreeSet<i64>,
    ) -> Result<(), Error> {
        // A version may have been stored while the entries were read.
        if named.last().copied() > self.latest && self.faults.is_empty() {
            self.fetch_latest(&mut cluster.connect_to_owner(name)?, name)?;
        }
        let Some(latest) = self.latest else { return Ok(()) };
        let mut versions: Vec<_> = (latest.saturating_sub(EARLIER_VERSIONS).max(0)..latest).chain(named).collect();
        versions.retain(|version| *version < latest && !self.texts.contains_key(version));
        if versions.is_empty() {
            return Ok(());
        }
        self.faults.extend(cluster.lost_schema_ledgers(name, extent, latest)?);
        let mut connection = cluster.connect_to_owner(name)?;
        for version in versions {
            if self.faults.is_empty() && !self.texts.contains_key(&version) {
                self.fetch(&mut connection, name, Some(version))?;
            }
        }
        Ok(())
    }

    /// Fetches that version, or the latest, and gives its number if there is one.
    fn fetch(
        &mut self,
        connection: &mut Connection<'_>,
        name: &LogName,
        version: Option<i64>,
    ) -> Result<Option<i64>, Error> {
        let action = format!("read the schema of {name}");
        let encoded = version.map(|version| version.to_be_bytes().to_vec());
        let ask = |request| Body::GetSchema(GetSchema { request, topic: name.to_string(), version: encoded });
        let Body::SchemaReply(reply) = connection.request(&action, ask)? else {
            return Err(connection.unexpected("the wrong reply to a request for a schema"));
        };
        match reply.code {
            None => {}
            Some(code::NOT_FOUND) => return Ok(None),
            Some(code) => {
                let error = connection.refusal(&action, code, reply.text());
                self.faults.push(error.storage_fault().ok_or(error)?);
                return Ok(None);
            }
        }
        let version = version.or(reply.version().try_into().ok().map(i64::from_be_bytes));
        self.texts.extend(version.zip(reply.schema.map(|schema| String::from_utf8_lossy(&schema.text).into_owned())));
        Ok(version)
    }
}

impl Cluster {
    /// A lost schema ledger fails the stats on 3.0.7. On 4.2.4 they leave it out, and the registry's index has it.
    fn lost_schema_ledgers(&self, name: &LogName, extent: &Extent, latest: i64) -> Result<Vec<StorageFault>, Error> {
        let Some(opened) = &extent.schema_ledgers else { return Ok(Vec::from_iter(extent.unplaced_fault.clone())) };
        if opened.len() as i64 > latest || !self.shows_ledger_metadata() {
            return Ok(Vec::new());
        }
        let path = format!("schemas/{}/{CHANGE_EVENTS}/metadata", namespace_path(&name.namespace));
        let answer = self.call_once(&Request::get(format!("list the schemas of {name}"), path));
        let registry: Value = super::if_told(answer)?.map(|answer| answer.json()).transpose()?.unwrap_or_default();
        let listed = registry["index"].as_array().into_iter().flatten().filter_map(|entry| entry["ledgerId"].as_i64());
        let fault = |ledger| StorageFault { is_lost: true, ledger: Some(ledger), reason: None };
        Ok(listed.filter(|ledger| !opened.contains(ledger)).map(fault).collect())
    }
}
