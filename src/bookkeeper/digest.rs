//! Ledger digests. Each covers an entry's header and payload, and sits between them.
//!
//! BookKeeper writes them in `CRC32CDigestManager`, `CRC32DigestManager` and `MacDigestManager`.

use hmac::{Hmac, Mac};
use sha1::{Digest, Sha1};

use super::EntryHeader;

pub const CRC32C_SIZE: usize = 4;
pub const CRC32_SIZE: usize = 8;
pub const MAC_SIZE: usize = 20;

/// An entry does not say which digest it carries, so this tries each: both CRCs, and then a MAC for each password.
#[derive(Clone, Default)]
pub struct Verifier {
    macs: Vec<Hmac<Sha1>>,
}

impl Verifier {
    /// Also tries MAC, with each of these passwords and with the empty one.
    pub fn with_passwords<'a>(passwords: impl IntoIterator<Item = &'a [u8]>) -> Self {
        // `MacDigestManager` keys its HMAC with the SHA-1 of "mac" and the password.
        let mac =
            |password| Hmac::new_from_slice(&Sha1::new_with_prefix(b"mac").chain_update(password).finalize()).ok();
        Verifier { macs: passwords.into_iter().chain([&b""[..]]).filter_map(mac).collect() }
    }

    /// The payload of a record's body, if a digest vouches for it.
    #[inline]
    pub fn payload<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        crc_payload(body).or_else(|| self.mac_payload(body))
    }

    #[cold]
    fn mac_payload<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        let (header, rest) = body.split_at_checked(EntryHeader::SIZE)?;
        let (stored, payload) = rest.split_at_checked(MAC_SIZE)?;
        let matches =
            |mac: &Hmac<Sha1>| mac.clone().chain_update(header).chain_update(payload).verify_slice(stored).is_ok();
        self.macs.iter().any(matches).then_some(payload)
    }
}

/// The payload of a record's body, if it passes CRC32C or CRC32.
#[inline]
pub fn crc_payload(body: &[u8]) -> Option<&[u8]> {
    let (header, rest) = body.split_first_chunk::<{ EntryHeader::SIZE }>()?;
    // `CRC32DigestManager` stores its 32 bits as an `i64`, so that digest starts with four zero bytes.
    if let Some((stored @ [0, 0, 0, 0, ..], payload)) = rest.split_first_chunk::<CRC32_SIZE>() {
        let mut crc = crc32fast::Hasher::new();
        crc.update(header);
        crc.update(payload);
        if u64::from(crc.finalize()) == u64::from_be_bytes(*stored) {
            return Some(payload);
        }
    }
    let (stored, payload) = rest.split_first_chunk::<CRC32C_SIZE>()?;
    (crc32c(header, payload) == *stored).then_some(payload)
}

#[inline]
pub fn crc32c(header: &[u8; EntryHeader::SIZE], payload: &[u8]) -> [u8; CRC32C_SIZE] {
    crc32c::crc32c_append(crc32c::crc32c(header), payload).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ledger 7, entry 0, payload `hello`, with the digests that the JDK computes.
    fn body(digest: &[u8]) -> Vec<u8> {
        [&EntryHeader { ledger: 7, entry: 0, confirmed: -1, length: 5 }.encode()[..], digest, b"hello"].concat()
    }

    const MAC: &[u8] = b"\xa7\x0e\x3f\xe6\x37\xaa\x96\x8c\x55\x34\xe0\xcb\x7f\xd0\x9d\xf2\x44\xf9\x82\xc6";

    #[test]
    fn each_digest_is_recognised_and_catches_every_flip() {
        let verifier = Verifier::with_passwords([]);
        for digest in [&b"\x9e\x3e\x71\x7b"[..], b"\0\0\0\0\xb9\xe7\x22\x42", MAC] {
            let good = body(digest);
            assert_eq!(verifier.payload(&good), Some(&b"hello"[..]));
            for at in 0..good.len() {
                let mut bad = good.clone();
                bad[at] ^= 4;
                assert_eq!(verifier.payload(&bad), None, "byte {at}");
            }
        }
    }

    #[test]
    fn an_entry_without_a_digest_never_passes() {
        assert_eq!(Verifier::with_passwords([]).payload(&body(b"")), None);
    }
}
