//! The local journal of a staged appender, which lets the next run complete a cut-off `sync`.
//!
//! The file has a JSON header padded to one page, then the bytes of the `sync` in progress. The
//! bytes are written first and the header in one call, so a killed process leaves the old header
//! or the new. The file is locked while its appender lives.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use howdah_storage::local::blocking;
use howdah_storage::{Error, Location, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::body::Piece;
use crate::job::{JobContext, Receipt};
use crate::state::name_for;

const VERSION: u32 = 1;
const HEADER_BYTES: usize = 4096;
const WRITE_BYTES: usize = 1 << 20;

#[derive(Clone, Default, Deserialize, Serialize)]
struct Header {
    version: u32,
    /// Still set after a crash.
    is_open: bool,
    /// Whether the staged file was an existing one, under the real name.
    #[serde(default)]
    is_adopted: bool,
    /// Of the last `sync` that ended.
    receipt: Option<Receipt>,
    pending: Option<Pending>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Pending {
    offset: u64,
    length: u64,
    /// A power cut can leave the header without its bytes.
    sha256: String,
    receipt: Option<Receipt>,
}

pub(super) struct Journal {
    path: PathBuf,
    file: Arc<File>,
    header: Header,
}

fn failed(error: std::io::Error) -> Error {
    Error::io(&error, "the journal in the state folder")
}

impl Journal {
    /// Answers `busy` if a live appender on this machine has it.
    pub async fn open(job: &JobContext, staged: &Location) -> Result<Self> {
        let (state, staged) = (job.host.0.state.clone(), staged.clone());
        let name =
            name_for(&[&job.account.key(), &super::super::upload::digest(&staged).to_string()]);
        blocking(move || {
            let path = state.folder("appends")?.join(name);
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&path)
                .map_err(failed)?;
            match file.try_lock() {
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                // Its last holder may have removed it just before it let go.
                Ok(()) if file.metadata().map_err(failed)?.nlink() > 0 => {}
                _ => return Err(Error::busy(staged)),
            }
            let mut page = vec![0; HEADER_BYTES];
            let length = file.read_at(&mut page, 0).map_err(failed)?;
            let header: Header = serde_json::from_slice(&page[..length]).unwrap_or_default();
            if header.version > VERSION {
                return Err(Error::from_later_release(format!("the journal of {staged}")));
            }
            Ok(Self { path, file: Arc::new(file), header })
        })
        .await
    }

    /// Whether its last appender died.
    pub fn was_abandoned(&self) -> bool {
        self.header.is_open
    }

    pub fn is_adopted(&self) -> bool {
        self.header.is_adopted
    }

    /// Takes effect with the next change.
    pub fn set_adopted(&mut self, is_adopted: bool) {
        self.header.is_adopted = is_adopted;
    }

    pub fn receipt(&self) -> Option<Receipt> {
        self.header.receipt.clone()
    }

    pub fn has_pending(&self) -> bool {
        self.header.pending.is_some()
    }

    /// The offset and the bytes of a `sync` that did not end.
    pub async fn pending(&self) -> Option<(u64, Piece)> {
        let Pending { offset, length, sha256, .. } = self.header.pending.as_ref()?;
        let piece =
            Piece::of_file(self.file.clone(), HEADER_BYTES as u64..HEADER_BYTES as u64 + length);
        let digest = Piece::stream_all(vec![piece.clone()])
            .try_fold(Sha256::new(), async |hash, chunk| Ok(hash.chain_update(chunk)));
        (hex::encode(digest.await.ok()?.finalize()) == *sha256).then_some((*offset, piece))
    }

    /// Records a `sync` before any of it is sent.
    pub async fn begin(
        &mut self,
        offset: u64,
        pieces: Vec<Piece>,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let (mut chunks, mut hash) = (Piece::stream_all(pieces), Sha256::new());
        let (mut batch, mut written) = (Vec::new(), 0);
        while let Some(chunk) = chunks.try_next().await? {
            hash.update(&chunk);
            batch.extend(chunk);
            if batch.len() >= WRITE_BYTES {
                let (file, bytes, at) =
                    (self.file.clone(), std::mem::take(&mut batch), HEADER_BYTES as u64 + written);
                written += bytes.len() as u64;
                blocking(move || file.write_all_at(&bytes, at).map_err(failed)).await?;
            }
        }
        // Only a receipt promises more than the store does, and so must outlive a power cut.
        let is_durable = receipt.is_some() && receipt != self.header.receipt;
        let (length, sha256) = (written + batch.len() as u64, hex::encode(hash.finalize()));
        self.header.pending = Some(Pending { offset, length, sha256, receipt });
        self.write(Some((batch, HEADER_BYTES as u64 + written)), is_durable).await
    }

    /// Ends what is pending, as landed or as never to land, and marks the journal as in use.
    pub async fn settle(&mut self, has_landed: bool) -> Result<()> {
        let landed = self.header.pending.take().filter(|_| has_landed);
        self.header.receipt =
            landed.and_then(|pending| pending.receipt).or(self.header.receipt.take());
        self.header.is_open = true;
        self.write(None, false).await
    }

    /// Makes the last receipt durable before the file that could prove it is renamed.
    pub async fn secure(&mut self) -> Result<()> {
        if self.header.receipt.is_some() { self.write(None, true).await } else { Ok(()) }
    }

    /// Only a receipt, an adoption or a `sync` that did not end is worth keeping.
    pub async fn close(mut self) -> Result<()> {
        if self.has_pending() {
            return Ok(());
        }
        let (file, path) = (self.file.clone(), self.path.clone());
        if self.header.receipt.is_none() && !self.header.is_adopted {
            return blocking(move || std::fs::remove_file(path).map_err(failed)).await;
        }
        self.header.is_open = false;
        self.write(None, false).await?;
        blocking(move || file.set_len(HEADER_BYTES as u64).map_err(failed)).await
    }

    async fn write(&mut self, bytes: Option<(Vec<u8>, u64)>, is_durable: bool) -> Result<()> {
        self.header.version = VERSION;
        let mut page = serde_json::to_vec(&self.header).unwrap_or_default();
        if page.len() > HEADER_BYTES {
            return Err(Error::invalid("a receipt's sender is too long"));
        }
        page.resize(HEADER_BYTES, b' ');
        let file = self.file.clone();
        let write = move || {
            bytes.iter().try_for_each(|(bytes, at)| file.write_all_at(bytes, *at))?;
            file.write_all_at(&page, 0)?;
            if is_durable { file.sync_data() } else { Ok(()) }
        };
        blocking(move || write().map_err(failed)).await
    }
}
