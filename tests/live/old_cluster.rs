//! The source of a move, with every namespace policy of its release, and whether another cluster shows the same.
//!
//! Both sides are read through the admin API alone, so the comparison shares no rule with ledgerlift.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};

use crate::admin::topic_path;
use crate::lab::Lab;

/// Each line is a method, a path, a body, and the first release that takes it if 2.7 does not.
const REQUESTS: &str = include_str!("old_cluster.jsonl");
pub const NAME: &str = "blue";
const NAMESPACES: [&str; 5] = ["acme/idle", "acme/orders", "acme/strict", "acme/tiered", "public/default"];
/// It has no policy of its own, and a topic without a subscription.
pub const IDLE: &str = "acme/idle";
/// Of the topic policies that [`REQUESTS`] set.
const TOPIC_POLICY_ROUTES: [&str; 5] =
    ["retention", "backlogQuotaMap", "compactionThreshold", "inactiveTopicPolicies", "messageTTL"];

/// What the admin API showed of the source.
pub struct OldCluster {
    tenants: BTreeMap<String, Value>,
    namespaces: BTreeMap<String, ShownNamespace>,
}

struct ShownNamespace {
    policies: Value,
    /// By their names within the namespace.
    topics: Value,
}

impl OldCluster {
    pub fn populate(lab: &Lab, release: &str) -> Self {
        for line in REQUESTS.lines() {
            let request: Value = serde_json::from_str(line).unwrap();
            if request[3].as_str().is_none_or(|since| release >= since) {
                lab.must(request[0].as_str().unwrap(), request[1].as_str().unwrap(), request[2].clone());
            }
        }
        lab.await_policy("persistent://acme/idle/unread", "messageTTL", "", &json!(88));
        let tenant = |name: &str| (name.to_owned(), lab.get(&format!("tenants/{name}")));
        let old = OldCluster {
            tenants: ["acme", "acme-unused", "public"].map(tenant).into(),
            namespaces: NAMESPACES.map(|name| (name.to_owned(), ShownNamespace::read(lab, name))).into(),
        };
        old.assert_sets_every_policy(release);
        old
    }

    fn assert_sets_every_policy(&self, release: &str) {
        let class = "org.apache.pulsar.common.policies.data.Policies";
        let listing = Command::new("javap").args(["-cp", &crate::java::classpath(release), class]).output().unwrap();
        let members = str::from_utf8(&listing.stdout).unwrap().lines().filter(|line| !line.contains(['(', '{', '}']));
        let fields = members
            .filter(|line| !line.contains(" static "))
            .filter_map(|line| line.strip_suffix(';')?.rsplit(' ').next());
        let blank = &self.namespaces[IDLE].policies;
        let is_set = |field: &&str| self.namespaces.values().any(|shown| shown.policies[field] != blank[field]);
        let unset: Vec<_> = fields.filter(|field| !is_set(field)).collect();
        // Every namespace has its own cluster on its list, and none is being deleted.
        assert_eq!(unset, ["replication_clusters", "deleted"]);
    }

