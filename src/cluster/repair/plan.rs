//! The gentlest steps that cure a namespace's ailments, worked out from plain data.

use std::collections::BTreeSet;

use crate::broker::LedgerRole;
use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::sift::Foreign;
use crate::pulsar::names::LogName;

/// One round of a cure. The steps are taken in the order of the fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CurePlan {
    /// Ends a compaction or a reader that hangs.
    pub unload_first: bool,
    /// The plain log, or the partitions, that are beyond mending.
    pub delete: BTreeSet<LogName>,
    /// Deletes the stored schemas, and stores the brokers' own as this version.
    ///
    /// A running broker remembers which schema each version was (`MultiVersionSchemaInfoProvider`), and would misread
    /// new events under a number that another release's schema had. Placeholders keep such numbers out of use.
    pub reset_schemas: Option<i64>,
    /// Foreign keys to publish an empty message under, so that compaction drops them.
    pub tombstones: BTreeSet<(LogName, String)>,
    pub publish: Publish,
    pub compact: bool,
    pub unload: bool,
}

/// Which policy sets are published.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Publish {
    #[default]
    Nothing,
    /// Those whose latest event the log lacks, or has under a foreign message.
    Due,
    All,
}

/// What the plan depends on, beside the ailments.
#[derive(Default)]
pub struct Facts<'a> {
    pub foreign: &'a [Foreign],
    /// The keys of the policy sets that are known.
    pub keys: BTreeSet<String>,
    pub partitions: usize,
    /// The lowest schema version that no broker can take for another schema than its own.
    pub first_schema_version: i64,
    /// Whether the log was made anew under brokers that may remember another release's schemas.
    pub has_reused_versions: bool,
    pub compaction_drops_keyless: bool,
    /// The round before, if there was one.
    pub previous: Option<&'a CurePlan>,
}

impl CurePlan {
    pub fn of(ailments: &[Ailment], facts: &Facts<'_>) -> Self {
        use AilmentKind::*;
        let (mut plan, mut resets) = (CurePlan::default(), false);
        for ailment in ailments {
            match ailment.id {
                LostLedger | UnreadableLedger if ailment.role == Some(LedgerRole::Schema) => resets = true,
                SchemasDeleted => resets = true,
                LostLedger | UnreadableLedger | Terminated => plan.delete.extend(ailment.log.clone()),
                SchemaRefused | Undecodable | FatalNulls | ShortRead => plan.rewrite(),
                ForeignMessage => plan.drop_foreign(facts),
                Lost | SkippedLedger | StrayLog => {
                    plan.publish = plan.publish.max(Publish::Due);
                    resets |= facts.has_reused_versions;
                }
                Backlog => (plan.compact, plan.unload) = (true, true),
                CompactionStalled => (plan.unload_first, plan.compact) = (true, true),
                // 2.8.1 can load only part of a compacted log, however often it tries, but it does apply new events.
                NotServed if facts.previous.is_some_and(|previous| previous.unload) => plan.publish = Publish::All,
                // A broker's reader that has failed once stays dead until the namespace is loaded again.
                NotServed => plan.unload = true,
                Unfinished => {
                    (plan.unload_first, plan.publish, plan.unload) = (true, Publish::All, true);
                    resets |= facts.first_schema_version > 0;
                }
                ReaderStalled | TooLarge | Unknown => {}
            }
        }
        // A broker deletes a log's schemas with the log.
        let deletes_all = !plan.delete.is_empty() && plan.delete.len() == facts.partitions;
        if resets || (deletes_all && facts.first_schema_version > 0) {
            (plan.reset_schemas, plan.unload) = (Some(facts.first_schema_version), true);
            if facts.first_schema_version > 0 {
                plan.rewrite();
            }
        }
        if !plan.delete.is_empty() {
            (plan.publish, plan.unload) = (Publish::All, true);
            plan.tombstones.retain(|(log, _)| !plan.delete.contains(log));
            plan.compact &= !deletes_all;
        }
        plan
    }

    /// Supersedes every event, and compacts the old ones away: brokers read those first, and stop at them.
    fn rewrite(&mut self) {
        (self.publish, self.compact, self.unload) = (Publish::All, true, true);
    }

    fn drop_foreign(&mut self, facts: &Facts<'_>) {
        (self.compact, self.unload) = (true, true);
        let outlived_compaction = facts.previous.is_some_and(|previous| previous.compact);
        for message in facts.foreign {
            match message.key.as_deref().map(str::from_utf8) {
                _ if outlived_compaction => drop(self.delete.insert(message.log.clone())),
                None if facts.compaction_drops_keyless => {}
                Some(Ok(key)) if facts.keys.contains(key) => self.publish = self.publish.max(Publish::Due),
                // Brokers take a tombstone's key for a topic's name, and would clear that topic in any namespace.
                Some(Ok(key)) if !key.contains('/') || is_in(key, &message.log) => {
                    self.tombstones.insert((message.log.clone(), key.to_owned()));
                }
                _ => drop(self.delete.insert(message.log.clone())),
            }
        }
    }

