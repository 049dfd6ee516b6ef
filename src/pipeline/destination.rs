//! The release that policies are converted for, with the fills and mappings that the user asked for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::change::{self, Change};
use super::error::Error;
use super::load::require_namespace;
use crate::avro::Rule;
use crate::policy::convert::{Converter, Tally, Target};
use crate::policy::mapping::Mapping;
use crate::policy::release::{Release, TABLE};
use crate::policy::rules;
use crate::policy::schema::{Schema, Schemas};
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
        self.namespace_map
            .iter()
            .flat_map(|(old, new)| [old, new])
            .try_for_each(|name| require_namespace("--map-namespace", name))?;
        Ok(Mapping {
            namespaces: unique("--map-namespace", &self.namespace_map)?,
            clusters: unique("--map-cluster", &self.cluster_map)?,
        })
    }
}

impl Conversion {
    pub fn converter<'a>(&'a self, schemas: &'a Schemas, mode: Mode) -> Converter<'a> {
        let rules = self.fills.iter().cloned().chain([Converter::action_rule(mode == Mode::State)]);
        Converter::new(schemas, &self.target, &self.mapping, rules.collect())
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
