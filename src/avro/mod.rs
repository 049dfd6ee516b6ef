//! Avro datums, read without a value tree.
//!
//! A [`Plan`] rewrites datums from one schema to another. A [`Projection`] picks a few fields out of a datum. [`json`]
//! decodes all of one, slowly, for people to read.

pub mod json;
mod projection;
mod rewrite;
mod schema;
pub mod wire;

pub use projection::Projection;
pub use rewrite::{Edit, Plan, Rule, RuleAction, Workspace};
pub use schema::{RecordField, SchemaError, Type};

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
