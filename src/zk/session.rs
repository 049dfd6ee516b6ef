//! Opening a session, with TLS and a login where they are asked for.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use futures_lite::future::block_on;
use zookeeper_client::{Client, SaslOptions, TlsOptions};

use super::{Error, ZooKeeperAddress};
use crate::broker::{self, Access, RetryPolicy};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const DIGEST: &str = "digest";

/// An [`Access`] with the files read that ZooKeeper needs.
pub(super) struct SessionSettings {
    tls: Option<TlsOptions>,
    /// The user and the password.
    login: Option<(String, String)>,
    pub retry_policy: RetryPolicy,
}

impl SessionSettings {
    pub fn load(access: &Access) -> Result<Self, broker::Error> {
        Ok(SessionSettings {
            tls: access.zk_tls.then(|| tls_options(access)).transpose()?,
            login: access.zk_login_file.as_deref().map(read_login).transpose()?,
            retry_policy: RetryPolicy::new(access),
        })
    }

    /// ZooKeeper has two logins with a password. SASL's DIGEST-MD5 goes first, since the `digest` scheme sends the
    /// password as it is.
    pub fn open(&self, address: &ZooKeeperAddress) -> Result<Client, Error> {
        let with_sasl = self.login.as_ref().and_then(|_| self.connect(address, true).ok());
        with_sasl.map_or_else(|| self.connect(address, false), Ok).map_err(|error| self.explain(address, error))
    }

    /// For after a denial: a server without SASL lets that login pass, and grants nothing for it. Says whether there is
    /// a login to add.
    pub fn add_digest_login(&self, client: &Client) -> bool {
        let add = |(user, password): &(String, String)| block_on(client.auth(DIGEST, &digest_login(user, password)));
        self.login.as_ref().map(add).is_some()
    }

    fn connect(&self, address: &ZooKeeperAddress, with_sasl: bool) -> Result<Client, zookeeper_client::Error> {
        let connector = Client::connector().with_session_timeout(self.retry_policy.timeout).with_fail_eagerly();
        let connector = match self.login.clone() {
            Some((user, password)) if with_sasl => connector.with_sasl(SaslOptions::digest_md5(user, password)),
            Some((user, password)) => connector.with_auth(DIGEST, &digest_login(&user, &password)),
            None => connector,
        };
        let servers = address.connect_string();
        let client = match &self.tls {
            Some(options) => block_on(connector.with_tls(options.clone()).secure_connect(&servers))?,
            None => block_on(connector.connect(&servers))?,
        };
        // A follower can lag behind the leader until it is told to catch up.
        block_on(client.sync("/"))?;
        Ok(client)
    }

    /// The client does not say why it found no server, so each is tried once more with a plain connection.
    fn explain(&self, address: &ZooKeeperAddress, error: zookeeper_client::Error) -> Error {
        let name = address.to_string();
        if super::is_denial(&error) {
            return Error::Denied(name);
        }
        let reach = |(host, port): &(String, u16)| {
            let resolved = (host.as_str(), *port).to_socket_addrs()?.next();
            TcpStream::connect_timeout(&resolved.ok_or(std::io::ErrorKind::AddrNotAvailable)?, PROBE_TIMEOUT)
        };
        match address.servers.iter().map(reach).reduce(Result::or) {
            Some(Err(cause)) => Error::Unreachable { address: name, cause: cause.to_string() },
            _ if self.tls.is_some() => Error::NoTlsSession(name),
            _ => Error::NoSession(name),
        }
    }
}

fn digest_login(user: &str, password: &str) -> Vec<u8> {
    format!("{user}:{password}").into_bytes()
}

fn read_login(path: &Path) -> Result<(String, String), broker::Error> {
    let text = broker::read_text(path)?;
    let line = Some(text.trim()).filter(|line| !line.contains(['\r', '\n']));
    let (user, password) = line.and_then(|line| line.split_once(':')).ok_or_else(|| broker::Error::File {
        path: path.into(),
        problem: "it should hold one line, USER:PASSWORD".into(),
    })?;
    Ok((user.to_owned(), password.to_owned()))
}

fn tls_options(access: &Access) -> Result<TlsOptions, broker::Error> {
    let ca = access.tls_ca.as_deref().ok_or(broker::Error::Credentials("--zk-tls needs --tls-ca"))?;
    // The files are checked as for brokers, which says more about a wrong one.
    let provider = broker::tls_config(access)?.crypto_provider().as_ref().clone();
    // The client uses the process's default, and rustls panics if it has to choose one. An earlier default is kept.
    let _ = provider.install_default();

    let unusable = |path: &Path, error: zookeeper_client::Error| broker::Error::File {
        path: path.into(),
        problem: error.to_string(),
    };
    let options = TlsOptions::new().with_pem_ca(&broker::read_text(ca)?).map_err(|error| unusable(ca, error))?;
    match access.tls_cert.as_deref().zip(access.tls_key.as_deref()) {
        Some((certificate, key)) => options
            .with_pem_identity(&broker::read_text(certificate)?, &broker::read_text(key)?)
            .map_err(|error| unusable(key, error)),
        None => Ok(options),
    }
}
