//! Handles: a running `writer.roll` step that takes many writes.

mod outcome;
mod queue;
mod write;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use howdah_storage::{Error, ErrorKind, Location, Result};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinHandle;

use self::outcome::{Awaited, await_outcome, call_back, id_of};
use self::queue::Queue;
pub use self::write::{Write, WriteReply, WriteStatus};
use crate::body::{Piece, Spool};
use crate::document::unknown;
use crate::gate::{Gate, Place};
use crate::job::{self, Chain, Message, ReplyTo, cancelled};
use crate::state::name_for;
use crate::{
    ErrorDocument, Header, Host, JobBuilder, Output, Pipeline, Source, Step, Summary, Verb,
};

type Callback = Box<dyn Fn(WriteReply) -> BoxFuture<'static, Result<()>> + Send + Sync>;
type Callbacks = BTreeMap<String, Callback>;

/// What a write that waits for its callback takes of the job's memory.
const AWAITED_BYTES: u64 = 1024;

/// A handle that is being set up. See [`Host::handle`].
#[must_use]
pub struct HandleBuilder {
    job: Result<JobBuilder>,
    callbacks: Callbacks,
    on_file: OnFile,
}

struct OnFile(Box<dyn FnMut(Header) + Send>);

#[async_trait]
impl Output for OnFile {
    async fn message(&mut self, header: Header, _: Option<Source>) -> Result<()> {
        (self.0)(header);
        Ok(())
    }
}

impl HandleBuilder {
    pub(crate) fn new(host: &Host, settings: Value) -> Self {
        let job = refuse_expressions(&settings)
            .map(|()| host.job(Pipeline::of([Step::new("writer.roll", settings)])));
        Self { job, callbacks: Callbacks::new(), on_file: OnFile(Box::new(drop)) }
    }

    /// Opens it for a tenant, or with `None` for the operator.
    pub fn tenant(self, tenant: Option<&str>) -> Self {
        Self { job: self.job.map(|job| job.tenant(tenant)), ..self }
    }

    /// Registers a callback that async writes can name. It is called in the order of the writes,
    /// at least once for each, and must not block.
    pub fn callback(
        self,
        name: &str,
        callback: impl Fn(WriteReply) + Send + Sync + 'static,
    ) -> Self {
        self.async_callback(name, move |reply| {
            callback(reply);
            std::future::ready(Ok(()))
        })
    }

    /// As [`Self::callback`]. If it fails, the next open of the same file makes it again.
    pub fn async_callback<F>(
        mut self,
        name: &str,
        callback: impl Fn(WriteReply) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.callbacks.insert(name.into(), Box::new(move |reply| callback(reply).boxed()));
        self
    }

    /// Stops the handle, as [`Handle::suspend`] does, once `token` is cancelled.
    pub fn cancel_on(self, token: &crate::CancellationToken) -> Self {
        Self { job: self.job.map(|job| job.cancel_on(token)), ..self }
    }

    /// Takes the output for each file that is closed.
    pub fn on_file(self, on_file: impl FnMut(Header) + Send + 'static) -> Self {
        Self { on_file: OnFile(Box::new(on_file)), ..self }
    }

    /// Opens the file. What a crash left in it is kept, and async writes that were submitted
    /// before the crash are written now.
    pub async fn open(self) -> Result<Handle> {
        let Self { job, callbacks, mut on_file } = self;
        let job = job?.prepare().await?;
        let (chain, (sender, receiver), (on_listening, listening)) =
            (job.main_chain(), job::channel(), oneshot::channel());
        let running =
            tokio::spawn(async move { job.serve(receiver, on_listening, &mut on_file).await });
        let (submitted, outcomes) = mpsc::unbounded_channel();
        let callbacks = Arc::new(callbacks);
        let calling_back = tokio::spawn(call_back(outcomes, callbacks.clone()));
        let open =
            Open { chain: chain.clone(), sender, submitted, queue: None, running, calling_back };
        let handle = Handle {
            chain,
            callbacks,
            open: Arc::new(Mutex::new(Some(open))),
            runtime: tokio::runtime::Handle::current(),
        };
        let resumed = match listening.await {
            Ok(()) => handle.resume().await,
            Err(_) => Err(cancelled()),
        };
        match resumed {
            Ok(()) => Ok(handle),
            Err(error) => Err(handle.close().await.err().unwrap_or(error)),
        }
    }
}

