//! The cures that have begun to delete: where each one's state is saved, and the settings that it has relaxed.
//!
//! A topic that loads while its policies are away takes its namespace's, and a broker trims it at once to that
//! retention. So the namespace is made to keep every message first, and stays so until its policies are served again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::{read_record, restoring_commands, unusable, write_record};
use crate::Error;
use crate::broker::Setting;
use crate::cluster::TargetCluster;

const EVICTION: &str = "consumer_backlog_eviction";

pub struct Journal {
    path: PathBuf,
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Record {
    url: String,
    namespaces: BTreeMap<String, Begun>,
}

/// One namespace's cure.
#[derive(Clone, Serialize, Deserialize)]
pub struct Begun {
    /// The name of the file with its policies, in the journal's own folder.
    state_file: PathBuf,
    /// See `Plan::reset_schemas`. Once the log is deleted, it no longer shows this.
    pub first_schema_version: i64,
    /// Whether the saved state is known to lack policies.
    is_salvaged: bool,
    /// In the order in which they are put back.
    originals: Vec<Setting>,
}

impl Journal {
    pub fn beside(state_file: &Path, brokers: &TargetCluster) -> Result<Self, Error> {
        let (path, url) = (state_file.with_extension("unfinished.json"), brokers.cluster.url());
        let record = read_record(&path)?.unwrap_or(Record { url: url.clone(), namespaces: BTreeMap::new() });
        if record.url != url {
            let problem =
                format!("a repair of {} is unfinished. Run it with that URL, or give another --state-file", record.url);
            return Err(unusable(&path, problem));
        }
        Ok(Journal { path, record })
    }

    pub fn get(&self, namespace: &str) -> Option<&Begun> {
        self.record.namespaces.get(namespace)
    }

    /// Each unfinished namespace, and the file that has its policies.
    pub fn state_files(&self) -> impl Iterator<Item = (&String, PathBuf)> {
        self.record.namespaces.iter().map(|(name, begun)| (name, self.path.with_file_name(&begun.state_file)))
    }

    /// Records the cure, and then makes the namespace keep every message.
    pub fn begin(
        &mut self,
        brokers: &TargetCluster,
        namespace: &str,
        state_file: &Path,
        first_schema_version: i64,
        is_salvaged: bool,
    ) -> Result<(), Error> {
        let state_file = state_file.file_name().unwrap_or_default().into();
        let begun = match self.get(namespace) {
            // The settings that the namespace has now may be the relaxed ones.
            Some(earlier) => Begun {
                state_file,
                first_schema_version: first_schema_version.max(earlier.first_schema_version),
                is_salvaged: is_salvaged || earlier.is_salvaged,
                originals: earlier.originals.clone(),
            },
            None => {
                let policies = brokers.cluster.namespace_policies(namespace)?.unwrap_or_default();
                let originals = discarding_settings(&policies, |name| brokers.setting(name));
                Begun { state_file, first_schema_version, is_salvaged, originals }
            }
        };
        self.record.namespaces.insert(namespace.to_owned(), begun.clone());
        write_record(&self.path, &self.record)?;
        Ok(begun.originals.iter().rev().try_for_each(|setting| brokers.cluster.apply(namespace, &relaxed(setting)))?)
    }

    /// For a namespace whose policies are served again: puts its settings back, and strikes it out. Where policies are
    /// known to be missing, the settings stay relaxed, and this gives the warning to print.
    pub fn finish(&mut self, brokers: &TargetCluster, namespace: &str) -> Result<Option<String>, Error> {
        let Some(begun) = self.get(namespace) else { return Ok(None) };
        let warning = if begun.is_salvaged {
            Some(format!(
                "{namespace} goes on keeping every message, since some topics may have lost their retention. Set their \
                 policies again, and then run: {}",
                restoring_commands(&self.record.url, namespace, &begun.originals)
            ))
        } else {
            begun.originals.iter().try_for_each(|setting| brokers.cluster.apply(namespace, setting))?;
            None
        };
        self.record.namespaces.remove(namespace);
        match self.record.namespaces.is_empty() {
            true => std::fs::remove_file(&self.path).map_err(|source| Error::write(&self.path, source))?,
            false => write_record(&self.path, &self.record)?,
        }
        Ok(warning)
    }

    /// One for each namespace that is still relaxed.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.record.namespaces.iter().map(|(namespace, begun)| {
            format!(
                "{namespace} keeps every message until `repair --execute` has finished there, as {} records. If you \
                 restore its policies in another way, delete that file and run: {}",
                self.path.display(),
                restoring_commands(&self.record.url, namespace, &begun.originals)
            )
        })
    }
}

/// The settings by which a namespace discards messages or subscriptions, with their present values. `default` gives
/// one of the brokers' own. Retention is last, since brokers check a quota against it.
fn discarding_settings(policies: &Value, default: impl Fn(&str) -> Option<String>) -> Vec<Setting> {
    let set = |value: &Value| Some(value.clone()).filter(|value| !value.is_null());
    let mut settings = Vec::new();
    for kind in ["destination_storage", "message_age"] {
        let quota = &policies["backlog_quota_map"][kind];
        let policy =
            quota["policy"].as_str().map(str::to_owned).or_else(|| default("backlogQuotaDefaultRetentionPolicy"));
        if policy.as_deref() == Some(EVICTION) {
            settings.push(Setting::BacklogQuota { kind: kind.into(), quota: set(quota) });
        }
    }
    let expiry = policies["subscription_expiration_time_minutes"].as_i64();
    if expiry.or_else(|| default("subscriptionExpirationTimeMinutes")?.parse().ok()) > Some(0) {
        settings.push(Setting::SubscriptionExpiry(expiry));
    }
    settings.push(Setting::MessageTtl(policies["message_ttl_in_seconds"].as_i64()));
    settings.push(Setting::Retention(set(&policies["retention_policies"])));
    settings
}

/// The same setting, with the value that discards nothing.
fn relaxed(setting: &Setting) -> Setting {
    match setting {
        Setting::Retention(_) => {
            Setting::Retention(Some(json!({"retentionTimeInMinutes": -1, "retentionSizeInMB": -1})))
        }
        Setting::MessageTtl(_) => Setting::MessageTtl(Some(0)),
        Setting::SubscriptionExpiry(_) => Setting::SubscriptionExpiry(Some(0)),
        Setting::BacklogQuota { kind, .. } => {
            let quota = json!({"limitSize": -1, "limitTime": -1, "policy": "producer_request_hold"});
            Setting::BacklogQuota { kind: kind.clone(), quota: Some(quota) }
        }
        Setting::CompatibilityStrategy(_) | Setting::SchemaAutoUpdate(_) => setting.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_that_discards_is_relaxed_too_and_goes_back_to_unset() {
        let always = [Setting::MessageTtl(None), Setting::Retention(None)];
        assert_eq!(discarding_settings(&json!({}), |_| None), always);

        let default = |name: &str| Some(if name.starts_with("backlog") { EVICTION } else { "5" }.to_owned());
        let policies = json!({"backlog_quota_map": {"message_age": {"policy": "producer_exception"}}});
        let by_default = [
            Setting::BacklogQuota { kind: "destination_storage".into(), quota: None },
            Setting::SubscriptionExpiry(None),
        ];
        assert_eq!(discarding_settings(&policies, default), [by_default, always].concat());
    }
}
