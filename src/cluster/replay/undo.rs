//! The undo file: the sets that one replay changes, as they were just before it wrote them.
//!
//! An empty marker file lies beside it from before the first event until after the last. While the marker is there, the
//! same replay on the same cluster goes on with that undo file. Nothing is ever overwritten: a file that has to make way
//! gets a number.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::plan::NamespacePlan;
use crate::changelog::Verdict;
use crate::cluster::Problem;
use crate::cluster::desired::{self, Desired};
use crate::cluster::updates::{Encoder, Update};
use crate::output::Output;
use crate::replay_file::SavedFrom;
use crate::source::{self, Backend, Dataset, Needs};
use crate::{Error, Inputs, pipeline};

/// By namespace, then by topic and scope.
type SavedSets = BTreeMap<String, BTreeMap<(String, bool), Update>>;

/// What is to become of the undo file's name.
pub struct UndoFile {
    path: PathBuf,
    /// What has to be written. `None` if the file that is there serves as it is.
    unsaved: Option<SavedSets>,
    /// The name that the file which is there now will get.
    pub older: Option<PathBuf>,
    /// The file that is there belongs to another replay, which was not finished.
    pub displaces_unfinished: bool,
}

/// Tells one replay from another: a digest of the desired policies, and of the `choices` that decide what else changes.
pub fn fingerprint(desired: &Desired, choices: &str) -> String {
    let mut digest = Sha256::new_with_prefix(choices);
    for (name, namespace) in &desired.namespaces {
        for part in [name.as_bytes()].into_iter().chain(namespace.updates.iter().map(|update| &update.payload[..])) {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
    }
    format!("{:x}", digest.finalize())
}

impl UndoFile {
    /// Looks at what is under that name, and changes nothing. `now` describes this run.
    pub fn examine(
        path: &Path,
        inputs: &[PathBuf],
        encoder: Encoder<'_>,
        now: &SavedFrom,
        plans: &[NamespacePlan],
    ) -> Result<Self, Problem> {
        let unfit = |why: String| {
            Problem::new(
                "undo-file",
                format!("the undo file {} {why}", path.display()),
                "name another with --undo-file",
            )
        };
        if inputs.iter().any(|input| source::is_same_file(path, input)) {
            return Err(unfit("is the file to be replayed".into()));
        }
        if path.is_symlink() {
            return Err(unfit("is a link, and an earlier undo file could not be kept beside it".into()));
        }
        Output::create(path, true).map_err(|error| unfit(format!("cannot be written: {error}")))?;
        let mut sets = SavedSets::new();
        for plan in plans {
            add(&mut sets, &plan.summary.namespace, plan.earlier.iter().cloned());
        }
        let mut undo = UndoFile { path: path.to_owned(), unsaved: None, older: None, displaces_unfinished: false };
        if path.symlink_metadata().is_err() {
            return Ok(UndoFile { unsaved: Some(sets), ..undo });
        }

        let unreadable = |error: Error| unfit(format!("exists, and is not usable: {error}"));
        // As an input, the bare name `-` would stand for standard input.
        let file = Inputs::new([Path::new(".").join(path)]);
        let dataset = pipeline::load(&file, Needs::default(), &()).map_err(unreadable)?;
        let then = dataset.replay_headers.first().and_then(|header| header.saved_from.as_ref());
        let then = then.ok_or_else(|| unfit("exists, and is not an undo file".into()))?;
        let is_same_replay =
            (&then.replay, &then.cluster, then.log_created) == (&now.replay, &now.cluster, now.log_created);
        let is_unfinished = marker(path).exists();
        if is_same_replay && sets.is_empty() {
            return Ok(undo);
        }
        if is_same_replay && is_unfinished {
            let mut saved = read(&dataset, &file, encoder).map_err(unreadable)?;
            // The admin API sets one policy at a time, so a set that was saved may be half written by now.
            for plan in plans.iter().filter(|plan| plan.summary.backend != Backend::Log) {
                let name = &plan.summary.namespace;
                if let Some((needed, saved)) = sets.get_mut(name).zip(saved.get(name)) {
                    needed.retain(|subject, _| !saved.contains_key(subject));
                }
            }
            if holds(&saved, &sets) {
                return Ok(undo);
            }
            // Someone changed a policy while the replay stood still. That value is the one to go back to, and the
            // older file keeps the one before it.
            sets.into_iter().for_each(|(namespace, sets)| add(&mut saved, &namespace, sets.into_values()));
            sets = saved;
        }
        undo.displaces_unfinished = is_unfinished && !is_same_replay;
        Ok(UndoFile { unsaved: Some(sets), older: Some(next_number(path)), ..undo })
    }

    /// Whether an earlier run of this replay has saved all that there is to save.
    pub fn is_kept(&self) -> bool {
        self.unsaved.is_none()
    }

    /// Puts everything on disk. Call it before the first event is published.
    pub fn begin(&self, encoder: Encoder<'_>, now: &SavedFrom) -> Result<(), Error> {
        let Some(sets) = &self.unsaved else { return Ok(()) };
        let namespaces: Vec<_> =
            sets.iter().map(|(name, sets)| (name.as_str(), Verdict::Complete, sets.values().collect())).collect();
        let write = || {
            let output = Output::create(&self.path, true)?;
            encoder.write(&output.file, now.clone(), &namespaces)?;
            if let Some(older) = &self.older {
                // Creating the name first fails if another run has taken it meanwhile.
                File::create_new(older)?;
                fs::rename(&self.path, older)?;
            }
            output.commit()
        };
        write().map_err(|source| Error::Write { path: self.path.clone(), source })?;
        let marker = marker(&self.path);
        Output::create(&marker, true).and_then(Output::commit).map_err(|source| Error::write(&marker, source))
    }

    /// Call it once every event is stored. An interrupted replay whose undo file is among `inputs` has now been taken
    /// back, so its next run starts afresh.
    pub fn finish(&self, inputs: &[PathBuf]) -> Result<(), Error> {
        let markers = inputs.iter().chain([&self.path]).map(|path| marker(path));
        for marker in markers.filter(|marker| marker.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)) {
            fs::remove_file(&marker).map_err(|source| Error::write(&marker, source))?;
        }
        Ok(())
    }
}

