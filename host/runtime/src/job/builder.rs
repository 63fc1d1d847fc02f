//! Setting a job up, and checking all that can be checked before it runs.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use howdah_storage::{Error, Result};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{ErrorDocument, ErrorView, Job, JobContext, Lease, Message};
use crate::gate::Policy;
use crate::pipeline::{Planner, suggest};
use crate::{Host, PathGrant, Pipeline, Source};

/// A job that is being set up. See [`Host::job`].
#[must_use]
pub struct JobBuilder {
    host: Host,
    pipeline: Pipeline,
    tenant: Option<String>,
    params: Vec<(String, Value)>,
    input: BoxStream<'static, Result<Message>>,
    grants: Vec<PathGrant>,
    is_confined: bool,
    is_validation: bool,
    cancel: CancellationToken,
    error_view: Option<ErrorView>,
}

impl JobBuilder {
    pub(crate) fn new(host: Host, pipeline: Pipeline) -> Self {
        Self {
            host,
            pipeline,
            tenant: None,
            params: Vec::new(),
            input: futures::stream::iter([Ok(Message::new("{}".into(), None))]).boxed(),
            grants: Vec::new(),
            is_confined: false,
            is_validation: false,
            cancel: CancellationToken::new(),
            error_view: None,
        }
    }

    /// Runs as a tenant, or with `None` as the operator.
    pub fn tenant(self, tenant: Option<&str>) -> Self {
        Self { tenant: tenant.map(Into::into), ..self }
    }

    /// Sets one of the pipeline's parameters. Text is read as the type of the parameter's default.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.params.push((name.into(), value.into()));
        self
    }

    /// The body for a first step that needs one.
    pub fn input(self, body: Source) -> Self {
        self.inputs(futures::stream::iter([Ok(body)]))
    }

    /// A message for each body, for a first step that needs them. An error fails the job.
    pub fn inputs(self, bodies: impl Stream<Item = Result<Source>> + Send + 'static) -> Self {
        let input = bodies.map(|body| Ok(Message::new("{}".into(), Some(body?))));
        Self { input: input.boxed(), ..self }
    }

    /// Gives every plugin of an operator's job a right. A tenant's job gains nothing by it.
    pub fn grant(mut self, grant: PathGrant) -> Self {
        self.grants.push(grant);
        self
    }

    /// Holds bundled plugins to the grants too, instead of giving them the operator's rights.
    pub fn confined(self) -> Self {
        Self { is_confined: true, ..self }
    }

    /// Makes this a validation run: it tries grants and connections, and runs the
    /// `validate-and-execute` steps on a few messages, only pretending to change anything.
    pub fn validate(self, is_validation: bool) -> Self {
        Self { is_validation, ..self }
    }

    /// Stops the job, and cleans up after it, once `token` is cancelled.
    pub fn cancel_on(self, token: &CancellationToken) -> Self {
        Self { cancel: token.child_token(), ..self }
    }

    /// Takes each error that a step routes. If `view` fails, so does the job.
    pub fn error_view(
        self,
        view: impl Fn(&ErrorDocument) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { error_view: Some(Box::new(view)), ..self }
    }

    /// Loads the plugins and checks the pipeline. Nothing is read from a store or written.
    pub async fn prepare(mut self) -> Result<Job> {
        let (job, slot) = self.start()?;
        let params = self.pipeline.params_with(self.params)?;
        let planner = Planner {
            job: &job,
            pipeline: &self.pipeline,
            params: Value::Object(params).to_string(),
        };
        let plan = planner.plan().await.map_err(|error| job.redact_error(error))?;
        Ok(Job::new(job, plan, self.input, self.is_validation, slot))
    }

    /// Lists values for one setting of the pipeline's first step, given its other settings.
    pub async fn suggest(mut self, setting: &str) -> Result<Vec<String>> {
        let (job, _slot) = self.start()?;
        let step = self
            .pipeline
            .steps
            .first()
            .ok_or_else(|| Error::invalid("the pipeline has no steps"))?;
        suggest(&job, step, setting).await.map_err(|error| job.redact_error(error))
    }

    fn start(&mut self) -> Result<(Arc<JobContext>, Lease)> {
        let account = self.host.account(self.tenant.as_deref())?;
        let slot = account.running_jobs.lease(1).map_err(|error| {
            error.fix("Wait for another job to end, or raise `jobs` under limits.")
        })?;
        let policy = Policy::new(account.clone(), &self.grants, self.is_confined)?;
        let mut job = JobContext::new(self.host.clone(), account, policy);
        (job.cancel, job.error_view) = (self.cancel.clone(), self.error_view.take());
        Ok((Arc::new(job), slot))
    }
}
