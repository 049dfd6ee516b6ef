//! What the source's ledgers show that it has lost, or is about to.

use super::{Cause, Causes, Checker};
use crate::changelog::{Fate, Log};
use crate::pipeline::folded::FoldedNamespace;
use crate::pipeline::recover::LostBy;
use crate::policy::release::Release;

const RECOVER: &str = "copy the bookies' files now, and convert with --recover-lost";
const REPAIR: &str = "run `ledgerlift repair` with these files as inputs";

impl<'a> Checker<'a> {
    pub(super) fn ledgers(&self, namespace: &FoldedNamespace<'a>) -> Causes {
        let mut causes = Causes::default();
        for lost in self.folded.lost_policies(namespace).0 {
            let summary = match lost.cause {
                LostBy::Compaction => {
                    "the source's compaction has dropped these policies, which survive only in dead ledgers"
                }
                LostBy::SkippedLedger => "the source has skipped the ledgers with these policies",
                LostBy::StrayLog => "these policies are in a log that the source's brokers do not read",
                LostBy::DeletedLog => "these policies survive only in the ledgers of a log that was deleted",
            };
            causes.add(Cause::warning("lost-policies", summary, RECOVER), lost.event.topic_name());
        }
        if let Some(log) = namespace.source.log() {
            check_damage(log, &mut causes);
            self.check_compacted_only(namespace, log, &mut causes);
        }
        if self.conversion.target.release.loses_policies() && !namespace.state.live.is_empty() {
            let summary = "the target release loses policies by itself, after compaction and a reload";
            let remedy = format!(
                "go to {}. Until then, keep the subscription that `replay` and `repair` create",
                self.conversion.target.release.upgrades_that_keep_policies()
            );
            causes.add(Cause::warning("target-loses-policies", summary, remedy), &namespace.source.name);
        }
        causes
    }

    /// On the releases that lose policies, one is safe only while the data ledger with its event is still listed.
    fn check_compacted_only(&self, namespace: &FoldedNamespace<'a>, log: &Log, causes: &mut Causes) {
        let schemas = &self.folded.dataset.schemas;
        let source_loses = namespace.writers.iter().all(|id| schemas[*id].may_be(Release::loses_policies));
        if !source_loses || log.listed_ledgers.is_empty() || log.last_compacted.is_none() {
            return;
        }
        for event in namespace.state.live.iter().filter(|event| !log.listed_ledgers.contains(&event.origin.ledger)) {
            let summary = "only the compacted ledger has these policies. After a reload the source may skip them, and then drop them";
            let remedy = "run `ledgerlift export` on the bookies before any restart";
            causes.add(Cause::warning("policies-at-risk", summary, remedy), event.topic_name());
        }
    }
}

fn check_damage(log: &Log, causes: &mut Causes) {
    let example = |ledger: i64| format!("{} (ledger {ledger})", log.namespace);
    for ledger in &log.lost_ledgers {
        let summary = "these logs need a ledger that BookKeeper no longer has, so brokers fail on it or skip it";
        causes.add(Cause::blocker("lost-ledger", summary, REPAIR), example(*ledger));
    }
    for dead in &log.dead {
        let (id, summary) = match dead.fate {
            Fate::Skipped => ("skipped-ledger", "compaction has passed these ledgers without taking them in"),
            Fate::Stray => {
                ("stray-ledger", "these ledgers are in a log that brokers do not read, by the declared partitions")
            }
            _ => continue,
        };
        causes.add(Cause::warning(id, summary, RECOVER), example(dead.segment.ledger));
    }
}
