//! The rules on cluster lists and scopes, for one topic of the cluster `east`, whose peer is `west`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::lists::{self, Surroundings};
use super::peers::{self, PeerState};
use super::{Accepted, TopicChange, TopicsByObjection, outline, shared_keys};
use crate::cluster::Objections;
use crate::cluster::sets::PolicySets;
use crate::cluster::updates::Update;
use crate::policy::convert::Target;
use crate::policy::event::Origin;
use crate::policy::schema::Schemas;

/// The topic's local and global policies. Null is no event.
type Sets = [Value; 2];

const NONE: Value = Value::Null;
const NO_PROBLEM: [&str; 0] = [];

fn list(clusters: &[&str]) -> Value {
    json!({"replicationClusters": clusters})
}

fn ttl() -> Value {
    json!({"messageTTLInSeconds": 5})
}

fn updates(target: &Target, sets: Sets) -> Vec<Update> {
    let update = |(policies, global)| {
        let mut payload = Vec::new();
        target.schema.encode_update(["persistent", "t", "n", "x"], policies, &mut payload).unwrap();
        Update { topic: "persistent://t/n/x".into(), global, payload, origin: Origin::NOWHERE }
    };
    sets.into_iter().zip([false, true]).filter(|(policies, _)| !policies.is_null()).map(update).collect()
}

