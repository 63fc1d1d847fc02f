//! Notes that a process keeps locked while it works. One that nobody holds tells a later process
//! what was abandoned.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Makes a folder that only this user can enter, and its parents.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// A note that this process holds.
pub struct Note {
    /// Where it is.
    pub path: PathBuf,
    /// Open for reading and writing, and locked.
    pub file: File,
}

impl Note {
    /// Starts an empty note, making its folder.
    pub fn create(folder: &Path, name: &str) -> io::Result<Self> {
        make_private_folder(folder)?;
        let path = folder.join(name);
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self { path, file })
    }

    /// The text of each note in `folder`, and the note itself if nobody else holds it.
    pub fn read_all(folder: &Path) -> impl Iterator<Item = (String, Option<Self>)> {
        let read = |path: PathBuf| {
            let mut file = File::options().read(true).write(true).open(&path).ok()?;
            let (is_abandoned, mut text) = (file.try_lock().is_ok(), String::new());
            // An empty one is being made, and not yet locked.
            file.read_to_string(&mut text).ok().filter(|length| *length > 0)?;
            Some((text, is_abandoned.then_some(Self { path, file })))
        };
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(move |entry| read(entry.path()))
    }

    /// Ends the note. One that stays only causes a look that finds nothing.
    pub fn remove(self) {
        let _ = std::fs::remove_file(self.path);
    }
}
