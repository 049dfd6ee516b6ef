//! The manifest of bundle format 2, field for field. A field may be added, with a default, but none may change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::format2_layout::Layout;
use super::format2_metadata::{Metadata, NamespaceScope};
use super::stored::{Cookie, Damaged, Position, each};
use crate::changelog::{self, bookies, evidence};
use crate::metadata;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    metadata: Metadata,
    evidence: Evidence,
    lacks_dead_ledgers: bool,
    live_reads: Vec<LiveRead>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    api_reads: Vec<ApiRead>,
    is_whole_live_cluster: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    provenance: Vec<Provenance>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    layout: Option<Layout>,
}

/// The one field of the manifest that is read apart from the others.
#[derive(Deserialize)]
pub struct OnlyLayout {
    pub layout: Option<Layout>,
}

impl Manifest {
    /// The size in bytes of each live read's partitions.
    pub fn partition_sizes(&self) -> Vec<Vec<usize>> {
        self.live_reads.iter().map(|read| read.partition_sizes.clone()).collect()
    }
}

impl From<Manifest> for super::Manifest {
    fn from(stored: Manifest) -> Self {
        Self {
            metadata: stored.metadata.into(),
            evidence: stored.evidence.into(),
            offered: metadata::NamespaceScope::default(),
            lacks_dead_ledgers: stored.lacks_dead_ledgers,
            live_reads: each(stored.live_reads),
            api_reads: each(stored.api_reads),
            is_whole_live_cluster: stored.is_whole_live_cluster,
            provenance: each(stored.provenance),
            layout: None,
        }
    }
}

