//! Reads back what `cat` prints.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::content::Content;
use super::namespace::{Body, LoadedNamespace, Records};
use super::walk::Input;
use super::{Error, text};
use crate::avro::json::suggestion;
use crate::changelog::{Assessment, Doubt};
use crate::policy::event::{Action, Event, Origin};
use crate::policy::release::TABLE;
use crate::policy::schema::{Schema, SchemaId, Schemas};
use crate::policy::{POLICIES, secrets};
use crate::pulsar::names::Topic;
use crate::replay_file::Block;

const ROW_FIELDS: [&str; 3] = ["topic", "global", "policies"];

/// The newest schema, with the quota fields that any release lacks made optional. It takes a mix of releases' fields.
fn lenient_schema() -> String {
    let optional = |text: String, (field, kind)| {
        text.replace(
            &format!(r#"{{"name":"{field}","type":"{kind}"}}"#),
            &format!(r#"{{"name":"{field}","type":["null","{kind}"]}}"#),
        )
    };
    [("limit", "long"), ("limitTime", "int")].into_iter().fold(TABLE[TABLE.len() - 1].text.to_owned(), optional)
}

struct RowEncoder<'a> {
    schemas: &'a Schemas,
    /// The first that fits a row is taken for its writer, so that the row keeps just the fields that it has.
    candidates: Vec<(SchemaId, HashSet<String>)>,
    /// Takes every row that any other does, so its complaint is the one to show.
    lenient: SchemaId,
    seen: HashSet<(String, bool)>,
    blocks: BTreeMap<String, BTreeMap<SchemaId, Block>>,
}

pub fn read(input: &Input, schemas: &Schemas, given: Option<SchemaId>) -> Result<Vec<LoadedNamespace>, Error> {
    let built_in = TABLE.iter().map(|row| schemas.add(Schema::built_in(row))).collect::<Result<Vec<_>, _>>();
    let lenient = schemas.add_text(&lenient_schema()).map_err(|problem| input.invalid(problem))?;
    let fields = |id: SchemaId| {
        schemas[id]
            .root
            .at(POLICIES)
            .into_iter()
            .flat_map(|kind| kind.fields())
            .map(|field| field.name.clone())
            .collect()
    };
    let candidates = given
        .into_iter()
        .chain(built_in.map_err(|problem| input.invalid(problem))?)
        .map(|id| (id, fields(id)))
        .collect();
    let mut encoder = RowEncoder { schemas, candidates, lenient, seen: HashSet::new(), blocks: BTreeMap::new() };

    let content = input.text()?;
    let invalid = |offset, problem: String| input.invalid_at_line(text::line_at(&content, offset), problem);
    for (offset, value) in text::json_values(&content) {
        let values = match value.map_err(|problem| invalid(offset, problem))? {
            Value::Array(values) => values,
            value => vec![value],
        };
        values.into_iter().try_for_each(|row| encoder.add(row)).map_err(|problem| invalid(offset, problem))?;
    }

    let namespace = |(name, blocks): (String, BTreeMap<SchemaId, Block>)| {
        let records = blocks.into_iter().map(|(schema, block)| Records {
            range: 0..block.bytes().len(),
            content: Content::Owned(Arc::new(block.bytes().to_vec())),
            schema,
        });
        let assessment = Assessment { doubts: vec![Doubt::JsonLines], ..Assessment::default() };
        LoadedNamespace::new(name, input.name.clone(), assessment, Body::Records(records.collect()))
    };
    Ok(encoder.blocks.into_iter().map(namespace).collect())
}

impl RowEncoder<'_> {
    fn add(&mut self, mut row: Value) -> Result<(), String> {
        let fields = row.as_object().ok_or("expected an object with topic, global and policies")?;
        if let Some(unknown) = fields.keys().find(|name| !ROW_FIELDS.contains(&name.as_str())) {
            return Err(format!(
                "{unknown}: no such field; a row has topic, global and policies{}",
                suggestion(unknown, ROW_FIELDS)
            ));
        }
        let name = row["topic"].as_str().ok_or("topic: expected a string")?.to_owned();
        let topic =
            Topic::parse(&name).ok_or("topic: expected persistent://tenant/namespace/name, or non-persistent://...")?;
        let mut policies = row["policies"].take();
        let members =
            policies.as_object_mut().ok_or("policies: expected an object. To clear a topic's policies, give it {}")?;
        let inner = members.get("isGlobal").and_then(Value::as_bool);
        let global = match &row["global"] {
            Value::Null => inner.unwrap_or(false),
            Value::Bool(global) if inner.is_none_or(|inner| inner == *global) => *global,
            Value::Bool(_) => return Err("global: it disagrees with policies.isGlobal. Change both".into()),
            _ => return Err("global: expected true or false".into()),
        };
        if global {
            members.insert("isGlobal".into(), true.into());
        }
        if let Some((path, _)) = secrets::find(&mut policies).into_iter().find(|(_, text)| *text == secrets::MASK) {
            return Err(format!("policies.{path}: this secret is masked. Run `ledgerlift cat` with --show-secrets"));
        }
        if !self.seen.insert((name.clone(), global)) {
            return Err(format!("topic: {name} is given twice"));
        }

        let encode = |id: SchemaId| {
            let mut payload = Vec::new();
            self.schemas[id].encode_update(topic.parts(), policies.clone(), &mut payload).map(|()| (id, payload))
        };
        let has_all = |fields: &HashSet<String>| {
            policies.as_object().is_some_and(|members| {
                members.len() <= fields.len() && members.keys().all(|name| fields.contains(name))
            })
        };
        let fitting = self.candidates.iter().filter(|(_, fields)| has_all(fields)).find_map(|(id, _)| encode(*id).ok());
        let (schema, payload) =
            fitting.map_or_else(|| encode(self.lenient), Ok).map_err(|mismatch| format!("policies.{mismatch}"))?;

        let event = Event {
            topic: name.as_bytes(),
            payload: &payload,
            origin: Origin::NOWHERE,
            schema: Some(schema),
            action: Action::Update,
            global,
        };
        self.blocks.entry(topic.namespace.to_owned()).or_default().entry(schema).or_default().push("", &event, |out| {
            out.extend_from_slice(&payload);
            Ok(())
        })
    }
}
