//! A chain of steps lives and dies as one: its first failure stops them all.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use howdah_storage::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::JobContext;
use super::fairness::timed;

/// An error with the step and the message that it belongs to: one entry of the error view, or
/// the reason why a job failed.
#[derive(Clone, Debug, Serialize)]
pub struct ErrorDocument {
    /// Kind, cause and fix.
    #[serde(flatten)]
    pub error: Error,
    /// The step's label, unless the error is the whole job's.
    pub step: Option<String>,
    /// The header of the message, or null.
    pub original: Value,
}

impl From<Error> for ErrorDocument {
    fn from(error: Error) -> Self {
        Self { error, step: None, original: Value::Null }
    }
}

impl std::fmt::Display for ErrorDocument {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.step.iter().try_for_each(|step| write!(f, "{step}: "))?;
        self.error.fmt(f)
    }
}

impl std::error::Error for ErrorDocument {}

/// Takes each routed error. If it fails, so does the job.
pub(crate) type ErrorView = Arc<dyn Fn(&ErrorDocument) -> Result<()> + Send + Sync>;

pub(crate) struct Chain {
    pub job: Arc<JobContext>,
    pub stopped: CancellationToken,
    failure: Mutex<Option<ErrorDocument>>,
}

/// A limit on one call's computing, and the error for passing it.
pub(crate) type CallLimit<'a> = (Duration, &'a (dyn Fn() -> Error + Sync));

impl Chain {
    pub fn new(job: Arc<JobContext>) -> Arc<Self> {
        let stopped = job.cancel.child_token();
        Arc::new(Self { job, stopped, failure: Mutex::default() })
    }

    /// Stops the chain. Only the first failure is kept, as the rest follow from it.
    pub fn fail(&self, failure: ErrorDocument) {
        if !self.stopped.is_cancelled() {
            let error = self.job.redact_error(failure.error);
            self.failure.lock().get_or_insert(ErrorDocument { error, ..failure });
            self.stopped.cancel();
        }
    }

    pub fn failure(&self) -> Option<ErrorDocument> {
        let cancelled = || self.job.cancel.is_cancelled().then(|| cancelled().into());
        self.failure.lock().clone().or_else(cancelled)
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.stopped.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Runs a call into WebAssembly, charging the time in its polls as CPU time. Ends it, wherever
    /// it computes or waits, when a limit is reached or the chain stops. After an error the
    /// call's store must not be used again.
    pub async fn supervise<T>(
        &self,
        limit: Option<CallLimit<'_>>,
        call: impl Future<Output = T>,
    ) -> Result<T> {
        let (mut call, mut used) = (std::pin::pin!(call), Duration::ZERO);
        let metered = std::future::poll_fn(|context| {
            let (progress, elapsed) = timed(|| call.as_mut().poll(context));
            used += elapsed;
            self.job
                .budget
                .charge_cpu(elapsed)
                .inspect_err(|error| self.fail(error.clone().into()))?;
            match (progress, limit) {
                (Poll::Pending, Some((limit, error))) if used > limit => Poll::Ready(Err(error())),
                (progress, _) => progress.map(Ok),
            }
        });
        tokio::select! {
            biased;
            () = self.stopped.cancelled() => Err(cancelled()),
            outcome = metered => outcome,
        }
    }

    /// Runs `work`, stopping the chain if that takes longer than the job may.
    pub async fn within_wall_time<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Ok(outcome) = tokio::time::timeout(self.job.budget.wall, &mut work).await {
            return outcome;
        }
        self.fail(self.job.budget.out_of_time().into());
        work.await
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the job was stopped")
}
