//! A step's input and output, with JSON parsed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::bindings::howdah::plugin::messages as wit;
pub use crate::bindings::howdah::plugin::messages::{Receipt, Ticket, discard, report, wait};
use crate::bindings::howdah::plugin::types::Settings;
use crate::operation::parse_settings;
use crate::{Error, Result, Source, files};

pub type Header = Map<String, Value>;

pub struct Message {
    pub header: Header,
    pub body: Option<Source>,
    pub receipt: Option<Receipt>,
    pub ticket: Ticket,
    settings: Settings,
}

impl Message {
    /// The step's settings, as evaluated for this message.
    pub fn settings<S: DeserializeOwned>(&self) -> Result<S> {
        parse_settings(&self.settings.values)
    }

    /// Whether a setting came from an expression.
    pub fn is_computed(&self, setting: &str) -> bool {
        self.settings.computed.iter().any(|name| name == setting)
    }

    /// A text field of the header.
    pub fn text(&self, field: &str) -> Option<&str> {
        self.header.get(field)?.as_str()
    }

    pub fn content_length(&self) -> Option<u64> {
        self.header.get("content-length")?.as_u64()
    }

    /// The mode of the file that the body comes from.
    pub fn permission(&self) -> Option<u16> {
        u16::from_str_radix(self.text("permission")?, 8).ok()
    }

    /// Refuses a message that tells of bytes and does not bring them, such as one of a listing,
    /// which would otherwise be written as an empty file.
    pub fn ensure_body(&self) -> Result<()> {
        let length = self.content_length().or_else(|| self.header.get("length")?.as_u64());
        match length.filter(|length| *length > 0 && self.body.is_none()) {
            Some(length) => Err(Error::invalid(
                format!("the message tells of {length} bytes but has no body"),
                "Put a step that reads before this one.",
            )),
            None => Ok(()),
        }
    }

    /// The body's name as a path within some folder: its `content-location` or, if that is a URL,
    /// its `relative-path` or else its last name.
    pub fn relative_name(&self) -> Result<String> {
        let location = self.text("content-location").ok_or_else(|| {
            Error::invalid("the message has no content-location to name it by", "Set `file`.")
        })?;
        if !files::is_url(location) {
            return files::relative_path(location);
        }
        files::relative_path(self.text("relative-path").unwrap_or(files::base_name(location)))
    }
}

/// The next message, or `None` at the end of the input.
pub fn next() -> Result<Option<Message>> {
    let Some(wit::Message { header, body, settings, receipt, ticket }) = wit::next()? else {
        return Ok(None);
    };
    let header = serde_json::from_str(&header).map_err(Error::bug)?;
    Ok(Some(Message { header, body, receipt, ticket, settings }))
}

/// Calls `handle` for each message, and hands its errors to the step's `on-error` policy.
pub fn for_each<S: DeserializeOwned>(
    mut handle: impl FnMut(&mut Message, S) -> Result<()>,
) -> Result<()> {
    while let Some(mut message) = next()? {
        let outcome = message.settings().and_then(|settings| handle(&mut message, settings));
        settle(message.ticket, outcome)?;
    }
    Ok(())
}

/// Ends a message with success, or with an error for the step's `on-error` policy.
pub fn settle(ticket: Ticket, outcome: Result<()>) -> Result<()> {
    match outcome {
        Ok(()) => Ticket::done(ticket),
        Err(error) => ticket.report(&error)?,
    }
    Ok(())
}

/// An aggregating step's settings.
pub fn step_settings<S: DeserializeOwned>() -> Result<S> {
    parse_settings(&wit::step_settings()?.values)
}

/// Passes a message on. `header` must serialise as an object.
pub fn emit(header: &impl Serialize, body: Option<Source>) -> Result<()> {
    wit::emit(&serde_json::to_string(header).map_err(Error::bug)?, body)
}
