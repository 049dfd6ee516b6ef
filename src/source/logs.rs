//! Loads the logs on bookies, in their files, in dumps and in bundles. Metadata comes first, since it says which of the
//! bookies' terabytes can be passed over.

use std::collections::BTreeSet;
use std::ops::Range;

use super::content::Content;
use super::entries::Scanner;
use super::input::{Input, InputKind};
use super::metadata_files::MetadataFiles;
use super::namespace::{Body, LoadedNamespace};
use super::walk::Walked;
use super::wire::WireRead;
use super::{Dataset, Error, Inputs, Needs, directories};
use crate::bookkeeper::digest::Verifier;
use crate::bundle::{self, Manifest};
use crate::changelog::ledger_kinds::LedgerKinds;
use crate::changelog::store::FileRuns;
use crate::changelog::{self, Evidence, Store};
use crate::layout::Layout;
use crate::metadata::NamespaceScope;
use crate::progress::Progress;

struct Bundle<'a> {
    input: &'a Input,
    content: Content,
    manifest: Manifest,
    records: Range<usize>,
}

impl<'a> Bundle<'a> {
    fn open(input: &'a Input) -> Result<Self, Error> {
        let content = input.content()?;
        let (manifest, records) = bundle::open(&content).map_err(|problem| input.invalid(problem))?;
        Ok(Bundle { input, content, manifest, records })
    }
}

/// The first line of `--ledger-password-file`, with and without the spaces around it.
pub(super) fn given_passwords(inputs: &Inputs) -> Result<Vec<Vec<u8>>, Error> {
    let file = inputs.ledger_password_file.as_deref().map(|path| Input::named(path)?.strict_text()).transpose()?;
    let line = file.as_deref().and_then(|text| text.split(|byte| matches!(byte, b'\r' | b'\n')).next());
    Ok(line.into_iter().flat_map(|line| [line.to_vec(), line.trim_ascii().to_vec()]).collect())
}

impl Dataset {
    pub(super) fn load_logs(
        &mut self,
        walked: &Walked,
        inputs: &Inputs,
        needs: Needs,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let bundles = walked.inputs.iter().filter(|input| input.kind == InputKind::Bundle);
        let mut bundles = bundles.map(Bundle::open).collect::<Result<Vec<_>, _>>()?;
        self.bundles = bundles.len() as u64;
        let with_topics = needs.topic_list || inputs.drop_missing_topics;
        let wire = WireRead::of(inputs, with_topics, progress)?;
        let has_more = bundles.len() < walked.inputs.len() || wire.is_some();
        let mut wire = wire.unwrap_or_default();
        self.offered = bundles
            .iter()
            .map(|bundle| bundle.manifest.offered.clone())
            .chain(has_more.then(NamespaceScope::default))
            .collect();

        self.load_metadata(walked, &mut bundles, &mut wire, with_topics)?;
        if needs.layout {
            self.load_layout(&walked.inputs, &inputs.scope())?;
            super::wire::layout::read(inputs, progress)?.into_iter().for_each(|layout| self.add_layout(layout));
        }
        let mut evidence = Evidence::default();
        for Bundle { input, manifest, .. } in &mut bundles {
            evidence.merge(std::mem::take(&mut manifest.evidence));
            self.lacks_dead_ledgers |= manifest.lacks_dead_ledgers;
            self.covers_cluster |= manifest.is_whole_live_cluster && inputs.as_of.is_none();
            self.provenance.append(&mut manifest.provenance);
            let live_reads = manifest.live_reads.drain(..);
            self.namespaces.extend(live_reads.map(|read| LoadedNamespace::from_live_read(read, input.name.clone())));
            for read in manifest.api_reads.drain(..) {
                self.namespaces.push(self.of_api_read(read, &self.schema_of_stored_policies(), &input.name));
            }
        }

        self.looks_for_lost_policies = needs.dead_ledgers || inputs.recover_lost;
        if self.looks_for_lost_policies && self.lacks_dead_ledgers {
            self.warnings
                .push("a bundle was exported without --recover-lost, so lost policies cannot be found in it".into());
        }
        // A salvage falls back on older ledgers, and the past can lie in deleted ones.
        let with_dead = self.looks_for_lost_policies || inputs.salvage || inputs.as_of.is_some() || inputs.all_ledgers;
        self.lacks_dead_ledgers |= !with_dead && self.metadata.cluster_wide_ledgers().is_some();
        self.lacks_dead_ledgers |= inputs.reads_only_running_bookies();
        evidence.merge(std::mem::take(&mut wire.evidence));
        let gathered = (std::mem::take(&mut wire.files), evidence);
        self.scan_entries(walked, &bundles, gathered, (inputs, with_dead), progress)?;
        self.finish_layout();
        self.resolve_logs(inputs)?;
        self.load_policy_nodes(inputs);
        self.add_findings(wire, inputs);
        Ok(())
    }

    /// Adds what reading from running bookies showed, beside the metadata and the entries.
    fn add_findings(&mut self, mut wire: WireRead, inputs: &Inputs) {
        for namespace in &mut self.namespaces {
            namespace.assessment.extend(wire.remarks.remove(&namespace.name).unwrap_or_default());
        }
        let unread =
            wire.unread.into_iter().map(|read| LoadedNamespace::from_live_read(read, "the live cluster".to_owned()));
        self.namespaces.extend(unread);
        // A live cluster cannot list the namespaces that were deleted after the time in `--as-of`.
        self.covers_cluster |= wire.lists_every_namespace && inputs.as_of.is_none();
        self.mentioned_namespaces.extend(wire.namespaces);
        self.provenance.extend(wire.provenance);
        self.notes.extend(wire.notes);
        if self.looks_for_lost_policies && inputs.reads_only_running_bookies() {
            let note = "policies that survive only in dead ledgers were not looked for. That needs the bookies' files";
            self.notes.push(note.to_owned());
        }
    }

