//! Just enough of ZooKeeper's and Pulsar's protocols to damage a lab's cluster. It shares no code with the product.

use std::io::{Read, Write};
use std::net::TcpStream;

use prost::encoding::encode_varint;

use crate::lab::Lab;

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Both protocols put a frame's size before it.
pub struct Socket(TcpStream);

impl Socket {
    fn open(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        Socket(stream)
    }

    fn exchange(&mut self, frame: &[u8]) -> Vec<u8> {
        self.0.write_all(&sized(frame)).unwrap();
        let mut size = [0; 4];
        self.0.read_exact(&mut size).unwrap();
        let mut reply = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut reply).unwrap();
        reply
    }

    /// Sends one of Pulsar's commands, and expects a reply of that kind.
    #[track_caller]
    fn command(&mut self, kind: u64, fields: &[Vec<u8>], entry: &[u8], expected: u8) {
        let command = [number(1, kind), bytes(kind, fields.concat())].concat();
        let reply = self.exchange(&[&sized(&command), entry].concat());
        assert_eq!(reply[5], expected, "{}", String::from_utf8_lossy(&reply));
    }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    [field << 3, value].into_iter().for_each(|part| encode_varint(part, &mut out));
    out
}

fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    [field << 3 | 2, value.as_ref().len() as u64].into_iter().for_each(|part| encode_varint(part, &mut out));
    [&out, value.as_ref()].concat()
}

const ANY_VERSION: [u8; 4] = [0xff; 4];

impl Lab {
    /// One request in a session of its own. Gives the answer, unless it is an error.
    fn ask_zookeeper(&self, operation: u32, path: &str, rest: &[u8]) -> Option<Vec<u8>> {
        let mut socket = Socket::open(self.port + 2);
        socket.exchange(&[&[0; 12][..], &30_000u32.to_be_bytes(), &[0; 8], &sized(&[0; 16]), &[0]].concat());
        let reply = socket
            .exchange(&[&1u32.to_be_bytes()[..], &operation.to_be_bytes(), &sized(path.as_bytes()), rest].concat());
        (reply[12..16] == [0; 4]).then(|| reply[16..].to_vec())
    }

    /// Also creates the parents that are missing.
    pub fn create_node(&self, path: &str, data: &[u8]) {
        let open =
            [&1u32.to_be_bytes()[..], &31u32.to_be_bytes(), &sized(b"world"), &sized(b"anyone"), &[0; 4]].concat();
        for (end, _) in path.match_indices('/').skip(1) {
            self.ask_zookeeper(1, &path[..end], &[sized(&[]), open.clone()].concat());
        }
        self.ask_zookeeper(1, path, &[sized(data), open].concat()).unwrap();
    }

    pub fn delete_node(&self, path: &str) {
        self.ask_zookeeper(2, path, &ANY_VERSION).unwrap();
    }

    /// Replaces every `from` in a node by `to`. A protobuf stays sound if they are of one length.
    pub fn edit_node(&self, path: &str, from: &str, to: &str) {
        let answer = self.ask_zookeeper(4, path, &[0]).unwrap();
        let size = u32::from_be_bytes(answer[..4].try_into().unwrap()) as usize;
        let mut data = answer[4..4 + size].to_vec();
        let places: Vec<_> = memchr::memmem::find_iter(&data, from).collect();
        assert!(!places.is_empty(), "{path} has no {from}");
        places.into_iter().rev().for_each(|at| drop(data.splice(at..at + from.len(), to.bytes())));
        self.ask_zookeeper(5, path, &[&sized(&data)[..], &ANY_VERSION].concat()).unwrap();
    }

    fn connect_to(&self, topic: &str) -> Socket {
        // This has the broker take the topic on, as a lookup would.
        self.get(&format!("{}/stats", crate::admin::topic_path(topic)));
        let mut socket = Socket::open(self.port + 1);
        socket.command(2, &[bytes(1, "test"), number(4, 15)], &[], 3);
        socket
    }

    /// Publishes one message as a producer without a schema does.
    pub fn send(&self, topic: &str, key: Option<&str>, payload: &[u8]) {
        self.publish(topic, &key.map_or(Vec::new(), |key| bytes(6, key)), payload);
    }

    /// Publishes `count` copies of an event in one batch, under the first schema version.
    pub fn send_batch(&self, topic: &str, key: &str, event: &[u8], count: usize) {
        let member = [&sized(&[bytes(2, key), number(3, event.len() as u64)].concat()), event].concat();
        let fields = [number(9, (member.len() * count) as u64), number(11, count as u64), bytes(16, [0; 8])];
        self.publish(topic, &fields.concat(), &member.repeat(count));
    }

    fn publish(&self, topic: &str, more_metadata: &[u8], payload: &[u8]) {
        let mut socket = self.connect_to(topic);
        socket.command(5, &[bytes(1, topic), number(2, 1), number(3, 1)], &[], 17);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        let metadata = [&bytes(1, "test"), &number(2, 0), &number(3, now), more_metadata].concat();
        socket.command(6, &[number(1, 1), number(2, 0)], &[&sized(&metadata), payload].concat(), 7);
    }

    /// A consumer on a shared subscription, which keeps an exclusive one out until it is dropped.
    pub fn occupy(&self, topic: &str, subscription: &str) -> Socket {
        let mut socket = self.connect_to(topic);
        let fields =
            [bytes(1, topic), bytes(2, subscription), number(3, 1), number(4, 1), number(5, 1), bytes(6, "test")];
        socket.command(4, &fields, &[], 13);
        socket
    }
}
