//! Streaming a range, and going on from where a connection broke.

use std::ops::Range;

use futures::{StreamExt, stream};
use reqwest::Response;

use super::{Http, unexpected};
use crate::ranges::in_parallel;
use crate::{ByteStream, Error, ErrorKind, Location, Result};

/// Breaks in a row with no byte between them.
const MAX_BREAKS: u32 = 3;

/// `fetch` requests a range, and must fail if the file is no longer the one that was opened.
pub(crate) fn download<F>(
    http: Http,
    at: Location,
    range: Range<u64>,
    fetch: impl Fn(Range<u64>) -> F + Send + 'static,
) -> ByteStream
where
    F: Future<Output = Result<Response>> + Send,
{
    let chunks = stream::try_unfold(
        (http, at, fetch, range, None),
        |(http, at, fetch, mut range, mut open)| async move {
            for breaks in 1.. {
                // Reading on to the end lets the connection be used again.
                let mut response = match open.take() {
                    Some(response) => response,
                    None if range.is_empty() => break,
                    None => fetch(range.clone()).await?,
                };
                let short = || {
                    Error::new(
                        ErrorKind::Unavailable,
                        format!("{at}: the reply ended {} bytes early", range.end - range.start),
                    )
                };
                match http.chunk(&mut response, &at).await {
                    Ok(Some(chunk)) if chunk.len() as u64 > range.end - range.start => {
                        return Err(unexpected(&at, "range"));
                    }
                    Ok(Some(chunk)) => {
                        range.start += chunk.len() as u64;
                        return Ok(Some((chunk, (http, at, fetch, range, Some(response)))));
                    }
                    _ if range.is_empty() => break,
                    ended if breaks > MAX_BREAKS => return Err(ended.err().unwrap_or_else(short)),
                    _ => {}
                }
            }
            Ok(None)
        },
    );
    chunks.boxed()
}

/// As [`download`], in parts of `part_bytes`, of which `parallel` are on their way at once.
pub(crate) fn download_in_parts<F>(
    http: Http,
    at: Location,
    range: Range<u64>,
    (part_bytes, parallel): (usize, usize),
    fetch: impl Fn(Range<u64>) -> F + Clone + Send + Sync + 'static,
) -> ByteStream
where
    F: Future<Output = Result<Response>> + Send,
{
    in_parallel(range, part_bytes as u64, parallel, move |part| {
        download(http.clone(), at.clone(), part, fetch.clone())
    })
}
