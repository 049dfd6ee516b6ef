//! Lets the brokers' own schema in by relaxing a namespace's settings for a moment, and always puts them back.
//!
//! The old values go to a small file before anything is changed, so that even after `kill -9` the next run restores
//! them, and does not take the relaxed ones for the originals.

use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::broker::Setting;
use crate::cluster::TargetCluster;
use crate::output::Output;
use crate::pulsar::names::LogName;
use crate::shell::command;

const ALWAYS_COMPATIBLE: &str = "ALWAYS_COMPATIBLE";

/// The file that holds a namespace's original settings while they are relaxed.
pub struct SettingsBackup(PathBuf);

/// The content of that file: settings that have yet to be put back.
#[derive(Serialize, Deserialize)]
struct Pending {
    url: String,
    namespace: String,
    originals: Vec<Setting>,
}

impl SettingsBackup {
    pub fn beside(state_file: &Path) -> Self {
        SettingsBackup(state_file.with_extension("settings.json"))
    }

    /// Deals with settings that an earlier run left relaxed, and says so.
    pub fn recover(&self, brokers: &TargetCluster, execute: bool) -> Result<Option<String>, Error> {
        let unusable = |problem: String| crate::source::Error::Invalid {
            place: self.0.display().to_string(),
            problem: problem.into(),
        };
        let pending: Pending = match std::fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unusable(error.to_string()).into()),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| {
                unusable("this is not a list of settings to restore. Move it, or give another --state-file".into())
            })?,
        };
        let (namespace, commands) = (&pending.namespace, pending.commands());
        if pending.url != brokers.cluster.url() {
            let advice = format!("Run repair with that URL, or delete this file after: {commands}");
            return Err(unusable(format!(
                "an earlier run left settings of {namespace} at {} changed. {advice}",
                pending.url
            ))
            .into());
        }
        if !execute {
            return Ok(Some(format!(
                "an earlier run left settings of {namespace} changed. --execute restores them, as does: {commands}"
            )));
        }
        self.restore(brokers, &pending)?;
        Ok(Some(format!("restored the settings of {namespace} that an earlier run had left changed")))
    }

    /// Makes the brokers' schema a stored one. Settings are touched only if it is refused as they are.
    pub fn register_schema(&self, brokers: &TargetCluster, logs: &[LogName]) -> Result<(), Error> {
        let Some(log) = logs.first() else { return Ok(()) };
        let (cluster, namespace) = (&brokers.cluster, &log.namespace);
        let register = || cluster.register_schema(log, brokers.target.schema.text.trim());
        match register() {
            Err(error) if error.is_schema_refusal() => {}
            done => return Ok(done?),
        }

        // The route that gives the strategy alone reports an unset one as FULL.
        let policies = cluster.namespace_policies(namespace)?.unwrap_or_default();
        let strategy = policies["schema_compatibility_strategy"].as_str().unwrap_or("UNDEFINED");
        let (mut originals, mut relaxed) = (Vec::new(), Vec::new());
        if brokers.target.release.checks_system_schemas() && strategy != ALWAYS_COMPATIBLE {
            originals.push(Setting::CompatibilityStrategy(strategy.into()));
            relaxed.push(Setting::CompatibilityStrategy(ALWAYS_COMPATIBLE.into()));
        }
        if policies["is_allow_auto_update_schema"] == false {
            originals.push(Setting::SchemaAutoUpdate(false));
            relaxed.push(Setting::SchemaAutoUpdate(true));
        }
        let pending = Pending { url: cluster.url(), namespace: namespace.clone(), originals };
        self.record(&pending).map_err(|source| Error::write(&self.0, source))?;

        let registered = relaxed.iter().try_for_each(|setting| cluster.apply(namespace, setting)).and_then(|()| {
            // The topic's broker learns of the change a moment later.
            cluster.retry_policy().retry_while(|error| error.is_schema_refusal(), register)
        });
        self.restore(brokers, &pending)?;
        Ok(registered?)
    }

    fn record(&self, pending: &Pending) -> std::io::Result<()> {
        let mut output = Output::create(&self.0, false)?;
        output.file.write_all(&serde_json::to_vec_pretty(pending)?)?;
        output.commit()
    }

    fn restore(&self, brokers: &TargetCluster, pending: &Pending) -> Result<(), Error> {
        let cluster = brokers.cluster.uninterruptible();
        let restored = pending.originals.iter().try_for_each(|setting| cluster.apply(&pending.namespace, setting));
        restored.map_err(|source| Error::NotRestored {
            namespace: pending.namespace.clone(),
            source,
            commands: pending.commands(),
        })?;
        std::fs::remove_file(&self.0).map_err(|source| Error::write(&self.0, source))
    }
}

impl Pending {
    fn commands(&self) -> String {
        let restore = |setting: &Setting| {
            let words: &[&str] = match setting {
                Setting::CompatibilityStrategy(name) => &["set-schema-compatibility-strategy", "--compatibility", name],
                Setting::SchemaAutoUpdate(true) => &["set-is-allow-auto-update-schema", "--enable"],
                Setting::SchemaAutoUpdate(false) => &["set-is-allow-auto-update-schema", "--disable"],
            };
            command([&["pulsar-admin", "--admin-url", &self.url, "namespaces"], words, &[&self.namespace]].concat())
        };
        self.originals.iter().map(restore).collect::<Vec<_>>().join(" && ")
    }
}
