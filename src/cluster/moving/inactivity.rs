//! A new topic is empty and has no client, so it is inactive from the start. When a broker deletes it for that, its
//! policies and its schema go too (`PersistentTopic.checkGC`). On 2.8 one partition takes the schema with it. A retention
//! is not counted as a protection, since 4.2 disregards it for an empty topic (`shouldTopicBeRetained`).

use serde_json::{Value, json};

use super::plan::{LayoutPlan, NamespaceAction, TopicAction};
use super::preparation::Prepared;
use crate::cluster::{Objections, Problem, TargetCluster, examples};
use crate::policy::release::Release;

/// A topic that is deleted sooner than this after its creation is gone before the clients can have moved.
const SOON_SECONDS: i64 = 600;
const SETTING: &str = "brokerDeleteInactiveTopicsEnabled";
/// The first line on which `ServiceConfiguration` lets [`SETTING`] change without a restart.
const FIRST_DYNAMIC: Release = Release::new(2, 11, 0);

/// Objects to the topics that the plan creates and the brokers would delete.
pub fn check(brokers: &TargetCluster, prepared: &Prepared, plan: &LayoutPlan<'_>, is_allowed: bool) -> Objections {
    let of_brokers = brokers_policy(brokers);
    let (mut by_brokers, mut by_policy, mut tolerated) = (Vec::new(), Vec::new(), Vec::new());
    for work in &plan.namespaces {
        let stays = prepared.present.namespaces.get(work.name).filter(|_| work.action == NamespaceAction::Leave);
        let of_namespace = stays.unwrap_or(work.desired).policies.get("inactive_topic_policies");
        for topic in work.topics.iter().filter(|topic| topic.action == TopicAction::Create && topic.name.is_persistent)
        {
            let name = topic.name.full_name(work.name);
            let of_topic = prepared.traits.by_topic.get(&name).map(|traits| &traits.inactivity);
            let own = of_topic.into_iter().chain(of_namespace).find(|policy| !policy.is_null());
            match seconds_until_deletion(own.unwrap_or(&of_brokers), topic.desired.is_subscribed_throughout()) {
                None => {}
                Some(seconds) if is_allowed || seconds >= SOON_SECONDS => tolerated.push(name),
                Some(_) if own.is_some() => by_policy.push(name),
                Some(_) => by_brokers.push(name),
            }
        }
    }

    let effect = "as inactive within minutes, and their policies and schemas with them";
    let by_brokers = examples(by_brokers).map(|topics| {
        let turn_off = match brokers.target.release >= FIRST_DYNAMIC {
            true => {
                brokers.pulsar_admin(&["brokers", "update-dynamic-config", "--config", SETTING, "--value", "false"])
            }
            false => format!("set {SETTING}=false on every broker, and restart them"),
        };
        let remedy = format!(
            "accept that with --allow-inactive-deletion, or prevent it until the clients have moved: {turn_off}"
        );
        Problem::new("inactive-topics", format!("the brokers would delete {topics} {effect}"), remedy)
    });
    let by_policy = examples(by_policy).map(|topics| {
        let problem = format!("a policy that is carried would delete {topics} {effect}");
        let remedy = "accept that with --allow-inactive-deletion, and run the move again just before the clients move";
        Problem::new("inactive-topics", problem, remedy)
    });
    let warning =
        examples(tolerated).map(|topics| format!("{topics} will be deleted as inactive, unless clients come in time"));
    Objections {
        problems: by_brokers.into_iter().chain(by_policy).collect(),
        warnings: Vec::from_iter(warning),
        ..Objections::default()
    }
}

/// The brokers' settings, in the shape of a policy.
fn brokers_policy(brokers: &TargetCluster) -> Value {
    let seconds = |name| brokers.setting::<i64>(name);
    json!({
        "deleteWhileInactive": brokers.setting::<bool>(SETTING),
        "inactiveTopicDeleteMode": brokers.setting::<String>("brokerDeleteInactiveTopicsMode"),
        "maxInactiveDurationSeconds": seconds("brokerDeleteInactiveTopicsMaxInactiveDurationSeconds")
            .or(seconds("brokerDeleteInactiveTopicsFrequencySeconds")),
    })
}

fn seconds_until_deletion(policy: &Value, has_subscriptions: bool) -> Option<i64> {
    let is_kept = has_subscriptions && policy["inactiveTopicDeleteMode"] != "delete_when_subscriptions_caught_up";
    (policy["deleteWhileInactive"] == true && !is_kept)
        .then(|| policy["maxInactiveDurationSeconds"].as_i64().unwrap_or(0))
}
