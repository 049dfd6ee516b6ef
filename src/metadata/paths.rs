//! The one interpreter of the metadata store's paths.
//!
//! Pulsar's trees are named in `BaseResources`, `MetaStoreImpl`, `BookkeeperSchemaStorage` and
//! `MetadataStoreTopicPoliciesService`, and BookKeeper's in `BookKeeperConstants` and `ZkLedgerIdGenerator`. Any of them
//! can lie under a chroot, and a tenant can bear the name of a tree, so the leftmost segment that starts a tree decides.

use crate::bookkeeper::ledger;
use crate::pulsar::names::{self, LogName};
use crate::pulsar::storage::COMPACTION_CURSOR;

/// The three trees that matter. Each can be in an ensemble of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TreeKind {
    /// `/admin`: namespaces, partition counts, and the global topic policies of PIP-469.
    Configuration,
    /// `/managed-ledgers`, and with it `/schemas`, `/admin/local-policies` and the local topic policies of PIP-469: what
    /// one cluster's brokers store.
    ManagedLedgers,
    /// BookKeeper's `/ledgers`, whatever it is named.
    Ledgers,
}

/// A persistent topic, as its node names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TopicNode<'a> {
    /// The full name, which for an old-style namespace has a cluster in the middle.
    pub namespace: &'a str,
    /// As Java's `URLEncoder` writes it.
    pub encoded_name: &'a str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeMeaning<'a> {
    /// `/admin/policies`, or a tenant in it. Its children come and go with namespaces.
    NamespaceFolder,
    Namespace(&'a str),
    PartitionedTopic(TopicNode<'a>),
    /// The namespace's settings on this cluster alone, which are deleted with it. Also the folders above them.
    LocalPolicies(&'a str),
    /// `/managed-ledgers`, or any folder in it. Its children come and go with topics.
    TopicFolder,
    ManagedLedger(TopicNode<'a>),
    CompactionCursor(TopicNode<'a>),
    SchemaLocator(LogName),
    /// One topic's policy set. Its tree says which scope it has.
    TopicPolicies {
        domain: &'a str,
        topic: TopicNode<'a>,
    },
    InstanceId,
    /// The number of children ever created under it is the number of ledger ids given out.
    IdGenerator,
    /// The short-lived node whose creation gives out this ledger id.
    IssuedId(i64),
    Ledger(i64),
}

/// A path that matters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KnownPath<'a> {
    /// The chroot for Pulsar's trees, and the whole path of the tree for BookKeeper's.
    pub root: &'a str,
    pub tree: TreeKind,
    pub meaning: NodeMeaning<'a>,
}

impl TopicNode<'_> {
    /// `None` unless the topic is `__change_events` or a partition of it.
    pub fn log(self) -> Option<LogName> {
        LogName::new(self.namespace, self.encoded_name)
    }
}

pub fn interpret(path: &str) -> Option<KnownPath<'_>> {
    for (slash, _) in path.match_indices('/') {
        let (root, from_here) = (&path[..slash], &path[slash + 1..]);
        let (first, rest) = from_here.split_once('/').unwrap_or((from_here, ""));
        let (second, after_second) = rest.split_once('/').unwrap_or((rest, ""));
        let (tree, meaning) = match (first, second) {
            ("managed-ledgers", _) => (TreeKind::ManagedLedgers, managed_ledger(rest)),
            ("schemas", _) => (TreeKind::ManagedLedgers, LogName::from_path(rest).map(NodeMeaning::SchemaLocator)),
            ("admin", "local-policies") => (TreeKind::ManagedLedgers, Some(NodeMeaning::LocalPolicies(after_second))),
            ("admin", "policies") if after_second.contains('/') => {
                (TreeKind::Configuration, Some(NodeMeaning::Namespace(after_second)))
            }
            ("admin", "policies") => (TreeKind::Configuration, Some(NodeMeaning::NamespaceFolder)),
            ("admin", "partitioned-topics") => match topic(after_second) {
                Some((topic, None)) => (TreeKind::Configuration, Some(NodeMeaning::PartitionedTopic(topic))),
                _ => return None,
            },
            ("admin", "topic-policies") => return topic_policies(root, after_second),
            // These have tenants' names in their paths too, and nothing that matters.
            ("namespace" | "loadbalance", _) => return None,
            _ => continue,
        };
        return meaning.map(|meaning| KnownPath { root, tree, meaning });
    }
    bookkeeper(path).map(|(root, meaning)| KnownPath { root, tree: TreeKind::Ledgers, meaning })
}

/// The topic in `tenant/[cluster/]namespace/persistent/name[/child]`, and the child. The new style is tried first, as
/// `TopicName.fromPersistenceNamingEncoding` does.
fn topic(path: &str) -> Option<(TopicNode<'_>, Option<&str>)> {
    path.match_indices('/').skip(1).take(2).find_map(|(slash, _)| {
        let rest = path[slash..].strip_prefix("/persistent/")?;
        let (encoded_name, child) = rest.split_once('/').map_or((rest, None), |(name, child)| (name, Some(child)));
        Some((TopicNode { namespace: &path[..slash], encoded_name }, child))
    })
}

/// `path` is `scope/tenant/namespace/domain/name`.
fn topic_policies<'a>(root: &'a str, path: &'a str) -> Option<KnownPath<'a>> {
    let (tree, rest) = match path.split_once('/')? {
        ("local", rest) => (TreeKind::ManagedLedgers, rest),
        ("global", rest) => (TreeKind::Configuration, rest),
        _ => return None,
    };
    let (namespace, rest) = names::split_path(rest)?;
    let (domain, encoded_name) = rest.split_once('/')?;
    Some(KnownPath {
        root,
        tree,
        meaning: NodeMeaning::TopicPolicies { domain, topic: TopicNode { namespace, encoded_name } },
    })
}

fn managed_ledger(path: &str) -> Option<NodeMeaning<'_>> {
    match topic(path) {
        None => Some(NodeMeaning::TopicFolder),
        Some((topic, None)) => Some(NodeMeaning::ManagedLedger(topic)),
        Some((topic, Some(COMPACTION_CURSOR))) => Some(NodeMeaning::CompactionCursor(topic)),
        Some(_) => None,
    }
}

fn bookkeeper(path: &str) -> Option<(&str, NodeMeaning<'_>)> {
    let (mut parent, name) = path.rsplit_once('/')?;
    match name {
        "INSTANCEID" => return Some((parent, NodeMeaning::InstanceId)),
        "idgen" => return Some((parent, NodeMeaning::IdGenerator)),
        _ => {}
    }
    if let Some((root, id)) = parent.strip_suffix("/idgen").zip(name.strip_prefix("ID-")) {
        return Some((root, NodeMeaning::IssuedId(id.parse().ok()?)));
    }
    let id = ledger::id_from_path(path)?;
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    while let Some((outer, _)) = parent.rsplit_once('/').filter(|(_, part)| is_number(part)) {
        parent = outer;
    }
    Some((parent, NodeMeaning::Ledger(id)))
}

#[cfg(test)]
mod tests {
    use std::iter::repeat;

    use super::*;

    #[test]
    fn a_tenant_or_a_topic_may_bear_any_trees_name() {
        let words = ["schemas", "admin", "policies", "managed-ledgers", "ledgers", "idgen", "namespace", "persistent"];
        let pairs = words.map(|tenant| words.map(|name| (tenant, name))).concat();
        for (root, (tenant, name)) in ["", "/pulsar/east"].into_iter().flat_map(|root| repeat(root).zip(pairs.clone()))
        {
            let namespace = &format!("{tenant}/{name}")[..];
            let log = TopicNode { namespace, encoded_name: "__change_events" };
            let expected = [
                (format!("managed-ledgers/{namespace}/persistent/__change_events"), NodeMeaning::ManagedLedger(log)),
                (
                    format!("managed-ledgers/{namespace}/persistent/__change_events/__compaction"),
                    NodeMeaning::CompactionCursor(log),
                ),
                (format!("managed-ledgers/{namespace}/persistent"), NodeMeaning::TopicFolder),
                (
                    format!("admin/partitioned-topics/{namespace}/persistent/__change_events"),
                    NodeMeaning::PartitionedTopic(log),
                ),
                (format!("schemas/{namespace}/__change_events"), NodeMeaning::SchemaLocator(log.log().unwrap())),
                (format!("admin/policies/{namespace}"), NodeMeaning::Namespace(namespace)),
                (
                    format!("admin/topic-policies/local/{namespace}/persistent/__change_events"),
                    NodeMeaning::TopicPolicies { domain: "persistent", topic: log },
                ),
                (format!("admin/policies/{tenant}"), NodeMeaning::NamespaceFolder),
                (format!("admin/local-policies/{namespace}"), NodeMeaning::LocalPolicies(namespace)),
            ];
            for (path, meaning) in expected {
                let path = format!("{root}/{path}");
                assert_eq!(interpret(&path).map(|place| (place.root, place.meaning)), Some((root, meaning)), "{path}");
            }
            for other in
                [format!("namespace/{namespace}/0x0_0xf"), format!("managed-ledgers/{namespace}/persistent/t/sub")]
            {
                assert_eq!(interpret(&format!("{root}/{other}")), None);
            }
        }
    }

    #[test]
    fn an_old_style_namespace_keeps_its_cluster() {
        let NodeMeaning::ManagedLedger(topic) = interpret("/managed-ledgers/a/global/b/persistent/c").unwrap().meaning
        else {
            panic!()
        };
        assert_eq!((topic.namespace, topic.encoded_name), ("a/global/b", "c"));
    }

    #[test]
    fn bookkeepers_nodes_share_the_root_of_their_tree() {
        for (path, meaning) in [
            ("INSTANCEID", NodeMeaning::InstanceId),
            ("idgen", NodeMeaning::IdGenerator),
            ("idgen/ID-0000000176", NodeMeaning::IssuedId(176)),
            ("00/0001/L2345", NodeMeaning::Ledger(12345)),
            ("L0000012345", NodeMeaning::Ledger(12345)),
        ] {
            let path = format!("/bk/ledgers2/{path}");
            assert_eq!(interpret(&path), Some(KnownPath { root: "/bk/ledgers2", tree: TreeKind::Ledgers, meaning }));
        }
    }
}
