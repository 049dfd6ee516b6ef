//! The findings of `check`. `docs/check.md` describes each.
//!
//! A finding about the log as brokers would read it goes into `in_place`, one about the live policies into `stored`,
//! one about what the source has lost into `ledgers`, and one about rewriting them into `conversion`. The rule behind it belongs in `policy`.
//! Each case is added as a `Cause` with an example, and cases with equal causes become one [`Finding`].

mod conversion;
mod finding;
mod in_place;
mod ledgers;
mod stored;

use std::collections::HashMap;
use std::sync::Mutex;

use rayon::prelude::*;

use self::finding::{Cause, Causes};
pub use self::finding::{Finding, Severity};
use super::destination::Conversion;
use super::error::Error;
use super::folded::Folded;
use crate::policy::broker_reading::{BrokerDecoder, SchemaRefusal};
use crate::progress::Progress;

/// The remedy for whatever is wrong with a log only as long as it is not rewritten.
const REWRITE: &str = "move with `convert` and `replay`, or after an upgrade in place run `ledgerlift repair`";

struct Checker<'a> {
    folded: &'a Folded<'a>,
    conversion: &'a Conversion,
    /// The target cluster's name, as given.
    cluster: Option<&'a str>,
    /// These two are shared by the namespaces, as making either costs far more than checking a small one.
    decoders: Mutex<Vec<BrokerDecoder<'a>>>,
    schema_refusals: Mutex<HashMap<in_place::StoredSchemas, Option<SchemaRefusal>>>,
}

/// `cluster` is the target cluster's name, if the user gave one.
pub fn run<'a>(
    folded: &'a Folded<'a>,
    conversion: &'a Conversion,
    cluster: Option<&'a str>,
    progress: &dyn Progress,
) -> Result<Vec<Finding>, Error> {
    let checker =
        Checker { folded, conversion, cluster, decoders: Mutex::default(), schema_refusals: Mutex::default() };
    let check_namespace = |namespace| {
        Ok::<_, Error>(checker.in_place(namespace).merge(checker.ledgers(namespace)).merge(checker.stored(namespace)?))
    };
    let causes =
        folded.namespaces.par_iter().map(check_namespace).try_reduce(Causes::default, |a, b| Ok(a.merge(b)))?;
    Ok(causes.merge(checker.unconvertible(progress)?).into_findings())
}
