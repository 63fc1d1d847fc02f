//! The calls behind the gate that change nothing.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_storage::{
    ByteStream, Capabilities, Checksum, EntryKind, FileReader, Login, OrMissing, Result, Scheme,
    Status, Summary,
};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::{Admitted, Gate, Place, Reach, Verb};
use crate::Source;
use crate::job::{Chain, Lease, Meter, cancelled};

/// What a backend may keep for an open file.
const FILE_BYTES: u64 = 4 << 10;
/// How much is fetched at a time by a job that is short of memory.
const SMALL_READ: u64 = 2 << 20;
/// A file up to this size takes longer to ask for than to send.
const SMALL_FILE: u64 = 64 << 10;

impl Gate {
    pub async fn resolve(&self, place: &Place) -> Result<String> {
        Ok(self.locate(place).await?.at.to_string())
    }

    pub async fn probe(&self, place: &Place, verb: Verb, is_folder: bool) -> Result<()> {
        if verb == Verb::Delete && !is_folder {
            return self.admit_removal(&self.locate(place).await?, false).await.map(drop);
        }
        let reach = if is_folder { Reach::AnyWithin } else { Reach::Entry };
        let Admitted { at, backend, .. } = self.admit_place(place, verb, reach).await?;
        match backend.status(&at).await.or_missing()? {
            None if verb == Verb::Create => {
                super::rehearsal::check_can_create(backend.as_ref(), &at).await
            }
            Some(_) if verb == Verb::Create && is_folder => backend.check_writable(&at).await,
            _ => Ok(()),
        }
    }

    pub async fn status(&self, place: &Place) -> Result<Status> {
        let Admitted { at, backend, .. } =
            self.admit_place(place, Verb::List, Reach::Entry).await?;
        backend.status(&at).await
    }

    pub async fn kind(&self, place: &Place) -> Result<Option<EntryKind>> {
        let Admitted { target, at, backend } =
            self.admit_by_any_verb(place, Reach::AnyWithin).await?;
        let status = backend.status(&at).await.or_missing()?;
        if status.is_none() {
            // A pattern finds as little here as in an empty folder.
            self.job().sightings.note(&target.at, None);
        }
        Ok(status.map(|status| status.kind))
    }

    pub async fn capabilities(&self, place: &Place) -> Result<Capabilities> {
        Ok(self.admit_by_any_verb(place, Reach::AnyWithin).await?.backend.capabilities())
    }

    pub async fn contains(&self, outer: &Place, inner: &Place) -> Result<bool> {
        let real = async |place| {
            let Admitted { target, backend, .. } =
                self.admit_by_any_verb(place, Reach::AnyWithin).await?;
            backend.real_path(&target.at).await
        };
        Ok(real(outer).await?.contains(&real(inner).await?))
    }

    pub async fn home(&self, place: &Place) -> Result<String> {
        let Admitted { target, backend, .. } =
            self.admit_by_any_verb(place, Reach::AnyWithin).await?;
        Ok(target.route.home(&target.at, backend.as_ref()).await?.to_string())
    }

    pub async fn login(&self, place: &Place) -> Result<Login> {
        let Admitted { at, backend, .. } = self.admit_by_any_verb(place, Reach::AnyWithin).await?;
        backend.status(&at).await.or_missing()?;
        Ok(backend.login())
    }

    /// Answers none where a deny lies within, since the server would count what it hides.
    pub async fn summary(&self, place: &Place) -> Result<Option<Summary>> {
        let Admitted { target, at, backend } =
            self.admit_place(place, Verb::List, Reach::Entry).await?;
        if self.fence(&target.at, Verb::List, Reach::Subtree).is_some() {
            backend.summary(&at).await
        } else {
            Ok(None)
        }
    }

    pub async fn checksum(&self, place: &Place) -> Result<Option<Checksum>> {
        let Admitted { at, backend, .. } =
            self.admit_place(place, Verb::Read, Reach::Entry).await?;
        backend.checksum(&at).await
    }

