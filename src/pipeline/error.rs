//! Why a job failed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::change::Change;
use super::report::Report;
use crate::policy::event::{Event, Origin};
use crate::source;

/// Why a job failed. No output file was written or changed, unless the message names one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    /// The options are wrong, whatever the inputs hold.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Input(#[from] source::Error),
    /// The report has the gaps.
    #[error(
        "the inputs are incomplete, so nothing was written. Add the files that hold what is missing, select other \
         namespaces with --namespace, or accept the gaps with --salvage"
    )]
    Incomplete(Box<Report>),
    /// The report has the doubts.
    #[error("the inputs are not proven complete, which --require-complete asks for, so nothing was written")]
    Unproven(Box<Report>),
    #[error(
        "the layout is {verdict}, so nothing was written: {reason}. Select other namespaces, or go on with what is \
         known with --salvage"
    )]
    Layout { verdict: crate::Verdict, reason: String },
    /// The list has the fields and topics.
    #[error(
        "the target cannot hold some values, so nothing was written. Choose another --to, or accept that with --allow-loss"
    )]
    Loss(Vec<Change>),
    #[error("the event of {topic} at {origin} (ledger:entry) cannot be used: {problem}")]
    Event { topic: String, origin: Origin, problem: Box<dyn std::error::Error + Send + Sync> },
    #[error("{first} and {second} would both become {target}. Map their namespaces apart, or select one of them")]
    Collision { first: String, second: String, target: String },
    #[error("the inputs hold no event for {topic}{hint}")]
    NoSuchTopic { topic: String, hint: String },
    #[error("{0}")]
    Unsuitable(&'static str),
    #[error("{} already exists. Choose another name, or overwrite it with --force", .0.display())]
    OutputExists(PathBuf),
    #[error("{} is one of the inputs, which are only ever read. Choose another name for the output", .0.display())]
    OutputIsInput(PathBuf),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Cluster(#[from] crate::broker::Error),
    #[error(
        "the cluster runs Pulsar {version}, which is neither in the table that `ledgerlift releases` prints nor later"
    )]
    UnknownBroker { version: String },
    /// The cluster may have been changed in part.
    #[error("{source}. The work is not finished, and the same command finishes it. The earlier policies are saved in {}", saved.display())]
    Unfinished { source: Box<Error>, saved: PathBuf },
    /// The cluster may have a part of the layout.
    #[error("{0}. The move is not finished, and the same command finishes it")]
    MoveUnfinished(Box<Error>),
    #[error(
        "the schema settings of {namespace} are still relaxed: {source}. The next run restores them, as does: {commands}"
    )]
    NotRestored { namespace: String, source: crate::broker::Error, commands: String },
}

impl Error {
    pub(crate) fn event(event: &Event<'_>, problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Error::Event { topic: event.topic_name().into_owned(), origin: event.origin, problem: problem.into() }
    }

    pub(crate) fn write(path: &Path, source: io::Error) -> Self {
        match source.kind() {
            ErrorKind::AlreadyExists => Error::OutputExists(path.to_owned()),
            _ => Error::Write { path: path.to_owned(), source },
        }
    }
}
