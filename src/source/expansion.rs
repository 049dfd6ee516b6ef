//! Decompresses a file within the limits on how far it may expand.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Write};

use crate::bytes::{Reader, all_zero};
use crate::limits;

const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const CHUNK_BYTES: u64 = 1 << 18;

#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Zstd,
    /// snappy-java's stream, which ZooKeeper can write its snapshots in.
    Snappy,
}

impl Codec {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Codec::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
            _ => head.starts_with(SNAPPY_MAGIC).then_some(Codec::Snappy),
        }
    }

    pub fn reader<'a>(self, stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Codec::Zstd => Box::new(zstd::Decoder::new(stored)?),
            Codec::Snappy => Box::new(SnappyStream { stored: BufReader::new(stored), block: io::Cursor::default() }),
        })
    }
}

/// Up to `size` bytes from the stream.
pub fn read_head(stream: impl Read, size: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(size.min(1 << 14));
    stream.take(size as u64).read_to_end(&mut head).map(|_| head)
}

/// The stream's bytes, decompressed if it starts as a compressed one does.
pub fn decompressed<'a>(mut stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let magic = read_head(&mut stored, SNAPPY_MAGIC.len())?;
    let codec = Codec::of(&magic);
    let stored = io::Cursor::new(magic).chain(stored);
    match codec {
        Some(codec) => codec.reader(stored),
        None => Ok(Box::new(stored)),
    }
}

/// How much of one stored file has been read, and what that has grown to.
#[derive(Default)]
pub struct Expansion {
    stored: Cell<u64>,
    expanded: Cell<u64>,
}

impl Expansion {
    /// The stored file must be read through this.
    pub fn count<'a>(&'a self, stored: impl Read + 'a) -> impl Read + 'a {
        Counted { stream: stored, count: &self.stored }
    }

    /// For a stored file that is mapped, and not read as a stream.
    pub fn count_whole(&self, size: u64) {
        self.stored.set(size);
    }

    /// Copies bytes that came out of the stored file, and gives how many it wrote.
    ///
    /// Journals and ZooKeeper's logs end in many megabytes of preallocated zeros, so zeros are only counted, and are
    /// written out in full only if other bytes follow them.
    pub fn copy(&self, mut plain: impl Read, mut out: impl Write) -> io::Result<u64> {
        let (mut chunk, mut written, mut zeros) = (Vec::new(), 0, 0);
        loop {
            chunk.clear();
            let size = (&mut plain).take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64;
            let is_zero = all_zero(&chunk);
            let allowed = limits::FREE_EXPANSION_BYTES.max(self.stored.get().saturating_mul(limits::EXPANSION_RATIO));
            let may_be_preallocated = is_zero && zeros + size <= limits::TRAILING_ZERO_BYTES;
            if !may_be_preallocated && self.expanded.get() + zeros + size > allowed {
                let limit = limits::EXPANSION_RATIO;
                return Err(io::Error::other(format!(
                    "it expands past the limit of {limit} times its size. If it is genuine, unpack it first"
                )));
            }
            if size == 0 {
                return Ok(written + io::copy(&mut io::repeat(0).take(zeros.min(CHUNK_BYTES)), &mut out)?);
            }
            if is_zero {
                zeros += size;
                continue;
            }
            io::copy(&mut io::repeat(0).take(zeros), &mut out)?;
            out.write_all(&chunk)?;
            written += zeros + size;
            self.expanded.update(|expanded| expanded + zeros + size);
            zeros = 0;
        }
    }
}

struct Counted<'a, R> {
    stream: R,
    count: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // What a decoder has read ahead counts too, and must stay small beside the free expansion.
        let most = buffer.len().min(1 << 15);
        self.stream.read(&mut buffer[..most]).inspect(|size| self.count.update(|count| count + *size as u64))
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
