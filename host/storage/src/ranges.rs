//! Reading a large range as several smaller ones at once.

use std::collections::VecDeque;
use std::ops::Range;

use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{ByteStream, Error, ErrorKind};

/// Streams `range` in order while up to `parallel` parts are fetched, so it holds at most
/// that many in memory. A range of up to two parts is just one read.
pub(crate) fn in_parallel(
    range: Range<u64>,
    part: u64,
    parallel: usize,
    read: impl Fn(Range<u64>) -> ByteStream + Send + 'static,
) -> ByteStream {
    let end = range.end;
    if end.saturating_sub(range.start) <= 2 * part {
        return read(range);
    }
    let mut starts = range.step_by(part as usize);
    let mut fetch_next =
        move || starts.next().map(|start| fetch(read(start..end.min(start + part))));
    let mut fetching = VecDeque::new();
    let parts = std::iter::from_fn(move || {
        fetching.extend(std::iter::from_fn(&mut fetch_next).take(parallel - fetching.len()));
        fetching.pop_front()
    });
    stream::iter(parts).flatten().boxed()
}

/// Starts on `chunks` at once, and keeps them until they are asked for.
fn fetch(mut chunks: ByteStream) -> ByteStream {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(chunk) = chunks.next().await {
            let is_last = chunk.is_err();
            if sender.send(chunk).is_err() || is_last {
                break;
            }
        }
    }));
    let failed = |panic| Err(Error::new(ErrorKind::Other, format!("a read failed: {panic}")));
    let end = async move { task.await.err().map(failed) };
    let end = stream::once(end).filter_map(std::future::ready);
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(end).boxed()
}
