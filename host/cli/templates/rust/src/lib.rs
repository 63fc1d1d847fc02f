//! The plugin's side of the contract in `wit/`: runs a transform on each message.

mod bodies;
mod transforms;

use std::io::{self, BufRead, Write};

use serde_json::{Map, Value, json};

use exports::howdah::plugin::operations::{Description, Guest, Operation, OperationKind};
use howdah::plugin::streams::{self, Body, Source};
use howdah::plugin::types::{Error, ErrorKind, Settings};
use howdah::plugin::{job, messages, tasks};

wit_bindgen::generate!({ world: "plugin" });

/// An operation that turns each body into another.
struct Transform {
    name: &'static str,
    summary: &'static str,
    /// The host checks a step's settings against this JSON Schema, but fills in no defaults.
    settings_schema: fn() -> Value,
    /// The output's file name, given the input's.
    rename: fn(&str) -> String,
    /// Takes the settings, the input and the output. An error fails this one body.
    convert: fn(&Value, &mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
}

struct Plugin;

export!(Plugin);

impl Guest for Plugin {
    fn describe() -> Description {
        let operations = transforms::ALL.iter().map(|transform| Operation {
            name: transform.name.into(),
            summary: transform.summary.into(),
            kind: OperationKind::Each,
            settings_schema: (transform.settings_schema)().to_string(),
            verbs: Vec::new(),
            execute_only: false,
        });
        Description {
            name: env!("CARGO_PKG_NAME").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: env!("CARGO_PKG_DESCRIPTION").into(),
            operations: operations.collect(),
        }
    }

    fn check(_operation: String, _settings: Settings) -> Result<(), Error> {
        Ok(())
    }

    fn suggest(_operation: String, _setting: String, _: Settings) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    fn run(operation: String) -> Result<(), Error> {
        let transform = prepare(&operation)?;
        while let Some(message) = messages::next()? {
            match start(transform, &message.header, &message.settings, message.body) {
                Ok(()) => messages::Ticket::done(message.ticket),
                Err(error) => message.ticket.report(&error)?,
            }
        }
        Ok(())
    }

    fn run_task(
        operation: String,
        request: Vec<u8>,
        input: Option<Source>,
        mut outputs: Vec<Body>,
    ) -> Result<Vec<u8>, Error> {
        let transform = prepare(&operation)?;
        let request: Value = serde_json::from_slice(&request).map_err(bug)?;
        let name = request["name"].as_str().unwrap_or("the input");
        let output = outputs.pop().ok_or_else(|| bug("a task has no output"))?;
        let outcome = bodies::convert(name, input, &output, |input, output| {
            (transform.convert)(&request["settings"], input, output)
        });
        // The host applies `on-error` to a failed body. An error from here would end the job.
        Body::finish(output, outcome.as_ref().copied());
        Ok(Vec::new())
    }
}

/// Emits the new message at once, and leaves its body to a task, so that the body streams.
fn start(
    transform: &Transform,
    header: &str,
    settings: &Settings,
    body: Option<Source>,
) -> Result<(), Error> {
    let mut header: Map<String, Value> = serde_json::from_str(header).map_err(bug)?;
    // The new length is not known yet.
    let length = header.remove("content-length");
    if body.is_none() && length != Some(json!(0)) {
        return Err(Error {
            kind: ErrorKind::Invalid,
            message: "the message has no body".into(),
            resolution: "Put a step that reads before this one.".into(),
        });
    }
    let settings: Value = serde_json::from_str(&settings.values).map_err(bug)?;
    let request = json!({"name": header.get("content-location"), "settings": settings});
    for field in ["content-location", "relative-path"] {
        if let Some(Value::String(name)) = header.get_mut(field) {
            *name = (transform.rename)(name);
        }
    }
    let (writing_end, reading_end) = streams::pipe();
    tasks::spawn(request.to_string().as_bytes(), body, vec![writing_end])?;
    messages::emit(&Value::Object(header).to_string(), Some(reading_end))
}

fn prepare(operation: &str) -> Result<&'static Transform, Error> {
    // A trap carries no text, so a panic's message goes to the log first.
    std::panic::set_hook(Box::new(|panic| job::log(job::Level::Warning, &panic.to_string())));
    let found = transforms::ALL.iter().find(|transform| transform.name == operation);
    found.ok_or_else(|| bug(format!("there is no operation {operation}")))
}

fn bug(cause: impl ToString) -> Error {
    Error {
        kind: ErrorKind::PluginFailed,
        message: cause.to_string(),
        resolution: "Tell the plugin's author.".into(),
    }
}
