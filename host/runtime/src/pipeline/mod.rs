//! Pipelines as users write them.

mod plan;
mod schema;
mod settings;

use std::path::Path;

use howdah_storage::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) use self::plan::{Plan, PlannedChain, PlannedStep, Planner, suggest};
pub(crate) use self::schema::Schema;
pub(crate) use self::settings::Settings;
use crate::config::Origin;
use crate::document::{Document, unknown};

const MAX_TOML_MARKS: usize = 20_000;

/// Steps that stream messages to one another, and what to do when they have ended.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pipeline {
    /// The parameters and their defaults. An expression has `day` as `_day`.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// The last one's output is the job's.
    pub steps: Vec<Step>,
    /// Run once after `steps`, if there was no error at all.
    #[serde(default)]
    pub on_success: Vec<Step>,
    /// Run once after `steps` failed, on a message whose header is the error document.
    #[serde(default)]
    pub on_failure: Vec<Step>,
    #[doc(hidden)]
    #[serde(skip)]
    pub origin: Origin,
}

/// One use of an operation.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Step {
    /// `PLUGIN` or `PLUGIN.OPERATION`.
    #[serde(rename = "use")]
    pub uses: String,
    /// Unique in the pipeline. By default `uses`.
    pub label: Option<String>,
    /// The settings. Any value in them may be `{"expr": ...}` or `{"secret": ...}`.
    #[serde(default)]
    pub with: Map<String, Value>,
    /// Drops the messages for which it is false: a Boolean or `{"expr": ...}`.
    pub when: Option<Value>,
    /// What an error about one message does.
    #[serde(default)]
    pub on_error: OnError,
    /// By default what the operation says.
    pub execution: Option<Execution>,
    /// The most tasks that the step runs at once.
    pub workers: Option<u32>,
}

/// What an error about one message does.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    /// Ends the job.
    #[default]
    Stop,
    /// Drops the message and counts it.
    Discard,
    /// Sends an error document to the error view and goes on.
    Route,
}

/// When a step runs.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Execution {
    /// In validation runs too.
    ValidateAndExecute,
    /// Not in validation runs.
    ExecuteOnly,
    /// Never, and neither does any step after it.
    Disabled,
}

impl Step {
    /// A step with the defaults. Settings that are null are left out.
    pub fn new(uses: &str, settings: Value) -> Self {
        let with = settings.as_object().cloned().unwrap_or_default();
        Self { uses: uses.into(), with, ..Self::default() }
    }
}

impl Pipeline {
    /// A pipeline of just these steps.
    pub fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    /// Reads a file in TOML or JSON.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_document(Document::load(path)?)
    }

    /// Parses TOML or JSON. Errors call it `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        // Text may come from a tenant, and the TOML parser takes a kilobyte for each table.
        let tables = text.bytes().filter(|byte| b".{[".contains(byte)).count();
        if tables > MAX_TOML_MARKS && !text.trim_start().starts_with('{') {
            let message = format!("{name} has more than {MAX_TOML_MARKS} dots and brackets");
            return Err(Error::new(ErrorKind::Limit, message).fix("Send it as JSON."));
        }
        Self::from_document(Document::parse(name, text)?)
    }

    fn from_document(mut document: Document) -> Result<Self> {
        for chain in ["steps", "on-success", "on-failure"] {
            let steps =
                document.value.get_mut(chain).and_then(Value::as_array_mut).into_iter().flatten();
            for (key, value) in steps.filter_map(Value::as_object_mut).flatten() {
                if let ("on-error" | "execution", Value::String(choice)) = (key.as_str(), value) {
                    choice.make_ascii_lowercase();
                }
            }
        }
        let pipeline: Self = document.typed()?;
        Ok(Self { origin: Origin::new(document), ..pipeline })
    }

    pub(crate) fn params_with(&self, given: Vec<(String, Value)>) -> Result<Map<String, Value>> {
        let mut params = self.params.clone();
        for (name, value) in given {
            let known = self.params.keys().map(String::as_str);
            let default =
                params.get_mut(&name).ok_or_else(|| unknown("parameter", &name, known))?;
            *default = match value {
                Value::String(text) if !default.is_string() && !default.is_null() => {
                    let same_type = |value: &Value| {
                        std::mem::discriminant(value) == std::mem::discriminant(default)
                    };
                    serde_json::from_str(&text).ok().filter(same_type).ok_or_else(|| {
                        Error::invalid(format!("the parameter `{name}` cannot be `{text}`")).fix(
                            format!("Give a value of the same type as its default, {default}."),
                        )
                    })?
                }
                value => value,
            };
        }
        Ok(params)
    }
}
