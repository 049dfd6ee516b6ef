//! Turns one row that `cat` printed back into an event.

use std::collections::HashSet;

use serde_json::Value;

use super::json_lines::ROW_KEYS;
use crate::avro::SchemaError;
use crate::avro::json::suggestion;
use crate::policy::release::TABLE;
use crate::policy::schema::{Schema, SchemaId, Schemas};
use crate::policy::{POLICIES, secrets};
use crate::pulsar::names::Topic;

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

pub struct EncodedRow {
    pub topic: String,
    pub global: bool,
    pub schema: SchemaId,
    pub payload: Vec<u8>,
}

pub struct RowEncoder<'a> {
    schemas: &'a Schemas,
    /// The first that fits a row is taken for its writer, so that the row keeps just the fields that it has.
    candidates: Vec<(SchemaId, HashSet<String>)>,
    /// Takes every row that any other does, so its complaint is the one to show.
    lenient: SchemaId,
}

impl<'a> RowEncoder<'a> {
    pub fn new(schemas: &'a Schemas, given: Option<SchemaId>) -> Result<Self, SchemaError> {
        let built_in = TABLE.iter().map(|row| schemas.add(Schema::built_in(row))).collect::<Result<Vec<_>, _>>()?;
        let lenient = schemas.add_text(&lenient_schema())?;
        let with_fields = |id: SchemaId| {
            let fields = schemas[id].root.at(POLICIES).into_iter().flat_map(|kind| kind.fields());
            (id, fields.map(|field| field.name.clone()).collect())
        };
        Ok(RowEncoder { schemas, candidates: given.into_iter().chain(built_in).map(with_fields).collect(), lenient })
    }

    /// Whether a row or its policies can have this key.
    pub fn knows(&self, key: &str) -> bool {
        ROW_KEYS.contains(&key) || self.candidates.iter().any(|(_, fields)| fields.contains(key))
    }

    /// The error names the field, and never its value.
    pub fn encode(&self, mut row: Value) -> Result<EncodedRow, String> {
        let fields = row.as_object().ok_or("expected an object with topic, global and policies")?;
        if fields.contains_key("source") {
            return Err("source: this row is from `cat --history`, and only a final state can be read back".into());
        }
        if let Some(unknown) = fields.keys().find(|name| !ROW_KEYS.contains(&name.as_str())) {
            return Err(format!(
                "{unknown}: no such field; a row has topic, global and policies{}",
                suggestion(unknown, ROW_KEYS)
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
        if let Some(path) = secrets::find_masked(&policies) {
            return Err(format!("policies{path}: this secret is masked. Run `ledgerlift cat` with --show-secrets"));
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
        Ok(EncodedRow { topic: name, global, schema, payload })
    }
}
