//! What in a namespace's log keeps its brokers from using it.

use serde_json::Value;

pub use super::ailment::{Ailment, AilmentKind};
use super::log::{ClusterLog, ClusterState};
use super::{TargetCluster, examples};
use crate::broker::{LedgerRole, Shortfall, ShortfallCause, StorageFault};
use crate::policy::broker_reading::{self, BrokerDecoder, SchemaSettings};
use crate::policy::event::Event;
use crate::policy::hazards::FATAL_NULLS;
use crate::policy::schema::Schema;
use crate::pulsar::Position;
use crate::source::Dataset;

const DEFAULT_LARGEST_MESSAGE: usize = 5 << 20;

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

    ailments.extend(deleted_schemas(cluster_log));
    ailments.extend(foreign_messages(cluster_log));
    ailments.extend(oversized_entries(present));
    for partition in cluster_log.delivered.partitions.iter().filter(|partition| partition.extent.is_terminated) {
        let detail = format!("{} is terminated", partition.name);
        ailments.push(Ailment::new(AilmentKind::Terminated, detail).in_log(&partition.name));
    }
    ailments.extend(cluster_log.delivered.schema_faults.iter().map(of_schema_fault));
    ailments.extend(cluster_log.delivered.shortfalls().map(|short| of_shortfall(brokers, short)));
    ailments
}

fn of_shortfall(brokers: &TargetCluster, short: &Shortfall) -> Ailment {
    let ailment = match short.cause {
        ShortfallCause::Lost => Ailment::new(AilmentKind::LostLedger, short.to_string()),
        ShortfallCause::Unreadable { .. } => Ailment::new(AilmentKind::UnreadableLedger, unreadable(brokers, short)),
        ShortfallCause::Skipped | ShortfallCause::Hidden => Ailment::new(AilmentKind::ShortRead, short.to_string()),
        ShortfallCause::TimedOut(_) => Ailment::unknown(short),
    };
    ailment.in_ledger(short.role, Some(short.ledger)).in_log(&short.log)
}

/// A broker drops a bookie's answer that is far past its `maxMessageSize`, which looks just like a bookie that is down.
fn unreadable(brokers: &TargetCluster, short: &Shortfall) -> String {
    match brokers.largest_message().filter(|limit| *limit < DEFAULT_LARGEST_MESSAGE) {
        Some(limit) => format!(
            "{short}. The brokers' maxMessageSize is only {limit}, and they cannot read an entry far past that. If it \
             has been lowered, raise it again and restart them before any other cure"
        ),
        None => short.to_string(),
    }
}

fn of_schema_fault(fault: &StorageFault) -> Ailment {
    let kind = if fault.is_lost { AilmentKind::LostLedger } else { AilmentKind::UnreadableLedger };
    Ailment::new(kind, format!("schema {fault}")).in_ledger(LedgerRole::Schema, fault.ledger)
}

fn deleted_schemas(cluster_log: &ClusterLog) -> Option<Ailment> {
    let sifted = &cluster_log.sifted;
    // A version whose ledger failed is absent too, and is named as that ledger.
    let absent = examples(&sifted.absent_versions).filter(|_| cluster_log.delivered.schema_faults.is_empty());
    let absent = absent.map(|versions| format!("events name schema versions that are not stored: {versions}"));
    let misread = (sifted.misread > 0).then(|| {
        format!("events that another release wrote than the one whose schema a broker would use: {}", sifted.misread)
    });
    let seen: Vec<_> = absent.into_iter().chain(misread).collect();
    (!seen.is_empty()).then(|| Ailment::new(AilmentKind::SchemasDeleted, seen.join("; ")))
}

/// A reader that discards a superseded event comes to no harm.
fn oversized_entries(present: &ClusterState<'_>) -> Option<Ailment> {
    let sizes = &present.cluster_log.sifted.oversized;
    let size_of = |event: &Event<'_>| sizes.get(&Position { ledger: event.origin.ledger, entry: event.origin.entry });
    let sized = present.state.live.iter().filter_map(|event| Some((event, size_of(event)?)));
    let largest = sized.clone().map(|(_, bytes)| bytes).max()?;
    let topics = examples(sized.map(|(event, _)| event.topic_name()))?;
    let detail = format!("the policies of {topics} are in entries past maxMessageSize, of up to {largest} bytes");
    Some(Ailment::new(AilmentKind::TooLarge, detail))
}

/// One ailment for each partition that has any.
fn foreign_messages(cluster_log: &ClusterLog) -> impl Iterator<Item = Ailment> {
    cluster_log.sifted.foreign.chunk_by(|a, b| a.log == b.log).filter_map(|messages| {
        let first = messages.first()?;
        let places = examples(messages.iter().map(|message| {
            format!("{} ({} a key)", message.position, if message.key.is_some() { "with" } else { "without" })
        }))?;
        let detail = format!("{} has messages that are no policy events, at {places}", first.log);
        Some(Ailment::new(AilmentKind::ForeignMessage, detail).in_log(&first.log))
    })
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
    dataset.for_each_event(|seen| count += usize::from(decoder.faults(&seen.event).next().is_some()));
    count
}

/// The namespace's own policies: null if the role may not see them, and `None` if there is no such namespace.
pub fn settings(brokers: &TargetCluster, namespace: &str) -> Result<Option<Value>, crate::broker::Error> {
    if let Some(planned) = brokers.planned_namespaces.get(namespace) {
        return Ok(Some(planned.clone()));
    }
    brokers
        .cluster
        .namespace_policies(namespace)
        .or_else(|error| if error.is_denial() { Ok(Some(Value::Null)) } else { Err(error) })
}
