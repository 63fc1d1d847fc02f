//! A backend for validation runs: it reads for real, checks each change, and makes none.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use howdah_storage::{
    Appender, Attributes, Backend, Capabilities, Checksum, Condition, EntryKind, EntryStream,
    Error, Extended, FileReader, Location, Login, Mode, OrMissing, Result, Status, Summary, Upload,
    UploadOptions,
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

/// Asks the store about the nearest folder above `at` that exists.
pub(super) async fn check_can_create(backend: &dyn Backend, at: &Location) -> Result<()> {
    for folder in std::iter::successors(at.parent(), Location::parent) {
        match backend.status(&folder).await.or_missing()? {
            Some(status) if status.kind == EntryKind::Directory => {
                return backend.check_writable(&folder).await;
            }
            Some(_) => return Err(Error::file_in_the_way(at)),
            None => {}
        }
    }
    Ok(())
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

    async fn check_fence(&self, at: &Location) -> Result<()> {
        self.inner.check_fence(at).await
    }

    fn login(&self) -> Login {
        self.inner.login()
    }

    async fn real_path(&self, at: &Location) -> Result<Location> {
        self.inner.real_path(at).await
    }

    async fn check_writable(&self, folder: &Location) -> Result<()> {
        self.inner.check_writable(folder).await
    }

    async fn summary(&self, at: &Location) -> Result<Option<Summary>> {
        self.inner.summary(at).await
    }

    async fn checksum(&self, at: &Location) -> Result<Option<Checksum>> {
        self.inner.checksum(at).await
    }

    async fn extended(&self, at: &Location, acl: bool, xattrs: bool) -> Result<Extended> {
        self.inner.extended(at, acl, xattrs).await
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
        check_can_create(self, at).await?;
        Ok(Box::new(Pretence { length: 0 }))
    }

    async fn copy(&self, _from: &Location, to: &Location, options: &UploadOptions) -> Result<()> {
        self.upload(to, options.clone()).await.map(drop)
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

    async fn make_directory(&self, at: &Location, _mode: Mode) -> Result<()> {
        match self.existing(at).await? {
            Some(status) if status.kind != EntryKind::Directory => Err(Error::file_in_the_way(at)),
            _ => Ok(()),
        }
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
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

    async fn trash(&self, _at: &Location) -> Result<Option<Location>> {
        Ok(None)
    }

    async fn set_extended(&self, _at: &Location, _extended: &Extended) -> Result<()> {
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
