//! Sends updates to the partitions where brokers would put them, at a pace that all threads share.

use std::num::NonZeroU32;

use super::TargetCluster;
use super::log::partition_of;
use super::target::RETAINING_SUBSCRIPTION;
use super::updates::Update;
use crate::broker::{Error, Outgoing, Pace, RateLimit, RetryPolicy};
use crate::progress::Progress;
use crate::pulsar::Position;
use crate::pulsar::names::LogName;

/// A limited rate is kept in this many steps a second.
const STEPS: u32 = 10;

/// Holds all threads together to one rate of events.
pub struct Throttle<'a> {
    /// Events a second.
    limit: Option<RateLimit>,
    retry_policy: &'a RetryPolicy,
    progress: &'a dyn Progress,
}

impl Pace for Throttle<'_> {
    fn admit(&self, desired: usize) -> Result<usize, Error> {
        let Some(limit) = &self.limit else { return Ok(desired) };
        let count = (limit.per_second.get() / STEPS).max(1).min(desired.try_into().unwrap_or(u32::MAX));
        limit.wait(count, self.retry_policy)?;
        Ok(count as usize)
    }

    fn stored(&self, count: usize) {
        self.progress.advance(count as u64);
    }
}

impl TargetCluster {
    pub fn throttle<'a>(&'a self, rate: Option<NonZeroU32>, progress: &'a dyn Progress) -> Throttle<'a> {
        Throttle { limit: rate.map(RateLimit::new), retry_policy: self.cluster.retry_policy(), progress }
    }

    /// Keeps the logs from being trimmed, on the releases that lose policies once they are.
    pub fn protect(&self, logs: &[LogName]) -> Result<(), Error> {
        let needed = logs.iter().filter(|_| self.target.release.loses_policies());
        needed.into_iter().try_for_each(|log| self.cluster.subscribe_at_start(log, RETAINING_SUBSCRIPTION))
    }

    /// `logs` are all the partitions of the updates' namespace. Gives the last position written in each.
    pub fn publish(
        &self,
        logs: &[LogName],
        updates: &[Update],
        pace: &dyn Pace,
    ) -> Result<Vec<Option<Position>>, Error> {
        let keys: Vec<_> = updates.iter().map(|update| self.key(&update.topic, update.global)).collect();
        let mut routed = vec![Vec::new(); logs.len().max(1)];
        for (update, key) in updates.iter().zip(&keys) {
            let confined_to = self.name.as_deref().filter(|_| !update.global);
            routed[partition_of(key, logs.len())].push(Outgoing { key, payload: &update.payload, confined_to });
        }
        let schema = self.target.schema.text.trim();
        logs.iter().zip(routed).map(|(log, messages)| self.cluster.publish(log, schema, &messages, pace)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn threads_share_one_rate() {
        let retry_policy = RetryPolicy::new(&crate::broker::Access::default());
        let start = Instant::now();
        let throttle =
            Throttle { limit: NonZeroU32::new(200).map(RateLimit::new), retry_policy: &retry_policy, progress: &() };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(throttle.admit(1_000), Ok(20)));
            }
        });
        assert!(start.elapsed() >= Duration::from_millis(300), "80 events at 200 a second, the first 20 at once");
    }
}
