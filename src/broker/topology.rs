//! What the admin API tells about a cluster's surroundings: its brokers, its bookies, and the clusters that it knows.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::address::segment;
use super::hosts::Hosts;
use super::http::Request;
use super::{Address, CONNECT_BUDGET, Cluster, Error, RetryPolicy};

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
    /// The names of all clusters that are registered here, this one among them.
    pub fn registered_clusters(&self) -> Result<Vec<String>, Error> {
        self.call(&Request::get("list its clusters", "clusters"))?.json()
    }

    /// The clusters that a tenant may use. Needs a super-user.
    pub fn tenant_clusters(&self, tenant: &str) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Tenant {
            #[serde(default, rename = "allowedClusters")]
            clusters: Vec<String>,
        }
        let request = Request::get(format!("show the tenant {tenant}"), format!("tenants/{}", segment(tenant)));
        Ok(self.call(&request)?.json::<Tenant>()?.clusters)
    }

    /// How many bookies are registered, whether or not they run. Needs a super-user, and 2.8.
    pub fn bookie_count(&self) -> Result<usize, Error> {
        Ok(self.bookie_ids()?.len())
    }

    /// Each running broker's `host:port`. `name` is this cluster's. Needs a super-user.
    pub fn brokers(&self, name: &str) -> Result<Vec<String>, Error> {
        self.call(&Request::get("list its brokers", format!("brokers/{}", segment(name))))?.json()
    }

    /// One of [`Cluster::brokers`], to be asked once. That list has the plain port of a broker that has one, so a run
    /// under TLS goes to `tls_port`.
    pub fn one_broker(&self, broker: &str, tls_port: Option<u16>) -> Result<Cluster, Error> {
        let listed = Address::admin(&format!("http://{broker}"))?;
        let url = match self.admin.first().secure {
            true => format!("https://{}:{}", listed.host, tls_port.unwrap_or(listed.port)),
            false => listed.origin(),
        };
        let timeout = self.retry_policy.timeout.min(BROKER_TIMEOUT);
        let retry_policy = RetryPolicy { timeout, budget: Duration::ZERO, ..self.retry_policy.clone() };
        let one = Cluster { admin: Hosts::admin(&url)?, retry_policy, ..self.clone() };
        Ok(Cluster { version: one.fetch_version()?, ..one })
    }

    /// Another cluster, at the address that is registered for it here, and with the same credentials. Needs a super-user.
    pub fn peer(&self, name: &str) -> Result<Cluster, Error> {
        let request = Request::get(format!("show the address of {name}"), format!("clusters/{}", segment(name)));
        let registered: Value = self.call(&request)?.json()?;
        let mut fields = ["serviceUrl", "serviceUrlTls"];
        if self.admin.first().secure {
            fields.reverse();
        }
        let url = fields.iter().filter_map(|field| registered[field].as_str()).find(|url| !url.is_empty());
        let admin = Hosts::admin(url.unwrap_or_default())?;
        admin.first().no_weaker_than(self.admin.first())?;
        // One timeout is as long as a peer may hold up the work on this cluster.
        let shared = self.retrying_for(self.retry_policy.timeout);
        let peer =
            Cluster { admin, service: None, listener_name: None, has_reached_a_broker: Arc::default(), ..shared };
        Ok(Cluster { version: peer.retrying_for(CONNECT_BUDGET).fetch_version()?, ..peer })
    }
}
