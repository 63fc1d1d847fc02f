//! Uploads and appenders over WebHDFS.
//!
//! A DataNode closes a file normally when its connection drops, so a cut-off file looks complete.
//! An upload therefore goes to a staged name, and its length is checked before it is renamed.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Body, Method};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Request, WebHdfs};
use crate::http::{Buffer, Repeat};
use crate::staging::publish_by_rename;
use crate::{
    Appender, Backend, Condition, Error, ErrorKind, Location, Mode, OrMissing, Result, Upload,
    UploadOptions,
};

/// The most that ADL takes in one request.
const ADL_REQUEST_BYTES: usize = 4 << 20;
/// How long a DataNode may take to close a file after its connection dropped.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

/// A request whose body is still being sent. WebHDFS has no flush, so each flush ends one.
struct Stream {
    chunks: mpsc::Sender<Bytes>,
    reply: AbortOnDropHandle<Result<()>>,
}

pub(super) struct Writer {
    hdfs: WebHdfs,
    at: Location,
    /// The request that makes the file, until it is sent.
    create: Option<Request>,
    initial_length: u64,
    /// With all that was handed to a request.
    length: u64,
    stream: Option<Stream>,
    adl_buffer: Buffer,
}

impl Writer {
    fn new(hdfs: &WebHdfs, at: &Location, create: Option<Request>, length: u64) -> Self {
        Self {
            hdfs: hdfs.clone(),
            at: at.clone(),
            create,
            initial_length: length,
            length,
            stream: None,
            adl_buffer: Buffer::default(),
        }
    }

    /// An append of nothing works only once no writer has the file, a cut-off one of this client's
    /// included. Only then is the length final.
    pub async fn append(hdfs: &WebHdfs, at: &Location) -> Result<Self> {
        let started = tokio::time::Instant::now();
        while !hdfs.client().is_adl {
            let mut probe = Self::new(hdfs, at, None, 0);
            match async { probe.start().await.and(probe.finish().await) }.await {
                Err(error) if error.kind == ErrorKind::Busy && started.elapsed() < CLOSE_WAIT => {
                    tokio::time::sleep(CLOSE_WAIT / 10).await
                }
                outcome => {
                    outcome?;
                    break;
                }
            }
        }
        match hdfs.status(at).await? {
            status if status.kind == crate::EntryKind::Directory => Err(Error::is_folder(at)),
            status => Ok(Self::new(hdfs, at, None, status.length)),
        }
    }

    async fn start(&mut self) -> Result<()> {
        let request =
            self.create.take().unwrap_or_else(|| Request::new(Method::POST, "APPEND", &self.at));
        let call = self.hdfs.client().data_call(&request).await?;
        let (hdfs, (chunks, mut receiver)) = (self.hdfs.clone(), mpsc::channel(4));
        let body = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.map(Ok::<Bytes, std::io::Error>))
        });
        let reply = tokio::spawn(async move {
            let client = hdfs.client();
            let response =
                client.http.stream(call, Some(Body::wrap_stream(body)), &request.at).await?;
            Ok(client.last_reply(response, &request.at).await.map(drop)?)
        });
        self.stream = Some(Stream { chunks, reply: AbortOnDropHandle::new(reply) });
        Ok(())
    }

    async fn send(&mut self, mut bytes: Bytes) -> Result<()> {
        if self.hdfs.client().is_adl {
            while let Some(part) = self.adl_buffer.fill(&mut bytes, ADL_REQUEST_BYTES) {
                self.send_to_adl(part).await?;
            }
            return Ok(());
        }
        if self.stream.is_none() {
            self.start().await?;
        }
        self.length += bytes.len() as u64;
        let (http, Some(stream)) = (&self.hdfs.client().http, &mut self.stream) else {
            return Ok(());
        };
        let early = tokio::select! {
            sent = timeout(http.idle_timeout, stream.chunks.send(bytes)) => match sent.map_err(|_| http.stalled(&self.at))? {
                Ok(()) => return Ok(()),
                Err(_) => (&mut stream.reply).await,
            },
            early = &mut stream.reply => early,
        };
        self.stream = None;
        Err(early.ok().and_then(Result::err).unwrap_or_else(|| cut_short(&self.at)))
    }

    /// Each request names its offset and closes the file, so none can land twice or out of place.
    async fn send_to_adl(&mut self, part: Vec<Bytes>) -> Result<()> {
        let request = match self.create.take() {
            Some(create) => create.with("write", true),
            None => Request::new(Method::POST, "APPEND", &self.at)
                .with("append", true)
                .with("offset", self.length),
        };
        self.length += part.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        self.hdfs
            .client()
            .ask(request.with("syncFlag", "CLOSE").with_body(part), Repeat::Never)
            .await
            .map(drop)
    }

    /// Ends the request under way, and makes the file if nothing has yet.
    async fn finish(&mut self) -> Result<()> {
        if self.hdfs.client().is_adl {
            let part = self.adl_buffer.take();
            return if part.is_empty() && self.create.is_none() {
                Ok(())
            } else {
                self.send_to_adl(part).await
            };
        }
        if self.create.is_some() {
            self.start().await?;
        }
        let Some(Stream { chunks, reply }) = self.stream.take() else { return Ok(()) };
        drop(chunks);
        let http = &self.hdfs.client().http;
        timeout(http.idle_timeout, reply)
            .await
            .map_err(|_| http.stalled(&self.at))?
            .unwrap_or_else(|_| Err(cut_short(&self.at)))
    }
}

