//! Two inputs, compared by meaning across releases.

use serde::Serialize;

use crate::metadata::scope;
use crate::pipeline::{self, Error, Folded, Report, Validation};
use crate::policy::event::Event;
use crate::source::{self, Needs};
use crate::state::{self, Relation};
use crate::{FieldDifference, Inputs, Progress};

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

fn sorted_state<'a>(folded: &Folded<'a>) -> Vec<Event<'a>> {
    let mut events: Vec<_> =
        folded.namespaces.iter().flat_map(|namespace| namespace.state.live.iter().copied()).collect();
    events.sort_by_key(Event::subject);
    events
}

/// Reads both sides, and compares their final states.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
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

    let (a_events, b_events) = (sorted_state(&a), sorted_state(&b));
    let pairs = state::compare((&a_events, &a_data.schemas), (&b_events, &b_data.schemas));
    let pairs = pairs.map_err(|(event, error)| Error::event(event, error))?;
    let mut outcome = Outcome {
        same: 0,
        differs: 0,
        only_in_a: 0,
        only_in_b: 0,
        differences: Vec::new(),
        a: Report::of(&a),
        b: Report::of(&b),
    };
    for pair in pairs {
        let (count, status, mut fields) = match pair.relation {
            Relation::Same => {
                outcome.same += 1;
                continue;
            }
            Relation::Differs(fields) => (&mut outcome.differs, Status::Differs, fields),
            Relation::OnlyInA => (&mut outcome.only_in_a, Status::OnlyInA, Vec::new()),
            Relation::OnlyInB => (&mut outcome.only_in_b, Status::OnlyInB, Vec::new()),
        };
        *count += 1;
        if !options.show_secrets {
            fields = fields.into_iter().map(FieldDifference::masked).collect();
        }
        outcome.differences.push(Difference {
            topic: String::from_utf8_lossy(pair.topic).into_owned(),
            global: pair.global,
            status,
            fields,
        });
    }
    Ok(outcome)
}
