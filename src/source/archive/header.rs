//! Tells a tar archive by its first header.

use tar::Header;

use crate::source::expansion;

/// Headers have this size, and data is padded to it.
pub const BLOCK: usize = 512;
/// Far more than a login prints.
const BANNER_LINES: usize = 1_000;

pub fn is_tar(head: &[u8]) -> bool {
    has_magic(head) || header_in(head).is_some()
}

fn has_magic(head: &[u8]) -> bool {
    matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0"))
}

/// The oldest format has no magic, so only the checksum tells a header.
fn header_in(head: &[u8]) -> Option<&Header> {
    let header = Header::from_byte_slice(head.get(..BLOCK)?);
    let (stored, mut summed) = (header.cksum().ok()?, header.clone());
    summed.set_cksum();
    (summed.cksum().ok()? == stored).then_some(header)
}

/// `tar --label` starts an archive with a header that has no size, which the `tar` crate refuses.
pub fn is_volume_label(head: &[u8]) -> bool {
    header_in(head).is_some_and(|header| header.entry_type().as_byte() == b'V')
}

/// Where an archive starts that has lines of text above it, such as the banner of the login that it came through.
pub fn start_below_text(head: &[u8]) -> Option<usize> {
    let text = &head[..memchr::memchr(0, head)?];
    memchr::memchr_iter(b'\n', text).take(BANNER_LINES).map(|end| end + 1).find(|start| {
        let plain = expansion::decompressed(&head[*start..]).and_then(|plain| expansion::read_head(plain, BLOCK));
        plain.is_ok_and(|block| has_magic(&block))
    })
}
