//! Gathers the metadata among the inputs before any entry is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;

use super::content::Content;
use super::input::{Input, InputKind};
use super::{Error, admin_json, text};
use crate::metadata::{self, Ledgers, Metadata, Source, ledger_list, tags};
use crate::zookeeper;

/// The metadata in the files, and what else reading them showed.
#[derive(Default)]
pub struct MetadataFiles {
    /// Each with the name of its folder or file.
    pub sources: Vec<(String, Source)>,
    /// The admin API's stats and schemas.
    pub documents: Metadata,
    /// How many JSON files turned out to be about something else.
    pub skipped: u64,
    pub notes: Vec<String>,
}

impl MetadataFiles {
    /// `cluster` is the bookies' instance id.
    pub fn read(inputs: &[Input], cluster: Option<&str>, with_topics: bool) -> Result<Self, Error> {
        let (mut files, mut lists) = (MetadataFiles::default(), Vec::new());
        for input in inputs.iter().filter(|input| input.kind == InputKind::LedgerList) {
            lists.push(text::ledger_list(input)?);
        }
        files.read_documents(inputs)?;
        files.sources.extend(ledger_list::sources(lists).into_iter().map(|source| ("listledgers".to_owned(), source)));
        for member in zookeeper_members(inputs) {
            let source = read_zookeeper(&member, cluster, with_topics, &mut files.notes)?;
            files.sources.push((member[0].folder().display().to_string(), source));
        }
        Ok(files)
    }

    fn read_documents(&mut self, inputs: &[Input]) -> Result<(), Error> {
        let inputs: Vec<_> = inputs.iter().filter(|input| input.kind == InputKind::AdminJson).collect();
        // A document near the limit takes half a gibibyte while it is parsed, so only small ones are parsed at once.
        let is_small = |input: &Input| (1..1 << 20).contains(&input.size);
        let read =
            |input: &&Input| input.documents.clone().map_or_else(|| admin_json::read(input), |read| Ok(Some(read)));
        for batch in inputs.chunk_by(|a, b| is_small(a) && is_small(b)).flat_map(|small| small.chunks(1024)) {
            let documents: Vec<_> = batch.par_iter().map(read).collect();
            for (input, documents) in batch.iter().zip(documents) {
                match documents? {
                    Some(documents) => self.documents.merge(documents),
                    None if input.is_named => {
                        let problem = "this JSON is neither the stats nor the schemas of a __change_events topic";
                        return Err(input.invalid(problem));
                    }
                    None => self.skipped += 1,
                }
            }
        }
        Ok(())
    }

    /// Ledger ids mean something only within one cluster. `bookies` has each bookie input's name and instance id.
    ///
    /// Setting up a cluster's metadata formats a tree for BookKeeper, even if the bookies then use another ensemble.
    /// Such a tree has an instance id of its own and none of the logs' ledgers, and is dropped.
    pub fn into_one_cluster(mut self, bookies: &[(String, String)]) -> Result<(Metadata, Vec<String>), Error> {
        let is_used: Vec<_> = self
            .sources
            .iter()
            .map(|(_, source)| source.ledgers.as_ref().is_some_and(|tree| self.has_a_logs_ledger(tree)))
            .collect();
        let id = |source: &Source| source.ledgers.as_ref().and_then(|tree| tree.cluster.clone());
        let is_of_bookies = |source: &Source| bookies.iter().any(|(_, cluster)| id(source).as_ref() == Some(cluster));
        let in_use =
            self.sources.iter().zip(&is_used).find(|((_, source), is_used)| **is_used || is_of_bookies(source));
        if let Some(cluster) = in_use.and_then(|((_, source), _)| id(source)) {
            for ((name, source), is_used) in self.sources.iter_mut().zip(is_used) {
                if !is_used && id(source).is_some_and(|own| own != cluster) && !is_of_bookies(source) {
                    source.ledgers = None;
                    self.notes
                        .push(format!("the ledgers in {name} are another BookKeeper cluster's, and were ignored"));
                }
            }
        }

        let of_sources = self.sources.iter().filter_map(|(name, source)| Some((name.clone(), id(source)?)));
        let claims: Vec<_> = bookies.iter().cloned().chain(of_sources).collect();
        if let Some([(first, _), (second, _)]) = claims.array_windows().find(|[(_, a), (_, b)]| a != b) {
            return Err(Error::TwoClusters { first: first.clone(), second: second.clone() });
        }
        let sources = self.sources.into_iter().map(|(_, source)| source).collect();
        self.documents.merge(Metadata { sources, ..Metadata::default() });
        Ok((self.documents, self.notes))
    }

