//! From a pipeline to instances that are checked and ready to run.

use std::collections::HashSet;
use std::sync::Arc;

use howdah_storage::{Error, ErrorKind, Result};

use super::schema::Fault;
use super::{Execution, Pipeline, Settings, Step, settings};
use crate::OperationKind;
use crate::document::{child, unknown};
use crate::gate::Gate;
use crate::guest::Instance;
use crate::job::{Chain, JobContext, StepContext, Workers};
use crate::wasm::Plugin;

/// Each step is an instance with buffers of its own.
const MAX_STEPS: usize = 100;
const MAX_LABEL_BYTES: usize = 256;

pub(crate) struct Plan {
    pub main: PlannedChain,
    pub on_success: PlannedChain,
    pub on_failure: PlannedChain,
}

pub(crate) struct PlannedChain {
    pub chain: Arc<Chain>,
    /// Whether a first step that needs no input ignores it.
    pub source_runs_once: bool,
    pub has_disabled_step: bool,
    pub steps: Vec<PlannedStep>,
}

pub(crate) struct PlannedStep {
    pub context: Arc<StepContext>,
    pub instance: Instance,
    pub settings: Settings,
    pub kind: OperationKind,
    pub runs_in_validation: bool,
}

impl PlannedStep {
    /// Has the plugin check the settings that are known.
    pub async fn check(&mut self) -> Result<()> {
        self.instance.check(self.settings.constant(), self.settings.computed.clone()).await
    }
}

pub(crate) struct Planner<'a> {
    pub job: &'a Arc<JobContext>,
    pub pipeline: &'a Pipeline,
    /// A JSON object.
    pub params: String,
}

impl Planner<'_> {
    pub async fn plan(&self) -> Result<Plan> {
        let Pipeline { steps, on_success, on_failure, origin, .. } = self.pipeline;
        if steps.is_empty() {
            return Err(origin.at(
                "/steps",
                Error::invalid("the pipeline has no steps").fix("Add one under [[steps]]."),
            ));
        }
        if steps.len() + on_success.len() + on_failure.len() > MAX_STEPS {
            let error = Error::new(
                ErrorKind::Limit,
                format!("the pipeline has more than {MAX_STEPS} steps"),
            );
            return Err(origin.at("/steps", error.fix("Split it into several.")));
        }
        let mut labels = HashSet::new();
        Ok(Plan {
            main: self.chain("steps", steps, &mut labels).await?,
            on_success: self.chain("on-success", on_success, &mut labels).await?,
            on_failure: self.chain("on-failure", on_failure, &mut labels).await?,
        })
    }

    /// A label that is typed must be unique. One that defaults to `use` is numbered if need be.
    async fn chain(
        &self,
        key: &str,
        steps: &[Step],
        labels: &mut HashSet<String>,
    ) -> Result<PlannedChain> {
        let mut planned = PlannedChain {
            chain: Chain::new(self.job.clone()),
            source_runs_once: false,
            has_disabled_step: steps.iter().any(|step| step.execution == Some(Execution::Disabled)),
            steps: Vec::new(),
        };
        for (index, step) in
            steps.iter().take_while(|step| step.execution != Some(Execution::Disabled)).enumerate()
        {
            let locate = |(pointer, error): Fault| {
                self.pipeline.origin.at(&format!("/{key}/{index}{pointer}"), error)
            };
            let numbered = (2..).map(|number| format!("{} {number}", step.uses));
            let default = std::iter::once(step.uses.clone())
                .chain(numbered)
                .find(|label| !labels.contains(label));
            let label = step.label.clone().or(default).unwrap_or_default();
            if step.label.is_some()
                && (label.len() > MAX_LABEL_BYTES || label.contains(char::is_control))
            {
                let error = Error::invalid(format!(
                    "a label is one line of at most {MAX_LABEL_BYTES} bytes"
                ));
                return Err(locate(("/label".into(), error.fix("Shorten it."))));
            }
            if !labels.insert(label.clone()) {
                let error = Error::invalid(format!("two steps have the label `{label}`"))
                    .fix("Give each its own.");
                return Err(locate(("/label".into(), error)));
            }
            let chain = &planned.chain;
            let step = chain.within_wall_time(self.step(chain, step, &label)).await;
            planned.steps.push(step.map_err(|(pointer, error)| {
                locate((pointer, chain.failure().map_or(error, |failure| failure.error)))
            })?);
        }
        Ok(planned)
    }

    async fn step(
        &self,
        chain: &Arc<Chain>,
        step: &Step,
        label: &str,
    ) -> Result<PlannedStep, Fault> {
        let at_use = |error| ("/use".to_owned(), error);
        let (plugin, index) = find_operation(self.job, &step.uses).await.map_err(at_use)?;
        let operation = &plugin.description.operations[index];
        let settings = Settings::compile(chain, step, plugin.clone(), index, &self.params).await?;
        let context = step_context(chain, step, label, &plugin, index);
        let mut planned = PlannedStep {
            instance: Instance::new(context.clone()).await.map_err(at_use)?,
            context,
            settings,
            kind: operation.kind,
            runs_in_validation: step
                .execution
                .map_or(!operation.execute_only, |when| when == Execution::ValidateAndExecute),
        };
        planned
            .check()
            .await
            .map_err(|error| (format!("/with{}", setting_named_in(&error, step)), error))?;
        Ok(planned)
    }
}

