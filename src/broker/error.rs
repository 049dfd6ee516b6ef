//! What can go wrong with a cluster, and which of it is worth another try.

use std::path::PathBuf;

/// The codes of the binary protocol that are told apart.
pub(super) mod code {
    pub const UNKNOWN: i32 = 0;
    pub const METADATA: i32 = 1;
    pub const PERSISTENCE: i32 = 2;
    pub const NOT_AUTHENTICATED: i32 = 3;
    pub const NOT_AUTHORIZED: i32 = 4;
    pub const NOT_READY: i32 = 6;
    pub const CHECKSUM: i32 = 9;
    pub const NOT_FOUND: i32 = 11;
    pub const TOO_MANY_REQUESTS: i32 = 14;
    pub const INCOMPATIBLE_SCHEMA: i32 = 18;
}

pub(super) const TIMED_OUT: &str = "timed out";

/// A cluster could not be reached, or would not do what was asked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    // The text is not repeated, as it may hold a password.
    #[error("the {what} {problem}; it should look like {example}")]
    Url { what: &'static str, problem: &'static str, example: &'static str },
    #[error("cannot use {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("{0}")]
    Credentials(&'static str),
    #[error("{0}")]
    Login(String),
    #[error("no token from {issuer}: {cause}; check the issuerUrl, the audience, the scope and the privateKey")]
    NoToken { issuer: String, cause: String },
    #[error(
        "the broker at {url} is up, and cannot be reached from here: {cause}; behind a proxy, give the proxy's own \
         address, as in --broker-url {example}. If the brokers have a listener for this network, give --listener-name"
    )]
    HiddenBroker { url: String, cause: String, example: String },
    #[error("{url} is not encrypted, and this run began with TLS; give a TLS address, or turn TLS on at the brokers")]
    Downgrade { url: String },
    #[error("no answer from {url}: {cause}; check the address and that the cluster is up, then run this again")]
    Unreachable { url: String, cause: String },
    #[error(
        "TLS with {url} failed: {cause}; name the cluster's CA with --tls-ca, use a host name that its certificate \
         lists, and check --tls-cert if the cluster asks for one"
    )]
    Tls { url: String, cause: String },
    #[error(
        "the cluster refused to {action}: {reason}; log in with --token-file, --tls-cert, --auth-plugin or \
         --client-conf as a role that has this right"
    )]
    Denied { action: String, reason: String },
    #[error("could not {action}: the admin API answered {status}: {reason}; the broker's log may say more")]
    Status { action: String, status: u16, reason: String },
    #[error("could not {action}: the broker answered error {code}: {reason}; the broker's log may say more")]
    Broker { action: String, code: i32, reason: String },
    #[error("{url} sent {what}; check that the address is a Pulsar broker's, and its scheme")]
    Protocol { url: String, what: String },
    #[error(
        "the event of {key} has {bytes} bytes, and the broker takes {limit}; raise maxMessageSize on the brokers, and \
         restart them"
    )]
    TooLarge { key: String, bytes: usize, limit: usize },
    #[error("{0}")]
    Unsettled(String),
    #[error("interrupted")]
    Interrupted,
}

/// BookKeeper's failure to open or read a ledger, as a broker passed it on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StorageFault {
    /// The ledger has no metadata. Otherwise its bookies did not deliver it, which may pass.
    pub is_lost: bool,
    pub ledger: Option<i64>,
    /// The broker's own words, if it gave any.
    pub reason: Option<String>,
}

impl std::fmt::Display for StorageFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let id = self.ledger.map_or(String::new(), |ledger| format!(" {ledger}"));
        let state = if self.is_lost { "lost" } else { "unreadable" };
        write!(f, "ledger{id} is {state}")?;
        self.reason.iter().try_for_each(|reason| write!(f, ". The broker answered: {reason}"))
    }
}

impl Error {
    pub(super) fn from_broker(action: &str, code: i32, reason: String) -> Self {
        match code {
            code::NOT_AUTHENTICATED | code::NOT_AUTHORIZED => Error::Denied { action: action.into(), reason },
            _ => Error::Broker { action: action.into(), code, reason },
        }
    }