impl From<super::Manifest> for Manifest {
    fn from(own: super::Manifest) -> Self {
        Self {
            metadata: own.metadata.into(),
            evidence: own.evidence.into(),
            lacks_dead_ledgers: own.lacks_dead_ledgers,
            live_reads: own.live_reads.iter().map(Into::into).collect(),
            api_reads: each(own.api_reads),
            is_whole_live_cluster: own.is_whole_live_cluster,
            provenance: each(own.provenance),
            layout: own.layout.as_ref().map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Provenance {
    cluster: Option<String>,
    url: Option<String>,
    release: Option<String>,
    read_at: Option<i64>,
}

impl From<Provenance> for metadata::Provenance {
    fn from(Provenance { cluster, url, release, read_at }: Provenance) -> Self {
        Self { cluster, url, release, read_at, last_change: None }
    }
}

impl From<metadata::Provenance> for Provenance {
    fn from(own: metadata::Provenance) -> Self {
        Self { cluster: own.cluster, url: own.url, release: own.release, read_at: own.read_at }
    }
}

#[derive(Serialize, Deserialize)]
struct LiveRead {
    namespace: String,
    schemas: BTreeMap<i64, String>,
    partition_sizes: Vec<usize>,
    horizons: Vec<Position>,
    gaps: Vec<String>,
}

impl From<LiveRead> for changelog::LiveRead {
    fn from(stored: LiveRead) -> Self {
        Self {
            namespace: stored.namespace,
            schemas: stored.schemas,
            partitions: Vec::new(),
            horizons: each(stored.horizons),
            gaps: stored.gaps,
        }
    }
}

impl From<&changelog::LiveRead> for LiveRead {
    fn from(own: &changelog::LiveRead) -> Self {
        Self {
            namespace: own.namespace.clone(),
            schemas: own.schemas.clone(),
            partition_sizes: own.partitions.iter().map(Vec::len).collect(),
            horizons: each(own.horizons.clone()),
            gaps: own.gaps.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct ApiRead {
    namespace: String,
    sets: Vec<(String, bool, String)>,
    unknown_service: Option<String>,
    gaps: Vec<String>,
}

impl From<ApiRead> for changelog::ApiRead {
    fn from(ApiRead { namespace, sets, unknown_service, gaps }: ApiRead) -> Self {
        Self { namespace, sets, unknown_service, gaps }
    }
}

impl From<changelog::ApiRead> for ApiRead {
    fn from(changelog::ApiRead { namespace, sets, unknown_service, gaps }: changelog::ApiRead) -> Self {
        Self { namespace, sets, unknown_service, gaps }
    }
}

#[derive(Serialize, Deserialize)]
struct Evidence {
    directories: Vec<Directory>,
    damaged: Vec<Damaged>,
    unreadable: Vec<String>,
    highest_ledgers: Vec<(NamespaceScope, i64)>,
    has_entry_logs: bool,
    has_journals: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    answers: BTreeMap<i64, BookieAnswers>,
}

#[derive(Serialize, Deserialize)]
struct BookieAnswers {
    asked_for_end: BTreeSet<String>,
    failures: BTreeMap<String, String>,
}

impl From<BookieAnswers> for evidence::BookieAnswers {
    fn from(BookieAnswers { asked_for_end, failures }: BookieAnswers) -> Self {
        Self { asked_for_end, failures }
    }
}

impl From<evidence::BookieAnswers> for BookieAnswers {
    fn from(own: evidence::BookieAnswers) -> Self {
        Self { asked_for_end: own.asked_for_end, failures: own.failures }
    }
}

impl From<Evidence> for changelog::Evidence {
    fn from(stored: Evidence) -> Self {
        Self {
            directories: each(stored.directories),
            damaged: each(stored.damaged),
            unreadable: stored.unreadable,
            highest_ledgers: stored.highest_ledgers.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            has_entry_logs: stored.has_entry_logs,
            has_journals: stored.has_journals,
            answers: stored.answers.into_iter().map(|(ledger, answers)| (ledger, answers.into())).collect(),
        }
    }
}

impl From<changelog::Evidence> for Evidence {
    fn from(own: changelog::Evidence) -> Self {
        Self {
            directories: each(own.directories),
            damaged: each(own.damaged),
            unreadable: own.unreadable,
            highest_ledgers: own.highest_ledgers.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            has_entry_logs: own.has_entry_logs,
            has_journals: own.has_journals,
            answers: own.answers.into_iter().map(|(ledger, answers)| (ledger, answers.into())).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Directory {
    path: String,
    cookie: Cookie,
    scope: NamespaceScope,
    has_entry_logs: bool,
    journals: BTreeSet<u64>,
    marked_journal: Option<u64>,
    flaw: Option<Flaw>,
}

impl From<Directory> for bookies::Directory {
    fn from(stored: Directory) -> Self {
        Self {
            path: stored.path,
            cookie: stored.cookie.into(),
            scope: stored.scope.into(),
            has_entry_logs: stored.has_entry_logs,
            journals: stored.journals,
            marked_journal: stored.marked_journal,
            flaw: stored.flaw.map(Into::into),
        }
    }
}

impl From<bookies::Directory> for Directory {
    fn from(own: bookies::Directory) -> Self {
        Self {
            path: own.path,
            cookie: own.cookie.into(),
            scope: own.scope.into(),
            has_entry_logs: own.has_entry_logs,
            journals: own.journals,
            marked_journal: own.marked_journal,
            flaw: own.flaw.map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Flaw {
    /// With the journal's name.
    JournalsNoData(String),
    /// Any other, in words.
    Other(String),
}

impl From<Flaw> for bookies::Flaw {
    fn from(stored: Flaw) -> Self {
        match stored {
            Flaw::JournalsNoData(journal) => Self::JournalsNoData { journal },
            Flaw::Other(words) => Self::Described(words),
        }
    }
}

impl From<bookies::Flaw> for Flaw {
    fn from(own: bookies::Flaw) -> Self {
        match own {
            bookies::Flaw::JournalsNoData { journal } => Self::JournalsNoData(journal),
            other => Self::Other(other.to_string()),
        }
    }
}
