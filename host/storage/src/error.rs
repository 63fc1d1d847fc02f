//! The one error type: a kind from a closed set, a cause and a fix.

use std::ffi::OsStr;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

const ESCAPE: &str = " leads through a symbolic link out of the grant";

/// A result with Howdah's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The file or folder is missing.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// Refused by a grant.
    Denied,
    /// Refused by the store.
    Forbidden,
    /// The credentials are missing or wrong.
    Unauthenticated,
    /// A lost connection or a passing fault: the only kind worth a retry.
    Unavailable,
    /// Another writer holds the file.
    Busy,
    /// The store or this build cannot do that.
    Unsupported,
    /// The request makes no sense.
    Invalid,
    /// The data is damaged.
    Corrupt,
    /// A limit or quota is reached.
    Limit,
    /// A plugin trapped or broke the contract.
    PluginFailed,
    /// The job was stopped.
    Cancelled,
    /// Anything else.
    Other,
}

impl ErrorKind {
    fn usual_resolution(self) -> &'static str {
        match self {
            Self::NotFound => "Check the path; names are case-sensitive.",
            Self::AlreadyExists => "Choose another name, or allow overwriting.",
            Self::Denied => "Ask the operator for a grant.",
            Self::Forbidden => "Check the user, and the permissions of the file and its folders.",
            Self::Unauthenticated => "Check the store's credentials.",
            Self::Unavailable => "Check the address and that the server is up, then try again.",
            Self::Busy => "Wait for the other writer to finish, then try again.",
            Self::Unsupported => "Leave that out, or use a store that supports it.",
            Self::Invalid => "Correct it and try again.",
            Self::Corrupt => "Get a good copy of the file.",
            Self::Limit => "Free some room, or raise the limit.",
            Self::PluginFailed => "Report this to the plugin's author.",
            Self::Cancelled => "Run the job again to finish it.",
            Self::Other => "Try again; if it persists, see the server's log.",
        }
    }
}

/// A failure, with its cause and its fix in words for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// What went wrong, for programs.
    #[serde(rename = "error")]
    pub kind: ErrorKind,
    /// What happened.
    pub message: String,
    /// What the user can do about it.
    pub resolution: String,
}

impl Error {
    /// An error with the resolution that is usual for its kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), resolution: kind.usual_resolution().into() }
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// `what` does not exist.
    pub fn not_found(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, format!("{what} does not exist"))
    }

    /// `what` exists already.
    pub fn already_exists(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::AlreadyExists, format!("{what} already exists"))
    }

    /// Another writer holds `what`.
    pub fn busy(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Busy, format!("{what} is held by another writer"))
    }

    /// `what` is open in a writer, or changed under its reader.
    pub fn being_written(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Busy, format!("{what} is still being written"))
    }

    /// A commit of `what` may have taken effect, and `cause` keeps that from being found out.
    /// Its kind is not `unavailable`, so nobody repeats the write.
    pub fn in_doubt(what: impl fmt::Display, cause: &Self) -> Self {
        Self::new(ErrorKind::Other, format!("{what} may or may not be written: {cause}"))
            .fix("When the store is back, look at the file before you run the job again.")
    }

    /// `what` is a folder where a file is needed.
    pub fn is_folder(what: impl fmt::Display) -> Self {
        Self::invalid(format!("{what} is a folder")).fix("Name a file.")
    }

    /// `what`, or a part of its path, is a file where a folder is needed.
    pub fn file_in_the_way(what: impl fmt::Display) -> Self {
        Self::invalid(format!("{what} needs a folder where there is a file"))
            .fix("Move that file away, or choose another path.")
    }

    /// `what` is a folder with something in it.
    pub fn not_empty(what: impl fmt::Display) -> Self {
        Self::invalid(format!("{what} is a folder that is not empty"))
            .fix("Empty it first, or ask for a recursive delete.")
    }

    /// A folder has an entry that cannot be named. `name` is as much of it as can be shown.
    pub(crate) fn name_not_utf8(folder: impl fmt::Display, name: Option<&OsStr>) -> Self {
        let name = name.map(|name| format!(": {name:?}")).unwrap_or_default();
        Self::new(ErrorKind::Unsupported, format!("{folder} holds a name that is not UTF-8{name}"))
            .fix("Rename that file.")
    }

    /// Stored data has a format that this release does not know.
    pub fn from_later_release(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{what} is from a later release"))
            .fix("Use that release.")
    }

    /// `what` leads through a link to a place that its fence rules out.
    pub fn escapes(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Denied, format!("{what}{ESCAPE}"))
            .fix("Name the link's target instead.")
    }

    /// What [`Self::escapes`] was given, if that made this error.
    pub fn escaped(&self) -> Option<&str> {
        self.message.strip_suffix(ESCAPE).filter(|_| self.kind == ErrorKind::Denied)
    }

    /// Replaces the resolution.
    #[must_use]
    pub fn fix(mut self, resolution: impl Into<String>) -> Self {
        self.resolution = resolution.into();
        self
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// An operating system error that concerns `what`.
    pub fn io(error: &io::Error, what: impl fmt::Display) -> Self {
        use io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound => return Self::not_found(what),
            Io::AlreadyExists => return Self::already_exists(what),
            Io::IsADirectory => return Self::is_folder(what),
            Io::NotADirectory => return Self::file_in_the_way(what),
            Io::DirectoryNotEmpty => return Self::not_empty(what),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Forbidden,
            Io::StorageFull | Io::QuotaExceeded | Io::FileTooLarge => ErrorKind::Limit,
            Io::InvalidInput | Io::InvalidFilename | Io::InvalidData => ErrorKind::Invalid,
            Io::Unsupported | Io::CrossesDevices => ErrorKind::Unsupported,
            Io::TimedOut | Io::StaleNetworkFileHandle => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        };
        Self::new(kind, format!("{what}: {error}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns "not found" into `None`.
pub trait OrMissing<T> {
    /// `Ok(None)` for an error of kind [`ErrorKind::NotFound`].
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
