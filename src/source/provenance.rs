//! Where a live read or a saved replay file came from.

use super::Error;
use crate::broker::{Cluster, if_told};
use crate::metadata::Provenance;
use crate::replay_file::ReplayHeader;

/// For a read of the cluster that begins now.
pub fn of_cluster(cluster: &Cluster) -> Result<Provenance, Error> {
    Ok(Provenance {
        cluster: if_told(cluster.name())?,
        url: Some(cluster.url()),
        release: Some(cluster.version().to_owned()),
        read_at: Some(jiff::Timestamp::now().as_millisecond()),
        last_change: None,
    })
}

/// `None` for a file that `convert` wrote.
pub fn of_replay_file(header: &ReplayHeader) -> Option<Provenance> {
    let saved = header.saved_from.clone()?;
    let release = Some(header.target.release.to_string());
    Some(Provenance { cluster: saved.cluster, url: Some(saved.url), release, read_at: saved.time, last_change: None })
}
