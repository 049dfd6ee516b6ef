//! Loads a dataset: metadata first, since it says which of the bookies' terabytes can be passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use super::content::Content;
use super::entries::{self, Scanner};
use super::namespace::{Body, Namespace, Records};
use super::walk::{self, Input, Kind, Walked};
use super::{Dataset, Error, Inputs, Needs, as_url, json_lines, live, metadata_files};
use crate::avro::json::suggestion;
use crate::bookkeeper::digest::Verifier;
use crate::bundle::{self, Manifest};
use crate::changelog::ledger_kinds::LedgerKinds;
use crate::changelog::store::Evidence;
use crate::changelog::{self, Assessment, Gap, GapKind, Store, Verdict};
use crate::progress::Progress;
use crate::replay_file::ReplayFile;

struct Bundle<'a> {
    input: &'a Input,
    content: Content,
    manifest: Manifest,
    records: Range<usize>,
}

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
        let paths: Vec<_> =
            inputs.paths.iter().map(|path| path.as_path()).filter(|path| as_url(path).is_none()).collect();
        let walked = walk::walk(&paths)?;
        let files =
            walked.inputs.iter().map(|input| &input.path).chain(&inputs.schema).chain(&inputs.ledger_password_file);
        dataset.identities = files.filter_map(|path| walk::identity(path)).collect();
        (dataset.files.read, dataset.files.skipped) = (walked.inputs.len() as u64, walked.skipped);

        dataset.load_logs(&walked, inputs, needs, progress)?;
        for input in &walked.inputs {
            match input.kind {
                Kind::ReplayFile => dataset.load_replay_file(input)?,
                Kind::JsonLines => {
                    dataset.namespaces.extend(json_lines::read(input, &dataset.schemas, dataset.given_schema)?)
                }
                _ => {}
            }
        }
        for url in inputs.paths.iter().filter_map(|path| as_url(path)) {
            let live_reads = live::read(url, inputs, progress)?;
            dataset.namespaces.extend(
                live_reads
                    .into_iter()
                    .map(|live_read| Namespace::from_live_read(live_read, "the live cluster".to_owned())),
            );
        }
        let is_vouched_for = paths.len() < inputs.paths.len() || !dataset.replay_headers.is_empty();
        dataset.select(inputs, needs.nothing_is_fine, is_vouched_for).map(|()| dataset)
    }

    fn load_logs(
        &mut self,
        walked: &Walked,
        inputs: &Inputs,
        needs: Needs,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let cookies = metadata_files::cookies(&walked.inputs)?;
        let mut bundles = open_bundles(walked, inputs)?;
        let mut claims: Vec<_> =
            cookies.iter().map(|(folder, cookie)| (folder.display().to_string(), cookie.cluster.clone())).collect();
        for Bundle { input, manifest, .. } in &bundles {
            let clusters = manifest.evidence.directories.iter().map(|directory| &directory.cookie.cluster);
            claims.extend(
                clusters
                    .chain(manifest.metadata.cluster_wide.iter().map(|cluster_wide| &cluster_wide.cluster))
                    .map(|cluster| (input.name.clone(), cluster.clone())),
            );
        }
        let cluster = claims.iter().find_map(|(_, cluster)| cluster.as_deref());
        self.metadata = metadata_files::read(
            &walked.inputs,
            cluster,
            needs.topic_list || inputs.drop_missing_topics,
            &mut self.files.skipped,
        )?;
        claims.extend(
            self.metadata
                .cluster_wide
                .iter()
                .map(|cluster_wide| ("ZooKeeper's files".to_owned(), cluster_wide.cluster.clone())),
        );
        metadata_files::require_one_cluster(
            claims.iter().filter_map(|(name, cluster)| Some((name.as_str(), cluster.as_deref()?))),
        )?;

        let mut evidence = Evidence::default();
        for Bundle { input, manifest, .. } in &mut bundles {
            let Manifest { metadata, evidence: own, lacks_dead_ledgers, live_reads, .. } = std::mem::take(manifest);
            self.metadata.merge(metadata);
            evidence.merge(own);
            self.lacks_dead_ledgers |= lacks_dead_ledgers;
            self.namespaces.extend(
                live_reads.into_iter().map(|live_read| Namespace::from_live_read(live_read, input.name.clone())),
            );
        }

        self.has_dead_ledgers = needs.dead_ledgers || inputs.recover_lost;
        if self.has_dead_ledgers && self.lacks_dead_ledgers {
            self.notes
                .push("a bundle was exported without --recover-lost, so lost policies cannot be found in it".into());
        }

        let verifier = self.verifier(inputs)?;
        let scanner = Scanner {
            metadata: &self.metadata,
            named: self.metadata.named_ledgers(|namespace| inputs.selects(namespace)),
            with_dead: self.has_dead_ledgers,
            verifier: &verifier,
            max_rate: inputs.max_read_rate,
            progress,
            started: Instant::now(),
            bytes_scanned: 0.into(),
        };
        let scanned = scanner.scan_all(&walked.inputs)?;
        let gone =
            walked.inputs.iter().zip(&scanned).filter(|(_, scanned)| scanned.is_none()).map(|(input, _)| &input.path);
        let vanished: Vec<_> = walked.vanished.iter().chain(gone).cloned().collect();
        self.notes.extend(
            vanished.iter().map(|path| format!("{} vanished before it could be read, and was skipped", path.display())),
        );
        evidence.directories.extend(entries::directories(cookies, &walked.inputs, &scanned, &vanished)?);

        let bundled =
            bundles.iter().map(|bundle| scanner.scan(bundle.input, &bundle.content, bundle.records.clone()).0);
        let mut sources = Vec::new();
        for scanned in scanned.into_iter().flatten().chain(bundled) {
            self.files.passed_over += u64::from(scanned.passed_over);
            evidence.merge(scanned.evidence);
            sources.extend(scanned.source);
        }
        self.files.bytes_scanned = scanner.bytes_scanned.into_inner();
        let ledgers = self.metadata.cluster_wide.iter().flat_map(|cluster_wide| &cluster_wide.ledgers);
        let undigested = ledgers.filter(|(_, ledger)| ledger.undigested).map(|(id, _)| *id).collect();
        self.store = Store::new(sources, evidence, verifier, undigested);
        self.kinds = LedgerKinds::of(&self.store);
        // Compacted ledgers never have a password, so going on would pass them off as the whole log.
        let lacks_password = |(ledger, namespace): &(&i64, &String)| {
            inputs.selects(namespace) && self.metadata.ledger(**ledger).is_none()
        };
        if let Some((ledger, namespace)) = self.kinds.locked.iter().find(lacks_password) {
            return Err(Error::LedgerPassword { ledger: *ledger, namespace: namespace.clone() });
        }

        let request = changelog::Request { selects: &|namespace| inputs.selects(namespace), as_of: inputs.as_of };
        for mut log in changelog::resolve(&self.store, &self.metadata, &self.kinds, &request) {
            let (name, assessment) = (log.namespace.clone(), std::mem::take(&mut log.assessment));
            self.namespaces.push(Namespace::new(name, "the ledgers".to_owned(), assessment, Body::Log(log)));
        }
        self.notes.extend(self.metadata.cluster_wide.iter().flat_map(|cluster_wide| cluster_wide.notes.clone()));
        Ok(())
    }

    /// Tries the passwords that the ledgers' metadata holds, and the user's.
    fn verifier(&self, inputs: &Inputs) -> Result<Verifier, Error> {
        let file = inputs.ledger_password_file.as_deref().map(|path| Input::named(path)?.strict_text()).transpose()?;
        let given = file.as_deref().and_then(|text| text.split(|byte| matches!(byte, b'\r' | b'\n')).next());
        let stored = self
            .metadata
            .cluster_wide
            .iter()
            .flat_map(|cluster_wide| cluster_wide.ledgers.values())
            .map(|ledger| &ledger.password[..]);
        Ok(Verifier::with_passwords(
            stored
                .chain(given)
                .chain(given.map(<[u8]>::trim_ascii))
                .filter(|password| !password.is_empty())
                .collect::<BTreeSet<_>>(),
        ))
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
                _ => assessment
                    .doubts
                    .push(format!("{} was converted from inputs that were not proven whole", input.name)),
            }
            self.namespaces.push(Namespace::new(name, input.name.clone(), assessment, Body::Records(records)));
        }
        self.replay_headers.push(header);
        Ok(())
    }

    /// `is_vouched_for` says that an input stated outright which namespaces there are, so that none is an answer.
    fn select(&mut self, inputs: &Inputs, nothing_is_fine: bool, is_vouched_for: bool) -> Result<(), Error> {
        let is_absent =
            |wanted: &&String| !nothing_is_fine && self.namespaces.iter().all(|namespace| namespace.name != **wanted);
        if let Some(absent) = inputs.namespaces.iter().find(is_absent) {
            let listed = self
                .metadata
                .cluster_wide
                .iter()
                .flat_map(|cluster_wide| &cluster_wide.listings)
                .filter_map(|listing| listing.name.as_ref());
            let known = listed.map(|name| name.namespace.as_str()).chain(self.kinds.namespaces().map(|(_, name)| name));
            let known = known
                .chain(self.namespaces.iter().map(|namespace| namespace.name.as_str()))
                .filter(|name| name != absent);
            return Err(Error::NoSuchNamespace { namespace: absent.clone(), hint: suggestion(absent, known) });
        }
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
        if self.namespaces.is_empty() && !is_vouched_for && !(nothing_is_fine && self.files.read > 0) {
            return Err(Error::Nothing { read: self.files.read as usize, skipped: self.files.skipped });
        }
        Ok(())
    }
}

fn open_bundles<'a>(walked: &'a Walked, inputs: &Inputs) -> Result<Vec<Bundle<'a>>, Error> {
    let open = |input: &'a Input| {
        let content = input.content()?;
        let (mut manifest, records) = bundle::open(&content).map_err(|problem| input.invalid(problem))?;
        // A bookie that was exported for other namespaces cannot testify that it lacks this one's entries.
        let covers = |namespace: &String| manifest.namespaces.contains(namespace);
        if !manifest.namespaces.is_empty()
            && walked.inputs.len() > 1
            && (inputs.namespaces.is_empty() || !inputs.namespaces.iter().all(covers))
        {
            let flaw =
                format!("was exported for {} alone; select that with --namespace", manifest.namespaces.join(", "));
            manifest.evidence.directories.iter_mut().for_each(|directory| directory.flaw = Some(flaw.clone()));
        }
        Ok(Bundle { input, content, manifest, records })
    };
    walked.inputs.iter().filter(|input| input.kind == Kind::Bundle).map(open).collect()
}
