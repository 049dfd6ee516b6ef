//! The steps of `relocate`, which takes namespaces' policies from their logs to the metadata store (PIP-469), or back.
//!
//! Brokers go by a log for as long as it exists, and create it again as soon as it is deleted. So the way to the
//! metadata store leads through a time with system topics off, in which they ignore every log.

pub mod carrying;
pub mod planning;
