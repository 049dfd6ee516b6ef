//! Lays the saved state, stray logs and the inputs over what the brokers deliver, and names what they show to be missing.

use std::collections::BTreeSet;

use super::diagnosis::{Diagnosis, Examiner};
use super::latest::{Added, Latest};
use super::refusals::Reliance;
use super::saved::Saved;
use crate::Error;
use crate::broker::{Cause, LedgerRole};
use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::log::{ClusterLog, ClusterState};
use crate::cluster::{TargetCluster, examples};
use crate::pipeline::{FoldedNamespace, LostBy};
use crate::pulsar::names::LogName;

/// Gives the latest state, and how far it rests on each source. What is found goes into `diagnosis`.
pub fn gather<'i>(
    examiner: &Examiner<'i>,
    present: &ClusterState<'_>,
    input: Option<&'i FoldedNamespace<'i>>,
    saved: Option<&Saved>,
    diagnosis: &mut Diagnosis,
) -> Result<(Latest, Reliance<'i>), Error> {
    let (brokers, delivered) = (examiner.brokers, &present.cluster_log.delivered);
    let is_short = delivered.shortfalls().next().is_some();
    let mut latest = Latest::delivered(brokers, present)?;
    let mut reliance = Reliance { input, is_saved: saved.is_some(), ..Reliance::default() };
    // Entries that were not delivered are an ailment already, and explain whatever the log lacks.
    let note = |diagnosis: &mut Diagnosis, added: &Added, stray: Option<&LogName>| {
        diagnosis.due.extend(added.subjects().cloned());
        diagnosis.ailments.extend(ailments(added, stray).filter(|_| !is_short));
    };
    if let Some(updates) = saved.and_then(|saved| saved.updates(&diagnosis.name)) {
        note(diagnosis, &latest.add_saved(updates), None);
        // The saved state has all that the other sources gave. Only damage that shows later needs them again.
        if delivered.shortfalls().all(|short| short.cause == Cause::Hidden) {
            return Ok((latest, reliance));
        }
    }
    reliance.has_holes = is_short;

    let mut unread = Vec::new();
    for stray in &delivered.strays {
        match read_stray(brokers, stray)? {
            Ok(log) => note(diagnosis, &latest.add(brokers, &log.fold().state, &log.dataset.schemas)?, Some(stray)),
            Err(cause) => unread.push((stray, cause)),
        }
    }
    let unread_stray = unread.first().map(|(stray, _)| *stray);
    if let Some(input) = input {
        let added = latest.add(brokers, &input.state, &examiner.inputs.dataset.schemas)?;
        reliance.has_added = added.subjects().next().is_some();
        note(diagnosis, &added, unread_stray);
        let recovered = input.recovered.iter().map(|lost| lost.report());
        diagnosis.recovered =
            recovered.filter(|set| diagnosis.due.contains(&(set.topic.clone(), set.global))).collect();

        let left: Vec<_> = ailments(&left_in_dead_ledgers(examiner, input, &latest), unread_stray).collect();
        reliance.needs_recovery = diagnosis.ailments.is_empty() && !left.is_empty();
        if reliance.needs_recovery {
            diagnosis.ailments.extend(left);
        } else {
            diagnosis
                .doubts
                .extend(left.iter().map(|ailment| format!("{}. --recover-lost brings them back", ailment.detail)));
        }
    }

    let has_compared =
        reliance.has_added || reliance.needs_recovery || input.is_some_and(|input| input.source.log().is_some());
    for (stray, cause) in unread.iter().filter(|_| !has_compared) {
        let ailment = stray_log(stray, &format!("It cannot be read: {cause}"));
        // Policies in the log that brokers do read may have come from an earlier repair.
        if present.state.counts.events == 0 {
            reliance.has_unread_stray = true;
            diagnosis.ailments.push(ailment);
        } else {
            diagnosis.doubts.push(format!("{}. To compare it, pass the cluster's files", ailment.detail));
        }
    }
    Ok((latest, reliance))
}

/// What `--recover-lost` would add from a log that was deleted or left stray, or from a skipped ledger.
fn left_in_dead_ledgers<'i>(examiner: &Examiner<'i>, input: &FoldedNamespace<'i>, latest: &Latest) -> Added {
    let mut left = Added::default();
    if examiner.inputs.inputs.recover_lost {
        return left;
    }
    for lost in examiner.inputs.lost_policies(input).0.iter().filter(|lost| latest.is_news(&lost.event)) {
        let subject = (lost.event.topic_name().into_owned(), lost.event.global);
        match lost.cause {
            LostBy::SkippedLedger => left.outdated.push((subject, lost.event.origin.ledger)),
            LostBy::StrayLog | LostBy::DeletedLog => left.absent.push(subject),
            // On the releases that lose policies in compaction, a deleted topic looks the same.
            LostBy::Compaction => {}
        }
    }
    left
}

/// What it says of the log that another source had these to add. `stray` is the stray log that they were in, if any.
fn ailments(added: &Added, stray: Option<&LogName>) -> impl Iterator<Item = Ailment> + use<> {
    let absent = examples(added.absent.iter().map(|(topic, _)| topic)).map(|topics| match stray {
        Some(stray) => stray_log(stray, &format!("The log that they read lacks the policies of {topics}")),
        None => Ailment::new(AilmentKind::Lost, format!("the log has lost the policies of {topics}")),
    });
    let ledgers: BTreeSet<_> = added.outdated.iter().map(|(_, ledger)| *ledger).collect();
    let topics = examples(added.outdated.iter().map(|((topic, _), _)| topic));
    let outdated = topics.zip(examples(&ledgers)).map(|(topics, listed)| {
        let detail = format!("the log has dropped data ledger {listed}, and with it the latest policies of {topics}");
        Ailment::new(AilmentKind::SkippedLedger, detail).in_ledger(LedgerRole::Data, ledgers.first().copied())
    });
    absent.into_iter().chain(outdated)
}

fn stray_log(stray: &LogName, finding: &str) -> Ailment {
    let detail = format!("brokers ignore {stray}, which the log's partition metadata leaves out. {finding}");
    Ailment::new(AilmentKind::StrayLog, detail).in_log(stray)
}

/// The stray log if all of it can be read, or else why not. 4.2.4 refuses to load one.
fn read_stray(brokers: &TargetCluster, stray: &LogName) -> Result<Result<ClusterLog, String>, Error> {
    let log = match brokers.cluster.read_partitions(std::slice::from_ref(stray)) {
        Err(error) if brokers.cluster.is_cluster_wide(&error) => return Err(error.into()),
        Err(error) => return Ok(Err(error.to_string())),
        Ok(delivered) => ClusterLog::of(&stray.namespace, delivered, Some(brokers.target.schema.clone())),
    };
    let gap = log.fold().assessment.gaps.first().map(ToString::to_string);
    Ok(gap.map_or(Ok(log), Err))
}