fn marker(undo_file: &Path) -> PathBuf {
    undo_file.with_added_extension("unfinished")
}

fn add(sets: &mut SavedSets, namespace: &str, updates: impl Iterator<Item = Update>) {
    let mut keyed = updates.map(|update| ((update.topic.clone(), update.global), update)).peekable();
    if keyed.peek().is_some() {
        sets.entry(namespace.to_owned()).or_default().extend(keyed);
    }
}

fn read(dataset: &Dataset, file: &Inputs, encoder: Encoder<'_>) -> Result<SavedSets, Error> {
    let mut sets = SavedSets::new();
    for namespace in desired::fold(dataset, file, None, &())?.namespaces {
        add(&mut sets, &namespace.source.name, encoder.convert(&dataset.schemas, &namespace.state.live)?.0.into_iter());
    }
    Ok(sets)
}

fn holds(saved: &SavedSets, needed: &SavedSets) -> bool {
    needed.iter().all(|(namespace, sets)| {
        let payload = |subject| Some(&saved.get(namespace)?.get(subject)?.payload);
        sets.iter().all(|(subject, update)| payload(subject) == Some(&update.payload))
    })
}

/// `x.undo.1.avro`, or the number after the highest that is taken.
pub fn next_number(path: &Path) -> PathBuf {
    let numbered = |number: u32| match path.extension() {
        Some(extension) => path.with_extension(number.to_string()).with_added_extension(extension),
        None => path.with_added_extension(number.to_string()),
    };
    let number_of = |sibling: &Path| {
        let digits = sibling.file_name()?.to_str()?.rsplit('.').take(2).find_map(|part| part.parse().ok())?;
        (numbered(digits).file_name() == sibling.file_name()).then_some(digits)
    };
    let siblings = Path::new(".").join(path).parent().and_then(|folder| fs::read_dir(folder).ok());
    let highest = siblings.into_iter().flatten().flatten().filter_map(|entry| number_of(&entry.path())).max();
    numbered(highest.map_or(1, |highest: u32| highest.saturating_add(1)))
}
