//! What the admin API tells about a cluster's surroundings: its brokers, its bookies, and the clusters that it knows.

use std::time::Duration;

use super::address::segment;
use super::hosts::Hosts;
use super::http::Request;
use super::{Address, Cluster, Error, RetryPolicy};

/// Brokers behind a proxy or a firewall never answer, and must not hold a run up.
const BROKER_TIMEOUT: Duration = Duration::from_secs(5);

/// `None` where the role may not ask, or the release has no such route.
pub fn if_told<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_denial() || error.has_status(404) || error.has_status(405) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Cluster {
    /// Each running broker's `host:port`. `name` is this cluster's. Needs a super-user.
    pub fn brokers(&self, name: &str) -> Result<Vec<String>, Error> {
        self.call(&Request::get("list its brokers", format!("brokers/{}", segment(name))))?.json()
    }

    /// Asks one of [`Cluster::brokers`] for its release. That list has the plain port of a broker that has one, so a run
    /// under TLS goes to `tls_port`.
    pub fn version_of(&self, broker: &str, tls_port: Option<u16>) -> Result<String, Error> {
        let listed = Address::admin(&format!("http://{broker}"))?;
        let url = match self.admin.first().secure {
            true => format!("https://{}:{}", listed.host, tls_port.unwrap_or(listed.port)),
            false => listed.origin(),
        };
        let timeout = self.retry_policy.timeout.min(BROKER_TIMEOUT);
        let retry_policy = RetryPolicy { timeout, budget: Duration::ZERO, ..self.retry_policy.clone() };
        Cluster { admin: Hosts::admin(&url)?, retry_policy, ..self.clone() }.fetch_version()
    }
}
