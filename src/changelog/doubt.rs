//! Why a namespace's policies cannot be proven whole. A doubt becomes words only when it is printed.

use std::fmt;

use serde::Serialize;

use super::bookies::Flaw;
use crate::metadata::Break;
use crate::pulsar::names::LogName;
use crate::zookeeper;

const TAKE_AGAIN: &str = "Take the metadata again, after the bookies' files";
const COPY_ZOOKEEPER: &str = "Copy ZooKeeper's whole data directory again, after the bookies";

/// The kind of a doubt, for scripts. `docs/verdicts.md` says what settles each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DoubtKind {
    /// No metadata covers the namespace.
    NoMetadata,
    /// A ledger of the namespace exists, and its listing does not account for it.
    UnaccountedLedger,
    /// The metadata was taken before the entries.
    StaleMetadata,
    /// The metadata is cut short, or has a hole.
    PartialMetadata,
    /// Nothing proves where a ledger ends.
    UnknownEnd,
    /// Nothing proves which partitions the log has.
    UnknownPartitions,
    /// Events lie in a log that brokers do not read.
    StrayLedger,
    /// Compaction has passed a listed ledger, and may not have taken in its events.
    SkippedLedger,
    /// The namespace or its log may have been deleted.
    MayBeDeleted,
    /// Events that counted at the time asked for may have been erased since.
    ErasedHistory,
    /// The events' schema is not among the inputs, and a built-in one fits them.
    GuessedSchema,
    /// The input is a file that carries no proof.
    UnprovenFile,
    /// The policies are in no log, and the admin API does not show them all.
    UnseenPolicies,
    /// The metadata store has policies that a log hides, or may hide.
    HiddenPolicies,
    /// The brokers keep policies with a service that is not Pulsar's own.
    UnknownService,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Doubt {
    NoMetadata,
    /// There is no metadata, and this folder has a standalone's.
    MetadataInRocksDb(String),
    UnaccountedLedgers(Vec<i64>),
    /// The ledger is newer than every id that ZooKeeper's files know of.
    ZooKeeperIsOlder {
        ledger: i64,
    },
    StatsAreOlder {
        ledger: i64,
    },
    BrokenMetadata(Break),
    /// `flaws` has each bookie that could show the end, and why its copy does not.
    OpenLedger {
        ledger: i64,
        flaws: Vec<(String, Flaw)>,
        lacks_journals: bool,
    },
    /// Running bookies that could show where the open ledger ends have failed, as these words say.
    EndNotTold {
        ledger: i64,
        failures: String,
    },
    /// The cursor names this deleted compacted ledger, and a running ZooKeeper has too many to search for a later one.
    CompactionMayBeReplaced {
        ledger: i64,
    },
    UnknownCompactedLength {
        ledger: i64,
    },
    /// Stats without a name are one partition's, or may be.
    StatsOfAPartition {
        is_certain: bool,
    },
    LogsWithAndWithoutPartitions,
    /// The configuration declares that many partitions, and only other logs exist.
    OnlyUndeclaredLogs {
        declared: u32,
    },
    StrayLedgers {
        log: LogName,
        ledgers: Vec<i64>,
    },
    /// The compacted ledger lacks the last event of this many topics in the ledger.
    SkippedLedger {
        ledger: i64,
        topics: usize,
    },
    /// BookKeeper has lost a ledger before the horizon, and the inputs cannot show whether it was compacted first.
    LostBeforeHorizon {
        ledger: i64,
    },
    /// BookKeeper no longer has the ledger that the log ends in.
    LastLedgerIsDeleted {
        ledger: i64,
    },
    CompactedBeforeSchema {
        ledger: i64,
    },
    NamespaceNotDeclared,
    LogNotInEveryTree,
    /// In milliseconds since 1970, if it is known.
    CompactedSince(Option<i64>),
    TrimmedSince {
        ledger: i64,
    },
    LogMayBeDeletedSince,
    FileHasNoPast,
    GuessedSchema {
        version: Option<i64>,
        releases: String,
    },
    UnprovenReplayFile(String),
    JsonLines,
    /// The metadata store has the namespace's policies, and the inputs lack the tree for one scope.
    PolicyNodesMissing {
        are_global: bool,
    },
    PolicyNodesHaveNoPast,
    PolicyNodesBehindEmptyLog {
        sets: usize,
    },
    PolicyNodesWrittenBehindLog,
    ReadThroughAdminApi,
    /// With the name of its class.
    UnknownService(String),
}

