//! What the inputs hold, per namespace, and whether it is all there.

use crate::pipeline::{self, Error, Folded, Report, Validation};
use crate::source::Needs;
use crate::{Inputs, Progress};

/// An `incomplete` verdict is an answer here, not an error, unless the inputs are required to be complete.
pub fn run(inputs: &Inputs, progress: &dyn Progress) -> Result<Report, Error> {
    let dataset = pipeline::load(inputs, Needs::default(), progress)?;
    let folded = Folded::new(&dataset, inputs, Validation::Live, progress);
    if inputs.require_complete {
        folded.require_usable()?;
    }
    Ok(Report::of(&folded))
}
