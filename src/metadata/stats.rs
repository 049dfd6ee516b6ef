//! The admin API's JSON, as a source: one log's internal stats, and its schemas.

use super::Listing;
use crate::pulsar::SchemaText;
use crate::pulsar::admin::Stats;
use crate::pulsar::names::LogName;

/// The internal stats of one log or partition. They say nothing of any other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogStats {
    /// The folder of the file, which ties it to the schemas that were saved beside it.
    pub folder: String,
    /// Only the stats of a whole partitioned topic name their logs.
    pub name: Option<LogName>,
    /// How many partitions the topic has, if they say.
    pub partitions: Option<u32>,
    /// Whether they are one partition's, if the brokers' readers among their cursors show it.
    pub is_of_a_partition: Option<bool>,
    pub listing: Listing,
}

impl LogStats {
    pub fn new(stats: Stats, file: &str) -> Self {
        let Stats { name, partitions, ledgers, last_confirmed, cursor, compacted_entries, schema_ledgers, .. } = stats;
        // The Java client names its cursor in `MultiTopicsReaderImpl` if the topic has partitions, and else in
        // `ReaderImpl`.
        let has_cursor = |word: &str| stats.cursor_names.iter().any(|name| name.contains(word));
        let is_read_as_a_partition = has_cursor("multiTopicsReader-");
        let is_read_whole =
            has_cursor("__system_reader-reader-") || stats.cursor_names.iter().any(|name| name.starts_with("reader-"));
        LogStats {
            folder: folder(file),
            name,
            partitions,
            is_of_a_partition: (is_read_as_a_partition || is_read_whole).then_some(is_read_as_a_partition),
            listing: Listing { ledgers, last_confirmed, cursor, compacted_entries, schema_ledgers, created: None },
        }
    }

    /// The namespace that the last two parts of the folder's path would name.
    pub fn namespace_by_folder(&self) -> String {
        let mut parts = self.folder.rsplit('/').filter(|part| !part.is_empty());
        let local = parts.next().unwrap_or("unknown");
        format!("{}/{local}", parts.next().unwrap_or("unknown"))
    }
}

/// A schema from the admin API's JSON, which does not name its topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaDocument {
    /// As in [`LogStats`].
    pub folder: String,
    pub version: Option<i64>,
    pub text: SchemaText,
}

pub fn folder(file: &str) -> String {
    file.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned()
}
