//! Messages between steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::BoxFuture;
use howdah_storage::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

use super::{Lease, StepContext, cancelled};
use crate::Source;
use crate::pipeline::Settings;

/// How far a step may run ahead of the next.
const QUEUE_LENGTH: usize = 256;
const MAX_HEADER_BYTES: usize = 1 << 20;
pub(super) const PREVIEW_MESSAGES: u64 = 50;
pub(super) const PREVIEW_BODY_BYTES: u64 = 1 << 20;

/// A place in a sender's series of messages.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub sender: String,
    pub sequence: u64,
}

#[derive(Default)]
pub(crate) struct Message {
    /// A JSON object.
    pub header: String,
    pub body: Option<Source>,
    /// Settings for this message alone.
    pub overrides: Map<String, Value>,
    pub receipt: Option<Receipt>,
    /// Takes the outcome, in place of the step's `on-error`.
    pub reply: Option<ReplyTo>,
    /// Set if the body failed, which is then reported under its producer.
    pub has_failed: Arc<AtomicBool>,
    pub _memory: Option<Lease>,
}

/// Keeps a failure, so that it stands after a crash.
pub(crate) type KeepFailure = Box<dyn FnOnce(Error) -> BoxFuture<'static, Result<()>> + Send>;

/// The sender of a message that wants its outcome. It may have stopped waiting.
pub(crate) struct ReplyTo {
    pub sender: oneshot::Sender<Result<()>>,
    pub keep_failure: Option<KeepFailure>,
}

impl ReplyTo {
    pub fn succeed(self) {
        drop(self.sender.send(Ok(())));
    }

    /// The step must wait for this: a later receipt would make the message look written.
    pub async fn fail(self, error: Error) -> Result<()> {
        if error.kind == ErrorKind::Cancelled {
            return Err(error);
        }
        if let Some(keep) = self.keep_failure {
            keep(error.clone()).await?;
        }
        drop(self.sender.send(Err(error)));
        Ok(())
    }
}

impl Message {
    pub fn new(header: String, body: Option<Source>) -> Self {
        Self { header, body, ..Self::default() }
    }
}

/// `None` is the end of the input. A channel that closes without it has broken off.
pub(crate) type Sender = mpsc::Sender<Option<Message>>;
pub(crate) type Receiver = mpsc::Receiver<Option<Message>>;

pub(crate) fn channel() -> (Sender, Receiver) {
    mpsc::channel(QUEUE_LENGTH)
}

/// A step's output.
pub(crate) struct Outbox {
    step: Arc<StepContext>,
    sender: Option<Sender>,
    sent: u64,
}

impl Outbox {
    pub fn new(step: Arc<StepContext>, sender: Sender) -> Self {
        Self { step, sender: Some(sender), sent: 0 }
    }

    pub async fn emit(&mut self, header: String, body: Option<Source>) -> Result<()> {
        let job = &self.step.chain.job;
        if header.len() > MAX_HEADER_BYTES {
            return Err(Error::new(ErrorKind::Limit, "a message's header is larger than 1 MiB")
                .fix("Put the data in the body."));
        }
        if !header.trim_start().starts_with('{')
            || serde_json::from_str::<serde::de::IgnoredAny>(&header).is_err()
        {
            return Err(Error::new(
                ErrorKind::PluginFailed,
                "a message's header is not a JSON object",
            ));
        }
        let memory = Some(job.budget.memory.lease(header.len() as u64)?);
        let mut message = Message { _memory: memory, ..Message::new(header, None) };
        if let Some(mut body) = body {
            let (step, header, has_failed) =
                (self.step.clone(), message.header.clone(), message.has_failed.clone());
            body.on_failure(move |error| {
                has_failed.store(true, Relaxed);
                step.report_body(error, &header);
            });
            message.body =
                Some(if job.is_validating() { body.take(PREVIEW_BODY_BYTES) } else { body });
        }
        if job.is_validating() && self.sent == PREVIEW_MESSAGES {
            self.end().await;
        }
        self.sent += 1;
        match &self.sender {
            Some(sender) if sender.send(Some(message)).await.is_ok() => Ok(()),
            _ => {
                self.step.is_unwanted.store(true, Relaxed);
                Err(cancelled())
            }
        }
    }

