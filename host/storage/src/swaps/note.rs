//! A swap's note on the local disk: fields that each end with a NUL, which no path holds.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Swap;
use crate::local::blocking;
use crate::{Error, Location};

const LANDED: &str = "landed";

/// A note that this client holds.
pub(super) struct Note {
    path: PathBuf,
    locked: File,
}

impl Note {
    /// A folder that cannot be written only costs the repair after a crash.
    pub async fn write(folder: PathBuf, swap: &Swap) -> Option<Self> {
        let Swap { to, aside, new: (length, modified), .. } = swap;
        let modified = modified.map(|time| time.to_string()).unwrap_or_default();
        let text = format!("{}\0{}\0{length}\0{modified}\0", to.path(), aside.path());
        let path = folder.join(aside.name()?);
        let write = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut locked = File::create_new(&path)?;
            locked.lock()?;
            locked.write_all(text.as_bytes())?;
            Ok::<_, io::Error>(Self { path, locked })
        };
        let written = blocking(move || write().map_err(|error| Error::io(&error, "state-dir")));
        let warn = |error: &_| tracing::warn!("a crash now could leave {to} as {aside}: {error}");
        written.await.inspect_err(warn).ok()
    }

    /// The swaps that `folder` tells of, each with its note if nobody else holds that.
    pub fn read_all(folder: &Path, root: &Location) -> Vec<(Swap, Option<Self>)> {
        let read = |path: PathBuf| {
            let (mut file, mut text) = (File::open(&path).ok()?, String::new());
            let is_abandoned = file.try_lock().is_ok();
            file.read_to_string(&mut text).ok()?;
            Some((parse(&text, root)?, is_abandoned.then_some(Self { path, locked: file })))
        };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| read(entry.path())).collect()
    }

    pub fn mark_landed(&mut self) {
        // Without the mark, the file's length and time tell.
        let _ = self.locked.write_all(LANDED.as_bytes());
    }

    pub fn remove(self) {
        // One that stays only causes a look that finds nothing.
        let _ = std::fs::remove_file(self.path);
    }
}

fn parse(text: &str, root: &Location) -> Option<Swap> {
    let [to, aside, length, modified, mark] = text.split('\0').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Swap {
        to: root.resolve(to).ok()?,
        aside: root.resolve(aside).ok()?,
        new: (length.parse().ok()?, modified.parse().ok()),
        has_landed: mark == LANDED,
    })
}
