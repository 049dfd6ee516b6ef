//! What brokers do to a made-up cluster, each in the steps and the order that the real captures show.

use std::collections::BTreeMap;
use std::rc::Rc;

use sha2::{Digest, Sha256};

use crate::cluster::{Cluster, Namespace, Partition, Published};
use crate::support::synthetic::pulsar_entry;
use crate::wire::{self, Message, Position, RELEASE, sized};

/// A namespace, and the index of a partition in it.
pub type Log<'a> = (&'a str, usize);

/// The name of a topic's managed ledger, from `tenant/namespace/topic`.
fn managed_ledger(topic: &str) -> String {
    let (namespace, local) = topic.rsplit_once('/').unwrap();
    format!("{namespace}/persistent/{local}")
}

impl Cluster {
    pub fn namespace(&mut self, name: &str) -> &mut Namespace {
        Rc::make_mut(self.now.namespaces.get_mut(name).unwrap())
    }

    pub fn partition(&mut self, (namespace, index): Log<'_>) -> &mut Partition {
        &mut self.namespace(namespace).partitions[index]
    }

    fn node(&mut self, log: Log<'_>) -> String {
        format!("/managed-ledgers/{}", managed_ledger(&self.partition(log).name))
    }

    fn store_list(&mut self, log: Log<'_>) {
        let ledgers = self.partition(log).ledgers.clone();
        let list = ledgers.iter().fold(Message::default(), |list, id| {
            let closed = self.now.ledgers.get(id).filter(|ledger| ledger.is_closed);
            let written = self.now.namespaces[log.0].partitions[log.1]
                .messages
                .iter()
                .filter(|message| message.position.0 == *id);
            let entries = if closed.is_some() || ledgers.last() != Some(id) { written.count() } else { 0 };
            list.bytes(1, Message::default().number(1, *id).number(2, entries as i64))
        });
        let node = self.node(log);
        self.put(&node, list);
    }

    fn compaction_property(&mut self, log: Log<'_>, field: u32, message: Message) -> Message {
        let Some(ledger) = self.partition(log).compacted else { return message };
        message.bytes(field, Message::default().bytes(1, "CompactedTopicLedger").number(2, ledger))
    }

    fn store_cursor(&mut self, log: Log<'_>) {
        let Partition { cursor_ledger, mark, .. } = *self.partition(log);
        let cursor = Message::default().number(1, cursor_ledger.unwrap_or(-1)).number(2, mark.0).number(3, mark.1);
        let (node, cursor) = (self.node(log), self.compaction_property(log, 5, cursor));
        self.put(&format!("{node}/__compaction"), cursor);
    }

    /// Moves the cursor, and opens a ledger for it if it has none.
    pub fn move_cursor(&mut self, log: Log<'_>, mark: Position, compacted: Option<i64>) {
        let name = managed_ledger(&self.partition(log).name);
        let tags = vec![("pulsar/managed-ledger", name.into()), ("pulsar/cursor", "__compaction".into())];
        let open = self.partition(log).cursor_ledger;
        let ledger = open.unwrap_or_else(|| self.create_ledger(tags));
        let partition = self.partition(log);
        (partition.mark, partition.compacted, partition.cursor_ledger) = (mark, compacted, Some(ledger));
        let entry = self.compaction_property(log, 4, Message::position(mark));
        self.write(ledger, &entry.0);
        if open.is_none() { self.store_cursor(log) } else { self.tick() }
    }

    fn open_data_ledger(&mut self, log: Log<'_>) {
        let name = managed_ledger(&self.partition(log).name);
        let ledger = self.create_ledger(vec![("pulsar/managed-ledger", name.into())]);
        self.partition(log).ledgers.push(ledger);
        self.store_list(log);
    }

    /// With 0 partitions, its log is a plain topic.
    pub fn create_namespace(&mut self, name: &str, partitions: usize) {
        let namespace = Namespace { is_declared: true, born: self.moments.len(), ..Namespace::default() };
        self.now.namespaces.insert(name.to_owned(), namespace.into());
        self.put(&format!("/admin/policies/{name}"), b"{}");
        self.put(&format!("/admin/local-policies/{name}"), b"{}");
        self.create_log(name, partitions);
    }

