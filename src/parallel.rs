//! Work done on every thread, and handed over in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Set by any thread, as often as it likes, and read when all are done.
#[derive(Debug, Default)]
pub struct Flag(AtomicBool);

impl Flag {
    #[inline]
    pub fn set(&self) {
        // Threads that only read it keep it in their own caches.
        if !self.get() {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What the threads of [`in_order`] share. Tasks are numbered by their place in the list.
struct Queue<B, E> {
    next_task: usize,
    next_to_hand_over: usize,
    /// Filled buffers that wait for their turn, by task.
    ready: BTreeMap<usize, Result<B, E>>,
    /// Buffers that were handed over, to be filled again.
    spare: Vec<B>,
    error: Option<E>,
    panicked: bool,
}

/// Keeps the other threads from waiting for ever on a buffer whose thread has panicked.
struct WakeOnPanic<'a, B, E>(&'a Mutex<Queue<B, E>>, &'a Condvar);

impl<B, E> Drop for WakeOnPanic<'_, B, E> {
    fn drop(&mut self) {
        lock(self.0).panicked |= std::thread::panicking();
        self.1.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has each thread fill buffers from tasks, and passes the buffers to `consume` in the tasks' order. Only a few buffers
/// exist at once, and they are reused, so `produce` must clear its own. Gives each thread's state, or the error of the
/// first task that failed.
pub fn in_order<T: Sync, S: Send, B: Default + Send, E: Send>(
    tasks: &[T],
    state: impl Fn() -> S + Sync,
    produce: impl Fn(&mut S, &T, &mut B) -> Result<(), E> + Sync,
    consume: impl FnMut(&B) -> Result<(), E> + Send,
) -> Result<Vec<S>, E> {
    let window = 4 * rayon::current_num_threads();
    let queue = Mutex::new(Queue {
        next_task: 0,
        next_to_hand_over: 0,
        ready: BTreeMap::new(),
        spare: Vec::new(),
        error: None,
        panicked: false,
    });
    let (consume, moved_on) = (Mutex::new(consume), Condvar::new());
    let states = rayon::broadcast(|_| {
        let (mut state, _guard) = (state(), WakeOnPanic(&queue, &moved_on));
        let mut shared = lock(&queue);
        while shared.error.is_none() && !shared.panicked {
            // Whoever finds the next buffer ready hands it over, so no thread waits for its own turn.
            let next = shared.next_to_hand_over;
            if let Some(result) = shared.ready.remove(&next) {
                drop(shared);
                let result = result.and_then(|buffer: B| lock(&consume)(&buffer).map(|()| buffer));
                shared = lock(&queue);
                match result {
                    Ok(buffer) => shared.spare.push(buffer),
                    Err(error) => shared.error = Some(error),
                }
                shared.next_to_hand_over += 1;
                moved_on.notify_all();
            } else if shared.next_task == tasks.len() {
                break;
            } else if shared.next_task - next >= window {
                shared = moved_on.wait(shared).unwrap_or_else(PoisonError::into_inner);
            } else {
                let (index, mut buffer) = (shared.next_task, shared.spare.pop().unwrap_or_default());
                shared.next_task += 1;
                drop(shared);
                let result = produce(&mut state, &tasks[index], &mut buffer).map(|()| buffer);
                shared = lock(&queue);
                shared.ready.insert(index, result);
            }
        }
        state
    });
    lock(&queue).error.take().map_or(Ok(states), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_the_first_error_do_not_depend_on_the_threads() {
        let tasks: Vec<u32> = (0..500).collect();
        for threads in [1, 2, 7] {
            let run = |fails_from: u32| {
                let mut seen = Vec::new();
                let produce = |(): &mut (), task: &u32, buffer: &mut u32| {
                    (0..task % 5).for_each(|_| std::thread::yield_now());
                    *buffer = *task;
                    if *task >= fails_from { Err(*task) } else { Ok(()) }
                };
                let consume = |buffer: &u32| {
                    seen.push(*buffer);
                    Ok(())
                };
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                (pool.install(|| in_order(&tasks, || (), produce, consume)).err(), seen)
            };
            assert_eq!(run(u32::MAX), (None, tasks.clone()));
            assert_eq!(run(300), (Some(300), tasks[..300].to_vec()));
        }
    }
}
