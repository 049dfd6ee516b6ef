//! The one buffer that a plan works in: its constants, then the datum, then what has been written so far.
//!
//! Every value is thus a span of the same bytes, with spare bytes behind it. So a short one is read and copied as a
//! whole chunk, with no branch on its length. With exact copies, a history takes 14% more CPU time.

use std::ops::Range;

use super::wire::{self, Fault};
use crate::bytes::Reader;
use crate::limits;

const CHUNK: usize = 32;
/// All but the largest events are rewritten within this many bytes of the start.
const NEAR: usize = 4096;

/// The next bytes. Those past the datum mean nothing, and a plan that goes on to them fails in the end.
pub(super) type Ahead = [u8; 48];
const SPARE: usize = size_of::<Ahead>();

/// Bytes of the sheet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    pub start: u32,
    pub size: u32,
}

impl Span {
    /// The first of any plan's constants is a null.
    pub const NULL: Span = Span { start: 0, size: 1 };

    #[inline(always)]
    pub fn new(Range { start, end }: Range<usize>) -> Self {
        Span::sized(start as u32, end - start)
    }

    #[inline(always)]
    pub fn sized(start: u32, size: usize) -> Self {
        Span { start, size: size as u32 }
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.size as usize
    }
}

/// The part of a sheet that has been written.
pub(super) struct Old<'a> {
    bytes: &'a [u8],
    pub at: &'a mut usize,
}

impl<'a> Old<'a> {
    #[inline(always)]
    pub fn ahead(&self, at: u32) -> Option<&'a Ahead> {
        self.bytes.get(at as usize..at as usize + SPARE)?.first_chunk()
    }
}

/// The rest of it.
pub(super) struct New<'a> {
    bytes: &'a mut [u8],
    start: usize,
    top: &'a mut usize,
}

impl New<'_> {
    /// `write` says how many bytes count. `None` if it declines, or there is no room.
    #[inline(always)]
    pub fn write(&mut self, write: impl FnOnce(&mut Ahead) -> Option<usize>) -> Option<Span> {
        let start = *self.top;
        *self.top += write(self.bytes.get_mut(start - self.start..)?.first_chunk_mut()?)?;
        Some(Span::new(start..*self.top))
    }
}

pub(super) struct Sheet {
    bytes: Vec<u8>,
    constants: usize,
    datum: Range<usize>,
    /// Where the next byte is read.
    pub at: usize,
    /// Where the next byte is written.
    pub top: usize,
}

impl Sheet {
    pub fn new(constants: &[u8]) -> Self {
        Sheet {
            bytes: [constants, &[0; NEAR + CHUNK]].concat(),
            constants: constants.len(),
            datum: constants.len()..constants.len(),
            at: 0,
            top: 0,
        }
    }

    /// Moves `span` to just behind the constants, where it outlives the datum, in place of whatever was kept before.
    pub fn keep(&mut self, span: Span) -> Span {
        copy_exactly(&mut self.bytes, span, self.constants);
        self.datum.start = self.constants + span.range().len();
        Span::new(self.constants..self.datum.start)
    }

    /// Starts on a new datum.
    #[inline]
    pub fn load(&mut self, datum: &[u8]) {
        (self.at, self.top) = (self.datum.start, self.datum.start);
        self.put(datum);
        self.datum.end = self.top;
        self.put(&[0; SPARE]);
    }

    /// Fails unless exactly the datum has been read.
    pub fn expect_end(&self) -> Result<(), Fault> {
        wire::expect_end(&self.rest()?)
    }

    #[inline(always)]
    pub fn rest(&self) -> Result<Reader<'_>, Fault> {
        self.bytes.get(self.at..self.datum.end).map(Reader).ok_or(Fault::Short)
    }

    /// Has `read` take a value from the datum. Also gives the value's bytes.
    #[inline(always)]
    pub fn read<T>(&mut self, read: impl FnOnce(&mut Reader<'_>) -> Result<T, Fault>) -> Result<(T, Span), Fault> {
        let (start, mut reader) = (self.at, self.rest()?);
        let value = read(&mut reader)?;
        self.at = self.datum.end - reader.0.len();
        Ok((value, Span::new(start..self.at)))
    }

    #[inline(always)]
    pub fn get(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    /// To read from the one part while writing to the other.
    #[inline(always)]
    pub fn split(&mut self) -> (Old<'_>, New<'_>) {
        let (old, new) = self.bytes.split_at_mut(self.top);
        (Old { bytes: old, at: &mut self.at }, New { bytes: new, start: self.top, top: &mut self.top })
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.top += bytes.len();
    }

    #[inline]
    pub fn put_long(&mut self, value: i64) {
        self.top += wire::encode_long(value, self.room(wire::LONG_BYTES));
    }

    /// Writes a copy of `span`, which may lie in the way.
    #[inline(always)]
    pub fn copy(&mut self, span: Span) {
        self.room(span.range().len());
        match self.bytes.first_chunk_mut() {
            Some(near) if self.top.max(span.start as usize) + span.range().len() < NEAR => {
                copy_near(near, span, self.top)
            }
            _ => copy_exactly(&mut self.bytes, span, self.top),
        }
        self.top += span.size as usize;
    }

    /// Writes `template` with some of its stretches replaced, which come in order. No two replacements may overlap.
    #[inline(always)]
    pub fn splice(&mut self, template: Span, edits: impl Iterator<Item = (Span, Span)>) -> Result<Span, Fault> {
        // Each byte so far is copied once at most.
        let start = self.top;
        self.top = match self.bytes.first_chunk_mut() {
            Some(near) if 2 * start < NEAR => splice(template, edits, start, |span, to| copy_near(near, span, to)),
            _ if start > limits::REWRITING_BYTES => return Err(Fault::Large),
            _ => {
                self.room(start);
                splice(template, edits, start, |span, to| copy_exactly(&mut self.bytes, span, to))
            }
        };
        Ok(Span::new(start..self.top))
    }

    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.top + size > self.bytes.len() {
            self.grow(size);
        }
        &mut self.bytes[self.top..self.top + size]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        // Zeros from the allocator take no memory until they are written.
        let old = std::mem::replace(&mut self.bytes, vec![0; 2 * (self.top + size)]);
        self.bytes[..old.len()].copy_from_slice(&old);
    }
}

/// Gives the end of what `copy` wrote.
#[inline(always)]
fn splice(
    template: Span,
    edits: impl Iterator<Item = (Span, Span)>,
    mut top: usize,
    mut copy: impl FnMut(Span, usize),
) -> usize {
    let mut put = |span: Span| {
        copy(span, top);
        top += span.size as usize;
    };
    let mut written = template.start;
    for (old, new) in edits {
        put(Span { start: written, size: old.start - written });
        put(new);
        written = old.start + old.size;
    }
    put(Span { start: written, size: template.start + template.size - written });
    top
}

/// Both must start below [`NEAR`], which spares the bounds checks. A chunk of bytes behind the copy may change too.
#[inline(always)]
fn copy_near(bytes: &mut [u8; NEAR + CHUNK], span: Span, to: usize) {
    let from = span.start as usize % NEAR;
    if span.size as usize <= CHUNK {
        bytes.copy_within(from..from + CHUNK, to % NEAR);
    } else {
        copy_exactly(bytes, span, to);
    }
}

#[cold]
fn copy_exactly(bytes: &mut [u8], span: Span, to: usize) {
    bytes.copy_within(span.range(), to);
}
