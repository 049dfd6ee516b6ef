//! Reading a namespace's `__change_events` as a broker does, and checking the result against the broker's own books.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::commands::command::Body;
use super::commands::{Close, EntryId, Flow, GetSchema, Subscribe};
use super::connection::Connection;
use super::error::code;
use super::extent::Extent;
use super::{Cluster, Error};
use crate::pulsar::names::LogName;
use crate::pulsar::{Position, entry};

const CONSUMER: u64 = 1;
const EXCLUSIVE: i32 = 0;
const EARLIEST: i32 = 1;
const PERMITS: u32 = 10_000;
/// How long a broker that owes entries may stay silent before it is asked whether it is still there.
const IDLE: Duration = Duration::from_secs(5);

/// What a compacted read of one namespace delivered.
#[derive(Debug, Default)]
pub struct DeliveredLog {
    /// By version: those that the entries name, and the latest.
    pub schemas: BTreeMap<i64, String>,
    /// Those that exist. Empty if the namespace has no `__change_events`.
    pub partitions: Vec<DeliveredPartition>,
    /// How many partitions keys are spread over.
    pub width: usize,
}

#[derive(Debug)]
pub struct DeliveredPartition {
    pub name: LogName,
    /// The entries in order, each framed by [`entry::wrap_compacted`].
    pub entries: Vec<u8>,
    pub last: Option<Position>,
    /// The last position that its compacted ledger stands for.
    pub horizon: Position,
    pub shortfall: Option<Shortfall>,
}

/// Entries that the broker holds but did not deliver.
#[derive(Debug, Clone)]
pub struct Shortfall {
    pub description: String,
    /// None of them is later than this.
    pub through: Position,
    /// The compacted ledger, if they are all in it.
    pub ledger: Option<i64>,
}

/// The entries of one pass over a partition.
#[derive(Default)]
struct Delivered {
    entries: Vec<u8>,
    versions: BTreeSet<i64>,
    compacted: i64,
    tail: i64,
    last: Option<Position>,
}

impl Cluster {
    /// Leaves no cursor and registers no schema, and works while the broker's own policy cache is broken.
    pub fn read_log(&self, namespace: &str) -> Result<DeliveredLog, Error> {
        let (existing, width) = self.existing_logs(namespace)?;
        let mut log = DeliveredLog { width, ..DeliveredLog::default() };
        for name in existing {
            // A short read is believed only when it repeats: a slow bookie looks the same once.
            let mut was_short = false;
            let partition = self.retry_policy.retry(|| {
                let partition = self.read_partition(&name, &mut log.schemas)?;
                match &partition.shortfall {
                    Some(short) if !std::mem::replace(&mut was_short, true) => {
                        Err(Error::Unsettled(short.description.clone()))
                    }
                    _ => Ok(partition),
                }
            })?;
            log.partitions.push(partition);
        }
        Ok(log)
    }

    fn read_partition(&self, name: &LogName, schemas: &mut BTreeMap<i64, String>) -> Result<DeliveredPartition, Error> {
        let mut connection = self.connect_to_owner(name)?;
        let subscription = subscribe(&mut connection, name)?;
        let extent = self.extent_once(name)?;
        if !extent.cursors.contains(&subscription) {
            return Err(Error::Unsettled(format!(
                "the admin API does not see the reader opened on {name}; check that the admin URL and the broker URL \
                 lead to the same cluster"
            )));
        }
        let compacting = || Error::Unsettled(format!("{name} keeps being compacted while it is read; try again"));
        if !extent.settled {
            return Err(compacting());
        }

        let delivered = receive(&mut connection, &extent, IDLE.min(self.retry_policy.timeout))?;
        // Its answer also shows that silence was the broker's, and not the network's.
        schemas.extend(fetch_schema(&mut connection, name, None)?);
        for &version in &delivered.versions {
            if !schemas.contains_key(&version) {
                schemas.extend(fetch_schema(&mut connection, name, Some(version))?);
            }
        }
        let shortfall = delivered.shortfall(name, &extent);
        if shortfall.is_some() && !self.extent_once(name)?.same_start_as(&extent) {
            return Err(compacting());
        }
        connection.request("close a reader", |request| Body::CloseConsumer(Close { id: CONSUMER, request }))?;
        Ok(DeliveredPartition {
            name: name.clone(),
            entries: delivered.entries,
            last: delivered.last,
            horizon: extent.horizon,
            shortfall,
        })
    }
}

