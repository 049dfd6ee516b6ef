//! What the live policies mean on the target.

use rayon::prelude::*;
use serde_json::Value;

use super::{Cause, Causes, Checker, REWRITE};
use crate::pipeline::error::Error;
use crate::pipeline::folded::FoldedNamespace;
use crate::policy::admission::{self, Limits};
use crate::policy::event::Event;
use crate::policy::hazards::{DRIFTS, FATAL_NULLS};
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::release::Release;
use crate::policy::{replication, secrets};
use crate::pulsar::names;

impl<'a> Checker<'a> {
    pub(super) fn stored(&self, namespace: &FoldedNamespace<'a>) -> Result<Causes, Error> {
        let source_cluster = self.source_cluster(namespace);
        let has_list =
            |event| self.folded.policies(event).is_ok_and(|policies| replication::listed_clusters(&policies).is_some());
        let has_global_lists = namespace.state.live.iter().filter(|event| event.global).any(has_list);
        let each = namespace.state.live.par_iter().try_fold(Causes::default, |mut causes, event| {
            let mut policies = self.folded.policies(event)?;
            self.check_values(event, &policies, &mut causes);
            self.check_name(namespace, event, &policies, &mut causes)?;
            self.check_clusters(event, &policies, source_cluster.as_deref(), has_global_lists, &mut causes);
            if secrets::has_credentials(&mut policies) {
                let remedy = "use a role in place of keys, and guard replay files and bundles like the keys themselves";
                causes.add(
                    Cause::warning("clear-credentials", "offload credentials are stored in the clear", remedy),
                    event.topic_name(),
                );
            }
            Ok::<_, Error>(causes)
        });
        each.try_reduce(Causes::default, |a, b| Ok(a.merge(b)))
    }

    fn check_values(&self, event: &Event<'_>, policies: &Value, causes: &mut Causes) {
        let target = &self.conversion.target;
        for null in FATAL_NULLS.iter().filter(|null| (null.throws_on)(target.release) && null.is_in(policies)) {
            let summary = format!("after an upgrade in place, {} is null, and {}", null.field, null.effect);
            causes.add(Cause::blocker("null-throws", summary, REWRITE), event.topic_name());
        }
        for refusal in admission::refusals(policies, &Limits::default()) {
            let remedy = "correct the value. `replay` refuses it without --allow-invalid";
            let cause = match refusal.keeps_topic_from_loading {
                true => {
                    Cause::blocker("invalid-value", format!("{}, so these topics do not load", refusal.reason), remedy)
                }
                false => {
                    Cause::warning("invalid-value", format!("{}, which the admin API refuses", refusal.reason), remedy)
                }
            };
            causes.add(cause, event.topic_name());
        }
        for drift in &DRIFTS {
            let differs = |source: Release| (drift.reads_new_way)(source) != (drift.reads_new_way)(target.release);
            if let Some(field) = (drift.find)(policies)
                .filter(|_| event.schema.is_some_and(|id| self.folded.dataset.schemas[id].may_be(differs)))
            {
                causes.add(
                    Cause::warning(drift.id, drift.summary, drift.remedy),
                    format!("{} ({field})", event.topic_name()),
                );
            }
        }
    }

    fn check_name(
        &self,
        namespace: &FoldedNamespace<'_>,
        event: &Event<'_>,
        policies: &Value,
        causes: &mut Causes,
    ) -> Result<(), Error> {
        let name = event.topic_name();
        if self.folded.dataset.lacks_topic(&name) {
            let summary = "these topics no longer exist, and their policies apply again if a name is reused";
            causes.add(Cause::warning("missing-topic", summary, "convert with --drop-missing-topics"), name.as_ref());
        }
        let (parent, Some(_)) = names::split_partition(&name) else { return Ok(()) };
        let own = CanonicalPolicies::of(policies.clone());
        if own.is_empty() || !self.conversion.target.release.ignores_partition_policies() {
            return Ok(());
        }
        let live = &namespace.state.live;
        let parent = live.binary_search_by_key(&(parent.as_bytes(), event.global), Event::subject).ok();
        let parent = parent.map(|index| self.folded.policies(&live[index])).transpose()?.map(CanonicalPolicies::of);
        let remedy = "set what you mean on the partitioned topic itself";
        match parent.filter(|parent| !parent.is_empty()) {
            None => causes.add(
                Cause::warning(
                    "partition-policy-dead",
                    "the target never looks up policies under a partition's name",
                    remedy,
                ),
                name,
            ),
            Some(parent) if parent != own => {
                let summary = "the target gives these partitions their parent's policies, which differ from their own";
                causes.add(Cause::warning("partition-policy-conflict", summary, remedy), name);
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The name of the cluster that wrote the log, after mapping.
    fn source_cluster(&self, namespace: &FoldedNamespace<'_>) -> Option<String> {
        let name = namespace.state.live.iter().find_map(|event| self.folded.writing_cluster(event))?;
        Some(self.conversion.mapping.cluster(&name).to_owned())
    }

    fn check_clusters(
        &self,
        event: &Event<'_>,
        policies: &Value,
        source_cluster: Option<&str>,
        has_global_lists: bool,
        causes: &mut Causes,
    ) {
        let Some(listed) = replication::listed_clusters(policies)
            .filter(|listed| !listed.is_empty() && self.conversion.target.schema.has_policy("replicationClusters"))
        else {
            return;
        };
        let listed: Vec<_> = listed.iter().map(|name| self.conversion.mapping.cluster(name).to_owned()).collect();
        // A global list can take a topic away from one cluster (PIP-422), whose own log then rightly holds that list.
        let is_in_force = |own| event.global && Some(own) == source_cluster;
        let cause = match self.cluster.or(source_cluster) {
            Some(own) if replication::deletes_topic(&listed, own) && !is_in_force(own) => Cause::blocker(
                "self-deleting-topic",
                format!("replicationClusters lacks the cluster {own}, whose brokers would delete these topics"),
                // A mapping renames a cluster in global lists too, and a peer that such a list lacks deletes the topic.
                if has_global_lists {
                    "correct the list"
                } else {
                    "convert with --map-cluster OLD=NEW, or correct the list"
                },
            ),
            _ if event.global => Cause::warning(
                "global-cluster-list",
                "a global replicationClusters reaches every cluster of the namespace, and each that it lacks deletes the topic",
                "run `replay` without --execute, which asks those clusters",
            ),
            _ if self.cluster.is_some() => return,
            _ => Cause::warning(
                "cluster-list",
                "a cluster that is not in a topic's replicationClusters deletes that topic",
                "if the target cluster has another name, check again with --cluster NAME",
            ),
        };
        causes.add(cause, format!("{} ({})", event.topic_name(), listed.join(", ")));
    }
}
