//! Caps on everything whose size an input decides. `docs/limits.md` states them for users.

const MIB: usize = 1 << 20;

/// One BookKeeper entry, or the frame that a bookie sends it in. Pulsar's default is 5 MiB.
pub const ENTRY_BYTES: usize = 256 * MIB;
/// One message payload or ZooKeeper node after decompression.
pub const DECOMPRESSED_BYTES: usize = 64 * MIB;
/// Messages in one batch.
pub const BATCH_MESSAGES: usize = 100_000;
/// Items in one Avro array or map.
pub const COLLECTION_ITEMS: usize = 100_000;
/// What one event may grow to while it is rewritten, as a large default is put into each of its many records.
pub const REWRITING_BYTES: usize = 512 * MIB;
/// The text of one schema. Pulsar's largest has 9,381 bytes.
pub const SCHEMA_BYTES: usize = MIB;
/// Nesting in one schema.
pub const SCHEMA_DEPTH: usize = 32;
/// Types in one schema, counting each use of a named type again.
pub const SCHEMA_TYPES: usize = 10_000;
/// Fields in one record. Pulsar's largest has 35.
pub const RECORD_FIELDS: usize = 64;
/// One line of a text input.
pub const LINE_BYTES: usize = 16 * MIB;
/// How far into a text its first telling line may be.
pub const TEXT_HEAD_BYTES: usize = MIB;
/// One stats or schema document, or one row.
pub const JSON_BYTES: usize = 32 * MIB;
/// Objects in one JSON document. Each takes 600 bytes once parsed. Stats have one for each ledger, in 70 bytes or more.
pub const JSON_OBJECTS: usize = 500_000;
/// Values of any kind in one JSON document.
pub const JSON_VALUES: usize = 3_000_000;
/// Archives within each other.
pub const ARCHIVE_DEPTH: usize = 4;
/// What describes one member of an archive: its long name, its attributes, and the map of its holes.
pub const MEMBER_HEADER_BYTES: u64 = 16 * MIB as u64;
/// Partitions of one `__change_events`.
pub const PARTITIONS: u32 = 10_000;
/// How many times its own size a compressed file may grow to, once past [`FREE_EXPANSION_BYTES`].
pub const EXPANSION_RATIO: u64 = 1_000;
/// What any compressed file may grow to. Runs of zeros that end the file, as in a journal, do not count.
pub const FREE_EXPANSION_BYTES: u64 = 64 * MIB as u64;
/// The zeros that may end a compressed file. ZooKeeper preallocates 64 MiB.
pub const TRAILING_ZERO_BYTES: u64 = 256 * MIB as u64;
/// One frame from a broker. Pulsar's default is 5 MiB.
pub const FRAME_BYTES: usize = 64 * MIB;
/// One answer of the admin API. The longest is a namespace's list of topics.
pub const ADMIN_ANSWER_BYTES: u64 = 256 * MIB as u64;

/// Whether a JSON text has few enough values to be parsed. Brackets and commas in strings count too.
pub fn has_few_json_values(json: &[u8]) -> bool {
    json.len() <= JSON_OBJECTS
        || (memchr::memchr_iter(b'{', json).count() <= JSON_OBJECTS
            && memchr::memchr2_iter(b',', b'[', json).count() <= JSON_VALUES)
}
