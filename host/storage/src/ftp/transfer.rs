//! Data connections. Closing one says nothing: only the server's last reply tells how it went.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryFutureExt, stream};
use suppaftp::FtpError;
use suppaftp::tokio::{AsyncRustlsStream, TransferStream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Ftp;
use super::pool::{Link, Pool};
use crate::file_server::{Writer, check_same};
use crate::net::lost;
use crate::{ByteStream, Error, ErrorKind, FileReader, Location, Result, Status};

const CHUNK_BYTES: usize = 256 * 1024;
/// Reading this much past a range costs less than the login that replaces a broken-off transfer.
const WORTH_DRAINING: u64 = 1 << 20;

type Data = TransferStream<AsyncRustlsStream>;

pub(super) struct Transfer {
    pool: Arc<Pool>,
    link: Link,
    data: Data,
    at: Location,
    /// What the last read left of its buffer, which its chunk keeps in memory anyway.
    room: BytesMut,
}

impl Transfer {
    pub fn new(pool: Arc<Pool>, link: Link, data: Data, at: Location) -> Self {
        Self { pool, link, data, at, room: BytesMut::new() }
    }

    async fn next_chunk(&mut self, most: u64) -> Result<Bytes> {
        if self.room.capacity() == 0 {
            self.room = BytesMut::with_capacity(most.clamp(1, CHUNK_BYTES as u64) as usize);
        }
        let reading = self.data.read_buf(&mut self.room).map_err(FtpError::ConnectionError);
        self.pool.step(&self.at, reading).await.map(|_| self.room.split().freeze())
    }

    async fn end(self) -> Result<()> {
        let ended = self.pool.step(&self.at, self.data.finish()).await;
        self.pool.put_back(self.link, ended)
    }
}

pub(super) struct FtpFile {
    pub ftp: Ftp,
    pub at: Location,
    pub status: Status,
}

impl FtpFile {
    async fn start(&self, offset: u64) -> Result<Transfer> {
        let (pool, at) = (self.ftp.pool.clone(), self.at.clone());
        let mut link = pool.take().await?;
        let starting = async {
            if offset > 0 {
                link.ftp.resume_transfer(offset as usize).await?;
            }
            link.ftp.retr_as_stream(at.path()).await
        };
        match pool.step(&at, starting).await {
            Ok(data) => Ok(Transfer::new(pool, link, data, at)),
            Err(error) => pool.put_back(link, Err(error)),
        }
    }

    /// Takes the next bytes of `range`, and ends the transfer with the last of them.
    async fn advance(
        &self,
        open: Option<Transfer>,
        range: &mut Range<u64>,
    ) -> Result<(Bytes, Option<Transfer>)> {
        let mut transfer = match open {
            Some(transfer) => transfer,
            None => self.start(range.start).await?,
        };
        let mut chunk = transfer.next_chunk(range.end - range.start).await?;
        if chunk.is_empty() {
            transfer.end().await?;
            self.check_unchanged().await?;
            return Err(lost(&self.at, "the transfer ended early"));
        }
        let taken = chunk.split_to((chunk.len() as u64).min(range.end - range.start) as usize);
        range.start += taken.len() as u64;
        if !range.is_empty() {
            return Ok((taken, Some(transfer)));
        }
        if self.status.length - range.end <= WORTH_DRAINING {
            let mut drained = 0;
            while drained <= WORTH_DRAINING {
                match transfer.next_chunk(WORTH_DRAINING).await?.len() {
                    0 => return transfer.end().await.map(|()| (taken, None)),
                    length => drained += length as u64,
                }
            }
        }
        Ok((taken, None))
    }
}

#[async_trait]
impl FileReader for FtpFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let chunks =
            stream::try_unfold((self, None, range), |(file, open, mut range)| async move {
                if range.is_empty() {
                    return Ok(None);
                }
                let (chunk, open) = file.advance(open, &mut range).await?;
                Ok(Some((chunk, (file, open, range))))
            });
        chunks.boxed()
    }

    async fn check_unchanged(&self) -> Result<()> {
        check_same(&self.at, &self.status, &self.ftp.look_up(&self.at, false).await?)
    }
}

pub(super) struct FtpWriter {
    /// `None` after a failure.
    pub transfer: Option<Transfer>,
    /// What the file must come to, if it is new.
    pub length: Option<u64>,
}

fn ended() -> Error {
    Error::invalid("the transfer has ended")
}

#[async_trait]
impl Writer for FtpWriter {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let mut transfer = self.transfer.take().ok_or_else(ended)?;
        self.length = self.length.map(|length| length + bytes.len() as u64);
        for piece in bytes.chunks(CHUNK_BYTES) {
            let writing = transfer.data.write_all(piece).map_err(FtpError::ConnectionError);
            if let Err(broken) = transfer.pool.step(&transfer.at, writing).await {
                // A server that gives up closes the data connection, and says why on the other.
                let Transfer { pool, mut link, data, at, .. } = transfer;
                let asking =
                    pool.step(&at, link.ftp.read_response(suppaftp::Status::ClosingDataConnection));
                let reason = tokio::time::timeout(std::time::Duration::from_secs(1), asking).await;
                drop(data);
                return Err(match reason {
                    Ok(Err(reason)) if reason.kind != ErrorKind::Unavailable => reason,
                    _ => broken,
                });
            }
        }
        self.transfer = Some(transfer);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Transfer { pool, data, at, .. } = self.transfer.as_mut().ok_or_else(ended)?;
        pool.step(at, data.flush().map_err(FtpError::ConnectionError)).await
    }

    async fn finish(self: Box<Self>, _: bool) -> Result<()> {
        let Transfer { pool, mut link, data, at, .. } = self.transfer.ok_or_else(ended)?;
        // To the server, a data connection that broke looks like one that ended.
        let ending = async {
            data.finish().await?;
            super::fact(&mut link, "SIZE", &at).await
        };
        let size = pool.step(&at, ending).await;
        match (pool.put_back(link, size)?.and_then(|size| size.parse::<u64>().ok()), self.length) {
            (Some(stored), Some(sent)) if stored != sent => {
                Err(lost(&at, format_args!("the server has {stored} of {sent} bytes")))
            }
            _ => Ok(()),
        }
    }

    async fn abandon(self: Box<Self>) {
        // Whatever the server says, it has let go of the file.
        let _ = self.finish(false).await;
    }
}
