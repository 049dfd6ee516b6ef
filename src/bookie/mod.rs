//! A small blocking client for bookies. All that it can ask is to read an entry, which needs no password and leaves an
//! open ledger open.

mod connection;
mod failure;
pub mod frame;
#[cfg(test)]
pub mod mock;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use self::connection::BookieConnection;
pub use self::connection::split_address;
pub use self::failure::BookieFailure;
use self::throttle::Throttle;
use crate::broker::{self, Access, RetryPolicy};

/// In place of an entry id, asks for the last entry that the bookie has of a ledger.
pub const LAST_ENTRY: i64 = -1;
/// Reads in flight on one connection. Pulsar's `maxPendingReadRequestsPerThread` is 2,500.
const LARGEST_WINDOW: usize = 256;
/// Under a rate, one read may be in flight for each so many bytes a second, so that the first answers are no burst.
const RATE_PER_READ: u64 = 32 << 10;
/// Connections that are kept for later reads. A cluster can have more bookies than a process has descriptors.
const IDLE_CONNECTIONS: usize = 64;
/// How many connections in a row may break without an answer.
const CONNECTION_ATTEMPTS: usize = 3;
/// A bookie that has failed is left alone for this long, plus ten times what its failure has cost.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// What a bookie says about one entry.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// The entry's header, digest and payload, unchecked.
    Found(Vec<u8>),
    NoEntry,
    NoLedger,
    /// It does not know, as after a disk error.
    Failed {
        status: i32,
    },
}

/// Gives the `host:port` that a bookie has registered under its id.
pub type AddressLookup = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

struct ConnectionSettings {
    retry_policy: RetryPolicy,
    tls: Option<Arc<rustls::ClientConfig>>,
    throttle: Option<Throttle>,
    largest_window: usize,
}

impl ConnectionSettings {
    fn sleep(&self, duration: Duration) -> Result<(), BookieFailure> {
        self.retry_policy.sleep(duration).map_err(|_| BookieFailure::Interrupted)
    }
}

#[derive(Default)]
struct ConnectionPool {
    /// Each with its bookie's id, the longest unused first.
    idle: VecDeque<(String, BookieConnection)>,
    /// Each bookie's last failure, and when to try it again.
    failed: BTreeMap<String, (BookieFailure, Instant)>,
    answered: BTreeSet<String>,
}

/// One cluster's bookies, by their ids. Each read that is under way has a connection of its own.
pub struct Bookies {
    settings: ConnectionSettings,
    given_addresses: BTreeMap<String, String>,
    look_up: AddressLookup,
    pool: Mutex<ConnectionPool>,
}

impl Bookies {
    /// `max_rate` is in bytes a second, for all bookies together.
    pub fn new(access: &Access, max_rate: Option<u64>, look_up: AddressLookup) -> Result<Self, broker::Error> {
        let window_for = |rate: u64| (rate / RATE_PER_READ).clamp(1, LARGEST_WINDOW as u64) as usize;
        let settings = ConnectionSettings {
            retry_policy: RetryPolicy::new(access),
            tls: access.bookie_tls.then(|| broker::tls_config(access)).transpose()?,
            throttle: max_rate.map(Throttle::new),
            largest_window: max_rate.map_or(LARGEST_WINDOW, window_for),
        };
        let given_addresses = access.bookie_addresses.iter().cloned().collect();
        Ok(Bookies { settings, given_addresses, look_up, pool: Mutex::default() })
    }

    /// Visits the bookie's answer for each of `entries`, in any order. After a failure, some have had none.
    pub fn read(
        &self,
        bookie: &str,
        ledger: i64,
        entries: Vec<i64>,
        visit: &mut dyn FnMut(i64, Answer),
    ) -> Result<(), BookieFailure> {
        if let Some((failure, _)) = self.pool().failed.get(bookie).filter(|(_, until)| Instant::now() < *until) {
            return Err(failure.clone());
        }
        let (mut unanswered, mut fruitless_attempts) = (VecDeque::from(entries), 0);
        loop {
            let (started, count) = (Instant::now(), unanswered.len());
            // After a break, the other idle connections to this bookie are likely to be dead too.
            let idle = if fruitless_attempts == 0 { self.take_idle(bookie) } else { None };
            let result = idle.map_or_else(|| self.connect(bookie), Ok).and_then(|mut connection| {
                connection.read(&self.settings, ledger, &mut unanswered, visit).map(|()| connection)
            });

            let mut pool = self.pool();
            if unanswered.len() < count {
                pool.answered.insert(bookie.to_owned());
                fruitless_attempts = 0;
            }
            fruitless_attempts += 1;
            let failure = match result {
                Ok(connection) => {
                    pool.keep(bookie, connection);
                    return Ok(());
                }
                Err(BookieFailure::KeepsClosing) if fruitless_attempts < CONNECTION_ATTEMPTS => continue,
                Err(BookieFailure::KeepsClosing) if !pool.answered.contains(bookie) && self.settings.tls.is_none() => {
                    BookieFailure::ClosesAtOnce
                }
                Err(failure) => failure,
            };
            let until = Instant::now() + REST_AFTER_FAILURE + 10 * started.elapsed();
            pool.failed.insert(bookie.to_owned(), (failure.clone(), until));
            return Err(failure);
        }
    }

    /// The last failure of each bookie that has had one.
    pub fn failures(&self) -> Vec<(String, BookieFailure)> {
        self.pool().failed.iter().map(|(bookie, (failure, _))| (bookie.clone(), failure.clone())).collect()
    }

    pub fn has_any_answered(&self) -> bool {
        !self.pool().answered.is_empty()
    }

    fn pool(&self) -> MutexGuard<'_, ConnectionPool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_idle(&self, bookie: &str) -> Option<BookieConnection> {
        let mut pool = self.pool();
        let index = pool.idle.iter().rposition(|(id, _)| id == bookie)?;
        pool.idle.remove(index).map(|(_, connection)| connection)
    }

    /// Unless the operator has chosen a bookie's id, that is its address (`BookieImpl.getBookieId`).
    fn connect(&self, bookie: &str) -> Result<BookieConnection, BookieFailure> {
        let address = self.given_addresses.get(bookie).cloned().or_else(|| (self.look_up)(bookie));
        BookieConnection::open(address.as_deref().unwrap_or(bookie), &self.settings)
    }
}

impl ConnectionPool {
    fn keep(&mut self, bookie: &str, connection: BookieConnection) {
        if self.idle.len() == IDLE_CONNECTIONS {
            self.idle.pop_front();
        }
        self.idle.push_back((bookie.to_owned(), connection));
    }
}
