//! A time limit on NameNode calls, for which the native client would wait for ever.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::connect::connect_cluster;
use super::{Hdfs, HdfsOptions};
use crate::{
    Appender, Attributes, Backend, Capabilities, Checksum, Condition, EntryStream, Error,
    ErrorKind, Extended, FileReader, Location, Login, Mode, Result, Status, Summary, Upload,
    UploadOptions,
};

/// A cluster's client, which is replaced when one of its calls stalls.
#[derive(Clone)]
pub(super) struct Patient(Arc<Shared>);

struct Shared {
    root: Location,
    options: HdfsOptions,
    /// With whether it has stalled.
    client: Mutex<(Hdfs, bool)>,
    reconnecting: tokio::sync::Mutex<()>,
}

impl Patient {
    pub async fn connect(root: &Location, options: HdfsOptions) -> Result<Arc<dyn Backend>> {
        let client = Mutex::new((Self::dial(root, &options).await?, false));
        Ok(Arc::new(Self(Arc::new(Shared {
            root: root.clone(),
            options,
            client,
            reconnecting: ().into(),
        }))))
    }

    async fn dial(root: &Location, options: &HdfsOptions) -> Result<Hdfs> {
        let limit = limit_of(options);
        tokio::time::timeout(limit, connect_cluster(root, options.clone()))
            .await
            .map_err(|_| stalled(root, limit))?
    }

    fn any_client(&self) -> Hdfs {
        self.0.client.lock().0.clone()
    }

    async fn client(&self) -> Result<Hdfs> {
        let _alone = self.0.reconnecting.lock().await;
        if self.0.client.lock().1 {
            let fresh = Self::dial(&self.0.root, &self.0.options).await?;
            *self.0.client.lock() = (fresh, false);
        }
        Ok(self.any_client())
    }

    async fn watch(&self, at: &Location) -> Result<Watch> {
        Ok(Watch { hdfs: self.client().await?, owner: self.clone(), at: at.clone() })
    }
}

/// Twice the store's, so that a DataNode's own time-out and a failover both come first.
fn limit_of(options: &HdfsOptions) -> Duration {
    options.http.idle_timeout.saturating_mul(2)
}

fn stalled(at: &Location, limit: Duration) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{at}: the cluster made no progress for {limit:?}"))
}

/// One client's calls about one location.
struct Watch {
    owner: Patient,
    hdfs: Hdfs,
    at: Location,
}

impl Watch {
    async fn within<T>(&self, times: u32, call: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = limit_of(&self.owner.0.options).saturating_mul(times);
        tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
            let (current, has_stalled) = &mut *self.owner.0.client.lock();
            *has_stalled |= Arc::ptr_eq(&current.0, &self.hdfs.0);
            Err(stalled(&self.at, limit))
        })
    }
}

/// A call about a whole tree, or a whole file, gets this many times the limit.
const LONG: u32 = 30;

macro_rules! watched {
    ($self:ident, $times:expr, $method:ident($at:ident $(, $argument:expr)*)) => {{
        let watch = $self.watch($at).await?;
        watch.within($times, watch.hdfs.$method($at $(, $argument)*)).await
    }};
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the client's version")]
impl Backend for Patient {
    fn capabilities(&self) -> Capabilities {
        self.any_client().capabilities()
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        self.any_client().check_path(at)
    }

    fn login(&self) -> Login {
        self.any_client().login()
    }

    async fn home(&self) -> Result<String> {
        self.any_client().home().await
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let watch = self.watch(at).await?;
        let pages = watch.within(1, watch.hdfs.list(at)).await?.ready_chunks(1000);
        let pages = stream::unfold(Some((watch, pages)), async |state| {
            let (watch, mut pages) = state?;
            match watch.within(1, async { Ok(pages.next().await) }).await {
                Ok(page) => Some((page?, Some((watch, pages)))),
                Err(error) => Some((vec![Err(error)], None)),
            }
        });
        Ok(pages.flat_map(stream::iter).boxed())
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        let (watch, staged) = (self.watch(at).await?, at.sibling(&options.staged_name)?);
        Ok(Box::new(WatchedUpload {
            inner: watch.within(1, watch.hdfs.upload(at, options)).await?,
            watch,
            staged,
        }))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        let watch = self.watch(at).await?;
        Ok(Box::new(WatchedAppender {
            inner: watch.within(1, watch.hdfs.append(at, create)).await?,
            watch,
        }))
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        watched!(self, if recursive { LONG } else { 1 }, delete(at, recursive))
    }

    async fn check_fence(&self, at: &Location) -> Result<()> {
        watched!(self, 1, check_fence(at))
    }

    async fn real_path(&self, at: &Location) -> Result<Location> {
        watched!(self, 1, real_path(at))
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        watched!(self, 1, status(at))
    }

    async fn check_writable(&self, at: &Location) -> Result<()> {
        watched!(self, 1, check_writable(at))
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        watched!(self, 1, open(at))
    }

    async fn copy(&self, at: &Location, to: &Location, options: &UploadOptions) -> Result<()> {
        watched!(self, 1, copy(at, to, options))
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        watched!(self, 1, make_directory(at, mode))
    }

    async fn rename(
        &self,
        at: &Location,
        to: &Location,
        condition: Condition,
        staged_name: Option<String>,
    ) -> Result<()> {
        watched!(self, 1, rename(at, to, condition, staged_name))
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        watched!(self, 1, set_attributes(at, attributes))
    }

    async fn trash(&self, at: &Location) -> Result<Option<Location>> {
        watched!(self, 1, trash(at))
    }

    async fn summary(&self, at: &Location) -> Result<Option<Summary>> {
        watched!(self, LONG, summary(at))
    }

    async fn checksum(&self, at: &Location) -> Result<Option<Checksum>> {
        watched!(self, LONG, checksum(at))
    }

    async fn extended(&self, at: &Location, acl: bool, xattrs: bool) -> Result<Extended> {
        watched!(self, 1, extended(at, acl, xattrs))
    }

    async fn set_extended(&self, at: &Location, extended: &Extended) -> Result<()> {
        watched!(self, 1, set_extended(at, extended))
    }
}

struct WatchedUpload {
    inner: Box<dyn Upload>,
    watch: Watch,
    staged: Location,
}

#[async_trait]
impl Upload for WatchedUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.watch.within(1, self.inner.write(bytes)).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.watch.within(1, self.inner.flush()).await
    }

    /// It may have stalled in its rename.
    async fn commit(&mut self) -> Result<()> {
        let committed = self.watch.within(2, async { Ok(self.inner.commit().await) }).await;
        committed.map_err(|stall| Error::in_doubt(&self.watch.at, &stall))?
    }

    async fn abort(&mut self) -> Result<()> {
        let (owner, stalled_client) = (&self.watch.owner, &self.watch.hdfs.0);
        match Arc::ptr_eq(&owner.client().await?.0, stalled_client) {
            true => self.watch.within(1, self.inner.abort()).await,
            false => {
                crate::OrMissing::or_missing(owner.delete(&self.staged, false).await).map(drop)
            }
        }
    }
}

struct WatchedAppender {
    inner: Box<dyn Appender>,
    watch: Watch,
}

#[async_trait]
impl Appender for WatchedAppender {
    fn initial_length(&self) -> u64 {
        self.inner.initial_length()
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.watch.within(1, self.inner.write(bytes)).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.watch.within(1, self.inner.sync()).await
    }

    async fn close(&mut self, at: &Location) -> Result<()> {
        self.watch.within(1, self.inner.close(at)).await
    }
}
