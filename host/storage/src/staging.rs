//! Staged files. Their names start with a dot and end in `.tmp`, so Hive and Spark pass over
//! them, and are short, so a final name may use all the length that a store allows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Backend, Condition, Error, ErrorKind, Location, OrMissing, Result};

const PREFIX: &str = ".howdah-";
const SUFFIX: &str = ".tmp";

/// A series of staged names that no other series shares.
#[derive(Debug)]
pub struct StagedNames {
    token: String,
    issued: AtomicU64,
}

impl Default for StagedNames {
    fn default() -> Self {
        Self { token: uuid::Uuid::new_v4().simple().to_string(), issued: AtomicU64::new(0) }
    }
}

impl StagedNames {
    /// What the names of this series have in common.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// A name that was never given before.
    pub fn issue(&self) -> String {
        format!("{PREFIX}{}-{}{SUFFIX}", self.token, self.issued.fetch_add(1, Ordering::Relaxed))
    }
}

/// The token of a staged name; `None` for any other name.
pub fn token_of(name: &str) -> Option<&str> {
    let (token, number) = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.split_once('-')?;
    (token.len() == 32 && number.parse::<u64>().is_ok()).then_some(token)
}

/// Renames a staged file to its real name. If the reply is lost, finds out what happened instead
/// of answering `unavailable`, after which a retry could write the bytes twice. A folder has no
/// `length`.
pub async fn publish_by_rename(
    backend: &dyn Backend,
    staged: &Location,
    target: &Location,
    condition: Condition,
    length: Option<u64>,
) -> Result<()> {
    let lost = match backend.rename(staged, target, condition, None).await {
        Err(error) if error.kind == ErrorKind::Unavailable => error,
        renamed => return renamed,
    };
    for pause in [0, 200, 1000, 3000] {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        // A second rename, unlike a look, also settles a first one that is still on its way.
        match backend.rename(staged, target, condition, None).await.or_missing() {
            Ok(Some(())) => return Ok(()),
            // The first one took effect, unless the server dropped the file with the connection.
            Ok(None) => match backend.status(target).await {
                Ok(found) if length.is_none_or(|length| length == found.length) => return Ok(()),
                Err(error) if error.kind == ErrorKind::Unavailable => {}
                _ => break,
            },
            Err(error) if error.kind == ErrorKind::Unavailable => {}
            Err(error) => return Err(error),
        }
    }
    Err(Error::in_doubt(target, &lost))
}
