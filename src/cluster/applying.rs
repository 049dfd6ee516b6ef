//! Shows how far the brokers have got with the events that were published. They store tens of thousands a second, and
//! then apply them on one thread, so that wait is most of a replay.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::TargetCluster;
use crate::progress::{Progress, Unit};
use crate::pulsar::names::LogName;

/// A broker's reader takes this many events ahead of those that it has applied, so its cursor shows no shorter wait.
const READ_AHEAD: usize = 1_000;
const POLL: Duration = Duration::from_secs(1);
/// A pause lasts at least that many times as long as asking did, so that asking hardly slows the brokers.
const PAUSE_PER_QUESTION: u32 = 10;

/// The progress of other work, held back while the brokers' is shown.
#[derive(Default)]
struct HeldBack {
    total: AtomicU64,
    done: AtomicU64,
}

impl Progress for HeldBack {
    fn begin(&self, _stage: &str, total: u64, _unit: Unit) {
        self.total.store(total, Ordering::Relaxed);
    }

    fn advance(&self, amount: u64) {
        self.done.fetch_add(amount, Ordering::Relaxed);
    }
}

/// Whether the brokers take a while to apply that many events of one namespace.
pub fn takes_long(events: usize) -> bool {
    events > READ_AHEAD
}

/// Runs `verify`, which waits for the brokers, and meanwhile reports their pace. `long` are the logs of the namespaces
/// that [take long](takes_long).
pub fn while_watching<T>(
    brokers: &TargetCluster,
    long: Vec<&LogName>,
    progress: &dyn Progress,
    verify: impl FnOnce(&dyn Progress) -> T,
) -> T {
    if long.is_empty() {
        return verify(progress);
    }
    let (held_back, (running, finished)) = (&HeldBack::default(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // A role that may not see the stats gets no figure, and the same verification.
            let unread =
                |log: &LogName| brokers.cluster.extent_once(log).map_or(0, |extent| extent.unread_by_brokers());
            follow(long, unread, progress, &finished);
            progress.begin("verifying namespaces", held_back.total.load(Ordering::Relaxed), Unit::Items);
            while goes_on(&finished, POLL) {
                progress.advance(held_back.done.swap(0, Ordering::Relaxed));
            }
        });
        let verified = verify(held_back);
        drop(running);
        verified
    })
}

fn goes_on(finished: &Receiver<()>, pause: Duration) -> bool {
    finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
}

fn follow<L: Copy>(mut logs: Vec<L>, unread: impl Fn(L) -> u64, progress: &dyn Progress, finished: &Receiver<()>) {
    let mut least: Option<u64> = None;
    loop {
        let (asked, mut left) = (Instant::now(), 0);
        logs.retain(|log| {
            let own = unread(*log);
            left += own;
            own > 0
        });
        match least {
            None => progress.begin("waiting for the brokers to apply", left, Unit::Pages),
            Some(least) => progress.advance(least.saturating_sub(left)),
        }
        least = Some(least.map_or(left, |least| least.min(left)));
        if logs.is_empty() || !goes_on(finished, POLL.max(asked.elapsed() * PAUSE_PER_QUESTION)) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn progress_follows_the_logs_until_each_is_read_and_never_goes_back() {
        let answers = [vec![0, 5000, 3000], vec![0, 1000]].map(RefCell::new);
        let (progress, (_running, finished)) = (HeldBack::default(), mpsc::channel());
        follow(vec![0, 1], |log: usize| answers[log].borrow_mut().pop().unwrap(), &progress, &finished);
        assert_eq!([progress.total.into_inner(), progress.done.into_inner()], [4000, 4000]);
    }
}
