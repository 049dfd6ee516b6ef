//! One namespace's events, a page at a time, whichever kind of input they come from.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::content::Content;
use super::events::{EventReader, Seen};
use super::stored::StoredPolicies;
use super::{Backend, Dataset, infer};
use crate::bytes::Reader;
use crate::changelog::{Assessment, Gap, GapKind, KnownPast, LiveRead, Log, Segment};
use crate::policy::event::{Action, Event, Origin};
use crate::policy::schema::SchemaId;
use crate::pulsar::Position;
use crate::pulsar::entry;
use crate::replay_file::{self, Block};

const DELIVERED_PER_PAGE: usize = 1024;
const RECORDS_PER_BLOCK: usize = 1024;

/// A block of a replay file, or policy sets from JSON encoded as one.
pub struct Records {
    pub content: Content,
    pub range: Range<usize>,
    pub schema: SchemaId,
}

/// Gathers one namespace's policy sets into blocks.
#[derive(Default)]
pub(super) struct RecordsBuilder {
    full: Vec<Records>,
    /// Each with its number of records.
    open: BTreeMap<SchemaId, (Block, usize)>,
}

impl RecordsBuilder {
    pub fn push(&mut self, schema: SchemaId, (topic, global): (&str, bool), payload: &[u8]) {
        let (block, count) = self.open.entry(schema).or_default();
        if *count == RECORDS_PER_BLOCK {
            self.full.push(Records::of(schema, block));
            block.clear();
            *count = 0;
        }
        *count += 1;
        let (topic, origin) = (topic.as_bytes(), Origin::NOWHERE);
        let event = Event { topic, payload, origin, schema: Some(schema), action: Action::Update, global };
        let Ok(()) = block.push("", &event, |out| {
            out.extend_from_slice(payload);
            Ok::<_, Infallible>(())
        });
    }

    pub fn finish(mut self) -> Vec<Records> {
        self.full.extend(self.open.iter().map(|(schema, (block, _))| Records::of(*schema, block)));
        self.full
    }
}

impl Records {
    fn of(schema: SchemaId, block: &Block) -> Self {
        Records { range: 0..block.bytes().len(), content: Content::Owned(Arc::new(block.bytes().to_vec())), schema }
    }
}

/// Where a namespace's events are.
pub enum Body {
    Log(Box<Log>),
    LiveRead(LiveRead),
    Records(Vec<Records>),
    Stored(Box<StoredPolicies>),
}

/// A stored ledger, and a schema version that its events name.
type WriterKey = (i64, Option<i64>);

pub struct LoadedNamespace {
    pub name: String,
    /// Where it came from, for messages.
    pub source: String,
    /// What was known before any event was read.
    pub assessment: Assessment,
    pub body: Body,
    writers: Mutex<HashMap<WriterKey, Arc<OnceLock<infer::SchemaChoice>>>>,
}

/// Up to about a thousand entries, which can be read apart from all others.
#[derive(Clone, Copy)]
pub enum Page<'a> {
    Ledger(&'a Segment, i64),
    Delivered(&'a [u8]),
    Records(&'a Records),
}

impl Page<'_> {
    pub(super) fn ledger(&self) -> Option<i64> {
        match self {
            Page::Ledger(segment, _) => Some(segment.ledger),
            _ => None,
        }
    }
}

impl LoadedNamespace {
    pub fn new(name: String, source: String, assessment: Assessment, body: Body) -> Self {
        LoadedNamespace { name, source, assessment, body, writers: Mutex::default() }
    }

    pub fn from_live_read(live_read: LiveRead, source: String) -> Self {
        let gaps = live_read.gaps.iter().map(|reason| Gap::new(GapKind::Missing, reason)).collect();
        let assessment = Assessment { gaps, ..Assessment::default() };
        LoadedNamespace::new(live_read.namespace.clone(), source, assessment, Body::LiveRead(live_read))
    }

    /// The schema of the events in `page`'s ledger that name `version`. It is worked out once.
    pub(super) fn writer(&self, dataset: &Dataset, page: Page<'_>, version: Option<i64>) -> infer::SchemaChoice {
        let key = (page.ledger().unwrap_or(-1), version);
        let cell = self.writers.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_init(|| infer::writer(dataset, self, page, version)).clone()
    }

    /// What compaction has erased of it. `None` for a file of records, which does not say.
    pub fn history(&self) -> Option<KnownPast> {
        match &self.body {
            Body::Log(log) => Some(log.history),
            Body::LiveRead(live_read) => Some(KnownPast::of_live_read(live_read)),
            Body::Records(_) | Body::Stored(_) => None,
        }
    }

    /// Where its cluster keeps its policies. `None` for a file of records, which does not say.
    pub fn backend(&self) -> Option<Backend> {
        match &self.body {
            Body::Log(_) | Body::LiveRead(_) => Some(Backend::Log),
            Body::Stored(stored) => Some(stored.backend),
            Body::Records(_) => None,
        }
    }

    pub fn log(&self) -> Option<&Log> {
        match &self.body {
            Body::Log(log) => Some(log),
            _ => None,
        }
    }
}

fn delivered_pages(mut rest: &[u8]) -> Vec<Page<'_>> {
    let mut pages = Vec::new();
    while !rest.is_empty() {
        let mut reader = Reader(rest);
        let whole = (0..DELIVERED_PER_PAGE).all(|_| reader.sized().and(reader.sized()).is_some());
        let (page, after) = rest.split_at(if whole { rest.len() - reader.0.len() } else { rest.len() });
        pages.push(Page::Delivered(page));
        rest = after;
    }
    pages
}

