//! How a record is checked and rewritten.
//!
//! Most fields of a policy are null, so a record is not written field by field. The plan holds the target record as it
//! would be with no value set, and splices in the few values that the source has.

use super::plan::{Outcome, Workspace};
use super::sheet::{Ahead, Sheet, Span};
use super::shortcut::{self, Shortcut};
use super::step::Step;
use super::{Error, Type, wire};
use crate::limits::RECORD_FIELDS;

pub(super) struct Record {
    pub sources: Vec<Source>,
    pub targets: Vec<Target>,
    /// Every target field's default, back to back among the plan's constants: without a union's tag, and with one.
    pub templates: [Span; 2],
    /// The place of each in the template.
    pub defaults: [Span; RECORD_FIELDS],
    /// Which of a workspace's [`Pieces`] are its own.
    pub pieces: usize,
    /// One bit per target field that has no default.
    pub required: u64,
    /// One bit per target field whose default counts as a change.
    pub filled: u64,
    /// One bit per target field that a source of another name may feed.
    pub renamed: u64,
}

pub(super) struct Source {
    pub nullable: bool,
    /// How many fields from this one on are likely to be null, and then need no work.
    pub likely_nulls: usize,
    pub usage: Usage,
    pub shortcut: Shortcut,
    /// The one that the shortcut feeds.
    pub target: usize,
}

impl Source {
    pub fn new(nullable: bool, is_likely_null: bool, usage: Usage) -> Self {
        let (shortcut, target) = Shortcut::of(nullable, &usage);
        Source { nullable, likely_nulls: is_likely_null.into(), usage, shortcut, target }
    }
}

pub(super) enum Usage {
    /// The common case: tag and value go unchanged to one target field.
    Verbatim {
        kind: Type,
        target: usize,
    },
    Routed(Vec<Route>),
    /// A record whose own fields are the next `sources`, and feed the `targets` after `target`.
    Merged {
        sources: usize,
        target: usize,
        targets: u64,
    },
    /// `loss` counts any value whose bytes are not among `harmless`.
    Dropped {
        kind: Type,
        loss: Option<usize>,
        harmless: Vec<Vec<u8>>,
    },
}

impl Usage {
    /// The step and the target, if the value goes to one nullable field of the same name.
    pub fn only_route(&self) -> Option<(&Step, usize)> {
        let Usage::Routed(routes) = self else { return None };
        let [Route { step, target, tagged: true, is_shared: false, .. }] = &routes[..] else { return None };
        Some((step, *target))
    }
}

pub(super) struct Route {
    pub step: Step,
    pub target: usize,
    pub tagged: bool,
    /// Other sources may feed the same target.
    pub is_shared: bool,
    /// Gives way to them.
    pub fallback: bool,
    pub rename: Option<usize>,
}

pub(super) struct Target {
    pub path: Box<str>,
    pub fill: usize,
}

/// The new values of one record's target fields, and the rename that each came by.
#[derive(Clone)]
pub(super) struct Pieces {
    spans: [Span; RECORD_FIELDS],
    renames: [Option<usize>; RECORD_FIELDS],
}

impl Pieces {
    pub const EMPTY: Pieces = Pieces { spans: [Span::NULL; _], renames: [None; _] };
}

/// What the general way made of one source field.
#[derive(Default)]
struct Taken {
    /// The target fields that have a piece now, and those that lie in a null record.
    set: u64,
    absent: u64,
    passed: usize,
}

impl Record {
    #[inline(never)]
    pub fn run(&self, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        let (mut sources, mut set, mut absent) = (&self.sources[..], 0, 0);
        while let Some(source) = take_shortcuts(&mut sources, &mut set, &mut work.sheet, &mut work.pieces[self.pieces])
        {
            let taken = self.take(source, set, work)?;
            (sources, set, absent) = (&sources[taken.passed..], set | taken.set, absent | taken.absent);
        }
        self.write(set, !set & !absent, tagged, work)
    }

