//! The jobs that work on a cluster.

use std::fmt::Debug;
use std::num::NonZeroU32;
use std::path::PathBuf;

use ledgerlift::ops::{Problem, repair, replay, verify};
use ledgerlift::{Access, Error, FieldDifference, Inputs, Progress};
use serde::Serialize;

use crate::Plain;

implements!(repair::Ailment: Debug, Clone, PartialEq, Eq, Serialize, Plain);
fields!(repair::Ailment { id: repair::AilmentKind, detail: String });

implements!(repair::AilmentKind: Debug, Clone, Copy, PartialEq, Eq, Serialize, Plain);
variants!(repair::AilmentKind { SchemaRefused, Undecodable, FatalNulls, ShortRead, Lost, NotServed });

implements!(repair::Options: Debug, Clone, Default, Plain);
fields!(repair::Options {
    url: String, inputs: Inputs, execute: bool, state_file: Option<PathBuf>, rate: Option<NonZeroU32>,
    allow_unproven: bool, allow_loss: bool,
});
constructor!(repair::Options, new(url: impl Into<String>));

implements!(repair::Outcome: Debug, Clone, Default, Serialize, Plain);
fields!(repair::Outcome {
    release: String, executed: bool, problems: Vec<Problem>, warnings: Vec<String>, state_file: Option<String>,
    namespaces: Vec<repair::Namespace>,
});

implements!(repair::Namespace: Debug, Clone, Serialize, Plain);
fields!(repair::Namespace {
    namespace: String, topics: u64, broken: bool, ailments: Vec<repair::Ailment>, repaired: bool,
    remaining: Vec<repair::Ailment>,
});

const _: fn(&repair::Options, &dyn Progress) -> Result<repair::Outcome, Error> = repair::run;

implements!(replay::Options: Debug, Clone, Default, Plain);
fields!(replay::Options {
    file: PathBuf, url: String, access: Access, namespaces: Vec<String>, topics: Vec<String>, execute: bool,
    undo_file: Option<PathBuf>, rate: Option<NonZeroU32>, cluster_name: Option<String>, allow_unproven: bool,
    allow_incomplete: bool,
});
constructor!(replay::Options, new(file: impl Into<PathBuf>, url: impl Into<String>));

implements!(replay::Outcome: Debug, Clone, Default, Serialize, Plain);
fields!(replay::Outcome {
    release: String, executed: bool, problems: Vec<Problem>, warnings: Vec<String>, namespaces: Vec<replay::Namespace>,
    estimated_seconds: u64, undo_file: PathBuf, undo_file_kept: bool, verification: Option<verify::Outcome>,
});

implements!(replay::Namespace: Debug, Clone, Default, Serialize, Plain);
fields!(replay::Namespace {
    namespace: String,
    create: u64,
    overwrite: u64,
    unchanged: u64,
    only_on_target: u64,
    published: u64,
});

const _: fn(&replay::Options, &dyn Progress) -> Result<replay::Outcome, Error> = replay::run;

implements!(verify::Options: Debug, Clone, Default, Plain);
fields!(verify::Options {
    file: PathBuf, url: String, access: Access, namespaces: Vec<String>, topics: Vec<String>, all: bool,
    show_secrets: bool,
});
constructor!(verify::Options, new(file: impl Into<PathBuf>, url: impl Into<String>));

implements!(verify::Outcome: Debug, Clone, Serialize, Plain);
fields!(verify::Outcome { matches: bool, namespaces: Vec<verify::Namespace> });

implements!(verify::Namespace: Debug, Clone, Default, Serialize, Plain);
fields!(verify::Namespace {
    namespace: String, same: u64, differs: u64, missing: u64, extra: u64, unreadable: u64, not_created: u64, asked: u64,
    problems: Vec<String>, findings: Vec<verify::Finding>,
});

implements!(verify::Finding: Debug, Clone, Serialize, Plain);
fields!(verify::Finding { topic: String, global: bool, status: verify::Status, fields: Vec<FieldDifference> });

implements!(verify::Status: Debug, Clone, Copy, PartialEq, Eq, Serialize, Plain);
variants!(verify::Status { Differs, NotServed, Missing, Extra });

const _: fn(&verify::Options, &dyn Progress) -> Result<verify::Outcome, Error> = verify::run;
