//! What keeps brokers from serving a log that is sound: its length, and a compaction or a reader that has stopped.

use std::time::{Duration, Instant};

use crate::Error;
use crate::broker::{CompactionStatus, DeliveredPartition};
use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::log::ClusterState;
use crate::cluster::served::{self, Questioning};
use crate::cluster::{TargetCluster, examples};
use crate::pulsar::storage::COMPACTION_CURSOR;

/// How fast 4.2.4 applied events as it loaded a namespace, on one core of the machine in `docs/performance.md`.
const EVENTS_PER_SECOND: u64 = 1_300;
/// The settings that limit how long a topic waits for its namespace's policies. 0 turns one off.
const TIME_LIMITS: [&str; 2] = ["topicLoadTimeoutSeconds", "topicPoliciesCacheInitTimeoutSeconds"];
const POLL: Duration = Duration::from_millis(500);

/// What asking the brokers showed.
#[derive(Default)]
pub struct Examination {
    pub ailments: Vec<Ailment>,
    /// Why the namespace is not shown to be healthy, although nothing was found that a cure would help.
    pub doubts: Vec<String>,
}

pub fn examine(brokers: &TargetCluster, present: &ClusterState<'_>, may_nudge: bool) -> Result<Examination, Error> {
    let mut examination = Examination::default();
    examine_length(brokers, present, &mut examination);
    for partition in &present.cluster_log.delivered.partitions {
        examination.ailments.extend(stalled_compaction(brokers, partition)?);
    }
    if examination.ailments.is_empty() {
        examine_answers(brokers, present, may_nudge, &mut examination)?;
    }
    Ok(examination)
}

fn examine_length(brokers: &TargetCluster, present: &ClusterState<'_>, examination: &mut Examination) {
    let limits = TIME_LIMITS.iter().filter_map(|name| Some((brokers.setting::<u64>(name)?, name)));
    let Some((limit, setting)) = limits.filter(|(seconds, _)| *seconds > 0).min() else { return };
    let counts = &present.state.counts;
    let seconds = counts.events / EVENTS_PER_SECOND;
    if seconds < limit {
        return;
    }
    let detail = format!(
        "the log has {} events for {} policy sets. At {EVENTS_PER_SECOND} a second a broker loads them in {seconds} s, \
         and its {setting} is {limit}",
        counts.events, counts.live
    );
    // Compacting a log that is nearly all live would not shorten it.
    if (counts.superseded + counts.deleted) * 10 >= counts.events {
        examination.ailments.push(Ailment::new(AilmentKind::Backlog, detail));
    } else {
        examination.doubts.push(format!("{detail}. Compaction would not help: raise that limit"));
    }
}

fn stalled_compaction(brokers: &TargetCluster, partition: &DeliveredPartition) -> Result<Option<Ailment>, Error> {
    let (cluster, log, extent) = (&brokers.cluster, &partition.name, &partition.extent);
    if extent.stretches_after(extent.horizon).is_empty() {
        return Ok(None);
    }
    let (start, timeout) = (Instant::now(), cluster.retry_policy().timeout);
    let detail = loop {
        match cluster.compaction_status(log)? {
            CompactionStatus::Idle => return Ok(None),
            CompactionStatus::Failed(reason) => break format!("the last compaction of {log} failed: {reason}"),
            CompactionStatus::Running => {}
        }
        if cluster.extent(log)?.cursors.get(COMPACTION_CURSOR) != extent.cursors.get(COMPACTION_CURSOR) {
            return Ok(None);
        }
        if start.elapsed() >= timeout {
            break format!("the compaction of {log} is running, and has read nothing for {timeout:?} (--timeout)");
        }
        cluster.retry_policy().sleep(POLL)?;
    };
    Ok(Some(Ailment::new(AilmentKind::CompactionStalled, detail).in_log(log)))
}

fn examine_answers(
    brokers: &TargetCluster,
    present: &ClusterState<'_>,
    may_nudge: bool,
    examination: &mut Examination,
) -> Result<(), Error> {
    let questioning = Questioning { all: false, wait: brokers.cluster.retry_policy().timeout / 2, may_nudge };
    let answers = served::check(brokers, present, questioning)?;
    let topics = examples(answers.differing.keys().map(|(topic, _)| String::from_utf8_lossy(topic)));
    let differing = topics.map(|topics| format!("the brokers serve other values than the log has for {topics}"));
    match answers.outage.or(differing) {
        Some(detail) => {
            examination.ailments.extend(stalled_readers(brokers, present)?);
            examination.ailments.push(Ailment::new(AilmentKind::NotServed, detail));
        }
        None if answers.asked == 0 && !present.state.live.is_empty() => examination.doubts.push(
            "its log is sound, but the admin API answered for none of its topics, so nothing shows that it is served"
                .into(),
        ),
        None => {}
    }
    Ok(())
}

/// The brokers' readers that were short of the end when the log was read, and have not moved since.
fn stalled_readers(brokers: &TargetCluster, present: &ClusterState<'_>) -> Result<Vec<Ailment>, Error> {
    let mut ailments = Vec::new();
    for DeliveredPartition { name: log, extent, last, .. } in &present.cluster_log.delivered.partitions {
        for (cursor, next) in brokers.cluster.extent(log)?.readers() {
            if Some(next) <= *last && extent.cursors.get(cursor) == Some(&Some(next)) {
                let detail =
                    format!("the reader {cursor} has stopped at {next} of {log}, which ends at {}", extent.end);
                ailments.push(Ailment::new(AilmentKind::ReaderStalled, detail).in_log(log));
            }
        }
    }
    Ok(ailments)
}
