//! Which events a replay publishes to each namespace.

use std::num::NonZeroU32;

use serde::Serialize;

use super::preflight;
use crate::Error;
use crate::cluster::desired::DesiredState;
use crate::cluster::log::ClusterState;
use crate::cluster::updates::Update;
use crate::cluster::{Problem, TargetCluster};
use crate::progress::{Progress, Unit};
use crate::pulsar::names::LogName;
use crate::state::Relation;

/// The plan for one namespace, in policy sets.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Namespace {
    /// As `tenant/namespace`.
    pub namespace: String,
    /// The cluster has none for them.
    pub create: u64,
    /// The cluster has others for them.
    pub overwrite: u64,
    /// The cluster has them already.
    pub unchanged: u64,
    /// The file lacks them, and they stay.
    pub only_on_target: u64,
    /// Events that this run stored.
    pub published: u64,
}

/// The updates that take one namespace from its present state to the desired one.
pub struct NamespacePlan<'a> {
    pub desired: &'a DesiredState<'a>,
    pub present: ClusterState<'a>,
    /// Every partition of its log.
    pub logs: &'a [LogName],
    pub updates: Vec<Update>,
}

pub fn for_namespace<'a>(
    brokers: &TargetCluster,
    desired: &'a DesiredState<'a>,
    present: ClusterState<'a>,
    logs: &'a [LogName],
    problems: &mut Vec<Problem>,
) -> Result<(NamespacePlan<'a>, Namespace), Error> {
    let mut counts = Namespace { namespace: desired.name.to_owned(), ..Namespace::default() };
    let comparisons = desired.compare(&present)?;
    problems.extend(preflight::shared_keys(brokers, &comparisons));
    let mut changed = Vec::new();
    for comparison in &comparisons {
        match comparison.relation {
            Relation::Same => counts.unchanged += u64::from(comparison.a.is_some()),
            Relation::OnlyInB => counts.only_on_target += 1,
            Relation::OnlyInA => counts.create += 1,
            Relation::Differs(_) => counts.overwrite += 1,
        }
        changed.extend(comparison.a.filter(|_| comparison.relation != Relation::Same));
    }
    let updates = brokers.convert(desired.schemas, changed)?.0;
    Ok((NamespacePlan { desired, present, logs, updates }, counts))
}

pub fn publish(
    brokers: &TargetCluster,
    plans: &[NamespacePlan<'_>],
    rate: Option<NonZeroU32>,
    progress: &dyn Progress,
) -> Result<(), Error> {
    progress.begin("publishing", plans.iter().map(|plan| plan.updates.len() as u64).sum(), Unit::Items);
    let throttle = brokers.throttle(rate, progress);
    brokers.cluster.for_each(plans, |plan| {
        brokers.protect(plan.logs)?;
        brokers.publish(plan.logs, &plan.updates, &throttle)
    })?;
    Ok(())
}
