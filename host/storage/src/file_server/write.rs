//! Staged uploads and appends, from a protocol's plain writer.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{FileServer, Writer};
use crate::staging::publish_by_rename;
use crate::{Appender, Backend, Condition, Error, ErrorKind, Location, OrMissing, Result, Upload};

/// How long a server gets to write out what a broken connection had already delivered.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// Names the file that the user knows.
pub(super) fn about(error: Error, staged: &Location, target: &Location) -> Error {
    Error { message: error.message.replace(&staged.to_string(), &target.to_string()), ..error }
}

pub(super) struct StagedFile {
    pub backend: FileServer,
    pub writer: Option<Box<dyn Writer>>,
    pub staged: Location,
    pub target: Location,
    pub condition: Condition,
    pub is_durable: bool,
    pub length: u64,
}

fn ended() -> Error {
    Error::invalid("the upload has ended")
}

#[async_trait]
impl Upload for StagedFile {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.length += bytes.len() as u64;
        let written = self.writer.as_mut().ok_or_else(ended)?.write(bytes).await;
        written.map_err(|error| about(error, &self.staged, &self.target))
    }

    async fn flush(&mut self) -> Result<()> {
        let flushed = self.writer.as_mut().ok_or_else(ended)?.flush().await;
        flushed.map_err(|error| about(error, &self.staged, &self.target))
    }

    async fn commit(&mut self) -> Result<()> {
        let finished = self.writer.take().ok_or_else(ended)?.finish(self.is_durable).await;
        finished.map_err(|error| about(error, &self.staged, &self.target))?;
        publish_by_rename(
            &self.backend,
            &self.staged,
            &self.target,
            self.condition,
            Some(self.length),
        )
        .await
    }

    async fn abort(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            writer.abandon().await;
        }
        let remove = async || self.backend.delete(&self.staged, false).await.or_missing().map(drop);
        match remove().await {
            // The server may still hold the file for a connection that has just broken.
            Err(_) => {
                tokio::time::sleep(SETTLING_TIME).await;
                remove().await
            }
            removed => removed,
        }
    }
}

pub(super) struct GrowingFile {
    pub backend: FileServer,
    pub at: Location,
    /// Open from a write to the next sync.
    pub writer: Option<Box<dyn Writer>>,
    pub initial_length: u64,
    pub synced: u64,
    pub unsynced: u64,
}

#[async_trait]
impl Appender for GrowingFile {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            closed => closed.insert(self.backend.server.extend(&self.at, self.synced).await?),
        };
        self.unsynced += bytes.len() as u64;
        writer.write(bytes).await
    }

    async fn sync(&mut self) -> Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        writer.finish(true).await?;
        if self.backend.status(&self.at).await?.length != self.synced + self.unsynced {
            let message = format!("another writer changed {} during an append", self.at);
            return Err(Error::new(ErrorKind::Busy, message)
                .fix(format!("Check the file from byte {} on.", self.synced)));
        }
        self.synced += std::mem::take(&mut self.unsynced);
        Ok(())
    }

    async fn close(&mut self, _: &Location) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            writer.abandon().await;
        }
        // Whoever goes on from the file's length must see its final one.
        if self.unsynced > 0 {
            tokio::time::sleep(SETTLING_TIME).await;
        }
        Ok(())
    }
}

impl Drop for GrowingFile {
    fn drop(&mut self) {
        self.backend.appending.lock().remove(&self.at);
    }
}
