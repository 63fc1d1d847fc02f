//! Compiled components on disk. They run as native code, so the folder must be the user's alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::state::make_private_folder;

const EXTENSION: &str = "cwasm";
/// Older entries mostly belong to older releases, and one that does not is just compiled again.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Cache(Option<PathBuf>);

impl Cache {
    pub fn new(configured: Option<PathBuf>) -> Self {
        Self(configured.or_else(|| Some(dirs::cache_dir()?.join("howdah"))))
    }

    /// A cache that cannot be used only costs time.
    pub fn compile(
        &self,
        engine: &Engine,
        wasm: &[u8],
        sha256: &str,
    ) -> wasmtime::Result<Component> {
        let Some(folder) = self.0.as_deref().filter(|folder| is_private(folder)) else {
            return Component::from_binary(engine, wasm);
        };
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{sha256}-{:016x}.{EXTENSION}", settings.finish());
        let path = folder.join(name);
        #[expect(unsafe_code, reason = "wasmtime cannot verify native code")]
        // SAFETY: only this user can write the folder, only `store` writes entries, each from
        // wasmtime's own output, and it never changes a file in place.
        if let Ok(component) = unsafe { Component::deserialize_file(engine, &path) } {
            return Ok(component);
        }
        let component = Component::from_binary(engine, wasm)?;
        if let Err(error) = store(folder, &path, &component.serialize()?) {
            tracing::debug!("cannot cache {}: {error}", path.display());
        }
        Ok(component)
    }
}

fn is_private(folder: &Path) -> bool {
    let Some(metadata) = make_private_folder(folder).ok().and_then(|()| folder.metadata().ok())
    else {
        return false;
    };
    let is_private =
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    if !is_private {
        tracing::warn!(
            "compiled plugins are not cached, because others can write {}",
            folder.display()
        );
    }
    is_private
}

fn store(folder: &Path, path: &Path, code: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_old = path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE);
        if is_old && path.extension().is_some_and(|extension| extension == EXTENSION) {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}
