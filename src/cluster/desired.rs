//! Any inputs, folded and converted to the policies that one cluster should have.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::sets::PolicySets;
use super::settable::Fitting;
use super::updates::Update;
use super::{TargetCluster, health};
use crate::broker::Access;
use crate::changelog::Verdict;
use crate::pipeline::{self, Arrangement, Change, Destination, Folded, KeptScopes, Report, Validation, change};
use crate::policy::convert::Target;
use crate::policy::event::Event;
use crate::policy::mapping::Mapping;
use crate::policy::release::Release;
use crate::policy::schema::{Schema, SchemaId, Schemas};
use crate::policy::scopes::Scope;
use crate::replay_file::{Mode, ReplayHeader};
use crate::source::{self, Backend, Dataset, Needs};
use crate::{Error, GapKind, Inputs, Progress};

/// Which policies a cluster should have, and how that cluster is reached.
pub struct DesiredFrom<'a> {
    pub inputs: &'a Inputs,
    /// Its release and schema are not used: those are the cluster's.
    pub destination: &'a Destination,
    pub scope: Option<Scope>,
    pub url: &'a str,
    pub access: &'a Access,
    /// Whether a broker may be made to create a log, if nothing else shows which schema it writes.
    pub may_create_log: bool,
}

/// The policies that a cluster should have, under its own schema.
pub struct Desired {
    /// By their names on that cluster.
    pub namespaces: BTreeMap<String, DesiredNamespace>,
    /// What was read.
    pub report: Report,
    /// What converting did. The losses among them have not been accepted yet.
    pub changes: Vec<Change>,
    /// Of the replay files among the inputs.
    pub replay_headers: Vec<ReplayHeader>,
    /// Neither the table nor the cluster says which schema its brokers write.
    pub is_schema_assumed: bool,
    /// It records which of its names have been met.
    pub mapping: Mapping,
    schemas: Schemas,
    schema: Option<SchemaId>,
}

pub struct DesiredNamespace {
    pub verdict: Verdict,
    /// By topic and scope.
    pub updates: Vec<Update>,
}

/// The policies that one namespace should have.
pub struct DesiredState<'a> {
    pub name: &'a str,
    /// By topic and scope.
    pub events: Vec<Event<'a>>,
    pub schemas: &'a Schemas,
}

impl DesiredState<'_> {
    pub fn sets(&self) -> PolicySets<'_> {
        PolicySets { events: &self.events, schemas: self.schemas }
    }
}

/// `first` and the paths of `reading`, for a job on the cluster at `url`. `namespaces` and `topics` add to what
/// `reading` selects.
pub fn inputs(
    first: &Path,
    reading: &Inputs,
    namespaces: &[String],
    topics: &[String],
    access: &Access,
    url: &str,
) -> Inputs {
    let mut inputs = Inputs { access: access.clone(), ..reading.clone() };
    inputs.paths.insert(0, first.to_owned());
    inputs.namespaces.extend_from_slice(namespaces);
    inputs.topics.extend_from_slice(topics);
    // The broker URL leads to the job's cluster, and not to another one among the inputs.
    if first.as_os_str() != url {
        inputs.access.broker_url = None;
    }
    inputs
}

/// Reads the inputs, connects to the cluster, and converts for the release and the schema that its brokers have.
pub fn load(request: &DesiredFrom<'_>, progress: &dyn Progress) -> Result<(TargetCluster, Desired), Error> {
    let DesiredFrom { inputs, destination, .. } = *request;
    destination.mapping()?;
    let (brokers, mut desired) = of_dataset(&pipeline::load(inputs, Needs::default(), progress)?, request, progress)?;
    desired.warn_of_unused_mappings();
    Ok((brokers, desired))
}

/// As [`load`], for inputs that have been read, and for a caller that has more to map.
pub fn of_dataset(
    dataset: &Dataset,
    request: &DesiredFrom<'_>,
    progress: &dyn Progress,
) -> Result<(TargetCluster, Desired), Error> {
    let DesiredFrom { inputs, destination, .. } = *request;
    let mapping = destination.mapping()?;
    let folded = fold(dataset, inputs, request.scope, progress)?;

    let mut brokers = TargetCluster::connect(request.url, request.access, vendors_schema(&folded))?;
    let names: Vec<_> =
        folded.namespaces.iter().map(|found| mapping.namespace(&found.source.name).to_owned()).collect();
    let is_schema_assumed = !learn_schema(&mut brokers, &names, request.may_create_log)?;
    let mut desired = Desired::convert(&folded, destination, brokers.target.clone())?;
    if request.scope.is_some() && folded.namespaces.iter().all(|found| found.state.live.is_empty()) {
        desired.report.warnings.push("--scope matches no policy set in the inputs".into());
    }
    Ok((brokers, Desired { is_schema_assumed, ..desired }))
}

/// The inputs' final state in the selected scope. A replay file must be whole.
pub fn fold<'a>(
    dataset: &'a Dataset,
    inputs: &'a Inputs,
    scope: Option<Scope>,
    progress: &dyn Progress,
) -> Result<Folded<'a>, Error> {
    let mut folded = Folded::new(dataset, inputs, Validation::Live, progress);
    if inputs.require_complete {
        folded.require_usable()?;
    }
    for namespace in &mut folded.namespaces {
        if let source::Body::Records(_) = namespace.source.body
            && let Some(gap) = namespace.assessment.gaps.iter().find(|gap| gap.kind == GapKind::Undecodable)
        {
            let (place, problem) = (namespace.source.source.clone(), gap.to_string().into());
            return Err(source::Error::Invalid { place, problem }.into());
        }
        namespace.state.live.retain(|event| scope.is_none_or(|scope| scope.includes(event)));
    }
    Ok(folded)
}

