//! Turns two schemas and a list of rules into a plan. Fields are matched by name; record names play no part.

use super::builder::RecordBuilder;
use super::plan::{Edit, Plan};
use super::record::{Assignment, FieldUse, RecordPlan, SourceField, TargetField};
use super::rule::{Rule, RuleAction};
use super::value::ValuePlan;
use crate::avro::schema::join;
use crate::avro::{RecordField, SchemaError, Type, json, wire};

/// A record with more fields than this is expected to hold mostly nulls, which are then skipped in runs.
const DENSE_FIELDS: usize = 8;

impl Plan {
    pub fn compile(source: &Type, target: &Type, rules: &[Rule]) -> Result<Self, SchemaError> {
        let mut compiler = Compiler { rules, changes: Vec::new(), constants: vec![wire::NULL], records: 0 };
        let root = compiler.value_plan(source, target, "")?;
        let Compiler { changes, constants, records, .. } = compiler;
        let prefix_fields = match &root {
            ValuePlan::Record(record) => record.sources.iter().take_while(|source| source.repeats).count(),
            _ => 0,
        };
        Ok(Plan { root, changes, constants, records, prefix_fields })
    }
}

struct Compiler<'a> {
    rules: &'a [Rule],
    changes: Vec<Edit>,
    constants: Vec<u8>,
    records: usize,
}

