//! A made-up ZooKeeper ensemble, whose files can be written as they were at any earlier moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::wire::sized;

const CREATE: i32 = 1;
const DELETE: i32 = 2;
const SET_DATA: i32 = 5;
const CREATE_SESSION: i32 = -10;

#[derive(Clone, Default)]
struct Node {
    data: Vec<u8>,
    /// The zxids of its creation, of its last change and of the last change to its children.
    zxids: [i64; 3],
    created: i64,
    modified: i64,
    version: i32,
    children_created: i32,
}

/// The number of a moment, and its time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub moment: usize,
    pub time: i64,
}

#[derive(Clone)]
pub struct Ensemble {
    nodes: BTreeMap<String, Node>,
    zxid: i64,
    /// The log that the next transaction goes to, by its first zxid.
    current_log: Option<i64>,
    /// Each with its moment and its log.
    transactions: Vec<(usize, i64, Vec<u8>)>,
    /// Each with its moment and its zxid.
    snapshots: Vec<(usize, i64, Vec<u8>)>,
}

impl Ensemble {
    pub fn new() -> Self {
        let nodes = [(String::new(), Node::default())].into();
        let mut ensemble =
            Ensemble { nodes, zxid: 0, current_log: None, transactions: Vec::new(), snapshots: Vec::new() };
        ensemble.snapshot(Clock { moment: 0, time: 0 });
        ensemble
    }

    fn log(&mut self, clock: Clock, kind: i32, fields: &[&[u8]]) {
        self.zxid += 1;
        let header = [&[0; 12][..], &self.zxid.to_be_bytes(), &clock.time.to_be_bytes(), &kind.to_be_bytes()];
        let body = [&header[..], fields].concat().concat();
        let record = [&i64::from(adler2::adler32_slice(&body)).to_be_bytes()[..], &sized(&body), b"B"].concat();
        self.transactions.push((clock.moment, *self.current_log.get_or_insert(self.zxid), record));
    }

    pub fn has(&self, path: &str) -> bool {
        self.nodes.contains_key(path)
    }

    /// Sets the node, or creates it and any missing parents.
    pub fn put(&mut self, clock: Clock, path: &str, data: &[u8]) {
        let zxid = self.zxid + 1;
        if let Some(node) = self.nodes.get_mut(path) {
            (node.data, node.zxids[1], node.modified, node.version) = (data.into(), zxid, clock.time, node.version + 1);
            let version = node.version.to_be_bytes();
            return self.log(clock, SET_DATA, &[&sized(path), &sized(data), &version]);
        }
        let parent = path.rsplit_once('/').unwrap().0;
        if !self.has(parent) {
            self.put(clock, parent, b"");
        }
        let (zxid, parent) = (self.zxid + 1, self.nodes.get_mut(parent).unwrap());
        (parent.children_created, parent.zxids[2]) = (parent.children_created + 1, zxid);
        let children_created = parent.children_created.to_be_bytes();
        let node =
            Node { data: data.into(), zxids: [zxid; 3], created: clock.time, modified: clock.time, ..Node::default() };
        self.nodes.insert(path.to_owned(), node);
        // An empty access list, and not ephemeral.
        self.log(clock, CREATE, &[&sized(path), &sized(data), &[0; 5], &children_created]);
    }

    pub fn delete(&mut self, clock: Clock, path: &str) {
        if self.nodes.remove(path).is_some() {
            self.nodes.get_mut(path.rsplit_once('/').unwrap().0).unwrap().zxids[2] = self.zxid + 1;
            self.log(clock, DELETE, &[&sized(path)]);
        }
    }

    /// A new epoch, in a new log.
    pub fn elect(&mut self, clock: Clock) {
        (self.zxid, self.current_log) = (((self.zxid >> 32) + 1) << 32, None);
        self.log(clock, CREATE_SESSION, &[&[0; 4]]);
    }

    pub fn snapshot(&mut self, clock: Clock) {
        let mut bytes = [&b"ZKSN\0\0\0\x02"[..], &[0; 16]].concat();
        for (path, node) in &self.nodes {
            let [created, modified, children] = node.zxids;
            bytes.extend([sized(path), sized(&node.data)].concat());
            bytes.extend([-1, created, modified, node.created, node.modified].map(i64::to_be_bytes).concat());
            bytes.extend([node.version, node.children_created, 0].map(i32::to_be_bytes).concat());
            bytes.extend([0, children].map(i64::to_be_bytes).concat());
        }
        bytes.extend(sized("/"));
        bytes.extend([&i64::from(adler2::adler32_slice(&bytes)).to_be_bytes()[..], &sized("/")].concat());
        self.snapshots.push((clock.moment, self.zxid, bytes));
        self.current_log = None;
        if clock.moment > 0 {
            self.log(clock, CREATE_SESSION, &[&[0; 4]]);
        }
    }

    /// The newest snapshot and the logs that it needs, as after a purge.
    pub fn copy(&self, moment: usize, folder: &Path) {
        let home = folder.join("version-2");
        fs::create_dir_all(&home).unwrap();
        let (_, zxid, snapshot) = self.snapshots.iter().rfind(|(taken, ..)| *taken <= moment).unwrap();
        fs::write(home.join(format!("snapshot.{zxid:x}")), snapshot).unwrap();
        let written = &self.transactions[..self.transactions.partition_point(|(written, ..)| *written <= moment)];
        for log in written.chunk_by(|a, b| a.1 == b.1).filter(|log| log[0].1 > *zxid) {
            let mut bytes = [&b"ZKLG\0\0\0\x02"[..], &[0; 8]].concat();
            log.iter().for_each(|(.., record)| bytes.extend(record));
            bytes.extend([0; 128]);
            fs::write(home.join(format!("log.{:x}", log[0].1)), bytes).unwrap();
        }
    }
}
