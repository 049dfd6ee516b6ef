//! Holds all threads together to one rate.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Error, RetryPolicy};

pub struct RateLimit {
    pub per_second: NonZeroU32,
    next_turn: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(per_second: NonZeroU32) -> Self {
        RateLimit { per_second, next_turn: Instant::now().into() }
    }

    /// Waits until it is the turn of `count` more things.
    pub fn wait(&self, count: u32, retry_policy: &RetryPolicy) -> Result<(), Error> {
        let turn = {
            let mut next = self.next_turn.lock().unwrap_or_else(PoisonError::into_inner);
            let turn = Instant::now().max(*next);
            *next = turn + Duration::from_secs(count.into()) / self.per_second.get();
            turn
        };
        retry_policy.sleep(turn.saturating_duration_since(Instant::now()))
    }
}