    pub async fn open(&self, place: &Place) -> Result<File> {
        let Admitted { target, at, backend } =
            self.admit_place(place, Verb::Read, Reach::Entry).await?;
        let held = Arc::new(self.hold_open(FILE_BYTES)?);
        let reader = backend.open(&at).await?;
        self.job().sightings.note_read(&target.at, reader.status());
        let is_distant = at.endpoint().scheme() != Scheme::File;
        Ok(File { reader, chain: self.chain.clone(), held, is_distant, fetches_ahead: false })
    }
}

/// An open file.
pub struct File {
    reader: Arc<dyn FileReader>,
    chain: Arc<Chain>,
    held: Arc<[Lease; 2]>,
    is_distant: bool,
    fetches_ahead: bool,
}

impl File {
    /// Has reads of a small file start at once, for when whoever takes them is busy with others.
    pub(crate) fn one_of_many(self) -> Self {
        Self { fetches_ahead: self.is_distant && self.status().length <= SMALL_FILE, ..self }
    }

    pub(crate) fn status(&self) -> &Status {
        self.reader.status()
    }

    pub(crate) async fn check_unchanged(&self) -> Result<()> {
        self.reader.check_unchanged().await
    }

    pub(crate) fn read(&self, offset: u64, length: u64) -> Source {
        let end = offset.saturating_add(length).min(self.status().length);
        let (reader, memory, held) =
            (self.reader.clone(), self.chain.job.budget.memory.clone(), self.held.clone());
        let start = async move { metered(reader, offset.min(end)..end, &memory, held) };
        let chunks = stream::once(start).try_flatten();
        let job = &self.chain.job;
        if !job.is_validating() {
            let has_room = self.fetches_ahead && job.budget.memory.has_half_left_after(end);
            return match has_room.then(|| job.budget.memory.lease(end).ok()).flatten() {
                Some(lease) => Source::new(fetch_ahead(chunks.boxed(), job.fetches.clone(), lease)),
                None => Source::new(chunks),
            };
        }
        let chain = self.chain.clone();
        Source::new(chunks.inspect_ok(move |chunk| {
            if chain.job.preview_reads.charge(chunk.len() as u64).is_err() {
                chain.fail(cancelled().into());
            }
        }))
    }
}

/// Fetches all of `chunks` in the background, once it has a turn.
fn fetch_ahead(chunks: ByteStream, turns: Arc<Semaphore>, lease: Lease) -> ByteStream {
    let fetching = AbortOnDropHandle::new(tokio::spawn(async move {
        let _turn = turns.acquire().await;
        // A copy, since a chunk may be part of a much larger buffer.
        chunks.try_collect::<Vec<_>>().await.map(|chunks| chunks.concat().into())
    }));
    let fetched = async move {
        let _kept_until_read = lease;
        fetching.await.unwrap_or_else(|_| Err(cancelled()))
    };
    stream::once(fetched).boxed()
}

/// Reads ahead as far as the backend likes while the job has memory to spare, else a little at a time.
fn metered(
    reader: Arc<dyn FileReader>,
    range: Range<u64>,
    memory: &Arc<Meter>,
    held: Arc<[Lease; 2]>,
) -> Result<ByteStream> {
    let (length, end) = (range.end - range.start, range.end);
    let ahead = reader.read_ahead().min(length);
    let (lease, chunks) = if ahead <= SMALL_READ || memory.has_half_left_after(ahead) {
        (memory.lease(ahead)?, reader.read(range))
    } else {
        let starts = stream::iter(range.step_by(SMALL_READ as usize));
        (
            memory.lease(SMALL_READ)?,
            starts
                .flat_map(move |start| reader.clone().read(start..end.min(start + SMALL_READ)))
                .boxed(),
        )
    };
    Ok(chunks
        .inspect(move |_| {
            let _kept_while_streaming = (&lease, &held);
        })
        .boxed())
}