impl<'a> Compiler<'a> {
    /// The actions of the rules for `path`, the last rule's first.
    fn actions(&self, path: &str) -> impl Iterator<Item = &'a RuleAction> {
        self.rules.iter().rev().filter(move |rule| rule.path == path).map(|rule| &rule.action)
    }

    /// Registers a change that the plan can make, and gives its index among a workspace's counts.
    fn change(&mut self, change: Edit) -> usize {
        self.changes.push(change);
        self.changes.len() - 1
    }

    fn value_plan(&mut self, source: &Type, target: &Type, path: &str) -> Result<ValuePlan, SchemaError> {
        let rewrite = self.actions(path).find_map(|action| match action {
            RuleAction::Rewrite(rewrite) => Some(rewrite.clone()),
            _ => None,
        });
        let dropped_key = self.actions(path).find_map(|action| match action {
            RuleAction::DropKey(key) => Some(*key),
            _ => None,
        });
        let below = if path.is_empty() { String::new() } else { format!("{path}.") };
        if source == target && rewrite.is_none() && dropped_key.is_none() && !self.has_rule_below(target, &below) {
            return Ok(ValuePlan::Copy(source.clone()));
        }
        Ok(match (source, target, rewrite) {
            (Type::String, Type::String, Some(rewrite)) => ValuePlan::Text(rewrite),
            (Type::Int, Type::Long, _) => ValuePlan::Copy(Type::Int),
            (Type::Enum(from), Type::Enum(to), _) if to.starts_with(from) => ValuePlan::Copy(source.clone()),
            (Type::Enum(from), Type::Enum(to), _) => {
                let renumber = |symbol: &String| {
                    let index = to.iter().position(|known| known == symbol);
                    index.map(|index| index as i64).ok_or_else(|| format!("{symbol} in {path}").into())
                };
                ValuePlan::Symbols(from.iter().map(renumber).collect())
            }
            (Type::Array(from), Type::Array(to), _) => ValuePlan::Array(self.value_plan(from, to, path)?.into()),
            (Type::Map(from), Type::Map(to), _) => ValuePlan::Map {
                values: self.value_plan(from, to, path)?.into(),
                dropped: dropped_key.map(|key| (key.to_owned(), self.change(Edit::Loss { path: join(path, key) }))),
            },
            (Type::Record(from), Type::Record(to), _) => ValuePlan::Record(self.record(from, to, path)?.into()),
            _ if source == target => ValuePlan::Copy(source.clone()),
            _ => return Err(SchemaError::Mismatch(path.to_owned())),
        })
    }

    /// Whether a rule changes what is written for a field within `target`, so that its bytes cannot just be copied.
    fn has_rule_below(&self, target: &Type, prefix: &str) -> bool {
        self.rules.iter().any(|rule| {
            let shapes_output =
                !matches!(rule.action, RuleAction::Harmless(_) | RuleAction::Disposable | RuleAction::Repeats);
            shapes_output && rule.path.strip_prefix(prefix).is_some_and(|rest| target.at(rest).is_some())
        })
    }

    fn record(&mut self, from: &[RecordField], to: &[RecordField], path: &str) -> Result<RecordPlan, SchemaError> {
        let mut builder = RecordBuilder::new(to.len());
        let sources = self.fields(from, to, path, &mut builder)?;
        self.records += 1;
        Ok(builder.finish(sources, self.records - 1, &mut self.constants))
    }

    /// Adds the target fields to `builder`, and gives the source fields.
    fn fields(
        &mut self,
        from: &[RecordField],
        to: &[RecordField],
        path: &str,
        builder: &mut RecordBuilder,
    ) -> Result<Vec<SourceField>, SchemaError> {
        let mut assignments: Vec<Vec<Assignment>> = from.iter().map(|_| Vec::new()).collect();
        let mut merged: Vec<Option<Vec<SourceField>>> = from.iter().map(|_| None).collect();
        for field in to {
            let path = join(path, &field.name);
            match from.iter().position(|source| source.name == field.name) {
                Some(source) if self.can_merge(&from[source], field, &path, builder) => {
                    let (from, to) = (from[source].kind.fields(), field.kind.fields());
                    merged[source] = Some(builder.merge(to.len(), |builder| self.fields(from, to, &path, builder))?);
                }
                _ => self.target(from, field, path, &mut assignments, builder)?,
            }
        }
        let is_sparse = from.len() > DENSE_FIELDS;
        let sources = from.iter().zip(assignments).zip(merged).flat_map(|((field, assignments), merged)| {
            merged.unwrap_or_else(|| vec![self.source(field, join(path, &field.name), assignments, is_sparse)])
        });
        Ok(sources.collect())
    }

    /// Whether to flatten a nested record into its parent with [`RecordBuilder::merge`]. That pays for a record that is
    /// nearly always present. The sign of one is that it holds records itself, as the event and its policies do.
    fn can_merge(&self, source: &RecordField, target: &RecordField, path: &str, builder: &RecordBuilder) -> bool {
        let is_record =
            |field: &RecordField| field.kind.is_nullable() && matches!(field.kind.present(), Type::Record(_));
        let (inner, has_rule) = (target.kind.fields(), self.actions(path).next().is_some());
        is_record(source)
            && is_record(target)
            && inner.iter().any(is_record)
            && builder.has_room(inner.len())
            && !has_rule
    }

    /// Adds a target field to `builder`, and an assignment to it for each source field that feeds it.
    fn target(
        &mut self,
        from: &[RecordField],
        field: &RecordField,
        path: String,
        assignments: &mut [Vec<Assignment>],
        builder: &mut RecordBuilder,
    ) -> Result<(), SchemaError> {
        let mut names = vec![field.name.as_str()];
        let mut default = None;
        let mut overridden = false;
        let mut needs_value = !field.kind.is_nullable();
        for action in self.actions(&path) {
            match action {
                RuleAction::Set(value) if !overridden => (default, overridden) = (Some(value), true),
                RuleAction::Fill(value) => default = default.or(Some(value)),
                RuleAction::TakeFrom(siblings) => (names, needs_value) = (siblings.to_vec(), true),
                _ => {}
            }
        }
        let target = builder.next_target();
        let tagged = field.kind.is_nullable();
        let is_shared = names.len() > 1;
        for (rank, name) in names.into_iter().enumerate().filter(|_| !overridden) {
            let Some(source) = from.iter().position(|source| source.name == name) else { continue };
            let rename =
                (name != field.name).then(|| self.change(Edit::Rename { path: path.clone(), from: name.into() }));
            let value_plan = self.value_plan(from[source].kind.present(), field.kind.present(), &path)?;
            assignments[source].push(Assignment { value_plan, target, tagged, is_shared, fallback: rank > 0, rename });
        }

        let mut encoded = Vec::new();
        match default {
            Some(value) => json::encode(&field.kind, value, &mut encoded)
                .map_err(|mismatch| SchemaError::Fill(format!("the value for {path} does not fit it: {mismatch}")))?,
            None if needs_value => {}
            None => encoded.push(wire::NULL),
        }
        let fill = default.filter(|value| !overridden && !value.is_null());
        let fill = fill.map(|value| self.change(Edit::Fill { path: path.clone(), value: value.to_string() }));
        let is_required = default.is_none() && needs_value;
        builder.add(TargetField { path: path.into(), fill, is_required, is_shared }, &encoded);
        Ok(())
    }

    fn source(
        &mut self,
        field: &RecordField,
        path: String,
        assignments: Vec<Assignment>,
        is_sparse: bool,
    ) -> SourceField {
        let nullable = field.kind.is_nullable();
        let repeats = self.actions(&path).any(|action| matches!(action, RuleAction::Repeats));
        let usage = match &assignments[..] {
            [] => self.dropped(field, path),
            [Assignment { value_plan: ValuePlan::Copy(kind), target, tagged, is_shared: false, .. }]
                if *tagged == nullable =>
            {
                FieldUse::Verbatim { kind: kind.clone(), target: *target }
            }
            _ => FieldUse::Assigned(assignments),
        };
        // A repeated prefix is read once for many datums, so none of its fields may count as a change.
        let is_uncounted = matches!(usage, FieldUse::Verbatim { .. } | FieldUse::Dropped { loss: None, .. });
        SourceField {
            repeats: repeats && is_uncounted,
            likely_nulls: (nullable && is_sparse).into(),
            ..SourceField::new(nullable, usage)
        }
    }

    fn dropped(&mut self, field: &RecordField, path: String) -> FieldUse {
        let kind = field.kind.present().clone();
        let encoded = |action: &RuleAction| {
            let RuleAction::Harmless(value) = action else { return None };
            let mut bytes = Vec::new();
            json::encode(&kind, value, &mut bytes).ok().map(|()| bytes)
        };
        let harmless = self.actions(&path).filter_map(encoded).collect();
        let disposable =
            self.actions(&path).any(|action| matches!(action, RuleAction::Disposable | RuleAction::Set(_)));
        FieldUse::Dropped { kind, loss: (!disposable).then(|| self.change(Edit::Loss { path })), harmless }
    }
}
