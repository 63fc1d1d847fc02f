//! Uploads and appenders on HDFS.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, WriteOptions};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::Hdfs;
use super::errors::{failed, through_data_nodes};
use crate::staging::publish_by_rename;
use crate::{
    Appender, Attributes, Backend, Condition, Error, ErrorKind, Location, Mode, OrMissing, Result,
    Upload, UploadOptions,
};

/// How long an abandoned writer gets to shut its pipeline down.
const ABANDON_TIMEOUT: Duration = Duration::from_secs(2);
/// Recovery waits for a DataNode's heartbeat, which comes every 3 s.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a close waits before it first looks at its block. Looking too early only makes work
/// for a NameNode that is busy already, so this follows how long it has been taking.
#[derive(Default)]
pub(super) struct ClosingTime(Mutex<Duration>);

impl ClosingTime {
    fn get(&self) -> Duration {
        (*self.0.lock()).clamp(Duration::from_millis(2), Duration::from_millis(100))
    }

    fn note(&self, was_too_early: bool) {
        let next = self.get().mul_f32(if was_too_early { 1.1 } else { 0.97 });
        *self.0.lock() = next;
    }
}

/// A writer, and how long its file is once all that was written has landed.
struct Writer {
    hdfs: Hdfs,
    inner: FileWriter,
    length: u64,
    /// The client's writer is unusable after a call that failed or was cancelled.
    is_broken: bool,
}

impl Writer {
    async fn create(
        hdfs: &Hdfs,
        at: &Location,
        options: &UploadOptions,
    ) -> Result<Self, HdfsError> {
        let client = &hdfs.0.client;
        let UploadOptions { mode, block_size, replication, .. } = *options;
        // Folders that `create` makes copy their parent's mode, so under /tmp anyone could write them.
        let options = WriteOptions {
            permission: mode.for_file(0).into(),
            block_size,
            replication,
            overwrite: false,
            create_parent: false,
        };
        let inner = match (client.create(at.path(), &options).await, at.parent()) {
            (Err(HdfsError::FileNotFound(_)), Some(folder)) => {
                client.mkdirs(folder.path(), 0o777, true).await?;
                client.create(at.path(), &options).await?
            }
            (created, _) => created?,
        };
        Ok(Self { hdfs: hdfs.clone(), inner, length: 0, is_broken: false })
    }

    async fn write(&mut self, bytes: Bytes) -> Result<(), HdfsError> {
        self.is_broken = true;
        self.length += self.inner.write_bytes(bytes).await? as u64;
        self.is_broken = false;
        Ok(())
    }

    async fn sync(&mut self, is_required: bool) -> Result<(), HdfsError> {
        self.is_broken = true;
        match self.inner.hsync().await {
            // An erasure-coded file has no sync. An appender must say so; an upload is whole at its close.
            Err(HdfsError::OperationFailed(cause)) if cause.contains("erasure") && !is_required => {
            }
            synced => synced?,
        }
        self.is_broken = false;
        Ok(())
    }

    /// Closes without the 500 ms that the client sleeps when the NameNode has not yet heard of
    /// the last block, which is nearly always.
    ///
    /// A reader's length leaves out a last block that is not complete. Once it has the whole
    /// length, the data is safe and the client is only sleeping, so its call can be dropped and
    /// made again.
    async fn close_promptly(&mut self, at: &Location) -> Result<(), HdfsError> {
        let Self { hdfs, inner, length, is_broken } = self;
        let (client, closing_time) = (&hdfs.0.client, &hdfs.0.closing_time);
        *is_broken = true;
        let last_block_completes = async {
            let mut pause = closing_time.get();
            for look in 0.. {
                sleep(pause).await;
                let Ok(reader) = client.read(at.path()).await else { break };
                let is_complete = reader.file_length() as u64 == *length;
                if look == 0 {
                    closing_time.note(!is_complete);
                }
                if is_complete {
                    return;
                }
                pause = if look == 0 { pause / 2 } else { pause * 3 / 2 };
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            closed = inner.close() => return closed,
            () = last_block_completes => {}
        }
        match inner.close().await {
            // The dropped call had succeeded.
            Err(error) if error.to_string().contains("is not open for writing") => Ok(()),
            closed => closed,
        }
    }

    /// Stops the writer's background tasks, which dropping it would leave running.
    async fn abandon(mut self) {
        // The file is about to be deleted or recovered, so the outcome does not matter.
        let _ = timeout(ABANDON_TIMEOUT, self.inner.close()).await;
    }
}

pub(super) struct HdfsUpload {
    hdfs: Hdfs,
    target: Location,
    staged: Location,
    condition: Condition,
    mode: Mode,
    is_durable: bool,
    writer: Option<Writer>,
}

impl HdfsUpload {
    pub async fn start(hdfs: &Hdfs, at: &Location, mut options: UploadOptions) -> Result<Self> {
        let staged = at.sibling(&options.staged_name)?;
        options.mode = options.mode_over(at, hdfs.status(at).await.or_missing()?.as_ref())?;
        let writer = Some(Writer::create(hdfs, &staged, &options).await.map_err(failed(at))?);
        let UploadOptions { condition, mode, is_durable, .. } = options;
        Ok(Self {
            hdfs: hdfs.clone(),
            target: at.clone(),
            staged,
            condition,
            mode,
            is_durable,
            writer,
        })
    }

