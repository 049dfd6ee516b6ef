//! Checks that a plan's fast paths agree with its general path, and both with a full decode.

use fastrand::Rng;
use serde_json::json;

use super::fast_path::FastPath;
use super::record::FieldUse;
use super::value::ValuePlan;
use crate::avro::wire::{self, Fault};
use crate::avro::{Error, Plan, RecordField, Rule, RuleAction, Type, Workspace, json};
use crate::policy::release::{KnownSchema, TABLE};
use crate::policy::rules;
use crate::policy::schema::Schema;

/// Any datum that Avro allows: long and foreign strings, the widest numbers, collections in several blocks.
fn random_datum(kind: &Type, depth: usize, random: &mut Rng, out: &mut Vec<u8>) {
    let nulls_in_eight = if depth < 3 { 1 } else { 4 };
    match kind {
        Type::Boolean => out.push(random.bool().into()),
        Type::Int => wire::put_long(out, (random.i32(..) >> random.u32(..32)).into()),
        Type::Long => wire::put_long(out, random.i64(..) >> random.u32(..64)),
        Type::Float => out.extend(random.f32().to_le_bytes()),
        Type::Double => out.extend(random.f64().to_le_bytes()),
        Type::Enum(symbols) => wire::put_long(out, random.usize(..symbols.len()) as i64),
        Type::String => {
            let size = [0, 3, 3, 3, 3, random.usize(..70), random.usize(..70), random.usize(..2000)][random.usize(..8)];
            let last = if random.u8(..8) == 0 { "\u{e9}" } else { "" };
            wire::put_bytes(out, ("x".repeat(size) + last).as_bytes());
        }
        Type::Nullable(_) if random.u8(..8) < nulls_in_eight => out.push(wire::NULL),
        Type::Nullable(inner) => {
            out.push(wire::PRESENT);
            random_datum(inner, depth, random, out);
        }
        Type::Array(item) | Type::Map(item) => {
            while let count @ 1.. = random.i64(-2..3) {
                wire::put_long(out, count);
                for _ in 0..count {
                    if matches!(kind, Type::Map(_)) {
                        wire::put_bytes(out, format!("key-{}", out.len()).as_bytes());
                    }
                    random_datum(item, depth, random, out);
                }
            }
            out.push(0);
        }
        Type::Record(fields) => fields.iter().for_each(|field| random_datum(&field.kind, depth + 1, random, out)),
    }
}

fn remove_fast_paths(value_plan: &mut ValuePlan) {
    match value_plan {
        ValuePlan::Array(inner) | ValuePlan::Map { values: inner, .. } => remove_fast_paths(inner),
        ValuePlan::Record(record) => record.sources.iter_mut().for_each(|source| {
            (source.fast_path, source.likely_nulls) = (FastPath::None, 0);
            if let FieldUse::Assigned(assignments) = &mut source.usage {
                assignments.iter_mut().for_each(|route| remove_fast_paths(&mut route.value_plan));
            }
        }),
        _ => {}
    }
}

/// The new bytes, whether a value was lost, and how often each change was made.
fn run(plan: &Plan, datum: &[u8], work: &mut Workspace) -> Result<(Vec<u8>, bool, Vec<u64>), Error> {
    let (before, mut out) = (work.counts().to_vec(), Vec::new());
    let lost = plan.run(datum, work, &mut out)?;
    Ok((out, lost, work.counts().iter().zip(before).map(|(after, before)| after - before).collect()))
}

