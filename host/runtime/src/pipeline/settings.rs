//! A step's settings, with secrets filled in and expressions ready to be evaluated.

use std::sync::Arc;

use howdah_storage::{Error, ErrorKind, Result};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};

use super::schema::Fault;
use super::{Schema, Step};
use crate::OperationKind;
use crate::document::{child, unknown};
use crate::job::{Chain, JobContext};
use crate::wasm::{Evaluator, Plugin};

const MAX_EXPRESSIONS: usize = 250;

pub(crate) struct Settings {
    plugin: Arc<Plugin>,
    operation: usize,
    /// An object. Each expression's place holds its last value.
    values: Value,
    /// The pointers of the expressions that are still to be evaluated.
    expressions: Vec<String>,
    /// The top-level settings that hold an expression.
    pub computed: Vec<String>,
    when: When,
    evaluator: Option<Evaluator>,
}

#[derive(Clone, Copy)]
enum When {
    Constant(bool),
    /// By position among the expressions.
    Expression(usize),
}

impl Settings {
    /// A fault's pointer starts at the step.
    pub async fn compile(
        chain: &Arc<Chain>,
        step: &Step,
        plugin: Arc<Plugin>,
        operation: usize,
        params: &str,
    ) -> Result<Self, Fault> {
        let in_with = |(pointer, error)| (format!("/with{pointer}"), error);
        let (values, expressions) =
            prepare(&chain.job, &plugin.schemas[operation], step).map_err(in_with)?;
        let (expressions, mut sources): (Vec<_>, Vec<_>) = expressions.into_iter().unzip();
        let unknown_yet: Vec<_> = expressions.iter().map(String::as_str).collect();
        plugin.schemas[operation].check(&values, &unknown_yet).map_err(in_with)?;

        let when = match step.when.as_ref().map(|when| (when.as_bool(), tagged(when, "expr"))) {
            None => When::Constant(true),
            Some((Some(constant), _)) => When::Constant(constant),
            Some((_, Some(source))) => {
                sources.push(source.into());
                When::Expression(expressions.len())
            }
            Some(_) => {
                let error = Error::invalid("`when` is not an expression")
                    .fix("Write it as when = { expr = \"...\" }.");
                return Err(("/when".into(), error));
            }
        };
        let mut evaluator = None;
        if !sources.is_empty() {
            let locate = |(position, error): (usize, Error)| match expressions.get(position) {
                Some(pointer) => in_with((pointer.clone(), error)),
                None => ("/when".into(), error),
            };
            evaluator = Some(
                Evaluator::compile(chain.clone(), sources, params.into()).await.map_err(locate)?,
            );
        }
        let is_computed = |name: &&String| {
            expressions
                .iter()
                .any(|pointer| format!("{pointer}/").starts_with(&(child("", name) + "/")))
        };
        let computed = step.with.keys().filter(is_computed).cloned().collect();
        Ok(Self { plugin, operation, values, expressions, computed, when, evaluator })
    }

    /// As JSON, without those that are computed.
    pub fn constant(&self) -> String {
        let entries = self.values.as_object().into_iter().flatten();
        let constant = entries.filter(|(name, _)| !self.computed.contains(name));
        Value::Object(constant.map(|(name, value)| (name.clone(), value.clone())).collect())
            .to_string()
    }

    pub fn is_unevaluated(&self) -> bool {
        !self.expressions.is_empty()
    }

    pub async fn admits(&mut self, header: &str) -> Result<bool> {
        match (self.when, &mut self.evaluator) {
            (When::Expression(position), Some(evaluator)) => {
                let values = evaluator
                    .evaluate(position..position + 1, header)
                    .await
                    .map_err(|(_, error)| error.within("when"))?;
                Ok(values.first().is_some_and(is_truthy))
            }
            (when, _) => Ok(matches!(when, When::Constant(true))),
        }
    }

