//! The release that policies are converted for, with the fills and mappings that the user asked for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::change::{self, Change};
use super::error::Error;
use super::folded::Folded;
use super::load::require_namespace;
use super::report::Report;
use crate::avro::Rule;
use crate::policy::convert::{Converter, Tally, Target};
use crate::policy::event::Event;
use crate::policy::mapping::Mapping;
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::release::{Release, TABLE};
use crate::policy::schema::{Schema, Schemas};
use crate::policy::{rules, scopes};
use crate::pulsar::names;
use crate::replay_file::Mode;
use crate::source;

/// The release to write for, and what to change on the way.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Destination {
    /// By default [`Release::DEFAULT`], or with `schema` the newest release whose fields that has.
    pub release: Option<Release>,
    /// A file with the schema of a vendor's or a future build, to use in place of the release's own.
    pub schema: Option<PathBuf>,
    /// Fields, each with the value that it gets where the source has none.
    pub defaults: Vec<(String, String)>,
    /// Old namespaces, each with its new name.
    pub namespace_map: Vec<(String, String)>,
    /// Old cluster names, each with its new one.
    pub cluster_map: Vec<(String, String)>,
    /// Go on where the target cannot hold a value.
    pub allow_loss: bool,
}

/// A [`Destination`] whose schema, fills and mappings have been read and checked.
pub struct Conversion {
    pub target: Target,
    pub mapping: Mapping,
    fills: Vec<Rule>,
    allow_loss: bool,
    pub kept_scopes: KeptScopes,
}

/// Which of a topic's two policy sets are kept, on a target that gives both one message key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeptScopes {
    /// The other is a loss.
    One,
    /// The source had them under one key too, so the target is no worse off.
    Both,
    /// The source's release is not known, and is taken to be the target's for events that have its schema.
    BothIfSameSchema,
}

fn unique(flag: &str, pairs: &[(String, String)]) -> Result<BTreeMap<String, String>, Error> {
    let mut map = BTreeMap::new();
    match pairs.iter().find(|(old, new)| map.insert(old.clone(), new.clone()).is_some_and(|other| other != *new)) {
        Some((old, _)) => Err(Error::Usage(format!("{flag} gives {old} two new names"))),
        None => Ok(map),
    }
}

fn require_entity_name(flag: &str, name: &str) -> Result<(), Error> {
    let problem = "Pulsar allows only ASCII letters, digits and _ - = : . in a name. Write the mapping as OLD=NEW";
    if names::is_entity_name(name) { Ok(()) } else { Err(Error::Usage(format!("{flag} '{name}': {problem}"))) }
}

/// The newest release all of whose fields `schema` has.
fn nearest_release(schema: &Schema) -> Option<Release> {
    let is_within =
        |row: &&'static _| Schema::built_in(row).root.paths().iter().all(|path| schema.root.at(path).is_some());
    schema.row().or_else(|| TABLE.iter().rev().find(is_within))?.releases().max()
}

impl Destination {
    pub(crate) fn conversion(&self) -> Result<Conversion, Error> {
        let target = match &self.schema {
            Some(path) => {
                let schema = source::read_schema(path)?;
                let release = self.release.or_else(|| nearest_release(&schema));
                release.map(|release| Target { release, schema: schema.into() })
            }
            None => Target::built_in(self.release.unwrap_or(Release::DEFAULT)),
        };
        let target = target.ok_or_else(|| {
            Error::Usage("this schema is like no known release's. Name the one that it is based on with --to".into())
        })?;
        self.conversion_to(target)
    }

    /// For a `target` that stands in place of `release` and `schema`.
    pub(crate) fn conversion_to(&self, target: Target) -> Result<Conversion, Error> {
        let fill = |(field, value): &(String, String)| {
            rules::user_fill(&target.schema, field, value)
                .map_err(|problem| Error::Usage(format!("--default {field}: {problem}")))
        };
        let fills = self.defaults.iter().map(fill).collect::<Result<_, _>>()?;
        Ok(Conversion {
            target,
            mapping: self.mapping()?,
            fills,
            allow_loss: self.allow_loss,
            kept_scopes: KeptScopes::One,
        })
    }

