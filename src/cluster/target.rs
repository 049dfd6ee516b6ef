//! The cluster that a job reads from and writes to.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::Value;

use super::{Problem, examples, peers};
use crate::Error;
use crate::broker::{self, Access, Cluster, if_told};
use crate::policy::convert::Target;
use crate::policy::release::Release;
use crate::policy::schema::Schema;
use crate::policy::vendor;
use crate::pulsar::names::LogName;
use crate::replay_file::SavedFrom;
use crate::shell;

/// The name of a subscription that is never consumed. It keeps a log's data ledgers from being trimmed, so that the
/// releases that lose compacted policies can still read them there.
pub const RETAINING_SUBSCRIPTION: &str = "ledgerlift";

/// A cluster, and how its brokers write events.
pub struct TargetCluster {
    pub cluster: Cluster,
    /// The release and the schema that its brokers write events with.
    pub target: Target,
    /// The cluster's name, once it has been asked for. Events from 2.10 on carry it.
    pub name: Option<String>,
    /// One broker's settings. Empty if the role may not see them.
    configuration: BTreeMap<String, Value>,
    /// The flags that reached this cluster, quoted for a shell.
    access_flags: Vec<String>,
    bookies: OnceLock<Result<Option<usize>, broker::Error>>,
    /// By name. A peer that did not answer is not waited for again.
    peers: Mutex<BTreeMap<String, Result<Cluster, broker::Error>>>,
}

impl TargetCluster {
    /// The schema of `otherwise` is used if it is a vendor's for the cluster's release, or if that release is not in the
    /// table. [`TargetCluster::adopt_stored_schema`] overrules both.
    pub fn connect(url: &str, access: &Access, otherwise: Option<&Target>) -> Result<Self, Error> {
        let cluster = Cluster::connect(url, access)?;
        let target = Release::from_version(cluster.version()).and_then(|release| {
            let given = otherwise.map(|given| given.schema.clone());
            Some(Target { release, schema: vendor::schema_of(release, given.as_slice())? })
        });
        let target = target.ok_or_else(|| Error::UnknownBroker { version: cluster.version().to_owned() })?;
        let configuration = if_told(cluster.configuration())?.unwrap_or_default();
        let access_flags = access.flags();
        Ok(TargetCluster {
            cluster,
            target,
            name: None,
            configuration,
            access_flags,
            bookies: OnceLock::new(),
            peers: Mutex::default(),
        })
    }

    /// Takes the schema that the brokers have stored in these namespaces, where that is not the table's. Says whether
    /// they have stored any. A namespace that cannot tell is passed over, as reading its log will show why.
    pub fn adopt_stored_schema(&mut self, namespaces: &[String]) -> Result<bool, broker::Error> {
        let ask = |namespace: &String| match self.cluster.stored_schemas(namespace) {
            Err(error @ broker::Error::Interrupted) => Err(error),
            answer => Ok(answer.unwrap_or_default()),
        };
        let mut texts = self.cluster.for_each(namespaces, ask)?.concat();
        texts.sort();
        texts.dedup();
        let stored: Vec<_> = texts.iter().filter_map(|text| Some(Schema::parse(text).ok()?.into())).collect();
        if let Some(schema) = vendor::schema_of(self.target.release, &stored).filter(|_| !stored.is_empty()) {
            self.target.schema = schema;
        }
        Ok(!stored.is_empty())
    }

    /// Learns the cluster's name, if its events need one.
    pub fn identify(&mut self, given: Option<&str>) -> Result<(), broker::Error> {
        if self.target.has_global_policies() {
            let known = self.setting("clusterName").or(given.map(str::to_owned));
            self.name = Some(known.map_or_else(|| self.cluster.name(), Ok)?);
        }
        Ok(())
    }

    /// The cluster's name, where it is known, also on the releases whose events need none.
    pub fn known_name(&self) -> Option<String> {
        self.name.clone().or_else(|| self.setting("clusterName"))
    }

    /// One of the brokers' settings, if the role may see them.
    pub fn setting<T: FromStr>(&self, name: &str) -> Option<T> {
        match self.configuration.get(name)? {
            Value::String(text) => text.parse().ok(),
            other => other.to_string().parse().ok(),
        }
    }

    /// Whether the brokers' settings turn topic policies on. `None` if the role may not see them.
    pub fn has_policies_enabled(&self) -> Option<bool> {
        Some(self.setting("systemTopicEnabled")? && self.setting("topicLevelPoliciesEnabled")?)
    }

    /// `None` if the role may not ask, or the release does not tell.
    pub fn bookie_count(&self) -> Result<Option<usize>, broker::Error> {
        self.bookies.get_or_init(|| if_told(self.cluster.bookie_count())).clone()
    }

    /// This cluster and this moment, for the header of a file that saves its policies.
    pub fn saved_from(&self) -> SavedFrom {
        let time = Some(jiff::Timestamp::now().as_millisecond());
        SavedFrom { url: self.cluster.url(), cluster: self.known_name(), time, ..SavedFrom::default() }
    }

    /// When an existing log was created. Every broker of a cluster gives the same answer, and no other cluster does,
    /// even under the same name and address.
    pub fn log_creation_time(&self, log: Option<&LogName>) -> Result<Option<i64>, broker::Error> {
        log.map_or(Ok(None), |log| Ok(if_told(self.cluster.creation_time(log))?.flatten()))
    }

