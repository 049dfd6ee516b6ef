//! Loads a dataset: opens each input by its kind, and keeps the selected namespaces.

use std::collections::BTreeMap;

use super::input::{self, Input, InputKind};
use super::namespace::{Body, LoadedNamespace, Records};
use super::{
    Dataset, Error, Inputs, Needs, PolicyService, Unmatched, as_url, is_on_disk, json_lines, layout_live, live,
    provenance, rocksdb, walk,
};
use crate::avro::json::suggestion;
use crate::broker::Cluster;
use crate::changelog::{Assessment, Doubt, Gap, GapKind, Verdict};
use crate::metadata::scope;
use crate::progress::Progress;
use crate::replay_file::ReplayFile;

impl Dataset {
    pub fn load(inputs: &Inputs, needs: Needs, progress: &dyn Progress) -> Result<Self, Error> {
        let mut dataset = Dataset::default();
        if let Some(path) = &inputs.schema {
            let schema = dataset.schemas.add(super::read_schema(path)?.into());
            dataset.given_schema =
                Some(schema.map_err(|problem| Error::Invalid {
                    place: path.display().to_string(),
                    problem: problem.into(),
                })?);
        }
        let paths: Vec<_> = inputs.paths.iter().map(|path| path.as_path()).filter(|path| is_on_disk(path)).collect();
        let mut walked = walk::walk(&paths, progress)?;
        dataset.identities = std::mem::take(&mut walked.identities);
        let of_flags = inputs.schema.iter().chain(&inputs.ledger_password_file);
        dataset.identities.extend(of_flags.filter_map(|path| input::identity(path)));
        (dataset.files.read, dataset.files.skipped) = (walked.inputs.len() as u64, walked.skipped);

        dataset.load_logs(&walked, inputs, needs, progress)?;
        dataset.warnings.append(&mut walked.warnings);
        for input in &walked.inputs {
            match input.kind {
                InputKind::ReplayFile => dataset.load_replay_file(input)?,
                InputKind::JsonLines => {
                    dataset.namespaces.extend(json_lines::read(input, &dataset.schemas, dataset.given_schema)?)
                }
                _ => {}
            }
        }
        let urls = || inputs.paths.iter().filter_map(|path| as_url(path));
        for url in urls().filter(|_| needs.layout) {
            dataset.add_layout(layout_live::read_all(&Cluster::connect(url, &inputs.access)?, inputs, progress)?);
        }
        for url in urls() {
            dataset.load_cluster(&Cluster::connect(url, &inputs.access)?, inputs, progress)?;
        }
        let may_be_empty = paths.len() < inputs.paths.len() || !dataset.replay_headers.is_empty();
        let selected = dataset.select(inputs, needs.nothing_is_fine, may_be_empty);
        let Some(store) = rocksdb::find_near(&paths).map(|store| store.display().to_string()) else {
            return selected.map(|()| dataset);
        };
        // The usual advice is to add ZooKeeper's data directory, which a standalone does not have.
        let doubts = dataset.namespaces.iter_mut().flat_map(|namespace| &mut namespace.assessment.doubts);
        doubts
            .filter(|doubt| **doubt == Doubt::NoMetadata)
            .for_each(|doubt| *doubt = Doubt::MetadataInRocksDb(store.clone()));
        match selected {
            Err(Error::Nothing { read: 0, .. }) => Err(Error::OnlyRocksDb { store }),
            selected => selected.map(|()| dataset),
        }
    }

    /// With `--from-bookies`, the logs have been read already, and only the policies that are in none are left.
    fn load_cluster(&mut self, cluster: &Cluster, inputs: &Inputs, progress: &dyn Progress) -> Result<(), Error> {
        const SOURCE: &str = "the live cluster";
        let service = PolicyService::ask(cluster)?;
        if inputs.from_bookies && service == PolicyService::Log {
            return Ok(());
        }
        let provenance = provenance::of_cluster(cluster)?;
        let listed = live::namespaces(cluster, &inputs.without_exclusions())?;
        let selected: Vec<_> = listed.iter().filter(|name| inputs.selects(name)).cloned().collect();
        let schema = self.schema_of_stored_policies();
        let api_reads = live::read_without_logs(cluster, &service, &selected, &schema, progress)?;
        let has_log = |name: &String| api_reads.binary_search_by_key(&name, |read| &read.namespace).is_err();
        if inputs.from_bookies {
            self.namespaces.retain(|namespace| has_log(&namespace.name));
        } else {
            let with_logs: Vec<_> = selected.into_iter().filter(has_log).collect();
            let live_reads = live::read(cluster, &with_logs, inputs, progress)?.into_iter();
            self.namespaces.extend(live_reads.map(|read| LoadedNamespace::from_live_read(read, SOURCE.to_owned())));
            self.provenance.push(provenance);
            self.mentioned_namespaces.extend(listed);
            // A live cluster cannot list the namespaces that were deleted after the time in `--as-of`.
            self.covers_cluster |= inputs.as_of.is_none();
        }
        for read in api_reads {
            self.warnings.extend(service.ignored_log(cluster, &read.namespace));
            self.namespaces.push(self.of_api_read(read, &schema, SOURCE));
        }
        Ok(())
    }

