//! Reading a large range as several smaller ones at once.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use crate::{ByteStream, Error, ErrorKind};

/// Streams `range` in order while up to `parallel` parts are fetched, so it holds at most
/// `parallel + 1` parts in memory. A range of up to two parts is just one read.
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
    let parts = stream::iter(range.step_by(part as usize)).map(move |start| {
        let chunks = read(start..end.min(start + part)).try_collect::<Vec<_>>();
        AbortOnDropHandle::new(tokio::spawn(chunks))
    });
    let parts = parts.buffered(parallel).map(|fetched| {
        let chunks = fetched
            .map_err(|panic| Error::new(ErrorKind::Other, format!("a read failed: {panic}")))??;
        Ok::<_, Error>(stream::iter(chunks).map(Ok))
    });
    parts.try_flatten().boxed()
}
