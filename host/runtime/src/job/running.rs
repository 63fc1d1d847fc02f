//! A job in the background, whose output is pulled.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use howdah_storage::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{ErrorDocument, Header, Job, Output, Progress, Summary, cancelled};
use crate::Source;

/// Messages and chunks that wait for the caller before the job does.
const AHEAD: u32 = 8;
/// A step cannot wait to route an error, so a caller that never looks must not cost all memory.
const MAX_UNREAD_ERRORS: usize = 100_000;

/// What a running job has to tell.
#[derive(Debug)]
pub enum Event {
    /// A message of the last step. If it has a body, chunks and then `BodyEnd` follow.
    Message {
        /// Its header.
        header: Header,
        /// Whether it has a body.
        has_body: bool,
    },
    /// The next bytes of that body.
    Chunk(Bytes),
    /// How that body ended. After an error its bytes must not be used.
    BodyEnd(Result<()>),
    /// An error that a step routed.
    Routed(ErrorDocument),
    /// The job has ended and cleaned up. This is the last event.
    End(Result<Summary, ErrorDocument>),
}

type Sender = mpsc::UnboundedSender<(Event, Option<OwnedSemaphorePermit>)>;

/// A job in the background. Dropping this cancels it.
pub struct Running {
    events: mpsc::UnboundedReceiver<(Event, Option<OwnedSemaphorePermit>)>,
    /// Of the last event, which counts as dealt with once the next is asked for.
    in_hand: Option<OwnedSemaphorePermit>,
    progress: Progress,
    cancel: CancellationToken,
    _cancel_if_dropped: DropGuard,
}

impl Running {
    /// Waits for the next event; `None` after `End`. It loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Option<Event> {
        self.in_hand = None;
        let (event, place) = self.events.recv().await?;
        self.in_hand = place;
        if matches!(event, Event::End(_)) {
            self.events.close();
        }
        Some(event)
    }

    /// How far the job is.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Stops the job. `End` follows once it has cleaned up.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl Job {
    /// Runs the job in the background. Its `on-success` waits until all output has been taken.
    pub fn spawn(self) -> Running {
        let (sender, events) = mpsc::unbounded_channel();
        let (progress, cancel) = (self.progress(), self.context.cancel.clone());
        let (errors, unread) = (sender.downgrade(), Arc::new(Semaphore::new(MAX_UNREAD_ERRORS)));
        let job = self.error_view(move |document| {
            let place = unread.clone().try_acquire_owned().map_err(|_| {
                Error::new(ErrorKind::Limit, "100,000 routed errors are unread")
                    .fix("Read the job's events while it runs.")
            })?;
            let sent = errors
                .upgrade()
                .ok_or_else(cancelled)?
                .send((Event::Routed(document.clone()), Some(place)));
            sent.map_err(|_| cancelled())
        });
        tokio::spawn(async move {
            let mut output = Events { sender, room: Arc::new(Semaphore::new(AHEAD as usize)) };
            let outcome = job.run(&mut output).await;
            drop(output.sender.send((Event::End(outcome), None)));
        });
        Running {
            events,
            in_hand: None,
            progress,
            _cancel_if_dropped: cancel.clone().drop_guard(),
            cancel,
        }
    }
}

struct Events {
    sender: Sender,
    room: Arc<Semaphore>,
}

impl Events {
    async fn send(&self, event: Event) -> Result<()> {
        let place = self.room.clone().acquire_owned().await.ok();
        self.sender.send((event, place)).map_err(|_| cancelled())
    }
}

#[async_trait]
impl Output for Events {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        self.send(Event::Message { header, has_body: body.is_some() }).await?;
        let Some(mut body) = body else { return Ok(()) };
        let end = loop {
            match body.next_chunk().await {
                Ok(Some(chunk)) => self.send(Event::Chunk(chunk)).await?,
                end => break end.map(drop),
            }
        };
        self.send(Event::BodyEnd(end.clone())).await.and(end)
    }

    async fn end(&mut self) -> Result<()> {
        self.room.acquire_many(AHEAD).await.map(drop).map_err(|_| cancelled())
    }
}
