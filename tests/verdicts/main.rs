//! `complete` is a proof: made-up clusters whose true policies are known at every moment, and the real captures.

#[path = "../support/mod.rs"]
mod support;

mod bookie;
mod captures;
mod cluster;
mod copies;
mod ensemble;
mod history;
mod reading;
mod scenarios;
mod simulation;
mod trial;
mod wire;
