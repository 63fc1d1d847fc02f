//! Running a job.

mod budget;
mod builder;
mod chain;
mod context;
mod fairness;
mod mailbox;
mod meter;
mod progress;
mod running;
mod step;
mod workers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use howdah_storage::{Error, ErrorKind, Result};
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

pub(crate) use self::budget::{Budget, MemoryLimiter};
pub use self::builder::JobBuilder;
pub use self::chain::ErrorDocument;
pub(crate) use self::chain::{Chain, ErrorView, cancelled};
pub(crate) use self::context::JobContext;
pub use self::context::Summary;
pub(crate) use self::fairness::{Share, fairly, time_slice};
pub(crate) use self::mailbox::{
    Inbox, Message, Outbox, Receipt, Receiver, ReplyTo, Sender, channel,
};
pub(crate) use self::meter::{Lease, Meter};
pub use self::progress::{Progress, ProgressReport};
pub use self::running::{Event, Running};
pub(crate) use self::step::StepContext;
pub(crate) use self::workers::{CORES, Reply, Work, Workers};
use crate::pipeline::{Plan, PlannedChain, PlannedStep};
use crate::{OperationKind, Source};

/// A message's header.
pub type Header = Map<String, Value>;

/// Takes a job's output: the messages of its last step.
#[async_trait]
pub trait Output: Send {
    /// Takes one message. A body that is dropped is cancelled. An error fails the job, unless it
    /// is the body's own, which falls under the `on-error` of the step that produced it.
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()>;

    /// As [`Self::message`], with the header as the text of a JSON object. An output that has a
    /// type of its own for it can save the parsing.
    async fn message_as_json(&mut self, header: &str, body: Option<Source>) -> Result<()> {
        let header = serde_json::from_str(header).map_err(|fault| {
            Error::new(
                ErrorKind::PluginFailed,
                format!("a message's header is not usable: {fault}"),
            )
        })?;
        self.message(header, body).await
    }

    /// Called after the last message, before `on-success` runs. An error fails the job.
    async fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Keeps the headers. It reads each body to its end, so that a damaged one is noticed.
#[async_trait]
impl Output for Vec<Header> {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        drain(body).await.map(|()| self.push(header))
    }
}

struct Discard;

#[async_trait]
impl Output for Discard {
    async fn message(&mut self, _: Header, body: Option<Source>) -> Result<()> {
        drain(body).await
    }
}

async fn drain(body: Option<Source>) -> Result<()> {
    let Some(mut body) = body else { return Ok(()) };
    while body.next_chunk().await?.is_some() {}
    Ok(())
}

/// A job that is checked and ready to run.
#[must_use]
pub struct Job {
    pub(crate) context: Arc<JobContext>,
    plan: Plan,
    input: BoxStream<'static, Result<Message>>,
    is_validation: bool,
    _slot: Lease,
}

impl Job {
    fn new(
        context: Arc<JobContext>,
        plan: Plan,
        input: BoxStream<'static, Result<Message>>,
        is_validation: bool,
        slot: Lease,
    ) -> Self {
        Self { context, plan, input, is_validation, _slot: slot }
    }

    /// What the audit log calls this job.
    pub fn id(&self) -> &str {
        &self.context.id
    }

    /// Sends each error that a step routes to `view`. If that fails, so does the job.
    pub fn error_view(
        self,
        view: impl Fn(&ErrorDocument) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        *self.context.error_view.lock() = Some(Arc::new(view));
        self
    }

    /// How far the job is, while it runs.
    pub fn progress(&self) -> Progress {
        self.context.progress.clone()
    }

    /// Runs the job, and answers the headers of its output.
    pub async fn collect(self) -> Result<(Vec<Header>, Summary), ErrorDocument> {
        let mut headers = Vec::new();
        self.run(&mut headers).await.map(|summary| (headers, summary))
    }

    /// Runs the job. When this returns, nothing of it is left staged or running, unless a
    /// server has stopped answering. Dropping the
    /// future cancels the job, which then cleans up in the background.
    pub async fn run(self, output: &mut dyn Output) -> Result<Summary, ErrorDocument> {
        let Self { context, plan, input, is_validation, _slot } = self;
        let _cancel_if_dropped = context.cancel.clone().drop_guard();
        let outcome = if is_validation {
            validate(&context, plan, input, output).await
        } else {
            execute(&context, plan, input, output).await
        };
        let summary = context.finish(outcome.is_err()).await;
        outcome.map(|()| summary).map_err(|mut failure| {
            // A step that is stopped cannot say so itself.
            let appended = context.bytes_appended.load(Relaxed);
            if failure.step.is_none() && appended > 0 && !is_validation {
                failure.error.message += &format!("; {appended} appended bytes landed");
                failure.error.resolution =
                    "Send only what is missing: a second run appends them again.".into();
            }
            failure
        })
    }

    /// Runs the main chain on messages that keep coming, with no limit on wall time.
    pub(crate) async fn serve(
        self,
        input: Receiver,
        on_listening: oneshot::Sender<()>,
        output: &mut dyn Output,
    ) -> Result<Summary, ErrorDocument> {
        let outcome = run_steps(self.plan.main, input, Some(on_listening), output).await;
        let summary = self.context.finish(outcome.is_err()).await;
        outcome.map(|()| summary)
    }

    pub(crate) fn main_chain(&self) -> Arc<Chain> {
        self.plan.main.chain.clone()
    }
}

type Input = BoxStream<'static, Result<Message>>;

