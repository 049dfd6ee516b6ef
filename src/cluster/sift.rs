//! Sorts the messages that a broker delivered into events and foreign ones, and finds the schema of each event whose
//! stored one is lost or was replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::avro::wire;
use crate::broker::DeliveredPartition;
use crate::bytes::Reader;
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::release::TABLE;
use crate::policy::schema::Schema;
use crate::pulsar::Position;
use crate::pulsar::entry::{self, Entry, Message};
use crate::pulsar::names::{LogName, Topic};
use crate::pulsar::proto::message::Metadata;

/// Events whose schema was inferred are given a version from here up, which no registry reaches.
const INFERRED_VERSIONS: i64 = 1 << 48;

/// A message in the log that is no policy event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Foreign {
    pub log: LogName,
    pub position: Position,
    pub publish_time: u64,
    pub key: Option<Vec<u8>>,
    /// The whole entry, where its messages cannot be told apart.
    pub payload: Vec<u8>,
}

/// What sifting a log showed.
#[derive(Debug, Default)]
pub struct Sifted {
    pub foreign: Vec<Foreign>,
    /// The schema versions that events name.
    pub versions: BTreeSet<i64>,
    /// Those of them that the broker did not give.
    pub absent_versions: BTreeSet<i64>,
    /// How many events fit another schema than the one that a broker would read them with.
    pub misread: usize,
    /// The size of each entry that is past its broker's `maxMessageSize`.
    pub oversized: BTreeMap<Position, usize>,
}

pub struct Sieve<'a> {
    namespace: &'a str,
    /// The brokers' own schema, with which they read an event whose version is not stored.
    own: Option<Arc<Schema>>,
    /// `None` for a version that is no schema of policy events.
    stored: BTreeMap<i64, Option<Schema>>,
    /// The schemas that the sifted entries name, beyond the stored ones.
    pub added: BTreeMap<i64, String>,
    pub findings: Sifted,
}

enum Sort {
    /// An event, a tombstone, or something for the fold to report as a gap.
    Keep,
    /// An event of the schema in that row of the release table.
    Relabel(usize),
    Foreign,
}

fn fits(schema: &Schema, payload: &[u8]) -> bool {
    wire::validate(&schema.root, payload).is_ok() && schema.head(payload).is_ok()
}

impl<'a> Sieve<'a> {
    pub fn new(namespace: &'a str, stored: &BTreeMap<i64, String>, own: Option<Arc<Schema>>) -> Self {
        let stored = stored.iter().map(|(version, text)| (*version, Schema::parse(text).ok())).collect();
        Sieve { namespace, own, stored, added: BTreeMap::new(), findings: Sifted::default() }
    }

    /// Takes the foreign messages out of the partition's entries, and gives each misread event its true schema.
    pub fn sift(&mut self, partition: &mut DeliveredPartition) {
        let (mut reader, mut sifted) = (Reader(&partition.entries), Vec::with_capacity(partition.entries.len()));
        while let Ok((position, bytes)) = entry::unwrap_compacted(&mut reader) {
            self.sift_entry(partition, position, bytes, &mut sifted);
        }
        partition.entries = sifted;
    }

    fn sift_entry(&mut self, partition: &DeliveredPartition, position: Position, bytes: &[u8], sifted: &mut Vec<u8>) {
        let plain = std::cell::OnceCell::<Vec<u8>>::new();
        let Ok(entry) = entry::verify(bytes).and_then(|()| Entry::parse(bytes)) else {
            return entry::wrap_compacted(position, bytes, sifted);
        };
        if partition.largest_message.is_some_and(|limit| entry.payload_size() > limit) {
            self.findings.oversized.insert(position, entry.payload_size());
        }
        let metadata = &entry.metadata;
        let foreign = |key: Option<&[u8]>, payload: &[u8]| Foreign {
            log: partition.name.clone(),
            position,
            publish_time: metadata.publish_time,
            key: key.map(<[u8]>::to_vec),
            payload: payload.to_vec(),
        };
        let mut messages = Vec::new();
        if entry.for_each_message(|bytes| &plain.get_or_init(|| bytes)[..], |message| messages.push(message)).is_err() {
            match self.is_own_topic(metadata.key) {
                true => entry::wrap_compacted(position, bytes, sifted),
                false => self.findings.foreign.push(foreign(metadata.key, bytes)),
            }
            return;
        }
        let sorts: Vec<_> = messages.iter().map(|message| self.sort(message, metadata.schema_version)).collect();
        if sorts.iter().all(|sort| matches!(sort, Sort::Keep)) {
            return entry::wrap_compacted(position, bytes, sifted);
        }
        for (Message { key, payload, .. }, sort) in messages.into_iter().zip(sorts) {
            let version = match sort {
                Sort::Keep => metadata.schema_version,
                Sort::Relabel(row) => {
                    let version = INFERRED_VERSIONS + row as i64;
                    self.added.entry(version).or_insert_with(|| TABLE[row].text.to_owned());
                    self.findings.misread += 1;
                    Some(version)
                }
                Sort::Foreign => {
                    self.findings.foreign.push(foreign(key, payload));
                    continue;
                }
            };
            let alone = Metadata {
                publish_time: metadata.publish_time,
                key: key.map(|key| String::from_utf8_lossy(key).into_owned()),
                // The fold goes by the length of this list alone.
                replicate_to: vec![String::new(); metadata.replicate_to_count.min(2) as usize],
                schema_version: version.map(|version| version.to_be_bytes().to_vec()),
                ..Metadata::default()
            };
            let mut encoded = Vec::new();
            entry::encode(&alone, payload, &mut encoded);
            entry::wrap_compacted(position, &encoded, sifted);
        }
    }

    fn is_own_topic(&self, key: Option<&[u8]>) -> bool {
        key.and_then(Topic::from_key).is_some_and(|topic| topic.namespace == self.namespace)
    }

    fn sort(&mut self, message: &Message<'_>, version: Option<i64>) -> Sort {
        let payload = message.payload;
        if payload.is_empty() {
            return if message.key.is_some() { Sort::Keep } else { Sort::Foreign };
        }
        let fitting = || (0..TABLE.len()).filter(|row| fits(&Schema::built_in(&TABLE[*row]), payload));
        let fits_own = || self.own.as_ref().is_some_and(|own| fits(own, payload));
        let Some(version) = version else {
            return if fits_own() || fitting().next().is_some() { Sort::Keep } else { Sort::Foreign };
        };
        let stored = self.stored.get(&version);
        let is_read_rightly = match stored {
            Some(schema) => schema.as_ref().is_some_and(|schema| fits(schema, payload)),
            None => fits_own(),
        };
        let rows: Vec<_> = if is_read_rightly { Vec::new() } else { fitting().collect() };
        // Under a topic's key and a schema that may be for events, it could be a policy that must not be dropped.
        let may_be_policy = || self.is_own_topic(message.key) && !matches!(stored, Some(None));
        if !is_read_rightly && rows.is_empty() && !may_be_policy() {
            return Sort::Foreign;
        }
        self.findings.versions.insert(version);
        if stored.is_none() && self.findings.absent_versions.insert(version) {
            self.added.extend(self.own.as_ref().map(|own| (version, own.text.clone())));
        }
        let meaning = |row: &usize| Schema::built_in(&TABLE[*row]).policies(payload).map(CanonicalPolicies::of);
        match rows.split_first() {
            Some((first, others)) if others.iter().all(|other| meaning(other) == meaning(first)) => {
                Sort::Relabel(*first)
            }
            _ => Sort::Keep,
        }
    }
}
