//! Tells which kind of input a file is, by its first bytes.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use memchr::memmem;

use super::input::{Input, InputKind};
use super::{admin_json, archive, json_lines, json_text};
use crate::bookkeeper::{dump, entry_log, journal};
use crate::encoding::{self, NotText};
use crate::{bundle, limits, replay_file, zookeeper};

pub const LOST_AND_FOUND: &str = "lost+found";

/// Whether a file in a folder is never an input. rsync, NFS, editors and macOS give what they leave behind a name with a
/// leading dot, and such a file can be a part of an input.
pub fn is_leftover(path: &Path) -> bool {
    let in_folder = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        || [".rsync-partial", ".~tmp~"].into_iter().any(in_folder)
}

/// `None` for a file that is none of the inputs.
pub fn kind(input: &Input) -> io::Result<Option<InputKind>> {
    let file = File { path: &input.path, is_named: input.is_named, has_cookie: &|| input.has_beside("VERSION") };
    let head = input.origin.head(archive::BLOCK)?;
    match file.by_magic(&head) {
        Some(kind) => Ok(file.if_wanted(kind)),
        None if head.len() < archive::BLOCK => file.by_text(&head),
        None => file.by_text(&input.origin.head(limits::TEXT_HEAD_BYTES)?),
    }
}

/// Whether a member of an archive can be an input, whatever the other members are.
pub fn may_be_input(path: &Path, head: &[u8]) -> bool {
    let file = File { path, is_named: false, has_cookie: &|| true };
    match file.by_magic(head) {
        Some(kind) => file.if_wanted(kind).is_some(),
        None => !matches!(file.by_text(head), Ok(None)),
    }
}

/// Why a file that is none of the inputs may have held some. Java's own archives are zip files too.
fn why_suspect(name: &str, head: &[u8]) -> Option<&'static str> {
    let other_archives: [&[u8]; 4] = [b"PK\x03\x04", b"\xfd7zXZ\0", b"BZh", b"7z\xbc\xaf"];
    let name = name.to_ascii_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if other_archives.iter().any(|magic| head.starts_with(magic)) && !ends_with(&[".jar", ".nar"]) {
        return Some(
            "of archives and compressed files, only tar, gzip and zstd are read. Unpack it, and pass what it holds",
        );
    }
    ends_with(&[".tar", ".tgz", ".tzst", ".tar.gz", ".tar.zst", ".bundle"]).then_some(
        "it is named like an archive or a bundle, but does not start with a whole header of one. Copy it again",
    )
}

/// For a file in a folder or an archive that is none of the inputs.
pub fn warning_if_skipped(name: &str, head: &[u8]) -> Option<String> {
    why_suspect(name, head).map(|reason| format!("{name} was skipped: {reason}"))
}

pub fn why_unknown(name: &str, head: &[u8]) -> &'static str {
    if head.trim_ascii().is_empty() {
        return "it is empty";
    }
    why_suspect(name, head).unwrap_or(
        "it is none of the inputs that ledgerlift reads: an entry log, a journal, a ZooKeeper snapshot or log, a \
         `bookkeeper shell` dump, the stats or schemas of __change_events, a bundle, a replay file, the output of \
         `cat`, or a tar archive",
    )
}

/// What is known of a file beside its bytes.
struct File<'a> {
    path: &'a Path,
    is_named: bool,
    /// Whether a bookie's VERSION file lies beside it.
    has_cookie: &'a dyn Fn() -> bool,
}

