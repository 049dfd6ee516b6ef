//! Reading a namespace's `__change_events` as a broker does, and checking the result against the broker's own books.
//!
//! The protocol's "last message id" is no guide to where a read ends: depending on the release it is absent, an error,
//! or an entry that compaction removed. So each ledger's entries are counted, and a read goes on after one that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::admin::log_path;
use super::extent::{Extent, Stretch};
use super::http::Request;
use super::retry::TICK;
use super::schemas::StoredSchemas;
use super::subscription::Subscription;
use super::{Cluster, Error, LedgerRole, Shortfall, ShortfallCause, StorageFault};
use crate::policy::release::Release;
use crate::pulsar::names::LogName;
use crate::pulsar::{Position, entry};

/// After this much silence, a release that hides entries is asked whether it thinks that it has sent them all.
const HIDING_CHECK: Duration = Duration::from_secs(5);
/// A bookie that is down can silence any number of ledgers, and each takes a whole timeout to try.
const MOST_SILENT_LEDGERS: usize = 3;

/// What a compacted read of one namespace delivered.
#[derive(Debug, Default)]
pub struct DeliveredLog {
    /// By version: those that the entries name, and the most recent ones.
    pub schemas: BTreeMap<i64, String>,
    /// The schema ledgers that the broker could not read.
    pub schema_faults: Vec<StorageFault>,
    /// Those that exist. Empty if the namespace has no `__change_events`.
    pub partitions: Vec<DeliveredPartition>,
    /// How many partitions keys are spread over.
    pub width: usize,
    /// Topics of the log that its partition metadata leaves out. Brokers ignore them, and they were not read.
    pub strays: Vec<LogName>,
}

#[derive(Debug, Clone)]
pub struct DeliveredPartition {
    pub name: LogName,
    /// The entries in order, each framed by [`entry::wrap_compacted`].
    pub entries: Vec<u8>,
    pub last: Option<Position>,
    pub extent: Extent,
    pub shortfalls: Vec<Shortfall>,
    /// Its broker's `maxMessageSize`, if that was told.
    pub largest_message: Option<usize>,
}

impl DeliveredLog {
    pub fn shortfalls(&self) -> impl Iterator<Item = &Shortfall> {
        self.partitions.iter().flat_map(|partition| &partition.shortfalls)
    }
}

impl Cluster {
    /// Leaves no cursor and registers no schema, and works while the broker's own policy cache is broken.
    pub fn read_log(&self, namespace: &str) -> Result<DeliveredLog, Error> {
        let existing = self.existing_logs(namespace)?;
        Ok(DeliveredLog {
            width: existing.width,
            strays: existing.strays,
            ..self.read_partitions(&existing.partitions)?
        })
    }

    /// Reads just these, whether or not brokers do.
    pub fn read_partitions(&self, names: &[LogName]) -> Result<DeliveredLog, Error> {
        let (mut partitions, mut schemas) = (Vec::new(), StoredSchemas::default());
        for name in names {
            let mut partition = self.retry_policy.retry(|| self.read_partition(name, &mut schemas))?;
            // Damage is believed only when it repeats: a compaction or a slow bookie can look the same once.
            if !partition.shortfalls.is_empty() || !schemas.faults.is_empty() {
                self.retry_policy.sleep(TICK)?;
                partition = self.retry_policy.retry(|| self.read_partition(name, &mut schemas))?;
            }
            partitions.push(partition);
        }
        let (width, strays) = (names.len(), Vec::new());
        Ok(DeliveredLog { schemas: schemas.texts, schema_faults: schemas.faults, partitions, width, strays })
    }

    fn read_partition(&self, name: &LogName, schemas: &mut StoredSchemas) -> Result<DeliveredPartition, Error> {
        let mut subscription = Subscription::compacted(self, name)?;
        schemas.fetch_latest(&mut subscription.connection, name)?;
        let mut extent = self.examined_extent_once(name)?;
        // The one schema is sound. With more of them, only reading the compacted ledger shows which is lost.
        if schemas.latest == Some(0) {
            extent.blame_compacted_ledger();
        }
        if !extent.cursors.contains_key(&subscription.cursor) {
            return Err(Error::Unsettled(format!(
                "the admin API does not see the reader opened on {name}; check that the admin URL and the broker URL \
                 lead to the same cluster"
            )));
        }
        let compacting = || Error::Unsettled(format!("{name} keeps being compacted while it is read; try again"));
        if !extent.settled {
            return Err(compacting());
        }

        let partition = DeliveredPartition {
            name: name.clone(),
            entries: Vec::new(),
            last: None,
            extent,
            shortfalls: Vec::new(),
            largest_message: subscription.connection.largest_message,
        };
        let mut pass = Pass { cluster: self, subscription: Some(subscription), partition, versions: BTreeSet::new() };
        pass.read_all()?;
        let Pass { subscription, partition, versions, .. } = pass;
        subscription.map(Subscription::close).transpose()?;
        schemas.fetch_earlier(self, name, &partition.extent, versions)?;
        let is_short = !partition.shortfalls.is_empty();
        if is_short && !self.examined_extent_once(name)?.same_start_as(&partition.extent) {
            return Err(compacting());
        }
        Ok(partition)
    }

    fn hides_entries(&self) -> bool {
        Release::from_version(&self.version).is_some_and(Release::loses_policies)
    }

