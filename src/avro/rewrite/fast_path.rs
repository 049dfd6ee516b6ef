//! Reads the usual values of a policy by masks, with no branch on their type or length, which no processor can predict.
//!
//! A fast path never reports an error. A value that it declines, valid or not, is read again by the general path.
//! Without fast paths, a history takes 27% more CPU time.

use super::record::{FieldUse, RecordPlan};
use super::scratch::Lookahead;
use super::value::ValuePlan;
use crate::avro::Type;
use crate::avro::wire::PRESENT;
use crate::bytes::leading_mask;

/// The bit of each byte that tells a varint to go on, and that no ASCII character has.
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
const REORDERED_FIELDS: usize = 4;

pub(super) enum FastPath {
    None,
    /// A scalar that goes unchanged to one target field.
    Scalar(Scalar),
    /// A nullable string that goes unchanged to one target field. Without this, a history takes 5% more CPU time.
    Text,
    /// A nullable record of a few scalars, such as any rate, whose fields only change places. Without this, a
    /// history takes 5% more CPU time.
    Reorder(Box<Reorder>),
    /// The union tag of a nested record that was flattened into its parent.
    Enter,
}

impl FastPath {
    /// The fast path for a source field, and the target field that it feeds.
    pub fn of(nullable: bool, usage: &FieldUse) -> (Self, usize) {
        let fast_path = || match *usage {
            FieldUse::Verbatim { kind: Type::String, target } if nullable => Some((FastPath::Text, target)),
            FieldUse::Verbatim { ref kind, target } => Some((FastPath::Scalar(Scalar::of(kind, nullable)?), target)),
            FieldUse::Merged { .. } => Some((FastPath::Enter, 0)),
            _ => match usage.only_assignment().filter(|_| nullable)? {
                (ValuePlan::Record(record), target) => Some((FastPath::Reorder(Reorder::of(record)?.into()), target)),
                (ValuePlan::Array(_) | ValuePlan::Map { .. }, target) => {
                    Some((FastPath::Scalar(Scalar::EMPTY_COLLECTION), target))
                }
                _ => None,
            },
        };
        fast_path().unwrap_or((FastPath::None, 0))
    }
}

/// Recognises a number, boolean or enum symbol that is not null, with its union tag if it has one. The value is read
/// as the low bytes of a little-endian `u64`, and each field here applies to that word.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    /// A varint's continuation bits: the value ends in the first byte where this mask finds a clear bit.
    ends_unless: u64,
    /// The top bit of the last byte that the value may take.
    last: u64,
    /// The highest word that is accepted, once the bytes behind the value are masked off.
    most: u64,
    /// The bits that can have only one value: the union tag, and the sign of an enum's index.
    fixed: u64,
    /// What the `fixed` bits must be.
    tag: u64,
}

impl Scalar {
    /// Matches zero bytes. It pads a [`Reorder`] of fewer fields than the most.
    const NOTHING: Scalar = Scalar { ends_unless: 0, last: 1, most: u64::MAX, fixed: 0, tag: 0 };

    /// A union tag, and then an empty array or map. Without this, a history takes 2% more CPU time.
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

    /// The size of the value that `ahead` starts with, if this fast path accepts it.
    #[inline(always)]
    pub fn size(&self, ahead: &[u8]) -> Option<usize> {
        let word = u64::from_le_bytes(*ahead.first_chunk()?);
        let ends = (!word & self.ends_unless) | self.last;
        // Keeps the bits up to the lowest one of `ends`, which is the top bit of the value's last byte.
        let value = word & (ends ^ ends.wrapping_sub(1));
        (value <= self.most && value & self.fixed == self.tag).then_some((ends.trailing_zeros() as usize + 1) / 8)
    }
}

/// The size of a short ASCII string, with its tag and its length.
#[inline(always)]
pub(super) fn text_size(ahead: &Lookahead) -> Option<usize> {
    let size = 2 + usize::from(ahead[1] / 2);
    if ahead[0] != PRESENT || !ahead[1].is_multiple_of(2) || size > ahead.len() {
        return None;
    }
    let words = ahead.as_chunks().0.iter().zip(leading_mask::<{ size_of::<Lookahead>() }>(size).as_chunks().0);
    let bits = words.fold(0, |bits, (word, mask)| bits | u64::from_ne_bytes(*word) & u64::from_ne_bytes(*mask));
    (bits & HIGH_BITS == 0).then_some(size)
}

/// For each source field of a small record: how to recognise its value, and its index in the target record.
pub(super) struct Reorder([(Scalar, usize); REORDERED_FIELDS]);

impl Reorder {
    fn of(record: &RecordPlan) -> Option<Self> {
        let mut fields = std::array::from_fn(|place| (Scalar::NOTHING, place));
        for (index, source) in record.sources.iter().enumerate() {
            let FastPath::Scalar(scalar) = source.fast_path else { return None };
            *fields.get_mut(index)? = (scalar, source.target);
        }
        (record.sources.len() == record.targets.len()).then_some(Reorder(fields))
    }

    /// Writes the record that `ahead` starts with to `out`, in the target's order. Gives its size, the same in both.
    #[inline(always)]
    pub fn run(&self, ahead: &Lookahead, out: &mut Lookahead) -> Option<usize> {
        let (mut places, mut at) = ([(0, 0); REORDERED_FIELDS], 1);
        for (scalar, place) in &self.0 {
            let size = scalar.size(&ahead[at..])?;
            places[place % REORDERED_FIELDS] = (u64::from_ne_bytes(*ahead[at..].first_chunk()?), size);
            at += size;
        }
        out[0] = PRESENT;
        let mut end = 1;
        for (word, size) in places {
            out[end..][..8].copy_from_slice(&word.to_ne_bytes());
            end += size.min(8);
        }
        (ahead[0] == PRESENT).then_some(at)
    }
}
