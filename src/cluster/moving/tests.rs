//! From a layout as a store holds it to the plan for a cluster, without a broker.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::comparison::Part;
use super::plan::{LayoutPlan, NamespaceAction, Planner, TopicAction};
use super::stages::{Contents, PolicyView};
use crate::Verdict;
use crate::layout::conversion::{ConvertedLayout, LayoutConversion};
use crate::layout::schema::{Definition, Definitions, SchemaVersion};
use crate::layout::{Layout, LocalTopic, NamespacePolicies, left, nodes, policies};
use crate::policy::convert::Target;
use crate::policy::mapping::Mapping;

const NAMESPACE: &str = "/admin/policies/t/n";

/// The tenant `t` of the cluster `blue`, and these nodes. Null stands for a node without data.
fn layout(further: &[(&str, Value)]) -> Layout {
    let base = [("/admin/clusters/blue", json!({})), ("/admin/policies/t", json!({"allowedClusters": ["blue"]}))];
    let data = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
    let texts: Vec<_> = base.iter().chain(further).map(|(path, value)| (*path, data(value))).collect();
    nodes::read(&texts.iter().map(|(path, text)| (*path, text.as_bytes())).collect())
}

fn convert(source: Layout, release: &str, mapping: &Mapping) -> ConvertedLayout {
    let target = Target::built_in(release.parse().unwrap()).unwrap();
    let conversion = LayoutConversion {
        target: &target,
        own: "blue",
        registered: &["blue".into(), "west".into()],
        mapping,
        source: Some("blue"),
        selects_topic: &|topic| !topic.ends_with("/unselected"),
    };
    conversion.run(source).ok().unwrap()
}

/// The converted policies without the list of clusters, and the paths of the losses.
fn carry(stored: Value, release: &str) -> (Value, Vec<String>) {
    let mut converted = convert(layout(&[(NAMESPACE, stored)]), release, &Mapping::default());
    let mut carried = converted.layout.namespaces.remove("t/n").unwrap().policies;
    carried.remove("replication_clusters");
    (policies::for_writing(&carried).into(), converted.lost.into_keys().collect())
}

fn plan<'a>(desired: &'a Layout, present: &Layout, overwrite: bool) -> LayoutPlan<'a> {
    Planner { view: &PolicyView::new("blue", true), overwrite, show_secrets: false }.plan(desired, present)
}

#[test]
fn a_zero_is_unset_before_2_8_and_a_value_since() {
    let old = json!({"max_consumers_per_topic": 0, "max_unacked_messages_per_consumer": -1, "compaction_threshold": 5});
    assert_eq!(carry(old, "4.2"), (json!({"compaction_threshold": 5}), vec![]));
    let new = json!({"max_consumers_per_topic": 0, "subscription_types_enabled": []});
    assert_eq!(carry(new, "4.2"), (json!({"max_consumers_per_topic": 0}), vec![]));
}

#[test]
fn a_quota_keeps_its_size_under_every_spelling() {
    for stored in [json!({"limit": 7}), json!({"limit": 0, "limitSize": 7}), json!({"limit": 7, "limitSize": null})] {
        let carried = carry(json!({"backlog_quota_map": {"destination_storage": stored}}), "2.8.0").0;
        assert_eq!(carried, json!({"backlog_quota_map": {"destination_storage": {"limitSize": 7, "limitTime": -1}}}));
    }
}

#[test]
fn what_a_release_lacks_is_a_loss_only_where_it_is_set() {
    let policies = |seconds, delay, class: Value| {
        json!({
            "offload_threshold_in_seconds": seconds, "migrated": false, "vendors_switch": false,
            "delayed_delivery_policies": {"active": true, "maxDeliveryDelayInMillis": delay},
            "persistence": {"bookkeeperEnsemble": 1, "managedLedgerStorageClassName": class},
        })
    };
    let kept = json!({"delayed_delivery_policies": {"active": true}, "persistence": {"bookkeeperEnsemble": 1}});
    assert_eq!(carry(policies(-1, 0, Value::Null), "2.8"), (kept.clone(), vec![]));
    let lost = [
        "delayed_delivery_policies.maxDeliveryDelayInMillis",
        "offload_threshold_in_seconds",
        "persistence.managedLedgerStorageClassName",
    ];
    assert_eq!(carry(policies(5, 5, "fast".into()), "2.8"), (kept, lost.map(String::from).into()));
    assert_eq!(carry(policies(5, 5, "fast".into()), "4.2").1, [""; 0]);
    assert_eq!(carry(json!({"vendors_limit": 3}), "4.2").1, ["vendors_limit"]);
}

