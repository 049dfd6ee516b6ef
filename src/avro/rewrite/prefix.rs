//! Nearly every event of a log starts with the same fields: action, type, domain, tenant and namespace. They are
//! rewritten once, into a copy of the root's template, which serves until a datum starts with other bytes. Without
//! this, a history takes 6% more CPU time.

use super::plan::{PlanResult, Workspace};
use super::record::{ReadState, RecordPlan};
use super::template::Template;

pub(super) struct RewrittenPrefix {
    /// The source's bytes that a datum must start with.
    pub bytes: Vec<u8>,
    /// Where the root record's reading goes on after `bytes`.
    pub state: ReadState,
    /// The root's template, with the prefix's values in place of their defaults.
    pub template: Template,
}

impl RewrittenPrefix {
    /// Reads the first `fields` source fields of `datum`, none of which may count as a change.
    #[cold]
    pub fn of(datum: &[u8], record: &RecordPlan, fields: usize, work: &mut Workspace) -> PlanResult<Self> {
        work.scratch.load(datum);
        let mut state = ReadState::default();
        while state.next_source < fields {
            record.read_general(&mut state, work)?;
        }
        let unread = work.scratch.rest()?.0.len();
        let bytes = datum[..datum.len() - unread].to_vec();

        let values = &work.values[record.index].spans;
        let spliced = record.template.splice(state.set, values, false, &mut work.scratch)?;
        let kept = work.scratch.keep(spliced);
        let mut template = Template { bytes: [kept; 2], ..record.template };
        // Each default has moved as far as the template has, plus what the values before it have grown or shrunk by.
        let mut shift = kept.start - record.template.bytes[0].start;
        for (index, default) in template.defaults.iter_mut().enumerate() {
            default.start = default.start.wrapping_add(shift);
            if state.set & (1 << index) != 0 {
                shift = shift.wrapping_add(values[index].size).wrapping_sub(default.size);
            }
        }
        let state = ReadState { set: 0, settled: state.settled | state.set, ..state };
        Ok(RewrittenPrefix { bytes, state, template })
    }
}