/// The widest schema in the inputs that is not in the table. A cluster that has stored none yet may write it too.
fn vendors_schema(folded: &Folded<'_>) -> Option<Arc<Schema>> {
    let writers = folded.namespaces.iter().flat_map(|found| &found.writers).map(|id| &folded.dataset.schemas[*id]);
    writers.filter(|schema| schema.row().is_none()).max_by_key(|schema| schema.root.paths().len()).cloned()
}

/// Says whether the brokers' schema is known now, from the table or from what they have stored.
fn learn_schema(brokers: &mut TargetCluster, namespaces: &[String], may_create_log: bool) -> Result<bool, Error> {
    let Target { release, schema } = brokers.target.clone();
    if brokers.adopt_stored_schema(namespaces)? || (release.row().is_some() && schema.row().is_some()) {
        return Ok(true);
    }
    for namespace in namespaces.iter().filter(|_| may_create_log && brokers.has_policies_enabled() != Some(false)) {
        if brokers.namespace_problem(namespace, health::settings(brokers, namespace)?.as_ref()).is_none()
            && brokers.backend(namespace)? == Backend::Log
        {
            // The preflight reports a namespace that cannot be loaded.
            if brokers.cluster.load(namespace).is_ok()
                && brokers.adopt_stored_schema(std::slice::from_ref(namespace))?
            {
                return Ok(true);
            }
            break;
        }
    }
    Ok(false)
}

/// Goes by the releases that the inputs say they came from.
fn kept_scopes(dataset: &Dataset) -> KeptScopes {
    let read_from = dataset.provenance.iter().filter_map(|from| Release::from_version(from.release.as_deref()?));
    let releases = read_from.chain(dataset.replay_headers.iter().map(|header| header.target.release));
    match releases.map(Release::prefixes_global_keys).max() {
        Some(true) => KeptScopes::One,
        Some(false) => KeptScopes::Both,
        None => KeptScopes::BothIfSameSchema,
    }
}

impl Desired {
    pub fn convert(folded: &Folded<'_>, destination: &Destination, target: Target) -> Result<Self, Error> {
        let mut conversion = destination.conversion_to(target)?;
        conversion.kept_scopes = kept_scopes(folded.dataset);
        let arrangement = Arrangement::new(folded, Some(&conversion), Mode::State)?;
        let empty = |(name, verdict)| (name, DesiredNamespace { verdict, updates: Vec::new() });
        let mut namespaces: BTreeMap<_, _> = arrangement.verdicts().into_iter().map(empty).collect();
        let converter = conversion.converter(&folded.dataset.schemas, Mode::State);
        let mut worker = converter.worker();
        for task in arrangement.tasks() {
            let Some(namespace) = namespaces.get_mut(task.namespace()) else { continue };
            arrangement.for_each_event(&task, |event| {
                let mut payload = Vec::new();
                worker.convert(event, task.moved_to(), &mut payload).map_err(|error| Error::event(event, error))?;
                let topic = event.topic_name().into_owned();
                namespace.updates.push(Update { topic, global: event.global, payload, origin: event.origin });
                Ok(())
            })?;
        }
        namespaces.values_mut().for_each(|namespace| namespace.updates.sort_by(|a, b| a.subject().cmp(&b.subject())));

        let schemas = Schemas::default();
        Ok(Desired {
            namespaces,
            report: Report::of(folded),
            changes: change::list(worker.finish().merge(arrangement.lost_scopes().clone())),
            replay_headers: folded.dataset.replay_headers.clone(),
            is_schema_assumed: false,
            mapping: conversion.mapping.clone(),
            schema: schemas.add(conversion.target.schema.clone()).ok(),
            schemas,
        })
    }

    /// Leaves what can be set, in the namespaces that are written through the admin API.
    pub fn fit_to_admin_api(&mut self, brokers: &TargetCluster) -> Result<Fitting, Error> {
        let mut fitting = Fitting::default();
        for (name, namespace) in self.namespaces.iter_mut().filter(|(_, namespace)| !namespace.updates.is_empty()) {
            // Reading a namespace that cannot be asked about fails in the same way, and says why.
            if brokers.backend(name).is_ok_and(|backend| backend != Backend::Log) {
                fitting.fit(brokers, name, &mut namespace.updates)?;
            }
        }
        Ok(fitting)
    }

    pub fn warn_of_unused_mappings(&mut self) {
        self.report.warnings.extend(self.mapping.warnings());
    }

    /// By name.
    pub fn states(&self) -> Vec<DesiredState<'_>> {
        let mut states = Vec::new();
        for (name, namespace) in &self.namespaces {
            let events = namespace.updates.iter().map(|update| update.as_event(self.schema)).collect();
            states.push(DesiredState { name, events, schemas: &self.schemas });
        }
        states
    }

    /// Adds sets for topics and scopes that the inputs lack.
    pub fn add(&mut self, namespace: &str, updates: &[Update]) {
        if let Some(namespace) = self.namespaces.get_mut(namespace) {
            namespace.updates.extend_from_slice(updates);
            namespace.updates.sort_by(|a, b| a.subject().cmp(&b.subject()));
        }
    }
}
