//! Publishing to one partition: pipelined, and resumed from the first missing receipt.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime};

use super::batching::Batching;
use super::commands::command::Body;
use super::commands::schema::Property;
use super::commands::{Close, Produce, ProducerReady, Schema, Send};
use super::connection::Connection;
use super::{Cluster, Error};
use crate::pulsar::names::LogName;
use crate::pulsar::proto::message::Metadata;
use crate::pulsar::{Position, entry};

const PRODUCER: u64 = 1;
const AVRO: i32 = 4;
/// As many as a broker takes from one connection before it stops reading.
const IN_FLIGHT: usize = 1_000;
const SCHEMA_PROPERTIES: [(&str, &str); 2] = [("__alwaysAllowNull", "true"), ("__jsr310ConversionEnabled", "false")];

#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a> {
    pub key: &'a str,
    pub payload: &'a [u8],
    /// The one cluster that the message may reach. `None` lets it replicate.
    pub confined_to: Option<&'a str>,
}

/// Lets the caller slow a producer down, and watch it.
pub trait Pace {
    /// Waits until some of `wanted` messages may go, and says how many: at least one.
    fn admit(&self, wanted: usize) -> Result<usize, Error>;
    /// That many more messages are stored.
    fn stored(&self, count: usize);
}

impl Cluster {
    /// Opens and closes a producer. That proves the right to publish, and stores `schema` if it is new.
    pub fn register_schema(&self, log: &LogName, schema: &str) -> Result<(), Error> {
        self.retry_policy.retry(|| Producer::open(self, log, schema)?.close())
    }

    /// Publishes in order, and gives the last message's position. After a broken connection a message can be stored
    /// twice, so each must be safe to repeat.
    pub fn publish(
        &self,
        log: &LogName,
        schema: &str,
        messages: &[Outgoing<'_>],
        pace: &dyn Pace,
    ) -> Result<Option<Position>, Error> {
        let mut receipts = Receipts { count: 0, last: None };
        while receipts.count < messages.len() {
            // Progress starts the budget afresh: only a failure that lasts ends the run.
            self.retry_policy.retry(|| {
                let before = receipts.count;
                let sent = Producer::open(self, log, schema).and_then(|mut producer| {
                    producer.send_rest(messages, &mut receipts, pace)?;
                    producer.close()
                });
                sent.or_else(|error| if error.may_pass() && receipts.count > before { Ok(()) } else { Err(error) })
            })?;
        }
        Ok(receipts.last)
    }
}

struct Receipts {
    count: usize,
    last: Option<Position>,
}

struct Producer<'c> {
    cluster: &'c Cluster,
    connection: Connection<'c>,
    action: String,
    ready: ProducerReady,
}

impl<'c> Producer<'c> {
    fn open(cluster: &'c Cluster, log: &LogName, schema: &str) -> Result<Self, Error> {
        let mut connection = cluster.connect_to_owner(log)?;
        let properties = SCHEMA_PROPERTIES.map(|(key, value)| Property { key: key.into(), value: value.into() });
        let schema = Schema { name: String::new(), text: schema.into(), kind: AVRO, properties: properties.into() };
        let action = format!("publish to {log}");
        let produce = |request| Body::Produce(Produce { topic: log.to_string(), producer: PRODUCER, request, schema });
        match connection.request(&action, produce)? {
            Body::ProducerReady(ready) => Ok(Producer { cluster, connection, action, ready }),
            _ => Err(connection.unexpected("the wrong reply to a new producer")),
        }
    }

    /// An entry's sequence number is the index of its first message.
    fn send_rest(&mut self, messages: &[Outgoing<'_>], receipts: &mut Receipts, pace: &dyn Pace) -> Result<(), Error> {
        self.check_sizes(messages)?;
        let batching = Batching::new(&self.cluster.version, messages.len(), self.connection.largest_message);
        let (mut sent, mut refill_at, mut unconfirmed) = (receipts.count, receipts.count, VecDeque::new());
        loop {
            if sent < messages.len() && receipts.count >= refill_at {
                let room = (receipts.count + IN_FLIGHT).min(messages.len()) - sent;
                let admitted = pace.admit(room)?.clamp(1, room);
                for members in batching.entries(&messages[sent..sent + admitted]) {
                    self.send(sent as u64, members);
                    unconfirmed.push_back(members.len());
                    sent += members.len();
                }
                self.connection.flush()?;
                refill_at = receipts.count + (sent - receipts.count).div_ceil(2);
            }
            let Some(count) = unconfirmed.pop_front() else { return Ok(()) };
            receipts.last = Some(self.receipt(receipts.count as u64)?);
            receipts.count += count;
            pace.stored(count);
        }
    }

    /// A broker stores a message that is a little past its limit, and its own reader then discards it.
    fn check_sizes(&self, messages: &[Outgoing<'_>]) -> Result<(), Error> {
        let limit = self.connection.largest_message.unwrap_or(usize::MAX);
        match messages.iter().find(|message| message.payload.len() > limit) {
            Some(large) => Err(Error::TooLarge { key: large.key.into(), bytes: large.payload.len(), limit }),
            None => Ok(()),
        }
    }

    /// Sends one entry. Its members are confined alike.
    fn send(&mut self, sequence: u64, members: &[Outgoing<'_>]) {
        let mut batch = Vec::new();
        let (key, payload, batch_size) = match members {
            [only] => (Some(only.key.into()), only.payload, None),
            _ => {
                members.iter().for_each(|member| entry::put_member(member.key, member.payload, &mut batch));
                (None, &batch[..], Some(members.len() as i32))
            }
        };
        let metadata = Metadata {
            producer_name: self.ready.name.clone(),
            sequence_id: sequence,
            publish_time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64),
            key,
            replicate_to: members.first().and_then(|first| first.confined_to).map(str::to_owned).into_iter().collect(),
            uncompressed_size: Some(payload.len() as u32),
            batch_size,
            schema_version: self.ready.schema_version.clone(),
            ..Metadata::default()
        };
        let mut encoded = Vec::new();
        entry::encode(&metadata, payload, &mut encoded);
        self.connection.send(Body::Send(Send { producer: PRODUCER, sequence, batch_size }), &encoded);
    }

    fn receipt(&mut self, sequence: u64) -> Result<Position, Error> {
        let deadline = Instant::now() + self.cluster.retry_policy.timeout;
        loop {
            match self.connection.receive(deadline)?.ok_or_else(|| self.connection.timed_out())?.0 {
                // A receipt without a position is for a message that the broker dropped.
                Body::Receipt(receipt) if receipt.sequence == sequence && receipt.id.entry >= 0 => {
                    return Ok(Position { ledger: receipt.id.ledger, entry: receipt.id.entry });
                }
                Body::Receipt(_) => return Err(self.connection.lost("a message was not stored")),
                Body::SendFailure(failure) => {
                    return Err(self.connection.refusal(&self.action, failure.code, &failure.text));
                }
                _ => {}
            }
        }
    }

    fn close(mut self) -> Result<(), Error> {
        self.connection.request(&self.action, |request| Body::CloseProducer(Close { id: PRODUCER, request })).map(drop)
    }
}
