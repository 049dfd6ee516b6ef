//! How one value is checked and rewritten.

use super::plan::{PlanResult, Workspace};
use super::record::RecordPlan;
use super::rule::ReplaceText;
use super::scratch::Span;
use crate::avro::{Error, Type, wire};
use crate::bytes::Reader;

pub(super) enum ValuePlan {
    /// The bytes are the same under both schemas.
    Copy(Type),
    /// For each of the source's enum symbols: its index in the target, or its name if the target lacks it.
    Symbols(Vec<Result<i64, Box<str>>>),
    Text(ReplaceText),
    Array(Box<ValuePlan>),
    /// `dropped` is a key that the target must not hold, and the change that counts it.
    Map {
        values: Box<ValuePlan>,
        dropped: Option<(String, usize)>,
    },
    Record(Box<RecordPlan>),
}

impl ValuePlan {
    /// Reads the next value. Gives its new bytes, which start with a union's tag if `tagged`.
    #[inline]
    pub fn run(&self, tagged: bool, work: &mut Workspace) -> PlanResult<Span> {
        match self {
            ValuePlan::Record(record) => record.run(tagged, work),
            _ => self.run_general(tagged, work),
        }
    }

    /// Kept out of line, so that [`ValuePlan::run`] on a record does not pay for this function's stack frame.
    #[inline(never)]
    fn run_general(&self, tagged: bool, work: &mut Workspace) -> PlanResult<Span> {
        let (mark, scratch) = (work.scratch.write_at, &mut work.scratch);
        if tagged {
            scratch.put(&[wire::PRESENT]);
        }
        match self {
            ValuePlan::Record(record) => return record.run(tagged, work),
            ValuePlan::Copy(kind) => {
                let ((), value) = scratch.read(|reader| wire::skip(reader, kind))?;
                scratch.copy(value);
            }
            ValuePlan::Symbols(symbols) => {
                match &symbols[scratch.read(|reader| wire::symbol(reader, symbols.len()))?.0] {
                    Ok(index) => scratch.put_long(*index),
                    Err(name) => return Err(Error::NoSuchSymbol(name.clone()).into()),
                }
            }
            ValuePlan::Text(rewrite) => {
                let new = |text: &str| rewrite(text).unwrap_or_else(|| text.to_owned());
                let (text, _) = scratch.read(|reader| wire::string(reader).map(new))?;
                scratch.put_long(text.len() as i64);
                scratch.put(text.as_bytes());
            }
            ValuePlan::Array(item) => collection(work, |work| item.append(work).map(|()| true))?,
            ValuePlan::Map { values, dropped } => collection(work, |work| map_entry(values, dropped.as_ref(), work))?,
        }
        Ok(Span::new(mark..work.scratch.write_at))
    }

    /// Rewrites one item of a collection. Items must lie back to back, so the new value is moved down over whatever
    /// was written on the way to it.
    fn append(&self, work: &mut Workspace) -> PlanResult<()> {
        let mark = work.scratch.write_at;
        let value = self.run(false, work)?;
        work.scratch.write_at = mark;
        work.scratch.copy(value);
        Ok(())
    }
}

/// Rewrites one key and value of a map. Says whether they were kept, which they are unless the key is `dropped`.
fn map_entry(values: &ValuePlan, dropped: Option<&(String, usize)>, work: &mut Workspace) -> PlanResult<bool> {
    let (mark, scratch) = (work.scratch.write_at, &mut work.scratch);
    let ((), key) = scratch.read(|reader| wire::skip(reader, &Type::String))?;
    let text = wire::bytes(&mut Reader(scratch.get(key)))?;
    let size = text.len();
    let loss = dropped.filter(|(dropped, _)| dropped.as_bytes() == text);
    scratch.put_long(size as i64);
    scratch.copy(Span::new(scratch.read_at - size..scratch.read_at));
    values.append(work)?;
    if let Some((_, change)) = loss {
        work.lose(*change);
        work.scratch.write_at = mark;
    }
    Ok(loss.is_none())
}

/// Writes an array or a map as one block of the items that `item` keeps. The block starts with their count, which is
/// known only at the end, so the items are written behind a gap and then moved down.
fn collection(work: &mut Workspace, mut item: impl FnMut(&mut Workspace) -> PlanResult<bool>) -> PlanResult<()> {
    let mark = work.scratch.write_at;
    let (mut seen, mut kept) = (0, 0);
    let first = mark + wire::LONG_BYTES;
    work.scratch.put(&[0; wire::LONG_BYTES]);
    while let (count @ 1.., _) = work.scratch.read(|reader| wire::block(reader, &mut seen))? {
        for _ in 0..count {
            kept += i64::from(item(work)?);
        }
    }
    let items = Span::new(first..work.scratch.write_at);
    work.scratch.write_at = mark;
    if kept > 0 {
        work.scratch.put_long(kept);
        work.scratch.copy(items);
    }
    work.scratch.put(&[0]);
    Ok(())
}
