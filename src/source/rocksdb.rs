//! Notices the metadata store of a standalone Pulsar, which from 2.11 is RocksDB and cannot be read here.

use std::path::{Path, PathBuf};

/// A RocksDB folder has these two files, whatever else it holds.
fn is_store(folder: &Path) -> bool {
    ["CURRENT", "IDENTITY"].iter().all(|name| folder.join(name).is_file())
}

/// The store in or near these inputs. `PulsarStandalone` keeps it in `data/metadata`, and its bookie's files in
/// `data/standalone/bookkeeper0/current`.
pub fn find_near(inputs: &[&Path]) -> Option<PathBuf> {
    const DEPTH_OF_BOOKIE: usize = 4;
    let near = |input: &&Path| {
        let above = input.ancestors().take(DEPTH_OF_BOOKIE).map(|folder| folder.join("metadata"));
        Vec::from_iter(above.chain([input.join("data/metadata"), input.to_path_buf()]))
    };
    inputs.iter().filter(|input| input.is_dir()).flat_map(near).find(|folder| is_store(folder))
}
