//! Which events take a namespace from its present policies to the desired ones. No broker is asked.

use serde::Serialize;

use crate::Error;
use crate::cluster::desired::DesiredState;
use crate::cluster::sets::PolicySets;
use crate::cluster::updates::{Encoder, Update};
use crate::pipeline::{Change, change};
use crate::policy::event::Event;
use crate::policy::meaning::{CanonicalPolicies, FieldDifference};
use crate::source::Backend;
use crate::state::{Comparison, Relation};

/// The plan for one namespace, in policy sets.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
    /// Where the cluster keeps its policies.
    pub backend: Backend,
    /// The cluster has none for them.
    pub create: u64,
    /// The cluster has others for them.
    pub overwrite: u64,
    /// The inputs lack them, and they are cleared.
    pub prune: u64,
    /// The cluster has them already.
    pub unchanged: u64,
    /// The inputs lack them, and they stay.
    pub only_on_target: u64,
    /// Events that this run stored.
    pub published: u64,
    /// Each set that is created, overwritten or pruned. Empty unless the options ask for them.
    pub changes: Vec<PlannedChange>,
}

/// What a replay does to one policy set.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PlannedChange {
    /// The topic's full name.
    pub topic: String,
    /// Whether these are its global policies.
    pub global: bool,
    /// Which count it is in.
    pub action: PlannedAction,
    /// With the present value as `a`, and the new one as `b`.
    pub fields: Vec<FieldDifference>,
}

/// The ways in which a replay changes a policy set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PlannedAction {
    /// The cluster has no such set.
    Create,
    /// The cluster has other values.
    Overwrite,
    /// Only the cluster has it.
    Prune,
}

/// The user's choices, as far as a plan depends on them.
#[derive(Clone, Copy)]
pub struct Choices<'a> {
    /// Which of the sets that only the cluster has are cleared. `None` keeps them all.
    pub prune: Option<&'a (dyn Fn(&Event<'_>) -> bool + Sync)>,
    /// A set that the cluster has with other values is counted and described, and not published.
    pub keeps_differing: bool,
    pub list_changes: bool,
    pub show_secrets: bool,
}

pub struct NamespacePlan {
    pub summary: Namespace,
    /// In the order to publish them in.
    pub updates: Vec<Update>,
    /// Those of `updates` that prune a set.
    pub pruning: Vec<Update>,
    /// Each set that `updates` write, as it is now. One that does not exist yet is an empty set.
    pub earlier: Vec<Update>,
    /// What converting `earlier` to the cluster's schema did.
    pub earlier_changes: Vec<Change>,
    /// Each set that the cluster has with other values: its topic, whether it is global, and the fields, unmasked, with
    /// the desired value as `a`.
    pub differing: Vec<(String, bool, Vec<FieldDifference>)>,
}

impl NamespacePlan {
    pub fn needs_a_log(&self) -> bool {
        self.summary.backend == Backend::Log && !self.updates.is_empty()
    }
}

