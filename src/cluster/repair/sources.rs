//! Lays the saved state, stray logs and the inputs over what the brokers deliver, and names what they show to be missing.

use std::collections::BTreeSet;

use super::backups;
use super::diagnosis::{Diagnosis, Examiner};
use super::latest::{Added, Latest, label};
use super::refusals::Reliance;
use super::saved::Saved;
use crate::Error;
use crate::broker::{DeliveredLog, DeliveredPartition, LedgerRole, ShortfallCause};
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
    diagnosis.ailments.extend(input.into_iter().flat_map(|input| lost_behind_open_handles(delivered, input)));
    if let Some(updates) = saved.and_then(|saved| saved.updates(&diagnosis.name)) {
        note(diagnosis, &latest.add_saved(updates), None);
        // The saved state has all that the other sources gave. Only damage that shows later needs them again.
        if delivered.shortfalls().all(|short| short.cause == ShortfallCause::Hidden) {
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
        if !is_short {
            reliance.contradicted = weigh_absent(brokers, delivered, &latest, &added, diagnosis)?;
        }
        let hidden = backups::hidden_by_edits(examiner, present, input)?;
        if !hidden.is_empty() {
            let count = hidden.len();
            diagnosis.doubts.push(format!("policy sets that may have lost fields with an earlier log: {count}"));
            diagnosis.warnings.extend(hidden);
        }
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

/// The ledgers that the log still needs and the brokers still read, although the inputs show that they were deleted. A
/// broker keeps each handle that it has opened (`ManagedLedgerImpl.getLedgerHandle`), and so does not notice.
fn lost_behind_open_handles(delivered: &DeliveredLog, input: &FoldedNamespace<'_>) -> Vec<Ailment> {
    let Some(files) = input.source.log() else { return Vec::new() };
    let mut ailments = Vec::new();
    for DeliveredPartition { name, extent, shortfalls, .. } in &delivered.partitions {
        let needed = extent.compacted_stretch().into_iter().chain(extent.stretches_after(extent.horizon));
        for (role, ledger) in needed.map(|stretch| (stretch.role, stretch.ledger)) {
            if files.lost_ledgers.contains(&ledger) && shortfalls.iter().all(|short| short.ledger != ledger) {
                let detail = format!(
                    "{role} ledger {ledger} of {name} is lost: the inputs show that BookKeeper no longer has it, and \
                     the broker reads it only while it keeps it open"
                );
                ailments.push(Ailment::new(AilmentKind::LostLedger, detail).in_ledger(role, Some(ledger)).in_log(name));
            }
        }
    }
    ailments
}

/// Warns that the policy sets which only the inputs have may be out of date, and gives those that a broker shows to be.
fn weigh_absent(
    brokers: &TargetCluster,
    delivered: &DeliveredLog,
    latest: &Latest,
    added: &Added,
    diagnosis: &mut Diagnosis,
) -> Result<Vec<String>, Error> {
    let absent: Vec<_> = added.absent.iter().filter_map(|subject| latest.get(subject)).collect();
    let Some(topics) = examples(absent.iter().map(|update| label(&update.topic, update.global))) else {
        return Ok(Vec::new());
    };
    // A broker that remembers the policies has made the log anew. Asking any other would make it do so.
    let contradicted = match delivered.partitions.is_empty() || !delivered.strays.is_empty() {
        true => Vec::new(),
        false => backups::contradicted(brokers, &diagnosis.name, &absent)?,
    };
    diagnosis.warnings.push(format!(
        "only the inputs have the policies of {topics}. A change made since they were copied is not in them"
    ));
    let overwritten = |set| format!("the cure replaces what the brokers serve for {set}. Set that again afterwards");
    diagnosis.warnings.extend(contradicted.iter().map(overwritten));
    Ok(contradicted)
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
    let absent = examples(added.absent.iter().map(|(topic, global)| label(topic, *global))).map(|topics| match stray {
        Some(stray) => stray_log(stray, &format!("The log that they read lacks the policies of {topics}")),
        None => Ailment::new(AilmentKind::Lost, format!("the log has lost the policies of {topics}")),
    });
    let ledgers: BTreeSet<_> = added.outdated.iter().map(|(_, ledger)| *ledger).collect();
    let topics = examples(added.outdated.iter().map(|((topic, global), _)| label(topic, *global)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topics_global_set_is_told_from_its_local_one() {
        let both = [("x".to_owned(), false), ("x".to_owned(), true)];
        let added = Added { absent: both.to_vec(), outdated: both.map(|subject| (subject, 4)).into() };
        let named: Vec<_> = ailments(&added, None).map(|ailment| ailment.detail.ends_with(" x, x (global)")).collect();
        assert_eq!(named, [true, true]);
    }
}