/// Opens a reader at the start, and gives the name of its cursor.
fn subscribe(connection: &mut Connection<'_>, name: &LogName) -> Result<String, Error> {
    let subscription = format!("ledgerlift-reader-{:016x}", RandomState::new().hash_one(std::process::id()));
    connection.request(&format!("read {name}"), |request| {
        Body::Subscribe(Subscribe {
            topic: name.to_string(),
            subscription: subscription.clone(),
            kind: EXCLUSIVE,
            consumer: CONSUMER,
            request,
            consumer_name: subscription.clone(),
            durable: false,
            start: EntryId { ledger: Position::START.ledger, entry: Position::START.entry },
            read_compacted: true,
            initial_position: EARLIEST,
            may_create: false,
        })
    })?;
    Ok(subscription)
}

/// Takes entries until all that `extent` promises are there, or no more come. The protocol's own "last message id" is
/// no guide: depending on the release it is absent, an error, or an entry that compaction removed.
fn receive(connection: &mut Connection<'_>, extent: &Extent, idle: Duration) -> Result<Delivered, Error> {
    let (mut delivered, mut permits, tail) = (Delivered::default(), 0, extent.tail_entries());
    while if tail > 0 { delivered.last < Some(extent.end) } else { delivered.compacted < extent.compacted_entries } {
        while permits <= i64::from(PERMITS / 2) {
            connection.send(Body::Flow(Flow { consumer: CONSUMER, permits: PERMITS }), &[]);
            permits += i64::from(PERMITS);
        }
        let Some((body, bytes)) = connection.receive(Instant::now() + idle)? else { break };
        let Body::Delivery(delivery) = body else { continue };
        let position = Position { ledger: delivery.id.ledger, entry: delivery.id.entry };
        if position > extent.end.max(extent.horizon) {
            break;
        }
        // An entry that does not parse is kept, for the fold to report with its position.
        let metadata = entry::Entry::parse(&bytes).map(|entry| entry.metadata).unwrap_or_default();
        permits -= metadata.batch_size.unwrap_or(1).min(crate::limits::BATCH_MESSAGES as u64) as i64;
        if Some(position) > delivered.last {
            *(if position <= extent.horizon { &mut delivered.compacted } else { &mut delivered.tail }) += 1;
            delivered.last = Some(position);
            delivered.versions.extend(metadata.schema_version);
            entry::wrap_compacted(position, &bytes, &mut delivered.entries);
        }
    }
    Ok(delivered)
}

impl Delivered {
    fn shortfall(&self, name: &LogName, extent: &Extent) -> Option<Shortfall> {
        let (got, held, part, through, ledger) = match extent.tail_entries() {
            tail if self.tail < tail => (self.tail, tail, "uncompacted", extent.end, None),
            _ => (self.compacted, extent.compacted_entries, "compacted", extent.horizon, extent.compacted_ledger),
        };
        let description = format!("the broker delivered {got} of the {held} {part} entries of {name}");
        (got < held).then_some(Shortfall { description, through, ledger })
    }
}

/// That version of the topic's schema, or the latest.
fn fetch_schema(
    connection: &mut Connection<'_>,
    name: &LogName,
    version: Option<i64>,
) -> Result<Option<(i64, String)>, Error> {
    let action = format!("read the schema of {name}");
    let encoded = version.map(|version| version.to_be_bytes().to_vec());
    let ask = |request| Body::GetSchema(GetSchema { request, topic: name.to_string(), version: encoded });
    let Body::SchemaReply(reply) = connection.request(&action, ask)? else {
        return Err(connection.unexpected("the wrong reply to a request for a schema"));
    };
    match reply.code {
        None => {}
        Some(code::NOT_FOUND) => return Ok(None),
        Some(code) => return Err(connection.refusal(&action, code, reply.text())),
    }
    let version = version.or(reply.version().try_into().ok().map(i64::from_be_bytes));
    Ok(version.zip(reply.schema.map(|schema| String::from_utf8_lossy(&schema.text).into_owned())))
}
