//! Events made ready for one cluster, and saved as a replay file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::TargetCluster;
use crate::Error;
use crate::avro::{Rule, RuleAction};
use crate::changelog::Verdict;
use crate::output::Output;
use crate::policy::convert::{Converter, Tally, Target};
use crate::policy::event::{Action, Event, Origin};
use crate::policy::mapping::Mapping;
use crate::policy::schema::{SchemaId, Schemas};
use crate::pulsar::names::Topic;
use crate::replay_file::{Block, Mode, ReplayHeader, SavedFrom, Writer};

const RECORDS_PER_BLOCK: usize = 1024;

/// An UPDATE under the cluster's own schema.
#[derive(Debug, Clone)]
pub struct Update {
    pub topic: String,
    pub global: bool,
    pub payload: Vec<u8>,
    pub origin: Origin,
}

impl Update {
    pub fn subject(&self) -> (&[u8], bool) {
        (self.topic.as_bytes(), self.global)
    }

    /// `schema` names the cluster's schema in the caller's list.
    pub fn as_event(&self, schema: Option<SchemaId>) -> Event<'_> {
        let Update { topic, global, payload, origin } = self;
        Event { topic: topic.as_bytes(), payload, origin: *origin, schema, action: Action::Update, global: *global }
    }

    pub fn policies(&self, target: &Target) -> Result<Value, Error> {
        target.schema.policies(&self.payload).map_err(|error| Error::event(&self.as_event(None), error))
    }

    /// As [`Update::policies`], without the fields that are unset.
    pub fn sparse_policies(&self, target: &Target) -> Result<Value, Error> {
        target.schema.sparse_policies(&self.payload).map_err(|error| Error::event(&self.as_event(None), error))
    }
}

fn unconvertible(topic: &str, problem: impl ToString) -> Error {
    Error::Event { topic: topic.to_owned(), origin: Origin::NOWHERE, problem: problem.to_string().into() }
}

/// How one cluster's brokers write events.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub target: &'a Target,
    /// The cluster's name, where its events carry one.
    pub cluster: Option<&'a str>,
}

impl Encoder<'_> {
    pub fn key(&self, topic: &str, global: bool) -> String {
        [self.target.key_prefix(global), topic].concat()
    }

    /// Each event as these brokers would have written it, and what that took. `schemas` has the events' own.
    pub fn convert<'e>(
        &self,
        schemas: &Schemas,
        events: impl IntoIterator<Item = &'e Event<'e>>,
    ) -> Result<(Vec<Update>, Tally), Error> {
        let mapping = Mapping::default();
        // Brokers confine a local policy's event to their own cluster, and let a global one's replicate.
        let converters = [json!([self.cluster]), json!(null)].map(|clusters| {
            let routing =
                self.cluster.is_some().then(|| Rule { path: "replicateTo".into(), action: RuleAction::Set(clusters) });
            Converter::new(
                schemas,
                self.target,
                &mapping,
                routing.into_iter().chain([Converter::action_rule(true)]).collect(),
            )
        });
        let mut workers = converters.each_ref().map(Converter::worker);
        let mut updates = Vec::new();
        for event in events {
            let (topic, mut payload) = (event.topic_name().into_owned(), Vec::new());
            if event.global && !self.target.has_global_policies() {
                return Err(Error::event(event, "this release has no global policies"));
            }
            let worker = &mut workers[usize::from(event.global)];
            worker.convert(event, None, &mut payload).map_err(|error| Error::event(event, error))?;
            updates.push(Update { topic, global: event.global, payload, origin: event.origin });
        }
        let [local, global] = workers.map(|worker| worker.finish());
        Ok((updates, local.merge(global)))
    }

    /// Updates that leave these topics and scopes without policies. Unlike a tombstone, every release reads them.
    pub fn empty_updates<'s>(
        &self,
        subjects: impl IntoIterator<Item = (&'s [u8], bool)>,
    ) -> Result<Vec<Update>, Error> {
        let schemas = Schemas::default();
        let schema = schemas.add(self.target.schema.clone()).ok();
        let encode = |(name, global): (&'s [u8], bool)| {
            let text = String::from_utf8_lossy(name);
            let topic = Topic::parse(&text).ok_or_else(|| unconvertible(&text, "it is not a topic's name"))?;
            let (policies, mut payload) = (if global { json!({"isGlobal": true}) } else { json!({}) }, Vec::new());
            let encoded = self.target.schema.encode_update(topic.parts(), policies, &mut payload);
            encoded.map_err(|error| unconvertible(&text, error))?;
            Ok(Update { topic: text.into_owned(), global, payload, origin: Origin::NOWHERE })
        };
        let bare = subjects.into_iter().map(encode).collect::<Result<Vec<_>, Error>>()?;
        // Converting fills in the collections that must not be null.
        let events: Vec<_> = bare.iter().map(|update| update.as_event(schema)).collect();
        Ok(self.convert(&schemas, &events)?.0)
    }

    /// Writes a replay file. `namespaces` are in order of their names.
    pub fn write(&self, file: &File, saved: SavedFrom, namespaces: &[(&str, Verdict, Vec<&Update>)]) -> io::Result<()> {
        let verdicts = namespaces.iter().map(|(name, verdict, _)| (name.to_string(), *verdict)).collect();
        let header = ReplayHeader { target: self.target.clone(), mode: Mode::State, verdicts, saved_from: Some(saved) };
        let schema = Schemas::default().add(self.target.schema.clone()).ok();
        let mut writer = Writer::new(file, &header)?;
        for (_, _, updates) in namespaces {
            let mut updates = updates.clone();
            updates.sort_by_cached_key(|update| (self.key(&update.topic, update.global), update.global));
            for chunk in updates.chunks(RECORDS_PER_BLOCK) {
                let mut block = Block::default();
                for update in chunk {
                    let prefix = self.target.key_prefix(update.global);
                    block.push(prefix, &update.as_event(schema), |out| out.write_all(&update.payload))?;
                }
                writer.append(&block)?;
            }
        }
        writer.finish().map(drop)
    }
}

/// The [`Encoder`] of a cluster that a job is connected to.
impl TargetCluster {
    pub fn encoder(&self) -> Encoder<'_> {
        Encoder { target: &self.target, cluster: self.name.as_deref() }
    }

    pub fn key(&self, topic: &str, global: bool) -> String {
        self.encoder().key(topic, global)
    }

    pub fn convert<'e>(
        &self,
        schemas: &Schemas,
        events: impl IntoIterator<Item = &'e Event<'e>>,
    ) -> Result<(Vec<Update>, Tally), Error> {
        self.encoder().convert(schemas, events)
    }

    pub fn empty_updates<'s>(
        &self,
        subjects: impl IntoIterator<Item = (&'s [u8], bool)>,
    ) -> Result<Vec<Update>, Error> {
        self.encoder().empty_updates(subjects)
    }

    /// Writes a replay file that must not exist yet.
    pub fn save(&self, path: &Path, namespaces: &[(&str, Verdict, Vec<&Update>)]) -> Result<(), Error> {
        let write = || {
            let output = Output::create(path, false)?;
            self.encoder().write(&output.file, self.saved_from(), namespaces)?;
            output.commit()
        };
        write().map_err(|source| Error::write(path, source))
    }
}
