//! Rewrites events for a target release, and counts what that changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::event::Event;
use super::mapping::Mapping;
use super::release::Release;
use super::schema::{Schema, SchemaId, Schemas};
use super::{field_path, rules};
use crate::avro::{self, Edit, Plan, Rule, RuleAction, SchemaError, Workspace};
use crate::pulsar::names::GLOBAL_PREFIX;

/// How many topics are named for each lost field.
const NAMED_TOPICS: usize = 10;

/// A schema to write, and the release whose fills and keys go with it.
#[derive(Debug, Clone)]
pub struct Target {
    pub release: Release,
    pub schema: Arc<Schema>,
}

impl Target {
    /// The [last known](Release::last_known) release stands in for one that is not in the table.
    pub fn built_in(release: Release) -> Option<Self> {
        let release = release.last_known()?;
        Some(Target { release, schema: Schema::built_in(release.row()?) })
    }

    pub fn has_global_policies(&self) -> bool {
        self.schema.has_policy("isGlobal")
    }

    /// Whether a topic's local and global policies both survive compaction.
    pub fn keeps_scopes_apart(&self) -> bool {
        self.has_global_policies() && self.release.prefixes_global_keys()
    }

    /// The key prefix of local policies, and that of global ones.
    pub fn key_prefixes(&self) -> [&'static str; 2] {
        [false, true].map(|global| self.key_prefix(global))
    }

    /// What stands before the topic's name in the message key.
    #[inline]
    pub fn key_prefix(&self, global: bool) -> &'static str {
        if global && self.release.prefixes_global_keys() { GLOBAL_PREFIX } else { "" }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its schema cannot be carried to the target's: {0}")]
    Schema(#[from] SchemaError),
    #[error(transparent)]
    Event(#[from] avro::Error),
}

/// A writer schema, and the namespace that its events move to, if they do.
type PlanKey<'a> = (SchemaId, Option<&'a str>);

pub struct Converter<'a> {
    schemas: &'a Schemas,
    pub target: &'a Target,
    pub mapping: &'a Mapping,
    rules: Vec<Rule>,
    plans: Mutex<HashMap<PlanKey<'a>, Arc<Plan>>>,
}

impl<'a> Converter<'a> {
    /// `extra_rules` overrule the standard ones.
    pub fn new(schemas: &'a Schemas, target: &'a Target, mapping: &'a Mapping, extra_rules: Vec<Rule>) -> Self {
        let rules = rules::standard(target.release).into_iter().chain(extra_rules).collect();
        Converter { schemas, target, mapping, rules, plans: Mutex::default() }
    }

    /// Makes UPDATEs of the events without an action, or with `always` of every event, as in a final state.
    pub fn action_rule(always: bool) -> Rule {
        let action = if always { RuleAction::Set } else { RuleAction::Fill };
        Rule { path: "actionType".into(), action: action("UPDATE".into()) }
    }

    pub fn worker(&self) -> Worker<'_, 'a> {
        Worker { converter: self, plans: Vec::new(), lost_topics: BTreeMap::new() }
    }

    fn plan(&self, key: PlanKey<'a>) -> Result<Arc<Plan>, SchemaError> {
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = plans.get(&key) {
            return Ok(plan.clone());
        }
        let rules = [self.rules.clone(), self.mapping.rules(key.1)].concat();
        let plan = Arc::new(Plan::compile(&self.schemas[key.0].root, &self.target.schema.root, &rules)?);
        plans.insert(key, plan.clone());
        Ok(plan)
    }
}

/// A plan, with one worker's workspace for it.
struct PlanInUse<'a> {
    key: PlanKey<'a>,
    plan: Arc<Plan>,
    workspace: Workspace,
    /// The counts as they stood after the last event that lost a value.
    counts_at_last_loss: Vec<u64>,
}

/// One thread's share of a conversion.
pub struct Worker<'c, 'a> {
    converter: &'c Converter<'a>,
    plans: Vec<PlanInUse<'a>>,
    lost_topics: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Worker<'_, 'a> {
    /// Appends the event's payload under the target's schema, or nothing for a tombstone.
    /// `moved_to` is its new namespace, if the mapping has one.
    #[inline]
    pub fn convert(&mut self, event: &Event<'_>, moved_to: Option<&'a str>, out: &mut Vec<u8>) -> Result<(), Error> {
        let Some(schema) = event.schema else { return Ok(()) };
        let index = match self.plans.iter().rposition(|in_use| in_use.key == (schema, moved_to)) {
            Some(index) => index,
            None => self.add_plan((schema, moved_to))?,
        };
        let PlanInUse { plan, workspace, .. } = &mut self.plans[index];
        if plan.run(event.payload, workspace, out)? {
            self.note_loss(index, event);
        }
        Ok(())
    }

    /// The event's converted policies, as JSON.
    pub fn policies(&mut self, event: &Event<'_>, moved_to: Option<&'a str>) -> Result<serde_json::Value, Error> {
        let mut payload = Vec::new();
        self.convert(event, moved_to, &mut payload)?;
        Ok(self.converter.target.schema.policies(&payload)?)
    }

    #[cold]
    fn add_plan(&mut self, key: PlanKey<'a>) -> Result<usize, SchemaError> {
        let plan = self.converter.plan(key)?;
        self.plans.push(PlanInUse {
            key,
            workspace: plan.workspace(),
            counts_at_last_loss: vec![0; plan.changes().len()],
            plan,
        });
        Ok(self.plans.len() - 1)
    }

    #[cold]
    fn note_loss(&mut self, index: usize, event: &Event<'_>) {
        let PlanInUse { plan, workspace, counts_at_last_loss, .. } = &mut self.plans[index];
        for ((change, count), before) in plan.changes().iter().zip(workspace.counts()).zip(counts_at_last_loss) {
            let has_grown = *before != *count;
            *before = *count;
            if has_grown && let Edit::Loss { path } = change {
                name_topics(
                    self.lost_topics.entry(field_path(path).to_owned()).or_default(),
                    [event.topic_name().into_owned()],
                );
            }
        }
    }

    pub fn finish(self) -> Tally {
        let mut tally = Tally { lost_topics: self.lost_topics, ..Tally::default() };
        for PlanInUse { plan, workspace, .. } in self.plans {
            for (change, count) in plan.changes().iter().zip(workspace.counts()).filter(|(_, count)| **count > 0) {
                *tally.counts.entry(change.clone()).or_default() += count;
            }
        }
        tally
    }
}

/// Adds `topics`, and keeps those that sort first, so that the choice does not depend on which thread met them.
fn name_topics(named: &mut BTreeSet<String>, topics: impl IntoIterator<Item = String>) {
    named.extend(topics);
    while named.len() > NAMED_TOPICS {
        named.pop_last();
    }
}

/// How often each change was made.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub counts: BTreeMap<Edit, u64>,
    /// Some topics for each lost field.
    pub lost_topics: BTreeMap<String, BTreeSet<String>>,
}

impl Tally {
    /// Counts a whole policy set that the target cannot hold.
    pub fn lose(&mut self, what: &str, topic: String) {
        *self.counts.entry(Edit::Loss { path: what.to_owned() }).or_default() += 1;
        name_topics(self.lost_topics.entry(what.to_owned()).or_default(), [topic]);
    }

    pub fn merge(mut self, other: Tally) -> Tally {
        for (change, count) in other.counts {
            *self.counts.entry(change).or_default() += count;
        }
        for (field, topics) in other.lost_topics {
            name_topics(self.lost_topics.entry(field).or_default(), topics);
        }
        self
    }
}
