//! The export bundle: the entries and metadata that matter, and nothing else. `docs/formats.md` is its specification.
//!
//! ```text
//! "LLBUNDLE", u32 format, records, the partitions of live reads, JSON manifest, u64 size of the manifest, u32 CRC32C
//! ```

mod format1;
mod format2;
mod format2_layout;
mod format2_metadata;
mod stored;

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use crate::bookkeeper::put_record_with_crc;
use crate::changelog::{ApiRead, Evidence, LiveRead, Store};
use crate::layout::Layout;
use crate::metadata::{Metadata, NamespaceScope, Provenance};

pub const MAGIC: [u8; 8] = *b"LLBUNDLE";
const FORMAT: u32 = 2;
const HEADER_SIZE: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this bundle has format {0}, and this ledgerlift reads formats up to {FORMAT}. Use a newer ledgerlift")]
    Format(u32),
    #[error("this bundle fails its checksum: it is damaged or cut short. Copy it again, or run `export` again")]
    Checksum,
    #[error("this bundle's manifest cannot be read: {0}")]
    Manifest(String),
}

/// Everything in a bundle but the ledgers' entries.
#[derive(Debug, Default)]
pub struct Manifest {
    pub metadata: Metadata,
    pub evidence: Evidence,
    /// The namespaces to be read from it. Only a bundle of format 1 holds parts of others.
    pub offered: NamespaceScope,
    /// Whether ledgers that the metadata shows to be dead were left out.
    pub lacks_dead_ledgers: bool,
    pub live_reads: Vec<LiveRead>,
    pub api_reads: Vec<ApiRead>,
    /// Whether those two kinds of read are those of all of a cluster's namespaces.
    pub is_whole_live_cluster: bool,
    /// Of the live reads.
    pub provenance: Vec<Provenance>,
    /// [`open`] leaves it out, so that only the jobs which call [`layout`] pay for it.
    pub layout: Option<Layout>,
}

/// Writes one sound copy of each entry of `ledgers`, under a CRC32C digest. Gives the number of entries and of bytes.
pub fn write(out: impl Write, manifest: Manifest, store: &Store, ledgers: &[i64]) -> io::Result<(u64, u64)> {
    let (mut out, mut entries) = (BufWriter::with_capacity(1 << 16, Tally { out, checksum: 0, size: 0 }), 0);
    out.write_all(&MAGIC)?;
    out.write_all(&FORMAT.to_be_bytes())?;
    let mut record = Vec::new();
    let copies = |&ledger| {
        store.pages(ledger, &(0..i64::MAX)).into_iter().flat_map(move |page| store.sound_copies(ledger, page))
    };
    for stored in ledgers.iter().flat_map(copies) {
        record.clear();
        put_record_with_crc(&mut record, &stored.header, stored.payload);
        out.write_all(&record)?;
        entries += 1;
    }
    for partition in manifest.live_reads.iter().flat_map(|live_read| &live_read.partitions) {
        out.write_all(partition)?;
    }
    let written = |out: &BufWriter<Tally<_>>| out.get_ref().size + out.buffer().len() as u64;
    let manifest_start = written(&out);
    serde_json::to_writer(&mut out, &format2::Manifest::from(manifest))?;
    out.write_all(&(written(&out) - manifest_start).to_be_bytes())?;
    let Tally { mut out, checksum, size } = out.into_inner()?;
    out.write_all(&checksum.to_be_bytes())?;
    out.flush().map(|()| (entries, size + 4))
}

/// Keeps the CRC32C and the size of what is written through it.
struct Tally<W> {
    out: W,
    checksum: u32,
    size: u64,
}

impl<W: Write> Write for Tally<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.checksum = crc32c::crc32c_append(self.checksum, &bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Gives the format, all that lies between the header and the manifest, and the manifest's JSON.
fn split(file: &[u8]) -> Result<(u32, &[u8], &[u8]), Error> {
    let (covered, checksum) = file.split_last_chunk().ok_or(Error::Checksum)?;
    if crc32c::crc32c(covered) != u32::from_be_bytes(*checksum) {
        return Err(Error::Checksum);
    }
    let format = covered.get(MAGIC.len()..).and_then(<[u8]>::first_chunk).map(|bytes| u32::from_be_bytes(*bytes));
    let format = format.unwrap_or(0);
    if !(1..=FORMAT).contains(&format) {
        return Err(Error::Format(format));
    }
    let (mut body, size) = covered[HEADER_SIZE..].split_last_chunk().ok_or(Error::Checksum)?;
    let json = take_last(&mut body, usize::try_from(u64::from_be_bytes(*size)).or(Err(Error::Checksum))?)?;
    Ok((format, body, json))
}

fn take_last<'a>(body: &mut &'a [u8], size: usize) -> Result<&'a [u8], Error> {
    body.len().checked_sub(size).and_then(|at| body.split_off(at..)).ok_or(Error::Checksum)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::Manifest(error.to_string())
}

/// `None` for a bundle that was made without one.
pub fn layout(file: &[u8]) -> Result<Option<Layout>, Error> {
    let stored: format2::OnlyLayout = serde_json::from_slice(split(file)?.2).map_err(unreadable)?;
    Ok(stored.layout.map(Into::into))
}

/// Gives the manifest, and where the records are.
pub fn open(file: &[u8]) -> Result<(Manifest, Range<usize>), Error> {
    let (format, mut body, json) = split(file)?;
    let (partition_sizes, mut manifest): (_, Manifest) = if format == 1 {
        let stored: format1::Manifest = serde_json::from_slice(json).map_err(unreadable)?;
        (stored.partition_sizes.clone(), stored.into())
    } else {
        let stored: format2::Manifest = serde_json::from_slice(json).map_err(unreadable)?;
        (stored.partition_sizes(), stored.into())
    };
    for (live_read, sizes) in manifest.live_reads.iter_mut().zip(partition_sizes).rev() {
        live_read.partitions =
            sizes.iter().rev().map(|size| take_last(&mut body, *size).map(<[u8]>::to_vec)).collect::<Result<_, _>>()?;
        live_read.partitions.reverse();
    }
    Ok((manifest, HEADER_SIZE..HEADER_SIZE + body.len()))
}
