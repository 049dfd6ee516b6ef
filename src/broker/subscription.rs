//! A cursor on one partition that lasts as long as its connection, and the entries that it is sent.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::commands::command::Body;
use super::commands::{Close, EntryId, Flow, Subscribe};
use super::connection::Connection;
use super::{Cluster, Error};
use crate::limits;
use crate::pulsar::names::LogName;
use crate::pulsar::{Position, entry};

const CONSUMER: u64 = 1;
const EXCLUSIVE: i32 = 0;
const EARLIEST: i32 = 1;
const PERMITS: u32 = 10_000;

pub(super) struct Subscription<'c> {
    pub connection: Connection<'c>,
    pub cursor: String,
    permits: i64,
    /// An entry that was received, and put back.
    pub pending: Option<Delivery>,
}

pub(super) struct Delivery {
    pub position: Position,
    pub schema_version: Option<i64>,
    pub bytes: Vec<u8>,
}

impl<'c> Subscription<'c> {
    /// Reads as a broker does: the compacted ledger, and then what follows its horizon.
    pub fn compacted(cluster: &'c Cluster, name: &LogName) -> Result<Self, Error> {
        Self::open(cluster, name, Position::START, true)
    }

    /// Reads the data ledgers alone. Some releases deliver the entry at `start` too.
    pub fn after(cluster: &'c Cluster, name: &LogName, start: Position) -> Result<Self, Error> {
        Self::open(cluster, name, start, false)
    }

    fn open(cluster: &'c Cluster, name: &LogName, start: Position, read_compacted: bool) -> Result<Self, Error> {
        let attempt = || Self::open_once(cluster, name, start, read_compacted);
        attempt().or_else(|error| {
            let role = error.required_prefix().ok_or_else(|| error.clone())?;
            cluster.credentials.role.get_or_init(|| role.to_owned());
            attempt()
        })
    }

    fn open_once(cluster: &'c Cluster, name: &LogName, start: Position, read_compacted: bool) -> Result<Self, Error> {
        let mut connection = cluster.connect_to_owner(name)?;
        let number = RandomState::new().hash_one(std::process::id());
        let cursor = cluster.credentials.subscription_name(&format!("ledgerlift-reader-{number:016x}"));
        connection.request(&format!("read {name}"), |request| {
            Body::Subscribe(Subscribe {
                topic: name.to_string(),
                subscription: cursor.clone(),
                kind: EXCLUSIVE,
                consumer: CONSUMER,
                request,
                consumer_name: cursor.clone(),
                durable: false,
                start: EntryId { ledger: start.ledger, entry: start.entry },
                read_compacted,
                initial_position: EARLIEST,
                may_create: false,
            })
        })?;
        Ok(Subscription { connection, cursor, permits: 0, pending: None })
    }

    /// The next entry, or `None` if none comes within `wait`.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Delivery>, Error> {
        if let Some(pending) = self.pending.take() {
            return Ok(Some(pending));
        }
        while self.permits <= i64::from(PERMITS / 2) {
            self.connection.send(Body::Flow(Flow { consumer: CONSUMER, permits: PERMITS }), &[]);
            self.permits += i64::from(PERMITS);
        }
        let deadline = Instant::now() + wait;
        while let Some((body, bytes)) = self.connection.receive(deadline)? {
            let Body::Delivery(delivery) = body else { continue };
            // An entry that does not parse is kept, for the fold to report with its position.
            let metadata = entry::Entry::parse(&bytes).map(|entry| entry.metadata).unwrap_or_default();
            self.permits -= metadata.batch_size.unwrap_or(1).min(limits::BATCH_MESSAGES as u64) as i64;
            let position = Position { ledger: delivery.id.ledger, entry: delivery.id.entry };
            return Ok(Some(Delivery { position, schema_version: metadata.schema_version, bytes }));
        }
        Ok(None)
    }

    /// The broker's answer also shows that any silence before it was the broker's, and not the network's.
    pub fn close(mut self) -> Result<(), Error> {
        let close = |request| Body::CloseConsumer(Close { id: CONSUMER, request });
        self.connection.request("close a reader", close).map(drop)
    }
}