    pub fn declare_partitions(&mut self, name: &str, count: usize) {
        self.put(
            &format!("/admin/partitioned-topics/{name}/persistent/__change_events"),
            format!("{{\"partitions\":{count}}}"),
        );
    }

    pub fn create_log(&mut self, name: &str, partitions: usize) {
        self.now.is_unsettled = true;
        self.namespace(name).is_partitioned = partitions > 0;
        if partitions > 0 {
            self.declare_partitions(name, partitions);
        }
        for index in 0..partitions.max(1) {
            let suffix = if partitions > 0 { format!("-partition-{index}") } else { String::new() };
            let (partition, log) =
                (Partition { name: format!("{name}/__change_events{suffix}"), ..Partition::default() }, (name, index));
            self.namespace(name).partitions.push(partition);
            self.store_list(log);
            self.open_data_ledger(log);
            let start = (self.partition(log).ledgers[0], -1);
            self.partition(log).mark = start;
            // Older releases open a cursor's ledger at once, and newer ones when the cursor first moves.
            if self.random.bool() { self.move_cursor(log, start, None) } else { self.store_cursor(log) }
        }
        self.store_schema(name, &RELEASE.text);
    }

    /// As version 0.
    pub fn store_schema(&mut self, name: &str, text: &str) {
        let id = format!("{name}/__change_events");
        let ledger = self.create_ledger(vec![("pulsar/schemaId", id.clone().into())]);
        self.write(
            ledger,
            &Message::default().bytes(2, Message::default().bytes(1, &id).bytes(4, text).number(6, 0)).0,
        );
        self.namespace(name).schema_ledger = Some(ledger);
        self.now.is_unsettled = false;
        let version =
            Message::default().number(1, 0).bytes(2, Message::position((ledger, 0))).bytes(3, Sha256::digest(text));
        self.put(&format!("/schemas/{id}"), Message::default().bytes(2, version));
    }

    /// A topic that is no namespace's log, with an open ledger that has these entries.
    pub fn other_topic(&mut self, topic: &str, entries: &[Vec<u8>]) -> i64 {
        let name = managed_ledger(topic);
        self.put(&format!("/managed-ledgers/{name}"), b"");
        let ledger = self.create_ledger(vec![("pulsar/managed-ledger", name.clone().into())]);
        self.put(
            &format!("/managed-ledgers/{name}"),
            Message::default().bytes(1, Message::default().number(1, ledger)),
        );
        entries.iter().for_each(|entry| _ = self.write(ledger, entry));
        self.tick();
        ledger
    }

    /// Sets a topic's TTL, or deletes its policies.
    pub fn publish(&mut self, namespace: &str, local: &str, ttl: Option<i32>) {
        let topic = format!("persistent://{namespace}/{local}");
        let log = (namespace, wire::partition_of(&topic, self.namespace(namespace).partitions.len()));
        let entry = pulsar_entry(&topic, &ttl.map(|ttl| wire::update(&topic, ttl)).unwrap_or_default(), self.now.time);
        let ledger = *self.partition(log).ledgers.last().unwrap();
        let position = self.write(ledger, &entry);
        let partition = self.partition(log);
        partition.messages.push(Published { position, key: topic.clone(), is_tombstone: ttl.is_none(), entry }.into());
        match ttl {
            Some(ttl) => partition.policies.insert(topic, ttl),
            None => partition.policies.remove(&topic),
        };
        self.tick();
    }

    /// An empty ledger is taken off the list once it has a successor.
    pub fn roll_over(&mut self, log: Log<'_>) {
        let last = *self.partition(log).ledgers.last().unwrap();
        self.close_ledger(last);
        self.open_data_ledger(log);
        if self.now.ledgers[&last].entries == 0 {
            self.partition(log).ledgers.retain(|ledger| *ledger != last);
            self.store_list(log);
            self.delete_ledger(last);
        }
    }