fn with_sets<T>(target: &Target, sets: Sets, then: impl FnOnce(PolicySets<'_>) -> T) -> T {
    let (schemas, updates) = (Schemas::default(), updates(target, sets));
    let schema = schemas.add(target.schema.clone()).ok();
    then(PolicySets {
        events: &Vec::from_iter(updates.iter().map(|update| update.as_event(schema))),
        schemas: &schemas,
    })
}

fn judged(
    release: &str,
    present: Sets,
    written: Sets,
    judge: impl FnOnce(&Target, &[TopicChange<'_>], &mut TopicsByObjection),
) -> Objections {
    let (target, mut objections) = (Target::built_in(release.parse().unwrap()).unwrap(), TopicsByObjection::default());
    let written = updates(&target, written);
    let topics = with_sets(&target, present, |present| outline(&target, present, &written, |_, _, _| Ok(())).unwrap());
    judge(&target, &topics, &mut objections);
    objections.into_objections()
}

fn ids(objections: Objections) -> Vec<&'static str> {
    objections.problems.iter().map(|problem| problem.id).collect()
}

fn existing(exists: bool) -> Option<BTreeSet<String>> {
    Some(BTreeSet::from_iter(exists.then(|| "x".into())))
}

fn in_east(exists: bool, present: Sets, written: Sets) -> Objections {
    let here = Surroundings {
        name: Some("east".into()),
        keeps_scopes_apart: true,
        has_peers: true,
        registered: Some(["east", "west", "north"].map(Into::into).into()),
        allowed_for_tenant: Some(["east", "west"].map(Into::into).into()),
        topics: existing(exists),
        ..Surroundings::default()
    };
    judged("4.2.4", present, written, |_, topics, objections| lists::check(&here, topics, objections))
}

#[test]
fn a_list_is_refused_exactly_where_it_would_delete_the_topic_here() {
    let (east, west, both) = (|| list(&["east"]), || list(&["west"]), || list(&["east", "west"]));
    for (exists, present, written, is_refused) in [
        (true, [NONE, NONE], [west(), NONE], true),
        (false, [NONE, NONE], [west(), NONE], true),
        (true, [NONE, NONE], [NONE, west()], true),
        (false, [NONE, NONE], [NONE, west()], false),
        (true, [east(), NONE], [NONE, west()], false),
        // Clearing the local list lays the global one bare.
        (true, [east(), west()], [json!({}), NONE], true),
        // The global list may be applied before the local one that is to shield the topic.
        (true, [NONE, both()], [east(), west()], true),
        (true, [NONE, west()], [ttl(), NONE], false),
        (true, [NONE, NONE], [list(&[]), NONE], false),
    ] {
        let case = format!("{exists} {present:?} {written:?}");
        assert_eq!(
            ids(in_east(exists, present, written)),
            Vec::from_iter(is_refused.then_some("cluster-list")),
            "{case}"
        );
    }
    for stranger in ["gone", "north"] {
        assert_eq!(ids(in_east(true, [NONE, NONE], [list(&["east", stranger]), NONE])), ["invalid-value"]);
    }
}

#[test]
fn a_partition_alone_makes_its_topic_exist() {
    let listed = BTreeSet::from(["x-partition-3".into(), "y-other".into()]);
    let topics = ["persistent://t/n/x", "persistent://t/n/y", "non-persistent://t/n/y"];
    assert_eq!(topics.map(|topic| super::may_exist(topic, Some(&listed))), [true, false, true]);
}

#[test]
fn a_mapping_is_advised_only_where_no_peer_could_lose_by_it() {
    let advises = |written| in_east(true, [NONE, NONE], written).problems[0].remedy.contains("--map-cluster");
    assert!(advises([list(&["old"]), NONE]));
    assert!(!advises([list(&["west"]), NONE]));
    assert!(!advises([NONE, list(&["west"])]));
    assert!(!advises([NONE, list(&["old"])]));
}

#[test]
fn a_global_set_is_refused_exactly_where_it_would_harm_the_peer() {
    let in_west = |release, exists, local: Value, written: Sets| {
        ids(judged(release, [NONE, NONE], written, |target, topics, objections| {
            with_sets(target, [local, NONE], |sets| {
                let apart = target.keeps_scopes_apart();
                let peer = PeerState {
                    name: "west",
                    sets,
                    keeps_scopes_apart: apart,
                    outdated: "3.0.7".parse().unwrap(),
                    prefers_local_list: apart,
                    never_deletes: false,
                    topics: existing(exists),
                };
                peers::judge(&peer, topics, objections).unwrap();
            });
        }))
    };
    assert_eq!(in_west("4.2.4", true, ttl(), [NONE, list(&["east"])]), ["peer-deletes-topic"]);
    assert_eq!(in_west("4.2.4", false, NONE, [NONE, list(&["east"])]), NO_PROBLEM);
    assert_eq!(in_west("4.2.4", true, list(&["west"]), [NONE, list(&["east"])]), NO_PROBLEM);
    assert_eq!(in_west("4.2.4", true, ttl(), [list(&["east"]), ttl()]), NO_PROBLEM);
    assert_eq!(in_west("3.0.7", true, list(&["west"]), [NONE, list(&["east"])]), ["peer-deletes-topic"]);
    assert_eq!(in_west("3.0.7", true, ttl(), [NONE, ttl()]), ["peer-loses-policies"]);
    assert_eq!(in_west("3.0.7", true, ttl(), [NONE, json!({})]), ["peer-loses-policies"]);
    assert_eq!(in_west("3.0.7", true, json!({}), [NONE, ttl()]), NO_PROBLEM);
}

#[test]
fn a_peer_that_cannot_be_asked_needs_a_flag_for_global_sets_only() {
    let unasked = |unchecked_peers, written| {
        judged("4.2.4", [NONE, NONE], written, |target, topics, objections| {
            objections.accepted = Accepted { unchecked_peers, invalid: false };
            peers::unchecked(target, "west", "down", topics, objections);
        })
    };
    assert_eq!(ids(unasked(false, [ttl(), NONE])), NO_PROBLEM);
    assert_eq!(ids(unasked(false, [NONE, ttl()])), ["peer-unchecked"]);
    let accepted = unasked(true, [NONE, list(&["east"])]);
    assert!(accepted.problems.is_empty() && accepted.warnings[0].contains("deletes such a topic"), "{accepted:?}");
}

#[test]
fn a_second_scope_is_refused_where_it_would_newly_erase_the_first() {
    let counts = |release, present, written| {
        let objections = judged(release, present, written, shared_keys);
        (objections.problems.len(), objections.warnings.len())
    };
    assert_eq!(counts("3.0.7", [ttl(), NONE], [NONE, ttl()]), (1, 0));
    assert_eq!(counts("3.0.7", [json!({}), NONE], [NONE, ttl()]), (0, 0));
    assert_eq!(counts("3.0.7", [ttl(), ttl()], [NONE, list(&["east"])]), (0, 1));
    assert_eq!(counts("3.0.13", [ttl(), NONE], [NONE, ttl()]), (0, 0));
}
