//! The jobs, one to a module.

pub mod cat;
pub mod check;
pub mod convert;
pub mod diff;
pub mod explain;
pub mod export;
pub mod inspect;
pub mod move_cluster;
pub mod releases;
pub mod relocate;
pub mod repair;
pub mod replay;
pub mod verify;

pub use crate::cluster::Problem;
pub use crate::metadata::Provenance;
pub use crate::pipeline::{
    Change, Confidence, Coverage, Destination, LayoutReport, NamespaceReport, Recovered, Report,
};
pub use crate::policy::scopes::Scope;
pub use crate::source::Backend;