pub fn for_namespace(
    encoder: Encoder<'_>,
    desired: &DesiredState<'_>,
    present: PolicySets<'_>,
    choices: Choices<'_>,
) -> Result<NamespacePlan, Error> {
    let mut summary = Namespace { namespace: desired.name.to_owned(), ..Namespace::default() };
    let comparisons = desired.sets().compare(present)?;
    let (mut changed, mut differing) = (Vec::new(), Vec::new());
    for pair in &comparisons {
        let is_pruned = || choices.prune.zip(pair.b).is_some_and(|(selects, event)| selects(event));
        let (count, action) = match pair.relation {
            Relation::Same if pair.a.is_none() => continue,
            Relation::Same => (&mut summary.unchanged, None),
            Relation::OnlyInB if is_pruned() => (&mut summary.prune, Some(PlannedAction::Prune)),
            Relation::OnlyInB => (&mut summary.only_on_target, None),
            Relation::OnlyInA => (&mut summary.create, Some(PlannedAction::Create)),
            Relation::Differs(_) => (&mut summary.overwrite, Some(PlannedAction::Overwrite)),
        };
        *count += 1;
        let Some(action) = action else { continue };
        if let Relation::Differs(fields) = &pair.relation {
            differing.push((String::from_utf8_lossy(pair.topic).into_owned(), pair.global, fields.clone()));
            if choices.keeps_differing {
                continue;
            }
        }
        changed.push(pair);
        if choices.list_changes {
            summary.changes.push(describe(pair, action, [present, desired.sets()], choices.show_secrets)?);
        }
    }

    let pruning =
        encoder.empty_updates(changed.iter().filter(|pair| pair.a.is_none()).map(|pair| (pair.topic, pair.global)))?;
    let mut updates = encoder.convert(desired.schemas, changed.iter().filter_map(|pair| pair.a))?.0;
    updates.extend_from_slice(&pruning);
    if encoder.target.has_global_policies() && !encoder.target.keeps_scopes_apart() {
        updates = order_shared_keys(encoder, updates, desired.sets(), present)?;
    }
    let (mut earlier, tally) =
        encoder.convert(present.schemas, updates.iter().filter_map(|update| present.find(update.subject())))?;
    let created = updates.iter().map(Update::subject).filter(|subject| present.find(*subject).is_none());
    earlier.extend(encoder.empty_updates(created)?);
    Ok(NamespacePlan { summary, updates, pruning, earlier, earlier_changes: change::list(tally), differing })
}

fn describe(
    pair: &Comparison<'_>,
    action: PlannedAction,
    [present, desired]: [PolicySets<'_>; 2],
    show_secrets: bool,
) -> Result<PlannedChange, Error> {
    let meaning = |sets: PolicySets<'_>| sets.policies((pair.topic, pair.global)).map(CanonicalPolicies::of);
    let mut fields = meaning(present)?.differences(&meaning(desired)?);
    if !show_secrets {
        fields = fields.into_iter().map(FieldDifference::masked).collect();
    }
    Ok(PlannedChange { topic: String::from_utf8_lossy(pair.topic).into_owned(), global: pair.global, action, fields })
}

/// Where a topic's two sets have one key, compaction keeps only the later event. So a set that is cleared goes first,
/// and the topic's other set is published again after it. Two desired sets go in the order that their source had. If
/// only the earlier of two present sets is overwritten, the later one is published again, and so stays the survivor.
fn order_shared_keys(
    encoder: Encoder<'_>,
    mut updates: Vec<Update>,
    desired: PolicySets<'_>,
    present: PolicySets<'_>,
) -> Result<Vec<Update>, Error> {
    let has_policies = |sets: PolicySets<'_>, subject: (&[u8], bool)| {
        sets.policies(subject).map(|policies| !CanonicalPolicies::of(policies).is_empty())
    };
    updates.sort_by(|a, b| a.subject().cmp(&b.subject()));
    let origin_of = |subject| present.find(subject).map(|event| event.origin);
    let (mut clearing, mut setting, mut repeated, mut survivors) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for written in updates.chunk_by(|a, b| a.topic == b.topic) {
        for update in written {
            let (own, other) = (update.subject(), (update.topic.as_bytes(), !update.global));
            let clears = !has_policies(desired, own)?;
            let joins_other = || Ok::<_, Error>(desired.find(other).is_some() && !has_policies(present, own)?);
            if written.len() == 1 && has_policies(present, other)? {
                if clears || joins_other()? {
                    let source = if desired.find(other).is_some() { desired } else { present };
                    repeated.push((source.schemas, source.find(other)));
                } else if has_policies(present, own)? && origin_of(other) > origin_of(own) {
                    survivors.extend(present.find(other));
                }
            }
            (if clears { &mut clearing } else { &mut setting }).push(update.clone());
        }
    }
    for (schemas, event) in repeated {
        setting.extend(encoder.convert(schemas, event)?.0);
    }
    setting.sort_by_key(|update| update.origin);
    clearing.append(&mut setting);
    clearing.extend(encoder.convert(present.schemas, survivors)?.0);
    Ok(clearing)
}
