//! Finds a few fields in a datum, and reads no further than the last of them.

use super::Type;
use super::schema::join;
use super::wire::{self, Fault};
use crate::bytes::Reader;

/// How to read one field.
#[derive(Debug)]
struct FieldRead {
    /// For a nullable field: the index of the read to go on with when it is null, which skips the fields within it.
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
    /// Notes where a record starts. The next reads are its fields, if any of them matters.
    Enter,
}

/// Finds the values at up to `N - 1` dotted paths. The last of the `N` slots takes the values that nobody asked for.
#[derive(Debug)]
pub struct Projection<const N: usize> {
    reads: Vec<FieldRead>,
}

impl<const N: usize> Projection<N> {
    const SPARE: usize = N - 1;

    /// A path that the schema lacks is never found.
    pub fn compile(kind: &Type, paths: &[&str]) -> Self {
        let mut projection = Projection { reads: Vec::new() };
        projection.add_fields(kind, "", &paths[..paths.len().min(Self::SPARE)]);
        let needed = projection.reads.iter().rposition(|field| field.slot != Self::SPARE);
        projection.reads.truncate(needed.map_or(0, |last| last + 1));
        if let Some(FieldRead { read: read @ Read::Skip(Type::Record(_)), .. }) = projection.reads.last_mut() {
            *read = Read::Enter;
        }
        projection
    }

    fn add_fields(&mut self, record: &Type, path: &str, paths: &[&str]) {
        for field in record.fields() {
            let (path, kind, index) = (join(path, &field.name), field.kind.present(), self.reads.len());
            let slot = paths.iter().position(|wanted| *wanted == path).unwrap_or(Self::SPARE);
            let holds =
                |wanted: &&str| wanted.strip_prefix(&format!("{path}.")).is_some_and(|rest| kind.at(rest).is_some());
            let read = match kind {
                Type::String => Read::Text,
                Type::Record(_) if paths.iter().any(holds) => Read::Enter,
                _ => Read::Skip(kind.clone()),
            };
            let enters = matches!(read, Read::Enter);
            self.reads.push(FieldRead { if_null: None, slot, read });
            if enters {
                self.add_fields(kind, &path, paths);
            }
            self.reads[index].if_null = field.kind.is_nullable().then_some(self.reads.len());
        }
    }

    /// Whether the last two fields that are read are both nullable, and are the ones wanted for `slots`.
    pub fn ends_with_nullables(&self, slots: [usize; 2]) -> bool {
        let Some(last_two) = self.reads.last_chunk::<2>() else { return false };
        last_two.iter().zip(slots).all(|(field, slot)| field.if_null.is_some() && field.slot == slot)
    }

    /// Fills the slot of each path whose value is not null with a string's bytes, or else the datum from that value on.
    #[inline(always)]
    pub fn run<'a>(&self, datum: &'a [u8], found: &mut [Option<&'a [u8]>; N]) -> Result<(), Fault> {
        let (mut reader, mut next) = (Reader(datum), 0);
        while let Some(FieldRead { if_null, slot, read }) = self.reads.get(next) {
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
