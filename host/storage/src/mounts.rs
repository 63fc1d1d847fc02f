//! One namespace made of folders of other stores: the project store, and Hadoop's viewfs.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Appender, Attributes, Backend, Capabilities, Checksum, Condition, Entry, EntryStream, Error,
    ErrorKind, Extended, Fence, FileReader, Location, Login, Mode, OrMissing, Result, Scheme,
    Status, Summary, Upload, UploadOptions,
};

/// A folder of a store, shown at another location.
pub struct Mount {
    /// Where it is shown.
    pub point: Location,
    /// Where it really is.
    pub target: Location,
    /// Serves `target`.
    pub backend: Arc<dyn Backend>,
}

/// Serves each location from the deepest mount that holds it. A mount point, and each folder on
/// the way to one, always exists and cannot be removed.
pub struct Mounts {
    /// Deepest first, and never empty.
    mounts: Vec<Mount>,
    home: String,
    max_file_size: u64,
}

impl Mounts {
    /// A namespace in which `home` is the user's folder.
    pub fn new(mut mounts: Vec<Mount>, home: String, max_file_size: u64) -> Result<Self> {
        if mounts.is_empty() {
            return Err(Error::invalid("the mount table is empty"));
        }
        mounts.sort_by_key(|mount| std::cmp::Reverse(mount.point.path().len()));
        Ok(Self { mounts, home, max_file_size })
    }

    /// The project store: `sldb:///a` is `<root>/<org>/projects/<name>/a`, and
    /// `sldb:///shared/a` is `<root>/<org>/shared/a`.
    pub fn project(
        backend: Arc<dyn Backend>,
        root: &Location,
        org: &str,
        name: &str,
        max_file_size: u64,
    ) -> Result<Self> {
        let mount = |point, target: Location| {
            let fence = Fence::NoLinksBeneath(target.names().count());
            Ok::<_, Error>(Mount {
                point: Location::parse(point)?,
                target: target.fenced(fence),
                backend: backend.clone(),
            })
        };
        let org = root.child(org)?;
        let mounts = vec![
            mount("sldb:///", org.child("projects")?.child(name)?)?,
            mount("sldb:///shared", org.child("shared")?)?,
        ];
        Self::new(mounts, "/".into(), max_file_size)
    }

    fn real(&self, at: &Location) -> Result<(&Arc<dyn Backend>, Location)> {
        let found = self.mounts.iter().find_map(|mount| Some((mount, mount.point.path_to(at)?)));
        let (mount, path) = found.ok_or_else(|| {
            Error::not_found(at).fix("Choose a path beneath one of the mount points.")
        })?;
        Ok((&mount.backend, mount.target.resolve(path)?))
    }

    fn is_fixed(&self, at: &Location) -> bool {
        self.mounts.iter().any(|mount| at.contains(&mount.point))
    }

    fn real_unless_fixed(&self, at: &Location) -> Result<(&Arc<dyn Backend>, Location)> {
        if self.is_fixed(at) {
            Err(Error::is_folder(at).fix("Name something inside it."))
        } else {
            self.real(at)
        }
    }

    fn allowance(&self, at: &Location, used: u64) -> Allowance {
        Allowance { at: at.clone(), limit: self.max_file_size, used }
    }
}

fn not_found(at: &Location) -> Error {
    match at.endpoint().scheme() {
        Scheme::Project => Error::not_found(at).fix("Check the path. In a pipeline, one with no scheme is in the project store; a local one is file:///path."),
        _ => Error::not_found(at),
    }
}

