//! Work in the background, which the caller feeds and whose events it pulls.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use howdah_runtime::{
    CancellationToken, Error, ErrorKind, Handle, Progress, ProgressReport, Result, Source,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::DropGuard;

use crate::boundary::{Failure, panicked};
use crate::registry::runtime;

/// Events and chunks that wait for the caller before the work does.
const AHEAD: usize = 8;
const UNREAD_ASIDE_BYTES: usize = 64 << 20;

pub(crate) enum Item {
    Event(Value),
    Chunks(Vec<Bytes>),
    BodyEnd(Result<()>),
    /// Is answered when the caller comes to it, and so has dealt with all before it.
    Mark(oneshot::Sender<()>),
}

/// The work's side of a task.
#[derive(Clone)]
pub(crate) struct Link {
    items: mpsc::Sender<Item>,
    /// For what cannot wait. It may overtake the items.
    asides: mpsc::UnboundedSender<(Value, OwnedSemaphorePermit)>,
    room_aside: Arc<Semaphore>,
    pub cancel: CancellationToken,
    pub progress: Arc<OnceLock<Progress>>,
    pub handle: Arc<OnceLock<Arc<Handle>>>,
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the task was stopped")
}

impl Link {
    pub async fn send(&self, item: Item) -> Result<()> {
        self.cancel
            .run_until_cancelled(self.items.send(item))
            .await
            .and_then(Result::ok)
            .ok_or_else(cancelled)
    }

    pub fn aside(&self, event: Value) -> Result<()> {
        let bytes = u32::try_from(event.to_string().len()).unwrap_or(u32::MAX);
        let room = self.room_aside.clone().try_acquire_many_owned(bytes).map_err(|_| {
            Error::new(ErrorKind::Limit, "64 MiB of events are unread")
                .fix("Read them as they come.")
        })?;
        drop(self.asides.send((event, room)));
        Ok(())
    }

    /// Waits until the caller has asked for more than was sent.
    pub async fn delivered(&self) -> Result<()> {
        let (mark, reached) = oneshot::channel();
        self.send(Item::Mark(mark)).await?;
        self.cancel.run_until_cancelled(reached).await.and_then(Result::ok).ok_or_else(cancelled)
    }
}

type Input = mpsc::Sender<Option<Result<Bytes>>>;

pub(crate) struct Task {
    input: Mutex<Option<Input>>,
    reader: tokio::sync::Mutex<Reader>,
    cancel: CancellationToken,
    ended: CancellationToken,
    progress: Arc<OnceLock<Progress>>,
    pub handle: Arc<OnceLock<Arc<Handle>>>,
    _cancel_if_dropped: DropGuard,
}

struct Reader {
    items: mpsc::Receiver<Item>,
    asides: mpsc::UnboundedReceiver<(Value, OwnedSemaphorePermit)>,
    outcome: Arc<OnceLock<Result<Value, Failure>>>,
    ended: CancellationToken,
    /// What is unread of the last chunks.
    chunks: VecDeque<Bytes>,
    /// `None` while more of the last message's body is to come.
    body_end: Option<Result<()>>,
}

