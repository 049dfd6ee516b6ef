//! Writes a history while its events are read for the first time, and counts them on the side.
//!
//! A history can always be written in two passes: fold first, and then read every event again. One pass saves 21% of the
//! CPU time, but is right only while nothing in the output depends on the final state, so it gives up when something does.

use std::fs::File;
use std::path::Path;

use super::destination::Conversion;
use super::error::Error;
use super::folded::{Folded, ReadSummary, Validation};
use crate::changelog::Verdict;
use crate::parallel;
use crate::policy::convert::{Tally, Worker};
use crate::policy::event::Action;
use crate::progress::{Progress, Unit};
use crate::replay_file::{Block, Mode, ReplayHeader, Writer};
use crate::source::{Dataset, Inputs, Page, Seen};
use crate::state::{Counts, Keyed, Shard};

/// A replay file that has been written but not yet committed, and the fold of its events.
pub struct WrittenFile<'a> {
    pub folded: Folded<'a>,
    pub records: u64,
    pub tally: Tally,
}

/// A page, and the index of its namespace.
type PageTask<'a> = (Page<'a>, usize);

#[derive(Default)]
struct Buffer {
    block: Block,
    actions: Vec<Keyed<Action>>,
    summary: ReadSummary,
    namespace: usize,
}

/// `None` if two passes are needed, and then `file` may hold anything.
pub fn write_in_one_pass<'a>(
    dataset: &'a Dataset,
    inputs: &'a Inputs,
    conversion: &Conversion,
    (file, path): (&mut File, &Path),
    progress: &dyn Progress,
) -> Result<Option<WrittenFile<'a>>, Error> {
    let verdicts =
        dataset.namespaces.iter().map(|namespace| (namespace.name.clone(), namespace.assessment.verdict())).collect();
    let header = ReplayHeader { target: conversion.target.clone(), mode: Mode::History, verdicts, saved_from: None };
    let has_gaps = header.verdicts.values().any(|verdict| *verdict == Verdict::Incomplete);
    if has_gaps || inputs.recover_lost || inputs.drop_missing_topics || !conversion.mapping.namespaces.is_empty() {
        return Ok(None);
    }
    let mut tasks = Vec::<PageTask<'a>>::new();
    for (index, namespace) in dataset.namespaces.iter().enumerate() {
        let mut partitions = dataset.pages(namespace).into_iter().filter(|pages| !pages.is_empty());
        tasks.extend(partitions.next().into_iter().flatten().map(|page| (page, index)));
        // Partitions are merged by publish time, which the counting below does not keep.
        if partitions.next().is_some() {
            return Ok(None);
        }
    }
    progress.begin("converting", tasks.len() as u64, Unit::Pages);

    let failed = |source| Error::write(path, source);
    let (folded, converter) =
        (Folded::empty(dataset, inputs, Validation::None), conversion.converter(&dataset.schemas, Mode::History));
    let (prefixes, keeps_scopes_apart) = (conversion.target.key_prefixes(), conversion.target.keeps_scopes_apart());
    // `Err(None)` is no failure: it stands for giving up on the single pass.
    let produce = |worker: &mut Worker<'_, '_>, &(page, namespace): &PageTask<'a>, buffer: &mut Buffer| {
        let (Buffer { block, actions, .. }, mut is_right) = (&mut *buffer, true);
        block.clear();
        actions.clear();
        buffer.summary = folded.read_page(
            &dataset.namespaces[namespace],
            page,
            #[inline(always)]
            |Seen { event, .. }| {
                actions.push(Keyed::new(event.subject(), event.action));
                if is_right && event.action != Action::Ignored {
                    let pushed = block
                        .push(prefixes[usize::from(event.global)], &event, |out| worker.convert(&event, None, out));
                    is_right = pushed.is_ok() && (keeps_scopes_apart || !event.global);
                }
            },
        );
        buffer.namespace = namespace;
        progress.advance(1);
        is_right.then_some(()).ok_or(None)
    };
    let mut writer = Writer::new(file, &header).map_err(failed)?;
    let mut counted: Vec<_> =
        dataset.namespaces.iter().map(|namespace| (ReadSummary::of(namespace), Counts::default())).collect();
    // Pages arrive namespace by namespace, so one table of topics is enough.
    let (mut shard, mut current) = (Shard::new(0, 1), 0);
    let consume = |buffer: &Buffer| {
        if current != buffer.namespace {
            counted[current].1 = std::mem::replace(&mut shard, Shard::new(0, 1)).into_counts();
            current = buffer.namespace;
        }
        counted[current].0.add(&buffer.summary);
        shard.apply(&buffer.actions);
        writer.append(&buffer.block).map_err(|source| Some(failed(source)))
    };
    let workers = match parallel::in_order(&tasks, || converter.worker(), produce, consume) {
        Ok(workers) => workers,
        Err(error) => return error.map_or(Ok(None), Err),
    };

    if let Some((_, counts)) = counted.get_mut(current) {
        *counts = shard.into_counts();
    }
    let folded = folded.with_counts(counted);
    if !folded.namespaces.iter().map(|namespace| namespace.assessment.verdict()).eq(header.verdicts.into_values()) {
        return Ok(None);
    }
    let tally = workers.into_iter().fold(Tally::default(), |tally, worker| tally.merge(worker.finish()));
    Ok(Some(WrittenFile { folded, records: writer.finish().map_err(failed)?, tally }))
}
