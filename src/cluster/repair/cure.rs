//! The cure for one namespace. Each round examines it afresh and treats what is left, so a rerun picks up anywhere.

use std::path::Path;

use serde_json::Value;

use super::diagnosis::{Diagnosis, Examiner, History};
use super::journal::Journal;
use super::plan::{CurePlan, Publish};
use super::saved::Saved;
use super::settings::SettingsBackup;
use crate::Error;
use crate::broker::{self, Outgoing, Pace};
use crate::changelog::Verdict;
use crate::pulsar::names::LogName;

const ROUNDS: usize = 4;
/// A property that sets a placeholder apart from the brokers' own schema, whose fields it has.
const PLACEHOLDER: &str = "ledgerliftPlaceholder";

pub struct Cure<'a> {
    pub examiner: &'a Examiner<'a>,
    pub settings_backup: &'a SettingsBackup,
    pub journal: &'a mut Journal,
    /// The name that further state files are numbered from.
    pub state_file: &'a Path,
    pub warnings: &'a mut Vec<String>,
}

impl Cure<'_> {
    /// Gives the last diagnosis, which has no ailment if the cure worked. `saved` has the namespace's state. `steps` are
    /// those of the first round, and get those of any later one.
    pub fn run(
        &mut self,
        name: &str,
        saved: &Saved,
        steps: &mut Vec<String>,
        pace: &dyn Pace,
    ) -> Result<Diagnosis, Error> {
        let brokers = self.examiner.brokers;
        let (mut unfinished, mut previous, mut saved_again) = (self.journal.get(name).cloned(), None::<CurePlan>, None);
        let mut round = 0;
        loop {
            let current = saved_again.as_ref().unwrap_or(saved);
            let unfinished = unfinished.take();
            let history = History {
                saved: Some(current),
                unfinished: unfinished.as_ref(),
                previous: previous.as_ref(),
                is_curing: true,
            };
            let diagnosis = self.examiner.diagnose(name, history)?;
            if diagnosis.ailments.is_empty() {
                self.warnings.extend(self.journal.finish(brokers, name)?);
            }
            if diagnosis.ailments.is_empty() || !diagnosis.problems.is_empty() || round == ROUNDS {
                return Ok(diagnosis);
            }
            round += 1;

            let plan = &diagnosis.plan;
            let discards = plan.takes_policies_away() || !diagnosis.foreign.is_empty();
            if discards && !current.holds(&diagnosis) {
                let later = Saved::write(brokers, self.state_file, &[&diagnosis])?;
                self.warnings
                    .push(format!("{name} changed during the run. Its later state is in {}", later.path.display()));
                saved_again = Some(later);
            }
            if plan.takes_policies_away() || unfinished.is_some() {
                let is_salvaged = diagnosis.verdict == Verdict::Incomplete;
                let state_file = &saved_again.as_ref().unwrap_or(saved).path;
                self.journal.begin(brokers, name, state_file, plan.reset_schemas.unwrap_or(0), is_salvaged)?;
            }
            if self.is_all_read(&diagnosis)? {
                if previous.is_some() {
                    steps.extend(plan.steps());
                }
                self.carry_out(&diagnosis, pace)?;
                previous = Some(diagnosis.plan);
            }
        }
    }

    /// Whether the partitions to delete have had no event since they were read, which can take minutes.
    fn is_all_read(&self, diagnosis: &Diagnosis) -> Result<bool, Error> {
        for read in diagnosis.partitions.iter().filter(|read| diagnosis.plan.delete.contains(&read.name)) {
            let end = self.examiner.brokers.cluster.extent(&read.name)?.end;
            if end > read.extent.end && end.entry >= 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn carry_out(&self, diagnosis: &Diagnosis, pace: &dyn Pace) -> Result<(), Error> {
        let (brokers, plan, name) = (self.examiner.brokers, &diagnosis.plan, diagnosis.name.as_str());
        let cluster = &brokers.cluster;
        // While a schema's ledger is lost, 3.0.7 shows no stats of the log.
        if plan.reset_schemas.is_some() {
            cluster.delete_schemas(name)?;
        }
        plan.delete.iter().try_for_each(|log| cluster.delete_log(log))?;
        let lacks_partitions = diagnosis.width > 1 && diagnosis.partitions.len() < diagnosis.width;
        if lacks_partitions || plan.delete.iter().any(|log| log.partition.is_some()) {
            cluster.create_missing_partitions(name)?;
        }
        // A broker creates the log as it takes the namespace on, with as many partitions as its settings ask for.
        if plan.unload_first || !plan.delete.is_empty() || diagnosis.partitions.is_empty() {
            cluster.unload(name)?;
        }
        let logs = cluster.load(name)?;
        brokers.protect(&logs)?;

        if let Some(count @ 1..) = plan.reset_schemas {
            self.store_placeholders(name, &logs, count)?;
        }
        if plan.reset_schemas.is_some() || plan.publish != Publish::Nothing || !plan.tombstones.is_empty() {
            self.settings_backup.register_schema(brokers, &logs, brokers.target.schema.text.trim())?;
        }
        self.publish_and_compact(diagnosis, &logs, pace)?;
        if plan.unload {
            cluster.unload(name)?;
        }
        Ok(())
    }

    /// Leaves the log with just that many schema versions, none of which brokers take for their own.
    fn store_placeholders(&self, name: &str, logs: &[LogName], count: i64) -> Result<(), Error> {
        let brokers = self.examiner.brokers;
        let own = brokers.target.schema.text.trim();
        let mut placeholder: Value = serde_json::from_str(own).unwrap_or_default();
        for _ in 0..ROUNDS {
            brokers.cluster.delete_schemas(name)?;
            for version in 0..count {
                placeholder[PLACEHOLDER] = version.into();
                self.settings_backup.register_schema(brokers, logs, &placeholder.to_string())?;
            }
            // A broker's reader or writer that connects in between stores the brokers' own schema too early.
            let stored = brokers.cluster.retry_policy().retry(|| brokers.cluster.stored_schemas(name))?;
            if stored.iter().position(|text| text == own).is_none_or(|version| version as i64 >= count) {
                return Ok(());
            }
        }
        Err(broker::Error::Unsettled(format!("the brokers keep storing a schema for the log of {name}")).into())
    }

    fn publish_and_compact(&self, diagnosis: &Diagnosis, logs: &[LogName], pace: &dyn Pace) -> Result<(), Error> {
        let (brokers, plan) = (self.examiner.brokers, &diagnosis.plan);
        let mut updates = diagnosis.to_publish();
        // A log that ends in a deletion can leave an old broker waiting for ever, once that is compacted away.
        if plan.publish == Publish::All && plan.compact {
            let deleted = diagnosis.deleted.iter().map(|(topic, global)| (topic.as_bytes(), *global));
            updates.extend(brokers.empty_updates(deleted)?);
        }
        let mut ends = Vec::new();
        for log in logs {
            let keys = plan.tombstones.iter().filter(|(own, _)| own == log);
            let confined_to = brokers.name.as_deref();
            let tombstones: Vec<_> = keys.map(|(_, key)| Outgoing { key, payload: &[], confined_to }).collect();
            let written = brokers.cluster.publish(log, brokers.target.schema.text.trim(), &tombstones, pace)?;
            let read = diagnosis.partitions.iter().find(|read| read.name == *log && !plan.delete.contains(log));
            ends.push(written.or(read.and_then(|read| read.last)));
        }
        for ((log, written), end) in logs.iter().zip(brokers.publish(logs, &updates, pace)?).zip(ends) {
            if let Some(last) = written.or(end).filter(|_| plan.compact) {
                brokers.cluster.compact_through(log, last)?;
            }
        }
        Ok(())
    }
}
