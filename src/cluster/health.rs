//! What in a namespace's log keeps its brokers from using it.

use serde::Serialize;
use serde_json::Value;

use super::TargetCluster;
use super::log::{ClusterLog, ClusterState};
use crate::changelog::Assessment;
use crate::policy::broker_reading::{self, BrokerDecoder, SchemaSettings};
use crate::policy::event::Event;
use crate::policy::hazards::FATAL_NULLS;
use crate::policy::schema::Schema;
use crate::source::Dataset;

/// One thing that is wrong with a namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ailment {
    /// Its kind.
    pub id: AilmentKind,
    /// What was seen.
    pub detail: String,
}

/// The ways in which a namespace can be broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AilmentKind {
    /// The brokers' own schema is refused by the one that is stored.
    SchemaRefused,
    /// The log has events that the brokers cannot decode.
    Undecodable,
    /// Policies have a null that makes the brokers throw.
    FatalNulls,
    /// The brokers deliver only part of the log.
    ShortRead,
    /// The inputs have policies that the log has lost.
    Lost,
    /// The log is sound, but the brokers serve something else, or nothing.
    NotServed,
}

impl Ailment {
    pub(crate) fn new(id: AilmentKind, detail: impl Into<String>) -> Self {
        Ailment { id, detail: detail.into() }
    }
}

/// What the log itself shows. `settings` are the namespace's own policies, null if the role may not see them.
pub fn of_log(brokers: &TargetCluster, present: &ClusterState<'_>, settings: &Value) -> Vec<Ailment> {
    let ClusterState { cluster_log, state, .. } = present;
    let (dataset, release) = (&cluster_log.dataset, brokers.target.release);
    let policies = |event: &Event<'_>| dataset.schemas[event.schema?].policies(event.payload).ok();
    let mut ailments = Vec::new();

    if let Some(stored) = refusing_schema(brokers, cluster_log, settings) {
        let detail = format!("the stored schema, of {}, keeps the brokers' own out", stored.label());
        ailments.push(Ailment::new(AilmentKind::SchemaRefused, detail));
    }

    let undecodable = count_undecodable(brokers, &cluster_log.dataset);
    if undecodable > 0 {
        ailments.push(Ailment::new(
            AilmentKind::Undecodable,
            format!("events that {release} cannot decode: {undecodable}"),
        ));
    }

    let fatal: Vec<_> = FATAL_NULLS.iter().filter(|null| (null.throws_on)(release)).map(|null| (null, 0)).collect();
    let counts = state.live.iter().filter_map(policies).fold(fatal, |mut counts, policies| {
        counts.iter_mut().for_each(|(null, count)| *count += usize::from(null.is_in(&policies)));
        counts
    });
    for (null, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
        ailments.push(Ailment::new(
            AilmentKind::FatalNulls,
            format!("topics with a null {}, so that {}: {count}", null.field, null.effect),
        ));
    }

    let shortfalls = cluster_log.delivered.partitions.iter().filter_map(|partition| partition.shortfall.as_ref());
    ailments.extend(shortfalls.map(|short| Ailment::new(AilmentKind::ShortRead, &short.description)));
    ailments
}

/// The latest stored schema, if it keeps the brokers' own reader or writer out.
fn refusing_schema(brokers: &TargetCluster, cluster_log: &ClusterLog, settings: &Value) -> Option<Schema> {
    let settings = SchemaSettings {
        is_always_compatible: settings["schema_compatibility_strategy"] == "ALWAYS_COMPATIBLE",
        refuses_updates: settings["is_allow_auto_update_schema"] == false,
    };
    let latest = cluster_log.latest_schema()?;
    broker_reading::schema_refusal(&brokers.target, &latest, cluster_log.delivered.schemas.values(), settings)
        .map(|_| latest)
}

/// Superseded events count, as brokers read those too.
fn count_undecodable(brokers: &TargetCluster, dataset: &Dataset) -> usize {
    let (mut decoder, mut count) = (BrokerDecoder::new(&brokers.target, &dataset.schemas), 0);
    for namespace in &dataset.namespaces {
        for page in dataset.pages(namespace).concat() {
            dataset.read(namespace, page, &mut Assessment::default(), |event| {
                count += usize::from(decoder.faults(&event).next().is_some());
            });
        }
    }
    count
}

/// The namespace's own policies: null if the role may not see them, and `None` if there is no such namespace.
pub fn settings(brokers: &TargetCluster, namespace: &str) -> Result<Option<Value>, crate::broker::Error> {
    brokers
        .cluster
        .namespace_policies(namespace)
        .or_else(|error| if error.is_denial() { Ok(Some(Value::Null)) } else { Err(error) })
}
