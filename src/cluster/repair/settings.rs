//! Lets the brokers' own schema in by relaxing a namespace's settings for a moment, and always puts them back.
//!
//! The old values go to a small file before anything is changed, so that even after `kill -9` the next run restores
//! them, and does not take the relaxed ones for the originals.

use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

pub(super) fn unusable(path: &Path, problem: impl ToString) -> Error {
    crate::source::Error::Invalid { place: path.display().to_string(), problem: problem.to_string().into() }.into()
}

/// What an earlier run left for this one, if anything.
pub(super) fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unusable(path, error)),
        Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|_| {
            unusable(path, "this is not a list of settings to restore. Move it, or give another --state-file")
        }),
    }
}

pub(super) fn write_record(path: &Path, record: &impl Serialize) -> Result<(), Error> {
    let write = || {
        let mut output = Output::create(path, true)?;
        output.file.write_all(&serde_json::to_vec_pretty(record)?)?;
        output.commit()
    };
    write().map_err(|source| Error::write(path, source))
}

impl SettingsBackup {
    pub fn beside(state_file: &Path) -> Self {
        SettingsBackup(state_file.with_extension("settings.json"))
    }

    /// Deals with settings that an earlier run left relaxed, and says so.
    pub fn recover(&self, brokers: &TargetCluster, execute: bool) -> Result<Option<String>, Error> {
        let Some(pending) = read_record::<Pending>(&self.0)? else { return Ok(None) };
        let (namespace, commands) = (&pending.namespace, pending.commands());
        if pending.url != brokers.cluster.url() {
            let advice = format!("Run repair with that URL, or delete this file after: {commands}");
            let problem = format!("an earlier run left settings of {namespace} at {} changed. {advice}", pending.url);
            return Err(unusable(&self.0, problem));
        }
        if !execute {
            return Ok(Some(format!(
                "an earlier run left settings of {namespace} changed. --execute restores them, as does: {commands}"
            )));
        }
        self.restore(brokers, &pending)?;
        Ok(Some(format!("restored the settings of {namespace} that an earlier run had left changed")))
    }

    /// Makes `schema` a stored one. Settings are touched only if it is refused as they are.
    pub fn register_schema(&self, brokers: &TargetCluster, logs: &[LogName], schema: &str) -> Result<(), Error> {
        let Some(log) = logs.first() else { return Ok(()) };
        let (cluster, namespace) = (&brokers.cluster, &log.namespace);
        let register = || cluster.register_schema(log, schema);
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
        write_record(&self.0, &pending)?;

        let registered = relaxed.iter().try_for_each(|setting| cluster.apply(namespace, setting)).and_then(|()| {
            // The topic's broker learns of the change a moment later.
            cluster.retry_policy().retry_while(|error| error.is_schema_refusal(), register)
        });
        self.restore(brokers, &pending)?;
        Ok(registered?)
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
        restoring_commands(&self.url, &self.namespace, &self.originals)
    }
}

/// The `pulsar-admin` commands that give the namespace these settings.
pub fn restoring_commands(url: &str, namespace: &str, settings: &[Setting]) -> String {
    let restore = |setting: &Setting| {
        let words = admin_words(setting);
        let start = ["pulsar-admin", "--admin-url", url, "namespaces"];
        command(start.into_iter().chain(words.iter().map(String::as_str)).chain([namespace]))
    };
    settings.iter().map(restore).collect::<Vec<_>>().join(" && ")
}

fn admin_words(setting: &Setting) -> Vec<String> {
    // `pulsar-admin` takes -1, for no limit, without a unit.
    let with_unit = |amount: &Value, unit: &str| match amount.as_i64() {
        Some(amount @ 1..) => format!("{amount}{unit}"),
        other => other.unwrap_or(-1).to_string(),
    };
    let words: &[&str] = match setting {
        Setting::CompatibilityStrategy(name) => &["set-schema-compatibility-strategy", "--compatibility", name],
        Setting::SchemaAutoUpdate(true) => &["set-is-allow-auto-update-schema", "--enable"],
        Setting::SchemaAutoUpdate(false) => &["set-is-allow-auto-update-schema", "--disable"],
        Setting::Retention(None) => &["remove-retention"],
        Setting::Retention(Some(retention)) => &[
            "set-retention",
            "--time",
            &with_unit(&retention["retentionTimeInMinutes"], "m"),
            "--size",
            &with_unit(&retention["retentionSizeInMB"], "M"),
        ],
        Setting::MessageTtl(None) => &["remove-message-ttl"],
        Setting::MessageTtl(Some(seconds)) => &["set-message-ttl", "--messageTTL", &seconds.to_string()],
        Setting::SubscriptionExpiry(None) => &["remove-subscription-expiration-time"],
        Setting::SubscriptionExpiry(Some(minutes)) => {
            &["set-subscription-expiration-time", "--time", &minutes.to_string()]
        }
        Setting::BacklogQuota { kind, quota: None } => &["remove-backlog-quota", "--type", kind],
        Setting::BacklogQuota { kind, quota: Some(quota) } => &[
            "set-backlog-quota",
            "--type",
            kind,
            "--limit",
            &with_unit(&quota["limitSize"], ""),
            "--limitTime",
            &with_unit(&quota["limitTime"], ""),
            "--policy",
            quota["policy"].as_str().unwrap_or_default(),
        ],
    };
    words.iter().map(|word| word.to_string()).collect()
}
