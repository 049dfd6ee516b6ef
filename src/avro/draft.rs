//! Lays out the target's side of a record while it is compiled.

use std::ops::Range;

use super::record::{Layout, Record, Source, Target, Usage};
use super::sheet::Span;
use super::wire;
use crate::limits::RECORD_FIELDS;

pub(super) struct Draft {
    /// With the place of each in the template.
    targets: Vec<(Target, Range<usize>)>,
    template: Vec<u8>,
    /// For the fields of merged records.
    room: usize,
}

impl Draft {
    pub fn new(fields: usize) -> Self {
        Draft { targets: Vec::new(), template: vec![wire::PRESENT], room: RECORD_FIELDS - fields }
    }

    pub fn next_target(&self) -> usize {
        self.targets.len()
    }

    pub fn add(&mut self, target: Target, default: &[u8]) {
        self.targets.push((target, self.template.len()..self.template.len() + default.len()));
        self.template.extend(default);
    }

    pub fn has_room(&self, fields: usize) -> bool {
        fields <= self.room
    }

    /// Adds a nullable record as if its `fields` were this one's own, which spares writing them twice. The template
    /// holds it as present, and a null replaces all of it. `add_fields` gives its sources, and this adds its tag's.
    /// Without this, a history takes 16% more CPU time.
    pub fn merge<E>(
        &mut self,
        fields: usize,
        add_fields: impl FnOnce(&mut Draft) -> Result<Vec<Source>, E>,
    ) -> Result<Vec<Source>, E> {
        let target = self.next_target();
        self.room -= fields;
        self.add(Target::default(), &[wire::PRESENT]);
        let mut sources = add_fields(self)?;
        self.targets[target].1.end = self.template.len();

        let targets = (target + 1..self.targets.len()).fold(0, |mask, inner| mask | 1 << inner);
        let repeats = sources.first().is_some_and(|first| first.repeats);
        let usage = Usage::Merged { sources: sources.len(), target, targets };
        sources.insert(0, Source { repeats, ..Source::new(true, usage) });
        Ok(sources)
    }

    /// Appends the template to the plan's `constants`.
    pub fn finish(self, mut sources: Vec<Source>, pieces: usize, constants: &mut Vec<u8>) -> Record {
        let mut nulls = 0;
        for source in sources.iter_mut().rev() {
            nulls = if source.likely_nulls > 0 { nulls + 1 } else { 0 };
            source.likely_nulls = nulls;
        }
        let start = constants.len();
        constants.extend(&self.template);
        let place = |range: Range<usize>| Span::new(start + range.start..start + range.end);
        let (targets, defaults): (Vec<_>, Vec<_>) = self.targets.into_iter().unzip();
        let layout = Layout {
            templates: [1, 0].map(|skipped| place(skipped..self.template.len())),
            defaults: std::array::from_fn(|index| defaults.get(index).cloned().map_or(Span::NULL, place)),
        };
        let mask =
            |has: fn(&Target) -> bool| targets.iter().rev().fold(0, |mask, target| mask << 1 | u64::from(has(target)));
        let required = mask(|target| target.is_required);
        let (filled, shared) = (mask(|target| target.fill.is_some()), mask(|target| target.is_shared));
        Record { sources, targets, layout, pieces, required, filled, shared }
    }
}
