//! The one buffer that a plan works in: its constants, then the datum, then what has been written so far.
//!
//! Every value is thus a span of the same bytes, with spare bytes behind it. So a short one is read and copied as a
//! whole chunk, with no branch on its length. With exact copies, a history takes 14% more CPU time.

use std::ops::Range;

use crate::avro::wire::{self, Fault};
use crate::bytes::Reader;
use crate::limits;

/// A value of up to this many bytes is copied as exactly this many.
const CHUNK: usize = 32;
/// All but the largest events are rewritten within this many bytes of the buffer's start.
const NEAR: usize = 4096;

/// The next bytes to read. Any that lie past the datum's end are padding: a plan that consumes them fails when it ends.
pub(super) type Lookahead = [u8; 48];
const SPARE: usize = size_of::<Lookahead>();

/// A range of bytes in a [`Scratch`].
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

/// The part of a [`Scratch`] that has been written, which holds the datum.
pub(super) struct Written<'a> {
    bytes: &'a [u8],
    pub read_at: &'a mut usize,
}

impl<'a> Written<'a> {
    #[inline(always)]
    pub fn ahead(&self, at: u32) -> Option<&'a Lookahead> {
        self.bytes.get(at as usize..at as usize + SPARE)?.first_chunk()
    }
}

/// The part of a [`Scratch`] that is still free.
pub(super) struct Unwritten<'a> {
    bytes: &'a mut [u8],
    start: usize,
    write_at: &'a mut usize,
}

impl Unwritten<'_> {
    /// Has `write` fill the next bytes and say how many of them count. `None` if it declines, or there is no room.
    #[inline(always)]
    pub fn write(&mut self, write: impl FnOnce(&mut Lookahead) -> Option<usize>) -> Option<Span> {
        let start = *self.write_at;
        let free = self.bytes.get_mut(start - self.start..)?.first_chunk_mut()?;
        *self.write_at += write(free)?;
        Some(Span::new(start..*self.write_at))
    }
}

pub(super) struct Scratch {
    bytes: Vec<u8>,
    constants: usize,
    datum: Range<usize>,
    /// Where the next byte is read.
    pub read_at: usize,
    /// Where the next byte is written.
    pub write_at: usize,
}

impl Scratch {
    pub fn new(constants: &[u8]) -> Self {
        Scratch {
            bytes: [constants, &[0; NEAR + CHUNK]].concat(),
            constants: constants.len(),
            datum: constants.len()..constants.len(),
            read_at: 0,
            write_at: 0,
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
        (self.read_at, self.write_at) = (self.datum.start, self.datum.start);
        self.put(datum);
        self.datum.end = self.write_at;
        self.put(&[0; SPARE]);
    }

    /// Fails unless exactly the datum has been read.
    pub fn expect_end(&self) -> Result<(), Fault> {
        wire::expect_end(&self.rest()?)
    }

    #[inline(always)]
    pub fn rest(&self) -> Result<Reader<'_>, Fault> {
        self.bytes.get(self.read_at..self.datum.end).map(Reader).ok_or(Fault::Short)
    }

    /// Has `read` take a value from the datum. Also gives the value's bytes.
    #[inline(always)]
    pub fn read<T>(&mut self, read: impl FnOnce(&mut Reader<'_>) -> Result<T, Fault>) -> Result<(T, Span), Fault> {
        let (start, mut reader) = (self.read_at, self.rest()?);
        let value = read(&mut reader)?;
        self.read_at = self.datum.end - reader.0.len();
        Ok((value, Span::new(start..self.read_at)))
    }

    #[inline(always)]
    pub fn get(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    /// Lets a caller read the datum while it writes new values.
    #[inline(always)]
    pub fn split(&mut self) -> (Written<'_>, Unwritten<'_>) {
        let (old, new) = self.bytes.split_at_mut(self.write_at);
        (
            Written { bytes: old, read_at: &mut self.read_at },
            Unwritten { bytes: new, start: self.write_at, write_at: &mut self.write_at },
        )
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.write_at += bytes.len();
    }

    #[inline]
    pub fn put_long(&mut self, value: i64) {
        self.write_at += wire::encode_long(value, self.room(wire::LONG_BYTES));
    }

    /// Writes a copy of `span`, which may overlap the place that it is copied to.
    #[inline(always)]
    pub fn copy(&mut self, span: Span) {
        self.room(span.range().len());
        match self.bytes.first_chunk_mut() {
            Some(near) if self.write_at.max(span.start as usize) + span.range().len() < NEAR => {
                copy_near(near, span, self.write_at)
            }
            _ => copy_exactly(&mut self.bytes, span, self.write_at),
        }
        self.write_at += span.size as usize;
    }

    /// Writes `template` with `edits` made, each a span of it and the span that replaces that. Edits come in the
    /// template's order, and no two replacements may overlap.
    #[inline(always)]
    pub fn splice(&mut self, template: Span, edits: impl Iterator<Item = (Span, Span)>) -> Result<Span, Fault> {
        // Each byte below `start` is copied once at most, so the result ends below twice `start`.
        let start = self.write_at;
        self.write_at = match self.bytes.first_chunk_mut() {
            Some(near) if 2 * start < NEAR => splice(template, edits, start, |span, to| copy_near(near, span, to)),
            _ if start > limits::REWRITING_BYTES => return Err(Fault::Large),
            _ => {
                self.room(start);
                splice(template, edits, start, |span, to| copy_exactly(&mut self.bytes, span, to))
            }
        };
        Ok(Span::new(start..self.write_at))
    }

    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.write_at + size > self.bytes.len() {
            self.grow(size);
        }
        &mut self.bytes[self.write_at..self.write_at + size]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        // Zeros from the allocator take no memory until they are written.
        let old = std::mem::replace(&mut self.bytes, vec![0; 2 * (self.write_at + size)]);
        self.bytes[..old.len()].copy_from_slice(&old);
    }
}

/// Has `copy` write the edited template span by span from `top` on, and gives the offset where it ends.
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

/// Copies `span` to `to`. Both must start below [`NEAR`], which spares the bounds checks. Up to [`CHUNK`] bytes behind
/// the copy may be overwritten too.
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
