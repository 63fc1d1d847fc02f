//! The settings that only `howdah serve` uses.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::Secret;
use super::limits::{duration, size};

/// The table `[server]`. What is left out has a default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServerConfig {
    /// The certificate chain, in PEM.
    pub tls_certificate: Option<PathBuf>,
    /// Its private key, in PEM.
    pub tls_key: Option<PathBuf>,
    /// Allows listening beyond loopback without TLS, because a proxy provides it.
    pub behind_proxy: bool,
    /// Bytes of a request in JSON.
    #[serde(deserialize_with = "size")]
    pub max_request: Option<u64>,
    /// Bytes of output and error documents that are kept of one job.
    #[serde(deserialize_with = "size")]
    pub max_results: Option<u64>,
    /// Connections at one time. Further ones wait.
    pub max_connections: Option<u32>,
    /// How long a client may make no progress.
    #[serde(deserialize_with = "duration")]
    pub idle_timeout: Option<Duration>,
    /// How long an ended job can be asked about, and a callback is tried.
    #[serde(deserialize_with = "duration")]
    pub keep_jobs: Option<Duration>,
    /// How long running jobs get to end once the server is told to stop.
    #[serde(deserialize_with = "duration")]
    pub shutdown_grace: Option<Duration>,
}

/// A URL that callbacks are posted to. In a file it can be just the URL.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a webhook is a URL, or { url = , token = }")]
pub enum Webhook {
    /// With no credentials.
    Url(String),
    /// With a bearer token.
    Authorized {
        /// Where to post.
        url: String,
        /// Shows the receiver who posts.
        token: Option<Secret>,
    },
}
