//! A swap's note on the local disk: fields that each end with a NUL, which no path holds.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{Ending, Swap};
use crate::local::blocking;
use crate::{Error, Location};

const ENDINGS: [(Ending, &str); 2] = [(Ending::Landed, "landed"), (Ending::Failed, "failed")];

/// A note that this client holds.
pub(super) struct Note {
    path: PathBuf,
    locked: File,
}

impl Note {
    /// A folder that cannot be written only costs the repair after a crash.
    pub async fn write(folder: PathBuf, swap: &Swap) -> Option<Self> {
        let Swap { from, to, aside, new: (length, modified), .. } = swap;
        let modified = modified.map(|time| time.to_string()).unwrap_or_default();
        let text =
            format!("{}\0{length}\0{modified}\0", [from, to, aside].map(Location::path).join("\0"));
        let path = folder.join(aside.name()?);
        let write = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut locked = File::create_new(&path)?;
            locked.lock()?;
            locked.write_all(text.as_bytes())?;
            locked.sync_all()?;
            File::open(&folder)?.sync_all()?;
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

    pub fn end(&mut self, ending: Ending) {
        for (_, word) in ENDINGS.iter().filter(|(known, _)| *known == ending) {
            // Without the word, the files themselves tell.
            let _ = self.locked.write_all(word.as_bytes());
        }
    }

    pub fn is_older_than(&self, age: std::time::Duration) -> bool {
        let written = self.locked.metadata().and_then(|metadata| metadata.modified());
        written.ok().and_then(|time| time.elapsed().ok()).is_none_or(|elapsed| elapsed > age)
    }

    pub fn remove(self) {
        // One that stays only causes a look that finds nothing.
        let _ = std::fs::remove_file(self.path);
    }
}

fn parse(text: &str, root: &Location) -> Option<Swap> {
    let [from, to, aside, length, modified, word] = text.split('\0').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Swap {
        from: root.resolve(from).ok()?,
        to: root.resolve(to).ok()?,
        aside: root.resolve(aside).ok()?,
        new: (length.parse().ok()?, modified.parse().ok()),
        ending: ENDINGS
            .iter()
            .find(|(_, known)| *known == word)
            .map_or(Ending::Unknown, |(ending, _)| *ending),
    })
}