    fn load_metadata(
        &mut self,
        walked: &Walked,
        bundles: &mut [Bundle<'_>],
        wire: &mut WireRead,
        with_topics: bool,
    ) -> Result<(), Error> {
        let cookies = directories::cookies(&walked.inputs)?;
        let in_files = cookies.into_iter().map(|(folder, cookie)| (folder.display().to_string(), cookie.cluster));
        let in_bundles = bundles.iter().flat_map(|Bundle { input, manifest, .. }| {
            manifest.evidence.directories.iter().map(|directory| (input.name.clone(), directory.cookie.cluster.clone()))
        });
        let bookies: Vec<_> = in_files.chain(in_bundles).filter_map(|(name, cluster)| Some((name, cluster?))).collect();

        let cluster = bookies.first().map(|(_, cluster)| cluster.as_str());
        let mut files = MetadataFiles::read(&walked.inputs, cluster, with_topics)?;
        self.files.read -= files.skipped;
        self.files.skipped += files.skipped;
        for Bundle { input, manifest, .. } in bundles {
            files.sources.extend(manifest.metadata.sources.drain(..).map(|source| (input.name.clone(), source)));
            files.documents.merge(std::mem::take(&mut manifest.metadata));
        }
        files.sources.append(&mut wire.sources);
        files.documents.merge(std::mem::take(&mut wire.documents));
        (self.metadata, self.notes) = files.into_one_cluster(&bookies)?;
        Ok(())
    }

    /// Fills the store. `files` and `evidence` start with what the bundles and running bookies gave.
    fn scan_entries(
        &mut self,
        walked: &Walked,
        bundles: &[Bundle<'_>],
        (mut files, mut evidence): (Vec<FileRuns>, Evidence),
        (inputs, with_dead): (&Inputs, bool),
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let verifier = self.verifier(inputs)?;
        let mut scanner = Scanner::new(&self.metadata, inputs, with_dead, &verifier, progress);
        scanner.also_keep(self.layout.iter().flat_map(Layout::wanted_entries).map(|entry| entry.ledger));
        let scanned = scanner.scan_all(&walked.inputs)?;
        let gone = walked.inputs.iter().zip(&scanned).filter(|(_, scanned)| scanned.is_none());
        let vanished: Vec<_> = walked.vanished.iter().chain(gone.map(|(input, _)| &input.path)).cloned().collect();
        for path in &vanished {
            match path.is_symlink() {
                true => self.warnings.push(format!("{} is a link that leads nowhere, and was skipped", path.display())),
                false => {
                    self.notes.push(format!("{} vanished before it could be read, and was skipped", path.display()))
                }
            }
        }
        let cookies = directories::cookies(&walked.inputs)?;
        evidence.directories.extend(directories::take_stock(cookies, &walked.inputs, &scanned, &vanished)?);

        let bundled =
            bundles.iter().map(|bundle| scanner.scan(bundle.input, &bundle.content, bundle.records.clone()).0);
        for scanned in scanned.into_iter().flatten().chain(bundled) {
            self.files.passed_over += u64::from(scanned.passed_over);
            evidence.merge(scanned.evidence);
            files.extend(scanned.source);
        }
        self.files.bytes_scanned = scanner.bytes_scanned.into_inner();
        let undigested = self.metadata.ledgers().filter(|(_, ledger)| ledger.undigested).map(|(id, _)| id).collect();
        self.store = Store::new(files, evidence, verifier, undigested);
        self.kinds = LedgerKinds::of(&self.store);
        Ok(())
    }

    /// Tries the passwords that the ledgers' metadata holds, and the user's.
    fn verifier(&self, inputs: &Inputs) -> Result<Verifier, Error> {
        let given = given_passwords(inputs)?;
        let stored = self.metadata.ledgers().map(|(_, ledger)| &ledger.password[..]);
        let all = stored.chain(given.iter().map(Vec::as_slice));
        Ok(Verifier::with_passwords(all.filter(|password| !password.is_empty()).collect::<BTreeSet<_>>()))
    }

    /// Whether the namespace is selected, and is not merely left over in a bundle that was made for others.
    pub fn selects(&self, inputs: &Inputs, namespace: &str) -> bool {
        inputs.selects(namespace) && self.offered.iter().any(|scope| scope.contains(namespace))
    }

    fn resolve_logs(&mut self, inputs: &Inputs) -> Result<(), Error> {
        // Only data ledgers have a password. Going on without them would pass the compacted ledger off as the whole log.
        let lacks_password = |(ledger, namespace): &(&i64, &String)| {
            inputs.selects(namespace) && self.metadata.ledger(**ledger).is_none()
        };
        if let Some((ledger, namespace)) = self.kinds.locked.iter().find(lacks_password) {
            return Err(Error::LedgerPassword { ledger: *ledger, namespace: namespace.clone() });
        }

        let selects = |namespace: &str| self.selects(inputs, namespace);
        let request = changelog::LogRequest { selects: &selects, as_of: inputs.as_of, recovers: inputs.recover_lost };
        let resolved = changelog::resolve(&self.store, &self.metadata, &self.kinds, &request);
        for mut log in resolved.logs {
            let (name, assessment) = (log.namespace.clone(), std::mem::take(&mut log.assessment));
            self.namespaces.push(LoadedNamespace::new(
                name,
                "the ledgers".to_owned(),
                assessment,
                Body::Log(log.into()),
            ));
        }
        self.covers_cluster |= resolved.covers_cluster;
        self.ledger_accounts = resolved.accounts;
        self.mentioned_namespaces.extend(resolved.namespaces);
        self.notes.extend(resolved.notes);
        Ok(())
    }
}
