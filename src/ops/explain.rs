//! One topic's history, and why each converted field has its value.

use serde::Serialize;
use serde_json::Value;

use crate::avro::json::suggestion;
use crate::metadata::scope;
use crate::pipeline::{self, Change, Conversion, Destination, Error, Folded, Report, Selection, Validation, change};
use crate::policy::event::{Action, Event};
use crate::policy::meaning::CanonicalPolicies;
use crate::policy::secrets;
use crate::pulsar::names::Topic;
use crate::replay_file::Mode;
use crate::source::{Dataset, Needs};
use crate::{FieldDifference, Inputs, Origin, Progress, Release};

/// Which topic to explain.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Its full name, or `tenant/namespace/name` for a persistent one.
    pub topic: String,
    /// What to read.
    pub inputs: Inputs,
    /// With one, the winning events are converted and each field is accounted for.
    pub destination: Option<Destination>,
    /// Leave credentials unmasked.
    pub show_secrets: bool,
}

impl Options {
    /// The timeline alone, with secrets masked.
    pub fn new(topic: impl Into<String>, inputs: Inputs) -> Self {
        Options { topic: topic.into(), inputs, destination: None, show_secrets: false }
    }
}

/// One event of the topic.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Where and when it was stored.
    pub source: Origin,
    /// Whether it is about the global policy set.
    pub global: bool,
    /// `update`, `insert`, `delete` or `tombstone`.
    pub action: &'static str,
    /// The releases with its schema. A tombstone has none.
    pub writer: Option<String>,
    /// Each field before it (`a`) and after it (`b`).
    pub changes: Vec<FieldDifference>,
    /// Whether it is the last word on its scope.
    pub wins: bool,
}

/// Where a converted value came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reason {
    /// The winning event has it.
    Copied,
    /// The winning event has it under another name.
    Renamed {
        /// That name.
        from: String,
    },
    /// The winning event has none, and the target needs one or a default was given.
    Filled,
    /// A namespace or cluster name in it was mapped.
    Mapped,
    /// The winning event has none, so the namespace's or the broker's setting applies.
    Unset,
    /// The target cannot hold the winning event's value.
    Lost,
}

/// One field of a converted policy set.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Field {
    /// Whether it belongs to the global policy set.
    pub global: bool,
    /// The dotted path within the policies.
    pub path: String,
    /// Its converted value.
    pub value: Value,
    /// Where that came from.
    #[serde(flatten)]
    pub reason: Reason,
}

/// The topic's history.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The topic's full name.
    pub topic: String,
    /// Its events that still exist, in log order.
    pub events: Vec<Step>,
    /// The release that `fields` are for.
    pub target: Option<Release>,
    /// Every field of the converted policies.
    pub fields: Vec<Field>,
    /// What was read of its namespace.
    #[serde(flatten)]
    pub report: Report,
}

/// Reads the topic's namespace alone.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome, Error> {
    let topic = Topic::with_domain(&options.topic);
    let parsed = Topic::parse(&topic)
        .ok_or_else(|| Error::Usage(format!("{}: expected persistent://tenant/namespace/name", options.topic)))?;
    let inputs = Inputs {
        namespaces: vec![parsed.namespace.to_owned()],
        excluded_namespaces: Vec::new(),
        topics: Vec::new(),
        ..options.inputs.clone()
    };
    let conversion = options.destination.as_ref().map(Destination::conversion).transpose()?;
    let mut dataset = pipeline::load(&inputs, Needs::default(), progress)?;
    dataset.notes.extend(options.destination.as_ref().and_then(Destination::note));
    let folded = Folded::new(&dataset, &inputs, Validation::Live, progress);
    folded.require_usable()?;

    let (mut history, mut winners) = (Vec::new(), Vec::new());
    let is_ours = |event: &Event<'_>| event.topic == topic.as_bytes();
    for namespace in &folded.namespaces {
        history.extend(namespace.recovered.iter().map(|lost| lost.event).filter(is_ours));
        for page in dataset.pages(namespace.source).into_iter().flatten() {
            folded.revisit(namespace, page, |seen| history.extend(is_ours(&seen.event).then(|| seen.keep(&dataset))));
        }
        winners.extend(namespace.state.live.iter().chain(&namespace.state.deletions).copied().filter(is_ours));
    }
    if history.is_empty() {
        let locals: Vec<_> = folded
            .namespaces
            .iter()
            .flat_map(|namespace| &namespace.state.live)
            .filter_map(|event| Topic::parse(str::from_utf8(event.topic).ok()?))
            .collect();
        return Err(Error::NoSuchTopic {
            hint: suggestion(parsed.local, locals.iter().map(|topic| topic.local)),
            topic,
        });
    }

    let explainer = Explainer { folded: &folded, show_secrets: options.show_secrets };
    let fields = conversion.as_ref().map(|conversion| explainer.converted(conversion, &winners, parsed.namespace));
    let fields = fields.transpose()?.unwrap_or_default();
    let mut report = conversion.as_ref().map_or_else(|| Report::of(&folded), |conversion| conversion.report(&folded));
    report.warnings.extend(idle_selections(&dataset, &options.inputs, &topic, parsed.namespace));
    let (events, target) =
        (explainer.timeline(&history, &winners)?, conversion.map(|conversion| conversion.target.release));
    Ok(Outcome { events, target, fields, report, topic })
}

