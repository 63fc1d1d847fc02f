//! A PUT whose body ends only on commit, so that a server never takes half of one for the whole.

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Body;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Web;
use crate::http::{Buffer, Call};
use crate::{Error, ErrorKind, Location, Result, Upload};

/// Up to this size a body is sent with its length, and can follow a redirect or be sent again.
const BUFFERED_BYTES: usize = 8 << 20;

pub(super) struct Put {
    web: Web,
    at: Location,
    call: Call,
    buffer: Buffer,
    stream: Option<Stream>,
}

struct Stream {
    /// `None` ends the body. A channel that closes without it breaks the request off.
    chunks: mpsc::Sender<Option<Bytes>>,
    reply: AbortOnDropHandle<Result<()>>,
}

impl Put {
    pub fn new(web: &Web, at: &Location, call: Call) -> Self {
        Self { web: web.clone(), at: at.clone(), call, buffer: Buffer::default(), stream: None }
    }

    fn start(&self) -> Stream {
        let (chunks, mut receiver) = mpsc::channel::<Option<Bytes>>(4);
        let body = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| {
                chunk.ok_or_else(|| std::io::Error::other("the upload was aborted")).transpose()
            })
        });
        let (web, at, call) = (self.web.clone(), self.at.clone(), self.call.clone());
        let request = async move {
            let response = web
                .0
                .http
                .stream(web.authorized(call)?, Some(Body::wrap_stream(body)), &at)
                .await?;
            if response.status().is_redirection() || response.status() == 411 {
                let message =
                    format!("{at}: the server answered {} to a streamed PUT", response.status());
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .fix("A body over 8 MiB needs the final URL, on a server that takes chunks."));
            }
            Ok(web.checked(response, &at).await.map(drop)?)
        };
        Stream { chunks, reply: AbortOnDropHandle::new(tokio::spawn(request)) }
    }

    async fn send(&mut self, chunk: Option<Bytes>) -> Result<()> {
        let Stream { chunks, reply } = match self.stream.take() {
            Some(stream) => stream,
            None => self.start(),
        };
        let (http, is_end, mut reply) = (&self.web.0.http, chunk.is_none(), reply);
        let exchange = async {
            tokio::select! {
                biased;
                Ok(()) = chunks.send(chunk) => if is_end { Some((true, (&mut reply).await)) } else { None },
                early = &mut reply => Some((false, early)),
            }
        };
        match timeout(http.idle_timeout, exchange).await.map_err(|_| http.stalled(&self.at))? {
            None => self.stream = Some(Stream { chunks, reply }),
            Some((true, Ok(Ok(())))) => {}
            Some((_, Ok(Err(error)))) => return Err(error),
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("{}: the server did not take all the bytes", self.at),
                ));
            }
        }
        Ok(())
    }

    async fn send_all(&mut self, chunks: Vec<Bytes>) -> Result<()> {
        for chunk in chunks.into_iter().filter(|chunk| !chunk.is_empty()) {
            self.send(Some(chunk)).await.map_err(|error| self.explain(error))?;
        }
        Ok(())
    }

    /// Some gateways drop a body that has no stated length, and answer that all is well.
    async fn end_stream(&mut self) -> Result<()> {
        self.send(None).await?;
        match self.web.look_up(&self.at).await {
            Ok(file) if file.status.length == 0 => Err(Error::new(
                ErrorKind::Unsupported,
                format!("{}: the server stored a streamed PUT as an empty file", self.at),
            )
            .fix("Have the server take chunked requests, and write the file again.")),
            _ => Ok(()),
        }
    }

    fn explain(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Busy { Error::already_exists(&self.at) } else { error }
    }
}

#[async_trait]
impl Upload for Put {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let held =
            if self.stream.is_none() { self.buffer.fill(&mut bytes, BUFFERED_BYTES) } else { None };
        self.send_all(held.into_iter().flatten().chain([bytes]).collect()).await
    }

    async fn flush(&mut self) -> Result<()> {
        let held = self.buffer.take();
        self.send_all(held).await
    }

    async fn commit(&mut self) -> Result<()> {
        let sent = match self.stream {
            Some(_) => self.end_stream().await,
            None => {
                self.web.send(self.call.clone().body(self.buffer.take()), &self.at).await.map(drop)
            }
        };
        // A lost reply stays `unavailable`: putting the same bytes again does no harm.
        sent.map_err(|error| self.explain(error))
    }

    async fn abort(&mut self) -> Result<()> {
        self.stream = None;
        Ok(())
    }
}
