//! Bounded pipes between instances.
//!
//! A body that nobody reads yet may fill its step's shared buffers, so that later entries are
//! produced while earlier ones are consumed. A body that is being read has a window of its own
//! instead, so later bodies can never starve it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use async_trait::async_trait;
use bytes::Bytes;
use howdah_storage::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::{Sink, Source};
use crate::job::{Lease, Meter};

const SHARED_BYTES: usize = 24 << 20;
const WINDOW_BYTES: usize = 1 << 20;
/// What even the smallest chunk counts as, for its bookkeeping.
const MIN_COST: usize = 256;

/// The buffers that the bodies of one step share.
pub(crate) struct Buffers {
    room: Arc<Semaphore>,
    memory: Arc<Meter>,
}

impl Buffers {
    /// What is buffered also counts against `memory`, and takes at most an eighth of it.
    pub fn new(memory: Arc<Meter>) -> Self {
        let room = SHARED_BYTES.min((memory.limit() / 8).try_into().unwrap_or(usize::MAX));
        Self { room: Arc::new(Semaphore::new(room)), memory }
    }

    pub fn pipe(&self) -> (Body, Source) {
        let pipe = Arc::new(Pipe::default());
        let reader = Reader(pipe.clone());
        let source = Source::new(futures::stream::poll_fn(move |context| reader.poll(context)));
        (Body { pipe, room: self.room.clone(), memory: self.memory.clone() }, source)
    }
}

#[derive(Default)]
struct Pipe {
    state: Mutex<State>,
    /// Signalled when the reader takes a chunk, starts to wait or goes away.
    reader_moved: Notify,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Chunk>,
    cost: usize,
    end: Option<Result<()>>,
    is_being_read: bool,
    is_dropped: bool,
    reader: Option<Waker>,
}

struct Chunk {
    bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
    _memory: Lease,
}

fn cost(bytes: &Bytes) -> usize {
    bytes.len().max(MIN_COST)
}

impl Pipe {
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}

struct Reader(Arc<Pipe>);

impl Reader {
    fn poll(&self, context: &mut Context) -> Poll<Option<Result<Bytes>>> {
        let mut state = self.0.state.lock();
        state.is_being_read = true;
        self.0.reader_moved.notify_one();
        // A failure overtakes the chunks before it, since they must not be published anyway.
        if let Some(Err(error)) = &state.end {
            return Poll::Ready(Some(Err(error.clone())));
        }
        if let Some(Chunk { bytes, .. }) = state.chunks.pop_front() {
            state.cost -= cost(&bytes);
            return Poll::Ready(Some(Ok(bytes)));
        }
        if state.end.is_some() {
            return Poll::Ready(None);
        }
        state.reader = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.change(|state| {
            state.is_dropped = true;
            state.chunks.clear();
        });
        self.0.reader_moved.notify_one();
    }
}

/// The writing end.
pub struct Body {
    pipe: Arc<Pipe>,
    room: Arc<Semaphore>,
    memory: Arc<Meter>,
}

impl Body {
    pub(crate) fn finish(self, outcome: Result<()>) {
        self.pipe.change(|state| state.end = Some(outcome));
    }

    /// Waits for room: in the window once the body is being read, else in the shared buffers.
    async fn make_room(&self, cost: usize) -> Result<Option<OwnedSemaphorePermit>> {
        loop {
            let moved = self.pipe.reader_moved.notified();
            let is_being_read = {
                let state = self.pipe.state.lock();
                if state.is_dropped {
                    return Err(Error::new(
                        ErrorKind::Cancelled,
                        "nobody reads this body any more",
                    ));
                }
                if state.is_being_read && state.cost < WINDOW_BYTES {
                    return Ok(None);
                }
                state.is_being_read
            };
            tokio::select! {
                biased;
                room = self.room.clone().acquire_many_owned(cost as u32), if !is_being_read => return Ok(room.ok()),
                () = moved => {}
            }
        }
    }
}

#[async_trait]
impl Sink for Body {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let bytes = bytes.split_to(bytes.len().min(WINDOW_BYTES));
            let cost = cost(&bytes);
            let chunk = Chunk {
                _room: self.make_room(cost).await?,
                _memory: self.memory.lease(cost as u64)?,
                bytes,
            };
            self.pipe.change(|state| {
                state.cost += cost;
                state.chunks.push_back(chunk);
            });
        }
        Ok(())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        let unfinished = || {
            Err(Error::new(ErrorKind::PluginFailed, "a body was dropped before it was finished"))
        };
        self.pipe.change(|state| {
            state.end.get_or_insert_with(unfinished);
        });
    }
}
