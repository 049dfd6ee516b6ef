//! How a record is checked and rewritten.
//!
//! Most fields of a policy are null, so a record is not written field by field. The plan holds the target record as it
//! would be with no value set, and splices in the few values that the source has.

use super::plan::{Outcome, Workspace};
use super::sheet::{Ahead, Sheet, Span};
use super::shortcut::{self, Shortcut};
use super::step::Step;
use super::wire::{self, Fault};
use super::{Error, Type};
use crate::limits::RECORD_FIELDS;

pub(super) struct Record {
    pub sources: Vec<Source>,
    pub targets: Vec<Target>,
    pub layout: Layout,
    /// Which of a workspace's [`Pieces`] are its own.
    pub pieces: usize,
    /// One bit per target field that is required, that has a fill, and that is shared.
    pub required: u64,
    pub filled: u64,
    pub shared: u64,
}

/// The target record with no value set.
pub(super) struct Layout {
    /// Every field's default, back to back: without a union's tag before them, and with one.
    pub templates: [Span; 2],
    /// The place of each in the template.
    pub defaults: [Span; RECORD_FIELDS],
}

impl Layout {
    /// Writes the template, with `spans` in place of the defaults of the fields in `set`.
    #[inline(always)]
    pub fn splice(
        &self,
        set: u64,
        spans: &[Span; RECORD_FIELDS],
        tagged: bool,
        sheet: &mut Sheet,
    ) -> Result<Span, Fault> {
        sheet.splice(self.templates[usize::from(tagged)], bits(set).map(|index| (self.defaults[index], spans[index])))
    }
}

pub(super) struct Source {
    pub nullable: bool,
    /// Nearly every datum has the same value as the one before.
    pub repeats: bool,
    /// How many fields from this one on are likely to be null, and then need no work.
    pub likely_nulls: usize,
    pub usage: Usage,
    pub shortcut: Shortcut,
    /// The target field that the shortcut feeds.
    pub target: usize,
}

impl Source {
    pub fn new(nullable: bool, usage: Usage) -> Self {
        let (shortcut, target) = Shortcut::of(nullable, &usage);
        Source { nullable, repeats: false, likely_nulls: 0, usage, shortcut, target }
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

#[derive(Default)]
pub(super) struct Target {
    pub path: Box<str>,
    /// The change that its default counts as.
    pub fill: Option<usize>,
    /// It has no default.
    pub is_required: bool,
    /// A source field of another name may feed it.
    pub is_shared: bool,
}

/// The new values of one record's target fields, and the rename that each came by.
#[derive(Clone)]
pub(super) struct Pieces {
    pub spans: [Span; RECORD_FIELDS],
    renames: [Option<usize>; RECORD_FIELDS],
}

impl Pieces {
    pub const EMPTY: Pieces = Pieces { spans: [Span::NULL; _], renames: [None; _] };
}

/// How far one record has been read.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Source fields.
    pub passed: usize,
    /// The target fields that have a piece.
    pub set: u64,
    /// Those that need none: they lie in a null record, or in the layout.
    pub settled: u64,
}

impl Record {
    pub fn run(&self, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        self.resume(Reading::default(), &self.layout, tagged, work)
    }

    #[inline(never)]
    pub fn resume(&self, mut reading: Reading, layout: &Layout, tagged: bool, work: &mut Workspace) -> Outcome<Span> {
        while self.read_usual(&mut reading, &mut work.sheet, &mut work.pieces[self.pieces]) {
            self.read_any(&mut reading, work)?;
        }
        let defaulted = !(reading.set | reading.settled);
        if let Some(missing) = bits(self.required & defaulted).next() {
            return Err(Error::Missing(self.targets[missing].path.clone()).into());
        }
        let Pieces { spans, renames } = &work.pieces[self.pieces];
        let fills = bits(self.filled & defaulted).filter_map(|index| self.targets[index].fill);
        fills.for_each(|change| work.counts[change] += 1);
        let renames = bits(self.shared & reading.set).filter_map(|index| renames[index]);
        renames.for_each(|change| work.counts[change] += 1);
        Ok(layout.splice(reading.set, spans, tagged, &mut work.sheet)?)
    }

    /// Reads source fields for as long as their shortcuts accept them. Says whether any are left.
    #[inline(always)]
    fn read_usual(&self, reading: &mut Reading, sheet: &mut Sheet, pieces: &mut Pieces) -> bool {
        let (old, mut new) = sheet.split();
        let (mut at, mut sources, mut set) = (*old.at as u32, &self.sources[reading.passed..], reading.set);
        while let [first, ..] = sources {
            // Taking nulls one by one, a history takes 41% more CPU time.
            if first.likely_nulls > 0 {
                let nulls = old.ahead(at).map_or(0, leading_zero_bytes).min(first.likely_nulls);
                (at, sources) = (at + nulls as u32, &sources[nulls..]);
            }
            let ([source, rest @ ..], Some(ahead)) = (sources, old.ahead(at)) else { break };
            let in_place = |size| Span::sized(at, size);
            let piece = match &source.shortcut {
                Shortcut::Scalar(scalar) => scalar.size(ahead).map(in_place),
                Shortcut::Shuffle(shuffle) => new.write(|out| shuffle.run(ahead, out)),
                Shortcut::Text => shortcut::text_size(ahead).map(in_place),
                Shortcut::Enter if ahead[0] == wire::PRESENT => {
                    (at, sources) = (at + 1, rest);
                    continue;
                }
                _ => None,
            };
            let Some(piece) = piece else { break };
            pieces.spans[source.target % RECORD_FIELDS] = piece;
            (at, sources, set) = (at + piece.size, rest, set | 1 << source.target);
        }
        (*old.at, reading.passed, reading.set) = (at as usize, self.sources.len() - sources.len(), set);
        !sources.is_empty()
    }

    /// Reads the next source field, whatever it holds.
    #[inline(never)]
    pub fn read_any(&self, reading: &mut Reading, work: &mut Workspace) -> Outcome<()> {
        let (source, start) = (&self.sources[reading.passed], work.sheet.at);
        reading.passed += 1;
        let is_present = !source.nullable || work.sheet.read(wire::is_present)?.0;
        match (&source.usage, is_present) {
            (&Usage::Merged { sources, target, targets }, false) => {
                work.pieces[self.pieces].spans[target] = Span::NULL;
                reading.passed += sources;
                reading.set |= 1 << target;
                reading.settled |= targets;
            }
            (_, false) | (Usage::Merged { .. }, _) => {}
            (Usage::Verbatim { kind, target }, _) => {
                work.sheet.read(|reader| wire::skip(reader, kind))?;
                work.pieces[self.pieces].spans[*target] = Span::new(start..work.sheet.at);
                reading.set |= 1 << target;
            }
            (Usage::Routed(routes), _) => {
                let value = work.sheet.at;
                for Route { step, target, tagged, fallback, rename, .. } in routes {
                    work.sheet.at = value;
                    let span = step.run(*tagged, work)?;
                    if !fallback || reading.set & 1 << target == 0 {
                        let Pieces { spans, renames } = &mut work.pieces[self.pieces];
                        (spans[*target], renames[*target]) = (span, *rename);
                        reading.set |= 1 << target;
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
        Ok(())
    }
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
