//! A transaction log: records of `i64 Adler-32, i32 size, body, 0x42`, then preallocated zeros.

use rayon::prelude::*;

use super::{FILE_HEADER_SIZE, Moment, Node, NodeChange, Operation, buffer, path, skip_acl};
use crate::bytes::{Reader, all_zero};

const END_OF_RECORD: u8 = 0x42;
const RECORD_HEADER_SIZE: usize = 12;

const CREATE: i32 = 1;
const DELETE: i32 = 2;
const SET_DATA: i32 = 5;
const MULTI: i32 = 14;
const CREATE_WITH_STAT: i32 = 15;
const RECONFIG: i32 = 16;
const CREATE_CONTAINER: i32 = 19;
const DELETE_CONTAINER: i32 = 20;
const CREATE_WITH_TTL: i32 = 21;
const FAILED: i32 = -1;

pub(super) struct Transaction<'a> {
    pub at: Moment,
    pub changes: Vec<NodeChange<'a>>,
}

/// Yields the offset of a damaged record as its error.
pub(super) struct Transactions<'a> {
    file: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Transactions<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Transactions { file, rest: file.get(FILE_HEADER_SIZE..).unwrap_or_default() }
    }

    /// Whether the file was cut short; ask once all transactions are read. `FilePadding` keeps zeros ahead of what is
    /// written, so a whole copy ends in them.
    pub fn was_cut(&self) -> bool {
        !self.rest.ends_with(&[0; 64])
    }

    /// Whether the unreadable record that comes next is a write that never finished, and not damage. Such a write has
    /// only zeros after it, and no end mark behind a body that fits its checksum.
    fn is_torn_tail(&self) -> bool {
        let mut reader = Reader(self.rest);
        let (Some(checksum), Some(size)) = (reader.i64(), reader.u32()) else { return true };
        if (checksum, size) == (0, 0) {
            // The usual end, with up to 64 MiB of zeros to look through.
            return reader.0.par_chunks(1 << 20).all(all_zero);
        }
        let (mut adler, mut from) = (adler2::Adler32::new(), 0);
        let size_is_wrong = memchr::memchr_iter(END_OF_RECORD, reader.0).any(|mark| {
            adler.write_slice(&reader.0[std::mem::replace(&mut from, mark)..mark]);
            i64::from(adler.checksum()) == checksum
        });
        let after = reader.0.get(size as usize..).unwrap_or_default();
        let later_record =
            || (RECORD_HEADER_SIZE..self.rest.len()).any(|at| sound_body(&mut Reader(&self.rest[at..])).is_some());
        !size_is_wrong && all_zero(after) && (size == 0 || !later_record())
    }
}

fn sound_body<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let checksum = u32::try_from(reader.i64()?).ok().filter(|checksum| *checksum != 0)?;
    let body = reader.sized()?;
    (reader.u8()? == END_OF_RECORD && adler2::adler32_slice(body) == checksum).then_some(body)
}

impl<'a> Iterator for Transactions<'a> {
    type Item = Result<Transaction<'a>, usize>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.file.len() - self.rest.len();
        let mut reader = Reader(self.rest);
        match sound_body(&mut reader) {
            Some(body) => {
                self.rest = reader.0;
                Some(parse(body).ok_or(offset))
            }
            None if self.is_torn_tail() => None,
            None => Some(Err(offset)),
        }
    }
}

fn parse(body: &[u8]) -> Option<Transaction<'_>> {
    let mut reader = Reader(body);
    let _session_and_call = reader.take(12)?;
    let (at, kind) = (Moment { zxid: reader.i64()?, time: reader.i64()? }, reader.i32()?);
    let mut members = vec![(kind, reader.0)];
    if kind == MULTI {
        members = (0..reader.i32()?).map(|_| reader.i32().zip(buffer(&mut reader))).collect::<Option<_>>()?;
    }
    let mut changes = Vec::new();
    // One failed member voids a multi, although the others are logged as if they had happened.
    if members.iter().all(|(kind, _)| *kind != FAILED) {
        for (kind, fields) in members {
            changes.extend(parse_change(kind, &mut Reader(fields), at)?);
        }
    }
    Some(Transaction { at, changes })
}

/// The inner `None` is a transaction that changes no node's data.
fn parse_change<'a>(kind: i32, reader: &mut Reader<'a>, at: Moment) -> Option<Option<NodeChange<'a>>> {
    let of = |path, change| Some(NodeChange { path, change, at });
    Some(match kind {
        CREATE | CREATE_WITH_STAT | CREATE_CONTAINER | CREATE_WITH_TTL => {
            let (path, data) = (path(reader)?, buffer(reader)?);
            skip_acl(reader)?;
            if matches!(kind, CREATE | CREATE_WITH_STAT) {
                let _ephemeral = reader.u8()?;
            }
            let node = Node { data, created: at, children_created: 0, version: 0 };
            of(path, Operation::Create { node, parent_children_created: reader.i32()? })
        }
        SET_DATA | RECONFIG => of(path(reader)?, Operation::Set { data: buffer(reader)?, version: reader.i32()? }),
        DELETE | DELETE_CONTAINER => of(path(reader)?, Operation::Delete),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::put_sized;

    fn log(transactions: &[(i32, Vec<u8>)]) -> Vec<u8> {
        let mut file = vec![0; FILE_HEADER_SIZE];
        for ((kind, fields), zxid) in transactions.iter().zip(1i64..) {
            let body = [&[7; 12][..], &zxid.to_be_bytes(), &[0; 8], &kind.to_be_bytes(), fields].concat();
            file.extend(i64::from(adler2::adler32_slice(&body)).to_be_bytes());
            put_sized(&mut file, &body);
            file.push(END_OF_RECORD);
        }
        file
    }

    fn delete() -> (i32, Vec<u8>) {
        (DELETE, b"\0\0\0\x02/a".to_vec())
    }

    fn change_counts(file: &[u8]) -> Result<Vec<usize>, usize> {
        Transactions::new(file).map(|transaction| Ok(transaction?.changes.len())).collect()
    }

    #[test]
    fn a_multi_with_a_failed_member_changes_nothing() {
        let multi = |members: &[(i32, Vec<u8>)]| {
            let mut fields = (members.len() as i32).to_be_bytes().to_vec();
            for (kind, member) in members {
                fields.extend(kind.to_be_bytes());
                put_sized(&mut fields, member);
            }
            (MULTI, fields)
        };
        let file = log(&[multi(&[delete(), delete()]), multi(&[delete(), (FAILED, vec![0; 4])])]);
        assert_eq!(change_counts(&file), Ok(vec![2, 0]));
    }

    #[test]
    fn an_unfinished_write_is_a_tail_and_every_flip_is_damage() {
        let whole = log(&[delete(), delete(), delete()]);
        let padded = |bytes: &[u8]| [bytes, &[0; 500]].concat();
        for lost in 2..40 {
            assert_eq!(change_counts(&padded(&whole[..whole.len() - lost])), Ok(vec![1, 1]), "{lost} bytes lost");
        }
        for bit in FILE_HEADER_SIZE * 8..whole.len() * 8 {
            let mut file = padded(&whole);
            file[bit / 8] ^= 1 << (bit % 8);
            assert!(change_counts(&file).is_err(), "bit {bit}");
        }
    }
}
