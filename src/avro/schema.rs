//! The part of Avro that Java's reflection produces, with named types written out in place.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{Name, ResolvedSchema};

use crate::limits;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Enum(Vec<String>),
    Array(Box<Type>),
    Map(Box<Type>),
    /// The union `["null", T]`.
    Nullable(Box<Type>),
    Record(Vec<RecordField>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordField {
    pub name: String,
    pub kind: Type,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("it is not an Avro schema: {0}")]
    Syntax(String),
    #[error("it is past the limit of {limit} {what}")]
    Limit { what: &'static str, limit: usize },
    #[error("it uses {0}, which no Pulsar policy does")]
    Unsupported(&'static str),
    #[error("its field {0} has a type that the other schema's cannot become")]
    Mismatch(String),
    #[error("{0}")]
    Fill(String),
}

fn within(found: usize, limit: usize, what: &'static str) -> Result<(), SchemaError> {
    (found <= limit).then_some(()).ok_or(SchemaError::Limit { what, limit })
}

impl Type {
    pub fn parse(text: &str) -> Result<Self, SchemaError> {
        within(text.len(), limits::SCHEMA_BYTES, "bytes")?;
        let syntax = |error: &dyn std::fmt::Display| SchemaError::Syntax(error.to_string());
        let mut json: serde_json::Value = serde_json::from_str(text).map_err(|error| syntax(&error))?;
        drop_defaults(&mut json);
        let schema = Schema::parse(json).map_err(|error| syntax(&error))?;
        let resolved = ResolvedSchema::try_from(&schema).map_err(|error| syntax(&error))?;
        Inliner { named: resolved.get_names(), types: 0 }.inline(&schema, 0)
    }

    /// The type without its `Nullable`.
    #[inline]
    pub fn present(&self) -> &Type {
        match self {
            Type::Nullable(inner) => inner,
            other => other,
        }
    }

    pub fn is_nullable(&self) -> bool {
        matches!(self, Type::Nullable(_))
    }

    /// The fields of a record, or of the records in a collection.
    pub fn fields(&self) -> &[RecordField] {
        match self {
            Type::Record(fields) => fields,
            Type::Nullable(inner) | Type::Array(inner) | Type::Map(inner) => inner.fields(),
            _ => &[],
        }
    }

    pub fn field(&self, name: &str) -> Option<&Type> {
        self.fields().iter().find(|field| field.name == name).map(|field| &field.kind)
    }

    /// Follows a dotted path, which passes through collections without naming them.
    pub fn at(&self, path: &str) -> Option<&Type> {
        path.split('.').try_fold(self, Type::field)
    }

    /// The dotted path of every field, at any depth.
    pub fn paths(&self) -> Vec<String> {
        let below = |field: &RecordField| {
            let nested = field.kind.paths().into_iter().map(|path| join(&field.name, &path));
            std::iter::once(field.name.clone()).chain(nested).collect::<Vec<_>>()
        };
        self.fields().iter().flat_map(below).collect()
    }

    /// A field that this schema requires and `writer` may not supply, which makes Java's validator refuse the pair.
    pub fn unreadable_field(&self, writer: &Type) -> Option<String> {
        self.fields().iter().find_map(|field| match writer.field(&field.name) {
            Some(written) if field.kind.is_nullable() || !written.is_nullable() => {
                field.kind.unreadable_field(written).map(|inner| join(&field.name, &inner))
            }
            None if field.kind.is_nullable() => None,
            _ => Some(field.name.clone()),
        })
    }
}

pub(super) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// The transcoder ignores a schema's defaults, and Pulsar stores some that a strict parser refuses.
fn drop_defaults(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::Object(members) => {
            members.remove("default");
            members.values_mut().for_each(drop_defaults);
        }
        serde_json::Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        _ => {}
    }
}

struct Inliner<'a> {
    named: &'a HashMap<Name, &'a Schema>,
    types: usize,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: &Schema, depth: usize) -> Result<Type, SchemaError> {
        self.types += 1;
        within(self.types, limits::SCHEMA_TYPES, "types")?;
        within(depth, limits::SCHEMA_DEPTH, "levels of nesting")?;
        let mut inner = |schema| self.inline(schema, depth + 1);
        Ok(match schema {
            Schema::Boolean => Type::Boolean,
            Schema::Int => Type::Int,
            Schema::Long => Type::Long,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::String => Type::String,
            Schema::Enum(schema) => Type::Enum(schema.symbols.clone()),
            Schema::Array(schema) => Type::Array(inner(&schema.items)?.into()),
            Schema::Map(schema) => Type::Map(inner(&schema.types)?.into()),
            Schema::Union(schema) => match schema.variants() {
                [Schema::Null, present] => Type::Nullable(inner(present)?.into()),
                _ => return Err(SchemaError::Unsupported("a union other than [\"null\", T]")),
            },
            Schema::Record(schema) if schema.fields.is_empty() => {
                return Err(SchemaError::Unsupported("an empty record"));
            }
            Schema::Record(schema) => {
                within(schema.fields.len(), limits::RECORD_FIELDS, "fields in a record")?;
                let fields = schema
                    .fields
                    .iter()
                    .map(|field| Ok(RecordField { name: field.name.clone(), kind: inner(&field.schema)? }));
                Type::Record(fields.collect::<Result<_, _>>()?)
            }
            Schema::Ref { name } => {
                let schema =
                    self.named.get(name).ok_or_else(|| SchemaError::Syntax(format!("{name} is not defined")))?;
                self.inline(schema, depth + 1)?
            }
            _ => return Err(SchemaError::Unsupported("a bytes, fixed, null or logical type")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(name: &str, fields: &[String]) -> String {
        let fields: Vec<_> =
            fields.iter().enumerate().map(|(at, kind)| format!(r#"{{"name":"f{at}","type":{kind}}}"#)).collect();
        format!(r#"{{"type":"record","name":"{name}","fields":[{}]}}"#, fields.join(","))
    }

    fn limit_of(text: &str) -> usize {
        match Type::parse(text) {
            Err(SchemaError::Limit { limit, .. }) => limit,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn schemas_that_would_grow_without_bound_are_refused() {
        assert_eq!(limit_of(&record("R", &[r#"["null","R"]"#.into()])), limits::SCHEMA_DEPTH);
        assert_eq!(limit_of(&record("R", &vec![r#""int""#.into(); 129])), limits::RECORD_FIELDS);
        assert_eq!(limit_of(&" ".repeat(limits::SCHEMA_BYTES + 1)), limits::SCHEMA_BYTES);
        let doubling = (1..9).fold(record("R0", &[r#""int""#.into()]), |inner, level| {
            let mut fields = vec![format!(r#""R{}""#, level - 1); 9];
            fields[0] = inner;
            record(&format!("R{level}"), &fields)
        });
        assert_eq!(limit_of(&doubling), limits::SCHEMA_TYPES);
    }
}