impl Doubt {
    pub fn kind(&self) -> DoubtKind {
        match self {
            Doubt::NoMetadata | Doubt::MetadataInRocksDb(_) => DoubtKind::NoMetadata,
            Doubt::UnaccountedLedgers(_) => DoubtKind::UnaccountedLedger,
            Doubt::ZooKeeperIsOlder { .. } | Doubt::StatsAreOlder { .. } => DoubtKind::StaleMetadata,
            Doubt::BrokenMetadata(_) | Doubt::CompactionMayBeReplaced { .. } | Doubt::PolicyNodesMissing { .. } => {
                DoubtKind::PartialMetadata
            }
            Doubt::OpenLedger { .. } | Doubt::EndNotTold { .. } | Doubt::UnknownCompactedLength { .. } => {
                DoubtKind::UnknownEnd
            }
            Doubt::StatsOfAPartition { .. }
            | Doubt::LogsWithAndWithoutPartitions
            | Doubt::OnlyUndeclaredLogs { .. } => DoubtKind::UnknownPartitions,
            Doubt::StrayLedgers { .. } => DoubtKind::StrayLedger,
            Doubt::SkippedLedger { .. } | Doubt::LostBeforeHorizon { .. } => DoubtKind::SkippedLedger,
            Doubt::LastLedgerIsDeleted { .. }
            | Doubt::CompactedBeforeSchema { .. }
            | Doubt::NamespaceNotDeclared
            | Doubt::LogNotInEveryTree => DoubtKind::MayBeDeleted,
            Doubt::CompactedSince(_)
            | Doubt::TrimmedSince { .. }
            | Doubt::LogMayBeDeletedSince
            | Doubt::PolicyNodesHaveNoPast
            | Doubt::FileHasNoPast => DoubtKind::ErasedHistory,
            Doubt::GuessedSchema { .. } => DoubtKind::GuessedSchema,
            Doubt::UnprovenReplayFile(_) | Doubt::JsonLines => DoubtKind::UnprovenFile,
            Doubt::PolicyNodesBehindEmptyLog { .. } | Doubt::PolicyNodesWrittenBehindLog => DoubtKind::HiddenPolicies,
            Doubt::ReadThroughAdminApi => DoubtKind::UnseenPolicies,
            Doubt::UnknownService(_) => DoubtKind::UnknownService,
        }
    }
}

/// `ledger 4`, or `ledgers 4, 9 and 2 more`.
pub fn ledger_list(ledgers: &[i64]) -> String {
    const SHOWN: usize = 6;
    let shown = ledgers.iter().take(SHOWN).map(i64::to_string).collect::<Vec<_>>().join(", ");
    match ledgers.len() {
        1 => format!("ledger {shown}"),
        ..=SHOWN => format!("ledgers {shown}"),
        count => format!("ledgers {shown} and {} more", count - SHOWN),
    }
}

/// `schema version 3`, or the words for events that name none.
pub fn schema_name(version: Option<i64>) -> String {
    version.map_or("events without a schema version".to_owned(), |version| format!("schema version {version}"))
}

fn describe_break(broken: &Break) -> String {
    let cause = match broken {
        Break::ZooKeeper(zookeeper::Discontinuity::NoLogAfterSnapshot) => {
            "no ZooKeeper transaction log follows the snapshot, which alone is stale".to_owned()
        }
        Break::ZooKeeper(zookeeper::Discontinuity::Cut(file)) => format!("{file} was cut short"),
        Break::ZooKeeper(zookeeper::Discontinuity::LostBeforeElection(file)) => {
            format!("{file} builds on ZooKeeper transactions that are in no earlier file")
        }
        Break::Described(words) => words.clone(),
        Break::MayBePartial { .. } => {
            return "the output of `listledgers` may be only a part, and not every bookie that it names is among the \
                    inputs whole. Add those bookies' journal and ledger directories, or ZooKeeper's data directory"
                .to_owned();
        }
    };
    format!("{cause}. {COPY_ZOOKEEPER}")
}

