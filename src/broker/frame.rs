//! The frames of the binary protocol.
//!
//! ```text
//! u32 size of the rest, u32 n, command, [Pulsar entry]
//! ```

use prost::Message as _;

use super::commands::Command;
use super::commands::command::Body;
use crate::bytes::{Reader, put_sized};
use crate::limits;

#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    /// `None` for a command that this client has no use for.
    pub(super) body: Option<Body>,
    pub entry: &'a [u8],
    /// How many bytes the frame took.
    pub length: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a frame of {0} bytes, past the limit of {limit}", limit = limits::FRAME_BYTES)]
    TooLarge(u32),
    #[error("a frame whose command is malformed")]
    Command,
}

/// The frame that `bytes` start with, or `None` until all of it is there.
pub fn parse(bytes: &[u8]) -> Result<Option<Frame<'_>>, Malformed> {
    let mut reader = Reader(bytes);
    let Some(size) = reader.u32() else { return Ok(None) };
    if size as usize > limits::FRAME_BYTES {
        return Err(Malformed::TooLarge(size));
    }
    let Some(mut rest) = reader.take(size as usize).map(Reader) else { return Ok(None) };
    let command = rest.sized().and_then(|command| Command::decode(command).ok()).ok_or(Malformed::Command)?;
    Ok(Some(Frame { body: command.body, entry: rest.0, length: bytes.len() - reader.0.len() }))
}

/// Appends a frame. `entry` is empty for every command but a send.
pub(super) fn encode(body: Body, entry: &[u8], out: &mut Vec<u8>) {
    let mut field = Vec::new();
    body.encode(&mut field);
    // A command's kind is the field number of its body, which the key of that field holds.
    let kind = Reader(&field).varint().map_or(0, |key| (key >> 3) as i32);
    let mut command = Command { kind, body: None }.encode_to_vec();
    command.append(&mut field);

    out.extend_from_slice(&((4 + command.len() + entry.len()) as u32).to_be_bytes());
    put_sized(out, &command);
    out.extend_from_slice(entry);
}

#[cfg(test)]
mod tests {
    use super::super::commands::{Empty, Send};
    use super::*;

    #[test]
    fn a_ping_is_the_bytes_that_brokers_send() {
        let mut bytes = Vec::new();
        encode(Body::Ping(Empty {}), &[], &mut bytes);
        assert_eq!(bytes, [0, 0, 0, 9, 0, 0, 0, 5, 0x08, 18, 0x92, 0x01, 0]);
    }

    #[test]
    fn a_frame_is_given_only_once_it_is_whole() {
        let (body, mut bytes) = (Body::Send(Send { producer: 1, sequence: 300, batch_size: None }), Vec::new());
        encode(body.clone(), b"entry", &mut bytes);
        let length = bytes.len();
        assert!((0..length).all(|cut| parse(&bytes[..cut]) == Ok(None)));
        bytes.extend(b"next");
        assert_eq!(parse(&bytes), Ok(Some(Frame { body: Some(body), entry: b"entry", length })));
    }

    #[test]
    fn bad_frames_are_refused_and_unknown_commands_skipped() {
        assert!(matches!(parse(b"HTTP/1.1 400"), Err(Malformed::TooLarge(_))));
        assert_eq!(parse(&[0, 0, 0, 4, 0, 0, 0, 9]), Err(Malformed::Command));
        assert_eq!(parse(&[0, 0, 0, 9, 0, 0, 0, 5, 0x08, 60, 0xe2, 0x03, 0]).unwrap().unwrap().body, None);
    }
}
