//! The steps of `repair`.
//!
//! A new cure takes a kind in `ailment`, a test for it in `health` (if the log alone shows it) or in `diagnosis` or
//! `stalls` (if it takes the inputs or the admin API), and its steps in `plan`, which `cure` carries out.

mod backups;
pub mod cure;
pub mod diagnosis;
pub mod journal;
mod latest;
pub mod plan;
pub mod refusals;
pub mod saved;
pub mod settings;
mod sources;
mod stalls;
