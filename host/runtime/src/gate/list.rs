//! Listings behind the gate, which show only what the plugin may see.

use std::sync::Arc;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt};
use howdah_storage::{Entry, EntryStream, Location, Result, Swaps};
use tokio_util::task::AbortOnDropHandle;

use super::{Admitted, Gate, Place, Reach, Verb, is_staged};
use crate::job::Lease;

const PAGE_ENTRIES: usize = 1000;
/// What a backend may keep for an open listing.
const LISTING_BYTES: u64 = 256 << 10;

/// The entries of a folder.
pub struct Listing(State);

enum State {
    Open(Folder),
    /// With nothing fetched, the folder is opened anew, and that reports what is wrong.
    Ahead {
        gate: Arc<Gate>,
        place: Place,
        fetching: Option<Fetching>,
        _held: Lease,
    },
}

type Fetching = AbortOnDropHandle<Option<(Folder, Vec<Entry>)>>;

struct Folder {
    entries: EntryStream,
    gate: Arc<Gate>,
    admitted: Admitted,
    /// A later listing may be for another pattern, and so does not count as having seen a file.
    is_first: bool,
    hides_arrivals: bool,
    _held: [Lease; 2],
}

impl Gate {
    pub async fn list(self: &Arc<Self>, place: &Place) -> Result<Listing> {
        self.open_folder(place).await.map(|folder| Listing(State::Open(folder)))
    }

    pub fn list_ahead(self: &Arc<Self>, place: Place) -> Result<Listing> {
        let _held = self.job().budget.memory.lease(2 * place.length() as u64)?;
        let (gate, wanted) = (self.clone(), place.clone());
        let fetch = async move {
            // The plugin may never read it, so a denial is not recorded, and nothing goes short for it.
            let job = gate.job();
            let at = gate.locate_unrecorded(&wanted).await.ok()?.at;
            gate.fence(&at, Verb::List, Reach::Entry).filter(|_| {
                job.budget.memory.has_half_left_after(LISTING_BYTES)
                    && job.account.open_files.has_half_left_after(1)
            })?;
            let mut folder = gate.open_folder(&wanted).await.ok()?;
            let page = folder.next_page().await.ok()?;
            Some((folder, page))
        };
        let fetching = Some(AbortOnDropHandle::new(tokio::spawn(fetch)));
        Ok(Listing(State::Ahead { gate: self.clone(), place, fetching, _held }))
    }

    async fn open_folder(self: &Arc<Self>, place: &Place) -> Result<Folder> {
        let admitted = self.admit_place(place, Verb::List, Reach::Entry).await?;
        let sightings = &self.job().sightings;
        let removes = self.declared.first() == Some(&Verb::Delete);
        Ok(Folder {
            hides_arrivals: removes && sightings.guards(&admitted.target.at),
            _held: self.hold_open(LISTING_BYTES)?,
            entries: admitted.backend.list(&admitted.at).await?.fuse().boxed(),
            is_first: sightings.note(&admitted.target.at, None),
            gate: self.clone(),
            admitted,
        })
    }
}

impl Listing {
    pub(crate) async fn next_page(&mut self) -> Result<Vec<Entry>> {
        let (gate, place, fetching) = match &mut self.0 {
            State::Open(folder) => return folder.next_page().await,
            State::Ahead { gate, place, fetching, .. } => (gate, place, fetching),
        };
        let (folder, page) = match OptionFuture::from(fetching.take()).await {
            Some(Ok(Some(fetched))) => fetched,
            _ => {
                let opening = gate.open_folder(place).await;
                let mut folder = opening.inspect_err(|error| gate.note_escape(error))?;
                let page = folder.next_page().await?;
                (folder, page)
            }
        };
        self.0 = State::Open(folder);
        Ok(page)
    }
}

impl Folder {
    /// A grant to list a folder shows its entries, but for staged files and what a deny hides.
    async fn next_page(&mut self) -> Result<Vec<Entry>> {
        let (gate, mut page) = (self.gate.clone(), Vec::new());
        let looks_at_each = self.is_first
            || self.hides_arrivals
            || gate.job().policy.has_deny(&gate.plugin, Verb::List);
        while page.len() < PAGE_ENTRIES
            && let Some(entry) = self.entries.try_next().await?
        {
            Location::check_name(&entry.name)?;
            // Unnoted, so that `on-success` does not take it for copied.
            if Swaps::is_aside(&entry.name) {
                self.report_old_file(&entry.name)?;
                continue;
            }
            let is_hidden = looks_at_each && self.note_or_hide(&entry).await?;
            if !is_hidden && !is_staged(&entry.name) {
                page.push(entry);
            }
        }
        Ok(page)
    }

    /// With its note lost, it may be the only copy of a file.
    fn report_old_file(&self, name: &str) -> Result<()> {
        let (at, job) = (self.admitted.target.at.child(name)?, self.gate.job());
        job.count("old-files-passed-over".into(), 1);
        tracing::warn!(
            "{at} is left out: it is the old content of a file that is being replaced, or whose \
             replace was cut short. If that file is missing, rename this one"
        );
        Ok(())
    }

    /// Answers whether the entry is hidden.
    async fn note_or_hide(&mut self, entry: &Entry) -> Result<bool> {
        let (at, job) = (self.admitted.target.at.child(&entry.name)?, self.gate.job());
        if self.is_first {
            job.sightings.note(&at, Some(&entry.status));
        }
        if self.hides_arrivals && self.gate.is_arrival(&self.admitted, entry).await? {
            if job.sightings.leave(&at) {
                job.count("new-arrivals-left".into(), 1);
            }
            return Ok(true);
        }
        Ok(job.policy.is_denied(&self.gate.plugin, Verb::List, &at, Reach::Entry))
    }
}
