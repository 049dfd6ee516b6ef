//! What speaks against giving a cluster a layout, beside what speaks against its topic policies. It stores nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::inactivity;
use super::plan::LayoutPlan;
use super::preparation::Prepared;
use super::stages::PolicyView;
use crate::cluster::{Objections, Problem, TargetCluster, examples};
use crate::layout::conversion::may_replicate_to;
use crate::layout::fields::{self, OFFLOAD, OFFLOAD_DRIVER};
use crate::layout::names;
use crate::policy::admission::{self, Limits};
use crate::{Error, shell};

/// The risks that the user takes.
#[derive(Clone, Copy)]
pub struct Allowances {
    pub unproven: bool,
    pub incomplete: bool,
    pub loss: bool,
    pub invalid: bool,
    pub inactive_deletion: bool,
}

pub struct LayoutPreflight<'a> {
    pub brokers: &'a TargetCluster,
    pub prepared: &'a Prepared,
    pub allowed: Allowances,
    pub objections: Objections,
}

fn some(names: &[String]) -> String {
    examples(names).unwrap_or_default()
}

fn map_cluster(old: &str, new: &str) -> String {
    shell::command(["--map-cluster", &format!("{old}={new}")])
}

impl LayoutPreflight<'_> {
    pub fn run(mut self, plan: &LayoutPlan<'_>) -> Result<Objections, Error> {
        self.check_verdict();
        self.check_present();
        self.check_cluster_names();
        self.check_replication();
        self.check_losses();
        self.check_values(plan)?;
        self.warn_of_stalls(plan);
        self.objections.extend(inactivity::check(self.brokers, self.prepared, plan, self.allowed.inactive_deletion));
        Ok(self.objections)
    }

    fn refuse(&mut self, id: &'static str, problem: String, remedy: impl Into<String>) {
        self.objections.problems.push(Problem::new(id, problem, remedy));
    }

    fn check_verdict(&mut self) {
        let report = &self.prepared.report;
        if let Some(gap) = report.gaps.first().filter(|_| !self.allowed.incomplete) {
            let remedy = "start from inputs that have what is missing, or accept that with --allow-incomplete";
            self.refuse("incomplete", format!("the layout is incomplete: {gap}"), remedy);
        }
        if let Some(doubt) = report.doubts.first().filter(|_| !self.allowed.unproven && !self.allowed.incomplete) {
            let remedy = "start from other inputs, or accept that with --allow-unproven";
            self.refuse("unproven", format!("the layout is not proven whole: {doubt}"), remedy);
        }
    }

    fn check_present(&mut self) {
        for (name, namespace) in &self.prepared.present.namespaces {
            let settings = Value::from(namespace.policies.clone());
            match (self.brokers.namespace_problem(name, Some(&settings)), namespace.gaps.first()) {
                (Some(problem), _) => self.objections.problems.push(problem),
                (None, Some(gap)) => {
                    self.refuse("unreadable", format!("{name} cannot be read on the cluster: {gap}"), "leave it out")
                }
                (None, None) => {}
            }
        }
    }

    fn check_cluster_names(&mut self) {
        let Prepared { converted, source, view: PolicyView { cluster: own, .. }, .. } = self.prepared;
        for (clusters, namespaces) in &converted.foreign {
            let listed = Vec::from_iter(clusters.iter().cloned());
            let problem =
                format!("{} would belong to {}, and not to this cluster, {own}", some(namespaces), some(&listed));
            let remedy = match (source, &listed[..]) {
                (Some(source), _) if clusters.contains(source) => format!("add {}", map_cluster(source, own)),
                (Some(_), _) => "the old cluster does not serve them either: use --exclude-namespace".to_owned(),
                (None, [only]) => format!("if {only} is the old cluster, add {}", map_cluster(only, own)),
                (None, _) => format!("add {}, with the old cluster's name", map_cluster("OLD", own)),
            };
            self.refuse("other-cluster", problem, remedy);
        }
    }

    fn check_replication(&mut self) {
        let Prepared { converted, traits, mapping, registered, view: PolicyView { cluster: own, .. }, .. } =
            self.prepared;
        let of_namespaces = converted.unasked.iter().filter(|_| !self.allowed.loss);
        let of_topics = traits.replicating.iter().filter(|(cluster, _)| !may_replicate_to(cluster, own, mapping));
        // While the old cluster's own name is not mapped, its topics' lists are no news.
        for (cluster, names) in of_namespaces.chain(of_topics.filter(|_| converted.foreign.is_empty())) {
            let (fold, keep) = (map_cluster(cluster, own), map_cluster(cluster, cluster));
            let remedy = format!("to do without that, add {fold}. To start it, add {keep}");
            let problem = format!("{} would replicate to {cluster}", some(names));
            self.objections.problems.push(Problem::new("replication", problem, remedy));
        }
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        for (name, namespace) in &converted.layout.namespaces {
            for cluster in
                names(&namespace.policies[fields::CLUSTERS]).into_iter().filter(|it| !registered.contains(it))
            {
                unknown.entry(cluster).or_default().push(name.clone());
            }
        }
        for (cluster, namespaces) in unknown {
            let problem = format!("{} would replicate to {cluster}, which is not registered here", some(&namespaces));
            let create = ["clusters", "create", &cluster, "--url", "ADMIN_URL", "--broker-url", "BROKER_URL"];
            self.refuse("replication", problem, format!("register it: {}", self.brokers.pulsar_admin(&create)));
        }
    }

    fn check_losses(&mut self) {
        let lost = self
            .prepared
            .converted
            .lost
            .iter()
            .map(|(path, namespaces)| format!("{path} (set on {})", some(namespaces)));
        let lost = lost.collect::<Vec<_>>().join("; ");
        if !lost.is_empty() && !self.allowed.loss {
            let problem = format!("Pulsar {} cannot be given {lost}", self.brokers.cluster.version());
            self.refuse("loss", problem, "accept that with --allow-loss");
        }
    }

    fn warn_of_stalls(&mut self, plan: &LayoutPlan<'_>) {
        let subscribes =
            plan.namespaces.iter().flat_map(|work| &work.topics).any(|topic| !topic.subscriptions.is_empty());
        if subscribes && self.brokers.target.release.stalls_on_idle_subscriptions() {
            self.objections.warnings.push(format!(
                "while a subscription has had no consumer, Pulsar {} can miss later changes of topic policies. The move \
                 sets them first. Make no other change to them before the consumers have arrived",
                self.brokers.cluster.version()
            ));
        }
    }

    /// Judges the policies that the move would give to namespaces.
    fn check_values(&mut self, plan: &LayoutPlan<'_>) -> Result<(), Error> {
        let limits = Limits { bookies: self.brokers.bookie_count()?.map(|count| count as i64), ..Limits::default() };
        let (mut refused, mut risks) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for work in plan.namespaces.iter().filter(|work| work.action.sets_policies()) {
            let policy = |name: &str| work.desired.policies.get(name).unwrap_or(&Value::Null);
            for refusal in admission::refusals(&json!({"persistence": policy("persistence")}), &limits) {
                refused.entry(refusal.reason).or_default().push(work.name.to_owned());
            }
            let driver = policy(OFFLOAD)[OFFLOAD_DRIVER].as_str();
            let driver =
                driver.filter(|it| self.brokers.setting::<String>("managedLedgerOffloadDriver").as_deref() != Some(it));
            let expiry = policy("subscription_expiration_time_minutes").as_i64().filter(|minutes| *minutes > 0);
            let found = [
                driver.map(|driver| format!("topics do not load unless the brokers have the offload driver {driver}")),
                policy("bookieAffinityGroup").is_object().then(|| {
                    "topics take no messages unless bookies here are in the namespace's affinity groups".to_owned()
                }),
                policy(fields::RESOURCE_GROUP)
                    .as_str()
                    .map(|group| format!("the resource group {group} is not created")),
                expiry.map(|minutes| format!("a subscription expires if no consumer arrives within {minutes} minutes")),
            ];
            found.into_iter().flatten().for_each(|risk| risks.entry(risk).or_default().push(work.name.to_owned()));
        }
        for (reason, namespaces) in refused {
            match self.allowed.invalid {
                true => drop(risks.insert(reason, namespaces)),
                false => {
                    let remedy = "add bookies, leave those namespaces out, or accept that with --allow-invalid";
                    self.refuse("invalid-value", format!("{}: {reason}", some(&namespaces)), remedy);
                }
            }
        }
        self.objections
            .warnings
            .extend(risks.into_iter().map(|(risk, namespaces)| format!("{}: {risk}", some(&namespaces))));
        Ok(())
    }
}
