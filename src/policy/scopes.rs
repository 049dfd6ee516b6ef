//! A topic has a local and a global policy set. Not every release can hold both.

use super::convert::Target;
use super::event::Event;

/// What `target` would lose if it were given a topic's global set, as the name of a loss. `None` if it can hold the set.
///
/// Where both sets have the same message key, compaction keeps only the later one (`TopicPoliciesService.getEventKey`).
/// The local set is then the one to keep, unless it sets nothing.
pub fn global_set_loss(target: &Target, has_local_policies: bool) -> Option<&'static str> {
    if !target.has_global_policies() {
        Some("a global policy set")
    } else if has_local_policies && !target.keeps_scopes_apart() {
        Some("a global policy set beside a local one")
    } else {
        None
    }
}

/// One of a topic's two policy sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The set that applies on one cluster.
    Local,
    /// The set that is replicated to every cluster of the namespace.
    Global,
}

impl Scope {
    pub(crate) fn includes(self, event: &Event<'_>) -> bool {
        event.global == (self == Scope::Global)
    }
}