    /// `renamed` gives each namespace's name on the new cluster, if it was moved.
    #[track_caller]
    pub fn assert_shown_by(&self, lab: &Lab, renamed: impl Fn(&str) -> Option<String>) {
        lab.create_namespace("blank/blank", 0);
        let blanks = [&self.namespaces[IDLE].policies, &policies(lab, "blank/blank")];
        let mut wrong = Vec::new();
        for (name, old) in &self.tenants {
            compare(name, &translated(old, "", ""), &lab.get(&format!("tenants/{name}")), &mut wrong);
        }
        for (old_name, old) in &self.namespaces {
            let Some(name) = renamed(old_name) else { continue };
            let (new, expected) = (ShownNamespace::read(lab, &name), translated(&old.policies, old_name, &name));
            for field in keys(&expected).union(&keys(&new.policies)) {
                // Each release has its own way to show an unset policy.
                let is_unset = old.policies[field] == blanks[0][field] && new.policies[field] == blanks[1][field];
                if !is_unset {
                    compare(&format!("{name} {field}"), &expected[field], &new.policies[field], &mut wrong);
                }
            }
            assert_eq!(keys(&new.topics), keys(&old.topics), "the topics of {name}");
            compare(&name, &old.topics, &new.topics, &mut wrong);
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

impl ShownNamespace {
    fn read(lab: &Lab, namespace: &str) -> Self {
        let lists = ["persistent/{}", "persistent/{}/partitioned", "non-persistent/{}/partitioned"];
        let listed = lists.map(|list| lab.get(&list.replace("{}", namespace)).as_array().unwrap().clone()).concat();
        let names = listed.iter().map(|name| name.as_str().unwrap()).filter(|name| !name.contains("__change_events"));
        let topics = names.map(|name| (name.replace(namespace, ""), topic(lab, name))).collect();
        ShownNamespace { policies: policies(lab, namespace), topics: Value::Object(topics) }
    }
}

/// Null where there is none.
fn optional(lab: &Lab, path: &str) -> Value {
    crate::lab::eventually(&format!("{path} is shown"), || match lab.rest("GET", path, &Value::Null) {
        (404, _) => Ok(Value::Null),
        (200..300, answer) => Ok(if answer == "" || answer == json!({}) { Value::Null } else { answer }),
        other => Err(format!("{other:?}")),
    })
}

pub fn policies(lab: &Lab, namespace: &str) -> Value {
    let mut policies = lab.get(&format!("namespaces/{namespace}"));
    for route in ["antiAffinity", "persistence/bookieAffinity"] {
        policies[route] = optional(lab, &format!("namespaces/{namespace}/{route}"));
    }
    policies
}

fn topic(lab: &Lab, name: &str) -> Value {
    let path = topic_path(name);
    let mut shown = json!({});
    if !name.contains("-partition-") {
        shown["partitions"] = lab.get(&format!("{path}/partitions"))["partitions"].take();
    }
    if name.starts_with("non-persistent") {
        return shown;
    }
    if shown["partitions"].as_u64().unwrap_or(0) == 0 {
        let mut cursors = keys(&lab.get(&format!("{path}/internal-info"))["cursors"]);
        cursors.retain(|cursor| !["__compaction", "pulsar.dedup"].contains(&cursor.as_str()));
        shown["subscriptions"] = json!(cursors);
    }
    if !name.contains("-partition-") {
        let all = optional(lab, &format!("{}/schemas", path.replacen("persistent", "schemas", 1)));
        let versions = all["getSchemaResponses"].as_array().into_iter().flatten();
        let history: Vec<_> = versions.map(|it| json!([it["type"], it["data"], it["properties"]])).collect();
        // As text, so that their order counts.
        shown["schemas"] = json!(history).to_string().into();
        for route in TOPIC_POLICY_ROUTES {
            // 2.7 shows an unset TTL as 0.
            shown[route] = Some(optional(lab, &format!("{path}/{route}"))).filter(|value| *value != 0).into();
        }
    }
    shown
}

fn keys(object: &Value) -> BTreeSet<String> {
    object.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect()
}

/// The source's answer, with the new cluster's name and the namespace's new one.
fn translated(answer: &Value, old: &str, new: &str) -> Value {
    let text = answer.to_string().replace(&format!("\"{NAME}\""), "\"lab\"");
    serde_json::from_str(&text.replace(&format!("//{old}/"), &format!("//{new}/"))).unwrap()
}

/// A later release may show further members. Lists are sets.
fn compare(path: &str, old: &Value, new: &Value, wrong: &mut Vec<String>) {
    let as_set = |items: &[Value]| items.iter().map(Value::to_string).collect::<BTreeSet<_>>();
    match (old, new) {
        (Value::Object(members), Value::Object(_)) => {
            members.iter().for_each(|(name, old)| compare(&format!("{path}.{name}"), old, &new[name], wrong))
        }
        (Value::Array(old), Value::Array(new)) if as_set(old) == as_set(new) => {}
        _ if old == new => {}
        _ => wrong.push(format!("{path} was {old}, and is {new}")),
    }
}
