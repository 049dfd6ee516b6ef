//! What a log that was deleted and made anew leaves open about the inputs: whether they are older than what a broker
//! remembers, and whether a later edit hides policies that only they have.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::diagnosis::Examiner;
use super::latest::{Subject, label};
use crate::Error;
use crate::broker::policy_routes::{self, Answer};
use crate::changelog::Verdict;
use crate::cluster::TargetCluster;
use crate::cluster::log::{ClusterState, partition_of};
use crate::cluster::served::SAMPLE;
use crate::cluster::updates::Update;
use crate::pipeline::FoldedNamespace;
use crate::policy::event::Event;
use crate::policy::meaning::{CanonicalPolicies, FieldDifference};
use crate::pulsar::names::Topic;

/// Of the policy sets that the log lacks, each one for which a broker still serves other values, in words. A broker
/// keeps its cache when the log is deleted, and that is as late as the log was.
pub fn contradicted(brokers: &TargetCluster, namespace: &str, absent: &[&Update]) -> Result<Vec<String>, Error> {
    let (cluster, schema) = (&brokers.cluster, &brokers.target.schema);
    let existing = cluster.topics(namespace)?;
    let askable: Vec<_> = absent
        .iter()
        .filter_map(|update| Some((*update, Topic::parse(&update.topic)?)))
        .filter(|(_, topic)| topic.domain != "persistent" || existing.contains(topic.local))
        .collect();
    let is_remembered = |(update, topic): &(&Update, Topic<'_>)| -> Result<bool, Error> {
        let answer = policy_routes::ask(cluster, schema, *topic, update.global, &json!({}))?;
        Ok(matches!(answer, Answer::Differs(_)))
    };
    // A broker remembers a whole namespace or none of it, and each topic takes some thirty requests.
    let sample: Vec<_> = askable.iter().step_by(askable.len().div_ceil(SAMPLE).max(1)).copied().collect();
    if !cluster.for_each(&sample, is_remembered)?.contains(&true) {
        return Ok(Vec::new());
    }
    let found = cluster.for_each(&askable, |asked| -> Result<_, Error> {
        let (update, topic) = asked;
        Ok(match policy_routes::ask(cluster, schema, *topic, update.global, &update.policies(&brokers.target)?)? {
            Answer::Differs(fields) if is_remembered(asked)? => {
                let describe = |FieldDifference { path, a, b }| format!("{path} is {b}, and {a} in the inputs");
                let fields: Vec<_> = fields.into_iter().map(FieldDifference::masked).map(describe).collect();
                Some(format!("{} ({})", label(&update.topic, update.global), fields.join("; ")))
            }
            _ => None,
        })
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// One warning for each topic that was edited after its log was made anew, and lacks fields that the inputs have from
/// before. A broker that has forgotten a topic's policies starts its next event from none.
pub fn hidden_by_edits(
    examiner: &Examiner<'_>,
    present: &ClusterState<'_>,
    input: &FoldedNamespace<'_>,
) -> Result<Vec<String>, Error> {
    let (brokers, log) = (examiner.brokers, present.cluster_log);
    let logged: BTreeMap<_, _> = present.state.live.iter().map(|event| (event.subject(), event)).collect();
    let mut created = BTreeMap::new();
    let mut warnings = Vec::new();
    // JSON Lines can come without a publish time.
    for old in input.state.live.iter().filter(|event| event.origin.publish_time > 0) {
        let is_later = |new: &&&Event<'_>| new.origin.publish_time > old.origin.publish_time;
        let Some(new) = logged.get(&old.subject()).filter(is_later) else { continue };
        let subject: Subject = (old.topic_name().into_owned(), old.global);
        let index = partition_of(&brokers.key(&subject.0, subject.1), log.delivered.width);
        let mut partitions = log.delivered.partitions.iter();
        let Some(partition) = partitions.find(|read| read.name.partition.unwrap_or(0) as usize == index) else {
            continue;
        };
        let time = match created.get(&index) {
            Some(time) => *time,
            None => *created.entry(index).or_insert(brokers.cluster.creation_time(&partition.name)?),
        };
        if time <= Some(old.origin.publish_time) {
            continue;
        }
        let before = old.schema.and_then(|id| examiner.inputs.dataset.schemas[id].policies(old.payload).ok());
        let after = new.schema.and_then(|id| log.dataset.schemas[id].policies(new.payload).ok());
        let Some((before, after)) = before.zip(after) else { continue };
        let differences = CanonicalPolicies::of(before).differences(&CanonicalPolicies::of(after));
        if let Some(lacking) = field_names(&differences, |field| field.b.is_null()) {
            let edited = field_names(&differences, |field| !field.b.is_null());
            let again = edited.map_or(String::new(), |fields| format!(". Then set {fields} again"));
            warnings.push(format!(
                "{} was edited after its log was made anew, and lacks {lacking}, which the inputs have. Unless that is \
                 meant, put the inputs' policies back with `{}`{again}",
                label(&subject.0, subject.1),
                replay_command(examiner, input, &subject)
            ));
        }
    }
    Ok(warnings)
}

/// The top-level fields of those differences that are `wanted`.
fn field_names(differences: &[FieldDifference], wanted: fn(&&FieldDifference) -> bool) -> Option<String> {
    let names: BTreeSet<_> =
        differences.iter().filter(wanted).filter_map(|field| field.path.split('.').next()).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
}

fn replay_command(examiner: &Examiner<'_>, input: &FoldedNamespace<'_>, (topic, global): &Subject) -> String {
    let inputs = examiner.inputs.inputs;
    let paths: Vec<_> = inputs.paths.iter().map(|path| path.to_string_lossy()).collect();
    let scope = if *global { "global" } else { "local" };
    let mut flags = vec!["--namespace", &input.source.name, "--topic", topic, "--scope", scope];
    flags.extend(inputs.from_bookies.then_some("--from-bookies"));
    flags.extend((inputs.recover_lost && !inputs.reads_only_running_bookies()).then_some("--recover-lost"));
    flags.extend((input.assessment.verdict() != Verdict::Complete).then_some("--allow-unproven"));
    flags.extend((input.assessment.verdict() == Verdict::Incomplete).then_some("--allow-incomplete"));
    flags.extend(["--show-changes", "--execute"]);
    examiner.brokers.command("replay", &Vec::from_iter(paths.iter().map(AsRef::as_ref)), &flags)
}
