//! How a cluster compares with the source of a move, as users see it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cluster::replay::plan::NamespacePlan;
use crate::cluster::verification::{self, Status};
use crate::policy::meaning::FieldDifference;

/// The kinds of things that a move carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Part {
    /// With their admin roles and allowed clusters.
    Tenants,
    /// With all their policies.
    Namespaces,
    /// A role's rights on a namespace or a topic, or the roles of a subscription. They are among a namespace's policies.
    Grants,
    /// One with partitions counts once.
    Topics,
    /// Each version counts.
    Schemas,
    /// One that is on several partitions counts once.
    Subscriptions,
    /// A topic's local and global policies count apart.
    TopicPolicies,
}

/// How the things of one kind compare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PartCounts {
    /// The cluster lacks them.
    pub create: u64,
    /// The cluster has them as the source does.
    pub same: u64,
    /// The cluster has them otherwise.
    pub differs: u64,
}

/// Something that the cluster has otherwise than the source.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conflict {
    /// What it is.
    pub kind: Part,
    /// Its name on the cluster.
    pub name: String,
    /// With the cluster's value as `a`, and the source's as `b`.
    pub fields: Vec<FieldDifference>,
    /// False where only deleting it would make it agree.
    pub can_overwrite: bool,
}

#[derive(Default)]
pub struct Agreement {
    pub counts: BTreeMap<Part, PartCounts>,
    pub conflicts: Vec<Conflict>,
}

impl Agreement {
    pub fn of(&mut self, kind: Part) -> &mut PartCounts {
        self.counts.entry(kind).or_default()
    }

    pub fn conflict(&mut self, kind: Part, name: impl Into<String>, fields: Vec<FieldDifference>, can_overwrite: bool) {
        self.conflicts.push(Conflict { kind, name: name.into(), fields, can_overwrite });
    }

    pub fn add_planned_policies(&mut self, plans: &[NamespacePlan], show_secrets: bool) {
        self.of(Part::TopicPolicies);
        for NamespacePlan { summary, differing, .. } in plans {
            self.count_policies(summary.create, summary.unchanged, summary.overwrite);
            for (topic, global, fields) in differing {
                let shown = fields.iter().cloned().map(|field| if show_secrets { field } else { field.masked() });
                self.policy_conflict(topic, *global, shown);
            }
        }
    }

    pub fn add_verified_policies(&mut self, verification: &verification::Outcome) {
        self.of(Part::TopicPolicies);
        for found in &verification.namespaces {
            self.count_policies(found.missing + found.unreadable, found.same, found.differs);
            for finding in found.findings.iter().filter(|finding| finding.status == Status::Differs) {
                self.policy_conflict(&finding.topic, finding.global, finding.fields.iter().cloned());
            }
        }
    }

    fn count_policies(&mut self, create: u64, same: u64, differs: u64) {
        let counts = self.of(Part::TopicPolicies);
        (counts.create, counts.same, counts.differs) =
            (counts.create + create, counts.same + same, counts.differs + differs);
    }

    /// `fields` have the source's value as `a`.
    fn policy_conflict(&mut self, topic: &str, global: bool, fields: impl Iterator<Item = FieldDifference>) {
        let name = if global { format!("{topic} (global)") } else { topic.to_owned() };
        let fields = fields.map(|FieldDifference { path, a, b }| FieldDifference { path, a: b, b: a });
        self.conflict(Part::TopicPolicies, name, fields.collect(), true);
    }
}
