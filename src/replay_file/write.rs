//! Workers fill blocks, and one writer at a time appends them.

use std::io::{self, BufWriter, Seek, Write};

use super::{
    CHECKSUM_KEY, FORMAT, FORMAT_KEY, HeaderEntries, MAGIC, MODE_KEY, RECORDS_KEY, ReplayHeader, SAVED_FROM_KEY,
    SAVED_KEY, SCHEMA_KEY, SYNC, TARGET_KEY, VERDICTS_KEY, checksum,
};
use crate::avro::wire;
use crate::policy::event::Event;

const SCHEMA_BEFORE_EVENT: &str = r#"{"type":"record","name":"ReplayRecord","namespace":"ledgerlift","fields":[{"name":"key","type":"string"},{"name":"event","type":["null","#;
const SCHEMA_AFTER_EVENT: &str = r#"]},{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"ledger","type":"long"},{"name":"entry","type":"long"},{"name":"batchIndex","type":"int"},{"name":"publishTime","type":"long"}]}}]}"#;

/// Records of one namespace.
#[derive(Debug, Default)]
pub struct Block {
    records: u64,
    bytes: Vec<u8>,
}

impl Block {
    pub fn clear(&mut self) {
        self.records = 0;
        self.bytes.clear();
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The key is `prefix` and the event's topic. Unless it is a tombstone, `payload` appends the event's new encoding.
    #[inline]
    pub fn push<E>(
        &mut self,
        prefix: &str,
        event: &Event<'_>,
        payload: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let out = &mut self.bytes;
        wire::put_long(out, (prefix.len() + event.topic.len()) as i64);
        if !prefix.is_empty() {
            out.extend_from_slice(prefix.as_bytes());
        }
        out.extend_from_slice(event.topic);
        if event.schema.is_some() {
            out.push(wire::PRESENT);
            payload(out)?;
        } else {
            out.push(wire::NULL);
        }
        let origin = event.origin;
        for number in [origin.ledger, origin.entry, origin.batch_index.into(), origin.publish_time] {
            wire::put_long(out, number);
        }
        self.records += 1;
        Ok(())
    }
}

pub struct Writer<W: Write> {
    /// Each namespace has a block of its own, and most of those are small.
    out: BufWriter<W>,
    metadata: HeaderEntries,
    records: u64,
    checksum: u32,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W, header: &ReplayHeader) -> io::Result<Self> {
        let schema = header.target.schema.text.trim();
        let metadata = [
            ("avro.codec", "null".to_owned()),
            ("avro.schema", [SCHEMA_BEFORE_EVENT, schema, SCHEMA_AFTER_EVENT].concat()),
            (FORMAT_KEY, FORMAT.to_owned()),
            (TARGET_KEY, header.target.release.to_string()),
            (SCHEMA_KEY, schema.to_owned()),
            (MODE_KEY, header.mode.name().to_owned()),
            (VERDICTS_KEY, serde_json::to_string(&header.verdicts)?),
        ];
        let mut metadata = Vec::from(metadata);
        if let Some(saved) = &header.saved_from {
            metadata.extend([(SAVED_FROM_KEY, saved.url.clone()), (SAVED_KEY, serde_json::to_string(saved)?)]);
        }
        let metadata = metadata.into_iter().map(|(key, value)| (key.to_owned(), value.into_bytes())).collect();
        let mut writer = Writer { out: BufWriter::new(out), metadata, records: 0, checksum: 0 };
        writer.write_header().map(|()| writer)
    }

    /// The count and the checksum have fixed widths, so that the header can be written again once they are known.
    fn write_header(&mut self) -> io::Result<()> {
        self.metadata.insert(RECORDS_KEY.to_owned(), format!("{:020}", self.records).into_bytes());
        self.metadata.insert(CHECKSUM_KEY.to_owned(), checksum(self.checksum, &self.metadata).into_bytes());
        let mut bytes = MAGIC.to_vec();
        wire::put_long(&mut bytes, self.metadata.len() as i64);
        for (key, value) in &self.metadata {
            wire::put_bytes(&mut bytes, key.as_bytes());
            wire::put_bytes(&mut bytes, value);
        }
        bytes.push(0);
        bytes.extend_from_slice(&SYNC);
        self.out.rewind().and_then(|()| self.out.write_all(&bytes))
    }

    pub fn append(&mut self, block: &Block) -> io::Result<()> {
        if block.records == 0 {
            return Ok(());
        }
        let mut framing = Vec::new();
        wire::put_long(&mut framing, block.records as i64);
        wire::put_long(&mut framing, block.bytes.len() as i64);
        for part in [&framing[..], &block.bytes, &SYNC] {
            self.checksum = crc32c::crc32c_append(self.checksum, part);
            self.out.write_all(part)?;
        }
        self.records += block.records;
        Ok(())
    }

    /// Gives the number of records.
    pub fn finish(mut self) -> io::Result<u64> {
        self.write_header().and_then(|()| self.out.flush()).map(|()| self.records)
    }
}
