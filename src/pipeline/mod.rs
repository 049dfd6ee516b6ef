//! What the jobs on inputs share: load, fold, recover, order, convert and report.
//!
//! Each file imports only from those before it in this order: `report`, `change`, `error`, `load`, `output`,
//! `destination`, `selection`, `recover`, `folded`, `summary`, `arrange`, `history`, `checks`, `bundling`,
//! `layout_report`.

mod arrange;
pub mod bundling;
pub mod change;
pub mod checks;
mod destination;
mod error;
mod folded;
pub mod history;
mod in_doubt;
mod layout_report;
mod load;
mod output;
mod recover;
mod report;
mod selection;
mod summary;

pub use arrange::Arrangement;
pub use change::Change;
pub use destination::{Conversion, Destination, KeptScopes};
pub use error::Error;
pub use folded::{Folded, FoldedNamespace, Validation};
pub use layout_report::{LayoutReport, take_layout};
pub use load::load;
pub use output::create_output;
pub use recover::LostBy;
pub use report::{Confidence, Coverage, NamespaceReport, Recovered, Report};
pub use selection::Selection;
