//! Lists the input files: those that were named, and those in folders and archives.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::archive::{self, Unpacked};
use super::content::ByteSource;
use super::input::{Identity, Input, InputKind, Opened, identity, unreadable};
use super::{Error, admin_json, expansion, recognition};
use crate::progress::{Progress, Unit};
use crate::{limits, zookeeper};

const SMALL_FILE_BYTES: u64 = 32 << 10;

#[derive(Default)]
pub struct Walked {
    /// By path, so that the order of the arguments makes no difference.
    pub inputs: Vec<Input>,
    /// Those of the inputs, and of the archives that they were in.
    pub identities: HashSet<Identity>,
    pub skipped: u64,
    /// Files that were listed and then gone, as happens on a running bookie.
    pub vanished: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub fn walk(paths: &[&Path], progress: &dyn Progress) -> Result<Walked, Error> {
    let (mut walked, mut files, mut others) = (Walked::default(), Vec::new(), Vec::new());
    for &path in paths {
        if path != "-" && path.is_dir() {
            walked.list_directory(path, &mut files)?;
            continue;
        }
        match Opened::at(path)? {
            Opened::File(input) => others.push(input),
            Opened::Stream(input, stream) => walked.read_stream(input, stream, &mut others, progress)?,
        }
    }
    files.par_extend(others.into_par_iter().map(Examined::new));

    let archives = walked.keep_inputs(each_once(files))?;
    progress.begin("unpacking", archives.iter().map(|archive| archive.size).sum(), Unit::Bytes);
    let unpacked: Vec<_> = archives.par_iter().with_max_len(1).map(|file| archive::of_file(file, progress)).collect();
    let mut members = Vec::new();
    unpacked.into_iter().try_for_each(|unpacked| unpacked.map(|unpacked| walked.add(unpacked, &mut members)))?;
    walked.skipped += walked.keep_inputs(members.into_par_iter().map(Examined::new).collect())?.len() as u64;

    walked.inputs.par_sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    walked.vanished.sort();
    walked.skip_copies_of_zookeepers_files();
    walked.identities = walked.inputs.iter().chain(&archives).filter_map(|input| input.identity).collect();
    Ok(walked)
}

/// Of the names that one file has in one folder, keeps the one that the user gave, or else the first. Hard links in
/// two folders are still two copies, since a folder is evidence about its bookie.
fn each_once(mut files: Vec<Examined>) -> Vec<Examined> {
    files.par_sort_by(|Examined { input: a, .. }, Examined { input: b, .. }| {
        (!a.is_named, a.path.as_os_str()).cmp(&(!b.is_named, b.path.as_os_str()))
    });
    let (mut names, mut seen) = (HashMap::<_, usize>::new(), HashSet::new());
    files.iter().filter_map(|file| file.input.identity).for_each(|file| *names.entry(file).or_default() += 1);
    files.retain(|Examined { input, .. }| match input.identity {
        Some(file) if names[&file] > 1 => seen.insert((file, identity(input.folder()))),
        _ => true,
    });
    files
}

fn examine(entry: walkdir::Result<walkdir::DirEntry>) -> Found {
    let found = match entry {
        Ok(entry) if !entry.file_type().is_file() || recognition::is_leftover(entry.path()) => Ok(Found::Skipped),
        Ok(entry) => entry
            .metadata()
            .map(|metadata| Found::File(Examined::new(Input::new(entry.path(), false, Some(&metadata))))),
        Err(error) => Err(error),
    };
    found.unwrap_or_else(Found::Failed)
}

enum Found {
    File(Examined),
    Skipped,
    Failed(walkdir::Error),
}

/// A file, with the kind of input that it is, if any.
struct Examined {
    input: Input,
    kind: io::Result<Option<InputKind>>,
}

impl Examined {
    fn new(mut input: Input) -> Self {
        Examined { kind: look_into(&mut input), input }
    }
}

/// Tells a file's kind. Stats and schemas come as two small files for each namespace, and opening those costs as much as
/// parsing them, so a small file is opened only once.
fn look_into(input: &mut Input) -> io::Result<Option<InputKind>> {
    if !(1..=SMALL_FILE_BYTES).contains(&input.size) {
        return recognition::kind(input);
    }
    let in_memory = ByteSource::Captured(input.origin.stored(&input.name)?);
    let origin = std::mem::replace(&mut input.origin, in_memory);
    let kind = recognition::kind(input);
    if let Ok(Some(InputKind::AdminJson)) = kind {
        // A file that fails here is read again with the rest of the metadata, where its error is reported.
        input.documents = admin_json::read(input).ok().flatten();
    }
    input.origin = origin;
    kind
}

impl Walked {
    fn list_directory(&mut self, root: &Path, files: &mut Vec<Examined>) -> Result<(), Error> {
        let entries = walkdir::WalkDir::new(root).follow_links(true).into_iter();
        let entries = entries.filter_entry(|entry| entry.file_name() != recognition::LOST_AND_FOUND);
        let entries = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()));
        // One thread at a time lists folders, while the others look into the files.
        for found in entries.par_bridge().map(examine).collect::<Vec<_>>() {
            match found {
                Found::File(file) => files.push(file),
                Found::Skipped => self.skipped += 1,
                // What a loop leads back to is being walked anyway.
                Found::Failed(error) if error.loop_ancestor().is_some() => {}
                Found::Failed(error) => match (
                    error.path().unwrap_or(root).to_owned(),
                    error.into_io_error().unwrap_or(ErrorKind::Other.into()),
                ) {
                    (path, error) if error.kind() == ErrorKind::NotFound => self.vanished.push(path),
                    (path, error) => return Err(unreadable(&path, error)),
                },
            }
        }
        Ok(())
    }

    /// An archive is unpacked as it arrives, so that members which cannot matter take no room.
    fn read_stream(
        &mut self,
        input: Input,
        mut stream: impl Read,
        files: &mut Vec<Input>,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let head =
            expansion::read_head(&mut stream, limits::TEXT_HEAD_BYTES).map_err(|error| input.unreadable(error))?;
        let first_block =
            expansion::decompressed(&head[..]).and_then(|plain| expansion::read_head(plain, archive::BLOCK));
        let stream = io::Cursor::new(head).chain(stream);
        if first_block.is_ok_and(|block| archive::is_tar(&block)) {
            progress.begin("unpacking", 0, Unit::Bytes);
            self.add(archive::of_stream(&input, stream, progress)?, files);
        } else {
            files.push(input.with_bytes_of(stream)?);
        }
        Ok(())
    }

    fn add(&mut self, unpacked: Unpacked, files: &mut Vec<Input>) {
        self.skipped += unpacked.skipped;
        self.warnings.extend(unpacked.warnings);
        files.extend(unpacked.members);
    }

    /// Keeps the files that are inputs, and gives those that are archives.
    fn keep_inputs(&mut self, files: Vec<Examined>) -> Result<Vec<Input>, Error> {
        let mut archives = Vec::new();
        for Examined { input, kind } in files {
            match kind {
                Ok(Some(InputKind::Archive)) => archives.push(input),
                Ok(Some(kind)) => self.inputs.push(Input { kind, ..input }),
                Ok(None) => {
                    let head = input.origin.head(archive::BLOCK).unwrap_or_default();
                    if input.is_named {
                        return Err(input.invalid(recognition::why_unknown(&input.name, &head)));
                    }
                    self.skipped += 1;
                    self.warnings.extend(recognition::warning_if_skipped(&input.name, &head));
                }
                Err(error) if error.kind() == ErrorKind::NotFound && !input.is_named => self.vanished.push(input.path),
                Err(error) => return Err(input.unreadable(error)),
            }
        }
        Ok(archives)
    }

    /// ZooKeeper's files say by their names where they start. One such as `log.20~` or `log.20.part` that lies beside
    /// `log.20` is a stray copy of it. Any other misnamed one is refused when it is read, as it may be the only copy.
    fn skip_copies_of_zookeepers_files(&mut self) {
        let is_copy = |input: &Input| {
            let is_zookeepers = matches!(input.kind, InputKind::Snapshot | InputKind::TransactionLog);
            let has_original = || {
                let original = zookeeper::original_name(input.file_name());
                original.is_some_and(|original| original != input.file_name() && input.has_beside(original))
            };
            is_zookeepers && !input.is_named && has_original()
        };
        self.skipped += self.inputs.extract_if(.., |input| is_copy(input)).count() as u64;
    }
}
