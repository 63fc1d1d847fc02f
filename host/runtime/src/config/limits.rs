//! What one job may use.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Limits on each job. One that is left out has a default, which is tighter for tenants.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Limits {
    /// Bytes of memory, summed over all instances of all steps.
    #[serde(deserialize_with = "size")]
    pub memory: Option<u64>,
    /// Time spent computing, summed over all instances.
    #[serde(deserialize_with = "duration")]
    pub cpu: Option<Duration>,
    /// Time from start to end, waiting included.
    #[serde(deserialize_with = "duration")]
    pub wall: Option<Duration>,
    /// Bytes written to stores.
    #[serde(deserialize_with = "size")]
    pub bytes_written: Option<u64>,
    /// Files and folders made.
    pub files_created: Option<u64>,
    /// Bytes in spools at one time.
    #[serde(deserialize_with = "size")]
    pub spool: Option<u64>,
    /// Bytes that plugins log; the rest is dropped.
    #[serde(deserialize_with = "size")]
    pub log_bytes: Option<u64>,
    /// Files, bodies and other resources that plugins hold at one time.
    pub handles: Option<u64>,
    /// Tasks of one step that run at one time.
    pub workers: Option<u32>,
    /// Jobs that run at one time. A further one is refused.
    pub jobs: Option<u64>,
    /// Files and folders that all the account's jobs together have open in stores.
    pub open_files: Option<u64>,
}

pub(super) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let text = as_text(deserializer)?;
    let bytes = parse_size::parse_size(text.trim());
    bytes.map(Some).map_err(|_| Error::custom(format!("`{text}` is not a size such as \"256MiB\"")))
}

pub(super) fn duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    // To the parser `M` is months, which nobody means here.
    let text = as_text(deserializer)?.trim().to_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let span = seconds.or_else(|| humantime::parse_duration(&text).ok());
    span.map(Some)
        .ok_or_else(|| Error::custom(format!("`{text}` is not a duration such as \"10m\"")))
}

fn as_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}
