//! Walks the inputs, recognises each by its content, and yields every namespace's events.

mod admin_json;
mod archive;
mod content;
mod directories;
mod entries;
mod events;
mod expansion;
mod infer;
mod input;
mod json_lines;
mod json_text;
mod layout_files;
pub mod layout_live;
pub mod live;
mod load;
mod logs;
mod mapped;
mod metadata_files;
pub mod namespace;
pub mod policy_service;
mod provenance;
mod recognition;
mod rocksdb;
mod rows;
mod stored;
mod text;
mod topic_list;
mod walk;
pub mod wire;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use self::events::Seen;
use self::input::{Identity, Input};
pub use self::mapped::exit_if_input_shrinks;
pub use self::namespace::{Body, LoadedNamespace, Page};
pub use self::policy_service::{Backend, PolicyService};
pub use self::topic_list::TopicList;
use crate::changelog::ledger_kinds::LedgerKinds;
use crate::changelog::{LedgerAccount, Store};
use crate::layout::Layout;
use crate::metadata::{Metadata, NamespaceScope, Provenance, scope};
use crate::policy::schema::{Schema, SchemaId, Schemas};
use crate::replay_file;

/// What to read, and which of it counts. Every job that reads policies takes these.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inputs {
    /// Files, directories, tar archives, `-` for standard input, a cluster's admin URL, or a running ZooKeeper as in
    /// `zk:zk1:2181,zk2:2181/chroot`, in any order.
    pub paths: Vec<PathBuf>,
    /// Only these namespaces, as `tenant/namespace` or as globs such as `tenant/*`. All if empty.
    pub namespaces: Vec<String>,
    /// Not these namespaces, by name or by glob.
    pub excluded_namespaces: Vec<String>,
    /// Only topics whose full name, or name from the tenant on, or local name matches one of these globs.
    pub topics: Vec<String>,
    /// The writer schema of events whose own is not among the inputs.
    pub schema: Option<PathBuf>,
    /// Holds the password of ledgers with MAC digests.
    pub ledger_password_file: Option<PathBuf>,
    /// Leave out events published after this time, in milliseconds since 1970.
    pub as_of: Option<i64>,
    /// Bring back policies that survive only in dead ledgers, with no sign of a deletion.
    pub recover_lost: bool,
    /// Look into deleted ledgers too, so that the report accounts for every ledger of events in the files.
    pub all_ledgers: bool,
    /// Leave out the policies of topics that ZooKeeper's files do not list.
    pub drop_missing_topics: bool,
    /// Go on with what is known where a namespace is `incomplete`.
    pub salvage: bool,
    /// Fail where a namespace is `unproven`.
    pub require_complete: bool,
    /// Take only the metadata from an admin URL among the paths, and the entries from the cluster's bookies.
    pub from_bookies: bool,
    /// Read from bookies, entry logs and journals at no more than this many bytes a second.
    pub max_read_rate: Option<u64>,
    /// How to log in to a cluster among the paths.
    pub access: crate::Access,
}

impl Inputs {
    /// Everything in `paths`.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Inputs { paths: paths.into_iter().map(Into::into).collect(), ..Inputs::default() }
    }

    pub(crate) fn selects(&self, namespace: &str) -> bool {
        scope::selects(&self.namespaces, &self.excluded_namespaces, namespace)
    }

    fn without_exclusions(&self) -> Inputs {
        Inputs { excluded_namespaces: Vec::new(), ..self.clone() }
    }

    pub(crate) fn scope(&self) -> NamespaceScope {
        NamespaceScope::new(&self.namespaces, &self.excluded_namespaces)
    }

    /// Whether the entries come from running bookies alone, which are asked only for the ledgers that a log names.
    pub(crate) fn reads_only_running_bookies(&self) -> bool {
        let leads_to_bookies = |path: &PathBuf| self.from_bookies || wire::as_store_address(path).is_some();
        self.paths.iter().any(leads_to_bookies) && !self.paths.iter().any(|path| is_on_disk(path))
    }

    /// The selected namespaces, if each is given by its name, so that a cluster need not be asked for its list.
    pub(crate) fn named_namespaces(&self) -> Option<Vec<String>> {
        let are_names = !self.namespaces.is_empty() && !self.namespaces.iter().any(|name| scope::is_glob(name));
        are_names.then(|| self.namespaces.iter().filter(|name| self.selects(name)).cloned().collect())
    }
}

/// What a job needs beyond the logs that count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub dead_ledgers: bool,
    pub topic_list: bool,
    pub layout: bool,
    /// One bookie's share may hold nothing at all.
    pub nothing_is_fine: bool,
}

