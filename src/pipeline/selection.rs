//! Which events count, by the user's `--topic`, `--as-of` and `--drop-missing-topics`.

use wildmatch::WildMatch;

use crate::policy::event::Event;
use crate::pulsar::names::Topic;
use crate::source::{Dataset, Inputs};

pub struct Selection<'a> {
    as_of: Option<i64>,
    globs: Vec<WildMatch>,
    /// The inputs, if the policies of topics that they show to be missing are to be dropped.
    existing_topics: Option<&'a Dataset>,
}

impl<'a> Selection<'a> {
    pub fn new(dataset: &'a Dataset, inputs: &Inputs) -> Self {
        Selection {
            as_of: inputs.as_of,
            globs: inputs.topics.iter().map(|glob| WildMatch::new(glob)).collect(),
            existing_topics: inputs.drop_missing_topics.then_some(dataset),
        }
    }

    /// Whether the event's topic and publish time are among those selected.
    #[inline]
    pub fn includes(&self, event: &Event<'_>) -> bool {
        self.as_of.is_none_or(|as_of| event.origin.publish_time <= as_of)
            && (self.globs.is_empty() || self.matches_a_glob(&event.topic_name()))
    }

    /// Whether the event is left out because its topic no longer exists.
    pub fn drops(&self, event: &Event<'_>) -> bool {
        self.existing_topics.is_some_and(|dataset| dataset.lacks_topic(&event.topic_name()))
    }

    /// Whether `--topic` selects the topic with this full name.
    pub fn includes_topic(&self, name: &str) -> bool {
        self.globs.is_empty() || self.matches_a_glob(name)
    }

    /// A glob may match the full name, the name from the tenant on, or the local name.
    fn matches_a_glob(&self, name: &str) -> bool {
        let spellings = [name, Topic::without_domain(name), Topic::parse(name).map_or("", |topic| topic.local)];
        self.globs.iter().any(|glob| spellings.iter().any(|spelling| glob.matches(spelling)))
    }
}
