//! The first step of every job on inputs.

use super::error::Error;
use crate::progress::Progress;
use crate::pulsar::names;
use crate::source::{Dataset, Inputs, Needs};

/// Checks the options, and loads the inputs.
pub fn load(inputs: &Inputs, needs: Needs, progress: &dyn Progress) -> Result<Dataset, Error> {
    inputs.namespaces.iter().try_for_each(|namespace| require_namespace("--namespace", namespace))?;
    let dataset = Dataset::load(inputs, needs, progress)?;
    if inputs.drop_missing_topics
        && !dataset.metadata.cluster_wide.as_ref().is_some_and(|cluster_wide| cluster_wide.lists_topics())
    {
        return Err(Error::Unsuitable(
            "--drop-missing-topics goes by ZooKeeper's list of topics. Add ZooKeeper's data directory to the inputs",
        ));
    }
    Ok(dataset)
}

pub fn require_namespace(flag: &str, name: &str) -> Result<(), Error> {
    names::split_namespace(name)
        .map(drop)
        .ok_or_else(|| Error::Usage(format!("{flag} {name}: expected TENANT/NAMESPACE")))
}
