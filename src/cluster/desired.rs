//! A replay file, folded to the state that a cluster should have.

use std::path::Path;

use super::log::ClusterState;
use crate::pipeline::{self, Folded, Validation};
use crate::policy::event::Event;
use crate::policy::schema::Schemas;
use crate::replay_file::Header;
use crate::source::{self, Dataset, Needs};
use crate::state::{self, Comparison};
use crate::{Error, GapKind, Inputs, Progress};

/// A replay file that has been opened.
pub struct DesiredFile {
    pub header: Header,
    dataset: Dataset,
    inputs: Inputs,
}

/// The policies that one namespace should have.
pub struct DesiredState<'a> {
    pub name: &'a str,
    /// By topic and scope.
    pub events: Vec<Event<'a>>,
    pub schemas: &'a Schemas,
}

fn invalid(path: &Path, problem: impl ToString) -> Error {
    source::Error::Invalid { place: path.display().to_string(), problem: problem.to_string().into() }.into()
}

impl DesiredFile {
    /// Fails unless all of the file is there.
    pub fn open(path: &Path, namespaces: &[String], topics: &[String], progress: &dyn Progress) -> Result<Self, Error> {
        let other = || invalid(path, "this is not a replay file. `ledgerlift convert` makes one of any input");
        if path.is_dir() || source::as_url(path).is_some() {
            return Err(Error::Usage(
                "expected a replay file. `ledgerlift convert` makes one of a directory or a cluster".into(),
            ));
        }
        let inputs = Inputs { namespaces: namespaces.into(), topics: topics.into(), ..Inputs::new([path]) };
        let mut dataset = pipeline::load(&inputs, Needs::default(), progress)?;
        Ok(DesiredFile { header: dataset.replay_headers.pop().ok_or_else(other)?, dataset, inputs })
    }

    pub fn fold(&self) -> Result<Vec<DesiredState<'_>>, Error> {
        let namespaces = Folded::new(&self.dataset, &self.inputs, Validation::Live, &()).namespaces;
        let mut gaps = namespaces.iter().flat_map(|namespace| &namespace.assessment.gaps);
        if let Some(gap) = gaps.find(|gap| gap.kind == GapKind::Undecodable) {
            return Err(invalid(&self.inputs.paths[0], gap));
        }
        let schemas = &self.dataset.schemas;
        Ok(namespaces
            .into_iter()
            .map(|folded| DesiredState { name: &folded.source.name, events: folded.state.live, schemas })
            .collect())
    }
}

impl DesiredState<'_> {
    /// With the file as the first side, and the cluster as the second.
    pub fn compare<'c>(&'c self, present: &'c ClusterState<'c>) -> Result<Vec<Comparison<'c>>, Error> {
        state::compare((&self.events, self.schemas), (&present.state.live, &present.cluster_log.dataset.schemas))
            .map_err(|(event, error)| Error::event(event, error))
    }
}
