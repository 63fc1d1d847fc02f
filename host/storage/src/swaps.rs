//! Replacing a file on a server whose rename never does: the old file steps aside until the new
//! one has its name.
//!
//! Each swap has a locked note on the local disk while it lasts. From a note that nobody holds, a
//! later client gives the old file its name back, or removes it if the new one got there.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::local::blocking;
use crate::staging::publish_by_rename;
use crate::{Backend, Condition, Error, ErrorKind, Location, OrMissing, Result};

/// Not a staged name, since no sweep may remove it.
const ASIDE_PREFIX: &str = ".howdah-replaced-";

/// The swaps of one user on one server. By default they get no notes.
#[derive(Default)]
pub struct Swaps {
    folder: Option<PathBuf>,
    /// How often a note may have been abandoned since the last look.
    doubts: AtomicU64,
    settling: tokio::sync::Mutex<()>,
}

struct Swap {
    from: Location,
    to: Location,
    aside: Location,
    /// Of the new file.
    length: u64,
}

struct Note {
    path: PathBuf,
    _lock: File,
}

impl Swaps {
    /// Keeps the notes in `folder`, which is made for the first of them.
    pub fn noted_in(folder: PathBuf) -> Self {
        Self { doubts: u64::from(folder.exists()).into(), folder: Some(folder), ..Self::default() }
    }

    /// Settles the swaps that a killed process or a lost connection cut short. Call it before each
    /// use of the backend, or a job could take such a file for one that never was.
    pub async fn settle_abandoned(&self, backend: &dyn Backend, server: &Location) -> Result<()> {
        let doubts = self.doubts.load(SeqCst);
        let Some(folder) = self.folder.as_ref().filter(|_| doubts > 0) else { return Ok(()) };
        let _alone = self.settling.lock().await;
        let (folder, root) = (folder.clone(), server.root());
        for (note, swap) in blocking(move || Ok(abandoned(&folder, &root))).await? {
            match swap.settle(backend).await {
                Ok(_) => note.remove(),
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Err(error) => swap.warn_of_leftover(&error),
            }
        }
        // It fails if another has been abandoned meanwhile.
        let _ = self.doubts.compare_exchange(doubts, 0, SeqCst, SeqCst);
        Ok(())
    }

    /// Gives the file `from`, of `length` bytes, the name of the file `to`.
    pub(crate) async fn replace(
        &self,
        backend: &dyn Backend,
        from: &Location,
        to: &Location,
        length: u64,
    ) -> Result<()> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let aside = to.sibling(&format!("{ASIDE_PREFIX}{id}"))?;
        let swap = Swap { from: from.clone(), to: to.clone(), aside, length };
        let note = self.note(&id, &swap).await;
        let renamed = swap.rename_both(backend).await;
        let settled = match renamed {
            Ok(()) if swap.remove_old(backend).await.is_ok() => Ok(true),
            _ => swap.settle(backend).await,
        };
        match settled {
            Ok(is_replaced) => {
                note.into_iter().for_each(Note::remove);
                if is_replaced { Ok(()) } else { renamed }
            }
            Err(error) => {
                drop(note);
                self.doubts.fetch_add(1, SeqCst);
                swap.warn_of_leftover(&error);
                renamed.map_err(|_| Error::in_doubt(to, &error).fix("Run the job again."))
            }
        }
    }

    /// A folder that cannot be written only costs the repair after a crash.
    async fn note(&self, id: &str, swap: &Swap) -> Option<Note> {
        let (folder, id, text) = (self.folder.clone()?, id.to_owned(), swap.to_note());
        let write = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let path = folder.join(id);
            let mut file = File::create_new(&path)?;
            file.lock()?;
            file.write_all(text.as_bytes())?;
            Ok::<_, io::Error>(Note { path, _lock: file })
        };
        let written = blocking(move || write().map_err(|error| Error::io(&error, "a note"))).await;
        written.inspect_err(|error| tracing::debug!("a swap has no note: {error}")).ok()
    }
}

impl Swap {
    async fn rename_both(&self, backend: &dyn Backend) -> Result<()> {
        let Self { from, to, aside, length } = self;
        publish_by_rename(backend, to, aside, Condition::IfAbsent, None).await.or_missing()?;
        publish_by_rename(backend, from, to, Condition::IfAbsent, Some(*length)).await
    }

    /// Ends a swap that stopped anywhere. Answers whether the new file has the name.
    async fn settle(&self, backend: &dyn Backend) -> Result<bool> {
        let Self { from, to, aside, length } = self;
        if backend.status(aside).await.or_missing()?.is_none() {
            return Ok(false);
        }
        let Some(found) = backend.status(to).await.or_missing()? else {
            return backend.rename(aside, to, Condition::IfAbsent, None).await.map(|()| false);
        };
        if found.length == *length && backend.status(from).await.or_missing()?.is_none() {
            return self.remove_old(backend).await.map(|()| true);
        }
        self.warn_of_leftover("another writer has taken its name");
        Ok(false)
    }

    async fn remove_old(&self, backend: &dyn Backend) -> Result<()> {
        backend.delete(&self.aside, false).await.or_missing().map(drop)
    }

    fn warn_of_leftover(&self, cause: impl std::fmt::Display) {
        tracing::warn!("the old content of {} may be left in {}: {cause}", self.to, self.aside);
    }

    /// No path holds a NUL. The length comes first, so that a note that is cut short has too few.
    fn to_note(&self) -> String {
        let [from, to, aside] = [&self.from, &self.to, &self.aside].map(Location::path);
        format!("{}\0{from}\0{to}\0{aside}\0", self.length)
    }

    fn from_note(text: &str, root: &Location) -> Option<Self> {
        let [length, from, to, aside, ""] = text.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [from, to, aside] = [from, to, aside].map(|path| root.resolve(path).ok());
        Some(Self { from: from?, to: to?, aside: aside?, length: length.parse().ok()? })
    }
}

impl Note {
    fn remove(self) {
        // One that stays only causes a look that finds nothing.
        let _ = std::fs::remove_file(self.path);
    }
}

fn abandoned(folder: &Path, root: &Location) -> Vec<(Note, Swap)> {
    let take = |path: PathBuf| {
        let (mut file, mut text) = (File::open(&path).ok()?, String::new());
        file.try_lock().ok()?;
        file.read_to_string(&mut text).ok()?;
        Some((Note { path, _lock: file }, Swap::from_note(&text, root)?))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| take(entry.path())).collect()
}
