//! The cluster that a job reads from and writes to.

use crate::Error;
use crate::broker::{self, Access, Cluster};
use crate::policy::convert::Target;
use crate::policy::release::Release;
use crate::shell::command;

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
}

impl TargetCluster {
    /// The schema of `otherwise` is used if it is a vendor's, or if the cluster's release is not in the table.
    pub fn connect(url: &str, access: &Access, otherwise: Option<&Target>) -> Result<Self, Error> {
        let cluster = Cluster::connect(url, access)?;
        let release = Release::from_version(cluster.version());
        let given = release.zip(otherwise).map(|(release, given)| Target { release, schema: given.schema.clone() });
        let built_in = release.and_then(Target::built_in);
        let target =
            if given.as_ref().is_some_and(|given| given.schema.row().is_none()) { given } else { built_in.or(given) };
        let target = target.ok_or_else(|| Error::UnknownBroker { version: cluster.version().to_owned() })?;
        Ok(TargetCluster { cluster, target, name: None })
    }

    /// Learns the cluster's name, if its events need one.
    pub fn identify(&mut self, given: Option<&str>) -> Result<(), broker::Error> {
        if self.target.has_global_policies() {
            self.name = Some(given.map_or_else(|| self.cluster.name(), |name| Ok(name.to_owned()))?);
        }
        Ok(())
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

    /// A `ledgerlift repair` for one namespace, to paste into a shell.
    pub fn repair_command(&self, inputs: &[&str], namespace: &str) -> String {
        let url = self.cluster.url();
        command([&["ledgerlift", "repair"], inputs, &["--url", &url, "--namespace", namespace]].concat())
    }
}
