//! Why a broken namespace must not be touched: its state is not known well enough, or its cure is not allowed.

use serde_json::Value;

use super::diagnosis::Diagnosis;
use crate::broker::{LedgerRole, Shortfall};
use crate::changelog::{GapKind, Verdict};
use crate::cluster::guards::Accepted;
use crate::cluster::health::{Ailment, AilmentKind};
use crate::cluster::log::{ClusterState, partition_of};
use crate::cluster::updates::Update;
use crate::cluster::{Problem, TargetCluster, examples};
use crate::pipeline::FoldedNamespace;
use crate::policy::event::Event;
use crate::source::PolicyService;

const READ_BOOKIES: &str = "read the bookies, with --from-bookies or with zk:HOST:PORT as an input";
const PASS_FILES: &str = "pass the bookies' journal and ledger directories and ZooKeeper's data directory as inputs";
const OR_SALVAGE: &str = "If nothing holds those policies any more, --salvage goes on without them";

/// The risks that the user accepts.
#[derive(Clone, Copy)]
pub struct Allowances {
    /// Inputs that are not proven to be whole and current.
    pub unproven: bool,
    /// Values that the brokers' release cannot hold.
    pub loss: bool,
    /// Policies that no source has.
    pub salvage: bool,
    /// Deleting a log or a partition.
    pub rebuild: bool,
    pub risks: Accepted,
}

/// How far the state rests on other sources than the brokers.
#[derive(Default)]
pub struct Reliance<'a> {
    pub input: Option<&'a FoldedNamespace<'a>>,
    /// Whether it rests on a state that was checked when it was saved.
    pub is_saved: bool,
    /// Whether the inputs must stand in for entries that the brokers did not deliver.
    pub has_holes: bool,
    /// Whether any policy set was taken from the inputs.
    pub has_added: bool,
    /// The policy sets from the inputs for which the brokers still serve other values, in words.
    pub contradicted: Vec<String>,
    pub has_unread_stray: bool,
    /// Whether all that is wrong is that policies lie in dead ledgers, which the user has not asked to read.
    pub needs_recovery: bool,
}

pub struct Refusals<'a> {
    brokers: &'a TargetCluster,
    name: &'a str,
    allowed: Allowances,
    verdict: Verdict,
    problems: Vec<Problem>,
}

pub fn unknown_cause(name: &str) -> Problem {
    let remedy = "mend what the error names, or look for the namespace in its broker's log; then run this again";
    Problem::new("unreadable", format!("{name}: no cure is known for what was seen"), remedy)
}

impl<'a> Refusals<'a> {
    pub fn new(brokers: &'a TargetCluster, name: &'a str, allowed: Allowances) -> Self {
        Refusals { brokers, name, allowed, verdict: Verdict::Complete, problems: Vec::new() }
    }

    pub fn finish(self) -> (Verdict, Vec<Problem>) {
        (self.verdict, self.problems)
    }

    fn refuse(&mut self, id: &'static str, problem: impl std::fmt::Display, remedy: impl Into<String>) {
        self.problems.push(Problem::new(id, format!("{}: {problem}", self.name), remedy));
    }

    fn refuse_incomplete(&mut self, id: &'static str, problem: impl std::fmt::Display, remedy: &str) {
        self.verdict = Verdict::Incomplete;
        if !self.allowed.salvage {
            self.refuse(id, problem, format!("{remedy}. {OR_SALVAGE}"));
        }
    }

    fn refuse_unproven(&mut self, doubt: impl std::fmt::Display, remedy: &str) {
        self.verdict = self.verdict.max(Verdict::Unproven);
        if !self.allowed.unproven {
            self.refuse("unproven", doubt, remedy);
        }
    }

    pub fn check_ailments(&mut self, ailments: &[Ailment]) {
        if ailments.iter().any(|ailment| ailment.id == AilmentKind::Unknown) {
            self.problems.push(unknown_cause(self.name));
        }
        for ailment in ailments.iter().filter(|ailment| ailment.id == AilmentKind::TooLarge) {
            self.refuse("too-large", &ailment.detail, Ailment::RAISE_MESSAGE_LIMIT);
        }
    }

