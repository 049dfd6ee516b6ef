//! How to reach and log in to a cluster.

use std::fmt;
use std::io::Read as _;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::client_conf::ClientConf;
use super::tls::Tls;
use super::{Error, Hosts};
use crate::{encoding, shell};

/// How to reach and log in to a cluster. The default suits one without authentication.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Access {
    /// A file that holds a token.
    pub token_file: Option<PathBuf>,
    /// A token, used if neither `token_file` nor `client_conf` gives one.
    pub token: Option<String>,
    /// The PEM certificates to trust, in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// A PEM client certificate.
    pub tls_cert: Option<PathBuf>,
    /// The client certificate's PEM private key.
    pub tls_key: Option<PathBuf>,
    /// Pulsar's own `client.conf`, for whatever the other fields leave open.
    pub client_conf: Option<PathBuf>,
    /// The `pulsar://` or `pulsar+ssl://` address of a broker or proxy. By default the admin API is asked.
    pub broker_url: Option<String>,
    /// Whether a `zk:` input is reached with TLS, under the same certificates. It needs `tls_ca`.
    pub zk_tls: bool,
    /// A file that holds `USER:PASSWORD` for ZooKeeper.
    pub zk_login_file: Option<PathBuf>,
    /// Whether bookies are reached with TLS, under the same certificates.
    pub bookie_tls: bool,
    /// Bookies' ids, each with the `host:port` to reach it at in place of the one that it has registered.
    pub bookie_addresses: Vec<(String, String)>,
    /// How long to wait for one answer, by default 30 seconds. Failures are retried for four times as long.
    pub timeout: Option<Duration>,
    /// Once this is set, the work stops at the next safe point.
    pub interrupt: Option<Arc<AtomicBool>>,
    /// The most calls of the admin API in a second.
    pub(crate) admin_rate: Option<NonZeroU32>,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("token_file", &self.token_file)
            .field("token", &self.token.as_ref().map(|_| "(hidden)"))
            .field("tls_ca", &self.tls_ca)
            .field("tls_cert", &self.tls_cert)
            .field("client_conf", &self.client_conf)
            .finish_non_exhaustive()
    }
}

impl Access {
    /// The flags that say the same on a command line, quoted for a shell. A token that no file holds is left out: it
    /// came from the environment, where the next command finds it too.
    pub(crate) fn flags(&self) -> Vec<String> {
        let file = |path: &Option<PathBuf>| path.as_ref().map(|path| shell::path(&path.to_string_lossy()));
        let flags = [
            ("--token-file", file(&self.token_file)),
            ("--tls-ca", file(&self.tls_ca)),
            ("--tls-cert", file(&self.tls_cert)),
            ("--tls-key", file(&self.tls_key)),
            ("--client-conf", file(&self.client_conf)),
            ("--broker-url", self.broker_url.as_deref().map(shell::word)),
            ("--zk-login-file", file(&self.zk_login_file)),
            ("--timeout", self.timeout.map(|timeout| timeout.as_secs().max(1).to_string())),
        ];
        let switches = [("--zk-tls", self.zk_tls), ("--bookie-tls", self.bookie_tls)];
        let address = |(id, address): &(String, String)| shell::word(&format!("{id}={address}"));
        (flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?))))
            .chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()))
            .chain(self.bookie_addresses.iter().map(|pair| format!("--bookie-address {}", address(pair))))
            .collect()
    }

    /// With what `client_conf` adds.
    pub(super) fn completed(&self, admin: &Hosts) -> Result<Access, Error> {
        let Some(path) = &self.client_conf else { return Ok(self.clone()) };
        let conf = ClientConf::parse(&read_text(path)?).map_err(|problem| unusable(path, problem))?;
        // The file may describe another cluster, whose brokers must not get this one's events.
        let same_cluster =
            conf.admin_url.is_some_and(|url| Hosts::admin(&url).is_ok_and(|own| own.shares_a_host_with(admin)));
        let given = self.clone();
        Ok(Access {
            token_file: given.token_file.or(conf.token_file),
            token: conf.token.or(given.token),
            tls_ca: given.tls_ca.or(conf.tls_ca),
            tls_cert: given.tls_cert.or(conf.tls_cert),
            tls_key: given.tls_key.or(conf.tls_key),
            broker_url: given.broker_url.or(conf.broker_url.filter(|_| same_cluster)),
            ..given
        })
    }
}

/// An [`Access`] with its files read.
pub(super) struct Credentials {
    pub token: Option<String>,
    pub tls: Tls,
}

