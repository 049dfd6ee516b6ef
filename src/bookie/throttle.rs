//! Keeps all connections together under one rate.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A shorter wait is put off until more bytes have added to it.
const SHORTEST_WAIT: Duration = Duration::from_millis(5);
/// How much of a pause may be made up for by reading faster afterwards.
const LONGEST_CREDIT: Duration = Duration::from_millis(100);

pub struct Throttle {
    pub bytes_per_second: u64,
    /// When the bytes so far may have arrived.
    due: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Self {
        Throttle { bytes_per_second: bytes_per_second.max(1), due: Mutex::new(Instant::now()) }
    }

    /// How long to wait after receiving that many bytes.
    pub fn wait_after(&self, bytes: usize) -> Option<Duration> {
        let now = Instant::now();
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        let earliest = now.checked_sub(LONGEST_CREDIT).unwrap_or(now);
        *due = earliest.max(*due) + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        due.checked_duration_since(now).filter(|wait| *wait >= SHORTEST_WAIT)
    }
}
