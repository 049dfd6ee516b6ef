//! Two inputs, compared by meaning across releases.

use std::io;

use serde::Serialize;

use crate::metadata::scope;
use crate::pipeline::{self, Error, Folded, Report, Validation};
use crate::policy::event::Event;
use crate::source::{self, Needs};
use crate::state::{self, Comparison, Relation};
use crate::{FieldDifference, Inputs, Progress, Unit, parallel};

/// What to compare.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The first side.
    pub a: Inputs,
    /// The second side.
    pub b: Inputs,
    /// Leave credentials unmasked.
    pub show_secrets: bool,
}

impl Options {
    /// With secrets masked.
    pub fn new(a: Inputs, b: Inputs) -> Self {
        Options { a, b, show_secrets: false }
    }
}

/// How a topic's policies differ. Empty policies count as none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Both sides have it, with other values.
    Differs,
    /// The second side has none.
    OnlyInA,
    /// The first side has none.
    OnlyInB,
}

/// One topic and scope that is not the same on both sides.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The topic's full name.
    pub topic: String,
    /// Whether it is the topic's global policy set.
    pub global: bool,
    /// How it differs.
    pub status: Status,
    /// The fields, if both sides have it.
    pub fields: Vec<FieldDifference>,
}

/// The comparison.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// How many policy sets mean the same on both sides.
    pub same: u64,
    /// How many are on both sides and differ.
    pub differs: u64,
    /// How many are on the first side alone.
    pub only_in_a: u64,
    /// How many are on the second side alone.
    pub only_in_b: u64,
    /// All but the same ones, by topic.
    pub differences: Vec<Difference>,
    /// What was read of the first side.
    pub a: Report,
    /// What was read of the second side.
    pub b: Report,
}

const PAIRS_PER_TASK: usize = 2048;

fn sorted_state<'a>(folded: &'a Folded<'a>) -> Vec<&'a Event<'a>> {
    let mut events: Vec<_> = folded.namespaces.iter().flat_map(|namespace| &namespace.state.live).collect();
    events.sort_by_key(|event| event.subject());
    events
}

/// Reads both sides, and compares their final states.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let mut differences = Vec::new();
    let collect = |some: &Vec<Difference>| {
        differences.extend_from_slice(some);
        Ok(())
    };
    let outcome = stream(options, progress, |some| some, collect)?;
    Ok(Outcome { differences, ..outcome })
}

/// As [`run`], but keeps no differences. All threads `prepare` them, many at a time, and `print` gets the results in
/// order. Any refusal comes before the first of them.
pub fn stream<T: Default + Send>(
    options: &Options,
    progress: &dyn Progress,
    prepare: impl Fn(Vec<Difference>) -> T + Sync,
    mut print: impl FnMut(&T) -> io::Result<()> + Send,
) -> Result<Outcome, Error> {
    // A selected namespace that one side lacks is a difference.
    let load = |inputs: &Inputs| {
        pipeline::load(inputs, Needs { nothing_is_fine: !inputs.namespaces.is_empty(), ..Needs::default() }, progress)
    };
    let (a_data, b_data) = (load(&options.a)?, load(&options.b)?);
    let is_absent = |name: &&String| {
        a_data.namespaces.iter().chain(&b_data.namespaces).all(|namespace| !scope::matches(name, &namespace.name))
    };
    if let Some(namespace) = options.a.namespaces.iter().find(is_absent) {
        return Err(source::Error::NoSuchNamespace { namespace: namespace.clone(), hint: String::new() }.into());
    }
    let (a, b) = (
        Folded::new(&a_data, &options.a, Validation::Live, progress),
        Folded::new(&b_data, &options.b, Validation::Live, progress),
    );
    a.require_usable().and(b.require_usable())?;

    let pairs: Vec<_> = state::pairs(sorted_state(&a), sorted_state(&b)).collect();
    let tasks: Vec<_> = pairs.chunks(PAIRS_PER_TASK).collect();
    progress.begin("comparing", tasks.len() as u64, Unit::Pages);
    let produce = |counts: &mut [u64; 3], pairs: &&[_], prepared: &mut T| {
        let mut differences = Vec::with_capacity(pairs.len());
        for pair in *pairs {
            let compared = Comparison::of(*pair, [&a_data.schemas, &b_data.schemas]);
            differences.extend(difference(compared.map_err(|(event, error)| Error::event(event, error))?, options));
        }
        differences.iter().for_each(|difference| counts[difference.status as usize] += 1);
        *prepared = prepare(differences);
        progress.advance(1);
        Ok(())
    };
    let consume = |prepared: &T| print(prepared).map_err(|source| Error::write("standard output".as_ref(), source));
    let counts = parallel::in_order(&tasks, || [0; 3], produce, consume)?;
    let [differs, only_in_a, only_in_b] = [Status::Differs, Status::OnlyInA, Status::OnlyInB]
        .map(|status| counts.iter().map(|of_thread| of_thread[status as usize]).sum::<u64>());

    // What matches on one side is no slip, and what matches on neither is said once.
    let (mut unmatched, on_b) = (a.unmatched(), b.unmatched());
    unmatched.retain(|selection| on_b.contains(selection));
    Ok(Outcome {
        same: pairs.len() as u64 - differs - only_in_a - only_in_b,
        differs,
        only_in_a,
        only_in_b,
        differences: Vec::new(),
        a: Report::with_unmatched(&a, &unmatched),
        b: Report::with_unmatched(&b, &[]),
    })
}

fn difference(Comparison { topic, global, relation, .. }: Comparison<'_>, options: &Options) -> Option<Difference> {
    let (status, fields) = match relation {
        Relation::Same => return None,
        Relation::Differs(fields) if options.show_secrets => (Status::Differs, fields),
        Relation::Differs(fields) => (Status::Differs, fields.into_iter().map(FieldDifference::masked).collect()),
        Relation::OnlyInA => (Status::OnlyInA, Vec::new()),
        Relation::OnlyInB => (Status::OnlyInB, Vec::new()),
    };
    Some(Difference { topic: String::from_utf8_lossy(topic).into_owned(), global, status, fields })
}
