//! Short file system calls, many to a thread.
//!
//! Such a call takes less time than waking a thread for it, so calls queue for one that is awake.
//! A call that has waited too long gets another thread: a slow mount thus holds nobody else up.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_millis(2);
/// With this many calls waiting, a machine that has cores to spare uses another.
const CROWD: usize = 8;

static SPARE_CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2));
static LANE: Mutex<Lane> = Mutex::new(Lane { waiting: VecDeque::new(), started: 0, threads: 0 });

struct Lane {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    /// How many calls have ever left the queue.
    started: u64,
    threads: usize,
}

/// Stays counted until it finds the queue empty, or is dropped by a runtime that shuts down.
struct Thread {
    is_counted: bool,
}

impl Thread {
    fn start(mut lane: parking_lot::MutexGuard<Lane>) {
        lane.threads += 1;
        drop(lane);
        let mut thread = Self { is_counted: true };
        tokio::task::spawn_blocking(move || {
            while let Some(call) = thread.next() {
                call();
            }
        });
    }

    fn next(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut lane = LANE.lock();
        let call = lane.waiting.pop_front();
        match call {
            Some(_) => lane.started += 1,
            None => (lane.threads, self.is_counted) = (lane.threads - 1, false),
        }
        call
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if self.is_counted {
            LANE.lock().threads -= 1;
        }
    }
}

/// As [`super::blocking`], for work that usually takes microseconds.
pub(super) async fn briefly<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, mut outcome) = oneshot::channel();
    let number = {
        let mut lane = LANE.lock();
        let number = lane.started + lane.waiting.len() as u64;
        lane.waiting.push_back(Box::new(move || drop(sender.send(work()))));
        if lane.threads == 0 || (lane.waiting.len() >= CROWD && lane.threads < *SPARE_CORES) {
            Thread::start(lane);
        }
        number
    };
    let outcome = loop {
        if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut outcome).await {
            break outcome;
        }
        let has_started = {
            let lane = LANE.lock();
            let has_started = lane.started > number;
            if !has_started {
                Thread::start(lane);
            }
            has_started
        };
        if has_started {
            break outcome.await;
        }
    };
    outcome.map_err(|_| Error::new(ErrorKind::Other, "a disk call panicked"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_hangs_holds_no_other_up() {
        let (release, released) = std::sync::mpsc::channel();
        let hanging = briefly(move || Ok(released.recv().is_ok()));
        let (was_released, _) = tokio::join!(hanging, briefly(move || Ok(release.send(()))));
        assert_eq!(was_released, Ok(true));
    }
}
