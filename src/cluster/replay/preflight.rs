//! Everything that could make a replay fail or do harm, found before it starts and listed at once.

use std::path::Path;

use serde_json::Value;

use crate::Error;
use crate::broker::{self, Served, policy_routes};
use crate::changelog::Verdict;
use crate::cluster::desired::DesiredState;
use crate::cluster::health::{self, AilmentKind};
use crate::cluster::log::ClusterLog;
use crate::cluster::{Problem, TargetCluster, examples};
use crate::policy::replication;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::{LogName, Topic};
use crate::replay_file::Header;
use crate::shell::{self, command};
use crate::state::Comparison;

/// What the user asked for, as far as the checks depend on it.
pub struct Request<'a> {
    pub file: &'a Path,
    pub cluster_name: Option<&'a str>,
    pub allow_unproven: bool,
    pub allow_incomplete: bool,
}

/// A namespace that passed every check, with its log as it is now.
pub struct Ready<'a> {
    pub desired: &'a DesiredState<'a>,
    pub cluster_log: ClusterLog,
    pub logs: Vec<LogName>,
}

/// What speaks against a replay. A problem stops it, and a warning does not.
#[derive(Default)]
pub struct Objections {
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

pub fn run<'a>(
    request: &Request<'_>,
    header: &Header,
    desired: &'a [DesiredState<'a>],
    brokers: &mut TargetCluster,
    progress: &dyn Progress,
) -> Result<(Vec<Ready<'a>>, Objections), Error> {
    let mut all = Objections::default();
    let problems = &mut all.problems;
    problems.extend(verdicts(request, header, desired));
    let fits = header.target.schema.root == brokers.target.schema.root;
    if !fits {
        problems.push(wrong_release(request, header, brokers));
    }
    if let Err(error) = brokers.identify(request.cluster_name) {
        problems.push(Problem::from_denial(error, "give this cluster's name with --cluster-name")?);
    }
    if brokers.has_policies_enabled() == Some(false) {
        problems.push(Problem::policies_disabled());
        return Ok((Vec::new(), all));
    }
    problems.extend(brokers.name.as_deref().and_then(|name| fatal_cluster_lists(desired, name)));
    if desired.iter().flat_map(|namespace| &namespace.events).any(|event| event.global) {
        all.warnings.push(
            "the file has global policies, which also reach the clusters that their namespaces replicate to".into(),
        );
    }

    progress.begin("checking namespaces", desired.len() as u64, Unit::Items);
    let brokers = &*brokers;
    let checked = brokers.cluster.for_each(desired, |desired| {
        let mut objections = Objections::default();
        let ready = if desired.events.is_empty() { None } else { check_namespace(brokers, desired, &mut objections)? };
        progress.advance(1);
        Ok::<_, Error>((ready.filter(|_| fits && objections.problems.is_empty()), objections))
    })?;
    let mut passed = Vec::new();
    for (ready, objections) in checked {
        passed.extend(ready);
        all.warnings.extend(objections.warnings);
        for problem in objections.problems {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    Ok((passed, all))
}

fn verdicts(request: &Request<'_>, header: &Header, desired: &[DesiredState<'_>]) -> Vec<Problem> {
    let with = |verdict| {
        let names = desired.iter().map(|namespace| namespace.name);
        examples(names.filter(|name| header.verdicts.get(*name).copied().unwrap_or(Verdict::Unproven) == verdict))
    };
    let incomplete = with(Verdict::Incomplete).filter(|_| !request.allow_incomplete).map(|names| {
        let problem = format!("the file was salvaged, and is known to lack policies of {names}");
        Problem::new(
            "incomplete",
            problem,
            "convert again with the missing inputs, or accept that with --allow-incomplete",
        )
    });
    let unproven =
        with(Verdict::Unproven).filter(|_| !request.allow_unproven && !request.allow_incomplete).map(|names| {
            let problem = format!("nothing proves that the file has every policy of {names}");
            let remedy =
                "convert again with ZooKeeper's data directory among the inputs, or accept that with --allow-unproven";
            Problem::new("unproven", problem, remedy)
        });
    incomplete.into_iter().chain(unproven).collect()
}

fn wrong_release(request: &Request<'_>, header: &Header, brokers: &TargetCluster) -> Problem {
    let release = brokers.target.release.to_string();
    let mut name = request.file.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{release}.avro"));
    let [input, output] =
        [request.file, &request.file.with_file_name(name)].map(|path| shell::path(&path.to_string_lossy()));
    Problem::new(
        "wrong-release",
        format!(
            "the file is for Pulsar {}, and the cluster runs {release}, which has another schema",
            header.target.release
        ),
        format!("convert it, and replay the result: ledgerlift convert {input} --to {release} -o {output}"),
    )
}

fn fatal_cluster_lists(desired: &[DesiredState<'_>], cluster: &str) -> Option<Problem> {
    let lacks_cluster = |policies: Value| {
        replication::listed_clusters(&policies).is_some_and(|listed| replication::deletes_topic(&listed, cluster))
    };
    let topics = desired.iter().flat_map(|namespace| {
        let policies =
            |event: &crate::policy::event::Event<'_>| namespace.schemas[event.schema?].policies(event.payload).ok();
        namespace
            .events
            .iter()
            .filter(move |event| policies(event).is_some_and(lacks_cluster))
            .map(|event| event.topic_name())
    });
    Some(Problem::new(
        "cluster-list",
        format!("the brokers would delete {}: replicationClusters lacks this cluster, {cluster}", examples(topics)?),
        format!("convert again with {}, or edit the lists", command(["--map-cluster", &format!("OLD={cluster}")])),
    ))
}

/// Where a topic's local and global policies have one key, compaction keeps only the later of them.
pub fn shared_keys(brokers: &TargetCluster, comparisons: &[Comparison<'_>]) -> Option<Problem> {
    let clashes = |[local, global]: &&[Comparison<'_>; 2]| {
        local.topic == global.topic && (local.a.is_some() || global.a.is_some())
    };
    let clashing =
        comparisons.array_windows().filter(|_| !brokers.target.release.prefixes_global_keys()).filter(clashes);
    let topics = examples(clashing.map(|[local, _]| String::from_utf8_lossy(local.topic)))?;
    Some(Problem::new(
        "shared-key",
        format!("{topics} would have both local and global policies, and on this release one erases the other"),
        "leave those topics out with --topic, or move to 3.0.13, 3.3.8, 4.0.6 or later",
    ))
}

/// Checks one namespace, and reads its log if it gets that far.
fn check_namespace<'a>(
    brokers: &TargetCluster,
    desired: &'a DesiredState<'a>,
    objections: &mut Objections,
) -> Result<Option<Ready<'a>>, Error> {
    let (cluster, name) = (&brokers.cluster, desired.name);
    let Some(settings) = health::settings(brokers, name)? else {
        let remedy = format!(
            "create it, and its tenant if need be: {}",
            command(["pulsar-admin", "namespaces", "create", name])
        );
        objections.problems.push(Problem::new("no-namespace", format!("the namespace {name} does not exist"), remedy));
        return Ok(None);
    };
    match policy_routes::probe(cluster, Topic { domain: "persistent", namespace: name, local: "any" }) {
        Ok(Served::Disabled) => {
            objections.problems.push(Problem::policies_disabled());
            return Ok(None);
        }
        Ok(_) => {}
        Err(error) => objections
            .problems
            .push(Problem::from_denial(error, "verifying needs that: make the role an admin of the tenant")?),
    }
    if brokers.target.release.loses_policies() && settings["subscription_expiration_time_minutes"].as_i64() > Some(0) {
        objections.warnings.push(format!(
            "{name} expires idle subscriptions, and so will delete the hold: turn that off, or set unlimited retention"
        ));
    }
    match read_and_judge(brokers, desired, &settings, objections) {
        Ok(ready) => Ok(Some(ready)),
        Err(error) => {
            let grant = [
                "pulsar-admin",
                "namespaces",
                "grant-permission",
                name,
                "--actions",
                "produce,consume",
                "--role",
                "ROLE",
            ];
            objections.problems.push(match error {
                broker::Error::Broker { action, reason, .. } => Problem::new(
                    "refused",
                    format!("the broker refuses to {action}: {reason}"),
                    "see the namespace's policies, and the broker's log",
                ),
                other => {
                    Problem::from_denial(other, format!("check that the namespace exists, then: {}", command(grant)))?
                }
            });
            Ok(None)
        }
    }
}

fn read_and_judge<'a>(
    brokers: &TargetCluster,
    desired: &'a DesiredState<'a>,
    settings: &Value,
    objections: &mut Objections,
) -> Result<Ready<'a>, broker::Error> {
    let (name, own) = (desired.name, &brokers.target.schema);
    let logs = brokers.cluster.load(name)?;
    let cluster_log = ClusterLog::read(&brokers.cluster, name)?;
    let present = cluster_log.fold();
    let ailments = health::of_log(brokers, &present, settings);
    if let Some(ailment) = ailments.last() {
        let inputs: &[&str] =
            if ailment.id == AilmentKind::ShortRead { &["BOOKIE_DIRS", "ZOOKEEPER_DIR"] } else { &[] };
        let remedy = format!("mend it first: {} --execute", brokers.repair_command(inputs, name));
        objections.problems.push(Problem::new(
            "needs-repair",
            format!("in {name} on the cluster: {}", ailment.detail),
            remedy,
        ));
    } else if let Some(gap) = present.assessment.gaps.first() {
        let problem = format!("the present state of {name} cannot be saved: {gap}");
        objections.problems.push(Problem::new(
            "unreadable",
            problem,
            format!("leave the namespace out, or see: {}", brokers.reading_command("inspect", &["--namespace", name])),
        ));
    }

    let stored = cluster_log.latest_schema();
    let is_in_table = brokers.target.release.row().is_some() && own.row().is_some();
    if stored.as_ref().is_none_or(|stored| stored.root == own.root) {
        // The one way to learn whether the role may publish. It stores no schema that the brokers would not.
        for log in logs.iter().take(usize::from(is_in_table || stored.is_some())) {
            brokers.cluster.register_schema(log, own.text.trim())?;
        }
    } else if !is_in_table {
        objections.problems.push(Problem::new(
            "wrong-release",
            format!("the file's schema is not the one that these brokers have stored for {name}"),
            format!(
                "save theirs with {}, and convert with --to-schema",
                command(["pulsar-admin", "schemas", "get", &format!("{name}/__change_events")])
            ),
        ));
    }
    drop(present);
    Ok(Ready { desired, cluster_log, logs })
}
