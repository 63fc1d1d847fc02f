//! Where a job's output goes.

use async_trait::async_trait;
use howdah_storage::{Error, ErrorKind, Result};
use serde_json::{Map, Value};

use crate::Source;

/// A message's header.
pub type Header = Map<String, Value>;

/// Takes a job's output: the messages of its last step.
#[async_trait]
pub trait Output: Send {
    /// Takes one message. A body that is dropped is cancelled. An error fails the job, unless it
    /// is the body's own, which falls under the `on-error` of the step that produced it.
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()>;

    /// As [`Self::message`], with the header as the text of a JSON object. An output that has a
    /// type of its own for it can save the parsing.
    async fn message_as_json(&mut self, header: &str, body: Option<Source>) -> Result<()> {
        let header = serde_json::from_str(header).map_err(|fault| {
            Error::new(
                ErrorKind::PluginFailed,
                format!("a message's header is not usable: {fault}"),
            )
        })?;
        self.message(header, body).await
    }

    /// Called after the last message, before `on-success` runs. An error fails the job.
    async fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Keeps the headers. It reads each body to its end, so that a damaged one is noticed.
#[async_trait]
impl Output for Vec<Header> {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        drain(body).await.map(|()| self.push(header))
    }
}

pub(super) struct Discard;

#[async_trait]
impl Output for Discard {
    async fn message(&mut self, _: Header, body: Option<Source>) -> Result<()> {
        drain(body).await
    }
}

async fn drain(body: Option<Source>) -> Result<()> {
    let Some(mut body) = body else { return Ok(()) };
    while body.next_chunk().await?.is_some() {}
    Ok(())
}
