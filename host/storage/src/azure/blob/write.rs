//! Uploads and appenders on blobs. Blocks are staged under the blob's own name, where nobody
//! sees them until their list is committed, and Azure drops those that never are.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::Method;

use super::Blobs;
use super::metadata::{Metadata, Properties};
use crate::azure::client::conditional;
use crate::azure::{AzureFile, PARALLEL, PART_BYTES};
use crate::http::xml::{parse_xml, text};
use crate::http::{Buffer, Call, InFlight, Repeat};
use crate::{
    Appender, Condition, Error, ErrorKind, Location, OrMissing, Result, Upload, unsupported,
};

/// A blob has at most 50,000 blocks. An append rewrites it before they run out.
const MOST_KEPT_BLOCKS: usize = 40_000;
const ID_BYTES: usize = 24;
const APPEND_BLOCK_BYTES: usize = 4 << 20;

/// 4 MiB at first, and twice as much for each 5,000 blocks: about 19 TiB in all.
fn block_size(blocks_so_far: usize) -> usize {
    (PART_BYTES / 2) << (blocks_so_far / 5000).min(9)
}

struct Block {
    id: String,
    length: u64,
}

impl Blobs {
    /// The blocks of a blob: `committed`, or `all`.
    async fn blocks(&self, at: &Location, which: &str) -> Result<Vec<Block>> {
        let call =
            self.call(Method::GET, at).query("comp", "blocklist").query("blocklisttype", which);
        let reply = self.0.client.ask(call, at, Repeat::Harmless).await?;
        let document = parse_xml(&reply, at)?;
        let block = |node| {
            Some(Block {
                id: text(node, "Name")?.into(),
                length: text(node, "Size")?.parse().ok()?,
            })
        };
        Ok(document
            .descendants()
            .filter(|node| node.has_tag_name("Block"))
            .filter_map(block)
            .collect())
    }
}

/// The blocks of a blob's next version.
struct Blocks {
    blobs: Blobs,
    at: Location,
    ids: Vec<String>,
    /// How many of `ids` this writer staged.
    staged: usize,
    /// All ids of a blob, other writers' too, must have one length. Learnt before the first block.
    id_bytes: Option<usize>,
    buffer: Buffer,
    in_flight: InFlight,
}

impl Blocks {
    fn new(blobs: &Blobs, at: &Location) -> Self {
        Self {
            blobs: blobs.clone(),
            at: at.clone(),
            ids: Vec::new(),
            staged: 0,
            id_bytes: None,
            buffer: Buffer::default(),
            in_flight: InFlight::default(),
        }
    }

    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while let Some(block) = self.buffer.fill(&mut bytes, block_size(self.staged)) {
            self.stage(block).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            let block = self.buffer.take();
            self.stage(block).await?;
        }
        self.in_flight.finish().await
    }

    async fn stage(&mut self, block: Vec<Bytes>) -> Result<()> {
        let id = self.new_id().await?;
        let call = self
            .blobs
            .call(Method::PUT, &self.at)
            .query("comp", "block")
            .query("blockid", &id)
            .body(block);
        let (client, at) = (self.blobs.0.client.clone(), self.at.clone());
        let parallel = (PARALLEL * PART_BYTES / block_size(self.staged)).max(2);
        self.ids.push(id);
        self.staged += 1;
        self.in_flight
            .start(&self.blobs.0.client.http, parallel, async move {
                // TLS guards the bytes on their way. Without it, their digest has to.
                let call = match call.url.scheme() {
                    "https" => call,
                    _ => crate::local::blocking(|| call.with_digest()).await?,
                };
                client.ask(call, &at, Repeat::Harmless).await.map(drop)
            })
            .await
    }

    /// Random, so that two writers of one name never share a block.
    async fn new_id(&mut self) -> Result<String> {
        if self.id_bytes.is_none() {
            let others = match self.blobs.blocks(&self.at, "all").await.or_missing() {
                Err(error) if error.kind == ErrorKind::Forbidden => None,
                listed => listed?,
            };
            self.id_bytes = others
                .and_then(|blocks| STANDARD.decode(&blocks.last()?.id).ok())
                .map(|id| id.len());
        }
        let length = *self.id_bytes.get_or_insert(ID_BYTES);
        for _ in 0..1000 {
            let random = std::iter::repeat_with(|| uuid::Uuid::new_v4().into_bytes()).flatten();
            let id = STANDARD.encode(random.take(length).collect::<Vec<_>>());
            // Only another tool's very short ids can clash.
            if length >= 16 || !self.ids.contains(&id) {
                return Ok(id);
            }
        }
        Err(Error::new(
            ErrorKind::Limit,
            format!("{} has block ids too short for more blocks", self.at),
        )
        .fix("Copy it to a new name."))
    }

    /// The request that makes the blocks the blob's content.
    async fn list(&mut self) -> Result<Call> {
        self.flush().await?;
        // For a kept block, `Latest` would prefer one that another tool staged under the same id.
        let (kept, staged) = self.ids.split_at(self.ids.len() - self.staged);
        let kept = kept.iter().map(|id| format!("<Committed>{id}</Committed>"));
        let list: String =
            kept.chain(staged.iter().map(|id| format!("<Latest>{id}</Latest>"))).collect();
        let body =
            format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{list}</BlockList>"#);
        Ok(self
            .blobs
            .call(Method::PUT, &self.at)
            .query("comp", "blocklist")
            .body(vec![body.into()]))
    }
}

