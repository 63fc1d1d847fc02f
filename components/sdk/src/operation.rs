//! Operations, and the glue that exports them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::exports::howdah::plugin::operations as wit;
use crate::bindings::howdah::plugin::types::Settings;
use crate::tasks::Work;
use crate::{Error, OperationKind, Result, Verb};

/// One thing that a plugin does.
pub trait Operation {
    const NAME: &str;
    /// One line for help texts.
    const SUMMARY: &str;
    const KIND: OperationKind;
    /// The host denies any other verb.
    const VERBS: &[Verb];
    /// Whether a validation run leaves the operation out unless the step asks for it.
    const EXECUTE_ONLY: bool = false;

    /// Parsing them is the first check: the host has it done before anything runs.
    type Settings: DeserializeOwned + JsonSchema;

    /// In a validation run, tries the grants and connections that the settings call for.
    /// `computed` names the settings that are left out because they come from expressions.
    fn probe(_settings: &Self::Settings, _computed: &[String]) -> Result<()> {
        Ok(())
    }

    /// Values for one setting, given the settings chosen so far.
    fn suggest(_setting: &str, _chosen: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Pulls messages until there are no more. See [`crate::messages`].
    fn run() -> Result<()>;

    /// Does what [`crate::tasks::spawn`] asked for.
    fn run_task(_work: Work) -> Result<Value> {
        Err(Error::bug(format!("{} has no tasks", Self::NAME)))
    }
}

/// Parses an operation's settings.
pub fn parse_settings<S: DeserializeOwned>(json: &str) -> Result<S> {
    // By way of a `Value`, so that a message gives no position in text that the user never saw.
    serde_json::from_str::<Value>(json)
        .and_then(serde_json::from_value)
        .map_err(|error| Error::invalid(error.to_string(), "Correct the step's settings."))
}

/// An operation with its types erased, for [`crate::plugin!`].
#[doc(hidden)]
pub struct Exported {
    name: &'static str,
    pub describe: fn() -> wit::Operation,
    pub check: fn(&Settings) -> Result<()>,
    pub suggest: fn(&str, &str) -> Result<Vec<String>>,
    pub run: fn() -> Result<()>,
    pub run_task: fn(Work) -> Result<Value>,
}

impl Exported {
    pub const fn of<O: Operation>() -> Self {
        Self {
            name: O::NAME,
            describe: describe::<O>,
            check: check::<O>,
            suggest: O::suggest,
            run: O::run,
            run_task: O::run_task,
        }
    }

    pub fn find<'a>(all: &'a [Self], name: &str) -> Result<&'a Self> {
        let found = all.iter().find(|operation| operation.name == name);
        found.ok_or_else(|| Error::bug(format!("there is no operation {name}")))
    }
}

fn describe<O: Operation>() -> wit::Operation {
    let generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = generator.into_generator().into_root_schema_for::<O::Settings>();
    schema.insert("additionalProperties".into(), false.into());
    wit::Operation {
        name: O::NAME.into(),
        summary: O::SUMMARY.into(),
        kind: O::KIND,
        settings_schema: schema.to_value().to_string(),
        verbs: O::VERBS.to_vec(),
        execute_only: O::EXECUTE_ONLY,
    }
}

fn check<O: Operation>(settings: &Settings) -> Result<()> {
    let awaits = |error: &Error, name| error.message == format!("missing field `{name}`");
    match parse_settings(&settings.values) {
        Ok(parsed) if crate::job::validating() => O::probe(&parsed, &settings.computed),
        Err(error) if !settings.computed.iter().any(|name| awaits(&error, name)) => Err(error),
        _ => Ok(()),
    }
}

/// Exports operations as a plugin that is named and described by its `Cargo.toml`. The first is
/// the one meant by a step that names only the plugin.
#[macro_export]
macro_rules! plugin {
    ($($operation:ty),+ $(,)?) => {
        const _: () = {
            use $crate::bindings::exports::howdah::plugin::operations::{Description, Guest};
            use $crate::bindings::howdah::plugin::types::Settings;
            use $crate::operation::Exported;
            use $crate::{Body, Result, Source};

            const ALL: &[Exported] = &[$(Exported::of::<$operation>()),+];

            #[cfg_attr(not(target_family = "wasm"), allow(dead_code, reason = "only wasm exports it"))]
            struct Plugin;

            impl Guest for Plugin {
                fn describe() -> Description {
                    Description {
                        name: env!("CARGO_PKG_NAME").into(),
                        version: env!("CARGO_PKG_VERSION").into(),
                        summary: env!("CARGO_PKG_DESCRIPTION").into(),
                        operations: ALL.iter().map(|operation| (operation.describe)()).collect(),
                    }
                }

                fn check(operation: String, settings: Settings) -> Result<()> {
                    (Exported::find(ALL, &operation)?.check)(&settings)
                }

                fn suggest(operation: String, setting: String, chosen: Settings) -> Result<Vec<String>> {
                    (Exported::find(ALL, &operation)?.suggest)(&setting, &chosen.values)
                }

                fn run(operation: String) -> Result<()> {
                    $crate::operation::log_panics();
                    (Exported::find(ALL, &operation)?.run)()
                }

                fn run_task(
                    operation: String,
                    request: Vec<u8>,
                    input: Option<Source>,
                    outputs: Vec<Body>,
                ) -> Result<Vec<u8>> {
                    $crate::operation::log_panics();
                    let work = $crate::tasks::Work { request, input, outputs };
                    Ok((Exported::find(ALL, &operation)?.run_task)(work)?.to_string().into_bytes())
                }
            }

            $crate::bindings::export!(Plugin with_types_in $crate::bindings);
        };
    };
}

/// A trap carries no text, so a panic's message goes to the log first.
#[doc(hidden)]
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        crate::job::log(crate::job::Level::Warning, &panic.to_string());
    }));
}
