//! Compares two states by meaning, whichever releases wrote them.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::avro;
use crate::policy::event::Event;
use crate::policy::meaning::{CanonicalPolicies, FieldDifference};
use crate::policy::schema::Schemas;

/// How two sides' policies for one topic and scope relate. Empty policies count as no policies.
#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    Same,
    Differs(Vec<FieldDifference>),
    OnlyInA,
    OnlyInB,
}

/// One topic and scope that either side has an event for.
#[derive(Debug, Clone)]
pub struct Comparison<'a> {
    pub topic: &'a [u8],
    pub global: bool,
    pub a: Option<&'a Event<'a>>,
    pub b: Option<&'a Event<'a>>,
    pub relation: Relation,
}

/// An event that cannot be decoded.
pub type Undecodable<'a> = (&'a Event<'a>, avro::Error);

/// Each side's event for one topic and scope. At least one is there.
pub type Pair<'a> = [Option<&'a Event<'a>>; 2];

/// Each side is sorted by topic and scope, as a state is.
pub fn pairs<'a>(
    a: impl IntoIterator<Item = &'a Event<'a>>,
    b: impl IntoIterator<Item = &'a Event<'a>>,
) -> impl Iterator<Item = Pair<'a>> {
    let (mut a, mut b) = (a.into_iter().peekable(), b.into_iter().peekable());
    std::iter::from_fn(move || {
        let order = match (a.peek(), b.peek()) {
            (Some(a), Some(b)) => a.subject().cmp(&b.subject()),
            (Some(_), None) => Ordering::Less,
            (None, _) => b.peek().map(|_| Ordering::Greater)?,
        };
        Some([a.next_if(|_| order.is_le()), b.next_if(|_| order.is_ge())])
    })
}

impl<'a> Comparison<'a> {
    /// `schemas` are those that each side's events name.
    pub fn of([a, b]: Pair<'a>, schemas: [&Schemas; 2]) -> Result<Self, Undecodable<'a>> {
        let (topic, global) = a.or(b).map(Event::subject).unwrap_or_default();
        let with = |relation| Ok(Comparison { topic, global, a, b, relation });
        let sides = [(a, schemas[0]), (b, schemas[1])]
            .map(|(event, schemas)| event.and_then(|event| Some((&schemas[event.schema?], event))));
        if let [Some((a_schema, a)), Some((b_schema, b))] = sides
            && a.payload == b.payload
            && a_schema.text == b_schema.text
        {
            return with(Relation::Same);
        }
        let [of_a, of_b] = sides.map(|side| {
            side.map_or(Ok(CanonicalPolicies::default()), |(schema, event)| {
                schema.canonical_policies(event.payload).map_err(|error| (event, error))
            })
        });
        let (of_a, of_b) = (of_a?, of_b?);
        with(match (a, b) {
            _ if of_a == of_b => Relation::Same,
            (_, None) => Relation::OnlyInA,
            (None, _) => Relation::OnlyInB,
            _ => Relation::Differs(of_a.differences(&of_b)),
        })
    }
}

/// Each side is sorted by topic and scope, and comes with the schemas that its events name.
pub fn compare<'a>(
    (a, a_schemas): (&'a [Event<'a>], &Schemas),
    (b, b_schemas): (&'a [Event<'a>], &Schemas),
) -> Result<Vec<Comparison<'a>>, Undecodable<'a>> {
    Vec::from_iter(pairs(a, b)).into_par_iter().map(|pair| Comparison::of(pair, [a_schemas, b_schemas])).collect()
}