/// An open rolling file. It can be shared: writes that arrive together share one flush.
///
/// Dropping it closes the file in the background; [`Handle::close`] also tells how that went.
pub struct Handle {
    chain: Arc<Chain>,
    callbacks: Arc<Callbacks>,
    /// Locked while a write takes its place in the order.
    open: Arc<Mutex<Option<Open>>>,
    runtime: tokio::runtime::Handle,
}

struct Open {
    chain: Arc<Chain>,
    sender: job::Sender,
    submitted: mpsc::UnboundedSender<Awaited>,
    /// Made by the first async write.
    queue: Option<Queue>,
    running: JoinHandle<Result<Summary, ErrorDocument>>,
    calling_back: JoinHandle<()>,
}

impl Handle {
    /// Adds one message to the file.
    pub async fn write(&self, write: Write) -> WriteReply {
        if write.is_async {
            return self
                .submit(write)
                .await
                .map_or_else(|error| WriteReply::ended(Err(error), None), WriteReply::submitted);
        }
        WriteReply::ended(self.write_now(write).await, None)
    }

    /// Writes what was submitted, makes the callbacks, and gives the file its real name.
    pub async fn close(&self) -> Result<()> {
        self.open.lock().await.take().ok_or_else(closed)?.close(false).await
    }

    /// Lets go of the file without finishing it. The next open with the same settings goes on
    /// from there, with every write that was acknowledged or submitted.
    pub async fn suspend(&self) {
        self.chain.job.cancel.cancel();
        let open = self.open.lock().await.take();
        if let Some(open) = open {
            // It ends as cancelled, or by the failure that `stopped` tells.
            let _ = open.close(true).await;
        }
    }

    /// Waits until the handle has failed or is suspended, and answers why.
    pub async fn stopped(&self) -> Error {
        self.chain.stopped.cancelled().await;
        self.failure()
    }

    async fn write_now(&self, mut write: Write) -> Result<()> {
        let (sender, outcome) = oneshot::channel();
        let reply = ReplyTo { sender, keep_failure: None };
        let (overrides, body) = (write.overrides(), self.spool(write).await?.read());
        let message =
            Message { overrides, reply: Some(reply), ..Message::new("{}".into(), Some(body)) };
        self.open
            .lock()
            .await
            .as_ref()
            .ok_or_else(closed)?
            .sender
            .send(Some(message))
            .await
            .map_err(|_| self.failure())?;
        outcome.await.map_err(|_| self.failure())?
    }

    async fn submit(&self, mut write: Write) -> Result<String> {
        let (callback, key) = (write.callback.take(), write.key.take());
        if let Some(name) = callback.as_ref().filter(|name| !self.callbacks.contains_key(*name)) {
            return Err(unknown("callback", name, self.callbacks.keys().map(String::as_str)));
        }
        let (overrides, body) = (write.overrides(), self.spool(write).await?.pieces(0, u64::MAX)?);
        let budget = &self.chain.job.budget;
        let held = budget.memory.lease(AWAITED_BYTES)?;
        let mut guard = self.open.clone().lock_owned().await;
        let open = guard.as_mut().ok_or_else(closed)?;
        // Room first, so that a write that is on disk is in the step's queue too.
        let room = open.sender.clone().reserve_owned().await.map_err(|_| self.failure())?;
        let queue = match open.queue.clone() {
            Some(queue) => queue,
            None => open.queue.insert(Queue::open(self.queue_path()?).await?).clone(),
        };
        let awaiting = open.submitted.clone();
        // Shielded, and with the lock, because a caller that gives up must neither split
        // those two nor let a later write overtake this one.
        let enqueue = async move {
            let _in_order = guard;
            if let Some(key) = &key
                && let Some(earlier) = queue.find(key).await?
            {
                return Ok(id_of(&earlier));
            }
            let submitted = queue.push(body.clone(), overrides, callback, key).await?;
            let id = id_of(&submitted.receipt);
            let body = Source::new(Piece::stream_all(body));
            if let Some(message) = await_outcome(&awaiting, &queue, submitted, body, Some(held)) {
                room.send(Some(message));
            }
            Ok(id)
        };
        self.chain.job.shield(enqueue).await
    }

