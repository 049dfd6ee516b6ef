//! Avro datums, read without a value tree.
//!
//! A [`Plan`] is compiled once per pair of schemas, and then checks and rewrites a datum in one pass. A [`Probe`] picks
//! a few fields out of one. [`json`] is the slow road, for people to read.

mod compile;
mod draft;
pub mod json;
mod opening;
mod plan;
mod probe;
mod record;
mod schema;
mod sheet;
mod shortcut;
mod step;
#[cfg(test)]
mod tests;
pub mod wire;

pub use compile::{Action, Rule};
pub use plan::{Change, Plan, Workspace};
pub use probe::Probe;
pub use schema::{Field, SchemaError, Type};

/// Why a datum cannot be read, or cannot be written under another schema.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it does not fit its schema: {0}")]
    Invalid(#[from] wire::Fault),
    #[error("it has no value for {0}, which the target needs")]
    Missing(Box<str>),
    #[error("the target has no symbol {0}")]
    NoSuchSymbol(Box<str>),
}
