//! The project store: one project's folder and its organisation's shared folder, on any store.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::{
    Appender, Attributes, Backend, Capabilities, Condition, EntryKind, EntryStream, Error,
    ErrorKind, Fence, FileReader, Location, OrMissing, Result, Status, Upload, UploadOptions,
};

const SHARED: &str = "shared";

/// Serves `sldb:///a` from `<root>/<org>/projects/<name>/a`, and `sldb:///shared/a` from
/// `<root>/<org>/shared/a`.
pub struct ProjectStore {
    inner: Arc<dyn Backend>,
    project: Location,
    shared: Location,
    max_file_size: u64,
}

impl ProjectStore {
    /// A project under `root`, which `inner` serves.
    pub fn new(
        inner: Arc<dyn Backend>,
        root: &Location,
        org: &str,
        name: &str,
        max_file_size: u64,
    ) -> Result<Self> {
        let org = root.child(org)?;
        let (project, shared) = (org.child("projects")?.child(name)?, org.child(SHARED)?);
        Ok(Self { inner, project, shared, max_file_size })
    }

    fn real(&self, at: &Location) -> Result<Location> {
        let mut names = at.names().peekable();
        let base = if names.next_if_eq(&SHARED).is_some() { &self.shared } else { &self.project };
        let fence = Fence::NoLinksBeneath(base.names().count());
        Ok(base.resolve(&names.collect::<Vec<_>>().join("/"))?.fenced(fence))
    }

    /// The two top folders are there for users before anything was written into them.
    fn is_top(at: &Location) -> bool {
        matches!(at.path(), "/" | "/shared")
    }

    fn real_below_top(&self, at: &Location) -> Result<Location> {
        if Self::is_top(at) { Err(Error::is_folder(at)) } else { self.real(at) }
    }

    fn allowance(&self, at: &Location, used: u64) -> Allowance {
        Allowance { at: at.clone(), limit: self.max_file_size, used }
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the inner store's version")]
impl Backend for ProjectStore {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        self.inner.check_path(&self.real(at)?)
    }

    async fn home(&self) -> Result<String> {
        Ok("/".into())
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        match self.inner.status(&self.real(at)?).await.or_missing()? {
            Some(status) => Ok(status),
            None if Self::is_top(at) => {
                Ok(Status { kind: EntryKind::Directory, ..Status::default() })
            }
            None => Err(Error::not_found(at)),
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        match self.inner.list(&self.real(at)?).await.or_missing()? {
            Some(entries) => Ok(entries),
            None if Self::is_top(at) => Ok(stream::empty().boxed()),
            None => Err(Error::not_found(at)),
        }
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        self.inner.open(&self.real(at)?).await.or_missing()?.ok_or_else(|| Error::not_found(at))
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        let inner = self.inner.upload(&self.real_below_top(at)?, options).await?;
        Ok(Box::new(CappedUpload { inner, allowance: self.allowance(at, 0) }))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        let real = self.real_below_top(at)?;
        let inner = self.inner.append(&real, create).await?;
        let allowance = self.allowance(at, inner.initial_length());
        Ok(Box::new(CappedAppender { inner, allowance, real }))
    }

    async fn make_directory(&self, at: &Location) -> Result<()> {
        self.inner.make_directory(&self.real(at)?).await
    }

    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        let (real_from, real_to) = (self.real_below_top(from)?, self.real_below_top(to)?);
        if let Some(top) = to.parent().filter(Self::is_top) {
            self.make_directory(&top).await?;
        }
        self.inner.rename(&real_from, &real_to, condition).await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        self.inner.delete(&self.real_below_top(at)?, recursive).await
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        self.inner.set_attributes(&self.real(at)?, attributes).await
    }
}

struct Allowance {
    at: Location,
    limit: u64,
    used: u64,
}

impl Allowance {
    fn check(&self, more: u64) -> Result<()> {
        if self.used.saturating_add(more) <= self.limit {
            return Ok(());
        }
        let Self { at, limit, .. } = self;
        Err(Error::new(ErrorKind::Limit, format!("{at} would be larger than {limit} bytes"))
            .fix("Write it to another store, or raise max-file-size under [project]."))
    }

    fn take(&mut self, bytes: &Bytes) -> Result<()> {
        self.check(bytes.len() as u64)?;
        self.used += bytes.len() as u64;
        Ok(())
    }
}

struct CappedUpload {
    inner: Box<dyn Upload>,
    allowance: Allowance,
}

#[async_trait]
impl Upload for CappedUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.allowance.take(&bytes)?;
        self.inner.write(bytes).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.inner.flush().await
    }

    async fn commit(&mut self) -> Result<()> {
        self.inner.commit().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.inner.abort().await
    }
}

struct CappedAppender {
    inner: Box<dyn Appender>,
    allowance: Allowance,
    real: Location,
}

#[async_trait]
impl Appender for CappedAppender {
    fn initial_length(&self) -> u64 {
        self.inner.initial_length()
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        self.allowance.check(bytes)
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.allowance.take(&bytes)?;
        self.inner.write(bytes).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.inner.sync().await
    }

    async fn close(&mut self, at: &Location) -> Result<()> {
        self.inner.close(&self.real.sibling(at.name().unwrap_or_default())?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::LocalDisk;

    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::local(folder.path()).unwrap();
        let store = ProjectStore::new(Arc::new(LocalDisk), &root, "org", "p", u64::MAX).unwrap();
        crate::conformance::run(Arc::new(store), Location::parse("sldb:///").unwrap()).await;
    }
}
