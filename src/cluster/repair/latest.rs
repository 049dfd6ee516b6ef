//! The latest policies of each topic, out of what the brokers deliver and what other sources hold.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::cluster::TargetCluster;
use crate::cluster::log::ClusterState;
use crate::cluster::updates::Update;
use crate::policy::convert::Tally;
use crate::policy::event::{Event, Origin};
use crate::policy::schema::Schemas;
use crate::state::State;

/// A topic's name, and whether the policies are its global ones.
pub type Subject = (String, bool);

/// A subject as messages name it.
pub fn label(topic: &str, global: bool) -> String {
    if global { format!("{topic} (global)") } else { topic.to_owned() }
}

pub struct Latest {
    /// Where each subject's last event was stored, and its policies unless it is a deletion.
    picks: BTreeMap<Subject, (Origin, Option<Update>)>,
    order: Order,
    /// What converting the picks took.
    pub tally: Tally,
}

/// What one source added to the state.
#[derive(Default)]
pub struct Added {
    /// Subjects of which nothing was known.
    pub absent: Vec<Subject>,
    /// Subjects for which an older event was known, each with the ledger of the later one.
    pub outdated: Vec<(Subject, i64)>,
}

impl Added {
    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.absent.iter().chain(self.outdated.iter().map(|(subject, _)| subject))
    }
}

/// Tells which of two events of one subject is the later.
struct Order {
    /// The highest ledger that the log has reached. An event beyond it is not of this cluster.
    last_ledger: i64,
    /// The ledgers that the log lists and the brokers did not deliver.
    undelivered: BTreeSet<i64>,
}

impl Order {
    /// A cluster hands out ledger ids in rising order, so within a partition the position decides. Unless the log lists
    /// the candidate's ledger, nothing shows that it is of this log, and the clocks must agree too.
    fn is_later(&self, candidate: Origin, known: Origin) -> bool {
        let place = |origin: Origin| (origin.ledger, origin.entry, origin.batch_index);
        let is_plausible = candidate.ledger <= self.last_ledger && candidate.publish_time >= known.publish_time;
        place(candidate) > place(known) && (is_plausible || self.undelivered.contains(&candidate.ledger))
    }
}

fn subject_of(event: &Event<'_>) -> Subject {
    (event.topic_name().into_owned(), event.global)
}

impl Latest {
    pub fn delivered(brokers: &TargetCluster, present: &ClusterState<'_>) -> Result<Self, Error> {
        let delivered = &present.cluster_log.delivered;
        let (updates, tally) = brokers.convert(&present.cluster_log.dataset.schemas, &present.state.live)?;
        let live =
            updates.into_iter().map(|update| ((update.topic.clone(), update.global), (update.origin, Some(update))));
        let deleted = present.state.deletions.iter().map(|event| (subject_of(event), (event.origin, None)));
        let order = Order {
            last_ledger: delivered.partitions.iter().map(|partition| partition.extent.end.ledger).max().unwrap_or(-1),
            undelivered: delivered.shortfalls().map(|short| short.ledger).collect(),
        };
        Ok(Latest { picks: live.chain(deleted).collect(), order, tally })
    }

    /// Takes what a saved state knows better. For one and the same event it is believed, as it was read when the
    /// event's schema may still have been stored.
    pub fn add_saved(&mut self, updates: &[Update]) -> Added {
        let mut added = Added::default();
        for update in updates {
            match self.picks.get_mut(&(update.topic.clone(), update.global)) {
                Some((origin, known)) if *origin == update.origin => *known = Some(update.clone()),
                Some((origin, _)) if !self.order.is_later(update.origin, *origin) => {}
                _ => self.take(update.clone(), &mut added),
            }
        }
        added
    }

    /// Whether `event` is provably later than the known one, or nothing is known of its subject.
    pub fn is_news(&self, event: &Event<'_>) -> bool {
        self.picks.get(&subject_of(event)).is_none_or(|(known, _)| self.order.is_later(event.origin, *known))
    }

    /// The subject's policies, unless they are deleted or unknown.
    pub fn get(&self, subject: &Subject) -> Option<&Update> {
        self.picks.get(subject)?.1.as_ref()
    }

    /// Takes the events of `state` that are news.
    pub fn add(&mut self, brokers: &TargetCluster, state: &State<'_>, schemas: &Schemas) -> Result<Added, Error> {
        let (mut updates, tally) = brokers.convert(schemas, state.live.iter().filter(|event| self.is_news(event)))?;
        let has_policies = |event: &Event<'_>| matches!(self.picks.get(&subject_of(event)), Some((_, Some(_))));
        let deletes = |event: &&Event<'_>| has_policies(event) && self.is_news(event);
        let deletions: Vec<_> = state.deletions.iter().filter(deletes).collect();
        let emptied = brokers.empty_updates(deletions.iter().map(|event| event.subject()))?;
        updates.extend(
            emptied.into_iter().zip(deletions).map(|(update, event)| Update { origin: event.origin, ..update }),
        );

        self.tally = std::mem::take(&mut self.tally).merge(tally);
        let mut added = Added::default();
        updates.into_iter().for_each(|update| self.take(update, &mut added));
        Ok(added)
    }

    fn take(&mut self, update: Update, added: &mut Added) {
        let (subject, origin) = ((update.topic.clone(), update.global), update.origin);
        match self.picks.get(&subject) {
            None => added.absent.push(subject.clone()),
            Some((_, Some(known))) if known.payload == update.payload => {}
            Some(_) => added.outdated.push((subject.clone(), origin.ledger)),
        }
        self.picks.insert(subject, (origin, Some(update)));
    }

    /// Every policy set, and the subjects whose last event is a deletion.
    pub fn finish(self) -> (Vec<Update>, Vec<Subject>) {
        let (mut updates, mut deleted) = (Vec::new(), Vec::new());
        for (subject, (_, update)) in self.picks {
            match update {
                Some(update) => updates.push(update),
                None => deleted.push(subject),
            }
        }
        (updates, deleted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_source_wins_only_where_it_is_provably_later() {
        let order = Order { last_ledger: 20, undelivered: BTreeSet::from([15]) };
        let at = |ledger, publish_time| Origin { ledger, entry: 0, batch_index: -1, publish_time };
        let wins = |candidate| order.is_later(candidate, at(10, 1000));
        assert!(wins(at(12, 1001)), "later by position and by the clock");
        assert!(wins(at(15, 999)), "in a ledger that the log lists, whatever the clock says");
        assert!(!wins(at(12, 999)), "in a ledger that may be another log's, and earlier by the clock");
        assert!(!wins(at(21, 1001)), "in a ledger that this log has not reached");
        assert!(!wins(at(10, 1000)) && !wins(at(9, 1001)) && !wins(Origin::NOWHERE));
    }
}
