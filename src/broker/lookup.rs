//! Finding, and connecting to, the broker that owns a topic.

use serde_json::Value;

use super::admin::log_path;
use super::commands::Lookup;
use super::commands::command::Body;
use super::connection::Connection;
use super::http::Request;
use super::{Address, Cluster, Error};
use crate::pulsar::names::LogName;

const REDIRECT: i32 = 0;
const CONNECT: i32 = 1;
const MOST_REDIRECTS: usize = 20;

impl Cluster {
    /// One try. A lookup loads the namespace, which makes the broker create `__change_events`.
    pub(super) fn connect_to_owner(&self, log: &LogName) -> Result<Connection<'_>, Error> {
        let (service, mut connection) = self.connect_to_service(log)?;
        let action = format!("look up {log}");
        let (mut direct, mut authoritative) = (Some(service.clone()), false);
        for _ in 0..MOST_REDIRECTS {
            let lookup = |request| Body::Lookup(Lookup { topic: log.to_string(), request, authoritative });
            let Body::LookupReply(reply) = connection.request(&action, lookup)? else {
                return Err(connection.unexpected("the wrong reply to a lookup"));
            };
            if !matches!(reply.answer(), REDIRECT | CONNECT) {
                return Err(connection.refusal(&action, reply.code(), reply.text()));
            }
            if reply.via_proxy() {
                // Only the proxy dials this address, so a plain one exposes nothing of ours.
                let broker = choose(reply.url(), reply.tls_url(), service.secure).or(Address::broker(reply.url()))?;
                (connection, direct) = (Connection::open(self, &service, Some(&broker))?, None);
            } else {
                let broker = choose(reply.url(), reply.tls_url(), service.secure)?;
                if direct.as_ref() != Some(&broker) {
                    (connection, direct) = (Connection::open(self, &broker, None)?, Some(broker));
                }
            }
            if reply.answer() == CONNECT {
                return Ok(connection);
            }
            authoritative = reply.authoritative();
        }
        Err(connection.lost("the brokers keep redirecting to each other"))
    }

    /// Any broker or proxy that answers lookups.
    fn connect_to_service(&self, log: &LogName) -> Result<(Address, Connection<'_>), Error> {
        let open = |address: Address| Connection::open(self, &address, None).map(|connection| (address, connection));
        if let Some(service) = &self.service {
            return service.fail_over(|address| open(address.clone()));
        }
        let request = Request::get(format!("look up {log}"), log_path(log)).under("lookup/v2/topic");
        let owner: Value = self.call_once(&request)?.json()?;
        open(self.address_in(&owner, "brokerUrl")?).or_else(|error| match error {
            // Brokers behind a proxy cannot be reached, but the cluster's registered address can.
            Error::Unreachable { url, cause } => self.registered_address().and_then(open).map_err(|_| {
                let cause = format!("{cause} (--broker-url gives another address, such as a proxy's)");
                Error::Unreachable { url, cause }
            }),
            other => Err(other),
        })
    }

    fn registered_address(&self) -> Result<Address, Error> {
        let name = self.retrying_for(std::time::Duration::ZERO).name()?;
        let request =
            Request::get("read the cluster's address", format!("clusters/{}", super::address::segment(&name)));
        self.address_in(&self.call_once(&request)?.json()?, "brokerServiceUrl")
    }

    fn address_in(&self, answer: &Value, field: &str) -> Result<Address, Error> {
        let text = |field: &str| answer[field].as_str().unwrap_or_default();
        choose(text(field), text(&format!("{field}Tls")), self.admin.first().secure)
    }
}

/// The TLS address once a run is `secure`, else the plain one if there is one.
fn choose(plain: &str, tls: &str, secure: bool) -> Result<Address, Error> {
    let address = Address::broker(if (secure && !tls.is_empty()) || plain.is_empty() { tls } else { plain })?;
    if secure && !address.secure { Err(Error::Downgrade { url: address.origin() }) } else { Ok(address) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secure_run_never_takes_a_plain_address() {
        let chosen = |tls, secure| choose("pulsar://b:1", tls, secure).map(|address| address.port);
        assert_eq!((chosen("pulsar+ssl://b:2", true), chosen("pulsar+ssl://b:2", false)), (Ok(2), Ok(1)));
        assert!(matches!(chosen("", true), Err(Error::Downgrade { .. })));
        assert!(matches!(chosen("pulsar://b:2", true), Err(Error::Downgrade { .. })));
    }
}
