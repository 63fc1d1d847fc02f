//! Adding bytes to a file exactly once, through lost connections.

use std::sync::Arc;

use howdah_storage::{Appender, Backend, Error, ErrorKind, Location, Result};

use crate::Source;
use crate::body::Piece;

/// The end of a file that is being appended to, and what is still to be added to it.
pub(super) struct Tail {
    pub backend: Arc<dyn Backend>,
    /// The file's current name.
    pub at: Location,
    /// `None` after a failure, until the file is taken again.
    appender: Option<Box<dyn Appender>>,
    /// The length that is known to have landed.
    pub landed: u64,
    pub pending: Vec<Piece>,
    pub pending_length: u64,
    /// For a store that appends by rewriting.
    pub staged_name: Option<String>,
}

impl Tail {
    pub async fn open(backend: Arc<dyn Backend>, at: Location, create: bool) -> Result<Self> {
        let appender = backend.append(&at, create).await?;
        let landed = appender.initial_length();
        Ok(Self {
            backend,
            at,
            appender: Some(appender),
            landed,
            pending: Vec::new(),
            pending_length: 0,
            staged_name: None,
        })
    }

    pub fn queue(&mut self, pieces: Vec<Piece>) -> Result<()> {
        let length = self.pending_length + pieces.iter().map(Piece::length).sum::<u64>();
        self.appender.iter().try_for_each(|appender| appender.check_room(length))?;
        self.pending.extend(pieces);
        self.pending_length = length;
        Ok(())
    }

    fn advance(&mut self, mut bytes: u64) {
        self.landed += bytes;
        self.pending_length -= bytes;
        self.pending.retain_mut(|piece| {
            bytes -= piece.advance(bytes);
            piece.length() > 0
        });
    }

    /// Sends what is pending, with a sync after each `flush_bytes` and at the end.
    pub async fn sync(&mut self, flush_bytes: Option<u64>) -> Result<()> {
        let mut appender = self.take_appender().await?;
        self.staged_name.iter().for_each(|name| appender.stage_as(name));
        let sent = self.send(appender.as_mut(), flush_bytes.unwrap_or(u64::MAX).max(1)).await;
        match sent {
            Ok(()) => self.appender = Some(appender),
            // It is broken, so how it closes says nothing more.
            Err(_) => drop(appender.close(&self.at).await),
        }
        sent
    }

    async fn send(&mut self, appender: &mut dyn Appender, flush_bytes: u64) -> Result<()> {
        let mut source = Source::new(Piece::stream_all(self.pending.clone()));
        while self.pending_length > 0 {
            let (length, mut sent) = (flush_bytes.min(self.pending_length), 0);
            while sent < length {
                let chunk = source.read(length - sent).await?;
                if chunk.is_empty() {
                    return Err(Error::new(
                        ErrorKind::Other,
                        "a spool is shorter than what was put in it",
                    ));
                }
                sent += chunk.len() as u64;
                appender.write(chunk).await?;
            }
            appender.sync().await?;
            self.advance(length);
        }
        Ok(())
    }

    /// Makes sure that the file is held, and that `landed` is its real length.
    pub async fn hold(&mut self) -> Result<()> {
        self.appender = Some(self.take_appender().await?);
        Ok(())
    }

    /// After a failure, takes the file again and works out how much of what is pending it has.
    async fn take_appender(&mut self) -> Result<Box<dyn Appender>> {
        if let Some(appender) = self.appender.take() {
            return Ok(appender);
        }
        loop {
            let mut appender = self.backend.append(&self.at, false).await?;
            let length = appender.initial_length();
            if length == self.landed {
                return Ok(appender);
            }
            // HDFS cannot read the last block of a file that is held.
            appender.close(&self.at).await?;
            match length.checked_sub(self.landed) {
                Some(extra)
                    if extra <= self.pending_length
                        && self.continues_with_pending(extra).await? =>
                {
                    self.advance(extra)
                }
                _ => {
                    return Err(Error::new(
                        ErrorKind::Busy,
                        format!("another writer changed {} while an append was cut off", self.at),
                    )
                    .fix(format!(
                        "Check the file from byte {} on before you send the data again.",
                        self.landed
                    )));
                }
            }
        }
    }

    /// Whether the `length` bytes after `landed` are the start of what is pending.
    async fn continues_with_pending(&mut self, length: u64) -> Result<bool> {
        let file = match self.backend.open(&self.at).await {
            // A file that can be written and not read leaves only its length to go by.
            Err(error) if error.kind == ErrorKind::Forbidden => return Ok(true),
            opened => opened?,
        };
        let mut stored = Source::new(file.read(self.landed..self.landed + length));
        stored.is_start_of(&mut Source::new(Piece::stream_all(self.pending.clone()))).await
    }

    /// Lets go of the file. What is pending stays so, and the file can be taken again.
    pub async fn release(&mut self) -> Result<()> {
        match self.appender.take() {
            Some(mut appender) => appender.close(&self.at).await,
            None => Ok(()),
        }
    }

    /// Goes back to a `sync` that a crash cut short, and completes it. Answers false, having
    /// written nothing, if the file no longer ends with a part of those bytes.
    pub async fn complete(&mut self, offset: u64, bytes: Piece) -> Result<bool> {
        let length = self.landed;
        self.release().await?;
        (self.landed, self.pending_length, self.pending) = (offset, bytes.length(), vec![bytes]);
        let is_ours = match length.checked_sub(offset).map(|extra| extra.min(self.pending_length)) {
            Some(extra) if self.continues_with_pending(extra).await? => {
                self.advance(extra);
                true
            }
            _ => false,
        };
        if !is_ours {
            (self.pending_length, self.pending) = (0, Vec::new());
        }
        self.landed = length;
        self.sync(None).await.map(|()| is_ours)
    }

    /// Whether the file has a last line with no line feed, in UTF-8, UTF-16 or UTF-32.
    pub async fn ends_mid_line(&mut self) -> Result<bool> {
        self.release().await?;
        let mut end = Vec::new();
        // A file that cannot be read is left as it is.
        if let Ok(file) = self.backend.open(&self.at).await {
            let mut source = Source::new(file.read(self.landed.saturating_sub(4)..self.landed));
            while let Some(chunk) = source.next_chunk().await? {
                end.extend(chunk);
            }
        }
        self.hold().await?;
        Ok(end.iter().rfind(|byte| **byte != 0).is_some_and(|last| *last != b'\n'))
    }
}
