//! A 2.7.4 cluster's files, converted and replayed into a new cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::lab::Lab;
use crate::runbook::Runbook;
use crate::tool::{by_subject, total, unpack, with_policies};

/// Each with the partitions that its `__change_events` gets on the new cluster.
const NAMESPACES: [(&str, u32); 4] = [("acme/orders", 0), ("acme/quiet", 0), ("acme/wide", 3), ("globex/iot", 2)];
const FILES: &str = "busy-2.7.4/bookie0 busy-2.7.4/bookie1 busy-2.7.4/bookie2 busy-2.7.4/zookeeper";
/// Left uncreated, as a topic that no client has used yet.
const NOT_CREATED: &str = "persistent://acme/orders/alerts-22";

pub struct Moved {
    /// As 2.7.4's own reader gave them.
    old: BTreeMap<(String, bool), Value>,
    /// As the replay file has them.
    expected: BTreeMap<(String, bool), Value>,
    /// Those that exist on the new cluster.
    topics: Vec<String>,
}

pub fn move_busy_cluster(lab: &Lab, release: &str) -> Moved {
    let old = unpack("busy-2.7.4", lab.dir());
    lab.run(&format!("convert {FILES} --to {release} -o busy.avro")).exits(0);
    let (namespaces, expected) = (NAMESPACES.map(|(name, _)| name), with_policies(lab.cat("busy.avro")));
    let sets = expected.len() as u64;
    assert_eq!((old.len(), sets), (103, 102));
    // A compaction threshold gives a topic a subscription without a consumer. 2.8 throws on that when it applies the
    // topic's policies, and stops following its logs.
    let can_exist = |policies: &Value| !release.starts_with("2.8") || policies["compactionThreshold"].is_null();
    let existing = expected.iter().filter(|((topic, _), policies)| topic != NOT_CREATED && can_exist(policies));
    let topics = existing.map(|((topic, _), _)| topic.clone()).collect();
    let moved = Moved { old, expected, topics };
    let Moved { old, expected, topics } = &moved;
    NAMESPACES.iter().for_each(|(name, partitions)| lab.create_namespace(name, *partitions));
    topics.iter().for_each(|topic| lab.create_topic(topic));
    let needs_hold = release == "2.8.0";

    lab.scenario("a dry run publishes nothing", || {
        let run = lab.run("replay busy.avro --url URL --json").exits(0);
        assert_eq!((total(&run.json(), "create"), total(&run.json(), "overwrite")), (sets, 0));
        assert_eq!(run.mentions("loses policies"), needs_hold);
        assert_eq!(namespaces.map(|namespace| lab.entries_added(namespace)), [0; 4]);
        assert!(!lab.dir().join("busy.undo.avro").exists());
        assert_eq!(total(&lab.report("verify busy.avro --url URL", 3), "missing"), sets);
    });

    lab.scenario("replay", || {
        assert_eq!(total(&lab.report("replay busy.avro --url URL --execute", 0), "published"), sets);
        assert_eq!(by_subject(lab.java_state(&namespaces)), *expected);
        for log in namespaces.iter().flat_map(|namespace| lab.logs(namespace)) {
            assert_eq!(lab.get(&format!("{log}/internalStats"))["cursors"]["ledgerlift"].is_object(), needs_hold);
        }
        let verified = lab.report("verify busy.avro --url URL --all", 0);
        assert_eq!((total(&verified, "same"), total(&verified, "not_created")), (sets + 1, sets - topics.len() as u64));
        assert_eq!(total(&verified, "asked"), topics.len() as u64);
        moved.assert_serves_old_values(lab, "");
        assert_eq!(total(&lab.report("replay busy.avro --url URL --execute", 0), "published"), 0);
    });

    lab.scenario("a consumer can subscribe", || {
        // These have no policy that keeps a Java client out on purpose, or that needs more bookies.
        let open = |topic: &&str| {
            ["persistence", "offloadPolicies"].iter().all(|field| old[&(topic.to_string(), false)][field].is_null())
        };
        lab.subscribe(&topics.iter().map(String::as_str).filter(open).step_by(10).collect::<Vec<_>>()).unwrap();
    });

    moved
}

impl Moved {
    pub fn assert_log_stays_whole(&self, lab: &Lab) {
        let namespaces = NAMESPACES.map(|(name, _)| name);
        namespaces.iter().for_each(|namespace| lab.compact(namespace));
        lab.restart_broker();
        assert_eq!(lab.cat(&format!("URL --namespace {}", namespaces.join(" --namespace "))), self.expected);
        lab.restart_broker();
        assert_eq!(by_subject(lab.java_state(&namespaces)), self.expected);
    }

    pub fn assert_still_served(&self, lab: &Lab) {
        self.assert_log_stays_whole(lab);
        assert_eq!(total(&lab.report("verify busy.avro --url URL --all", 0), "same"), self.old.len() as u64);
        self.assert_serves_old_values(lab, "");
    }

    /// Whether 2.8.0 serves a namespace after a restart is a race between its two read loops. Either way is fine here.
    pub fn cure_what_is_not_served(&self, lab: &Lab) {
        let plain = "--url URL --namespace acme/orders --namespace acme/quiet";
        let run = lab.run(&format!("verify busy.avro {plain} --json --timeout 8")).exits_with_one_of(&[0, 3]);
        assert_eq!(run.json()["matches"], run.code == Some(0), "{run}");
        assert_eq!(total(&run.json(), "missing"), 0);
        if run.code == Some(3) {
            run.says("ledgerlift repair");
        }
        lab.run(&format!("repair {plain} --execute --timeout 15")).exits(0);
        lab.run(&format!("verify busy.avro {plain} --all")).exits(0);
        self.assert_serves_old_values(lab, "acme/orders");
    }

    /// An existing topic whose name has `part` in it and that has this field set, with the value.
    fn witness(&self, part: &str, field: &str) -> (&str, &Value) {
        let value = |topic: &String| self.old[&(topic.clone(), false)].pointer(field).filter(|value| !value.is_null());
        self.topics
            .iter()
            .filter(|topic| topic.contains(part))
            .find_map(|topic| Some((topic.as_str(), value(topic)?)))
            .unwrap()
    }

    /// Asks the admin API directly, for values that 2.7.4's own reader gave.
    fn assert_serves_old_values(&self, lab: &Lab, part: &str) {
        for (route, pointer, field) in [
            ("messageTTL", "", "/messageTTLInSeconds"),
            ("backlogQuotaMap", "/destination_storage/limitSize", "/backLogQuotaMap/destination_storage/limit"),
            ("retention", "", "/retentionPolicies"),
            ("dispatchRate", "", "/dispatchRate"),
        ] {
            let (topic, expected) = self.witness(part, field);
            lab.await_policy(topic, route, pointer, expected);
        }
    }

    pub fn follow_the_runbook(&self, lab: &Lab) {
        // The cluster holds the result of an earlier move, which must be cleared first.
        lab.run("replay busy.undo.avro --url URL --execute").exits(0);
        let (topic, ttl) = self.witness("acme/wide", "/messageTTLInSeconds");
        let runbook = Runbook::open(
            "move",
            lab,
            &[("INPUTS", FILES), ("NEW", &lab.url()), ("OLD_NAME", "lab"), ("NEW_NAME", "lab"), ("RELEASE", "2.8.2")],
        );
        for (section, expected) in [("Topic policies alone", ttl), ("How to go back", &Value::Null)] {
            runbook.follow(section);
            lab.await_policy(topic, "messageTTL", "", expected);
        }
    }
}
