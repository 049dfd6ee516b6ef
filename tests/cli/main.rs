//! The binary and the library on files, with no cluster.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod convert;
mod damage;
mod encodings;
mod fuzzed;
mod layout;
mod machine;
mod proof;
mod released_files;
mod released_interface;
mod releases;
mod routes;
mod seeing;
mod stores;
