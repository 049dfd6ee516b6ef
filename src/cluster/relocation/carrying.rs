//! Puts one namespace's policies in their new place, and reads them back. Its state must be saved by then.

use std::path::Path;

use super::planning::Cargo;
use crate::Error;
use crate::broker::{self, Pace};
use crate::changelog::Verdict;
use crate::cluster::desired::DesiredState;
use crate::cluster::repair::journal::Journal;
use crate::cluster::repair::saved::Saved;
use crate::cluster::replay::plan::{self, Choices, NamespacePlan};
use crate::cluster::sets::{OwnSets, PolicySets};
use crate::cluster::{Problem, TargetCluster, examples};
use crate::layout::LocalTopic;
use crate::policy::event::Event;
use crate::policy::meaning::CanonicalPolicies;
use crate::pulsar::names::CHANGE_EVENTS;

pub struct Carrier<'a> {
    pub brokers: &'a TargetCluster,
    pub journal: &'a mut Journal,
    /// The name that further state files are numbered from.
    pub state_file: &'a Path,
    pub pace: &'a (dyn Pace + Sync),
    pub warnings: &'a mut Vec<String>,
}

impl Carrier<'_> {
    /// Gives a problem if the policies did not arrive. The log is then left as it is.
    pub fn carry_into_store(&mut self, cargo: &Cargo) -> Result<Option<Problem>, Error> {
        let name = cargo.name.as_str();
        if !self.journal.get(name).is_some_and(|begun| begun.is_in_store) {
            // A log without policies may be one that was created by accident, and that hid the real ones.
            let prunes = !cargo.whole.is_empty();
            let plan = self.difference(cargo, prunes)?;
            self.save_hidden(&plan)?;
            self.warnings.extend(self.brokers.write(&plan, &[], self.pace)?.iter().map(ToString::to_string));
            if let Some(problem) = not_arrived(&self.difference(cargo, prunes)?) {
                return Ok(Some(problem));
            }
            self.journal.record_in_store(name)?;
        }
        self.brokers.cluster.delete_whole_log(name)?;
        self.journal.finish(self.brokers, name).map(|_| None)
    }

    /// Gives a problem if the policies did not arrive.
    pub fn carry_into_log(&mut self, cargo: &Cargo) -> Result<Option<Problem>, Error> {
        let (cluster, name) = (&self.brokers.cluster, cargo.name.as_str());
        cluster.create_topic(name, &LocalTopic::persistent(CHANGE_EVENTS), 0)?;
        let logs = cluster.load(name)?;
        // A set that the log has is this relocation's own, or a later change.
        let lacking = |carrier: &Self| carrier.plan(cargo, None, true);
        self.brokers.write(&lacking(self)?, &logs, self.pace)?;
        match not_arrived(&lacking(self)?) {
            None => self.journal.finish(self.brokers, name).map(|_| None),
            problem => Ok(problem),
        }
    }

    fn difference(&self, cargo: &Cargo, prunes: bool) -> Result<NamespacePlan, Error> {
        self.plan(cargo, prunes.then_some(&|_| true), false)
    }

    /// What it takes for the place that brokers now use to have the carried policies.
    fn plan(
        &self,
        cargo: &Cargo,
        prune: Option<&(dyn Fn(&Event<'_>) -> bool + Sync)>,
        keeps_differing: bool,
    ) -> Result<NamespacePlan, Error> {
        let carried = OwnSets::new(&self.brokers.target, cargo.carried.clone());
        let desired = DesiredState { name: &cargo.name, events: carried.events(), schemas: &carried.schemas };
        let log = self.brokers.read(&cargo.name, desired.sets())??;
        let present = log.fold();
        if let Some(gap) = present.assessment.gaps.first() {
            return Err(broker::Error::Unsettled(format!("{}: {gap}", cargo.name)).into());
        }
        let choices = Choices { prune, keeps_differing, list_changes: false, show_secrets: false };
        let mut plan = plan::for_namespace(self.brokers.encoder(), &desired, PolicySets::of_log(&present), choices)?;
        plan.summary.backend = log.backend;
        Ok(plan)
    }

    /// Saves what the metadata store has from an earlier time, and the plan overwrites.
    fn save_hidden(&mut self, plan: &NamespacePlan) -> Result<(), Error> {
        let (name, mut hidden) = (plan.summary.namespace.as_str(), Vec::new());
        for update in &plan.earlier {
            let is_empty = CanonicalPolicies::of(update.policies(&self.brokers.target)?).is_empty();
            hidden.extend((!is_empty).then(|| update.clone()));
        }
        if !hidden.is_empty() {
            let saved = Saved::write_policies(self.brokers, self.state_file, &[(name, Verdict::Unproven, &hidden)])?;
            let path = saved.path.display();
            self.warnings.push(format!(
                "the metadata store had other policies for {name} than its log. They are replaced, and saved in {path}"
            ));
        }
        Ok(())
    }
}

fn not_arrived(remaining: &NamespacePlan) -> Option<Problem> {
    examples(remaining.updates.iter().map(|update| &update.topic)).map(|topics| {
        let problem = format!("the policies of {topics} do not read back as they were written");
        Problem::new("not-arrived", problem, "mend what the brokers refused, and run the same command again")
    })
}
