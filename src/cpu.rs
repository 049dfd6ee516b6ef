//! Prefetching and CRC32C through processor intrinsics. On other processors than x86-64, a prefetch does nothing and
//! the `crc32c` crate computes the checksums.

#![allow(unsafe_code)]

const CACHE_LINE: usize = 64;

/// Asks for `length` bytes from item `index` on to be brought into the cache. They may lie outside `items`.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize, length: usize) {
    for line in 0..length.div_ceil(CACHE_LINE) {
        let _address = items.as_ptr().wrapping_add(index).wrapping_byte_add(line * CACHE_LINE);
        // SAFETY: A prefetch reads nothing and cannot fault, whatever its address. Every x86-64 processor has SSE.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
        }
    }
}

/// The CRC32C of `header`, `middle` and `tail` together, and that of `tail` alone. For a stored entry, those are
/// BookKeeper's digest and Pulsar's checksum.
#[inline]
pub fn nested_crc32c(header: &[u8; 32], middle: &[u8; 6], tail: &[u8]) -> (u32, u32) {
    #[cfg(target_arch = "x86_64")]
    if x86::can_sum(tail) {
        // SAFETY: The processor has just been found to have the instructions.
        return unsafe { x86::nested_in_one_pass(header, middle, tail) };
    }
    nested_in_two_passes(header, middle, tail)
}

fn nested_in_two_passes(header: &[u8; 32], middle: &[u8; 6], tail: &[u8]) -> (u32, u32) {
    ([&header[..], middle, tail].into_iter().fold(0, crc32c::crc32c_append), crc32c::crc32c(tail))
}

/// A CRC is linear: that of a whole is the XOR of its parts' own, each moved on by the bytes behind it. So `tail` is
/// read once for both sums, in three parts side by side, as the instruction takes three cycles but can start in each.
///
/// No crate gives both sums from one pass. With `crc-fast` 1.10 in place of this module, a final state takes 20% more
/// CPU time and a history 11% more. With `crc32c` alone, a final state takes 21% more.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        _mm_clmulepi64_si128, _mm_crc32_u16, _mm_crc32_u32, _mm_crc32_u64, _mm_cvtsi64_si128, _mm_cvtsi128_si64,
    };

    use crate::bytes::leading_mask;

    /// One 8-byte word from each of the three parts.
    const STRIDE: usize = 3 * 8;
    const MOST_BYTES: usize = 2048;
    /// Castagnoli's polynomial, with its bits reversed.
    const POLYNOMIAL: u32 = 0x82f6_3b78;

    /// At `n`, the factor that moves a sum on by `n` bytes: x^(8n - 33), as multiplying and reducing add the other 33.
    static FACTORS: [u32; MOST_BYTES + 1] = {
        let mut factors = [0; _];
        // The bits are reversed, so this is x^0.
        let mut power = 1 << 31;
        let mut bits = 33;
        while bits <= 8 * MOST_BYTES {
            if bits % 8 == 0 {
                factors[bits / 8] = power;
            }
            power = (power >> 1) ^ ((power & 1) * POLYNOMIAL);
            bits += 1;
        }
        factors
    };

    #[inline]
    pub fn can_sum(bytes: &[u8]) -> bool {
        let has_instructions = is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("pclmulqdq");
        has_instructions && (2 * STRIDE..=MOST_BYTES).contains(&bytes.len())
    }

    #[target_feature(enable = "sse4.2,pclmulqdq")]
    pub fn nested_in_one_pass(header: &[u8; 32], &[a, b, c, d, e, f]: &[u8; 6], tail: &[u8]) -> (u32, u32) {
        let words = header.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let before = words.fold(u32::MAX.into(), |sum, word| _mm_crc32_u64(sum, word)) as u32;
        let before = _mm_crc32_u16(_mm_crc32_u32(before, u32::from_le_bytes([a, b, c, d])), u16::from_le_bytes([e, f]));
        sums(tail, [before, u32::MAX]).map(|sum| !sum).into()
    }

    /// What each of the running sums `before` becomes after `bytes`.
    #[inline]
    #[target_feature(enable = "sse4.2,pclmulqdq")]
    fn sums(bytes: &[u8], mut before: [u32; 2]) -> [u32; 2] {
        let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
        let moved = |sum: u64, bytes: usize| {
            let (sum, factor) = (_mm_cvtsi64_si128(sum as i64), _mm_cvtsi64_si128(FACTORS[bytes].into()));
            _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(sum, factor)) as u64
        };

        // The bytes that fill no stride are padded with zeros to one, so that their number costs no branch.
        let odd = bytes.len() % STRIDE;
        let words = bytes.len() / STRIDE;
        let mut first = 0;
        for (bytes, mask) in bytes[..STRIDE].as_chunks().0.iter().zip(leading_mask::<STRIDE>(odd).as_chunks().0) {
            first = _mm_crc32_u64(first, word(bytes) & word(mask));
        }
        let third = |index: usize| &bytes[odd..].as_chunks().0[index * words..][..words];
        let (mut a, mut b, mut c) = (0, 0, 0);
        for ((x, y), z) in third(0).iter().zip(third(1)).zip(third(2)) {
            a = _mm_crc32_u64(a, word(x));
            b = _mm_crc32_u64(b, word(y));
            c = _mm_crc32_u64(c, word(z));
        }
        let parts = moved(first, bytes.len() - STRIDE) ^ moved(a, 16 * words) ^ moved(b, 8 * words);
        for sum in &mut before {
            *sum = (_mm_crc32_u64(0, parts ^ moved((*sum).into(), bytes.len())) ^ c) as u32;
        }
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pass_agrees_with_the_crc32c_crate_at_every_length() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in 0..2100 {
            let (header, middle) = ([(); 32].map(|()| random.u8(..)), [(); 6].map(|()| random.u8(..)));
            let tail: Vec<_> = (0..length).map(|_| random.u8(..)).collect();
            assert_eq!(nested_crc32c(&header, &middle, &tail), nested_in_two_passes(&header, &middle, &tail));
        }
    }
}
