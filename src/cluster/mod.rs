//! What the jobs on clusters share: reading a cluster's logs, judging them, and writing to them.
//!
//! `replay/`, `moving/`, `repair/`, `relocation/` and `verification` hold the steps of those jobs, and the other files
//! what they have in common.

mod ailment;
pub mod applying;
mod asking;
mod backend;
pub mod desired;
pub mod guards;
pub mod health;
pub mod log;
pub mod moving;
pub mod peers;
mod problem;
pub mod publish;
pub mod relocation;
pub mod repair;
pub mod replay;
pub mod served;
pub mod sets;
pub mod settable;
pub mod sift;
mod suggestions;
mod target;
pub mod updates;
mod upgrade;
pub mod verification;

pub use problem::{Objections, Problem, examples};
pub use target::TargetCluster;
