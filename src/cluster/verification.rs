//! Compares the desired state with what a cluster's logs hold and what its brokers serve.

use serde::Serialize;
use serde_json::Value;

use super::desired::DesiredState;
use super::log::{ClusterLog, ClusterState};
use super::peers::{self, Peer};
use super::served::{self, Answers, Questioning};
use super::sets::PolicySets;
use super::{Problem, TargetCluster, examples, health};
use crate::pipeline::Change;
use crate::policy::meaning::FieldDifference;
use crate::progress::{Progress, Unit};
use crate::source::Backend;
use crate::state::{Comparison, Relation};
use crate::{Error, broker};

/// What was found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether nothing differs, is missing or is unreadable, and no peer is known to lack a global set.
    pub matches: bool,
    /// The admin API could be asked about none of the topics, so nothing is known of what the brokers serve.
    pub log_only: bool,
    /// The values of the inputs that the cluster's release cannot hold. They were not compared.
    pub losses: Vec<Change>,
    /// About options that could not be honoured, such as a selection that matches nothing.
    pub warnings: Vec<String>,
    /// By name.
    pub namespaces: Vec<Namespace>,
}

/// How one namespace compares. Each count is of policy sets: a topic's local and global ones count apart.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
    /// As in the inputs.
    pub same: u64,
    /// Otherwise in the log, or as served.
    pub differs: u64,
    /// In the inputs alone.
    pub missing: u64,
    /// On the cluster alone.
    pub extra: u64,
    /// The cluster would not say.
    pub unreadable: u64,
    /// Of those that are the same, the ones whose topic does not exist yet.
    pub not_created: u64,
    /// How many the admin API answered for.
    pub asked: u64,
    /// What is wrong with the namespace as a whole, and what to do about it.
    pub problems: Vec<String>,
    /// Each policy set that differs, is missing or is extra.
    pub findings: Vec<Finding>,
    /// The clusters that it replicates to, if it has global policy sets.
    pub peers: Vec<Peer>,
}

/// A policy set that is not as in the inputs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The topic's full name.
    pub topic: String,
    /// Whether these are its global policies.
    pub global: bool,
    /// How it is not.
    pub status: Status,
    /// With the expected value as `a`, and the cluster's as `b`.
    pub fields: Vec<FieldDifference>,
}

/// The ways in which a policy set is not as in the inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The log has other values.
    Differs,
    /// A broker serves other values than the log has.
    NotServed,
    /// The log has nothing for it.
    Missing,
    /// The inputs have nothing for it.
    Extra,
}

