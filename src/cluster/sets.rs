//! One namespace's policy sets, wherever they come from. Plans and guards work on these, and need no broker for them.

use serde_json::Value;

use super::log::ClusterState;
use super::updates::Update;
use crate::Error;
use crate::policy::convert::Target;
use crate::policy::event::Event;
use crate::policy::schema::{SchemaId, Schemas};
use crate::state::{self, Comparison};

#[derive(Clone, Copy)]
pub struct PolicySets<'a> {
    /// By topic and scope.
    pub events: &'a [Event<'a>],
    pub schemas: &'a Schemas,
}

/// Updates for one cluster, with what it takes to read them as events.
pub struct OwnSets {
    /// By topic and scope.
    updates: Vec<Update>,
    pub schemas: Schemas,
    schema: Option<SchemaId>,
}

impl OwnSets {
    pub fn new(target: &Target, mut updates: Vec<Update>) -> Self {
        updates.sort_by(|a, b| a.subject().cmp(&b.subject()));
        let schemas = Schemas::default();
        OwnSets { updates, schema: schemas.add(target.schema.clone()).ok(), schemas }
    }

    pub fn events(&self) -> Vec<Event<'_>> {
        self.updates.iter().map(|update| update.as_event(self.schema)).collect()
    }

    /// `events` are its own.
    pub fn sets<'a>(&'a self, events: &'a [Event<'a>]) -> PolicySets<'a> {
        PolicySets { events, schemas: &self.schemas }
    }
}

impl<'a> PolicySets<'a> {
    pub fn of_log(state: &'a ClusterState<'a>) -> Self {
        PolicySets { events: &state.state.live, schemas: &state.cluster_log.dataset.schemas }
    }

    pub fn find(self, subject: (&[u8], bool)) -> Option<&'a Event<'a>> {
        self.events.binary_search_by_key(&subject, |event| event.subject()).ok().map(|index| &self.events[index])
    }

    /// Null if that topic has none in that scope.
    pub fn policies(self, subject: (&[u8], bool)) -> Result<Value, Error> {
        let Some((event, schema)) = self.find(subject).and_then(|event| Some((event, event.schema?))) else {
            return Ok(Value::Null);
        };
        self.schemas[schema].policies(event.payload).map_err(|error| Error::event(event, error))
    }

    /// With these sets as the first side.
    pub fn compare(self, other: PolicySets<'a>) -> Result<Vec<Comparison<'a>>, Error> {
        state::compare((self.events, self.schemas), (other.events, other.schemas))
            .map_err(|(event, error)| Error::event(event, error))
    }
}
