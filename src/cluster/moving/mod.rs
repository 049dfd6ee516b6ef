//! The steps that a move adds to a replay, in their order: `preparation`, `plan`, `preflight`, `saving` and `building`.
//!
//! `stages` says which policies a namespace has while it is being built, and `leftovers` what stays behind.

pub mod building;
pub mod comparison;
mod inactivity;
pub mod leftovers;
pub mod plan;
mod policy_changes;
pub mod preflight;
pub mod preparation;
pub mod saving;
pub mod source_checks;
pub mod stages;
#[cfg(test)]
mod tests;
pub mod topic_traits;
