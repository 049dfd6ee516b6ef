//! One input file, wherever its bytes are.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Error;
use super::content::{ByteSource, Content};
use crate::metadata::Metadata;
use crate::{encoding, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    EntryLog,
    Journal,
    Cookie,
    LastMark,
    LastLogId,
    Snapshot,
    TransactionLog,
    Dump,
    LedgerList,
    AdminJson,
    Bundle,
    ReplayFile,
    JsonLines,
    /// A tar file. Its members take its place.
    Archive,
    /// Known, and known to hold nothing: the dump of an empty ledger, say.
    Empty,
}

pub struct Input {
    /// As the user wrote it, for messages.
    pub name: String,
    /// That of an archive's member goes on from the archive's own, as if that were a folder.
    pub path: PathBuf,
    /// False for a file found by walking.
    pub is_named: bool,
    pub kind: InputKind,
    pub size: u64,
    /// `None` for standard input, and for a member of an archive.
    pub identity: Option<Identity>,
    pub origin: ByteSource,
    /// For a member of an archive: the paths of all files and folders in that.
    pub archive: Option<Arc<HashSet<PathBuf>>>,
    /// Its stats or schemas, if they were read when it was recognised.
    pub documents: Option<Metadata>,
}

/// What the user named.
pub enum Opened {
    File(Input),
    /// Standard input or a pipe, which can be read only once. The input has no bytes yet.
    Stream(Input, Box<dyn Read>),
}

impl Opened {
    pub fn at(path: &Path) -> Result<Self, Error> {
        let open = || {
            let metadata = (path != "-").then(|| path.metadata()).transpose()?;
            let input = Input::new(path, true, metadata.as_ref());
            Ok(match metadata {
                Some(metadata) if metadata.is_file() => Opened::File(input),
                Some(_) => Opened::Stream(input, Box::new(File::open(path)?)),
                None => Opened::Stream(input, Box::new(io::stdin())),
            })
        };
        open().map_err(|source| unreadable(path, source))
    }
}

pub fn unreadable(path: &Path, source: io::Error) -> Error {
    Error::Read { path: path.display().to_string(), source }
}

impl Input {
    /// A file on disk, not yet recognised.
    pub fn new(path: &Path, is_named: bool, metadata: Option<&fs::Metadata>) -> Self {
        let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let origin = ByteSource::File(path.into());
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let size = metadata.filter(|metadata| metadata.is_file()).map_or(0, fs::Metadata::len);
        Input {
            name,
            path,
            is_named,
            kind: InputKind::Empty,
            size,
            identity: metadata.map(identity_in),
            origin,
            archive: None,
            documents: None,
        }
    }

    /// A file, a pipe or `-` that a flag names.
    pub fn named(path: &Path) -> Result<Self, Error> {
        match Opened::at(path)? {
            Opened::File(input) => Ok(input),
            Opened::Stream(input, stream) => input.with_bytes_of(stream),
        }
    }

    pub fn with_bytes_of(self, stream: impl Read) -> Result<Self, Error> {
        let origin = ByteSource::capture(stream, &self.name).map_err(|source| self.unreadable(source))?;
        Ok(Input { origin, ..self })
    }

    pub fn content(&self) -> Result<Content, Error> {
        self.origin.content(&self.name).map_err(|source| self.unreadable(source))
    }

    pub fn text(&self) -> Result<Content, Error> {
        self.content()?.into_text(&self.name).map_err(|source| self.unreadable(source))
    }

    /// As [`Input::text`], for what a command printed, which may be coloured.
    pub fn printed_text(&self) -> Result<Content, Error> {
        // A dump can run to gigabytes. A terminal or a logger that colours it does so from its first lines on.
        let searched = if self.kind == InputKind::Dump { limits::TEXT_HEAD_BYTES } else { usize::MAX };
        self.text()?.without_escape_codes(searched, &self.name).map_err(|source| self.unreadable(source))
    }

    /// As [`Input::text`], for a file that must be text throughout, such as a schema or a password.
    pub fn strict_text(&self) -> Result<Content, Error> {
        let text = self.text()?;
        encoding::require_text(&text).map_err(|problem| self.invalid(problem))?;
        Ok(text)
    }

    pub fn unreadable(&self, source: io::Error) -> Error {
        Error::Read { path: self.name.clone(), source }
    }

    pub fn invalid(&self, problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Invalid { place: self.name.clone(), problem: problem.into() }
    }

    pub fn invalid_at_line(&self, line: usize, problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Invalid { place: format!("{}, line {line}", self.name), problem: problem.into() }
    }

    pub fn file_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The number in `1f.log` or `1f.txn`.
    pub fn number(&self) -> Option<u64> {
        u64::from_str_radix(self.file_name().split('.').next()?, 16).ok()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Whether its folder has a file or a folder of that name.
    pub fn has_beside(&self, name: &str) -> bool {
        let path = self.folder().join(name);
        self.archive.as_ref().map_or_else(|| path.exists(), |paths| paths.contains(&path))
    }
}

/// A file's device and inode.
pub type Identity = (u64, u64);

pub fn identity(path: &Path) -> Option<Identity> {
    // A shell can have connected standard input to a file.
    let path = if path == "-" { Path::new("/dev/stdin") } else { path };
    path.metadata().ok().as_ref().map(identity_in)
}

fn identity_in(metadata: &fs::Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}