impl Task {
    /// `work` gets the task's input, and must end soon after its link is cancelled.
    pub fn start<F>(work: impl FnOnce(Link, Source) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Value, Failure>> + Send + 'static,
    {
        let ((sender, items), (aside_sender, asides)) =
            (mpsc::channel(AHEAD), mpsc::unbounded_channel());
        let (cancel, ended, (input, source)) =
            (CancellationToken::new(), CancellationToken::new(), Source::channel());
        let link = Link {
            items: sender,
            asides: aside_sender,
            room_aside: Semaphore::new(UNREAD_ASIDE_BYTES).into(),
            cancel: cancel.clone(),
            progress: Arc::default(),
            handle: Arc::default(),
        };
        let (progress, handle, outcome) =
            (link.progress.clone(), link.handle.clone(), Arc::new(OnceLock::new()));
        let (work, end, result) = (work(link, source), ended.clone(), outcome.clone());
        runtime()?.spawn(async move {
            let worked = std::panic::AssertUnwindSafe(work).catch_unwind().await;
            drop(result.set(worked.unwrap_or_else(|_| Err(panicked().into()))));
            end.cancel();
        });
        let reader = Reader {
            items,
            asides,
            outcome,
            ended: ended.clone(),
            chunks: VecDeque::new(),
            body_end: Some(Ok(())),
        };
        let _cancel_if_dropped = cancel.clone().drop_guard();
        Ok(Self {
            input: Mutex::new(Some(input)),
            reader: reader.into(),
            cancel,
            ended,
            progress,
            handle,
            _cancel_if_dropped,
        })
    }

    /// False if the time passed first.
    pub fn write(&self, bytes: impl FnOnce() -> Bytes, patience: Duration) -> Result<bool> {
        let input =
            self.input.lock().clone().ok_or_else(|| Error::invalid("the input has ended"))?;
        let Some(room) = within(patience, self.ended.run_until_cancelled(input.reserve()))? else {
            return Ok(false);
        };
        let unwanted = || {
            Error::new(ErrorKind::Cancelled, "the task wants no more input")
                .fix("Read its outcome.")
        };
        room.and_then(Result::ok).ok_or_else(unwanted)?.send(Some(Ok(bytes())));
        Ok(true)
    }

    pub fn end_input(&self, failure: Option<&str>) -> Result<()> {
        let input =
            self.input.lock().take().ok_or_else(|| Error::invalid("the input has ended"))?;
        let end = failure.map(|cause| {
            Err(Error::new(ErrorKind::Other, format!("the input failed: {cause}"))
                .fix("Mend its source, and run it again."))
        });
        runtime()?.spawn(async move { drop(input.send(end).await) });
        Ok(())
    }

    pub fn next(&self, patience: Duration) -> Result<Option<Value>, Failure> {
        within(patience, async { self.reader.lock().await.next().await })?.transpose()
    }

    pub fn read(
        &self,
        buffer: &mut [MaybeUninit<u8>],
        patience: Duration,
    ) -> Result<Option<usize>, Failure> {
        within(patience, async { self.reader.lock().await.read(buffer).await })?.transpose()
    }

    pub fn progress(&self) -> ProgressReport {
        self.progress.get().map(Progress::report).unwrap_or_default()
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub async fn stop(&self) {
        self.cancel();
        self.ended.cancelled().await;
    }
}

/// `None` if the time passed first.
fn within<T>(patience: Duration, wait: impl Future<Output = T>) -> Result<Option<T>> {
    Ok(runtime()?.block_on(async { tokio::time::timeout(patience, wait).await.ok() }))
}

impl Reader {
    /// `None` once the work has ended and all its items are taken.
    async fn item(&mut self) -> Option<Item> {
        tokio::select! {
            biased;
            Some(item) = self.items.recv() => Some(item),
            () = self.ended.cancelled() => self.items.try_recv().ok(),
        }
    }

    fn outcome(&self) -> Result<Value, Failure> {
        self.outcome.get().cloned().unwrap_or_else(|| Err(panicked().into()))
    }

    async fn next(&mut self) -> Result<Value, Failure> {
        (self.chunks, self.body_end) = (VecDeque::new(), Some(Ok(())));
        loop {
            let item = tokio::select! {
                biased;
                Some((aside, _)) = self.asides.recv() => return Ok(aside),
                Some(item) = self.items.recv() => Some(item),
                () = self.ended.cancelled() => self.items.try_recv().ok(),
            };
            match item {
                Some(Item::Event(event)) => {
                    self.body_end = (event["body"] != true).then_some(Ok(()));
                    return Ok(event);
                }
                Some(Item::Mark(mark)) => drop(mark.send(())),
                Some(Item::Chunks(_) | Item::BodyEnd(_)) => {}
                None => {
                    return self
                        .asides
                        .try_recv()
                        .map(|(aside, _)| aside)
                        .or_else(|_| self.outcome().map(|value| json!({ "end": value })));
                }
            }
        }
    }

    async fn read(&mut self, buffer: &mut [MaybeUninit<u8>]) -> Result<usize, Failure> {
        let mut length = 0;
        while length < buffer.len() {
            if let Some(chunk) = self.chunks.front_mut() {
                let piece = chunk.split_to(chunk.len().min(buffer.len() - length));
                self.chunks.pop_front_if(|chunk| chunk.is_empty());
                length += buffer[length..][..piece.len()].write_copy_of_slice(&piece).len();
                continue;
            }
            // Only the first wait may be cut short by the timeout, or bytes would be lost.
            let item = match (&self.body_end, length) {
                (Some(end), 0) => return Ok(end.clone().map(|()| 0)?),
                (None, 0) => self.item().await,
                (None, _) if !self.items.is_empty() => self.items.try_recv().ok(),
                _ => break,
            };
            match item {
                Some(Item::Chunks(chunks)) => self.chunks = chunks.into(),
                Some(Item::BodyEnd(end)) => self.body_end = Some(end),
                _ => return Err(self.outcome().err().unwrap_or_else(|| cancelled().into())),
            }
        }
        Ok(length)
    }
}
