//! A namespace is opened, filled and then closed.
//!
//! While it is open it lacks the policies that could stand in the move's own way, and it bears a mark. By that mark, a
//! later run tells a namespace that is still to be finished from one that someone else has made otherwise.

use serde_json::Value;

use crate::cluster::TargetCluster;
use crate::layout::fields::{self, Field, Route, Stage};
use crate::layout::{NamespacePolicies, policies};

/// As the limit on subscriptions, this is the mark. Every release stores that limit with a new namespace, and can
/// change or remove it in one call.
const UNFINISHED: i64 = 2_147_483_600;

/// What a namespace is given while it is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// No policy can stand in the way of that.
    Nothing,
    Topics,
    /// Also a schema of several versions. Any history must be let in: the source may have had another strategy then.
    SchemaHistories,
}

/// How one cluster shows and compares its namespaces' policies.
pub struct PolicyView {
    pub cluster: String,
    /// The values that it shows for policies that are unset.
    pub implied: NamespacePolicies,
}

impl PolicyView {
    pub fn of(brokers: &TargetCluster, cluster: &str) -> Self {
        PolicyView::new(cluster, brokers.setting("isAllowAutoUpdateSchemaEnabled").unwrap_or(true))
    }

    pub fn new(cluster: &str, allows_schema_updates: bool) -> Self {
        let implied = [(fields::AUTO_UPDATE, allows_schema_updates.into()), (fields::OLD_STRATEGY, "Full".into())];
        PolicyView {
            cluster: cluster.into(),
            implied: implied.map(|(name, value)| (name.into(), value)).into_iter().collect(),
        }
    }

    /// What is compared of the policies that a cluster has `stored`, and of the `desired` ones, which are canonical.
    pub fn sides(&self, stored: &NamespacePolicies, desired: &NamespacePolicies) -> [NamespacePolicies; 2] {
        let mut present = policies::canonical(stored);
        policies::drop_additions(&mut present, desired, &self.cluster);
        [&present, desired].map(|side| policies::comparable(side, &self.implied))
    }

    /// Whether the namespace is as a broker makes one that is given no policy.
    pub fn is_blank(&self, stored: &NamespacePolicies) -> bool {
        let set = policies::comparable(&policies::canonical(stored), &self.implied);
        set.iter().all(|(name, value)| name == fields::CLUSTERS && *value == serde_json::json!([self.cluster]))
    }

    /// The policies of an open namespace that is to be given `contents`.
    pub fn opening(&self, desired: &NamespacePolicies, contents: Contents) -> NamespacePolicies {
        let mut open = desired.clone();
        open.retain(|name, value| match Field::named(name).map(|field| field.stage) {
            Some(Stage::First) => true,
            Some(Stage::Last) => {
                contents == Contents::Nothing
                    || policies::is_bare_offload(name, value)
                    || self.implied.get(name) == Some(value)
            }
            Some(Stage::Local) | None => false,
        });
        open.insert(fields::MOST_SUBSCRIPTIONS.into(), UNFINISHED.into());
        open.extend(
            (contents == Contents::SchemaHistories).then(|| (fields::STRATEGY.into(), "ALWAYS_COMPATIBLE".into())),
        );
        open
    }
}

pub fn is_unfinished(stored: &NamespacePolicies) -> bool {
    stored.get(fields::MOST_SUBSCRIPTIONS).and_then(Value::as_i64) == Some(UNFINISHED)
}

/// Whether an open namespace has a value that no move to `wanted` sets. Both sides are as they are compared.
pub fn was_changed_by_others(present: &NamespacePolicies, wanted: &NamespacePolicies) -> bool {
    let is_set_in_steps = |field: &Field| {
        matches!(field.route, Route::Grants | Route::Quotas)
            || [fields::MOST_SUBSCRIPTIONS, fields::STRATEGY, fields::OFFLOAD].contains(&field.name)
    };
    let mut foreign = present.iter().filter(|(name, value)| wanted.get(*name) != Some(*value));
    foreign.any(|(name, _)| Field::named(name).is_some_and(|field| !is_set_in_steps(field)))
}
