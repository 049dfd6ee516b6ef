//! Turns two schemas and a list of rules into a plan. Fields are matched by name; record names play no part.

use serde_json::Value;

use super::draft::Draft;
use super::plan::{Change, Plan};
use super::record::{Record, Route, Source, Target, Usage};
use super::schema::join;
use super::step::{Rewrite, Step};
use super::{Field, SchemaError, Type, json, wire};

/// A record with more fields than this has mostly nulls.
const DENSE_FIELDS: usize = 8;

/// What to do at one dotted path, where matching by name is not enough.
#[derive(Clone)]
pub struct Rule {
    pub path: String,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// The target's value where the source has none. Of two fills for one path, the later counts.
    Fill(Value),
    /// The target's value, whatever the source has.
    Set(Value),
    /// The target takes the first of these two sibling fields that has a value. One of them must.
    TakeFrom([&'static str; 2]),
    /// Leaving out this value of the source is no loss.
    Harmless(Value),
    /// Leaving out any value of the source is no loss.
    Disposable,
    /// The target's map must not hold this key.
    DropKey(&'static str),
    /// Replaces a string, or each string of a list.
    Rewrite(Rewrite),
    /// A hint: nearly every datum has the same value here as the one before.
    Repeats,
}

impl Plan {
    pub fn compile(source: &Type, target: &Type, rules: &[Rule]) -> Result<Self, SchemaError> {
        let mut compiler = Compiler { rules, changes: Vec::new(), constants: vec![wire::NULL], records: 0 };
        let root = compiler.step(source, target, "")?;
        let Compiler { changes, constants, records, .. } = compiler;
        let opening_fields = match &root {
            Step::Record(record) => record.sources.iter().take_while(|source| source.repeats).count(),
            _ => 0,
        };
        Ok(Plan { root, changes, constants, records, opening_fields })
    }
}

struct Compiler<'a> {
    rules: &'a [Rule],
    changes: Vec<Change>,
    constants: Vec<u8>,
    records: usize,
}

impl<'a> Compiler<'a> {
    /// The latest first.
    fn actions(&self, path: &str) -> impl Iterator<Item = &'a Action> {
        self.rules.iter().rev().filter(move |rule| rule.path == path).map(|rule| &rule.action)
    }

    fn change(&mut self, change: Change) -> usize {
        self.changes.push(change);
        self.changes.len() - 1
    }

    fn step(&mut self, source: &Type, target: &Type, path: &str) -> Result<Step, SchemaError> {
        let rewrite = self.actions(path).find_map(|action| match action {
            Action::Rewrite(rewrite) => Some(rewrite.clone()),
            _ => None,
        });
        let dropped_key = self.actions(path).find_map(|action| match action {
            Action::DropKey(key) => Some(*key),
            _ => None,
        });
        let below = if path.is_empty() { String::new() } else { format!("{path}.") };
        if source == target && rewrite.is_none() && dropped_key.is_none() && !self.has_rule_below(target, &below) {
            return Ok(Step::Copy(source.clone()));
        }
        Ok(match (source, target, rewrite) {
            (Type::String, Type::String, Some(rewrite)) => Step::Text(rewrite),
            (Type::Int, Type::Long, _) => Step::Copy(Type::Int),
            (Type::Enum(from), Type::Enum(to), _) if to.starts_with(from) => Step::Copy(source.clone()),
            (Type::Enum(from), Type::Enum(to), _) => {
                let renumber = |symbol: &String| {
                    let index = to.iter().position(|known| known == symbol);
                    index.map(|index| index as i64).ok_or_else(|| format!("{symbol} in {path}").into())
                };
                Step::Symbols(from.iter().map(renumber).collect())
            }
            (Type::Array(from), Type::Array(to), _) => Step::Array(self.step(from, to, path)?.into()),
            (Type::Map(from), Type::Map(to), _) => Step::Map {
                values: self.step(from, to, path)?.into(),
                dropped: dropped_key.map(|key| (key.to_owned(), self.change(Change::Loss { path: join(path, key) }))),
            },
            (Type::Record(from), Type::Record(to), _) => Step::Record(self.record(from, to, path)?.into()),
            _ if source == target => Step::Copy(source.clone()),
            _ => return Err(SchemaError::Mismatch(path.to_owned())),
        })
    }

    fn has_rule_below(&self, target: &Type, prefix: &str) -> bool {
        self.rules.iter().any(|rule| {
            let shapes_output = !matches!(rule.action, Action::Harmless(_) | Action::Disposable | Action::Repeats);
            shapes_output && rule.path.strip_prefix(prefix).is_some_and(|rest| target.at(rest).is_some())
        })
    }

    fn record(&mut self, from: &[Field], to: &[Field], path: &str) -> Result<Record, SchemaError> {
        let mut draft = Draft::new(to.len());
        let sources = self.fields(from, to, path, &mut draft)?;
        self.records += 1;
        Ok(draft.finish(sources, self.records - 1, &mut self.constants))
    }

    /// Adds the target fields to `draft`, and gives the source fields.
    fn fields(
        &mut self,
        from: &[Field],
        to: &[Field],
        path: &str,
        draft: &mut Draft,
    ) -> Result<Vec<Source>, SchemaError> {
        let mut routes: Vec<Vec<Route>> = from.iter().map(|_| Vec::new()).collect();
        let mut merged: Vec<Option<Vec<Source>>> = from.iter().map(|_| None).collect();
        for field in to {
            let path = join(path, &field.name);
            match from.iter().position(|source| source.name == field.name) {
                Some(source) if self.can_merge(&from[source], field, &path, draft) => {
                    let (from, to) = (from[source].kind.fields(), field.kind.fields());
                    merged[source] = Some(draft.merge(to.len(), |draft| self.fields(from, to, &path, draft))?);
                }
                _ => self.target(from, field, path, &mut routes, draft)?,
            }
        }
        let is_sparse = from.len() > DENSE_FIELDS;
        let sources = from.iter().zip(routes).zip(merged).flat_map(|((field, routes), merged)| {
            merged.unwrap_or_else(|| vec![self.source(field, join(path, &field.name), routes, is_sparse)])
        });
        Ok(sources.collect())
    }

    /// Whether a field is a record of records, such as the event and its policies, that fits into the outer one.
    fn can_merge(&self, source: &Field, target: &Field, path: &str, draft: &Draft) -> bool {
        let is_record = |field: &Field| field.kind.is_nullable() && matches!(field.kind.present(), Type::Record(_));
        let (inner, has_rule) = (target.kind.fields(), self.actions(path).next().is_some());
        is_record(source)
            && is_record(target)
            && inner.iter().any(is_record)
            && draft.has_room(inner.len())
            && !has_rule
    }

    /// Adds a target field to `draft`, and a route to it for each source field that feeds it.
    fn target(
        &mut self,
        from: &[Field],
        field: &Field,
        path: String,
        routes: &mut [Vec<Route>],
        draft: &mut Draft,
    ) -> Result<(), SchemaError> {
        let (mut names, mut default, mut overridden) = (vec![field.name.as_str()], None, false);
        let mut needs_value = !field.kind.is_nullable();
        for action in self.actions(&path) {
            match action {
                Action::Set(value) if !overridden => (default, overridden) = (Some(value), true),
                Action::Fill(value) => default = default.or(Some(value)),
                Action::TakeFrom(siblings) => (names, needs_value) = (siblings.to_vec(), true),
                _ => {}
            }
        }
        let (target, tagged, is_shared) = (draft.next_target(), field.kind.is_nullable(), names.len() > 1);
        for (rank, name) in names.into_iter().enumerate().filter(|_| !overridden) {
            let Some(source) = from.iter().position(|source| source.name == name) else { continue };
            let rename =
                (name != field.name).then(|| self.change(Change::Rename { path: path.clone(), from: name.into() }));
            let step = self.step(from[source].kind.present(), field.kind.present(), &path)?;
            routes[source].push(Route { step, target, tagged, is_shared, fallback: rank > 0, rename });
        }

        let mut encoded = Vec::new();
        match default {
            Some(value) => json::encode(&field.kind, value, &mut encoded)
                .map_err(|mismatch| SchemaError::Fill(format!("the value for {path} does not fit it: {mismatch}")))?,
            None if needs_value => {}
            None => encoded.push(wire::NULL),
        }
        let fill = default.filter(|value| !overridden && !value.is_null());
        let fill = fill.map(|value| self.change(Change::Fill { path: path.clone(), value: value.to_string() }));
        let is_required = default.is_none() && needs_value;
        draft.add(Target { path: path.into(), fill, is_required, is_shared }, &encoded);
        Ok(())
    }

    fn source(&mut self, field: &Field, path: String, routes: Vec<Route>, is_sparse: bool) -> Source {
        let nullable = field.kind.is_nullable();
        let repeats = self.actions(&path).any(|action| matches!(action, Action::Repeats));
        let usage = match &routes[..] {
            [] => self.dropped(field, path),
            [Route { step: Step::Copy(kind), target, tagged, is_shared: false, .. }] if *tagged == nullable => {
                Usage::Verbatim { kind: kind.clone(), target: *target }
            }
            _ => Usage::Routed(routes),
        };
        let is_uncounted = matches!(usage, Usage::Verbatim { .. } | Usage::Dropped { loss: None, .. });
        Source {
            repeats: repeats && is_uncounted,
            likely_nulls: (nullable && is_sparse).into(),
            ..Source::new(nullable, usage)
        }
    }

    fn dropped(&mut self, field: &Field, path: String) -> Usage {
        let kind = field.kind.present().clone();
        let encoded = |action: &Action| {
            let (Action::Harmless(value), mut bytes) = (action, Vec::new()) else { return None };
            json::encode(&kind, value, &mut bytes).ok().map(|()| bytes)
        };
        let harmless = self.actions(&path).filter_map(encoded).collect();
        let disposable = self.actions(&path).any(|action| matches!(action, Action::Disposable | Action::Set(_)));
        Usage::Dropped { kind, loss: (!disposable).then(|| self.change(Change::Loss { path })), harmless }
    }
}