    /// Reads any source field.
    #[inline(never)]
    fn take(&self, source: &Source, mut set: u64, work: &mut Workspace) -> Outcome<Taken> {
        let start = work.sheet.at;
        let is_present = !source.nullable || work.sheet.read(wire::is_present)?.0;
        match (&source.usage, is_present) {
            (&Usage::Merged { sources, target, targets }, false) => {
                work.pieces[self.pieces].spans[target] = Span::NULL;
                return Ok(Taken { set: 1 << target, absent: targets, passed: sources });
            }
            (_, false) | (Usage::Merged { .. }, _) => {}
            (Usage::Verbatim { kind, target }, _) => {
                work.sheet.read(|reader| wire::skip(reader, kind))?;
                work.pieces[self.pieces].spans[*target] = Span::new(start..work.sheet.at);
                set |= 1 << target;
            }
            (Usage::Routed(routes), _) => {
                let value = work.sheet.at;
                for Route { step, target, tagged, fallback, rename, .. } in routes {
                    work.sheet.at = value;
                    let span = step.run(*tagged, work)?;
                    if !fallback || set & 1 << target == 0 {
                        let Pieces { spans, renames } = &mut work.pieces[self.pieces];
                        (spans[*target], renames[*target]) = (span, *rename);
                        set |= 1 << target;
                    }
                }
            }
            (Usage::Dropped { kind, loss, harmless }, _) => {
                let ((), value) = work.sheet.read(|reader| wire::skip(reader, kind))?;
                if let Some(loss) = loss.filter(|_| !harmless.iter().any(|known| known == work.sheet.get(value))) {
                    work.lose(loss);
                }
            }
        }
        Ok(Taken { set, ..Taken::default() })
    }

    /// Writes the template, with the pieces of the target fields in `set` in place of their defaults.
    #[inline(always)]
    fn write(&self, set: u64, defaulted: u64, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        if let Some(missing) = bits(self.required & defaulted).next() {
            return Err(Error::Missing(self.targets[missing].path.clone()).into());
        }
        let Pieces { spans, renames } = &work.pieces[self.pieces];
        let fills = bits(self.filled & defaulted).map(|index| self.targets[index].fill);
        fills.for_each(|change| work.counts[change] += 1);
        bits(self.renamed & set).filter_map(|index| renames[index]).for_each(|change| work.counts[change] += 1);
        let edits = bits(set).map(|index| (self.defaults[index], spans[index]));
        Ok(work.sheet.splice(self.templates[usize::from(tagged)], edits))
    }
}

/// Reads source fields for as long as their shortcuts accept them. Gives the first one that is left to read.
#[inline(always)]
fn take_shortcuts<'a>(
    sources: &mut &'a [Source],
    set: &mut u64,
    sheet: &mut Sheet,
    pieces: &mut Pieces,
) -> Option<&'a Source> {
    let (old, mut new) = sheet.split();
    let mut at = *old.at as u32;
    let left = loop {
        let Some(first) = sources.first() else { break None };
        if first.likely_nulls > 0 {
            let nulls = old.ahead(at).map_or(0, leading_zero_bytes).min(first.likely_nulls);
            (at, *sources) = (at + nulls as u32, &sources[nulls..]);
        }
        let Some(source) = sources.split_off_first() else { break None };
        let Some(ahead) = old.ahead(at) else { break Some(source) };
        let in_place = |size| Span::sized(at, size);
        let piece = match &source.shortcut {
            Shortcut::Scalar(scalar) => scalar.size(ahead).map(in_place),
            Shortcut::Text => shortcut::text_size(ahead).map(in_place),
            Shortcut::Shuffle(shuffle) => new.write(|out| shuffle.run(ahead, out)),
            Shortcut::Enter if ahead[0] == wire::PRESENT => {
                at += 1;
                continue;
            }
            _ => None,
        };
        let Some(piece) = piece else { break Some(source) };
        pieces.spans[source.target % RECORD_FIELDS] = piece;
        (at, *set) = (at + piece.size, *set | 1 << source.target);
    };
    *old.at = at as usize;
    left
}

/// Counts up to 16.
#[inline(always)]
fn leading_zero_bytes(ahead: &Ahead) -> usize {
    ahead.first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes).trailing_zeros() as usize / 8)
}

#[inline(always)]
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}
