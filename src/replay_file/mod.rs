//! The replay file: an Avro object container of `{key, event, source}`. `docs/formats.md` is its specification.

mod read;
mod write;

use std::collections::BTreeMap;

pub use read::{ReplayFile, records};
pub use write::{Block, Writer};

use crate::changelog::Verdict;

pub const MAGIC: [u8; 4] = *b"Obj\x01";
const FORMAT: &str = "1";
/// Fixed, so that the same records always give the same bytes.
const SYNC: [u8; 16] = *b"\xb5ledgerlift\x00\xff\x8e\x01\x7f";

const FORMAT_KEY: &str = "ledgerlift.format";
const TARGET_KEY: &str = "ledgerlift.target";
const SCHEMA_KEY: &str = "ledgerlift.schema";
const MODE_KEY: &str = "ledgerlift.mode";
const VERDICTS_KEY: &str = "ledgerlift.verdicts";
const SAVED_FROM_KEY: &str = "ledgerlift.saved-from";
const SAVED_KEY: &str = "ledgerlift.saved";
const RECORDS_KEY: &str = "ledgerlift.records";
const CHECKSUM_KEY: &str = "ledgerlift.checksum";

/// What a replay file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// One UPDATE per live topic and scope, sorted by namespace and then by key.
    State,
    /// Every event, in log order.
    History,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Mode::State => "state",
            Mode::History => "history",
        }
    }
}

#[derive(Debug, Clone)]
pub struct ReplayHeader {
    pub target: crate::policy::convert::Target,
    pub mode: Mode,
    /// Every namespace in the file, those without records too.
    pub verdicts: BTreeMap<String, Verdict>,
    /// The cluster whose policies `replay` or `repair` saved in it.
    pub saved_from: Option<SavedFrom>,
}

/// Where and when a cluster's policies were saved. A file of the first release has only the URL.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct SavedFrom {
    /// The admin URL, which has a header entry of its own.
    #[serde(skip)]
    pub url: String,
    /// The cluster's name.
    pub cluster: Option<String>,
    /// In milliseconds since 1970, as is the next field.
    pub time: Option<i64>,
    /// When the first of the replay's logs was created, which tells two clusters of one name apart.
    pub log_created: Option<i64>,
    /// In an undo file: the fingerprint of the replay that it undoes.
    pub replay: Option<String>,
}

/// The header's entries, in the order that they are written in.
type HeaderEntries = BTreeMap<String, Vec<u8>>;

/// The CRC32C of all blocks, continued over every header entry but the checksum's own.
fn checksum(blocks: u32, metadata: &HeaderEntries) -> String {
    let entries =
        metadata.iter().filter(|(key, _)| *key != CHECKSUM_KEY).flat_map(|(key, value)| [key.as_bytes(), value]);
    format!("crc32c:{:08x}", entries.fold(blocks, crc32c::crc32c_append))
}
