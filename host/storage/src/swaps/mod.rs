//! Replacing a file on a server whose rename never does: the old file steps aside until the new
//! one has its name.
//!
//! Each swap has a locked note on the local disk while it lasts. From a note that nobody holds, a
//! later client gives the old file its name back, or removes it if the new one got there.

mod note;

use std::path::PathBuf;
use std::time::Duration;

use self::note::Note;
use crate::local::blocking;
use crate::staging::publish_by_rename;
use crate::{
    Backend, Condition, Error, ErrorKind, IDLE_TIMEOUT, Location, OrMissing, Result, Status,
};

/// Not a staged name, since no sweep may remove it.
const ASIDE_PREFIX: &str = ".howdah-replaced-";
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// The swaps of one user on one server. By default they get no notes.
#[derive(Default)]
pub struct Swaps {
    notes: Option<PathBuf>,
}

struct Swap {
    to: Location,
    aside: Location,
    /// The length and time of the new file, which a rename keeps.
    new: (u64, Option<i64>),
    /// Whether the new file is known to have had the name.
    has_landed: bool,
}

impl Swaps {
    /// Keeps the notes in `folder`, which is made for the first of them.
    pub fn noted_in(folder: PathBuf) -> Self {
        Self { notes: Some(folder) }
    }

    /// Whether `name` is that of an old file that has stepped aside.
    pub fn is_aside(name: &str) -> bool {
        name.get(..ASIDE_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(ASIDE_PREFIX))
    }

    /// Settles the swaps that were cut short, and waits for those under way at or beneath `at`.
    /// Call it before each use of `at`, or a file could be taken for one that never was.
    pub async fn settle(&self, backend: &dyn Backend, at: &Location) -> Result<()> {
        let Some(folder) = self.notes.as_ref().filter(|folder| folder.exists()) else {
            return Ok(());
        };
        let started = tokio::time::Instant::now();
        while started.elapsed() < IDLE_TIMEOUT {
            let (folder, root, mut must_wait) = (folder.clone(), at.root(), false);
            for (swap, abandoned) in blocking(move || Ok(Note::read_all(&folder, &root))).await? {
                let Some(note) = abandoned else {
                    must_wait |= !swap.has_landed && at.contains(&swap.to);
                    continue;
                };
                swap.settle(backend, Some(note)).await?;
            }
            if !must_wait {
                return Ok(());
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        Err(Error::busy(at))
    }

    /// Gives the file `from`, which is as `new` says, the name of the file `to`.
    pub(crate) async fn replace(
        &self,
        backend: &dyn Backend,
        from: &Location,
        to: &Location,
        new: &Status,
    ) -> Result<()> {
        let aside = to.sibling(&format!("{ASIDE_PREFIX}{}", uuid::Uuid::new_v4().simple()))?;
        let mut swap =
            Swap { to: to.clone(), aside, new: (new.length, new.modified), has_landed: false };
        let mut note = match &self.notes {
            Some(folder) => Note::write(folder.clone(), &swap).await,
            None => None,
        };
        let renamed = swap.rename_both(backend, from).await;
        swap.has_landed = renamed.is_ok();
        note.iter_mut().filter(|_| swap.has_landed).for_each(Note::mark_landed);
        match swap.settle(backend, note).await {
            Ok(true) => Ok(()),
            Ok(false) => renamed,
            Err(error) => {
                swap.warn_of_leftover(&error);
                renamed.map_err(|_| Error::in_doubt(to, &error))
            }
        }
    }
}

impl Swap {
    async fn rename_both(&self, backend: &dyn Backend, from: &Location) -> Result<()> {
        let Self { to, aside, new: (length, _), .. } = self;
        publish_by_rename(backend, to, aside, Condition::IfAbsent, None).await.or_missing()?;
        publish_by_rename(backend, from, to, Condition::IfAbsent, Some(*length)).await
    }

    /// Ends a swap that stopped anywhere, and answers whether the new file got the name. It fails,
    /// and the note stays, only if the server cannot be reached.
    async fn settle(&self, backend: &dyn Backend, note: Option<Note>) -> Result<bool> {
        let mut tidied = self.tidy(backend).await;
        // The connection that broke has been replaced by now.
        if tidied.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            tidied = self.tidy(backend).await;
        }
        let has_landed = tidied.or_else(|error| match error.kind {
            ErrorKind::Unavailable | ErrorKind::Unauthenticated => Err(error),
            _ => {
                self.warn_of_leftover(&error);
                Ok(self.has_landed)
            }
        })?;
        note.into_iter().for_each(Note::remove);
        Ok(has_landed)
    }

    async fn tidy(&self, backend: &dyn Backend) -> Result<bool> {
        let Self { to, aside, new, has_landed } = self;
        if !has_landed {
            if backend.status(aside).await.or_missing()?.is_none() {
                return Ok(false);
            }
            let Some(found) = backend.status(to).await.or_missing()? else {
                return backend.rename(aside, to, Condition::IfAbsent, None).await.map(|()| false);
            };
            if (found.length, found.modified) != *new {
                return Err(Error::new(ErrorKind::Busy, "another writer has taken its name"));
            }
        }
        backend.delete(aside, false).await.or_missing().map(|_| true)
    }

    fn warn_of_leftover(&self, cause: &Error) {
        tracing::warn!("the old content of {} may be left in {}: {cause}", self.to, self.aside);
    }
}
