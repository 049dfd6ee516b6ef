//! The state on disk, from which a cure can start again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::diagnosis::Diagnosis;
use super::settings::unusable;
use crate::Error;
use crate::changelog::Verdict;
use crate::cluster::TargetCluster;
use crate::cluster::sift::Foreign;
use crate::cluster::updates::Update;
use crate::output::Output;
use crate::pipeline::{self, Folded, Validation};
use crate::pulsar::Position;
use crate::source::{Inputs, Needs};

pub const DEFAULT_STATE_FILE: &str = "ledgerlift-repair.avro";

/// A state file, as it was read from the disk.
pub struct Saved {
    pub path: PathBuf,
    /// The file beside it that has the foreign messages, if there were any.
    pub foreign_file: Option<PathBuf>,
    namespaces: BTreeMap<String, (Verdict, Vec<Update>)>,
    foreign: BTreeSet<Position>,
}

impl Saved {
    /// Writes these namespaces' policies and foreign messages under a name like `wanted`, and reads the policies back.
    pub fn write(brokers: &TargetCluster, wanted: &Path, diagnoses: &[&Diagnosis]) -> Result<Self, Error> {
        let states: Vec<_> = diagnoses
            .iter()
            .map(|diagnosis| (diagnosis.name.as_str(), diagnosis.verdict, &diagnosis.updates[..]))
            .collect();
        let mut saved = Saved::write_policies(brokers, wanted, &states)?;
        let foreign: Vec<_> = diagnoses.iter().flat_map(|diagnosis| &diagnosis.foreign).collect();
        if !foreign.is_empty() {
            let file = unused_name(&saved.path.with_extension("foreign.jsonl"));
            write_foreign(&file, &foreign).map_err(|source| Error::write(&file, source))?;
            saved.foreign = foreign.iter().map(|message| message.position).collect();
            saved.foreign_file = Some(file);
        }
        Ok(saved)
    }

    /// Writes these namespaces' policies, which are in order of their names, and reads them back.
    pub fn write_policies(
        brokers: &TargetCluster,
        wanted: &Path,
        states: &[(&str, Verdict, &[Update])],
    ) -> Result<Self, Error> {
        let path = unused_name(wanted);
        brokers.save(
            &path,
            &Vec::from_iter(states.iter().map(|&(name, verdict, updates)| (name, verdict, updates.iter().collect()))),
        )?;
        let saved = Saved::read(brokers, &path)?;
        match states.iter().find(|(name, _, updates)| !saved.has_exactly(name, updates)) {
            Some((name, ..)) => Err(unusable(&path, format!("{name} does not read back as it was saved"))),
            None => Ok(saved),
        }
    }

    pub fn read(brokers: &TargetCluster, path: &Path) -> Result<Self, Error> {
        let inputs = Inputs::new([path]);
        let dataset = pipeline::load(&inputs, Needs::default(), &())?;
        let mut namespaces = BTreeMap::new();
        for folded in Folded::new(&dataset, &inputs, Validation::None, &()).namespaces {
            let (updates, _) = brokers.convert(&dataset.schemas, &folded.state.live)?;
            namespaces.insert(folded.source.name.clone(), (folded.assessment.verdict(), updates));
        }
        Ok(Saved { path: path.to_owned(), foreign_file: None, namespaces, foreign: BTreeSet::new() })
    }

    pub fn updates(&self, namespace: &str) -> Option<&[Update]> {
        self.namespaces.get(namespace).map(|(_, updates)| updates.as_slice())
    }

    /// How far the namespace's policies were known when they were saved.
    pub fn verdict(&self, namespace: &str) -> Verdict {
        self.namespaces.get(namespace).map_or(Verdict::Complete, |(verdict, _)| *verdict)
    }

    fn has_exactly(&self, namespace: &str, updates: &[Update]) -> bool {
        let by_subject = |updates| {
            <[Update]>::iter(updates).map(|update| (update.subject(), &update.payload)).collect::<BTreeMap<_, _>>()
        };
        self.updates(namespace).is_some_and(|saved| by_subject(saved) == by_subject(updates))
    }

    /// Whether it has exactly the diagnosis's policies, and all of its foreign messages.
    pub fn holds(&self, diagnosis: &Diagnosis) -> bool {
        self.has_exactly(&diagnosis.name, &diagnosis.updates)
            && diagnosis.foreign.iter().all(|message| self.foreign.contains(&message.position))
    }
}

fn write_foreign(path: &Path, messages: &[&Foreign]) -> std::io::Result<()> {
    let line = |message: &&Foreign| {
        let fields = json!({
            "topic": message.log.to_string(),
            "position": message.position.to_string(),
            "publish_time": message.publish_time,
            "key": message.key.as_deref().map(String::from_utf8_lossy),
            "payload_base64": BASE64_STANDARD.encode(&message.payload),
        });
        format!("{fields}\n")
    };
    let mut output = Output::create(path, false)?;
    output.file.write_all(messages.iter().map(line).collect::<String>().as_bytes())?;
    output.commit()
}

/// `x.avro`, or else `x.2.avro` and so on. An earlier run's state may be the only whole one.
fn unused_name(path: &Path) -> PathBuf {
    let extension = path.extension().map_or("avro".into(), |extension| extension.to_string_lossy());
    let mut numbered = (2..u32::MAX).map(|number| path.with_extension(format!("{number}.{extension}")));
    let is_free = |path: &PathBuf| path.symlink_metadata().is_err();
    Some(path.to_owned()).filter(is_free).or_else(|| numbered.find(is_free)).unwrap_or_default()
}
