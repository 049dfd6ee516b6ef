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
/// One stats or schema document.
pub const JSON_BYTES: usize = 32 * MIB;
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
pub const ADMIN_ANSWER_BYTES: u64 = 512 * MIB as u64;
