//! Turns two schemas and a list of rules into a plan. Fields are matched by name; record names play no part.

use std::ops::Range;

use serde_json::Value;

use super::plan::{Change, Plan};
use super::record::{Layout, Record, Route, Source, Target, Usage};
use super::schema::join;
use super::sheet::Span;
use super::step::{Rewrite, Step};
use super::{Field, SchemaError, Type, json, wire};
use crate::limits::RECORD_FIELDS;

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

/// The target's side of a record that is being compiled. See [`Record`].
#[derive(Default)]
struct Draft {
    /// Each field's path, its place in the template, and the change that counts its fill.
    targets: Vec<(Box<str>, Range<usize>, usize)>,
    template: Vec<u8>,
    required: u64,
    filled: u64,
    renamed: u64,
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
        let mut draft = Draft { template: vec![wire::PRESENT], ..Draft::default() };
        let mut sources = self.fields(from, to, path, RECORD_FIELDS - to.len(), &mut draft)?;
        let mut nulls = 0;
        for source in sources.iter_mut().rev() {
            nulls = if source.likely_nulls > 0 { nulls + 1 } else { 0 };
            source.likely_nulls = nulls;
        }

        let Draft { targets, mut template, required, filled, renamed } = draft;
        let start = self.constants.len();
        self.constants.append(&mut template);
        let place = |range: Range<usize>| Span::new(start + range.start..start + range.end);
        let defaults = std::array::from_fn(|index| {
            targets.get(index).map_or(Span::NULL, |(_, default, _)| place(default.clone()))
        });
        let targets = targets.into_iter().map(|(path, _, fill)| Target { path, fill });
        let templates = [1, 0].map(|skipped| Span::new(start + skipped..self.constants.len()));
        self.records += 1;
        Ok(Record {
            sources,
            targets: targets.collect(),
            layout: Layout { templates, defaults },
            pieces: self.records - 1,
            required,
            filled,
            renamed,
        })
    }

    /// Adds the target fields to `draft`, and gives the sources. There is `room` for that many fields of inner records.
    fn fields(
        &mut self,
        from: &[Field],
        to: &[Field],
        path: &str,
        mut room: usize,
        draft: &mut Draft,
    ) -> Result<Vec<Source>, SchemaError> {
        let mut routes: Vec<Vec<Route>> = from.iter().map(|_| Vec::new()).collect();
        let mut merged: Vec<Vec<Source>> = from.iter().map(|_| Vec::new()).collect();
        for field in to {
            let (path, target, start) = (join(path, &field.name), draft.targets.len(), draft.template.len());
            let named = |name: &str| from.iter().position(|source| source.name == name);
            if let Some(source) = named(&field.name).filter(|source| self.merges(&from[*source], field, &path, room)) {
                room -= field.kind.fields().len();
                draft.targets.push((path.as_str().into(), start..start, 0));
                draft.template.push(wire::PRESENT);
                let inner = self.fields(
                    from[source].kind.fields(),
                    field.kind.fields(),
                    &path,
                    std::mem::take(&mut room),
                    draft,
                )?;
                draft.targets[target].1.end = draft.template.len();
                let targets = (target + 1..draft.targets.len()).fold(0, |mask, inner| mask | 1 << inner);
                let usage = Usage::Merged { sources: inner.len(), target, targets };
                let repeats = inner.first().is_some_and(|first| first.repeats);
                merged[source].push(Source { repeats, ..Source::new(true, false, usage) });
                merged[source].extend(inner);
                continue;
            }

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
            let is_shared = names.len() > 1;
            draft.renamed |= u64::from(is_shared) << target;
            for (rank, name) in names.into_iter().enumerate().filter(|_| !overridden) {
                let Some(source) = named(name) else { continue };
                let rename =
                    (name != field.name).then(|| self.change(Change::Rename { path: path.clone(), from: name.into() }));
                let step = self.step(from[source].kind.present(), field.kind.present(), &path)?;
                let tagged = field.kind.is_nullable();
                routes[source].push(Route { step, target, tagged, is_shared, fallback: rank > 0, rename });
            }

            let mut fill = 0;
            match default {
                Some(value) => json::encode(&field.kind, value, &mut draft.template).map_err(|mismatch| {
                    SchemaError::Fill(format!("the value for {path} does not fit it: {mismatch}"))
                })?,
                None if needs_value => draft.required |= 1 << target,
                None => draft.template.push(wire::NULL),
            }
            if let Some(value) = default.filter(|value| !overridden && !value.is_null()) {
                draft.filled |= 1 << target;
                fill = self.change(Change::Fill { path: path.clone(), value: value.to_string() });
            }
            draft.targets.push((path.into(), start..draft.template.len(), fill));
        }

        let mut sources = Vec::new();
        for ((field, routes), merged) in from.iter().zip(routes).zip(merged) {
            if !merged.is_empty() {
                sources.extend(merged);
                continue;
            }
            let nullable = field.kind.is_nullable();
            let usage = match &routes[..] {
                [] => self.dropped(field, join(path, &field.name)),
                [Route { step: Step::Copy(kind), target, tagged, is_shared: false, .. }] if *tagged == nullable => {
                    Usage::Verbatim { kind: kind.clone(), target: *target }
                }
                _ => Usage::Routed(routes),
            };
            let is_uncounted = matches!(usage, Usage::Verbatim { .. } | Usage::Dropped { loss: None, .. });
            let repeats =
                is_uncounted && self.actions(&join(path, &field.name)).any(|action| matches!(action, Action::Repeats));
            sources.push(Source { repeats, ..Source::new(nullable, nullable && from.len() > DENSE_FIELDS, usage) });
        }
        Ok(sources)
    }

    /// Whether a field is a record of records, such as the two around an event's policies, and fits into the outer one.
    fn merges(&self, source: &Field, target: &Field, path: &str, room: usize) -> bool {
        let is_record = |field: &Field| field.kind.is_nullable() && matches!(field.kind.present(), Type::Record(_));
        let inner = target.kind.fields();
        is_record(source)
            && is_record(target)
            && inner.iter().any(is_record)
            && inner.len() <= room
            && self.actions(path).next().is_none()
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
