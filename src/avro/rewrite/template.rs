//! A target record with every field at its default, into which the values that a datum sets are spliced.

use super::scratch::{Scratch, Span};
use crate::avro::wire::Fault;
use crate::limits::RECORD_FIELDS;

pub(super) struct Template {
    /// Every field's default, back to back: at index 0 alone, and at index 1 behind a union's tag.
    pub bytes: [Span; 2],
    /// For each target field, where its default lies within `bytes`.
    pub defaults: [Span; RECORD_FIELDS],
}

impl Template {
    /// Writes the template, with `values` in place of the defaults of the fields whose bits are in `set`.
    #[inline(always)]
    pub fn splice(
        &self,
        set: u64,
        values: &[Span; RECORD_FIELDS],
        tagged: bool,
        scratch: &mut Scratch,
    ) -> Result<Span, Fault> {
        let edits = bits(set).map(|index| (self.defaults[index], values[index]));
        scratch.splice(self.bytes[usize::from(tagged)], edits)
    }
}

/// The indexes of the bits that are set in `mask`, lowest first.
#[inline(always)]
pub(super) fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}
