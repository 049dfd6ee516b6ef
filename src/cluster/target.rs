//! The cluster that a job reads from and writes to.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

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
use crate::source::PolicyService;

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
    /// The namespaces that a move has yet to create, each with its policies. A preflight takes them to exist.
    pub planned_namespaces: BTreeMap<String, Value>,
    /// The full names of the topics that a move has yet to create.
    pub planned_topics: BTreeSet<String>,
    pub service: PolicyService,
    /// One broker's settings. Empty if the role may not see them.
    configuration: BTreeMap<String, Value>,
    /// The flags that reached this cluster, quoted for a shell.
    pub(super) access_flags: Vec<String>,
    bookies: OnceLock<Result<Option<usize>, broker::Error>>,
    /// By name. A peer that did not answer is not waited for again.
    peers: Mutex<BTreeMap<String, Result<Cluster, broker::Error>>>,
}

impl TargetCluster {
    /// `vendors` is used if it is a vendor's schema for the cluster's release, and otherwise the table's.
    /// [`TargetCluster::adopt_stored_schema`] overrules both.
    pub fn connect(url: &str, access: &Access, vendors: Option<Arc<Schema>>) -> Result<Self, Error> {
        let cluster = Cluster::connect(url, access)?;
        let target = Release::from_version(cluster.version())
            .and_then(|release| Some(Target { release, schema: vendor::schema_of(release, vendors.as_slice())? }));
        let target = target.ok_or_else(|| Error::UnknownBroker { version: cluster.version().to_owned() })?;
        let configuration = if_told(cluster.configuration())?.unwrap_or_default();
        let access_flags = access.flags();
        Ok(TargetCluster {
            service: PolicyService::of(&configuration, cluster.version()),
            planned_topics: BTreeSet::new(),
            cluster,
            target,
            name: None,
            planned_namespaces: BTreeMap::new(),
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

    /// The brokers' `maxMessageSize`, if the role may see it.
    pub fn largest_message(&self) -> Option<usize> {
        self.setting("maxMessageSize")
    }

    /// Whether the brokers' settings turn topic policies on. `None` if the role may not see them.
    pub fn has_policies_enabled(&self) -> Option<bool> {
        let has_a_place = self.setting("systemTopicEnabled")? || self.service != PolicyService::Log;
        Some(has_a_place && self.setting("topicLevelPoliciesEnabled")?)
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

    /// What is said about the brokers' release before anything is written.
    pub fn release_warning(&self) -> Option<String> {
        let known = self.target.release.last_known().filter(|known| *known != self.target.release);
        let unknown = known.map(|known| {
            format!(
                "this ledgerlift does not know Pulsar {}, and takes it for {known}, with the schema that its brokers store",
                self.cluster.version()
            )
        });
        unknown.or_else(|| self.loss_warning())
    }

    fn loss_warning(&self) -> Option<String> {
        self.target.release.loses_policies().then(|| {
            format!(
                "Pulsar {} loses policies by itself, once its log has been compacted and reloaded. A subscription named \
                 `{}` on each __change_events prevents that, and --execute creates it. Keep it, and run `ledgerlift \
                 verify` after each restart, until the cluster runs {}",
                self.cluster.version(),
                RETAINING_SUBSCRIPTION,
                self.target.release.upgrades_that_keep_policies()
            )
        })
    }
}