    /// The client does not say which DataNode it failed to reach, but the NameNode knows.
    async fn explained(&self, outcome: Result<(), HdfsError>) -> Result<()> {
        let is_transfer = matches!(
            outcome,
            Err(HdfsError::IOError(_) | HdfsError::DataTransferError(_) | HdfsError::SASLError(_))
        );
        let Err(error) = outcome.map_err(failed(&self.target)) else { return Ok(()) };
        let nodes = if is_transfer {
            self.hdfs.0.name_nodes.data_nodes(&self.staged).await
        } else {
            Vec::new()
        };
        Err(if nodes.is_empty() {
            error
        } else {
            through_data_nodes(Error { kind: ErrorKind::Unavailable, ..error }, nodes)
        })
    }
}

fn usable<'a>(writer: &'a mut Option<Writer>, at: &Location) -> Result<&'a mut Writer> {
    let writer = writer.as_mut().filter(|writer| !writer.is_broken);
    writer.ok_or_else(|| Error::invalid(format!("the write to {at} has failed or ended")))
}

#[async_trait]
impl Upload for HdfsUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let written = usable(&mut self.writer, &self.target)?.write(bytes).await;
        self.explained(written).await
    }

    async fn flush(&mut self) -> Result<()> {
        let synced = usable(&mut self.writer, &self.target)?.sync(false).await;
        self.explained(synced).await
    }

    async fn commit(&mut self) -> Result<()> {
        if self.is_durable {
            self.flush().await?;
        }
        let closed = usable(&mut self.writer, &self.target)?.close_promptly(&self.staged).await;
        self.explained(closed).await?;
        let length = self.writer.take().map(|writer| writer.length);
        // The mode given at creation went through the umask.
        self.hdfs
            .set_attributes(
                &self.staged,
                &Attributes { mode: self.mode.exact(), ..Attributes::default() },
            )
            .await?;
        publish_by_rename(&self.hdfs, &self.staged, &self.target, self.condition, length).await
    }

    async fn abort(&mut self) -> Result<()> {
        // Deleting first makes the close fail at once instead of waiting for the NameNode.
        let deleted = self.hdfs.delete(&self.staged, false).await;
        if let Some(writer) = self.writer.take() {
            writer.abandon().await;
        }
        deleted.or_missing().map(drop)
    }
}

/// The files that one client's appenders hold. The NameNode knows only the client, so this is
/// what tells a live appender's lease from one that a failed appender left.
#[derive(Clone, Default)]
pub(super) struct OpenFiles(Arc<Mutex<Vec<Weak<Claim>>>>);

/// The current name of a file that an appender holds.
type Claim = Mutex<Location>;

impl OpenFiles {
    fn claim(&self, at: &Location) -> Result<Arc<Claim>> {
        let mut claims = self.0.lock();
        claims.retain(|claim| claim.strong_count() > 0);
        if claims.iter().filter_map(Weak::upgrade).any(|claim| *claim.lock() == *at) {
            return Err(Error::busy(at));
        }
        let claim = Arc::new(Mutex::new(at.clone()));
        claims.push(Arc::downgrade(&claim));
        Ok(claim)
    }

    pub fn follow_rename(&self, from: &Location, to: &Location) {
        for claim in self.0.lock().iter().filter_map(Weak::upgrade) {
            let mut name = claim.lock();
            if *name == *from {
                *name = to.clone();
            }
        }
    }
}

pub(super) struct HdfsAppender {
    at: Location,
    initial_length: u64,
    writer: Option<Writer>,
    claim: Option<Arc<Claim>>,
}

impl HdfsAppender {
    pub async fn open(hdfs: &Hdfs, at: &Location, create: bool) -> Result<Self> {
        let claim = Some(hdfs.0.appending.claim(at)?);
        let client = &hdfs.0.client;
        let writer = if create {
            Writer::create(hdfs, at, &UploadOptions::default()).await.map_err(failed(at))?
        } else {
            let inner = timeout(RECOVERY_TIMEOUT, take_lease(client, at)).await;
            let inner = inner.map_err(|_| Error::busy(at))?.map_err(failed(at))?;
            // Only with the lease held is the length final.
            let length = hdfs.status(at).await?.length;
            Writer { hdfs: hdfs.clone(), inner, length, is_broken: false }
        };
        Ok(Self { at: at.clone(), initial_length: writer.length, writer: Some(writer), claim })
    }
}

/// Opens for append. Recovers this client's own stale lease, and waits for a recovery that the
/// NameNode started because a lease expired, but never takes a live writer's.
async fn take_lease(client: &Client, at: &Location) -> Result<FileWriter, HdfsError> {
    loop {
        let error = match client.append(at.path()).await {
            Ok(writer) => return Ok(writer),
            Err(error) => error,
        };
        let text = error.to_string();
        if text.contains("is already the current lease holder") {
            client.recover_lease(at.path()).await?;
        } else if !["RecoveryInProgress", "NotReplicatedYet", "not sufficiently replicated"]
            .iter()
            .any(|passing| text.contains(passing))
        {
            return Err(error);
        }
        sleep(Duration::from_millis(200)).await;
    }
}

#[async_trait]
impl Appender for HdfsAppender {
    fn initial_length(&self) -> u64 {
        self.initial_length
    }

    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        usable(&mut self.writer, &self.at)?.write(bytes).await.map_err(failed(&self.at))
    }

    async fn sync(&mut self) -> Result<()> {
        usable(&mut self.writer, &self.at)?.sync(true).await.map_err(failed(&self.at))
    }

    async fn close(&mut self, at: &Location) -> Result<()> {
        let _released_on_return = self.claim.take();
        match self.writer.take() {
            Some(mut writer) if !writer.is_broken => {
                writer.close_promptly(at).await.map_err(failed(at))
            }
            Some(writer) => {
                writer.abandon().await;
                Ok(())
            }
            None => Ok(()),
        }
    }
}
