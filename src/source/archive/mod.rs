//! Reads a tar archive as if it were the folder that it holds. Nothing is ever written under a member's own path.
//!
//! The members of a plain archive on disk are read where they lie. Any others that can be inputs are copied, one after
//! the other, into one unnamed temporary file.

mod header;
mod sparse;
mod tracked;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, ErrorKind, Read};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use tar::{Archive, Entries, Entry, EntryType};

use self::header::is_volume_label;
pub use self::header::{BLOCK, is_tar, start_below_text};
use self::sparse::SparseFile;
use self::tracked::{Reported, Tracker};
use super::content::{ByteSource, Content, Spool};
use super::expansion::{self, Codec, Expansion};
use super::input::{Input, InputKind};
use super::{Error, recognition};
use crate::limits;
use crate::progress::Progress;

#[derive(Default)]
pub struct Unpacked {
    /// Those that may be inputs, not yet recognised.
    pub members: Vec<Input>,
    pub skipped: u64,
    pub warnings: Vec<String>,
}

pub fn of_file(archive: &Input, progress: &dyn Progress) -> Result<Unpacked, Error> {
    let unreadable = |source| archive.unreadable(source);
    let stored = archive.origin.stored(&archive.name).map_err(unreadable)?;
    if Codec::of(&stored).is_some() || is_volume_label(&stored) {
        return of_stream(archive, archive.origin.open().map_err(unreadable)?, progress);
    }
    let (expansion, tracker) = (Expansion::default(), Tracker::default());
    expansion.count_whole(stored.len() as u64);
    let mut unpacker = Unpacker::new(archive, &expansion);
    let mut tar = Archive::new(tracker.watch(io::Cursor::new(&stored[..])));
    tar.set_ignore_zeros(true);
    let entries = tar.entries_with_seek().map_err(unreadable)?;
    unpacker.read_entries(entries, &tracker, Path::new(""), Some(&stored))?;
    progress.advance(archive.size);
    unpacker.finish()
}

/// `stream` has the bytes of `archive`, compressed or not.
pub fn of_stream(archive: &Input, stream: impl Read, progress: &dyn Progress) -> Result<Unpacked, Error> {
    let expansion = Expansion::default();
    let mut unpacker = Unpacker::new(archive, &expansion);
    let plain = expansion::decompressed(expansion.count(Reported { stream, progress }));
    unpacker.read_stream(&mut plain.map_err(|source| archive.unreadable(source))?, Path::new(""))?;
    unpacker.finish()
}

#[derive(Clone)]
enum Member {
    InPlace(Content),
    Spooled(Range<usize>),
    /// To this path from the archive's root, if it stays inside.
    Link(Option<PathBuf>),
    Skipped,
}

struct Unpacker<'a> {
    archive: &'a Input,
    /// One for the archive and all archives within it, so that nesting does not multiply the limits.
    expansion: &'a Expansion,
    depth: usize,
    spool: BufWriter<Spool>,
    spooled: usize,
    /// By their paths from the archive's root. As with `tar -x`, a later member replaces an earlier one.
    members: BTreeMap<PathBuf, Member>,
    /// Of every file and folder.
    paths: HashSet<PathBuf>,
    warnings: Vec<String>,
}

/// `path` within `folder`. Like `tar -x`, it takes no root and no `..` to lead outside.
fn within(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components().filter(|part| matches!(part, Component::Normal(_)))).collect()
}

