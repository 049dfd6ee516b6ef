//! The undo file: a replay file of the cluster's state before the first event was published.

use std::collections::BTreeSet;
use std::path::Path;

use super::plan::NamespacePlan;
use crate::Error;
use crate::changelog::Verdict;
use crate::cluster::{Problem, TargetCluster, desired};
use crate::output::Output;
use crate::policy::event::Event;

/// Whether an earlier run of this same job has saved it. Any other file there is a problem.
pub fn is_saved(
    brokers: &TargetCluster,
    path: &Path,
    replayed: &Path,
    plans: &[NamespacePlan<'_>],
) -> Result<bool, Problem> {
    let unfit = |why: String| {
        let problem = format!("the undo file {} {why}", path.display());
        Problem::new("undo-file", problem, "name another with --undo-file")
    };
    if path.symlink_metadata().is_err() {
        return Output::create(path, false)
            .map(|_| false)
            .map_err(|error| unfit(format!("cannot be written: {error}")));
    }
    if crate::source::is_same_file(path, replayed) {
        return Err(unfit("is the file to be replayed".into()));
    }
    let unreadable = |error: Error| unfit(format!("exists, and is not usable: {error}"));
    let saved = desired::DesiredFile::open(path, &[], &[], &()).map_err(unreadable)?;
    match &saved.header.saved_from {
        Some(url) if *url == brokers.cluster.url() => {}
        Some(url) => return Err(unfit(format!("was saved from {url}, which may be another cluster"))),
        None => return Err(unfit("exists, and is not an undo file".into())),
    }
    let saved = saved.fold().map_err(unreadable)?;
    let covered: BTreeSet<_> = saved.iter().flat_map(|namespace| &namespace.events).map(Event::subject).collect();
    match plans.iter().flat_map(|plan| &plan.desired.events).find(|event| !covered.contains(&event.subject())) {
        Some(event) => Err(unfit(format!("was saved for another replay: it lacks {}", event.topic_name()))),
        None => Ok(true),
    }
}

pub fn save(brokers: &TargetCluster, path: &Path, plans: &[NamespacePlan<'_>]) -> Result<(), Error> {
    let mut states = Vec::new();
    for NamespacePlan { desired, present, .. } in plans {
        let live = &present.state.live;
        let is_new = |subject: &(&[u8], bool)| live.binary_search_by_key(subject, |event| event.subject()).is_err();
        let mut updates = brokers.empty_updates(desired.events.iter().map(Event::subject).filter(is_new))?;
        updates.extend(brokers.convert(&present.cluster_log.dataset.schemas, live)?.0);
        states.push((desired.name, updates));
    }
    let states: Vec<_> =
        states.iter().map(|(name, updates)| (*name, Verdict::Complete, updates.iter().collect())).collect();
    brokers.save(path, &states)
}
