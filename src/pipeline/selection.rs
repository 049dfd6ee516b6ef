//! Which events count, by the user's `--topic`, `--as-of` and `--drop-missing-topics`.

use wildmatch::WildMatch;

use crate::parallel::Flag;
use crate::policy::event::Event;
use crate::pulsar::names::Topic;
use crate::source::{Dataset, Inputs, Unmatched};

pub struct Selection<'a> {
    as_of: Option<i64>,
    /// Whether an event was published by then, and whether one was later.
    has_met: [Flag; 2],
    /// Each as the user gave it, and whether it has matched.
    globs: Vec<(String, WildMatch, Flag)>,
    /// The inputs, if the policies of topics that they show to be missing are to be dropped.
    existing_topics: Option<&'a Dataset>,
}

impl<'a> Selection<'a> {
    pub fn new(dataset: &'a Dataset, inputs: &Inputs) -> Self {
        Selection {
            as_of: inputs.as_of,
            has_met: Default::default(),
            globs: inputs.topics.iter().map(|glob| (glob.clone(), WildMatch::new(glob), Flag::default())).collect(),
            existing_topics: inputs.drop_missing_topics.then_some(dataset),
        }
    }

    /// Whether the event's topic and publish time are among those selected.
    #[inline]
    pub fn includes(&self, event: &Event<'_>) -> bool {
        (self.globs.is_empty() || self.matches_a_glob(&event.topic_name()))
            && self.as_of.is_none_or(|as_of| {
                let is_later = event.origin.publish_time > as_of;
                self.has_met[usize::from(is_later)].set();
                !is_later
            })
    }

    /// What has matched none of the events so far.
    pub fn unmatched(&self) -> impl Iterator<Item = Unmatched> {
        let is_too_early = self.has_met.each_ref().map(Flag::get) == [false, true];
        self.idle_globs().map(|glob| Unmatched::Topic(glob.to_owned())).chain(is_too_early.then_some(Unmatched::Time))
    }

    /// Each `--topic` that has matched no name so far.
    pub fn idle_globs(&self) -> impl Iterator<Item = &str> {
        self.globs.iter().filter(|(.., has_matched)| !has_matched.get()).map(|(text, ..)| text.as_str())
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
        let mut is_match = false;
        for (_, glob, has_matched) in &self.globs {
            if !(is_match && has_matched.get()) && spellings.iter().any(|spelling| glob.matches(spelling)) {
                has_matched.set();
                is_match = true;
            }
        }
        is_match
    }
}
