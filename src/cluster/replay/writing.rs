//! Carries plans out. Nothing before this step stores anything on a cluster.

use std::num::NonZeroU32;

use super::plan::NamespacePlan;
use super::preflight::{self, Checked};
use crate::Error;
use crate::broker;
use crate::cluster::{Problem, TargetCluster};
use crate::progress::{Progress, Unit};
use crate::pulsar::names::LogName;

/// Has the brokers create the logs that are to be written, and proves that the role may publish to them. No policy
/// changes yet. Gives a problem for each namespace where that fails.
pub fn open_logs(brokers: &TargetCluster, checked: &mut Checked) -> Result<Vec<Problem>, Error> {
    let open = |plan: &NamespacePlan| -> Result<Vec<LogName>, broker::Error> {
        let logs = brokers.cluster.load(&plan.summary.namespace)?;
        for log in logs.iter().take(1) {
            brokers.cluster.register_schema(log, brokers.target.schema.text.trim())?;
        }
        Ok(logs)
    };
    let written: Vec<_> = checked.plans.iter().filter(|plan| plan.needs_a_log()).collect();
    let opened = brokers.cluster.for_each(&written, |plan| match open(plan) {
        Ok(logs) => Ok(Ok((plan.summary.namespace.clone(), logs))),
        Err(error) => preflight::refusal(brokers, &plan.summary.namespace, error).map(Err),
    })?;
    let mut problems = Vec::new();
    for result in opened {
        match result {
            Ok((namespace, logs)) => drop(checked.logs.insert(namespace, logs)),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(problems)
}

/// Writes every plan's updates, after [`open_logs`]. Gives what the admin API refused.
pub fn publish(
    brokers: &TargetCluster,
    checked: &Checked,
    rate: Option<NonZeroU32>,
    progress: &dyn Progress,
) -> Result<Vec<broker::Error>, Error> {
    progress.begin("publishing", checked.events() as u64, Unit::Items);
    let throttle = brokers.throttle(rate, progress);
    let refusals = brokers.cluster.for_each(&checked.plans, |plan| {
        brokers.write(plan, checked.logs.get(&plan.summary.namespace).map_or(&[][..], Vec::as_slice), &throttle)
    })?;
    Ok(refusals.concat())
}
