//! Topic names, message keys, and the routing of a key to a partition.

pub const CHANGE_EVENTS: &str = "__change_events";
/// Starts the key of a global policy, on the releases that keep the two scopes apart.
pub const GLOBAL_PREFIX: &str = "__G__";
const PARTITION_SUFFIX: &str = "-partition-";

/// `domain://tenant/namespace/local`, where `namespace` holds both of its parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Topic<'a> {
    pub domain: &'a str,
    pub namespace: &'a str,
    pub local: &'a str,
}

/// The topic's name in a message key, and whether the key marks it as global.
#[inline]
pub fn split_key(key: &[u8]) -> (&[u8], bool) {
    key.strip_prefix(GLOBAL_PREFIX.as_bytes()).map_or((key, false), |topic| (topic, true))
}

impl<'a> Topic<'a> {
    pub fn from_key(key: &'a [u8]) -> Option<Self> {
        Topic::parse(str::from_utf8(split_key(key).0).ok()?)
    }

    pub fn parse(name: &'a str) -> Option<Self> {
        let (domain, path) = name.split_once("://")?;
        let (namespace, local) = split_path(path)?;
        let topic = Topic { domain, namespace, local };
        let known = matches!(domain, "persistent" | "non-persistent");
        (known && split_namespace(topic.namespace).is_some() && !topic.local.is_empty()).then_some(topic)
    }

    /// The full name. As in Pulsar's own tools, a name without a domain is a persistent topic's.
    pub fn with_domain(name: &str) -> String {
        if name.contains("://") { name.to_owned() } else { format!("persistent://{name}") }
    }

    /// The name from the tenant on.
    pub fn without_domain(name: &str) -> &str {
        name.split_once("://").map_or(name, |(_, path)| path)
    }

    /// The domain, the tenant, the namespace's local name and the topic's, as an event holds them.
    pub fn parts(&self) -> [&'a str; 4] {
        let (tenant, namespace) = split_namespace(self.namespace).unwrap_or_default();
        [self.domain, tenant, namespace, self.local]
    }
}

impl std::fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}/{}", self.domain, self.namespace, self.local)
    }
}

/// The namespace and the local name of `tenant/namespace/local`.
pub fn split_path(path: &str) -> Option<(&str, &str)> {
    let (slash, _) = path.match_indices('/').nth(1)?;
    Some((&path[..slash], &path[slash + 1..]))
}

/// The tenant and the local name of `tenant/namespace`.
pub fn split_namespace(namespace: &str) -> Option<(&str, &str)> {
    namespace.split_once('/').filter(|(tenant, local)| !tenant.is_empty() && !local.is_empty() && !local.contains('/'))
}

/// Whether Pulsar allows a tenant, a namespace's local part or a cluster to have this name (`NamedEntity`).
pub fn is_entity_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-=:.".contains(&byte))
}

/// `x-partition-3` gives `("x", Some(3))`.
pub fn split_partition(name: &str) -> (&str, Option<u32>) {
    let split =
        name.rsplit_once(PARTITION_SUFFIX).and_then(|(parent, index)| Some((parent, Some(index.parse().ok()?))));
    split.unwrap_or((name, None))
}

/// The local name of a topic's partition, or without an `index` that of the topic.
pub fn partition_name(local: &str, index: Option<u32>) -> String {
    index.map_or_else(|| local.to_owned(), |index| format!("{local}{PARTITION_SUFFIX}{index}"))
}

/// The name of a topic or a cursor, from that of its node. Java's URL encoder writes a space as a plus.
pub fn url_decoded(encoded: &str) -> String {
    percent_encoding::percent_decode_str(&encoded.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// One `__change_events` topic, or one partition of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogName {
    /// The full name. That of an old-style namespace has a cluster in the middle.
    pub namespace: String,
    pub partition: Option<u32>,
}

impl LogName {
    /// From `persistent://tenant/namespace/__change_events[-partition-N]`.
    pub fn from_topic(name: &str) -> Option<Self> {
        Self::from_path(name.strip_prefix("persistent://")?)
    }

    /// From `tenant/namespace/__change_events[-partition-N]`, which is also the id of its schema.
    pub fn from_path(path: &str) -> Option<Self> {
        let (namespace, local) = path.rsplit_once('/')?;
        Self::new(namespace, local)
    }

    /// From `tenant/namespace/persistent/__change_events[-partition-N]`.
    pub fn from_managed_ledger(name: &str) -> Option<Self> {
        let (namespace, local) = name.rsplit_once("/persistent/")?;
        Self::new(namespace, local)
    }

    /// `None` unless `local` is `__change_events` or a partition of it.
    pub fn new(namespace: &str, local: &str) -> Option<Self> {
        let (parent, partition) = split_partition(local.strip_prefix(CHANGE_EVENTS)?);
        (parent.is_empty() && namespace.contains('/')).then(|| LogName { namespace: namespace.to_owned(), partition })
    }

    /// `__change_events`, with the partition's suffix if there is one.
    pub fn local(&self) -> String {
        partition_name(CHANGE_EVENTS, self.partition)
    }
}

impl std::fmt::Display for LogName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "persistent://{}/{}", self.namespace, self.local())
    }
}

/// Java's `String.hashCode() & 0x7fffffff`. Modulo the partition count, this is where brokers write a key.
pub fn routing_hash(key: &str) -> u32 {
    key.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())) & 0x7fff_ffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_routing_hash_counts_utf16_units_as_java_does() {
        assert_eq!(routing_hash("hello"), 99_162_322);
        assert_eq!(routing_hash("\u{1F600}"), 0xD83D * 31 + 0xDE00);
        assert_eq!(routing_hash("polygenelubricants"), 0, "Java gives i32::MIN");
    }

    #[test]
    fn only_change_events_topics_have_a_log_name() {
        let name = LogName::from_managed_ledger("t/n/persistent/__change_events-partition-12").unwrap();
        assert_eq!(name.to_string(), "persistent://t/n/__change_events-partition-12");
        assert_eq!(LogName::from_topic(&name.to_string()), Some(name));
        assert_eq!(LogName::from_managed_ledger("t/n/persistent/__change_events/__compaction"), None);
        assert_eq!(LogName::from_topic("persistent://t/n/my__change_events"), None);
    }

    #[test]
    fn a_topic_needs_all_four_parts() {
        let topic = Topic::parse("non-persistent://t/n/a/b c").unwrap();
        assert_eq!((topic.domain, topic.namespace, topic.local), ("non-persistent", "t/n", "a/b c"));
        for bad in ["t/n/x", "persistent://t/x", "persistent://t/n/", "persistent:///n/x", "http://t/n/x"] {
            assert_eq!(Topic::parse(bad), None, "{bad}");
        }
    }
}
