//! What is wrong with one namespace, the whole of its policies, and what would cure it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::journal::{Begun, Journal};
use super::latest::Subject;
use super::plan::{CurePlan, Facts, Publish};
use super::refusals::{self, Allowances, Refusals, Reliance};
use super::saved::Saved;
use super::{sources, stalls};
use crate::Error;
use crate::broker::{DeliveredPartition, ShortfallCause};
use crate::changelog::{GapKind, Verdict};
use crate::cluster::health::{self, Ailment, AilmentKind};
use crate::cluster::log::{ClusterLog, ClusterState};
use crate::cluster::problem::lost_fields;
use crate::cluster::sets::PolicySets;
use crate::cluster::sift::Foreign;
use crate::cluster::updates::Update;
use crate::cluster::{Problem, TargetCluster, examples, guards};
use crate::pipeline::change;
use crate::pipeline::{Folded, FoldedNamespace, Recovered};
use crate::policy::release::TABLE;
use crate::pulsar::names::Topic;
use crate::shell;
use crate::source::policy_service::Expected;
use crate::source::{self, Backend, live};

/// One namespace, as a broker delivered it at one moment.
pub struct Diagnosis {
    pub name: String,
    pub backend: Backend,
    pub ailments: Vec<Ailment>,
    /// Why it is not shown to be healthy, beside any ailment.
    pub doubts: Vec<String>,
    /// Every policy set, each from the source that has its latest event.
    pub updates: Vec<Update>,
    /// The subjects whose latest event is a deletion.
    pub deleted: Vec<Subject>,
    /// The subjects whose latest event the log lacks, or has under a foreign message.
    pub due: BTreeSet<Subject>,
    /// Those of them that come from dead ledgers.
    pub recovered: Vec<Recovered>,
    pub foreign: Vec<Foreign>,
    /// Each partition that exists, without its entries.
    pub partitions: Vec<DeliveredPartition>,
    /// How many partitions are declared.
    pub width: usize,
    pub verdict: Verdict,
    pub plan: CurePlan,
    /// Why it must not be touched.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

/// What all diagnoses of a run share.
pub struct Examiner<'a> {
    pub brokers: &'a TargetCluster,
    pub inputs: &'a Folded<'a>,
    pub allowed: Allowances,
}

/// What is known of a namespace from this run's earlier rounds, or from an earlier run.
#[derive(Default, Clone, Copy)]
pub struct History<'a> {
    pub saved: Option<&'a Saved>,
    /// The journal's record, if an earlier run did not finish.
    pub unfinished: Option<&'a Begun>,
    pub previous: Option<&'a CurePlan>,
    /// Whether the cure has begun, so that events may be published.
    pub is_curing: bool,
}

/// Why no namespace of this cluster can be repaired, if so.
pub fn check_cluster(brokers: &TargetCluster) -> Result<Option<Problem>, Error> {
    Ok(match brokers.cluster.configuration() {
        Err(error) => Some(Problem::from_denial(error, "log in as a super-user: only one can unload a namespace")?),
        Ok(_) => (brokers.has_policies_enabled() == Some(false)).then(Problem::policies_disabled),
    })
}

fn unfinished() -> Ailment {
    Ailment::new(AilmentKind::Unfinished, "an earlier `repair` or `relocate` has left it unfinished")
}

