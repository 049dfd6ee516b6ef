//! Everything that could make a replay fail or do harm, found before it starts and listed at once. It stores nothing.

use std::collections::BTreeMap;

use serde_json::Value;

use super::plan::{self, Choices, NamespacePlan};
use crate::Error;
use crate::broker::{self, Served, policy_api, policy_routes};
use crate::changelog::Verdict;
use crate::cluster::desired::{Desired, DesiredState};
use crate::cluster::guards::{self, Accepted};
use crate::cluster::health::{self, AilmentKind};
use crate::cluster::log::ClusterState;
use crate::cluster::problem::lost_fields;
use crate::cluster::sets::PolicySets;
use crate::cluster::{Objections, Problem, TargetCluster, examples};
use crate::policy::meaning::FieldDifference;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::{LogName, Topic};
use crate::source::{Backend, PolicyService};

/// What the user asked for, as far as the checks depend on it.
pub struct PreflightOptions<'a> {
    pub cluster_name: Option<&'a str>,
    pub choices: Choices<'a>,
    pub accepted: Accepted,
    pub allow_unproven: bool,
    pub allow_incomplete: bool,
    pub allow_loss: bool,
}

#[derive(Default)]
pub struct Checked {
    /// For each namespace that could be read, by name.
    pub plans: Vec<NamespacePlan>,
    /// The partitions of each of their logs that exists.
    pub logs: BTreeMap<String, Vec<LogName>>,
    pub objections: Objections,
}

impl Checked {
    pub fn events(&self) -> usize {
        self.plans.iter().map(|plan| plan.updates.len()).sum()
    }
}

pub fn run(
    request: &PreflightOptions<'_>,
    desired: &Desired,
    brokers: &mut TargetCluster,
    progress: &dyn Progress,
) -> Result<Checked, Error> {
    let mut all = Checked::default();
    all.objections.problems = check_inputs(request, desired, brokers);
    all.objections.extend(check_cluster(request, desired, brokers)?);
    if brokers.has_policies_enabled() == Some(false) {
        all.objections.problems.push(Problem::policies_disabled());
        return Ok(all);
    }

    let (brokers, mut states) = (&*brokers, desired.states());
    states.retain(|state| !state.events.is_empty() || request.choices.prune.is_some());
    progress.begin("checking namespaces", states.len() as u64, Unit::Items);
    let each = brokers.cluster.for_each(&states, |state| {
        let mut checked = Checked::default();
        check_namespace(brokers, request, state, &mut checked)?;
        progress.advance(1);
        Ok::<_, Error>(checked)
    })?;
    for Checked { plans, logs, objections } in each {
        all.plans.extend(plans);
        all.logs.extend(logs);
        all.objections.extend(objections);
    }
    if let PolicyService::Unknown(class) = &brokers.service {
        all.objections.warnings.push(format!(
            "the brokers keep policies with {class}, which this ledgerlift does not know. It goes through the admin API"
        ));
    }
    if all.plans.iter().flat_map(|plan| &plan.updates).any(|update| update.global) {
        let warning = "global policies change, here and on the clusters that their namespaces replicate to";
        all.objections.warnings.push(warning.into());
    }
    Ok(all)
}

fn check_inputs(request: &PreflightOptions<'_>, desired: &Desired, brokers: &TargetCluster) -> Vec<Problem> {
    let with = |verdict| {
        examples(desired.namespaces.iter().filter(|(_, found)| found.verdict == verdict).map(|(name, _)| name))
    };
    let (mut problems, prunes) = (Vec::new(), request.choices.prune.is_some());
    if let Some(names) = with(Verdict::Incomplete) {
        if prunes {
            let problem = format!("the inputs are known to lack policies of {names}, which --prune would clear");
            problems.push(Problem::new("prune", problem, "leave out --prune, or those namespaces"));
        }
        if !request.allow_incomplete {
            let problem = format!("the inputs are known to lack policies of {names}");
            let remedy = "start from inputs that have what is missing, or accept that with --allow-incomplete";
            problems.push(Problem::new("incomplete", problem, remedy));
        }
    }
    if let Some(names) = with(Verdict::Unproven).filter(|_| !request.allow_unproven && !request.allow_incomplete) {
        let problem = format!("nothing proves that the inputs have every policy of {names}");
        let remedy = "start from inputs that `ledgerlift inspect` calls complete, or accept that with --allow-unproven";
        problems.push(Problem::new("unproven", problem, remedy));
    }
    let mut saved = desired.replay_headers.iter().filter_map(|header| header.saved_from.as_ref());
    if prunes && saved.any(|saved| saved.replay.is_some()) {
        let problem = "an undo file has only the topics that its replay changed, and --prune would clear all others";
        problems.push(Problem::new("prune", problem, "leave out --prune"));
    }
    if let Some(fields) = lost_fields(&desired.changes).filter(|_| !request.allow_loss) {
        let problem = format!("Pulsar {} cannot hold {fields}", brokers.cluster.version());
        problems.push(Problem::new("loss", problem, "accept that with --allow-loss"));
    }
    problems
}

