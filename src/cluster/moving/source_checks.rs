//! How a move can change what is in force, although it carries every value.

use std::time::Duration;

use crate::Error;
use crate::broker::Access;
use crate::cluster::log::ClusterLog;
use crate::cluster::served::{self, Questioning};
use crate::cluster::{TargetCluster, examples};
use crate::layout::{Layout, fields};
use crate::progress::{Progress, Unit};

/// How long a source's brokers may lag behind a change that someone is making just now.
const LAG: Duration = Duration::from_secs(2);

/// An unset policy falls back on the brokers' settings, which are not carried.
pub fn differing_defaults(source: &Layout, brokers: &TargetCluster) -> Vec<String> {
    let differ = |(name, old): (&String, &String)| {
        let new = brokers.setting::<String>(name)?;
        // One release has a whole number where another has a fraction.
        let is_same = *old == new || old.parse::<f64>().is_ok_and(|old| new.parse() == Ok(old));
        (!is_same)
            .then(|| format!("{name} is {old} on the old brokers and {new} here. It applies where no policy is set"))
    };
    source.broker_defaults.iter().filter_map(differ).collect()
}

/// Asks the live cluster at `url` about a sample of each namespace's topics. A broker that has stopped following its log
/// serves older values, and the move would put the log's in force.
pub fn unserved_policies(
    url: &str,
    access: &Access,
    namespaces: &[String],
    progress: &dyn Progress,
) -> Result<Vec<String>, Error> {
    let source = match TargetCluster::connect(url, access, None) {
        Err(Error::UnknownBroker { version }) => {
            return Ok(vec![format!(
                "whether the old brokers serve what their log has was not checked on Pulsar {version}"
            )]);
        }
        source => source?,
    };
    progress.begin("asking the old brokers", namespaces.len() as u64, Unit::Items);
    let check = |name: &String| -> Result<Option<String>, Error> {
        let log = ClusterLog::read(&source.cluster, name)?;
        let answers = served::check(&source, &log.fold(), Questioning { all: false, wait: LAG, may_nudge: false })?;
        let differing = examples(answers.differing.keys().map(|(topic, _)| String::from_utf8_lossy(topic)));
        let differing = differing.map(|topics| {
            format!("the old brokers serve other values than their log has for {topics}. The move carries the log's")
        });
        Ok(differing
            .or(answers.outage.map(|reason| format!("the old brokers serve no topic policies in {name}: {reason}"))))
    };
    let warnings = source.cluster.for_each(namespaces, |name| {
        let warning = match check(name) {
            Err(Error::Cluster(error)) if !source.cluster.is_cluster_wide(&error) => {
                Ok(Some(format!("what the old brokers serve in {name} was not checked: {error}")))
            }
            warning => warning,
        };
        progress.advance(1);
        warning
    })?;
    let shows_defaults = (source.target.release < fields::OLDEST_TARGET).then(|| {
        "the old brokers show their defaults for TTL, quota, rates and unacknowledged messages as each namespace's own \
         policies, and those are carried. ZooKeeper's files tell them apart"
            .to_owned()
    });
    Ok(warnings.into_iter().flatten().chain(shows_defaults).collect())
}
