//! Finds the schema that a ledger's events were written with: the stored one, or else the one that fits them.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::Dataset;
use super::namespace::{Body, LoadedNamespace, Page};
use crate::avro::{json, wire};
use crate::changelog::{Assessment, Doubt, Log, WriterSchemas, doubt};
use crate::policy::release::TABLE;
use crate::policy::schema::{Schema, SchemaId};
use crate::pulsar::entry::Entry;
use crate::pulsar::{SchemaText, names};

/// The schema that some events were written with, and the doubt to report if it had to be guessed.
#[derive(Clone)]
pub struct SchemaChoice {
    /// The error says why there is none.
    pub schema: Result<SchemaId, String>,
    pub doubt: Option<Doubt>,
}

/// Whether `name` is the topic with this domain, tenant, namespace and local name.
#[inline(always)]
pub fn spells(name: &[u8], [domain, tenant, namespace, local]: [&[u8]; 4]) -> bool {
    let path = match (domain, name) {
        (b"persistent", _) => name.strip_prefix(b"persistent://"),
        (b"non-persistent", _) => name.strip_prefix(b"non-persistent://"),
        _ => None,
    };
    let rest = || path?.strip_prefix(tenant)?.strip_prefix(b"/")?.strip_prefix(namespace)?.strip_prefix(b"/");
    !local.is_empty() && rest() == Some(local)
}

pub(super) fn writer(
    dataset: &Dataset,
    namespace: &LoadedNamespace,
    page: Page<'_>,
    version: Option<i64>,
) -> SchemaChoice {
    let none = BTreeSet::new();
    let (stored, hash, unnumbered) = match (&namespace.body, version) {
        (Body::Log(log), _) => {
            let WriterSchemas { by_version, hashes, unnumbered } = &log.schemas;
            (
                version.and_then(|version| by_version.get(&version)).map(|text| &**text),
                version.and_then(|version| hashes.get(&version)),
                unnumbered,
            )
        }
        (Body::LiveRead(live_read), Some(version)) => {
            (live_read.schemas.get(&version).map(String::as_str), None, &none)
        }
        _ => (None, None, &none),
    };
    let name = doubt::schema_name(version);
    let by_hash =
        || hash.and_then(|hash| TABLE.iter().map(|row| row.text).find(|text| SchemaText::from(*text).sha256() == hash));
    let pages = LazyCell::new(|| match page {
        Page::Ledger(segment, _) => dataset.pages_of(std::slice::from_ref(segment)),
        _ => dataset.pages(namespace).concat(),
    });
    let fitting = |candidates: Vec<SchemaId>| narrow(dataset, &pages, version, candidates);
    if let Some(text) = stored.or_else(by_hash) {
        let schema = dataset.schemas.add_text(text).map_err(|error| format!("{name} cannot be used: {error}"));
        // A dead ledger may be of a deleted log, whose versions the present log has given to other schemas.
        let is_dead = |log: &Log| {
            let Page::Ledger(segment, _) = page else { return false };
            let index = log.dead.binary_search_by_key(&segment.ledger, |dead| dead.segment.ledger);
            index.is_ok_and(|index| std::ptr::eq(segment, &log.dead[index].segment))
        };
        if !namespace.log().is_some_and(is_dead) || schema.as_ref().is_ok_and(|id| fitting(vec![*id]).is_some()) {
            return SchemaChoice { schema, doubt: None };
        }
    }

    let supplied = unnumbered.iter().filter_map(|text| dataset.schemas.add_text(text).ok()).collect();
    let built_in = || TABLE.iter().filter_map(|row| dataset.schemas.add(Schema::built_in(row)).ok()).collect();
    let from_inputs = fitting(Vec::from_iter(dataset.given_schema)).or_else(|| fitting(supplied));
    let was_guessed = from_inputs.is_none();
    let settle = "Add the topic's schemas JSON, or pass --schema FILE";
    match from_inputs.or_else(|| fitting(built_in())) {
        Some(Ok(id)) => {
            let doubt = Doubt::GuessedSchema { version, releases: dataset.schemas[id].label() };
            SchemaChoice { schema: Ok(id), doubt: was_guessed.then_some(doubt) }
        }
        Some(Err(ids)) => {
            let [first, second] = ids.map(|id| dataset.schemas[id].label());
            let reason = format!(
                "the inputs lack {name}, and its events mean one thing to {first} and another to {second}. {settle}"
            );
            SchemaChoice { schema: Err(reason), doubt: None }
        }
        None => SchemaChoice {
            schema: Err(format!("the inputs lack {name}, and no known schema fits its events. {settle}")),
            doubt: None,
        },
    }
}

/// Keeps the candidate schemas that decode every event of `version` exactly. If those agree on what each event means,
/// gives the first of them, and otherwise two that disagree. `None` if no candidate is left.
fn narrow(
    dataset: &Dataset,
    pages: &[Page<'_>],
    version: Option<i64>,
    mut candidates: Vec<SchemaId>,
) -> Option<Result<SchemaId, [SchemaId; 2]>> {
    let for_each_event = |visit: &mut dyn FnMut(&[u8], &[u8])| {
        for page in pages {
            dataset.for_each_entry(*page, &mut Assessment::default(), |_, bytes| {
                let plain = std::cell::OnceCell::<Vec<u8>>::new();
                let Some(entry) = Entry::parse(bytes).ok().filter(|entry| entry.metadata.schema_version == version)
                else {
                    return;
                };
                // An entry that cannot be opened rules out no schema. It is reported when the log is read.
                let _ = entry.for_each_message(
                    |bytes| &plain.get_or_init(|| bytes)[..],
                    |message| {
                        if !message.payload.is_empty() {
                            visit(message.key.unwrap_or_default(), message.payload);
                        }
                    },
                );
            });
        }
    };
    if candidates.is_empty() {
        return None;
    }
    for_each_event(&mut |key, payload| {
        let (topic, _) = names::split_key(key);
        candidates.retain(|id| {
            let schema = &dataset.schemas[*id];
            wire::validate(&schema.root, payload).is_ok()
                && schema.head(payload).is_ok_and(|head| head.topic.is_none_or(|parts| spells(topic, parts)))
        });
    });
    let (&first, others) = candidates.split_first()?;
    let mut dissenter = None;
    if !others.is_empty() {
        for_each_event(&mut |_, payload| {
            let meaning = |id: SchemaId| {
                let schema = &dataset.schemas[id];
                let action = json::decode(&schema.root, payload).map(|mut event| event["actionType"].take());
                (action, schema.head(payload).map(|head| head.global), schema.canonical_policies(payload))
            };
            dissenter = dissenter.or_else(|| {
                let expected = meaning(first);
                others.iter().copied().find(|other| meaning(*other) != expected)
            });
        });
    }
    Some(dissenter.map_or(Ok(first), |other| Err([first, other])))
}
