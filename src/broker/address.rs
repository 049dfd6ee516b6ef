//! The URLs of the admin API and of the binary protocol.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Uri;

use super::Error;

struct Protocol {
    what: &'static str,
    example: &'static str,
    /// The scheme and default port without TLS, then with it.
    schemes: [(&'static str, u16); 2],
}

const ADMIN: Protocol =
    Protocol { what: "admin URL", example: "http://broker:8080", schemes: [("http", 80), ("https", 443)] };
const BROKER: Protocol =
    Protocol { what: "broker URL", example: "pulsar://broker:6650", schemes: [("pulsar", 6650), ("pulsar+ssl", 6651)] };

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    scheme: &'static str,
    pub secure: bool,
    /// With its brackets, if it is an IPv6 address.
    pub host: String,
    pub port: u16,
    /// What a gateway puts before `/admin/v2`.
    prefix: String,
}

impl Address {
    pub fn admin(url: &str) -> Result<Self, Error> {
        Self::parse(url, &ADMIN)
    }

    pub fn broker(url: &str) -> Result<Self, Error> {
        Self::parse(url, &BROKER)
    }

    fn parse(url: &str, kind: &Protocol) -> Result<Self, Error> {
        let wrong = |problem| Error::Url { what: kind.what, problem, example: kind.example };
        if url.contains('@') {
            return Err(wrong("holds a user name or password, which Pulsar does not take there"));
        }
        // Of a list of hosts this is the first. `Hosts` has them all.
        let first = url.trim().split(',').next().unwrap_or_default();
        let uri: Uri = first.parse().map_err(|_| wrong("is malformed"))?;
        let given = uri.scheme_str().unwrap_or_default();
        let index = kind.schemes.iter().position(|(scheme, _)| scheme.eq_ignore_ascii_case(given));
        let index = index.ok_or(wrong("has the wrong scheme"))?;
        let (scheme, default_port) = kind.schemes[index];
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(wrong("has no host"))?;
        let names_port = uri.authority().is_some_and(|authority| authority.as_str() != host);
        let port = if names_port { uri.port_u16().ok_or(wrong("has a bad port"))? } else { default_port };
        let prefix = uri.path().trim_end_matches('/').trim_end_matches("/admin/v2").to_owned();
        Ok(Address { scheme, secure: index == 1, host: host.to_ascii_lowercase(), port, prefix })
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.host_and_port())
    }

    /// Keeps a token that set out under TLS from travelling in clear.
    pub fn no_weaker_than(&self, start: &Address) -> Result<(), Error> {
        if start.secure && !self.secure { Err(Error::Downgrade { url: self.origin() }) } else { Ok(()) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.prefix)
    }
}

/// A name as one segment of a path.
pub fn segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    match name {
        "." | ".." => name.replace('.', "%2E"),
        _ => utf8_percent_encode(name, ESCAPED).to_string(),
    }
}

/// The name of a subscription that is to be created. `PersistentTopics.createSubscription` decodes it a second time.
pub fn subscription_segment(name: &str) -> String {
    segment(&segment(name))
}

/// `tenant/namespace` as two segments.
pub fn namespace_path(namespace: &str) -> String {
    namespace.splitn(2, '/').map(segment).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_as_people_write_them() {
        for (given, meant) in [
            ("http://Broker:8080/", "http://broker:8080"),
            ("HTTPS://b/pulsar/admin/v2/", "https://b:443/pulsar"),
            ("http://a:8080,b:8080", "http://a:8080"),
            ("http://[::1]:8080", "http://[::1]:8080"),
        ] {
            assert_eq!(Address::admin(given).unwrap().to_string(), meant);
        }
        assert_eq!(Address::broker("pulsar+ssl://b").unwrap().to_string(), "pulsar+ssl://b:6651");
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        for bad in ["", "b:8080", "pulsar://b", "http://", "http://b:99999", "http://me:hunter2@b", "http://a b"] {
            let message = Address::admin(bad).unwrap_err().to_string();
            assert!(message.contains("should look like") && !message.contains("hunter2"), "{bad}: {message}");
        }
    }

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(segment("a b/c?d#e%f+\u{1F600}"), "a%20b%2Fc%3Fd%23e%25f%2B%F0%9F%98%80");
        assert_eq!(namespace_path("../a/b"), "%2E%2E/a%2Fb");
    }
}
