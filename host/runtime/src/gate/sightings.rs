//! What a job's steps saw in the folders that they listed and the files that they read.
//!
//! `on-success` may remove or move "the sources" by the pattern that the steps read them by. A file
//! that has arrived or changed since was never copied, so that pattern must not find it.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::TryStreamExt;
use howdah_storage::{Entry, EntryKind, Error, ErrorKind, Location, Result, Status};
use parking_lot::Mutex;

use super::upload::digest;
use super::{Admitted, Gate, Reach};

#[derive(Default)]
pub(crate) struct Sightings {
    is_recording: AtomicBool,
    has_unwritten_input: AtomicBool,
    has_succeeded: AtomicBool,
    /// Hashes of the folders, and of their entries as they were.
    seen: Mutex<HashSet<u64>>,
    left: Mutex<HashSet<u128>>,
}

impl Sightings {
    pub fn record(&self, is_on: bool) {
        self.is_recording.store(is_on, Relaxed);
    }

    pub fn note_success(&self) {
        self.has_succeeded.store(true, Relaxed);
    }

    pub fn keep_sources(&self) {
        self.has_unwritten_input.fetch_or(self.is_recording.load(Relaxed), Relaxed);
    }

    pub(super) fn note_read(&self, file: &Location, status: &Status) {
        if self.note(file, None) {
            self.note(file, Some(status));
        }
    }

    /// With a `status` an entry, and without one a folder that is listed. Answers whether it is new.
    pub(super) fn note(&self, at: &Location, status: Option<&Status>) -> bool {
        self.is_recording.load(Relaxed) && {
            let mut seen = self.seen.lock();
            let mark = mark(&seen, at, status);
            seen.insert(mark)
        }
    }

    /// Whether the steps are over, and listed or read this.
    pub(super) fn guards(&self, at: &Location) -> bool {
        !self.is_recording.load(Relaxed) && self.has(at, None)
    }

    /// Notes that an arrival is left alone. Answers false if another pattern has met it already.
    pub(super) fn leave(&self, at: &Location) -> bool {
        self.left.lock().insert(digest(at))
    }

    fn has(&self, at: &Location, status: Option<&Status>) -> bool {
        let seen = self.seen.lock();
        seen.contains(&mark(&seen, at, status))
    }
}

impl Gate {
    /// Refuses to let `on-success` remove what the steps may not have copied. `guarded` is the
    /// status of an entry that they listed or read.
    pub(super) async fn check_was_copied(
        &self,
        entry: &Admitted,
        guarded: Option<Status>,
        reach: Reach,
    ) -> Result<()> {
        let (job, at) = (self.job(), &entry.target.at);
        let sightings = &job.sightings;
        let keeps_sources =
            sightings.has_succeeded.load(Relaxed) && sightings.has_unwritten_input.load(Relaxed);
        if (guarded.is_none() && !keeps_sources) || job.written.lock().contains(&digest(at)) {
            return Ok(());
        }
        let Some(status) = guarded.filter(|_| !keeps_sources) else {
            let message = format!("{at} stays, because the steps left a file unwritten");
            return Err(Error::new(ErrorKind::Busy, message)
                .fix("Before an on-success that removes, use no `ignore`, `skip` or `dry-run`."));
        };
        let (message, fix) = match status.kind {
            EntryKind::Directory
                if reach == Reach::Subtree && self.holds_arrival(entry).await? =>
            {
                (
                    "holds a file that arrived or changed",
                    "Run the job again, or name the files by a pattern such as `**/*.csv`.",
                )
            }
            EntryKind::File if !sightings.has(at, Some(&status)) => {
                ("arrived or changed", "Run the job again.")
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Busy, format!("{at} {message} after the steps had read it"))
            .fix(fix))
    }

    /// Whether an entry of a guarded folder is a file that the steps neither saw nor wrote, or a
    /// new folder with such a file.
    pub(super) async fn is_arrival(&self, folder: &Admitted, entry: &Entry) -> Result<bool> {
        let (job, child) = (self.job(), folder.child(&entry.name)?);
        Ok(match entry.status.kind {
            _ if job.sightings.has(&child.target.at, Some(&entry.status)) => false,
            EntryKind::Directory => Box::pin(self.holds_arrival(&child)).await?,
            _ => !job.written.lock().contains(&digest(&child.target.at)),
        })
    }

    /// Looks into the folders beneath it too, but for those that the steps saw and passed over.
    async fn holds_arrival(&self, folder: &Admitted) -> Result<bool> {
        let (mut entries, mut guarded) = (folder.backend.list(&folder.at).await?, Vec::new());
        while let Some(entry) = entries.try_next().await? {
            let child = folder.child(&entry.name)?;
            if entry.status.kind == EntryKind::Directory
                && self.job().sightings.guards(&child.target.at)
            {
                guarded.push(child);
            } else if self.is_arrival(folder, &entry).await? {
                return Ok(true);
            }
        }
        drop(entries);
        for child in guarded {
            if Box::pin(self.holds_arrival(&child)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Admitted {
    fn child(&self, name: &str) -> Result<Self> {
        let mut child = self.clone();
        (child.target.at, child.at) = (self.target.at.child(name)?, self.at.child(name)?);
        Ok(child)
    }
}

fn mark(seen: &HashSet<u64>, at: &Location, status: Option<&Status>) -> u64 {
    let version = |status: &Status| {
        (status.kind == EntryKind::File).then_some((status.length, status.modified))
    };
    seen.hasher().hash_one((at, status.map(version)))
}
