//! Gets at an input's bytes: mapped, or streamed through decompression and text decoding into a temporary file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::{SpooledData, SpooledTempFile};

use super::mapped::Mapped;
use crate::bytes::{Reader, all_zero};
use crate::{encoding, limits};

/// Smaller files are read, as the number of maps in a process is limited.
const MAP_FROM_BYTES: u64 = 64 << 10;
const SPOOL_IN_MEMORY_BYTES: usize = 1 << 20;
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";

#[derive(Clone)]
pub enum Content {
    Mapped(Arc<Mapped>),
    Owned(Arc<Vec<u8>>),
}

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        match self {
            Content::Mapped(mapped) => (**mapped).as_ref(),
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
    fn of_file(mut file: File, name: &str) -> io::Result<Self> {
        if file.metadata()?.len() >= MAP_FROM_BYTES {
            return Ok(Content::Mapped(Mapped::new(&file, name)?.into()));
        }
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| Content::Owned(bytes.into()))
    }

    pub fn mapped(&self) -> Option<&Mapped> {
        match self {
            Content::Mapped(mapped) => Some(mapped),
            Content::Owned(_) => None,
        }
    }

    /// The same text in UTF-8, without a byte order mark, and with line feeds.
    pub fn into_text(self, name: &str) -> io::Result<Self> {
        let head = &self[..self.len().min(1 << 20)];
        let lines_end_in_cr = !head.contains(&b'\n') && head.contains(&b'\r');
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
                text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            spool.write_all(text)?;
        }
    }
}

/// Bytes that move from memory to an unnamed temporary file as they grow.
pub struct Spool(SpooledTempFile);

impl Default for Spool {
    fn default() -> Self {
        Spool(SpooledTempFile::new(SPOOL_IN_MEMORY_BYTES))
    }
}

impl Spool {
    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let in_temporary_folder = |error: io::Error| {
            io::Error::new(error.kind(), format!("{error}, in the temporary folder. TMPDIR chooses another"))
        };
        self.0.write_all(bytes).map_err(in_temporary_folder)
    }

    pub fn finish(self, name: &str) -> io::Result<Content> {
        match self.0.into_inner() {
            SpooledData::InMemory(cursor) => Ok(Content::Owned(cursor.into_inner().into())),
            SpooledData::OnDisk(file) => Content::of_file(file, name),
        }
    }
}

/// Where an input's bytes come from. No file stays open between calls.
#[derive(Clone)]
pub enum ByteSource {
    File(PathBuf),
    /// Standard input or a pipe, which can be read only once.
    Captured(Content),
}

impl ByteSource {
    pub fn capture(mut stream: impl Read, name: &str) -> io::Result<Self> {
        let mut spool = Spool::default();
        io::copy(&mut stream, &mut spool.0)?;
        spool.finish(name).map(ByteSource::Captured)
    }

    /// Up to `size` bytes from the start, decompressed. Damage further on is reported by [`ByteSource::content`].
    pub fn head(&self, size: usize) -> io::Result<Vec<u8>> {
        let mut stored: Box<dyn Read> = match self {
            ByteSource::File(path) => Box::new(File::open(path)?),
            ByteSource::Captured(content) => Box::new(&content[..]),
        };
        let mut head = Vec::new();
        (&mut stored).take(size as u64).read_to_end(&mut head)?;
        let Some(codec) = Codec::of(&head) else { return Ok(head) };
        let mut plain = Vec::new();
        let result = codec.reader(head.chain(stored))?.take(size as u64).read_to_end(&mut plain);
        if plain.is_empty() { result.map(|_| plain) } else { Ok(plain) }
    }

    /// All of it, decompressed.
    pub fn content(&self, name: &str) -> io::Result<Content> {
        let stored = match self {
            ByteSource::File(path) => Content::of_file(File::open(path)?, name)?,
            ByteSource::Captured(content) => content.clone(),
        };
        match Codec::of(&stored) {
            Some(codec) => expand(codec, &stored)?.finish(name),
            None => Ok(stored),
        }
    }
}

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
    /// snappy-java's stream, which ZooKeeper can write its snapshots in.
    Snappy,
}

impl Codec {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Codec::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
            _ => head.starts_with(SNAPPY_MAGIC).then_some(Codec::Snappy),
        }
    }

    fn reader<'a>(self, stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Codec::Zstd => Box::new(zstd::Decoder::new(stored)?),
            Codec::Snappy => Box::new(SnappyStream { stored: BufReader::new(stored), block: io::Cursor::default() }),
        })
    }
}

/// Decompresses within the limits on expansion. Journals and ZooKeeper's logs end in many megabytes of preallocated
/// zeros, so zeros are only counted, and are written out in full only if other bytes follow them.
fn expand(codec: Codec, stored: &[u8]) -> io::Result<Spool> {
    let unread = std::cell::Cell::new(stored);
    let mut reader = codec.reader(Tracked(&unread))?;
    let mut spool = Spool::default();
    let mut buffer = Vec::new();
    let (mut written, mut zeros) = (0u64, 0u64);
    loop {
        buffer.clear();
        let size = (&mut reader).take(1 << 18).read_to_end(&mut buffer)? as u64;
        let is_zero = all_zero(&buffer);
        zeros += if is_zero { size } else { 0 };
        let consumed = (stored.len() - unread.get().len()) as u64;
        let allowed = limits::FREE_EXPANSION_BYTES.max(consumed.saturating_mul(limits::EXPANSION_RATIO));
        if zeros > limits::TRAILING_ZERO_BYTES || (!is_zero && written + zeros + size > allowed) {
            let limit = limits::EXPANSION_RATIO;
            return Err(io::Error::other(format!(
                "it expands past the limit of {limit} times its size. If it is genuine, decompress it first"
            )));
        }
        if size == 0 {
            return spool.write_all(&vec![0; zeros.min(1 << 18) as usize]).map(|()| spool);
        }
        if !is_zero {
            io::copy(&mut io::repeat(0).take(zeros), &mut spool.0)?;
            written += zeros + size;
            zeros = 0;
            spool.write_all(&buffer)?;
        }
    }
}

/// Reads from a slice, and lets its owner see how much is left.
struct Tracked<'a, 'b>(&'a std::cell::Cell<&'b [u8]>);

impl Read for Tracked<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.0.get();
        let most = buffer.len().min(8192);
        rest.read(&mut buffer[..most]).inspect(|_| self.0.set(rest))
    }
}

/// What snappy-java's `SnappyOutputStream` writes: a 16-byte header, then raw Snappy blocks, each after its `u32` size.
struct SnappyStream<R> {
    stored: BufReader<R>,
    block: io::Cursor<Vec<u8>>,
}

impl<R: Read> Read for SnappyStream<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            let mut take = |size: usize| {
                let mut bytes = Vec::new();
                (&mut self.stored).take(size as u64).read_to_end(&mut bytes).map(|_| bytes)
            };
            let prefix = take(4)?;
            let Some(size) = Reader(&prefix).u32() else { return Ok(0) };
            if SNAPPY_MAGIC.starts_with(&prefix) {
                take(12)?;
                continue;
            }
            let compressed = take(limits::DECOMPRESSED_BYTES.min(size as usize))?;
            if snap::raw::decompress_len(&compressed)? > limits::DECOMPRESSED_BYTES {
                return Err(io::Error::other("a Snappy block is past the size limit"));
            }
            self.block = io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&compressed)?);
        }
        self.block.read(buffer)
    }
}
