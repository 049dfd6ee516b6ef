//! What an operator can take from a made-up cluster at one moment.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::cluster::{Cluster, Ledger, Partition, State};
use crate::support::Scratch;
use crate::wire::RELEASE;

/// Writes copies into a folder that is removed afterwards.
pub struct Copier<'a> {
    pub cluster: &'a Cluster,
    scratch: Scratch,
    count: std::cell::Cell<usize>,
}

impl<'a> Copier<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Copier { cluster, scratch: Scratch::new(), count: 0.into() }
    }

    /// A path that has not been given out.
    pub fn fresh(&self, name: &str) -> PathBuf {
        self.scratch.path(format!("{name}-{}", self.count.replace(self.count.get() + 1)))
    }

    pub fn bookie(&self, index: usize, moment: usize) -> PathBuf {
        let folder = self.fresh("bookie");
        self.cluster.bookies[index].copy(moment, &folder);
        folder
    }

    pub fn bookies(&self, moment: usize) -> Vec<PathBuf> {
        (0..self.cluster.bookies.len()).map(|index| self.bookie(index, moment)).collect()
    }

    pub fn ensemble(&self, index: usize, moment: usize) -> PathBuf {
        let folder = self.fresh("zookeeper");
        self.cluster.ensembles[index].copy(moment, &folder);
        folder
    }

    pub fn ensembles(&self, moment: usize) -> Vec<PathBuf> {
        (0..self.cluster.ensembles.len()).map(|index| self.ensemble(index, moment)).collect()
    }

    /// The bookies and every ensemble.
    pub fn files(&self, moment: usize) -> Vec<PathBuf> {
        [self.bookies(moment), self.ensembles(moment)].concat()
    }

    /// The stats of a namespace's log, or of just one of its partitions. `None` while a broker would give none.
    pub fn stats(&self, namespace: &str, only: Option<usize>, moment: usize) -> Option<Value> {
        let state = &self.cluster.moments[moment];
        let own = state.namespaces.get(namespace).filter(|own| own.is_declared && own.schema_ledger.is_some())?;
        let reader = if own.is_partitioned { "multiTopicsReader-0a1b" } else { "reader-0a1b" };
        let of = |partition: &Partition| partition_stats(state, partition, own.schema_ledger?, reader);
        if state.is_unsettled {
            return None;
        }
        if !own.is_partitioned || only.is_some() {
            return of(&own.partitions[only.unwrap_or(0) % own.partitions.len()]);
        }
        let named =
            own.partitions.iter().map(|partition| Some((format!("persistent://{}", partition.name), of(partition)?)));
        Some(
            json!({"metadata": {"partitions": own.partitions.len()}, "partitions": named.collect::<Option<Map<_, _>>>()?}),
        )
    }

    /// A folder with these stats and the schemas.
    pub fn save_stats(&self, namespace: &str, stats: &Value) -> PathBuf {
        let folder = self.fresh("admin").join(namespace);
        let schemas = json!({"getSchemaResponses": [{"version": 0, "type": "AVRO", "data": RELEASE.text}]});
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("stats.json"), stats.to_string()).unwrap();
        fs::write(folder.join("schemas.json"), schemas.to_string()).unwrap();
        folder
    }

    /// Of every namespace.
    pub fn all_stats(&self, moment: usize) -> Vec<PathBuf> {
        let names = self.cluster.moments[moment].declared().into_iter();
        names.filter_map(|name| Some(self.save_stats(&name, &self.stats(&name, None, moment)?))).collect()
    }

    /// The lines that `listledgers -meta` prints for the ledgers that pass `filter`.
    pub fn ledger_list(&self, moment: usize, filter: impl Fn(i64, &Ledger) -> bool) -> Vec<String> {
        let mut lines =
            vec!["INFO org.apache.zookeeper.ClientCnxn - Session establishment complete on server".to_owned()];
        let [size, write_quorum, ack_quorum] = self.cluster.quorums;
        for (id, ledger) in self.cluster.moments[moment].ledgers.iter().filter(|(id, ledger)| filter(**id, ledger)) {
            let state =
                if ledger.is_closed { format!("CLOSED, lastEntryId={}", ledger.entries - 1) } else { "OPEN".into() };
            let bookies: Vec<_> =
                ledger.bookies.iter().map(|index| self.cluster.bookies[*index].name.as_str()).collect();
            let tags: Vec<_> = ledger
                .tags
                .iter()
                .map(|(key, value)| format!("{key}=base64:{}", BASE64_STANDARD.encode(value)))
                .collect();
            lines.push(format!("INFO ListLedgersCommand - ledgerID: {id}"));
            lines.push(format!(
                "INFO ListLedgersCommand - LedgerMetadata{{formatVersion=3, ensembleSize={size}, \
                 writeQuorumSize={write_quorum}, ackQuorumSize={ack_quorum}, state={state}, digestType=CRC32C, \
                 password=base64:, ensembles={{0=[{}]}}, customMetadata={{{}}}}}",
                bookies.join(", "),
                tags.join(", ")
            ));
        }
        lines.push("INFO org.apache.zookeeper.ZooKeeper - Session: 0x1 closed".to_owned());
        lines
    }

    pub fn save_lines(&self, lines: &[String]) -> PathBuf {
        let path = self.fresh("list");
        fs::write(&path, lines.join("\n") + "\n").unwrap();
        path
    }
}

fn partition_stats(state: &State, partition: &Partition, schema_ledger: i64, reader: &str) -> Option<Value> {
    let last = *partition.ledgers.last()?;
    let written = |id: i64| partition.messages.iter().filter(|message| message.position.0 == id).count();
    let ledgers = partition
        .ledgers
        .iter()
        .map(|id| json!({"ledgerId": id, "entries": if *id == last { 0 } else { written(*id) }}));
    let (ledger, entry) = partition.messages.last().map_or((last, -1), |message| message.position);
    let properties: Map<_, _> =
        partition.compacted.map(|id| ("CompactedTopicLedger".to_owned(), id.into())).into_iter().collect();
    let compacted = partition.compacted.map_or(Some((-1, -1)), |id| Some((id, state.ledgers.get(&id)?.entries)))?;
    Some(json!({
        "lastConfirmedEntry": format!("{ledger}:{entry}"),
        "ledgers": ledgers.collect::<Vec<_>>(),
        "cursors": {
            "__compaction": {"markDeletePosition": format!("{}:{}", partition.mark.0, partition.mark.1), "properties": properties},
            reader: {},
        },
        "compactedLedger": {"ledgerId": compacted.0, "entries": compacted.1},
        "schemaLedgers": [{"ledgerId": schema_ledger}],
    }))
}