    /// Checks that what the brokers did deliver was understood.
    pub fn check_log(&mut self, present: &ClusterState<'_>, reliance: &Reliance<'_>) {
        if reliance.is_saved || !self.problems.is_empty() {
            return;
        }
        let misread = present.cluster_log.sifted.misread;
        if let Some(gap) = present.assessment.gaps.iter().find(|gap| gap.kind != GapKind::Missing) {
            let inspect = self.brokers.reading_command("inspect", &["--namespace", self.name]);
            self.refuse_incomplete("unreadable", format!("its log cannot be read: {gap}"), &format!("see `{inspect}`"));
        } else if misread > 0 {
            let doubt = format!(
                "the schema of {misread} events is gone, so they were read with the built-in one that fits them"
            );
            self.refuse_unproven(doubt, "accept that with --allow-unproven, and compare the state file with a backup");
        }
    }

    /// Checks that the inputs hold all that the brokers lack.
    pub fn check_inputs(&mut self, present: &ClusterState<'_>, reliance: &Reliance<'_>) {
        let delivered = &present.cluster_log.delivered;
        if !self.problems.is_empty() {
            return;
        }
        if reliance.needs_recovery {
            let remedy =
                "add --recover-lost to bring them back. If they were deleted on purpose, leave the namespace out";
            return self.refuse(
                "needs-recovery",
                "policies that its log lacks are in ledgers that no log lists",
                remedy,
            );
        }
        if reliance.has_unread_stray {
            let problem = "its policies are in a log that the brokers no longer deliver";
            return self.refuse("short-read", problem, format!("{PASS_FILES}, with --recover-lost, or a backup"));
        }
        let Some(input) = reliance.input else {
            if reliance.has_holes {
                let problem = "the brokers deliver only part of its log, and a repair from that would lose the rest";
                let remedy = format!(
                    "{READ_BOOKIES}. Or {PASS_FILES}, or a backup. Do it soon: bookies delete what no metadata lists"
                );
                self.refuse_incomplete("short-read", problem, &remedy);
            }
            return;
        };
        if !reliance.has_holes && !reliance.has_added {
            return;
        }
        if let Some(sets) = examples(&reliance.contradicted) {
            let doubt = format!("the inputs are out of date, since the brokers still serve other values for {sets}");
            let remedy = format!(
                "do not unload it. Pass a later backup, or {PASS_FILES} with --recover-lost. Or accept that with \
                 --allow-unproven, and set those values again"
            );
            self.refuse_unproven(doubt, &remedy);
        }
        let uncovered = delivered.shortfalls().find(|short| !self.covers(input, short, delivered.width));
        let fresh = "pass fresh copies of the bookies' and ZooKeeper's files, or accept that with --allow-unproven";
        if let Some(gap) = input.assessment.gaps.first() {
            let problem = format!("the inputs are incomplete: {gap}");
            self.refuse_incomplete(
                "incomplete",
                problem,
                "pass the files of every bookie and ZooKeeper's, or a backup",
            );
        } else if let Some(doubt) = input.assessment.doubts.first() {
            match delivered.partitions.iter().all(|partition| partition.extent.is_from_stats()) {
                true => self.refuse_unproven(doubt, fresh),
                false => self.refuse_unproven(
                    "the inputs are not proven to be whole and current, and the log's stats, which could prove it, fail \
                     on the lost ledger",
                    "pass the latest files that you have, and accept that with --allow-unproven",
                ),
            }
        } else if let Some(Shortfall { role, ledger, .. }) = uncovered {
            let doubt =
                format!("the inputs may be older than {role} ledger {ledger}, so changes in it could be undone");
            self.refuse_unproven(doubt, fresh);
        }
    }

