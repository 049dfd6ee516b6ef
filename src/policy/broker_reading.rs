//! Predicts whether the brokers of a release can open and decode a log as it is stored.

use std::collections::BTreeMap;

use super::convert::Target;
use super::event::{Action, Event};
use super::field_path;
use super::schema::{Schema, SchemaId, Schemas};
use crate::avro::{self, Plan, SchemaError, Workspace};

/// Why a broker throws on an event, and then stops following the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unreadable {
    /// The release cannot handle this kind of deletion.
    Deletion,
    /// Avro cannot resolve the event against the broker's own schema, with the reason in words.
    Undecodable(String),
}

/// Decodes events as a broker of the target release does.
pub struct BrokerDecoder<'a> {
    target: &'a Target,
    schemas: &'a Schemas,
    plans: BTreeMap<SchemaId, Result<(Workspace, Plan), SchemaError>>,
    decoded: Vec<u8>,
}

impl<'a> BrokerDecoder<'a> {
    /// `schemas` are those that the events name as their writers.
    pub fn new(target: &'a Target, schemas: &'a Schemas) -> Self {
        BrokerDecoder { target, schemas, plans: BTreeMap::new(), decoded: Vec::new() }
    }

    /// Every reason why the broker throws on `event`; none if it reads it.
    pub fn faults(&mut self, event: &Event<'_>) -> impl Iterator<Item = Unreadable> + use<> {
        let release = self.target.release;
        let is_tombstone = event.schema.is_none();
        let handles_deletion = if is_tombstone { release.reads_tombstones() } else { release.deletes_policies() };
        let deletion = (event.action == Action::Delete && !handles_deletion).then_some(Unreadable::Deletion);
        let decoding = event.schema.and_then(|writer| self.decode(writer, event.payload).err());
        deletion.into_iter().chain(decoding.map(Unreadable::Undecodable))
    }

    /// A plan that is compiled without rules fails on just the events that Avro's `ResolvingDecoder` fails on.
    fn decode(&mut self, writer: SchemaId, payload: &[u8]) -> Result<(), String> {
        let compile = || {
            let plan = Plan::compile(&self.schemas[writer].root, &self.target.schema.root, &[])?;
            Ok((plan.workspace(), plan))
        };
        let (workspace, plan) =
            self.plans.entry(writer).or_insert_with(compile).as_mut().map_err(|error| error.to_string())?;
        self.decoded.clear();
        match plan.run(payload, workspace, &mut self.decoded) {
            Ok(_) => Ok(()),
            Err(avro::Error::Missing(path)) => Err(format!("they lack {}", field_path(&path))),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// The namespace's settings that decide whether a new schema is let into its log. The default is Pulsar's.
#[derive(Debug, Clone, Copy, Default)]
pub struct SchemaSettings {
    pub is_always_compatible: bool,
    pub refuses_updates: bool,
}

/// Why the brokers' own reader or writer is not let into the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SchemaRefusal {
    /// The compatibility check fails because of this field of the policies.
    Incompatible(String),
    /// The namespace takes no new schemas.
    UpdatesRefused,
}

/// What `SchemaRegistryServiceImpl` makes of the target's schema, given the texts of the `stored` versions and the
/// `latest` of them. Under the default strategy, FULL, each of the two must be able to read what the other writes.
pub fn schema_refusal<'s>(
    target: &Target,
    latest: &Schema,
    stored: impl IntoIterator<Item = &'s String>,
    settings: SchemaSettings,
) -> Option<SchemaRefusal> {
    let (own, release) = (&*target.schema, target.release);
    if latest.root == own.root {
        return None;
    }
    let is_checked = release.checks_system_schemas() && !settings.is_always_compatible;
    let clash = |reader: &Schema, writer: &Schema| {
        let field = reader.root.unreadable_field(&writer.root).filter(|_| is_checked)?;
        Some(SchemaRefusal::Incompatible(field_path(&field).to_owned()))
    };
    if let Some(reader_refusal) = clash(own, latest) {
        return Some(reader_refusal);
    }
    // A writer whose schema is already stored, under any version, is let in without a check.
    if stored.into_iter().any(|text| Schema::parse(text).is_ok_and(|schema| schema.root == own.root)) {
        return None;
    }
    let is_frozen = release.can_freeze_system_schemas() && settings.refuses_updates;
    clash(latest, own).or(is_frozen.then_some(SchemaRefusal::UpdatesRefused))
}
