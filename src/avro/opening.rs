//! The fields that a datum opens with, where nearly every datum has the same: they are read once, and written into a
//! copy of the template. Without this, a history takes 6% more CPU time.

use super::plan::{Outcome, Workspace};
use super::record::{Layout, Reading, Record};

pub(super) struct Opening {
    pub bytes: Vec<u8>,
    /// Where reading goes on.
    pub reading: Reading,
    /// With the opening's values in place of their defaults.
    pub layout: Layout,
}

impl Opening {
    /// Reads the first `fields` source fields of `datum`, none of which may count as a change.
    #[cold]
    pub fn of(datum: &[u8], record: &Record, fields: usize, work: &mut Workspace) -> Outcome<Self> {
        work.sheet.load(datum);
        let mut reading = Reading::default();
        while reading.passed < fields {
            record.read_any(&mut reading, work)?;
        }
        let bytes = datum[..datum.len() - work.sheet.rest()?.0.len()].to_vec();

        let spans = &work.pieces[record.pieces].spans;
        let template = record.layout.splice(reading.set, spans, false, &mut work.sheet)?;
        let template = work.sheet.keep(template);
        let mut layout = Layout { templates: [template; 2], ..record.layout };
        // Each default has moved with the template, and by what the values before it have added.
        let mut shift = template.start - record.layout.templates[0].start;
        for (index, default) in layout.defaults.iter_mut().enumerate() {
            default.start = default.start.wrapping_add(shift);
            if reading.set & 1 << index != 0 {
                shift = shift.wrapping_add(spans[index].size).wrapping_sub(default.size);
            }
        }
        Ok(Opening { bytes, reading: Reading { set: 0, settled: reading.settled | reading.set, ..reading }, layout })
    }
}