    /// Said of a patch that is later than the table's.
    pub(crate) fn note(&self) -> Option<String> {
        let asked = self.release.filter(|_| self.schema.is_none())?;
        let known = asked.last_known().filter(|known| *known != asked)?;
        Some(format!(
            "this ledgerlift does not know Pulsar {asked}, and takes it for {known}, the last of its line. If its brokers \
             store another schema, pass that with --to-schema; `replay` asks them itself"
        ))
    }

    pub(crate) fn mapping(&self) -> Result<Mapping, Error> {
        let all = |pairs: &'_ [(String, String)]| {
            Vec::from_iter(pairs.iter().flat_map(|(old, new)| [old.clone(), new.clone()]))
        };
        for name in all(&self.namespace_map) {
            require_namespace("--map-namespace", &name)?;
            name.split('/').try_for_each(|part| require_entity_name("--map-namespace", part))?;
        }
        all(&self.cluster_map).iter().try_for_each(|name| require_entity_name("--map-cluster", name))?;
        Ok(Mapping {
            namespaces: unique("--map-namespace", &self.namespace_map)?.into(),
            clusters: unique("--map-cluster", &self.cluster_map)?.into(),
        })
    }
}

impl Conversion {
    pub fn converter<'a>(&'a self, schemas: &'a Schemas, mode: Mode) -> Converter<'a> {
        let rules = self.fills.iter().cloned().chain([Converter::action_rule(mode == Mode::State)]);
        Converter::new(schemas, &self.target, &self.mapping, rules.collect())
    }

    /// Adds those of one topic's policy sets to `kept` that the target can hold. Gives the loss, if that leaves out a
    /// set with any policy in it.
    pub fn keep_scopes<'e>(
        &self,
        folded: &Folded<'_>,
        sets: &[Event<'e>],
        kept: &mut Vec<Event<'e>>,
    ) -> Result<Option<&'static str>, Error> {
        let is_empty = |event| folded.policies(event).map(|policies| CanonicalPolicies::of(policies).is_empty());
        let has_target_schema = |event: &Event<'_>| {
            event.schema.is_some_and(|id| folded.dataset.schemas[id].root == self.target.schema.root)
        };
        let keeps_both = match self.kept_scopes {
            _ if self.target.keeps_scopes_apart() => true,
            KeptScopes::One => false,
            KeptScopes::Both => self.target.has_global_policies(),
            KeptScopes::BothIfSameSchema => sets.iter().all(has_target_schema),
        };
        if keeps_both {
            kept.extend(sets);
            return Ok(None);
        }
        let (local, global) = (sets.iter().find(|event| !event.global), sets.iter().find(|event| event.global));
        let local_is_set = local.zip(global).map_or(Ok(false), |(local, _)| is_empty(local).map(|empty| !empty))?;
        let Some((global, loss)) = global.zip(scopes::global_set_loss(&self.target, local_is_set)) else {
            kept.extend(global.or(local));
            return Ok(None);
        };
        kept.extend(local);
        Ok((!is_empty(global).unwrap_or(false)).then_some(loss))
    }

    /// The report of what was read, with a warning for each mapping that converting has had no use for.
    pub fn report(&self, folded: &Folded<'_>) -> Report {
        let mut report = Report::of(folded);
        report.warnings.extend(self.mapping.warnings());
        report
    }

    /// The changes, unless there is a loss among them that was not allowed.
    pub fn accept(&self, tally: Tally) -> Result<Vec<Change>, Error> {
        let mut changes = change::list(tally);
        if self.allow_loss || !changes.iter().any(|change| matches!(change, Change::Loss { .. })) {
            return Ok(changes);
        }
        changes.retain(|change| matches!(change, Change::Loss { .. }));
        Err(Error::Loss(changes))
    }
}