/// Where a symbolic link leads, unless that is outside the archive.
fn follow(link: &Path, target: &Path) -> Option<PathBuf> {
    target.components().try_fold(link.parent()?.to_owned(), |mut path, part| match part {
        Component::Normal(name) => Some(path.join(name)),
        Component::CurDir => Some(path),
        Component::ParentDir => path.pop().then_some(path),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the archive is cut short. Copy it again")
}

impl<'a> Unpacker<'a> {
    fn new(archive: &'a Input, expansion: &'a Expansion) -> Self {
        let (spool, members, paths) = (BufWriter::new(Spool::default()), BTreeMap::new(), HashSet::new());
        Unpacker { archive, expansion, depth: 1, spool, spooled: 0, members, paths, warnings: Vec::new() }
    }

    fn name(&self, member: &Path) -> String {
        match member.as_os_str().is_empty() {
            true => self.archive.name.clone(),
            false => format!("{}/{}", self.archive.name, member.display()),
        }
    }

    fn unreadable(&self, member: &Path, source: io::Error) -> Error {
        let source = if source.kind() == ErrorKind::UnexpectedEof { cut_short() } else { source };
        Error::Read { path: self.name(member), source }
    }

    /// `root` is the archive's own path, if it lies in another.
    fn read_stream(&mut self, stream: &mut dyn Read, root: &Path) -> Result<(), Error> {
        let tracker = Tracker::default();
        let mut head = expansion::read_head(&mut *stream, BLOCK).map_err(|source| self.unreadable(root, source))?;
        if is_volume_label(&head) {
            head.clear();
        }
        let mut tar = Archive::new(tracker.watch(head.chain(stream)));
        // Archives that follow each other in one stream are all read.
        tar.set_ignore_zeros(true);
        let entries = tar.entries().map_err(|source| self.unreadable(root, source))?;
        self.read_entries(entries, &tracker, root, None)
    }

    /// `stored` is the archive itself, if its members can be read in place.
    fn read_entries<R: Read>(
        &mut self,
        entries: Entries<'_, R>,
        tracker: &Tracker,
        root: &Path,
        stored: Option<&Content>,
    ) -> Result<(), Error> {
        for entry in entries {
            let mut entry = entry.map_err(|source| self.unreadable(root, tracker.explain(source)))?;
            let size = if entry.header().entry_type().is_gnu_sparse() {
                entry.header().entry_size()
            } else {
                Ok(entry.size())
            };
            tracker.expect_data(size.map_err(|source| self.unreadable(root, source))?);
            let described = SparseFile::of(&mut entry).and_then(|sparse| {
                let name = sparse.as_ref().and_then(|sparse| sparse.name.clone());
                Ok((within(root, &name.map_or_else(|| entry.path().map(Into::into), Ok)?), sparse))
            });
            let (path, sparse) = described.map_err(|source| self.unreadable(root, source))?;
            for known in path.ancestors() {
                if !self.paths.insert(self.archive.path.join(known)) {
                    break;
                }
            }
            if let Some(member) = self.read_entry(&mut entry, (root, &path), sparse, stored)? {
                self.members.insert(path, member);
            }
        }
        if tracker.has_passed_the_end_mark() { Ok(()) } else { Err(self.unreadable(root, cut_short())) }
    }

    /// `None` for what is no file, and for an archive, whose own members are added.
    fn read_entry<R: Read>(
        &mut self,
        entry: &mut Entry<'_, R>,
        (root, path): (&Path, &Path),
        sparse: Option<SparseFile>,
        stored: Option<&Content>,
    ) -> Result<Option<Member>, Error> {
        let kind = entry.header().entry_type();
        let is_unwanted = recognition::is_leftover(path) || path.iter().any(|part| part == recognition::LOST_AND_FOUND);
        let target = entry.link_name().map_err(|source| self.unreadable(path, source))?.unwrap_or_default();
        match kind {
            EntryType::Directory | EntryType::XGlobalHeader => return Ok(None),
            EntryType::Link if !is_unwanted => return Ok(self.members.get(&within(root, &target)).cloned()),
            EntryType::Symlink if !is_unwanted => return Ok(Some(Member::Link(follow(path, &target)))),
            EntryType::GNUSparse if !is_unwanted => return self.read_file(entry, path, false),
            EntryType::Regular | EntryType::Continuous if !is_unwanted => {}
            _ => {
                let passed = if kind.is_gnu_sparse() || stored.is_some() {
                    Ok(0)
                } else {
                    self.expansion.copy(entry, io::sink())
                };
                return passed.map(|_| Some(Member::Skipped)).map_err(|source| self.unreadable(path, source));
            }
        }
        if let Some(sparse) = sparse {
            let mut file = sparse.reader(entry).map_err(|source| self.unreadable(path, source))?;
            return self.read_file(&mut file, path, false);
        }
        let Some(stored) = stored else { return self.read_file(entry, path, true) };
        let start = entry.raw_file_position() as usize;
        let content = stored.part(start..start.saturating_add(entry.size() as usize));
        let content = content.ok_or_else(|| self.unreadable(path, cut_short()))?;
        match ByteSource::Captured(content.clone()).head(BLOCK) {
            Ok(head) if is_tar(&head) => self.read_file(&mut &content[..], path, false),
            _ => Ok(Some(Member::InPlace(content))),
        }
    }

    /// With `must_pass`, the file's bytes lie in the way of the next member even if they are not wanted.
    fn read_file(&mut self, file: &mut dyn Read, path: &Path, must_pass: bool) -> Result<Option<Member>, Error> {
        let opened = expansion::decompressed(&mut *file)
            .and_then(|mut plain| Ok((expansion::read_head(&mut plain, limits::TEXT_HEAD_BYTES)?, plain)));
        let (head, rest) = opened.map_err(|source| self.unreadable(path, source))?;
        if is_tar(&head) {
            if self.depth == limits::ARCHIVE_DEPTH {
                let problem = format!("archives lie within each other past the limit of {}. Unpack one", self.depth);
                return Err(Error::Invalid { place: self.name(path), problem: problem.into() });
            }
            self.depth += 1;
            self.read_stream(&mut head.chain(rest), path)?;
            self.depth -= 1;
            return Ok(None);
        }
        if !recognition::may_be_input(path, &head) {
            drop(rest);
            self.warnings.extend(recognition::warning_if_skipped(&self.name(path), &head));
            let passed = self.expansion.copy(head.chain(file.take(if must_pass { u64::MAX } else { 0 })), io::sink());
            return passed.map(|_| Some(Member::Skipped)).map_err(|source| self.unreadable(path, source));
        }
        let size =
            self.expansion.copy(head.chain(rest), &mut self.spool).map_err(|source| self.unreadable(path, source))?;
        let start = self.spooled;
        self.spooled += size as usize;
        Ok(Some(Member::Spooled(start..self.spooled)))
    }

    fn finish(mut self) -> Result<Unpacked, Error> {
        let spool = std::mem::replace(&mut self.spool, BufWriter::new(Spool::default())).into_inner();
        let spooled = spool.map_err(io::Error::from).and_then(|spool| spool.finish(&self.archive.name));
        let spooled = spooled.map_err(|source| self.archive.unreadable(source))?;
        let mut unpacked = Unpacked { warnings: std::mem::take(&mut self.warnings), ..Unpacked::default() };
        let paths = Arc::new(std::mem::take(&mut self.paths));
        for (path, member) in &self.members {
            let member = match member {
                Member::Link(Some(target)) if paths.contains(&self.archive.path.join(target)) => {
                    self.members.get(target)
                }
                Member::Link(_) => {
                    let link = self.name(path);
                    unpacked
                        .warnings
                        .push(format!("{link} is a link to something outside the archive. `tar -h` packs that too"));
                    None
                }
                member => Some(member),
            };
            let content = match member {
                Some(Member::InPlace(content)) => Some(content.clone()),
                Some(Member::Spooled(bytes)) => spooled.part(bytes.clone()),
                _ => None,
            };
            unpacked.skipped += u64::from(content.is_none());
            unpacked.members.extend(content.map(|content| Input {
                name: self.name(path),
                path: self.archive.path.join(path),
                is_named: false,
                kind: InputKind::Empty,
                size: content.len() as u64,
                identity: None,
                origin: ByteSource::Captured(content),
                archive: Some(paths.clone()),
                documents: None,
            }));
        }
        Ok(unpacked)
    }
}
