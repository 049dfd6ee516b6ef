//! The steps of `replay`, in their order: `preflight`, `plan`, `undo`.

pub mod plan;
pub mod preflight;
pub mod undo;
