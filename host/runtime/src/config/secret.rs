//! Secrets, which never appear in a message.

use std::path::PathBuf;
use std::sync::Arc;

use howdah_storage::{Error, Result};
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};

/// A secret, or where to find it. One that is never used is never looked for.
#[derive(Clone, Debug)]
pub enum Secret {
    /// The text itself.
    Text(SecretString),
    /// An environment variable.
    Env(String),
    /// A file. A line break at its end is no part of the secret.
    File(PathBuf),
    /// Asked for when a job needs it, or a store connects. See [`Secret::from_fn`].
    Callback(SecretSource),
}

/// A function that gives a secret.
#[derive(Clone)]
pub struct SecretSource(Arc<dyn Fn() -> Result<String> + Send + Sync>);

impl std::fmt::Debug for SecretSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SecretSource")
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            deny_unknown_fields,
            expecting = "a secret is text in quotes, { env = \"NAME\" } or { file = \"path\" }"
        )]
        enum Typed {
            Text(String),
            Env { env: String },
            File { file: PathBuf },
        }
        Ok(match Typed::deserialize(deserializer)? {
            Typed::Text(text) => Self::Text(text.into()),
            Typed::Env { env } => Self::Env(env),
            Typed::File { file } => Self::File(file),
        })
    }
}

impl Secret {
    /// A secret from a vault, say. `fetch` may block.
    pub fn from_fn(fetch: impl Fn() -> Result<String> + Send + Sync + 'static) -> Self {
        Self::Callback(SecretSource(Arc::new(fetch)))
    }

    /// Looks the secret up.
    pub fn reveal(&self) -> Result<SecretString> {
        match self {
            Self::Callback(source) => tokio::task::block_in_place(&*source.0).map(Into::into),
            Self::Text(text) => Ok(text.clone()),
            Self::Env(name) => std::env::var(name).map(Into::into).map_err(|_| {
                Error::invalid(format!("the environment variable {name} is not set to text"))
                    .fix("Set it to the secret.")
            }),
            Self::File(path) => match std::fs::read_to_string(path) {
                Ok(text) => {
                    Ok(text.trim_start_matches('\u{FEFF}').trim_end_matches(['\r', '\n']).into())
                }
                Err(error) => Err(Error::invalid(format!(
                    "cannot read the secret in {}: {error}",
                    path.display()
                ))),
            },
        }
    }

    pub(super) fn path(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            _ => None,
        }
    }
}
