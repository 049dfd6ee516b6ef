//! The errors.

use std::fmt::{Debug, Display};
use std::io;
use std::path::PathBuf;

use ledgerlift::ops::{Change, Report};
use ledgerlift::{ClusterError, Error, InputError, Origin, UnknownRelease};

use crate::Plain;

implements!(ClusterError: Debug, Clone, PartialEq, Eq, std::error::Error, Display, Plain);
variants!(ClusterError {
    Url { what: &'static str, problem: &'static str, example: &'static str }, File { path: PathBuf, problem: String },
    Credentials(&'static str), Downgrade { url: String }, Unreachable { url: String, cause: String },
    Tls { url: String, cause: String }, Denied { action: String, reason: String },
    Status { action: String, status: u16, reason: String }, Broker { action: String, code: i32, reason: String },
    Protocol { url: String, what: String }, Unsettled(String), Interrupted,
});

implements!(Error: Debug, std::error::Error, Display, From<InputError>, From<ClusterError>, Send, Sync, Unpin);
variants!(Error {
    Usage(String), Input(InputError), Incomplete(Box<Report>), Unproven(Box<Report>), Loss(Vec<Change>),
    Event { topic: String, origin: Origin, problem: Box<dyn std::error::Error + Send + Sync> },
    Collision { first: String, second: String, target: String }, NoSuchTopic { topic: String, hint: String },
    Unsuitable(&'static str), OutputExists(PathBuf), OutputIsInput(PathBuf), Write { path: PathBuf, source: io::Error },
    Cluster(ClusterError), UnknownBroker { version: String }, Unfinished { source: Box<Error>, saved: PathBuf },
    NotRestored { namespace: String, source: ClusterError, commands: String },
});

implements!(UnknownRelease: Debug, Clone, PartialEq, Eq, std::error::Error, Display, Plain);

implements!(InputError: Debug, std::error::Error, Display, From<ClusterError>, Send, Sync, Unpin);
variants!(InputError {
    Read { path: String, source: io::Error },
    Invalid { place: String, problem: Box<dyn std::error::Error + Send + Sync> },
    ZooKeeper(Box<dyn std::error::Error + Send + Sync>), Cluster(ClusterError),
    TwoClusters { first: String, second: String }, TwoSources { namespace: String, first: String, second: String },
    Nothing { read: usize, skipped: u64 }, NoSuchNamespace { namespace: String, hint: String },
    LedgerPassword { ledger: i64, namespace: String },
});