#[test]
fn mappings_and_selection_reach_tenants_grants_and_rates() {
    let policies = json!({
        "replication_clusters": ["blue", "west", "east"],
        "topicDispatchRate": {"blue": {"ratePeriodInSecond": 1}, "west": {"ratePeriodInSecond": 2}},
        "auth_policies": {"destination_auth": {
            "persistent://t/n/x": {"r": ["consume"]}, "persistent://t/n/unselected-partition-0": {"r": ["consume"]},
        }},
    });
    let pair = |old: &str, new: &str| BTreeMap::from([(old.to_owned(), new.to_owned())]);
    let mapping = Mapping { namespaces: pair("t/n", "u/m").into(), clusters: pair("west", "west").into() };
    let converted = convert(layout(&[(NAMESPACE, policies)]), "4.2", &mapping);
    let expected = json!({
        "replication_clusters": ["blue", "west"],
        "topicDispatchRate": {"blue": {"ratePeriodInSecond": 1}},
        "auth_policies": {"destination_auth": {"persistent://u/m/x": {"r": ["consume"]}}},
    });
    assert_eq!(Value::from(converted.layout.namespaces["u/m"].policies.clone()), expected);
    assert_eq!(Vec::from_iter(converted.layout.tenants.keys()), ["u"]);
    assert_eq!(Vec::from_iter(converted.unasked.keys()), ["east"]);
    assert_eq!(Vec::from_iter(converted.layout.namespaces["u/m"].left.0.keys()), [left::OTHER_RATES]);
}

#[test]
fn topics_follow_their_partition_metadata_and_pulsars_own_are_left_out() {
    let stored = |name: &str| (format!("/managed-ledgers/t/n/persistent/{name}"), Value::Null);
    let topics = [
        "wide-partition-1",
        "wide-partition-1/s%2Fx+y",
        "wide-partition-1/pulsar.repl.west",
        "wide-partition-1/pulsar.repl-persistent%3A%2F%2Ft%2Fn%2Fshadow",
        "wide-partition-2",
        "wide",
        "lone-partition-0",
        "a+b",
        "a+b/__compaction",
        "a+b-c",
        "__change_events",
        "x-s__transaction_pending_ack",
    ]
    .map(stored);
    let mut all = vec![
        (NAMESPACE, json!({})),
        ("/admin/partitioned-topics/t/n/persistent/wide", json!({"partitions": 2})),
        ("/admin/policies/t/blue", Value::Null),
        ("/admin/policies/t/blue/old", json!({})),
        ("/admin/policies/t/going", json!({"deleted": true})),
        ("/admin/policies/public/functions", json!({})),
    ];
    all.extend(topics.iter().map(|(path, data)| (path.as_str(), data.clone())));
    let read = layout(&all);
    let namespace = &read.namespaces["t/n"];
    let shapes: Vec<_> =
        namespace.topics.iter().map(|(it, topic)| (&*it.name, topic.partitions, &topic.subscriptions[..])).collect();
    assert_eq!(shapes, [("a b", 0, &[][..]), ("a b-c", 0, &[]), ("wide", 2, &[("s/x y".to_owned(), Some(1))])]);
    assert_eq!(namespace.left.0[left::STRAY_TOPICS].len(), 3);
    assert_eq!(
        Vec::from_iter(read.left.0.keys()),
        [left::DELETED_NAMESPACES, left::OLD_STYLE_NAMESPACES, left::OWN_NAMESPACES]
    );
    assert_eq!((read.namespaces.len(), read.verdict()), (1, Verdict::Complete));
}

#[test]
fn any_node_that_cannot_be_read_is_a_gap() {
    let paths = [
        "/admin/policies/u",
        "/admin/policies/t/m",
        "/admin/local-policies/t/n",
        "/admin/partitioned-topics/t/n/persistent/x",
        "/managed-ledgers/t/n/persistent/x",
        "/schemas/t/n/x",
    ];
    for path in paths {
        let gaps = layout(&[(NAMESPACE, json!({})), (path, json!("damaged"))]).all_gaps();
        assert!(gaps.len() == 1 && gaps[0].contains(path), "{gaps:?}");
    }
}

#[test]
fn only_a_namespace_that_is_unused_or_marked_is_finished_unasked() {
    let wanted = json!({"message_ttl_in_seconds": 5, "encryption_required": true, "properties": {"a": "b"}});
    let desired = convert(layout(&[(NAMESPACE, wanted)]), "4.2", &Mapping::default()).layout;
    let action = |policies: NamespacePolicies, has_topic: bool| {
        let topic = has_topic.then_some(("/managed-ledgers/t/n/persistent/x", Value::Null));
        let present = layout(&Vec::from_iter([(NAMESPACE, policies.into())].into_iter().chain(topic)));
        [false, true].map(|overwrite| plan(&desired, &present, overwrite).namespaces[0].action)
    };
    let object = |json: Value| json.as_object().unwrap().clone();
    let (blank, done) = (object(json!({"replication_clusters": ["blue"]})), desired.namespaces["t/n"].policies.clone());
    let open = PolicyView::new("blue", true).opening(&done, Contents::SchemaHistories);
    assert!(!open.contains_key("encryption_required"));
    let mut with_more = done.clone();
    with_more.extend(object(json!({
        "properties": {"a": "b", "c": "d"}, "auth_policies": {"namespace_auth": {"r": ["consume"]}},
        "is_allow_auto_update_schema": true, "bundles": {"numBundles": 9},
    })));

    use NamespaceAction::*;
    assert_eq!(action(blank.clone(), false), [Finish; 2]);
    assert_eq!(action(blank, true), [Leave, Overwrite]);
    assert_eq!(action(open.clone(), true), [Finish; 2]);
    for (field, value) in [("message_ttl_in_seconds", 6), ("max_producers_per_topic", 1)] {
        let mut changed = open.clone();
        changed.insert(field.into(), value.into());
        assert_eq!(action(changed, true), [Leave, Overwrite], "{field}");
    }
    assert_eq!(action(with_more, true), [Same; 2]);
}

