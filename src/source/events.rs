//! Reads the messages of a page's entries as far as their topic, scope and action.

use std::cell::OnceCell;

use super::{Dataset, LoadedNamespace, Page, infer};
use crate::avro::wire;
use crate::bytes::Reader;
use crate::changelog::{Assessment, Gap};
use crate::policy::event::{Action, Event, Origin};
use crate::policy::schema::{Head, Schema, SchemaId};
use crate::pulsar::entry::{Entry, Message};
use crate::pulsar::{Position, compression, names};

/// An event as it is read. One from a compressed entry is gone when its visitor returns, so that memory need not follow
/// the number of events.
#[derive(Clone, Copy)]
pub struct Seen<'a, 'e> {
    pub event: Event<'e>,
    /// Its topic and payload, unless they were decompressed.
    in_input: Option<(&'a [u8], &'a [u8])>,
}

impl<'a> Seen<'a, 'a> {
    #[inline(always)]
    pub(super) fn in_input(event: Event<'a>) -> Self {
        Seen { event, in_input: Some((event.topic, event.payload)) }
    }
}

impl<'a> Seen<'a, '_> {
    /// The event, if it lasts without being copied.
    #[inline(always)]
    pub fn lasting(self) -> Option<Event<'a>> {
        self.in_input.map(|(topic, payload)| self.event.with_bytes(topic, payload))
    }

    /// The event, for as long as the dataset lives.
    pub fn keep(self, dataset: &'a Dataset) -> Event<'a> {
        self.lasting().unwrap_or_else(|| {
            let Event { topic, payload, .. } = self.event;
            let (topic, payload) = dataset.keep([topic, payload].concat()).split_at(topic.len());
            self.event.with_bytes(topic, payload)
        })
    }
}

pub(super) struct EventReader<'a> {
    dataset: &'a Dataset,
    namespace: &'a LoadedNamespace,
    page: Page<'a>,
    /// The tenant and the namespace's local name.
    own: [&'a str; 2],
    last_writer: Option<(Option<i64>, SchemaId, &'a Schema)>,
    prefix: Option<EventPrefix<'a>>,
    pub assessment: Assessment,
}

/// An event's key and payload up to its topic's local name, and what they were found to mean. In the schemas before
/// 2.8 only the policies follow that name. So the next event nearly always starts with the same bytes, and needs no
/// parsing. Without this, a final state takes 16% more CPU time.
struct EventPrefix<'a> {
    version: Option<i64>,
    key: &'a [u8],
    payload: &'a [u8],
    schema: SchemaId,
    action: Action,
}

impl<'a> EventPrefix<'a> {
    /// Whether a message starts with this prefix, names one topic in its key and its payload, and has policies.
    #[inline(always)]
    fn fits(&self, version: Option<i64>, key: &[u8], payload: &[u8]) -> bool {
        let (Some(local), Some(rest)) = (key.strip_prefix(self.key), payload.strip_prefix(self.payload)) else {
            return false;
        };
        let mut rest = Reader(rest);
        let is_named = !local.is_empty() && wire::bytes(&mut rest) == Ok(local);
        is_named && rest.u8() == Some(wire::PRESENT) && version == self.version
    }
}

impl<'a> EventReader<'a> {
    pub fn new(dataset: &'a Dataset, namespace: &'a LoadedNamespace, page: Page<'a>) -> Self {
        let own = names::split_namespace(&namespace.name).unwrap_or_default().into();
        EventReader {
            dataset,
            namespace,
            page,
            own,
            last_writer: None,
            prefix: None,
            assessment: Assessment::default(),
        }
    }

    #[inline(always)]
    pub fn read_entry(&mut self, position: Position, bytes: &'a [u8], visit: &mut impl FnMut(Seen<'a, '_>)) {
        match Entry::parse(bytes) {
            Ok(entry) if entry.metadata.compression != compression::NONE => {
                self.read_compressed(position, bytes, visit)
            }
            Ok(entry) => self.read_messages(
                position,
                &entry,
                |_| &[],
                #[inline(always)]
                |event| visit(Seen::in_input(event)),
            ),
            Err(error) => self.undecodable(position, None, error.to_string()),
        }
    }

    /// The entry's events last only as long as its decompressed payload, and so does the reader that they go through.
    #[cold]
    fn read_compressed(&mut self, position: Position, bytes: &[u8], visit: &mut dyn FnMut(Seen<'a, '_>)) {
        let Ok(entry) = Entry::parse(bytes) else { return };
        let (plain, assessment) = (OnceCell::new(), std::mem::take(&mut self.assessment));
        let mut brief = EventReader { prefix: None, assessment, ..*self };
        brief.read_messages(
            position,
            &entry,
            |bytes| plain.get_or_init(|| bytes),
            |event| visit(Seen { event, in_input: None }),
        );
        self.last_writer = brief.last_writer.map(|(version, id, _)| (version, id, &*self.dataset.schemas[id]));
        self.assessment = brief.assessment;
    }

