//! Compares two states by meaning, whichever releases wrote them.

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

/// Each side is sorted by topic and scope, as a state is, and comes with the schemas that its events name.
pub fn compare<'a>(
    (mut a, a_schemas): (&'a [Event<'a>], &Schemas),
    (mut b, b_schemas): (&'a [Event<'a>], &Schemas),
) -> Result<Vec<Comparison<'a>>, (&'a Event<'a>, avro::Error)> {
    let mut pairs = Vec::with_capacity(a.len().max(b.len()));
    while let Some((topic, global)) = a.first().into_iter().chain(b.first()).map(Event::subject).min() {
        let take = |side: &mut &'a [Event<'a>]| {
            side.first().filter(|event| event.subject() == (topic, global)).and_then(|_| side.split_off_first())
        };
        pairs.push(Comparison { topic, global, a: take(&mut a), b: take(&mut b), relation: Relation::Same });
    }
    pairs.par_iter_mut().try_for_each(|pair| {
        let sides = [(pair.a, a_schemas), (pair.b, b_schemas)]
            .map(|(event, schemas)| event.and_then(|event| Some((&schemas[event.schema?], event))));
        if let [Some((a_schema, a)), Some((b_schema, b))] = sides
            && a.payload == b.payload
            && a_schema.text == b_schema.text
        {
            return Ok(());
        }
        let [a, b] = sides.map(|side| {
            side.map_or(Ok(CanonicalPolicies::default()), |(schema, event)| {
                schema.policies(event.payload).map(CanonicalPolicies::of).map_err(|error| (event, error))
            })
        });
        let (a, b) = (a?, b?);
        pair.relation = match (a.is_empty(), b.is_empty()) {
            _ if a == b => Relation::Same,
            (_, true) if pair.b.is_none() => Relation::OnlyInA,
            (true, _) if pair.a.is_none() => Relation::OnlyInB,
            _ => Relation::Differs(a.differences(&b)),
        };
        Ok(())
    })?;
    Ok(pairs)
}
