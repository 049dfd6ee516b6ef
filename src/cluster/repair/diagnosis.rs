//! What is wrong with one namespace, and the whole of its policies.

use std::collections::BTreeSet;

use crate::Error;
use crate::avro::Change;
use crate::broker::DeliveredPartition;
use crate::changelog::{Assessment, GapKind, Verdict};
use crate::cluster::guards::{self, Accepted};
use crate::cluster::health::{self, Ailment, AilmentKind};
use crate::cluster::log::{ClusterLog, ClusterState, partition_of};
use crate::cluster::served::{self, Questioning};
use crate::cluster::sets::PolicySets;
use crate::cluster::updates::Update;
use crate::cluster::{Problem, TargetCluster, examples};
use crate::pipeline::Folded;
use crate::policy::convert::Tally;
use crate::policy::event::Event;
use crate::policy::field_path;
use crate::source::{self, Namespace};
use crate::state::State;

/// One namespace, as a broker delivered it at one moment.
pub struct Diagnosis {
    pub name: String,
    pub ailments: Vec<Ailment>,
    /// Every policy set: the log's, and where the log has nothing, the one known from elsewhere.
    pub updates: Vec<Update>,
    pub verdict: Verdict,
    /// Why it must not be touched.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

/// The risks that the user accepts.
#[derive(Clone, Copy)]
pub struct Allowances {
    /// Inputs that are not proven to be whole and current.
    pub unproven: bool,
    /// Values that the brokers' release cannot hold.
    pub loss: bool,
    pub risks: Accepted,
}

/// Why no namespace of this cluster can be repaired, if so.
pub fn check_cluster(brokers: &TargetCluster) -> Result<Option<Problem>, Error> {
    Ok(match brokers.cluster.configuration() {
        Err(error) => Some(Problem::from_denial(error, "log in as a super-user: only one can unload a namespace")?),
        Ok(settings) => {
            let is_off = |name: &str| settings.get(name).is_some_and(|value| value == "false" || *value == false);
            (is_off("systemTopicEnabled") || is_off("topicLevelPoliciesEnabled")).then(Problem::policies_disabled)
        }
    })
}

/// Examines a namespace before any cure, and checks that the log and `files` together hold all of its policies.
pub fn diagnose(
    brokers: &TargetCluster,
    name: &str,
    files: &Folded<'_>,
    allowed: Allowances,
) -> Result<Diagnosis, Error> {
    if brokers.cluster.namespace_policies(name)?.is_none() {
        return Err(source::Error::NoSuchNamespace { namespace: name.into(), hint: String::new() }.into());
    }
    let cluster_log = ClusterLog::read(&brokers.cluster, name)?;
    let present = cluster_log.fold();
    let stored = files.namespaces.iter().find(|namespace| namespace.source.name == name);
    let nothing = (State::default(), Assessment::default());
    let (state, assessment) = stored.map_or((&nothing.0, &nothing.1), |stored| (&stored.state, &stored.assessment));
    let stored = stored.map(|stored| stored.source);
    let (known, known_tally) =
        brokers.convert(&files.dataset.schemas, absent_from(&present, &state.live, Event::subject))?;
    let (mut diagnosis, tally) = examine(brokers, &present, &known)?;
    if diagnosis.ailments.is_empty() && present.assessment.gaps.is_empty() {
        diagnosis.ailments.extend(not_served(brokers, &present, false)?);
    }

    let is_short = cluster_log.delivered.partitions.iter().any(|partition| partition.shortfall.is_some());
    let is_current = |stored| {
        cluster_log
            .delivered
            .partitions
            .iter()
            .all(|partition| covers(stored, &state.live, partition, cluster_log.delivered.width))
    };
    let mut refuse = |id, problem: String, remedy: &str| {
        diagnosis.problems.push(Problem::new(id, format!("{name}: {problem}"), remedy))
    };
    if let Some(gap) = present.assessment.gaps.iter().find(|gap| gap.kind != GapKind::Missing) {
        refuse(
            "unreadable",
            format!("its log cannot be read: {gap}"),
            "see `ledgerlift inspect` of this cluster, or leave the namespace out",
        );
    } else if is_short && stored.is_none() {
        let remedy = "pass the bookies' journal and ledger directories and ZooKeeper's data directory as inputs, and soon: the next compaction drops what is hidden";
        refuse(
            "short-read",
            "the brokers deliver only part of its log, and a repair from that would lose the rest".into(),
            remedy,
        );
    } else if is_short || !known.is_empty() {
        let stale = || "the inputs may be older than the part of the log that the brokers hide".to_owned();
        let doubt = assessment
            .doubts
            .first()
            .map(ToString::to_string)
            .or_else(|| stored.filter(|stored| !is_current(stored)).map(|_| stale()));
        if let Some(gap) = assessment.gaps.first() {
            refuse(
                "incomplete",
                format!("the inputs are incomplete: {gap}"),
                "pass the files of every bookie, and ZooKeeper's",
            );
        } else if let Some(doubt) = doubt {
            diagnosis.verdict = Verdict::Unproven;
            if !allowed.unproven {
                refuse(
                    "unproven",
                    doubt,
                    "pass fresh copies of the bookies' and ZooKeeper's files, or accept that with --allow-unproven",
                );
            }
        }
    }
    if let Some(fields) =
        lost_fields(&tally.merge(known_tally)).filter(|_| !allowed.loss && !diagnosis.ailments.is_empty())
    {
        refuse("loss", format!("this release cannot hold {fields}"), "accept that with --allow-loss");
    }
    if !diagnosis.ailments.is_empty() {
        let objections = guards::check(brokers, name, PolicySets::of_log(&present), &diagnosis.updates, allowed.risks)?;
        diagnosis.problems.extend(objections.problems);
        diagnosis.warnings.extend(objections.warnings);
    }
    Ok(diagnosis)
}

fn lost_fields(tally: &Tally) -> Option<String> {
    let lost: BTreeSet<_> = tally
        .counts
        .keys()
        .filter_map(|change| match change {
            Change::Loss { path } => Some(field_path(path)),
            _ => None,
        })
        .collect();
    let describe = |field: &str| {
        format!("{field} (set on {})", examples(tally.lost_topics.get(field).into_iter().flatten()).unwrap_or_default())
    };
    (!lost.is_empty()).then(|| lost.into_iter().map(describe).collect::<Vec<_>>().join("; "))
}

/// Whether the inputs were copied late enough to have all that the broker hides of this partition.
fn covers(stored: &Namespace, events: &[Event<'_>], partition: &DeliveredPartition, width: usize) -> bool {
    let Some(short) = &partition.shortfall else { return true };
    let mut segments = stored.log().into_iter().flat_map(|log| log.partitions.iter().flatten());
    let index = partition.name.partition.unwrap_or(0) as usize;
    let reaches = |event: &Event<'_>| {
        (event.origin.ledger, event.origin.entry) >= (short.through.ledger, short.through.entry)
            && partition_of(&event.topic_name(), width) == index
    };
    segments.any(|segment| Some(segment.ledger) == short.ledger) || events.iter().any(reaches)
}

/// Whatever a broker delivers about a topic is the latest there is, so other sources only fill in what it lacks.
fn absent_from<'k, T>(
    present: &ClusterState<'_>,
    known: &'k [T],
    subject: impl Fn(&'k T) -> (&'k [u8], bool),
) -> Vec<&'k T> {
    let delivered: BTreeSet<_> =
        present.state.live.iter().chain(&present.state.deletions).map(Event::subject).collect();
    known.iter().filter(|item| !delivered.contains(&subject(item))).collect()
}

