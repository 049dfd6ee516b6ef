//! A made-up cluster's stores: ZooKeeper, BookKeeper's ledgers, and what was true at each moment.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::bookie::Bookie;
use crate::ensemble::{Clock, Ensemble};
use crate::support::synthetic::{FIRST_PUBLISH_TIME, record};
use crate::wire::{Message, Position, varint};

/// The TTL of each topic, by its full name.
pub type Policies = BTreeMap<String, i32>;

#[derive(Clone)]
pub struct Ledger {
    pub tags: Vec<(&'static str, Vec<u8>)>,
    pub bookies: Vec<usize>,
    pub entries: i64,
    pub is_closed: bool,
    pub length: i64,
}

pub struct Published {
    pub position: Position,
    pub key: String,
    pub is_tombstone: bool,
    pub entry: Vec<u8>,
}

/// One `__change_events`, or one partition of it.
#[derive(Clone, Default)]
pub struct Partition {
    /// As `tenant/namespace/__change_events[-partition-N]`.
    pub name: String,
    pub ledgers: Vec<i64>,
    /// Every message that was ever published.
    pub messages: Vec<Rc<Published>>,
    pub mark: Position,
    pub compacted: Option<i64>,
    pub cursor_ledger: Option<i64>,
    pub policies: Policies,
}

#[derive(Clone, Default)]
pub struct Namespace {
    pub is_partitioned: bool,
    pub partitions: Vec<Partition>,
    pub schema_ledger: Option<i64>,
    /// False once it is deleted, if its log was left behind.
    pub is_declared: bool,
    /// The moment of its creation, which tells it from an earlier one of its name.
    pub born: usize,
}

#[derive(Clone, Default)]
pub struct State {
    pub time: i64,
    pub namespaces: BTreeMap<String, Rc<Namespace>>,
    pub ledgers: BTreeMap<i64, Rc<Ledger>>,
    /// A namespace is half created or half deleted.
    pub is_unsettled: bool,
}

impl State {
    pub fn policies(&self, namespace: &str) -> Policies {
        let partitions = self.namespaces.get(namespace).into_iter().flat_map(|own| &own.partitions);
        partitions.flat_map(|partition| partition.policies.clone()).collect()
    }

    pub fn declared(&self) -> Vec<String> {
        self.namespaces.iter().filter(|(_, own)| own.is_declared).map(|(name, _)| name.clone()).collect()
    }
}

pub struct Cluster {
    pub now: State,
    /// The state after each step that any file shows.
    pub moments: Vec<State>,
    /// One for everything; or the local one, the configuration store and BookKeeper's.
    pub ensembles: Vec<Ensemble>,
    pub bookies: Vec<Bookie>,
    pub chroot: &'static str,
    /// The ensemble size, the write quorum and the ack quorum.
    pub quorums: [usize; 3],
    pub random: fastrand::Rng,
    next_ledger: i64,
}

impl Cluster {
    pub fn new(seed: u64, bookies: usize, quorums: [usize; 3], ensembles: usize, chroot: &'static str) -> Self {
        let mut cluster = Cluster {
            now: State { time: FIRST_PUBLISH_TIME, ..State::default() },
            moments: vec![State::default()],
            ensembles: vec![Ensemble::new(); ensembles],
            bookies: (0..bookies).map(Bookie::new).collect(),
            chroot,
            quorums,
            random: fastrand::Rng::with_seed(seed),
            next_ledger: 0,
        };
        cluster.put("/ledgers/INSTANCEID", b"made-up");
        cluster.put("/admin/policies/public/default", b"{}");
        cluster.put("/managed-ledgers", b"");
        cluster
    }

    pub fn clock(&self) -> Clock {
        Clock { moment: self.moments.len(), time: self.now.time }
    }

    /// The last moment.
    pub fn moment(&self) -> usize {
        self.moments.len() - 1
    }

    pub fn tick(&mut self) {
        self.moments.push(self.now.clone());
        self.now.time += 5;
    }

    /// Moves the configuration and BookKeeper's tree to ensembles of their own. Each keeps stale copies of the rest.
    pub fn split_ensemble(&mut self) {
        self.ensembles.resize(3, self.ensembles[0].clone());
    }

    fn ensemble(&mut self, path: &str) -> (&mut Ensemble, String) {
        let is_local =
            ["/admin/local-policies", "/admin/topic-policies/local"].iter().any(|tree| path.starts_with(tree));
        let is_configuration = path.starts_with("/admin/") && !is_local;
        let index = if path.starts_with("/ledgers") { 2 } else { usize::from(is_configuration) };
        let count = self.ensembles.len();
        (&mut self.ensembles[index.min(count - 1)], format!("{}{path}", self.chroot))
    }

