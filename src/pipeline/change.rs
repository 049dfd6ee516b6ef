//! What a conversion did to the policies, as users see it.

use serde::Serialize;
use serde_json::Value;

use crate::avro;
use crate::policy::convert::Tally;
use crate::policy::{field_path, secrets};

/// Something that a conversion did, and how often.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a field is a dotted path within the policies, and the rest is in each variant's line")]
pub enum Change {
    /// `field` took the value of its sibling `from`.
    Rename { field: String, from: String, count: u64 },
    /// `field` got `value`, since the source had none.
    Fill { field: String, value: Value, count: u64 },
    /// The target cannot hold `field`. `topics` has the first ten that set it.
    Loss { field: String, topics: Vec<String>, count: u64 },
}

/// Names each field from the policies down, and masks the secrets among the filled values.
pub fn list(Tally { counts, mut lost_topics }: Tally) -> Vec<Change> {
    let change = |(change, count)| match change {
        avro::Edit::Rename { path, from } => Change::Rename { field: field_path(&path).to_owned(), from, count },
        avro::Edit::Fill { path, value } => {
            let field = field_path(&path).to_owned();
            Change::Fill {
                value: secrets::masked(&field, serde_json::from_str(&value).unwrap_or_default()),
                field,
                count,
            }
        }
        avro::Edit::Loss { path } => {
            let field = field_path(&path).to_owned();
            Change::Loss { topics: lost_topics.remove(&field).into_iter().flatten().collect(), field, count }
        }
    };
    counts.into_iter().map(change).collect()
}