impl Credentials {
    pub fn load(access: &Access, secure: bool) -> Result<Self, Error> {
        let token = match (&access.token_file, &access.token) {
            (Some(path), _) => Some(
                clean_token(&read_text(path)?).ok_or_else(|| unusable(path, "it should hold one token and no more"))?,
            ),
            (None, Some(token)) => Some(
                clean_token(token).ok_or(Error::Credentials("the token is empty, or holds spaces or line breaks"))?,
            ),
            (None, None) => None,
        };
        Ok(Credentials { token, tls: Tls::load(access, secure)? })
    }

    /// Makes a server's words fit to print: it may quote the request.
    pub fn scrub(&self, text: &str) -> String {
        match &self.token {
            Some(token) => super::error::summarize(&text.replace(token, "(token)")),
            None => super::error::summarize(text),
        }
    }
}

fn clean_token(text: &str) -> Option<String> {
    let text = text.trim();
    let token = text.strip_prefix("token:").or(text.strip_prefix("Bearer ")).unwrap_or(text);
    (!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.to_owned())
}

pub(super) fn unusable(path: &Path, problem: impl ToString) -> Error {
    // A token given where its file's name belongs must not be printed either.
    let is_token = path.to_str().is_some_and(|text| text.trim_start_matches("token:").starts_with("eyJ"));
    if is_token {
        return Error::Credentials("a token was given in place of a file name; put it in a file, and name that");
    }
    Error::File { path: path.into(), problem: problem.to_string() }
}

/// A small file that must be text throughout.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let decoded = read_decoded(path)?;
    encoding::require_text(&decoded).map(str::to_owned).map_err(|problem| unusable(path, problem))
}

/// A small file, as [`encoding::decode`] gives it.
pub(super) fn read_decoded(path: &Path) -> Result<Vec<u8>, Error> {
    const LONGEST: u64 = 4 << 20;
    let file = std::fs::File::open(path).map_err(|error| unusable(path, error))?;
    let mut decoder = encoding::decode(file).take(LONGEST);
    let mut bytes = Vec::new();
    decoder.read_to_end(&mut bytes).map_err(|error| unusable(path, error))?;
    if decoder.limit() == 0 {
        return Err(unusable(path, "it is far too large to be credentials or settings"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONF: &str = "# café\r\nwebServiceUrl=http://a:8080/\r\nbrokerServiceUrl=pulsar://a:6650/\r\n\
                        authPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken\r\nauthParams=token:abc\r\n";

    fn completed(conf: &[u8], url: &str) -> Access {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, conf).unwrap();
        let access = Access { client_conf: Some(file.path().into()), ..Access::default() };
        access.completed(&Hosts::admin(url).unwrap()).unwrap()
    }

    #[test]
    fn client_conf_is_read_in_utf8_or_marked_utf16() {
        let marked = format!("\u{FEFF}{CONF}");
        let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
        for saved in [CONF.into(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let access = completed(&saved, "http://a:8080");
            assert_eq!(
                (access.token.as_deref(), access.broker_url.as_deref()),
                (Some("token:abc"), Some("pulsar://a:6650/"))
            );
        }
    }

    #[test]
    fn another_clusters_broker_url_is_left_out() {
        assert_eq!(completed(CONF.as_bytes(), "http://b:8080").broker_url, None);
    }

    #[test]
    fn flags_are_repeated_without_the_token() {
        let access = Access {
            token: Some("eyJsecret".into()),
            tls_ca: Some("my ca.pem".into()),
            client_conf: Some("-client.conf".into()),
            broker_url: Some("pulsar://a:6650".into()),
            ..Access::default()
        };
        let expected = "--tls-ca 'my ca.pem' --client-conf ./-client.conf --broker-url pulsar://a:6650";
        assert_eq!(access.flags().join(" "), expected);
    }

    #[test]
    fn a_token_is_never_shown() {
        let access = Access { token: Some("eyJsecret".into()), ..Access::default() };
        assert!(!format!("{access:?}").contains("secret"));
        assert_eq!(Credentials::load(&access, false).unwrap().scrub("bad token eyJsecret"), "bad token (token)");

        let misplaced = Access { token_file: Some("eyJsecret".into()), ..Access::default() };
        let two_lines = Access { token: Some("eyJsecret\r\nHost: x".into()), ..Access::default() };
        for access in [misplaced, two_lines] {
            assert!(!Credentials::load(&access, false).err().unwrap().to_string().contains("secret"));
        }
    }
}