pub(super) struct BlobUpload {
    blocks: Blocks,
    condition: Condition,
    metadata: Metadata,
}

impl BlobUpload {
    pub fn new(blobs: &Blobs, at: &Location, condition: Condition, metadata: Metadata) -> Self {
        Self { blocks: Blocks::new(blobs, at), condition, metadata }
    }
}

#[async_trait]
impl Upload for BlobUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.blocks.write(bytes).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.blocks.flush().await
    }

    async fn commit(&mut self) -> Result<()> {
        let (blobs, at) = (self.blocks.blobs.clone(), self.blocks.at.clone());
        let call = match self.blocks.staged {
            0 => blobs
                .call(Method::PUT, &at)
                .header("x-ms-blob-type", "BlockBlob")?
                .body(self.blocks.buffer.take()),
            _ => self.blocks.list().await?,
        };
        match blobs.commit(conditional(call, self.condition)?, &at, self.metadata.clone()).await {
            // Another writer's commit has dropped these blocks.
            Err(error)
                if error.kind == ErrorKind::Busy && self.condition == Condition::IfAbsent =>
            {
                Err(if blobs.properties(&at).await.is_ok() {
                    Error::already_exists(&at)
                } else {
                    error
                })
            }
            committed => committed.map(drop),
        }
    }

    async fn abort(&mut self) -> Result<()> {
        self.blocks.in_flight = InFlight::default();
        Ok(())
    }
}

pub(super) async fn appender(
    blobs: &Blobs,
    at: &Location,
    found: Properties,
) -> Result<Box<dyn Appender>> {
    let length = found.status.length;
    match found.blob_type.as_str() {
        "BlockBlob" => Ok(Box::new(BlockAppender {
            blocks: Blocks::new(blobs, at),
            found,
            has_old_blocks: false,
            is_dirty: false,
        })),
        "AppendBlob" => Ok(Box::new(AppendBlob {
            blobs: blobs.clone(),
            at: at.clone(),
            initial_length: length,
            length,
            buffer: Buffer::default(),
        })),
        _ => Err(unsupported(at, "appending to a page blob")),
    }
}

/// Commits the old blocks and the new, if the blob is still the version that was opened.
struct BlockAppender {
    blocks: Blocks,
    found: Properties,
    has_old_blocks: bool,
    is_dirty: bool,
}

impl BlockAppender {
    /// A blob that was written in one request has no blocks to keep, so its bytes are staged again.
    async fn keep_old_blocks(&mut self) -> Result<()> {
        let (blobs, at, Properties { status, etag, .. }) =
            (self.blocks.blobs.clone(), self.blocks.at.clone(), &self.found);
        let old = blobs.blocks(&at, "committed").await?;
        if old.iter().map(|block| block.length).sum::<u64>() == status.length
            && old.len() <= MOST_KEPT_BLOCKS
        {
            self.blocks.ids = old.into_iter().map(|block| block.id).collect();
            return Ok(());
        }
        let mut chunks = AzureFile::open(&blobs.0.client, &at, status.clone(), etag.clone())?
            .read(0..status.length);
        while let Some(chunk) = chunks.try_next().await? {
            self.blocks.write(chunk).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Appender for BlockAppender {
    fn initial_length(&self) -> u64 {
        self.found.status.length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if !self.has_old_blocks {
            self.keep_old_blocks().await?;
        }
        (self.has_old_blocks, self.is_dirty) = (true, true);
        self.blocks.write(bytes).await
    }

    async fn sync(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_dirty) {
            let call = self
                .found
                .add_content_headers_to(self.blocks.list().await?)?
                .header("if-match", &self.found.etag)?;
            let call = self.blocks.blobs.with_tags_of(&self.blocks.at, &self.found, call).await?;
            self.found.etag = self
                .blocks
                .blobs
                .commit(call, &self.blocks.at, self.found.metadata.clone())
                .await?;
        }
        Ok(())
    }

    /// What was not synced is dropped with its blocks.
    async fn close(&mut self, _: &Location) -> Result<()> {
        Ok(())
    }
}

/// Each block names the position that it must land at.
struct AppendBlob {
    blobs: Blobs,
    at: Location,
    initial_length: u64,
    length: u64,
    buffer: Buffer,
}

impl AppendBlob {
    async fn send(&mut self, block: Vec<Bytes>) -> Result<()> {
        let call = self.blobs.call(Method::PUT, &self.at).query("comp", "appendblock").body(block);
        let call = call.header("x-ms-blob-condition-appendpos", self.length.to_string())?;
        self.length += call.body_length() as u64;
        self.blobs.0.client.ask(call, &self.at, Repeat::Never).await.map(drop)
    }
}

#[async_trait]
impl Appender for AppendBlob {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while let Some(block) = self.buffer.fill(&mut bytes, APPEND_BLOCK_BYTES) {
            self.send(block).await?;
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        let block = self.buffer.take();
        if block.is_empty() { Ok(()) } else { self.send(block).await }
    }

    async fn close(&mut self, _: &Location) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fifty_thousand_blocks_hold_terabytes() {
        assert_eq!(
            (block_size(0), block_size(9999), block_size(10_000)),
            (4 << 20, 8 << 20, 16 << 20)
        );
        assert!(block_size(49_999) <= 4000 << 20);
        assert!((0..50_000).map(block_size).sum::<usize>() > 19 << 40);
    }
}
