//! Finding, and connecting to, the broker that owns a topic.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use super::address::segment;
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
/// For the first connection to an address that the cluster gave, which may be one that only it can reach.
const FIRST_TIMEOUT: Duration = Duration::from_secs(3);
/// For further tries, once the broker is known to be up. It leaves room for two of them to time out.
const FIRST_BUDGET: Duration = Duration::from_secs(4);

impl Cluster {
    /// One try. A lookup loads the namespace, which makes the broker create `__change_events`.
    pub(super) fn connect_to_owner(&self, log: &LogName) -> Result<Connection<'_>, Error> {
        let (service, mut connection) = self.connect_to_service(log)?;
        let action = format!("look up {log}");
        let (mut direct, mut authoritative) = (Some(service.clone()), false);
        for _ in 0..MOST_REDIRECTS {
            let (topic, listener) = (log.to_string(), self.listener_name.clone());
            let lookup = |request| Body::Lookup(Lookup { topic, request, authoritative, listener });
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
        if let Some(service) = &self.service {
            return service.fail_over(|address| Ok((address.clone(), Connection::open(self, address, None)?)));
        }
        let query =
            self.listener_name.as_ref().map_or(String::new(), |name| format!("?listenerName={}", segment(name)));
        let request = Request::get(format!("look up {log}"), log_path(log) + &query).under("lookup/v2/topic");
        let owner = self.address_in(&self.call_once(&request)?.json()?, "brokerUrl")?;
        let is_first = !self.has_reached_a_broker.load(Ordering::Relaxed);
        let timeout = if is_first { self.retry_policy.timeout.min(FIRST_TIMEOUT) } else { self.retry_policy.timeout };
        let open = |address: &Address| {
            let connection = Connection::open_within(self, address, None, timeout)?;
            self.has_reached_a_broker.store(true, Ordering::Relaxed);
            Ok((address.clone(), connection))
        };
        // Brokers behind a proxy cannot be reached, but the cluster's registered address can.
        let open_registered = || open(&self.registered_address().ok().filter(|address| *address != owner)?).ok();
        match open(&owner) {
            Err(Error::Unreachable { .. }) if let Some(opened) = open_registered() => Ok(opened),
            // Waiting helps with a broker that is down or busy, and not with one that answers by another way.
            Err(Error::Unreachable { .. }) if is_first && self.does_owner_answer(log) => self
                .retrying_for(FIRST_BUDGET)
                .retry_policy
                .retry(|| open(&owner))
                .map_err(|error| self.hidden_broker(error)),
            Err(Error::Unreachable { url, cause }) => {
                let cause = format!("{cause} (--broker-url gives another address, such as a proxy's)");
                Err(Error::Unreachable { url, cause })
            }
            opened => opened,
        }
    }

    /// Only the broker that owns a topic knows how its compaction went. A refusal comes at least from a broker.
    fn does_owner_answer(&self, log: &LogName) -> bool {
        let request = Request::get(format!("describe {log}"), format!("{}/compaction", log_path(log)));
        self.call_once(&request).err().is_none_or(|error| !error.may_pass())
    }

    fn hidden_broker(&self, error: Error) -> Error {
        let Error::Unreachable { url, cause } = error else { return error };
        let Address { host, secure, .. } = self.admin.answering();
        let example = if *secure { format!("pulsar+ssl://{host}:6651") } else { format!("pulsar://{host}:6650") };
        Error::HiddenBroker { url, cause, example }
    }

    fn registered_address(&self) -> Result<Address, Error> {
        let name = self.retrying_for(Duration::ZERO).name()?;
        let request = Request::get("read the cluster's address", format!("clusters/{}", segment(&name)));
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
