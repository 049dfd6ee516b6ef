//! How to reach and log in to a cluster.

use std::fmt;
use std::io::Read as _;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::client_conf::ClientConf;
use super::login::{Login, OAuth2Settings};
use super::tls::Tls;
use super::token::Token;
use super::{Error, Hosts};
use crate::{encoding, shell};

/// How to reach and log in to a cluster. The default suits one without authentication.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Access {
    /// A file that holds a token. It is read again when a broker no longer takes that.
    pub token_file: Option<PathBuf>,
    /// A token, used if no other field leads to one.
    pub token: Option<String>,
    /// As `--auth-plugin` of Pulsar's own tools: the class for tokens, TLS or OAuth 2, or `token`, `tls` or `oauth2`.
    pub auth_plugin: Option<String>,
    /// As their `--auth-params`.
    pub auth_params: Option<String>,
    /// What those two say, once they have been read.
    pub(crate) oauth2: Option<OAuth2Settings>,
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
    /// Which of the brokers' `advertisedListeners` lookups should give.
    pub listener_name: Option<String>,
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
    /// came from the environment, where the next command finds it too. Parameters that hold a secret become a variable.
    pub(crate) fn flags(&self) -> Vec<String> {
        let file = |path: &Option<PathBuf>| path.as_ref().map(|path| shell::path(&path.to_string_lossy()));
        let params = self.auth_params.as_ref().map(|params| {
            let plugin = self.auth_plugin.clone().or_else(|| self.conf().ok()?.auth_plugin).unwrap_or_default();
            let printable = Login::parse(&plugin, params).ok().and_then(|login| login.printable_params());
            printable.map_or(r#""$AUTH_PARAMS""#.to_owned(), |params| shell::word(&params))
        });
        let flags = [
            ("--token-file", file(&self.token_file)),
            ("--auth-plugin", self.auth_plugin.as_deref().map(shell::word)),
            ("--auth-params", params),
            ("--tls-ca", file(&self.tls_ca)),
            ("--tls-cert", file(&self.tls_cert)),
            ("--tls-key", file(&self.tls_key)),
            ("--client-conf", file(&self.client_conf)),
            ("--broker-url", self.broker_url.as_deref().map(shell::word)),
            ("--listener-name", self.listener_name.as_deref().map(shell::word)),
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

    /// The admin URL that `client_conf` names, if it names one.
    pub fn admin_url(&self) -> Result<Option<String>, Error> {
        Ok(self.conf()?.admin_url)
    }

    fn conf(&self) -> Result<ClientConf, Error> {
        self.client_conf.as_deref().map_or_else(|| Ok(ClientConf::default()), ClientConf::read)
    }

    /// With what `client_conf`, `auth_plugin` and `auth_params` add.
    pub(super) fn completed(&self, admin: &Hosts) -> Result<Access, Error> {
        let (conf, mut access) = (self.conf()?, self.clone());
        match self.login(&conf)? {
            Login::Nobody => {}
            Login::Token(token) => access.token = Some(token),
            Login::TokenFile(path) => drop(access.token_file.get_or_insert(path)),
            Login::Certificate { certificate, key } => {
                access.tls_cert.get_or_insert(certificate);
                access.tls_key.get_or_insert(key);
            }
            Login::OAuth2(settings) => access.oauth2 = Some(settings),
        }
        // The file may describe another cluster, whose brokers must not get this one's events.
        let same_cluster =
            conf.admin_url.is_some_and(|url| Hosts::admin(&url).is_ok_and(|own| own.shares_a_host_with(admin)));
        Ok(Access {
            tls_ca: access.tls_ca.or(conf.tls_ca),
            tls_cert: access.tls_cert.or(conf.tls_cert),
            tls_key: access.tls_key.or(conf.tls_key),
            broker_url: access.broker_url.or(conf.broker_url.filter(|_| same_cluster)),
            listener_name: access.listener_name.or(conf.listener_name.filter(|_| same_cluster)),
            ..access
        })
    }

    fn login(&self, conf: &ClientConf) -> Result<Login, Error> {
        let plugin = self.auth_plugin.as_ref().or(conf.auth_plugin.as_ref());
        if plugin.is_none() && self.auth_params.is_some() {
            return Err(Error::Credentials("--auth-params needs --auth-plugin: oauth2, token or tls"));
        }
        let [plugin, params] = [plugin, self.auth_params.as_ref().or(conf.auth_params.as_ref())]
            .map(|text| text.map_or("", String::as_str));
        let file = self.client_conf.as_ref().filter(|_| self.auth_plugin.is_none() && self.auth_params.is_none());
        Login::parse(plugin, params).or_else(|problem| match file {
            Some(_) if self.token_file.is_some() => Ok(Login::Nobody),
            Some(path) => Err(unusable(path, problem)),
            None => Err(Error::Login(problem)),
        })
    }
}

/// An [`Access`] with its files read.
pub(super) struct Credentials {
    pub token: Option<Token>,
    pub tls: Tls,
    /// The role that these log in as, once a broker has asked for it at the start of a subscription's name.
    pub role: OnceLock<String>,
}

impl Credentials {
    pub fn load(access: &Access, secure: bool) -> Result<Self, Error> {
        Ok(Credentials { token: Token::of(access)?, tls: Tls::load(access, secure)?, role: OnceLock::new() })
    }

    /// The name of the brokers' provider that is to check them, on a connection that is `secure` or not.
    pub fn method(&self, secure: bool) -> Option<&'static str> {
        match self.token {
            Some(_) => Some("token"),
            None => (secure && self.tls.has_client_certificate).then_some("tls"),
        }
    }

    pub fn current_token(&self) -> Result<Option<String>, Error> {
        self.token.as_ref().map(Token::current).transpose()
    }

    /// See [`Token::replace`].
    pub fn replace_token(&self, refused: Option<&str>) -> Result<bool, Error> {
        self.token.as_ref().zip(refused).map_or(Ok(false), |(token, refused)| token.replace(refused))
    }

    /// `name`, after the role where `subscription_auth_mode=Prefix` has been seen to need that.
    pub fn subscription_name(&self, name: &str) -> String {
        self.role.get().map_or(name.to_owned(), |role| format!("{role}-{name}"))
    }

    /// Makes a server's words fit to print: it may quote the request.
    pub fn scrub(&self, text: &str) -> String {
        super::error::summarize(&self.token.as_ref().map_or(text.to_owned(), |token| token.scrub(text)))
    }
}

pub(super) fn unusable(path: &Path, problem: impl ToString) -> Error {
    // A token given where its file's name belongs must not be printed either.
    let is_token = path.to_str().is_some_and(|text| text.trim_start_matches("token:").starts_with("eyJ"));
    if is_token {
        return Error::Credentials(
            "a token or a key was given in place of a file name; put it in a file, and name that",
        );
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
    fn a_token_file_stands_in_for_a_login_that_is_not_supported() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "authPlugin=a.AuthenticationSasl").unwrap();
        let access = Access { client_conf: Some(file.path().into()), ..Access::default() };
        let admin = Hosts::admin("http://a").unwrap();
        assert!(access.completed(&admin).unwrap_err().to_string().contains("use --token-file"));
        let completed = Access { token_file: Some("t".into()), ..access }.completed(&admin).unwrap();
        assert_eq!(completed.token_file, Some("t".into()));
    }

    #[test]
    fn parameters_are_repeated_unless_they_hold_a_secret() {
        let flags = |params: &str| {
            let access =
                Access { auth_plugin: Some("token".into()), auth_params: Some(params.into()), ..Access::default() };
            assert!(!format!("{access:?}").contains(params));
            access.flags().join(" ")
        };
        assert_eq!(flags("file:///t"), "--auth-plugin token --auth-params file:/t");
        assert_eq!(flags("token:abc"), r#"--auth-plugin token --auth-params "$AUTH_PARAMS""#);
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
