//! Lists the input files, and recognises each by its first bytes.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rayon::prelude::*;

use super::Error;
use super::content::{ByteSource, Content};
use crate::bookkeeper::{dump, entry_log, journal};
use crate::encoding::{self, NotText};
use crate::{bundle, replay_file, zookeeper};

const MAGIC_BYTES: usize = 512;
/// How far into a text its first telling line may be.
const TEXT_HEAD_BYTES: usize = 1 << 20;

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
    /// Known, and known to hold nothing: the dump of an empty ledger, say.
    Empty,
}

pub struct Input {
    /// As the user wrote it, for messages.
    pub name: String,
    pub path: PathBuf,
    /// False for a file found by walking.
    pub is_named: bool,
    pub kind: InputKind,
    pub size: u64,
    origin: ByteSource,
}

impl Input {
    fn new(path: &Path, is_named: bool, size: u64, origin: ByteSource) -> Self {
        let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Input { name, path, is_named, kind: InputKind::Empty, size, origin }
    }

    /// A file, a pipe or `-`, not yet recognised.
    pub fn named(path: &Path) -> Result<Self, Error> {
        let open = || match (path != "-").then(|| path.metadata()).transpose()? {
            Some(metadata) if metadata.is_file() => Ok((metadata.len(), ByteSource::File(path.into()))),
            Some(_) => Ok((0, ByteSource::capture(std::fs::File::open(path)?, "a pipe")?)),
            None => Ok((0, ByteSource::capture(io::stdin(), "standard input")?)),
        };
        open().map(|(size, origin)| Input::new(path, true, size, origin)).map_err(|source| unreadable(path, source))
    }

    pub fn content(&self) -> Result<Content, Error> {
        self.origin.content(&self.name).map_err(|source| self.unreadable(source))
    }

    pub fn text(&self) -> Result<Content, Error> {
        self.content()?.into_text(&self.name).map_err(|source| self.unreadable(source))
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
}

/// A file's device and inode.
pub type Identity = (u64, u64);

pub fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[derive(Default)]
pub struct Walked {
    /// By path, so that the order of the arguments makes no difference.
    pub inputs: Vec<Input>,
    pub skipped: u64,
    /// Files that were listed and then gone, as happens on a running bookie.
    pub vanished: Vec<PathBuf>,
}

fn unreadable(path: &Path, source: io::Error) -> Error {
    Error::Read { path: path.display().to_string(), source }
}

fn list_directory(root: &Path, files: &mut Vec<Input>, walked: &mut Walked) -> Result<(), Error> {
    for entry in walkdir::WalkDir::new(root)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "lost+found")
    {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if metadata.is_file() => {
                files.push(Input::new(&path, false, metadata.len(), ByteSource::File(path.clone())))
            }
            Ok((metadata, _)) => walked.skipped += u64::from(!metadata.is_dir()),
            // What a loop leads back to is being walked anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => match (
                error.path().unwrap_or(root).to_owned(),
                error.into_io_error().unwrap_or(ErrorKind::Other.into()),
            ) {
                (path, error) if error.kind() == ErrorKind::NotFound => walked.vanished.push(path),
                (path, error) => return Err(unreadable(&path, error)),
            },
        }
    }
    Ok(())
}

pub fn walk(paths: &[&Path]) -> Result<Walked, Error> {
    let (mut walked, mut files) = (Walked::default(), Vec::new());
    for &path in paths {
        if path != "-" && path.is_dir() {
            list_directory(path, &mut files, &mut walked)?;
        } else {
            files.push(Input::named(path)?);
        }
    }

    files.sort_by(|a, b| (!a.is_named, &a.path).cmp(&(!b.is_named, &b.path)));
    let mut seen = HashSet::new();
    // Hard links in two folders are still two copies, since a folder is evidence about its bookie.
    files.retain(|input| identity(&input.path).is_none_or(|own| seen.insert((own, identity(input.folder())))));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let kinds: Vec<_> = files.par_iter().map(recognise).collect();
    for (input, kind) in files.into_iter().zip(kinds) {
        match kind {
            Ok(Some(InputKind::ReplayFile | InputKind::JsonLines) | None) if !input.is_named => walked.skipped += 1,
            Ok(Some(kind)) => walked.inputs.push(Input { kind, ..input }),
            Ok(None) => return Err(input.invalid(why_unknown(&input))),
            Err(error) if error.kind() == ErrorKind::NotFound && !input.is_named => walked.vanished.push(input.path),
            Err(error) => return Err(input.unreadable(error)),
        }
    }
    Ok(walked)
}

