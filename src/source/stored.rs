//! The policies that brokers keep in no log, from ZooKeeper's nodes or from the admin API, as events.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::namespace::{Body, LoadedNamespace, Records, RecordsBuilder};
use super::{Backend, Dataset, Inputs};
use crate::changelog::policy_nodes::{self, NamespaceNodes, Standing};
use crate::changelog::{ApiRead, Assessment, Doubt, Gap, GapKind};
use crate::policy::schema::{Schema, SchemaId};
use crate::pulsar::names::Topic;

pub struct StoredPolicies {
    pub records: Vec<Records>,
    pub backend: Backend,
    /// What they were made from, unless that is in the metadata.
    pub api_read: Option<ApiRead>,
}

/// A topic, whether the set is its global one, and the policies as a JSON object.
type JsonSet<'a> = (&'a str, bool, &'a str);

/// The error names a field, and never its value.
fn encode(schema: &Schema, (topic, global, json): JsonSet<'_>) -> Result<Vec<u8>, String> {
    let parts = Topic::parse(topic).ok_or("that is not a topic's name")?.parts();
    let mut policies: Map<String, Value> = serde_json::from_str(json).or(Err("they are no JSON object"))?;
    policies.insert("isGlobal".into(), global.into());
    let mut payload = Vec::new();
    let encoded = schema.encode_update(parts, policies.into(), &mut payload);
    encoded
        .map(|()| payload)
        .map_err(|mismatch| format!("{mismatch}. For a vendor's or a later build, give its --schema"))
}

impl Dataset {
    /// The newest release has the fields of all that can keep policies outside a log.
    pub(super) fn schema_of_stored_policies(&self) -> Arc<Schema> {
        self.given_schema.map_or_else(Schema::newest, |id| self.schemas[id].clone())
    }

    /// A set that does not fit `schema` is a gap.
    fn records_of(&self, schema: &Arc<Schema>, sets: &[JsonSet<'_>], assessment: &mut Assessment) -> Vec<Records> {
        let id: Result<SchemaId, _> = self.schemas.add(schema.clone()).map_err(|problem| problem.to_string());
        let encoded: Vec<_> =
            sets.par_iter().map(|set| Ok::<_, String>((id.clone()?, encode(schema, *set)?))).collect();
        let mut records = RecordsBuilder::default();
        for (&(topic, global, _), encoded) in sets.iter().zip(encoded) {
            match encoded {
                Ok((schema, payload)) => records.push(schema, (topic, global), &payload),
                Err(problem) => assessment
                    .gaps
                    .push(Gap::new(GapKind::Undecodable, format!("the policies of {topic} cannot be read: {problem}"))),
            }
        }
        records.finish()
    }

    /// `source` is for messages.
    pub fn of_api_read(&self, read: ApiRead, schema: &Arc<Schema>, source: &str) -> LoadedNamespace {
        let (doubt, backend) = match read.unknown_service.clone() {
            Some(class) => (Doubt::UnknownService(class), Backend::Other),
            None => (Doubt::ReadThroughAdminApi, Backend::MetadataStore),
        };
        let gaps = read.gaps.iter().map(|reason| Gap::new(GapKind::Missing, reason)).collect();
        let mut assessment = Assessment { gaps, doubts: vec![doubt], ..Assessment::default() };
        let sets: Vec<_> = read.sets.iter().map(|(topic, global, json)| (&topic[..], *global, &json[..])).collect();
        let (records, name) = (self.records_of(schema, &sets, &mut assessment), read.namespace.clone());
        let body = Body::Stored(StoredPolicies { records, backend, api_read: Some(read) }.into());
        LoadedNamespace::new(name, source.to_owned(), assessment, body)
    }

    fn of_nodes(&self, nodes: &NamespaceNodes<'_>, mut assessment: Assessment) -> LoadedNamespace {
        assessment.doubts.extend(nodes.doubts.iter().cloned());
        let records =
            self.records_of(&self.schema_of_stored_policies(), &Vec::from_iter(nodes.sets()), &mut assessment);
        let body = Body::Stored(StoredPolicies { records, backend: Backend::MetadataStore, api_read: None }.into());
        LoadedNamespace::new(nodes.namespace.to_owned(), "the metadata store".to_owned(), assessment, body)
    }

    /// Call it once the logs are resolved. Brokers go by a namespace's log if it has one, and else by its nodes.
    pub(super) fn load_policy_nodes(&mut self, inputs: &Inputs) {
        let all = policy_nodes::find(&self.metadata, &self.store.evidence);
        if all.is_empty() {
            return;
        }
        let (logs, mut loaded): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.namespaces).into_iter().partition(|namespace| namespace.log().is_some());
        let mut logs: BTreeMap<_, _> = logs.into_iter().map(|log| (log.name.clone(), log)).collect();
        let mut notes = Vec::new();
        for nodes in all.iter().filter(|nodes| self.selects(inputs, nodes.namespace)) {
            let (name, sets, mut log) = (nodes.namespace, nodes.sets().count(), logs.remove(nodes.namespace));
            let segments =
                || log.iter().filter_map(LoadedNamespace::log).flat_map(|log| log.partitions.iter().flatten());
            let hides_all = sets > 0 && segments().all(|segment| segment.entries.is_empty());
            let is_read = match nodes.standing {
                Standing::InForce => sets > 0 || inputs.as_of.is_some() || !nodes.doubts.is_empty(),
                Standing::BehindLog { .. } => hides_all && inputs.recover_lost,
                Standing::NamespaceDeleted => false,
            };
            match (nodes.standing, &mut log) {
                // Whatever is in doubt about a log could mean that there is one after all.
                _ if is_read => log = Some(self.of_nodes(nodes, log.map(|log| log.assessment).unwrap_or_default())),
                (Standing::BehindLog { .. }, Some(log)) if hides_all => {
                    log.assessment.doubts.push(Doubt::PolicyNodesBehindEmptyLog { sets })
                }
                (Standing::BehindLog { were_written_since: true }, Some(log)) => {
                    log.assessment.doubts.push(Doubt::PolicyNodesWrittenBehindLog)
                }
                _ if sets == 0 => {}
                (Standing::NamespaceDeleted, _) => {
                    notes.push(format!("{sets} policy sets in the metadata store are left out: {name} was deleted"))
                }
                _ => notes.push(format!("{sets} policy sets in the metadata store are left out: {name} has a log")),
            }
            loaded.extend(log);
        }
        // Nothing lists the namespaces whose nodes have been deleted since, or that have only global ones.
        let lacks_global =
            all.iter().any(|nodes| nodes.doubts.contains(&Doubt::PolicyNodesMissing { are_global: true }));
        self.covers_cluster &= inputs.as_of.is_none() && !lacks_global;
        self.mentioned_namespaces.extend(all.iter().map(|nodes| nodes.namespace.to_owned()));
        self.notes.append(&mut notes);
        self.namespaces = loaded.into_iter().chain(logs.into_values()).collect();
    }
}
