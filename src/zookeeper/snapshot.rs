//! A snapshot: sessions, access lists, nodes, and an Adler-32 over all of them.

use super::{FILE_HEADER_SIZE, Moment, Node, NodeChange, Operation, buffer, path, skip_acl};
use crate::bytes::Reader;

const SESSION_SIZE: usize = 12;

/// `None` if the file is cut short or fails its checksum, which shows only after the nodes were visited.
pub(super) fn read<'a>(file: &'a [u8], mut visit: impl FnMut(NodeChange<'a>)) -> Option<()> {
    let mut reader = Reader(file.get(FILE_HEADER_SIZE..)?);
    let sessions = usize::try_from(reader.i32()?).ok()?;
    reader.take(sessions.checked_mul(SESSION_SIZE)?)?;
    for _ in 0..reader.i32()? {
        reader.i64().and(skip_acl(&mut reader))?;
    }
    loop {
        let path = path(&mut reader)?;
        if path == "/" {
            break;
        }
        let data = buffer(&mut reader)?;
        // The access list's id, and then the fields of `StatPersisted`.
        let (_acl, created_zxid, modified_zxid) = (reader.i64()?, reader.i64()?, reader.i64()?);
        let (created_time, modified_time) = (reader.i64()?, reader.i64()?);
        let (version, children_created) = (reader.i32()?, reader.i32()?);
        let (_acl_version, _owner, children_zxid) = (reader.i32()?, reader.i64()?, reader.i64()?);
        let node = Node { data, created: Moment { zxid: created_zxid, time: created_time }, children_created, version };
        let at = Moment { zxid: modified_zxid.max(children_zxid), time: modified_time };
        visit(NodeChange { path, change: Operation::Create { node, parent_children_created: 0 }, at });
    }
    let covered = &file[..file.len() - reader.0.len()];
    (reader.i64()? == i64::from(adler2::adler32_slice(covered))).then_some(())
}