    fn load_replay_file(&mut self, input: &Input) -> Result<(), Error> {
        let content = input.content()?;
        let ReplayFile { header, blocks } = ReplayFile::open(&content).map_err(|problem| input.invalid(problem))?;
        let schema = self.schemas.add(header.target.schema.clone()).map_err(|problem| input.invalid(problem))?;
        let mut namespaces: BTreeMap<_, _> = header.verdicts.keys().map(|name| (name.clone(), Vec::new())).collect();
        for (namespace, range) in blocks {
            namespaces.entry(namespace).or_default().push(Records { content: content.clone(), range, schema });
        }
        for (name, records) in namespaces {
            let mut assessment = Assessment::default();
            match header.verdicts.get(&name) {
                Some(Verdict::Complete) => {}
                Some(Verdict::Incomplete) => assessment
                    .gaps
                    .push(Gap::new(GapKind::Missing, format!("{} was salvaged from incomplete inputs", input.name))),
                _ => assessment.doubts.push(Doubt::UnprovenReplayFile(input.name.clone())),
            }
            self.namespaces.push(LoadedNamespace::new(name, input.name.clone(), assessment, Body::Records(records)));
        }
        self.provenance.extend(provenance::of_replay_file(&header));
        self.replay_headers.push(header);
        Ok(())
    }

    /// For a bundle, read or written, that has no namespace.
    pub fn mark_unproven_empty(&mut self) {
        self.is_unproven_empty = true;
        self.warnings.push("the inputs hold no topic policies, but do not show that their cluster has none".into());
    }

    /// Keeps the selected namespaces. `may_be_empty` is for inputs that state which namespaces there are, such as a
    /// live cluster or a replay file: if those have none, that is the answer and no mistake.
    fn select(&mut self, inputs: &Inputs, nothing_is_fine: bool, may_be_empty: bool) -> Result<(), Error> {
        let names = || self.namespaces.iter().map(|namespace| namespace.name.as_str());
        let known = || self.mentioned_namespaces.iter().map(String::as_str).chain(names());
        let is_absent = |pattern: &&String| !names().any(|name| scope::matches(pattern, name));
        let is_excluded = |pattern: &&String| !scope::is_glob(pattern) && !inputs.selects(pattern);
        if let Some(absent) =
            inputs.namespaces.iter().filter(|pattern| !nothing_is_fine && !is_excluded(pattern)).find(is_absent)
        {
            let hint = suggestion(absent, known().filter(|name| name != absent));
            return Err(Error::NoSuchNamespace { namespace: absent.clone(), hint });
        }
        let is_idle = |pattern: &&String| !known().any(|name| scope::matches(pattern, name));
        let idle = inputs.namespaces.iter().filter(|pattern| !is_excluded(pattern)).filter(is_idle);
        let mut unmatched: Vec<_> = idle.cloned().map(Unmatched::Namespace).collect();
        unmatched.extend(inputs.excluded_namespaces.iter().filter(is_idle).cloned().map(Unmatched::ExcludedNamespace));
        let leaves_out_any = known().any(|name| !inputs.selects(name));
        self.unmatched = unmatched;
        self.namespaces.retain(|namespace| inputs.selects(&namespace.name));
        self.namespaces.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some([first, second]) = self.namespaces.array_windows().find(|[first, second]| first.name == second.name)
        {
            return Err(Error::TwoSources {
                namespace: first.name.clone(),
                first: first.source.clone(),
                second: second.source.clone(),
            });
        }
        if self.namespaces.is_empty() && !may_be_empty && !(nothing_is_fine && self.files.read > 0) {
            // What `export` wrote can be read back. But one bookie's empty share proves nothing about its cluster.
            let has_only_bundles = self.bundles > 0 && self.bundles == self.files.read;
            match () {
                () if leaves_out_any => return Err(Error::AllExcluded),
                () if has_only_bundles && self.covers_cluster => {}
                () if has_only_bundles => self.mark_unproven_empty(),
                () => return Err(Error::Nothing { read: self.files.read as usize, skipped: self.files.skipped }),
            }
        }
        self.covers_cluster &= inputs.scope().is_everything();
        Ok(())
    }
}