fn check_cluster(
    request: &PreflightOptions<'_>,
    desired: &Desired,
    brokers: &mut TargetCluster,
) -> Result<Objections, Error> {
    let mut objections = Objections { warnings: Vec::from_iter(brokers.release_warning()), ..Objections::default() };
    if let Err(error) = brokers.identify(request.cluster_name) {
        objections.problems.push(Problem::from_denial(error, "give this cluster's name with --cluster-name")?);
    }
    if let Some((given, own)) = request.cluster_name.zip(brokers.known_name()).filter(|(given, own)| given != own) {
        let problem = format!("this cluster is {own}, and --cluster-name says {given}");
        objections.problems.push(Problem::new("cluster-name", problem, "check --url, or leave out --cluster-name"));
    }
    let (mixed, unasked) = brokers.mixed_releases()?;
    let version = brokers.cluster.version();
    let mixed = mixed.map(|mixed| format!("{}. The events are written for {version}", mixed.problem));
    objections.warnings.extend(mixed.into_iter().chain(unasked));
    for made_for in desired.replay_headers.iter().map(|header| &header.target) {
        if made_for.schema.root != brokers.target.schema.root {
            objections.warnings.push(format!(
                "the replay file was made for Pulsar {}, and is converted once more. What was lost then does not come back",
                made_for.release
            ));
        }
    }
    if desired.is_schema_assumed {
        objections.warnings.push(format!(
            "these brokers have stored no schema yet, so the plan takes them to write that of {}",
            brokers.target.schema.label()
        ));
    }
    Ok(objections)
}

/// Checks one namespace, and plans it if its log can be read.
fn check_namespace(
    brokers: &TargetCluster,
    request: &PreflightOptions<'_>,
    desired: &DesiredState<'_>,
    checked: &mut Checked,
) -> Result<(), Error> {
    let (name, objections) = (desired.name, &mut checked.objections);
    let settings = health::settings(brokers, name)?;
    if let Some(problem) = brokers.namespace_problem(name, settings.as_ref()) {
        // With nothing to write, a namespace that is not here has nothing to prune either.
        objections.problems.extend(Some(problem).filter(|_| !desired.events.is_empty()));
        return Ok(());
    }
    let settings = settings.unwrap_or_default();
    // A role that sees the brokers' settings has every right, and the settings say whether policies are on.
    if brokers.has_policies_enabled().is_none() {
        match policy_routes::probe(&brokers.cluster, Topic { domain: "persistent", namespace: name, local: "any" }) {
            Ok(Served::Disabled) => {
                objections.problems.push(Problem::policies_disabled());
                return Ok(());
            }
            Ok(_) => {}
            Err(error) => objections
                .problems
                .push(Problem::from_denial(error, "verifying needs that: make the role an admin of the tenant")?),
        }
    }
    if brokers.target.release.loses_policies() && settings["subscription_expiration_time_minutes"].as_i64() > Some(0) {
        objections.warnings.push(format!(
            "{name} expires idle subscriptions, and so will delete the hold: turn that off, or set unlimited retention"
        ));
    }
    objections.warnings.extend(brokers.service.ignored_log(&brokers.cluster, name));
    let cluster_log = match brokers.read(name, desired.sets())? {
        Ok(cluster_log) => cluster_log,
        Err(error) => {
            objections.problems.push(refusal(brokers, name, error)?);
            return Ok(());
        }
    };
    let present = cluster_log.fold();
    objections.problems.extend(broken_log(brokers, &present, &settings));
    if !objections.problems.is_empty() {
        return Ok(());
    }

    let present = PolicySets::of_log(&present);
    let mut plan = plan::for_namespace(brokers.encoder(), desired, present, request.choices)?;
    plan.summary.backend = cluster_log.backend;
    if cluster_log.backend != Backend::Log {
        objections.warnings.extend(limits_of_admin_api(&plan, request.choices.prune.is_some()));
    }
    if !plan.updates.is_empty()
        && let Err(error) = try_a_producer(brokers, &cluster_log.delivered)
    {
        objections.problems.push(refusal(brokers, name, error)?);
        return Ok(());
    }
    if let Some(fields) = lost_fields(&plan.earlier_changes).filter(|_| !request.allow_loss) {
        let problem = format!("the log has values that its brokers, and so the undo file, cannot hold: {fields}");
        let backup = brokers.reading_command("export", &["--namespace", name, "-o", "before.bundle"]);
        objections.problems.push(Problem::new(
            "loss",
            problem,
            format!("save them, and then add --allow-loss: {backup}"),
        ));
    }
    objections.extend(guards::check(brokers, name, present, &plan.updates, request.accepted)?);
    checked.plans.push(plan);
    let logs: Vec<_> = cluster_log.delivered.partitions.iter().map(|partition| partition.name.clone()).collect();
    checked.logs.extend((!logs.is_empty()).then(|| (name.to_owned(), logs)));
    Ok(())
}

