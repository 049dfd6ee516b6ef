//! A URL with several hosts, as Pulsar's clients take it: `http://a:8080,b:8080`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Address, Error};

/// At least one address, all with the same scheme. Clones share the knowledge of which one answers.
#[derive(Debug, Clone)]
pub struct Hosts {
    addresses: Vec<Address>,
    last_to_answer: Arc<AtomicUsize>,
}

impl Hosts {
    pub fn admin(url: &str) -> Result<Self, Error> {
        Self::parse(url, Address::admin)
    }

    pub fn broker(url: &str) -> Result<Self, Error> {
        Self::parse(url, Address::broker)
    }

    /// The scheme stands before the first host, and may be repeated before the others. A path after the last host is
    /// that of all.
    fn parse(url: &str, parse_one: fn(&str) -> Result<Address, Error>) -> Result<Self, Error> {
        // Its first host shows whatever is wrong with the URL as a whole.
        parse_one(url)?;
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let without_scheme = |host: &'_ str| {
            let repeated = host.split_once("://").filter(|(own, _)| own.eq_ignore_ascii_case(scheme));
            repeated.map_or(host, |(_, host)| host).to_owned()
        };
        let hosts: Vec<_> =
            rest.split(',').map(str::trim).filter(|host| !host.is_empty()).map(without_scheme).collect();
        let shared_path = hosts.last().and_then(|last| Some(&last[last.find('/')?..])).unwrap_or_default();
        let address = |host: &String| {
            let path = if host.contains('/') { "" } else { shared_path };
            parse_one(&format!("{scheme}://{host}{path}"))
        };
        let addresses = hosts.iter().map(address).collect::<Result<_, _>>()?;
        Ok(Hosts { addresses, last_to_answer: Arc::default() })
    }

    pub fn first(&self) -> &Address {
        &self.addresses[0]
    }

    pub fn answering(&self) -> &Address {
        &self.addresses[self.last_to_answer.load(Ordering::Relaxed)]
    }

    pub fn shares_a_host_with(&self, other: &Hosts) -> bool {
        self.addresses.iter().any(|address| other.addresses.contains(address))
    }

    /// Tries the hosts in turn until one answers, beginning with the last that did. If none does, the error is that
    /// of the first try.
    pub fn fail_over<T>(&self, mut attempt: impl FnMut(&Address) -> Result<T, Error>) -> Result<T, Error> {
        let is_down = |result: &Result<T, Error>| {
            matches!(result, Err(Error::Unreachable { .. } | Error::Status { status: 502..=504, .. }))
        };
        let (start, count) = (self.last_to_answer.load(Ordering::Relaxed), self.addresses.len());
        let first_result = attempt(&self.addresses[start]);
        if count == 1 || !is_down(&first_result) {
            return first_result;
        }
        for index in (start + 1..start + count).map(|index| index % count) {
            let result = attempt(&self.addresses[index]);
            if !is_down(&result) {
                self.last_to_answer.store(index, Ordering::Relaxed);
                return result;
            }
        }
        first_result.map_err(|error| match error {
            Error::Unreachable { url, cause } if url == self.addresses[start].origin() => {
                Error::Unreachable { url: format!("{url}, nor from the URL's other hosts"), cause }
            }
            other => other,
        })
    }
}

/// A URL that parses to the same hosts.
impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_taken_as_people_write_it() {
        for (given, meant) in [
            ("http://a:8080", "http://a:8080"),
            ("http://a:8080,b:8081/", "http://a:8080,http://b:8081"),
            ("http://a:8080/, HTTP://b:8081/,", "http://a:8080,http://b:8081"),
            ("https://a,[::1]:1/pulsar", "https://a:443/pulsar,https://[::1]:1/pulsar"),
        ] {
            assert_eq!(Hosts::admin(given).unwrap().to_string(), meant);
            assert_eq!(Hosts::admin(meant).unwrap().to_string(), meant);
        }
        for bad in ["", "a,b", "http://,b", "http://a,b:99999", "https://a,http://b", "http://a,me:hunter2@b"] {
            assert!(matches!(Hosts::admin(bad), Err(Error::Url { .. })), "{bad}");
        }
    }

    #[test]
    fn the_host_that_answered_is_asked_first_from_then_on() {
        let hosts = Hosts::broker("pulsar://a:1,b:2,c:3").unwrap();
        let tried = |alive: u16| {
            let mut ports = Vec::new();
            let result = hosts.fail_over(|address| {
                ports.push(address.port);
                let down = Error::Unreachable { url: address.origin(), cause: "refused".into() };
                if address.port == alive { Ok(()) } else { Err(down) }
            });
            (ports, result.is_ok())
        };
        assert_eq!(tried(2), (vec![1, 2], true));
        assert_eq!(tried(2), (vec![2], true));
        assert_eq!(tried(1), (vec![2, 3, 1], true));
        assert_eq!(tried(9), (vec![1, 2, 3], false));
    }
}
