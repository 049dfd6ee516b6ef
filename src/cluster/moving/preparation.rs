//! Converts a layout for a cluster, and reads what that cluster has of it. It stores nothing.

use super::plan::LayoutPlan;
use super::preflight::{Allowances, LayoutPreflight};
use super::stages::PolicyView;
use super::topic_traits::AllTopicTraits;
use crate::cluster::desired::Desired;
use crate::cluster::{Objections, TargetCluster};
use crate::layout::conversion::{ConvertedLayout, LayoutConversion, NameClash};
use crate::layout::{Layout, fields, own};
use crate::pipeline::{Change, Destination, LayoutReport, Selection};
use crate::policy::mapping::Mapping;
use crate::source::{Dataset, layout_live};
use crate::{Error, Inputs, Progress};

/// How many namespaces a loss names.
const NAMED: usize = 10;

pub struct Prepared {
    /// Of the source's layout.
    pub report: LayoutReport,
    pub converted: ConvertedLayout,
    /// What the cluster has of that.
    pub present: Layout,
    pub view: PolicyView,
    pub traits: AllTopicTraits,
    pub mapping: Mapping,
    /// The source cluster's name, where it is known.
    pub source: Option<String>,
    /// The clusters that the target knows.
    pub registered: Vec<String>,
}

/// Also takes Pulsar's own namespaces out of the `desired` topic policies. Needs a super-user.
pub fn run(
    layout: Layout,
    inputs: &Inputs,
    destination: &Destination,
    brokers: &TargetCluster,
    desired: &mut Desired,
    progress: &dyn Progress,
) -> Result<Prepared, Error> {
    if brokers.target.release < fields::OLDEST_TARGET {
        return Err(Error::Unsuitable(
            "a move needs a new cluster on 2.8 or later. `ledgerlift replay` also writes to earlier ones",
        ));
    }
    if inputs.require_complete {
        LayoutReport::of(&layout).require_usable(inputs)?;
    }
    desired.namespaces.retain(|name, _| !own::is_namespace(name));
    let own = brokers.known_name().map_or_else(|| brokers.cluster.name(), Ok)?;
    let (mapping, registered) = (desired.mapping.clone(), brokers.cluster.registered_clusters()?);
    // Files that know several clusters do not say which is theirs. The user's first mapping to the target does.
    let mapped_here = destination.cluster_map.iter().find(|(_, new)| *new == own).map(|(old, _)| old.clone());
    let source = layout.cluster.clone().or(mapped_here);

    let (nothing, report) = (Dataset::default(), LayoutReport::of(&layout));
    let selection = Selection::new(&nothing, inputs);
    let conversion = LayoutConversion {
        target: &brokers.target,
        own: &own,
        registered: &registered,
        mapping: &mapping,
        source: source.as_deref(),
        selects_topic: &|topic| selection.includes_topic(topic),
    };
    let converted = conversion.run(layout);
    let converted =
        converted.map_err(|NameClash([first, second, target])| Error::Collision { first, second, target })?;
    desired.warn_of_unused_mappings();
    let present = read_present(brokers, &converted.layout, progress)?;
    let (view, traits) = (PolicyView::of(brokers, &own), AllTopicTraits::of(desired, &brokers.target)?);
    Ok(Prepared { report, converted, present, view, traits, mapping, source, registered })
}

/// What the cluster has of `desired`.
pub fn read_present(brokers: &TargetCluster, desired: &Layout, progress: &dyn Progress) -> Result<Layout, Error> {
    Ok(layout_live::read_like(&brokers.cluster, desired, brokers.has_policies_enabled() != Some(false), progress)?)
}

impl Prepared {
    pub fn check(
        &self,
        brokers: &TargetCluster,
        plan: &LayoutPlan<'_>,
        allowed: Allowances,
    ) -> Result<Objections, Error> {
        LayoutPreflight { brokers, prepared: self, allowed, objections: Objections::default() }.run(plan)
    }

    /// What converting did to the namespaces' policies.
    pub fn changes(&self) -> Vec<Change> {
        let ConvertedLayout { lost, with_old_quotas, unasked, .. } = &self.converted;
        let renamed = (*with_old_quotas > 0).then(|| Change::Rename {
            field: "backlog_quota_map.limitSize".into(),
            from: "limit".into(),
            count: *with_old_quotas,
        });
        let loss = |field: String, namespaces: &Vec<String>| Change::Loss {
            field,
            topics: namespaces.iter().take(NAMED).cloned().collect(),
            count: namespaces.len() as u64,
        };
        let of_values = lost.iter().map(|(path, namespaces)| loss(path.clone(), namespaces));
        let of_peers =
            unasked.iter().map(|(cluster, namespaces)| loss(format!("replication_clusters.{cluster}"), namespaces));
        renamed.into_iter().chain(of_values).chain(of_peers).collect()
    }
}