/// What a plan that goes through the admin API does otherwise than it says.
fn limits_of_admin_api(plan: &NamespacePlan, prunes: bool) -> impl Iterator<Item = String> {
    let is_unset = |field: &FieldDifference| policy_api::SWITCHES.contains(&field.path.as_str()) && field.a.is_null();
    let switched = plan.differing.iter().filter(|(.., fields)| fields.iter().any(is_unset));
    let switched = examples(switched.map(|(topic, ..)| topic)).map(|topics| {
        format!("{topics}: the admin API cannot unset {}, and turns it off", policy_api::SWITCHES.join(" or "))
    });
    let name = &plan.summary.namespace;
    let unseen =
        prunes.then(|| format!("in {name}, --prune clears only what belongs to topics and subscriptions that exist"));
    switched.into_iter().chain(unseen)
}

/// Only a producer shows whether the role may publish. One with the latest stored schema stores nothing.
fn try_a_producer(brokers: &TargetCluster, delivered: &broker::DeliveredLog) -> Result<(), broker::Error> {
    let own = brokers.target.schema.text.trim();
    if let Some(partition) = delivered.partitions.first()
        && delivered.schemas.values().next_back().is_some_and(|stored| stored == own)
    {
        brokers.cluster.register_schema(&partition.name, own)?;
    }
    Ok(())
}

/// Turns a broker's refusal to let the role read or write a log into a problem, and leaves any other error as it is.
pub fn refusal(brokers: &TargetCluster, namespace: &str, error: broker::Error) -> Result<Problem, broker::Error> {
    if let broker::Error::Broker { action, reason, .. } = error {
        let remedy = "see the namespace's policies, and the broker's log";
        return Ok(Problem::new("refused", format!("the broker refuses to {action}: {reason}"), remedy));
    }
    let grant = ["namespaces", "grant-permission", namespace, "--actions", "produce,consume", "--role", "ROLE"];
    Problem::from_denial(error, format!("check that the namespace exists, then: {}", brokers.pulsar_admin(&grant)))
}

fn broken_log(brokers: &TargetCluster, present: &ClusterState<'_>, settings: &Value) -> Option<Problem> {
    let name = present.cluster_log.name.as_str();
    if let Some(ailment) = health::of_log(brokers, present, settings).last() {
        let inputs: &[&str] =
            if ailment.id == AilmentKind::ShortRead { &["BOOKIE_DIRS", "ZOOKEEPER_DIR"] } else { &[] };
        let repair = || format!("mend it first: {} --execute", brokers.repair_command(inputs, name));
        let remedy = ailment.manual_remedy().map_or_else(repair, str::to_owned);
        return Some(Problem::new("needs-repair", format!("in {name} on the cluster: {}", ailment.detail), remedy));
    }
    let problem = format!("the present state of {name} cannot be saved: {}", present.assessment.gaps.first()?);
    let inspect = brokers.reading_command("inspect", &["--namespace", name]);
    Some(Problem::new("unreadable", problem, format!("leave the namespace out, or see: {inspect}")))
}
