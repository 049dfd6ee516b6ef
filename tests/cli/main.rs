//! The binary and the library on files, with no cluster.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod check;
mod convert;
mod damage;
mod encodings;
mod fuzzed;
mod growth;
mod layout;
mod machine;
mod proof;
mod recognition;
mod released_files;
mod released_interface;
mod releases;
mod routes;
mod seeing;
mod slips;
mod stores;