fn why_unknown(input: &Input) -> &'static str {
    match input.origin.head(MAGIC_BYTES).unwrap_or_default() {
        head if head.trim_ascii().is_empty() => "it is empty",
        head if head.get(257..262) == Some(b"ustar") || head.starts_with(b"PK\x03\x04") => {
            "it is an archive. Unpack it, and pass the folder"
        }
        _ => {
            "it is none of the inputs that ledgerlift reads: an entry log, a journal, a ZooKeeper snapshot or log, a \
             `bookkeeper shell` dump, the stats or schemas of __change_events, a bundle, a replay file, or the JSON Lines of `cat`"
        }
    }
}

fn recognise(input: &Input) -> io::Result<Option<InputKind>> {
    let head = input.origin.head(MAGIC_BYTES)?;
    let magics: [(&[u8], _); 6] = [
        (&entry_log::MAGIC, InputKind::EntryLog),
        (&journal::MAGIC, InputKind::Journal),
        (&zookeeper::SNAPSHOT_MAGIC, InputKind::Snapshot),
        (&zookeeper::LOG_MAGIC, InputKind::TransactionLog),
        (&bundle::MAGIC, InputKind::Bundle),
        (&replay_file::MAGIC, InputKind::ReplayFile),
    ];
    match magics
        .into_iter()
        .find(|(magic, _)| head.starts_with(magic))
        .map(|(_, kind)| kind)
        .or_else(|| by_name(input, &head))
    {
        Some(kind) => Ok(Some(kind)),
        None => {
            let mut text = Vec::new();
            encoding::decode(&input.origin.head(TEXT_HEAD_BYTES)?[..]).read_to_end(&mut text)?;
            match by_text(&text) {
                None if zero_bytes_hide_an_input(input, text) => {
                    Err(io::Error::new(ErrorKind::InvalidData, NotText::ZeroBytes))
                }
                kind => Ok(kind),
            }
        }
    }
}

/// Whether an unrecognised text would have been read but for its zero bytes. Such a file is refused even in a walked
/// folder, where skipping it could leave a namespace out in silence.
fn zero_bytes_hide_an_input(input: &Input, mut text: Vec<u8>) -> bool {
    text.retain(|byte| *byte != 0);
    match by_text(&text) {
        Some(InputKind::JsonLines | InputKind::Empty) => input.is_named,
        kind => kind.is_some(),
    }
}

/// For the files that have no magic, and for those whose magic is damaged or not yet written.
fn by_name(input: &Input, head: &[u8]) -> Option<InputKind> {
    let mut parts = input.file_name().split('.');
    let in_bookie = || head.is_empty() || input.folder().join("VERSION").exists();
    let in_zookeeper = || input.folder().ends_with("version-2") && zookeeper::zxid_in_name(input.file_name()).is_some();
    Some(match (parts.next()?, parts.next()) {
        ("VERSION", _) if in_bookie() || memmem::find(head, b"bookieHost").is_some() => InputKind::Cookie,
        ("lastMark", _) => InputKind::LastMark,
        ("lastId", _) => InputKind::LastLogId,
        ("DIRTY", _) => InputKind::Empty,
        ("snapshot", _) if in_zookeeper() => InputKind::Snapshot,
        ("log", _) if in_zookeeper() => InputKind::TransactionLog,
        (_, Some("log")) if input.number().is_some() && in_bookie() => InputKind::EntryLog,
        (_, Some("txn")) if input.number().is_some() && in_bookie() => InputKind::Journal,
        _ => return None,
    })
}

fn by_text(text: &[u8]) -> Option<InputKind> {
    let has = |marker: &str| memmem::find(text, marker.as_bytes()).is_some();
    let has_key = |key: &str| {
        let quoted = format!("\"{key}\"");
        memmem::find_iter(text, &quoted).any(|at| text[at + quoted.len()..].trim_ascii_start().starts_with(b":"))
    };
    Some(match () {
        () if has_key("topic") && !has_key("ledgers") && (has_key("policies") || has_key("global")) => {
            InputKind::JsonLines
        }
        () if memmem::find(text, dump::MARKER).is_some() || has("\n00000000 0E 01 ") => InputKind::Dump,
        () if has("ledgerID: ") && (has("LedgerMetadata{") || has("ListLedgersCommand")) => InputKind::LedgerList,
        () if ["lastConfirmedEntry", "entriesAddedCounter", "ledgers", "getSchemaResponses", "schemaInfo"]
            .into_iter()
            .any(has_key) =>
        {
            InputKind::AdminJson
        }
        () if has("topicPoliciesEvent") && (has_key("data") || has_key("schema")) => InputKind::AdminJson,
        () if has("org.apache.bookkeeper") && has(" INFO ") => InputKind::Empty,
        () => return None,
    })
}
