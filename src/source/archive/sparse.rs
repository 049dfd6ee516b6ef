//! Sparse members in PAX archives, which bsdtar and `tar --format=posix -S` write. The `tar` crate fills in the holes
//! only of GNU's older kind.
//!
//! Such a member stores just its stretches of data. Their offsets and sizes are in its `GNU.sparse` attributes, or from
//! version 1.0 in decimal lines before the data: their count, then each offset and size, padded to a whole block.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::BLOCK;
use crate::limits;

#[derive(Default)]
pub struct SparseFile {
    /// The member's own name is a made-up one, if this is given.
    pub name: Option<PathBuf>,
    size: u64,
    /// An offset and a size for each stretch of data.
    map: Vec<u64>,
    has_map_before_data: bool,
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the map of a sparse member is damaged. Copy the archive again")
}

fn number(digits: &[u8]) -> io::Result<u64> {
    str::from_utf8(digits).ok().and_then(|digits| digits.trim().parse().ok()).ok_or_else(damaged)
}

impl SparseFile {
    /// `None` for a member of any other kind.
    pub fn of<R: Read>(entry: &mut tar::Entry<'_, R>) -> io::Result<Option<Self>> {
        if !entry.header().entry_type().is_file() {
            return Ok(None);
        }
        let mut sparse = None;
        // The crate cannot parse an attribute with a line break in it, as macOS writes. None of ours has one.
        for attribute in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = attribute.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let (sparse, value): (&mut SparseFile, _) = (sparse.get_or_insert_default(), attribute.value_bytes());
            match key {
                b"name" => sparse.name = Some(std::ffi::OsStr::from_bytes(value).into()),
                b"size" | b"realsize" => sparse.size = number(value)?,
                b"major" => sparse.has_map_before_data = number(value)? > 0,
                b"offset" | b"numbytes" => sparse.map.push(number(value)?),
                b"map" => sparse.map = value.split(|byte| *byte == b',').map(number).collect::<Result<_, _>>()?,
                _ => {}
            }
        }
        Ok(sparse)
    }

    /// The whole file, holes and all, from the bytes that are stored for it.
    pub fn reader(mut self, stored: impl Read) -> io::Result<impl Read> {
        let mut stored = BufReader::new(stored);
        if self.has_map_before_data {
            let (mut lines, mut line) = ((&mut stored).take(limits::MEMBER_HEADER_BYTES), Vec::new());
            let mut next = || {
                line.clear();
                lines.read_until(b'\n', &mut line).and_then(|_| number(&line))
            };
            self.map = (0..next()?.saturating_mul(2)).map(|_| next()).collect::<Result<_, _>>()?;
            let read = limits::MEMBER_HEADER_BYTES - lines.limit();
            stored.read_exact(&mut vec![0; (read.next_multiple_of(BLOCK as u64) - read) as usize])?;
        }
        let stretches: Vec<_> = self.map.as_chunks().0.iter().copied().chain([[self.size, 0]]).collect();
        let is_in_order =
            |[[offset, size], [next, _]]: &[[u64; 2]; 2]| offset.checked_add(*size).is_some_and(|end| end <= *next);
        if !stretches.array_windows().all(is_in_order) {
            return Err(damaged());
        }
        Ok(Filled { stored, stretches: stretches.into_iter().peekable(), position: 0 })
    }
}

struct Filled<R> {
    stored: R,
    /// Those not yet read to their end. The last is an empty one at the file's end.
    stretches: std::iter::Peekable<std::vec::IntoIter<[u64; 2]>>,
    position: u64,
}

impl<R: Read> Read for Filled<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stretches.next_if(|[offset, size]| offset + size <= self.position).is_some() {}
        let Some(&[offset, size]) = self.stretches.peek().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        let read = match self.position < offset {
            true => io::repeat(0).take(offset - self.position).read(buffer)?,
            false => (&mut self.stored).take(offset + size - self.position).read(buffer)?,
        };
        self.position += read as u64;
        if read == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(read) }
    }
}
