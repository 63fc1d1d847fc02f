//! Setting a job up, and checking all that can be checked before it runs.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use howdah_storage::{Error, Result};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Job, JobContext, Lease, Message, fairly};
use crate::gate::Policy;
use crate::pipeline::{Planner, suggest};
use crate::{Header, Host, PathGrant, Pipeline, Source};

/// A job that is being set up. See [`Host::job`].
#[must_use]
pub struct JobBuilder {
    host: Host,
    pipeline: Pipeline,
    tenant: Option<String>,
    params: Vec<(String, Value)>,
    input: BoxStream<'static, Result<Message>>,
    has_headers: bool,
    grants: Vec<PathGrant>,
    is_confined: bool,
    is_counted: bool,
    is_validation: bool,
    cancel: CancellationToken,
}

impl JobBuilder {
    pub(crate) fn new(host: Host, pipeline: Pipeline) -> Self {
        Self {
            host,
            pipeline,
            tenant: None,
            params: Vec::new(),
            input: futures::stream::iter([Ok(Message::new("{}".into(), None))]).boxed(),
            has_headers: false,
            grants: Vec::new(),
            is_confined: false,
            is_counted: true,
            is_validation: false,
            cancel: CancellationToken::new(),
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

    /// Messages with headers. Even a first step that needs no input runs once for each.
    pub fn messages(
        self,
        messages: impl Stream<Item = Result<(Header, Option<Source>)>> + Send + 'static,
    ) -> Self {
        let input =
            messages.map_ok(|(header, body)| Message::new(Value::Object(header).to_string(), body));
        Self { input: input.boxed(), has_headers: true, ..self }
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

    /// Takes no place under the limit `jobs`, for work whose number the caller bounds itself.
    pub fn uncounted(self) -> Self {
        Self { is_counted: false, ..self }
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

    /// Loads the plugins and checks the pipeline. Nothing is read from a store or written.
    pub async fn prepare(self) -> Result<Job> {
        let (job, slot) = self.start()?;
        let Self { pipeline, params, input, has_headers, is_validation, .. } = self;
        let params = Value::Object(pipeline.params_with(params)?).to_string();
        let share = job.account.share.clone();
        let planning = async move {
            let plan = Planner { job: &job, pipeline: &pipeline, params }.plan().await;
            let mut plan = plan.map_err(|error| job.redact_error(error))?;
            plan.main.source_runs_once = !has_headers;
            Ok(Job::new(job, plan, input, is_validation, slot))
        };
        fairly(share, planning).await
    }

    /// Lists values for one setting of the pipeline's first step, given its other settings.
    pub async fn suggest(self, setting: &str) -> Result<Vec<String>> {
        let ((job, _slot), setting) = (self.start()?, setting.to_owned());
        let step = self.pipeline.steps.into_iter().next();
        let step = step.ok_or_else(|| Error::invalid("the pipeline has no steps"))?;
        let share = job.account.share.clone();
        let asking = async move {
            suggest(&job, &step, &setting).await.map_err(|error| job.redact_error(error))
        };
        fairly(share, asking).await
    }

    fn start(&self) -> Result<(Arc<JobContext>, Lease)> {
        let account = self.host.account(self.tenant.as_deref())?;
        let slot = account.running_jobs.lease(self.is_counted.into()).map_err(|error| {
            error.fix("Wait for another job to end, or raise `jobs` under limits.")
        })?;
        let policy = Policy::new(account.clone(), &self.grants, self.is_confined)?;
        let mut job = JobContext::new(self.host.clone(), account, policy);
        job.cancel = self.cancel.clone();
        Ok((Arc::new(job), slot))
    }
}