    /// Whether the tree has the last ledger of a log that any source lists.
    fn has_a_logs_ledger(&self, tree: &Ledgers) -> bool {
        let trees = self.sources.iter().filter_map(|(_, source)| source.managed_ledgers.as_ref());
        trees.flat_map(|topics| &topics.listings).any(|(log, listing)| {
            let owner = listing.last_ledger().and_then(|id| tags::owner(tree.by_id.get(&id)?));
            owner.is_some_and(|(owner, _)| owner == *log)
        })
    }
}

/// The files of each ZooKeeper server. A folder with both snapshots and logs is one server's. Of the others, each
/// `dataLogDir` goes with the `dataDir` whose path has the most in common with its own.
pub(super) fn zookeeper_members(inputs: &[Input]) -> Vec<Vec<&Input>> {
    let folders_with =
        |kind| inputs.iter().filter(|input| input.kind == kind).map(Input::folder).collect::<BTreeSet<_>>();
    let (with_snapshots, with_logs) = (folders_with(InputKind::Snapshot), folders_with(InputKind::TransactionLog));
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for input in inputs.iter().filter(|input| matches!(input.kind, InputKind::Snapshot | InputKind::TransactionLog)) {
        let folder = input.folder();
        let in_common = |other: &&Path| {
            let (own, other) = (folder.as_os_str().as_encoded_bytes(), other.as_os_str().as_encoded_bytes());
            own.iter().zip(other).take_while(|(a, b)| a == b).count()
        };
        let nearest = || with_snapshots.difference(&with_logs).copied().max_by_key(in_common);
        members.entry(with_snapshots.get(folder).copied().or_else(nearest)).or_default().push(input);
    }
    members.into_values().collect()
}

/// One ZooKeeper server's files, each with the transaction id that it starts from.
pub(super) struct MemberFiles<'a>(Vec<(&'a Input, i64, Option<Content>)>);

impl<'a> MemberFiles<'a> {
    pub fn open(inputs: &[&'a Input]) -> Result<Self, Error> {
        let mut contents = Vec::new();
        for &input in inputs {
            let misnamed =
                "ZooKeeper's files must keep their names, such as snapshot.1f and log.20, which say where each starts";
            let first_zxid = zookeeper::zxid_in_name(input.file_name()).ok_or_else(|| input.invalid(misnamed))?;
            // A compressed snapshot that cannot be unpacked is one more damaged snapshot.
            let content = match input.content() {
                Err(Error::Read { source, .. })
                    if input.kind == InputKind::Snapshot && source.raw_os_error().is_none() =>
                {
                    None
                }
                content => Some(content?),
            };
            contents.push((input, first_zxid, content));
        }
        Ok(MemberFiles(contents))
    }

    pub fn of_kind(&self, kind: InputKind) -> Vec<zookeeper::File<'_>> {
        let of_kind = self.0.iter().filter(|(input, ..)| input.kind == kind);
        of_kind
            .map(|(input, first_zxid, content)| zookeeper::File {
                name: &input.name,
                first_zxid: *first_zxid,
                bytes: content.as_deref().unwrap_or_default(),
            })
            .collect()
    }
}

fn read_zookeeper(
    inputs: &[&Input],
    cluster: Option<&str>,
    with_topics: bool,
    notes: &mut Vec<String>,
) -> Result<Source, Error> {
    let files = MemberFiles::open(inputs)?;
    let read = metadata::zookeeper::source(
        &files.of_kind(InputKind::Snapshot),
        &files.of_kind(InputKind::TransactionLog),
        cluster,
        with_topics,
    );
    let (source, damaged) = read.map_err(|problem| Error::ZooKeeper(problem.into()))?;
    notes.extend(damaged.iter().map(|file| format!("{file} is damaged, and an older snapshot was used")));
    Ok(source)
}
