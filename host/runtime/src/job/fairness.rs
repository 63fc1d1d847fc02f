//! Keeping a tenant that computes much from delaying one that computes little.
//!
//! Instances run on Tokio's threads until one of their tenant's jobs has computed for a while.
//! From then on they run on threads of low priority, so that the system itself prefers everybody
//! else. There, tenants take turns, however many instances each has.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, Semaphore, oneshot};

use super::CORES;

/// A job that has computed for longer than this makes its tenant heavy, for the time below.
const LIGHT_JOB: Duration = Duration::from_millis(20);
const HEAVY_FOR: Duration = Duration::from_secs(1);
/// A turn of less than this is not worth a system call.
const SHORT: Duration = Duration::from_micros(200);
#[cfg(target_os = "linux")]
const LOW_PRIORITY: i32 = 15;

static HAS_HEAVY_TURNS: AtomicBool = AtomicBool::new(false);

/// How long an instance may compute before others get their turn and its limits are checked.
/// Heavy turns are short, since the system lets even a low-priority thread run on for milliseconds.
pub(crate) fn time_slice() -> Duration {
    Duration::from_millis(if HAS_HEAVY_TURNS.swap(false, Relaxed) { 1 } else { 5 })
}

/// One tenant's standing.
pub(crate) struct Share {
    heavy_until: Mutex<Option<Instant>>,
    turns: Semaphore,
}

impl Default for Share {
    fn default() -> Self {
        Self { heavy_until: Mutex::default(), turns: Semaphore::new(*CORES as usize) }
    }
}

impl Share {
    pub(super) fn note_job_time(&self, used: Duration) {
        if used > LIGHT_JOB {
            *self.heavy_until.lock() = Some(Instant::now() + HEAVY_FOR);
        }
    }

    fn pool(&self) -> Option<&'static Runtime> {
        static POOL: OnceLock<Option<Runtime>> = OnceLock::new();
        self.heavy_until.lock().filter(|until| Instant::now() < *until)?;
        POOL.get_or_init(start_pool).as_ref()
    }
}

fn start_pool() -> Option<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(*CORES as usize).thread_name("howdah-heavy");
    // Elsewhere a priority is the whole process's.
    #[cfg(target_os = "linux")]
    builder.on_thread_start(|| {
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOW_PRIORITY);
    });
    let warn = |error: &_| tracing::warn!("tenants will not share the CPU fairly: {error}");
    builder.build().inspect_err(warn).ok()
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Runs `work`, which calls into plugins, where its tenant's standing puts it at each moment.
pub(crate) async fn fairly<T: Send + 'static>(
    share: Option<Arc<Share>>,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let mut work = Box::pin(work);
    let Some(share) = share else { return work.await };
    loop {
        let while_light = std::future::poll_fn(|context| match share.pool() {
            Some(pool) => Poll::Ready(Err(pool)),
            None => work.as_mut().poll(context).map(Ok),
        });
        let pool = match while_light.await {
            Ok(output) => return output,
            Err(pool) => pool,
        };
        let (share, (mut sender, stayed)) = (share.clone(), oneshot::channel());
        pool.spawn(as_part_of(Handle::current(), async move {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                outcome = while_heavy(&share, work) => drop(sender.send(outcome)),
            }
        }));
        match stayed.await.expect("only a panic in the job loses it") {
            Ok(output) => return output,
            Err(unfinished) => work = unfinished,
        }
    }
}

/// Runs `work` so that its tasks, timers and sockets are those of `runtime`.
async fn as_part_of(runtime: Handle, work: impl Future<Output = ()>) {
    let mut work = pin!(work);
    let poll = |context: &mut Context| {
        let _entered = runtime.enter();
        work.as_mut().poll(context)
    };
    std::future::poll_fn(poll).await;
}

/// Gives `work` back if its tenant turns light before it ends.
async fn while_heavy<F: Future>(
    share: &Share,
    mut work: Pin<Box<F>>,
) -> Result<F::Output, Pin<Box<F>>> {
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    while share.pool().is_some() {
        let turn = share.turns.acquire().await;
        // Holding the turn while it queues keeps the tenant's other instances out of the queue.
        tokio::task::yield_now().await;
        HAS_HEAVY_TURNS.store(true, Relaxed);
        let started = Instant::now();
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        drop(turn);
        if started.elapsed() > SHORT {
            std::thread::yield_now();
        }
        woken.0.notified().await;
    }
    Err(work)
}

/// Runs `work`, and answers how long it computed. The clock will do for a short while. Over a long
/// one the thread may have been stopped, so its own time is asked for, which takes a system call.
pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    thread_local! {
        static READING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
    }
    let start = Instant::now();
    let recent = READING.get().filter(|(time, _)| start - *time < SHORT);
    let reading = recent.unwrap_or_else(|| (start, thread_time()));
    READING.set(Some(reading));
    let (output, elapsed) = (work(), start.elapsed());
    match elapsed < SHORT {
        true => (output, elapsed),
        false => (output, elapsed.min(thread_time().saturating_sub(reading.1))),
    }
}

fn thread_time() -> Duration {
    // Through the C library: rustix's own way to the clock crashes under Valgrind.
    nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Into::into)
}
