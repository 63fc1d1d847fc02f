//! The host's own folders on the local disk.

use std::path::{Path, PathBuf};

use howdah_storage::local::notes::make_private_folder;
use howdah_storage::{Error, Result};
use sha2::{Digest, Sha256};

/// Where the host keeps its state. Nothing is made until it is needed.
#[derive(Clone)]
pub(crate) struct StateDir(Option<PathBuf>);

impl StateDir {
    pub fn new(configured: Option<PathBuf>) -> Self {
        let default = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("howdah"));
        Self(configured.or_else(default))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        self.0.as_ref().map(|root| root.join(name))
    }

    /// A folder that only this user can enter.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let fix = "Set state-dir in the configuration to a folder that this user can write.";
        let folder = self.path(name).ok_or_else(|| Error::not_found("a home folder").fix(fix))?;
        make_private_folder(&folder)
            .map_err(|error| Error::io(&error, folder.display()).fix(fix))?;
        Ok(folder)
    }
}

/// A file name that stands for `parts`, whatever text they hold.
pub(crate) fn name_for(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..16])
}
