//! Pulsar's four codecs, framed as the `CompressionCodec` classes of its Java client frame them.

use super::{Error, within};
use crate::limits;

pub const NONE: u64 = 0;
const LZ4: u64 = 1;
const ZLIB: u64 = 2;
const ZSTD: u64 = 3;
const SNAPPY: u64 = 4;

/// Gives exactly `size` bytes, or an error.
pub fn decompress(codec: u64, input: &[u8], size: u64) -> Result<Vec<u8>, Error> {
    let size = within(limits::DECOMPRESSED_BYTES, "decompressed size", size)?;
    // The spare byte shows a stream that holds more than it declares.
    let mut output = vec![0; size + 1];
    let written = match codec {
        NONE => return Ok(input.to_vec()),
        LZ4 => lz4_flex::block::decompress_into(input, &mut output).ok(),
        ZLIB => inflate(input, &mut output),
        ZSTD => zstd::bulk::decompress_to_buffer(input, &mut output).ok(),
        SNAPPY => snap::raw::Decoder::new().decompress(input, &mut output).ok(),
        unknown => return Err(Error::UnknownCodec(unknown)),
    };
    output.truncate(size);
    (written == Some(size)).then_some(output).ok_or(Error::Malformed("compressed payload"))
}

/// `CompressionCodecZLib` ends its stream with a sync flush and no trailer, so this must not wait for the stream's end.
fn inflate(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut inflater = flate2::Decompress::new(true);
    inflater.decompress(input, output, flate2::FlushDecompress::Sync).ok()?;
    usize::try_from(inflater.total_out()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNFINISHED_HELLO: &[u8] = b"\x78\x9c\xca\x48\xcd\xc9\xc9\x07\x00\x00\x00\xff\xff";

    #[test]
    fn the_output_must_have_the_declared_size() {
        assert_eq!(decompress(ZLIB, UNFINISHED_HELLO, 5).unwrap(), b"hello");
        assert!(decompress(ZLIB, UNFINISHED_HELLO, 4).is_err());
        assert!(decompress(ZLIB, UNFINISHED_HELLO, 6).is_err());
    }

    #[test]
    fn a_size_past_the_limit_is_refused_before_allocating() {
        assert!(matches!(decompress(LZ4, b"", u64::MAX), Err(Error::Limit { .. })));
    }
}
