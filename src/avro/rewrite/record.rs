//! How one record is checked and rewritten: its source fields are read in order, and then its template is spliced.

use super::fast_path::{self, FastPath};
use super::plan::{PlanResult, Workspace};
use super::scratch::{Lookahead, Scratch, Span};
use super::template::{Template, bits};
use super::value::ValuePlan;
use crate::avro::wire;
use crate::avro::{Error, Type};
use crate::limits::RECORD_FIELDS;

pub(super) struct RecordPlan {
    pub sources: Vec<SourceField>,
    pub targets: Vec<TargetField>,
    pub template: Template,
    /// Which of a workspace's [`FieldValues`] belongs to this record.
    pub index: usize,
    /// One bit for each target field that has no default.
    pub required: u64,
    /// One bit for each target field whose default counts as a fill.
    pub filled: u64,
    /// One bit for each target field that a source field of another name may feed.
    pub shared: u64,
}

pub(super) struct SourceField {
    pub nullable: bool,
    /// Nearly every datum has the same value in this field as the datum before it.
    pub repeats: bool,
    /// How many fields from this one on are likely to be null, and then need no work.
    pub likely_nulls: usize,
    pub usage: FieldUse,
    pub fast_path: FastPath,
    /// The target field that the fast path feeds.
    pub target: usize,
}

impl SourceField {
    pub fn new(nullable: bool, usage: FieldUse) -> Self {
        let (fast_path, target) = FastPath::of(nullable, &usage);
        SourceField { nullable, repeats: false, likely_nulls: 0, usage, fast_path, target }
    }
}

/// What becomes of a source field's value.
pub(super) enum FieldUse {
    /// The common case: tag and value go unchanged to one target field.
    Verbatim { kind: Type, target: usize },
    /// The value is rewritten, once for each target field that it feeds.
    Assigned(Vec<Assignment>),
    /// The union tag of a nested record that was flattened into this one. The next `sources` source fields are the
    /// nested record's. `target` is the tag's target field, and `targets` has a bit for each nested target field.
    Merged { sources: usize, target: usize, targets: u64 },
    /// The target has no place for the value. Unless its bytes are among `harmless`, it counts as the change `loss`.
    Dropped { kind: Type, loss: Option<usize>, harmless: Vec<Vec<u8>> },
}

impl FieldUse {
    /// The value's plan and its target field, if the value goes to one nullable field of the same name.
    pub fn only_assignment(&self) -> Option<(&ValuePlan, usize)> {
        let FieldUse::Assigned(assignments) = self else { return None };
        let [Assignment { value_plan, target, tagged: true, is_shared: false, .. }] = &assignments[..] else {
            return None;
        };
        Some((value_plan, *target))
    }
}

/// Rewrites a source field's value into one target field.
pub(super) struct Assignment {
    pub value_plan: ValuePlan,
    pub target: usize,
    /// The target field is nullable, so its value starts with a union's tag.
    pub tagged: bool,
    /// Other source fields may feed the same target.
    pub is_shared: bool,
    /// This assignment counts only if no other source field has set the target.
    pub fallback: bool,
    /// The change to count, if the two fields have different names.
    pub rename: Option<usize>,
}

#[derive(Default)]
pub(super) struct TargetField {
    pub path: Box<str>,
    /// The change to count when the field is left at its default.
    pub fill: Option<usize>,
    /// The field has no default, so a datum that does not set it is an error.
    pub is_required: bool,
    /// A source field of another name may feed this one.
    pub is_shared: bool,
}

/// The new values of one record's target fields, and the rename that each came by.
#[derive(Clone)]
pub(super) struct FieldValues {
    pub spans: [Span; RECORD_FIELDS],
    renames: [Option<usize>; RECORD_FIELDS],
}

impl FieldValues {
    pub const EMPTY: FieldValues = FieldValues { spans: [Span::NULL; _], renames: [None; _] };
}

/// How far one record has been read.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadState {
    /// The index of the next source field to read.
    pub next_source: usize,
    /// One bit for each target field whose value is in [`FieldValues`].
    pub set: u64,
    /// One bit for each target field that needs no value: it lies in a null record, or the template holds its value.
    pub settled: u64,
}

impl RecordPlan {
    pub fn run(&self, tagged: bool, work: &mut Workspace) -> PlanResult<Span> {
        self.resume(ReadState::default(), &self.template, tagged, work)
    }

