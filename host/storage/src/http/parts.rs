//! Cutting an upload into parts, and sending some at once.

use bytes::Bytes;
use tokio::task::JoinSet;

use super::Http;
use crate::{Error, ErrorKind, Result};

/// Chunks below this size are copied together, so they neither pin their buffers nor multiply.
const SMALL_CHUNK: usize = 16 * 1024;

/// Bytes that wait to become a part.
#[derive(Default)]
pub(crate) struct Buffer {
    chunks: Vec<Bytes>,
    small: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Takes from `bytes` until the buffer holds `size`. Answers the part if that leaves some over.
    pub fn fill(&mut self, bytes: &mut Bytes, size: usize) -> Option<Vec<Bytes>> {
        let chunk = bytes.split_to(bytes.len().min(size.saturating_sub(self.length)));
        self.length += chunk.len();
        if chunk.len() < SMALL_CHUNK {
            self.small.extend_from_slice(&chunk);
        } else {
            self.seal();
            self.chunks.push(chunk);
        }
        (!bytes.is_empty()).then(|| self.take())
    }

    pub fn take(&mut self) -> Vec<Bytes> {
        self.seal();
        std::mem::take(self).chunks
    }

    fn seal(&mut self) {
        if !self.small.is_empty() {
            self.chunks.push(std::mem::take(&mut self.small).into());
        }
    }
}

/// Requests on their way. Dropping this cancels them.
#[derive(Default)]
pub(crate) struct InFlight(JoinSet<Result<()>>);

impl InFlight {
    /// Starts `request` once fewer than `limit` are running here, and the client has room.
    pub async fn start(
        &mut self,
        http: &Http,
        limit: usize,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        self.wait_for(limit.saturating_sub(1)).await?;
        let slot = http.part_slots.clone().acquire_owned().await;
        self.0.spawn(async move { (request.await, slot).0 });
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.wait_for(0).await
    }

    /// Waits for all, however they end.
    pub async fn settle(&mut self) {
        while self.0.join_next().await.is_some() {}
    }

    async fn wait_for(&mut self, left: usize) -> Result<()> {
        while self.0.len() > left
            && let Some(ended) = self.0.join_next().await
        {
            ended.map_err(|panic| {
                Error::new(ErrorKind::Other, format!("a part failed: {panic}"))
            })??;
        }
        Ok(())
    }
}
