//! Namespaces with known policies, and the ways in which their logs get damaged.

use serde_json::Value;

use crate::lab::{Lab, eventually};

/// The cluster's own files, as inputs.
pub const FILES: &str = "cluster/bookie0 cluster/zookeeper";
/// The TTLs of the topics `t0` to `t3`, before any damage and after its cure.
pub const TTLS: [u64; 4] = [1000, 1001, 1002, 1003];

pub fn log_topic(namespace: &str) -> String {
    format!("persistent://{namespace}/__change_events")
}

fn ledger_node(ledger: i64) -> String {
    let digits = format!("{ledger:010}");
    format!("/ledgers/{}/{}/L{}", &digits[..2], &digits[2..6], &digits[6..])
}

/// The report's entry for that namespace.
#[track_caller]
pub fn entry<'a>(report: &'a Value, namespace: &str) -> &'a Value {
    let mut entries = report["namespaces"].as_array().into_iter().flatten();
    entries.find(|entry| entry["namespace"] == namespace).unwrap_or_else(|| panic!("no {namespace} in {report}"))
}

/// That field of each item of a list.
pub fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

impl Lab {
    /// Creates the namespace with the topics of [`TTLS`].
    pub fn populate(&self, namespace: &str, partitions: u32) {
        self.create_namespace(namespace, partitions);
        for (index, ttl) in TTLS.into_iter().enumerate() {
            self.set_nth_ttl(namespace, index, ttl);
        }
    }

    pub fn set_nth_ttl(&self, namespace: &str, index: usize, ttl: u64) {
        self.set_ttl(&format!("{namespace}/t{index}"), ttl, false);
    }

    #[track_caller]
    pub fn await_nth_ttl(&self, namespace: &str, index: usize, ttl: Option<u64>) {
        self.await_ttl(&format!("{namespace}/t{index}"), ttl, false);
    }

    #[track_caller]
    pub fn assert_serves_ttls(&self, namespace: &str) {
        TTLS.into_iter().enumerate().for_each(|(index, ttl)| self.await_nth_ttl(namespace, index, Some(ttl)));
    }

    /// Waits until the broker runs with that value.
    pub fn await_setting(&self, name: &str, value: &str) {
        eventually(&format!("{name} is {value}"), || match &self.get("brokers/configuration/runtime")[name] {
            found if found == value => Ok(()),
            found => Err(found.to_string()),
        });
    }

    /// The id of a ledger of the log's first partition. `pointer` leads to it in the internal stats.
    pub fn ledger_at(&self, namespace: &str, pointer: &str) -> i64 {
        let stats = self.get(&format!("{}/internalStats", self.logs(namespace)[0]));
        stats.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {stats}"))["ledgerId"].as_i64().unwrap()
    }

    /// Ends the open ledger.
    pub fn roll_over(&self, namespace: &str) {
        self.unload(namespace);
        self.await_nth_ttl(namespace, 3, Some(TTLS[3]));
    }

    /// Gives a closed data ledger that alone has the true TTLs of `t0` and `t1`. The ledger before it has others.
    pub fn prepare_data_ledger(&self, namespace: &str) -> i64 {
        [0, 1].into_iter().for_each(|index| self.set_nth_ttl(namespace, index, 7));
        self.roll_over(namespace);
        [0, 1].into_iter().for_each(|index| self.set_nth_ttl(namespace, index, TTLS[index]));
        let stats = self.get(&format!("{}/internalStats", self.logs(namespace)[0]));
        let ledger = stats["lastConfirmedEntry"].as_str().unwrap().split(':').next().unwrap().parse().unwrap();
        self.roll_over(namespace);
        self.set_nth_ttl(namespace, 2, TTLS[2]);
        ledger
    }

    /// Gives a compacted ledger that alone has the TTLs of `t1` to `t3`.
    pub fn prepare_compacted_ledger(&self, namespace: &str) -> i64 {
        let first = self.ledger_at(namespace, "/ledgers/0");
        self.roll_over(namespace);
        self.set_nth_ttl(namespace, 0, TTLS[0]);
        self.compact(namespace);
        self.roll_over(namespace);
        self.set_nth_ttl(namespace, 0, TTLS[0]);
        eventually("the first ledger is trimmed", || match self.ledger_at(namespace, "/ledgers/0") {
            ledger if ledger == first => Err("it is still listed".into()),
            _ => Ok(()),
        });
        self.ledger_at(namespace, "/compactedLedger")
    }

    /// Deletes the ledger's metadata. Its bytes stay on the bookie until the next garbage collection.
    pub fn lose_ledger(&self, ledger: i64) {
        self.delete_node(&ledger_node(ledger));
    }

    /// Makes the ledger's metadata name a bookie that does not exist.
    pub fn strand_ledger(&self, ledger: i64) {
        self.edit_node(&ledger_node(ledger), &format!(":{}", self.port + 10), &format!(":{}", self.port + 17));
    }

    pub fn delete_log(&self, namespace: &str) {
        self.must("DELETE", &format!("persistent/{namespace}/__change_events?force=true"), Value::Null);
    }

    /// As another cluster does that shares the configuration store, and creates topics with partitions.
    pub fn declare_partitions(&self, namespace: &str) {
        let node = format!("/admin/partitioned-topics/{namespace}/persistent/__change_events");
        self.create_node(&node, br#"{"partitions":2}"#);
        self.must("POST", &format!("persistent/{namespace}/__change_events/createMissedPartitions"), Value::Null);
    }
}
