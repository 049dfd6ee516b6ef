//! The other clusters that a namespace replicates to. Each global event reaches their logs too.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::TargetCluster;
use super::log::ClusterLog;
use super::sets::PolicySets;
use crate::Error;
use crate::broker::{self, Cluster};
use crate::policy::schema::Schema;
use crate::source::policy_service::Expected;
use crate::source::{Backend, PolicyService};
use crate::state::Relation;

const FIRST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(4);

/// Whether a namespace's global policy sets have reached one of the clusters that it replicates to.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Peer {
    /// The cluster's name.
    pub cluster: String,
    /// How many of the sets its log has.
    pub reached: u64,
    /// The topics whose set its log lacks, or has with other values.
    pub not_reached: Vec<String>,
    /// Why it could not be asked, if so.
    pub not_asked: Option<String>,
}

/// The names in one of the lists of a namespace's own policies.
pub fn listed<'a>(settings: &'a Value, list: &str) -> Vec<&'a str> {
    settings[list].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The peers of a namespace with these `settings`. For a role that may not see those, any registered cluster may be one.
pub fn names(brokers: &TargetCluster, settings: &Value) -> Result<Vec<String>, broker::Error> {
    let mut names = match settings {
        Value::Null => broker::if_told(brokers.cluster.registered_clusters())?.unwrap_or_default(),
        _ => listed(settings, "replication_clusters").into_iter().map(str::to_owned).collect(),
    };
    names.retain(|name| Some(name) != brokers.name.as_ref() && name != "global");
    names.sort();
    Ok(names)
}

/// A peer's log. The inner error says why it cannot be had whole.
pub fn read(
    brokers: &TargetCluster,
    name: &str,
    namespace: &str,
) -> Result<Result<(Cluster, ClusterLog), String>, Error> {
    let read = brokers.peer(name).and_then(|peer| {
        let service = PolicyService::ask(&peer)?;
        let log = match service.backend(&peer, namespace)? {
            Backend::Log => ClusterLog::read(&peer, namespace)?,
            _ => ClusterLog::ask(&peer, &service, namespace, &Schema::newest(), &Expected::new())?,
        };
        Ok((log, peer))
    });
    match read {
        Err(error @ broker::Error::Interrupted) => Err(error.into()),
        Err(error) => Ok(Err(error.to_string())),
        Ok((log, peer)) => {
            let gap = log.fold().assessment.gaps.first().map(ToString::to_string);
            Ok(gap.map_or(Ok((peer, log)), Err))
        }
    }
}

/// Reads a peer's log until it has all of `global`, or `wait` has passed.
pub fn await_sets(
    brokers: &TargetCluster,
    name: &str,
    namespace: &str,
    global: PolicySets<'_>,
    wait: Duration,
) -> Result<Peer, Error> {
    let (deadline, mut pause) = (Instant::now() + wait, FIRST_POLL);
    let mut peer = Peer { cluster: name.to_owned(), reached: 0, not_reached: Vec::new(), not_asked: None };
    loop {
        let log = match read(brokers, name, namespace)? {
            Ok((_, log)) => log,
            Err(reason) => return Ok(Peer { not_asked: Some(reason), ..peer }),
        };
        let state = log.fold();
        let comparisons = global.compare(PolicySets::of_log(&state))?;
        let behind = comparisons.iter().filter(|pair| pair.relation != Relation::Same).filter_map(|pair| pair.a);
        peer.not_reached = behind.map(|event| event.topic_name().into_owned()).collect();
        peer.reached = (global.events.len() - peer.not_reached.len()) as u64;
        if peer.not_reached.is_empty() || Instant::now() >= deadline {
            return Ok(peer);
        }
        brokers.cluster.retry_policy().sleep(pause)?;
        pause = (pause * 2).min(LONGEST_POLL);
    }
}