/// Each datum is followed by itself, and by copies that are cut short or have a wrong byte.
fn check_pair(from: &'static KnownSchema, to: &'static KnownSchema, random: &mut Rng) -> usize {
    let (source, target) = (Schema::built_in(from), Schema::built_in(to));
    let rules = rules::standard(to.releases().max().unwrap());
    let [quick, mut general] = [(); 2].map(|()| Plan::compile(&source.root, &target.root, &rules).unwrap());
    remove_fast_paths(&mut general.root);
    general.prefix_fields = 0;

    let (mut used, mut converted) = (quick.workspace(), 0);
    for _ in 0..8 {
        let mut whole = Vec::new();
        random_datum(&source.root, 0, random, &mut whole);
        for variant in 0..12 {
            let (mut datum, at) = (whole.clone(), random.usize(..whole.len()));
            match variant {
                0..2 => {}
                2..4 => datum.truncate(at),
                _ => datum[at] = [0, 1, 2, 3, 0x10, 0x7f, 0x80, 0xff][variant - 4],
            }
            let result = run(&quick, &datum, &mut used);
            assert_eq!(result, run(&quick, &datum, &mut quick.workspace()), "it depends on the datum before");
            assert_eq!(result.clone().ok(), run(&general, &datum, &mut general.workspace()).ok());
            match (json::decode(&source.root, &datum), result) {
                (Ok(old), Ok((out, ..))) => {
                    let new = json::decode(&target.root, &out).unwrap();
                    let [old, new] = [&old, &new].map(|event| &event["topicPoliciesEvent"]);
                    assert!(["domain", "tenant", "namespace", "topic"].iter().all(|part| old[part] == new[part]));
                    assert_eq!(
                        [old, &old["policies"]].map(|it| it.is_null()),
                        [new, &new["policies"]].map(|it| it.is_null())
                    );
                    converted += 1;
                }
                (Ok(_), Err(error)) => assert!(!matches!(error, Error::Invalid(_)), "{error}"),
                (Err(_), result) => assert!(result.is_err()),
            }
        }
    }
    converted
}

#[test]
fn every_pair_of_schemas_gives_the_same_with_and_without_fast_paths() {
    let mut random = Rng::with_seed(7);
    for from in TABLE.iter() {
        let converted: usize = TABLE.iter().map(|to| check_pair(from, to, &mut random)).sum();
        assert!(converted > 200, "{converted} of {}", from.id);
    }
}

fn record(fields: impl IntoIterator<Item = (String, Type)>) -> Type {
    Type::Record(fields.into_iter().map(|(name, kind)| RecordField { name, kind }).collect())
}

fn nullable(kind: Type) -> Type {
    Type::Nullable(kind.into())
}

#[test]
fn records_are_merged_only_as_far_as_their_fields_fit() {
    let mut random = Rng::with_seed(9);
    for width in [1, 19, 20, 30, 31, 63] {
        let schema = |is_reversed: bool| {
            (0..4).fold(record([("last".into(), Type::Long)]), |inner, _| {
                let numbers = (0..width).map(|index| (format!("f{index}"), nullable(Type::Int)));
                let mut fields: Vec<_> = numbers.chain([("inner".into(), nullable(inner))]).collect();
                fields.sort_by_key(|(name, _)| is_reversed && name != "inner");
                record(fields)
            })
        };
        let (source, target) = (schema(false), schema(true));
        let plan = Plan::compile(&source, &target, &[]).unwrap();
        let mut work = plan.workspace();
        for _ in 0..50 {
            let mut datum = Vec::new();
            random_datum(&source, 0, &mut random, &mut datum);
            let (out, ..) = run(&plan, &datum, &mut work).unwrap();
            assert_eq!(json::decode(&target, &out).unwrap(), json::decode(&source, &datum).unwrap());
        }
    }
}

#[test]
fn a_datum_that_its_defaults_blow_up_is_refused() {
    let list = |field: Option<_>| Type::Array(record(field).into());
    let rule = Rule { path: "text".into(), action: RuleAction::Fill(json!("x".repeat(1 << 20))) };
    let plan = Plan::compile(&list(None), &list(Some(("text".into(), Type::String))), &[rule]).unwrap();
    let items = |count| {
        let mut datum = Vec::new();
        wire::put_long(&mut datum, count);
        run(&plan, &[datum, vec![0]].concat(), &mut plan.workspace()).map(|(out, ..)| out.len() >> 20)
    };
    assert_eq!([items(3), items(100_000)], [Ok(3), Err(Fault::Large.into())]);
}
