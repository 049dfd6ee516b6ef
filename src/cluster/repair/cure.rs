//! The cure for one namespace. Each round reads the log afresh and treats what is left, so a rerun picks up anywhere.

use super::diagnosis::{self, Diagnosis};
use super::settings::SettingsBackup;
use crate::Error;
use crate::broker::Pace;
use crate::cluster::TargetCluster;
use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::log::{ClusterLog, ClusterState};
use crate::policy::event::Event;
use crate::pulsar::names::LogName;

const ROUNDS: usize = 4;

/// Gives what is still wrong afterwards. `saved` is the diagnosis, whose state is on disk by now.
pub fn run(
    brokers: &TargetCluster,
    saved: &Diagnosis,
    settings_backup: &SettingsBackup,
    pace: &dyn Pace,
) -> Result<Vec<Ailment>, Error> {
    let (cluster, name) = (&brokers.cluster, saved.name.as_str());
    let logs = cluster.load(name)?;
    brokers.protect(&logs)?;
    let (mut round, mut just_unloaded) = (0, false);
    loop {
        let cluster_log = ClusterLog::read(cluster, name)?;
        let present = cluster_log.fold();
        let (mut diagnosis, _) = diagnosis::examine(brokers, &present, &saved.updates)?;
        if diagnosis.ailments.is_empty() {
            diagnosis.ailments.extend(diagnosis::not_served(brokers, &present, true)?);
        }
        if diagnosis.ailments.is_empty() || round == ROUNDS {
            return Ok(diagnosis.ailments);
        }
        round += 1;

        let only = |kind| diagnosis.ailments.iter().all(|ailment| ailment.id == kind);
        // 2.8.1 can load only part of a compacted log, however often it tries, but it does apply new events.
        let republish = only(AilmentKind::Lost) || (only(AilmentKind::NotServed) && just_unloaded);
        if republish {
            settings_backup.register_schema(brokers, &logs)?;
            brokers.publish(&logs, &diagnosis.updates, pace)?;
        } else {
            if !only(AilmentKind::NotServed) {
                settings_backup.register_schema(brokers, &logs)?;
                rewrite(brokers, &logs, &present, diagnosis, pace)?;
            }
            // A broker's reader that has failed once stays dead until the namespace is loaded again.
            cluster.unload(name)?;
        }
        just_unloaded = !republish;
    }
}

/// Supersedes every event in the log, and compacts the old ones away: brokers read those first, and stop at them.
fn rewrite(
    brokers: &TargetCluster,
    logs: &[LogName],
    present: &ClusterState<'_>,
    diagnosis: Diagnosis,
    pace: &dyn Pace,
) -> Result<(), Error> {
    let mut updates = diagnosis.updates;
    // A log that ends in a deletion can leave an old broker waiting for ever, once that is compacted away.
    updates.extend(brokers.empty_updates(present.state.deletions.iter().map(Event::subject))?);
    for (log, written) in logs.iter().zip(brokers.publish(logs, &updates, pace)?) {
        let read = present.cluster_log.delivered.partitions.iter().find(|partition| partition.name == *log);
        if let Some(last) = written.or(read.and_then(|partition| partition.last)) {
            brokers.cluster.compact_through(log, last)?;
        }
    }
    Ok(())
}