    pub fn put(&mut self, path: &str, data: impl AsRef<[u8]>) {
        let (clock, (ensemble, path)) = (self.clock(), self.ensemble(path));
        ensemble.put(clock, &path, data.as_ref());
        self.tick();
    }

    pub fn delete(&mut self, path: &str) {
        let (clock, (ensemble, path)) = (self.clock(), self.ensemble(path));
        ensemble.delete(clock, &path);
        self.tick();
    }

    pub fn create_ledger(&mut self, tags: Vec<(&'static str, Vec<u8>)>) -> i64 {
        let id = self.next_ledger;
        self.next_ledger += 1;
        let id_node = format!("/ledgers/idgen/ID-{id:010}");
        self.put(&id_node, b"");
        // The id's node can be deleted before the ledger's is created, or after.
        if self.random.bool() {
            self.delete(&id_node);
        }
        let mut bookies: Vec<_> = (0..self.bookies.len()).collect();
        self.random.shuffle(&mut bookies);
        bookies.truncate(self.quorums[0]);
        self.now.ledgers.insert(id, Ledger { tags, bookies, entries: 0, is_closed: false, length: 0 }.into());
        self.store_ledger(id);
        self.delete(&id_node);
        id
    }

    fn store_ledger(&mut self, id: i64) {
        let (ledger, [_, write_quorum, ack_quorum]) = (&self.now.ledgers[&id], self.quorums.map(|size| size as i64));
        let names = ledger.bookies.iter().map(|index| &self.bookies[*index].name);
        let segment = names.fold(Message::default(), |segment, name| segment.bytes(1, name)).number(2, 0);
        let (last_entry, state) = if ledger.is_closed { (ledger.entries - 1, 3) } else { (-1, 1) };
        let node = Message::default().number(1, write_quorum).number(4, last_entry).number(5, state);
        let node = node.bytes(6, segment).number(7, 3).number(9, ack_quorum);
        let tag = |node: Message, (key, value): &(&str, Vec<u8>)| {
            node.bytes(11, Message::default().bytes(1, key).bytes(2, value))
        };
        let node = ledger.tags.iter().fold(node, tag).0;
        self.put(
            &ledger_path(id),
            [b"BookieMetadataFormatVersion\t3\n".to_vec(), varint(node.len() as u64), node].concat(),
        );
    }

    /// Gives the entry's position. The caller ends the moment, once it has noted what the entry changes.
    pub fn write(&mut self, id: i64, payload: &[u8]) -> Position {
        let (moment, [size, write_quorum, ack_quorum]) = (self.moments.len(), self.quorums);
        let ledger = Rc::make_mut(self.now.ledgers.get_mut(&id).unwrap());
        let entry = ledger.entries;
        (ledger.entries, ledger.length) = (entry + 1, ledger.length + payload.len() as i64);
        let mut write_set: Vec<_> =
            (0..write_quorum).map(|next| ledger.bookies[(entry as usize + next) % size]).collect();
        self.random.shuffle(&mut write_set);
        for index in &write_set[..self.random.usize(ack_quorum..=write_quorum)] {
            self.bookies[*index].add(moment, id, record([id, entry, entry - 1, ledger.length], payload));
        }
        (id, entry)
    }

    pub fn close_ledger(&mut self, id: i64) {
        Rc::make_mut(self.now.ledgers.get_mut(&id).unwrap()).is_closed = true;
        self.store_ledger(id);
    }

    pub fn delete_ledger(&mut self, id: i64) {
        self.now.ledgers.remove(&id);
        self.delete(&ledger_path(id));
    }

    /// Flushes a bookie, and with `collects` drops its entries of deleted ledgers.
    pub fn checkpoint(&mut self, bookie: usize, collects: bool) {
        let (moment, ledgers) = (self.moments.len(), &self.now.ledgers);
        self.bookies[bookie].checkpoint(moment);
        self.bookies[bookie].collect(moment, |ledger| collects && !ledgers.contains_key(&ledger));
        self.tick();
    }

    pub fn elect(&mut self, ensemble: usize) {
        let clock = self.clock();
        self.ensembles[ensemble].elect(clock);
        self.tick();
    }

    pub fn snapshot(&mut self, ensemble: usize) {
        let clock = self.clock();
        self.ensembles[ensemble].snapshot(clock);
        self.tick();
    }
}

pub fn ledger_path(id: i64) -> String {
    format!("/ledgers/00/0000/L{id:04}")
}