    /// Reads the source fields that `state` has not reached, and writes the record from `template`.
    #[inline(never)]
    pub fn resume(
        &self,
        mut state: ReadState,
        template: &Template,
        tagged: bool,
        work: &mut Workspace,
    ) -> PlanResult<Span> {
        while self.read_fast(&mut state, &mut work.scratch, &mut work.values[self.index]) {
            self.read_general(&mut state, work)?;
        }
        let defaulted = !(state.set | state.settled);
        if let Some(missing) = bits(self.required & defaulted).next() {
            return Err(Error::Missing(self.targets[missing].path.clone()).into());
        }
        let FieldValues { spans, renames } = &work.values[self.index];
        bits(self.filled & defaulted)
            .filter_map(|index| self.targets[index].fill)
            .for_each(|fill| work.counts[fill] += 1);
        let renames = bits(self.shared & state.set).filter_map(|index| renames[index]);
        renames.for_each(|change| work.counts[change] += 1);
        Ok(template.splice(state.set, spans, tagged, &mut work.scratch)?)
    }

    /// Reads source fields for as long as their fast paths accept them. Says whether any are left.
    #[inline(always)]
    fn read_fast(&self, state: &mut ReadState, scratch: &mut Scratch, values: &mut FieldValues) -> bool {
        let (written, mut unwritten) = scratch.split();
        // The loop works on copies, which stay in registers, and stores them back at the end.
        let mut at = *written.read_at as u32;
        let mut sources = &self.sources[state.next_source..];
        let mut set = state.set;
        while let [first, ..] = sources {
            // A null is one zero byte, so a run of nulls is skipped at once. One by one, a history takes 41%
            // more CPU time.
            if first.likely_nulls > 0 {
                let nulls = written.ahead(at).map_or(0, leading_zero_bytes).min(first.likely_nulls);
                at += nulls as u32;
                sources = &sources[nulls..];
            }
            let ([source, rest @ ..], Some(ahead)) = (sources, written.ahead(at)) else { break };
            let in_place = |size| Span::sized(at, size);
            let value = match &source.fast_path {
                FastPath::Scalar(scalar) => scalar.size(ahead).map(in_place),
                FastPath::Reorder(reorder) => unwritten.write(|out| reorder.run(ahead, out)),
                FastPath::Text => fast_path::text_size(ahead).map(in_place),
                FastPath::Enter if ahead[0] == wire::PRESENT => {
                    at += 1;
                    sources = rest;
                    continue;
                }
                _ => None,
            };
            let Some(value) = value else { break };
            // The remainder changes no index, and spares the bounds check.
            values.spans[source.target % RECORD_FIELDS] = value;
            set |= 1 << source.target;
            at += value.size;
            sources = rest;
        }
        *written.read_at = at as usize;
        state.next_source = self.sources.len() - sources.len();
        state.set = set;
        !sources.is_empty()
    }

    /// The general path: reads the next source field, whatever it holds.
    #[inline(never)]
    pub fn read_general(&self, state: &mut ReadState, work: &mut Workspace) -> PlanResult<()> {
        let source = &self.sources[state.next_source];
        let start = work.scratch.read_at;
        state.next_source += 1;
        let is_present = !source.nullable || work.scratch.read(wire::is_present)?.0;
        match (&source.usage, is_present) {
            (&FieldUse::Merged { sources, target, targets }, false) => {
                work.values[self.index].spans[target] = Span::NULL;
                state.next_source += sources;
                state.set |= 1 << target;
                state.settled |= targets;
            }
            (_, false) | (FieldUse::Merged { .. }, _) => {}
            (FieldUse::Verbatim { kind, target }, _) => {
                work.scratch.read(|reader| wire::skip(reader, kind))?;
                work.values[self.index].spans[*target] = Span::new(start..work.scratch.read_at);
                state.set |= 1 << target;
            }
            (FieldUse::Assigned(assignments), _) => {
                let value = work.scratch.read_at;
                for Assignment { value_plan, target, tagged, fallback, rename, .. } in assignments {
                    work.scratch.read_at = value;
                    let span = value_plan.run(*tagged, work)?;
                    if !fallback || state.set & (1 << target) == 0 {
                        let FieldValues { spans, renames } = &mut work.values[self.index];
                        spans[*target] = span;
                        renames[*target] = *rename;
                        state.set |= 1 << target;
                    }
                }
            }
            (FieldUse::Dropped { kind, loss, harmless }, _) => {
                let ((), value) = work.scratch.read(|reader| wire::skip(reader, kind))?;
                if let Some(loss) = loss.filter(|_| !harmless.iter().any(|known| known == work.scratch.get(value))) {
                    work.lose(loss);
                }
            }
        }
        Ok(())
    }
}

/// How many zero bytes `ahead` starts with, up to 16.
#[inline(always)]
fn leading_zero_bytes(ahead: &Lookahead) -> usize {
    ahead.first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes).trailing_zeros() as usize / 8)
}