/// What the log shows, given the policy sets that are `known` from elsewhere.
pub fn examine(
    brokers: &TargetCluster,
    present: &ClusterState<'_>,
    known: &[Update],
) -> Result<(Diagnosis, Tally), Error> {
    let name = present.cluster_log.name.clone();
    let settings = health::settings(brokers, &name)?.unwrap_or_default();
    let mut ailments = health::of_log(brokers, present, &settings);
    let (mut updates, tally) = brokers.convert(&present.cluster_log.dataset.schemas, &present.state.live)?;
    let lost = absent_from(present, known, Update::subject);
    if let Some(topics) =
        examples(lost.iter().map(|update| &update.topic)).filter(|_| present.assessment.gaps.is_empty())
    {
        ailments.push(Ailment::new(AilmentKind::Lost, format!("the log has lost the policies of {topics}")));
    }
    updates.extend(lost.into_iter().cloned());
    Ok((
        Diagnosis { name, ailments, updates, verdict: Verdict::Complete, problems: Vec::new(), warnings: Vec::new() },
        tally,
    ))
}

pub fn not_served(
    brokers: &TargetCluster,
    present: &ClusterState<'_>,
    may_nudge: bool,
) -> Result<Option<Ailment>, Error> {
    let questioning = Questioning { all: false, wait: brokers.cluster.retry_policy().timeout / 2, may_nudge };
    let report = served::check(brokers, present, questioning)?;
    let topics = examples(report.differing.keys().map(|(topic, _)| String::from_utf8_lossy(topic)));
    let detail =
        report.outage.or(topics.map(|topics| format!("the brokers serve other values than the log has for {topics}")));
    Ok(detail.map(|detail| Ailment::new(AilmentKind::NotServed, detail)))
}