    /// Whether topics could load without their policies meanwhile.
    pub fn takes_policies_away(&self) -> bool {
        !self.delete.is_empty() || self.reset_schemas.is_some()
    }

    /// The steps in words.
    pub fn steps(&self) -> Vec<String> {
        let step = |is_taken: bool, words: &str| is_taken.then(|| words.to_owned());
        let before = [
            step(self.unload_first, "unload the namespace"),
            step(self.takes_policies_away(), "make the namespace keep every message for now"),
        ];
        let deletions = self.delete.iter().map(|log| format!("delete {} (--rebuild)", log.local()));
        let after = [
            step(self.reset_schemas.is_some(), "replace the stored schemas"),
            step(!self.tombstones.is_empty(), "publish an empty message under each foreign key"),
            step(self.publish == Publish::Due, "publish the policies that the log lacks"),
            step(self.publish == Publish::All, "publish every policy set"),
            step(self.compact, "compact the log"),
            step(self.unload, "unload the namespace"),
        ];
        before.into_iter().flatten().chain(deletions).chain(after.into_iter().flatten()).collect()
    }
}

fn is_in(key: &str, log: &LogName) -> bool {
    crate::pulsar::names::Topic::from_key(key.as_bytes()).is_some_and(|topic| topic.namespace == log.namespace)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pulsar::Position;

    fn log(partition: u32) -> LogName {
        LogName { namespace: "t/n".into(), partition: Some(partition) }
    }

    fn lost(role: LedgerRole) -> [Ailment; 1] {
        [Ailment::new(AilmentKind::LostLedger, "").in_ledger(role, Some(1)).in_log(&log(0))]
    }

    #[test]
    fn a_lost_schema_deletes_no_log_and_rewrites_only_another_releases_events() {
        let plan = |first_schema_version| {
            CurePlan::of(&lost(LedgerRole::Schema), &Facts { first_schema_version, partitions: 1, ..Facts::default() })
        };
        assert_eq!(plan(0), CurePlan { reset_schemas: Some(0), unload: true, ..CurePlan::default() });
        assert_eq!(plan(2), CurePlan { reset_schemas: Some(2), publish: Publish::All, compact: true, ..plan(0) });
    }

    #[test]
    fn only_the_damaged_partition_is_deleted_and_schemas_go_with_the_last() {
        let plan = |partitions| {
            CurePlan::of(&lost(LedgerRole::Data), &Facts { first_schema_version: 2, partitions, ..Facts::default() })
        };
        assert_eq!(
            plan(3),
            CurePlan { delete: [log(0)].into(), publish: Publish::All, unload: true, ..CurePlan::default() }
        );
        assert_eq!(plan(1), CurePlan { reset_schemas: Some(2), ..plan(3) });
    }

    #[test]
    fn a_foreign_message_costs_its_partition_only_where_compaction_cannot_drop_it() {
        let plan = |key: Option<&str>, compaction_drops_keyless, previous| {
            let key = key.map(|key| key.into());
            let foreign = [Foreign { log: log(1), position: Position::START, publish_time: 0, key, payload: vec![1] }];
            let keys = ["persistent://t/n/known".to_owned()].into();
            let facts = Facts {
                foreign: &foreign,
                keys,
                partitions: 2,
                compaction_drops_keyless,
                previous,
                ..Facts::default()
            };
            let plan = CurePlan::of(&[Ailment::new(AilmentKind::ForeignMessage, "")], &facts);
            (plan.delete.len(), plan.tombstones.len(), plan.publish)
        };
        let rebuilt = (1, 0, Publish::All);
        assert_eq!(plan(None, true, None), (0, 0, Publish::Nothing));
        assert_eq!(plan(None, false, None), rebuilt);
        assert_eq!(plan(Some("smoke"), false, None), (0, 1, Publish::Nothing));
        assert_eq!(plan(Some("persistent://t/n/other"), false, None), (0, 1, Publish::Nothing));
        assert_eq!(plan(Some("persistent://t/n/known"), false, None), (0, 0, Publish::Due));
        assert_eq!(plan(Some("persistent://t/elsewhere/x"), false, None), rebuilt);
        let compacted = CurePlan { compact: true, ..CurePlan::default() };
        assert_eq!(plan(Some("smoke"), false, Some(&compacted)), rebuilt);
    }
}
