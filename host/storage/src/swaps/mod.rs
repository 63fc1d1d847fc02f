//! Replacing a file on a server whose rename never does: the old file steps aside until the new
//! one has its name.
//!
//! Each swap has a locked note on the local disk while it lasts. From a note that nobody holds, a
//! later client gives the old file its name back, or removes it if the new one got there.

mod note;

use std::path::PathBuf;
use std::time::Duration;

use crate::local::blocking;
use crate::local::notes::Note;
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
    from: Location,
    to: Location,
    aside: Location,
    /// The length and time of the new file, which a rename keeps.
    new: (u64, Option<i64>),
    ending: Ending,
}

/// What the process that made a swap knew of its renames.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// They are under way, or it was killed.
    Unknown,
    Landed,
    /// It may have gone on to remove the new file.
    Failed,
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

    /// Settles the swaps that were cut short, and waits for those now under way at or beneath `at`.
    /// Call it before each use of `at`, or a file could be taken for one that never was.
    pub async fn settle(&self, backend: &dyn Backend, at: &Location) -> Result<()> {
        // Nearly always there is none, and to see that costs less than a hop to another thread.
        let has_notes =
            |folder: &&PathBuf| folder.read_dir().is_ok_and(|mut all| all.next().is_some());
        let Some(folder) = self.notes.as_ref().filter(has_notes) else {
            return Ok(());
        };
        let (started, mut awaited) = (tokio::time::Instant::now(), None::<Vec<Location>>);
        while started.elapsed() < IDLE_TIMEOUT {
            let (folder, root, mut under_way) = (folder.clone(), at.root(), Vec::new());
            for (swap, abandoned) in blocking(move || Ok(note::read_all(&folder, &root))).await? {
                let may_hide = swap.ending != Ending::Landed && at.contains(&swap.to);
                // One that cannot be settled must not stop the whole store.
                let is_near = swap.to.names().count() <= at.names().count() + 1;
                if abandoned.is_none() {
                    under_way.extend(may_hide.then_some(swap.aside));
                } else if let Err(error) = swap.settle(backend, abandoned).await
                    && may_hide
                    && is_near
                {
                    return Err(swap.in_the_way(error));
                }
            }
            under_way.retain(|aside| awaited.as_ref().is_none_or(|first| first.contains(aside)));
            if awaited.insert(under_way).is_empty() {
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
        let (from, new) = (from.clone(), (new.length, new.modified));
        let mut swap = Swap { from, to: to.clone(), aside, new, ending: Ending::Unknown };
        let mut note = match &self.notes {
            Some(folder) => note::write(folder.clone(), &swap).await,
            None => None,
        };
        let renamed = swap.rename_both(backend).await;
        swap.ending = if renamed.is_ok() { Ending::Landed } else { Ending::Failed };
        note.iter_mut().for_each(|note| note::end(note, swap.ending));
        match swap.settle(backend, note).await {
            Ok(Found::NewFile) => Ok(()),
            Ok(_) => renamed,
            Err(error) => {
                swap.warn_of_leftover(&error);
                renamed.map_err(|_| Error::in_doubt(to, &error))
            }
        }
    }
}

/// What has the name once a swap is settled.
#[derive(PartialEq, Eq)]
enum Found {
    NewFile,
    /// The old file has not stepped aside, so far.
    Untouched,
    Other,
}

impl Swap {
    async fn rename_both(&self, backend: &dyn Backend) -> Result<()> {
        let Self { from, to, aside, new: (length, _), .. } = self;
        publish_by_rename(backend, to, aside, Condition::IfAbsent, None).await.or_missing()?;
        publish_by_rename(backend, from, to, Condition::IfAbsent, Some(*length)).await
    }

    /// Ends a swap that stopped anywhere. If that fails, the note stays for another try.
    async fn settle(&self, backend: &dyn Backend, note: Option<Note>) -> Result<Found> {
        let found = match self.tidy(backend).await {
            // The next call gets a new connection.
            Err(error) if error.kind == ErrorKind::Unavailable => self.tidy(backend).await,
            tidied => tidied,
        }?;
        // The rename of a process that was killed may still be on its way.
        let may_yet_move = found == Found::Untouched && self.ending == Ending::Unknown;
        if let Some(note) =
            note.filter(|note| !may_yet_move || note::is_older_than(note, IDLE_TIMEOUT))
        {
            note.remove();
        }
        Ok(found)
    }

    async fn tidy(&self, backend: &dyn Backend) -> Result<Found> {
        let Self { from, to, aside, new, ending } = self;
        if *ending == Ending::Landed {
            return self.remove_old(backend).await;
        }
        let look = async |at| backend.status(at).await.or_missing();
        if look(aside).await?.is_none() {
            return Ok(Found::Untouched);
        }
        let has_moved = look(from).await?.is_none();
        match look(to).await? {
            Some(found) if has_moved && (found.length, found.modified) == *new => {
                return self.remove_old(backend).await;
            }
            Some(_) => self.warn_of_leftover("another writer has taken its name"),
            None if has_moved && *ending == Ending::Unknown => {
                self.warn_of_leftover("the file that replaced it has been taken away");
            }
            None => backend.rename(aside, to, Condition::IfAbsent, None).await?,
        }
        Ok(Found::Other)
    }

    async fn remove_old(&self, backend: &dyn Backend) -> Result<Found> {
        match backend.delete(&self.aside, false).await.or_missing() {
            Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
            Err(error) => self.warn_of_leftover(error),
            Ok(_) => {}
        }
        Ok(Found::NewFile)
    }

    fn in_the_way(&self, error: Error) -> Error {
        let Self { to, aside, .. } = self;
        Error { message: format!("{to} may be called {aside} after a crash: {error}"), ..error }
    }

    fn warn_of_leftover(&self, cause: impl std::fmt::Display) {
        tracing::warn!("the old content of {} may be left in {}: {cause}", self.to, self.aside);
    }
}
