//! The steps of `repair`.
//!
//! A new cure takes a kind in `health::AilmentKind`, a test for it in `health` (if the log alone shows it) or in
//! `diagnosis` (if it takes the inputs or the admin API), and its steps in `cure`.

pub mod cure;
pub mod diagnosis;
pub mod settings;
