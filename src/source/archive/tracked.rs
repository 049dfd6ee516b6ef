//! Watches the stream of an archive. The `tar` crate takes the stream's end for the archive's, and reads a header of
//! any size into memory.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use super::BLOCK;
use crate::limits;
use crate::progress::Progress;

#[derive(Default)]
pub struct Tracker {
    position: Cell<u64>,
    /// Where the data of the latest member ends, with its padding.
    member_end: Cell<u64>,
    has_ended: Cell<bool>,
    has_failed: Cell<bool>,
}

pub struct Tracked<'a, R>(R, &'a Tracker);

impl Tracker {
    pub fn watch<R>(&self, stream: R) -> Tracked<'_, R> {
        Tracked(stream, self)
    }

    /// A member's headers have been read, and it has that many bytes stored.
    pub fn expect_data(&self, size: u64) {
        let padded = size.checked_next_multiple_of(BLOCK as u64).unwrap_or(u64::MAX);
        self.member_end.set(self.position.get().saturating_add(padded));
    }

    /// A whole archive has blocks of zeros after its last member.
    pub fn has_passed_the_end_mark(&self) -> bool {
        self.position.get() >= self.member_end.get().saturating_add(BLOCK as u64)
    }

    /// Why a header could not be read. The crate's own words quote the damaged bytes, which may be a secret.
    pub fn explain(&self, error: io::Error) -> io::Error {
        match () {
            () if self.has_failed.get() => error,
            () if self.has_ended.get() => ErrorKind::UnexpectedEof.into(),
            () => io::Error::other(format!(
                "the archive has a damaged header before offset {}. Copy it again",
                self.position.get()
            )),
        }
    }
}

impl<R: Read> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Tracked(stream, tracker) = self;
        if tracker.position.get().saturating_sub(tracker.member_end.get()) > limits::MEMBER_HEADER_BYTES {
            tracker.has_failed.set(true);
            let limit = limits::MEMBER_HEADER_BYTES;
            return Err(io::Error::other(format!("what lies between two members is past the limit of {limit} bytes")));
        }
        let size = stream.read(buffer).inspect_err(|_| tracker.has_failed.set(true))?;
        tracker.position.update(|position| position + size as u64);
        tracker.has_ended.set(size == 0 && !buffer.is_empty());
        Ok(size)
    }
}

impl<T: AsRef<[u8]>> Seek for Tracked<'_, io::Cursor<T>> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = self.0.seek(to)?;
        self.1.position.set(position.min(self.0.get_ref().as_ref().len() as u64));
        Ok(position)
    }
}

/// Reports the bytes that are read as progress.
pub struct Reported<'a, R> {
    pub stream: R,
    pub progress: &'a dyn Progress,
}

impl<R: Read> Read for Reported<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|size| self.progress.advance(*size as u64))
    }
}