fn cut_short(at: &Location) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{at}: the server did not take all the bytes"))
}

#[async_trait]
impl Appender for Writer {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.send(bytes).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.finish().await
    }

    async fn close(&mut self, _: &Location) -> Result<()> {
        self.finish().await
    }
}

pub(super) struct WebUpload {
    writer: Writer,
    target: Location,
    condition: Condition,
}

impl WebUpload {
    pub async fn start(hdfs: &WebHdfs, at: &Location, options: UploadOptions) -> Result<Self> {
        let (staged, existing) =
            (at.sibling(&options.staged_name)?, hdfs.status(at).await.or_missing()?);
        let mode = options.mode_over(at, existing.as_ref())?.for_file(hdfs.0.umask);
        // Folders that `CREATE` makes copy their parent's mode, so under /tmp anyone could write them.
        if let Some(folder) =
            at.parent().filter(|folder| existing.is_none() && !hdfs.0.folders.has(folder))
        {
            hdfs.make_directory(&folder, Mode::default()).await?;
            hdfs.0.folders.add(&folder);
        }
        let mut create = Request::new(Method::PUT, "CREATE", &staged)
            .with("overwrite", false)
            .with("permission", format!("{mode:o}"));
        if !hdfs.client().is_adl {
            create = create
                .with_any("blocksize", options.block_size)
                .with_any("replication", options.replication);
        }
        Ok(Self {
            writer: Writer::new(hdfs, &staged, Some(create), 0),
            target: at.clone(),
            condition: options.condition,
        })
    }

    /// The user knows the file by its real name.
    fn named(&self, mut error: Error) -> Error {
        error.message = error.message.replace(self.writer.at.path(), self.target.path());
        error
    }
}

#[async_trait]
impl Upload for WebUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.writer.send(bytes).await.map_err(|error| self.named(error))
    }

    async fn flush(&mut self) -> Result<()> {
        self.writer.finish().await.map_err(|error| self.named(error))
    }

    async fn commit(&mut self) -> Result<()> {
        self.flush().await?;
        let Writer { hdfs, at, length, .. } = &self.writer;
        if hdfs.status(at).await?.length != *length {
            return Err(cut_short(&self.target));
        }
        publish_by_rename(hdfs, at, &self.target, self.condition, Some(*length)).await
    }

    /// The request is ended first, or the DataNode could make the file after its removal.
    async fn abort(&mut self) -> Result<()> {
        let Writer { hdfs, at, create, stream, .. } = &mut self.writer;
        if let Some(Stream { chunks, reply }) = stream.take() {
            drop(chunks);
            // The file is about to be deleted, so the outcome does not matter.
            let _ = timeout(CLOSE_WAIT, reply).await;
        }
        if create.is_some() { Ok(()) } else { hdfs.delete(at, false).await.or_missing().map(drop) }
    }
}
