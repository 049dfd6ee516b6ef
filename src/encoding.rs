//! The one place where a file's bytes become text: UTF-8, or the encoding that a byte order mark names.

use std::io::{self, Read, Write};

/// Why a file cannot be read as text. No message quotes the file, which may hold a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotText {
    #[error("it holds zero bytes, as UTF-16 without a byte order mark does. Save it as UTF-8")]
    ZeroBytes,
    #[error("line {line} is not UTF-8, and no byte order mark names another encoding. Save the file as UTF-8")]
    NotUtf8 { line: usize },
}

/// Drops a byte order mark, and turns the UTF-16 behind one into UTF-8. Any other bytes pass unchanged and unchecked,
/// since a shell's dump may hold binary payloads between its lines of text.
pub fn decode(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Whether [`decode`] would change a file that starts with `head`.
pub fn has_byte_order_mark(head: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(head).is_some()
}

/// Whether the text that starts with `head` has carriage returns alone for its line ends.
pub fn lines_end_in_cr(head: &[u8]) -> bool {
    memchr::memchr(b'\n', head).is_none() && memchr::memchr(b'\r', head).is_some()
}

pub fn turn_cr_to_lf(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// What a decoded line would say if it had been appended in another encoding: as UTF-16 to UTF-8, or the other way round.
/// That only serves to refuse such a file.
pub fn as_if_appended(line: &[u8]) -> [Vec<u8>; 3] {
    let text = String::from_utf8_lossy(line);
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| text.encode_utf16().flat_map(bytes).collect());
    [line.iter().copied().filter(|byte| *byte != 0).collect(), little, big]
}

pub fn has_escape_codes(text: &[u8]) -> bool {
    memchr::memchr(0x1b, text).is_some()
}

/// Writes the text without the codes that colour it or drive a terminal. Each line is stripped on its own, so that a
/// code without an end cannot take the following lines with it.
pub fn strip_escape_codes(text: &[u8], mut out: impl Write) -> io::Result<()> {
    if !has_escape_codes(text) {
        return out.write_all(text).and_then(|()| out.write_all(b"\n"));
    }
    for line in text.split(|byte| *byte == b'\n') {
        match has_escape_codes(line) {
            true => anstream::adapter::strip_bytes(line).try_for_each(|shown| out.write_all(shown))?,
            false => out.write_all(line)?,
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// What [`decode`] gave, for a file that must be text throughout. The error is for the first byte that is not.
pub fn require_text(decoded: &[u8]) -> Result<&str, NotText> {
    let Some(first) = decoded.utf8_chunks().next() else { return Ok("") };
    if first.valid().contains('\0') {
        return Err(NotText::ZeroBytes);
    }
    if !first.invalid().is_empty() {
        return Err(NotText::NotUtf8 { line: 1 + first.valid().matches('\n').count() });
    }
    Ok(first.valid())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "one\r\ncafé 😀\r\n";

    fn read(bytes: &[u8]) -> Result<String, NotText> {
        let mut decoded = Vec::new();
        decode(bytes).read_to_end(&mut decoded).unwrap();
        require_text(&decoded).map(str::to_owned)
    }

    fn utf16(text: &str) -> [Vec<u8>; 2] {
        [u16::to_le_bytes, u16::to_be_bytes].map(|to_bytes| text.encode_utf16().flat_map(to_bytes).collect())
    }

    #[test]
    fn utf8_and_marked_utf16_give_the_same_text() {
        let marked = format!("\u{feff}{TEXT}");
        for saved in [TEXT.into(), marked.clone().into_bytes()].into_iter().chain(utf16(&marked)) {
            assert_eq!(read(&saved).as_deref(), Ok(TEXT));
        }
        assert_eq!(read(b"").as_deref(), Ok(""));
    }

    #[test]
    fn no_other_encoding_is_guessed() {
        for saved in utf16(TEXT) {
            assert_eq!(read(&saved), Err(NotText::ZeroBytes));
        }
        assert_eq!(read(b"one\r\ncaf\xe9\r\n"), Err(NotText::NotUtf8 { line: 2 }));
    }
}