/// A selection that matched nothing, which is more likely a slip than meant.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unmatched {
    #[error("--namespace {0} matches no namespace in the inputs")]
    Namespace(String),
    #[error("--exclude-namespace {0} matches no namespace in the inputs")]
    ExcludedNamespace(String),
    #[error("--topic {0} matches no topic with policies in the inputs")]
    Topic(String),
    #[error("--as-of is before every event in the inputs")]
    Time,
}

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// Why the inputs could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("cannot read {path}: {source}")]
    Read { path: String, source: std::io::Error },
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: BoxedError },
    #[error("{0}")]
    ZooKeeper(BoxedError),
    #[error(transparent)]
    Cluster(#[from] crate::broker::Error),
    #[error(
        "{first} and {second} are from two different clusters, whose ledger ids cannot be mixed. Read each cluster on its own"
    )]
    TwoClusters { first: String, second: String },
    #[error(
        "{namespace} is in both {first} and {second}, which have no common order. Pass one of them, or compare them with `ledgerlift diff`"
    )]
    TwoSources { namespace: String, first: String, second: String },
    #[error(
        "the inputs hold no topic policies ({read} files read, {skipped} skipped). Pass the bookies' journal and ledger \
         directories with ZooKeeper's data directory{}",
        if *skipped > 0 { ". A replay file or JSON Lines is read only when named outright" } else { "" }
    )]
    Nothing { read: usize, skipped: u64 },
    #[error(
        "{store} is the RocksDB metadata store of a standalone Pulsar, and the inputs hold no topic policies. Start the \
         standalone and read its admin URL, or pass its bookie's directory, data/standalone/bookkeeper0"
    )]
    OnlyRocksDb { store: String },
    #[error("of the metadata stores, only ZooKeeper is read. Give a broker's admin URL with --from-bookies instead")]
    NotZooKeeper,
    #[error("--from-bookies takes its metadata from one admin URL. Give no second one, and no zk: input beside it")]
    TwoRoutesToBookies,
    #[error("bookie {bookie} {problem}")]
    Bookie { bookie: String, problem: BoxedError },
    #[error("--exclude-namespace leaves out every namespace that has topic policies in the inputs")]
    AllExcluded,
    #[error("the inputs hold no namespace {namespace}{hint}")]
    NoSuchNamespace { namespace: String, hint: String },
    #[error(
        "ledger {ledger} holds policies of {namespace} under MAC digests that cannot be verified. Pass the brokers' \
         managedLedgerPassword with --ledger-password-file, or add ZooKeeper's data directory, which holds it"
    )]
    LedgerPassword { ledger: i64, namespace: String },
}

/// How much was read to load a dataset.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
#[non_exhaustive]
pub struct FileCounts {
    /// Files that were recognised.
    pub read: u64,
    /// Files in walked directories that are none of the inputs.
    pub skipped: u64,
    /// Sealed entry logs of which only the header and the ledgers map were read.
    pub passed_over: u64,
    /// Bytes of records that were scanned.
    pub bytes_scanned: u64,
}

/// The loaded inputs. Events borrow from it.
#[derive(Default)]
pub struct Dataset {
    /// Sorted by name.
    pub namespaces: Vec<LoadedNamespace>,
    pub schemas: Schemas,
    pub store: Store,
    pub metadata: Metadata,
    pub kinds: LedgerKinds,
    /// Of the selected namespaces, if the job needs it and the inputs have one.
    pub layout: Option<Layout>,
    /// The names of its namespaces, which may have no topic policies. They stay when a job takes the layout out.
    pub layout_namespaces: HashSet<String>,
    /// Of the replay files among the inputs.
    pub replay_headers: Vec<replay_file::ReplayHeader>,
    /// What became of each ledger of events that was looked into.
    pub ledger_accounts: Vec<LedgerAccount>,
    /// Whether something proves that the cluster has no namespace with policies but these.
    pub covers_cluster: bool,
    /// There is no namespace, and nothing shows that there should be none.
    pub is_unproven_empty: bool,
    /// Of the inputs that record it.
    pub provenance: Vec<Provenance>,
    /// Whether the job looks for lost policies in dead ledgers.
    pub looks_for_lost_policies: bool,
    /// Whether the store leaves out ledgers that the metadata shows deleted.
    pub lacks_dead_ledgers: bool,
    pub files: FileCounts,
    pub notes: Vec<String>,
    /// About options that could not be honoured.
    pub warnings: Vec<String>,
    /// The selections of namespaces that matched none.
    pub unmatched: Vec<Unmatched>,
    /// For each input of ledgers, the namespaces to be read from it.
    offered: Vec<NamespaceScope>,
    /// Also those that were not selected, to suggest one for a mistyped name.
    mentioned_namespaces: Vec<String>,
    bundles: u64,
    given_schema: Option<SchemaId>,
    identities: HashSet<Identity>,
    /// The decompressed events that are still needed.
    kept: boxcar::Vec<Vec<u8>>,
}

impl Dataset {
    /// Whether `path` is one of the files that were read, under any name.
    pub fn was_read_from(&self, path: &Path) -> bool {
        input::identity(path).is_some_and(|identity| self.identities.contains(&identity))
    }
}

/// Whether the input names a file or a folder, and no server.
pub fn is_on_disk(path: &Path) -> bool {
    as_url(path).is_none() && wire::as_store_address(path).is_none()
}

/// The input as an admin URL, if it starts with a scheme that is no metadata store's.
pub fn as_url(path: &Path) -> Option<&str> {
    let has_scheme = |text: &&str| {
        text.split_once("://")
            .is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'+'))
    };
    path.to_str().filter(has_scheme).filter(|_| wire::as_store_address(path).is_none())
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    input::identity(a).is_some_and(|a| Some(a) == input::identity(b))
}

/// Reads the file of `--schema` or `--to-schema`.
pub fn read_schema(path: &Path) -> Result<Schema, Error> {
    let input = Input::named(path)?;
    Schema::parse(&admin_json::schema_text(&input)?).map_err(|problem| input.invalid(problem))
}
