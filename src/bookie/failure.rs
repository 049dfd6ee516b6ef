//! Why a bookie gave no answer.

use std::io::{self, ErrorKind};

use super::frame;

/// Each message follows the bookie's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BookieFailure {
    #[error("has no known address: start it, or give one with --bookie-address ID=HOST:PORT")]
    NoAddress,
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("does not answer within --timeout")]
    Silent,
    #[error("keeps breaking the connection")]
    KeepsClosing,
    #[error("closes each connection without an answer. If it takes only TLS, add --bookie-tls")]
    ClosesAtOnce,
    #[error("keeps answering that it has too many requests")]
    Overloaded,
    #[error(
        "asks for a login. A client certificate works, with --bookie-tls, --tls-cert and --tls-key; for any other \
         login, read the bookies' files"
    )]
    WantsLogin,
    #[error("does not offer TLS. Leave out --bookie-tls")]
    OffersNoTls,
    #[error(
        "fails the TLS handshake: {0}. Name its CA with --tls-ca, check that its certificate lists its host name, and \
         give --tls-cert if it asks for one"
    )]
    Tls(String),
    #[error("is no bookie: it sent {0}")]
    Protocol(String),
    #[error("was being read when the run was interrupted")]
    Interrupted,
}

impl BookieFailure {
    /// Whether the bookie runs, and will not serve this client as it is set up.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::ClosesAtOnce | Self::WantsLogin | Self::OffersNoTls | Self::Tls(_))
    }
}

impl From<io::Error> for BookieFailure {
    /// For a connection that was established.
    fn from(error: io::Error) -> Self {
        match (error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()), error.kind()) {
            (Some(cause), _) => Self::Tls(cause.to_string()),
            (None, ErrorKind::WouldBlock | ErrorKind::TimedOut) => Self::Silent,
            (None, _) => Self::KeepsClosing,
        }
    }
}

impl From<frame::Error> for BookieFailure {
    fn from(error: frame::Error) -> Self {
        match error {
            frame::Error::Io(error) => error.into(),
            other => Self::Protocol(other.to_string()),
        }
    }
}
