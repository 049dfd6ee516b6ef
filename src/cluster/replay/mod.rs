//! The steps of a replay, in their order: `preflight`, which makes each namespace's `plan`; `undo`; `writing`.

pub mod plan;
pub mod preflight;
#[cfg(test)]
mod tests;
pub mod undo;
pub mod writing;
