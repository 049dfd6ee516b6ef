//! A live cluster as an input.

use super::policy_service::Expected;
use super::{Backend, Error, Inputs, PolicyService};
use crate::broker::{self, Cluster, Shortfall, ShortfallCause};
use crate::changelog::{ApiRead, LiveRead};
use crate::metadata::scope;
use crate::policy::schema::Schema;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::split_namespace;

/// The namespaces' logs, as the cluster delivers them. A namespace that cannot be read has a gap.
pub fn read(
    cluster: &Cluster,
    namespaces: &[String],
    inputs: &Inputs,
    progress: &dyn Progress,
) -> Result<Vec<LiveRead>, Error> {
    progress.begin("reading namespaces", namespaces.len() as u64, Unit::Items);
    let logs = cluster.for_each(namespaces, |namespace| {
        let log = cluster.read_log(namespace);
        progress.advance(1);
        match log {
            Err(error) if cluster.is_cluster_wide(&error) => Err(error),
            log => Ok(log),
        }
    })?;
    // If no log could be read, and no broker objected to any, the fault is in how the cluster was reached.
    let was_reached = logs.iter().any(|log| match log {
        Ok(log) => !log.partitions.is_empty(),
        Err(error) => matches!(error, broker::Error::Status { .. } | broker::Error::Broker { .. }),
    });

    let mut live_reads = Vec::new();
    for (namespace, log) in namespaces.iter().zip(logs) {
        let is_named = inputs.namespaces.contains(namespace);
        match log {
            // A namespace without a log is of interest only to someone who asked for it.
            Ok(log) if log.partitions.is_empty() && log.strays.is_empty() && !is_named => {}
            Ok(mut log) => live_reads.push(take_live_read(namespace, &mut log)),
            Err(error) if error.has_status(404) && !matches!(cluster.namespace_policies(namespace), Ok(Some(_))) => {
                if is_named {
                    return Err(Error::NoSuchNamespace { namespace: namespace.clone(), hint: String::new() });
                }
            }
            Err(error) if !was_reached => return Err(error.into()),
            Err(error) => {
                let gaps = vec![format!("its log cannot be read: {}", explain(cluster, namespace, &error))];
                live_reads.push(LiveRead { namespace: namespace.clone(), gaps, ..LiveRead::default() });
            }
        }
    }
    Ok(live_reads)
}

/// The policies of those of the `namespaces` that keep them in no log, in the same order.
pub fn read_without_logs(
    cluster: &Cluster,
    service: &PolicyService,
    namespaces: &[String],
    schema: &Schema,
    progress: &dyn Progress,
) -> Result<Vec<ApiRead>, Error> {
    if *service == PolicyService::Log {
        return Ok(Vec::new());
    }
    progress.begin("asking for policies", namespaces.len() as u64, Unit::Items);
    let read = |namespace: &String| match service.backend(cluster, namespace) {
        Err(error) if cluster.is_cluster_wide(&error) => Err(error),
        // Reading its log fails in the same way, and says why.
        Err(_) | Ok(Backend::Log) => Ok(None),
        Ok(_) if matches!(cluster.namespace_policies(namespace), Ok(None)) => Ok(None),
        Ok(_) => service.read(cluster, namespace, schema, &Expected::new()).map(Some),
    };
    let reads = cluster.for_each(namespaces, |namespace| read(namespace).inspect(|_| progress.advance(1)))?;
    Ok(reads.into_iter().flatten().collect())
}

/// The error, after what the namespace's own policies show of its cause.
pub fn explain(cluster: &Cluster, namespace: &str, error: &broker::Error) -> String {
    let policies = cluster.namespace_policies(namespace).ok().flatten().unwrap_or_default();
    let owners: Vec<_> =
        policies["replication_clusters"].as_array().into_iter().flatten().filter_map(|name| name.as_str()).collect();
    if policies["deleted"] == true {
        format!("the namespace is half deleted ({error})")
    } else if !owners.is_empty() && cluster.name().is_ok_and(|own| !owners.contains(&own.as_str())) {
        format!("the namespace belongs to {}, and not to this cluster ({error})", owners.join(", "))
    } else {
        error.to_string()
    }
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

/// A warning for each `--namespace` that matches none of the cluster's selected `namespaces`.
pub fn unmatched<'a>(inputs: &'a Inputs, namespaces: &'a [String]) -> impl Iterator<Item = String> + 'a {
    let idle = inputs.namespaces.iter().filter(|pattern| !namespaces.iter().any(|name| scope::matches(pattern, name)));
    idle.map(|pattern| format!("--namespace {pattern} matches no namespace of the cluster"))
}

/// Moves the entries out of `log`, which keeps what the broker said about them.
pub fn take_live_read(namespace: &str, log: &mut broker::DeliveredLog) -> LiveRead {
    let shortfall = |short: &Shortfall| match short.cause {
        ShortfallCause::TimedOut(_) => short.to_string(),
        _ => format!(
            "{short}. The bookies may still hold them: read those, with --from-bookies or a zk: input, and soon"
        ),
    };
    let schema_faults = log.schema_faults.iter().map(|fault| format!("schema {fault}"));
    // Once the log that brokers read has events, it is what is in force, and may hold the stray's from a repair.
    let is_empty = log.partitions.iter().all(|partition| partition.last.is_none());
    let strays = log.strays.iter().filter(|_| is_empty).map(|stray| {
        format!("its log is empty, and its policies may be in {stray}, which the partition metadata leaves out. See `ledgerlift repair`")
    });
    LiveRead {
        namespace: namespace.to_owned(),
        schemas: log.schemas.clone(),
        partitions: log.partitions.iter_mut().map(|partition| std::mem::take(&mut partition.entries)).collect(),
        horizons: log.partitions.iter().map(|partition| partition.extent.horizon).collect(),
        gaps: log.shortfalls().map(shortfall).chain(schema_faults).chain(strays).collect(),
    }
}
