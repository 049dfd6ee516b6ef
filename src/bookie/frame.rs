//! The frames of a bookie's protocol: a `u32` size, then a message of BookKeeper's `BookkeeperProtocol.proto`.

use std::io::{self, Read};

use prost::Message;

use crate::limits;

pub(super) mod proto {
    include!(concat!(env!("OUT_DIR"), "/bookie.rs"));
}

const VERSION: i32 = 3;
const READ: i32 = 1;
const START_TLS: i32 = 9;

/// The values of BookKeeper's `StatusCode` that are told apart.
pub mod status {
    pub const OK: i32 = 0;
    pub const NO_LEDGER: i32 = 402;
    pub const NO_ENTRY: i32 = 403;
    pub const UNAUTHORIZED: i32 = 502;
    pub const TOO_MANY_REQUESTS: i32 = 506;
}

#[derive(Debug, PartialEq, Eq)]
pub struct Response {
    pub transaction: u64,
    pub status: i32,
    /// The entry with its header and digest, if one was found.
    pub record: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a frame past the size limit")]
    TooLarge,
    #[error("a malformed frame")]
    Malformed,
}

fn put(out: &mut Vec<u8>, request: &proto::Request) {
    out.extend_from_slice(&(request.encoded_len() as u32).to_be_bytes());
    request.encode_raw(out);
}

pub fn put_read(out: &mut Vec<u8>, transaction: u64, ledger: i64, entry: i64) {
    let header = proto::Header { version: VERSION, operation: READ, transaction };
    put(out, &proto::Request { header, read: Some(proto::request::Read { ledger, entry }), start_tls: None });
}

pub fn put_start_tls(out: &mut Vec<u8>, transaction: u64) {
    let header = proto::Header { version: VERSION, operation: START_TLS, transaction };
    put(out, &proto::Request { header, read: None, start_tls: Some(proto::request::StartTls {}) });
}

/// Reads one frame. `buffer` grows with the bytes that arrive, and not with the size that the frame claims.
pub fn read(stream: &mut impl Read, buffer: &mut Vec<u8>) -> Result<Response, Error> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let size = u32::from_be_bytes(size) as usize;
    if size > limits::ENTRY_BYTES {
        return Err(Error::TooLarge);
    }
    buffer.clear();
    if stream.take(size as u64).read_to_end(buffer)? < size {
        return Err(Error::Io(io::ErrorKind::UnexpectedEof.into()));
    }
    match proto::Response::decode(&buffer[..]) {
        Ok(proto::Response { header: Some(header), status: Some(status), read }) => {
            let record = read.and_then(|read| read.body).unwrap_or_default();
            Ok(Response { transaction: header.transaction, status, record })
        }
        _ => Err(Error::Malformed),
    }
}

/// The `host:port` in a bookie's node under `available`, which holds a `BookieServiceInfoFormat` from BookKeeper 4.11.
pub fn registered_address(node: &[u8]) -> Option<String> {
    let endpoints = proto::Registration::decode(node).ok()?.endpoints;
    let endpoint = endpoints.into_iter().find(|endpoint| endpoint.protocol == "bookie-rpc")?;
    Some(format!("{}:{}", endpoint.host, endpoint.port))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Transaction 5, status 0, and the body `abc`.
    const FOUND: &[u8] =
        b"\0\0\0\x18\x0a\x06\x08\x03\x10\x01\x18\x05\x10\x00\xa2\x06\x0b\x08\x00\x10\x07\x18\x02\x22\x03abc";

    #[test]
    fn a_read_holds_the_two_ids_and_nothing_that_fences() {
        let mut out = Vec::new();
        put_read(&mut out, 5, 7, 2);
        assert_eq!(out, b"\0\0\0\x0f\x0a\x06\x08\x03\x10\x01\x18\x05\xa2\x06\x04\x08\x07\x10\x02");
    }

    #[test]
    fn a_response_is_read_whole_or_not_at_all() {
        let read = |mut bytes: &[u8]| read(&mut bytes, &mut Vec::new());
        assert_eq!(read(FOUND).unwrap(), Response { transaction: 5, status: status::OK, record: b"abc".into() });
        for cut in 0..FOUND.len() {
            assert!(matches!(read(&FOUND[..cut]), Err(Error::Io(_))), "{cut}");
        }
        assert!(matches!(read(b"\0\0\0\0"), Err(Error::Malformed)));
        assert!(matches!(read(b"HTTP/1.1 400"), Err(Error::TooLarge)));
    }

    #[test]
    fn a_claimed_size_allocates_nothing() {
        let mut buffer = Vec::new();
        assert!(matches!(read(&mut &b"\x0f\xff\xff\xffabc"[..], &mut buffer), Err(Error::Io(_))));
        assert!(buffer.capacity() < 1 << 20);
    }
}
