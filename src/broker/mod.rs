//! A small blocking client for a Pulsar cluster: the admin API, and as much of the binary protocol as it takes to
//! read and write `__change_events`.
//!
//! Every operation of a [`Cluster`] is safe to repeat, and is repeated for a bounded time while it fails in a way
//! that may pass. Each reader and producer has a connection of its own, so nothing is multiplexed.

mod access;
mod address;
mod admin;
mod batching;
mod client_conf;
mod connection;
mod error;
mod extent;
pub mod frame;
mod hosts;
mod http;
mod issuer;
mod layout_reads;
mod layout_writes;
mod log_records;
mod login;
mod lookup;
pub mod policy_api;
pub mod policy_routes;
mod producer;
mod rate;
mod reader;
mod retry;
mod schemas;
mod settings;
mod shortfall;
mod storage;
mod subscription;
#[cfg(test)]
mod tests;
mod tls;
mod token;
mod topology;
mod upkeep;
mod version;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rayon::prelude::*;

pub use access::{Access, read_text};
pub use admin::Served;
pub use error::{Error, StorageFault};
pub use producer::{Outgoing, Pace};
pub use rate::RateLimit;
pub use reader::{DeliveredLog, DeliveredPartition};
pub use retry::RetryPolicy;
pub use settings::Setting;
pub use shortfall::{LedgerRole, Shortfall, ShortfallCause};
pub use tls::tls_config;
pub use topology::if_told;
pub use upkeep::CompactionStatus;

use access::Credentials;
use address::Address;
use hosts::Hosts;

mod commands {
    include!(concat!(env!("OUT_DIR"), "/pulsar.commands.rs"));
}

/// How many namespaces, or topics, are worked on at once.
const WORKERS: usize = 8;
/// For the first question to a cluster. A mistyped URL should not take minutes to report.
const CONNECT_BUDGET: Duration = Duration::from_secs(3);

/// One cluster, and the means to reach it. Clones share their HTTP connections.
#[derive(Clone)]
pub struct Cluster {
    admin: Hosts,
    /// Where binary lookups start, if the user said. Otherwise the admin API is asked each time.
    service: Option<Hosts>,
    listener_name: Option<String>,
    /// Whether a binary address that the admin API gave has ever answered.
    has_reached_a_broker: Arc<AtomicBool>,
    credentials: Arc<Credentials>,
    agent: ureq::Agent,
    retry_policy: RetryPolicy,
    /// For the calls of the admin API.
    rate_limit: Option<Arc<RateLimit>>,
    /// For work that waits on the network, and so is not sized by the processors.
    workers: Arc<rayon::ThreadPool>,
    version: String,
}

impl Cluster {
    /// Reads the credentials and asks the cluster for its release.
    pub fn connect(admin_url: &str, access: &Access) -> Result<Self, Error> {
        let cluster = Self::prepare(admin_url, access)?;
        Ok(Cluster { version: cluster.retrying_for(CONNECT_BUDGET).fetch_version()?, ..cluster })
    }

    fn prepare(admin_url: &str, access: &Access) -> Result<Self, Error> {
        let admin = Hosts::admin(admin_url)?;
        let access = access.completed(&admin)?;
        let service = access.broker_url.as_deref().map(Hosts::broker).transpose()?;
        let secure = admin.first().secure || service.as_ref().is_some_and(|service| service.first().secure);
        let credentials = Credentials::load(&access, secure)?;
        if let Some(service) = service.as_ref().filter(|_| credentials.token.is_some()) {
            service.first().no_weaker_than(admin.first())?;
        }
        let agent = http::agent(&credentials);
        let retry_policy = RetryPolicy::new(&access);
        let workers = rayon::ThreadPoolBuilder::new().num_threads(WORKERS).build();
        let workers = workers.map_err(|error| Error::Unsettled(format!("cannot start threads: {error}")))?.into();
        Ok(Cluster {
            admin,
            service,
            listener_name: access.listener_name.clone(),
            has_reached_a_broker: Arc::default(),
            credentials: Arc::new(credentials),
            agent,
            retry_policy,
            rate_limit: access.admin_rate.map(|rate| RateLimit::new(rate).into()),
            workers,
            version: String::new(),
        })
    }

    /// The admin URL with all its hosts, without a final slash.
    pub fn url(&self) -> String {
        self.admin.to_string()
    }

    /// The admin URL of the host that answered last.
    pub fn answering_url(&self) -> String {
        self.admin.answering().to_string()
    }

    /// As the broker gives it, such as `2.8.1` or `3.0.7.2-vendor`.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn retry_policy(&self) -> &RetryPolicy {
        &self.retry_policy
    }

    /// Does `work` for several items at a time, and gives the results in order. A failure stops the rest.
    pub fn for_each<'a, T: Sync, R: Send, E: Send>(
        &self,
        items: &'a [T],
        work: impl Fn(&'a T) -> Result<R, E> + Sync + Send,
    ) -> Result<Vec<R>, E> {
        self.workers.install(|| items.par_iter().with_max_len(1).map(work).collect())
    }

    /// The same cluster, for cleaning up after an interrupt.
    pub fn uninterruptible(&self) -> Self {
        Cluster { retry_policy: RetryPolicy { interrupt: None, ..self.retry_policy.clone() }, ..self.clone() }
    }

    fn retrying_for(&self, budget: Duration) -> Self {
        Cluster { retry_policy: RetryPolicy { budget, ..self.retry_policy.clone() }, ..self.clone() }
    }
}