/// Selections change nothing here, and only the topic's namespace is read, so they are judged by the topic alone.
fn idle_selections(dataset: &Dataset, inputs: &Inputs, topic: &str, namespace: &str) -> Vec<String> {
    let selection = Selection::new(dataset, inputs);
    if !inputs.selects(namespace) || !selection.includes_topic(topic) {
        return vec![format!(
            "--namespace, --exclude-namespace or --topic leaves out {topic}, which is shown all the same"
        )];
    }
    let others = inputs.namespaces.iter().filter(|pattern| !scope::matches(pattern, namespace));
    (others.map(|pattern| ("--namespace", pattern.as_str())))
        .chain(inputs.excluded_namespaces.iter().map(|pattern| ("--exclude-namespace", pattern.as_str())))
        .chain(selection.idle_globs().map(|glob| ("--topic", glob)))
        .map(|(flag, pattern)| format!("{flag} {pattern} does not match {topic}, the one topic that is explained"))
        .collect()
}

struct Explainer<'f, 'a> {
    folded: &'f Folded<'a>,
    show_secrets: bool,
}

impl Explainer<'_, '_> {
    fn timeline(&self, history: &[Event<'_>], winners: &[Event<'_>]) -> Result<Vec<Step>, Error> {
        let (mut steps, mut current) = (Vec::new(), [None, None]);
        for event in history {
            let slot: &mut Option<CanonicalPolicies> = &mut current[usize::from(event.global)];
            let before = slot.clone().unwrap_or_default();
            if event.action != Action::Insert || slot.is_none() {
                *slot = (event.action != Action::Delete)
                    .then(|| self.folded.policies(event).map(CanonicalPolicies::of))
                    .transpose()?;
            }
            let changes = before.differences(&slot.clone().unwrap_or_default()).into_iter();
            steps.push(Step {
                source: event.origin,
                global: event.global,
                action: match (event.action, event.schema) {
                    (Action::Delete, None) => "tombstone",
                    (Action::Delete, _) => "delete",
                    (Action::Insert, _) => "insert",
                    _ => "update",
                },
                writer: event.schema.map(|id| self.folded.dataset.schemas[id].label()),
                changes: changes.map(|change| if self.show_secrets { change } else { change.masked() }).collect(),
                wins: winners.iter().any(|winner| (winner.origin, winner.global) == (event.origin, event.global)),
            });
        }
        Ok(steps)
    }

    /// The fields of the policy sets that `convert` would write, and a whole set that it would lose.
    fn converted(&self, conversion: &Conversion, winners: &[Event<'_>], namespace: &str) -> Result<Vec<Field>, Error> {
        let live: Vec<_> = winners.iter().copied().filter(|winner| winner.action != Action::Delete).collect();
        let (mut kept, mut fields) = (Vec::new(), Vec::new());
        let loss = conversion.keep_scopes(self.folded, &live, &mut kept)?;
        for winner in &kept {
            fields.extend(self.fields(conversion, winner, namespace)?);
        }
        fields.extend(loss.map(|loss| Field {
            global: true,
            path: loss.into(),
            value: Value::Null,
            reason: Reason::Lost,
        }));
        Ok(fields)
    }

    fn fields(&self, conversion: &Conversion, winner: &Event<'_>, namespace: &str) -> Result<Vec<Field>, Error> {
        let converter = conversion.converter(&self.folded.dataset.schemas, Mode::State);
        let mut worker = converter.worker();
        let moved_to = conversion.mapping.namespaces.get(namespace);
        let converted = worker.policies(winner, moved_to).map_err(|error| Error::event(winner, error))?;
        let (stored, changes) = (self.folded.policies(winner)?, change::list(worker.finish()));

        let mut leaves = Vec::new();
        flatten(Vec::new(), &converted, &mut leaves);
        let field = |path: String, value: Value, reason| Field {
            global: winner.global,
            value: if self.show_secrets { value } else { secrets::masked(&path, value) },
            path,
            reason,
        };
        let mut fields = Vec::new();
        for (names, value) in leaves {
            let before = names.iter().fold(&stored, |outer, name| &outer[name]);
            let renamed = changes.iter().find_map(|change| match change {
                Change::Rename { field, from, .. } if field.rsplit('.').next() == names.last().copied() => {
                    Some(from.clone())
                }
                _ => None,
            });
            let reason = match renamed {
                _ if value.is_null() => Reason::Unset,
                _ if before == value => Reason::Copied,
                Some(from) => Reason::Renamed { from },
                None if before.is_null() => Reason::Filled,
                None => Reason::Mapped,
            };
            fields.push(field(names.join("."), value.clone(), reason));
        }
        for change in changes {
            if let Change::Loss { field: path, .. } = change {
                fields.push(field(path, Value::Null, Reason::Lost));
            }
        }
        Ok(fields)
    }
}

fn flatten<'v>(names: Vec<&'v str>, value: &'v Value, leaves: &mut Vec<(Vec<&'v str>, &'v Value)>) {
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => {
            members.iter().for_each(|(name, inner)| flatten([&names[..], &[name]].concat(), inner, leaves))
        }
        None => leaves.push((names, value)),
    }
}
