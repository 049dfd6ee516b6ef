//! A `PulsarEvent` schema, ready to read events with.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::event::Action;
use super::meaning::CanonicalPolicies;
use super::release::{KnownSchema, Release, TABLE};
use super::{POLICIES, event_path};
use crate::avro::{self, Projection, SchemaError, Type, wire};
use crate::bytes::Reader;

/// The index of the topic's local name among the paths that [`Schema::parse`] projects. The policies come next.
const LOCAL_NAME_PATH: usize = 5;

#[derive(Debug)]
pub struct Schema {
    pub text: String,
    pub root: Type,
    /// The built-in schema with the same layout, if there is one.
    row: OnceLock<Option<&'static KnownSchema>>,
    projection: Projection<9>,
    /// The action for each symbol of the `actionType` enum.
    actions: Vec<Action>,
    /// The index of TOPIC_POLICY in the `eventType` enum.
    topic_policy_type: Option<usize>,
    /// Only the policies follow the topic's local name, and they hold no scope. See [`Head::before_name`].
    name_is_last: bool,
}

/// What the fold needs of an event.
#[derive(Debug, PartialEq, Eq)]
pub struct Head<'a> {
    pub action: Action,
    pub global: bool,
    /// Domain, tenant, namespace and local name.
    pub topic: Option<[&'a [u8]; 4]>,
    /// The payload before the local name's length, if only the policies follow the name, and they hold no scope.
    pub before_name: Option<&'a [u8]>,
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self, SchemaError> {
        let root = Type::parse(text)?;
        let symbols = |path| match root.at(path).map(Type::present) {
            Some(Type::Enum(symbols)) => Ok(symbols),
            _ => Err(SchemaError::Unsupported("a layout other than PulsarEvent's")),
        };
        let action = |symbol: &String| match symbol.as_str() {
            "UPDATE" => Action::Update,
            "INSERT" => Action::Insert,
            "DELETE" => Action::Delete,
            _ => Action::Ignored,
        };
        let actions = symbols("actionType")?.iter().map(action).collect();
        let topic_policy_type = symbols("eventType")?.iter().position(|symbol| symbol == "TOPIC_POLICY");
        let [domain, tenant, namespace, topic] =
            ["domain", "tenant", "namespace", "topic"].map(|name| format!("topicPoliciesEvent.{name}"));
        let named = [&domain, &tenant, &namespace, &topic]
            .iter()
            .all(|path| root.at(path).map(Type::present) == Some(&Type::String));
        if !named || !matches!(root.at(POLICIES).map(Type::present), Some(Type::Record(_))) {
            return Err(SchemaError::Unsupported("a layout other than PulsarEvent's"));
        }
        let paths =
            ["actionType", "eventType", &domain, &tenant, &namespace, &topic, POLICIES, &event_path("isGlobal")];
        let projection = Projection::compile(&root, &paths);
        let name_is_last = projection.ends_with_nullables([LOCAL_NAME_PATH, LOCAL_NAME_PATH + 1]);
        Ok(Schema {
            text: text.to_owned(),
            root,
            row: OnceLock::new(),
            projection,
            actions,
            topic_policy_type,
            name_is_last,
        })
    }

    /// Parsed on first use, as most runs need two of the sixteen.
    pub fn built_in(row: &'static KnownSchema) -> Arc<Schema> {
        static PARSED: [OnceLock<Arc<Schema>>; TABLE.len()] = [const { OnceLock::new() }; TABLE.len()];
        let index = TABLE.iter().position(|known| known.id == row.id).unwrap_or_default();
        let parse = || Schema {
            row: Some(row).into(),
            ..Schema::parse(row.text).expect("a test parses every built-in schema")
        };
        PARSED[index].get_or_init(|| parse().into()).clone()
    }

    pub fn newest() -> Arc<Schema> {
        Schema::built_in(&TABLE[TABLE.len() - 1])
    }

    pub fn row(&self) -> Option<&'static KnownSchema> {
        *self.row.get_or_init(|| {
            let same_text = TABLE.iter().find(|row| row.text == self.text);
            same_text.or_else(|| TABLE.iter().find(|row| Schema::built_in(row).root == self.root))
        })
    }

    /// The releases that write it, for people to read.
    pub fn label(&self) -> String {
        self.row().map_or_else(|| "an unknown build".to_owned(), KnownSchema::span)
    }

    /// Whether `has_trait` holds for any of the releases that write this schema.
    pub fn may_be(&self, has_trait: impl Fn(Release) -> bool) -> bool {
        self.row().is_some_and(|row| row.releases().any(has_trait))
    }

    pub fn has_policy(&self, field: &str) -> bool {
        self.root.at(&event_path(field)).is_some()
    }

    /// Reads only as far as the event's action, topic and scope.
    #[inline(always)]
    pub fn head<'a>(&self, payload: &'a [u8]) -> Result<Head<'a>, avro::Error> {
        let mut found = [None; _];
        self.projection.run(payload, &mut found)?;
        let [action, event_type, domain, tenant, namespace, local, policies, global, _] = found;
        let index = |value: &[u8]| wire::long(&mut Reader(value)).ok().and_then(|index| usize::try_from(index).ok());
        // Up to 2.8.0, `SystemTopicBasedTopicPoliciesService` never looks at the action, so a missing one is an update.
        let action = action.map_or(Some(Action::Update), |value| self.actions.get(index(value)?).copied());
        let action = action.ok_or(wire::Fault::Symbol)?;
        let applies =
            event_type.and_then(index) == self.topic_policy_type && (policies.is_some() || action == Action::Delete);
        let topic = match (domain, tenant, namespace, local) {
            (Some(domain), Some(tenant), Some(namespace), Some(local)) => Some([domain, tenant, namespace, local]),
            _ => None,
        };
        let before_name = match (local, policies) {
            (Some(local), Some(policies)) if self.name_is_last => before_name(payload, local, policies),
            _ => None,
        };
        Ok(Head {
            action: if applies { action } else { Action::Ignored },
            global: global.is_some_and(|value| value.first() == Some(&1)),
            topic,
            before_name,
        })
    }

    /// The event's policies as JSON: every field, nulls too.
    pub fn policies(&self, payload: &[u8]) -> Result<Value, avro::Error> {
        let mut event = avro::json::decode(&self.root, payload)?;
        Ok(event.pointer_mut("/topicPoliciesEvent/policies").map(Value::take).unwrap_or_default())
    }

    /// As [`Schema::policies`] without the fields that are null, and several times as fast.
    pub fn sparse_policies(&self, payload: &[u8]) -> Result<Value, avro::Error> {
        avro::json::decode_part_without_nulls(&self.root, payload, POLICIES)
    }

    /// What the event's policies mean.
    pub fn canonical_policies(&self, payload: &[u8]) -> Result<CanonicalPolicies, avro::Error> {
        self.sparse_policies(payload).map(CanonicalPolicies::of)
    }

    /// An UPDATE that gives `topic` these policies. `topic` is its domain, tenant, namespace and local name.
    pub fn encode_update(
        &self,
        topic: [&str; 4],
        policies: Value,
        out: &mut Vec<u8>,
    ) -> Result<(), avro::json::Mismatch> {
        let [domain, tenant, namespace, topic] = topic;
        let mut event = serde_json::json!({
            "actionType": "UPDATE",
            "eventType": "TOPIC_POLICY",
            "topicPoliciesEvent": {"domain": domain, "tenant": tenant, "namespace": namespace, "topic": topic},
        });
        event["topicPoliciesEvent"]["policies"] = policies;
        let in_policies = |mismatch: avro::json::Mismatch| avro::json::Mismatch {
            path: super::field_path(&mismatch.path).to_owned(),
            ..mismatch
        };
        avro::json::encode(&self.root, &event, out).map_err(in_policies)
    }
}