    /// Asks the admin API for the entry at which a reader fell silent, since a reader is never told of a failed read.
    fn cause_of_silence(&self, name: &LogName, next: Position) -> Result<ShortfallCause, Error> {
        let waited = self.retry_policy.timeout;
        let path = format!("{}/ledger/{}/entry/{}", log_path(name), next.ledger, next.entry);
        match self.call_once(&Request::get(format!("read {next} of {name}"), path)) {
            Ok(_) => Ok(ShortfallCause::TimedOut(waited)),
            Err(Error::Status { status: 500, reason, .. }) => {
                Ok(ShortfallCause::Unreadable { waited, reason: Some(reason) })
            }
            Err(Error::Interrupted) => Err(Error::Interrupted),
            // 3.0.7 never answers for an entry that it cannot read.
            Err(_) => Ok(ShortfallCause::Unreadable { waited, reason: None }),
        }
    }
}

/// One read of a partition, from its start to its end.
struct Pass<'c> {
    cluster: &'c Cluster,
    /// `None` after a ledger has failed, since a broker's cursor does not get past it.
    subscription: Option<Subscription<'c>>,
    partition: DeliveredPartition,
    /// The schema versions that the entries name.
    versions: BTreeSet<i64>,
}

/// Why no more entries of a stretch are taken.
#[derive(PartialEq, Eq)]
enum Ending {
    /// Its last entry came, or the broker has gone past it.
    Passed,
    Silence,
}

impl Pass<'_> {
    fn read_all(&mut self) -> Result<(), Error> {
        let mut start = self.partition.extent.horizon;
        if let Some(compacted) = self.partition.extent.compacted_stretch() {
            self.read(compacted)?;
            // Data ledgers that were not trimmed yet hold some of what a failed compacted ledger stood for.
            if self.subscription.is_none() {
                start = self.partition.last.unwrap_or(Position::START).min(start);
            }
        }
        self.partition.extent.stretches_after(start).into_iter().try_for_each(|stretch| self.read(stretch))
    }

    fn read(&mut self, stretch: Stretch) -> Result<(), Error> {
        let (cluster, name) = (self.cluster, self.partition.name.clone());
        let silent =
            self.partition.shortfalls.iter().filter(|short| matches!(short.cause, ShortfallCause::Unreadable { .. }));
        let unreadable = ShortfallCause::Unreadable { waited: cluster.retry_policy.timeout, reason: None };
        let (delivered, cause) = if stretch.is_lost {
            (0, ShortfallCause::Lost)
        } else if silent.count() >= MOST_SILENT_LEDGERS {
            (0, unreadable)
        } else {
            let (delivered, ending) = self.receive(stretch)?;
            let is_compacted = stretch.role == LedgerRole::Compacted;
            // Without a count, the one sign of a failed compacted ledger is that none of its entries came.
            let expected = stretch.entries.unwrap_or(is_compacted.into());
            let cause = match ending {
                Ending::Passed if delivered >= expected => return Ok(()),
                _ if is_compacted && delivered == 0 && self.partition.extent.blame_compacted_ledger() => {
                    ShortfallCause::Lost
                }
                Ending::Passed if is_compacted && cluster.hides_entries() => ShortfallCause::Hidden,
                Ending::Passed => ShortfallCause::Skipped,
                Ending::Silence if is_compacted && stretch.entries.is_none() && delivered > 0 => return Ok(()),
                Ending::Silence if is_compacted => unreadable,
                Ending::Silence => {
                    let last = self.partition.last.unwrap_or(Position::START).max(stretch.after);
                    cluster.cause_of_silence(&name, Position { entry: last.entry.saturating_add(1), ..last })?
                }
            };
            (delivered, cause)
        };
        if !matches!(cause, ShortfallCause::Skipped | ShortfallCause::Hidden) {
            self.subscription.take().map(Subscription::close).transpose()?;
        }
        let Stretch { role, ledger, through, entries: held, .. } = stretch;
        self.partition.shortfalls.push(Shortfall { log: name, role, ledger, through, delivered, held, cause });
        Ok(())
    }

    /// Takes the stretch's entries, and says how many came.
    fn receive(&mut self, stretch: Stretch) -> Result<(i64, Ending), Error> {
        let (cluster, partition) = (self.cluster, &mut self.partition);
        let subscription = match &mut self.subscription {
            Some(open) => open,
            closed => closed.insert(Subscription::after(cluster, &partition.name, stretch.after)?),
        };
        let timeout = cluster.retry_policy.timeout;
        let wait = if cluster.hides_entries() { HIDING_CHECK.min(timeout) } else { timeout };
        let (mut count, mut heard) = (0, Instant::now());
        while Some(count) != stretch.entries && partition.last < Some(stretch.through) {
            let Some(delivery) = subscription.next(wait)? else {
                if cluster.hides_entries() {
                    let next = cluster.extent_once(&partition.name)?.cursors.remove(&subscription.cursor).flatten();
                    if next > Some(partition.extent.end) {
                        break;
                    }
                }
                if heard.elapsed() >= timeout {
                    return Ok((count, Ending::Silence));
                }
                continue;
            };
            if delivery.position > stretch.through {
                subscription.pending = Some(delivery);
                break;
            }
            heard = Instant::now();
            if delivery.position > stretch.after && Some(delivery.position) > partition.last {
                count += 1;
                partition.last = Some(delivery.position);
                self.versions.extend(delivery.schema_version);
                entry::wrap_compacted(delivery.position, &delivery.bytes, &mut partition.entries);
            }
        }
        Ok((count, Ending::Passed))
    }
}
