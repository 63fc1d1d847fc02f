//! Why a command failed, and its exit code.

use howdah_runtime::{Error, ErrorDocument, ErrorKind};

use crate::print::{complain, printable};

pub struct Failure {
    document: Box<ErrorDocument>,
    /// Found before anything ran.
    is_usage: bool,
    is_silent: bool,
}

impl Failure {
    /// The failure of a job that ran.
    pub fn of_job(document: ErrorDocument) -> Self {
        Self { document: Box::new(document), is_usage: false, is_silent: false }
    }

    /// Keeps the exit code and prints nothing.
    pub fn silenced(self) -> Self {
        Self { is_silent: true, ..self }
    }

    /// Leaves the step out, for a command whose user never saw a pipeline.
    pub fn without_step(mut self) -> Self {
        self.document.step = None;
        self
    }

    /// Prints the failure, and keeps its exit code.
    pub fn printed(self, is_json: bool) -> Self {
        if self.is_silent {
            return self;
        }
        if is_json {
            complain(&serde_json::to_string(&self.document).unwrap_or_default());
        } else {
            let (cause, fix) = (self.document.to_string(), &self.document.error.resolution);
            complain(&format!("howdah: {}\n  {}", printable(&cause), printable(fix)));
        }
        self.silenced()
    }

    pub fn report(self, is_json: bool) -> u8 {
        self.printed(is_json).code()
    }

    pub fn code(&self) -> u8 {
        match self.document.error.kind {
            ErrorKind::Denied => 3,
            _ if self.is_usage => 2,
            _ => 1,
        }
    }
}

/// Bad usage or configuration.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_usage = !matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Unavailable);
        Self { is_usage, ..Self::of_job(error.into()) }
    }
}

impl From<&clap::Error> for Failure {
    fn from(error: &clap::Error) -> Self {
        let text = error.to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Error::invalid(cause.split_whitespace().collect::<Vec<_>>().join(" "))
            .fix("See howdah --help.")
            .into()
    }
}