#[test]
fn a_difference_hides_offload_credentials() {
    let with = |secret| {
        let offload = json!({"managedLedgerOffloadDriver": "s3", "s3ManagedLedgerOffloadCredentialSecret": secret});
        layout(&[(NAMESPACE, json!({"replication_clusters": ["blue"], "offload_policies": offload}))])
    };
    let desired = convert(with("new"), "4.2", &Mapping::default()).layout;
    let conflicts = plan(&desired, &with("old"), false).agreement.conflicts;
    let path = "offload_policies.s3ManagedLedgerOffloadCredentialSecret";
    assert_eq!(json!(conflicts[0].fields), json!([{"path": path, "a": "********", "b": "********"}]));
}

#[test]
fn partitions_and_histories_are_only_added_to() {
    let with = |partitions: u32, history: &[&str]| {
        let metadata = ("/admin/partitioned-topics/t/n/persistent/x", json!({"partitions": partitions}));
        let mut made = layout(&[(NAMESPACE, json!({"replication_clusters": ["blue"]})), metadata]);
        let version = |(text, number): (&&str, i64)| {
            let definition = Definition { kind: "AVRO".into(), text: text.to_string(), properties: BTreeMap::new() };
            SchemaVersion { number, entry: None, content: Definitions::default().share(definition) }
        };
        made.namespaces
            .get_mut("t/n")
            .unwrap()
            .schemas
            .insert("x".into(), history.iter().zip(0..).map(version).collect());
        made
    };
    let desired = with(3, &["1", "2"]);
    for (history, expected) in [(&["1"][..], [1, 1, 0]), (&[" 1", "2", "3"], [0, 2, 0]), (&["2"], [0, 0, 2])] {
        let planned = plan(&desired, &with(3, history), true);
        let counts = planned.agreement.counts[&Part::Schemas];
        assert_eq!([counts.create, counts.same, counts.differs], expected);
        assert_eq!(planned.namespaces[0].schemas.len() as u64, expected[0]);
    }
    let topic_work = |partitions, overwrite| {
        let planned = plan(&desired, &with(partitions, &[]), overwrite);
        Vec::from_iter(planned.namespaces[0].topics.iter().map(|work| (work.name.clone(), work.action)))
    };
    assert_eq!(topic_work(2, true), [(LocalTopic::persistent("x"), TopicAction::AddPartitions)]);
    assert_eq!([topic_work(2, false), topic_work(4, true), topic_work(3, true)], [[], [], []]);
}

#[test]
fn a_topic_is_subscribed_throughout_only_if_each_partition_is() {
    let is_subscribed = |partitions: u32, cursors: &[&str]| {
        let paths = Vec::from_iter(cursors.iter().flat_map(|cursor| {
            [cursor.split('/').next().unwrap(), cursor].map(|path| format!("/managed-ledgers/t/n/persistent/{path}"))
        }));
        let metadata = ("/admin/partitioned-topics/t/n/persistent/x", json!({"partitions": partitions}));
        let mut all = vec![(NAMESPACE, json!({})), metadata];
        all.extend(paths.iter().map(|path| (path.as_str(), Value::Null)));
        layout(&all).namespaces["t/n"].topics[&LocalTopic::persistent("x")].is_subscribed_throughout()
    };
    assert_eq!([is_subscribed(0, &["x/a"]), is_subscribed(0, &["x/__compaction"])], [true, false]);
    assert!(is_subscribed(2, &["x-partition-0/a", "x-partition-1/b"]));
    assert!(!is_subscribed(2, &["x-partition-0/a", "x-partition-0/b"]));
}

#[test]
fn a_node_belongs_to_the_namespace_whose_folder_it_is_in() {
    for path in ["/managed-ledgers/t/n", "/schemas/t/n/x", "/admin/partitioned-topics/t/n/persistent/x"] {
        assert_eq!(nodes::namespace_of(path), Some("t/n"));
    }
    for path in ["/managed-ledgers", "/schemas/t", "/admin/local-policies/t", "/admin/clusters/a/failureDomain"] {
        assert_eq!(nodes::namespace_of(path), None);
    }
}
