//! ZooKeeper's data directory: the newest sound snapshot, with the transaction logs replayed over it.
//!
//! The layouts are those of `FileSnap` and `FileTxnLog`.

mod continuity;
mod log;
mod snapshot;
mod tree;

pub use self::tree::{DataTree, Discontinuity, Observer};
use crate::bytes::Reader;

pub const SNAPSHOT_MAGIC: [u8; 4] = *b"ZKSN";
pub const LOG_MAGIC: [u8; 4] = *b"ZKLG";
/// The magic, a version and a database id.
const FILE_HEADER_SIZE: usize = 16;

/// A snapshot or a log. Its name ends in the transaction id that it starts from.
#[derive(Debug, Clone, Copy)]
pub struct File<'a> {
    pub name: &'a str,
    pub first_zxid: i64,
    pub bytes: &'a [u8],
}

/// The id in `snapshot.1f`, `log.1f` or `snapshot.1f.gz`.
pub fn zxid_in_name(file_name: &str) -> Option<i64> {
    i64::from_str_radix(file_name.split('.').nth(1)?, 16).ok().filter(|zxid| (0..i64::MAX).contains(zxid))
}

/// The `log.1f` in `log.1f.bak`, `log.1f~` or `old-log.1f`, and the like for a snapshot.
pub fn original_name(file_name: &str) -> Option<&str> {
    let (start, kind) = ["log.", "snapshot."].into_iter().find_map(|kind| Some((file_name.find(kind)?, kind)))?;
    let digits = file_name[start + kind.len()..].bytes().take_while(u8::is_ascii_hexdigit).count();
    (digits > 0).then(|| &file_name[start..start + kind.len() + digits])
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "{file}: the ZooKeeper log is damaged at offset {offset}. Copy the directory from another member of the ensemble"
    )]
    Damaged { file: String, offset: usize },
    #[error(
        "{file}: ZooKeeper transactions {from:#x} to {to:#x} are in no log, and no sound snapshot comes after them. \
         Copy every snapshot.* and log.* file, from dataLogDir too"
    )]
    Gap { file: String, from: i64, to: i64 },
    #[error(
        "{0}: the ZooKeeper snapshot is damaged, and there is no other. Copy the directory from another member of the ensemble"
    )]
    NoSoundSnapshot(String),
}

#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    pub data: &'a [u8],
    /// The transaction that created it.
    pub created: Moment,
    /// How many children were ever created under it, which numbers the next sequential one.
    pub children_created: i32,
    /// How many times its data was set.
    version: i32,
}

/// A node as a running server gives it.
#[derive(Debug, Clone)]
pub struct LiveNode {
    pub path: String,
    pub data: Vec<u8>,
    pub created: Moment,
    /// As for a node in a snapshot; see [`NodeChange`].
    pub changed: Moment,
    pub children_created: i32,
}

/// A transaction's id and time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    pub zxid: i64,
    /// Milliseconds since 1970.
    pub time: i64,
}

impl Moment {
    /// A new leader starts a new epoch, in the high half of the id, and counts from 1 again (`ZxidUtils`).
    fn starts_an_epoch_after(self, zxid: i64) -> bool {
        self.zxid >> 32 > zxid >> 32 && self.zxid & 0xffff_ffff <= 1
    }
}

/// What a snapshot or a log says about one node.
#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    Create { node: Node<'a>, parent_children_created: i32 },
    Set { data: &'a [u8], version: i32 },
    Delete,
}

/// A change, with the node's path and when it was made. For a node in a snapshot, `at.zxid` is the last change to the
/// node or to its list of children, and `at.time` that of the last change to its data.
#[derive(Debug, Clone, Copy)]
pub struct NodeChange<'a> {
    pub path: &'a str,
    pub change: Operation<'a>,
    pub at: Moment,
}

/// A length and that many bytes; -1 stands for null.
fn buffer<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    if reader.skip_prefix([0xff; 4]) { Some(&[]) } else { reader.sized() }
}

fn path<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    str::from_utf8(buffer(reader)?).ok()
}

fn skip_acl(reader: &mut Reader<'_>) -> Option<()> {
    for _ in 0..reader.i32()? {
        reader.i32().and(buffer(reader)).and(buffer(reader))?;
    }
    Some(())
}
