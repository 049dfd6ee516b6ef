//! The stages of a conversion, one at a time. Each gives a count, so that its work cannot be optimised away.

use std::path::Path;

use crate::Inputs;
use crate::bookkeeper::dump::ParsedChunk;
use crate::bookkeeper::entry_log;
use crate::bookkeeper::scan::{self, Everything, Framing};
use crate::policy::convert::{Converter, Target};
use crate::policy::event::Event;
use crate::policy::mapping::Mapping;
use crate::source::{Dataset, Needs};
use crate::state::{Fold, Keyed};

pub fn scan(entry_log: &[u8]) -> usize {
    scan::scan(entry_log, entry_log::HEADER_SIZE, Framing::EntryLog, &Everything).runs.len()
}

pub fn parse_dump(text: &[u8]) -> bool {
    ParsedChunk::parse(text, 0..text.len()).is_ok()
}

/// The first namespace of some inputs.
pub struct Loaded(Dataset);

pub struct Events<'a>(&'a Dataset, Vec<Event<'a>>);

impl Loaded {
    pub fn new(path: &Path) -> Option<Self> {
        Dataset::load(&Inputs::new([path]), Needs::default(), &()).ok().map(Loaded)
    }

    /// Both checksums, the metadata, and each event as far as its topic.
    pub fn read(&self) -> Events<'_> {
        let mut events = Vec::new();
        self.0.for_each_event(|seen| events.push(seen.keep(&self.0)));
        Events(&self.0, events)
    }
}

impl Events<'_> {
    pub fn fold(&self) -> usize {
        let mut fold = Fold::new(1);
        self.1.chunks(1024).for_each(|page| {
            fold.apply(&[&page.iter().map(|event| Keyed::new(event.subject(), *event)).collect::<Vec<_>>()])
        });
        fold.finish(&self.0.namespaces[0].name).live.len()
    }

    pub fn convert(&self, release: crate::Release) -> Option<usize> {
        let (target, mapping, mut out) = (Target::built_in(release)?, Mapping::default(), Vec::new());
        let converter = Converter::new(&self.0.schemas, &target, &mapping, Vec::new());
        let mut worker = converter.worker();
        let size = |event| {
            out.clear();
            worker.convert(event, None, &mut out).ok().map(|()| out.len())
        };
        self.1.iter().map(size).sum()
    }
}
