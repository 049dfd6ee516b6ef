//! Finds a few fields in a datum, and reads no further than the last of them.

use super::Type;
use super::schema::join;
use super::wire::{self, Fault};
use crate::bytes::Reader;

/// One field. A nullable one has a tag first, and on null the probe goes on at `if_null`.
#[derive(Debug)]
struct Op {
    if_null: Option<usize>,
    /// Where to note the value. Unwanted values go to a spare slot.
    slot: usize,
    read: Read,
}

#[derive(Debug)]
enum Read {
    /// Notes a string's bytes, without checking them.
    Text,
    /// Notes where the value starts, and checks it.
    Skip(Type),
    /// Notes where a record starts. The next ops are its fields, if any of them matters.
    Enter,
}

/// Of up to `N - 1` paths.
#[derive(Debug)]
pub struct Probe<const N: usize> {
    ops: Vec<Op>,
}

impl<const N: usize> Probe<N> {
    const SPARE: usize = N - 1;

    /// A path that the schema lacks is never found.
    pub fn compile(kind: &Type, paths: &[&str]) -> Self {
        let mut probe = Probe { ops: Vec::new() };
        probe.add_fields(kind, "", &paths[..paths.len().min(Self::SPARE)]);
        let needed = probe.ops.iter().rposition(|op| op.slot != Self::SPARE);
        probe.ops.truncate(needed.map_or(0, |last| last + 1));
        if let Some(Op { read: read @ Read::Skip(Type::Record(_)), .. }) = probe.ops.last_mut() {
            *read = Read::Enter;
        }
        probe
    }

    fn add_fields(&mut self, record: &Type, path: &str, paths: &[&str]) {
        for field in record.fields() {
            let (path, kind, index) = (join(path, &field.name), field.kind.present(), self.ops.len());
            let slot = paths.iter().position(|wanted| *wanted == path).unwrap_or(Self::SPARE);
            let holds =
                |wanted: &&str| wanted.strip_prefix(&format!("{path}.")).is_some_and(|rest| kind.at(rest).is_some());
            let read = match kind {
                Type::String => Read::Text,
                Type::Record(_) if paths.iter().any(holds) => Read::Enter,
                _ => Read::Skip(kind.clone()),
            };
            let enters = matches!(read, Read::Enter);
            self.ops.push(Op { if_null: None, slot, read });
            if enters {
                self.add_fields(kind, &path, paths);
            }
            self.ops[index].if_null = field.kind.is_nullable().then_some(self.ops.len());
        }
    }

    /// Whether the last fields that it reads are those of these paths, each of them nullable.
    pub fn ends_with_nullables(&self, slots: [usize; 2]) -> bool {
        self.ops
            .last_chunk()
            .is_some_and(|ops: &[Op; 2]| ops.each_ref().map(|op| op.if_null.and(Some(op.slot))) == slots.map(Some))
    }

    /// For each path that is not null: a string's bytes, or else the datum from that value on.
    #[inline(always)]
    pub fn run<'a>(&self, datum: &'a [u8], found: &mut [Option<&'a [u8]>; N]) -> Result<(), Fault> {
        let (mut reader, mut next) = (Reader(datum), 0);
        while let Some(Op { if_null, slot, read }) = self.ops.get(next) {
            next += 1;
            if let Some(otherwise) = *if_null
                && !wire::is_present(&mut reader)?
            {
                next = otherwise;
                continue;
            }
            let rest = reader.0;
            found[*slot] = Some(match read {
                Read::Text => wire::bytes(&mut reader)?,
                Read::Skip(kind) => wire::skip(&mut reader, kind).map(|()| rest)?,
                Read::Enter => rest,
            });
        }
        Ok(())
    }
}
