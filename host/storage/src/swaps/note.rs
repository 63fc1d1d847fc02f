//! A swap's note on the local disk: fields that each end with a NUL, which no path holds.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Ending, Swap};
use crate::local::blocking;
use crate::local::notes::Note;
use crate::{Error, Location};

const ENDINGS: [(Ending, &str); 2] = [(Ending::Landed, "landed"), (Ending::Failed, "failed")];

/// A folder that cannot be written only costs the repair after a crash.
pub(super) async fn write(folder: PathBuf, swap: &Swap) -> Option<Note> {
    let Swap { from, to, aside, new: (length, modified), .. } = swap;
    let modified = modified.map(|time| time.to_string()).unwrap_or_default();
    let text =
        format!("{}\0{length}\0{modified}\0", [from, to, aside].map(Location::path).join("\0"));
    let name = aside.name()?.to_owned();
    let write = move || {
        let mut note = Note::create(&folder, &name)?;
        note.file.write_all(text.as_bytes())?;
        note.file.sync_all()?;
        File::open(&folder)?.sync_all()?;
        Ok::<_, io::Error>(note)
    };
    let written = blocking(move || write().map_err(|error| Error::io(&error, "state-dir")));
    let warn = |error: &_| tracing::warn!("a crash now could leave {to} as {aside}: {error}");
    written.await.inspect_err(warn).ok()
}

/// The swaps that `folder` tells of, each with its note if nobody else holds that.
pub(super) fn read_all(folder: &Path, root: &Location) -> Vec<(Swap, Option<Note>)> {
    Note::read_all(folder).filter_map(|(text, note)| Some((parse(&text, root)?, note))).collect()
}

pub(super) fn end(note: &mut Note, ending: Ending) {
    for (_, word) in ENDINGS.iter().filter(|(known, _)| *known == ending) {
        // Without the word, the files themselves tell.
        let _ = note.file.write_all(word.as_bytes());
    }
}

pub(super) fn is_older_than(note: &Note, age: Duration) -> bool {
    let written = note.file.metadata().and_then(|metadata| metadata.modified());
    written.ok().and_then(|time| time.elapsed().ok()).is_none_or(|elapsed| elapsed > age)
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
