//! The sibling instances that run a step's tasks, in the order of their spawning.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use howdah_storage::Result;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::task::TaskTracker;

use super::{Lease, StepContext, cancelled, fairly};
use crate::Source;
use crate::body::Body;
use crate::guest::Instance;

/// Tasks that are spawned and not yet started.
const QUEUE_LENGTH: usize = 256;

pub(crate) static CORES: LazyLock<u32> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32));

pub(crate) struct Work {
    pub request: Vec<u8>,
    pub input: Option<Source>,
    pub outputs: Vec<Body>,
}

/// A task's result, which counts as the job's memory until it is taken.
pub(crate) type Reply = Result<(Vec<u8>, Lease)>;

struct Queued {
    work: Work,
    reply: oneshot::Sender<Reply>,
    memory: Lease,
    place: OwnedSemaphorePermit,
}

pub(crate) struct Workers {
    limit: u32,
    places: Arc<Semaphore>,
    state: Mutex<State>,
    tracker: TaskTracker,
}

#[derive(Default)]
struct State {
    wanted: u32,
    started: u32,
    queue: VecDeque<Queued>,
    idle: Vec<oneshot::Sender<Queued>>,
    is_closed: bool,
}

impl Workers {
    pub fn new(limit: u32) -> Self {
        let state = Mutex::new(State { wanted: CORES.min(limit), ..State::default() });
        Self {
            limit,
            places: Arc::new(Semaphore::new(QUEUE_LENGTH)),
            state,
            tracker: TaskTracker::new(),
        }
    }

    pub fn set_wanted(&self, count: u32) -> u32 {
        let count = count.clamp(1, self.limit);
        self.state.lock().wanted = count;
        count
    }

    /// Hands `work` to an idle worker, else to a new one, else to the queue.
    pub async fn spawn(step: &Arc<StepContext>, work: Work) -> Result<oneshot::Receiver<Reply>> {
        let workers = &step.workers;
        let memory = step.chain.job.budget.memory.lease(work.request.len() as u64)?;
        let place = workers.places.clone().acquire_owned().await.map_err(|_| cancelled())?;
        let (reply, receiver) = oneshot::channel();
        let queued = Queued { work, reply, memory, place };
        let mut state = workers.state.lock();
        if let Some(idle) = state.idle.pop() {
            idle.send(queued).map_err(|_| cancelled())?;
        } else if state.started < state.wanted && state.queue.is_empty() {
            state.started += 1;
            workers
                .tracker
                .spawn(fairly(step.chain.job.account.share.clone(), serve(step.clone(), queued)));
        } else {
            state.queue.push_back(queued);
        }
        Ok(receiver)
    }

    async fn next(&self) -> Option<Queued> {
        let handed = {
            let mut state = self.state.lock();
            if state.is_closed || !state.queue.is_empty() {
                return state.queue.pop_front();
            }
            let (sender, receiver) = oneshot::channel();
            state.idle.push(sender);
            receiver
        };
        handed.await.ok()
    }

    /// Waits for every task, once no more can be spawned.
    pub async fn finish(&self) {
        {
            let mut state = self.state.lock();
            state.is_closed = true;
            state.idle.clear();
        }
        self.tracker.close();
        self.tracker.wait().await;
        // Tasks are left only if the chain has stopped. They hold sources that may hold this step.
        let abandoned = std::mem::take(&mut self.state.lock().queue);
        drop(abandoned);
    }
}

async fn serve(step: Arc<StepContext>, first: Queued) {
    let mut instance = match Instance::new(step.clone()).await {
        Ok(instance) => instance,
        Err(error) => return step.fail(error),
    };
    let mut next = Some(first);
    while let Some(Queued { work, reply, mut memory, place }) = next {
        drop(place);
        let outcome = match instance.run_task(work).await {
            Ok(outcome) => outcome,
            Err(error) => return step.fail(error),
        };
        let outcome =
            outcome.and_then(|bytes| memory.grow_to(bytes.len() as u64).map(|()| (bytes, memory)));
        // Nobody joins this task, so its failure would go unseen.
        if let Err(Err(error)) = reply.send(outcome) {
            step.fail(error);
        }
        next = step.workers.next().await;
    }
}
