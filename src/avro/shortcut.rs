//! Reads the usual values of a policy by masks, with no branch on their type or length, which no processor can predict.
//!
//! A shortcut only ever accepts. Whatever it declines, right or wrong, is read again the general way.
//! Without any, a history takes 27% more CPU time.

use super::Type;
use super::record::{Record, Usage};
use super::sheet::Ahead;
use super::step::Step;
use super::wire::PRESENT;
use crate::bytes::leading_mask;

/// The bit of each byte that tells a varint to go on, and that no ASCII letter has.
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
const SHUFFLED_FIELDS: usize = 4;

pub(super) enum Shortcut {
    None,
    /// Goes unchanged to one target field.
    Scalar(Scalar),
    /// Likewise, and is a nullable string. Without it: 5% more.
    Text,
    /// A nullable record of a few scalars, such as any rate, whose fields only change places. Without it: 5% more.
    Shuffle(Box<Shuffle>),
    /// The tag of a merged record.
    Enter,
}

impl Shortcut {
    /// Also gives the target field that it feeds.
    pub fn of(nullable: bool, usage: &Usage) -> (Self, usize) {
        let shortcut = || match *usage {
            Usage::Verbatim { kind: Type::String, target } if nullable => Some((Shortcut::Text, target)),
            Usage::Verbatim { ref kind, target } => Some((Shortcut::Scalar(Scalar::of(kind, nullable)?), target)),
            Usage::Merged { .. } => Some((Shortcut::Enter, 0)),
            _ => match usage.only_route().filter(|_| nullable)? {
                (Step::Record(record), target) => Some((Shortcut::Shuffle(Shuffle::of(record)?.into()), target)),
                (Step::Array(_) | Step::Map { .. }, target) => {
                    Some((Shortcut::Scalar(Scalar::EMPTY_COLLECTION), target))
                }
                _ => None,
            },
        };
        shortcut().unwrap_or((Shortcut::None, 0))
    }
}

/// A number, a boolean or a symbol that is not null, with its tag if it has one. All are bits of a little-endian word.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    /// It ends in the first byte that has one of these bits clear,
    ends_unless: u64,
    /// or else at this bit.
    last: u64,
    most: u64,
    /// These bits must be those of `tag`.
    fixed: u64,
    tag: u64,
}

impl Scalar {
    /// Takes no bytes.
    const NOTHING: Scalar = Scalar { ends_unless: 0, last: 1, most: u64::MAX, fixed: 0, tag: 0 };

    /// With its tag. Without it: 2% more.
    const EMPTY_COLLECTION: Scalar = Scalar { last: 1 << 15, fixed: 0xffff, tag: PRESENT as u64, ..Scalar::NOTHING };

    fn of(kind: &Type, nullable: bool) -> Option<Self> {
        let (ends_unless, longest, most, fixed) = match kind {
            Type::Boolean => (0, 1, 1, 0),
            Type::Int => (HIGH_BITS, 5, 0x0f_ffff_ffff, 0),
            Type::Long if nullable => (HIGH_BITS, 7, u64::MAX >> 9, 0),
            Type::Long => (HIGH_BITS, 8, u64::MAX >> 1, 0),
            Type::Double if !nullable => (0, 8, u64::MAX, 0),
            Type::Enum(symbols) => (0, 1, 2 * symbols.len().min(64).checked_sub(1)? as u64, 1),
            _ => return None,
        };
        let (shift, tag_bits) = if nullable { (8, 0xff) } else { (0, 0) };
        Some(Scalar {
            ends_unless: ends_unless << shift,
            last: 1 << (8 * longest - 1 + shift),
            most: most << shift | tag_bits,
            fixed: fixed << shift | tag_bits,
            tag: u64::from(PRESENT) & tag_bits,
        })
    }

    #[inline(always)]
    pub fn size(&self, ahead: &[u8]) -> Option<usize> {
        let word = u64::from_le_bytes(*ahead.first_chunk()?);
        let ends = !word & self.ends_unless | self.last;
        let value = word & (ends ^ ends.wrapping_sub(1));
        (value <= self.most && value & self.fixed == self.tag).then_some((ends.trailing_zeros() as usize + 1) / 8)
    }
}

/// The size of a short ASCII string, with its tag and its length.
#[inline(always)]
pub(super) fn text_size(ahead: &Ahead) -> Option<usize> {
    let size = 2 + usize::from(ahead[1] / 2);
    if ahead[0] != PRESENT || !ahead[1].is_multiple_of(2) || size > ahead.len() {
        return None;
    }
    let words = ahead.as_chunks().0.iter().zip(leading_mask::<{ size_of::<Ahead>() }>(size).as_chunks().0);
    let bits = words.fold(0, |bits, (word, mask)| bits | u64::from_ne_bytes(*word) & u64::from_ne_bytes(*mask));
    (bits & HIGH_BITS == 0).then_some(size)
}

/// Each source field, and its place in the target.
pub(super) struct Shuffle([(Scalar, usize); SHUFFLED_FIELDS]);

impl Shuffle {
    fn of(record: &Record) -> Option<Self> {
        let mut fields = std::array::from_fn(|place| (Scalar::NOTHING, place));
        for (index, source) in record.sources.iter().enumerate() {
            let Shortcut::Scalar(scalar) = source.shortcut else { return None };
            *fields.get_mut(index)? = (scalar, source.target);
        }
        (record.sources.len() == record.targets.len()).then_some(Shuffle(fields))
    }

    /// The record's size, which is also how much of `out` counts.
    #[inline(always)]
    pub fn run(&self, ahead: &Ahead, out: &mut Ahead) -> Option<usize> {
        let (mut places, mut at) = ([(0, 0); SHUFFLED_FIELDS], 1);
        for (scalar, place) in &self.0 {
            let size = scalar.size(&ahead[at..])?;
            places[place % SHUFFLED_FIELDS] = (u64::from_ne_bytes(*ahead[at..].first_chunk()?), size);
            at += size;
        }
        out[0] = PRESENT;
        places.into_iter().fold(1, |at, (word, size)| {
            out[at..][..8].copy_from_slice(&word.to_ne_bytes());
            at + size.min(8)
        });
        (ahead[0] == PRESENT).then_some(at)
    }
}