    /// Sends again what was submitted before a crash.
    async fn resume(&self) -> Result<()> {
        let (path, mut open) = (self.queue_path()?, self.open.lock().await);
        let Some(open) = open.as_mut().filter(|_| path.exists()) else { return Ok(()) };
        let queue = open.queue.insert(Queue::open(path).await?).clone();
        for submitted in queue.unfinished().await? {
            let body = queue.body(submitted.receipt.sequence);
            if let Some(message) = await_outcome(&open.submitted, &queue, submitted, body, None) {
                open.sender.send(Some(message)).await.map_err(|_| self.failure())?;
            }
        }
        Ok(())
    }

    /// The step holds its file exclusively, which makes the queue named after it exclusive too.
    fn queue_path(&self) -> Result<PathBuf> {
        let job = &self.chain.job;
        let file = job.rolling_file.lock().clone().unwrap_or_else(|| job.id.clone());
        Ok(job
            .host
            .0
            .state
            .folder("queues")?
            .join(name_for(&[&job.account.key(), &file]))
            .with_extension("sqlite"))
    }

    /// Takes the whole message first, so that a slow source holds up no other write.
    async fn spool(&self, write: Write) -> Result<Spool> {
        let mut body = match write {
            Write { bytes: Some(bytes), .. } => Source::from_bytes(bytes),
            Write { stream: Some(stream), .. } => stream,
            Write { string: Some(text), .. } => Source::from_bytes(text),
            Write { local_file_path: Some(path), .. } => {
                let place =
                    Place { location: Location::local(&path)?.to_string(), ..Place::default() };
                Gate::new(self.chain.clone(), "writer", true, &[Verb::Read])
                    .open(&place)
                    .await?
                    .read(0, u64::MAX)
            }
            Write { reader: Some(reader), .. } => Source::from_blocking_reader(reader),
            _ => {
                return Err(Error::invalid("the write has no data")
                    .fix("Give bytes, a stream, a string, a local file or a reader."));
            }
        };
        let mut spool = Spool::new(self.chain.job.clone());
        body.splice(&mut spool, u64::MAX).await.map(|_| spool)
    }

    fn failure(&self) -> Error {
        self.chain.failure().map_or_else(cancelled, |failure| failure.error)
    }
}

impl Open {
    async fn close(self, is_suspended: bool) -> Result<()> {
        // A step that has failed tells so when it is joined.
        let _ = self.sender.send(None).await;
        let ended = self.running.await.map_err(|_| cancelled())?;
        drop(self.submitted);
        self.calling_back.await.map_err(|_| Error::invalid("a callback panicked"))?;
        if let Some(queue) = self.queue {
            let in_hand = self.chain.job.message_in_hand.lock().take();
            if let (Some(sequence), Err(ErrorDocument { error, .. })) = (in_hand, &ended)
                && matches!(error.kind, ErrorKind::Limit | ErrorKind::PluginFailed)
            {
                queue.blame(sequence, error).await?;
            }
            queue.close(is_suspended || ended.is_err()).await?;
        }
        ended.map(drop).map_err(|failure| failure.error)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let open = self.open.clone();
        self.runtime.spawn(async move {
            let open = open.lock().await.take();
            if let Some(open) = open
                && let Err(error) = open.close(false).await
            {
                tracing::warn!("a handle was not closed: {error}");
            }
        });
    }
}

fn closed() -> Error {
    Error::invalid("the handle is closed").fix("Open another.")
}

/// An expression could name another file after a crash, and what was submitted would be lost.
fn refuse_expressions(value: &Value) -> Result<()> {
    match value {
        Value::Object(members) if members.contains_key("expr") => {
            Err(Error::invalid("a handle's setting cannot be an expression")
                .fix("Give the value itself."))
        }
        Value::Object(members) => members.iter().try_for_each(|(name, member)| {
            refuse_expressions(member).map_err(|error| error.within(name))
        }),
        Value::Array(items) => items.iter().try_for_each(refuse_expressions),
        _ => Ok(()),
    }
}