impl Dataset {
    /// Each partition's pages, in log order.
    pub fn pages<'a>(&self, namespace: &'a LoadedNamespace) -> Vec<Vec<Page<'a>>> {
        match &namespace.body {
            Body::Log(log) => log.partitions.iter().map(|segments| self.pages_of(segments)).collect(),
            Body::LiveRead(live_read) => {
                live_read.partitions.iter().map(|partition| delivered_pages(partition)).collect()
            }
            Body::Records(blocks) => vec![blocks.iter().map(Page::Records).collect()],
            Body::Stored(stored) => vec![stored.records.iter().map(Page::Records).collect()],
        }
    }

    pub fn pages_of<'a>(&self, segments: &'a [Segment]) -> Vec<Page<'a>> {
        let pages = |segment: &'a Segment| {
            self.store.pages(segment.ledger, &segment.entries).into_iter().map(|page| Page::Ledger(segment, page))
        };
        segments.iter().flat_map(pages).collect()
    }

    #[inline]
    pub(super) fn for_each_entry<'a>(
        &'a self,
        page: Page<'a>,
        assessment: &mut Assessment,
        mut visit: impl FnMut(Position, &'a [u8]),
    ) {
        match page {
            Page::Ledger(segment, page) => self.store.read(segment, page, assessment, visit),
            Page::Delivered(bytes) => {
                let mut reader = Reader(bytes);
                while !reader.is_empty() {
                    match entry::unwrap_compacted(&mut reader)
                        .and_then(|(position, bytes)| entry::verify(bytes).map(|()| (position, bytes)))
                    {
                        Ok((position, bytes)) => visit(position, bytes),
                        Err(error) => {
                            return assessment.gaps.push(Gap::new(
                                GapKind::Damaged,
                                format!("an entry that the broker sent is unusable: {error}"),
                            ));
                        }
                    }
                }
            }
            Page::Records(_) => {}
        }
    }

    /// Visits every event that can be read, superseded ones too, in log order.
    pub fn for_each_event<'a>(&'a self, mut visit: impl FnMut(Seen<'a, '_>)) {
        for namespace in &self.namespaces {
            for page in self.pages(namespace).concat() {
                self.read(namespace, page, &mut Assessment::default(), &mut visit);
            }
        }
    }

    /// Visits a page's events in order, read as far as their topic, scope and action.
    #[inline]
    pub fn read<'a>(
        &'a self,
        namespace: &'a LoadedNamespace,
        page: Page<'a>,
        assessment: &mut Assessment,
        mut visit: impl FnMut(Seen<'a, '_>),
    ) {
        if let Page::Records(Records { content, range, schema }) = page {
            let visit = |event| visit(Seen::in_input(event));
            let read = replay_file::records(&content[range.clone()], &self.schemas[*schema], *schema, visit);
            return assessment
                .gaps
                .extend(read.err().map(|error| {
                    Gap::new(GapKind::Undecodable, format!("a record of {}: {error}", namespace.source))
                }));
        }
        let mut reader = EventReader::new(self, namespace, page);
        self.for_each_entry(
            page,
            assessment,
            #[inline(always)]
            |position, bytes| reader.read_entry(position, bytes, &mut visit),
        );
        assessment.extend(reader.assessment);
    }

    /// Lends bytes that exist in no input for as long as the dataset lives.
    pub(super) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        &self.kept[self.kept.push(bytes)]
    }
}
