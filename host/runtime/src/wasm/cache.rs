//! Compiled components on disk, and their descriptions. They run as native code, so the folder must be the user's alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::description::Unparsed;
use howdah_storage::local::notes::make_private_folder;

const CODE: &str = "cwasm";
const DESCRIPTION: &str = "description";
/// Older entries mostly belong to older releases, and one that does not is just compiled again.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Cache(Option<PathBuf>);

impl Cache {
    pub fn new(configured: Option<PathBuf>) -> Self {
        Self(configured.or_else(|| Some(dirs::cache_dir()?.join("howdah"))))
    }

    pub fn entry(&self, engine: &Engine, sha256: &str) -> Entry {
        let mut settings = DefaultHasher::new();
        (engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION")).hash(&mut settings);
        let folder = self.0.as_deref().filter(|folder| is_private(folder));
        Entry(folder.map(|folder| folder.join(format!("{sha256}-{:016x}", settings.finish()))))
    }
}

/// The files of one component. A cache that cannot be used only costs time.
pub(super) struct Entry(Option<PathBuf>);

impl Entry {
    pub fn compile(&self, engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Component> {
        let Some(path) = self.path(CODE) else { return Component::from_binary(engine, wasm) };
        #[expect(unsafe_code, reason = "wasmtime cannot verify native code")]
        // SAFETY: only this user can write the folder, only `store` writes entries, each from
        // wasmtime's own output, and it never changes a file in place.
        if let Ok(component) = unsafe { Component::deserialize_file(engine, path) } {
            return Ok(component);
        }
        let component = Component::from_binary(engine, wasm)?;
        self.keep(CODE, &component.serialize()?);
        Ok(component)
    }

    pub fn description(&self) -> Option<Unparsed> {
        serde_json::from_slice(&std::fs::read(self.path(DESCRIPTION)?).ok()?).ok()
    }

    pub fn keep_description(&self, description: &Unparsed) {
        serde_json::to_vec(description).iter().for_each(|json| self.keep(DESCRIPTION, json));
    }

    fn path(&self, extension: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.with_extension(extension))
    }

    fn keep(&self, extension: &str, content: &[u8]) {
        if let Some(path) = self.path(extension)
            && let Err(error) = store(&path, content)
        {
            tracing::debug!("cannot cache {}: {error}", path.display());
        }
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

fn store(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_old = path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE);
        if is_old && path.extension().is_some_and(|kind| kind == CODE || kind == DESCRIPTION) {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}
