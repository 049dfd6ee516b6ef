//! Which namespaces a relocation concerns, with which policies, and what speaks against it. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Error;
use crate::changelog::{Verdict, policy_nodes};
use crate::cluster::log::ClusterLog;
use crate::cluster::problem::lost_fields;
use crate::cluster::repair::journal::Journal;
use crate::cluster::repair::refusals::replicated_by_policy;
use crate::cluster::repair::saved::Saved;
use crate::cluster::sets::{OwnSets, PolicySets};
use crate::cluster::settable::Fitting;
use crate::cluster::updates::Update;
use crate::cluster::{Problem, TargetCluster, examples, health, peers};
use crate::pipeline::{Folded, change};
use crate::policy::event::Event;
use crate::policy::rules::SUBSCRIPTIONS;
use crate::policy::schema::Schemas;
use crate::source::policy_service::{self, METADATA_STORE_SERVICE, SERVICE_SETTING};
use crate::source::{Backend, PolicyService};
use crate::state::Relation;

/// What this run can do, by the direction and the brokers' settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    /// Towards the metadata store, while brokers go by logs: save them, and make their namespaces keep every message.
    Protect,
    /// Towards the metadata store, while brokers ignore logs.
    IntoStore,
    IntoLog,
}

/// One namespace's part in a relocation.
pub struct Cargo {
    pub name: String,
    /// False for a namespace that keeps its log, and must be protected while brokers ignore that.
    pub moves: bool,
    /// Every policy set, as it is saved.
    pub whole: Vec<Update>,
    /// What its new place can hold of that.
    pub carried: Vec<Update>,
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
}

pub struct RelocationPlanner<'a> {
    pub brokers: &'a TargetCluster,
    pub journal: &'a Journal,
    pub inputs: &'a Folded<'a>,
    pub allow_unproven: bool,
    pub allow_loss: bool,
}

/// The settings under which brokers use the metadata store, for a message.
pub fn store_settings(system_topics: bool) -> String {
    format!("{SERVICE_SETTING}={METADATA_STORE_SERVICE} and systemTopicEnabled={system_topics}")
}

/// Gives the leg that the cluster is ready for.
pub fn leg(brokers: &TargetCluster, into: Backend, allow_unproven: bool) -> Result<Result<Leg, Problem>, Error> {
    let release = brokers.target.release;
    if !release.has_metadata_store_service() {
        let problem = format!("Pulsar {release} cannot keep topic policies in the metadata store");
        return Ok(Err(Problem::new(
            "release",
            problem,
            format!("upgrade to {}", release.upgrades_with_metadata_store_service()),
        )));
    }
    let mut by_answer = brokers.ask_every_broker(|broker| Ok(PolicyService::ask(broker)? == brokers.service))?;
    if let Some(others) = by_answer.remove(&Some(false)).and_then(examples) {
        let problem = format!("{others} have another {SERVICE_SETTING} or systemTopicEnabled than the broker at --url");
        return Ok(Err(Problem::new("mixed-settings", problem, "restart every broker with the same settings first")));
    }
    if let Some(silent) = by_answer.remove(&None).and_then(examples).filter(|_| !allow_unproven) {
        let remedy = "if every broker has the same settings, go on with --allow-unproven";
        return Ok(Err(Problem::new("unproven", format!("{silent} could not be asked for their settings"), remedy)));
    }
    Ok(match (into, &brokers.service) {
        (Backend::Log, PolicyService::MetadataStore { honours_logs: true }) => Ok(Leg::IntoLog),
        (Backend::MetadataStore, PolicyService::MetadataStore { honours_logs: false }) => Ok(Leg::IntoStore),
        (Backend::MetadataStore, PolicyService::MetadataStore { .. } | PolicyService::Log) => Ok(Leg::Protect),
        _ => {
            let remedy = format!("restart every broker with {}", store_settings(true));
            Err(Problem::new("settings", "these brokers do not use both logs and the metadata store", remedy))
        }
    })
}

impl Cargo {
    fn refuse(&mut self, id: &'static str, problem: impl std::fmt::Display, remedy: impl Into<String>) {
        self.problems.push(Problem::new(id, format!("{}: {problem}", self.name), remedy));
    }
}

