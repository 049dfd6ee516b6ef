//! The last word on each topic: events folded to a state, and two states compared.

mod compare;
mod fold;
mod shard;
mod table;

pub use compare::{Comparison, Relation, compare, pairs};
pub use fold::{Fold, State};
pub use shard::{Counts, Keyed, Shard};
