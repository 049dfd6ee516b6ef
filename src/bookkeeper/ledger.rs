//! A ledger's metadata, from its ZooKeeper node or from the line that `listledgers -meta` prints.
//!
//! BookKeeper's `LedgerMetadataSerDe` writes the node, and `LedgerMetadataImpl.toString` the line.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/bookkeeper.rs"));
}

const NODE_PREFIX: &[u8] = b"BookieMetadataFormatVersion\t3\n";
const CLOSED: i32 = 3;
const NO_DIGEST: i32 = 4;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledger {
    /// The last entry's id, which is recorded once the ledger is closed; -1 if it is empty.
    pub last_entry: Option<i64>,
    pub write_quorum: usize,
    pub ack_quorum: usize,
    /// The bookies in use from each entry on.
    pub ensembles: BTreeMap<i64, Vec<String>>,
    /// The digest type is DUMMY, so the entries carry no digest.
    pub undigested: bool,
    /// Kept out of bundles, whose entries get a fresh CRC32C digest that needs no password.
    pub password: Vec<u8>,
    pub tags: BTreeMap<String, Vec<u8>>,
    /// When its node was created, in milliseconds since 1970. Only the metadata store knows.
    pub created: Option<i64>,
}

impl Ledger {
    /// `None` for any other node, and for the text formats that BookKeeper wrote before 4.10.
    pub fn from_node(node: &[u8]) -> Option<Self> {
        let stored = proto::Ledger::decode_length_delimited(node.strip_prefix(NODE_PREFIX)?).ok()?;
        Some(Ledger {
            last_entry: (stored.state == CLOSED).then_some(stored.last_entry.unwrap_or(-1)),
            write_quorum: stored.write_quorum.try_into().ok()?,
            ack_quorum: stored.ack_quorum.unwrap_or(stored.write_quorum).try_into().ok()?,
            undigested: stored.digest == Some(NO_DIGEST),
            password: stored.password.unwrap_or_default(),
            ensembles: stored.segments.into_iter().map(|segment| (segment.first_entry, segment.bookies)).collect(),
            tags: stored.tags.into_iter().filter_map(|tag| tag.key.zip(tag.value)).collect(),
            created: None,
        })
    }

    /// From a line that holds `LedgerMetadata{...}`.
    pub fn from_text(line: &str) -> Option<Self> {
        let text = line.split_once("LedgerMetadata{")?.1;
        let after = |name: &str| text.split_once(name).map(|(_, rest)| rest);
        let value = |name: &str| after(name)?.split([',', '}']).next();
        let braced = |name: &str| after(name)?.split_once('}').map(|(inside, _)| inside);
        let decode = |value: &str| BASE64_STANDARD.decode(value.strip_prefix("base64:")?).ok();

        let ensemble = |item: &str| {
            let (first, bookies) = item.split_once("=[")?;
            Some((first.trim_start_matches([',', ' ']).parse().ok()?, bookies.split(", ").map(str::to_owned).collect()))
        };
        let tag = |item: &str| item.split_once('=').and_then(|(key, value)| Some((key.to_owned(), decode(value)?)));
        Some(Ledger {
            last_entry: match value("state=")? {
                "CLOSED" => Some(value("lastEntryId=")?.parse().ok()?),
                "OPEN" | "IN_RECOVERY" => None,
                _ => return None,
            },
            write_quorum: value("writeQuorumSize=")?.parse().ok()?,
            ack_quorum: value("ackQuorumSize=")?.parse().ok()?,
            undigested: value("digestType=") == Some("DUMMY"),
            password: value("password=").and_then(decode).unwrap_or_default(),
            ensembles: braced("ensembles={")?.split_terminator(']').map(ensemble).collect::<Option<_>>()?,
            tags: braced("customMetadata={")?.split_terminator(", ").map(tag).collect::<Option<_>>()?,
            created: None,
        })
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.tags.get(key)?).ok()
    }

    /// The bookies that `entry` was, or would have been, sent to, by `RoundRobinDistributionSchedule`.
    pub fn write_set(&self, entry: i64) -> Vec<&str> {
        let Some((_, bookies)) = self.ensembles.range(..=entry).next_back() else { return Vec::new() };
        let first = usize::try_from(entry).unwrap_or(0) % bookies.len().max(1);
        bookies.iter().cycle().skip(first).take(self.write_quorum.min(bookies.len())).map(String::as_str).collect()
    }

    /// Whether `entry` cannot have been acknowledged, given the bookies known not to hold it.
    pub fn never_acknowledged(&self, entry: i64, lacks_it: impl Fn(&str) -> bool) -> bool {
        let write_set = self.write_set(entry);
        let in_last_ensemble = self.ensembles.keys().all(|first| *first <= entry);
        let unknown = write_set.iter().filter(|bookie| !lacks_it(bookie)).count();
        in_last_ensemble && !write_set.is_empty() && unknown < self.ack_quorum.min(write_set.len())
    }
}

