//! Saves the tenants and namespaces that `--overwrite` changes, as a bundle that a move can put back.

use std::path::{Path, PathBuf};

use super::comparison::{Conflict, Part};
use crate::Error;
use crate::bundle::{self, Manifest};
use crate::changelog::Store;
use crate::cluster::replay::undo;
use crate::layout::{Layout, LocalTopic, NamespaceLayout, left, tenant_of};
use crate::output::Output;
use crate::pulsar::names::Topic;

/// What `present` has of the things in `conflicts` that can be overwritten. `None` if there is no such thing.
pub fn overwritten(present: &Layout, conflicts: &[Conflict], cluster: &str) -> Option<Layout> {
    let mut saved =
        Layout { cluster: Some(cluster.into()), as_of: jiff::Timestamp::now().as_millisecond(), ..Layout::default() };
    for Conflict { kind, name, .. } in conflicts.iter().filter(|conflict| conflict.can_overwrite) {
        let topic = Topic::parse(name).filter(|_| *kind == Part::Topics);
        let owner = topic.map_or(name.as_str(), |topic| topic.namespace);
        if let Some((tenant, found)) = present.tenants.get_key_value(tenant_of(owner)) {
            saved.tenants.insert(tenant.clone(), found.clone());
        }
        let Some(found) = present.namespaces.get(owner) else { continue };
        let blank = || NamespaceLayout { policies: found.policies.clone(), ..NamespaceLayout::default() };
        let namespace = saved.namespaces.entry(owner.to_owned()).or_insert_with(blank);
        // No partition can be taken away again, so the count is saved as a record, and not as a topic to put back.
        if let Some(topic) = topic {
            let local = LocalTopic { name: topic.local.into(), is_persistent: topic.domain == "persistent" };
            let partitions = found.topics.get(&local).map_or(0, |topic| topic.partitions);
            namespace.left.add(left::EARLIER_PARTITIONS, format!("{name} had {partitions}"));
        }
    }
    (!saved.tenants.is_empty()).then_some(saved)
}

/// A name beside the undo file that no file has.
pub fn free_path(undo_file: &Path) -> PathBuf {
    let usual = undo_file.with_extension("layout.bundle");
    if usual.symlink_metadata().is_ok() { undo::next_number(&usual) } else { usual }
}

pub fn write(layout: Layout, path: &Path) -> Result<(), Error> {
    let manifest = Manifest { layout: Some(layout), ..Manifest::default() };
    let write = || {
        let mut output = Output::create(path, false)?;
        bundle::write(&mut output.file, manifest, &Store::default(), &[])?;
        output.commit()
    };
    write().map_err(|source| Error::Write { path: path.to_owned(), source })
}
