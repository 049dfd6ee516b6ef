//! The transcoder: rewrites datums from one schema to another, without building a tree of values.
//!
//! Its whole interface is this:
//!
//! 1. [`Plan::compile`] takes two schemas and a list of [`Rule`]s.
//! 2. [`Plan::workspace`] gives a thread its buffers.
//! 3. [`Plan::run`] checks one datum and rewrites it, and the [`Workspace`] counts each [`Edit`] that it made.
//!
//! Most fields of a policy are null, so a record is not written field by field. The plan holds a *template*, which is
//! the target record with every field at its default, and splices in the few values that the source sets. *Fast paths*
//! read the common values, and leave every other value to the *general path*, which alone reports errors.

mod builder;
mod compile;
mod fast_path;
mod plan;
mod prefix;
mod record;
mod rule;
mod scratch;
mod template;
#[cfg(test)]
mod tests;
mod value;

pub use plan::{Edit, Plan, Workspace};
pub use rule::{Rule, RuleAction};