/// The id in a node's path, such as `/ledgers/00/0001/L2345`, for the hierarchical and flat layouts of
/// BookKeeper's `HierarchicalLedgerManager`, `LongHierarchicalLedgerManager` and `FlatLedgerManager`.
pub fn id_from_path(path: &str) -> Option<i64> {
    let (parents, last) = path.rsplit_once("/L")?;
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts: Vec<&str> = parents.rsplit('/').take_while(is_number).collect();
    parts.reverse();
    parts.push(Some(last).filter(is_number)?);
    parts.concat().parse().ok()
}

/// Each ledger in the output of `listledgers -meta`. The error is the number of a line that could not be read.
pub fn parse_listing(text: &str) -> impl Iterator<Item = Result<(i64, Ledger), usize>> {
    let mut id = None;
    text.lines().zip(1..).filter_map(move |(line, number)| {
        if let Some((_, rest)) = line.split_once("ledgerID: ") {
            let unanswered = id.is_some();
            id = rest.split_whitespace().next().and_then(|word| word.parse().ok());
            return (unanswered || id.is_none()).then_some(Err(number));
        }
        line.contains("LedgerMetadata{").then(|| id.take().zip(Ledger::from_text(line)).ok_or(number))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRIPED: &str = "INFO - LedgerMetadata{formatVersion=3, ensembleSize=3, writeQuorumSize=2, ackQuorumSize=2, \
        state=OPEN, digestType=CRC32C, password=base64:, ensembles={0=[a:1, b:1, c:1], 10=[a:1, d:1, c:1]}, \
        customMetadata={component=base64:c2NoZW1h}} {}";

    #[test]
    fn entries_are_striped_over_the_ensemble_of_their_segment() {
        let ledger = Ledger::from_text(STRIPED).unwrap();
        assert_eq!((ledger.last_entry, ledger.tag("component")), (None, Some("schema")));
        assert_eq!(ledger.write_set(2), ["c:1", "a:1"]);
        assert_eq!(ledger.write_set(10), ["d:1", "c:1"]);
    }

    #[test]
    fn one_silent_bookie_of_the_ack_quorum_proves_an_entry_unacknowledged() {
        let mut ledger = Ledger::from_text(STRIPED).unwrap();
        assert!(ledger.never_acknowledged(10, |bookie| bookie == "c:1"));
        assert!(!ledger.never_acknowledged(10, |bookie| bookie == "a:1"));
        assert!(!ledger.never_acknowledged(9, |_| true), "a later segment starts after it");
        ledger.ack_quorum = 1;
        assert!(!ledger.never_acknowledged(10, |bookie| bookie == "c:1"));
    }

    #[test]
    fn every_path_layout_gives_the_id() {
        assert_eq!(id_from_path("/chroot/ledgers/00/0001/L2345"), Some(12345));
        assert_eq!(id_from_path("/ledgers/000/0000/0021/4748/L3648"), Some(1 << 31));
        assert_eq!(id_from_path("/ledgers/L0000012345"), Some(12345));
        assert_eq!(id_from_path("/ledgers/LAYOUT"), None);
    }
}