fn describe_open_ledger(ledger: i64, flaws: &[(String, Flaw)], lacks_journals: bool) -> String {
    let mut causes: Vec<_> = flaws.iter().map(|(bookie, flaw)| format!("bookie {bookie} {flaw}")).collect();
    if lacks_journals && !flaws.iter().any(|(_, flaw)| *flaw == Flaw::NoJournals) {
        causes.push("the bookies were copied without their journals, where the newest entries may be".into());
    }
    let because = if causes.is_empty() { String::new() } else { format!(": {}", causes.join("; ")) };
    let copies_cannot_help = flaws.iter().any(|(_, flaw)| matches!(flaw, Flaw::JournalsNoData { .. }));
    let otherwise = match copies_cannot_help {
        true => "or unload the namespace and copy the files again two minutes later",
        false => "or ZooKeeper's files and those bookies' whole journal and ledger directories",
    };
    format!(
        "ledger {ledger} is open, and nothing proves where it ends{because}. Add the topic's `stats-internal` JSON, \
         {otherwise}"
    )
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::NoMetadata => f.write_str(
                "no metadata says which ledgers count, or that the namespace still exists. Add ZooKeeper's data \
                 directory, or the topic's `stats-internal` JSON",
            ),
            Doubt::MetadataInRocksDb(folder) => write!(
                f,
                "no metadata says which ledgers count: it is in the RocksDB store {folder}, which only Pulsar reads. \
                 Start the standalone, and read its admin URL, with --from-bookies if its broker cannot deliver the \
                 log. Or accept this verdict, and name the namespaces that still exist with --namespace"
            ),
            Doubt::EndNotTold { ledger, failures } => write!(
                f,
                "ledger {ledger} is open, and too few of its bookies say where it ends: {failures}. Run this again \
                 once they answer, or add their journal and ledger directories"
            ),
            Doubt::CompactionMayBeReplaced { ledger } => write!(
                f,
                "BookKeeper no longer has compacted ledger {ledger}, and a later compaction may have replaced it. Run \
                 this again in a minute, or read ZooKeeper's data directory and the bookies' files"
            ),
            Doubt::UnaccountedLedgers(ledgers) => write!(
                f,
                "the metadata does not account for {}: it is older than the data, or cannot show a deletion. \
                 {TAKE_AGAIN}; ZooKeeper's data directory shows the most",
                ledger_list(ledgers)
            ),
            Doubt::ZooKeeperIsOlder { ledger } => write!(
                f,
                "ZooKeeper's files are older than the data: they do not know ledger {ledger}. {COPY_ZOOKEEPER}"
            ),
            Doubt::StatsAreOlder { ledger } => write!(
                f,
                "the stats are older than the data: ledger {ledger} goes on past their last confirmed entry. Take the \
                 stats again"
            ),
            Doubt::BrokenMetadata(broken) => f.write_str(&describe_break(broken)),
            Doubt::OpenLedger { ledger, flaws, lacks_journals } => {
                f.write_str(&describe_open_ledger(*ledger, flaws, *lacks_journals))
            }
            Doubt::UnknownCompactedLength { ledger } => write!(
                f,
                "nothing says how many entries compacted ledger {ledger} has. Add the topic's `stats-internal` JSON"
            ),
            Doubt::StatsOfAPartition { is_certain: true } => f.write_str(
                "the topic has partitions, and these stats do not say how many. Use `partitioned-stats-internal`",
            ),
            Doubt::StatsOfAPartition { is_certain: false } => f.write_str(
                "nothing shows that these stats are those of a whole topic, and not of one partition. Add ZooKeeper's \
                 data directory, or take the stats again while a broker serves a topic of the namespace",
            ),
            Doubt::LogsWithAndWithoutPartitions => f.write_str(
                "there is a __change_events with partitions and one without, and nothing says which brokers read. Add \
                 the configuration store's data directory",
            ),
            Doubt::OnlyUndeclaredLogs { declared } => write!(
                f,
                "the configuration declares {declared} partitions of __change_events, and only other logs of that name \
                 exist, which were read. Add the data directory of the configuration store that the brokers use"
            ),
            Doubt::StrayLedgers { log, ledgers } => write!(
                f,
                "{log} has events, in {}, and by the declared partitions brokers do not read it. --recover-lost \
                 reads it",
                ledger_list(ledgers)
            ),
            Doubt::SkippedLedger { ledger, topics } => write!(
                f,
                "the broker skipped ledger {ledger}: compaction has passed it, and lacks its last word on {topics} of \
                 its topics. --recover-lost reads it"
            ),
            Doubt::LostBeforeHorizon { ledger } => write!(
                f,
                "the topic lists ledger {ledger}, which BookKeeper no longer has, so the broker may have skipped it. \
                 Add the files of the bookies that held it"
            ),
            Doubt::LastLedgerIsDeleted { ledger } => write!(
                f,
                "the log ends in ledger {ledger}, which BookKeeper no longer has: the ledger is lost, or the log was \
                 deleted or has moved on. {TAKE_AGAIN}"
            ),
            Doubt::CompactedBeforeSchema { ledger } => write!(
                f,
                "compacted ledger {ledger} is older than the log's schema, or the list has none, so a deleted log may have left it behind. \
                 Add ZooKeeper's data directory, or the topic's `stats-internal` JSON"
            ),
            Doubt::NamespaceNotDeclared => f.write_str(
                "ZooKeeper has its log or its policies, but a list of namespaces lacks it: it was deleted, or that list is out of \
                 date. Add the configuration store's data directory, or leave the namespace out with \
                 --exclude-namespace",
            ),
            Doubt::LogNotInEveryTree => write!(
                f,
                "its ledgers exist, but a list of topics in ZooKeeper's files lacks its log. {COPY_ZOOKEEPER}, from \
                 the ensemble that the brokers use"
            ),
            Doubt::CompactedSince(Some(since)) => {
                let time = jiff::Timestamp::from_millisecond(*since).map_or(since.to_string(), |time| time.to_string());
                write!(
                    f,
                    "its history is whole only from {time}: policies that changed before then may be missing. Choose \
                     a later --as-of"
                )
            }
            Doubt::CompactedSince(None) => f.write_str(
                "its log was compacted, which erases deletions, and nothing says when. Pass the bookies' and \
                 ZooKeeper's files, or leave out --as-of",
            ),
            Doubt::TrimmedSince { ledger } => write!(
                f,
                "ledger {ledger} was deleted without being compacted, and its events may have counted at that time. \
                 Leave out --as-of"
            ),
            Doubt::LogMayBeDeletedSince => {
                f.write_str("a log that it had at that time may have been deleted since. Choose a later --as-of")
            }
            Doubt::FileHasNoPast => f.write_str(
                "this file does not hold what was replaced or deleted before it was written, so it has no past. Pass \
                 the inputs that it was made from, or leave out --as-of",
            ),
            Doubt::GuessedSchema { version, releases } => write!(
                f,
                "the inputs lack {}, and the built-in schema of {releases} fits its events. Add the topic's schemas \
                 JSON, or pass --schema FILE",
                schema_name(*version)
            ),
            Doubt::UnprovenReplayFile(name) => write!(f, "{name} was converted from inputs that were not proven whole"),
            Doubt::JsonLines => f.write_str(
                "JSON Lines carry no proof that they are whole. `ledgerlift diff` compares them with their source",
            ),
            Doubt::PolicyNodesMissing { are_global: true } => f.write_str(
                "its policies are in the metadata store, and the inputs lack the global ones. Add the configuration \
                 store's data directory or zk: address",
            ),
            Doubt::PolicyNodesMissing { are_global: false } => f.write_str(
                "its policies are in the metadata store, and the inputs have only the global ones. Add the data \
                 directory or zk: address of the cluster's own ZooKeeper",
            ),
            Doubt::PolicyNodesHaveNoPast => {
                f.write_str("its policies are in the metadata store, which keeps no past. Leave out --as-of")
            }
            Doubt::PolicyNodesBehindEmptyLog { sets } => write!(
                f,
                "its log is empty, and hides {sets} policy sets in the metadata store. --recover-lost reads those"
            ),
            Doubt::PolicyNodesWrittenBehindLog => f.write_str(
                "brokers wrote its policies to the metadata store after its log was created, so they may not go by the \
                 log, which was read. Read the cluster's admin URL, once the brokers have been restarted",
            ),
            Doubt::ReadThroughAdminApi => f.write_str(
                "its policies are in no log, and the admin API shows only those of the topics and subscriptions that \
                 exist. For those in the metadata store, read ZooKeeper: its data directory, or zk:HOST:PORT",
            ),
            Doubt::UnknownService(class) => write!(
                f,
                "the brokers keep policies with {class}, which this ledgerlift does not know. It read what the admin \
                 API shows of the topics and subscriptions that exist"
            ),
        }
    }
}
