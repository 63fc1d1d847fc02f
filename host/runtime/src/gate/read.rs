//! Files and listings behind the gate.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use howdah_storage::{Entry, EntryStream, FileReader, Location, Result, Status};

use super::{Admitted, Gate, Place, Reach, Verb};
use crate::Source;
use crate::job::{Chain, cancelled};

const PAGE_ENTRIES: usize = 1000;

impl Gate {
    pub async fn open(&self, place: &Place) -> Result<File> {
        let Admitted { at, backend, .. } =
            self.admit(&self.locate(place).await?, Verb::Read, Reach::Entry).await?;
        Ok(File { reader: backend.open(&at).await?, chain: self.chain.clone() })
    }

    pub async fn list(self: &Arc<Self>, place: &Place) -> Result<Listing> {
        let Admitted { at, backend, .. } =
            self.admit(&self.locate(place).await?, Verb::List, Reach::Entry).await?;
        Ok(Listing { entries: backend.list(&at).await?.fuse().boxed(), gate: self.clone(), at })
    }
}

/// An open file.
pub struct File {
    reader: Arc<dyn FileReader>,
    chain: Arc<Chain>,
}

impl File {
    pub(crate) fn status(&self) -> &Status {
        self.reader.status()
    }

    pub(crate) fn read(&self, offset: u64, length: u64) -> Source {
        let end = offset.saturating_add(length).min(self.status().length);
        let chunks = self.reader.clone().read(offset.min(end)..end);
        if !self.chain.job.is_validating() {
            return Source::new(chunks);
        }
        let chain = self.chain.clone();
        Source::new(chunks.inspect_ok(move |chunk| {
            if chain.job.preview_reads.charge(chunk.len() as u64).is_err() {
                chain.fail(cancelled().into());
            }
        }))
    }
}

/// The entries of a folder that the plugin may see.
pub struct Listing {
    entries: EntryStream,
    gate: Arc<Gate>,
    at: Location,
}

impl Listing {
    pub(crate) async fn next_page(&mut self) -> Result<Vec<Entry>> {
        let mut page = Vec::new();
        while page.len() < PAGE_ENTRIES
            && let Some(entry) = self.entries.try_next().await?
        {
            if self.gate.shows(&self.at.child(&entry.name)?) {
                page.push(entry);
            }
        }
        Ok(page)
    }
}

impl Gate {
    /// A grant to list a folder shows its entries, but for staged files and what a deny hides.
    fn shows(&self, entry: &Location) -> bool {
        let is_staged = entry.name().and_then(howdah_storage::staging::token_of).is_some();
        !is_staged && !self.job().policy.is_denied(&self.plugin, Verb::List, entry)
    }
}
