//! What global updates would do on a cluster that the namespace replicates to.

use std::collections::BTreeSet;

use super::{SetOutline, TopicChange, TopicsByObjection, lists, may_exist};
use crate::Error;
use crate::broker::if_told;
use crate::cluster::sets::PolicySets;
use crate::cluster::updates::Update;
use crate::cluster::{TargetCluster, peers};
use crate::policy::convert::Target;
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::release::Release;
use crate::policy::replication::{Lists, deletes_topic};

const LOCAL_ONLY: &str = "leave out the namespace, or its global sets with `replay --scope local`";

/// One namespace on a peer.
pub struct PeerState<'a> {
    pub name: &'a str,
    pub sets: PolicySets<'a>,
    /// Whether a global event of ours leaves its local set alone.
    pub keeps_scopes_apart: bool,
    /// Of the two clusters' releases, the one that is to blame if they are not kept apart.
    pub outdated: Release,
    /// Whether its own local list overrides a global one, for good.
    pub prefers_local_list: bool,
    pub never_deletes: bool,
    pub topics: Option<BTreeSet<String>>,
}

/// `present` are this cluster's own sets, and `topics` the outlines of the `updates` to them.
pub fn check(
    brokers: &TargetCluster,
    name: &str,
    namespace: &str,
    present: PolicySets<'_>,
    updates: &[Update],
    topics: &[TopicChange<'_>],
    objections: &mut TopicsByObjection,
) -> Result<(), Error> {
    let (peer, log) = match peers::read(brokers, name, namespace)? {
        Ok(read) => read,
        Err(reason) => {
            unchecked(&brokers.target, name, &reason, topics, objections);
            return Ok(());
        }
    };
    let (state, release) = (log.fold(), Release::from_version(peer.version()));
    let lacks_global_sets = release.and_then(Target::built_in).is_some_and(|target| !target.has_global_policies());
    let settings = if_told(peer.namespace_policies(namespace))?.flatten().unwrap_or_default();
    let state = PeerState {
        name,
        sets: PolicySets::of_log(&state),
        // The event keeps the key that this cluster's release gives it.
        keeps_scopes_apart: brokers.target.keeps_scopes_apart() && !lacks_global_sets,
        outdated: release.filter(|_| lacks_global_sets).unwrap_or(brokers.target.release),
        prefers_local_list: release.is_some_and(Release::prefixes_global_keys),
        never_deletes: lists::never_deletes(&settings, name),
        topics: if_told(peer.topics(namespace))?,
    };
    judge(&state, topics, objections)?;

    for update in updates.iter().filter(|update| update.global) {
        let theirs = CanonicalPolicies::of(state.sets.policies(update.subject())?);
        let ours = [present.policies(update.subject())?, update.policies(&brokers.target)?].map(CanonicalPolicies::of);
        if !theirs.is_empty() && !ours.contains(&theirs) {
            let effect = "which would be overwritten, and which nothing here saves. `ledgerlift export` there does";
            objections
                .warn(format!("the peer {name} has other global policies than this cluster, {effect}"), &update.topic);
        }
    }
    Ok(())
}

pub fn judge(
    peer: &PeerState<'_>,
    topics: &[TopicChange<'_>],
    objections: &mut TopicsByObjection,
) -> Result<(), Error> {
    let name = peer.name;
    for topic in topics.iter().filter(|topic| topic.global.is_written) {
        let local = SetOutline::of(peer.sets.policies((topic.name.as_bytes(), false))?);
        let lists = Lists { local: local.clusters.as_deref(), global: topic.global.after.clusters.as_deref() };
        if lists.delete_topic(name, peer.keeps_scopes_apart && peer.prefers_local_list)
            && !peer.never_deletes
            && may_exist(topic.name, peer.topics.as_ref())
        {
            let description = format!(
                "the global replicationClusters lacks the peer {name}, which would delete its topic with the backlog"
            );
            let remedy = format!("add {name} to the list in the output of `ledgerlift cat`, or {LOCAL_ONLY}");
            objections.refuse("peer-deletes-topic", description, remedy, topic.name);
        } else if local.has_policies && !peer.keeps_scopes_apart {
            let description = format!("the global policies would erase the local ones of the peer {name}");
            let remedy =
                format!("move the clusters to {}, or {LOCAL_ONLY}", peer.outdated.upgrades_that_keep_scopes_apart());
            objections.refuse("peer-loses-policies", description, remedy, topic.name);
        }
    }
    Ok(())
}

/// Says what is at risk on a peer that cannot be asked.
pub fn unchecked(
    target: &Target,
    name: &str,
    reason: &str,
    topics: &[TopicChange<'_>],
    objections: &mut TopicsByObjection,
) {
    for topic in topics.iter().filter(|topic| topic.global.is_written) {
        let risk = if topic.global.after.clusters.as_deref().is_some_and(|list| deletes_topic(list, name)) {
            "it deletes such a topic with its backlog, as the global replicationClusters lacks it"
        } else if !target.keeps_scopes_apart() {
            "its global policies are overwritten, and its local ones erased"
        } else {
            "its global policies are overwritten"
        };
        let description = format!("the peer {name} could not be asked ({reason}). If it has these topics, {risk}");
        if objections.accepted.unchecked_peers {
            objections.warn(description, topic.name);
        } else {
            let remedy = format!("accept that with --allow-unchecked-peers, or {LOCAL_ONLY}");
            objections.refuse("peer-unchecked", description, remedy, topic.name);
        }
    }
}
