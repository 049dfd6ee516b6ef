//! An output file that appears whole or not at all, readable by its owner alone.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

pub struct Output {
    pub file: File,
    path: PathBuf,
    overwrite: bool,
    /// `None` where the file has no name yet, so that not even `kill -9` can leave it behind.
    temporary: Option<TempPath>,
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_name() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".ledgerlift-");
    builder
}

impl Output {
    /// Fails with `AlreadyExists` if the path is taken and `overwrite` is off.
    pub fn create(path: &Path, overwrite: bool) -> io::Result<Self> {
        match path.metadata() {
            Ok(existing) if !existing.is_file() => return Err(io::Error::other("it is not a regular file")),
            _ if !overwrite && path.symlink_metadata().is_ok() => return Err(ErrorKind::AlreadyExists.into()),
            _ => {}
        }
        // A symbolic link is written through. Renaming the new file to the link's own name would replace the link.
        let dangles = |_| io::Error::other("it is a link that leads nowhere. Name the file that it should lead to");
        let path = &if path.is_symlink() { path.canonicalize().map_err(dangles)? } else { path.to_owned() };
        let (file, temporary) = match unnamed::create(folder(path)) {
            Some(file) => (file, None),
            None => temporary_name()
                .tempfile_in(folder(path))
                .map(|named| named.into_parts())
                .map(|(file, name)| (file, Some(name)))?,
        };
        Ok(Output { file, path: path.to_owned(), overwrite, temporary })
    }

    pub fn commit(self) -> io::Result<()> {
        let Output { file, path, overwrite, temporary } = self;
        file.sync_all()?;
        match temporary {
            None if !overwrite => unnamed::link(&file, &path)?,
            None => temporary_name().make_in(folder(&path), |name| unnamed::link(&file, name))?.persist(&path)?,
            Some(temporary) if overwrite => temporary.persist(&path)?,
            Some(temporary) => temporary.persist_noclobber(&path)?,
        }
        // The file is in place by now, and some file systems cannot sync a directory.
        let _ = File::open(folder(&path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, PathBuf, io};

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR)
            .ok()
            .map(File::from)
            .filter(|file| handle(file).exists())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{ErrorKind, File, Path, io};

    pub fn create(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