fn only(header: String) -> Input {
    futures::stream::iter([Ok(Message::new(header, None))]).boxed()
}

async fn execute(
    job: &JobContext,
    plan: Plan,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    // What follows may remove the source, so the files must not be only in a cache by then.
    job.wants_durable_files.store(!plan.on_success.steps.is_empty(), Relaxed);
    let is_cut_short = plan.main.has_disabled_step && !plan.on_success.steps.is_empty();
    job.sightings.record(!plan.on_success.steps.is_empty());
    let outcome = run_chain(plan.main, input, output).await;
    job.sightings.record(false);
    job.settle(outcome.is_err()).await;
    let summary = job.summary.lock().clone();
    match outcome {
        Ok(()) if summary.routed + summary.discarded > 0 => Ok(()),
        Ok(()) if is_cut_short => {
            tracing::warn!("on-success does not run, because a step is disabled");
            Ok(())
        }
        Ok(()) => run_chain(plan.on_success, only("{}".into()), &mut Discard).await,
        Err(failure) if job.cancel.is_cancelled() => Err(failure),
        Err(mut failure) => {
            let header = serde_json::to_string(&failure).unwrap_or_default();
            if let Err(second) = run_chain(plan.on_failure, only(header), &mut Discard).await {
                failure.error.message += &format!(" (on-failure failed too: {second})");
            }
            Err(failure)
        }
    }
}

async fn validate(
    job: &JobContext,
    mut plan: Plan,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    job.is_validating.store(true, Relaxed);
    for planned in [&mut plan.main, &mut plan.on_success, &mut plan.on_failure] {
        let (chain, mut steps) = (planned.chain.clone(), std::mem::take(&mut planned.steps));
        let checking = async move {
            for step in &mut steps {
                let checked = chain.within_wall_time(step.check()).await;
                checked.unwrap_or_else(|error| step.context.fail(error));
            }
            steps
        };
        planned.steps = fairly(job.account.share.clone(), checking).await;
        planned.chain.failure().map_or(Ok(()), Err)?;
    }
    // A step after one that does not run would get no input.
    let previewed = plan.main.steps.iter().take_while(|step| step.runs_in_validation).count();
    plan.main.steps.truncate(previewed);
    let input = input.take(mailbox::PREVIEW_MESSAGES as usize).map_ok(|message| Message {
        body: message.body.map(|body| body.take(mailbox::PREVIEW_BODY_BYTES)),
        ..message
    });
    let input = input.boxed();
    match run_chain(plan.main, input, output).await {
        // The preview has read all that it may.
        Err(failure)
            if failure.error.kind == ErrorKind::Cancelled && !job.cancel.is_cancelled() =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

async fn run_chain(
    planned: PlannedChain,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    let Some(first) = planned.steps.first() else { return Ok(()) };
    let needs_no_input = first.kind == OperationKind::Source && planned.source_runs_once;
    let mut input = if needs_no_input { only("{}".into()) } else { input };
    let (chain, (sender, receiver)) = (planned.chain.clone(), channel());
    let feed = async {
        while let Some(message) = input.next().await {
            match message {
                Ok(message) => drop(sender.send(Some(message)).await),
                Err(error) => chain.fail(error.into()),
            }
        }
        drop(sender.send(None).await);
        std::future::pending().await
    };
    let run = async {
        tokio::select! {
            outcome = run_steps(planned, receiver, None, output) => outcome,
            never = feed => never,
        }
    };
    chain.within_wall_time(run).await
}

async fn run_steps(
    planned: PlannedChain,
    mut input: Receiver,
    mut on_listening: Option<oneshot::Sender<()>>,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    let (chain, mut running) = (planned.chain, JoinSet::new());
    for step in planned.steps {
        let (sender, receiver) = channel();
        let step =
            run_step(step, std::mem::replace(&mut input, receiver), on_listening.take(), sender);
        running.spawn(fairly(chain.job.account.share.clone(), step));
    }
    if let Some(Err(error)) =
        chain.stopped.run_until_cancelled(deliver(&chain, input, output)).await
    {
        chain.fail(error.into());
    }
    while let Some(ended) = running.join_next().await {
        ended.unwrap_or_else(|panic| {
            chain.fail(Error::new(ErrorKind::Other, panic.to_string()).into())
        });
    }
    chain.failure().map_or(Ok(()), Err)
}

async fn run_step(
    step: PlannedStep,
    input: Receiver,
    on_listening: Option<oneshot::Sender<()>>,
    output: Sender,
) {
    let PlannedStep { context, mut instance, settings, .. } = step;
    let mut inbox = Inbox::new(context.clone(), input, settings);
    inbox.on_listening = on_listening;
    let (outcome, mut outbox) = instance.run(inbox, Outbox::new(context.clone(), output)).await;
    // The failure comes first, so that what dropping the instance breaks is not taken for the cause.
    outcome.unwrap_or_else(|error| context.fail(error));
    drop(instance);
    if let Some(outbox) = &mut outbox {
        context.chain.stopped.run_until_cancelled(outbox.end()).await;
    }
    context.workers.finish().await;
}

async fn deliver(chain: &Chain, mut messages: Receiver, output: &mut dyn Output) -> Result<()> {
    while let Some(message) = messages.recv().await.ok_or_else(cancelled)? {
        match output.message_as_json(&message.header, message.body).await {
            Err(_) if message.has_failed.load(Relaxed) => chain.ensure_running()?,
            delivered => delivered?,
        }
    }
    output.end().await
}