/// Calls the backend that serves `$at`, and words "not found" with the name that the caller knows.
macro_rules! pass {
    ($real:expr, $at:ident, $method:ident $(, $argument:expr)*) => {
        async {
            let (backend, real) = $real?;
            backend.$method(&real $(, $argument)*).await.or_missing()?.ok_or_else(|| not_found($at))
        }
        .await
    };
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the mounted store's version")]
impl Backend for Mounts {
    /// A copy's bytes must pass the cap on size.
    fn capabilities(&self) -> Capabilities {
        Capabilities { server_copy: false, ..self.mounts[0].backend.capabilities() }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        self.real(at).or_missing()?.map_or(Ok(()), |(backend, real)| backend.check_path(&real))
    }

    async fn check_fence(&self, at: &Location) -> Result<()> {
        match self.real(at).or_missing()? {
            Some((backend, real)) => backend.check_fence(&real).await,
            None => Ok(()),
        }
    }

    fn login(&self) -> Login {
        self.mounts[0].backend.login()
    }

    async fn home(&self) -> Result<String> {
        Ok(self.home.clone())
    }

    async fn real_path(&self, at: &Location) -> Result<Location> {
        Ok(pass!(self.real(at), at, real_path).or_missing()?.unwrap_or_else(|| at.clone()))
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        let status = pass!(self.real(at), at, status).or_missing()?;
        status.or_else(|| self.is_fixed(at).then(Status::folder)).ok_or_else(|| not_found(at))
    }

    async fn check_writable(&self, folder: &Location) -> Result<()> {
        pass!(self.real(folder), folder, check_writable).or_missing().map(drop)
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let stored = pass!(self.real(at), at, list);
        if !self.is_fixed(at) {
            return stored;
        }
        let first_name = |mount: &Mount| {
            at.path_to(&mount.point)?
                .split('/')
                .next()
                .filter(|name| !name.is_empty())
                .map(String::from)
        };
        let names: BTreeSet<_> = self.mounts.iter().filter_map(first_name).collect();
        let fixed =
            stream::iter(names.clone()).map(|name| Ok(Entry { name, status: Status::folder() }));
        let stored = stream::iter(stored.or_missing()?)
            .flatten()
            .try_filter(move |entry| std::future::ready(!names.contains(&entry.name)));
        Ok(fixed.chain(stored).boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        pass!(self.real_unless_fixed(at), at, open)
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        let (backend, real) = self.real_unless_fixed(at)?;
        Ok(Box::new(CappedUpload {
            inner: backend.upload(&real, options).await?,
            allowance: self.allowance(at, 0),
        }))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        let (backend, real) = self.real_unless_fixed(at)?;
        let inner = backend.append(&real, create).await?;
        Ok(Box::new(CappedAppender {
            allowance: self.allowance(at, inner.initial_length()),
            inner,
            real,
        }))
    }

    async fn copy(&self, from: &Location, _: &Location, _: &UploadOptions) -> Result<()> {
        Err(crate::unsupported(from, "copying inside the server"))
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        pass!(self.real(at), at, make_directory, mode)
            .or_else(|error| if self.is_fixed(at) { Ok(()) } else { Err(error) })
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        staged_name: Option<String>,
    ) -> Result<()> {
        let ((backend, real_from), (_, real_to)) =
            (self.real_unless_fixed(from)?, self.real_unless_fixed(to)?);
        if real_from.endpoint() != real_to.endpoint() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{from} and {to} are on different clusters"),
            ));
        }
        if let Some(top) = to.parent().filter(|folder| self.is_fixed(folder)) {
            self.make_directory(&top, Mode::default()).await?;
        }
        backend.rename(&real_from, &real_to, condition, staged_name).await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        pass!(self.real_unless_fixed(at), at, delete, recursive)
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        pass!(self.real(at), at, set_attributes, attributes)
    }

    async fn trash(&self, at: &Location) -> Result<Option<Location>> {
        pass!(self.real_unless_fixed(at), at, trash)
    }

    /// No one server sees a tree with other mounts in it.
    async fn summary(&self, at: &Location) -> Result<Option<Summary>> {
        if self.is_fixed(at) { Ok(None) } else { pass!(self.real(at), at, summary) }
    }

    async fn checksum(&self, at: &Location) -> Result<Option<Checksum>> {
        pass!(self.real(at), at, checksum)
    }

    async fn extended(&self, at: &Location, acl: bool, xattrs: bool) -> Result<Extended> {
        pass!(self.real(at), at, extended, acl, xattrs)
    }

    async fn set_extended(&self, at: &Location, extended: &Extended) -> Result<()> {
        pass!(self.real(at), at, set_extended, extended)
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
        let store = Mounts::project(Arc::new(LocalDisk), &root, "org", "p", u64::MAX).unwrap();
        crate::conformance::run(Arc::new(store), Location::parse("sldb:///").unwrap()).await;
    }
}
