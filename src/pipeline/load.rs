//! The first step of every job on inputs.

use super::error::Error;
use crate::progress::Progress;
use crate::pulsar::names;
use crate::source::{Dataset, Inputs, Needs};

/// Checks the options, and loads the inputs.
pub fn load(inputs: &Inputs, needs: Needs, progress: &dyn Progress) -> Result<Dataset, Error> {
    for (flag, patterns) in [("--namespace", &inputs.namespaces), ("--exclude-namespace", &inputs.excluded_namespaces)]
    {
        // A star can stand for the slash too.
        patterns.iter().filter(|pattern| !pattern.contains('*')).try_for_each(|name| require_namespace(flag, name))?;
    }
    // A job that looks into dead ledgers of its own accord says what it could not do, and goes on.
    if inputs.recover_lost && !needs.dead_ledgers && inputs.reads_only_running_bookies() {
        return Err(Error::Unsuitable(
            "--recover-lost needs the bookies' files, as no log names the ledgers that it looks for. Add the bookies' \
             journal and ledger directories to the inputs",
        ));
    }
    let dataset = Dataset::load(inputs, needs, progress)?;
    if inputs.drop_missing_topics && !dataset.metadata.lists_topics() {
        return Err(Error::Unsuitable(
            "--drop-missing-topics goes by ZooKeeper's list of topics. Add ZooKeeper's data directory or its address to the inputs",
        ));
    }
    Ok(dataset)
}

pub fn require_namespace(flag: &str, name: &str) -> Result<(), Error> {
    names::split_namespace(name)
        .map(drop)
        .ok_or_else(|| Error::Usage(format!("{flag} {name}: expected TENANT/NAMESPACE")))
}
