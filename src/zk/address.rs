//! The ways in which Pulsar's and BookKeeper's configuration files name a ZooKeeper ensemble.

use std::fmt;

use crate::broker::Error;

const DEFAULT_PORT: u16 = 2181;
/// What BookKeeper's `metadataServiceUri` starts with when it goes through Pulsar's metadata store.
const THROUGH_PULSAR: &str = "metadata-store:";
/// Without a scheme, an address with one of these ports is a broker's.
const BROKER_PORTS: [&str; 6] = ["80", "443", "6650", "6651", "8080", "8443"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ZooKeeperAddress {
    /// Each host, without the brackets of an IPv6 address, and its port.
    pub(super) servers: Vec<(String, u16)>,
    /// Empty, or a path without a final slash.
    pub root: String,
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

fn is_port(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What follows `zk:`, `zk://` or `zk+hierarchical://`. In `zk:2181`, `zk` is a host.
fn without_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once(':')?;
    let is_zookeeper = scheme.eq_ignore_ascii_case("zk") || without_prefix(scheme, "zk+").is_some();
    let starts_with_port = rest.split([',', ';', '/']).next().is_some_and(is_port);
    (is_zookeeper && !starts_with_port).then(|| rest.trim_start_matches("//"))
}

/// Java's properties files escape colons and commas.
fn unescaped(text: &str) -> String {
    text.trim().replace('\\', "")
}

impl ZooKeeperAddress {
    /// Whether `text` is meant as an address: it has one of the schemes, or is a list such as `zookeeperServers`.
    pub fn is_meant_by(text: &str) -> bool {
        let text = unescaped(text);
        let text = without_prefix(&text, THROUGH_PULSAR).unwrap_or(&text);
        let has_port = |server: &str| {
            server.trim().rsplit_once(':').is_some_and(|(_, port)| is_port(port) && !BROKER_PORTS.contains(&port))
        };
        without_scheme(text).is_some() || text.split('/').next().is_some_and(|list| list.split(',').all(has_port))
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let wrong = |problem| Error::Url { what: "ZooKeeper address", problem, example: "zk:zk1:2181,zk2:2181/pulsar" };
        let text = unescaped(text);
        if text.contains('@') {
            return Err(wrong("holds a user name or password, which belong in the file of --zk-login-file"));
        }
        let text = without_prefix(&text, THROUGH_PULSAR).unwrap_or(&text);
        let text = without_scheme(text).unwrap_or(text);
        let (list, root) = text.split_at(text.find('/').unwrap_or(text.len()));
        let root = root.trim_end_matches('/');
        let is_bad_segment = |part: &str| matches!(part, "" | "." | "..") || part.contains([',', ';']);
        if root.split('/').skip(1).any(is_bad_segment) {
            return Err(wrong("has a bad path, which is given once, after the last host"));
        }
        let servers = list.split([',', ';']).map(str::trim).map(|server| parse_server(server).map_err(wrong));
        Ok(ZooKeeperAddress { servers: servers.collect::<Result<_, _>>()?, root: root.to_owned() })
    }

    /// The servers as ZooKeeper's own clients take them.
    pub(super) fn connect_string(&self) -> String {
        let server = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        self.servers.iter().map(server).collect::<Vec<_>>().join(",")
    }
}

fn parse_server(server: &str) -> Result<(String, u16), &'static str> {
    // Some lists repeat the scheme before each host.
    let server = without_scheme(server).unwrap_or(server);
    let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0).ok_or("has a bad port")?),
        None => (server, DEFAULT_PORT),
    };
    match host.trim_matches(['[', ']']) {
        "" => Err("has no host"),
        host if rustls::pki_types::ServerName::try_from(host).is_err() => Err("has a bad host"),
        host => Ok((host.to_ascii_lowercase(), port)),
    }
}

impl fmt::Display for ZooKeeperAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "zk:{}{}", self.connect_string(), self.root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_configuration_files_is_understood() {
        for (text, meaning) in [
            ("zk:a:2181,b:2182/pulsar", "zk:a:2181,b:2182/pulsar"),
            ("a:2181,b:2182/pulsar/", "zk:a:2181,b:2182/pulsar"),
            (" ZK:A:2181, b\r\n", "zk:a:2181,b:2181"),
            ("zk://a:2181/", "zk:a:2181"),
            ("zk:a:2181,zk:b:2181", "zk:a:2181,b:2181"),
            ("zk+hierarchical://a:2181;b:2181/ledgers", "zk:a:2181,b:2181/ledgers"),
            ("zk+null://a/x/ledgers", "zk:a:2181/x/ledgers"),
            (r"zk+longhierarchical\://a\:2181\,b\:2181/ledgers", "zk:a:2181,b:2181/ledgers"),
            ("metadata-store:zk:a:2181/x", "zk:a:2181/x"),
            ("metadata-store:a:2181", "zk:a:2181"),
            ("zk:2181", "zk:zk:2181"),
            ("zk:zk:2181,zk:2182", "zk:zk:2181,zk:2182"),
            ("zk:[::1]:2181,[::2],10.0.0.1", "zk:[::1]:2181,[::2]:2181,10.0.0.1:2181"),
        ] {
            assert!(ZooKeeperAddress::is_meant_by(text), "{text}");
            assert_eq!(ZooKeeperAddress::parse(text).unwrap().to_string(), meaning);
        }
    }

    #[test]
    fn files_and_brokers_are_no_addresses() {
        for text in ["zk", "zk/version-2", "-", "", "broker:8080", "http://a:2181", "oxia://a:6648/x", "a/b:2181"] {
            assert!(!ZooKeeperAddress::is_meant_by(text), "{text}");
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_repeated() {
        for (text, problem) in [
            ("zk:", "no host"),
            ("zk:a:2181,", "no host"),
            ("zk:a:x", "bad port"),
            ("zk:a:99999", "bad port"),
            ("zk:a b:2181", "bad host"),
            ("zk:a:2181/x,b:2181/x", "bad path"),
            ("zk:a:2181/x//y", "bad path"),
            ("zk:me:secret@a:2181", "--zk-login-file"),
        ] {
            let message = ZooKeeperAddress::parse(text).unwrap_err().to_string();
            assert!(message.contains(problem) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
