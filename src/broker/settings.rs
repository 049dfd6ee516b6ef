//! The settings of a namespace that `repair` changes for a while.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::http::Method;

use super::address::{namespace_path, segment};
use super::admin::unless_status;
use super::http::Request;
use super::{Cluster, Error};

/// One setting with its value. `None` stands for unset, so that the brokers' default applies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    CompatibilityStrategy(String),
    SchemaAutoUpdate(bool),
    Retention(Option<Value>),
    MessageTtl(Option<i64>),
    SubscriptionExpiry(Option<i64>),
    BacklogQuota { kind: String, quota: Option<Value> },
}

impl Cluster {
    pub fn apply(&self, namespace: &str, setting: &Setting) -> Result<(), Error> {
        let (route, value) = match setting {
            Setting::CompatibilityStrategy(name) => ("schemaCompatibilityStrategy".to_owned(), Some(json!(name))),
            Setting::SchemaAutoUpdate(allowed) => ("isAllowAutoUpdateSchema".to_owned(), Some(json!(allowed))),
            Setting::Retention(retention) => ("retention".to_owned(), retention.clone()),
            Setting::MessageTtl(seconds) => ("messageTTL".to_owned(), seconds.map(Value::from)),
            Setting::SubscriptionExpiry(minutes) => ("subscriptionExpirationTime".to_owned(), minutes.map(Value::from)),
            Setting::BacklogQuota { kind, quota } => {
                (format!("backlogQuota?backlogQuotaType={}", segment(kind)), quota.clone())
            }
        };
        let method = match (setting, &value) {
            (Setting::CompatibilityStrategy(_), _) => Method::PUT,
            (_, Some(_)) => Method::POST,
            (_, None) => Method::DELETE,
        };
        let path = format!("namespaces/{}/{route}", namespace_path(namespace));
        let request = Request::change(format!("set {route} on {namespace}"), method, path, value);
        // 409 is a clash with another change to the namespace.
        let clashed = || Error::Unsettled(format!("{namespace} keeps being changed by someone else; try again"));
        self.retry_policy.retry(|| unless_status(409, self.call_once(&request))?.map(drop).ok_or_else(clashed))
    }
}
