//! The cures that have begun to delete: where each one's state is saved, and the settings that it has relaxed.
//!
//! A topic that loads while its policies are away takes its namespace's, and a broker trims it at once to that
//! retention. So the namespace is made to keep every message first, and stays so until its policies are served again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::{read_record, restoring_commands, unusable, write_record};
use crate::Error;
use crate::broker::Setting;
use crate::cluster::TargetCluster;
use crate::shell;

const EVICTION: &str = "consumer_backlog_eviction";
const HOLD: &str = "producer_request_hold";
const EXTENSION: &str = "unfinished.json";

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
    /// See `CurePlan::reset_schemas`. Once the log is deleted, it no longer shows this.
    pub first_schema_version: i64,
    /// Whether the saved state is known to lack policies.
    is_salvaged: bool,
    /// A relocation has verified the policies in the metadata store, and may have deleted a part of the log.
    #[serde(default)]
    pub is_in_store: bool,
    /// In the order in which they are put back.
    originals: Vec<Setting>,
}

impl Journal {
    pub fn beside(state_file: &Path, brokers: &TargetCluster) -> Result<Self, Error> {
        let (path, url) = (state_file.with_extension(EXTENSION), brokers.cluster.url());
        let record = read_record(&path)?.unwrap_or(Record { url: url.clone(), namespaces: BTreeMap::new() });
        if record.url != url {
            let problem =
                format!("a repair of {} is unfinished. Run it with that URL, or give another --state-file", record.url);
            return Err(unusable(&path, problem));
        }
        Ok(Journal { path, record })
    }

    /// The journals of other state files, in this one's folder and in the working directory.
    pub fn others(&self) -> Vec<Journal> {
        let own_folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut seen = BTreeSet::from_iter(self.path.canonicalize().ok());
        // A folder that cannot be listed, or another program's file, is no reason to stop a repair.
        let entries = own_folder.into_iter().chain([Path::new(".")]).flat_map(std::fs::read_dir).flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.to_string_lossy().ends_with(&format!(".{EXTENSION}")))
            .filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)))
            .filter_map(|path| Some(Journal { record: read_record(&path).ok()??, path }))
            .collect()
    }

    pub fn url(&self) -> &str {
        &self.record.url
    }

    /// A `--state-file` that leads to this journal.
    pub fn state_file_flag(&self) -> String {
        let state_file = self.path.with_extension("").with_extension("avro");
        format!("--state-file {}", shell::path(&state_file.to_string_lossy()))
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
        let policies = brokers.cluster.namespace_policies(namespace)?.unwrap_or_default();
        let begun = match self.get(namespace) {
            // The settings that the namespace has now may be the relaxed ones.
            Some(earlier) => Begun {
                state_file,
                first_schema_version: first_schema_version.max(earlier.first_schema_version),
                is_salvaged: is_salvaged || earlier.is_salvaged,
                is_in_store: earlier.is_in_store,
                originals: earlier.originals.iter().map(|original| to_restore(original, &policies)).collect(),
            },
            None => {
                let originals = discarding_settings(&policies, |name| brokers.setting(name));
                Begun { state_file, first_schema_version, is_salvaged, is_in_store: false, originals }
            }
        };
        self.record.namespaces.insert(namespace.to_owned(), begun.clone());
        write_record(&self.path, &self.record)?;
        Ok(begun.originals.iter().rev().try_for_each(|setting| brokers.cluster.apply(namespace, &relaxed(setting)))?)
    }

    pub fn record_in_store(&mut self, namespace: &str) -> Result<(), Error> {
        let Some(begun) = self.record.namespaces.get_mut(namespace) else { return Ok(()) };
        begun.is_in_store = true;
        write_record(&self.path, &self.record)
    }

    /// For a namespace whose policies are served again: puts its settings back, and strikes it out. Where policies are
    /// known to be missing, the settings stay relaxed, and this gives the warning to print.
    pub fn finish(&mut self, brokers: &TargetCluster, namespace: &str) -> Result<Option<String>, Error> {
        let Some(begun) = self.get(namespace) else { return Ok(None) };
        let policies = brokers.cluster.namespace_policies(namespace)?.unwrap_or_default();
        let originals: Vec<_> = begun.originals.iter().map(|original| to_restore(original, &policies)).collect();
        let warning = if begun.is_salvaged {
            Some(format!(
                "{namespace} goes on keeping every message, since some topics may have lost their retention. Set their \
                 policies again, and then run: {}",
                restoring_commands(&self.record.url, namespace, &originals)
            ))
        } else {
            originals.iter().try_for_each(|setting| brokers.cluster.apply(namespace, setting))?;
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

/// The value that a setting gets after the cure: its original, unless someone has set another since it was relaxed.
fn to_restore(original: &Setting, policies: &Value) -> Setting {
    let set = |value: &Value| Some(value.clone()).filter(|value| !value.is_null());
    let present = match original {
        Setting::Retention(_) => Setting::Retention(set(&policies["retention_policies"])),
        Setting::MessageTtl(_) => Setting::MessageTtl(policies["message_ttl_in_seconds"].as_i64()),
        Setting::SubscriptionExpiry(_) => {
            Setting::SubscriptionExpiry(policies["subscription_expiration_time_minutes"].as_i64())
        }
        Setting::BacklogQuota { kind, .. } => {
            Setting::BacklogQuota { kind: kind.clone(), quota: set(&policies["backlog_quota_map"][kind]) }
        }
        Setting::CompatibilityStrategy(_) | Setting::SchemaAutoUpdate(_) => original.clone(),
    };
    // Brokers give a record back with further members, which vary by release.
    let is_unlimited = |record: &Value, limits: [&str; 2]| limits.iter().all(|limit| record[limit].as_i64() < Some(0));
    let is_relaxed = match &present {
        Setting::Retention(Some(retention)) => is_unlimited(retention, ["retentionTimeInMinutes", "retentionSizeInMB"]),
        Setting::BacklogQuota { quota: Some(quota), .. } => {
            quota["policy"] == HOLD && is_unlimited(quota, ["limitSize", "limitTime"])
        }
        other => *other == relaxed(other),
    };
    if is_relaxed || policies.is_null() { original.clone() } else { present }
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
            let quota = json!({"limitSize": -1, "limitTime": -1, "policy": HOLD});
            Setting::BacklogQuota { kind: kind.clone(), quota: Some(quota) }
        }
        Setting::CompatibilityStrategy(_) | Setting::SchemaAutoUpdate(_) => setting.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_was_changed_by_hand_during_a_cure_keeps_its_new_value() {
        let policies = |limit: i64, policy: &str| {
            json!({
                "retention_policies": {"retentionTimeInMinutes": limit, "retentionSizeInMB": -1},
                "message_ttl_in_seconds": limit.max(0),
                "subscription_expiration_time_minutes": limit.max(0),
                "backlog_quota_map": {"message_age": {"limit": 0, "limitSize": -1, "limitTime": limit, "policy": policy}},
            })
        };
        let settings = |policies: &Value| discarding_settings(policies, |_| None);
        let originals = settings(&policies(5, EVICTION));
        assert_eq!(originals.len(), 4);
        let restored = |now: &Value| Vec::from_iter(originals.iter().map(|original| to_restore(original, now)));
        assert_eq!(restored(&policies(-1, HOLD)), originals);
        assert_eq!(restored(&policies(9, EVICTION)), settings(&policies(9, EVICTION)));
        assert_eq!(restored(&json!({}))[2..], [Setting::MessageTtl(None), Setting::Retention(None)]);
    }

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
