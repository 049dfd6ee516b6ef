//! How one value is checked and rewritten.

use std::sync::Arc;

use super::plan::{Outcome, Workspace};
use super::record::Record;
use super::sheet::Span;
use super::{Error, Type, wire};
use crate::bytes::Reader;

/// Gives a string's replacement, if it has one.
pub type Rewrite = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub(super) enum Step {
    /// The bytes are the same under both schemas.
    Copy(Type),
    Symbols(Vec<Result<i64, Box<str>>>),
    Text(Rewrite),
    Array(Box<Step>),
    /// `dropped` is a key that the target must not hold, and the change that counts it.
    Map {
        values: Box<Step>,
        dropped: Option<(String, usize)>,
    },
    Record(Box<Record>),
}

impl Step {
    /// Reads the next value. Gives its new bytes, which start with a union's tag if `tagged`.
    #[inline]
    pub fn run(&self, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        match self {
            Step::Record(record) => record.run(tagged, work),
            _ => self.run_any(tagged, work),
        }
    }

    /// Apart, so that going into a record sets up none of this.
    #[inline(never)]
    fn run_any(&self, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        let (mark, sheet) = (work.sheet.top, &mut work.sheet);
        if tagged {
            sheet.put(&[wire::PRESENT]);
        }
        match self {
            Step::Record(record) => return record.run(tagged, work),
            Step::Copy(kind) => {
                let ((), value) = sheet.read(|reader| wire::skip(reader, kind))?;
                sheet.copy(value);
            }
            Step::Symbols(symbols) => match &symbols[sheet.read(|reader| wire::symbol(reader, symbols.len()))?.0] {
                Ok(index) => sheet.put_long(*index),
                Err(name) => return Err(Error::NoSuchSymbol(name.clone()).into()),
            },
            Step::Text(rewrite) => {
                let new = |text: &str| rewrite(text).unwrap_or_else(|| text.to_owned());
                let (text, _) = sheet.read(|reader| wire::string(reader).map(new))?;
                sheet.put_long(text.len() as i64);
                sheet.put(text.as_bytes());
            }
            Step::Array(item) => collection(work, |work| item.append(work).map(|()| true))?,
            Step::Map { values, dropped } => collection(work, |work| map_entry(values, dropped.as_ref(), work))?,
        }
        Ok(Span::new(mark..work.sheet.top))
    }

    /// Leaves the new value, and nothing else, behind what was written before.
    fn append(&self, work: &mut Workspace) -> Outcome<()> {
        let mark = work.sheet.top;
        let value = self.run(false, work)?;
        work.sheet.top = mark;
        work.sheet.copy(value);
        Ok(())
    }
}

/// Says whether the entry was kept.
fn map_entry(values: &Step, dropped: Option<&(String, usize)>, work: &mut Workspace) -> Outcome<bool> {
    let (mark, sheet) = (work.sheet.top, &mut work.sheet);
    let ((), key) = sheet.read(|reader| wire::skip(reader, &Type::String))?;
    let text = wire::bytes(&mut Reader(sheet.get(key)))?;
    let (size, loss) = (text.len(), dropped.filter(|(dropped, _)| dropped.as_bytes() == text));
    sheet.put_long(size as i64);
    sheet.copy(Span::new(sheet.at - size..sheet.at));
    values.append(work)?;
    if let Some((_, change)) = loss {
        work.lose(*change);
        work.sheet.top = mark;
    }
    Ok(loss.is_none())
}

/// Writes the items that `item` keeps as one block, whose count is known only after them.
fn collection(work: &mut Workspace, mut item: impl FnMut(&mut Workspace) -> Outcome<bool>) -> Outcome<()> {
    let (mark, mut seen, mut kept) = (work.sheet.top, 0, 0);
    let first = mark + wire::LONG_BYTES;
    work.sheet.put(&[0; wire::LONG_BYTES]);
    while let (count @ 1.., _) = work.sheet.read(|reader| wire::block(reader, &mut seen))? {
        for _ in 0..count {
            kept += i64::from(item(work)?);
        }
    }
    let items = Span::new(first..std::mem::replace(&mut work.sheet.top, mark));
    if kept > 0 {
        work.sheet.put_long(kept);
        work.sheet.copy(items);
    }
    work.sheet.put(&[0]);
    Ok(())
}
