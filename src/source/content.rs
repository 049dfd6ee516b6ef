//! Gets at an input's bytes: mapped, or streamed through decompression and text decoding into a temporary file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::{SpooledData, SpooledTempFile};

use super::expansion::{self, Codec, Expansion};
use super::mapped::Mapped;
use crate::{encoding, limits};

/// Smaller files are read, as the number of maps in a process is limited.
const MAP_FROM_BYTES: u64 = 64 << 10;
const SPOOL_IN_MEMORY_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Content {
    Mapped(Mapped),
    Owned(Arc<Vec<u8>>),
}

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        match self {
            Content::Mapped(mapped) => mapped.as_ref(),
            Content::Owned(bytes) => bytes,
        }
    }
}

impl std::ops::Deref for Content {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.as_ref()
    }
}

impl Content {
    /// `file` must be at its start.
    fn of_file(file: File, name: &str) -> io::Result<Self> {
        let size = file.metadata()?.len();
        if size >= MAP_FROM_BYTES {
            return Ok(Content::Mapped(Mapped::new(&file, name)?));
        }
        // `take` keeps `read_to_end` from asking for the size and the position again, which counts among many files.
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(u64::MAX).read_to_end(&mut bytes).map(|_| Content::Owned(bytes.into()))
    }

    /// `None` if `bytes` go past the end.
    pub fn part(&self, bytes: Range<usize>) -> Option<Self> {
        Some(match self {
            Content::Mapped(mapped) => Content::Mapped(mapped.part(bytes)?),
            Content::Owned(all) => Content::Owned(all.get(bytes)?.to_vec().into()),
        })
    }

    pub fn mapped(&self) -> Option<&Mapped> {
        match self {
            Content::Mapped(mapped) => Some(mapped),
            Content::Owned(_) => None,
        }
    }

    /// The same text in UTF-8, without a byte order mark, and with line feeds.
    pub fn into_text(self, name: &str) -> io::Result<Self> {
        let head = &self[..self.len().min(limits::TEXT_HEAD_BYTES)];
        let lines_end_in_cr = encoding::lines_end_in_cr(head);
        if !encoding::has_byte_order_mark(head) && !lines_end_in_cr {
            // A dump can run to gigabytes, so text that needs no change stays where it is mapped.
            return Ok(self);
        }
        let mut decoded = encoding::decode(&self[..]);
        let mut spool = Spool::default();
        let mut buffer = vec![0; 1 << 16];
        loop {
            let size = decoded.read(&mut buffer)?;
            if size == 0 {
                return spool.finish(name);
            }
            let text = &mut buffer[..size];
            if lines_end_in_cr {
                encoding::turn_cr_to_lf(text);
            }
            spool.write_all(text)?;
        }
    }

    /// The same text without a terminal's escape codes, unless its first `searched` bytes have none.
    pub fn without_escape_codes(self, searched: usize, name: &str) -> io::Result<Self> {
        if !encoding::has_escape_codes(&self[..self.len().min(searched)]) {
            return Ok(self);
        }
        let mut spool = BufWriter::new(Spool::default());
        encoding::strip_escape_codes(&self, &mut spool)?;
        spool.into_inner()?.finish(name)
    }
}

/// Bytes that move from memory to an unnamed temporary file as they grow.
pub struct Spool(SpooledTempFile);

impl Default for Spool {
    fn default() -> Self {
        Spool(SpooledTempFile::new(SPOOL_IN_MEMORY_BYTES))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let in_temporary_folder = |error: io::Error| {
            io::Error::new(error.kind(), format!("{error}, in the temporary folder. TMPDIR chooses another"))
        };
        self.0.write(bytes).map_err(in_temporary_folder)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Spool {
    pub fn finish(self, name: &str) -> io::Result<Content> {
        match self.0.into_inner() {
            SpooledData::InMemory(cursor) => Ok(Content::Owned(cursor.into_inner().into())),
            SpooledData::OnDisk(mut file) => file.rewind().and_then(|()| Content::of_file(file, name)),
        }
    }
}

/// Where an input's bytes come from. No file stays open between calls.
#[derive(Clone)]
pub enum ByteSource {
    File(PathBuf),
    /// Standard input or a pipe, which can be read only once, or a member of an archive.
    Captured(Content),
}

impl ByteSource {
    pub fn capture(mut stream: impl Read, name: &str) -> io::Result<Self> {
        let mut spool = Spool::default();
        io::copy(&mut stream, &mut spool)?;
        spool.finish(name).map(ByteSource::Captured)
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            ByteSource::File(path) => Box::new(File::open(path)?),
            ByteSource::Captured(content) => Box::new(&content[..]),
        })
    }

    /// Up to `size` bytes from the start, decompressed. Damage further on is reported by [`ByteSource::content`].
    pub fn head(&self, size: usize) -> io::Result<Vec<u8>> {
        let mut head = Vec::with_capacity(size.min(1 << 14));
        let result = expansion::decompressed(self.open()?)?.take(size as u64).read_to_end(&mut head);
        if head.is_empty() { result.map(|_| head) } else { Ok(head) }
    }

    /// All of it, as it is stored.
    pub fn stored(&self, name: &str) -> io::Result<Content> {
        match self {
            ByteSource::File(path) => Content::of_file(File::open(path)?, name),
            ByteSource::Captured(content) => Ok(content.clone()),
        }
    }

    /// All of it, decompressed.
    pub fn content(&self, name: &str) -> io::Result<Content> {
        let stored = self.stored(name)?;
        let Some(codec) = Codec::of(&stored) else { return Ok(stored) };
        let (expansion, mut spool) = (Expansion::default(), Spool::default());
        expansion.copy(codec.reader(expansion.count(&stored[..]))?, &mut spool)?;
        spool.finish(name)
    }
}
