//! A live cluster as an input.

use super::{Error, Inputs};
use crate::broker::{self, Cluster};
use crate::changelog::LiveRead;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::split_namespace;

/// The selected namespaces' logs, as the cluster at `url` delivers them.
pub fn read(url: &str, inputs: &Inputs, progress: &dyn Progress) -> Result<Vec<LiveRead>, Error> {
    let cluster = Cluster::connect(url, &inputs.access)?;
    let namespaces = namespaces(&cluster, inputs)?;
    progress.begin("reading namespaces", namespaces.len() as u64, Unit::Items);
    let mut live_reads = cluster.for_each(&namespaces, |namespace| {
        let mut log = cluster.read_log(namespace).map_err(|error| missing_or(error, namespace))?;
        progress.advance(1);
        // A namespace without a log is of interest only to someone who asked for it.
        let wanted = !log.partitions.is_empty() || inputs.namespaces.iter().any(|name| name == namespace);
        Ok::<_, Error>(wanted.then(|| take_live_read(namespace, &mut log)))
    })?;
    Ok(live_reads.iter_mut().filter_map(Option::take).collect())
}

/// The cluster's namespaces that `inputs` select.
pub fn namespaces(cluster: &Cluster, inputs: &Inputs) -> Result<Vec<String>, Error> {
    let selected = inputs.named_namespaces();
    let mut names = selected.clone().map_or_else(|| cluster.namespaces(), Ok)?;
    // Topic policies do not apply in old-style namespaces, whose names have three parts.
    names.retain(|name| split_namespace(name).is_some() && inputs.selects(name));
    if let Some(name) = selected.iter().flatten().find(|name| !names.contains(name)) {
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
        horizons: log.partitions.iter().map(|partition| partition.horizon).collect(),
        gaps: log.partitions.iter().filter_map(|partition| partition.shortfall.as_ref()).map(gap).collect(),
    }
}