    /// Why this cluster does not serve a namespace that has these `settings`, or none at all.
    pub fn namespace_problem(&self, name: &str, settings: Option<&Value>) -> Option<Problem> {
        let Some(settings) = settings.filter(|settings| settings["deleted"] != true) else {
            let create = self.pulsar_admin(&["namespaces", "create", name]);
            let (state, remedy) = match settings {
                None => ("does not exist", format!("create it, and its tenant if need be: {create}")),
                Some(_) => ("is half deleted", format!("finish deleting it, and then create it: {create}")),
            };
            return Some(Problem::new("no-namespace", format!("the namespace {name} {state}"), remedy));
        };
        // As `PulsarWebResource.checkLocalOrGetPeerReplicationCluster` has it, which then redirects to a peer or fails.
        let own = self.known_name().filter(|_| !settings.is_null())?;
        let owners = ["replication_clusters", "allowed_clusters"].map(|list| peers::listed(settings, list)).concat();
        (!owners.contains(&own.as_str())).then(|| {
            let owners = examples(owners).unwrap_or("no cluster".into());
            let problem = format!("the namespace {name} belongs to {owners}, and not to this cluster, {own}");
            Problem::new("other-cluster", problem, "give the URL of a cluster that it belongs to, or leave it out")
        })
    }

    /// A cluster that this one replicates to.
    pub fn peer(&self, name: &str) -> Result<Cluster, broker::Error> {
        let mut peers = self.peers.lock().unwrap_or_else(PoisonError::into_inner);
        peers.entry(name.to_owned()).or_insert_with(|| self.cluster.peer(name)).clone()
    }

    /// Asks every broker for its release. Gives a problem if they differ, and a warning that names those that did not say.
    pub fn mixed_releases(&self) -> Result<(Option<Problem>, Option<String>), broker::Error> {
        let listed = self.known_name().map(|name| if_told(self.cluster.brokers(&name))).transpose()?.flatten();
        let Some(brokers) = listed.filter(|brokers| brokers.len() > 1) else { return Ok((None, None)) };
        let tls_port = self.setting::<String>("webServicePortTls").and_then(|text| {
            // Some releases print this setting as Java does: `Optional[8443]`.
            text.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
        });
        let ask = |broker: &String| Ok::<_, broker::Error>(self.cluster.version_of(broker, tls_port).ok());
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for (version, broker) in self.cluster.for_each(&brokers, ask)?.into_iter().zip(&brokers) {
            by_version.entry(version).or_default().push(broker);
        }
        let silent = by_version.remove(&None).and_then(examples);
        let describe =
            |(version, brokers): (Option<String>, _)| Some(format!("{} on {}", version?, examples(brokers)?));
        let groups: Vec<_> = by_version.into_iter().filter_map(describe).collect();
        let problem = (groups.len() > 1).then(|| {
            let problem = format!("the brokers run different releases: {}", groups.join("; "));
            Problem::new("mixed-releases", problem, "finish the upgrade, or roll it back, first")
        });
        Ok((problem, silent.map(|names| format!("{names} could not be asked, and may run another release"))))
    }

    /// Said before anything is written to a release that loses policies.
    pub fn loss_warning(&self) -> Option<String> {
        self.target.release.loses_policies().then(|| {
            format!(
                "Pulsar {} loses policies by itself, once its log has been compacted and reloaded. A subscription named \
                 `{}` on each __change_events prevents that, and --execute creates it. Keep it, and run `ledgerlift \
                 verify` after each restart, until the cluster runs 2.8.2 or later",
                self.cluster.version(),
                RETAINING_SUBSCRIPTION
            )
        })
    }

    /// `ledgerlift JOB INPUTS --url URL FLAGS`, to paste into a shell. It reaches the cluster as this run did.
    pub fn command(&self, job: &str, inputs: &[&str], flags: &[&str]) -> String {
        let mut words = vec!["ledgerlift".to_owned(), job.to_owned()];
        words.extend(inputs.iter().map(|input| shell::path(input)));
        words.extend(["--url".to_owned(), shell::word(&self.cluster.url())]);
        words.extend(self.access_flags.iter().cloned());
        words.extend(flags.iter().map(|flag| shell::word(flag)));
        words.join(" ")
    }

    /// `ledgerlift JOB URL FLAGS`, for a job that takes this cluster as its input.
    pub fn reading_command(&self, job: &str, flags: &[&str]) -> String {
        let start = shell::command(["ledgerlift", job, &self.cluster.url()]);
        let rest = self.access_flags.iter().cloned().chain(flags.iter().map(|flag| shell::word(flag)));
        std::iter::once(start).chain(rest).collect::<Vec<_>>().join(" ")
    }

    /// A `pulsar-admin` command for this cluster. Its login is left to that tool's own `client.conf`.
    pub fn pulsar_admin(&self, words: &[&str]) -> String {
        shell::command([&["pulsar-admin", "--admin-url", &self.cluster.answering_url()], words].concat())
    }

    /// A `ledgerlift repair` for one namespace.
    pub fn repair_command(&self, inputs: &[&str], namespace: &str) -> String {
        self.command("repair", inputs, &["--namespace", namespace])
    }
}
