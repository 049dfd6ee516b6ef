//! The file that a job writes.

use std::path::{Path, PathBuf};

use super::error::Error;
use crate::output::Output;
use crate::source;

/// Opens the output before any work is done, so that a bad path fails at once.
pub fn create_output(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Output, Error> {
    if path == "-" {
        return Err(Error::Usage(
            "the output must be a file, as it appears only once it is whole. `ledgerlift cat` prints policies".into(),
        ));
    }
    if path.is_file() && inputs.iter().any(|input| source::is_same_file(input, path)) {
        return Err(Error::OutputIsInput(path.to_owned()));
    }
    Output::create(path, force).map_err(|source| Error::write(path, source))
}
