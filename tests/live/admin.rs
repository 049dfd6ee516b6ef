//! The admin API as the tests use it. It shares no code with the client under test.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::lab::{Lab, eventually};

/// `persistent://t/n/x` as a path.
pub fn topic_path(topic: &str) -> String {
    let (domain, rest) = topic.split_once("://").unwrap();
    let parts: Vec<_> = rest.splitn(3, '/').collect();
    format!("{domain}/{}/{}/{}", parts[0], parts[1], utf8_percent_encode(parts[2], NON_ALPHANUMERIC))
}

impl Lab {
    /// The status, 0 if there was no answer, and the body as JSON or else as a string.
    pub fn rest(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let agent =
            config.allow_non_standard_methods(true).timeout_global(Some(Duration::from_secs(15))).build().new_agent();
        let mut url = format!("{}/admin/v2/{path}", self.url());
        for _ in 0..10 {
            let mut request = ureq::http::Request::builder().method(method).uri(&url);
            if let Ok(token) = std::fs::read_to_string(self.root().join("admin.token")) {
                request = request.header("Authorization", format!("Bearer {token}"));
                request = request.header("X-Pulsar-Auth-Method-Name", "token");
            }
            let sent = match method {
                "GET" | "DELETE" => agent.run(request.body(()).unwrap()),
                _ => {
                    let text = if body.is_null() { String::new() } else { body.to_string() };
                    agent.run(request.header("Content-Type", "application/json").body(text).unwrap())
                }
            };
            let mut response = match sent {
                Ok(response) => response,
                Err(error) => return (0, error.to_string().into()),
            };
            if let Some(location) = response.headers().get("Location").filter(|_| response.status() == 307) {
                url = location.to_str().unwrap().into();
                continue;
            }
            let text = match response.body_mut().read_to_string() {
                Ok(text) => text,
                Err(error) => return (0, error.to_string().into()),
            };
            let body = if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap_or(text.into()) };
            return (response.status().as_u16(), body);
        }
        (0, "too many redirects".into())
    }

    /// Repeats a request until it succeeds. 409 counts as success: what a repeat creates is already there.
    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: Value) -> Value {
        eventually(&format!("{method} {path} succeeds"), || match self.rest(method, path, &body) {
            (200..300, answer) => Ok(answer),
            (409, answer) if method == "PUT" => Ok(answer),
            other => Err(format!("{other:?}")),
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.must("GET", path, Value::Null)
    }

    /// `partitions` are those of its `__change_events`, 0 for a plain one.
    pub fn create_namespace(&self, namespace: &str, partitions: u32) {
        let tenant = namespace.split_once('/').unwrap().0;
        self.must("PUT", &format!("tenants/{tenant}"), json!({"allowedClusters": ["lab"], "adminRoles": []}));
        let bundles = json!({"numBundles": 1, "boundaries": ["0x00000000", "0xffffffff"]});
        self.must(
            "PUT",
            &format!("namespaces/{namespace}"),
            json!({"bundles": bundles, "replication_clusters": ["lab"]}),
        );
        if partitions > 0 {
            self.must("PUT", &format!("persistent/{namespace}/__change_events/partitions"), json!(partitions));
        }
    }

    pub fn create_topic(&self, topic: &str) {
        self.must("PUT", &topic_path(topic), Value::Null);
    }

    /// Waits until the topic's broker serves `expected` at that route.
    #[track_caller]
    pub fn await_policy(&self, topic: &str, route: &str, pointer: &str, expected: &Value) {
        eventually(&format!("{route} of {topic} is {expected}"), || {
            let (status, body) = self.rest("GET", &format!("{}/{route}", topic_path(topic)), &Value::Null);
            let served = status / 100 == 2 && body.pointer(pointer).unwrap_or(&Value::Null) == expected;
            if served { Ok(()) } else { Err(format!("{status} {body}")) }
        });
    }

    /// The paths of the partitions of the namespace's `__change_events`.
    pub fn logs(&self, namespace: &str) -> Vec<String> {
        let parent = format!("persistent/{namespace}/__change_events");
        match self.get(&format!("{parent}/partitions"))["partitions"].as_u64().unwrap() {
            0 => vec![parent],
            count => (0..count).map(|index| format!("{parent}-partition-{index}")).collect(),
        }
    }

    /// How many entries the namespace's log has been given since it was loaded. A namespace without topics has no log.
    pub fn entries_added(&self, namespace: &str) -> u64 {
        if self.get(&format!("persistent/{namespace}?includeSystemTopic=true")) == json!([]) {
            return 0;
        }
        self.logs(namespace).iter().map(|log| self.entries_added_to_partition(namespace, log)).sum()
    }

    /// A partition that the namespace does not list yet has none. Any other failed request is repeated.
    fn entries_added_to_partition(&self, namespace: &str, log: &str) -> u64 {
        let is_listed = || {
            let topics = self.get(&format!("persistent/{namespace}?includeSystemTopic=true"));
            topics.as_array().unwrap().contains(&json!(log.replacen('/', "://", 1)))
        };
        eventually(&format!("{log} has internal stats"), || {
            match self.rest("GET", &format!("{log}/internalStats"), &Value::Null) {
                (200, stats) => Ok(stats["entriesAddedCounter"].as_u64().unwrap()),
                (404, _) if !is_listed() => Ok(0),
                other => Err(format!("{other:?}")),
            }
        })
    }

    pub fn compact(&self, namespace: &str) {
        for log in self.logs(namespace) {
            eventually(&format!("{log} is compacted"), || {
                // Asked in this order, no compaction can end unseen and be started again. On 2.8 a second one can hang.
                let running = self.get(&format!("{log}/compaction"))["status"] == "RUNNING";
                let stats = self.get(&format!("{log}/internalStats"));
                let compacted = stats["compactedLedger"]["ledgerId"].as_i64() >= Some(0);
                if (compacted && !running) || stats["numberOfEntries"] == 0 {
                    return Ok(());
                } else if running {
                    return Err("it is running".into());
                }
                Err(format!("{:?}", self.rest("PUT", &format!("{log}/compaction"), &Value::Null)))
            });
        }
    }

    /// One header of the broker's account of a message in a plain log, counted from 1.
    pub fn message_header(&self, namespace: &str, number: u32, header: &str) -> Option<String> {
        let query = format!("initialPosition=earliest&messagePosition={number}");
        let url = format!("{}/admin/v2/persistent/{namespace}/__change_events/examinemessage?{query}", self.url());
        let response = ureq::get(url).config().proxy(None).build().call().unwrap();
        response.headers().get(header).map(|value| value.to_str().unwrap().to_owned())
    }

    pub fn unload(&self, namespace: &str) {
        self.must("PUT", &format!("namespaces/{namespace}/unload"), Value::Null);
    }
}
