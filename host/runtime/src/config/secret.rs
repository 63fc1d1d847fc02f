//! Secrets, which never appear in a message.

use std::path::PathBuf;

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
    pub(crate) fn reveal(&self) -> Result<SecretString> {
        match self {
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
