//! The export bundle: the entries and metadata that matter, and nothing else. `docs/formats.md` is its specification.
//!
//! ```text
//! "LLBUNDLE", u32 format, records, the partitions of live reads, JSON manifest, u64 size of the manifest, u32 CRC32C
//! ```

use std::io::{self, Write};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::bookkeeper::put_record_with_crc;
use crate::changelog::store::Evidence;
use crate::changelog::{Catalog, Store, View};

pub const MAGIC: [u8; 8] = *b"LLBUNDLE";
const FORMAT: u32 = 1;
const HEADER_SIZE: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this bundle has format {0}, and this ledgerlift reads format {FORMAT}. Use a newer ledgerlift")]
    Format(u32),
    #[error("this bundle fails its checksum: it is damaged or cut short. Copy it again, or run `export` again")]
    Checksum,
    #[error("this bundle's manifest cannot be read: {0}")]
    Manifest(String),
}

/// Everything but the entries. Its JSON is part of the format: a field may be added, with a default, but not changed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub catalog: Catalog,
    pub evidence: Evidence,
    /// The namespaces that the export was limited to, if it was.
    pub namespaces: Vec<String>,
    /// Whether ledgers that the metadata shows to be dead were left out.
    pub lacks_dead_ledgers: bool,
    pub views: Vec<View>,
    /// Of each view's partitions.
    partition_sizes: Vec<Vec<usize>>,
}

impl Manifest {
    pub fn new(
        catalog: Catalog,
        evidence: Evidence,
        namespaces: Vec<String>,
        lacks_dead_ledgers: bool,
        views: Vec<View>,
    ) -> Self {
        let partition_sizes = views.iter().map(|view| view.partitions.iter().map(Vec::len).collect()).collect();
        Manifest { catalog, evidence, namespaces, lacks_dead_ledgers, views, partition_sizes }
    }
}

/// Writes one sound copy of each entry of `ledgers`, under a CRC32C digest. Gives the number of entries and of bytes.
pub fn write(mut out: impl Write, manifest: &Manifest, store: &Store, ledgers: &[i64]) -> io::Result<(u64, u64)> {
    let (mut checksum, mut entries, mut size) = (0, 0, 0);
    let mut put = |bytes: &[u8]| {
        checksum = crc32c::crc32c_append(checksum, bytes);
        size += bytes.len() as u64;
        out.write_all(bytes)
    };
    put(&MAGIC)?;
    put(&FORMAT.to_be_bytes())?;
    let mut record = Vec::new();
    let copies = |&ledger| {
        store.pages(ledger, &(0..i64::MAX)).into_iter().flat_map(move |page| store.sound_copies(ledger, page))
    };
    for stored in ledgers.iter().flat_map(copies) {
        record.clear();
        put_record_with_crc(&mut record, &stored.header, stored.payload);
        put(&record)?;
        entries += 1;
    }
    manifest.views.iter().flat_map(|view| &view.partitions).try_for_each(|partition| put(partition))?;
    let json = serde_json::to_vec(manifest)?;
    put(&json)?;
    put(&(json.len() as u64).to_be_bytes())?;
    out.write_all(&checksum.to_be_bytes())?;
    out.flush().map(|()| (entries, size + 4))
}

/// Gives the manifest, and where the records are.
pub fn open(file: &[u8]) -> Result<(Manifest, Range<usize>), Error> {
    let (covered, checksum) = file.split_last_chunk().ok_or(Error::Checksum)?;
    if crc32c::crc32c(covered) != u32::from_be_bytes(*checksum) {
        return Err(Error::Checksum);
    }
    let format = covered.get(MAGIC.len()..).and_then(<[u8]>::first_chunk).map(|bytes| u32::from_be_bytes(*bytes));
    if format != Some(FORMAT) {
        return Err(Error::Format(format.unwrap_or(0)));
    }
    let (mut body, size) = covered[HEADER_SIZE..].split_last_chunk().ok_or(Error::Checksum)?;
    let mut take_last =
        |size: usize| body.len().checked_sub(size).and_then(|at| body.split_off(at..)).ok_or(Error::Checksum);
    let json = take_last(usize::try_from(u64::from_be_bytes(*size)).or(Err(Error::Checksum))?)?;
    let mut manifest: Manifest = serde_json::from_slice(json).map_err(|error| Error::Manifest(error.to_string()))?;
    for (view, sizes) in manifest.views.iter_mut().zip(&manifest.partition_sizes).rev() {
        view.partitions =
            sizes.iter().rev().map(|size| take_last(*size).map(<[u8]>::to_vec)).collect::<Result<_, _>>()?;
        view.partitions.reverse();
    }
    Ok((manifest, HEADER_SIZE..HEADER_SIZE + body.len()))
}