/// `payload` up to and including the union tag of the topic's local name. The payload must end in that tag, the name's
/// length, `local`, the policies' tag and `policies`.
fn before_name<'a>(payload: &'a [u8], local: &[u8], policies: &[u8]) -> Option<&'a [u8]> {
    // Every byte of a varint but the last has its high bit set, so going back from there, the first tag is the name's.
    let last_of_length = payload.len().checked_sub(policies.len() + 1 + local.len() + 1)?;
    payload.get(..=payload[..last_of_length].iter().rposition(|byte| *byte == wire::PRESENT)?)
}

/// Names a schema in a [`Schemas`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SchemaId(pub(super) u16);

/// The writer schemas of one run. Threads add to it and read from it at once.
#[derive(Debug, Default)]
pub struct Schemas(boxcar::Vec<Arc<Schema>>);

impl Schemas {
    pub fn add(&self, schema: Arc<Schema>) -> Result<SchemaId, SchemaError> {
        let index = self.find(&schema.text).unwrap_or_else(|| self.0.push(schema));
        u16::try_from(index)
            .map(SchemaId)
            .map_err(|_| SchemaError::Limit { what: "schemas in one run", limit: u16::MAX.into() })
    }

    pub fn add_text(&self, text: &str) -> Result<SchemaId, SchemaError> {
        self.add(match self.find(text) {
            Some(index) => self.0[index].clone(),
            None => Schema::parse(text)?.into(),
        })
    }

    fn find(&self, text: &str) -> Option<usize> {
        self.0.iter().find(|(_, schema)| schema.text == text).map(|(index, _)| index)
    }
}

impl std::ops::Index<SchemaId> for Schemas {
    type Output = Arc<Schema>;

    #[inline]
    fn index(&self, id: SchemaId) -> &Arc<Schema> {
        &self.0[usize::from(id.0)]
    }
}
