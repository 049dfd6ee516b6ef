//! Builds that are not in the table. A vendor adds fields under a release's own version number.

use std::sync::Arc;

use super::release::{Release, TABLE};
use super::schema::Schema;

/// The schema that brokers of `release` write, given those that were `seen` on them or were made for them.
///
/// A vendor's schema for that release wins over the table's. For a release that is not in the table, any seen schema
/// does. Among several, the one with the most fields is taken, as it can hold the events of the others.
pub fn schema_of(release: Release, seen: &[Arc<Schema>]) -> Option<Arc<Schema>> {
    let built_in = release.row().map(Schema::built_in);
    let candidates = seen.iter().filter(|schema| built_in.is_none() || is_vendors(schema, release));
    candidates.max_by_key(|schema| schema.root.paths().len()).cloned().or(built_in)
}

/// Whether `schema` is not in the table, and has every field of a release on the same line as `release`. What a vendor's
/// earlier line left behind in a log does not.
fn is_vendors(schema: &Schema, release: Release) -> bool {
    let has_fields_of = |row| Schema::built_in(row).root.paths().iter().all(|path| schema.root.at(path).is_some());
    let mut on_line = TABLE.iter().filter(|row| row.releases().any(|other| other.line() == release.line()));
    schema.row().is_none() && on_line.any(has_fields_of)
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
        assert_eq!(chosen("5.0.99", &[]), None);
    }
}
