//! A backend for validation runs: it reads for real, checks each change, and makes none.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use howdah_storage::{
    Appender, Attributes, Backend, Capabilities, Condition, EntryKind, EntryStream, Error,
    FileReader, Location, OrMissing, Result, Status, Upload, UploadOptions,
};
use parking_lot::Mutex;

pub(super) struct Rehearsal {
    inner: Arc<dyn Backend>,
    /// Names that a pretended rename has freed.
    freed: Mutex<HashSet<Location>>,
}

impl Rehearsal {
    pub fn new(inner: Arc<dyn Backend>) -> Self {
        Self { inner, freed: Mutex::default() }
    }

    async fn existing(&self, at: &Location) -> Result<Option<Status>> {
        if self.freed.lock().contains(at) {
            return Ok(None);
        }
        self.inner.status(at).await.or_missing()
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "each call must be decided: read or pretend")]
impl Backend for Rehearsal {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        self.inner.check_path(at)
    }

    async fn home(&self) -> Result<String> {
        self.inner.home().await
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.inner.status(at).await
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        self.inner.list(at).await
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        self.inner.open(at).await
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        options.mode_over(at, self.existing(at).await?.as_ref())?;
        Ok(Box::new(Pretence { length: 0 }))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        match (self.existing(at).await?, create) {
            (Some(status), _) if status.kind == EntryKind::Directory => Err(Error::is_folder(at)),
            (Some(_), true) => Err(Error::already_exists(at)),
            (None, false) => Err(Error::not_found(at)),
            (existing, _) => {
                Ok(Box::new(Pretence { length: existing.map_or(0, |status| status.length) }))
            }
        }
    }

    async fn make_directory(&self, at: &Location) -> Result<()> {
        match self.existing(at).await? {
            Some(status) if status.kind != EntryKind::Directory => Err(Error::file_in_the_way(at)),
            _ => Ok(()),
        }
    }

    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        if condition == Condition::IfAbsent && self.existing(to).await?.is_some() {
            return Err(Error::already_exists(to));
        }
        self.freed.lock().insert(from.clone());
        Ok(())
    }

    async fn delete(&self, at: &Location, _recursive: bool) -> Result<()> {
        self.inner.status(at).await.map(drop)
    }

    async fn set_attributes(&self, _at: &Location, _attributes: &Attributes) -> Result<()> {
        Ok(())
    }
}

/// Takes bytes and keeps none.
struct Pretence {
    length: u64,
}

#[async_trait]
impl Upload for Pretence {
    async fn write(&mut self, _: Bytes) -> Result<()> {
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Appender for Pretence {
    fn initial_length(&self) -> u64 {
        self.length
    }

    async fn write(&mut self, _: Bytes) -> Result<()> {
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    async fn close(&mut self, _: &Location) -> Result<()> {
        Ok(())
    }
}
