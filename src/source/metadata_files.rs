//! Gathers the metadata among the inputs into one catalog, before any entry is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::walk::{Input, Kind};
use super::{Error, text};
use crate::bookkeeper::cookie::Cookie;
use crate::metadata::{ClusterMetadata, Metadata};
use crate::zookeeper;

/// By folder. A damaged cookie is left out, and its bookie then proves nothing.
pub fn cookies(inputs: &[Input]) -> Result<BTreeMap<&Path, Cookie>, Error> {
    let mut cookies = BTreeMap::new();
    for input in inputs.iter().filter(|input| input.kind == Kind::Cookie) {
        cookies.extend(Cookie::parse(&String::from_utf8_lossy(&input.text()?)).map(|cookie| (input.folder(), cookie)));
    }
    Ok(cookies)
}

/// Ledger ids mean something only within one cluster. `claims` has each input's name and its cluster's instance id.
pub fn require_one_cluster<'a>(claims: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(), Error> {
    let mut claims = claims.into_iter();
    let Some((first, cluster)) = claims.next() else { return Ok(()) };
    let other = claims.find(|(_, other)| *other != cluster);
    other.map_or(Ok(()), |(second, _)| Err(Error::TwoClusters { first: first.to_owned(), second: second.to_owned() }))
}

/// Also counts the JSON files that turned out to be about something else.
pub fn read(inputs: &[Input], cluster: Option<&str>, with_topics: bool, skipped: &mut u64) -> Result<Metadata, Error> {
    let (mut metadata, mut listed) = (Metadata::default(), Vec::new());
    for input in inputs {
        match input.kind {
            Kind::LedgerList => listed.extend(text::ledger_list(input)?),
            Kind::AdminJson if text::admin_json(input, &mut metadata)? => {}
            Kind::AdminJson if input.is_named => {
                return Err(input.invalid("this JSON is neither the stats nor the schemas of a __change_events topic"));
            }
            Kind::AdminJson => *skipped += 1,
            _ => {}
        }
    }
    let mut censuses =
        Vec::from_iter((!listed.is_empty()).then(|| (String::new(), ClusterMetadata::from_ledger_list(listed))));
    for files in zookeeper_members(inputs) {
        censuses.push((files[0].folder().display().to_string(), read_zookeeper(&files, cluster, with_topics)?));
    }
    require_one_cluster(
        censuses.iter().filter_map(|(name, cluster_wide)| Some((name.as_str(), cluster_wide.cluster.as_deref()?))),
    )?;
    censuses.into_iter().for_each(|(_, cluster_wide)| {
        metadata.merge(Metadata { cluster_wide: Some(cluster_wide), ..Metadata::default() })
    });
    Ok(metadata)
}

/// A folder with both snapshots and logs is one server's. The rest go together, as `dataDir` and `dataLogDir` do.
fn zookeeper_members(inputs: &[Input]) -> Vec<Vec<&Input>> {
    let folders_with =
        |kind| inputs.iter().filter(|input| input.kind == kind).map(Input::folder).collect::<BTreeSet<_>>();
    let whole = &folders_with(Kind::Snapshot) & &folders_with(Kind::TransactionLog);
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for input in inputs.iter().filter(|input| matches!(input.kind, Kind::Snapshot | Kind::TransactionLog)) {
        members.entry(whole.get(input.folder())).or_default().push(input);
    }
    members.into_values().collect()
}

fn read_zookeeper(inputs: &[&Input], cluster: Option<&str>, with_topics: bool) -> Result<ClusterMetadata, Error> {
    let mut contents = Vec::new();
    for input in inputs {
        let misnamed =
            "ZooKeeper's files must keep their names, such as snapshot.1f and log.20, which say where each starts";
        let first_zxid = zookeeper::zxid_in_name(input.file_name()).ok_or_else(|| input.invalid(misnamed))?;
        // A compressed snapshot that cannot be unpacked is one more damaged snapshot.
        let content = match input.content() {
            Err(Error::Read { source, .. }) if input.kind == Kind::Snapshot && source.raw_os_error().is_none() => None,
            content => Some(content?),
        };
        contents.push((input, first_zxid, content));
    }
    let files = |kind| {
        let of_kind = contents.iter().filter(|(input, ..)| input.kind == kind);
        of_kind
            .map(|(input, first_zxid, content)| zookeeper::File {
                name: &input.name,
                first_zxid: *first_zxid,
                bytes: content.as_deref().unwrap_or_default(),
            })
            .collect::<Vec<_>>()
    };
    ClusterMetadata::from_zookeeper(&files(Kind::Snapshot), &files(Kind::TransactionLog), cluster, with_topics)
        .map_err(|problem| Error::ZooKeeper(problem.into()))
}