    /// `keep` lends a decompressed payload back.
    #[inline(always)]
    fn read_messages(
        &mut self,
        position: Position,
        entry: &Entry<'a>,
        keep: impl FnOnce(Vec<u8>) -> &'a [u8],
        mut visit: impl FnMut(Event<'a>),
    ) {
        let metadata = &entry.metadata;
        let opened = entry.for_each_message(
            keep,
            #[inline(always)]
            |Message { key, payload, batch_index }| {
                let Position { ledger, entry } = position;
                let origin = Origin { ledger, entry, batch_index, publish_time: metadata.publish_time as i64 };
                let (version, topic) = (metadata.schema_version, key.unwrap_or_default());
                match self.prefix {
                    Some(ref prefix @ EventPrefix { schema, action, .. }) if prefix.fits(version, topic, payload) => {
                        visit(Event { topic, payload, origin, schema: Some(schema), action, global: false });
                    }
                    _ => match self.event(topic, payload, origin, version, metadata.replicate_to_count) {
                        Ok(event) => visit(event),
                        Err(_) if key.and_then(names::Topic::from_key).is_none() => self.foreign(position),
                        Err(reason) => self.undecodable(position, key, reason),
                    },
                }
            },
        );
        if let Err(error) = opened {
            let key = metadata.key.filter(|_| metadata.batch_size.is_none_or(|size| size == 1));
            self.undecodable(position, key, error.to_string());
        }
    }

    /// Reads a message that fits no [`EventPrefix`]. `version` is its schema's version, and `clusters` the length of
    /// its `replicate_to` list.
    fn event(
        &mut self,
        key: &'a [u8],
        payload: &'a [u8],
        origin: Origin,
        version: Option<i64>,
        clusters: u32,
    ) -> Result<Event<'a>, String> {
        let (topic, global) = names::split_key(key);
        let mut event = Event { topic, payload, origin, schema: None, action: Action::Delete, global };
        if payload.is_empty() {
            // Without `__G__` keys, a tombstone that goes to other clusters deletes the global policy. Brokers decide
            // that in `SystemTopicBasedTopicPoliciesService.hasReplicateTo`.
            event.global |= clusters > 1;
            let topic = str::from_utf8(event.topic).ok().and_then(names::Topic::parse);
            let is_own = topic.is_some_and(|topic| topic.namespace == self.namespace.name);
            return Ok(if is_own { event } else { Event { action: Action::Ignored, ..event } });
        }

        let (id, schema) = match self.last_writer {
            Some((last, id, schema)) if last == version => (id, schema),
            _ => self.find_writer(version)?,
        };
        let Head { action, global: has_flag, topic: parts, before_name } =
            schema.head(payload).map_err(|error| error.to_string())?;
        event = Event { schema: Some(id), action, global: has_flag || (global && action == Action::Delete), ..event };
        // `SystemTopicBasedTopicPoliciesService` takes the topic from the payload. The key nearly always spells the
        // same name, and borrowing the key spares joining the payload's four parts.
        match parts {
            _ if action == Action::Ignored => {}
            Some([_, tenant, namespace, _]) if [tenant, namespace] != self.own.map(str::as_bytes) => {
                return Err(format!("it is about a topic outside {}", self.namespace.name));
            }
            Some(parts @ [.., local]) if infer::spells(topic, parts) => {
                let key = &topic[..topic.len() - local.len()];
                let prefix = |payload| EventPrefix { version, key, payload, schema: id, action };
                self.prefix = before_name.map(prefix);
            }
            Some([domain @ (b"persistent" | b"non-persistent"), tenant, namespace, local @ [_, ..]]) => {
                event.topic = self.dataset.keep([domain, b"://", tenant, b"/", namespace, b"/", local].concat());
            }
            _ => return Err("it names no topic".to_owned()),
        }
        Ok(event)
    }

    #[cold]
    fn find_writer(&mut self, version: Option<i64>) -> Result<(SchemaId, &'a Schema), String> {
        let writer = self.namespace.writer(self.dataset, self.page, version);
        let id = writer.schema?;
        self.assessment.doubts.extend(writer.doubt);
        self.last_writer = Some((version, id, &self.dataset.schemas[id]));
        Ok((id, &self.dataset.schemas[id]))
    }

    /// A message that is no event, and whose key is no topic's, holds no policy and hides none.
    #[cold]
    fn foreign(&mut self, position: Position) {
        let note = format!(
            "ledger {} has a message that is no policy event, at which brokers stop. `ledgerlift repair` removes it",
            position.ledger
        );
        if self.assessment.notes.last() != Some(&note) {
            self.assessment.notes.push(note);
        }
    }

    #[cold]
    fn undecodable(&mut self, position: Position, key: Option<&[u8]>, reason: String) {
        self.assessment.gaps.push(Gap::undecodable(position.ledger, position.entry, key, &reason));
    }
}
