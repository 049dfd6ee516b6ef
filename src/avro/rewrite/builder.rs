//! Collects a record's target fields while it is compiled, and lays out their template.

use std::ops::Range;

use super::record::{FieldUse, RecordPlan, SourceField, TargetField};
use super::scratch::Span;
use super::template::Template;
use crate::avro::wire;
use crate::limits::RECORD_FIELDS;

pub(super) struct RecordBuilder {
    targets: Vec<TargetField>,
    /// For each of `targets`, where its default lies in `template`.
    defaults: Vec<Range<usize>>,
    /// The union tag that marks the record as present, and then every field's default.
    template: Vec<u8>,
    /// How many more fields merged records may bring, given that each target field takes one bit of a `u64`.
    spare_fields: usize,
}

impl RecordBuilder {
    /// For a target record with this many fields of its own.
    pub fn new(fields: usize) -> Self {
        RecordBuilder {
            targets: Vec::new(),
            defaults: Vec::new(),
            template: vec![wire::PRESENT],
            spare_fields: RECORD_FIELDS - fields,
        }
    }

    /// The index that the next target field will get.
    pub fn next_target(&self) -> usize {
        self.targets.len()
    }

    /// `default` is the field's encoded value for a datum that does not set it.
    pub fn add(&mut self, target: TargetField, default: &[u8]) {
        let start = self.template.len();
        self.template.extend(default);
        self.targets.push(target);
        self.defaults.push(start..self.template.len());
    }

    /// Whether a nested record with this many fields can still be merged.
    pub fn has_room(&self, fields: usize) -> bool {
        fields <= self.spare_fields
    }

    /// Flattens a nested, nullable record with this many `fields` into the record that is being built. Its values are
    /// then spliced once, not first into its own template and again into its parent's. Without merging, a history takes
    /// 16% more CPU time.
    ///
    /// `add_fields` adds the nested record's target fields, and gives its source fields. The result is those source
    /// fields, after one more that stands for the nested record's union tag.
    pub fn merge<E>(
        &mut self,
        fields: usize,
        add_fields: impl FnOnce(&mut RecordBuilder) -> Result<Vec<SourceField>, E>,
    ) -> Result<Vec<SourceField>, E> {
        self.spare_fields -= fields;
        let target = self.next_target();
        self.add(TargetField::default(), &[wire::PRESENT]);
        let mut sources = add_fields(self)?;
        // The tag's default reaches over the nested fields too, so that splicing in a null replaces them all.
        self.defaults[target].end = self.template.len();

        let nested_targets = mask(target + 1..self.targets.len());
        let usage = FieldUse::Merged { sources: sources.len(), target, targets: nested_targets };
        let repeats = sources.first().is_some_and(|first| first.repeats);
        sources.insert(0, SourceField { repeats, ..SourceField::new(true, usage) });
        Ok(sources)
    }

    /// Appends the template to the plan's `constants`. `index` numbers the record among those of the plan.
    pub fn finish(self, mut sources: Vec<SourceField>, index: usize, constants: &mut Vec<u8>) -> RecordPlan {
        count_runs_of_likely_nulls(&mut sources);

        let start = constants.len();
        constants.extend(&self.template);
        let in_constants = |range: Range<usize>| Span::new(start + range.start..start + range.end);
        let untagged = in_constants(1..self.template.len());
        let tagged = in_constants(0..self.template.len());
        let mut defaults = [Span::NULL; RECORD_FIELDS];
        for (span, range) in defaults.iter_mut().zip(self.defaults) {
            *span = in_constants(range);
        }

        let targets = self.targets;
        let fields_where = |test: fn(&TargetField) -> bool| mask((0..targets.len()).filter(|at| test(&targets[*at])));
        RecordPlan {
            required: fields_where(|target| target.is_required),
            filled: fields_where(|target| target.fill.is_some()),
            shared: fields_where(|target| target.is_shared),
            template: Template { bytes: [untagged, tagged], defaults },
            sources,
            targets,
            index,
        }
    }
}

/// Turns each field's `likely_nulls` from 0 or 1 into the length of the run of such fields that starts with it.
fn count_runs_of_likely_nulls(sources: &mut [SourceField]) {
    let mut run = 0;
    for source in sources.iter_mut().rev() {
        run = if source.likely_nulls > 0 { run + 1 } else { 0 };
        source.likely_nulls = run;
    }
}

/// One bit for each of these target fields.
fn mask(indexes: impl Iterator<Item = usize>) -> u64 {
    indexes.fold(0, |mask, index| mask | (1 << index))
}
