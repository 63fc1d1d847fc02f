//! Running a job.

mod budget;
mod builder;
mod chain;
mod context;
mod execute;
mod fairness;
mod mailbox;
mod meter;
mod output;
mod progress;
mod running;
mod shielded;
mod step;
mod workers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::stream::BoxStream;
use howdah_storage::Result;
use tokio::sync::oneshot;

pub(crate) use self::budget::{Budget, MemoryLimiter};
pub use self::builder::JobBuilder;
pub use self::chain::ErrorDocument;
pub(crate) use self::chain::{Chain, ErrorView, cancelled};
pub(crate) use self::context::JobContext;
pub use self::context::Summary;
use self::execute::{execute, run_steps, validate};
pub(crate) use self::fairness::{Share, fairly, time_slice};
pub(crate) use self::mailbox::{
    Inbox, Message, Outbox, Receipt, Receiver, ReplyTo, Sender, channel,
};
pub(crate) use self::meter::{Lease, Meter};
pub use self::output::{Header, Output};
pub use self::progress::{Progress, ProgressReport};
pub use self::running::{Event, Running};
pub(crate) use self::step::StepContext;
pub(crate) use self::workers::{CORES, Reply, Work, Workers};
use crate::pipeline::Plan;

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
    /// server has stopped answering. Dropping the future cancels the job, which then cleans up in
    /// the background.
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
