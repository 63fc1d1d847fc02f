//! Running the expression component.

use std::sync::Arc;
use std::time::Duration;

use howdah_storage::{Error, ErrorKind, Result};
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::Linker;

use super::fault;
use crate::job::{Chain, MemoryLimiter};

mod bindings {
    wasmtime::component::bindgen!({ world: "expression", path: "wit", exports: { default: async } });
}

/// Thousands of times what any sensible expression takes.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// An error, and the position of the expression at fault.
pub(crate) type Fault = (usize, Error);

/// The expressions of one step.
pub(crate) struct Evaluator {
    chain: Arc<Chain>,
    sources: Vec<String>,
    params: String,
    /// Thrown away after a trap, and made again for the next message.
    instance: Option<Instance>,
}

struct Instance {
    store: Store<MemoryLimiter>,
    exports: bindings::Expression,
}

impl Evaluator {
    pub async fn compile(
        chain: Arc<Chain>,
        sources: Vec<String>,
        params: String,
    ) -> Result<Self, Fault> {
        let mut evaluator = Self { chain, sources, params, instance: None };
        evaluator.instance = Some(evaluator.instantiate().await?);
        Ok(evaluator)
    }

    async fn instantiate(&self) -> Result<Instance, Fault> {
        let job = &self.chain.job;
        let engine = &job.host.0.engine;
        let component =
            job.host.0.plugins.expression(&job.host).await.map_err(|error| (0, error))?;
        let mut store = engine.store(MemoryLimiter::new(&job.budget));
        let compile = async {
            let exports = bindings::Expression::instantiate_async(
                &mut store,
                component,
                &Linker::new(&engine.inner),
            )
            .await?;
            let compiled = exports.call_compile(&mut store, &self.sources, &self.params).await?;
            Ok((exports, compiled))
        };
        let too_long = || {
            Error::new(
                ErrorKind::Limit,
                format!("the expressions took over {TIME_LIMIT:?} to compile"),
            )
            .fix("Shorten them.")
        };
        let outcome: Result<wasmtime::Result<_>> =
            self.chain.supervise(Some((TIME_LIMIT, &too_long)), compile).await;
        let (exports, compiled) = outcome
            .and_then(|outcome| outcome.map_err(|trap| crashed(&trap)))
            .map_err(|error| (0, error))?;
        compiled.map_err(|fault| self.refused(fault, "is not valid JavaScript"))?;
        Ok(Instance { store, exports })
    }

    /// The values of the expressions at `positions`, for a message with this header.
    pub async fn evaluate(
        &mut self,
        positions: std::ops::Range<usize>,
        header: &str,
    ) -> Result<Vec<Value>, Fault> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.instantiate().await?,
        };
        let (start, end, now) =
            (positions.start, positions.end, jiff::Timestamp::now().as_millisecond());
        let call = instance.exports.call_evaluate(
            &mut instance.store,
            start as u32,
            end as u32,
            header,
            now,
        );
        let endless = || {
            let sources = self.sources[positions.clone()].join("` or `");
            Error::new(
                ErrorKind::Limit,
                format!("the expression `{sources}` was stopped after {TIME_LIMIT:?}"),
            )
            .fix("Remove the endless loop, or simplify the regular expression.")
        };
        let outcome = self.chain.supervise(Some((TIME_LIMIT, &endless)), call).await;
        let values = outcome
            .and_then(|outcome| outcome.map_err(|trap| crashed(&trap)))
            .map_err(|error| (start, error))?;
        self.instance = Some(instance);
        let values = values.map_err(|fault| self.refused(fault, "failed"))?;
        let parse = |(index, json): (usize, &String)| {
            serde_json::from_str(json)
                .map_err(|fault| self.refused((index as u32, fault.to_string()), "gives no JSON"))
        };
        positions.zip(&values).map(parse).collect()
    }

    fn refused(&self, (position, cause): (u32, String), verdict: &str) -> Fault {
        let source = self.sources.get(position as usize).map_or("", String::as_str);
        let error = Error::invalid(format!("the expression `{source}` {verdict}: {cause}"));
        let fix = if cause.starts_with("there is no field") {
            "Write a name with a hyphen as $['content-location']. For a default, test first: 'name' in $ ? $name : 'default'."
        } else if source.contains("Date.now()") {
            "Correct it. Date.now() joins to text with +; to add time, write new Date(+Date.now() + 1000)."
        } else {
            "Correct it."
        };
        (position as usize, error.fix(fix))
    }
}

fn crashed(trap: &wasmtime::Error) -> Error {
    let error = fault("an expression stopped its engine", trap);
    if error.kind == ErrorKind::PluginFailed {
        Error::invalid(error.message).fix("Simplify the expression.")
    } else {
        error
    }
}
