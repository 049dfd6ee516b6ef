//! Datums as plain JSON: unions unwrapped, enums by name.

use std::str::Split;

use serde_json::{Map, Value};

use super::schema::join;
use super::{Error, Type, wire};
use crate::bytes::Reader;
use crate::limits;

pub fn decode(kind: &Type, datum: &[u8]) -> Result<Value, Error> {
    read_whole(datum, |reader| read::<true>(reader, kind))
}

/// Only the field at `path`, and without the records' fields that are null. Most are, so this takes a fraction of the
/// time of [`decode`]. The rest of the datum is still checked.
pub fn decode_part_without_nulls(kind: &Type, datum: &[u8], path: &str) -> Result<Value, Error> {
    read_whole(datum, |reader| read_part(reader, kind, path.split('.')))
}

fn read_whole(datum: &[u8], read: impl FnOnce(&mut Reader<'_>) -> Result<Value, wire::Fault>) -> Result<Value, Error> {
    let mut reader = Reader(datum);
    let value = read(&mut reader)?;
    Ok(wire::expect_end(&reader).map(|()| value)?)
}

fn read_part(reader: &mut Reader<'_>, kind: &Type, path: Split<'_, char>) -> Result<Value, wire::Fault> {
    let mut further = path.clone();
    let Some(name) = further.next() else { return read::<false>(reader, kind) };
    match kind {
        Type::Nullable(inner) if wire::is_present(reader)? => read_part(reader, inner, path),
        Type::Nullable(_) => Ok(Value::Null),
        Type::Record(fields) => fields.iter().try_fold(Value::Null, |found, field| match field.name == name {
            true => read_part(reader, &field.kind, further.clone()),
            false => wire::skip(reader, &field.kind).map(|()| found),
        }),
        _ => wire::skip(reader, kind).map(|()| Value::Null),
    }
}

fn read<const NULLS: bool>(reader: &mut Reader<'_>, kind: &Type) -> Result<Value, wire::Fault> {
    // JSON has no number for NaN or the infinities, so those go as text.
    let float = |number: f64| if number.is_finite() { number.into() } else { number.to_string().into() };
    Ok(match kind {
        Type::Boolean => wire::boolean(reader)?.into(),
        Type::Int => wire::int(reader)?.into(),
        Type::Long => wire::long(reader)?.into(),
        Type::Float => float(f32::from_le_bytes(wire::fixed(reader)?).into()),
        Type::Double => float(f64::from_le_bytes(wire::fixed(reader)?)),
        Type::String => wire::string(reader)?.into(),
        Type::Enum(symbols) => symbols[wire::symbol(reader, symbols.len())?].as_str().into(),
        Type::Nullable(inner) if wire::is_present(reader)? => read::<NULLS>(reader, inner)?,
        Type::Nullable(_) => Value::Null,
        Type::Array(item) => {
            let mut items = Vec::new();
            wire::items(reader, |reader| read::<NULLS>(reader, item).map(|item| items.push(item)))?;
            items.into()
        }
        Type::Map(value) => {
            let mut members = Map::new();
            wire::items(reader, |reader| {
                members.insert(wire::string(reader)?.to_owned(), read::<NULLS>(reader, value)?);
                Ok::<_, wire::Fault>(())
            })?;
            members.into()
        }
        Type::Record(fields) => {
            let mut members = Map::new();
            for field in fields {
                if !field.kind.is_nullable() || wire::is_present(reader)? {
                    members.insert(field.name.clone(), read::<NULLS>(reader, field.kind.present())?);
                } else if NULLS {
                    members.insert(field.name.clone(), Value::Null);
                }
            }
            members.into()
        }
    })
}

/// A value that does not fit its type. The value itself is left out, since it may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", if path.is_empty() { String::new() } else { format!("{path}: ") })]
pub struct Mismatch {
    pub path: String,
    pub problem: String,
}

impl Mismatch {
    fn within(self, name: &str) -> Self {
        Mismatch { path: if self.path.is_empty() { name.to_owned() } else { join(name, &self.path) }, ..self }
    }
}

/// ` Did you mean X?` for the candidate nearest to `name`, or nothing if none is near.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name: String = name.chars().take(200).collect();
    let score = |candidate: &str| strsim::jaro_winkler(&name.to_lowercase(), &candidate.to_lowercase());
    let nearest =
        candidates.into_iter().map(|candidate| (score(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.filter(|(score, _)| *score > 0.7).map(|(_, name)| format!(". Did you mean {name}?")).unwrap_or_default()
}

/// Some tools write 5 as `5.0`. Past 2^53 a float may have been rounded, so it is not taken.
fn whole_number(value: &Value) -> Option<i64> {
    let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() < 2f64.powi(53);
    value.as_i64().or_else(|| value.as_f64().filter(is_exact).map(|number| number as i64))
}

/// A record's missing fields count as null.
pub fn encode(kind: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), Mismatch> {
    let problem = |problem: String| Mismatch { path: String::new(), problem };
    let expected = |what: &str| problem(format!("expected {what}"));
    let float = || {
        let named = value.as_str().and_then(|text| text.parse::<f64>().ok()).filter(|number| !number.is_finite());
        value.as_f64().or(named).ok_or_else(|| expected("a number"))
    };
    let put_count = |out: &mut Vec<u8>, count: usize| match count {
        0 => Ok(()),
        _ if count > limits::COLLECTION_ITEMS => Err(expected(&format!("at most {} items", limits::COLLECTION_ITEMS))),
        _ => {
            wire::put_long(out, count as i64);
            Ok(())
        }
    };
    match kind {
        Type::Boolean => out.push(value.as_bool().ok_or_else(|| expected("true or false"))?.into()),
        Type::Int => {
            let number = whole_number(value).filter(|number| i32::try_from(*number).is_ok());
            wire::put_long(out, number.ok_or_else(|| expected("a whole number of 32 bits"))?);
        }
        Type::Long => wire::put_long(out, whole_number(value).ok_or_else(|| expected("a whole number of 64 bits"))?),
        Type::Float => out.extend((float()? as f32).to_le_bytes()),
        Type::Double => out.extend(float()?.to_le_bytes()),
        Type::String => wire::put_bytes(out, value.as_str().ok_or_else(|| expected("a string"))?.as_bytes()),
        Type::Enum(symbols) => {
            let index =
                symbols.iter().position(|symbol| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(symbol)));
            let exact = symbols.iter().position(|symbol| value == symbol.as_str());
            wire::put_long(
                out,
                exact.or(index).ok_or_else(|| expected(&format!("one of {}", symbols.join(", "))))? as i64,
            );
        }
        Type::Nullable(_) if value.is_null() => out.push(wire::NULL),
        Type::Nullable(inner) => {
            out.push(wire::PRESENT);
            encode(inner, value, out)?;
        }
        Type::Array(item) => {
            let items = value.as_array().ok_or_else(|| expected("a list"))?;
            put_count(out, items.len())?;
            items.iter().try_for_each(|value| encode(item, value, out))?;
            out.push(0);
        }
        Type::Map(item) => {
            let members = value.as_object().ok_or_else(|| expected("an object"))?;
            put_count(out, members.len())?;
            for (key, value) in members {
                wire::put_bytes(out, key.as_bytes());
                encode(item, value, out).map_err(|mismatch| mismatch.within(key))?;
            }
            out.push(0);
        }
        Type::Record(fields) => {
            let members = value.as_object().ok_or_else(|| expected("an object"))?;
            if let Some(unknown) = members.keys().find(|name| kind.field(name).is_none()) {
                let hint = suggestion(unknown, fields.iter().map(|field| field.name.as_str()));
                return Err(problem(format!("no such field{hint}")).within(unknown));
            }
            for field in fields {
                encode(&field.kind, &value[&field.name], out).map_err(|mismatch| mismatch.within(&field.name))?;
            }
        }
    }
    Ok(())
}
