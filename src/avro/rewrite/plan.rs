//! A compiled plan, which checks a datum and rewrites it in one pass, and what one thread needs to run it.

use super::prefix::RewrittenPrefix;
use super::record::FieldValues;
use super::scratch::{Scratch, Span};
use super::value::ValuePlan;
use crate::avro::Error;
use crate::avro::wire::Fault;

/// Something that a plan does to a datum beyond reordering it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Rename {
        path: String,
        from: String,
    },
    Fill {
        path: String,
        value: String,
    },
    /// The target cannot hold this value.
    Loss {
        path: String,
    },
}

/// How to rewrite datums of one schema under another. Threads share it, each with a [`Workspace`] of its own.
pub struct Plan {
    pub(super) root: ValuePlan,
    pub(super) changes: Vec<Edit>,
    /// A null, and then the template of each record.
    pub(super) constants: Vec<u8>,
    /// How many record plans there are within `root`.
    pub(super) records: usize,
    /// How many source fields of the root make a [`RewrittenPrefix`].
    pub(super) prefix_fields: usize,
}

/// One thread's buffers for one plan, and how often each of the plan's changes was made.
pub struct Workspace {
    pub(super) scratch: Scratch,
    pub(super) values: Vec<FieldValues>,
    pub(super) counts: Vec<u64>,
    lost: bool,
    prefix: Option<Box<RewrittenPrefix>>,
}

/// The error is boxed so that the result fits two registers. Without the box, and with the general paths inlined into
/// their callers, a history takes 1.5% more CPU time.
pub(super) type PlanResult<T> = Result<T, Box<Error>>;

impl From<Fault> for Box<Error> {
    #[cold]
    fn from(fault: Fault) -> Self {
        Error::Invalid(fault).into()
    }
}

impl Workspace {
    /// How often each of [`Plan::changes`] was made, in the same order.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub(super) fn lose(&mut self, change: usize) {
        self.counts[change] += 1;
        self.lost = true;
    }
}

impl Plan {
    pub fn changes(&self) -> &[Edit] {
        &self.changes
    }

    pub fn workspace(&self) -> Workspace {
        Workspace {
            scratch: Scratch::new(&self.constants),
            values: vec![FieldValues::EMPTY; self.records],
            counts: vec![0; self.changes.len()],
            lost: false,
            prefix: None,
        }
    }

    /// Appends `datum` under the target's schema. Says whether a value was lost on the way.
    #[inline]
    pub fn run(&self, datum: &[u8], work: &mut Workspace, out: &mut Vec<u8>) -> Result<bool, Error> {
        work.lost = false;
        let written = self.rewrite(datum, work);
        // A fast path can read past the datum's end. That is reported first, since it may have caused any other error.
        work.scratch.rest()?;
        let written = written.map_err(|error| *error)?;
        work.scratch.expect_end()?;
        out.extend_from_slice(work.scratch.get(written));
        Ok(work.lost)
    }

    #[inline(always)]
    fn rewrite(&self, datum: &[u8], work: &mut Workspace) -> PlanResult<Span> {
        let ValuePlan::Record(record) = &self.root else {
            work.scratch.load(datum);
            return self.root.run(false, work);
        };
        let prefix = match work.prefix.take() {
            Some(prefix) if datum.starts_with(&prefix.bytes) => prefix,
            _ => RewrittenPrefix::of(datum, record, self.prefix_fields, work)?.into(),
        };
        work.scratch.load(&datum[prefix.bytes.len()..]);
        let written = record.resume(prefix.state, &prefix.template, false, work);
        work.prefix = Some(prefix);
        written
    }
}
