//! The audit log: a JSON line for every change and every denial.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use howdah_storage::{Error, Result};
use serde_json::json;

use super::Verb;
use crate::job::JobContext;

/// A denied call's text comes from a plugin.
const MAX_URL_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Done { bytes: u64 },
    Denied,
}

pub(crate) struct AuditLog(File);

impl AuditLog {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).mode(0o600).open(path);
        file.map(Self).map_err(|error| {
            Error::invalid(format!("cannot open the audit log {}: {error}", path.display()))
        })
    }

    /// Answers the record's size.
    pub(super) fn record(
        &self,
        job: &JobContext,
        plugin: &str,
        verb: Option<Verb>,
        url: &str,
        outcome: Outcome,
    ) -> u64 {
        let (outcome, bytes) = match outcome {
            Outcome::Done { bytes } => ("done", bytes),
            Outcome::Denied => ("denied", 0),
        };
        let record = json!({
            "time": jiff::Timestamp::now().to_string(),
            "tenant": job.account.tenant,
            "job": job.id,
            "plugin": plugin,
            "verb": verb,
            "url": job.redact(url[..url.floor_char_boundary(MAX_URL_BYTES)].into()),
            "bytes": bytes,
            "outcome": outcome,
        });
        // One write for the line, so that lines of concurrent jobs and processes never mix.
        let line = format!("{record}\n");
        if let Err(error) = (&self.0).write_all(line.as_bytes()) {
            tracing::error!("cannot write the audit log: {error}; the record was {record}");
        }
        line.len() as u64
    }
}
