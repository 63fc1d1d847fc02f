//! Bytes on the move: sources, pipes and spools.

mod pipe;
mod spool;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use howdah_storage::{ByteStream, Error, Result};
use tokio::io::AsyncRead;

pub use self::pipe::Body;
pub(crate) use self::pipe::Buffers;
pub(crate) use self::spool::Piece;
pub use self::spool::Spool;

const READ_CHUNK: usize = 256 * 1024;
const BATCH_BYTES: usize = 1 << 20;

/// A stream of bytes that ends as complete or as failed. Dropping it cancels its producer.
pub struct Source {
    stream: ByteStream,
    /// Fetched, and not yet taken.
    head: Bytes,
    end: Option<Result<()>>,
    /// Told of a failure when a reader first meets it.
    on_failure: Option<OnFailure>,
}

type OnFailure = Box<dyn FnOnce(&Error) + Send>;

impl Source {
    /// From chunks. An error fails the source.
    pub fn new(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Self {
        Self { stream: chunks.boxed(), head: Bytes::new(), end: None, on_failure: None }
    }

    /// From bytes in memory.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Self {
        Self { head: bytes.into(), ..Self::new(stream::empty()) }
    }

    /// From chunks that are sent. `None` completes the source, and a sender that is dropped before
    /// that fails it, so that half an input is never taken for the whole.
    pub fn channel() -> (tokio::sync::mpsc::Sender<Option<Result<Bytes>>>, Self) {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(4);
        let abandoned = || {
            Some(Err(Error::new(howdah_storage::ErrorKind::Cancelled, "the input was abandoned")))
        };
        let chunks = stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.unwrap_or_else(abandoned))
        });
        (sender, Self::new(chunks))
    }

    /// From an async reader.
    pub fn from_reader(reader: impl AsyncRead + Send + 'static) -> Self {
        let chunks = tokio_util::io::ReaderStream::with_capacity(reader, READ_CHUNK);
        Self::new(chunks.map(|chunk| chunk.map_err(|error| Error::io(&error, "the input"))))
    }

    /// From a reader that blocks. It is read ahead on a thread of its own, from the first use on.
    pub fn from_blocking_reader(reader: impl std::io::Read + Send + 'static) -> Self {
        let start = async move {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
            // Not one of Tokio's threads, which a read that never returns would keep from shutting down.
            std::thread::spawn(move || pump(reader, &sender));
            stream::poll_fn(move |context| receiver.poll_recv(context))
        };
        Self::new(stream::once(start).flatten())
    }

    /// The next chunk, or `None` once the source is complete.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        self.read(u64::MAX).await.map(|chunk| Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    /// The next chunk and those that follow within a millisecond, or none once the source is
    /// complete. Handing these to another thread together saves waking it for each.
    pub async fn next_chunks(&mut self) -> Result<Vec<Bytes>> {
        let mut chunks = Vec::from_iter(self.next_chunk().await?);
        let mut length = chunks.first().map_or(0, Bytes::len);
        let gathering = async {
            // A failure is kept, and met by the next call.
            while length < BATCH_BYTES
                && let Ok(Some(chunk)) = self.next_chunk().await
            {
                length += chunk.len();
                chunks.push(chunk);
            }
        };
        let _ = tokio::time::timeout(std::time::Duration::from_millis(1), gathering).await;
        Ok(chunks)
    }

    /// Up to `max` bytes; none at the end.
    pub(crate) async fn read(&mut self, max: u64) -> Result<Bytes> {
        self.at_end().await?;
        Ok(self.head.split_to(max.min(self.head.len() as u64) as usize))
    }

    pub(crate) async fn at_end(&mut self) -> Result<bool> {
        while self.head.is_empty() {
            if let Some(end) = &self.end {
                return end.clone().map(|()| true);
            }
            match self.stream.next().await {
                Some(Ok(chunk)) => self.head = chunk,
                Some(Err(error)) => {
                    self.on_failure.take().into_iter().for_each(|tell| tell(&error));
                    self.end = Some(Err(error));
                }
                None => self.end = Some(Ok(())),
            }
        }
        Ok(false)
    }

    /// Adds to those who are told of a failure, after those who asked before.
    pub(crate) fn on_failure(&mut self, tell: impl FnOnce(&Error) + Send + 'static) {
        let earlier = self.on_failure.take();
        self.on_failure = Some(Box::new(move |error| {
            earlier.into_iter().for_each(|earlier| earlier(error));
            tell(error);
        }));
    }

    /// Whether `other` starts with all the bytes of this source. Both are fetched at once.
    pub(crate) async fn is_start_of(&mut self, other: &mut Self) -> Result<bool> {
        loop {
            let (has_ended, has_other_ended) = tokio::try_join!(self.at_end(), other.at_end())?;
            let length = self.head.len().min(other.head.len());
            if has_ended
                || has_other_ended
                || self.head.split_to(length) != other.head.split_to(length)
            {
                return Ok(has_ended);
            }
        }
    }

    /// Ends, as complete, after `limit` bytes, or up to three more so as not to cut a character.
    pub(crate) fn take(self, limit: u64) -> Self {
        Self::new(stream::try_unfold((self, 0), move |(mut source, taken)| async move {
            let is_in_character = async |source: &mut Self| {
                Ok::<_, Error>(!source.at_end().await? && source.head[0] & 0xC0 == 0x80)
            };
            let chunk = match limit.checked_sub(taken) {
                Some(left @ 1..) => source.read(left).await?,
                _ if taken < limit + 3 && is_in_character(&mut source).await? => {
                    source.read(1).await?
                }
                _ => Bytes::new(),
            };
            let taken = taken + chunk.len() as u64;
            Ok((!chunk.is_empty()).then_some((chunk, (source, taken))))
        }))
    }

    /// Moves up to `limit` bytes, and answers how many.
    pub(crate) async fn splice(
        &mut self,
        sink: &mut (impl Sink + ?Sized),
        limit: u64,
    ) -> Result<u64> {
        let mut moved = 0;
        while moved < limit {
            let chunk = self.read(limit - moved).await?;
            if chunk.is_empty() {
                break;
            }
            moved += chunk.len() as u64;
            sink.write(chunk).await?;
        }
        Ok(moved)
    }
}

/// Sends what `reader` gives. A panic must become an error, or it would look like the end.
fn pump(mut reader: impl std::io::Read, sender: &tokio::sync::mpsc::Sender<Result<Bytes>>) {
    let mut buffer = bytes::BytesMut::new();
    loop {
        if buffer.len() < READ_CHUNK / 4 {
            buffer = bytes::BytesMut::zeroed(2 * READ_CHUNK);
        }
        let read =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| reader.read(&mut buffer)));
        let chunk = match read.unwrap_or_else(|_| Err(std::io::Error::other("its reader panicked")))
        {
            Ok(0) => return,
            Ok(length) => Ok(buffer.split_to(length).freeze()),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            Err(error) => Err(Error::io(&error, "the input")),
        };
        let is_last = chunk.is_err();
        if sender.blocking_send(chunk).is_err() || is_last {
            return;
        }
    }
}

/// Something that takes bytes.
#[async_trait]
pub(crate) trait Sink: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;
}