impl Diagnosis {
    fn new(name: &str) -> Self {
        Diagnosis {
            name: name.to_owned(),
            backend: Backend::Log,
            ailments: Vec::new(),
            doubts: Vec::new(),
            updates: Vec::new(),
            deleted: Vec::new(),
            due: BTreeSet::new(),
            recovered: Vec::new(),
            foreign: Vec::new(),
            partitions: Vec::new(),
            width: 1,
            verdict: Verdict::Complete,
            plan: CurePlan::default(),
            problems: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Compaction takes a foreign message under a topic's key for that topic's last event.
    fn note_foreign_keys(&mut self, brokers: &TargetCluster) {
        let is_own = |key: &&[u8]| Topic::from_key(key).is_some_and(|topic| topic.namespace == self.name);
        let mut keys: BTreeSet<_> =
            self.foreign.iter().filter_map(|message| message.key.as_deref()).filter(is_own).collect();
        let covered =
            self.updates.iter().filter(|update| keys.remove(brokers.key(&update.topic, update.global).as_bytes()));
        self.due.extend(covered.map(|update| (update.topic.clone(), update.global)));
        self.doubts.extend(examples(keys.into_iter().map(String::from_utf8_lossy)).map(|topics| {
            format!(
                "compaction may have dropped the policies of {topics} for a foreign message. A backup would have them"
            )
        }));
    }

    /// A ledger that failed while its bookie was down can go on failing in that broker, and looks lost or unreadable.
    fn note_stale_handles(&mut self, brokers: &TargetCluster, log: &ClusterLog) {
        if log
            .delivered
            .shortfalls()
            .any(|short| matches!(short.cause, ShortfallCause::Lost | ShortfallCause::Unreadable { .. }))
        {
            self.doubts.push(format!(
                "if a bookie has been down, the ledger may be sound, as a broker can go on failing on it. Before any \
                 other cure, start every bookie, run `{}` or restart the broker, and run this again",
                brokers.pulsar_admin(&["namespaces", "unload", &self.name])
            ));
        }
    }

    /// For a namespace whose cure began under another `--state-file`. Only that journal has its original settings, and
    /// leads to its policies. `url` is this run's.
    pub fn defer_to(&mut self, journal: &Journal, url: &str) {
        let flag = journal.state_file_flag();
        if journal.url() != url {
            let other = shell::word(journal.url());
            let doubt = format!("its cure at {other} is unfinished. If that is this cluster, use --url {other} {flag}");
            return self.doubts.push(doubt);
        }
        self.ailments.push(unfinished());
        self.plan = CurePlan::default();
        let problem = format!("{}: its cure began under another state file", self.name);
        self.problems = vec![Problem::new("unfinished", problem, format!("run this again with {flag}"))];
    }

    /// The policy sets that its plan publishes.
    pub fn to_publish(&self) -> Vec<Update> {
        let is_published = |update: &&Update| match self.plan.publish {
            Publish::Nothing => false,
            Publish::Due => self.due.contains(&(update.topic.clone(), update.global)),
            Publish::All => true,
        };
        self.updates.iter().filter(is_published).cloned().collect()
    }
}

impl Examiner<'_> {
    /// Whether the run cannot go on with other namespaces after this error.
    pub fn is_fatal(&self, error: &Error) -> bool {
        match error {
            Error::Cluster(error) => self.brokers.cluster.is_cluster_wide(error),
            Error::Event { .. } => false,
            _ => true,
        }
    }

    /// A failure that is this namespace's alone becomes its ailment.
    pub fn diagnose(&self, name: &str, history: History<'_>) -> Result<Diagnosis, Error> {
        let cause = match self.examine(name, history) {
            Err(error) if self.is_fatal(&error) => return Err(error),
            Err(Error::Cluster(error)) => live::explain(&self.brokers.cluster, name, &error),
            Err(error) => error.to_string(),
            diagnosis => return diagnosis,
        };
        let ailments = vec![Ailment::new(AilmentKind::Unknown, format!("it could not be examined: {cause}"))];
        let problems = vec![refusals::unknown_cause(name)];
        Ok(Diagnosis { ailments, problems, verdict: Verdict::Incomplete, ..Diagnosis::new(name) })
    }

    fn examine(&self, name: &str, history: History<'_>) -> Result<Diagnosis, Error> {
        let brokers = self.brokers;
        let Some(settings) = brokers.cluster.namespace_policies(name)? else {
            if !self.inputs.inputs.namespaces.iter().any(|named| named == name) {
                return Ok(Diagnosis { doubts: vec!["it was deleted during the run".into()], ..Diagnosis::new(name) });
            }
            return Err(source::Error::NoSuchNamespace { namespace: name.into(), hint: String::new() }.into());
        };
        if brokers.backend(name)? != Backend::Log {
            return self.examine_without_log(name, history);
        }
        let cluster_log = ClusterLog::of(name, brokers.cluster.read_log(name)?, Some(brokers.target.schema.clone()));
        let present = cluster_log.fold();
        let mut diagnosis = Diagnosis {
            ailments: health::of_log(brokers, &present, &settings),
            foreign: cluster_log.sifted.foreign.clone(),
            partitions: cluster_log.delivered.partitions.clone(),
            width: cluster_log.delivered.width,
            verdict: history.saved.map_or(Verdict::Complete, |saved| saved.verdict(name)),
            ..Diagnosis::new(name)
        };
        let input = self.inputs.namespaces.iter().find(|namespace| namespace.source.name == name);
        let (latest, reliance) = sources::gather(self, &present, input, history.saved, &mut diagnosis)?;
        let lost_fields = lost_fields(&change::list(latest.tally.clone()));
        (diagnosis.updates, diagnosis.deleted) = latest.finish();

        if history.unfinished.is_some() {
            diagnosis.ailments.push(unfinished());
        }
        let undecodable = present.assessment.gaps.iter().find(|gap| gap.kind != GapKind::Missing);
        if let Some(gap) = undecodable.filter(|_| diagnosis.ailments.is_empty()) {
            diagnosis.ailments.push(Ailment::unknown(gap));
        }
        if diagnosis.ailments.is_empty() {
            let findings = stalls::examine(brokers, &present, history.is_curing)?;
            diagnosis.ailments.extend(findings.ailments);
            diagnosis.doubts.extend(findings.doubts);
        }
        if !diagnosis.ailments.is_empty() {
            diagnosis.note_foreign_keys(brokers);
            diagnosis.note_stale_handles(brokers, &cluster_log);
            self.plan(&cluster_log, input, history, &mut diagnosis);
            self.refuse(&present, &settings, reliance, lost_fields, &mut diagnosis);
        }
        // Once a cure has deleted the log, every saved policy set would look like a change.
        if history.saved.is_none() {
            let (held, published) = (PolicySets::of_log(&present), diagnosis.to_publish());
            let objections = guards::check(brokers, name, held, &published, self.allowed.risks)?;
            diagnosis.problems.extend(objections.problems);
            diagnosis.warnings.extend(objections.warnings);
        }
        Ok(diagnosis)
    }

    /// Every cure is one for a log, so such a namespace is only asked for its policies.
    fn examine_without_log(&self, name: &str, history: History<'_>) -> Result<Diagnosis, Error> {
        let TargetCluster { cluster, service, target, .. } = self.brokers;
        let answers = ClusterLog::ask(cluster, service, name, &target.schema, &Expected::new())?;
        let ClusterState { state, assessment, .. } = answers.fold();
        let updates = self.brokers.convert(&answers.dataset.schemas, &state.live)?.0;
        let mut diagnosis = Diagnosis { backend: answers.backend, updates, ..Diagnosis::new(name) };
        if answers.backend == Backend::Other {
            diagnosis.doubts.extend(assessment.doubts.iter().map(ToString::to_string));
        }
        if let Some(gap) = assessment.gaps.first() {
            diagnosis.ailments.push(Ailment::unknown(gap));
            diagnosis.problems.push(refusals::unknown_cause(name));
        }
        if history.unfinished.is_some() {
            let remedy = "finish the `ledgerlift relocate` that began it. For a namespace that is to keep its log, set \
                          systemTopicEnabled=true, restart the brokers, and run this again";
            diagnosis.ailments.push(unfinished());
            diagnosis.problems.push(Problem::new(
                "unfinished",
                format!("{name}: the brokers use no log for it"),
                remedy,
            ));
        }
        Ok(diagnosis)
    }

    fn plan(
        &self,
        log: &ClusterLog,
        input: Option<&FoldedNamespace<'_>>,
        history: History<'_>,
        diagnosis: &mut Diagnosis,
    ) {
        let (brokers, own) = (self.brokers, &self.brokers.target.schema);
        let keys: BTreeSet<_> =
            diagnosis.updates.iter().map(|update| brokers.key(&update.topic, update.global)).collect();
        let highest = log.sifted.versions.iter().chain(log.delivered.schemas.keys()).max().copied().unwrap_or(0);
        let is_only_own =
            highest == 0 && log.sifted.misread == 0 && log.latest_schema().is_none_or(|schema| schema.root == own.root);
        // Where the log was deleted with its schemas, only the inputs show that another release wrote it, and not under
        // which version. No log has had more schemas than there are.
        let is_other = |writer| self.inputs.dataset.schemas[writer].root != own.root;
        let has_reused_versions = is_only_own
            && history.previous.is_none()
            && input.is_some_and(|input| input.state.live.iter().filter_map(|event| event.schema).any(is_other));
        let first_free = match is_only_own {
            true if has_reused_versions => TABLE.len() as i64,
            true => 0,
            false => highest.saturating_add(1),
        };
        let facts = Facts {
            foreign: &diagnosis.foreign,
            keys,
            partitions: diagnosis.partitions.len(),
            first_schema_version: first_free.max(history.unfinished.map_or(0, |begun| begun.first_schema_version)),
            has_reused_versions,
            compaction_drops_keyless: brokers.setting("topicCompactionRetainNullKey") == Some(false),
            previous: history.previous,
        };
        diagnosis.plan = CurePlan::of(&diagnosis.ailments, &facts);
    }

    fn refuse(
        &self,
        present: &ClusterState<'_>,
        settings: &Value,
        reliance: Reliance<'_>,
        lost_fields: Option<String>,
        diagnosis: &mut Diagnosis,
    ) {
        let mut refusals = Refusals::new(self.brokers, &diagnosis.name, self.allowed);
        refusals.check_ailments(&diagnosis.ailments);
        refusals.check_log(present, &reliance);
        refusals.check_inputs(present, &reliance);
        refusals.check_loss(lost_fields);
        refusals.check_plan(diagnosis, settings);
        let (verdict, problems) = refusals.finish();
        (diagnosis.verdict, diagnosis.problems) = (verdict.max(diagnosis.verdict), problems);
    }
}