/// `read_first` picks the namespaces whose events the brokers are still applying. Those logs are all read before the
/// first wait for a broker, as the brokers finish them at about the same time.
pub fn compare(
    brokers: &TargetCluster,
    desired: &[DesiredState<'_>],
    read_first: &(dyn Fn(&str) -> bool + Sync),
    questioning: Questioning,
    show_secrets: bool,
    progress: &dyn Progress,
) -> Result<Outcome, Error> {
    progress.begin("verifying namespaces", desired.len() as u64, Unit::Items);
    let prepared = brokers.cluster.for_each(desired, |desired| {
        let early = read_first(desired.name).then(|| brokers.read(desired.name, desired.sets())).transpose()?;
        Ok::<_, Error>((desired, early.map(Box::new)))
    })?;
    let mut namespaces = brokers.cluster.for_each(&prepared, |(desired, early)| {
        let compared = compare_namespace(brokers, desired, early.as_deref(), questioning);
        progress.advance(1);
        compared
    })?;
    for finding in namespaces.iter_mut().flat_map(|namespace| &mut namespace.findings).filter(|_| !show_secrets) {
        finding.fields = finding.fields.drain(..).map(FieldDifference::masked).collect();
    }
    let matches = namespaces
        .iter()
        .all(|found| found.differs + found.missing + found.unreadable == 0 && found.problems.is_empty());
    let log_only = namespaces.iter().all(|found| found.asked == 0);
    Ok(Outcome { matches, log_only, losses: Vec::new(), warnings: Vec::new(), namespaces })
}

fn compare_namespace(
    brokers: &TargetCluster,
    desired: &DesiredState<'_>,
    early: Option<&Result<ClusterLog, broker::Error>>,
    questioning: Questioning,
) -> Result<Namespace, Error> {
    let mut found = Namespace { namespace: desired.name.to_owned(), ..Namespace::default() };
    let count = desired.events.len() as u64;
    let settings = health::settings(brokers, desired.name)?;
    if let Some(Problem { problem, remedy, .. }) = brokers.namespace_problem(desired.name, settings.as_ref()) {
        let problems = Vec::from_iter((count > 0).then(|| format!("{problem}: {remedy}")));
        return Ok(Namespace { missing: count, problems, ..found });
    }
    let settings = settings.unwrap_or_default();
    let read = match early {
        Some(read) => read,
        None => &brokers.read(desired.name, desired.sets())?,
    };
    let cluster_log = match read {
        Ok(cluster_log) => cluster_log,
        Err(error) if error.has_status(404) => {
            let problem = (count > 0).then(|| "the namespace does not exist: create it, and replay".into());
            return Ok(Namespace { missing: count, problems: Vec::from_iter(problem), ..found });
        }
        Err(error) if error.is_denial() => {
            return Ok(Namespace { unreadable: count, problems: vec![error.to_string()], ..found });
        }
        Err(error) => return Err(error.clone().into()),
    };
    let present = cluster_log.fold();
    let comparisons = desired.sets().compare(PolicySets::of_log(&present))?;
    if cluster_log.backend != Backend::Log {
        // These policies are the admin API's own answers, and no event carries the global ones to a peer.
        let answers =
            Answers { outage: present.assessment.gaps.first().map(ToString::to_string), ..Answers::default() };
        found.asked = if answers.outage.is_none() { count } else { 0 };
        found.problems.extend(answers.outage.clone());
        comparisons.into_iter().for_each(|comparison| found.count(comparison, &answers, answers.outage.is_some()));
        return Ok(found);
    }
    let repair = brokers.repair_command(&[], desired.name);
    let answers = ask_brokers(brokers, &present, &settings, questioning, &repair)?;
    found.asked = answers.asked;
    found.problems.extend(answers.outage.clone());
    if !answers.differing.is_empty() {
        found.problems.push(format!("the brokers serve other values than their log has. Run: {repair}"));
    }
    let stored = comparisons.iter().filter(|pair| pair.global && pair.relation == Relation::Same);
    let global: Vec<_> = stored.filter_map(|pair| pair.a.copied()).collect();
    found.ask_peers(brokers, &settings, PolicySets { events: &global, schemas: desired.schemas }, questioning)?;
    for comparison in comparisons {
        found.count(comparison, &answers, !present.assessment.gaps.is_empty());
    }
    Ok(found)
}

/// What the admin API serves, unless the log already shows why it cannot be right.
fn ask_brokers<'a>(
    brokers: &TargetCluster,
    present: &ClusterState<'a>,
    settings: &Value,
    questioning: Questioning,
    repair: &str,
) -> Result<Answers<'a>, Error> {
    let outage = |reason: String| Answers { outage: Some(reason), ..Answers::default() };
    if brokers.has_policies_enabled() == Some(false) {
        let Problem { problem, remedy, .. } = Problem::policies_disabled();
        return Ok(outage(format!("{problem}: {remedy}")));
    }
    if let Some(gap) = present.assessment.gaps.first() {
        return Ok(outage(format!("{gap}. To see what would cure it, run: {repair}")));
    }
    if let Some(ailment) = health::of_log(brokers, present, settings).first() {
        return Ok(outage(match ailment.manual_remedy() {
            Some(remedy) => format!("{}: {remedy}", ailment.detail),
            None => format!("{}. Run: {repair}", ailment.detail),
        }));
    }
    match served::check(brokers, present, questioning) {
        Ok(Answers { outage: Some(reason), .. }) => Ok(outage(format!("{reason}. If that lasts, run: {repair}"))),
        Err(Error::Cluster(error)) if error.is_denial() => Ok(outage(error.to_string())),
        checked => checked,
    }
}

impl Namespace {
    /// Asks each peer whether it has `global`: those of the desired global sets that this cluster's own log has.
    fn ask_peers(
        &mut self,
        brokers: &TargetCluster,
        settings: &Value,
        global: PolicySets<'_>,
        questioning: Questioning,
    ) -> Result<(), Error> {
        if global.events.is_empty() {
            return Ok(());
        }
        for name in peers::names(brokers, settings)? {
            let peer = peers::await_sets(brokers, &name, &self.namespace, global, questioning.wait)?;
            self.problems.extend(examples(&peer.not_reached).map(|topics| {
                format!(
                    "the global policies of {topics} have not reached {name}. See the replication of __change_events"
                )
            }));
            self.peers.push(peer);
        }
        Ok(())
    }

    fn count(&mut self, comparison: Comparison<'_>, answers: &Answers<'_>, has_gaps: bool) {
        let Comparison { topic, global, a: desired, relation, .. } = comparison;
        let (count, status, fields) = match (relation, answers.differing.get(&(topic, global))) {
            (Relation::Differs(fields), _) => (&mut self.differs, Status::Differs, fields),
            (_, Some(fields)) => (&mut self.differs, Status::NotServed, fields.clone()),
            (Relation::OnlyInB, _) => (&mut self.extra, Status::Extra, Vec::new()),
            (Relation::OnlyInA, _) if has_gaps => return self.unreadable += 1,
            (Relation::OnlyInA, _) => (&mut self.missing, Status::Missing, Vec::new()),
            (Relation::Same, _) if desired.is_none() => return,
            (Relation::Same, _) if answers.outage.is_some() => return self.unreadable += 1,
            (Relation::Same, _) => {
                self.not_created += u64::from(answers.not_created.contains(topic));
                return self.same += 1;
            }
        };
        *count += 1;
        self.findings.push(Finding { topic: String::from_utf8_lossy(topic).into_owned(), global, status, fields });
    }
}