    /// Whether the inputs were copied late enough to have all of these entries.
    fn covers(&self, input: &FoldedNamespace<'_>, short: &Shortfall, width: usize) -> bool {
        let mut segments = input.source.log().into_iter().flat_map(|log| log.partitions.iter().flatten());
        let index = short.log.partition.unwrap_or(0) as usize;
        let reaches = |event: &Event<'_>| {
            (event.origin.ledger, event.origin.entry) >= (short.through.ledger, short.through.entry)
                && partition_of(&self.brokers.key(&event.topic_name(), event.global), width) == index
        };
        let is_compacted = short.role == LedgerRole::Compacted;
        segments.any(|segment| {
            segment.ledger == short.ledger && (is_compacted || segment.entries.end > short.through.entry)
        }) || input.state.live.iter().chain(&input.state.deletions).any(reaches)
    }

    pub fn check_loss(&mut self, lost_fields: Option<String>) {
        if let Some(fields) = lost_fields.filter(|_| !self.allowed.loss) {
            self.refuse("loss", format!("this release cannot hold {fields}"), "accept that with --allow-loss");
        }
    }

    /// `settings` are the namespace's own policies.
    pub fn check_plan(&mut self, diagnosis: &Diagnosis, settings: &Value) {
        let own = self.brokers.known_name().unwrap_or_default();
        let clusters = names(&settings["replication_clusters"]);
        if settings["deleted"] == true {
            return self.refuse("no-namespace", "it is half deleted", "finish deleting it, or leave it out");
        }
        if !clusters.is_empty() && !clusters.contains(&own) {
            let problem = format!("it belongs to {}, and not to this cluster", clusters.join(", "));
            return self.refuse("no-namespace", problem, "repair it there, or leave it out");
        }
        if self.brokers.service != PolicyService::Log
            && (diagnosis.partitions.is_empty() || !diagnosis.plan.delete.is_empty())
        {
            let problem = "these brokers keep the policies of a namespace without a log in the metadata store, so creating \
                           or deleting its log would hide them";
            let remedy = "set its policies through the admin API, or leave it out";
            return self.refuse("metadata-store", problem, remedy);
        }
        let Some(logs) = examples(diagnosis.plan.delete.iter().map(|log| log.local())) else { return };
        let elsewhere =
            "mend the ledger or the partition itself, or see \"Replicated namespaces\" in docs/runbook-outage.md";
        if let Some(peers) = examples(clusters.iter().filter(|cluster| **cluster != own)) {
            let problem = format!(
                "its log is replicated to {peers}. Deleting {logs} would drop what has not reached them, and publishing \
                 could overwrite their policies"
            );
            self.refuse("replicated", problem, elsewhere);
        } else if let Some(problem) = replicated_by_policy(self.brokers, &diagnosis.updates) {
            self.refuse("replicated", problem, elsewhere);
        } else if !self.allowed.rebuild {
            let has_bookie_trouble =
                |ailment: &Ailment| matches!(ailment.id, AilmentKind::UnreadableLedger | AilmentKind::LostLedger);
            let first = match diagnosis.ailments.iter().any(has_bookie_trouble) {
                true => "if a bookie is or was down, start it, unload the namespace and run this again. Otherwise ",
                false => "",
            };
            let problem = format!("its cure deletes {logs} and writes it anew, which needs --rebuild");
            self.refuse("needs-rebuild", problem, format!("{first}add --rebuild; the policies are saved first"));
        }
    }
}

/// What would be lost while these policies are away, if any of them makes a topic replicate.
pub fn replicated_by_policy(brokers: &TargetCluster, updates: &[Update]) -> Option<String> {
    let own = brokers.known_name().unwrap_or_default();
    let replicates = |update: &&Update| {
        let policies = brokers.target.schema.policies(&update.payload).unwrap_or_default();
        names(&policies["replicationClusters"]).iter().any(|cluster| *cluster != own)
            || !names(&policies["shadowTopics"]).is_empty()
    };
    examples(updates.iter().filter(replicates).map(|update| &update.topic)).map(|topics| {
        format!(
            "only a topic policy replicates {topics}. While that is away, a broker would delete the replicator's \
             cursor, and with it the messages that are not yet copied"
        )
    })
}

fn names(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|name| Some(name.as_str()?.to_owned())).collect()
}
