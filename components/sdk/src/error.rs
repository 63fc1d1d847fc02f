//! Making and converting the contract's errors.

use std::io;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>, resolution: impl Into<String>) -> Self {
        Self { kind, message: message.into(), resolution: resolution.into() }
    }

    pub fn invalid(message: impl Into<String>, resolution: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message, resolution)
    }

    /// A fault in the plugin itself.
    pub fn bug(message: impl ToString) -> Self {
        Self::new(
            ErrorKind::PluginFailed,
            message.to_string(),
            "Report this to the plugin's author.",
        )
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn within(mut self, context: impl std::fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Gives back the error of a source or sink as it was; any other is the fault of the data.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            Self::new(ErrorKind::Corrupt, error.to_string(), "Get a good copy of the file.")
        })
    }
}

/// In the order of the WIT, whose numbers tasks pass to their parent.
const KINDS: [ErrorKind; 14] = {
    use ErrorKind::*;
    [
        NotFound,
        AlreadyExists,
        Denied,
        Forbidden,
        Unauthenticated,
        Unavailable,
        Busy,
        Unsupported,
        Invalid,
        Corrupt,
        Limit,
        PluginFailed,
        Cancelled,
        Other,
    ]
};

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.kind as usize, &self.message, &self.resolution).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, message, resolution): (usize, _, _) = Deserialize::deserialize(deserializer)?;
        Ok(Self { kind: KINDS.get(kind).copied().unwrap_or(ErrorKind::Other), message, resolution })
    }
}

pub trait OrMissing<T> {
    /// `Ok(None)` for an error of kind `not-found`.
    fn or_missing(self) -> Result<Option<T>>;
}

impl<T> OrMissing<T> for Result<T> {
    fn or_missing(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}
