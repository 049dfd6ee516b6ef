//! Avro's binary encoding, as "Binary Encoding" in <https://avro.apache.org/docs/1.11.1/specification/> defines it.

use super::Type;
use crate::bytes::Reader;
use crate::limits;

/// The union tags of `["null", T]`.
pub const NULL: u8 = 0;
pub const PRESENT: u8 = 2;
pub const LONG_BYTES: usize = 10;

/// Why bytes do not fit their schema. One byte, so that results come back in registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it ends too soon")]
    Short,
    #[error("bytes are left over")]
    Long,
    #[error("an int is out of range")]
    Int,
    #[error("a boolean is neither 0 nor 1")]
    Boolean,
    #[error("a union has no such branch")]
    Branch,
    #[error("an enum has no such symbol")]
    Symbol,
    #[error("a string is not UTF-8")]
    Text,
    #[error("an array or map is past the limit of {} items", limits::COLLECTION_ITEMS)]
    Items,
    #[error("rewriting it takes more than the limit of {} MiB", limits::REWRITING_BYTES >> 20)]
    Large,
}

#[inline(always)]
pub fn long(reader: &mut Reader<'_>) -> Result<i64, Fault> {
    reader.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)).ok_or(Fault::Short)
}

#[inline]
pub fn int(reader: &mut Reader<'_>) -> Result<i32, Fault> {
    i32::try_from(long(reader)?).or(Err(Fault::Int))
}

#[inline]
pub fn fixed<const N: usize>(reader: &mut Reader<'_>) -> Result<[u8; N], Fault> {
    reader.array().ok_or(Fault::Short)
}

#[inline(always)]
pub fn boolean(reader: &mut Reader<'_>) -> Result<bool, Fault> {
    reader.u8().filter(|byte| *byte <= 1).map(|byte| byte == 1).ok_or(Fault::Boolean)
}

#[inline(always)]
pub fn is_present(reader: &mut Reader<'_>) -> Result<bool, Fault> {
    reader.u8().filter(|tag| tag & !PRESENT == NULL).map(|tag| tag == PRESENT).ok_or(Fault::Branch)
}

#[inline(always)]
pub fn symbol(reader: &mut Reader<'_>, symbols: usize) -> Result<usize, Fault> {
    usize::try_from(long(reader)?).ok().filter(|index| *index < symbols).ok_or(Fault::Symbol)
}

#[inline(always)]
pub fn bytes<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Fault> {
    usize::try_from(long(reader)?).ok().and_then(|size| reader.take(size)).ok_or(Fault::Short)
}

#[inline]
pub fn string<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Fault> {
    str::from_utf8(bytes(reader)?).or(Err(Fault::Text))
}

/// The number of items in the next block of an array or map, or 0 at its end. `seen` adds them up.
#[inline]
pub fn block(reader: &mut Reader<'_>, seen: &mut u64) -> Result<u64, Fault> {
    let count = long(reader)?;
    if count < 0 {
        let _block_size = long(reader)?;
    }
    *seen = seen.saturating_add(count.unsigned_abs());
    (*seen <= limits::COLLECTION_ITEMS as u64).then_some(count.unsigned_abs()).ok_or(Fault::Items)
}

/// Calls `item` for each item of an array or map, in however many blocks it was written.
#[inline]
pub fn items<'a, E: From<Fault>>(
    reader: &mut Reader<'a>,
    mut item: impl FnMut(&mut Reader<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let mut seen = 0;
    while let count @ 1.. = block(reader, &mut seen)? {
        (0..count).try_for_each(|_| item(reader))?;
    }
    Ok(())
}

/// Checks one value and moves past it. The common cases are settled without a call, and numbers without a branch
/// on their length, which no processor can predict. Without that, a history takes 3% more CPU time.
#[inline(always)]
pub fn skip(reader: &mut Reader<'_>, kind: &Type) -> Result<(), Fault> {
    let ahead = reader.0.first_chunk().map_or(u64::MAX, |word| u64::from_le_bytes(*word));
    let varint_size = (!ahead & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8 + 1;
    let first = ahead as u8 as usize;
    // A first byte with neither bit of 0x81 set is a whole varint that is not negative, and twice its value.
    let size = match kind {
        Type::Int if varint_size <= 4 => varint_size,
        Type::Long if varint_size <= 8 => varint_size,
        Type::Boolean if first <= 1 => 1,
        Type::Enum(symbols) if first & 0x81 == 0 && first / 2 < symbols.len() => 1,
        Type::String if first & 0x81 == 0 && reader.0.get(1..=first / 2).is_some_and(<[u8]>::is_ascii) => 1 + first / 2,
        _ => {
            // A copy, so that the caller's own reader can stay in registers.
            let mut copy = *reader;
            return skip_any(&mut copy, kind).map(|()| *reader = copy);
        }
    };
    reader.take(size).map(drop).ok_or(Fault::Short)
}

fn skip_any(reader: &mut Reader<'_>, kind: &Type) -> Result<(), Fault> {
    match kind {
        Type::Int => int(reader).map(drop),
        Type::Long => long(reader).map(drop),
        Type::Boolean => boolean(reader).map(drop),
        Type::Enum(symbols) => symbol(reader, symbols.len()).map(drop),
        Type::String => string(reader).map(drop),
        Type::Float => fixed::<4>(reader).map(drop),
        Type::Double => fixed::<8>(reader).map(drop),
        Type::Array(item) => items(reader, |reader| skip(reader, item)),
        Type::Map(value) => items(reader, |reader| skip(reader, &Type::String).and_then(|()| skip(reader, value))),
        Type::Nullable(inner) if is_present(reader)? => skip(reader, inner),
        Type::Nullable(_) => Ok(()),
        Type::Record(fields) => fields.iter().try_for_each(|field| match &field.kind {
            Type::Nullable(_) if !is_present(reader)? => Ok(()),
            kind => skip(reader, kind.present()),
        }),
    }
}

pub fn expect_end(reader: &Reader<'_>) -> Result<(), Fault> {
    if reader.is_empty() { Ok(()) } else { Err(Fault::Long) }
}

/// Checks that `datum` is exactly one value of `kind`.
pub fn validate(kind: &Type, datum: &[u8]) -> Result<(), super::Error> {
    let mut reader = Reader(datum);
    Ok(skip(&mut reader, kind).and_then(|()| expect_end(&reader))?)
}

/// Writes to the start of `out`, which has room for [`LONG_BYTES`], and gives the size.
#[inline(always)]
pub fn encode_long(value: i64, out: &mut [u8]) -> usize {
    let (mut zigzag, mut size) = (((value << 1) ^ (value >> 63)) as u64, 0);
    while zigzag >= 0x80 {
        out[size] = zigzag as u8 | 0x80;
        (zigzag, size) = (zigzag >> 7, size + 1);
    }
    out[size] = zigzag as u8;
    size + 1
}

#[inline(always)]
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let start = out.len();
    out.extend_from_slice(&[0; LONG_BYTES]);
    let size = encode_long(value, &mut out[start..]);
    out.truncate(start + size);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}
