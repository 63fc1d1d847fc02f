//! Reading and writing with many requests on their way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, StreamExt, stream};

use super::session::Opened;
use crate::file_server::{Writer, check_same};
use crate::{ByteStream, Error, ErrorKind, FileReader, Result, Status};

/// On their way for one file: twice what OpenSSH's own client allows itself.
const WINDOW_BYTES: usize = 4 << 20;

pub(super) struct Reader {
    pub file: Opened,
    pub status: Status,
}

impl Reader {
    /// A server may answer with less than was asked for.
    async fn fetch(self: Arc<Self>, mut range: Range<u64>) -> Result<Bytes> {
        let (Opened { session, at, handle, .. }, mut bytes) = (&self.file, Vec::new());
        while !range.is_empty() {
            let wanted = (range.end - range.start) as u32;
            let mut data =
                session.ask(at, session.raw.read(handle, range.start, wanted)).await?.data;
            if data.is_empty() || data.len() > wanted as usize {
                return Err(Error::being_written(at));
            }
            range.start += data.len() as u64;
            if bytes.is_empty() { bytes = data } else { bytes.append(&mut data) }
        }
        Ok(bytes.into())
    }
}

#[async_trait]
impl FileReader for Reader {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read_ahead(&self) -> u64 {
        WINDOW_BYTES as u64
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let (chunk, end) = (self.file.session.chunk_bytes, range.end);
        let starts = stream::iter(range.step_by(chunk));
        let chunks =
            starts.map(move |start| self.clone().fetch(start..end.min(start + chunk as u64)));
        chunks.buffered(WINDOW_BYTES / chunk).boxed()
    }

    async fn check_unchanged(&self) -> Result<()> {
        let Opened { session, at, handle, .. } = &self.file;
        let now = session.ask(at, session.raw.fstat(handle)).await?.attrs;
        check_same(at, &self.status, &super::status_of(&now))
    }
}

pub(super) struct FileWriter {
    file: Opened,
    offset: u64,
    buffer: Vec<u8>,
    sent: VecDeque<MaybeDone<BoxFuture<'static, Result<()>>>>,
}

impl FileWriter {
    pub fn new(file: Opened, offset: u64) -> Box<Self> {
        Box::new(Self { file, offset, buffer: Vec::new(), sent: VecDeque::new() })
    }

    async fn send(&mut self) -> Result<()> {
        self.confirm(WINDOW_BYTES / self.file.session.chunk_bytes).await?;
        let (session, at, handle) =
            (self.file.session.clone(), self.file.at.clone(), self.file.handle.clone());
        let (offset, bytes) = (self.offset, std::mem::take(&mut self.buffer));
        self.offset += bytes.len() as u64;
        let request =
            async move { session.ask(&at, session.raw.write(handle, offset, bytes)).await };
        let mut request = maybe_done(request.map(|reply| reply.map(drop).map_err(as_full)).boxed());
        // The first poll sends it. An append ignores offsets, so the order matters.
        let _ = futures::poll!(&mut request);
        self.sent.push_back(request);
        Ok(())
    }

    async fn confirm(&mut self, left: usize) -> Result<()> {
        while self.sent.len() > left
            && let Some(mut request) = self.sent.pop_front()
        {
            (&mut request).await;
            std::pin::Pin::new(&mut request).take_output().transpose()?;
        }
        Ok(())
    }
}

/// Version 3 of the protocol has no code for a full disk.
fn as_full(error: Error) -> Error {
    match error.kind {
        ErrorKind::Other => Error::new(
            ErrorKind::Limit,
            format!("{error}, as it does when its disk or a quota is full"),
        ),
        _ => error,
    }
}

#[async_trait]
impl Writer for FileWriter {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let chunk = self.file.session.chunk_bytes;
        while !bytes.is_empty() {
            self.buffer
                .extend_from_slice(&bytes.split_to(bytes.len().min(chunk - self.buffer.len())));
            if self.buffer.len() == chunk {
                self.send().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            self.send().await?;
        }
        self.confirm(0).await
    }

    async fn finish(mut self: Box<Self>, is_durable: bool) -> Result<()> {
        self.flush().await?;
        let Opened { session, at, handle, .. } = &self.file;
        if is_durable && session.offers("fsync@openssh.com") {
            session.ask(at, session.raw.fsync(handle)).await.map_err(as_full)?;
        }
        self.file.close().await.map_err(as_full)
    }

    async fn abandon(self: Box<Self>) {
        // It fails only if the session is gone, and the file's handle with it.
        let _ = self.file.close().await;
    }
}