    /// Closes the cursor too.
    pub fn reload(&mut self, log: Log<'_>) {
        if let Some(ledger) = self.partition(log).cursor_ledger.take() {
            self.store_cursor(log);
            self.delete_ledger(ledger);
        }
        self.roll_over(log);
    }

    /// Writes a compacted ledger of everything outside `skipped`, and gives it with its horizon. `None` if there is
    /// nothing new to compact.
    pub fn write_compacted(&mut self, log: Log<'_>, skipped: Option<i64>) -> Option<(i64, Position)> {
        let Partition { name, messages, mark, .. } = self.partition(log).clone();
        let horizon = Some(messages.last()?.position).filter(|last| *last > mark)?;
        let seen = messages.iter().filter(|message| Some(message.position.0) != skipped);
        let mut kept: Vec<_> =
            seen.map(|message| (&message.key, message)).collect::<BTreeMap<_, _>>().into_values().collect();
        kept.retain(|message| !message.is_tombstone);
        kept.sort_by_key(|message| message.position);

        let last_kept = Message::position(kept.last().map_or(horizon, |message| message.position));
        let tags =
            vec![("pulsar/compactedTopic", format!("persistent://{name}").into()), ("pulsar/compactedTo", last_kept.0)];
        let ledger = self.create_ledger(tags);
        for message in kept {
            self.write(ledger, &[sized(Message::position(message.position)), sized(&message.entry)].concat());
            self.tick();
        }
        self.close_ledger(ledger);
        Some((ledger, horizon))
    }

    pub fn compact(&mut self, log: Log<'_>, skipped: Option<i64>) {
        let Some((ledger, horizon)) = self.write_compacted(log, skipped) else { return };
        let old = self.partition(log).compacted;
        self.move_cursor(log, horizon, Some(ledger));
        old.into_iter().for_each(|old| self.delete_ledger(old));
    }

    /// Deletes the closed ledgers that the cursor has passed.
    pub fn trim(&mut self, log: Log<'_>) {
        let Partition { ledgers, mark, .. } = self.partition(log).clone();
        let is_passed =
            |id: &&i64| self.now.ledgers.get(id).is_some_and(|own| own.is_closed && (**id, own.entries - 1) <= mark);
        let passed = ledgers[..ledgers.len() - 1].iter().take_while(is_passed).count();
        self.partition(log).ledgers.drain(..passed);
        self.store_list(log);
        ledgers[..passed].iter().for_each(|ledger| self.delete_ledger(*ledger));
    }

    /// With `leaks`, the compacted ledger outlives its topic, as it does on many releases.
    pub fn delete_log(&mut self, name: &str, leaks: bool) {
        self.now.is_unsettled = true;
        while let Some(partition) = self.namespace(name).partitions.last().cloned() {
            let node = format!("/managed-ledgers/{}", managed_ledger(&partition.name));
            let compacted = partition.compacted.filter(|_| !leaks);
            partition.ledgers[1..].iter().rev().for_each(|ledger| self.delete_ledger(*ledger));
            self.namespace(name).partitions.last_mut().unwrap().policies.clear();
            partition.ledgers[..1].iter().chain(&compacted).for_each(|ledger| self.delete_ledger(*ledger));
            self.delete(&format!("{node}/__compaction"));
            partition.cursor_ledger.into_iter().for_each(|ledger| self.delete_ledger(ledger));
            self.namespace(name).partitions.pop();
            self.delete(&node);
        }
        self.delete(&format!("/schemas/{name}/__change_events"));
        self.namespace(name).schema_ledger.take().into_iter().for_each(|ledger| self.delete_ledger(ledger));
        self.now.is_unsettled = false;
        self.delete(&format!("/admin/partitioned-topics/{name}/persistent/__change_events"));
    }

    /// Leaves its log behind, unless that was deleted first.
    pub fn delete_namespace(&mut self, name: &str) {
        self.now.is_unsettled = true;
        self.namespace(name).is_declared = false;
        self.delete(&format!("/admin/policies/{name}"));
        self.now.is_unsettled = false;
        self.delete(&format!("/admin/local-policies/{name}"));
    }
}