    pub async fn end(&mut self) {
        if let Some(sender) = self.sender.take() {
            // The next step may have ended already.
            let _ = sender.send(None).await;
        }
    }
}

/// A step's input: messages that passed `when`, each with its settings evaluated.
pub(crate) struct Inbox {
    step: Arc<StepContext>,
    receiver: Receiver,
    pub settings: Settings,
    /// What `next` will answer.
    ready: Option<Result<Option<(Message, String)>>>,
    /// Told when the step first asks for input, by when it has opened what it needs.
    pub on_listening: Option<oneshot::Sender<()>>,
}

impl Inbox {
    pub fn new(step: Arc<StepContext>, receiver: Receiver, settings: Settings) -> Self {
        Self { step, receiver, settings, ready: None, on_listening: None }
    }

    /// Waits until `next` would not, or else until `interruption`, and answers which.
    pub async fn wait(&mut self, interruption: impl Future<Output = ()>) -> bool {
        self.on_listening.take().map(|listening| listening.send(()));
        self.step.chain.job.message_in_hand.lock().take();
        let mut interruption = std::pin::pin!(interruption);
        while self.ready.is_none() {
            // Tokio may make `recv` pause although a message waits, which would look like none.
            let received = match self.receiver.try_recv() {
                Ok(item) => Some(item),
                Err(_) => tokio::select! {
                    biased;
                    received = self.receiver.recv() => received,
                    () = &mut interruption => return false,
                },
            };
            self.ready = match received {
                Some(Some(message)) => {
                    self.admit(message).await.transpose().map(|admitted| admitted.map(Some))
                }
                Some(None) => Some(Ok(None)),
                None => Some(Err(cancelled())),
            };
        }
        true
    }

    /// The next message and its settings as JSON.
    pub async fn next(&mut self) -> Result<Option<(Message, String)>> {
        self.wait(std::future::pending()).await;
        self.step.chain.ensure_running()?;
        let next = self.ready.take().unwrap_or(Ok(None));
        match &next {
            Ok(Some((Message { reply: Some(_), receipt, .. }, _))) => {
                let job = &self.step.chain.job;
                job.budget.renew();
                *job.message_in_hand.lock() = receipt.as_ref().map(|receipt| receipt.sequence);
            }
            Ok(Some(_)) => {}
            end => self.ready = Some(end.as_ref().map(|_| None).map_err(Clone::clone)),
        }
        next
    }

    /// The settings of an aggregating step.
    pub async fn step_settings(&mut self) -> Result<String> {
        if self.settings.is_unevaluated() {
            self.wait(std::future::pending()).await;
        }
        // With no message, an expression that needs one fails, and there is nothing to do anyway.
        self.settings.for_header("{}", &Map::new()).await.map_err(|_| {
            self.step.is_unwanted.store(true, Relaxed);
            cancelled()
        })
    }

    /// `None` for a message that is dropped.
    async fn admit(&mut self, mut message: Message) -> Result<Option<(Message, String)>> {
        if let Some(body) = &mut message.body {
            let (step, was_reported) = (Arc::downgrade(&self.step), message.has_failed.clone());
            body.on_failure(move |error| {
                step.upgrade()
                    .filter(|_| was_reported.load(Relaxed))
                    .inspect(|step| step.note_failed_input(error));
            });
        }
        let settings = match self.settings.admits(&message.header).await {
            Ok(true) => self.settings.for_header(&message.header, &message.overrides).await,
            Ok(false) => return Ok(None),
            Err(error) => Err(error),
        };
        match (settings, message.reply.take()) {
            (Ok(settings), reply) => return Ok(Some((Message { reply, ..message }, settings))),
            (Err(error), Some(reply)) => reply.fail(error).await?,
            (Err(error), None) => self.step.report(error, Some(&message.header))?,
        }
        Ok(None)
    }
}