    pub(super) fn from_io(url: String, error: &std::io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            Some(cause) => Error::Tls { url, cause: cause.to_string() },
            None => Error::Unreachable { url, cause: error.to_string() },
        }
    }

    /// Whether a restart, an unload or a broken connection could explain it.
    pub(super) fn may_pass(&self) -> bool {
        use code::*;
        match self {
            Error::Unreachable { .. } | Error::Unsettled(_) => true,
            Error::Status { status: 412, reason, .. } => reason.contains("ownership") || reason.contains("unload"),
            Error::Status { status, .. } => matches!(status, 408 | 429 | 500 | 502..=504),
            Error::Broker { code, .. } => {
                !self.is_schema_refusal()
                    && matches!(*code, UNKNOWN | METADATA | PERSISTENCE | NOT_READY | CHECKSUM | TOO_MANY_REQUESTS)
            }
            _ => false,
        }
    }

    pub(crate) fn is_schema_refusal(&self) -> bool {
        matches!(self, Error::Broker { code, reason, .. }
            if *code == code::INCOMPATIBLE_SCHEMA || reason.contains("IncompatibleSchemaException"))
    }

    /// Brokers give these failures no code of their own. The words are those of BookKeeper's `BKException.getMessage`,
    /// to which `BookkeeperSchemaStorage.bkException` adds the ledger.
    pub(super) fn storage_fault(&self) -> Option<StorageFault> {
        let (Error::Status { status: 500, reason, .. } | Error::Broker { reason, .. }) = self else { return None };
        let is_lost = reason.contains("No such ledger exists on Metadata Server");
        let ledger = reason.split_once("ledger=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        (is_lost || ledger.is_some()).then(|| StorageFault { is_lost, ledger, reason: Some(reason.clone()) })
    }

    /// The role that a subscription's name must start with. Only the brokers know which role a login stands for, and
    /// only these words of `PulsarAuthorizationProvider.canConsumeAsync` tell it.
    pub(super) fn required_prefix(&self) -> Option<&str> {
        let (Error::Denied { reason, .. } | Error::Broker { reason, .. }) = self else { return None };
        Some(reason.split_once("prefixed by the authentication role, like ")?.1.split_once("-xxxx")?.0)
    }

    pub(crate) fn is_denial(&self) -> bool {
        matches!(self, Error::Denied { .. })
    }

    pub(crate) fn has_status(&self, wanted: u16) -> bool {
        matches!(self, Error::Status { status, .. } if *status == wanted)
    }
}

/// The line of a server's complaint that says what happened. Brokers send whole stack traces and HTML pages.
pub(super) fn summarize(text: &str) -> String {
    const LONGEST: usize = 300;
    let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
    let first_line = || text.lines().find(|line| !line.trim().is_empty());
    let line = between("Message: ", "\n").or_else(|| between("<title>", "</title>")).or_else(first_line);
    line.unwrap_or("no reason given").trim().chars().take(LONGEST).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_ledger_is_told_from_an_unreadable_one() {
        let fault = |reason: &str| {
            let fault = Error::from_broker("read", code::UNKNOWN, reason.into()).storage_fault()?;
            Some((fault.is_lost, fault.ledger))
        };
        let lost = "No such ledger exists on Metadata Server";
        assert_eq!(fault(lost), Some((true, None)));
        assert_eq!(fault(&format!("{lost} -  ledger=7 - operation=Failed to open ledger")), Some((true, Some(7))));
        assert_eq!(fault("Bookie handle is not available -  ledger=8 - operation=x"), Some((false, Some(8))));
        assert_eq!(fault("Topic policies cache have not init."), None);
    }

    #[test]
    fn a_complaint_is_cut_to_its_point() {
        let trace = "\n --- An unexpected error occurred ---\n\nMessage: cache have not init\n\nStacktrace:\n\tat a.b";
        assert_eq!(summarize(trace), "cache have not init");
        assert_eq!(summarize("<html>\n<title>Error 401 Failed</title>\n</html>"), "Error 401 Failed");
        assert_eq!(summarize(""), "no reason given");
        assert_eq!(summarize(&"é".repeat(1000)).chars().count(), 300);
    }
}