impl File<'_> {
    /// Our own outputs count only when they are named, so that a folder can hold them beside the inputs.
    fn if_wanted(&self, kind: InputKind) -> Option<InputKind> {
        (self.is_named || !matches!(kind, InputKind::ReplayFile | InputKind::JsonLines)).then_some(kind)
    }

    fn by_magic(&self, head: &[u8]) -> Option<InputKind> {
        let magics: [(&[u8], _); 6] = [
            (&entry_log::MAGIC, InputKind::EntryLog),
            (&journal::MAGIC, InputKind::Journal),
            (&zookeeper::SNAPSHOT_MAGIC, InputKind::Snapshot),
            (&zookeeper::LOG_MAGIC, InputKind::TransactionLog),
            (&bundle::MAGIC, InputKind::Bundle),
            (&replay_file::MAGIC, InputKind::ReplayFile),
        ];
        let by_magic = || magics.into_iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, kind)| kind);
        archive::is_tar(head).then_some(InputKind::Archive).or_else(by_magic).or_else(|| self.by_name(head))
    }

    /// For the files that have no magic, and for those whose magic is damaged or not yet written.
    fn by_name(&self, head: &[u8]) -> Option<InputKind> {
        let name = self.path.file_name()?.to_str()?;
        let is_number = |stem| u64::from_str_radix(stem, 16).is_ok();
        let in_bookie = || head.is_empty() || (self.has_cookie)();
        let in_zookeeper = || {
            self.path.parent().is_some_and(|folder| folder.ends_with("version-2"))
                && zookeeper::zxid_in_name(name).is_some()
        };
        let mut parts = name.split('.');
        Some(match (parts.next()?, parts.next()) {
            ("VERSION", _) if in_bookie() || memmem::find(head, b"bookieHost").is_some() => InputKind::Cookie,
            ("lastMark", _) => InputKind::LastMark,
            ("lastId", _) => InputKind::LastLogId,
            ("DIRTY", _) => InputKind::Empty,
            ("snapshot", _) if in_zookeeper() => InputKind::Snapshot,
            ("log", _) if in_zookeeper() => InputKind::TransactionLog,
            (stem, Some("log")) if is_number(stem) && in_bookie() => InputKind::EntryLog,
            (stem, Some("txn")) if is_number(stem) && in_bookie() => InputKind::Journal,
            _ => return None,
        })
    }

    /// What would be an input but for its zero bytes, or for the lines above it, is refused even in a walked folder,
    /// where skipping it could leave a namespace out in silence.
    fn by_text(&self, head: &[u8]) -> io::Result<Option<InputKind>> {
        if let Some(start) = archive::start_below_text(head) {
            let problem = format!(
                "lines of text come before its archive. `tail -c +{}` cuts them off; if they are compressed too, \
                 decompress the file first",
                start + 1
            );
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        let (mut decoded, mut text) = (Vec::with_capacity(head.len()), Vec::with_capacity(head.len() + 1));
        encoding::decode(head).read_to_end(&mut decoded)?;
        if encoding::lines_end_in_cr(&decoded) {
            encoding::turn_cr_to_lf(&mut decoded);
        }
        encoding::strip_escape_codes(&decoded, &mut text)?;
        let kind = |text: &[u8]| self.by_structure(text).and_then(|kind| self.if_wanted(kind));
        match kind(&text) {
            None if text.contains(&0) => {
                text.retain(|byte| *byte != 0);
                kind(&text).map_or(Ok(None), |_| Err(io::Error::new(ErrorKind::InvalidData, NotText::ZeroBytes)))
            }
            kind => Ok(kind),
        }
    }

    fn by_structure(&self, text: &[u8]) -> Option<InputKind> {
        let has = |marker: &str| memmem::find(text, marker.as_bytes()).is_some();
        let by_members = json_text::outermost_keys(text, admin_json::SCHEMA_LIST).find_map(|keys| match () {
            () if json_lines::is_row(&keys) => Some(InputKind::JsonLines),
            () if admin_json::is_document(&keys, text) => Some(InputKind::AdminJson),
            () => None,
        });
        let lists_ledgers = || has("ListLedgersCommand") || json_text::lines(text).any(is_ledger_id);
        Some(match by_members {
            Some(InputKind::JsonLines) => InputKind::JsonLines,
            _ if memmem::find(text, dump::MARKER).is_some() || has("\n00000000 0E 01 ") => InputKind::Dump,
            _ if has("ledgerID: ") && (lists_ledgers() || (self.is_named && has("LedgerMetadata{"))) => {
                InputKind::LedgerList
            }
            Some(kind) => kind,
            // What follows is damaged or empty. It is recognised so that reading it says what is wrong.
            None if json_text::lines(text).any(admin_json::starts_with_its_key) => InputKind::AdminJson,
            None if !self.is_named => return None,
            None if json_text::keys_in(text).any(|key| admin_json::KEYS.contains(&key)) => InputKind::AdminJson,
            None if json_text::keys_in(text).any(|key| json_lines::ROW_KEYS.contains(&key)) => InputKind::JsonLines,
            None if has("org.apache.bookkeeper") && has(" INFO ") => InputKind::Empty,
            None => return None,
        })
    }
}

/// The line that `listledgers` prints above each ledger's metadata. A broker's log can mention a ledger in like words.
fn is_ledger_id(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.split_once("ledgerID: ").is_some_and(|(before, rest)| {
        let is_all_the_message = before.trim_end().chars().next_back().is_none_or(|last| !last.is_alphanumeric());
        is_all_the_message && rest.split_whitespace().next().is_some_and(|id| id.parse::<i64>().is_ok())
    })
}
