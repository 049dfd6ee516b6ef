//! A compiled plan, which checks a datum and rewrites it in one pass, and what one thread needs to run it.

use super::Error;
use super::opening::Opening;
use super::record::Pieces;
use super::sheet::{Sheet, Span};
use super::step::Step;
use super::wire::Fault;

/// Something that a plan does to a datum beyond reordering it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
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

pub struct Plan {
    pub(super) root: Step,
    pub(super) changes: Vec<Change>,
    /// Every record's template.
    pub(super) constants: Vec<u8>,
    pub(super) records: usize,
    /// How many source fields of the root make an [`Opening`].
    pub(super) opening_fields: usize,
}

/// One thread's buffers for one plan, and how often each of the plan's changes was made.
pub struct Workspace {
    pub(super) sheet: Sheet,
    pub(super) pieces: Vec<Pieces>,
    pub(super) counts: Vec<u64>,
    lost: bool,
    opening: Option<Box<Opening>>,
}

/// Boxed, so that a step's result fits two registers. Without this, `Step::run_any` and the `inline(never)` on the
/// general ways, a history takes 1.5% more CPU time.
pub(super) type Outcome<T> = Result<T, Box<Error>>;

impl From<Fault> for Box<Error> {
    #[cold]
    fn from(fault: Fault) -> Self {
        Error::Invalid(fault).into()
    }
}

impl Workspace {
    /// Parallel to [`Plan::changes`].
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub(super) fn lose(&mut self, change: usize) {
        self.counts[change] += 1;
        self.lost = true;
    }
}

impl Plan {
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn workspace(&self) -> Workspace {
        let (pieces, counts) = (vec![Pieces::EMPTY; self.records], vec![0; self.changes.len()]);
        Workspace { sheet: Sheet::new(&self.constants), pieces, counts, lost: false, opening: None }
    }

    /// Appends `datum` under the target's schema. Says whether a value was lost on the way.
    #[inline]
    pub fn run(&self, datum: &[u8], work: &mut Workspace, out: &mut Vec<u8>) -> Result<bool, Error> {
        work.lost = false;
        let written = self.rewrite(datum, work);
        // Whatever else went wrong, it may have come from reading past the end.
        work.sheet.rest()?;
        let written = written.map_err(|error| *error)?;
        work.sheet.expect_end()?;
        out.extend_from_slice(work.sheet.get(written));
        Ok(work.lost)
    }

    #[inline(always)]
    fn rewrite(&self, datum: &[u8], work: &mut Workspace) -> Outcome<Span> {
        let Step::Record(record) = &self.root else {
            work.sheet.load(datum);
            return self.root.run(false, work);
        };
        let opening = match work.opening.take() {
            Some(opening) if datum.starts_with(&opening.bytes) => opening,
            _ => Opening::of(datum, record, self.opening_fields, work)?.into(),
        };
        work.sheet.load(&datum[opening.bytes.len()..]);
        let written = record.resume(opening.reading, &opening.layout, false, work);
        work.opening = Some(opening);
        written
    }
}