impl RelocationPlanner<'_> {
    /// `None` if the namespace has no part in this leg. `moves` says whether it is selected.
    pub fn plan(&self, leg: Leg, name: &str, moves: bool) -> Result<Option<Cargo>, Error> {
        let brokers = self.brokers;
        let settings = health::settings(brokers, name)?;
        if brokers.namespace_problem(name, settings.as_ref()).is_some() {
            return Ok(None);
        }
        let (whole, carried, verdict, problems) = (Vec::new(), Vec::new(), Verdict::Complete, Vec::new());
        let mut cargo = Cargo { name: name.to_owned(), moves, whole, carried, verdict, problems };
        let has_log =
            PolicyService::MetadataStore { honours_logs: true }.backend(&brokers.cluster, name)? == Backend::Log;
        match (leg, self.journal.get(name)) {
            (Leg::IntoStore, Some(begun)) if begun.is_in_store => self.take_saved(&mut cargo)?,
            (Leg::Protect | Leg::IntoStore, _) if has_log => self.take_log(&mut cargo)?,
            (Leg::IntoLog, _) if !has_log => self.take_store(&mut cargo)?,
            (Leg::IntoStore | Leg::IntoLog, Some(_)) => self.take_saved(&mut cargo)?,
            _ => return Ok(None),
        }
        if !moves && cargo.whole.is_empty() && cargo.problems.is_empty() {
            return Ok(None);
        }

        cargo.carried = cargo.whole.clone();
        if let Some(problem) = replicated_by_policy(brokers, &cargo.whole).filter(|_| leg == Leg::Protect) {
            cargo.refuse("replicated", problem, "replicate those topics by their namespace's policy instead");
        }
        if let Some(peers) = examples(peers::names(brokers, &settings.unwrap_or_default())?).filter(|_| moves) {
            let problem =
                format!("it is replicated to {peers}, and only a log carries global policies between clusters");
            cargo.refuse("replicated", problem, "leave it out with --exclude-namespace");
        }
        if moves && leg != Leg::IntoLog {
            self.refuse_old_nodes(&mut cargo)?;
            let mut fitting = Fitting::default();
            fitting.fit(brokers, name, &mut cargo.carried)?;
            cargo.problems.extend(fitting.problems().filter(|_| !self.allow_loss));
        }
        Ok(Some(cargo))
    }

    /// What the metadata store has from an earlier time counts again once the log is gone. The admin API clears most of
    /// it, but not the sets of topics that do not exist, nor rates that nothing names.
    fn refuse_old_nodes(&self, cargo: &mut Cargo) -> Result<(), Error> {
        let dataset = self.inputs.dataset;
        let found = policy_nodes::of_namespace(&dataset.metadata, &dataset.store.evidence, &cargo.name);
        let is_carried = self.journal.get(&cargo.name).is_some_and(|begun| begun.is_in_store);
        if is_carried || found.sets().next().is_none() {
            return Ok(());
        }
        let existing = policy_service::topics_that_take_policies(&self.brokers.cluster, &cargo.name)?;
        let existing: BTreeSet<_> = existing.iter().map(|topic| topic.full_name(&cargo.name)).collect();
        let own: BTreeMap<_, _> =
            cargo.whole.iter().map(|update| ((&update.topic[..], update.global), update)).collect();
        let mut stuck = BTreeSet::new();
        for (topic, global, json) in found.sets() {
            let node: Value = serde_json::from_str(json).unwrap_or_default();
            let wanted = own.get(&(topic, global)).map(|update| update.policies(&self.brokers.target)).transpose()?;
            let wanted = wanted.unwrap_or_default();
            let mut rates = node[SUBSCRIPTIONS].as_object().into_iter().flatten();
            if !existing.contains(topic) || rates.any(|(name, _)| wanted[SUBSCRIPTIONS].get(name).is_none()) {
                stuck.insert(topic);
            }
        }
        if let Some(topics) = examples(stuck) {
            let problem = format!("the metadata store has old policies for {topics}, which would count again");
            let remedy = format!(
                "they are not in use, so delete /admin/topic-policies/local/{0} and /admin/topic-policies/global/{0} \
                 with `deleteall` in `bin/pulsar zookeeper-shell`",
                cargo.name
            );
            cargo.refuse("old-nodes", problem, remedy);
        }
        Ok(())
    }

    fn take<'e>(&self, cargo: &mut Cargo, schemas: &Schemas, events: &'e [Event<'e>]) -> Result<(), Error> {
        let tally;
        (cargo.whole, tally) = self.brokers.convert(schemas, events)?;
        if let Some(fields) = lost_fields(&change::list(tally)).filter(|_| !self.allow_loss) {
            cargo.refuse("loss", format!("this release cannot hold {fields}"), "accept that with --allow-loss");
        }
        Ok(())
    }

    fn take_saved(&self, cargo: &mut Cargo) -> Result<(), Error> {
        for (_, path) in self.journal.state_files().filter(|(name, _)| **name == cargo.name) {
            let saved = Saved::read(self.brokers, &path)?;
            cargo.whole = saved.updates(&cargo.name).unwrap_or_default().to_vec();
            cargo.verdict = saved.verdict(&cargo.name);
        }
        Ok(())
    }

    fn take_log(&self, cargo: &mut Cargo) -> Result<(), Error> {
        let log = ClusterLog::read(&self.brokers.cluster, &cargo.name)?;
        let present = log.fold();
        let foreign = (!log.sifted.foreign.is_empty()).then(|| "it has messages that are no policy events".to_owned());
        if let Some(damage) = present.assessment.gaps.first().map(ToString::to_string).or(foreign) {
            let remedy = format!("mend it first: {}", self.brokers.repair_command(&[], &cargo.name));
            cargo.refuse("needs-repair", format!("its log cannot be read whole: {damage}"), remedy);
        }
        self.take(cargo, &log.dataset.schemas, &present.state.live)
    }

    /// From the inputs, which must agree with what the admin API shows. Without inputs, from that alone.
    fn take_store(&self, cargo: &mut Cargo) -> Result<(), Error> {
        let (dataset, name) = (self.inputs.dataset, cargo.name.clone());
        let input = self.inputs.namespaces.iter().find(|found| found.source.name == name);
        input.iter().try_for_each(|input| self.take(cargo, &dataset.schemas, &input.state.live))?;
        let expected = OwnSets::new(&self.brokers.target, cargo.whole.clone());
        let events = expected.events();
        let answers = self.brokers.read(&name, expected.sets(&events))??;
        let shown = answers.fold();

        let mut stores = dataset.metadata.sources.iter().filter(|source| source.managed_ledgers.is_some());
        let has_none = input.is_none() && stores.any(|source| source.proves_absence() && source.scope.contains(&name));
        let assessment = input.map_or(&shown.assessment, |input| &input.assessment);
        if input.is_none() && !has_none {
            self.take(cargo, &answers.dataset.schemas, &shown.state.live)?;
        } else if let Some(topics) = self.contradicted(&name, expected.sets(&events), PolicySets::of_log(&shown))? {
            let problem = format!("the brokers have other policies than the inputs for {topics}");
            cargo.refuse(
                "stale-inputs",
                problem,
                "give this cluster's zk: address, or a fresh copy of ZooKeeper's files",
            );
        }
        if let Some(gap) = assessment.gaps.iter().chain(&shown.assessment.gaps).next() {
            cargo.refuse("incomplete", gap, "mend that, or leave the namespace out with --exclude-namespace");
        } else if let Some(doubt) = assessment.doubts.first().filter(|_| !has_none) {
            cargo.verdict = Verdict::Unproven;
            if !self.allow_unproven {
                cargo.refuse("unproven", doubt, "give that as an input, or accept this with --allow-unproven");
            }
        }
        Ok(())
    }

    /// The existing topics for which the admin API shows other policies than `expected`.
    fn contradicted(
        &self,
        name: &str,
        expected: PolicySets<'_>,
        shown: PolicySets<'_>,
    ) -> Result<Option<String>, Error> {
        let existing = policy_service::topics_that_take_policies(&self.brokers.cluster, name)?;
        let existing: BTreeSet<_> = existing.iter().map(|topic| topic.full_name(name)).collect();
        let differing = expected.compare(shown)?.into_iter().filter(|pair| pair.relation != Relation::Same);
        Ok(examples(
            differing.map(|pair| String::from_utf8_lossy(pair.topic)).filter(|topic| existing.contains(&**topic)),
        ))
    }
}
