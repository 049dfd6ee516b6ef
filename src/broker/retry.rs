//! How long to wait, and how long to keep trying.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{Access, Error};

/// The longest that a wait goes without looking for an interrupt.
pub(super) const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps deadlines within what an `Instant` can hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone)]
pub struct RetryPolicy {
    /// For one answer.
    pub timeout: Duration,
    /// For all tries of one operation.
    pub budget: Duration,
    pub(super) interrupt: Option<Arc<AtomicBool>>,
}

impl RetryPolicy {
    pub fn new(access: &Access) -> Self {
        let timeout = access.timeout.unwrap_or(DEFAULT_TIMEOUT).clamp(TICK, LONGEST_TIMEOUT);
        RetryPolicy { timeout, budget: timeout * 4, interrupt: access.interrupt.clone() }
    }

    pub fn check_interrupt(&self) -> Result<(), Error> {
        let interrupted = self.interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        if interrupted { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check_interrupt()?;
            std::thread::sleep(left.min(TICK));
        }
        Ok(())
    }

    /// Repeats `attempt` while it fails in a way that may pass, until the budget is spent.
    pub fn retry<T>(&self, attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        self.retry_while(Error::may_pass, attempt)
    }

    pub fn retry_while<T>(
        &self,
        may_pass: impl Fn(&Error) -> bool,
        mut attempt: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (start, mut pause) = (Instant::now(), TICK);
        loop {
            self.check_interrupt()?;
            match attempt() {
                Err(error) if may_pass(&error) && start.elapsed() < self.budget => self.sleep(pause)?,
                result => return result,
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tries(retry_policy: &RetryPolicy, error: Error) -> (usize, Error) {
        let mut count = 0;
        let result = retry_policy.retry::<()>(|| {
            count += 1;
            Err(error.clone())
        });
        (count, result.unwrap_err())
    }

    #[test]
    fn only_what_may_pass_is_tried_again_and_not_for_ever() {
        let mut retry_policy = RetryPolicy::new(&Access { timeout: Some(TICK * 3), ..Access::default() });
        let passing = Error::Unsettled("unloading".into());
        assert!(tries(&retry_policy, passing.clone()).0 > 1);
        assert_eq!(tries(&retry_policy, Error::from_broker("publish", 4, String::new())).0, 1);
        retry_policy.interrupt = Some(Arc::new(true.into()));
        assert_eq!(tries(&retry_policy, passing), (0, Error::Interrupted));
    }
}