/// A plugin's error carries no position, but it usually quotes the value at fault.
fn setting_named_in(error: &Error, step: &Step) -> String {
    let is_quoted = |value: &serde_json::Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        error.message.contains(&format!("`{text}`"))
    };
    step.with
        .iter()
        .find(|(_, value)| is_quoted(value))
        .map_or_else(String::new, |(name, _)| child("", name))
}

async fn find_operation(job: &JobContext, uses: &str) -> Result<(Arc<Plugin>, usize)> {
    let (name, operation) =
        uses.split_once('.').map_or((uses, None), |(name, operation)| (name, Some(operation)));
    let plugin = job.host.0.plugins.get(&job.host, &job.account, name).await?;
    let names = || plugin.description.operations.iter().map(|operation| operation.name.as_str());
    let index = match operation {
        Some(wanted) => names()
            .position(|name| name == wanted)
            .ok_or_else(|| unknown("operation", wanted, names()))?,
        None => 0,
    };
    Ok((plugin, index))
}

fn step_context(
    chain: &Arc<Chain>,
    step: &Step,
    label: &str,
    plugin: &Plugin,
    index: usize,
) -> Arc<StepContext> {
    let (operation, most_workers) =
        (&plugin.description.operations[index], chain.job.budget.workers);
    Arc::new(StepContext {
        operation: operation.name.clone(),
        on_error: step.on_error,
        gate: Gate::new(chain.clone(), &plugin.name, plugin.is_bundled, &operation.verbs),
        workers: Workers::new(step.workers.unwrap_or(most_workers).clamp(1, most_workers)),
        ..StepContext::new(chain.clone(), label, plugin.code.clone())
    })
}

/// The schema's choices for a setting, then the plugin's own. Nothing can be changed meanwhile.
pub(crate) async fn suggest(
    job: &Arc<JobContext>,
    step: &Step,
    setting: &str,
) -> Result<Vec<String>> {
    job.is_validating.store(true, std::sync::atomic::Ordering::Relaxed);
    let (plugin, index) = find_operation(job, &step.uses).await?;
    let schema = &plugin.schemas[index];
    let mut values = schema.choices(setting)?;
    if setting == "store" {
        values.extend(job.account.stores.names().map(Into::into));
    }
    let (mut chosen, expressions) =
        settings::prepare(job, schema, step).map_err(|(_, error)| error)?;
    let computed: Vec<_> = expressions
        .iter()
        .filter_map(|(pointer, _)| pointer.split('/').nth(1))
        .map(String::from)
        .collect();
    chosen
        .as_object_mut()
        .into_iter()
        .for_each(|chosen| chosen.retain(|name, _| !computed.contains(name)));
    step.with.keys().try_for_each(|name| schema.choices(name).map(drop))?;

    let chain = Chain::new(job.clone());
    let ask = async {
        let mut instance =
            Instance::new(step_context(&chain, step, &step.uses, &plugin, index)).await?;
        instance.suggest(setting, chosen.to_string(), computed).await
    };
    values.extend(
        chain
            .within_wall_time(ask)
            .await
            .map_err(|error| chain.failure().map_or(error, |failure| failure.error))?,
    );
    Ok(values)
}
