//! A store's settings.

use std::path::PathBuf;

use howdah_storage::{Error, Location, Result, Scheme};
use serde::Deserialize;

/// A server or a folder, with the credentials for it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct StoreConfig {
    /// The server and, optionally, a folder that the store is confined to.
    pub url: String,
    /// The user to connect as.
    pub user: Option<String>,
    /// Holds `core-site.xml` and `hdfs-site.xml`.
    pub hadoop_conf_dir: Option<PathBuf>,
}

impl StoreConfig {
    /// The store's root. A key that means nothing for its kind is an error.
    pub(crate) fn root(&self) -> Result<Location> {
        let root = Location::parse(&self.url)?;
        let scheme = root.endpoint().scheme();
        if root.endpoint().lacks_host() || scheme == Scheme::Project {
            return Err(
                Error::invalid(format!("the URL {root} names no server")).fix("Add the host.")
            );
        }
        let hadoop: &[Scheme] = &[Scheme::Hdfs, Scheme::ViewFs];
        let keys = [
            ("user", self.user.is_some(), hadoop),
            ("hadoop-conf-dir", self.hadoop_conf_dir.is_some(), hadoop),
        ];
        match keys.iter().find(|(_, is_set, schemes)| *is_set && !schemes.contains(&scheme)) {
            Some((key, ..)) => {
                Err(Error::invalid(format!("`{key}` means nothing for a {} store", scheme.name()))
                    .fix("Remove it."))
            }
            None => Ok(root),
        }
    }

    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.hadoop_conf_dir.iter_mut()
    }
}
