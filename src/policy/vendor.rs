//! Builds that are not in the table. A vendor adds fields under a release's own version number.

use std::sync::Arc;

use super::release::{Release, TABLE};
use super::schema::Schema;

/// The schema that brokers of `release` write, given those that were `seen` on them or were made for them.
///
/// A vendor's schema for that release wins over the table's. For a release that is later than the table's, so does any
/// other that its last known line could have written. Among several, the one with the most fields is taken, as it can
/// hold the events of the others. `None` for a release before the table's first.
pub fn schema_of(release: Release, seen: &[Arc<Schema>]) -> Option<Arc<Schema>> {
    let known = release.last_known()?;
    let is_candidate =
        |schema: &&Arc<Schema>| (known != release || schema.row().is_none()) && extends_line(schema, known);
    let widest = seen.iter().filter(is_candidate).max_by_key(|schema| schema.root.paths().len());
    widest.cloned().or(known.row().map(Schema::built_in))
}

/// Whether `schema` has every field of a release on the same line as `release`. What an earlier line left behind in a
/// log does not.
fn extends_line(schema: &Schema, release: Release) -> bool {
    let has_fields_of = |row| Schema::built_in(row).root.paths().iter().all(|path| schema.root.at(path).is_some());
    TABLE.iter().filter(|row| row.releases().any(|other| other.line() == release.line())).any(has_fields_of)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn built_in(release: &str) -> Arc<Schema> {
        Schema::built_in(release.parse::<Release>().unwrap().row().unwrap())
    }

    /// That release's schema, with a `resourceGroupName` among the policies.
    pub fn with_extra_field(release: &str) -> Arc<Schema> {
        let field = r#"{"name":"retentionPolicies""#;
        let extra = format!(r#"{{"name":"resourceGroupName","type":["null","string"],"default":null}},{field}"#);
        Schema::parse(&built_in(release).text.replacen(field, &extra, 1)).unwrap().into()
    }

    #[test]
    fn a_vendors_schema_wins_on_its_own_line_only() {
        let chosen = |version, seen: &[Arc<Schema>]| {
            schema_of(Release::from_version(version).unwrap(), seen).map(|schema| schema.text.clone())
        };
        let text = |schema: Arc<Schema>| Some(schema.text.clone());
        let seen = [built_in("2.7"), with_extra_field("2.10"), with_extra_field("3.0.1"), built_in("3.0.10")];
        assert_eq!(chosen("3.0.10", &seen), text(with_extra_field("3.0.1")));
        assert_eq!(chosen("4.2.4", &seen), text(built_in("4.2.4")));
        assert_eq!(chosen("5.0.99", &[built_in("2.7"), built_in("5.0")]), text(built_in("5.0")));
        assert_eq!(chosen("3.0.99", &[built_in("2.7"), built_in("3.3")]), text(built_in("3.3")));
        assert_eq!(chosen("3.0.99", &[built_in("2.7")]), text(built_in("3.0")));
        assert_eq!(chosen("6.0.0", &[with_extra_field("5.0")]), text(with_extra_field("5.0")));
        assert_eq!(chosen("2.5.2", &seen), None);
    }
}
