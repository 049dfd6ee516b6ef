//! A live cluster as an input.

use super::{Error, Inputs};
use crate::broker::{self, Cluster};
use crate::changelog::LiveRead;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::split_namespace;

/// The selected namespaces' logs, as the cluster at `url` delivers them.
pub fn read(url: &str, inputs: &Inputs, progress: &dyn Progress) -> Result<Vec<LiveRead>, Error> {
    let cluster = Cluster::connect(url, &inputs.access)?;
    let namespaces = namespaces(&cluster, &inputs.namespaces)?;
    progress.begin("reading namespaces", namespaces.len() as u64, Unit::Items);
    let mut live_reads = cluster.for_each(&namespaces, |namespace| {
        let mut log = cluster.read_log(namespace).map_err(|error| missing_or(error, namespace))?;
        progress.advance(1);
        // A namespace without a log is of interest only to someone who asked for it.
        let wanted = !log.partitions.is_empty() || !inputs.namespaces.is_empty();
        Ok::<_, Error>(wanted.then(|| take_live_read(namespace, &mut log)))
    })?;
    Ok(live_reads.iter_mut().filter_map(Option::take).collect())
}

/// Those `selected`, or else all of the cluster's.
pub fn namespaces(cluster: &Cluster, selected: &[String]) -> Result<Vec<String>, Error> {
    let mut names = if selected.is_empty() { cluster.namespaces()? } else { selected.to_vec() };
    // Topic policies do not apply in old-style namespaces, whose names have three parts.
    names.retain(|name| split_namespace(name).is_some());
    if let Some(name) = selected.iter().find(|name| !names.contains(name)) {
        return Err(Error::NoSuchNamespace { namespace: name.clone(), hint: ": write it as TENANT/NAMESPACE".into() });
    }
    names.sort();
    names.dedup();
    Ok(names)
}

fn missing_or(error: broker::Error, namespace: &str) -> Error {
    if error.has_status(404) {
        Error::NoSuchNamespace { namespace: namespace.into(), hint: String::new() }
    } else {
        error.into()
    }
}

/// Moves the entries out of `log`, which keeps what the broker said about them.
pub fn take_live_read(namespace: &str, log: &mut broker::DeliveredLog) -> LiveRead {
    let gap = |short: &broker::Shortfall| {
        format!(
            "{}. Brokers before 2.8.2 hide compacted policies, and drop them at the next compaction. The bookies' \
             files still hold them: read those, with ZooKeeper's data directory, and soon",
            short.description
        )
    };
    LiveRead {
        namespace: namespace.to_owned(),
        schemas: log.schemas.clone(),
        partitions: log.partitions.iter_mut().map(|partition| std::mem::take(&mut partition.entries)).collect(),
        doubts: Vec::new(),
        gaps: log.partitions.iter().filter_map(|partition| partition.shortfall.as_ref()).map(gap).collect(),
    }
}