    /// As JSON, for one message. An aggregating step keeps those of its first.
    pub async fn for_header(
        &mut self,
        header: &str,
        overrides: &Map<String, Value>,
    ) -> Result<String> {
        let Some(evaluator) = self.evaluator.as_mut().filter(|_| !self.expressions.is_empty())
        else {
            return if overrides.is_empty() {
                Ok(self.values.to_string())
            } else {
                self.finish(overrides)
            };
        };
        let results = evaluator
            .evaluate(0..self.expressions.len(), header)
            .await
            .map_err(|(_, error)| error)?;
        for (pointer, result) in self.expressions.iter().zip(results) {
            // Left out, the setting would take its default, and a file would land somewhere else.
            if result.is_null() {
                return Err(Error::invalid(format!(
                    "the expression for `{}` gives null",
                    &pointer[1..]
                ))
                .fix("Make it give a value, as in (expression) ?? 'default'."));
            }
            self.values
                .pointer_mut(pointer)
                .into_iter()
                .zip([result])
                .for_each(|(place, result)| *place = result);
        }
        let settings = self.finish(overrides)?;
        if self.plugin.description.operations[self.operation].kind == OperationKind::Aggregate {
            self.expressions.clear();
            self.values = serde_json::from_str(&self.finish(&Map::new())?).unwrap_or_default();
        }
        Ok(settings)
    }

    fn finish(&self, overrides: &Map<String, Value>) -> Result<String> {
        let schema = &self.plugin.schemas[self.operation];
        let mut settings = self.values.as_object().cloned().unwrap_or_default();
        settings.extend(overrides.clone());
        schema.tidy(&mut settings);
        let settings = Value::Object(settings);
        schema.check(&settings, &[]).map_err(|(_, error)| error)?;
        Ok(settings.to_string())
    }
}

/// A step's settings with secrets filled in, and the pointer and source of each expression.
pub(super) fn prepare(
    job: &JobContext,
    schema: &Schema,
    step: &Step,
) -> Result<(Value, Vec<(String, String)>), Fault> {
    let (mut settings, mut expressions) = (step.with.clone(), Vec::new());
    schema.tidy(&mut settings);
    for (name, value) in &mut settings {
        fill(job, value, child("", name), &mut expressions)?;
    }
    Ok((settings.into(), expressions))
}

fn fill(
    job: &JobContext,
    value: &mut Value,
    pointer: String,
    expressions: &mut Vec<(String, String)>,
) -> Result<(), Fault> {
    if let Some(source) = tagged(value, "expr") {
        if expressions.len() == MAX_EXPRESSIONS {
            let message = format!("a step has more than {MAX_EXPRESSIONS} expressions");
            let error = Error::new(ErrorKind::Limit, message);
            return Err((pointer, error.fix("Have one expression give the whole list.")));
        }
        expressions.push((pointer, source.into()));
    } else if let Some(name) = tagged(value, "secret") {
        let secrets = &job.account.secrets;
        let secret = secrets
            .get(name)
            .ok_or_else(|| unknown("secret", name, secrets.keys().map(String::as_str)));
        let secret = secret.and_then(|secret| secret.reveal()).map_err(|error| (pointer, error))?;
        *value = secret.expose_secret().into();
        job.secrets.lock().push(secret);
    } else if let Value::Object(members) = value {
        for (name, member) in members {
            fill(job, member, child(&pointer, name), expressions)?;
        }
    } else if let Value::Array(items) = value {
        for (index, item) in items.iter_mut().enumerate() {
            fill(job, item, child(&pointer, &index.to_string()), expressions)?;
        }
    }
    Ok(())
}

/// The text of `{ tag = "text" }`.
fn tagged<'a>(value: &'a Value, tag: &str) -> Option<&'a str> {
    value.as_object().filter(|object| object.len() == 1)?.get(tag)?.as_str()
}

/// As JavaScript has it, so that `when` can be a `match`.
fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || *value == false || value.as_f64() == Some(0.0) || *value == "")
}
